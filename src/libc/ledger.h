/* Every block that comes from libc or goes back to it passes here, and is counted. */
#pragma once

#include "libc/libc.h"
#include "libc/top.h"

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
    struct region *held_in; /* where the thread last freed a large highest block */
    bool has_news;          /* counts have reached the regions; whoever acts on that clears it */
    /* huge.c's */
    unsigned filled_in_a_row;
    size_t last_filled;
    const void *last_caller;
};

/* Whether glibc has been asked to scribble on blocks, which is no use unless it sees them. */
extern HIDDEN bool ledger_perturbs;
/* Live bytes outside the regions: blocks that are mapped alone, or not glibc's. */
extern HIDDEN size_t ledger_elsewhere;

void ledger_start(char *const *environment);

/* These fail as libc does. */
void *ledger_obtain(struct ledger_batch *batch, size_t size, enum call call, size_t alignment);
void *ledger_resize(struct ledger_batch *batch, void *old, size_t size);
void ledger_release(struct ledger_batch *batch, void *block);
/* calloc's clearing, for a block that came from anywhere else. Returns it. */
void *ledger_clear(void *block, size_t size);
void ledger_flush(struct ledger_batch *batch);

/* As counted: with glibc's header, and 0 if libc cannot tell. */
size_t ledger_size(void *block);

/* The bytes in blocks that libc has handed out, but for what waits in batches. */
size_t ledger_live(void);
/* The same with that much more, as summed by ledger_pending. */
size_t ledger_live_with(ptrdiff_t pending);
ptrdiff_t ledger_pending(const struct ledger_batch *batch);
