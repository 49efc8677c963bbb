#include "alloc/request.h"

#include "alloc/route.h"
#include "base/settings.h"
#include "cache/large.h"
#include "cache/shelf.h"
#include "decay/decay.h"
#include "glibc/thresholds.h"
#include "limit/limit.h"
#include "report/counters.h"

#include <errno.h>
#include <string.h>

/* Several threads may each be about to take a huge page. */
#define HUGE_PAGE_MARGIN (8 * HUGE_PAGE_SIZE)

enum { HUGE_DIVISOR = 32 }; /* libc's heap is extended by this share of itself */

static bool has_borrowed;

static bool may_take_huge_page(void)
{
    return settings.huge_pages && limit_has_room(HUGE_PAGE_MARGIN);
}

static bool admits(size_t bytes)
{
    return LIKELY(!settings.limit) || limit_admits(bytes);
}

static void *take_or_refill(struct thread *thread, size_t id, enum source source)
{
    struct sgipool_list *list = list_get(thread, id);
    return list_take(thread, list)
               ?: list_refill(thread, id, source) ? list_take(thread, list)
                                                  : NULL;
}

/* SGI's last resort: a free block of this class or a larger one, from any shard. */
static void *borrow(const struct request *request)
{
    void *block = NULL;
    for (size_t id = request->list; !block && id < pool_class_end; id++)
        if (size_classes[id].size % request->alignment == 0)
            block = take_or_refill(request->thread, id, FROM_ANY_SHARD);
    if (block)
        POKE(has_borrowed, true);
    return block;
}

bool request_has_borrowed(void)
{
    return PEEK(has_borrowed);
}

static NOINLINE void *from_pool(struct request *request)
{
    void *block = list_take(request->thread, &request->thread->cache.lists[request->list]);
    request->wants_tick |= !block;
    block = block ?: take_or_refill(request->thread, request->list, FROM_RESIDENT);
    if (!block && admits(CHUNK_SIZE))
        block = take_or_refill(request->thread, request->list,
                               may_take_huge_page() ? FROM_HUGE_PAGE : FROM_NEW_PAGES);
    block = block ?: borrow(request);
    return block && request->call == CALL_CALLOC ? memset(block, 0, route_usable_size(block)) : block;
}

/* The unused end of a huge page must be a small part of the heap. One that a trim cuts into stays
 * charged to the cgroup, which a percentage limit would blame on other processes. */
static NOINLINE void extend_by_huge_pages(struct ledger_batch *batch, const void *block)
{
    size_t heap = not_negative(PEEK(region_totals.counts.live));
    size_t bytes = min_size(round_up(heap / HUGE_DIVISOR, HUGE_PAGE_SIZE), 4 * HUGE_PAGE_SIZE);
    batch->is_at_frontier = false;
    if (heap >= HUGE_PAGES_FROM && may_take_huge_page() && !settings.limit_share)
        huge_extend(&batch->huge, block, bytes, !decay_keeps_all());
}

NOINLINE void *request_from_libc_alone(struct request *request)
{
    struct ledger_batch batch = {0};
    void *block = request->old
                      ? ledger_resize(&batch, request->old, request->size)
                      : ledger_obtain(&batch, request->size, request->call, request->alignment);
    ledger_flush(&batch);
    return block;
}

ALWAYS_INLINE bool is_admitted(struct request *request, size_t growth)
{
    if (UNLIKELY(request->over_limit = !admits(growth)))
        errno = ENOMEM;
    return !request->over_limit;
}

ALWAYS_INLINE void *obtain(struct request *request, size_t size)
{
    return is_admitted(request, size)
               ? ledger_obtain(&request->thread->ledger, size, request->call, request->alignment)
               : NULL;
}

ALWAYS_INLINE void *reuse(const struct request *request, void *block)
{
    return request->call == CALL_CALLOC ? clear_block(block, ledger_usable(block)) : block;
}

/* A block of the wrong alignment makes way for one that serves both kinds of request. */
ALWAYS_INLINE void *if_aligned(const struct request *request, void *block)
{
    if (LIKELY(!((uintptr_t)block & (request->alignment - 1))))
        return block;
    ledger_release(&request->thread->ledger, block);
    return NULL;
}

/* A block that will be kept must fit every request of its class. */
ALWAYS_INLINE void *from_list(struct request *request)
{
    struct thread *thread = request->thread;
    size_t id = request->list;
    struct sgipool_list *list = &thread->cache.lists[id];
    void *block = list->head                                 ? list_take(thread, list)
                  : list->spilled || PEEK(shelf_stocked[id]) ? list_restock(thread, id)
                                                             : NULL;
    if (!block && id >= FIRST_LARGE_CLASS && PEEK(shelf_shares_large))
        block = large_take(thread, request->size);
    if ((block = if_aligned(request, block)))
        return reuse(request, block);
    if (id < FIRST_LARGE_CLASS || PEEK(shelf_shares_large))
        shelf_raise_demand(id, SHELF_RELEASED);
    if (UNLIKELY(settings.stats))
        counters_note_miss(request->size);
    bool is_kept = (list->capacity || shelf_wants(id)) && !request->is_exact;
    return obtain(request, is_kept ? list->size : request->size);
}

/* A mapping belongs to no thread's arena, and freeing it is all that it takes to give it back. */
static void *obtain_mapping(struct request *request, size_t size)
{
    thresholds_override_mapping(GREATEST_LISTED);
    void *block = obtain(request, size);
    thresholds_override_mapping(0);
    return block;
}

/* Widening a mapping keeps its pages. */
static NOINLINE void *from_shelf(struct request *request)
{
    struct thread *thread = request->thread;
    void *block = if_aligned(request, large_take(thread, request->size)), *smaller;
    if (block)
        return reuse(request, block);
    size_t size = request->is_exact ? request->size : large_note_miss(request->size);
    if (admits(size) && (smaller = large_take_smaller(thread, size)) &&
        !(block = ledger_resize(&thread->ledger, smaller, size)))
        ledger_release(&thread->ledger, smaller);
    return (block = if_aligned(request, block)) ? reuse(request, block)
                                                : obtain_mapping(request, size);
}

/* A buffer that grows in small steps gets room for the next few. One that grows in large steps is
 * copied little, and so moves to a block from the shelf rather than fault pages in. */
static NOINLINE void *resize(struct request *request)
{
    void *old = request->old, *block;
    size_t size = request->size, had = excess(ledger_size(old), HEADER_SIZE);
    if (size > had && ledger_may_keep() && !request->is_exact) {
        if (request_is_small_step(had, size)) {
            size += request_room(size);
        } else if (PEEK(shelf_shares_large) && size > list_block_size(FIRST_LARGE_CLASS - 1) &&
                   size <= GREATEST_REUSED) {
            if ((block = large_take(request->thread, size))) {
                memcpy(block, old, had);
                route_free(old);
                return block;
            }
            size = large_note_miss(size);
        }
    }
    return is_admitted(request, excess(size, had))
               ? ledger_resize(&request->thread->ledger, old, size)
               : NULL;
}

static bool is_for_shelf(size_t size, size_t alignment)
{
    return PEEK(shelf_shares_large) && size > GREATEST_LISTED + HEADER_SIZE &&
           size <= GREATEST_REUSED && alignment && !(alignment & (alignment - 1));
}

ALWAYS_INLINE void *from_libc(struct request *request)
{
    struct thread *thread = request->thread;
    size_t size = request->size;
    if (UNLIKELY(!thread))
        return is_admitted(request, excess(size, request->old ? ledger_size(request->old) : 0))
                   ? request_from_libc_alone(request)
                   : NULL;
    void *block = request->old                             ? resize(request)
                  : UNLIKELY(!ledger_may_keep())           ? obtain(request, size)
                  : request->list >= FIRST_LIBC_LIST       ? from_list(request)
                  : is_for_shelf(size, request->alignment) ? from_shelf(request)
                                                           : obtain(request, size);
    if (UNLIKELY(thread->ledger.has_news)) {
        request->wants_tick = true;
        if (block && thread->ledger.is_at_frontier)
            extend_by_huge_pages(&thread->ledger, block);
    }
    return block;
}

/* Samples come from libc, so that the pool's free need not look for them; but a sample is not worth
 * a failure. */
void *request_attempt(struct request *request)
{
    bool is_pooled = request->thread && request->list && request->list < FIRST_LIBC_LIST;
    void *block = is_pooled && !request->sampled ? from_pool(request) : NULL;
    if (!block && !(block = from_libc(request)) && is_pooled && request->sampled) {
        request->sampled = false;
        block = from_pool(request);
    }
    request->is_exact = true;
    return block;
}
