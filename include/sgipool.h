/* libsgipool: sized allocation, the out-of-memory handler, statistics and trimming.
 * Link with -lsgipool. Every function may be called from any thread. */
#ifndef SGIPOOL_H
#define SGIPOOL_H

#include "sgipool_list.h"

#define SGIPOOL_VERSION "0.3.0"

#ifdef __cplusplus
extern "C" {
#endif

/* Runs when memory is out, with no lock held. Nonzero: try again. Zero: give up. It may free,
 * allocate, longjmp or throw. A request that fails inside it returns NULL at once. */
typedef int (*sgipool_oom_handler)(size_t request);

/* Returns the previous handler, or NULL if there was none. NULL removes the handler. */
SGIPOOL_API sgipool_oom_handler sgipool_set_oom_handler(sgipool_oom_handler handler);

/* Gives back all the memory that can go. Returns how many bytes of the pool went. */
SGIPOOL_API size_t sgipool_trim(void);

struct sgipool_class_stats {
    size_t block_size;
    size_t live_blocks;
    size_t chunks;     /* of 64 KiB */
    uint64_t requests; /* counted only while SGIPOOL_STATS is set */
};

/* Sizes are in bytes. While other threads allocate, the figures are close, not exact. */
struct sgipool_stats {
    size_t pool_live;     /* in blocks that the program holds */
    size_t pool_resident; /* the same, plus free blocks that have not been given back */
    size_t pool_peak;     /* the most that has been resident */
    size_t pool_mapped;
    size_t given_back; /* by the pool, since the start */
    size_t libc_live;
    size_t limit;                          /* 0: none */
    uint64_t pool_requests, libc_requests; /* counted only while SGIPOOL_STATS is set */
    uint64_t oom_events;                   /* requests that found memory out */
    uint64_t oom_failures;                 /* those of them that no handler saved */
    size_t class_count;
    struct sgipool_class_stats classes[64];
};

SGIPOOL_API void sgipool_get_stats(struct sgipool_stats *stats);

/* For over-aligned types: alignment is a power of two. Free these with sgipool_free_unsized, which
 * also takes any block from sgipool_alloc whose size is no longer known. */
SGIPOOL_API void *sgipool_alloc_aligned(size_t size, size_t alignment);
SGIPOOL_API void sgipool_free_unsized(void *block);

/* The out-of-line halves of the two functions below. Do not call them. */
SGIPOOL_API void *sgipool_alloc_miss(size_t size);
SGIPOOL_API void sgipool_free_miss(void *block, size_t size);

/* A block of at least size bytes, or NULL with errno set to ENOMEM. It is 16-aligned if size,
 * rounded up to 8, is a multiple of 16, and else 8-aligned. */
SGIPOOL_INLINE __attribute__((malloc, warn_unused_result)) void *sgipool_alloc(size_t size)
{
    struct sgipool_cache *cache = sgipool_current_cache();
    if (SGIPOOL_LIKELY(size - 1 < 128)) {
        struct sgipool_list *list = &cache->lists[SGIPOOL_FIRST_CLASS + (size - 1) / 8];
        void *block = sgipool_pop(cache, list, size);
        if (SGIPOOL_LIKELY(block))
            return block;
    }
    return sgipool_alloc_miss(size);
}

/* Frees a block from sgipool_alloc, given the size that was asked for. NULL is ignored. */
SGIPOOL_INLINE void sgipool_free(void *block, size_t size)
{
    __asm__("" : "+r"(block)); /* it is read below, and gcc takes a destroyed object for unset */
    struct sgipool_cache *cache = sgipool_current_cache();
    size_t tag = SGIPOOL_FIRST_CLASS + (size - 1) / 8;
    if (!SGIPOOL_LIKELY(size - 1 < 128 && sgipool_tag_of(&cache->range, block) == tag) ||
        !SGIPOOL_LIKELY(sgipool_push(cache, &cache->lists[tag], block, size)))
        sgipool_free_miss(block, size);
}

#ifdef __cplusplus
}
#endif
#endif
