/* The pool as the layers above see it. No function here changes errno, reads a clock or calls
 * libc's allocator. Each passes the gate itself, and does what it can if that is closed. */
#pragma once

#include "pool/chain.h"
#include "pool/shard.h"
#include "sgipool.h"

/* What a thread brings to refills and spills. The batch is scratch space, since the caller's stack
 * may be a coroutine's. */
struct pool_user {
    struct shard *home;
    struct batch batch;
};

struct refill {
    void *chain;
    char *fresh; /* blocks just carved, which are not linked */
    uint32_t blocks, fresh_count;
};

/* Tags from this one upwards are not in use. */
extern HIDDEN size_t pool_class_end;

void pool_start(size_t largest);

/* No blocks if the source has none. */
struct refill pool_refill(struct pool_user *user, size_t class_id, struct refill_size wanted,
                          enum source source);
/* Takes back a chain of free blocks. user may be NULL. */
struct spill_order pool_spill(struct pool_user *user, void *chain, size_t class_id);

/* Aborts with that fault, or another, on a pointer that is not a live block, as far as that can be
 * told. */
size_t pool_class_of_live(const void *block, const char *fault_if_free);

/* See purge.h. */
size_t pool_purge(size_t bytes, bool sparse_first);
void pool_trim(void);

/* Takes no lock. Blocks on the threads' lists count as live, and no requests are filled in. */
void pool_get_stats(struct sgipool_stats *stats);
/* The bytes in those live blocks, more quickly. */
size_t pool_bytes_out(void);

/* Checks the whole pool, which other threads must leave alone meanwhile. Returns NULL, or what is
 * wrong. Only the checked build has these. */
const char *pool_validate(void);
bool pool_is_out(const void *block, size_t class_id);

ALWAYS_INLINE bool pool_tag_is_ours(size_t tag)
{
    return tag > TAG_UNMAPPED;
}

/* Where we have unmapped a chunk, libc may have a block by now. If nothing lies there, the pointer
 * is a stale one of ours. */
ALWAYS_INLINE bool pool_owns(const void *block)
{
    size_t tag = sgipool_tag_of(&range, block);
    return pool_tag_is_ours(tag) || (UNLIKELY(tag == TAG_UNMAPPED) && !os_is_mapped(block));
}
