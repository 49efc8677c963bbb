/* Each thread's cache of free lists, from first use to thread exit. */
#pragma once

#include "pool/list.h"

/* Caches lie outside TLS and are never unmapped, so nothing shared points into a stack.
 * The registry's lock guards the first four fields. */
struct thread {
    struct thread *next;       /* in a bucket of the registry, or among the unused */
    struct thread *made_after; /* fixed: leads through every cache ever made */
    const void *owner;         /* the owner's TLS address; NULL if unused */
    struct shard *home;
    size_t unsettled; /* the owner's, kept for report/counters.c */
    struct habit habits[TAG_COUNT];
    struct sgipool_cache cache CACHE_ALIGNED;
};

/* Tags from this one upwards have no list. */
extern HIDDEN size_t thread_class_end;

/* If set, runs as a thread that has used the pool exits. */
extern HIDDEN void (*thread_exit_hook)(void);

void thread_start(size_t largest);

/* The caller's cache, made on first use. NULL before start-up, after the thread's exit hook, and
 * when no cache can be had right now. Call it outside the gate. */
struct thread *thread_get(void);

/* What a thread without a cache points to. Every request and every free misses. */
extern HIDDEN const struct sgipool_cache thread_no_cache;

/* The caller's cache, if it has one. */
ALWAYS_INLINE struct thread *thread_current(void)
{
    if (sgipool_thread_cache == &thread_no_cache)
        return NULL;
    return (struct thread *)((char *)sgipool_thread_cache - offsetof(struct thread, cache));
}

/* Inside the gate: spills every list of the caller's cache. */
void thread_flush(struct thread *thread);

/* The newest cache. Following made_after needs no lock. */
struct thread *thread_newest(void);

/* Runs while the gate is still closed. */
void thread_after_fork_in_child(void);

ALWAYS_INLINE struct free_list thread_list(struct thread *thread, size_t class_id)
{
    return (struct free_list){&thread->cache.lists[class_id], &thread->habits[class_id], class_id};
}
