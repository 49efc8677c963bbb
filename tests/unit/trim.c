/* The ledger, and when a trim of libc's heap is worth its pause. */
#include "unit.h"

#include "alloc/route.h"
#include "libc/trim.h"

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

UNIT(a_large_held_block_is_purged_at_once)
{
    mallopt(M_MMAP_MAX, 0);
    fill(MIB, 1);
    route_free(memset(blocks[0], 1, MIB));
    assert_false(trims || is_resident((char *)blocks[0] + MIB / 2));
}

UNIT(a_large_block_below_the_programs_threshold_is_reused)
{
    mallopt(M_MMAP_MAX, 0);
    fill(MIB, 2);
    decay_keep_at_least(64 * MIB);
    route_free(blocks[1]);
    void *again = route_alloc(MIB, CALL_MALLOC, NULL);
    assert_true(again == blocks[1] || region_witness(blocks[1]) == blocks[1]);
}

UNIT(nothing_is_held_in_heaps_of_reserved_huge_pages)
{
    fill(10000, 1);
    ledger_start((char *[]){"GLIBC_TUNABLES=glibc.malloc.hugetlb=2", NULL});
    route_free(blocks[0]);
    assert_null(region_newest()->held);
}

UNIT(libc_never_moves_a_witness)
{
    fill(200, 50000);
    libc.realloc = NULL;
    size_t moved = 0;
    for (size_t i = 0; i < 50000; i++)
        if (region_witness(blocks[i]) == blocks[i]) {
            char *grown = ledger_resize(NULL, memset(blocks[i], 7, 200), 5000);
            moved += grown[0] == 7 && grown[199] == 7;
        }
    assert_in_range(moved, 50000 / WITNESS_ODDS / 2, 50000 / WITNESS_ODDS * 2);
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

static int fork_meanwhile(size_t pad)
{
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
