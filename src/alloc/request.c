#include "alloc/request.h"

#include "alloc/oom.h"
#include "alloc/route.h"
#include "alloc/tick.h"
#include "cache/large.h"
#include "cache/shelf.h"
#include "decay/decay.h"
#include "glibc/thresholds.h"
#include "report/counters.h"
#include "report/mailbox.h"

#include <string.h>

/* Several threads may each be about to take a huge page. */
#define HUGE_PAGE_MARGIN (8 * HUGE_PAGE_SIZE)

enum { HUGE_DIVISOR = 32 }; /* libc's heap is extended by this share of itself */

static bool has_borrowed;

static bool may_take_huge_page(void)
{
    return settings.huge_pages && limit_has_room(HUGE_PAGE_MARGIN);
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
    if (!block && request_may_grow(CHUNK_SIZE))
        block = take_or_refill(request->thread, request->list,
                               may_take_huge_page() ? FROM_HUGE_PAGE : FROM_NEW_PAGES);
    block = block ?: borrow(request);
    return block && request->call == CALL_CALLOC ? memset(block, 0, route_usable_size(block))
                                                 : block;
}

/* The unused end of a huge page must be a small part of the heap. One that a trim cuts into stays
 * charged to the cgroup, which a percentage limit would blame on other processes. */
void request_follow_growth(struct thread *thread, const void *block)
{
    struct ledger_batch *batch = &thread->ledger;
    if (!batch->is_at_frontier)
        return;
    batch->is_at_frontier = false;
    size_t heap = not_negative(PEEK(region_totals.counts.live));
    size_t bytes = min_size(round_up(heap / HUGE_DIVISOR, HUGE_PAGE_SIZE), 4 * HUGE_PAGE_SIZE);
    if (block && heap >= HUGE_PAGES_FROM && may_take_huge_page() && !settings.limit_share)
        huge_extend(block, bytes, !decay_keeps_all());
}

static NOINLINE void *from_libc_alone(struct request *request)
{
    struct ledger_batch batch = {0};
    void *block = request->old
                      ? ledger_resize(&batch, request->old, request->size)
                      : ledger_obtain(&batch, request->size, request->call, request->alignment);
    ledger_flush(&batch);
    return block;
}

ALWAYS_INLINE void *obtain(struct request *request, size_t size)
{
    return request_admit(request, size)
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
    bool is_displaced = UNLIKELY(settings.stats) && id != list_for_libc_request(request->size);
    bool is_kept = (list->capacity || shelf_wants(id) || is_displaced) && !request->is_exact;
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

/* Widening a mapping keeps its pages. One that is aligned beyond a page would be of no class. */
static NOINLINE void *from_shelf(struct request *request)
{
    struct thread *thread = request->thread;
    void *block = if_aligned(request, large_take(thread, request->size)), *smaller;
    if (block)
        return reuse(request, block);
    size_t size = request->is_exact ? request->size : large_note_miss(request->size);
    if (PEEK(shelf_avoids_mapping[list_for_libc_request(size)]) ||
        request->alignment > os_page_size)
        return obtain(request, size);
    if (request_may_grow(size) && (smaller = large_take_smaller(thread, size)) &&
        !(block = ledger_resize(&thread->ledger, smaller, size)))
        ledger_release(&thread->ledger, smaller);
    return (block = if_aligned(request, block)) ? reuse(request, block)
                                                : obtain_mapping(request, size);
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
        return request_admit(request, excess(size, request->old ? ledger_size(request->old) : 0))
                   ? from_libc_alone(request)
                   : NULL;
    void *block = request->old                             ? request_resize(request)
                  : UNLIKELY(!ledger_may_keep())           ? obtain(request, size)
                  : request->list >= FIRST_LIBC_LIST       ? from_list(request)
                  : is_for_shelf(size, request->alignment) ? from_shelf(request)
                                                           : obtain(request, size);
    if (UNLIKELY(thread->ledger.has_news)) {
        request->wants_tick = true;
        request_follow_growth(thread, block);
    }
    return block;
}

/* Samples come from libc, so that the pool's free need not look for them; but a sample is not worth
 * a failure. */
ALWAYS_INLINE void *attempt(struct request *request)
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

void *request_attempt(struct request *request)
{
    return attempt(request);
}

/* The gap to the next sample has no memory, so each countdown draws its own. Every request counts
 * for a whole block, and is a sample if the gap ends within the bytes that it asked for. */
static NOINLINE void end_countdown(struct request *request, struct sgipool_list *list)
{
    size_t period = tick(request->thread);
    if (sampler_is_on()) {
        request->sampled = (list->sample_at ?: sampler_draw_gap()) <= request->size;
        size_t gap = sampler_draw_gap();
        period = min_size(period, (gap - 1) / list->size);
        list->sample_at = (uint32_t)min_size(gap - period * list->size, UINT32_MAX);
    } else {
        list->sample_at = 0;
    }
    list_restart_countdown(list, (uint16_t)period);
}

static size_t choose_list(const struct request *request)
{
    size_t size = request->size;
    if (request->call == CALL_MEMALIGN || request->call == CALL_ALIGNED_ALLOC)
        return route_aligned_list(request->alignment, size);
    if (request->old)
        return 0;
    if (request->call == CALL_SIZED &&
        size - !!size < min_size(STEPPED_SIZES, PEEK(list_greatest_pooled)))
        return class_for(size + !size);
    return list_for_malloc(size);
}

static void count(struct request *request)
{
    if (LIKELY(request->thread && request->list)) {
        struct sgipool_list *list = list_get(request->thread, request->list);
        if (UNLIKELY(!sgipool_count_down(&list->countdown)))
            end_countdown(request, list);
        else if (sampler_is_on() && !list->sample_at) /* the countdown is older than the sampling */
            request->sampled = sampler_draw_gap() <= request->size;
        return;
    }
    request->sampled = sampler_is_on() && sampler_draw_gap() <= request->size;
}

/* A list has counted the request, even if it has failed or has not got that list's kind of block.
 */
static NOINLINE void count_for_statistics(const struct request *request, void *block)
{
    size_t id = request->thread ? request->list : 0;
    if (block && id && pool_owns(block) == (id < FIRST_LIBC_LIST))
        return;
    if (id)
        request->thread->cache.lists[id].requests--;
    if (block)
        counters_note_libc(request->size, block);
}

/* A request that succeeds in the end leaves errno as it was. */
void *route_slowly(size_t size, enum call call, size_t alignment, void *old, const void *caller)
{
    if (UNLIKELY(!libc.malloc))
        libc_resolve();
    if (UNLIKELY(libc.kind == LIBC_STAND_IN))
        return from_libc_alone(&(struct request){call, size, alignment, .old = old});
    struct thread *thread = thread_get();
    int *error = LIKELY(thread) ? thread->error : &errno, saved = *error;
    if (UNLIKELY(size > PTRDIFF_MAX)) {
        *error = ENOMEM;
        return NULL;
    }
    struct request request = {call, size, alignment, old, caller ?: CALLER, .thread = thread};
    request.list = choose_list(&request);
    count(&request);
    void *block = attempt(&request);
    if (UNLIKELY(!block))
        block = oom_serve(&request);
    if (UNLIKELY(settings.stats))
        count_for_statistics(&request, block);
    if (UNLIKELY(!block))
        return NULL;
    if (UNLIKELY(request.sampled))
        sampler_record(block, size, request.caller);
    if (UNLIKELY(request.wants_tick) || mailbox_has_news())
        tick(request.thread);
    *error = saved;
    return block;
}
