#include "libc/libc.h"

#include <gnu/libc-version.h>
#include <string.h>

/* A detached thread frees older threads' tables last of all. Before 2.34, if that is its first
 * call, glibc makes it a cache that nothing frees (glibc bug 28028). */
void libc_before_thread_exit(void)
{
    if (strverscmp(gnu_get_libc_version(), "2.34") < 0)
        libc.free(libc.malloc(1));
}

/* What follows the prefix, if the text starts with it. */
static const char *after(const char *text, const char *prefix)
{
    return text && prefix && strncmp(text, prefix, strlen(prefix)) == 0 ? text + strlen(prefix)
                                                                        : NULL;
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
