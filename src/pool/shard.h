/* A shard: the chunks that a few threads refill from, behind one lock. No thread holds two shards'
 * locks at once. Everything here runs inside the gate. */
#pragma once

#include "base/lock.h"
#include "pool/chunk.h"

enum { SHARD_COUNT = 32 };

/* A chunk in use is in open or thinned (RING_HOME), unless it is full. */
struct shard_class {
    struct chunk *open, *thinned;
    size_t out;             /* blocks */
    size_t chunks;          /* full ones too */
    uint64_t given_back_at; /* when memory of this class last went back */
};

/* The lock guards every field but threads, which the thread registry's does. Fields that others
 * peek at without the lock are written with POKE or ADJUST. */
struct shard {
    struct lock lock;
    unsigned threads;
    size_t out;           /* bytes */
    size_t idle;          /* bytes in the idle pages of the two rings below */
    struct chunk *empty;  /* RING_IDLE: chunks with no block out, which serve any class */
    struct chunk *sparse; /* RING_IDLE: chunks in use that have idle pages */
    struct {              /* see retain.h */
        size_t earned, given_back;
        uint64_t given_back_at, reused_at;
    } retain;
    struct shard_class classes[TAG_COUNT];
} CACHE_ALIGNED;

extern HIDDEN struct shard shards[SHARD_COUNT];
/* Shards from this one upwards have never had a thread. */
extern HIDDEN unsigned shards_used;

/* How far a refill may go for its blocks. */
enum reach {
    REACH_BORROW,   /* only free blocks of this class, but from any shard */
    REACH_RESIDENT, /* memory that the pool already holds */
    REACH_GROW,     /* also new pages, a chunk at most */
    REACH_HUGE,     /* also a new huge page */
};

/* Fills an empty batch. It comes short when a chunk runs out. */
void shard_take(struct shard *home, size_t class_id, struct appetite wanted, enum reach reach,
                struct batch *batch);
/* Returns a batch of one class to the shards that own its chunks. */
void shard_give(size_t class_id, const struct batch *batch);

ALWAYS_INLINE bool shard_owns(const struct shard *shard, const struct chunk *chunk)
{
    return shards + PEEK(chunk->owner) == shard + 1;
}

/* With the lock held: parts with an empty chunk. */
void shard_disown(struct shard *shard, struct chunk *chunk);
/* With the lock held: records a chunk's idle pages, and keeps it in the right idle ring. */
void shard_set_idle(struct shard *shard, struct chunk *chunk, uint16_t pages);
