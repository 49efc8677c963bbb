#include "cache/thread.h"

#include "base/gate.h"
#include "cache/list.h"

#include <errno.h>
#include <pthread.h>

enum { BUCKET_BITS = 8, SLAB_CACHES = 8 };

/* Prefetchers roam within 4 KiB, and would pull a neighbour's lists away from its core. */
#define CACHE_STRIDE round_up(sizeof(struct thread), 4 * KIB)
_Static_assert(offsetof(struct thread, cache.lists[FIRST_CLASS + STEPPED_SIZES / CLASS_STEP]) <=
                   4 * KIB,
               "the default pool's lists lie on the first page");

struct sgipool_cache thread_no_cache BULKY;

THREAD_LOCAL struct sgipool_cache *sgipool_thread_cache = &thread_no_cache;
static THREAD_LOCAL bool is_exiting, finished;

static struct {
    struct lock lock;
    bool started;
    pthread_key_t exit_key;
    struct thread *unused, *newest;
    char *slab;
    size_t slab_left;
    struct thread *buckets[1 << BUCKET_BITS];
} registry;

static struct thread **bucket_of(const void *owner)
{
    return &registry.buckets[scramble((uintptr_t)owner) >> (64 - BUCKET_BITS)];
}

/* The place that points at the owner's cache, or at NULL. */
static struct thread **find(const void *owner)
{
    struct thread **place = bucket_of(owner);
    while (*place && (*place)->owner != owner)
        place = &(*place)->next;
    return place;
}

static struct thread *make(void)
{
    if (!registry.slab_left) {
        if (!(registry.slab = os_map(SLAB_CACHES * CACHE_STRIDE)))
            return NULL;
        registry.slab_left = SLAB_CACHES;
    }
    struct thread *thread = (struct thread *)(registry.slab + --registry.slab_left * CACHE_STRIDE);
    thread->cache.secret = seal_secret;
    thread->cache.mark = seal_mark();
    thread->cache.reads_headers = libc.kind == LIBC_GLIBC;
    thread->older = registry.newest;
    /* Pairs with the acquire in thread_newest. */
    __atomic_store_n(&registry.newest, thread, __ATOMIC_RELEASE);
    return thread;
}

static struct shard *quietest_shard(void)
{
    struct shard *best = shards;
    for (struct shard *shard = shards; shard < shards + SHARD_COUNT && best->threads; shard++)
        if (shard->threads < best->threads)
            best = shard;
    POKE(shards_used, max_size(shards_used, (size_t)(best - shards) + 1));
    return best;
}

/* A thread whose first call came after the last round of key destructors left its cache behind.
 * Two living threads never share a TLS address, so the next thread at that address inherits it. */
static struct thread *enrol(const void *owner)
{
    struct thread **place = find(owner), *thread = *place;
    if (thread)
        return thread;
    if ((thread = registry.unused))
        registry.unused = thread->next;
    else if (!(thread = make()))
        return NULL;
    thread->next = NULL;
    thread->owner = owner;
    thread->pool.home = quietest_shard();
    LOCKED_ADD(thread->pool.home->threads, 1);
    return *place = thread;
}

static void withdraw(struct thread *thread)
{
    *find(thread->owner) = thread->next;
    LOCKED_ADD(thread->pool.home->threads, -1);
    thread->owner = NULL;
    thread->next = registry.unused;
    registry.unused = thread;
}

/* The key's value may be a dead thread's: glibc does not clear one that was set after the last
 * round of destructors. During a fork the cache stays enrolled, for the next thread at this
 * address. Other keys' destructors free too, so the cache lasts until the next round. */
static void at_thread_exit(void *value)
{
    (void)value;
    struct thread *thread = thread_current();
    if (thread)
        list_flush_all(thread);
    if (thread && !is_exiting) {
        is_exiting = true;
        pthread_setspecific(registry.exit_key, thread);
        return;
    }
    finished = true;
    sgipool_thread_cache = &thread_no_cache;
    if (thread)
        libc_before_thread_exit();
    if (!thread || !gate_enter())
        return;
    lock_acquire(&registry.lock);
    withdraw(thread);
    lock_release(&registry.lock);
    gate_leave();
}

void thread_start(void)
{
    if (pthread_key_create(&registry.exit_key, at_thread_exit) != 0)
        return;
    /* Pairs with the acquire in thread_enrol, for threads that are older than start-up. */
    __atomic_store_n(&registry.started, true, __ATOMIC_RELEASE);
}

struct thread *thread_enrol(void)
{
    if (finished || !__atomic_load_n(&registry.started, __ATOMIC_ACQUIRE) ||
        libc.kind == LIBC_STAND_IN || !gate_enter())
        return NULL;
    lock_acquire(&registry.lock);
    struct thread *thread = enrol(&sgipool_thread_cache);
    lock_release(&registry.lock);
    gate_leave();
    if (thread) {
        thread->error = &errno;
        sgipool_thread_cache = &thread->cache;
        pthread_setspecific(registry.exit_key, thread); /* may call calloc, which now works */
        if (thread->charged) /* inherited: room that a dead thread has earned must not add up */
            list_flush_all(thread);
    }
    return thread;
}

struct thread *thread_newest(void)
{
    return __atomic_load_n(&registry.newest, __ATOMIC_ACQUIRE);
}

/* Other threads' lists may be half updated, so their blocks are lost to the child. */
void thread_after_fork_in_child(void)
{
    for (struct thread *thread = registry.newest; thread; thread = thread->older) {
        if (!thread->owner || thread->owner == &sgipool_thread_cache)
            continue;
        list_abandon_all(thread);
        withdraw(thread);
    }
}
