/* Each thread's cache of free lists, from first use to thread exit. */
#pragma once

#include "libc/ledger.h"
#include "pool/pool.h"

/* Caches lie outside TLS and are never unmapped, so nothing shared points into a stack. The
 * registry's lock guards next, owner and the home shard; only the owner writes the rest, and the
 * statistics peek at it. A thread that uses only the default pool touches one page of it. */
struct thread {
    struct thread *next;  /* in a bucket of the registry, or among the unused */
    struct thread *older; /* fixed: leads through every cache ever made */
    const void *owner;    /* the owner's TLS address; NULL if unused */
    int *error;           /* the owner's errno, which takes a call to find */
    size_t charged;       /* what its lists' capacities take from the budget, in bytes */
    uint64_t started[(SGIPOOL_LIST_COUNT + 63) / 64]; /* a bit for each list that has been used */
    struct ledger_batch ledger;
    struct pool_user pool;
    struct sgipool_cache cache;
};

/* What a thread without a cache points to. Every call misses, and nothing writes to it. */
extern HIDDEN struct sgipool_cache thread_no_cache;

void thread_start(void);

/* Makes the caller's cache. NULL before start-up, at the very end of a thread, and when none can be
 * had right now. Call it outside the gate. */
struct thread *thread_enrol(void);

/* The newest cache. Following older needs no lock. */
struct thread *thread_newest(void);

/* Runs while the gate is still closed. */
void thread_after_fork_in_child(void);

/* The caller's cache, if it has one. */
ALWAYS_INLINE struct thread *thread_current(void)
{
    if (UNLIKELY(sgipool_thread_cache == &thread_no_cache))
        return NULL;
    return (struct thread *)((char *)sgipool_thread_cache - offsetof(struct thread, cache));
}

ALWAYS_INLINE struct thread *thread_get(void)
{
    return thread_current() ?: thread_enrol();
}

/* The first list from id on that has been used, or SGIPOOL_LIST_COUNT. The acquire pairs with the
 * release in list_start. */
static inline size_t thread_next_list(const struct thread *thread, size_t id)
{
    for (; id < SGIPOOL_LIST_COUNT; id = (id | 63) + 1) {
        uint64_t bits = __atomic_load_n(&thread->started[id / 64], __ATOMIC_ACQUIRE) >> id % 64;
        if (bits)
            return id + (size_t)__builtin_ctzl(bits);
    }
    return SGIPOOL_LIST_COUNT;
}

#define EACH_LIST(thread, id)                                                                      \
    for (size_t id = 0; (id = thread_next_list(thread, id)) < SGIPOOL_LIST_COUNT; id++)
