#include "libc/region.h"

#include "base/os.h"
#include "libc/header.h"

struct heap_counts region_totals CACHE_ALIGNED;
size_t region_given_back;
struct heap_top region_main_top CACHE_ALIGNED;
struct arena *region_growing CACHE_ALIGNED;

static struct arena arenas[256] BULKY;

/* The releases that publish a record pair with the acquires that read these. */
static struct region *buckets[64], *newest;

struct region *region_newest(void)
{
    return __atomic_load_n(&newest, __ATOMIC_ACQUIRE);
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
    made->arena = arenas;
    made->top = &region_main_top;
    do {
        if ((found = search(first, key))) {
            os_unmap(made, sizeof *made);
            return found;
        }
        made->next_in_bucket = first;
    } while (!__atomic_compare_exchange_n(bucket, &first, made, false, __ATOMIC_ACQ_REL,
                                          __ATOMIC_ACQUIRE));
    struct region *older = region_newest();
    do
        made->older = older;
    while (!__atomic_compare_exchange_n(&newest, &older, made, false, __ATOMIC_ACQ_REL,
                                        __ATOMIC_ACQUIRE));
    return made;
}

/* A thread's heap starts with its arena's address. Another arena may have had the region before. */
struct region *region_of(const void *block, bool may_read)
{
    struct region *region = region_find(region_key(block));
    if (region && may_read && header_word(block) & IN_THREAD_ARENA) {
        POKE(region->arena, &arenas[scramble(*(const uintptr_t *)region_start(region)) >> 56]);
        POKE(region->top, &region->own_top);
    }
    return region;
}

/* Whatever the races, the total stays the sum of its parts. Returns the change. */
static size_t set_part(size_t *part, size_t *total, size_t value)
{
    if (PEEK(*part) == value)
        return 0;
    size_t change = value - __atomic_exchange_n(part, value, __ATOMIC_RELAXED);
    ATOMIC_ADD(*total, change);
    return change;
}

void region_count_resident(struct region *region, size_t touched, size_t pinned)
{
    size_t fall = not_negative(-set_part(&region->counts.touched, &region_totals.touched, touched));
    set_part(&region->counts.pinned, &region_totals.pinned, pinned);
    if (fall)
        ATOMIC_ADD(region_given_back, fall);
}

/* glibc fills holes before it grows. So a region grows when live bytes pass what was touched, or
 * when blocks land beyond its bounds because no hole would take them. */
void region_count(struct region *region, size_t bytes)
{
    ATOMIC_ADD(region_totals.live, bytes);
    size_t live = not_negative(ATOMIC_ADD(region->counts.live, bytes));
    size_t span = excess(PEEK(region->high), PEEK(region->low)), wider = 0;
    if (span > PEEK(region->span_counted))
        wider = excess(span, __atomic_exchange_n(&region->span_counted, span, __ATOMIC_RELAXED));
    size_t before = PEEK(region->counts.touched), touched = max_size(before + wider, live);
    if (touched != before) {
        set_part(&region->counts.touched, &region_totals.touched, touched);
        POKE(region_growing, PEEK(region->arena));
    }
    /* Each block that is freed takes its share of the pins along. */
    size_t pinned = min_size(PEEK(region->counts.pinned), touched - live),
           freed = not_negative(-bytes);
    if (pinned && freed)
        pinned -= (size_t)((double)pinned * (double)freed / (double)(live + freed));
    set_part(&region->counts.pinned, &region_totals.pinned, pinned);
    peak_note(&region->peak, live);
}

void region_note_holes(struct region *region)
{
    __atomic_fetch_or(&region->holed_pages, PEEK(region->huge_pages), __ATOMIC_RELAXED);
}

bool region_split_one(struct region *region)
{
    uint32_t places = PEEK(region->holed_pages);
    if (places) {
        __atomic_fetch_and(&region->holed_pages, ~(places & -places), __ATOMIC_RELAXED);
        os_split_huge(region_start(region) + (size_t)__builtin_ctz(places) * HUGE_PAGE_SIZE,
                      HUGE_PAGE_SIZE);
    }
    return places;
}
