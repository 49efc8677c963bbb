#include "libc/ledger.h"

#include "base/os.h"
#include "libc/witness.h"
#include "misuse/fault.h"

#include <string.h>

#define BATCH_BYTES (64 * KIB)

enum {
    ELSEWHERE = 1, /* the key of blocks that are in no region */
    BATCH_FREES = 1024,
    /* A request that gets past glibc's thread cache sorts up to 10,000 holes. */
    SORTED_BY_LARGE = 10000,
    SORTED_BY_SMALL = 16,
};

bool ledger_perturbs;
size_t ledger_elsewhere CACHE_ALIGNED;

void ledger_start(char *const *environment)
{
    /* With glibc.malloc.hugetlb at 2 or more, several heaps share a region and none can be purged.
     */
    const char *pages = libc_tunable(environment, "hugetlb", NULL);
    POKE(top_may_hold, !pages || *pages == '0' || *pages == '1');
    if (libc_tunable(environment, "perturb", "MALLOC_PERTURB_"))
        POKE(ledger_perturbs, true);
}

static NOINLINE void settle(struct ledger_entry *entry)
{
    struct region *region = entry->region;
    size_t bytes = (size_t)entry->bytes;
    POKE(entry->bytes, 0);
    if (region) {
        region_count(region, bytes);
        size_t *unsorted = &PEEK(region->arena)->unsorted;
        POKE(*unsorted, not_negative(PEEK(*unsorted) + (size_t)entry->unsorted));
    } else if (bytes) {
        ATOMIC_ADD(ledger_elsewhere, bytes);
    }
    entry->unsorted = 0;
}

static NOINLINE void switch_entry(struct ledger_entry *entry, uint32_t key, const void *block)
{
    settle(entry);
    entry->region = key == ELSEWHERE ? NULL : region_of(block, PEEK(top_may_hold));
    entry->key = entry->region ? key : ELSEWHERE;
}

ALWAYS_INLINE void *libc_ask(size_t size, enum call call, size_t alignment)
{
    return call == CALL_CALLOC          ? libc.calloc(1, size)
           : call == CALL_MEMALIGN      ? libc.memalign(alignment, size)
           : call == CALL_ALIGNED_ALLOC ? libc.aligned_alloc(alignment, size)
                                        : libc.malloc(size);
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

ALWAYS_INLINE struct ledger_entry *entry_for(struct ledger_batch *batch, struct item item)
{
    uint32_t key = item.is_in_heap ? region_key(item.block) : ELSEWHERE;
    struct ledger_entry *entry = &batch->entries[key % COUNT_OF(batch->entries)];
    if (UNLIKELY(entry->key != key)) {
        switch_entry(entry, key, item.block);
        batch->has_news = true;
    }
    return entry;
}

ALWAYS_INLINE void add(struct ledger_batch *batch, struct ledger_entry *entry, size_t bytes,
                       int32_t unsorted)
{
    bytes += (size_t)entry->bytes;
    POKE(entry->bytes, (ptrdiff_t)bytes);
    entry->unsorted += unsorted;
    if (UNLIKELY(bytes + BATCH_BYTES >= 2 * BATCH_BYTES ||
                 (unsorted > 0 ? entry->unsorted > BATCH_FREES
                               : entry->unsorted < -BATCH_FREES * SORTED_BY_LARGE))) {
        settle(entry);
        batch->has_news = true;
    }
}

/* counted is what the block had in the count already. */
ALWAYS_INLINE void count_live(struct ledger_batch *batch, struct item item, size_t counted)
{
    struct ledger_entry *entry = entry_for(batch, item);
    struct region *region = entry->region;
    if (LIKELY(region)) {
        uintptr_t start = (uintptr_t)item.block;
        struct heap_top *top = PEEK(region->top);
        if (UNLIKELY(start < PEEK(region->low)))
            POKE(region->low, start);
        RAISE(top->highest, start);
        if (UNLIKELY((uintptr_t)PEEK(top->held) - 1 < start))
            top_let_go(region, start + item.size > PEEK(region->high) ? item.size : 0);
        RAISE(region->high, start + item.size);
        if (witness_is(item.block))
            witness_add(region, item.block);
    }
    add(batch, entry, item.size - counted,
        counted                       ? 0
        : item.size > GREATEST_CACHED ? -SORTED_BY_LARGE
                                      : -SORTED_BY_SMALL);
}

/* Before libc frees or moves a block. Returns whether it is the highest that we know of. */
ALWAYS_INLINE bool take_leave(struct region *region, const char *block)
{
    struct heap_top *top = PEEK(region->top);
    const char *held = PEEK(top->held);
    if (UNLIKELY(block == held || seal_shows_free(block)))
        fault_abort("double free", block);
    if ((uintptr_t)block < PEEK(top->highest))
        return false;
    POKE(top->highest, 0);
    return (uintptr_t)block > (uintptr_t)held;
}

void ledger_flush(struct ledger_batch *batch)
{
    for (size_t i = 0; i < COUNT_OF(batch->entries); i++)
        if (batch->entries[i].key)
            settle(&batch->entries[i]);
}

/* A part of a large block that holds only zeroes may never have been touched, and should stay so.
 */
void *ledger_clear(void *block, size_t size)
{
    char *at = block, *end = at + size;
    while (size >= LEAST_MAPPED && at < end) {
        char *page = (char *)round_up((uintptr_t)at, os_page_size);
        char *stop =
            page + min_size(LEAST_MAPPED, excess((uintptr_t)end, (uintptr_t)page) & -os_page_size);
        if (stop == page)
            break;
        bool is_blank = !*page && memcmp(page, page + 1, os_page_size - 1) == 0;
        memset(at, 0,
               (size_t)((is_blank && os_purge(page, (size_t)(stop - page)) ? page : stop) - at));
        at = stop;
    }
    memset(at, 0, (size_t)(end - at));
    return block;
}

static NOINLINE void *obtain_large(struct ledger_batch *batch, size_t size, enum call call,
                                   size_t alignment)
{
    bool is_usual = alignment && !(alignment & (alignment - 1));
    void *block = batch->held_in && is_usual ? top_take(batch->held_in, size, alignment) : NULL;
    if (call != CALL_CALLOC || !PEEK(top_may_hold) || PEEK(ledger_perturbs))
        return block && call == CALL_CALLOC ? memset(block, 0, size) : block ?: libc_ask(size, call, alignment);
    block = block ?: libc.malloc(size);
    return block && !(header_word(block) & MAPPED_ALONE) ? ledger_clear(block, size) : block;
}

void *ledger_obtain(struct ledger_batch *batch, size_t size, enum call call, size_t alignment)
{
    void *block = UNLIKELY(size >= LEAST_MAPPED) && libc.kind == LIBC_GLIBC
                      ? obtain_large(batch, size, call, alignment)
                      : libc_ask(size, call, alignment);
    if (UNLIKELY(!block))
        return NULL;
    struct item item = describe(block);
    if (item.is_in_heap && item.size <= GREATEST_CACHED)
        header_set_freed(block, false);
    count_live(batch, item, 0);
    return block;
}

void ledger_release(struct ledger_batch *batch, void *block)
{
    struct item item = describe(block);
    struct ledger_entry *entry = entry_for(batch, item);
    struct region *region = entry->region;
    add(batch, entry, -item.size, 1);
    if (UNLIKELY(!region))
        return libc.free(block);
    bool is_highest = take_leave(region, block);
    if (witness_is(block) && !witness_remove(region, block))
        return witness_free_later(block);
    if (LIKELY(!is_highest))
        return top_pass_to_libc(block);
    if (item.size >= LEAST_MAPPED)
        batch->held_in = region;
    top_hold(region, block);
}

static NOINLINE void *copy(struct ledger_batch *batch, struct item old, size_t size)
{
    void *block = ledger_obtain(batch, size, CALL_MALLOC, BLOCK_STEP);
    if (!block) {
        count_live(batch, old, old.size);
        return NULL;
    }
    memcpy(block, old.block, min_size(size, old.size - HEADER_SIZE));
    ledger_release(batch, old.block);
    return block;
}

void *ledger_resize(struct ledger_batch *batch, void *old, size_t size)
{
    struct item item = describe(old);
    struct ledger_entry *entry = entry_for(batch, item);
    if (entry->region) {
        take_leave(entry->region, old);
        if (witness_is(old) && !witness_remove(entry->region, old) &&
            size > item.size - HEADER_SIZE)
            return copy(batch, item, size);
    }
    void *block = libc.realloc(old, size);
    if (block && block != old)
        add(batch, entry, -item.size, 1);
    count_live(batch, block ? describe(block) : item, !block || block == old ? item.size : 0);
    return block;
}

size_t ledger_size(void *block)
{
    return describe(block).size;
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
