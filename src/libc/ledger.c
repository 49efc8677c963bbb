#include "libc/ledger.h"

#include "base/os.h"
#include "base/output.h"
#include "libc/header.h"

#include <string.h>

#define BATCH_BYTES (64 * KIB)

enum {
    ELSEWHERE = 1, /* the key of blocks that are in no region */
    BATCH_FREES = 1024,
    /* A request that gets past glibc's thread cache sorts up to 10,000 holes. */
    SORTED_BY_LARGE = 10000,
    SORTED_BY_SMALL = 16,
};

bool ledger_may_hold;
bool ledger_purges;
size_t ledger_trim_threshold;

size_t ledger_elsewhere CACHE_ALIGNED;

void ledger_start(char *const *environment)
{
    /* With glibc.malloc.hugetlb at 2 or more, several heaps share a region and none can be purged.
     */
    const char *pages = libc_tunable(environment, "hugetlb", NULL);
    POKE(ledger_may_hold, !pages || *pages == '0' || *pages == '1');
}

bool ledger_is_live(const void *block)
{
    return !seal_shows_free(block) && !header_is_freed(block) && header_above_agrees(block);
}

static NOINLINE void settle(struct ledger_entry *entry)
{
    struct region *region = entry->region;
    size_t bytes = (size_t)entry->bytes;
    POKE(entry->bytes, 0);
    if (region) {
        region_count(region, bytes);
        size_t *unsorted = PEEK(region->unsorted);
        POKE(*unsorted, not_negative(PEEK(*unsorted) + (size_t)entry->unsorted));
    } else if (bytes) {
        ATOMIC_ADD(ledger_elsewhere, bytes);
    }
    entry->unsorted = 0;
}

static NOINLINE void switch_entry(struct ledger_entry *entry, uint32_t key, const void *block)
{
    static size_t unsorted_by_arena[256];
    settle(entry);
    struct region *region = entry->region = key == ELSEWHERE ? NULL : region_find(key);
    entry->key = region ? key : ELSEWHERE;
    if (!region)
        return;
    /* The region of a thread's arena starts with that arena's address. */
    bool is_threads = PEEK(ledger_may_hold) && header_word(block) & IN_THREAD_ARENA;
    uintptr_t arena = is_threads ? *(const uintptr_t *)region_start(region) : 0;
    POKE(region->unsorted, &unsorted_by_arena[scramble(arena) >> 56]);
}

/* A block as the ledger sees it. */
struct item {
    char *block;
    size_t size;
    bool is_in_heap;
};

ALWAYS_INLINE struct item describe(void *block)
{
    if (UNLIKELY(libc.kind != LIBC_GLIBC))
        return (struct item){block, libc.kind == LIBC_SIZED ? libc.malloc_usable_size(block) : 0,
                             false};
    size_t word = header_word(block);
    return (struct item){block, word & ~(size_t)HEADER_FLAGS, !(word & MAPPED_ALONE)};
}

ALWAYS_INLINE bool is_witness(struct item item)
{
    return UNLIKELY(region_witness(item.block) == item.block) && item.is_in_heap;
}

/* The release pairs with the acquire in trim.c. */
static void set_witness(struct region *region, const char *block, bool is_live)
{
    size_t place = (uintptr_t)block % REGION_SIZE / WITNESS_SPAN;
    if (is_live)
        __atomic_fetch_or(&region->witnesses[place / 64], 1UL << place % 64, __ATOMIC_RELEASE);
    else
        __atomic_fetch_and(&region->witnesses[place / 64], ~(1UL << place % 64), __ATOMIC_RELEASE);
}

/* Returns the block's region, if it has one. */
ALWAYS_INLINE struct region *count(struct ledger_batch *batch, struct item item, bool is_live)
{
    uint32_t key = item.is_in_heap ? region_key(item.block) : ELSEWHERE;
    struct ledger_entry alone = {0};
    struct ledger_entry *entry = batch ? &batch->entries[key % COUNT_OF(batch->entries)] : &alone;
    if (UNLIKELY(entry->key != key)) {
        switch_entry(entry, key, item.block);
        if (batch)
            batch->has_news = true;
    }
    struct region *region = entry->region;
    if (LIKELY(region)) {
        if (is_live && UNLIKELY((uintptr_t)item.block < PEEK(region->low)))
            POKE(region->low, (uintptr_t)item.block);
        if (is_live)
            RAISE(region->high, (uintptr_t)item.block + item.size);
        if (is_witness(item))
            set_witness(region, item.block, is_live);
    }
    ptrdiff_t bytes = entry->bytes + (is_live ? (ptrdiff_t)item.size : -(ptrdiff_t)item.size);
    POKE(entry->bytes, bytes);
    entry->unsorted += !is_live                      ? 1
                       : item.size > GREATEST_CACHED ? -SORTED_BY_LARGE
                                                     : -SORTED_BY_SMALL;
    if (UNLIKELY((size_t)bytes + BATCH_BYTES >= 2 * BATCH_BYTES || !batch ||
                 (is_live ? entry->unsorted < -BATCH_FREES * SORTED_BY_LARGE
                          : entry->unsorted > BATCH_FREES))) {
        settle(entry);
        if (batch)
            batch->has_news = true;
    }
    return region;
}

void ledger_flush(struct ledger_batch *batch)
{
    for (size_t i = 0; i < COUNT_OF(batch->entries); i++)
        if (batch->entries[i].key)
            settle(&batch->entries[i]);
}

void *ledger_obtain(struct ledger_batch *batch, size_t size, enum call call, size_t alignment)
{
    void *block = call == CALL_CALLOC          ? libc.calloc(1, size)
                  : call == CALL_MEMALIGN      ? libc.memalign(alignment, size)
                  : call == CALL_ALIGNED_ALLOC ? libc.aligned_alloc(alignment, size)
                                               : libc.malloc(size);
    if (UNLIKELY(!block))
        return NULL;
    struct item item = describe(block);
    if (item.is_in_heap && item.size <= GREATEST_CACHED)
        header_set_freed(block, false);
    count(batch, item, true);
    return block;
}

/* Takes a block off the books before libc frees or moves it. */
ALWAYS_INLINE struct region *retire(struct ledger_batch *batch, struct item item)
{
    if (item.is_in_heap && UNLIKELY(seal_shows_free(item.block)))
        output_fault("double free", item.block);
    return count(batch, item, false);
}

static void pass_to_libc(void *block)
{
    if (header_size(block) <= GREATEST_CACHED)
        header_set_freed(block, true);
    libc.free(block);
}

static void free_held(void *block)
{
    if (!block)
        return;
    if (!seal_is_intact(block, LEAST_BLOCK))
        seal_report_damage(block);
    ((sgipool_word *)block)[1] = 0;
    pass_to_libc(block);
}

/* The exchanges pair with each other, so that the seal is seen. */
void ledger_let_go(struct region *region)
{
    free_held(__atomic_exchange_n(&region->held, NULL, __ATOMIC_ACQ_REL));
}

/* Returns the bytes that went. The page of the seal stays. */
static size_t purge_block(struct item item)
{
    uintptr_t start = round_up((uintptr_t)item.block + LEAST_BLOCK, os_page_size);
    size_t size = excess(((uintptr_t)item.block + item.size - BLOCK_STEP) & -os_page_size, start);
    return size && os_purge((void *)start, size) ? size : 0;
}

/* A pointer that is not plainly a live block's goes to glibc, which aborts or frees it. */
static NOINLINE void hold(struct region *region, struct item item)
{
    if ((uintptr_t)item.block % BLOCK_STEP || item.size % BLOCK_STEP || item.size < LEAST_BLOCK ||
        (uintptr_t)item.block < PEEK(region->low) ||
        item.size > excess(PEEK(region->high), (uintptr_t)item.block) ||
        !ledger_is_live(item.block))
        return pass_to_libc(item.block);
    if (item.size >= LEAST_MAPPED && item.size < PEEK(ledger_trim_threshold) && !is_witness(item))
        return pass_to_libc(item.block);
    if (item.size >= max_size(LEAST_MAPPED, PEEK(ledger_trim_threshold)) && PEEK(ledger_purges)) {
        size_t gone = purge_block(item);
        region_count_resident(region, excess(PEEK(region->counts.touched), gone),
                              PEEK(region->counts.pinned));
    }
    sgipool_set_next(item.block, seal_secret, NULL, LEAST_BLOCK);
    void *held = PEEK(region->held);
    while ((uintptr_t)held < (uintptr_t)item.block &&
           !__atomic_compare_exchange_n(&region->held, &held, item.block, true, __ATOMIC_ACQ_REL,
                                        __ATOMIC_RELAXED))
        continue;
    free_held((uintptr_t)held < (uintptr_t)item.block ? held : item.block);
}

void ledger_release(struct ledger_batch *batch, void *block)
{
    struct item item = describe(block);
    struct region *region = retire(batch, item);
    if (UNLIKELY(!region))
        libc.free(block);
    else if ((uintptr_t)block > (uintptr_t)PEEK(region->held) && PEEK(ledger_may_hold))
        hold(region, item);
    else
        pass_to_libc(block);
}

/* A survey may be about to read a witness's header, so libc must not move one and then shrink the
 * heap. */
void *ledger_resize(struct ledger_batch *batch, void *old, size_t size)
{
    struct item item = describe(old);
    if (is_witness(item) && size > item.size - HEADER_SIZE) {
        void *block = ledger_obtain(batch, size, CALL_MALLOC, BLOCK_STEP);
        if (block) {
            memcpy(block, old, ledger_usable_size(old, "double free"));
            ledger_release(batch, old);
        }
        return block;
    }
    retire(batch, item);
    void *block = libc.realloc(old, size);
    count(batch, block ? describe(block) : item, true);
    return block;
}

size_t ledger_size(void *block)
{
    return describe(block).size;
}

size_t ledger_usable_size(void *block, const char *fault_if_free)
{
    if (describe(block).is_in_heap && seal_shows_free(block))
        output_fault(fault_if_free, block);
    return libc.malloc_usable_size(block);
}

ptrdiff_t ledger_pending(const struct ledger_batch *batch)
{
    ptrdiff_t bytes = 0;
    for (size_t i = 0; i < COUNT_OF(batch->entries); i++)
        bytes += PEEK(batch->entries[i].bytes);
    return bytes;
}

size_t ledger_live_with(ptrdiff_t pending)
{
    return not_negative(PEEK(region_totals.live) + PEEK(ledger_elsewhere) + (size_t)pending);
}

size_t ledger_live(void)
{
    return ledger_live_with(0);
}

size_t ledger_idle(void)
{
    return excess(PEEK(region_totals.touched), not_negative(PEEK(region_totals.live)));
}
