#include "cache/list.h"

#include "cache/shelf.h"

/* A batch is linked and then handed out, so it should still be in the first-level cache. */
#define GREATEST_LINKED_BYTES (16 * KIB)
#define GREATEST_LIST_BYTES MIB
#define SHELF_BATCH_BYTES (32 * KIB)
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

/* A thread that a fork lost in the middle of set_capacity may leave the total below zero. */
static size_t share(void)
{
    size_t left = excess(PEEK(list_budget), not_negative(PEEK(charged_total)));
    return max_size(left * SHARE_FACTOR, LEAST_SHARE);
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
    size_t allowed = excess(share(), thread->charged) / (SHARE_FACTOR + 1) / list->size;
    if (allowed)
        set_capacity(
            thread, list,
            min_size(min_size(capacity, greatest_capacity(list)), list->capacity + allowed));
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

/* Takes a batch's first block, and puts as many of the others on the empty list as it can hold. */
static void *take_batch(struct thread *thread, size_t id, struct shelf_batch batch)
{
    struct sgipool_list *list = &thread->cache.lists[id];
    struct shelf_batch rest = {seal_break(batch.first), batch.count - 1};
    grow(thread, list, batch.count);
    size_t kept = min_size(rest.count, list->capacity);
    list->head = kept ? rest.first : NULL;
    list->room -= (int32_t)kept;
    if (LIKELY(kept == rest.count))
        return batch.first;
    for (; kept; kept--, rest.count--) {
        void *block = rest.first;
        rest.first = seal_break(block);
        sgipool_set_next(block, seal_secret, kept > 1 ? rest.first : NULL, list->size);
    }
    shelf_put(thread, id, rest);
    return batch.first;
}

void *list_restock(struct thread *thread, size_t id)
{
    struct sgipool_list *list = &thread->cache.lists[id];
    if (list->spilled)
        grow_if_spilled(thread, list,
                        min_size((size_t)list->capacity + list->spilled, earned_capacity(list)));
    struct shelf_batch batch =
        PEEK(shelf_stocked[id]) ? shelf_take(thread, id) : (struct shelf_batch){0};
    return batch.count ? take_batch(thread, id, batch) : NULL;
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

/* The list is empty and sound before libc is called, since a hook there may allocate. */
static void flush(struct thread *thread, size_t id, size_t capacity)
{
    struct sgipool_list *list = &thread->cache.lists[id];
    size_t length = list_length(list);
    void *chain = detach(list);
    set_capacity(thread, list, max_size(capacity, least_capacity(id)));
    if (length && is_pooled(id))
        pool_spill(&thread->pool, chain, id);
    else if (length)
        shelf_put(thread, id, (struct shelf_batch){chain, length});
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

/* A list that only overflows comes to hold one batch. */
static void spill_to_shelf(struct thread *thread, size_t id, void *block)
{
    struct sgipool_list *list = &thread->cache.lists[id];
    size_t count = list_length(list) + 1;
    size_t least = min_size(SHELF_BATCH_BYTES / list->size, LEAST_CAPACITY);
    sgipool_set_next(block, seal_secret, detach(list), list->size);
    note_spilled(list, count);
    if (list->spilled > greatest_capacity(list) && list->capacity > least)
        set_capacity(thread, list, max_size(list->capacity / 2, least));
    grow(thread, list, least);
    shelf_put(thread, id, (struct shelf_batch){block, count});
}

void list_release(struct thread *thread, size_t id, void *block)
{
    struct sgipool_list *list = list_get(thread, id);
    note_spilled(list, 1);
    shelf_note_release(id);
    ledger_release(&thread->ledger, block);
    if (UNLIKELY(list->capacity && !shelf_wants(id) && list->spilled > greatest_capacity(list)))
        flush(thread, id, 0);
}

void list_overflow(struct thread *thread, size_t id, void *block)
{
    if (is_pooled(id))
        spill_to_pool(thread, id, block);
    else if (shelf_wants(id))
        spill_to_shelf(thread, id, block);
    else
        list_release(thread, id, block);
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
        if (earned_capacity(list) < list->capacity / 2U + 1 ||
            (!is_pooled(id) && !ledger_may_keep()))
            reset(thread, id);
        else if (has_too_much && list->capacity > least_capacity(id))
            flush(thread, id, list->capacity / 2);
        list->requests_at_review = (uint32_t)list_requests(list);
    }
    ledger_flush(&thread->ledger);
}

size_t list_libc_bytes(const struct thread *thread)
{
    size_t bytes = 0;
    EACH_LIST(thread, id)
        if (!is_pooled(id))
            bytes += list_length(&thread->cache.lists[id]) * (list_block_size(id) + HEADER_SIZE);
    return bytes;
}

void list_flush_libc(struct thread *thread)
{
    EACH_LIST(thread, id)
        if (!is_pooled(id) && !shelf_wants(id))
            flush(thread, id, thread->cache.lists[id].capacity);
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
    ledger_flush(&thread->ledger);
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
