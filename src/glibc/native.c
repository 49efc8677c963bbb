/* What both libraries must know of glibc. */
#include "libc/libc.h"

#include <gnu/libc-version.h>
#include <link.h>
#include <string.h>

#if !__GLIBC_PREREQ(2, 28)
#error "libsgipool needs glibc 2.28 or later"
#endif

/* A detached thread frees older threads' tables last of all. Before 2.34, if that is its first
 * call, glibc makes it a cache that nothing frees (glibc bug 28028). */
void libc_before_thread_exit(void)
{
    if (strverscmp(gnu_get_libc_version(), "2.34") < 0)
        libc.free(libc.malloc(1));
}

/* Weak, so that the library does not depend on the loader by name. */
#pragma weak _r_debug

const struct r_debug *libc_loader_state(void)
{
    return &_r_debug;
}
