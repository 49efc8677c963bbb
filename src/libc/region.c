#include "libc/region.h"

#include "base/os.h"

struct region_totals region_totals CACHE_ALIGNED;

/* The release that publishes a record pairs with the acquires that read these. */
static struct region *buckets[64];

/* While the totals may lag behind the parts, for a signal handler that forks. */
static THREAD_LOCAL bool is_counting;

static void note_counting(bool value)
{
    __atomic_signal_fence(__ATOMIC_SEQ_CST);
    POKE(is_counting, value);
    __atomic_signal_fence(__ATOMIC_SEQ_CST);
}

struct region *region_after(const struct region *region)
{
    struct region *next = region ? region->next_in_bucket : NULL;
    size_t bucket = region ? region->key % COUNT_OF(buckets) + 1 : 0;
    for (; !next && bucket < COUNT_OF(buckets); bucket++)
        next = __atomic_load_n(&buckets[bucket], __ATOMIC_ACQUIRE);
    return next;
}

static struct region *search(struct region *region, uintptr_t key)
{
    while (region && region->key != key)
        region = region->next_in_bucket;
    return region;
}

struct region *region_find(uintptr_t key)
{
    struct region **bucket = &buckets[key % COUNT_OF(buckets)];
    struct region *first = __atomic_load_n(bucket, __ATOMIC_ACQUIRE), *found = search(first, key);
    struct region *made = found ? NULL : os_map(sizeof *made);
    if (!made)
        return found;
    made->key = key;
    made->low = UINTPTR_MAX;
    do {
        if ((found = search(first, key))) {
            os_unmap(made, sizeof *made);
            return found;
        }
        made->next_in_bucket = first;
    } while (!__atomic_compare_exchange_n(bucket, &first, made, false, __ATOMIC_ACQ_REL,
                                          __ATOMIC_ACQUIRE));
    return made;
}

/* Whatever the races, a total stays the sum of its parts. */
static void set_part(size_t *part, size_t *total, size_t value)
{
    if (PEEK(*part) != value)
        ATOMIC_ADD(*total, value - __atomic_exchange_n(part, value, __ATOMIC_RELAXED));
}

#define SET_COUNT(region, name, value)                                                             \
    set_part(&(region)->counts.name, &region_totals.counts.name, value)

/* Returns how far the heap has grown past its bounds, as it does when no hole takes a block. */
static size_t widen(struct region *region, uintptr_t sample)
{
    uintptr_t high = PEEK(region->high);
    if (!sample)
        return 0;
    if (sample < PEEK(region->low))
        POKE(region->low, sample);
    RAISE(region->high, sample);
    return high ? excess(sample, high) : 0;
}

/* Each block that outlived a trim takes its share of the pinned pages along. */
static size_t unpin(struct region *region, size_t blocks)
{
    size_t pins = PEEK(region->pins);
    if (blocks >= pins)
        return 0;
    POKE(region->pins, blocks);
    return PEEK(region->counts.pinned) * (pins - blocks) / pins;
}

size_t region_count(struct region *region, struct region_change change, uintptr_t sample)
{
    note_counting(true);
    ATOMIC_ADD(region_totals.counts.live, (size_t)change.bytes);
    size_t live = not_negative(ATOMIC_ADD(region->counts.live, (size_t)change.bytes));
    size_t blocks = not_negative(ATOMIC_ADD(region->blocks, (size_t)change.blocks));
    size_t holes = min_size(PEEK(region->holes) + change.holes, blocks);
    POKE(region->holes, holes);

    size_t touched = PEEK(region->counts.touched), wider = widen(region, sample);
    size_t span = excess(PEEK(region->high), PEEK(region->low));
    wider = min_size(wider, excess(span, touched));
    size_t grown = max_size(wider, excess(live, touched)), unpinned = unpin(region, blocks);
    size_t pinned = excess(PEEK(region->counts.pinned), unpinned + grown - wider);
    touched += grown + unpinned;
    SET_COUNT(region, touched, touched);
    SET_COUNT(region, pinned, pinned);
    SET_COUNT(region, visits, min_size(holes, (max_size(span, touched) - live) / os_page_size));
    note_counting(false);
    if (grown)
        ATOMIC_ADD(region_totals.grown, grown);
    return grown;
}

/* A hole keeps the parts of pages at its two ends, which make one page on average. */
void region_note_trim(void)
{
    note_counting(true);
    EACH_REGION(region) {
        size_t idle = region_idle(&region->counts), unused = idle + PEEK(region->counts.pinned);
        size_t pinned = min_size(unused, PEEK(region->holes) * os_page_size);
        SET_COUNT(region, touched, not_negative(PEEK(region->counts.live)));
        SET_COUNT(region, pinned, pinned);
        POKE(region->pins, not_negative(PEEK(region->blocks)));
        POKE(region->faulted, 0);
        ATOMIC_ADD(region_totals.trimmed, idle);
        ATOMIC_ADD(region_totals.given_back, unused - pinned);
    }
    note_counting(false);
}

size_t region_faulted_ahead(void)
{
    size_t bytes = 0;
    EACH_REGION(region)
        bytes += excess(PEEK(region->faulted), PEEK(region->high));
    return bytes;
}

void region_after_fork_in_child(void)
{
    if (is_counting)
        return;
    struct region_counts sum = {0};
    EACH_REGION(region) {
        sum.live += PEEK(region->counts.live);
        sum.touched += PEEK(region->counts.touched);
        sum.pinned += PEEK(region->counts.pinned);
        sum.visits += PEEK(region->counts.visits);
    }
    POKE(region_totals.counts.live, sum.live);
    POKE(region_totals.counts.touched, sum.touched);
    POKE(region_totals.counts.pinned, sum.pinned);
    POKE(region_totals.counts.visits, sum.visits);
}
