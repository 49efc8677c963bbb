/* For libsgipool.a: large blocks come from whichever malloc the program has. */
#include "libc/old_info.h"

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
    malloc,      free,         calloc,    realloc, memalign,  aligned_alloc, malloc_usable_size,
    malloc_trim, malloc_stats, read_info, mallopt, LIBC_SIZED};

void libc_resolve(void) {}

/* A plugin that holds the pool must stay loaded: every thread's exit calls into it. */
__attribute__((constructor)) static void stay_loaded(void)
{
    Dl_info info;
    struct link_map *self = NULL;
    if (dladdr1(&libc, &info, (void **)&self, RTLD_DL_LINKMAP) && self->l_name[0])
        dlopen(self->l_name, RTLD_LAZY | RTLD_NOLOAD | RTLD_NODELETE);
}
