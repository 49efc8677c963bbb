#include "stacks/names.h"

#include <dlfcn.h>
#include <string.h>

enum { LONG_NAME = 120, LONGEST_NAME = 200 };

static const char dots[] = {'.', '.', '.'};

bool names_is_mangled(const char *name)
{
    return strncmp(name, "_Z", 2) == 0;
}

static bool is_in_operator(const char *start, const char *at)
{
    if (*at != '<' && *at != '>')
        return false;
    while (at > start && strchr("<>-=", at[-1]))
        at--;
    const size_t length = strlen("operator");
    return (size_t)(at - start) >= length && strncmp(at - length, "operator", length) == 0;
}

/* The bracket that closes the one at open, or NULL. */
static char *find_close(char *open, char close)
{
    size_t depth = 0;
    for (char *at = open; *at; at++)
        if (!is_in_operator(open, at) && !(depth += (*at == *open) - (*at == close)))
            return at;
    return NULL;
}

static void empty_brackets(char *name, char open, char close)
{
    static const char anonymous[] = "(anonymous namespace)";
    for (char *at = name, *end; (at = strchr(at, open)); at++) {
        if (is_in_operator(name, at) || strncmp(at, anonymous, strlen(anonymous)) == 0 ||
            !(end = find_close(at, close)) || (size_t)(end - at) <= sizeof dots)
            continue;
        memcpy(at + 1, dots, sizeof dots);
        memmove(at + 1 + sizeof dots, end, strlen(end) + 1);
    }
}

char *names_demangle(const char *mangled)
{
    static char *(*demangle)(const char *, char *, size_t *, int *);
    static bool sought;
    if (!names_is_mangled(mangled))
        return NULL;
    if (!sought && !(demangle = dlsym(RTLD_DEFAULT, "__cxa_demangle")))
        demangle = dlsym(dlopen("libstdc++.so.6", RTLD_LAZY | RTLD_LOCAL), "__cxa_demangle");
    sought = true;
    int status;
    char *name = demangle ? demangle(mangled, NULL, NULL, &status) : NULL;
    if (name && strlen(name) > LONG_NAME)
        empty_brackets(name, '<', '>');
    if (name && strlen(name) > LONG_NAME)
        empty_brackets(name, '(', ')');
    return name;
}

/* Not inside a character of UTF-8. */
void names_cut(char *name)
{
    if (strlen(name) <= LONGEST_NAME)
        return;
    char *end = name + LONGEST_NAME - sizeof dots;
    while (end > name && (*end & 0xc0) == 0x80)
        end--;
    memcpy(end, dots, sizeof dots);
    end[sizeof dots] = '\0';
}
