#include "libc/next.h"

#include "libc/buffer.h"
#include "libc/old_info.h"

#include <dlfcn.h>
#include <errno.h>
#include <gnu/libc-version.h>

struct libc_functions libc, next_second_names;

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

/* Another interposer may wrap only some of the functions, or put headers of its own on blocks. With
 * memory tagging, even glibc's pointers are no plain addresses. */
static enum libc_kind classify(const struct libc_functions *found, const void *block)
{
    const void *family[] = {
        found->malloc_usable_size, found->free,         found->calloc, found->realloc,
        found->memalign,           found->aligned_alloc};
    struct object owner = object_at(found->malloc);
    for (size_t i = 0; i < COUNT_OF(family); i++)
        if (!object_holds(&owner, family[i]))
            return LIBC_UNKNOWN;
    bool is_glibc = object_holds(&owner, gnu_get_libc_version()) && !((uintptr_t)block >> 56);
    /* Under MALLOC_CHECK_, the bytes past the requested size are glibc's. */
    is_glibc = is_glibc && found->malloc_usable_size((void *)block) > 1;
    return is_glibc ? LIBC_GLIBC : LIBC_SIZED;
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
    FIND(mallopt);
#define FIND_SECOND(name) next_second_names.name = next_definition("__libc_" #name)
    FIND_SECOND(malloc);
    FIND_SECOND(free);
    FIND_SECOND(calloc);
    FIND_SECOND(realloc);
    FIND_SECOND(memalign);
    /* glibc sets its heap up in its first call, with no lock. It counts on pthread_create to make
     * that call while there is one thread, but the pool may serve pthread_create. */
    void *block = found.malloc(1);
    found.kind = classify(&found, block);
    found.free(block);
    /* Opened with dlopen, or behind libc in the search order, we interpose nothing. */
    struct object self = object_at(early);
    bool interposes = object_holds(&self, dlsym(RTLD_DEFAULT, "__libc_free"));
    if (!interposes && found.kind == LIBC_GLIBC)
        found.kind = LIBC_SIZED;
    buffer_hand_over(&found);
    next_bind_operators(&self);
    if (interposes)
        next_redirect_libc(&self);
    (void)dlsym(RTLD_DEFAULT, "free"); /* clears any dlerror that our look-ups have left */
    errno = saved;
}
