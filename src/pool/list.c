#include "pool/list.h"

#include "pool/spill.h"

/* A batch is linked and then handed out, so it should still be in the first-level cache. */
#define GREATEST_LINKED_BYTES (16 * KIB)
#define GREATEST_LIST_BYTES MIB

enum { GREATEST_LINKED = 320, DRAINING_REFILLS = 4, LONG_RUN = 8 };

/* The lesser of a count of blocks and the count that fills these bytes. */
static uint16_t fit(size_t blocks, size_t bytes, size_t class_id)
{
    return (uint16_t)min_size(blocks, class_block_at(&size_classes[class_id], bytes));
}

static uint16_t least_capacity(size_t class_id)
{
    return fit(LEAST_CAPACITY, 2 * GREATEST_LINKED_BYTES, class_id);
}

static uint16_t greatest_capacity(size_t class_id)
{
    return fit(GREATEST_CAPACITY, GREATEST_LIST_BYTES, class_id);
}

void list_start(struct free_list list)
{
    const struct size_class *layout = &size_classes[list.class_id];
    *list.habit = (struct habit){.capacity = least_capacity(list.class_id),
                                 .batch = fit(FIRST_REFILL, 4 * KIB, list.class_id)};
    *list.hot = (struct sgipool_list){
        .room = list.habit->capacity,
        .reciprocal = layout->reciprocal,
        /* free's hit writes a seal, so blocks without room for one must miss. */
        .bound = sgipool_has_seal(layout->size) ? layout->bound : 0,
    };
}

/* This short loop keeps more cache misses in flight than the linking can. */
ALWAYS_INLINE void prefetch_runs(const struct batch *batch, size_t size)
{
    for (const struct run *run = batch->runs + batch->length; run-- > batch->runs;)
        for (uint64_t bits = run->bits; bits; bits &= bits - 1)
            __builtin_prefetch(run_start(run, size) + (size_t)__builtin_ctzl(bits) * size, 1);
}

/* Links the runs in address order. seal_size lets the compiler drop the test for a seal. */
ALWAYS_INLINE void *link_runs(const struct batch *batch, size_t size, size_t seal_size)
{
    const uint64_t secret = chunk_secret;
    void *next = NULL;
    prefetch_runs(batch, size);
    for (const struct run *run = batch->runs + batch->length; run-- > batch->runs;) {
        char *start = run_start(run, size);
        for (uint64_t bits = run->bits; bits;) {
            size_t place = 63 ^ (size_t)__builtin_clzl(bits);
            void *block = start + place * size;
            if (UNLIKELY(!block_is_intact(block, seal_size)))
                block_report_damage(block);
            sgipool_set_next(block, secret, next, seal_size);
            next = block;
            bits ^= (uint64_t)1 << place;
        }
    }
    return next;
}

/* A list that overflowed and now needs those blocks again should have kept them, if they fit. */
static struct habit adapt_to_refill(struct habit habit, size_t class_id)
{
    if (habit.spilled && habit.spilled <= greatest_capacity(class_id))
        habit.capacity =
            min_size(2 * max_size(habit.capacity, habit.spilled), greatest_capacity(class_id));
    if (habit.refills)
        habit.batch = fit(2UL * habit.batch, CHUNK_SIZE, class_id);
    habit.refills += habit.refills < DRAINING_REFILLS;
    habit.spilled = 0;
    return habit;
}

bool list_refill(struct free_list list, struct shard *home, enum reach reach)
{
    struct habit habit = adapt_to_refill(*list.habit, list.class_id);
    size_t size = size_classes[list.class_id].size;
    struct appetite wanted = {
        fit(min_size(habit.batch, GREATEST_LINKED), GREATEST_LINKED_BYTES, list.class_id),
        habit.batch};
    struct batch batch;
    batch_start(&batch);
    shard_take(home, list.class_id, wanted, reach, &batch);
    if (!batch.blocks)
        return false;
    habit.capacity = max_size(habit.capacity, 2 * wanted.freed);
    *list.habit = habit;
    list.hot->room = habit.capacity - (batch.blocks - batch.fresh_count);
    list.hot->head = sgipool_has_seal(size) ? link_runs(&batch, size, MALLOC_ALIGNMENT)
                                            : link_runs(&batch, size, CLASS_STEP);
    if (batch.fresh_count) {
        list.hot->fresh = (uintptr_t)batch.fresh;
        list.hot->fresh_end = (uint32_t)(list.hot->fresh + batch.fresh_count * size);
    }
    return true;
}

/* A list that only overflows shrinks, because each block on it may pin a page. Blocks that come
 * in long runs share their pages, so more of those may stay. */
ptrdiff_t list_overflow(struct free_list list)
{
    struct habit habit = *list.habit;
    void *first = list.hot->head;
    list.hot->head = NULL;
    struct course course = spill_chain(first, list.class_id);
    bool in_runs = course.runs * LONG_RUN <= habit.capacity;
    habit.spilled = min_size(habit.spilled + habit.capacity, UINT16_MAX);
    habit.refills = 0;
    if (habit.spilled > greatest_capacity(list.class_id))
        habit.capacity =
            max_size(habit.capacity / 2, least_capacity(list.class_id) * (in_runs ? 4UL : 1));
    *list.habit = habit;
    list.hot->room = habit.capacity;
    if (course.rises * 4 > course.runs * 3)
        return SGIPOOL_PREFETCH_BYTES;
    return course.rises * 4 < course.runs ? -SGIPOOL_PREFETCH_BYTES : 0;
}

void list_flush(struct free_list list)
{
    struct sgipool_list old = *list.hot;
    list_start(list);
    for (size_t size = size_classes[list.class_id].size; (uint32_t)old.fresh != old.fresh_end;
         old.fresh += size) {
        sgipool_set_next((void *)old.fresh, chunk_secret, old.head, size);
        old.head = (void *)old.fresh;
    }
    if (old.head)
        spill_chain(old.head, list.class_id);
}

/* The owner writes these words plainly, so that programs can inline the hit. They are aligned, so
 * a reader sees an old value or a new one of each. */
__attribute__((no_sanitize("thread"))) size_t list_length(struct free_list list)
{
    const volatile struct sgipool_list *hot = list.hot;
    const volatile struct habit *habit = list.habit;
    size_t linked = excess(habit->capacity, (uint32_t)hot->room);
    uint32_t fresh_bytes = hot->fresh_end - (uint32_t)hot->fresh;
    return linked +
           (fresh_bytes <= CHUNK_SIZE ? fresh_bytes / size_classes[list.class_id].size : 0);
}

bool list_is_draining(struct free_list list)
{
    return list.habit->refills >= DRAINING_REFILLS;
}
