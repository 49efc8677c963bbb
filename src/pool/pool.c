#include "pool/pool.h"

#include "base/gate.h"
#include "base/output.h"
#include "pool/list.h"
#include "pool/retain.h"
#include "pool/thread.h"

/* A link to blocks that were freed while the gate was closed. */
static uint64_t deferred;
static bool has_lent;

void pool_start(size_t largest, bool huge_pages)
{
    chunk_secret = os_random('s');
    range_start(huge_pages);
    thread_start(largest);
}

static void set_link(void *block, size_t class, uint64_t link)
{
    sgipool_set_link(block, sgipool_key(chunk_secret, block), link, class_is_sealed(class));
}

static void spill_one(void *block, size_t class)
{
    set_link(block, class, 0);
    list_spill(sgipool_make_link(block, 0), class);
}

/* The release pairs with the acquire in spill_deferred. */
static void defer(void *block, size_t class)
{
    uint64_t top = PEEK(deferred);
    do
        set_link(block, class, top);
    while (!__atomic_compare_exchange_n(&deferred, &top, sgipool_make_link(block, 0), true,
                                        __ATOMIC_RELEASE, __ATOMIC_RELAXED));
}

static NOINLINE void spill_deferred(void)
{
    uint64_t link = __atomic_exchange_n(&deferred, 0, __ATOMIC_ACQUIRE);
    for (sgipool_word *block; (block = sgipool_link_block(link));) {
        uint64_t key = sgipool_key(chunk_secret, block);
        size_t class = chunk_of(block)->class;
        if (class_is_sealed(class) && !sgipool_is_sealed(block, key))
            list_report_damage(block);
        link = block[0] ^ key;
        spill_one(block, class);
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

void *pool_alloc(size_t class, enum reach reach)
{
    struct thread *thread = thread_get();
    if (!thread)
        return NULL;
    struct sgipool_list *list = &thread->cache.lists[class];
    if (!sgipool_link_block(list->head)) {
        if (!enter())
            return NULL;
        bool refilled = list_refill(list, class, thread->home, reach);
        gate_leave();
        if (!refilled)
            return NULL;
    }
    void *block = sgipool_pop(list, chunk_secret, class_is_sealed(class));
    if (!block)
        list_report_damage(sgipool_link_block(list->head));
    return block;
}

void *pool_borrow(size_t class, size_t alignment)
{
    void *block = NULL;
    for (; !block && class < thread_class_end; class ++)
        if (size_classes[class].size % alignment == 0)
            block = pool_alloc(class, REACH_BORROW);
    if (block)
        POKE(has_lent, true);
    return block;
}

bool pool_has_lent(void)
{
    return PEEK(has_lent);
}

bool pool_is_draining(size_t class)
{
    return thread_current() && list_is_draining(&sgipool_thread_cache->lists[class]);
}

static size_t class_of_live(const void *block, const char *fault_if_free)
{
    size_t tag = sgipool_tag_of(&range, block);
    if (tag < TAG_THINNED)
        output_fault(fault_if_free, block);
    size_t class = tag == TAG_THINNED ? chunk_of(block)->class : tag;
    if (!class_starts_block(size_classes[class].reciprocal, size_classes[class].bound, block))
        output_fault("invalid pointer (misaligned or inside a block)", block);
    if (tag == TAG_THINNED && chunk_holds_free(chunk_of(block), block))
        output_fault(fault_if_free, block);
    if (class_is_sealed(class) && sgipool_is_sealed(block, sgipool_key(chunk_secret, block)))
        output_fault(fault_if_free, block);
    return class;
}

size_t pool_block_size(const void *block)
{
    return size_classes[class_of_live(block, "use after free or double free")].size;
}

void pool_free(void *block)
{
    size_t class = class_of_live(block, "double free");
    struct thread *thread = thread_get();
    struct sgipool_list *list = thread ? &thread->cache.lists[class] : NULL;
    if (list && sgipool_push(list, chunk_secret, block, class_is_sealed(class)))
        return;
    if (!enter()) {
        defer(block, class);
        return;
    }
    if (list) {
        list_overflow(list, class);
        sgipool_push(list, chunk_secret, block, class_is_sealed(class));
    } else {
        spill_one(block, class);
    }
    gate_leave();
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
    for (size_t class = FIRST_CLASS; class < thread_class_end; class ++) {
        size_t size = size_classes[class].size, out = 0, chunks = 0;
        for (const struct shard *shard = shards; shard < shards + PEEK(shards_used); shard++) {
            out += PEEK(shard->classes[class].out);
            chunks += PEEK(shard->classes[class].chunks);
        }
        for (const struct thread *thread = thread_newest(); thread; thread = thread->made_after)
            out = excess(out, list_length(&thread->cache.lists[class]));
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

void pool_after_fork_in_child(void)
{
    thread_after_fork_in_child();
}
