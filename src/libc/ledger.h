/* Every block that comes from libc or goes back to it passes here, and is counted. */
#pragma once

#include "glibc/header.h"
#include "glibc/huge.h"
#include "libc/libc.h"
#include "libc/region.h"

#define GREATEST_LISTED MIB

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
        uint32_t key;
        struct region_change change;
    } entries[16];
    const char *last_freed;
    struct huge_growth huge;
    const struct region *home; /* where its requests were last counted */
    bool has_freed;            /* since its requests last made a heap grow */
    /* Whoever acts on these clears them. */
    bool has_news;       /* counts have reached the regions */
    bool is_at_frontier; /* huge_note_growth has said so of the last block */
};

/* Whether glibc has been asked to scribble on blocks, which is no use unless it sees them. */
extern HIDDEN bool ledger_perturbs;
/* Whether addresses are scarce. decay.c sets it. */
extern HIDDEN bool ledger_is_cramped;

/* In bytes, of blocks outside the regions: those mapped alone, or another allocator's. */
extern HIDDEN struct ledger_elsewhere {
    size_t live;
    size_t grown, unmapped; /* since the start; the second leaves out those that nobody reuses */
} ledger_elsewhere;

/* is_precise: whether a limit depends on the counts. */
void ledger_start(char *const *environment, bool is_precise);

/* These fail as libc does. */
void *ledger_obtain(struct ledger_batch *batch, size_t size, enum call call, size_t alignment);
void *ledger_resize(struct ledger_batch *batch, void *old, size_t size);
void ledger_release(struct ledger_batch *batch, void *block);
void ledger_flush(struct ledger_batch *batch);
/* Gives back the free pages of libc's heaps. One thread at a time. Returns whether any went. */
bool ledger_trim(size_t pad);

/* As counted: with a header, and 0 if libc cannot tell. */
size_t ledger_size(void *block);

/* The bytes in blocks that libc has handed out, but for what waits in batches. */
size_t ledger_live(void);
/* The same with that much more, as summed by ledger_pending. */
size_t ledger_live_with(ptrdiff_t pending);
ptrdiff_t ledger_pending(const struct ledger_batch *batch);

/* Whether freed blocks may be kept for reuse. */
ALWAYS_INLINE bool ledger_may_keep(void)
{
    return libc.kind >= LIBC_OWN && !PEEK(ledger_perturbs) && !PEEK(ledger_is_cramped);
}

/* Whether the block is known to be part of one of glibc's heaps. */
ALWAYS_INLINE bool ledger_has_header(const void *block)
{
    return LIKELY(libc.kind == LIBC_GLIBC) && LIKELY(!(header_word(block) & MAPPED_ALONE));
}

/* glibc's own function also reads the next block's header, which is seldom in the cache. */
ALWAYS_INLINE size_t ledger_usable(void *block)
{
    return ledger_has_header(block) ? header_size(block) - HEADER_SIZE
                                    : libc.malloc_usable_size(block);
}
