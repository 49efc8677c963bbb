#include "libc/libc.h"

#include <string.h>

THREAD_LOCAL unsigned libc_depth;

int libc_trim_nothing(size_t pad)
{
    (void)pad;
    return 0;
}

int libc_set_nothing(int parameter, int value)
{
    (void)parameter;
    (void)value;
    return 0;
}

struct libc_info libc_hold_nothing(void)
{
    return (struct libc_info){0};
}

void libc_print_nothing(void) {}

int libc_describe_nothing(int options, FILE *stream)
{
    (void)options;
    (void)stream;
    return -1;
}

/* What follows the prefix, if the text starts with it. */
static const char *after(const char *text, const char *prefix)
{
    if (!text || !prefix)
        return NULL;
    for (; *prefix && *text == *prefix; prefix++)
        text++;
    return *prefix ? NULL : text;
}

const char *libc_tunable(char *const *environment, const char *name, const char *alias)
{
    const char *tuned = NULL, *aliased = NULL;
    for (; environment && *environment; environment++) {
        aliased = after(after(*environment, alias), "=") ?: aliased;
        for (const char *at = after(*environment, "GLIBC_TUNABLES="); at;
             at = after(strchr(at, ':'), ":"))
            tuned = after(after(after(at, "glibc.malloc."), name), "=") ?: tuned;
    }
    return tuned ?: aliased;
}
