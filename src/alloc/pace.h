/* When a thread must leave the inlined paths although they could serve it.
 *
 * The hit counts nothing. When the sampler, the statistics or idle memory need to hear of
 * requests, the thread's hit_limit drops to 0, and its requests count bytes off a budget instead.
 * Requests for libc always count. A request that would use up its budget takes the slow path. */
#pragma once

#include "base/compiler.h"

struct pace {
    size_t small_budget, large_budget;
};

extern HIDDEN THREAD_LOCAL struct pace pace;
/* SGIPOOL_MAX_SIZE, or 0 before start-up. */
extern HIDDEN size_t pace_pooled_limit;

ALWAYS_INLINE bool pace_spend(size_t *budget, size_t size)
{
    if (UNLIKELY(size >= *budget))
        return false;
    *budget -= size;
    return true;
}

void pace_start(void);

/* For a small request on the slow path. Returns whether it is to be sampled. */
bool pace_small(size_t size);
void pace_large(size_t size);
/* After a refill or spill: decides whether the thread may hit. */
void pace_review(bool draining);
