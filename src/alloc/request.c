#include "alloc/request.h"

#include "base/settings.h"
#include "decay/decay.h"
#include "libc/huge.h"
#include "limit/limit.h"
#include "report/counters.h"

#include <errno.h>
#include <string.h>

/* Several threads may each be about to take a huge page. */
#define HUGE_PAGE_MARGIN (8 * HUGE_PAGE_SIZE)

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
    return block && request->call == CALL_CALLOC ? memset(block, 0, request->size) : block;
}

/* The unused end of a huge page must be a small part of the heap. */
static NOINLINE void consider_huge_pages(struct ledger_batch *batch, void *block,
                                         const struct request *request)
{
    huge_advise(batch, block, request->call, request->caller);
    if (huge_is_at_frontier(block) && may_take_huge_page() && decay_allows(2 * HUGE_EXTENSION))
        huge_extend_heap(batch, block);
}

ALWAYS_INLINE void *call_libc(struct ledger_batch *batch, struct request *request, size_t size,
                              size_t growth)
{
    if (UNLIKELY(request->old) && growth >= 4 * KIB && settings.huge_pages)
        huge_observe(batch, request->old);
    void *block = request->old ? ledger_resize(batch, request->old, size)
                               : ledger_obtain(batch, size, request->call, request->alignment);
    if (UNLIKELY(batch->has_news)) {
        request->wants_tick = true;
        if (block && settings.huge_pages && request->thread)
            consider_huge_pages(batch, block, request);
    }
    return block;
}

NOINLINE void *request_from_libc_alone(struct request *request)
{
    struct ledger_batch batch = {0};
    void *block = call_libc(&batch, request, request->size, 0);
    ledger_flush(&batch);
    return block;
}

static void *from_libc(struct request *request)
{
    struct thread *thread = request->thread;
    size_t size = request->size, growth;
    if (request->old) {
        growth = excess(size, ledger_size(request->old));
        /* A buffer that grows in small steps gets room for the next few. */
        if (request->list && growth - 1 < size / 16 && libc.kind == LIBC_GLIBC)
            size = list_block_size(request->list);
    } else {
        if (thread && request->list >= FIRST_LIBC_LIST) {
            struct sgipool_list *list = &thread->cache.lists[request->list];
            if (list->head && (uintptr_t)list->head % request->alignment == 0) {
                void *block = list_take(thread, list);
                return request->call == CALL_CALLOC ? ledger_clear(block, size) : block;
            }
            size = list_note_miss(thread, request->list, size);
            if (UNLIKELY(settings.stats))
                counters_note_miss(request->list);
        }
        growth = size;
    }
    if (UNLIKELY(request->over_limit = !admits(growth))) {
        errno = ENOMEM;
        return NULL;
    }
    return LIKELY(thread) ? call_libc(&thread->ledger, request, size, growth)
                          : request_from_libc_alone(request);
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
    return block;
}
