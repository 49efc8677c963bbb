/* How the shared library stands on glibc's allocator. */
#include "glibc/layout.h"
#include "glibc/old_info.h"
#include "libc/next.h"

#include <pthread.h>

const char native_unwrapped_name[] = "__libc_free";

/* Before glibc 2.34, mcheck and MALLOC_CHECK_ set this, in the first call at the latest. */
extern void (*volatile free_hook)(void *, const void *) __asm__("__free_hook")
    __attribute__((weak));

static struct mallinfo (*old_mallinfo)(void);

static struct libc_info read_old_info(void)
{
    return widen_info(old_mallinfo());
}

void native_complete(struct libc_functions *found)
{
    found->mallinfo2 = next_definition_if_any("mallinfo2");
    if (!found->mallinfo2) {
        old_mallinfo = next_function("mallinfo");
        found->mallinfo2 = read_old_info;
    }
#define FIND(name) found->name = next_function(#name)
    FIND(malloc_trim);
    FIND(malloc_stats);
    FIND(malloc_info);
    FIND(mallopt);
#define FIND_SECOND(name) next_second_names.name = next_definition("__libc_" #name)
    FIND_SECOND(malloc);
    FIND_SECOND(free);
    FIND_SECOND(calloc);
    FIND_SECOND(realloc);
    FIND_SECOND(memalign);
}

/* With memory tagging, pointers are no plain addresses. Valgrind takes over glibc's functions where
 * they lie, and gives this block of one byte no more. */
void native_classify(struct libc_functions *found, void *block)
{
    if (&free_hook && free_hook)
        found->wants_every_block = true;
    else if ((uintptr_t)block >> 56 || found->malloc_usable_size(block) == 1)
        found->kind = LIBC_SIZED;
    else
        found->kind = layout_is_as_assumed(found, block) ? LIBC_GLIBC : LIBC_OWN;
}

/* glibc itself loads modules, for NSS and iconv, and those may import these functions. So each
 * becomes indirect: the loader then calls us as it binds the name. */
#define EACH_LOOK_UP(apply) apply(dlopen) apply(dlmopen) apply(dlsym) apply(dlvsym)

static void (*pending)(void);
static pthread_once_t pending_once = PTHREAD_ONCE_INIT;

#define DEFINE_BINDER(name)                                                                        \
    static void *real_##name;                                                                      \
    static void *bind_##name(void)                                                                 \
    {                                                                                              \
        pthread_once(&pending_once, pending);                                                      \
        return real_##name;                                                                        \
    }
EACH_LOOK_UP(DEFINE_BINDER)

/* Before glibc 2.34 libdl defines them, which counts as a mention. */
bool native_put_off(void (*action)(void), const struct object *real)
{
#define NAME(name) #name,
#define BINDER(name) {#name, bind_##name, .is_indirect = true},
#define FIND_REAL(name) real_##name = object_symbol(real, #name);
    static const char *const names[] = {EACH_LOOK_UP(NAME)};
    static const struct definition binders[] = {EACH_LOOK_UP(BINDER)};
    if (object_others_may_mention(names, COUNT_OF(names), real))
        return false;
    EACH_LOOK_UP(FIND_REAL)
    pending = action;
    return object_redefine(real, binders, COUNT_OF(binders));
}
