#include "libc/trim.h"

#include "base/os.h"
#include "libc/witness.h"

/* What malloc_trim pays for a small hole that is unsorted, for one with a whole page, and for a
 * huge page with such a hole in it. */
enum { VISIT_NS = 130, PURGE_NS = 600, CUT_NS = 25000 };
enum { SORTS_IN_A_STEP = 4, SPLITS_IN_A_STEP = 32 };
enum { FIRST_BLOCK_BOUND = 1024 }; /* an arena's first heap, which stays, has its state there */
enum { LINKS_SIZE = 48 };          /* glibc keeps the start of a hole */

struct holes {
    size_t small, large, pinned_bytes, live_bytes;
};

static size_t in_use(const struct heap_counts *counts)
{
    return not_negative(PEEK(counts->live)) + PEEK(counts->pinned);
}

static size_t idle_in(const struct heap_counts *counts)
{
    return excess(PEEK(counts->touched), in_use(counts));
}

size_t trim_idle(void)
{
    return idle_in(&region_totals);
}

size_t trim_stranded(void)
{
    size_t stranded = 0;
    for (struct region *region = region_newest(); region; region = region->older)
        stranded += PEEK(region->arena) == PEEK(region_growing) ? 0 : idle_in(&region->counts);
    return stranded;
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
    bool has_news = libc.kind != LIBC_GLIBC || !PEEK(top_may_hold) || PEEK(region_main_top.held);
    for (struct region *region = region_newest(); region; region = region->older)
        has_news |= idle_in(&region->counts) > 0;
    return has_news;
}

/* Each hole lies below one live block. A header that changes while we read it counts wrongly. */
static void count_hole(const char *block, void *context)
{
    struct holes *holes = context;
    size_t size = header_hole_below(block);
    uintptr_t end = (uintptr_t)block - BLOCK_STEP;
    holes->live_bytes += header_size(block) * WITNESS_ODDS;
    if (!size || size > end)
        return;
    size_t pages = excess(end & -os_page_size, round_up(end - size + LINKS_SIZE, os_page_size));
    holes->pinned_bytes += (size - pages) * WITNESS_ODDS;
    *(pages ? &holes->large : &holes->small) += WITNESS_ODDS;
}

struct trim_survey trim_survey(void)
{
    struct trim_survey survey = {0};
    for (struct region *region = region_newest(); region && PEEK(top_may_hold);
         region = region->older) {
        struct holes holes = {0};
        witness_each(region, count_hole, &holes);
        size_t touched = PEEK(region->counts.touched),
               live = not_negative(PEEK(region->counts.live));
        size_t pinned = holes.pinned_bytes;
        if (holes.live_bytes > live) /* the count shows that chance has made the sample too large */
            pinned = (size_t)((double)pinned * (double)live / (double)holes.live_bytes);
        region_count_resident(region, touched, min_size(pinned, excess(touched, live)));
        size_t cuts = min_size(holes.large, (size_t)__builtin_popcount(PEEK(region->huge_pages)));
        survey.sorting_ns += min_size(holes.small, PEEK(PEEK(region->arena)->unsorted)) * VISIT_NS;
        survey.cost_ns += holes.large * PURGE_NS + cuts * CUT_NS;
    }
    survey.cost_ns += survey.sorting_ns;
    survey.gain = trim_idle();
    return survey;
}

bool trim_split(void)
{
    size_t splits = 0;
    for (struct region *region = region_newest(); region; region = region->older)
        while (splits < SPLITS_IN_A_STEP && region_split_one(region))
            splits++;
    return splits;
}

/* Odd sizes, since glibc stops sorting at a hole that fits exactly. */
void trim_sort(void)
{
    struct ledger_batch batch = {0};
    for (size_t i = 0; i < SORTS_IN_A_STEP; i++) {
        void *block = ledger_obtain(&batch, 3063 + i * 977, CALL_MALLOC, BLOCK_STEP);
        if (block)
            ledger_release(&batch, block);
    }
    ledger_flush(&batch);
}

/* malloc_trim shortens the main arena's top, but leaves those of the others. Their threads may be
 * freeing meanwhile, so such a heap keeps its held block unless it is empty and can be unmapped. */
bool trim_now(size_t pad)
{
    for (struct region *region = region_newest(); region; region = region->older) {
        region->idle_at_trim = idle_in(&region->counts);
        if (PEEK(region->top) == &region_main_top)
            top_let_go(region, 0);
        else if (region->idle_at_trim)
            top_purge(region);
    }
    bool gave = libc.malloc_trim(pad);
    for (struct region *region = region_newest(); region; region = region->older) {
        if (PEEK(region->low) % REGION_SIZE < FIRST_BLOCK_BOUND &&
            !not_negative(PEEK(region->counts.live)))
            top_let_go(region, 0);
        POKE(region->frontier, 0);
        size_t kept = excess(PEEK(region->counts.touched), region->idle_at_trim);
        region_count_resident(region, max_size(kept, in_use(&region->counts)),
                              PEEK(region->counts.pinned));
        if (region->idle_at_trim)
            region_note_holes(region);
    }
    return gave;
}
