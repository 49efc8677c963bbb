/* A chunk: 64 KiB of blocks of one size, and a bitmap of those that are free. */
#pragma once

#include "misuse/seal.h"
#include "pool/range.h"

enum { WORD_BITS = 64 };

/* A chunk can be in two circular lists at once. */
enum ring { RING_HOME, RING_IDLE, RING_COUNT };

/* The lock of the owning shard guards every field and the bitmap. class_id and owner hold still
 * while any block is out, so whoever has such a block may read them, and its bit, without the lock.
 *
 * Blocks from carved upwards have never been handed out, and their bits are clear. Of the others,
 * those with a clear bit are out: with the program or on a thread's list. */
struct chunk {
    struct {
        struct chunk *next, *previous;
    } rings[RING_COUNT];
    uint32_t index;
    uint16_t out, carved;
    uint16_t first_word; /* no bit is set below it */
    uint16_t scan_at;    /* look for idle pages when out falls to this */
    uint16_t resident;   /* a bit for each page */
    uint16_t idle;       /* resident pages known to hold no block that is out */
    uint8_t class_id;
    bool parked;   /* see shard_class */
    uint8_t owner; /* the shard's number from 1, set and cleared under its lock; 0: none */
} CACHE_ALIGNED;
_Static_assert(sizeof(struct chunk) == RECORD_LINE, "a header is one line of a plane");

/* Up to 64 neighbouring blocks on their way between a bitmap and a list. */
struct run {
    struct chunk *chunk;
    uint64_t bits;  /* never zero */
    uint32_t index; /* the chunk's, whose record another core may be writing */
    uint16_t word;  /* the place in the bitmap */
    uint16_t count;
};

struct batch {
    size_t length, blocks;
    char *fresh; /* refills only: blocks just carved, which have no seals */
    size_t fresh_count;
    struct run runs[64];
};

/* Prepares an empty chunk for a class. */
void chunk_open(struct chunk *chunk, size_t class_id);
/* Clears the bitmap of a chunk that has no block out. */
void chunk_close(struct chunk *chunk);

/* The blocks that a refill asks for. Carving costs nothing per block, so it may bring more. */
struct refill_size {
    size_t freed, fresh;
};

/* Adds blocks to the batch, in address order, until it is complete. It passes over purged pages. */
void chunk_take(struct chunk *chunk, struct batch *batch, struct refill_size wanted);
/* Aborts, and names the first block of the run that is not out. */
COLD _Noreturn void chunk_reject(const struct run *run, size_t class_id);
bool chunk_holds_free(const struct chunk *chunk, const void *block);

/* The resident pages that hold only free blocks. */
uint16_t chunk_find_idle(const struct chunk *chunk);
/* Gives back the idle pages of a chunk in use. */
void chunk_purge(struct chunk *chunk, uint16_t idle);
/* The pages that were given back although blocks have been carved from them. */
uint16_t chunk_purged_pages(const struct chunk *chunk);
/* Brings those pages back, and seals their blocks again. */
void chunk_restore(struct chunk *chunk);

uint16_t chunk_all_pages(void);
size_t chunk_page_bytes(uint16_t pages);

void ring_append(struct chunk **ring, enum ring which, struct chunk *chunk);
void ring_remove(struct chunk **ring, enum ring which, struct chunk *chunk);

ALWAYS_INLINE uint64_t low_bits(size_t count)
{
    return count < WORD_BITS ? ((uint64_t)1 << count) - 1 : UINT64_MAX;
}

ALWAYS_INLINE void batch_start(struct batch *batch)
{
    batch->length = batch->blocks = batch->fresh_count = 0;
}

ALWAYS_INLINE bool batch_is_complete(const struct batch *batch, struct refill_size wanted)
{
    return batch->blocks >= wanted.freed || batch->length == COUNT_OF(batch->runs) ||
           batch->fresh_count;
}

ALWAYS_INLINE struct chunk *chunk_of(const void *block)
{
    return range_record(range_index_of(block));
}

ALWAYS_INLINE uint64_t *chunk_word(const struct chunk *chunk, size_t word)
{
    const size_t line_words = RECORD_LINE / sizeof(uint64_t);
    return (uint64_t *)((char *)chunk + (1 + word / line_words) * PLANE_SIZE) + word % line_words;
}

ALWAYS_INLINE bool chunk_is_full(const struct chunk *chunk)
{
    return chunk->out == size_classes[chunk->class_id].blocks;
}

/* The block that bit 0 stands for. */
ALWAYS_INLINE char *run_start(const struct run *run, size_t size)
{
    return range_address(run->index) + (size_t)run->word * WORD_BITS * size;
}

/* With the owner's lock held. */
ALWAYS_INLINE void chunk_give(const struct run *run, size_t class_id)
{
    struct chunk *chunk = run->chunk;
    uint64_t *word = chunk_word(chunk, run->word), bits = *word;
    size_t end = (run->word + 1UL) * WORD_BITS - (size_t)__builtin_clzl(run->bits);
    if (UNLIKELY(bits & run->bits || end > chunk->carved || chunk->class_id != class_id))
        chunk_reject(run, class_id);
    POKE(*word, bits | run->bits);
    chunk->out -= run->count;
    chunk->first_word = (uint16_t)min_size(chunk->first_word, run->word);
}
