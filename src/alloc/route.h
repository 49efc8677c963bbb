/* Routing between the pool and libc: the paths that are inlined into each exported function.
 * Anything unusual is a tail call into route.c. */
#pragma once

#include "alloc/large.h"
#include "alloc/pace.h"
#include "pool/pool.h"
#include "report/counters.h"

/* In an exported function, or one that it has tail-called, this is the program's call. */
#define CALLER __builtin_return_address(0)

/* The caller argument of a tail call. Reading the stack would stop the compiler from keeping the
 * stack frame out of the hit, so NULL leaves that to the function called. */
#ifdef __OPTIMIZE__
#define TAIL_CALLER NULL
#else
#define TAIL_CALLER CALLER
#endif

/* Any request, from the start. The caller has spent nothing of the thread's budgets. */
void *route_slowly(size_t size, enum call call, size_t alignment, const void *caller);
/* The same, after a hit has found its list empty. */
void *route_miss(size_t size, enum call call, size_t alignment, const void *caller);
/* After libc has refused a request. */
COLD void *route_refused(size_t size, enum call call, size_t alignment, void *old,
                         const void *caller);
void *route_realloc_slowly(void *old, size_t size, const void *caller);
void route_free_slowly(void *block);
/* For a block outside the pool's range. */
void *route_realloc_large(void *old, size_t size, const void *caller);
size_t route_usable_size_slowly(void *block);
/* Returns whether anything was given back. */
bool route_trim(size_t pad);

typedef struct {
    uint64_t halves[2];
} __attribute__((may_alias)) route_unit;

/* Covers the first size bytes, 1 to 128, in units that may overlap, with two branches at most. */
#define EACH_UNIT(size, apply)                                                                     \
    do {                                                                                           \
        size_t last = ((size)-1) / sizeof(route_unit);                                             \
        apply(0);                                                                                  \
        apply(last);                                                                               \
        if (last < 2)                                                                              \
            break;                                                                                 \
        apply(1);                                                                                  \
        apply(last - 1);                                                                           \
        if (last < 4)                                                                              \
            break;                                                                                 \
        apply(2);                                                                                  \
        apply(3);                                                                                  \
        apply(last - 2);                                                                           \
        apply(last - 3);                                                                           \
    } while (0)

ALWAYS_INLINE void *route_finish(route_unit *block, size_t size, enum call call)
{
#define CLEAR_UNIT(index) (block[index] = (route_unit){0})
    if (call == CALL_CALLOC && size > STEPPED_SIZES)
        return __builtin_memset(block, 0, size);
    if (call == CALL_CALLOC)
        EACH_UNIT(size, CLEAR_UNIT);
    return block;
}

/* A block from the thread's list for 1 to 128 bytes, or NULL. The malloc family uses only every
 * second class, the multiples of 16. */
ALWAYS_INLINE void *route_hit(struct sgipool_cache *cache, size_t size)
{
    size_t below = (size - 1) & -(size_t)MALLOC_ALIGNMENT;
    if (below >= STEPPED_SIZES)
        __builtin_unreachable();
    char *list =
        (char *)&cache->lists[FIRST_CLASS + 1] + below * (sizeof *cache->lists / CLASS_STEP);
    return sgipool_pop(cache, (struct sgipool_list *)list, below + MALLOC_ALIGNMENT);
}

/* The same for any size. After NULL, nothing has been counted. */
ALWAYS_INLINE void *route_try_hit(struct sgipool_cache *cache, size_t size)
{
    if (UNLIKELY(!pace_may_hit(cache, size)))
        return NULL;
    void *block = route_hit(cache, size);
    if (UNLIKELY(!block))
        pace_refund(cache, size);
    return block;
}

/* The same for any pooled size, in classes that are multiples of step. It always counts. */
ALWAYS_INLINE void *route_counted_hit(size_t size, size_t step)
{
    if (UNLIKELY(size >= pace.small_budget))
        return NULL;
    struct sgipool_cache *cache = sgipool_thread_cache;
    size_t class_id = class_for(round_up(size + !size, step));
    size_t class_size = size_classes[class_id].size;
    if (class_size < step)
        __builtin_unreachable();
    void *block = sgipool_pop(cache, &cache->lists[class_id], class_size);
    if (LIKELY(block))
        pace.small_budget -= size;
    return block;
}

/* For a pooled size that may not hit. */
void *route_counted(size_t size, enum call call, const void *caller);

ALWAYS_INLINE void *route_large(size_t size, enum call call, size_t alignment, const void *caller)
{
    if (!pace_spend(&pace.large_budget, size))
        return route_slowly(size, call, alignment, caller);
    volatile size_t asked = size; /* a saved register would be pushed by the hit too */
    void *block = large_ask(size, call, alignment);
    return LIKELY(block) ? block : route_refused(asked, call, alignment, NULL, caller);
}

ALWAYS_INLINE void *route_alloc(size_t size, enum call call, const void *caller)
{
    struct sgipool_cache *cache = sgipool_thread_cache;
    if (UNLIKELY(size - 1 >= cache->hit_limit)) {
        if (LIKELY(size > PEEK(pace_pooled_limit)))
            return route_large(size, call, MALLOC_ALIGNMENT, caller);
        if (!pace_may_hit(cache, size))
            return route_counted(size, call, caller);
    }
    void *block = route_hit(cache, size);
    if (UNLIKELY(!block))
        return route_miss(size, call, MALLOC_ALIGNMENT, caller);
    return route_finish(block, size, call);
}

/* Chunks are aligned, so a block is as aligned as its size. */
ALWAYS_INLINE void *route_aligned(size_t alignment, size_t size, enum call call)
{
    struct sgipool_cache *cache = sgipool_thread_cache;
    size_t last = (size - 1) | (alignment - 1);
    if (LIKELY(!(alignment & (alignment - 1)))) {
        void *block = route_try_hit(cache, last + 1);
        if (LIKELY(block))
            return block;
    }
    return last < PEEK(pace_pooled_limit) ? route_slowly(size, call, alignment, CALLER)
                                          : route_large(size, call, alignment, CALLER);
}

ALWAYS_INLINE void route_free_pooled(struct sgipool_cache *cache, size_t tag, void *block)
{
    struct sgipool_list *list = &cache->lists[tag];
    if (UNLIKELY(cache->lookahead))
        __builtin_prefetch((char *)block + cache->lookahead, 1);
    if (UNLIKELY(!class_starts_block(list->reciprocal, list->bound, block) ||
                 !sgipool_push(cache, list, block, MALLOC_ALIGNMENT)))
        route_free_slowly(block);
}

ALWAYS_INLINE void route_free(void *block)
{
    size_t tag;
    if (LIKELY(sgipool_find_tag(&range, block, &tag)))
        route_free_pooled(sgipool_thread_cache, tag, block);
    else if (UNLIKELY(counters_metering))
        route_free_slowly(block);
    else
        libc.free(block);
}

/* False is no proof of misuse. */
ALWAYS_INLINE bool route_is_plainly_live(const struct sgipool_cache *cache, size_t tag,
                                         const void *block)
{
    const struct sgipool_list *list = &cache->lists[tag];
    return LIKELY(class_starts_block(list->reciprocal, list->bound, block)) &&
           LIKELY(!sgipool_may_be_free(block, &cache->secret));
}

ALWAYS_INLINE size_t route_usable_size(void *block)
{
    size_t tag;
    if (LIKELY(sgipool_find_tag(&range, block, &tag))) {
        if (LIKELY(route_is_plainly_live(sgipool_thread_cache, tag, block)))
            return size_classes[tag].size;
    } else if (LIKELY(block && libc.malloc_usable_size)) {
        return libc.malloc_usable_size(block);
    }
    return route_usable_size_slowly(block);
}

/* A block stays in place unless it would be half empty. */
ALWAYS_INLINE bool route_still_fits(size_t size, size_t block_size)
{
    return size - 1 < block_size && round_up(size, MALLOC_ALIGNMENT) * 2 > block_size;
}

/* Inlined, so that a move from one list to another makes no call. */
ALWAYS_INLINE void *route_realloc(void *old, size_t size)
{
    struct sgipool_cache *cache = sgipool_thread_cache;
    if (!old)
        return route_alloc(size, CALL_REALLOC, TAIL_CALLER);
    size_t tag;
    if (UNLIKELY(!sgipool_find_tag(&range, old, &tag)))
        return route_realloc_large(old, size, TAIL_CALLER);
    size_t old_size = (tag - FIRST_CLASS + 1) * CLASS_STEP;
    struct sgipool_list *list = &cache->lists[tag];
    /* The last test admits only 16, 32, ... 128, the classes for which old_size is right. */
    if (UNLIKELY(!route_is_plainly_live(cache, tag, old) ||
                 (old_size - MALLOC_ALIGNMENT) & ~(size_t)(STEPPED_SIZES - MALLOC_ALIGNMENT)))
        return route_realloc_slowly(old, size, TAIL_CALLER);
    if (route_still_fits(size, old_size))
        return old;
    route_unit *block = LIKELY(list->room) ? route_try_hit(cache, size) : NULL;
    if (UNLIKELY(!block))
        return route_realloc_slowly(old, size, TAIL_CALLER);
#define COPY_UNIT(index) block[index] = ((const route_unit *)old)[index]
    EACH_UNIT(min_size(size, old_size), COPY_UNIT);
    sgipool_link(cache, list, old, MALLOC_ALIGNMENT);
    return block;
}
