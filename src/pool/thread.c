#include "pool/thread.h"

#include "base/gate.h"

#include <pthread.h>

#define SLAB_SIZE (64 * KIB)
enum { BUCKET_BITS = 8 };
/* Prefetchers roam within 4 KiB, and would pull a neighbour's lists away from its core. Only the
 * first caches get that much room, so that a thousand threads stay small. */
enum { PREFETCH_SPAN = 4096, SPACED_CACHES = 64 };

const struct sgipool_cache thread_no_cache;

THREAD_LOCAL struct sgipool_cache *sgipool_thread_cache = (struct sgipool_cache *)&thread_no_cache;
static THREAD_LOCAL bool finished;

size_t thread_class_end;
void (*thread_exit_hook)(void);

static struct {
    struct lock lock;
    bool started;
    pthread_key_t exit_key;
    struct thread *unused, *newest;
    char *slab;
    size_t slab_left, made;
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
    size_t size = round_up(offsetof(struct thread, cache.lists) +
                               thread_class_end * sizeof(struct sgipool_list),
                           registry.made < SPACED_CACHES ? PREFETCH_SPAN : _Alignof(struct thread));
    if (registry.slab_left < sizeof(struct thread)) {
        if (!(registry.slab = os_map(SLAB_SIZE)))
            return NULL;
        registry.slab_left = SLAB_SIZE;
    }
    struct thread *thread = (struct thread *)registry.slab;
    registry.made++;
    registry.slab += size;
    registry.slab_left -= size;
    thread->cache.secret = chunk_secret;
    for (size_t class_id = FIRST_CLASS; class_id < thread_class_end; class_id++)
        list_start(thread_list(thread, class_id));
    thread->made_after = registry.newest;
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
    thread->home = quietest_shard();
    ADJUST(thread->home->threads, 1);
    return *place = thread;
}

static void withdraw(struct thread *thread)
{
    *find(thread->owner) = thread->next;
    ADJUST(thread->home->threads, -1);
    thread->owner = NULL;
    thread->next = registry.unused;
    registry.unused = thread;
}

void thread_flush(struct thread *thread)
{
    for (size_t class_id = FIRST_CLASS; class_id < thread_class_end; class_id++)
        list_flush(thread_list(thread, class_id));
}

/* The key's value may be a dead thread's: glibc does not clear one that was set after the last
 * round of destructors. During a fork the cache stays enrolled, for the next thread at this
 * address. */
static void at_thread_exit(void *value)
{
    (void)value;
    struct thread *thread = thread_current();
    finished = true;
    sgipool_thread_cache = (struct sgipool_cache *)&thread_no_cache;
    if (thread_exit_hook)
        thread_exit_hook();
    if (!thread || !gate_enter())
        return;
    thread_flush(thread);
    lock_acquire(&registry.lock);
    withdraw(thread);
    lock_release(&registry.lock);
    gate_leave();
}

void thread_start(size_t largest)
{
    if (!largest || pthread_key_create(&registry.exit_key, at_thread_exit) != 0)
        return;
    thread_class_end = class_for(max_size(round_up(largest, MALLOC_ALIGNMENT), STEPPED_SIZES)) + 1;
    /* Pairs with the acquire in thread_get, for threads that are older than start-up. */
    __atomic_store_n(&registry.started, true, __ATOMIC_RELEASE);
}

struct thread *thread_get(void)
{
    struct thread *thread = thread_current();
    if (LIKELY(thread) || finished || !__atomic_load_n(&registry.started, __ATOMIC_ACQUIRE) ||
        !gate_enter())
        return thread;
    lock_acquire(&registry.lock);
    thread = enrol(&sgipool_thread_cache);
    lock_release(&registry.lock);
    gate_leave();
    if (thread) {
        sgipool_thread_cache = &thread->cache;
        pthread_setspecific(registry.exit_key, thread); /* may call calloc, which now works */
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
    for (struct thread *thread = registry.newest; thread; thread = thread->made_after) {
        if (!thread->owner || thread->owner == &sgipool_thread_cache)
            continue;
        for (size_t class_id = FIRST_CLASS; class_id < thread_class_end; class_id++)
            list_start(thread_list(thread, class_id));
        withdraw(thread);
    }
}
