/* A shard: the chunks that a few threads refill from, behind one lock. No thread holds two shards'
 * locks at once. Everything here runs inside the gate. */
#pragma once

#include "base/lock.h"
#include "pool/chunk.h"

enum { SHARD_COUNT = 32 };

/* A chunk in use is in one of the two rings (RING_HOME), unless it is full. */
struct shard_class {
    struct chunk *open;
    struct chunk *parked; /* all their free blocks lie on purged pages, so using one is growth */
    size_t out;           /* blocks */
    size_t chunks;        /* full ones too */
};

/* The lock guards every field but threads, which the thread registry's does. Fields that others
 * peek at without the lock are written with POKE or LOCKED_ADD. */
struct shard {
    struct lock lock;
    unsigned threads;
    size_t out;           /* bytes */
    size_t idle;          /* bytes in the idle pages of the two rings below, oldest first */
    struct chunk *empty;  /* RING_IDLE: chunks with no block out, which serve any class */
    struct chunk *sparse; /* RING_IDLE: chunks in use that have idle pages */
    bool has_unscanned;   /* blocks have come back since all chunks were scanned for idle pages */
    struct shard_class classes[TAG_COUNT];
} CACHE_ALIGNED;

extern HIDDEN struct shard shards[SHARD_COUNT];
/* Shards from this one upwards have never had a thread. */
extern HIDDEN unsigned shards_used;

/* Where a refill may get its blocks. Each but the first includes those before it. */
enum source {
    FROM_ANY_SHARD, /* only free blocks of this class, but from any shard */
    FROM_RESIDENT,  /* memory that the pool already holds */
    FROM_NEW_PAGES, /* a chunk at most */
    FROM_HUGE_PAGE,
};

/* Fills an empty batch. It comes short when a chunk runs out. */
void shard_take(struct shard *home, size_t class_id, struct refill_size wanted, enum source source,
                struct batch *batch);
/* Returns runs of one class to the shards that own their chunks. */
void shard_give(size_t class_id, const struct run *runs, size_t count);

ALWAYS_INLINE bool shard_owns(const struct shard *shard, const struct chunk *chunk)
{
    return shards + PEEK(chunk->owner) == shard + 1;
}

/* With the lock held: parts with an empty chunk. */
void shard_disown(struct shard *shard, struct chunk *chunk);
/* With the lock held: records a chunk's idle pages, and keeps it in the right idle ring. */
void shard_set_idle(struct shard *shard, struct chunk *chunk, uint16_t pages);
