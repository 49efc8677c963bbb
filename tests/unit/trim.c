/* The ledger, and when a trim of libc's heap is worth its pause. */
#include "unit.h"

#include "alloc/route.h"
#include "base/gate.h"

#include <malloc.h>
#include <sys/wait.h>
#include <unistd.h>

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
    libc.malloc_trim = count_trim;
    start_on_glibc("SGIPOOL_HUGE_PAGES=off");
    take(size, count);
}

static size_t idle(void)
{
    return region_idle(&region_totals.counts);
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
    assert_in_range(ledger_live(), 10080000 - 2 * (256 * KIB), 10080000);
    ledger_flush(&thread_current()->ledger);
    for (size_t i = 0; i < 1000; i++)
        route_free(blocks[i]);
    ledger_flush(&thread_current()->ledger);
    assert_int_equal(ledger_live(), 9000 * 1008);
    assert_in_range(idle(), 1008000 - 64 * KIB, 1008000 + 64 * KIB);
}

UNIT(a_refusal_trims_only_if_something_was_freed_since_the_last)
{
    fill(10000, 100);
    ledger_flush(&thread_current()->ledger);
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

UNIT(holes_stay_idle_while_larger_blocks_go_elsewhere)
{
    fill(200, 100000);
    settings.purge_delay = PURGE_NEVER;
    free_unseen(0, 100000, 2);
    take(1000, 20000);
    assert_in_range(idle(), 9 * MIB, 11 * MIB);
}

UNIT(a_large_gain_pays_for_many_holes)
{
    fill(40000, 16000);
    free_unseen(0, 16000, 2);
    decay_tick(sgipool_checked_clock);
    assert_int_equal(trims, 1);
}

UNIT(a_trim_that_would_visit_many_holes_waits_for_the_delay)
{
    fill(4200, 40000);
    free_unseen(0, 40000, 2);
    assert_int_equal(decay_tick(sgipool_checked_clock), DECAY_LATER);
    assert_int_equal(trims, 0);
    let_seconds_pass(2);
    assert_int_equal(trims, 1);
}

UNIT(idle_pages_of_chunks_in_use_wait_for_the_delay)
{
    const size_t count = 32 * MIB / 64, in_chunk = CHUNK_SIZE / 64;
    fill(64, count);
    for (size_t i = 0; i < count; i++)
        if (i % in_chunk || i >= count / 2)
            route_free(blocks[i]);
    while (decay_tick(sgipool_checked_clock) == DECAY_NOW)
        continue;
    assert_true(range_figures.empty < 4 * MIB);
    assert_true(range_figures.idle - range_figures.empty > 12 * MIB);
    assert_heap_valid();
    let_seconds_pass(3);
    assert_true(range_figures.idle < 4 * MIB);
    assert_heap_valid();
}

UNIT(pinned_pages_go_back_with_the_small_blocks_that_pinned_them)
{
    fill(0, 0);
    for (size_t i = 0; i < 24000; i++)
        blocks[i] = route_alloc(i % 2 ? 136 : 3000, CALL_MALLOC, NULL);
    free_unseen(0, 24000, 2);
    decay_trim(0);
    assert_true(region_totals.counts.pinned > 12 * MIB);
    for (size_t i = 1; i < 24000; i += 2)
        route_free(blocks[i]);
    assert_true(trims > 1);
    ledger_flush(&thread_current()->ledger); /* a batch may wait for each region */
    decay_tick(sgipool_checked_clock);
    assert_true(idle() + region_totals.counts.pinned < 8 * MIB);
}

UNIT(the_heap_is_shortened_when_its_last_block_goes)
{
    fill(1000, 100000);
    for (size_t i = 0; i < 100000; i++)
        route_free(blocks[i]);
    assert_true((char *)sbrk(0) < (char *)blocks[0] + 4 * MIB);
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
    run_thread(trim_in_an_earlier_fork_handler, NULL);
    run_thread(fork_and_trim, NULL);
    return malloc_trim(pad);
}

UNIT(a_child_that_is_forked_during_a_trim_can_trim)
{
    fill(0, 0);
    libc.malloc_trim = fork_meanwhile;
    decay_trim(0);
    assert_int_equal(child_status, 0);
}
