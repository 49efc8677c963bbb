/* A request that missed the inlined paths, and one attempt to serve it. */
#pragma once

#include "base/settings.h"
#include "cache/list.h"
#include "limit/limit.h"

#include <errno.h>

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

/* Tries the pool, borrowing and libc in turn. NULL comes with errno set. */
void *request_attempt(struct request *request);
/* The attempt for a request that has an old block and a thread. */
void *request_resize(struct request *request);
/* Call it when the thread's ledger has news. block is its newest, or NULL. */
void request_follow_growth(struct thread *thread, const void *block);
/* Whether a request has ever been given a block of a greater class. */
bool request_has_borrowed(void);

ALWAYS_INLINE bool request_may_grow(size_t bytes)
{
    return LIKELY(!settings.limit) || limit_admits(bytes);
}

/* The same, but a refusal is the request's failure. */
ALWAYS_INLINE bool request_admit(struct request *request, size_t growth)
{
    if (UNLIKELY(request->over_limit = !request_may_grow(growth)))
        errno = ENOMEM;
    return !request->over_limit;
}
