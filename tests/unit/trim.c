/* The ledger, and when a trim of libc's heap is worth its pause. */
#include "unit.h"

#include "alloc/route.h"
#include "libc/trim.h"

#include <malloc.h>

extern uint64_t sgipool_checked_clock;

static void *blocks[1 << 20];
static size_t trims;

static int count_trim(size_t pad)
{
    trims++;
    return malloc_trim(pad);
}

static void fill(size_t size, size_t count)
{
    sgipool_checked_clock = 1;
    libc.kind = LIBC_GLIBC;
    libc.malloc_trim = count_trim;
    start_heap("SGIPOOL_HUGE_PAGES=off");
    for (size_t i = 0; i < count; i++)
        blocks[i] = route_alloc(size, CALL_MALLOC, NULL);
}

static void let_seconds_pass(size_t seconds)
{
    for (size_t i = 0; i < seconds * 4; i++)
        decay_tick(sgipool_checked_clock += 250);
}

UNIT(the_ledger_counts_live_and_idle_bytes)
{
    fill(1000, 10000);
    assert_in_range(ledger_live(), 10080000 - 64 * KIB, 10080000);
    for (size_t i = 0; i < 1000; i++)
        route_free(blocks[i]);
    ledger_flush(&thread_current()->ledger);
    assert_int_equal(ledger_live(), 9000 * 1008);
    assert_in_range(ledger_idle(), 1008000 - 64 * KIB, 1008000 + 64 * KIB);
}

UNIT(holes_without_a_whole_page_are_not_worth_a_trim)
{
    fill(200, 1 << 20);
    for (size_t i = 0; i < 1 << 20; i += 2)
        route_free(blocks[i]);
    let_seconds_pass(3);
    assert_int_equal(trims, 0);
    assert_in_range(ledger_idle(), 100 * MIB, 108 * MIB);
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
