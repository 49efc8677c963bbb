/* How the shelf stores its batches, for shelf.c and the validator. */
#pragma once

#include "cache/shelf.h"

enum { COUNT_SHIFT = 48 };

/* The lock guards the rest, which others peek at. decay.c also resets least and most without it, so
 * a race may leave either wrong until the next tick of its clock. */
struct rack {
    struct lock lock;
    size_t bytes, large;
    size_t least, most;
    void *batches[LIBC_CLASS_END];
} CACHE_ALIGNED;

extern HIDDEN struct rack racks[SHARD_COUNT];

/* The third and fourth words of a batch's first block are a second sealed link: to the next batch,
 * with the count in its top bits. */
ALWAYS_INLINE void *rack_label(void *first)
{
    return (char *)first + 2 * sizeof(sgipool_word);
}
