/* For libsgipool.a: large blocks come from whichever malloc the program has. */
#include "glibc/old_info.h"

#include <dlfcn.h>
#include <link.h>
#include <stdlib.h>

static struct libc_info read_info(void)
{
#if __GLIBC_PREREQ(2, 33)
    struct mallinfo2 info = mallinfo2();
#define COPY(field) .field = info.field,
    return (struct libc_info){EACH_INFO_FIELD(COPY)};
#else
    return widen_info(mallinfo());
#endif
}

struct libc_functions libc = {
    LIBC_BY_NAME,           .malloc_trim = malloc_trim, .malloc_stats = malloc_stats,
    .mallinfo2 = read_info, .mallopt = mallopt,         .malloc_info = malloc_info};

void libc_resolve(void) {}

/* A plugin that holds the pool must stay loaded: every thread's exit calls into it. */
__attribute__((constructor)) static void stay_loaded(void)
{
    Dl_info info;
    struct link_map *self = NULL;
    if (dladdr1(&libc, &info, (void **)&self, RTLD_DL_LINKMAP) && self->l_name[0])
        dlopen(self->l_name, RTLD_LAZY | RTLD_NOLOAD | RTLD_NODELETE);
}
