#include "pool/list.h"

#include "base/output.h"

/* A batch is linked and then handed out, so it should still be in the first-level cache. */
#define GREATEST_BATCH_BYTES (16 * KIB)
#define GREATEST_LIST_BYTES (512 * KIB)

enum { GREATEST_BATCH = 320, DRAINING_REFILLS = 4 };

static uint32_t fit(size_t blocks, size_t bytes, size_t class)
{
    return (uint32_t)min_size(blocks, bytes * size_classes[class].reciprocal >> 32);
}

static uint32_t least_capacity(size_t class)
{
    return fit(LEAST_CAPACITY, 2 * GREATEST_BATCH_BYTES, class);
}

void list_start(struct sgipool_list *list, size_t class)
{
    uint32_t capacity = least_capacity(class);
    *list = (struct sgipool_list){
        .head = capacity,
        .reciprocal = size_classes[class].reciprocal,
        /* free's hit reads a seal, so blocks without one must miss. */
        .bound = class_is_sealed(class) ? size_classes[class].bound : 0,
        .capacity = capacity,
        .batch = fit(FIRST_REFILL, 4 * KIB, class),
    };
}

void list_report_damage(const void *block)
{
    output_fault("corrupted free list (write after free or double free)", block);
}

/* Links the batch in address order, ending in an empty list of this capacity. */
ALWAYS_INLINE uint64_t link_batch(const struct batch *batch, size_t size, size_t capacity,
                                  bool sealed)
{
    const uint64_t secret = chunk_secret;
    uint64_t link = capacity, room = capacity;
    for (const struct run *run = batch->runs + batch->length; run-- > batch->runs;) {
        char *start = run->start;
        if (run->fresh) {
            for (char *block = start + run->count * size; block != start;) {
                block -= size;
                sgipool_set_link((void *)block, sgipool_key(secret, block), link, sealed);
                link = sgipool_make_link(block, --room);
            }
            continue;
        }
        for (uint64_t bits = run->bits; bits;) {
            size_t place = 63 ^ (size_t)__builtin_clzl(bits);
            void *block = start + place * size;
            uint64_t key = sgipool_key(secret, block);
            if (UNLIKELY(sealed && !sgipool_is_sealed(block, key)))
                list_report_damage(block);
            sgipool_set_link(block, key, link, sealed);
            link = sgipool_make_link(block, --room);
            bits ^= (uint64_t)1 << place;
        }
    }
    return link;
}

/* A list that overflowed and now needs those blocks again should have kept them, if they fit. */
static void adapt_to_refill(struct sgipool_list *list, size_t class)
{
    uint32_t greatest = fit(GREATEST_CAPACITY, GREATEST_LIST_BYTES, class);
    if (list->spilled && list->spilled <= greatest)
        list->capacity = min_size(2 * max_size(list->capacity, list->spilled), greatest);
    if (list->refills)
        list->batch = fit(min_size(2UL * list->batch, GREATEST_BATCH), GREATEST_BATCH_BYTES, class);
    list->capacity = max_size(list->capacity, 2UL * list->batch);
    list->refills += list->refills < DRAINING_REFILLS;
    list->spilled = 0;
}

bool list_refill(struct sgipool_list *list, size_t class, struct shard *home, enum reach reach)
{
    struct sgipool_list adapted = *list;
    adapt_to_refill(&adapted, class);
    struct batch batch;
    batch.length = batch.blocks = 0;
    shard_take(home, class, adapted.batch, reach, &batch);
    if (!batch.blocks)
        return false;
    size_t size = size_classes[class].size;
    adapted.head = class_is_sealed(class) ? link_batch(&batch, size, adapted.capacity, true)
                                          : link_batch(&batch, size, adapted.capacity, false);
    *list = adapted;
    return true;
}

static void add_run(struct batch *batch, struct run run, size_t class)
{
    if (UNLIKELY(range_index_of(run.start) >= PEEK(range.chunks)))
        list_report_damage(run.start);
    const struct chunk *chunk = chunk_of(run.start);
    __builtin_prefetch(chunk, 1);
    __builtin_prefetch(chunk_word(chunk, run.word), 1);
    batch->runs[batch->length++] = run;
    batch->blocks += run.count;
    if (batch->length == COUNT_OF(batch->runs)) {
        shard_give(class, batch);
        batch->length = 0;
    }
}

/* Blocks that share a bitmap word are gathered before any lock is taken. */
ALWAYS_INLINE size_t spill(uint64_t link, size_t class, bool sealed)
{
    const uint64_t secret = chunk_secret, reciprocal = size_classes[class].reciprocal;
    const size_t word_span = (size_t)WORD_BITS * size_classes[class].size;
    struct batch batch;
    batch.length = batch.blocks = 0;
    for (sgipool_word *block = sgipool_link_block(link); block;) {
        size_t offset = chunk_offset(block), word = (offset * reciprocal >> 32) / WORD_BITS;
        char *start = (char *)block - offset + word * word_span;
        size_t span = min_size(word_span, CHUNK_SIZE - word * word_span), count = 0;
        uint64_t bits = 0;
        for (size_t distance; (distance = (uintptr_t)block - (uintptr_t)start) < span; count++) {
            uint64_t key = sgipool_key(secret, block);
            uint64_t bit = (uint64_t)1 << (distance * reciprocal >> 32);
            if (UNLIKELY(sealed && !sgipool_is_sealed(block, key)))
                list_report_damage(block);
            if (UNLIKELY(bits & bit))
                output_fault("double free", block);
            bits |= bit;
            block = sgipool_link_block(block[0] ^ key);
        }
        add_run(&batch, (struct run){start, bits, .count = count, .word = word}, class);
    }
    shard_give(class, &batch);
    return batch.blocks;
}

size_t list_spill(uint64_t link, size_t class)
{
    return class_is_sealed(class) ? spill(link, class, true) : spill(link, class, false);
}

/* A list that only overflows shrinks, because each block on it may pin a page. */
void list_overflow(struct sgipool_list *list, size_t class)
{
    uint64_t link = list->head;
    list->spilled = min_size(list->spilled + list->capacity, 2UL * GREATEST_CAPACITY);
    list->refills = 0;
    if (list->spilled > fit(GREATEST_CAPACITY, GREATEST_LIST_BYTES, class))
        list->capacity = max_size(list->capacity / 2, least_capacity(class));
    list->head = list->capacity;
    list_spill(link, class);
}

void list_flush(struct sgipool_list *list, size_t class)
{
    uint64_t link = list->head;
    list_start(list, class);
    if (sgipool_link_block(link))
        list_spill(link, class);
}

/* The owner writes these words plainly, so that programs can inline the hit. They are aligned, so
 * a reader sees an old value or a new one. */
__attribute__((no_sanitize("thread"))) size_t list_length(const struct sgipool_list *list)
{
    const volatile struct sgipool_list *shared = list;
    uint64_t head = shared->head;
    return excess(shared->capacity, sgipool_link_room(head));
}

bool list_is_draining(const struct sgipool_list *list)
{
    return list->refills >= DRAINING_REFILLS;
}
