/* How the shared library stands on musl's allocator. From musl 1.2.3, its malloc, realloc, free and
 * aligned_alloc call no name that we interpose. The loader, locales, atexit and a few more use
 * those directly, and never hand the program such a block to free. */
#include "libc/next.h"

#include <string.h>

const char native_unwrapped_name[] = "valloc";

static void *(*next_malloc)(size_t size);
static size_t least_fresh = SIZE_MAX;

static void *allocate_zeroed(size_t count, size_t size)
{
    size = __builtin_mul_overflow(count, size, &size) ? SIZE_MAX : size;
    void *block = next_malloc(size);
    return block && size < least_fresh ? memset(block, 0, size) : block;
}

/* musl's calloc and memalign call malloc and aligned_alloc by name, which leads back to us. */
void native_complete(struct libc_functions *found)
{
    struct object musl = object_of_libc();
    next_malloc = found->malloc;
    if (object_holds(&musl, found->calloc))
        found->calloc = allocate_zeroed;
    if (object_holds(&musl, found->memalign))
        found->memalign = found->aligned_alloc;
    found->resizes_to_nothing = object_holds(&musl, found->realloc);
}

/* Some systems build another allocator into musl. Its own is known by the exact sizes that it
 * reports, and makes a new mapping for every request of 128 KiB or more. */
void native_classify(struct libc_functions *found, void *block)
{
    if (found->malloc_usable_size(block) != 1)
        return;
    found->kind = LIBC_OWN;
    least_fresh = 128 * KIB;
}

/* musl loads nothing of its own accord, so no later object comes. */
bool native_put_off(void (*action)(void), const struct object *real)
{
    static const char *const names[] = {"dlopen", "dlsym"};
    (void)action;
    return !object_others_may_mention(names, COUNT_OF(names), real);
}
