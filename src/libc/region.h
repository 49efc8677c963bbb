/* The ledger's record of 64 MiB of addresses. A thread's arena is made of such regions, and the
 * main arena runs through them. Records are never freed, and nothing here takes a lock. */
#pragma once

#include "base/peak.h"

#define REGION_SIZE (64 * MIB)

enum { WITNESS_SPAN = 4096 }; /* see witness.h */

/* In bytes. Relaxed atomics: a race misplaces a batch until the next trim. */
struct heap_counts {
    size_t live; /* wraps below zero if one thread's frees are counted before another's requests */
    size_t touched; /* taken to be resident: live blocks, and free memory that has been used */
    size_t pinned;  /* free, but on the pages of live blocks, so that no trim can give it back */
};

/* See top.h. */
struct heap_top {
    void *held;        /* belongs to whoever exchanges it out */
    uintptr_t highest; /* a live block, with none known above it; or 0 */
};

/* What the regions of one arena share. Arenas whose addresses hash alike share it too. */
struct arena {
    size_t unsorted; /* at most this many of its holes wait for glibc to sort them */
} CACHE_ALIGNED;

struct region {
    struct region *next_in_bucket, *older; /* fixed */
    uintptr_t key;                         /* fixed: see region_key */
    struct arena *arena;
    struct heap_top *top; /* own_top, unless the region is part of the main arena's one heap */
    struct heap_top own_top;
    uintptr_t low, high; /* the bounds of all the blocks there have been */
    struct heap_counts counts CACHE_ALIGNED;
    struct recent_peak peak; /* of live */
    size_t span_counted;     /* of high - low */
    size_t idle_at_trim;     /* trim.c's */
    uintptr_t frontier;      /* huge.c has looked at the places up to here, since the last trim */
    uint32_t huge_pages;     /* a bit for each place where one may still be whole */
    uint32_t holed_pages;    /* those of them that a purge may have cut into */
    uint64_t witnesses[REGION_SIZE / WITNESS_SPAN / 64]; /* a bit for each that is a live block */
};

/* The sums over all regions. */
extern HIDDEN struct heap_counts region_totals;
extern HIDDEN size_t region_given_back;
extern HIDDEN struct heap_top region_main_top;
/* The arena that grew last. */
extern HIDDEN struct arena *region_growing;

/* Makes the record if it is new. NULL if there is no memory for it. */
struct region *region_find(uintptr_t key);
/* The same for a live block. may_read: whether a thread's heap fills its region. */
struct region *region_of(const void *block, bool may_read);
/* Following older leads through all of them. */
struct region *region_newest(void);

/* Counts a change in live bytes, which may be negative, and any growth of the bounds. */
void region_count(struct region *region, size_t bytes);
/* Counts pages that are about to be touched, or that have gone back. */
void region_count_resident(struct region *region, size_t touched, size_t pinned);
/* After a purge. */
void region_note_holes(struct region *region);
/* Splits one huge page, if it has been partly purged. False if none is left to look at. */
bool region_split_one(struct region *region);

ALWAYS_INLINE size_t not_negative(size_t wrapping)
{
    return wrapping <= PTRDIFF_MAX ? wrapping : 0;
}

/* The free bytes that are resident in glibc's heaps. Too high where blocks were never touched. */
ALWAYS_INLINE size_t region_idle(void)
{
    return excess(PEEK(region_totals.touched), not_negative(PEEK(region_totals.live)));
}

/* Never 0 or 1. */
ALWAYS_INLINE uint32_t region_key(const void *block)
{
    return (uint32_t)((uintptr_t)block / REGION_SIZE + 2);
}

ALWAYS_INLINE char *region_start(const struct region *region)
{
    return (char *)((region->key - 2) * REGION_SIZE);
}
