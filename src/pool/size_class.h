/* Size classes: steps of 8 bytes up to 128, as in SGI's allocator, then eight to each doubling.
 * A page's tag is its size class, or one of the states below. */
#pragma once

#include "base/compiler.h"
#include "sgipool_list.h"

enum tag {
    TAG_FOREIGN,  /* not ours */
    TAG_UNMAPPED, /* ours to map */
    TAG_CLEAN,    /* mapped, not resident */
    TAG_SPARE,    /* resident as part of a new huge page, not used yet */
    TAG_EMPTY,    /* held by a shard, with no block in use */
    TAG_PURGED,   /* given back out of a chunk in use: its free blocks have lost their seals */
    FIRST_CLASS,
    TAG_COUNT = FIRST_CLASS + 56,
};
_Static_assert((int)FIRST_CLASS == (int)SGIPOOL_FIRST_CLASS, "the public layout has changed");

#define CHUNK_SIZE (64 * KIB)

enum { CLASS_STEP = 8, STEPPED_SIZES = 128, MALLOC_ALIGNMENT = 16 };

struct size_class {
    uint32_t size;
    uint32_t blocks;     /* in a chunk */
    uint32_t reciprocal; /* 2^32 / size + 1 */
    uint32_t bound;      /* see class_starts_block */
};

extern HIDDEN const struct size_class size_classes[TAG_COUNT];

/* The smallest class that holds size bytes, for 1 to 4096. */
ALWAYS_INLINE size_t class_for(size_t size)
{
    size_t last = size - 1;
    if (last < STEPPED_SIZES)
        return FIRST_CLASS + last / CLASS_STEP;
    size_t step_shift = 60 - (size_t)__builtin_clzl(last); /* leaves the top four bits */
    return FIRST_CLASS + 8 * (step_shift - 3) + (last >> step_shift);
}

ALWAYS_INLINE uint32_t chunk_offset(const void *block)
{
    return (uint32_t)((uintptr_t)block % CHUNK_SIZE);
}

ALWAYS_INLINE uint32_t class_block_at(const struct size_class *layout, size_t offset)
{
    return (uint32_t)(offset * layout->reciprocal >> 32);
}

/* With e = size * reciprocal - 2^32, the product's low half is k * e at the start of block k, and
 * far greater anywhere else. A bound of blocks * e so rejects interior pointers and the scrap. */
ALWAYS_INLINE bool class_starts_block(uint32_t reciprocal, uint32_t bound, const void *block)
{
    return chunk_offset(block) * reciprocal < bound;
}
