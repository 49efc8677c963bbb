#include "pool/range.h"

#include "base/lock.h"

enum {
    GROWTH_NEED = 1,       /* chunks; growth asks for twice this ... */
    GROWTH_DIVISOR = 16,   /* ... plus this share of the heap, as in SGI's allocator */
    FAULTING_DIVISOR = 64, /* huge pages on their way may add this share of the heap */
    MAX_HOLES = 4096,      /* each costs a mapping, of 65,530 that a process may have */
    REFUSAL_PAUSE = 256,   /* attempts that fail at once before the system is asked again */
    MAX_COLLISIONS = 64,   /* in one attempt to grow */
};

struct sgipool_range range CACHE_ALIGNED;
struct range_figures range_figures CACHE_ALIGNED;

/* All under the lock, as is every change to or from a tag below TAG_EMPTY. */
static struct {
    struct lock lock;
    struct {
        size_t count, lowest; /* no chunk below lowest has the tag */
    } held[TAG_EMPTY];
    size_t taken;    /* chunks that shards have */
    size_t faulting; /* huge pages that the kernel is clearing */
    unsigned paused;
    size_t tags_mapped, records_mapped;
} state CACHE_ALIGNED;

/* A bit for each place where a huge page may still be whole. */
static uint64_t huge_pages[MAX_CHUNKS / HUGE_PAGE_CHUNKS / 64] BULKY;

/* The second eighth of the address space is far from the program, its heap and its libraries. */
void range_start(void)
{
#ifdef RANGE_WINDOW /* ThreadSanitizer leaves programs only a few windows */
    uintptr_t window = RANGE_WINDOW;
#else
    uintptr_t stack = (uintptr_t)__builtin_frame_address(0);
    uintptr_t window = (uintptr_t)1 << (61 - __builtin_clzl(stack));
#endif
    range.base = round_up(window + os_random('r') % window, HUGE_PAGE_SIZE);
}

void range_set_tags(const void *start, size_t size, size_t tag)
{
    uint8_t *tags = range_tags() + (((uintptr_t)start - range.base) >> SGIPOOL_TAG_SHIFT);
    for (size_t i = 0; i < size >> SGIPOOL_TAG_SHIFT; i++)
        POKE(tags[i], (uint8_t)tag);
}

/* Every chunk in the span must have the same tag. */
static void retag(size_t first, size_t count, enum tag to)
{
    enum tag from = range_chunk_tag(first);
    *(from < TAG_EMPTY ? &state.held[from].count : &state.taken) -= count;
    *(to < TAG_EMPTY ? &state.held[to].count : &state.taken) += count;
    if (to < TAG_EMPTY)
        state.held[to].lowest = min_size(state.held[to].lowest, first);
    range_set_tags(range_address(first), count * CHUNK_SIZE, to);
}

/* Taking the lowest chunk keeps the heap dense. One must exist. */
static size_t lowest(enum tag tag)
{
    size_t index = state.held[tag].lowest;
    while (range_chunk_tag(index) != tag)
        index++;
    return state.held[tag].lowest = index;
}

static size_t span_of(size_t first, enum tag tag, size_t most)
{
    size_t end = first, stop = min_size(first + most, range_chunk_count());
    while (end < stop && range_chunk_tag(end) == tag)
        end++;
    return end - first;
}

static bool map_up_to(char *start, size_t *mapped, size_t wanted)
{
    wanted = round_up(wanted, os_page_size);
    if (wanted > *mapped && os_map_at(start + *mapped, wanted - *mapped) != OS_MAPPED)
        return false;
    *mapped = max_size(*mapped, wanted);
    return true;
}

/* Adds unmapped chunks to the end of the range. */
static bool extend(size_t count)
{
    size_t first = range_chunk_count(), end = first + count;
    size_t groups = round_up(end, GROUP_CHUNKS) / GROUP_CHUNKS;
    if (end > MAX_CHUNKS ||
        !map_up_to((char *)range_tags(), &state.tags_mapped, end * CHUNK_TAGS) ||
        !map_up_to(range_record(0), &state.records_mapped, groups * GROUP_SIZE))
        return false;
    state.held[TAG_FOREIGN].count += count;
    retag(first, count, TAG_UNMAPPED);
    /* Pairs with range_chunk_count. free's load may be relaxed: it reads only the table, whose
     * pages the kernel has already made visible to every core. */
    __atomic_store_n(&range.tags, end * CHUNK_TAGS, __ATOMIC_RELEASE);
    return true;
}

static bool grow(void)
{
    if (state.paused) {
        state.paused--;
        return false;
    }
    size_t step = 2 * GROWTH_NEED + state.taken / GROWTH_DIVISOR;
    size_t from = state.held[TAG_UNMAPPED].count ? lowest(TAG_UNMAPPED) : range_chunk_count();
    if (state.taken * CHUNK_SIZE >= HUGE_PAGES_FROM / 2)
        step = round_up(from + step, HUGE_PAGE_CHUNKS) - from;
    for (unsigned collisions = 0; step && collisions < MAX_COLLISIONS;) {
        if (!state.held[TAG_UNMAPPED].count && !extend(step)) {
            step /= 2;
            continue;
        }
        size_t first = lowest(TAG_UNMAPPED), count = span_of(first, TAG_UNMAPPED, step);
        switch (os_map_at(range_address(first), count * CHUNK_SIZE)) {
        case OS_MAPPED:
            retag(first, count, TAG_CLEAN);
            ATOMIC_ADD(range_figures.mapped, count * CHUNK_SIZE);
            return true;
        case OS_OCCUPIED: /* another mapping lies in the way: step over it */
            retag(first, count, TAG_FOREIGN);
            collisions++;
            break;
        case OS_REFUSED:
            step = count / 2;
            break;
        }
    }
    state.paused = REFUSAL_PAUSE;
    POKE(range_figures.was_refused, true);
    return false;
}

/* Many threads with a few blocks each have many chunks but little resident: that is not dense. */
static bool deserves_huge_page(size_t first)
{
    size_t resident = PEEK(range_figures.resident);
    return resident >= HUGE_PAGES_FROM && resident >= state.taken * CHUNK_SIZE / 4 * 3 &&
           first % HUGE_PAGE_CHUNKS == 0 &&
           span_of(first, TAG_CLEAN, HUGE_PAGE_CHUNKS) == HUGE_PAGE_CHUNKS;
}

/* Keeps the first chunk and leaves the others spare. Threads that come meanwhile each take a page
 * of their own, so the lock is opened only while those would add little to the heap. */
static void take_huge_page(size_t first)
{
    retag(first, HUGE_PAGE_CHUNKS, TAG_EMPTY);
    range_note_resident(HUGE_PAGE_SIZE);
    size_t page = first / HUGE_PAGE_CHUNKS;
    __atomic_fetch_or(&huge_pages[page / 64], 1UL << page % 64, __ATOMIC_RELAXED);
    bool open = ++state.faulting * HUGE_PAGE_CHUNKS * FAULTING_DIVISOR <= state.taken;
    if (open)
        lock_release(&state.lock);
    os_prefault_huge(range_address(first), HUGE_PAGE_SIZE);
    if (open)
        lock_acquire(&state.lock);
    state.faulting--;
    retag(first + 1, HUGE_PAGE_CHUNKS - 1, TAG_SPARE);
}

bool range_take(bool may_be_huge, size_t *index, bool *resident)
{
    lock_acquire(&state.lock);
    *resident = state.held[TAG_SPARE].count;
    bool found = *resident || state.held[TAG_CLEAN].count || grow();
    if (found) {
        *index = lowest(*resident ? TAG_SPARE : TAG_CLEAN);
        if (may_be_huge && !*resident && deserves_huge_page(*index)) {
            take_huge_page(*index);
            *resident = true;
        } else {
            retag(*index, 1, TAG_EMPTY);
        }
    }
    lock_release(&state.lock);
    return found;
}

void range_note_resident(size_t bytes)
{
    RAISE(range_figures.peak, ATOMIC_ADD(range_figures.resident, bytes));
}

/* The span lies within the place of one huge page. Locked pages stay, and then the result is
 * false; nothing relies on a purged page being zero. */
bool range_purge(void *start, size_t size, size_t resident)
{
    size_t page = range_index_of(start) / HUGE_PAGE_CHUNKS;
    uint64_t bit = 1UL << page % 64;
    if (__atomic_fetch_and(&huge_pages[page / 64], ~bit, __ATOMIC_RELAXED) & bit &&
        size < HUGE_PAGE_SIZE)
        os_split_huge(start, os_page_size);
    ATOMIC_ADD(range_figures.resident, -resident);
    ATOMIC_ADD(range_figures.given_back, resident);
    return os_purge_heap(start, size);
}

/* The tag changes first: once unmapped, these addresses may hold a block of libc's. */
static void unmap(size_t first, size_t count)
{
    retag(first, count, TAG_UNMAPPED);
    if (os_unmap_heap(range_address(first), count * CHUNK_SIZE))
        ATOMIC_ADD(range_figures.mapped, -(count * CHUNK_SIZE));
    else
        retag(first, count, TAG_CLEAN);
}

static size_t count_holes(void)
{
    size_t holes = 0;
    for (size_t index = 1; index < range_chunk_count(); index++)
        holes +=
            range_chunk_tag(index) == TAG_UNMAPPED && range_chunk_tag(index - 1) != TAG_UNMAPPED;
    return holes;
}

static void purge_spares(void)
{
    while (state.held[TAG_SPARE].count) {
        size_t first = lowest(TAG_SPARE), count = span_of(first, TAG_SPARE, HUGE_PAGE_CHUNKS);
        range_purge(range_address(first), count * CHUNK_SIZE, count * CHUNK_SIZE);
        retag(first, count, TAG_CLEAN);
    }
}

/* Only unmapping gives locked pages back. */
void range_put(size_t first, size_t count, size_t resident)
{
    bool purged = range_purge(range_address(first), count * CHUNK_SIZE, resident);
    lock_acquire(&state.lock);
    retag(first, count, TAG_CLEAN);
    if (!purged && count_holes() < MAX_HOLES)
        unmap(first, count);
    if (PEEK(range_figures.resident) < HUGE_PAGES_FROM)
        purge_spares();
    lock_release(&state.lock);
}

/* Returns the count of holes afterwards, at most. */
static size_t unmap_spans(size_t least, size_t holes)
{
    for (size_t first = 0, count; first < range_chunk_count() && holes < MAX_HOLES;
         first += count + 1) {
        count = span_of(first, TAG_CLEAN, MAX_CHUNKS);
        if (count >= least) {
            unmap(first, count);
            holes++;
        }
    }
    return holes;
}

void range_trim(void)
{
    lock_acquire(&state.lock);
    state.paused = 0;
    purge_spares();
    if (state.held[TAG_CLEAN].count)
        unmap_spans(1, unmap_spans(HUGE_PAGE_CHUNKS, count_holes()));
    lock_release(&state.lock);
}
