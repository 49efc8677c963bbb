/* What we read of glibc's blocks. Two words precede each: the size of the block below, if that is
 * free, and the block's own size with three flags. Sizes include one of those words. Neighbours
 * change the flag LOWER_IN_USE at any time, under a lock that we do not take. */
#pragma once

#include "misuse/seal.h"

enum { LOWER_IN_USE = 1, MAPPED_ALONE = 2, IN_THREAD_ARENA = 4, HEADER_FLAGS = 7 };
enum { HEADER_SIZE = 8, BLOCK_STEP = 16, LEAST_BLOCK = 32 };

#define GREATEST_CACHED (1040)   /* glibc's own thread cache takes blocks up to this size */
#define LEAST_MAPPED (128 * KIB) /* it maps no smaller block alone, unless told to */
#define LEAST_LARGE_HOLE 1024    /* from here on it links holes through their third word too */

#define READS_HEADER static inline __attribute__((no_sanitize("thread")))

READS_HEADER size_t header_word(const void *block)
{
    return ((const volatile size_t *)block)[-1];
}

READS_HEADER size_t header_hole_below(const void *block)
{
    return header_word(block) & LOWER_IN_USE ? 0 : ((const volatile size_t *)block)[-2];
}

ALWAYS_INLINE size_t header_size(const void *block)
{
    return header_word(block) & ~(size_t)HEADER_FLAGS;
}

/* In glibc's thread cache a block still counts as in use, and only glibc can tell that it is not.
 * One that has become the heap's top has no header above it to ask. So the third word of a block
 * gets a mark when we pass it to glibc's free, and loses it on its return. */
ALWAYS_INLINE void header_mark_freed(void *block)
{
    ((sgipool_word *)block)[2] = seal_secret ^ (uintptr_t)block;
}

ALWAYS_INLINE void header_unmark_freed(void *block)
{
    ((sgipool_word *)block)[2] = 0;
}

/* True of every such block, and of few others. */
ALWAYS_INLINE bool header_may_be_freed(const void *block, uint16_t mark)
{
    return sgipool_may_be_free((const sgipool_word *)block + 1, mark);
}

ALWAYS_INLINE bool header_is_freed(const void *block)
{
    return ((const sgipool_word *)block)[2] == (seal_secret ^ (uintptr_t)block);
}

/* Whether the block above has a possible size and says that this one is in use, as glibc's free
 * demands beyond its thread cache. A small hole keeps the mark instead, so for a small block this
 * spares the cache miss, and without a branch. Not for a block that is mapped alone. */
ALWAYS_INLINE bool header_above_agrees(const void *block)
{
    const size_t impossible = ~(((size_t)1 << 44) - 1) | 8;
    size_t size = header_size(block), is_small = size < LEAST_LARGE_HOLE;
    size_t above = header_word((const char *)block + (size & (is_small - 1))) | is_small;
    return LIKELY((above & (impossible | LOWER_IN_USE)) == LOWER_IN_USE);
}

/* For a pointer into one of glibc's heaps. False if it is free, or if glibc should judge it. */
ALWAYS_INLINE bool header_is_live(const void *block)
{
    return ((uintptr_t)block | header_size(block)) % BLOCK_STEP == 0 &&
           header_size(block) - LEAST_BLOCK < 64 * MIB && !seal_shows_free(block) &&
           !header_is_freed(block) && header_above_agrees(block);
}
