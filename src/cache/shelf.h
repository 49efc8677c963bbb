/* The shelf: freed blocks of libc's that any thread may reuse. A full list puts its blocks here as
 * one batch, and an empty one takes a batch. Blocks too large for a list come and go singly.
 *
 * A class is wanted once a block of it has gone to libc and another has been asked for. Only then
 * does the shelf take its blocks. When they go back to libc is decided above.
 *
 * There is a rack for each of the pool's shards, so threads that reuse their own blocks share no
 * cache line. Each function passes the gate itself, and does without the shelf if that is closed.
 */
#pragma once

#include "cache/list_id.h"
#include "cache/thread.h"

/* A chain of sealed blocks. */
struct shelf_batch {
    void *first;
    size_t count;
};

/* In bytes. */
struct shelf_level {
    size_t now;
    size_t large; /* the part of it that is too large for lists */
    size_t least; /* since shelf_restart_level */
};

enum shelf_demand { SHELF_UNWANTED, SHELF_RELEASED, SHELF_WANTED, SHELF_TAKEN };

/* Written only when they change. Any thread raises a demand, with no lock, so a race may undo a
 * shelf_close until the next. A rack's bit changes under that rack's lock. */
extern HIDDEN uint8_t shelf_demand[LIBC_CLASS_END];
extern HIDDEN uint32_t shelf_stocked[LIBC_CLASS_END]; /* a bit for each rack that may have any */
/* Whether large classes can be wanted. Until threads have to share them, the arena that a large
 * block came from reuses it better, since it can split and merge. decay.c sets it. */
extern HIDDEN bool shelf_shares_large;
/* Whether a mapping of the class has been resized, or has made way for an arena, since the class
 * became wanted. The next would be faulted in anew, where an arena reuses its pages. */
extern HIDDEN bool shelf_avoids_mapping[LIBC_CLASS_END];
/* Set when it holds notably more than shelf_read last saw. */
extern HIDDEN bool shelf_has_grown;

/* Frees the blocks to libc if their class is not wanted. Returns whether it was. */
bool shelf_put(struct thread *thread, size_t id, struct shelf_batch batch);
/* The newest batch of the thread's rack, or else of another. */
struct shelf_batch shelf_take(struct thread *thread, size_t id);

struct shelf_level shelf_read(void);

/* One thread at a time may call the rest. */
void shelf_restart_level(void);
/* Stops wanting every class below end; or only those not taken from since the last such call. */
void shelf_close(size_t end, bool only_unused);
/* Frees a bounded step of the blocks that are not wanted. Returns whether more may be left. */
bool shelf_drain(struct ledger_batch *ledger);
/* Frees about this many bytes of large blocks, the largest first. */
void shelf_evict(struct ledger_batch *ledger, size_t bytes, bool for_arena);

ALWAYS_INLINE bool shelf_wants(size_t id)
{
    return PEEK(shelf_demand[id]) >= SHELF_WANTED;
}

ALWAYS_INLINE void shelf_raise_demand(size_t id, enum shelf_demand from)
{
    if (UNLIKELY(PEEK(shelf_demand[id]) == from))
        POKE(shelf_demand[id], from + 1);
}

/* A batch's first block holds four words. */
ALWAYS_INLINE void shelf_note_release(size_t id)
{
    if (id > FIRST_LIBC_LIST + 1)
        shelf_raise_demand(id, SHELF_UNWANTED);
}
