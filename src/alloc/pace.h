/* When a thread must leave the inlined paths although they could serve it.
 *
 * The hit counts nothing. When the sampler, the statistics or idle memory need to hear of
 * requests, the thread's hit_limit drops to 0, and its requests count bytes off a budget instead.
 * Requests for libc always count. A request that would use up its budget takes the slow path. */
#pragma once

#include "base/compiler.h"
#include "sgipool_list.h"

struct pace {
    size_t small_budget, large_budget;
};

extern HIDDEN THREAD_LOCAL struct pace pace;
/* SGIPOOL_MAX_SIZE, and the part of it that can hit. Both are 0 before start-up. */
extern HIDDEN size_t pace_pooled_limit, pace_hit_limit;

ALWAYS_INLINE bool pace_spend(size_t *budget, size_t size)
{
    if (UNLIKELY(size >= *budget))
        return false;
    *budget -= size;
    return true;
}

/* Whether a request may take a block straight from its list. If so, it has been counted. */
ALWAYS_INLINE bool pace_may_hit(const struct sgipool_cache *cache, size_t size)
{
    return LIKELY(size - 1 < cache->hit_limit) ||
           (size - 1 < PEEK(pace_hit_limit) && pace_spend(&pace.small_budget, size));
}

/* Undoes that count, for a request that missed and is going to start again. */
ALWAYS_INLINE void pace_refund(const struct sgipool_cache *cache, size_t size)
{
    if (size - 1 >= cache->hit_limit)
        pace.small_budget += size;
}

void pace_start(void);

/* For a small request on the slow path. Returns whether it is to be sampled. */
bool pace_small(size_t size);
/* Large requests are looked at one in each gap of bytes, so in proportion to their size. If this
 * one ends a gap, returns the bytes that were asked for in it, and else 0. */
size_t pace_large(size_t size);
/* After a refill, a spill or a new anchor: decides whether the thread may hit. */
void pace_review(bool draining);
