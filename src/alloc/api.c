/* The out-of-line part of sgipool.h. */
#include "alloc/route.h"

#include "alloc/request.h"
#include "misuse/fault.h"
#include "report/counters.h"

/* A borrowed block must keep the alignment that the size promises. */
static size_t alignment_of(size_t size)
{
    return round_up(size + !size, CLASS_STEP) % MALLOC_ALIGNMENT ? CLASS_STEP : MALLOC_ALIGNMENT;
}

void *sgipool_alloc_miss(size_t size)
{
    if (size > STEPPED_SIZES)
        return route_alloc(size, CALL_SIZED, CALLER);
    return route_slowly(size, CALL_SIZED, alignment_of(size), NULL, CALLER);
}

#ifdef SGIPOOL_CHECKED
/* Once memory has run short, a pooled block may be a borrowed one and so larger than its class.
 * A block of libc's may lie anywhere in its list's class, or be rounded up to a page. */
static bool is_plausible_size(void *block, size_t size)
{
    size_t actual = route_usable_size(block);
    if (size > actual)
        return false;
    if (pool_owns(block))
        return class_for(size + !size) == class_for(actual) || request_has_borrowed();
    return actual - size < size / 8 + (actual + 32 >= os_page_size ? os_page_size + 32 : 48);
}
#endif

/* The address decides where a block goes, so a wrong size does no harm. */
void sgipool_free_miss(void *block, size_t size)
{
    if (!block)
        return;
#ifdef SGIPOOL_CHECKED
    if (!is_plausible_size(block, size))
        fault_abort("wrong size passed to sgipool_free", block);
#endif
    (void)size;
    route_free(block);
    if (thread_current())
        sgipool_thread_cache->range = (struct sgipool_range){range.base, PEEK(range.tags)};
}

void *sgipool_alloc_aligned(size_t size, size_t alignment)
{
    return route_aligned(alignment, size, CALL_MEMALIGN);
}

void sgipool_free_unsized(void *block)
{
    route_free(block);
}

size_t sgipool_trim(void)
{
    size_t before = PEEK(range_figures.given_back);
    route_trim(0);
    return PEEK(range_figures.given_back) - before;
}

void sgipool_get_stats(struct sgipool_stats *stats)
{
    struct figures figures;
    counters_read(&figures);
    *stats = figures.stats;
    if (libc.kind < LIBC_OWN) { /* the program's own requests may not pass our ledger */
        libc_resolve();
        struct libc_info info = libc.mallinfo2();
        stats->libc_live = max_size(stats->libc_live, info.uordblks + info.hblkhd);
    }
}
