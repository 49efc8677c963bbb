#include "libc/trim.h"

#include "base/os.h"
#include "libc/header.h"

/* What a hole costs malloc_trim: a cache miss if it is unsorted, a system call if it has a page. */
enum { VISIT_NS = 130, PURGE_NS = 500 };
enum { LINKS_SIZE = 48 }; /* glibc keeps the start of a hole */
enum { SORTING_CALLS = 4 };

static size_t in_use(const struct heap_counts *counts)
{
    return not_negative(PEEK(counts->live)) + PEEK(counts->pinned);
}

size_t trim_idle(void)
{
    return excess(PEEK(region_totals.touched), in_use(&region_totals));
}

size_t trim_unused(void)
{
    size_t unused = 0;
    for (struct region *region = region_newest(); region; region = region->older)
        unused += excess(PEEK(region->counts.touched),
                         max_size(peak_read(&region->peak), in_use(&region->counts)));
    return unused;
}

void trim_advance(uint64_t ticks)
{
    for (struct region *region = region_newest(); region; region = region->older)
        peak_advance(&region->peak, ticks, not_negative(PEEK(region->counts.live)));
}

/* Of another allocator we know nothing. */
bool trim_has_news(void)
{
    bool has_news = libc.kind != LIBC_GLIBC || !ledger_may_hold;
    for (struct region *region = region_newest(); region; region = region->older)
        has_news |= PEEK(region->held) != NULL;
    return has_news;
}

/* Each hole lies below one live block. A witness may be freed while we read it, and then counts
 * wrongly; but it stays mapped, because it is held or lies below a held block. */
static void survey_region(struct region *region, struct trim_survey *survey)
{
    size_t small_holes = 0, large_holes = 0, pinned = 0;
    for (size_t word = 0; word < COUNT_OF(region->witnesses); word++)
        for (uint64_t bits = __atomic_load_n(&region->witnesses[word], __ATOMIC_ACQUIRE); bits;
             bits &= bits - 1) {
            size_t place = word * 64 + (size_t)__builtin_ctzl(bits);
            char *block = region_witness(region_start(region) + place * WITNESS_SPAN);
            size_t hole = header_hole_below(block);
            uintptr_t end = (uintptr_t)block - BLOCK_STEP;
            size_t pages =
                excess(end & -os_page_size, round_up(end - hole + LINKS_SIZE, os_page_size));
            if (hole && hole <= end) {
                pinned += (hole - pages) * WITNESS_ODDS;
                *(pages ? &large_holes : &small_holes) += WITNESS_ODDS;
            }
        }
    size_t touched = PEEK(region->counts.touched);
    region_count_resident(
        region, touched,
        min_size(pinned, excess(touched, not_negative(PEEK(region->counts.live)))));
    const size_t *unsorted = PEEK(region->unsorted);
    uint64_t sorting_ns = unsorted ? min_size(small_holes, PEEK(*unsorted)) * VISIT_NS : 0;
    survey->sorting_ns += sorting_ns;
    survey->cost_ns += sorting_ns + large_holes * PURGE_NS;
}

struct trim_survey trim_survey(void)
{
    struct trim_survey survey = {0};
    for (struct region *region = region_newest(); region && ledger_may_hold; region = region->older)
        survey_region(region, &survey);
    survey.gain = trim_idle();
    return survey;
}

/* A size that no hole is likely to have exactly, at which glibc would stop sorting. */
void trim_sort(void)
{
    for (int i = 0; i < SORTING_CALLS; i++) {
        void *block = ledger_obtain(NULL, 3 * 1021 + i * 977, CALL_MALLOC, BLOCK_STEP);
        if (block)
            ledger_release(NULL, block);
    }
}

static bool is_in_main_arena(const struct region *region)
{
    const void *held = __atomic_load_n(&region->held, __ATOMIC_ACQUIRE);
    return held && !(header_word(held) & IN_THREAD_ARENA);
}

/* malloc_trim shortens the main arena's top, but leaves those of the others. */
bool trim_now(size_t pad)
{
    for (struct region *region = region_newest(); region; region = region->older) {
        region->idle_at_trim = excess(PEEK(region->counts.touched), in_use(&region->counts));
        if (is_in_main_arena(region))
            ledger_let_go(region);
    }
    bool gave = libc.malloc_trim(pad);
    for (struct region *region = region_newest(); region; region = region->older) {
        ledger_let_go(region);
        POKE(region->frontier, 0);
        size_t kept = excess(PEEK(region->counts.touched), region->idle_at_trim);
        region_count_resident(region, max_size(kept, in_use(&region->counts)),
                              PEEK(region->counts.pinned));
        if (region->idle_at_trim)
            region_split_huge_pages(region);
    }
    return gave;
}
