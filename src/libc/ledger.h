/* Every block that comes from libc or goes back to it passes here, and is counted.
 *
 * In each region the highest block that was freed is held back, in exchange for the one held
 * before. glibc then never trims the top of a heap by itself, so a program that rebuilds a
 * structure does not fault it in again; and an arena's free memory stays below its top, where
 * malloc_trim reaches it. trim.h gives the memory back. */
#pragma once

#include "libc/libc.h"
#include "libc/region.h"

enum call {
    CALL_MALLOC,
    CALL_CALLOC,
    CALL_REALLOC,
    CALL_MEMALIGN,
    CALL_ALIGNED_ALLOC,
    CALL_OPTIONAL, /* malloc without the out-of-memory loop */
    CALL_SIZED,    /* sgipool_alloc */
};

/* A thread's counts that have not reached the regions yet. All zeroes is empty. */
struct ledger_batch {
    struct ledger_entry {
        struct region *region; /* NULL: blocks outside glibc's heaps */
        ptrdiff_t bytes;
        uint32_t key;
        int32_t unsorted;
    } entries[16];
    bool has_news; /* counts have reached the regions; whoever acts on that clears it */
    /* huge.c's */
    unsigned filled_in_a_row;
    size_t last_filled;
};

/* Whether blocks are held, and so whether trim.h may survey. */
extern HIDDEN bool ledger_may_hold;
/* Nothing can reuse a held block, so a large one is purged at once if this is set. */
extern HIDDEN bool ledger_purges;
/* glibc's trim threshold, if the program has set one. A large block below it is left to glibc. */
extern HIDDEN size_t ledger_trim_threshold;

/* Live bytes outside the regions: blocks that are mapped alone, or not glibc's. */
extern HIDDEN size_t ledger_elsewhere;

void ledger_start(char *const *environment);

/* batch may be NULL in all of these. They fail as libc does. */
void *ledger_obtain(struct ledger_batch *batch, size_t size, enum call call, size_t alignment);
void *ledger_resize(struct ledger_batch *batch, void *old, size_t size);
void ledger_release(struct ledger_batch *batch, void *block);
void ledger_flush(struct ledger_batch *batch);

/* For a pointer into one of glibc's heaps. False if it is free, or if glibc should judge it. */
bool ledger_is_live(const void *block);
/* As counted: with glibc's header, and 0 if libc cannot tell. */
size_t ledger_size(void *block);
/* Aborts with that fault if the block is one of our free ones. */
size_t ledger_usable_size(void *block, const char *fault_if_free);

/* Frees the region's held block, if it has one. */
void ledger_let_go(struct region *region);

/* The bytes in blocks that libc has handed out, but for what waits in batches. */
size_t ledger_live(void);
/* The same with that much more, as summed by ledger_pending. */
size_t ledger_live_with(ptrdiff_t pending);
ptrdiff_t ledger_pending(const struct ledger_batch *batch);
/* The free bytes that are resident in glibc's heaps. Too high where blocks were never touched. */
size_t ledger_idle(void);
