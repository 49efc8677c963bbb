/* glibc's extensions, extended in turn to cover the pool. */
#define mallinfo2 glibc_mallinfo2 /* ours returns the same layout under another name */
#include "interposed.h"
#undef mallinfo2

#include "alloc/route.h"
#include "decay/decay.h"
#include "libc/next.h"
#include "libc/old_info.h"
#include "report/counters.h"

#include <stdio.h>

/* A wrapper that comes after us may be calling the second names on our behalf, and then they must
 * go straight to glibc. Otherwise they are ours, so that the ledger sees every block. */
#define SECOND_NAME(name, block)                                                                   \
    (libc_resolve(), libc.kind == LIBC_GLIBC || !next_second_names.name || pool_owns(block)        \
                         ? name                                                                    \
                         : next_second_names.name)

EXPORT void *libc_named_malloc(size_t size)
{
    return SECOND_NAME(malloc, NULL)(size);
}

EXPORT void libc_named_free(void *block)
{
    SECOND_NAME(free, block)(block);
}

EXPORT void *libc_named_calloc(size_t count, size_t size)
{
    return SECOND_NAME(calloc, NULL)(count, size);
}

EXPORT void *libc_named_realloc(void *block, size_t size)
{
    return SECOND_NAME(realloc, block)(block, size);
}

EXPORT void *libc_named_memalign(size_t alignment, size_t size)
{
    return SECOND_NAME(memalign, NULL)(alignment, size);
}

/* glibc takes a negative threshold for a huge one, and so do we. */
EXPORT int mallopt(int parameter, int value)
{
    libc_resolve();
    if (parameter == M_TRIM_THRESHOLD)
        decay_keep_at_least((size_t)value);
    if (parameter == M_PERTURB)
        POKE(ledger_perturbs, value != 0);
    return libc.mallopt(parameter, value);
}

EXPORT int malloc_trim(size_t pad)
{
    return route_trim(pad);
}

/* To glibc, the blocks on our lists are in use. */
static struct libc_info read_info(struct figures *figures)
{
    libc_resolve();
    counters_read(figures);
    struct libc_info info = libc.mallinfo2();
    size_t live = figures->stats.pool_live, held = max_size(figures->stats.pool_resident, live);
    size_t listed = min_size(figures->libc_listed, info.uordblks);
    info.arena += held;
    info.uordblks += live - listed;
    info.fordblks += held - live + listed;
    return info;
}

EXPORT struct libc_info mallinfo2(void)
{
    struct figures figures;
    return read_info(&figures);
}

EXPORT struct mallinfo mallinfo(void)
{
    return narrow_info(mallinfo2());
}

/* Follows glibc's lines with the pool's and the sum, in the same form. */
EXPORT void malloc_stats(void)
{
    struct figures figures;
    struct libc_info all = read_info(&figures);
    libc.malloc_stats();
    fprintf(stderr,
            "Pool (sgipool):\nsystem bytes     = %10zu\nin use bytes     = %10zu\n"
            "Total (incl. mmap and pool):\nsystem bytes     = %10zu\nin use bytes     = %10zu\n",
            figures.stats.pool_resident, figures.stats.pool_live, all.arena + all.hblkhd,
            all.uordblks + all.hblkhd);
}
