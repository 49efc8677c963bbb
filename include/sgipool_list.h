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
    SGIPOOL_ROOM_BITS = 16,
    SGIPOOL_SEAL_SIZE = 16
};

/* The pool's addresses. One tag per chunk lies in a table SGIPOOL_MAX_CHUNKS bytes below base. */
struct sgipool_range {
    uintptr_t base;
    size_t chunks; /* only grows */
};

/* head, and the link in each free block, is the next block's address shifted over the count of
 * blocks that the list still has room for. One store therefore moves both.
 * Only the owning thread writes a list. */
struct sgipool_list {
    uint64_t head;
    uint32_t reciprocal, bound; /* test for the start of a block; zeroes fail it */
    uint32_t capacity, batch;
    uint32_t refills, spilled; /* since the last spill; blocks since the last refill */
};

struct sgipool_cache {
    size_t hit_limit; /* requests of 1 to this many bytes may hit */
    uint64_t secret;
    const struct sgipool_range *range;
    /* By tag. Only those up to the last class in use exist. */
    struct sgipool_list lists[SGIPOOL_TAG_COUNT] __attribute__((aligned(32)));
};

/* The name carries the version of everything in this file, so that a program built against
 * another layout fails to load. Never NULL: a thread without lists has a cache that always misses.
 */
#define sgipool_thread_cache sgipool_thread_cache_layout1
extern SGIPOOL_DATA __thread struct sgipool_cache *sgipool_thread_cache
    __attribute__((tls_model("initial-exec")));

typedef uint64_t sgipool_word __attribute__((may_alias));

/* Zero for an address outside the pool. */
SGIPOOL_INLINE size_t sgipool_tag_of(const struct sgipool_range *range, const void *block)
{
    size_t chunk = (SGIPOOL_CAST(uintptr_t, block) - range->base) >> SGIPOOL_CHUNK_SHIFT;
    if (!SGIPOOL_LIKELY(chunk < __atomic_load_n(&range->chunks, __ATOMIC_RELAXED)))
        return 0;
    return __atomic_load_n(SGIPOOL_CAST(uint8_t *, range->base + chunk - SGIPOOL_MAX_CHUNKS),
                           __ATOMIC_RELAXED);
}

/* A free block starts with its link, mangled by a key, and then a seal: the mangled link plus the
 * key. A good seal on a block being freed shows a double free, and a bad one on a block being
 * handed out shows a write after free. Blocks of 8 bytes have room for the link alone. */
SGIPOOL_INLINE uint64_t sgipool_key(uint64_t secret, const void *block)
{
    return SGIPOOL_CAST(uintptr_t, block) ^ secret;
}

SGIPOOL_INLINE int sgipool_is_sealed(const sgipool_word *block, uint64_t key)
{
    return block[0] + key == block[1];
}

SGIPOOL_INLINE void sgipool_set_link(sgipool_word *block, uint64_t key, uint64_t link, int sealed)
{
    block[0] = link ^ key;
    if (sealed)
        block[1] = (link ^ key) + key;
}

SGIPOOL_INLINE uint64_t sgipool_make_link(const void *block, uint64_t room)
{
    return SGIPOOL_CAST(uintptr_t, block) << SGIPOOL_ROOM_BITS | room;
}

SGIPOOL_INLINE sgipool_word *sgipool_link_block(uint64_t link)
{
    return SGIPOOL_CAST(sgipool_word *, link >> SGIPOOL_ROOM_BITS);
}

SGIPOOL_INLINE uint64_t sgipool_link_room(uint64_t link)
{
    return link & ((1U << SGIPOOL_ROOM_BITS) - 1);
}

/* NULL, and no change, if the list is empty or its first block is damaged. */
SGIPOOL_INLINE void *sgipool_pop(struct sgipool_list *list, uint64_t secret, int sealed)
{
    sgipool_word *block = sgipool_link_block(list->head);
    uint64_t key = sgipool_key(secret, block);
    if (!SGIPOOL_LIKELY(block) || !SGIPOOL_LIKELY(!sealed || sgipool_is_sealed(block, key)))
        return SGIPOOL_NULL;
    list->head = block[0] ^ key;
    block[sealed] = 0;
    return block;
}

/* Zero, and no change, if the list is full or the block is already free. */
SGIPOOL_INLINE int sgipool_push(struct sgipool_list *list, uint64_t secret, void *freed, int sealed)
{
    sgipool_word *block = SGIPOOL_CAST(sgipool_word *, freed);
    uint64_t head = list->head, key = sgipool_key(secret, freed), room;
    if (!SGIPOOL_LIKELY(!__builtin_sub_overflow(sgipool_link_room(head), 1, &room)) ||
        !SGIPOOL_LIKELY(!sealed || !sgipool_is_sealed(block, key)))
        return 0;
    sgipool_set_link(block, key, head, sealed);
    list->head = sgipool_make_link(block, room);
    return 1;
}

#ifdef __cplusplus
}
#endif
#endif
