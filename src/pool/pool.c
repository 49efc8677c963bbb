#include "pool/pool.h"

#include "base/gate.h"
#include "base/output.h"
#include "pool/list.h"
#include "pool/retain.h"
#include "pool/spill.h"
#include "pool/thread.h"

/* A chain of blocks that were freed while the gate was closed. */
static void *deferred;
static bool has_lent;

void pool_start(size_t largest)
{
    /* Text, pointers and common numbers never start with the bits 100, so the mark is rare. */
    chunk_secret = os_random('s') >> 3 | (uint64_t)1 << 63;
    range_start();
    thread_start(largest);
}

static void spill_one(void *block, size_t class_id)
{
    sgipool_set_next(block, chunk_secret, NULL, size_classes[class_id].size);
    spill_chain(block, class_id);
}

/* The release pairs with the acquire in spill_deferred. */
static void defer(void *block, size_t class_id)
{
    void *next = PEEK(deferred);
    do
        sgipool_set_next(block, chunk_secret, next, size_classes[class_id].size);
    while (!__atomic_compare_exchange_n(&deferred, &next, block, true, __ATOMIC_RELEASE,
                                        __ATOMIC_RELAXED));
}

static NOINLINE void spill_deferred(void)
{
    for (void *block = __atomic_exchange_n(&deferred, NULL, __ATOMIC_ACQUIRE), *next; block;
         block = next) {
        size_t class_id = chunk_of(block)->class_id, size = size_classes[class_id].size;
        if (!block_is_intact(block, size))
            block_report_damage(block);
        next = sgipool_next(block, chunk_secret, size);
        spill_one(block, class_id);
    }
}

static bool enter(void)
{
    if (!gate_enter())
        return false;
    if (UNLIKELY(PEEK(deferred)))
        spill_deferred();
    return true;
}

void *pool_alloc(size_t class_id, enum reach reach)
{
    struct thread *thread = thread_get();
    if (!thread)
        return NULL;
    struct free_list list = thread_list(thread, class_id);
    for (void *block;;) {
        if ((block = sgipool_pop(&thread->cache, list.hot, size_classes[class_id].size)))
            return block;
        if (list.hot->head)
            block_report_damage(list.hot->head);
        if (!enter())
            return NULL;
        thread->cache.lookahead = 0;
        bool refilled = list_refill(list, thread->home, reach);
        gate_leave();
        if (!refilled)
            return NULL;
    }
}

void *pool_borrow(size_t class_id, size_t alignment)
{
    void *block = NULL;
    for (; !block && class_id < thread_class_end; class_id++)
        if (size_classes[class_id].size % alignment == 0)
            block = pool_alloc(class_id, REACH_BORROW);
    if (block)
        POKE(has_lent, true);
    return block;
}

bool pool_has_lent(void)
{
    return PEEK(has_lent);
}

bool pool_is_draining(size_t class_id)
{
    return thread_current() && list_is_draining(thread_list(thread_current(), class_id));
}

static size_t class_of_live(const void *block, const char *fault_if_free)
{
    size_t tag = sgipool_tag_of(&range, block);
    if (tag < TAG_THINNED)
        output_fault(fault_if_free, block);
    size_t class_id = tag == TAG_THINNED ? chunk_of(block)->class_id : tag;
    if (!class_starts_block(size_classes[class_id].reciprocal, size_classes[class_id].bound, block))
        output_fault("invalid pointer (misaligned or inside a block)", block);
    if (tag == TAG_THINNED && chunk_holds_free(chunk_of(block), block))
        output_fault(fault_if_free, block);
    if (sgipool_has_seal(size_classes[class_id].size) &&
        sgipool_may_be_free(block, &chunk_secret) && sgipool_is_sealed(block))
        output_fault(fault_if_free, block);
    return class_id;
}

size_t pool_block_size(const void *block)
{
    return size_classes[class_of_live(block, "use after free or double free")].size;
}

/* Ahead of another shard's block may lie blocks that its thread is still writing. */
static void overflow(struct thread *thread, size_t class_id, const void *block)
{
    ptrdiff_t lookahead = list_overflow(thread_list(thread, class_id));
    thread->cache.lookahead =
        lookahead && shard_owns(thread->home, chunk_of(block)) ? lookahead : 0;
}

void pool_free(void *block)
{
    size_t class_id = class_of_live(block, "double free");
    struct thread *thread = thread_get();
    if (!thread || !thread->cache.lists[class_id].room) {
        if (!enter()) {
            defer(block, class_id);
            return;
        }
        if (thread)
            overflow(thread, class_id, block);
        else
            spill_one(block, class_id);
        gate_leave();
    }
    if (thread)
        sgipool_link(&thread->cache, &thread->cache.lists[class_id], block,
                     size_classes[class_id].size);
}

bool pool_has_surplus(void)
{
    return retain_has_surplus();
}

bool pool_expire(void)
{
    if (!retain_is_overdue() || !enter())
        return false;
    retain_expire();
    gate_leave();
    return retain_is_overdue();
}

void pool_shed(size_t bytes)
{
    if (!retain_has_surplus() || !enter())
        return;
    retain_shed(bytes);
    gate_leave();
}

void pool_trim(bool unmap)
{
    if (!enter())
        return;
    if (thread_current())
        thread_flush(thread_current());
    retain_nothing();
    if (unmap)
        range_unmap_clean();
    gate_leave();
}

void pool_get_stats(struct sgipool_stats *stats)
{
    stats->pool_resident = PEEK(range_figures.resident);
    stats->pool_peak = PEEK(range_figures.peak);
    stats->pool_mapped = PEEK(range_figures.mapped);
    stats->given_back = PEEK(range_figures.given_back);
    stats->pool_live = stats->class_count = 0;
    for (size_t class_id = FIRST_CLASS; class_id < thread_class_end; class_id++) {
        size_t size = size_classes[class_id].size, out = 0, chunks = 0;
        for (const struct shard *shard = shards; shard < shards + PEEK(shards_used); shard++) {
            out += PEEK(shard->classes[class_id].out);
            chunks += PEEK(shard->classes[class_id].chunks);
        }
        for (struct thread *thread = thread_newest(); thread; thread = thread->made_after)
            out = excess(out, list_length(thread_list(thread, class_id)));
        stats->classes[stats->class_count++] = (struct sgipool_class_stats){size, out, chunks, 0};
        stats->pool_live += out * size;
    }
}

size_t pool_bytes_out(void)
{
    size_t out = 0;
    for (const struct shard *shard = shards; shard < shards + PEEK(shards_used); shard++)
        out += PEEK(shard->out);
    return out;
}
