#include "libc/ledger.h"

#include "base/os.h"
#include "glibc/thresholds.h"
#include "glibc/tops.h"
#include "libc/clear.h"
#include "misuse/fault.h"

#define BATCH_BYTES (256 * KIB)
#define PRECISE_BATCH_BYTES (64 * KIB)

enum {
    ELSEWHERE = 1, /* the key of blocks that are in no region */
    WHOLE_HEAP,    /* and of all the blocks of a libc whose heaps we do not know */
    BATCH_FREES = 512,
};

bool ledger_perturbs, ledger_is_cramped;
struct ledger_elsewhere ledger_elsewhere CACHE_ALIGNED;
static size_t batch_bytes = PRECISE_BATCH_BYTES;

void ledger_start(char *const *environment, bool is_precise)
{
    thresholds_start(environment);
    POKE(batch_bytes, is_precise ? PRECISE_BATCH_BYTES : BATCH_BYTES);
    if (libc_tunable(environment, "perturb", "MALLOC_PERTURB_"))
        POKE(ledger_perturbs, true);
}

/* A block as the ledger sees it. */
struct item {
    char *block;
    size_t size;
    uint32_t key;
};

ALWAYS_INLINE struct item describe(void *block)
{
    if (ledger_has_header(block))
        return (struct item){block, header_size(block), region_key(block)};
    size_t size = libc.kind >= LIBC_SIZED ? libc.malloc_usable_size(block) + HEADER_SIZE : 0;
    return (struct item){block, size,
                         libc.kind == LIBC_OWN && size < LEAST_MAPPED ? WHOLE_HEAP : ELSEWHERE};
}

ALWAYS_INLINE bool has_header(struct item item)
{
    return LIKELY(item.key > WHOLE_HEAP);
}

/* Returns how much the region has grown. */
static NOINLINE size_t settle(struct ledger_batch *batch, struct ledger_entry *entry,
                              uintptr_t sample)
{
    struct region_change change = entry->change;
    if (!change.bytes && !change.blocks && !change.holes)
        return 0;
    struct region *region = entry->key == ELSEWHERE ? NULL : region_find(entry->key);
    POKE(entry->change.bytes, 0);
    entry->change.blocks = 0;
    entry->change.holes = 0;
    batch->has_news = true;
    if (region)
        return region_count(region, change, sample);
    ATOMIC_ADD(ledger_elsewhere.live, (size_t)change.bytes);
    if (change.bytes > 0)
        ATOMIC_ADD(ledger_elsewhere.grown, (size_t)change.bytes);
    return 0;
}

/* Returns the entry if it is now due to be settled. */
ALWAYS_INLINE struct ledger_entry *add(struct ledger_batch *batch, uint32_t key,
                                       struct region_change change)
{
    struct ledger_entry *entry = &batch->entries[key % COUNT_OF(batch->entries)];
    if (UNLIKELY(entry->key != key)) {
        settle(batch, entry, 0);
        entry->key = key;
    }
    size_t bytes = (size_t)(entry->change.bytes + change.bytes), most = PEEK(batch_bytes);
    POKE(entry->change.bytes, (ptrdiff_t)bytes);
    entry->change.blocks += change.blocks;
    entry->change.holes += change.holes;
    bool has_many_frees = change.blocks < 0 && (entry->change.holes >= BATCH_FREES ||
                                                entry->change.blocks <= -BATCH_FREES);
    return UNLIKELY(bytes + most >= 2 * most || has_many_frees) ? entry : NULL;
}

static NOINLINE void settle_request(struct ledger_batch *batch, struct ledger_entry *entry,
                                    struct item item)
{
    size_t grown = settle(batch, entry, has_header(item) ? (uintptr_t)item.block + item.size : 0);
    if (!has_header(item))
        return;
    batch->home = region_find(item.key);
    batch->has_freed &= !grown;
    batch->is_at_frontier = grown && huge_note_growth(&batch->huge, item.block, grown);
    batch->huge.spanned = 0;
}

/* counted is what the block had in the count already. */
ALWAYS_INLINE void count_request(struct ledger_batch *batch, struct item item, size_t counted)
{
    if (UNLIKELY(item.size > 4 * KIB) && has_header(item))
        batch->huge.spanned += excess(item.size, max_size(counted, os_page_size));
    struct ledger_entry *entry =
        add(batch, item.key, (struct region_change){(ptrdiff_t)(item.size - counted), !counted, 0});
    if (entry)
        settle_request(batch, entry, item);
}

void ledger_flush(struct ledger_batch *batch)
{
    for (size_t i = 0; i < COUNT_OF(batch->entries); i++)
        settle(batch, &batch->entries[i], 0);
}

ALWAYS_INLINE void *ask(size_t size, enum call call, size_t alignment)
{
    return INSIDE_LIBC(call == CALL_CALLOC          ? libc.calloc(1, size)
                       : call == CALL_MEMALIGN      ? libc.memalign(alignment, size)
                       : call == CALL_ALIGNED_ALLOC ? libc.aligned_alloc(alignment, size)
                                                    : libc.malloc(size));
}

/* glibc's calloc would make every idle page that it reuses resident. If malloc finds none to reuse,
 * mapping the block again is far quicker than reading it. */
void *ledger_obtain(struct ledger_batch *batch, size_t size, enum call call, size_t alignment)
{
    bool clears = UNLIKELY(size >= LEAST_MAPPED) && call == CALL_CALLOC && batch->home &&
                  (size <= region_idle(&batch->home->counts) ||
                   (batch->has_freed && thresholds_would_reuse(size)));
    void *block = ask(size, clears ? CALL_MALLOC : call, alignment);
    if (clears && block && !ledger_has_header(block)) {
        libc_free(block);
        block = ask(size, call, alignment);
        clears = false;
    }
    if (UNLIKELY(!block))
        return NULL;
    struct item item = describe(block);
    if (has_header(item))
        header_unmark_freed(block);
    if (clears)
        clear_block(block, ledger_usable(block));
    count_request(batch, item, 0);
    return block;
}

static NOINLINE void release_elsewhere(struct ledger_batch *batch, struct item item)
{
    struct ledger_entry *entry =
        add(batch, item.key, (struct region_change){-(ptrdiff_t)item.size, -1, 1});
    if (entry)
        settle(batch, entry, 0);
    libc_free(item.block);
    if (item.key == ELSEWHERE && libc.kind >= LIBC_OWN && item.size <= GREATEST_REUSED) {
        ATOMIC_ADD(ledger_elsewhere.unmapped, item.size);
        thresholds_note_unmapped(item.size);
    }
}

/* A pointer that is not plainly a live block's goes to glibc, which aborts or frees it. */
static NOINLINE void settle_release(struct ledger_batch *batch, struct ledger_entry *entry,
                                    struct item item)
{
    batch->has_freed = true;
    struct region *region = region_find(item.key);
    settle(batch, entry, 0);
    if (region && header_is_live(item.block) && libc_depth == 0)
        tops_free(region, item.block);
    else
        libc_free(item.block);
}

ALWAYS_INLINE void refuse_if_free(struct item item)
{
    bool may_be_kept = has_header(item) || (libc.kind == LIBC_OWN && item.size >= LEAST_BLOCK);
    if (may_be_kept && UNLIKELY(seal_shows_free(item.block)))
        fault_abort("double free", item.block);
}

/* A block makes no new hole if there is one below it, or if it lies below the last one freed. */
void ledger_release(struct ledger_batch *batch, void *block)
{
    struct item item = describe(block);
    if (!has_header(item))
        return release_elsewhere(batch, item);
    refuse_if_free(item);
    bool makes_hole =
        header_word(block) & LOWER_IN_USE & (item.block + item.size != batch->last_freed);
    batch->last_freed = block;
    struct ledger_entry *entry =
        add(batch, item.key, (struct region_change){-(ptrdiff_t)item.size, -1, makes_hole});
    if (entry)
        return settle_release(batch, entry, item);
    header_mark_freed(block);
    libc_free(block);
}

void *ledger_resize(struct ledger_batch *batch, void *old, size_t size)
{
    struct item before = describe(old);
    refuse_if_free(before);
    void *block = INSIDE_LIBC(libc.realloc(old, size));
    if (UNLIKELY(!block))
        return NULL;
    struct item item = describe(block);
    bool has_left = item.key != before.key;
    struct region_change change = {-(ptrdiff_t)before.size, -1, 1};
    struct ledger_entry *entry = has_left ? add(batch, before.key, change) : NULL;
    if (entry)
        settle(batch, entry, 0);
    count_request(batch, item, has_left ? 0 : before.size);
    return block;
}

bool ledger_trim(size_t pad)
{
    region_note_trim();
    tops_shorten();
    return INSIDE_LIBC(libc.malloc_trim(pad));
}

size_t ledger_size(void *block)
{
    return describe(block).size;
}

ptrdiff_t ledger_pending(const struct ledger_batch *batch)
{
    ptrdiff_t bytes = 0;
    for (size_t i = 0; i < COUNT_OF(batch->entries); i++)
        bytes += PEEK(batch->entries[i].change.bytes);
    return bytes;
}

size_t ledger_live_with(ptrdiff_t pending)
{
    return not_negative(PEEK(region_totals.counts.live) + PEEK(ledger_elsewhere.live) +
                        (size_t)pending);
}

size_t ledger_live(void)
{
    return ledger_live_with(0);
}
