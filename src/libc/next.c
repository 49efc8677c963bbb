#include "libc/next.h"

#include "base/object.h"
#include "libc/buffer.h"
#include "libc/old_info.h"

#include <dlfcn.h>
#include <errno.h>

static void free_first(void *block)
{
    libc_resolve();
    libc.free(block);
}

struct libc_functions libc = {.free = free_first};

void *next_definition(const char *name)
{
    return dlsym(RTLD_NEXT, name);
}

void *next_definition_if_any(const char *name)
{
    return object_may_define(name) ? next_definition(name) : NULL;
}

/* As the dependency of another library we may come after libc, and then interpose nothing. */
static void *find(const char *name)
{
    void *found = next_definition(name);
    return found ? found : dlsym(RTLD_DEFAULT, name);
}

static struct mallinfo (*old_mallinfo)(void);

static struct libc_info read_old_info(void)
{
    return widen_info(old_mallinfo());
}

void libc_resolve(void)
{
    static _Alignas(16) char early[16 * KIB];
    if (LIKELY(libc.malloc))
        return;
    int saved = errno;
    buffer_stand_in(early, sizeof early);
    struct libc_functions found = {.mallinfo2 = next_definition_if_any("mallinfo2")};
    if (!found.mallinfo2) {
        old_mallinfo = find("mallinfo");
        found.mallinfo2 = read_old_info;
    }
#define FIND(name) found.name = find(#name)
    FIND(malloc);
    FIND(free);
    FIND(calloc);
    FIND(realloc);
    FIND(memalign);
    FIND(aligned_alloc);
    FIND(malloc_usable_size);
    FIND(malloc_trim);
    FIND(malloc_stats);
    buffer_hand_over(&found);
    next_on_resolved();
    /* glibc sets its heap up in its first call, with no lock. It counts on pthread_create to make
     * that call while there is one thread, but the pool may serve pthread_create. */
    libc.free(libc.malloc(1));
    errno = saved;
}
