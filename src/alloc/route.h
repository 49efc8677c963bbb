/* The hits: the paths that are inlined into each exported function. A request, of any size, takes a
 * block from one of the thread's lists, and a free puts it on one. Anything else is a tail call
 * to a slow side. */
#pragma once

#include "cache/list.h"
#include "libc/clear.h"
#include "stacks/sampler.h"

/* In an exported function, or one that it has tail-called, this is the program's call. */
#define CALLER __builtin_return_address(0)

/* The caller argument of a tail call. Reading the stack would stop the compiler from keeping the
 * stack frame out of the hit, so NULL leaves that to the function called. */
#ifdef __OPTIMIZE__
#define TAIL_CALLER NULL
#else
#define TAIL_CALLER CALLER
#endif

/* Any request, from the start. old is a block of libc's to resize, or NULL. */
void *route_slowly(size_t size, enum call call, size_t alignment, void *old, const void *caller);
void route_free_slowly(void *block);
void *route_realloc_slowly(void *old, size_t size, const void *caller);
size_t route_usable_size_slowly(void *block);
/* What a busy thread does now and then, for a thread that makes no requests. Returns whether more
 * is due at once. */
bool route_tick(void);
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

/* Whether a block of this list ends with a whole unit, and has no more than eight. */
ALWAYS_INLINE bool route_fits_units(const struct sgipool_list *list)
{
    return LIKELY(!((list->size - sizeof(route_unit)) & ~(STEPPED_SIZES - sizeof(route_unit))));
}

/* Concealed, so that the place of the first list is folded into each access. */
ALWAYS_INLINE struct sgipool_list *route_list_at(struct sgipool_cache *cache, size_t offset)
{
    return ((struct sgipool_cache *)CONCEAL((char *)cache + offset))->lists;
}

ALWAYS_INLINE struct sgipool_list *route_list(struct sgipool_cache *cache, size_t id)
{
    return route_list_at(cache, id * sizeof *cache->lists);
}

ALWAYS_INLINE struct sgipool_list *route_malloc_list(struct sgipool_cache *cache, size_t size)
{
    return route_list_at(cache, list_offset_for_malloc(size));
}

ALWAYS_INLINE void *route_hit(size_t size)
{
    struct sgipool_cache *cache = sgipool_thread_cache;
    return sgipool_pop(cache, route_malloc_list(cache, size), MALLOC_ALIGNMENT);
}

ALWAYS_INLINE void *route_alloc(size_t size, enum call call, const void *caller)
{
    void *block = route_hit(size);
    return LIKELY(block) ? block : route_slowly(size, call, MALLOC_ALIGNMENT, NULL, caller);
}

ALWAYS_INLINE void *route_calloc(size_t size)
{
    struct sgipool_cache *cache = sgipool_thread_cache;
    struct sgipool_list *list = route_malloc_list(cache, size);
    route_unit *block = sgipool_pop(cache, list, MALLOC_ALIGNMENT);
    if (UNLIKELY(!block))
        return route_slowly(size, CALL_CALLOC, MALLOC_ALIGNMENT, NULL, TAIL_CALLER);
    if (!route_fits_units(list)) {
        __builtin_prefetch(list->head, 1);
        return clear_block(block, list->size);
    }
#define CLEAR_UNIT(index) (block[index] = (route_unit){0})
    EACH_UNIT(list->size, CLEAR_UNIT);
    return block;
}

/* A block of the pool's is as aligned as its size. One of libc's may happen to be. 0 if the
 * alignment is unusual, and so libc's business. */
ALWAYS_INLINE size_t route_aligned_list(size_t alignment, size_t size)
{
    size_t last = (size - !!size) | (alignment - 1);
    if (UNLIKELY(alignment & (alignment - 1) || last >= GREATEST_LISTED))
        return 0;
    if (last < PEEK(list_greatest_pooled))
        return list_for_malloc(last + 1);
    return size > PEEK(list_greatest_pooled) ? list_for_malloc(size) : list_for_libc_request(size);
}

ALWAYS_INLINE void *route_aligned(size_t alignment, size_t size, enum call call)
{
    struct sgipool_cache *cache = sgipool_thread_cache;
    struct sgipool_list *list = route_list(cache, route_aligned_list(alignment, size));
    void *block =
        (uintptr_t)list->head & (alignment - 1) ? NULL : sgipool_pop(cache, list, MALLOC_ALIGNMENT);
    return LIKELY(block) ? block : route_slowly(size, call, alignment, NULL, CALLER);
}

/* The next two return the list of a block that is plainly live, or NULL, which is no proof of
 * misuse. */
ALWAYS_INLINE struct sgipool_list *route_pool_list(struct sgipool_cache *cache, size_t tag,
                                                   const void *block)
{
    struct sgipool_list *list = route_list(cache, tag);
    return LIKELY(class_starts_block(list->reciprocal, list->bound, block)) &&
                   LIKELY(!sgipool_may_be_free(block, cache->mark))
               ? list
               : NULL;
}

/* That of the greatest class which the block can serve. */
ALWAYS_INLINE struct sgipool_list *route_libc_list(struct sgipool_cache *cache, const void *block)
{
    size_t id = LIKELY(cache->reads_headers) ? list_for_libc_block(block) : 0;
    return LIKELY(id) && LIKELY(!sgipool_may_be_free(block, cache->mark)) &&
                   LIKELY(!header_may_be_freed(block, cache->mark)) && header_above_agrees(block) &&
                   !sampler_may_hold(block)
               ? route_list(cache, id)
               : NULL;
}

ALWAYS_INLINE void route_push(struct sgipool_cache *cache, struct sgipool_list *list, void *block)
{
    if (UNLIKELY(!list) || !sgipool_link(cache, list, block, MALLOC_ALIGNMENT))
        route_free_slowly(block);
}

ALWAYS_INLINE void route_free(void *block)
{
    struct sgipool_cache *cache = sgipool_thread_cache;
    size_t tag;
    if (LIKELY(sgipool_find_tag(&range, block, &tag))) {
        __builtin_prefetch((char *)block + cache->lookahead, 1);
        route_push(cache, route_pool_list(cache, tag, block), block);
    } else if (block) {
        struct sgipool_list *list = route_libc_list(cache, block);
        bool is_exact = list && header_size(block) - HEADER_SIZE == list->size;
        route_push(cache, LIKELY(is_exact) ? list : NULL, block);
    }
}

ALWAYS_INLINE size_t route_usable_size(void *block)
{
    struct sgipool_cache *cache = sgipool_thread_cache;
    size_t tag;
    if (LIKELY(sgipool_find_tag(&range, block, &tag))) {
        if (route_pool_list(cache, tag, block))
            return size_classes[tag].size;
    } else if (LIKELY(block && libc.malloc_usable_size)) {
        return ledger_usable(block);
    }
    return route_usable_size_slowly(block);
}

/* A block of the pool's stays in place unless it would be half empty. */
ALWAYS_INLINE bool route_still_fits(size_t size, size_t block_size)
{
    return size - 1 < block_size && round_up(size, MALLOC_ALIGNMENT) * 2 > block_size;
}

/* Inlined, so that a move between two small lists makes no call. */
ALWAYS_INLINE void *route_realloc(void *old, size_t size)
{
    struct sgipool_cache *cache = sgipool_thread_cache;
    if (!old)
        return route_alloc(size, CALL_REALLOC, TAIL_CALLER);
    size_t tag;
    struct sgipool_list *list =
        LIKELY(sgipool_find_tag(&range, old, &tag)) ? route_pool_list(cache, tag, old) : NULL;
    if (UNLIKELY(!list || !route_fits_units(list)))
        return route_realloc_slowly(old, size, TAIL_CALLER);
    size_t old_size = list->size;
    if (route_still_fits(size, old_size))
        return old;
    route_unit *block =
        LIKELY(size - 1 < TABLED_SIZES) && LIKELY(list->room) ? route_hit(size) : NULL;
    if (UNLIKELY(!block))
        return route_realloc_slowly(old, size, TAIL_CALLER);
#define COPY_UNIT(index) block[index] = ((const route_unit *)old)[index]
    EACH_UNIT(min_size(size, old_size), COPY_UNIT);
    sgipool_link(cache, list, old, MALLOC_ALIGNMENT);
    return block;
}
