#include "pool/chunk.h"

#include "base/os.h"
#include "misuse/fault.h"

static uint16_t pages_below(size_t bytes)
{
    return (uint16_t)low_bits((bytes + os_page_size - 1) >> __builtin_ctzl(os_page_size));
}

uint16_t chunk_all_pages(void)
{
    return pages_below(CHUNK_SIZE);
}

size_t chunk_page_bytes(uint16_t pages)
{
    return pages ? (size_t)__builtin_popcount(pages) * os_page_size : 0;
}

static void set_tag(const struct chunk *chunk, size_t tag)
{
    range_set_tags(range_address(chunk->index), CHUNK_SIZE, tag);
}

void chunk_open(struct chunk *chunk, size_t class_id)
{
    chunk->class_id = (uint8_t)class_id;
    chunk->first_word = UINT16_MAX;
    set_tag(chunk, class_id);
}

void chunk_close(struct chunk *chunk)
{
    for (size_t word = 0; word * WORD_BITS < chunk->carved; word++)
        POKE(*chunk_word(chunk, word), 0);
    chunk->carved = 0;
    set_tag(chunk, TAG_EMPTY);
}

static uint16_t carved_pages(const struct chunk *chunk)
{
    return pages_below((size_t)chunk->carved * size_classes[chunk->class_id].size);
}

uint16_t chunk_purged_pages(const struct chunk *chunk)
{
    return carved_pages(chunk) & ~chunk->resident;
}

static void touch_carved(struct chunk *chunk)
{
    size_t added = chunk_page_bytes(chunk_purged_pages(chunk));
    chunk->resident |= carved_pages(chunk);
    if (added)
        range_note_resident(added);
}

/* The bits of a word of the bitmap whose blocks lie on these pages, wholly or partly. */
static uint64_t bits_on_pages(const struct chunk *chunk, size_t word, unsigned pages)
{
    const struct size_class *layout = &size_classes[chunk->class_id];
    uint64_t bits = 0;
    for (; pages; pages &= pages - 1) {
        size_t offset = (size_t)__builtin_ctz(pages) * os_page_size;
        size_t first = class_block_at(layout, offset);
        size_t end = class_block_at(layout, offset + os_page_size - 1) + 1;
        bits |=
            low_bits(excess(end, word * WORD_BITS)) & ~low_bits(excess(first, word * WORD_BITS));
    }
    return bits;
}

static size_t take_freed(struct chunk *chunk, struct batch *batch, size_t wanted, uint16_t purged)
{
    size_t taken = 0, word = chunk->first_word;
    for (; taken < wanted && batch->length < COUNT_OF(batch->runs) &&
           word * WORD_BITS < chunk->carved;
         word++) {
        uint64_t all = *chunk_word(chunk, word), left = 0;
        uint64_t bits = UNLIKELY(purged && all) ? all & ~bits_on_pages(chunk, word, purged) : all;
        if (!bits)
            continue;
        size_t count = (size_t)__builtin_popcountl(bits);
        if (count > wanted - taken) {
            count = wanted - taken;
            left = bits;
            for (size_t i = 0; i < count; i++)
                left &= left - 1;
        }
        POKE(*chunk_word(chunk, word), all ^ bits ^ left);
        if (!purged)
            chunk->first_word = (uint16_t)word;
        batch->runs[batch->length++] = (struct run){chunk, bits ^ left, chunk->index, word, count};
        taken += count;
    }
    return taken;
}

static size_t carve(struct chunk *chunk, struct batch *batch, size_t wanted)
{
    const struct size_class *layout = &size_classes[chunk->class_id];
    batch->fresh = range_address(chunk->index) + (size_t)chunk->carved * layout->size;
    batch->fresh_count = min_size(wanted, layout->blocks - chunk->carved);
    chunk->carved += batch->fresh_count;
    touch_carved(chunk);
    return batch->fresh_count;
}

void chunk_take(struct chunk *chunk, struct batch *batch, struct refill_size wanted)
{
    size_t before = batch->blocks, freed = chunk->carved - chunk->out;
    uint16_t purged = chunk_purged_pages(chunk);
    batch->blocks += take_freed(chunk, batch, min_size(wanted.freed - before, freed), purged);
    if (!purged && !batch_is_complete(batch, wanted) &&
        chunk->carved < size_classes[chunk->class_id].blocks)
        batch->blocks += carve(chunk, batch, wanted.fresh - batch->blocks);
    chunk->out += batch->blocks - before;
    chunk->scan_at = chunk->out / 2;
}

void chunk_reject(const struct run *run, size_t class_id)
{
    const struct chunk *chunk = run->chunk;
    bool is_same_use = PEEK(chunk->owner) && chunk->class_id == class_id;
    uint64_t out = is_same_use ? low_bits(excess(chunk->carved, (size_t)run->word * WORD_BITS)) &
                                     ~*chunk_word(chunk, run->word)
                               : 0;
    size_t size = size_classes[class_id].size;
    fault_abort("double free",
                run_start(run, size) + (size_t)__builtin_ctzl(run->bits & ~out) * size);
}

bool chunk_holds_free(const struct chunk *chunk, const void *block)
{
    size_t place = class_block_at(&size_classes[chunk->class_id], chunk_offset(block));
    return PEEK(*chunk_word(chunk, place / WORD_BITS)) >> place % WORD_BITS & 1;
}

static bool all_free(const struct chunk *chunk, size_t first, size_t end)
{
    for (size_t word = first / WORD_BITS; word * WORD_BITS < end; word++) {
        uint64_t wanted =
            low_bits(end - word * WORD_BITS) & ~low_bits(excess(first, word * WORD_BITS));
        if (wanted & ~*chunk_word(chunk, word))
            return false;
    }
    return true;
}

uint16_t chunk_find_idle(const struct chunk *chunk)
{
    const struct size_class *layout = &size_classes[chunk->class_id];
    uint16_t idle = chunk->idle;
    for (unsigned pages = chunk->resident & ~idle; pages; pages &= pages - 1) {
        size_t page = (size_t)__builtin_ctz(pages), offset = page * os_page_size;
        size_t end = class_block_at(layout, offset + os_page_size - 1) + 1;
        if (all_free(chunk, class_block_at(layout, offset), min_size(end, chunk->carved)))
            idle |= 1U << page;
    }
    return idle;
}

void chunk_purge(struct chunk *chunk, uint16_t idle)
{
    chunk->resident &= ~idle;
    /* Pages that went earlier join their idle neighbours into fewer calls. */
    unsigned vacant = chunk_all_pages() & ~chunk->resident;
    while (idle) {
        size_t first = (size_t)__builtin_ctz(idle);
        size_t count = (size_t)__builtin_ctz(~(vacant >> first));
        uint16_t pages = idle & low_bits(count) << first;
        char *start = range_address(chunk->index) + first * os_page_size;
        size_t carved = chunk_page_bytes(carved_pages(chunk) >> first);
        range_set_tags(start, min_size(count * os_page_size, carved), TAG_PURGED);
        range_purge(start, count * os_page_size, chunk_page_bytes(pages));
        idle &= ~pages;
    }
}

void chunk_restore(struct chunk *chunk)
{
    char *base = range_address(chunk->index);
    size_t size = size_classes[chunk->class_id].size;
    uint16_t purged = chunk_purged_pages(chunk);
    os_prefault(base, chunk_page_bytes(carved_pages(chunk)));
    for (size_t word = 0; word * WORD_BITS < chunk->carved; word++)
        for (uint64_t bits = *chunk_word(chunk, word) & bits_on_pages(chunk, word, purged); bits;
             bits &= bits - 1) {
            void *block = base + (word * WORD_BITS + (size_t)__builtin_ctzl(bits)) * size;
            sgipool_set_next(block, seal_secret, NULL, size);
        }
    set_tag(chunk, chunk->class_id);
    touch_carved(chunk);
}

/* A ring is known by its oldest chunk, which other shards peek at to see if it is empty. */
void ring_append(struct chunk **ring, enum ring which, struct chunk *chunk)
{
    struct chunk *oldest = *ring ? *ring : chunk;
    struct chunk *newest = *ring ? oldest->rings[which].previous : chunk;
    chunk->rings[which].next = oldest;
    chunk->rings[which].previous = newest;
    oldest->rings[which].previous = newest->rings[which].next = chunk;
    POKE(*ring, oldest);
}

void ring_remove(struct chunk **ring, enum ring which, struct chunk *chunk)
{
    struct chunk *next = chunk->rings[which].next, *previous = chunk->rings[which].previous;
    previous->rings[which].next = next;
    next->rings[which].previous = previous;
    chunk->rings[which].next = NULL;
    if (*ring == chunk)
        POKE(*ring, next == chunk ? NULL : next);
}
