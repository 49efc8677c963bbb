/* The counts of libc's heaps, without any blocks in them. */
#include "unit.h"

#define BASE (100 * REGION_SIZE)

static struct region *region;

static size_t take(size_t bytes, int32_t blocks, size_t end)
{
    return region_count(region, (struct region_change){(ptrdiff_t)bytes, blocks, 0}, BASE + end);
}

static void give(size_t bytes, int32_t blocks, uint32_t holes)
{
    assert_int_equal(
        region_count(region, (struct region_change){-(ptrdiff_t)bytes, -blocks, holes}, 0), 0);
}

/* 10 MiB in 10,000 blocks. */
static void fill(void)
{
    region = region_find(region_key((void *)BASE));
    take(0, 0, 0);
    assert_int_equal(take(10 * MIB, 10000, 10 * MIB), 10 * MIB);
}

static size_t idle(void)
{
    return region_idle(&region_totals.counts);
}

UNIT(freed_bytes_are_idle_and_reusing_them_is_no_growth)
{
    fill();
    give(4 * MIB, 4000, 1);
    assert_true(idle() == 4 * MIB && region_totals.counts.live == 6 * MIB);
    assert_int_equal(take(3 * MIB, 3000, 5 * MIB), 0);
    assert_int_equal(idle(), MIB);
    assert_int_equal(take(3 * MIB, 3000, 12 * MIB), 2 * MIB);
    assert_true(!idle() && region_totals.grown == 12 * MIB);
}

UNIT(blocks_beyond_the_bounds_are_growth_and_leave_the_holes_idle)
{
    fill();
    give(4 * MIB, 4000, 4000);
    assert_int_equal(take(2 * MIB, 1, 12 * MIB), 2 * MIB);
    assert_int_equal(idle(), 4 * MIB);
}

UNIT(bounds_that_catch_up_with_counted_bytes_are_no_growth)
{
    fill();
    assert_int_equal(take(4 * MIB, 4000, 5 * MIB), 4 * MIB);
    give(2 * MIB, 2000, 1);
    assert_int_equal(take(MIB, 1000, 14 * MIB), 0);
}

UNIT(frees_may_be_counted_before_their_requests)
{
    region = region_find(region_key((void *)BASE));
    give(MIB, 1000, 1000);
    assert_true(!idle() && !ledger_live() && !region_totals.counts.visits);
    region_note_trim();
    assert_true(!region_totals.counts.touched && !region_totals.trimmed);
    assert_int_equal(take(3 * MIB, 3000, 3 * MIB), 2 * MIB);
    assert_int_equal(ledger_live(), 2 * MIB);
}

UNIT(a_trim_visits_no_more_holes_than_there_are_free_pages_or_live_blocks)
{
    fill();
    give(MIB, 1000, 100);
    assert_int_equal(region_totals.counts.visits, 100);
    give(MIB, 1000, 1000);
    assert_int_equal(region_totals.counts.visits, 2 * MIB / os_page_size);
    give(7 * MIB, 7990, 0);
    assert_int_equal(region_totals.counts.visits, 10);
}

UNIT(a_trim_leaves_a_page_pinned_for_each_hole)
{
    fill();
    give(4 * MIB, 4000, 256);
    region_note_trim();
    assert_true(!idle() && region_totals.counts.pinned == MIB);
    assert_true(region_totals.trimmed == 4 * MIB && region_totals.given_back == 3 * MIB);
    region_note_trim();
    assert_true(region_totals.trimmed == 4 * MIB && region_totals.given_back == 3 * MIB);
}

UNIT(small_holes_pin_no_more_than_themselves)
{
    fill();
    give(MIB, 1000, 1000);
    region_note_trim();
    assert_true(region_totals.counts.pinned == MIB && !region_totals.given_back);
}

UNIT(pinned_pages_become_idle_as_their_blocks_go)
{
    fill();
    give(4 * MIB, 4000, 4000);
    region_note_trim();
    give(3 * MIB, 3000, 0);
    assert_true(region_totals.counts.pinned == 2 * MIB && idle() == 5 * MIB);
    take(MIB, 1000, MIB);
    give(MIB, 1000, 0);
    assert_true(region_totals.counts.pinned == 2 * MIB && idle() == 5 * MIB);
}

UNIT(refilling_trimmed_holes_is_growth_and_uses_up_what_is_pinned)
{
    fill();
    give(4 * MIB, 4000, 4000);
    region_note_trim();
    assert_int_equal(take(3 * MIB, 3000, 5 * MIB), 3 * MIB);
    assert_int_equal(region_totals.counts.pinned, MIB);
}

UNIT(pages_faulted_in_ahead_count_until_blocks_reach_them_or_a_trim)
{
    fill();
    region->faulted = BASE + 14 * MIB;
    take(MIB, 1000, 11 * MIB);
    assert_int_equal(region_faulted_ahead(), 3 * MIB);
    region_note_trim();
    assert_int_equal(region_faulted_ahead(), 0);
}

enum { KEYS = 200, THREADS = 4 };

static void *count_at_random(void *first_seed)
{
    for (uint64_t seed = (uintptr_t)first_seed << 32, step = 0; step < 50000; step++) {
        size_t key = 3 + pick(&seed, KEYS);
        int32_t blocks = (int32_t)pick(&seed, 200) - 99;
        region_count(region_find(key), (struct region_change){blocks * 1000L, blocks, blocks < 0},
                     blocks > 0 ? key * REGION_SIZE + pick(&seed, REGION_SIZE) : 0);
        if (!first_seed && step % 1000 == 0)
            region_note_trim();
    }
    return NULL;
}

UNIT(racing_threads_make_one_record_a_region_and_keep_the_totals_exact)
{
    pthread_t threads[THREADS];
    for (uintptr_t i = 0; i < THREADS; i++)
        pthread_create(&threads[i], NULL, count_at_random, (void *)i);
    for (size_t i = 0; i < THREADS; i++)
        pthread_join(threads[i], NULL);
    struct region_counts sum = {0};
    size_t records = 0;
    for (region = NULL; (region = region_after(region)); records++) {
        assert_ptr_equal(region_find(region->key), region);
        sum.live += region->counts.live;
        sum.touched += region->counts.touched;
        sum.pinned += region->counts.pinned;
        sum.visits += region->counts.visits;
    }
    assert_int_equal(records, KEYS);
    assert_memory_equal(&sum, &region_totals.counts, sizeof sum);
}

/* Returns how often a heap that grows by 64 MiB asks for huge pages. */
static size_t count_frontiers(size_t spanned_in_step)
{
    const size_t step = 256 * KIB;
    struct huge_growth growth = {.spanned = spanned_in_step};
    char *heap = (char *)round_up((uintptr_t)os_map(68 * MIB), HUGE_PAGE_SIZE);
    size_t frontiers = 0;
    for (char *block = heap + step / 2; block < heap + 64 * MIB; block += step) {
        ((size_t *)block)[-1] = LEAST_BLOCK;
        frontiers += huge_note_growth(&growth, block, step);
    }
    return frontiers;
}

UNIT(only_a_dense_heap_asks_for_huge_pages_and_once_for_each)
{
    assert_int_equal(count_frontiers(0), 32);
    assert_int_equal(count_frontiers(64 * KIB), 0);
}
