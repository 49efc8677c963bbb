#include "libc/next.h"

#include "libc/buffer.h"

#include <dlfcn.h>
#include <errno.h>

struct libc_functions libc, next_second_names;

void *next_definition(const char *name)
{
    return dlsym(RTLD_NEXT, name);
}

void *next_definition_if_any(const char *name)
{
    return object_others_may_define(&name, 1, NULL) ? next_definition(name) : NULL;
}

/* As the dependency of another library we may come after libc, and then interpose nothing. */
void *next_function(const char *name)
{
    return next_definition(name) ?: dlsym(RTLD_DEFAULT, name);
}

/* Another interposer may wrap only some of the functions, or put headers of its own on blocks. */
static bool is_all_in(const struct object *object, const struct libc_functions *found)
{
    const void *family[] = {found->malloc, found->malloc_usable_size, found->free,
                            found->calloc, found->aligned_alloc,      found->memalign,
                            found->realloc};
    for (size_t i = 0; i < COUNT_OF(family); i++)
        if (!object_holds(object, family[i]))
            return false;
    return true;
}

static struct libc_functions find_functions(void)
{
    struct libc_functions found = {LIBC_NO_EXTENSIONS, .kind = LIBC_UNKNOWN};
#define FIND(name) found.name = next_function(#name)
    FIND(malloc);
    FIND(free);
    FIND(calloc);
    FIND(realloc);
    FIND(memalign);
    FIND(aligned_alloc);
    FIND(malloc_usable_size);
    struct object real = object_of_libc();
    bool is_libcs = is_all_in(&real, &found);
    /* An allocator must answer for the sizes of its blocks, where a mere wrapper need not. */
    found.wants_every_block = !object_holds(&real, found.malloc_usable_size);
    native_complete(&found);
    if (found.wants_every_block) /* a sanitizer that is still starting allows no call of our own */
        return found;
    /* glibc sets its heap up in its first call, with no lock. It counts on pthread_create to make
     * that call while there is one thread, but the pool may serve pthread_create. */
    void *block = found.malloc(1);
    if (is_libcs)
        native_classify(&found, block);
    found.free(block);
    return found;
}

void libc_resolve(void)
{
    static _Alignas(16) char early[16 * KIB] BULKY;
    if (LIKELY(libc.malloc))
        return;
    int saved = errno;
    buffer_stand_in(early, sizeof early);
    struct libc_functions found = find_functions();
    /* Opened with dlopen, or behind libc in the search order, we interpose nothing. */
    struct object self = object_at(early);
    bool interposes = object_holds(&self, dlsym(RTLD_DEFAULT, native_unwrapped_name));
    if (!interposes) {
        found.wants_every_block = false;
        found.kind = found.kind >= LIBC_OWN ? LIBC_SIZED : found.kind;
    }
    buffer_hand_over(&found);
    next_bind_operators(&self);
    if (interposes && !found.wants_every_block)
        next_redirect_libc(&self);
    (void)dlsym(RTLD_DEFAULT, "free"); /* clears any dlerror that our look-ups have left */
    errno = saved;
}
