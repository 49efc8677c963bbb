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
    SGIPOOL_MARK_SHIFT = 48
};

/* The pool's addresses. One tag per chunk lies in a table SGIPOOL_MAX_CHUNKS bytes below base. */
struct sgipool_range {
    uintptr_t base;
    size_t chunks; /* only grows */
};

/* Only the owning thread writes a list. */
struct sgipool_list {
    void *head;
    uint32_t room;              /* how many more blocks may be linked */
    uint32_t reciprocal, bound; /* test for the start of a block; zeroes fail it */
    uint32_t fresh_end;         /* the low half of the address at which fresh stops */
    uintptr_t fresh;            /* blocks just cut from a chunk, handed out without being linked */
};

struct sgipool_cache {
    size_t hit_limit; /* requests of 1 to this many bytes may hit */
    uint64_t secret;
    const struct sgipool_range *range;
    uint16_t mark;                                /* the top of secret, and so of every link */
    struct sgipool_list lists[SGIPOOL_TAG_COUNT]; /* by tag, up to the last class in use */
};

/* The name carries the version of everything in this file, so that a program built against
 * another layout fails to load. Never NULL: a thread without lists has a cache that always misses.
 */
#define sgipool_thread_cache sgipool_thread_cache_layout1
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

SGIPOOL_INLINE uint64_t sgipool_seal(const void *block, uint64_t secret, uint64_t link)
{
    return link + (SGIPOOL_CAST(uintptr_t, block) ^ secret);
}

SGIPOOL_INLINE int sgipool_is_sealed(const void *block, uint64_t secret)
{
    const sgipool_word *words = SGIPOOL_CAST(const sgipool_word *, block);
    return words[0] == sgipool_seal(block, secret, words[1]);
}

SGIPOOL_INLINE uint16_t sgipool_mark_of(const void *block)
{
    return SGIPOOL_CAST(const sgipool_mark *, block)[7];
}

/* True of every free block and of one live block in 65,536. It reads just two bytes, because a
 * wider load stalls behind the program's last narrow store. */
SGIPOOL_INLINE int sgipool_may_be_free(const struct sgipool_cache *cache, const void *block)
{
    return sgipool_mark_of(block) == cache->mark;
}

SGIPOOL_INLINE void sgipool_set_next(void *block, uint64_t secret, const void *next, size_t size)
{
    sgipool_word *words = SGIPOOL_CAST(sgipool_word *, block);
    uint64_t link = SGIPOOL_CAST(uintptr_t, next) ^ secret;
    words[sgipool_has_seal(size)] = link;
    if (sgipool_has_seal(size))
        words[0] = sgipool_seal(block, secret, link);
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
        if (!SGIPOOL_LIKELY(!sgipool_has_seal(size) || sgipool_is_sealed(block, cache->secret)))
            return SGIPOOL_NULL;
        list->head = sgipool_next(block, cache->secret, size);
        list->room++;
    } else {
        if (!SGIPOOL_LIKELY((list->fresh & UINT32_MAX) != list->fresh_end))
            return SGIPOOL_NULL;
        block = SGIPOOL_CAST(void *, list->fresh);
        list->fresh += size;
    }
    SGIPOOL_CAST(sgipool_word *, block)[sgipool_has_seal(size)] = 0;
    return block;
}

/* The list must have room. */
SGIPOOL_INLINE void sgipool_link(const struct sgipool_cache *cache, struct sgipool_list *list,
                                 void *block, size_t size)
{
    void *next = list->head;
    list->room--;
    sgipool_set_next(block, cache->secret, next, size);
    list->head = block;
}

/* Zero, and no change, if the list is full or the block may already be free. */
SGIPOOL_INLINE int sgipool_push(const struct sgipool_cache *cache, struct sgipool_list *list,
                                void *block, size_t size)
{
    if (!SGIPOOL_LIKELY(!sgipool_has_seal(size) || !sgipool_may_be_free(cache, block)) ||
        !SGIPOOL_LIKELY(list->room))
        return 0;
    sgipool_link(cache, list, block, size);
    return 1;
}

#ifdef __cplusplus
}
#endif
#endif
