/* The pool as the layers above see it: everything that follows a miss. No function here changes
 * errno or calls libc's allocator. */
#pragma once

#include "pool/shard.h"
#include "sgipool.h"

void pool_start(size_t largest);

/* A block of the class, or NULL if there is none within reach. */
void *pool_alloc(size_t class_id, enum reach reach);
/* SGI's last resort: a free block of this class or a larger one, from any shard. */
void *pool_borrow(size_t class_id, size_t alignment);
/* Whether a block has ever been borrowed. */
bool pool_has_lent(void);
/* Whether the caller has done nothing but allocate from this class for a while. */
bool pool_is_draining(size_t class_id);

/* These two abort on a pointer that is not a live block, as far as that can be told. */
void pool_free(void *block);
size_t pool_block_size(const void *block);

/* See retain.h. pool_expire returns whether more is overdue. */
bool pool_has_surplus(void);
bool pool_expire(void);
void pool_shed(size_t bytes);
/* Gives back the caller's lists and every idle page; with unmap, also their address space. */
void pool_trim(bool unmap);

/* Takes no lock. Fills in the pool's figures, but not the counts of requests. */
void pool_get_stats(struct sgipool_stats *stats);
/* Bytes in blocks that have left the shards: pool_live plus the threads' lists, but quicker. */
size_t pool_bytes_out(void);

/* Checks the whole heap, which other threads must leave alone meanwhile. Returns NULL, or what is
 * wrong. Only the checked build has these. */
const char *pool_validate(void);
/* The same at any time, but it checks nothing while another thread has a cache. */
const char *pool_validate_if_alone(void);

ALWAYS_INLINE bool pool_tag_is_ours(size_t tag)
{
    return tag > TAG_UNMAPPED;
}

ALWAYS_INLINE bool pool_owns(const void *block)
{
    return pool_tag_is_ours(sgipool_tag_of(&range, block));
}
