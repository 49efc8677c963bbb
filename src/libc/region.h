/* What is counted of libc's heaps, for each 64 MiB of addresses. A thread's arena is made of such
 * regions, and the main arena runs through them. Records are never freed, and nothing here takes a
 * lock: a race misplaces a batch until the next trim. */
#pragma once

#include "base/compiler.h"

#define REGION_SIZE (64 * MIB)

/* A hole is a run of free memory between live blocks. */
struct region_counts {
    size_t live; /* wraps below zero if one thread's frees are counted before another's requests */
    size_t touched; /* live bytes, and those freed since the last trim */
    size_t pinned;  /* at most this much was left resident by trims, on the pages of live blocks */
    size_t visits;  /* at most this many holes have a whole page, which a trim has to purge */
};

struct region {
    struct region *next_in_bucket; /* fixed */
    uintptr_t key;                 /* fixed: see region_key */
    void *handle;                  /* see glibc/tops.h */
    struct region_counts counts CACHE_ALIGNED;
    size_t blocks, holes; /* the second is an upper bound */
    size_t pins;          /* the fewest blocks since the last trim */
    uintptr_t low, high;  /* the bounds of the blocks that were sampled */
    uintptr_t faulted;    /* the end of what we have faulted in ahead, since the last trim */
};

struct region_change {
    ptrdiff_t bytes;
    int32_t blocks;
    uint32_t holes;
};

/* The sums over all regions, and totals since the start. */
extern HIDDEN struct region_totals {
    struct region_counts counts;
    size_t grown, trimmed;
    size_t given_back; /* the part of trimmed that cannot have been pinned */
} region_totals;

/* Makes the record if it is new. NULL if there is no memory for it. */
struct region *region_find(uintptr_t key);
/* Leads from NULL through all of them, and back to NULL. */
struct region *region_after(const struct region *region);

#define EACH_REGION(region) for (struct region *region = NULL; (region = region_after(region));)

/* sample is the end of a block that is part of the change, or 0. Returns how much it has grown. */
size_t region_count(struct region *region, struct region_change change, uintptr_t sample);
/* Call it just before a trim. */
void region_note_trim(void);
/* The bytes that were faulted in ahead and that no block has reached. They are in no count. */
size_t region_faulted_ahead(void);
/* Makes the totals the sums again, where a lost thread had changed only one of the two. */
void region_after_fork_in_child(void);

ALWAYS_INLINE size_t not_negative(size_t wrapping)
{
    return wrapping <= PTRDIFF_MAX ? wrapping : 0;
}

/* What a trim might give back. Too high where blocks were never touched, or holes are small. */
ALWAYS_INLINE size_t region_idle(const struct region_counts *counts)
{
    return excess(PEEK(counts->touched), not_negative(PEEK(counts->live)));
}

/* Never below 3. */
ALWAYS_INLINE uint32_t region_key(const void *block)
{
    return (uint32_t)((uintptr_t)block / REGION_SIZE + 3);
}
