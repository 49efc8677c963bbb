/* The ledger's record of 64 MiB of addresses. A thread's arena is made of such regions, and the
 * main arena runs through them. Records are never freed, and nothing here takes a lock. */
#pragma once

#include "base/peak.h"

#define REGION_SIZE (64 * MIB)

/* In each 4 KiB one address is a witness. The live blocks that start at those addresses are a fair
 * sample, one in 256, of all the live blocks. */
enum { WITNESS_SPAN = 4096, WITNESS_ODDS = WITNESS_SPAN / 16 };

/* In bytes. Relaxed atomics: a race misplaces a batch until the next trim. */
struct heap_counts {
    size_t live; /* wraps below zero if one thread's frees are counted before another's requests */
    size_t touched; /* taken to be resident: live blocks, and free memory that has been used */
    size_t pinned;  /* free, but on the pages of live blocks, so that no trim can give it back */
};

struct region {
    struct region *next_in_bucket, *older; /* fixed */
    uintptr_t key;                         /* fixed: see region_key */
    void *held;                            /* see ledger.h; belongs to whoever exchanges it out */
    uintptr_t low, high;                   /* the bounds of all the blocks there have been */
    struct heap_counts counts CACHE_ALIGNED;
    struct recent_peak peak; /* of live */
    size_t span_counted;     /* of high - low */
    size_t *unsorted;        /* at most this many holes of its arena wait for glibc to sort them */
    size_t idle_at_trim;     /* trim.c's */
    uintptr_t frontier;      /* huge.c has looked at the places up to here, since the last trim */
    bool has_huge_pages;
    uint64_t witnesses[REGION_SIZE / WITNESS_SPAN / 64]; /* a bit for each that is a live block */
};

/* The sums over all regions. */
extern HIDDEN struct heap_counts region_totals;
extern HIDDEN size_t region_given_back;

/* Makes the record if it is new. NULL if there is no memory for it. */
struct region *region_find(uintptr_t key);
/* Following older leads through all of them. */
struct region *region_newest(void);

/* Counts a change in live bytes, which may be negative, and any growth of the bounds. Returns how
 * much the region has grown by. */
size_t region_count(struct region *region, size_t bytes);
/* Counts pages that are about to be touched, or that have gone back. */
void region_count_resident(struct region *region, size_t touched, size_t pinned);
/* After a purge. */
void region_split_huge_pages(const struct region *region);

ALWAYS_INLINE size_t not_negative(size_t wrapping)
{
    return wrapping <= PTRDIFF_MAX ? wrapping : 0;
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

/* The witness of the 4 KiB in which this address lies. */
ALWAYS_INLINE char *region_witness(const void *address)
{
    uintptr_t start = (uintptr_t)address & -(uintptr_t)WITNESS_SPAN;
    return (char *)start + (scramble(start) >> 56) * 16;
}
