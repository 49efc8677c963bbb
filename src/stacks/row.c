#include "stacks/row.h"

#include "stacks/backtrace.h"

#include <string.h>

enum { WIDTH = 160, MOST_LINES = 3, LONGEST_BRIEF_NAME = 100 };

#define BETWEEN " < "
#define OMITTED "..."

struct row {
    size_t count, shown_count;
    const struct frame *frames[BACKTRACE_DEPTH];
    const char *shown[BACKTRACE_DEPTH];
    char briefs[BACKTRACE_DEPTH][LONGEST_BRIEF_NAME + sizeof OMITTED];
};

static bool starts_with(const char *name, const char *start)
{
    return strncmp(name, start, strlen(start)) == 0;
}

/* Leaves out the frames that call main, and shows a run of unnamed code as one frame. */
static size_t find_frames(const uintptr_t *addresses, size_t depth, struct frames *frames,
                          const struct frame **found)
{
    size_t count = 0;
    const char *before = "";
    for (size_t level = 0; level < depth; level++) {
        found[count] = symbols_frame(frames, addresses[level]);
        const char *name = found[count]->name;
        if (strcmp(name, "main") == 0)
            return count + 1;
        /* Where main has no symbol, the frame before this one is libc's call of it. */
        if (count > 1 && starts_with(name, "__libc_start_main") &&
            (starts_with(before, "libc.so") || starts_with(before, "__libc_")))
            return count - 1;
        count += strcmp(name, UNNAMED_CODE) != 0 || strcmp(before, UNNAMED_CODE) != 0;
        before = name;
    }
    return count;
}

/* How much of a C++ name is a word or an operator that only looks like brackets or a space. */
static size_t literal_length(const char *at)
{
    if (starts_with(at, "operator()") || starts_with(at, "operator[]"))
        return strlen("operator()");
    if (starts_with(at, "operator"))
        return strlen("operator") + strspn(at + strlen("operator"), "<>-= ");
    return 1;
}

/* Drops what stands in brackets, and a return type: "void a::b<int>(char) const" is "a::b". */
static void drop_brackets(const char *name, char *whole)
{
    static const char anonymous[] = "(anonymous namespace)::";
    size_t used = 0, depth = 0;
    bool after_parameters = false;
    for (const char *at = name; *at;) {
        size_t length = starts_with(at, anonymous) ? strlen(anonymous) : literal_length(at);
        if (length == 1 && strchr("<([", *at)) {
            after_parameters |= !depth++ && *at == '(';
        } else if (length == 1 && depth && strchr(">)]", *at)) {
            depth--;
        } else if (!depth && *at != '(') {
            after_parameters &= !strchr(":}#", *at);
            if (*at == ' ' && !after_parameters && strpbrk(at, "<("))
                used = 0;
            else if (!after_parameters)
                used = (size_t)((char *)mempcpy(whole + used, at, length) - whole);
        }
        at += length;
    }
    whole[used] = '\0';
}

/* "py::f:/srv/app/shop.py" is "py::f:shop.py". */
static void drop_folders(const char *name, char *whole)
{
    size_t lead = strcspn(name, "/");
    if (lead && !strchr(": ", name[lead - 1]))
        lead = strlen(name);
    stpcpy(mempcpy(whole, name, lead), name[lead] ? strrchr(name, '/') + 1 : "");
}

static void make_brief(const struct frame *frame, char brief[LONGEST_BRIEF_NAME + sizeof OMITTED])
{
    char whole[sizeof frame->name];
    (frame->is_from_perf_map ? drop_folders : drop_brackets)(frame->name, whole);
    const char *kept = *whole ? whole : frame->name; /* its end says the most */
    size_t surplus = excess(strlen(kept), LONGEST_BRIEF_NAME);
    stpcpy(stpcpy(brief, surplus ? OMITTED : ""), kept + surplus);
}

static bool is_standard_library(const char *name)
{
    return starts_with(name, "std::") || starts_with(name, "__gnu_cxx::");
}

/* Of a run of the standard library's frames, the one that the program called is enough; and of a
 * recursion, one. */
static bool is_implied_by(const char *inner, const char *outer)
{
    return strcmp(inner, outer) == 0 || (is_standard_library(inner) && is_standard_library(outer));
}

/* "libruby.so+0x20" after "libruby.so+0x10" is "+0x20". */
static const char *without_repeated_file(const char *name, const char *before)
{
    const char *offset = strstr(name, "+0x");
    bool repeats = offset && strncmp(name, before, (size_t)(offset - name) + strlen("+0x")) == 0;
    return repeats ? offset : name;
}

static void shorten(struct row *row, bool keeps_own_names)
{
    for (size_t i = 0; i < row->count; i++)
        make_brief(row->frames[i], row->briefs[i]);
    row->shown_count = 0;
    const char *before = "";
    for (size_t i = 0; i < row->count; i++) {
        const char *brief = row->briefs[i];
        const char *name =
            keeps_own_names && !is_standard_library(brief) ? row->frames[i]->name : brief;
        if (i + 1 < row->count && is_implied_by(brief, row->briefs[i + 1]))
            continue;
        row->shown[row->shown_count++] = without_repeated_file(name, before);
        before = name;
    }
}

static bool fits_one_line(const struct row *row, size_t indent)
{
    for (size_t i = 0; i < row->shown_count; i++)
        indent += strlen(row->shown[i]) + (i ? strlen(BETWEEN) : 0);
    return indent <= WIDTH;
}

static void write_wrapped(const struct row *row, size_t indent, struct text *text)
{
    size_t column = indent, lines = 1, most_lines = MOST_LINES;
    for (size_t i = 0; i < row->count; i++)
        if (row->frames[i]->is_from_perf_map)
            most_lines = 2 * (size_t)MOST_LINES; /* the application comes after its runtime */
    for (size_t i = 0; i < row->shown_count; i++) {
        size_t length = strlen(row->shown[i]) + (i ? strlen(BETWEEN) : 0);
        if (column + length > WIDTH) {
            if (lines++ == most_lines) {
                text_add(text, BETWEEN OMITTED);
                return;
            }
            text_end_line(text);
            text_add(text, "%*s", (int)(column = indent), "");
        }
        text_add(text, "%s%s", i ? BETWEEN : "", row->shown[i]);
        column += length;
    }
}

void row_write(const char *lead, const uintptr_t *addresses, size_t depth, struct frames *frames,
               struct text *text)
{
    struct row row;
    row.shown_count = row.count = find_frames(addresses, depth, frames, row.frames);
    for (size_t i = 0; i < row.count; i++)
        row.shown[i] = row.frames[i]->name;
    if (!fits_one_line(&row, strlen(lead)))
        shorten(&row, true);
    if (!fits_one_line(&row, strlen(lead)))
        shorten(&row, false);
    text_add(text, "%s", lead);
    write_wrapped(&row, strlen(lead), text);
    text_end_line(text);
}
