#include "stacks/row.h"

#include "stacks/backtrace.h"

#include <string.h>

enum { WIDTH = 160, MOST_LINES = 3, LONGEST_BRIEF_NAME = 100 };

#define BETWEEN " < "
#define OMITTED "..."

struct row {
    size_t count, shown_count;
    const char *names[BACKTRACE_DEPTH], *shown[BACKTRACE_DEPTH];
    char briefs[BACKTRACE_DEPTH][LONGEST_BRIEF_NAME + sizeof OMITTED];
};

static bool starts_with(const char *name, const char *start)
{
    return strncmp(name, start, strlen(start)) == 0;
}

/* Leaves out the frames that call main. */
static size_t find_names(const uintptr_t *addresses, size_t depth, struct frames *frames,
                         const char **names)
{
    for (size_t level = 0; level < depth; level++) {
        names[level] = symbols_frame(frames, addresses[level])->name;
        if (strcmp(names[level], "main") == 0)
            return level + 1;
        /* Where main has no symbol, the frame before this one is libc's call of it. */
        if (level > 1 && starts_with(names[level], "__libc_start_main") &&
            (starts_with(names[level - 1], "libc.so") || starts_with(names[level - 1], "__libc_")))
            return level - 1;
    }
    return depth;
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
static void make_brief(const char *name, char brief[LONGEST_BRIEF_NAME + sizeof OMITTED])
{
    static const char anonymous[] = "(anonymous namespace)::";
    char whole[sizeof((struct frame *)0)->name];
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
    const char *kept = used ? whole : name; /* its end says the most */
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
        make_brief(row->names[i], row->briefs[i]);
    row->shown_count = 0;
    const char *before = "";
    for (size_t i = 0; i < row->count; i++) {
        const char *brief = row->briefs[i];
        const char *name = keeps_own_names && !is_standard_library(brief) ? row->names[i] : brief;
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
    size_t column = indent, lines = 1;
    for (size_t i = 0; i < row->shown_count; i++) {
        size_t length = strlen(row->shown[i]) + (i ? strlen(BETWEEN) : 0);
        if (column + length > WIDTH) {
            if (lines++ == MOST_LINES) {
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
    row.shown_count = row.count = find_names(addresses, depth, frames, row.names);
    memcpy(row.shown, row.names, row.count * sizeof *row.names);
    if (!fits_one_line(&row, strlen(lead)))
        shorten(&row, true);
    if (!fits_one_line(&row, strlen(lead)))
        shorten(&row, false);
    text_add(text, "%s", lead);
    write_wrapped(&row, strlen(lead), text);
    text_end_line(text);
}
