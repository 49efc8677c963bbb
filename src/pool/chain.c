#include "pool/chain.h"

#include "pool/shard.h"

enum { PREFETCH_BLOCKS = 8 };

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
    const uint64_t secret = seal_secret;
    void *next = NULL;
    prefetch_runs(batch, size);
    for (const struct run *run = batch->runs + batch->length; run-- > batch->runs;) {
        char *start = run_start(run, size);
        for (uint64_t bits = run->bits; bits;) {
            size_t place = 63 ^ (size_t)__builtin_clzl(bits);
            void *block = start + place * size;
            if (UNLIKELY(!seal_is_intact(block, seal_size)))
                seal_report_damage(block);
            sgipool_set_next(block, secret, next, seal_size);
            next = block;
            bits ^= (uint64_t)1 << place;
        }
    }
    return next;
}

void *chain_link(const struct batch *batch, size_t class_id)
{
    size_t size = size_classes[class_id].size;
    return sgipool_has_seal(size) ? link_runs(batch, size, MALLOC_ALIGNMENT)
                                  : link_runs(batch, size, CLASS_STEP);
}

/* Follows the list for as long as it leads to the neighbour at stride, and returns how many steps
 * that was. The processor can run ahead here, since no address waits for a link to load. */
ALWAYS_INLINE size_t count_neighbours(const char *block, ptrdiff_t stride, size_t most,
                                      size_t seal_size)
{
    const uint64_t secret = seal_secret;
    size_t steps = 0;
    for (; steps < most && seal_is_intact(block, seal_size); steps++, block += stride)
        if (sgipool_next(block, secret, seal_size) != CONCEAL(block + stride))
            break;
    return steps;
}

ALWAYS_INLINE const char *follow_link(const char *block, uint64_t secret, size_t seal_size)
{
    const char *next = CONCEAL(sgipool_next(block, secret, seal_size));
    if (UNLIKELY(!seal_is_intact(block, seal_size)))
        seal_report_damage(block);
    return next;
}

/* Fills the run with the blocks at the front of a list that share its word. Returns the rest. */
ALWAYS_INLINE const char *gather(const char *block, struct size_class layout, size_t seal_size,
                                 struct run *run)
{
    const uint64_t secret = seal_secret;
    const size_t size = layout.size, first = (size_t)run->word * WORD_BITS;
    const size_t places = min_size(WORD_BITS, layout.blocks - first);
    const char *start = block - chunk_offset(block) + first * size;
    size_t count = 0;
    uint64_t bits = 0;
    if (block == start) {
        count = count_neighbours(block, (ptrdiff_t)size, places - 1, seal_size);
        bits = low_bits(count);
        block += count * size;
    } else if (block == start + (places - 1) * size) {
        count = count_neighbours(block, -(ptrdiff_t)size, places - 1, seal_size);
        bits = low_bits(places) & ~low_bits(places - count);
        block -= count * size;
    }
    for (size_t distance; (distance = (uintptr_t)block - (uintptr_t)start) < places * size;
         count++) {
        __builtin_prefetch(block - PREFETCH_BLOCKS * size);
        __builtin_prefetch(block + PREFETCH_BLOCKS * size);
        uint64_t bit = (uint64_t)1 << class_block_at(&layout, distance);
        if (UNLIKELY(bits & bit))
            seal_report_damage(block);
        bits |= bit;
        block = follow_link(block, secret, seal_size);
    }
    run->bits = bits;
    run->count = count;
    return block;
}

/* Runs are gathered before any lock is taken. */
ALWAYS_INLINE struct spill_order spill(const char *block, size_t class_id, struct run *runs,
                                       size_t most_runs, size_t seal_size)
{
    const struct size_class layout = size_classes[class_id];
    const uintptr_t word_span = (uintptr_t)WORD_BITS * layout.size;
    const uint64_t secret = seal_secret;
    struct spill_order order = {0};
    while (block) {
        struct run *run = runs;
        for (; block && run < runs + most_runs; run++) {
            size_t place = class_block_at(&layout, chunk_offset(block));
            if (UNLIKELY(range_index_of(block) >= range_chunk_count() || place >= layout.blocks))
                seal_report_damage(block);
            *run = (struct run){chunk_of(block), (uint64_t)1 << place % WORD_BITS,
                                range_index_of(block), place / WORD_BITS, 1};
            __builtin_prefetch(run->chunk, 1);
            __builtin_prefetch(chunk_word(run->chunk, run->word), 1);
            const char *next = follow_link(block, secret, seal_size);
            bool is_near = (uintptr_t)next - (uintptr_t)block + word_span < 2 * word_span;
            if (is_near)
                next = gather(block, layout, seal_size, run);
            order.rises += (uintptr_t)next < (uintptr_t)block;
            block = next;
        }
        order.runs += (size_t)(run - runs);
        shard_give(class_id, runs, (size_t)(run - runs));
    }
    return order;
}

struct spill_order chain_spill(const void *first, size_t class_id, struct run *runs,
                               size_t most_runs)
{
    return sgipool_has_seal(size_classes[class_id].size)
               ? spill(first, class_id, runs, most_runs, MALLOC_ALIGNMENT)
               : spill(first, class_id, runs, most_runs, CLASS_STEP);
}
