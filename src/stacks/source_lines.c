#include "stacks/source_lines.h"

#include "base/os.h"

#include <dlfcn.h>
#include <setjmp.h>
#include <signal.h>
#include <stdlib.h>

/* An entry in the tree of debug information. */
struct die {
    uintptr_t words[LIBDW_DIE_WORDS];
};

struct attribute {
    uintptr_t words[LIBDW_ATTRIBUTE_WORDS];
};

#define LIBDW_FUNCTIONS(X)                                                                         \
    X(void *, begin, int, int)                                                                     \
    X(void *, new_oom_handler, void *, void (*)(void))                                             \
    X(int, nextcu, void *, uint64_t, uint64_t *, size_t *, uint64_t *, uint8_t *, uint8_t *)       \
    X(struct die *, offdie, void *, uint64_t, struct die *)                                        \
    X(int, child, struct die *, struct die *)                                                      \
    X(int, siblingof, struct die *, struct die *)                                                  \
    X(int, tag, struct die *)                                                                      \
    X(ptrdiff_t, ranges, struct die *, ptrdiff_t, uint64_t *, uint64_t *, uint64_t *)              \
    X(struct attribute *, attr_integrate, struct die *, unsigned, struct attribute *)              \
    X(const char *, formstring, struct attribute *)                                                \
    X(int, formudata, struct attribute *, uint64_t *)                                              \
    X(void *, getsrc_die, struct die *, uint64_t)                                                  \
    X(const char *, linesrc, void *, uint64_t *, uint64_t *)                                       \
    X(int, lineno, void *, int *)                                                                  \
    X(int, getsrcfiles, struct die *, void **, size_t *)                                           \
    X(const char *, filesrc, void *, size_t, uint64_t *, uint64_t *)

static struct {
#define DECLARE(result, name, ...) result (*name)(__VA_ARGS__);
    LIBDW_FUNCTIONS(DECLARE)
} dwarf;

struct search {
    struct address_list places;
    uint64_t shift;
    struct source_line *lines;
    /* Several units may describe one function. The first to do so owns its places. */
    uint64_t *owners, unit_id;
    struct die unit;
    bool unit_owns_any;
};

static sigjmp_buf escape;

static bool load(void)
{
    void *library = dlopen("libdw.so.1", RTLD_NOW | RTLD_LOCAL);
#define FIND(result, name, ...) &&(dwarf.name = dlsym(library, "dwarf_" #name))
    return library LIBDW_FUNCTIONS(FIND);
}

/* When memory runs out, libdw either crashes or calls exit, which would run the program's
 * handlers. What has been found so far is still good. */
static void end_search(void)
{
    siglongjmp(escape, 1);
}

static void on_fault(int number)
{
    (void)number;
    end_search();
}

static void catch_faults(void)
{
    static const int faults[] = {SIGSEGV, SIGBUS, SIGABRT};
    sigset_t set;
    sigemptyset(&set);
    for (size_t i = 0; i < COUNT_OF(faults); i++) {
        sigaction(faults[i], &(struct sigaction){.sa_handler = on_fault}, NULL);
        sigaddset(&set, faults[i]);
    }
    pthread_sigmask(SIG_UNBLOCK, &set, NULL);
}

static const char *string_of(struct die *die, unsigned name)
{
    return dwarf.formstring(dwarf.attr_integrate(die, name, &(struct attribute){0}));
}

static uint64_t number_of(struct die *die, unsigned name)
{
    uint64_t number = 0;
    dwarf.formudata(dwarf.attr_integrate(die, name, &(struct attribute){0}), &number);
    return number;
}

/* Code that the linker has dropped starts at 0. */
static void each_place_in(struct search *search, struct die *die,
                          void (*visit)(struct search *search, struct die *die, size_t index))
{
    uint64_t base, start, end;
    for (ptrdiff_t next = 0; (next = dwarf.ranges(die, next, &base, &start, &end)) > 0;) {
        struct address_list inside =
            address_list_between(search->places, start + search->shift, end + search->shift);
        for (size_t i = 0; start && i < inside.count; i++)
            visit(search, die, (size_t)(inside.at + i - search->places.at));
    }
}

static void set_file(struct search *search, struct source_line *line, const char *file)
{
    const char *folder = string_of(&search->unit, LIBDW_AT_COMP_DIR);
    line->file = file ? file : "";
    line->folder = file && file[0] != '/' && folder && folder[0] == '/' ? folder : "";
}

static void find_line(struct search *search, struct die *unit, size_t index)
{
    void *row = search->owners[index]
                    ? NULL
                    : dwarf.getsrc_die(unit, search->places.at[index].address - search->shift);
    if (!row)
        return;
    search->owners[index] = search->unit_id;
    search->unit_owns_any = true;
    set_file(search, &search->lines[index], dwarf.linesrc(row, NULL, NULL));
    dwarf.lineno(row, &search->lines[index].line);
}

/* Calls are met from the outside in, so each slips its own line in behind the innermost. */
static void add_inlined_call(struct search *search, struct die *call, size_t index)
{
    struct source_line *inner = &search->lines[index], *outer;
    const char *function = string_of(call, LIBDW_AT_LINKAGE_NAME) ?: string_of(call, LIBDW_AT_NAME);
    void *files;
    if (search->owners[index] != search->unit_id || !function ||
        dwarf.getsrcfiles(&search->unit, &files, NULL) != 0 || !(outer = malloc(sizeof *outer)))
        return;
    *outer = *inner;
    set_file(search, outer, dwarf.filesrc(files, number_of(call, LIBDW_AT_CALL_FILE), NULL, NULL));
    outer->line = (int)number_of(call, LIBDW_AT_CALL_LINE);
    inner->outer = outer;
    inner->function = function;
}

static void find_inlined_calls(struct search *search, struct die *parent)
{
    struct die die;
    for (int end = dwarf.child(parent, &die); !end; end = dwarf.siblingof(&die, &die)) {
        if (dwarf.tag(&die) == LIBDW_TAG_INLINED_SUBROUTINE)
            each_place_in(search, &die, add_inlined_call);
        find_inlined_calls(search, &die);
    }
}

/* Every unit is asked, since clang writes no index from addresses to units. */
static void search_units(struct search *search, int fd, uint64_t deadline)
{
    void *file = dwarf.begin(fd, LIBDW_READ);
    if (!file)
        return;
    dwarf.new_oom_handler(file, end_search);
    size_t header_size;
    for (uint64_t at = 0, next; os_now_ms() < deadline &&
                                dwarf.nextcu(file, at, &next, &header_size, NULL, NULL, NULL) == 0;
         at = next) {
        search->unit_id = at + header_size;
        search->unit_owns_any = false;
        if (dwarf.offdie(file, search->unit_id, &search->unit))
            each_place_in(search, &search->unit, find_line);
        if (search->unit_owns_any)
            find_inlined_calls(search, &search->unit);
    }
}

struct source_line *source_lines_find(int fd, struct address_list places, uint64_t shift,
                                      uint64_t deadline)
{
    static struct search search; /* a local would not outlive the jump */
    if (fd < 0 || os_now_ms() >= deadline || (!dwarf.filesrc && !load()))
        return NULL;
    search = (struct search){.places = places,
                             .shift = shift,
                             .lines = calloc(places.count, sizeof *search.lines),
                             .owners = calloc(places.count, sizeof *search.owners)};
    if (!search.lines || !search.owners)
        return NULL;
    if (!sigsetjmp(escape, true)) {
        catch_faults();
        search_units(&search, fd, deadline);
        end_search(); /* which blocks the signals again */
    }
    return search.unit_id ? search.lines : NULL;
}
