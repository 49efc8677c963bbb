/* A request that missed the inlined paths, and one attempt to serve it. */
#pragma once

#include "cache/list.h"

struct request {
    enum call call;
    size_t size;
    size_t alignment;
    void *old; /* a block of libc's to resize, or NULL */
    const void *caller;
    struct thread *thread; /* NULL if the caller has no cache */
    size_t list;           /* 0 if there is none for it */
    bool sampled;
    bool is_exact;   /* an attempt has failed, so no more is asked for than is needed */
    bool over_limit; /* why the last attempt failed */
    bool wants_tick; /* a heap may have grown */
};

ALWAYS_INLINE bool request_is_small_step(size_t had, size_t size)
{
    return size - had < had / 4;
}

/* What a buffer that grows in small steps gets for the next few. */
ALWAYS_INLINE size_t request_room(size_t size)
{
    return min_size(size / 8 + size / 32, 4 * MIB) + BLOCK_STEP;
}

/* Tries the pool, borrowing and libc in turn. NULL comes with errno set. */
void *request_attempt(struct request *request);
/* Straight from libc, for a thread that has no cache. */
void *request_from_libc_alone(struct request *request);
/* Whether a request has ever been given a block of a greater class. */
bool request_has_borrowed(void);
