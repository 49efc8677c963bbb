#include "cache/list.h"

/* A batch is linked and then handed out, so it should still be in the first-level cache. */
#define GREATEST_LINKED_BYTES (16 * KIB)
#define GREATEST_LIST_BYTES MIB
/* Threads that fell asleep may hold the whole budget. Any other still gets this much. */
#define LEAST_SHARE (64 * KIB)

enum {
    GREATEST_LINKED = 320,
    LONG_RUN = 8,
    BYTES_PER_REQUEST = 32, /* see earned_capacity */
    SHARE_FACTOR = 4,       /* a thread may have this many times what is left of the budget */
    MANY_THREADS = 4,       /* in a shard; from here on, a first refill is smaller */
};

size_t list_budget;
static size_t charged_total CACHE_ALIGNED;

static bool is_pooled(size_t id)
{
    return id < FIRST_LIBC_LIST;
}

/* The lesser of a count of blocks and the count that fills these bytes, for a list of the pool's.
 */
static size_t fit(size_t blocks, size_t bytes, size_t id)
{
    return min_size(blocks, class_block_at(&size_classes[id], bytes));
}

static size_t least_capacity(size_t id)
{
    return is_pooled(id) ? fit(LEAST_CAPACITY, GREATEST_LINKED_BYTES, id) : 0;
}

static size_t greatest_capacity(const struct sgipool_list *list)
{
    return min_size(GREATEST_CAPACITY, max_size(GREATEST_LIST_BYTES / list->size, 4));
}

static size_t share(void)
{
    return max_size(excess(PEEK(list_budget), PEEK(charged_total)) * SHARE_FACTOR, LEAST_SHARE);
}

static void set_capacity(struct thread *thread, struct sgipool_list *list, size_t capacity)
{
    size_t added = capacity - list->capacity;
    if (!added)
        return;
    list->room += (int32_t)added;
    list->capacity = (uint16_t)capacity;
    thread->charged += added * list->size;
    ATOMIC_ADD(charged_total, added * list->size);
}

/* As far as the budget allows. What a thread takes also lowers its share. */
static void grow(struct thread *thread, struct sgipool_list *list, size_t capacity)
{
    if (capacity <= list->capacity)
        return;
    size_t bytes = excess(share(), thread->charged) / (SHARE_FACTOR + 1);
    if (bytes >= list->size)
        set_capacity(thread, list,
                     min_size(min_size(capacity, greatest_capacity(list)),
                              list->capacity + bytes / list->size));
}

void list_start(struct thread *thread, size_t id)
{
    struct sgipool_list *list = &thread->cache.lists[id];
    list->size = (uint32_t)list_block_size(id);
    list->room = list->capacity = (uint16_t)least_capacity(id);
    if (is_pooled(id)) {
        list->reciprocal = size_classes[id].reciprocal;
        /* free's hit writes a seal, so blocks without room for one must miss. */
        list->bound = sgipool_has_seal(list->size) ? size_classes[id].bound : 0;
    }
    /* Pairs with the acquire in thread_next_list. */
    __atomic_fetch_or(&thread->started[id / 64], 1UL << id % 64, __ATOMIC_RELEASE);
}

/* A list that overflowed and now needs those blocks again should have kept them, if they fit. */
static void grow_if_spilled(struct thread *thread, struct sgipool_list *list, size_t capacity)
{
    if (list->spilled && list->spilled <= greatest_capacity(list))
        grow(thread, list, capacity);
    list->spilled = 0;
}

static size_t next_batch(const struct thread *thread, const struct sgipool_list *list, size_t id)
{
    if (list->batch)
        return fit(2UL * list->batch, CHUNK_SIZE, id);
    return fit(FIRST_REFILL / (PEEK(thread->pool.home->threads) > MANY_THREADS ? 2 : 1), 4 * KIB,
               id);
}

bool list_refill(struct thread *thread, size_t id, enum source source)
{
    struct sgipool_list *list = list_get(thread, id);
    size_t batch = next_batch(thread, list, id), least = least_capacity(id);
    size_t linked = fit(min_size(batch, GREATEST_LINKED), GREATEST_LINKED_BYTES, id);
    grow_if_spilled(thread, list, (size_t)list->capacity + list->spilled);
    grow(thread, list, max_size(2 * linked, batch + least / 2));
    batch = min_size(batch, list->capacity - least / 2);
    struct refill refill = pool_refill(
        &thread->pool, id, (struct refill_size){min_size(linked, batch), batch}, source);
    if (!refill.blocks)
        return false;
    list->batch = (uint16_t)batch;
    list->room -= (int32_t)refill.blocks;
    list->head = refill.chain;
    if (refill.fresh_count) {
        list->fresh = (uintptr_t)refill.fresh;
        list->fresh_end = (uint32_t)list->fresh + refill.fresh_count * list->size;
    }
    thread->cache.lookahead = 0;
    return true;
}

/* A hit saves little, so a list earns its room by its requests since the last review. */
static size_t earned_capacity(const struct sgipool_list *list)
{
    uint32_t requests = (uint32_t)list_requests(list) - list->requests_at_review;
    return (size_t)requests * BYTES_PER_REQUEST / list->size;
}

/* A block that will come back to this list must fit all of its requests. While the list keeps
 * nothing, no memory is spent on that. */
size_t list_note_miss(struct thread *thread, size_t id, size_t size)
{
    struct sgipool_list *list = &thread->cache.lists[id];
    if (UNLIKELY(list->spilled) && !PEEK(ledger_perturbs))
        grow_if_spilled(thread, list,
                        min_size((size_t)list->capacity + list->spilled, earned_capacity(list)));
    return list->capacity ? list->size : size;
}

/* Empties a list, and returns its blocks as one chain. */
static void *detach(struct sgipool_list *list)
{
    void *chain = list->head;
    for (; (uint32_t)list->fresh != list->fresh_end; list->fresh += list->size) {
        sgipool_set_next((void *)list->fresh, seal_secret, chain, list->size);
        chain = (void *)list->fresh;
    }
    list->head = NULL;
    list->room = list->capacity;
    return chain;
}

static void flush(struct thread *thread, size_t id, size_t capacity)
{
    struct sgipool_list *list = &thread->cache.lists[id];
    if (is_pooled(id) && list_length(list))
        pool_spill(&thread->pool, detach(list), id);
    for (void *block; (block = list_take(thread, list));) {
        list->room = 0; /* a hook of glibc's may pass the block to our free again */
        ledger_release(&thread->ledger, block);
    }
    list->room = list->capacity;
    set_capacity(thread, list, max_size(capacity, least_capacity(id)));
}

static void note_spilled(struct sgipool_list *list, size_t blocks)
{
    list->spilled = (uint16_t)min_size(list->spilled + blocks, UINT16_MAX);
}

/* Where the blocks freed next will probably lie, as a distance from the last. Ahead of another
 * shard's block may lie blocks that its thread is still writing. */
static ptrdiff_t predict(const struct thread *thread, struct spill_order order, const void *block)
{
    if (!shard_owns(thread->pool.home, chunk_of(block)))
        return 0;
    if (order.rises * 4 > order.runs * 3)
        return SGIPOOL_PREFETCH_BYTES;
    return order.rises * 4 < order.runs ? -SGIPOOL_PREFETCH_BYTES : 0;
}

/* A list that only overflows shrinks, because each block on it may pin a page. Blocks that come
 * in long runs share their pages, so more of those may stay. */
static void spill_to_pool(struct thread *thread, size_t id, void *block)
{
    struct sgipool_list *list = &thread->cache.lists[id];
    struct spill_order order = pool_spill(&thread->pool, detach(list), id);
    note_spilled(list, list->capacity);
    if (list->spilled > greatest_capacity(list)) {
        size_t least = least_capacity(id) * (order.runs * LONG_RUN <= list->capacity ? 4 : 1);
        set_capacity(thread, list, max_size(list->capacity / 2, least_capacity(id)));
        grow(thread, list, least);
    }
    thread->cache.lookahead = predict(thread, order, block);
    sgipool_link(&thread->cache, list, block, list->size);
}

/* It is the list for requests of the block's own size that would have gained by keeping it. */
static void spill_to_libc(struct thread *thread, size_t id, void *block)
{
    struct sgipool_list *list = &thread->cache.lists[id];
    size_t usable = header_size(block) - HEADER_SIZE;
    ledger_release(&thread->ledger, block);
    note_spilled(usable == list->size ? list : list_get(thread, id + 1), 1);
    if (UNLIKELY(list->capacity && list->spilled > greatest_capacity(list)))
        flush(thread, id, 0);
}

void list_overflow(struct thread *thread, size_t id, void *block)
{
    (is_pooled(id) ? spill_to_pool : spill_to_libc)(thread, id, block);
}

static void reset(struct thread *thread, size_t id)
{
    struct sgipool_list *list = &thread->cache.lists[id];
    flush(thread, id, 0);
    list->batch = list->spilled = 0;
}

void list_review(struct thread *thread)
{
    bool has_too_much = thread->charged > share();
    EACH_LIST(thread, id) {
        struct sgipool_list *list = &thread->cache.lists[id];
        if (earned_capacity(list) < list->capacity / 2U + 1)
            reset(thread, id);
        else if (has_too_much && list->capacity > least_capacity(id))
            flush(thread, id, list->capacity / 2);
        list->requests_at_review = (uint32_t)list_requests(list);
    }
    ledger_flush(&thread->ledger);
}

void list_flush_all(struct thread *thread)
{
    EACH_LIST(thread, id)
        reset(thread, id);
    ledger_flush(&thread->ledger);
}

void list_abandon_all(struct thread *thread)
{
    EACH_LIST(thread, id) {
        struct sgipool_list *list = &thread->cache.lists[id];
        *list = (struct sgipool_list){.requests = list_requests(list)};
        list_start(thread, id);
    }
    ATOMIC_ADD(charged_total, -thread->charged);
    thread->charged = 0;
    thread->ledger = (struct ledger_batch){0};
}

/* The owner writes these words plainly, so that programs can inline the hit. They are aligned, so
 * a reader sees an old value or a new one of each. */
__attribute__((no_sanitize("thread"))) size_t list_length(const struct sgipool_list *list)
{
    const volatile struct sgipool_list *seen = list;
    int32_t length = seen->capacity - seen->room;
    return length > 0 ? (size_t)length : 0;
}

__attribute__((no_sanitize("thread"))) uint64_t list_requests(const struct sgipool_list *list)
{
    const volatile struct sgipool_list *seen = list;
    return seen->requests + excess(seen->period, (size_t)seen->countdown);
}
