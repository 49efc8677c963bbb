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
    SGIPOOL_TAG_SHIFT = 12, /* each 4 KiB of the pool has a tag */
    SGIPOOL_MAX_TAGS = 1 << 26,
    SGIPOOL_FIRST_CLASS = 6, /* lower tags say why a page has no live block */
    SGIPOOL_LIST_COUNT = 272,
    SGIPOOL_PREFETCH_BYTES = 1024
};

/* The pool's addresses. The table of tags starts SGIPOOL_MAX_TAGS bytes below base. */
struct sgipool_range {
    uintptr_t base;
    size_t tags; /* only grows */
};

/* Only the owning thread writes a list. All zeroes is a list on which every call misses. */
struct sgipool_list {
    void *head;
    uintptr_t fresh;            /* blocks just cut from a chunk, handed out without being linked */
    uint32_t fresh_end;         /* the low half of the address at which they stop */
    uint32_t size;              /* of a block */
    int32_t countdown;          /* hits until a request must take the slow path */
    int32_t room;               /* how many more blocks fit */
    uint32_t reciprocal, bound; /* test for the start of a block */

    /* The hit reads none of these. */
    uint16_t capacity;  /* the most blocks that it may hold */
    uint16_t batch;     /* the blocks that a refill asks for */
    uint16_t spilled;   /* blocks that did not fit, since the last refill */
    uint16_t period;    /* where the countdown started */
    uint32_t sample_at; /* the request that ends it is a sample if it is this large; 0: not drawn */
    uint32_t requests_at_review;
    uint64_t requests; /* before this countdown */
} __attribute__((aligned(64)));

struct sgipool_cache {
    uint64_t secret;
    struct sgipool_range range; /* a copy, which sgipool_free_miss brings up to date */
    ptrdiff_t lookahead;        /* free prefetches this far from its block */
    uint16_t mark;              /* the top of the secret */
    uint16_t reads_headers;     /* whether libc's blocks are glibc's, and so may go on lists */
    struct sgipool_list lists[SGIPOOL_LIST_COUNT]; /* the pool's by tag, and then libc's */
};

/* The name carries the version of everything in this file, so that a program built against
 * another layout fails to load. Never NULL: a thread without lists has a cache that always misses.
 */
#define sgipool_thread_cache sgipool_thread_cache_layout4
extern SGIPOOL_DATA __thread struct sgipool_cache *sgipool_thread_cache
    __attribute__((tls_model("initial-exec")));

#define SGIPOOL_QUOTE(name) #name
#define SGIPOOL_NAME(macro) SGIPOOL_QUOTE(macro)

/* For code that is inlined into programs. A compiler may keep the address of a thread's variable
 * across a call, after which a fiber can be on another thread. */
SGIPOOL_INLINE struct sgipool_cache *sgipool_current_cache(void)
{
    struct sgipool_cache *cache;
#ifdef __x86_64__
    __asm__ volatile(
        "{movq " SGIPOOL_NAME(
            sgipool_thread_cache) "@gottpoff(%%rip), %0\n\t"
                                  "movq %%fs:(%0), %0"
                                  "|mov %0, qword ptr [rip + " SGIPOOL_NAME(
                                      sgipool_thread_cache) "@gottpoff]\n\t"
                                                            "mov %0, qword ptr fs:[%0]}"
        : "=r"(cache));
#else
    uintptr_t thread;
    __asm__ volatile("mrs %1, tpidr_el0\n\t"
                     "adrp %0, :gottprel:" SGIPOOL_NAME(
                         sgipool_thread_cache) "\n\t"
                                               "ldr %0, [%0, #:gottprel_lo12:" SGIPOOL_NAME(
                                                   sgipool_thread_cache) "]\n\t"
                                                                         "ldr %0, [%1, %0]"
                     : "=r"(cache), "=r"(thread));
#endif
    return cache;
}

typedef uint64_t sgipool_word __attribute__((may_alias));
typedef uint16_t sgipool_mark __attribute__((may_alias));

/* Zero for an address outside the range. */
SGIPOOL_INLINE int sgipool_find_tag(const struct sgipool_range *range, const void *block,
                                    size_t *tag)
{
    uintptr_t base = range->base;
    size_t page = (SGIPOOL_CAST(uintptr_t, block) - base) >> SGIPOOL_TAG_SHIFT;
    if (!SGIPOOL_LIKELY(page < __atomic_load_n(&range->tags, __ATOMIC_RELAXED)))
        return 0;
    *tag =
        __atomic_load_n(SGIPOOL_CAST(uint8_t *, base + page - SGIPOOL_MAX_TAGS), __ATOMIC_RELAXED);
    return 1;
}

SGIPOOL_INLINE size_t sgipool_tag_of(const struct sgipool_range *range, const void *block)
{
    size_t tag;
    return sgipool_find_tag(range, block, &tag) ? tag : 0;
}

/* A free block's second word is its link, mangled by the secret. Its first word is a seal: the
 * plain link plus the block's address, so that nobody can make the two agree without the secret.
 * A good seal on a block being freed shows a double free, and a bad one on a block being handed out
 * shows a write after free. Blocks of 8 bytes have room for the link alone. */
SGIPOOL_INLINE int sgipool_has_seal(size_t size)
{
    return size > 8;
}

SGIPOOL_INLINE void sgipool_set_next(void *block, uint64_t secret, const void *next, size_t size)
{
    sgipool_word *words = SGIPOOL_CAST(sgipool_word *, block);
    words[sgipool_has_seal(size)] = SGIPOOL_CAST(uintptr_t, next) ^ secret;
    if (sgipool_has_seal(size))
        words[0] = SGIPOOL_CAST(uintptr_t, next) + SGIPOOL_CAST(uintptr_t, block);
}

SGIPOOL_INLINE void *sgipool_next(const void *block, uint64_t secret, size_t size)
{
    const sgipool_word *words = SGIPOOL_CAST(const sgipool_word *, block);
    return SGIPOOL_CAST(void *, words[sgipool_has_seal(size)] ^ secret);
}

/* Whether a free block's link is as we left it, as far as its size lets us tell. */
SGIPOOL_INLINE int sgipool_is_intact(const void *block, uint64_t secret, size_t size)
{
    const sgipool_word *words = SGIPOOL_CAST(const sgipool_word *, block);
    return !sgipool_has_seal(size) ||
           SGIPOOL_LIKELY(words[0] - SGIPOOL_CAST(uintptr_t, block) == (words[1] ^ secret));
}

/* Compares the top of the link with the top of the secret: true of every free block, and of one
 * live block in 65,536. A wider load would stall behind the program's last narrow store. */
SGIPOOL_INLINE int sgipool_may_be_free(const void *block, uint16_t mark)
{
    return SGIPOOL_CAST(const sgipool_mark *, block)[7] == mark;
}

/* Lowers a count, unless it is 0. */
SGIPOOL_INLINE int sgipool_count_down(int32_t *count)
{
    if (SGIPOOL_LIKELY(--*count >= 0))
        return 1;
    return *count = 0;
}

/* The hit. NULL, and no change, if the list is empty, its first block is damaged or its countdown
 * has ended. Here and below, size only says whether blocks have a seal. */
SGIPOOL_INLINE void *sgipool_pop(const struct sgipool_cache *cache, struct sgipool_list *list,
                                 size_t size)
{
    void *block = list->head;
    if (SGIPOOL_LIKELY(block)) {
        void *next = sgipool_next(block, cache->secret, size);
        if (!sgipool_is_intact(block, cache->secret, size) || !sgipool_count_down(&list->countdown))
            return SGIPOOL_NULL;
        list->head = next;
    } else {
        if (!SGIPOOL_LIKELY((list->fresh & UINT32_MAX) != list->fresh_end) ||
            !sgipool_count_down(&list->countdown))
            return SGIPOOL_NULL;
        block = SGIPOOL_CAST(void *, list->fresh);
        list->fresh += list->size;
        __builtin_prefetch(SGIPOOL_CAST(char *, block) + SGIPOOL_PREFETCH_BYTES, 1);
    }
    list->room++;
    SGIPOOL_CAST(sgipool_word *, block)[sgipool_has_seal(size)] = 0;
    return block;
}

/* Zero, and no change, if the list is full. */
SGIPOOL_INLINE int sgipool_link(const struct sgipool_cache *cache, struct sgipool_list *list,
                                void *block, size_t size)
{
    void *next = list->head;
    uint64_t secret = cache->secret;
    if (!sgipool_count_down(&list->room))
        return 0;
    sgipool_set_next(block, secret, next, size);
    list->head = block;
    return 1;
}

/* Also zero if the block may already be free. */
SGIPOOL_INLINE int sgipool_push(const struct sgipool_cache *cache, struct sgipool_list *list,
                                void *block, size_t size)
{
    return SGIPOOL_LIKELY(!sgipool_has_seal(size) || !sgipool_may_be_free(block, cache->mark)) &&
           sgipool_link(cache, list, block, size);
}

#ifdef __cplusplus
}
#endif
#endif
