#include "pool/spill.h"

#include "pool/shard.h"

enum { PREFETCH_BLOCKS = 8 };

/* Follows the list for as long as it leads to the neighbour at stride, and returns how many steps
 * that was. The processor can run ahead here, since no address waits for a link to load. */
ALWAYS_INLINE size_t count_neighbours(const char *block, ptrdiff_t stride, size_t most,
                                      size_t seal_size)
{
    const uint64_t secret = chunk_secret;
    size_t steps = 0;
    for (; steps < most && block_is_intact(block, seal_size); steps++, block += stride)
        if (sgipool_next(block, secret, seal_size) != CONCEAL(block + stride))
            break;
    return steps;
}

ALWAYS_INLINE const char *follow_link(const char *block, uint64_t secret, size_t seal_size)
{
    const char *next = CONCEAL(sgipool_next(block, secret, seal_size));
    if (UNLIKELY(!block_is_intact(block, seal_size)))
        block_report_damage(block);
    return next;
}

/* Fills the run with the blocks at the front of a list that share its word. Returns the rest. */
ALWAYS_INLINE const char *gather(const char *block, struct size_class layout, size_t seal_size,
                                 struct run *run)
{
    const uint64_t secret = chunk_secret;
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
            block_report_damage(block);
        bits |= bit;
        block = follow_link(block, secret, seal_size);
    }
    run->bits = bits;
    run->count = count;
    return block;
}

/* Runs are gathered before any lock is taken. */
ALWAYS_INLINE struct course spill(const char *block, size_t class_id, size_t seal_size)
{
    const struct size_class layout = size_classes[class_id];
    const uintptr_t word_span = (uintptr_t)WORD_BITS * layout.size;
    const uint64_t secret = chunk_secret;
    struct batch batch;
    struct course course = {0};
    for (; block; course.runs += batch.length) {
        struct run *run = batch.runs;
        for (; block && run < batch.runs + COUNT_OF(batch.runs); run++) {
            size_t place = class_block_at(&layout, chunk_offset(block));
            if (UNLIKELY(range_index_of(block) >= PEEK(range.chunks) || place >= layout.blocks))
                block_report_damage(block);
            *run = (struct run){chunk_of(block), (uint64_t)1 << place % WORD_BITS,
                                range_index_of(block), place / WORD_BITS, 1};
            __builtin_prefetch(run->chunk, 1);
            __builtin_prefetch(chunk_word(run->chunk, run->word), 1);
            const char *next = follow_link(block, secret, seal_size);
            bool is_near = (uintptr_t)next - (uintptr_t)block + word_span < 2 * word_span;
            if (is_near)
                next = gather(block, layout, seal_size, run);
            course.rises += (uintptr_t)next < (uintptr_t)block;
            block = next;
        }
        batch.length = (size_t)(run - batch.runs);
        shard_give(class_id, &batch);
    }
    return course;
}

struct course spill_chain(const void *first, size_t class_id)
{
    return sgipool_has_seal(size_classes[class_id].size) ? spill(first, class_id, MALLOC_ALIGNMENT)
                                                         : spill(first, class_id, CLASS_STEP);
}
