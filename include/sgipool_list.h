/* The free list of libsgipool: the hit that malloc runs and that sgipool.h inlines into programs.
 * Nothing here is API. Include <sgipool.h>. */
#ifndef SGIPOOL_LIST_H
#define SGIPOOL_LIST_H

#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#define SGIPOOL_CAST(type, value) reinterpret_cast<type>(value)
#define SGIPOOL_NULL nullptr
#else
#define SGIPOOL_CAST(type, value) ((type)(value))
#define SGIPOOL_NULL NULL
#endif

#define SGIPOOL_API __attribute__((visibility("default")))
#ifdef SGIPOOL_BUILDING /* a preloaded copy must not use the caches of a statically linked one */
#define SGIPOOL_DATA __attribute__((visibility("protected")))
#else
#define SGIPOOL_DATA SGIPOOL_API
#endif
#define SGIPOOL_INLINE static inline __attribute__((always_inline, unused))
#define SGIPOOL_LIKELY(condition) __builtin_expect(!!(condition), 1)

enum {
    SGIPOOL_CHUNK_SHIFT = 16,
    SGIPOOL_MAX_CHUNKS = 1 << 22,
    SGIPOOL_FIRST_CLASS = 6, /* lower tags are states of a chunk */
    SGIPOOL_TAG_COUNT = 62,
    SGIPOOL_PREFETCH_BYTES = 1024
};

/* The pool's addresses. A table SGIPOOL_MAX_CHUNKS bytes below base holds each chunk's tag. */
struct sgipool_range {
    uintptr_t base;
    size_t chunks; /* only grows */
};

/* Only the owning thread writes a list. */
struct sgipool_list {
    void *head;
    int32_t room;               /* how many more blocks may be linked */
    uint32_t reciprocal, bound; /* test for the start of a block; zeroes fail it */
    uint32_t fresh_end;         /* the low half of the address at which fresh stops */
    uintptr_t fresh;            /* blocks just cut from a chunk, handed out without being linked */
} __attribute__((aligned(32)));

struct sgipool_cache {
    size_t hit_limit; /* requests of 1 to this many bytes may hit */
    uint64_t secret;
    struct sgipool_range range; /* a copy, which sgipool_free_miss brings up to date */
    ptrdiff_t lookahead;        /* free prefetches this far from its block */
    struct sgipool_list lists[SGIPOOL_TAG_COUNT]; /* by tag, up to the last class in use */
};

/* The name carries the version of everything in this file, so that a program built against
 * another layout fails to load. Never NULL: a thread without lists has a cache that always misses.
 */
#define sgipool_thread_cache sgipool_thread_cache_layout2
extern SGIPOOL_DATA __thread struct sgipool_cache *sgipool_thread_cache
    __attribute__((tls_model("initial-exec")));

typedef uint64_t sgipool_word __attribute__((may_alias));
typedef uint16_t sgipool_mark __attribute__((may_alias));

/* Zero for an address outside the range. */
SGIPOOL_INLINE int sgipool_find_tag(const struct sgipool_range *range, const void *block,
                                    size_t *tag)
{
    uintptr_t base = range->base;
    size_t chunk = (SGIPOOL_CAST(uintptr_t, block) - base) >> SGIPOOL_CHUNK_SHIFT;
    if (!SGIPOOL_LIKELY(chunk < __atomic_load_n(&range->chunks, __ATOMIC_RELAXED)))
        return 0;
    *tag = __atomic_load_n(SGIPOOL_CAST(uint8_t *, base + chunk - SGIPOOL_MAX_CHUNKS),
                           __ATOMIC_RELAXED);
    return 1;
}

SGIPOOL_INLINE size_t sgipool_tag_of(const struct sgipool_range *range, const void *block)
{
    size_t tag;
    return sgipool_find_tag(range, block, &tag) ? tag : 0;
}

/* A free block holds a link, mangled by the secret, in its second word. Its first word is a seal
 * that ties the link to the block's address. A good seal on a block being freed shows a double
 * free, and a bad one on a block being handed out shows a write after free. Blocks of 8 bytes have
 * room for the link alone. */
SGIPOOL_INLINE int sgipool_has_seal(size_t size)
{
    return size > 8;
}

SGIPOOL_INLINE int sgipool_is_sealed(const void *block)
{
    const sgipool_word *words = SGIPOOL_CAST(const sgipool_word *, block);
    return words[0] + SGIPOOL_CAST(uintptr_t, block) == words[1];
}

/* Compares the top of the link with the top of the secret: true of every free block, and of one
 * live block in 65,536. A wider load would stall behind the program's last narrow store. */
SGIPOOL_INLINE int sgipool_may_be_free(const void *block, const uint64_t *secret)
{
    return SGIPOOL_CAST(const sgipool_mark *, block)[7] ==
           SGIPOOL_CAST(const sgipool_mark *, secret)[3];
}

SGIPOOL_INLINE void sgipool_set_next(void *block, uint64_t secret, const void *next, size_t size)
{
    sgipool_word *words = SGIPOOL_CAST(sgipool_word *, block);
    uint64_t link = SGIPOOL_CAST(uintptr_t, next) ^ secret;
    words[sgipool_has_seal(size)] = link;
    if (sgipool_has_seal(size))
        words[0] = link - SGIPOOL_CAST(uintptr_t, block);
}

SGIPOOL_INLINE void *sgipool_next(const void *block, uint64_t secret, size_t size)
{
    const sgipool_word *words = SGIPOOL_CAST(const sgipool_word *, block);
    return SGIPOOL_CAST(void *, words[sgipool_has_seal(size)] ^ secret);
}

/* size is the class's. NULL, and no change, if the list is empty or its first block is damaged. */
SGIPOOL_INLINE void *sgipool_pop(const struct sgipool_cache *cache, struct sgipool_list *list,
                                 size_t size)
{
    void *block = list->head;
    if (SGIPOOL_LIKELY(block)) {
        if (!SGIPOOL_LIKELY(!sgipool_has_seal(size) || sgipool_is_sealed(block)))
            return SGIPOOL_NULL;
        list->head = sgipool_next(block, cache->secret, size);
        list->room++;
    } else {
        if (!SGIPOOL_LIKELY((list->fresh & UINT32_MAX) != list->fresh_end))
            return SGIPOOL_NULL;
        block = SGIPOOL_CAST(void *, list->fresh);
        list->fresh += size;
        __builtin_prefetch(SGIPOOL_CAST(char *, block) + SGIPOOL_PREFETCH_BYTES, 1);
    }
    SGIPOOL_CAST(sgipool_word *, block)[sgipool_has_seal(size)] = 0;
    return block;
}

/* Zero, and no change, if the list is full. */
SGIPOOL_INLINE int sgipool_link(const struct sgipool_cache *cache, struct sgipool_list *list,
                                void *block, size_t size)
{
    void *next = list->head;
    uint64_t secret = cache->secret;
    if (!SGIPOOL_LIKELY(--list->room >= 0))
        return list->room = 0;
    sgipool_set_next(block, secret, next, size);
    list->head = block;
    return 1;
}

/* Also zero if the block may already be free. */
SGIPOOL_INLINE int sgipool_push(const struct sgipool_cache *cache, struct sgipool_list *list,
                                void *block, size_t size)
{
    return SGIPOOL_LIKELY(!sgipool_has_seal(size) || !sgipool_may_be_free(block, &cache->secret)) &&
           sgipool_link(cache, list, block, size);
}

#ifdef __cplusplus
}
#endif
#endif
