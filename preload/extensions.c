/* glibc's extensions, extended in turn to cover the pool. */
#define mallinfo2 glibc_mallinfo2 /* ours returns the same layout under another name */
#include "interposed.h"
#undef mallinfo2

#include "alloc/route.h"
#include "libc/next.h"
#include "libc/old_info.h"

#include <stdio.h>

static void (*next_free)(void *block);
static void *(*next_realloc)(void *block, size_t size);

void extensions_bind(void)
{
    next_free = next_definition("__libc_free");
    next_realloc = next_definition("__libc_realloc");
}

/* A wrapper that comes after us may be calling these on our behalf, so a block of libc's must go
 * straight there. */
EXPORT void libc_named_free(void *block)
{
    libc_resolve();
    (pool_owns(block) || !next_free ? free : next_free)(block);
}

EXPORT void *libc_named_realloc(void *block, size_t size)
{
    libc_resolve();
    return (pool_owns(block) || !next_realloc ? realloc : next_realloc)(block, size);
}

EXPORT int malloc_trim(size_t pad)
{
    return route_trim(pad);
}

EXPORT struct libc_info mallinfo2(void)
{
    struct sgipool_stats pool;
    libc_resolve();
    pool_get_stats(&pool);
    struct libc_info info = libc.mallinfo2();
    size_t held = max_size(pool.pool_resident, pool.pool_live);
    info.arena += held;
    info.uordblks += pool.pool_live;
    info.fordblks += held - pool.pool_live;
    return info;
}

EXPORT struct mallinfo mallinfo(void)
{
    return narrow_info(mallinfo2());
}

/* Follows glibc's lines with the pool's and the sum, in the same form. */
EXPORT void malloc_stats(void)
{
    struct sgipool_stats pool;
    struct libc_info all = mallinfo2();
    pool_get_stats(&pool);
    libc.malloc_stats();
    fprintf(stderr,
            "Pool (sgipool):\nsystem bytes     = %10zu\nin use bytes     = %10zu\n"
            "Total (incl. mmap and pool):\nsystem bytes     = %10zu\nin use bytes     = %10zu\n",
            pool.pool_resident, pool.pool_live, all.arena + all.hblkhd, all.uordblks + all.hblkhd);
}
