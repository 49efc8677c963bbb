/* Takes the place of libc/next.c in a program where our malloc has another name, because a
 * sanitizer has that one. The ledger gets glibc's own allocator, from behind the sanitizer's. */
#include "alloc/route.h"
#include "libc/next.h"

#include <dlfcn.h>
#include <gnu/lib-names.h>
#include <malloc.h>
#include <stdio.h>
#include <stdlib.h>

struct libc_functions libc, next_second_names;
bool next_operators_are_plain;
static struct libc_functions real;

/* ThreadSanitizer cannot see the arena's lock, which orders a block's free before its reuse. */
#ifdef __SANITIZE_THREAD__
#include <sanitizer/tsan_interface.h>
#define BEFORE_FREE() __tsan_release(&real)
#define AFTER_REQUEST() __tsan_acquire(&real)
#else
#define BEFORE_FREE()
#define AFTER_REQUEST()
#endif

static void *obtained(void *block)
{
    AFTER_REQUEST();
    return block;
}

static void *ordered_malloc(size_t size)
{
    return obtained(real.malloc(size));
}

static void *ordered_calloc(size_t count, size_t size)
{
    return obtained(real.calloc(count, size));
}

static void *ordered_memalign(size_t alignment, size_t size)
{
    return obtained(real.memalign(alignment, size));
}

static void *ordered_realloc(void *block, size_t size)
{
    BEFORE_FREE();
    return obtained(real.realloc(block, size));
}

static void ordered_free(void *block)
{
    BEFORE_FREE();
    real.free(block);
}

/* pthread_create does not call our malloc here, so this must be done before threads exist. */
__attribute__((constructor)) void libc_resolve(void)
{
    if (libc.malloc)
        return;
    void *glibc = dlopen(LIBC_SO, RTLD_LAZY | RTLD_NOLOAD);
#define FIND(name) real.name = dlsym(glibc, #name) /* the text is not renamed */
    FIND(malloc);
    FIND(free);
    FIND(calloc);
    FIND(realloc);
    FIND(memalign);
    FIND(malloc_usable_size);
    FIND(malloc_trim);
    FIND(mallopt);
    FIND(mallinfo2);
    FIND(malloc_stats);
    FIND(malloc_info);
#ifdef __SANITIZE_THREAD__ /* nor does it see glibc unmap memory, so there is just the main heap   \
                            */
    real.mallopt(M_ARENA_MAX, 1);
    real.mallopt(M_MMAP_MAX, 0);
#endif
    libc = real;
    libc.malloc = ordered_malloc;
    libc.free = ordered_free;
    libc.calloc = ordered_calloc;
    libc.realloc = ordered_realloc;
    libc.memalign = libc.aligned_alloc = ordered_memalign;
    libc.kind = LIBC_GLIBC;
    next_operators_are_plain = !getenv("OPERATORS_ARE_REPLACED");
}

void *next_operator(enum operator_form form)
{
    return form < DELETE ? (void *)malloc : (void *)free;
}

/* The real one's text would be a block of the sanitizer's. */
FILE *open_memstream(char **text, size_t *size)
{
    *size = MIB;
    *text = calloc(1, *size);
    return fmemopen(*text, *size, "w");
}

int malloc_trim(size_t pad)
{
    return route_trim(pad);
}
