/* The ledger, and when a trim of libc's heap is worth its pause. */
#include "unit.h"

#include "alloc/route.h"
#include "base/gate.h"
#include "libc/trim.h"
#include "libc/witness.h"

#include <malloc.h>
#include <pthread.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

extern uint64_t sgipool_checked_clock;

static void *blocks[1 << 20];
static size_t trims;

static int count_trim(size_t pad)
{
    trims++;
    return malloc_trim(pad);
}

static void take(size_t size, size_t count)
{
    for (size_t i = 0; i < count; i++)
        blocks[i] = route_alloc(size, CALL_MALLOC, NULL);
}

static void fill(size_t size, size_t count)
{
    sgipool_checked_clock = 1;
    libc.kind = LIBC_GLIBC;
    libc.malloc_trim = count_trim;
    start_heap("SGIPOOL_HUGE_PAGES=off");
    take(size, count);
}

static void let_seconds_pass(size_t seconds)
{
    for (size_t i = 0; i < seconds * 4; i++)
        decay_tick(sgipool_checked_clock += 250);
}

UNIT(the_ledger_counts_live_and_idle_bytes)
{
    fill(1000, 10000);
    /* A batch may wait for each region, and the heap may lie across two. */
    assert_in_range(ledger_live(), 10080000 - 2 * (64 * KIB), 10080000);
    for (size_t i = 0; i < 1000; i++)
        route_free(blocks[i]);
    ledger_flush(&thread_current()->ledger);
    assert_int_equal(ledger_live(), 9000 * 1008);
    assert_in_range(region_idle(), 1008000 - 64 * KIB, 1008000 + 64 * KIB);
}

UNIT(holes_without_a_whole_page_are_not_worth_a_trim)
{
    fill(200, 1 << 20);
    for (size_t i = 0; i < 1 << 20; i += 2)
        route_free(blocks[i]);
    let_seconds_pass(3);
    assert_int_equal(trims, 0);
    assert_in_range(region_idle(), 100 * MIB, 108 * MIB);
}

UNIT(many_unsorted_holes_are_sorted_before_a_trim)
{
    const size_t count = 1 << 20, scattered = count / 10 * 8;
    fill(200, count);
    for (size_t i = 0; i < count; i += i < scattered ? 2 : 1)
        route_free(blocks[i]);
    let_seconds_pass(1);
    assert_int_equal(trims, 0);
    let_seconds_pass(5);
    assert_int_equal(trims, 1);
}

UNIT(a_refusal_trims_only_if_something_was_freed_since_the_last)
{
    fill(10000, 100);
    route_free(blocks[50]);
    for (int i = 0; i < 10; i++)
        assert_null(route_alloc((size_t)1 << 60, CALL_MALLOC, NULL));
    assert_int_equal(trims, 1);
}

/* The policy sees only the end of it. */
static void free_unseen(size_t first, size_t end, size_t stride)
{
    uint64_t delay = settings.purge_delay;
    settings.purge_delay = PURGE_NEVER;
    for (size_t i = first; i < end; i += stride)
        route_free(blocks[i]);
    settings.purge_delay = delay;
}

static void run_thread(void *(*work)(void *))
{
    pthread_t thread;
    pthread_create(&thread, NULL, work, NULL);
    pthread_join(thread, NULL);
}

UNIT(holes_stay_idle_while_larger_blocks_go_elsewhere)
{
    fill(200, 100000);
    free_unseen(0, 100000, 2);
    take(1000, 20000);
    assert_in_range(region_idle(), 9 * MIB, 11 * MIB);
}

UNIT(a_cheap_trim_that_would_bring_nothing_is_left_out)
{
    fill(500, 240000);
    free_unseen(0, 240000, 3);
    trim_sort();
    trim_sort();
    let_seconds_pass(3);
    assert_int_equal(trims, 0);
}

UNIT(a_large_gain_pays_for_many_holes)
{
    fill(40000, 16000);
    free_unseen(0, 16000, 2);
    decay_tick(sgipool_checked_clock);
    assert_int_equal(trims, 1);
}

/* 60,000 small holes and one of 30 MB. */
static void *leave_holes(void *nothing)
{
    take(200, 270000);
    free_unseen(0, 120000, 2);
    free_unseen(120000, 270000, 1);
    return nothing;
}

UNIT(holes_that_we_cannot_sort_put_a_trim_off_only_for_the_delay)
{
    fill(0, 0);
    run_thread(leave_holes);
    /* Sorting our own arena is no help, unless the two happen to share a counter. */
    uintptr_t arena = *(uintptr_t *)region_start(region_find(region_key(blocks[1])));
    for (int i = 0; i < 10 && scramble(arena) >> 56 != scramble(0) >> 56; i++)
        trim_sort();
    assert_int_equal(decay_tick(sgipool_checked_clock), DECAY_LATER);
    assert_int_equal(trims, 0);
    let_seconds_pass(2);
    assert_int_equal(trims, 1);
}

static void *leave_many_holes_and_sort_them(void *nothing)
{
    take(200, 600000);
    free_unseen(0, 400000, 2);
    free_unseen(400000, 600000, 1);
    for (size_t i = 0; i < 30000; i++)
        route_alloc(300, CALL_MALLOC, NULL);
    return nothing;
}

UNIT(small_requests_sort_holes_too)
{
    fill(0, 0);
    run_thread(leave_many_holes_and_sort_them);
    let_seconds_pass(2);
    assert_int_equal(trims, 1);
}

UNIT(holes_with_a_page_have_a_price_even_when_sorted)
{
    fill(10000, 40000);
    free_unseen(0, 40000, 2);
    struct trim_survey survey = trim_survey();
    assert_in_range(survey.cost_ns - survey.sorting_ns, 5000000, 25000000);
}

UNIT(a_trim_that_was_put_off_comes_when_the_holes_merge)
{
    fill(0, 0);
    leave_holes(NULL);
    decay_tick(sgipool_checked_clock);
    assert_int_equal(trims, 0);
    for (size_t i = 1; i < 120000; i += 2)
        route_free(blocks[i]);
    assert_true(trims > 0 && region_idle() < 4 * MIB);
}

UNIT(pinned_pages_go_back_with_the_small_blocks_that_pinned_them)
{
    fill(0, 0);
    for (size_t i = 0; i < 24000; i++)
        blocks[i] = route_alloc(i % 2 ? 136 : 3000, CALL_MALLOC, NULL);
    free_unseen(0, 24000, 2);
    decay_trim(0);
    assert_true(region_idle() > 12 * MIB);
    for (size_t i = 1; i < 24000; i += 2)
        route_free(blocks[i]);
    assert_true(region_idle() < 8 * MIB);
}

static bool is_resident(const void *address)
{
    unsigned char state;
    return mincore((void *)((uintptr_t)address & -os_page_size), 1, &state) == 0 && state & 1;
}

UNIT(a_large_held_block_serves_a_request_of_its_size)
{
    mallopt(M_MMAP_MAX, 0);
    fill(2 * MIB, 1);
    free_unseen(0, 1, 1);
    assert_ptr_equal(region_main_top.held, blocks[0]);
    assert_ptr_equal(route_alloc(2 * MIB - 100, CALL_MALLOC, NULL), blocks[0]);
}

UNIT(it_is_purged_and_freed_when_a_larger_one_lands_above_it)
{
    mallopt(M_MMAP_MAX, 0);
    fill(MIB, 1);
    route_free(memset(blocks[0], 1, MIB));
    assert_true(route_alloc(2 * MIB, CALL_MALLOC, NULL) > blocks[0]);
    assert_false(trims || region_main_top.held || is_resident((char *)blocks[0] + MIB / 2));
}

UNIT(the_heap_is_shortened_when_its_last_block_goes)
{
    fill(1000, 100000);
    for (size_t i = 0; i < 100000; i++)
        route_free(blocks[i]);
    assert_true((char *)sbrk(0) < (char *)blocks[0] + 4 * MIB);
}

UNIT(a_large_calloc_clears_only_what_was_touched)
{
    mallopt(M_MMAP_MAX, 0);
    fill(8 * MIB, 1);
    char *old = blocks[0];
    old[3 * MIB + 12345] = old[8 * MIB - 1] = 1;
    memset(old, 1, MIB);
    settings.purge_delay = PURGE_NEVER;
    route_free(old);
    char *cleared = route_calloc(8 * MIB);
    assert_true(cleared == old && is_resident(old + MIB / 2) && !is_resident(old + 5 * MIB));
    assert_true(!cleared[0] && memcmp(cleared, cleared + 1, 8 * MIB - 1) == 0);
}

UNIT(nothing_is_held_in_heaps_of_reserved_huge_pages)
{
    fill(10000, 1);
    ledger_start((char *[]){"GLIBC_TUNABLES=glibc.malloc.hugetlb=2", NULL});
    route_free(blocks[0]);
    assert_null(region_main_top.held);
}

static void free_and_move_in_turn(const char *block, void *count)
{
    size_t size = header_size(block);
    if (++*(size_t *)count % 2)
        route_free((void *)block);
    else
        assert_non_null(ledger_resize(&thread_current()->ledger, (void *)block, 5000));
    assert_true(seal_shows_free(block) && header_size(block) == size);
}

UNIT(a_witness_stays_in_place_until_the_survey_ends)
{
    fill(2000, 20000);
    size_t count = 0;
    settings.purge_delay = PURGE_NEVER;
    ledger_perturbs = true; /* no lists */
    witness_each(region_find(region_key(blocks[10000])), free_and_move_in_turn, &count);
    assert_in_range(count, 10, 40000 / WITNESS_ODDS);
}

static int child_status = -1;

static void *fork_and_trim(void *nothing)
{
    if (fork() == 0) {
        alarm(10);
        libc.malloc_trim = malloc_trim;
        decay_after_fork_in_child();
        decay_trim(0);
        _exit(0);
    }
    wait(&child_status);
    return nothing;
}

static void *trim_in_an_earlier_fork_handler(void *nothing)
{
    gate_before_fork();
    decay_trim(0);
    gate_after_fork_in_parent();
    return nothing;
}

static int fork_meanwhile(size_t pad)
{
    alarm(10);
    run_thread(trim_in_an_earlier_fork_handler);
    run_thread(fork_and_trim);
    return malloc_trim(pad);
}

UNIT(a_child_that_is_forked_during_a_trim_can_trim)
{
    fill(0, 0);
    libc.malloc_trim = fork_meanwhile;
    decay_trim(0);
    assert_int_equal(child_status, 0);
}
