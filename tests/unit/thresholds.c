/* What we set glibc's thresholds to, and the tops of its heaps. */
#include "unit.h"

#include "glibc/thresholds.h"
#include "glibc/tops.h"

#include <malloc.h>
#include <sys/mman.h>

static int trim_threshold, mmap_threshold;
static size_t settings_made;

static int record(int parameter, int value)
{
    assert_true(parameter == M_TRIM_THRESHOLD || parameter == M_MMAP_THRESHOLD);
    *(parameter == M_TRIM_THRESHOLD ? &trim_threshold : &mmap_threshold) = value;
    settings_made++;
    return mallopt(parameter, value);
}

static void start(char *variable)
{
    libc.mallopt = record;
    start_on_glibc(variable);
}

UNIT(both_rise_when_a_mapping_is_freed_as_glibcs_own_do)
{
    start(NULL);
    assert_true(thresholds_would_reuse(LEAST_MAPPED - 1) && !thresholds_would_reuse(LEAST_MAPPED));
    thresholds_note_unmapped(MIB);
    assert_in_range(mmap_threshold, MIB + 1, MIB + 4 * KIB);
    assert_int_equal(trim_threshold, 2 * mmap_threshold);
    assert_true(thresholds_would_reuse(MIB) && !thresholds_would_reuse(MIB + 8 * KIB));
    thresholds_note_unmapped(MIB / 2);
    assert_int_equal(settings_made, 2);
    thresholds_note_unmapped(GREATEST_REUSED);
    assert_int_equal(mmap_threshold, GREATEST_REUSED);
}

UNIT(an_override_lasts_until_it_is_withdrawn)
{
    start(NULL);
    thresholds_override_trim(SIZE_MAX);
    thresholds_note_unmapped(MIB);
    assert_int_equal(trim_threshold, -1);
    int learned = mmap_threshold;
    thresholds_override_mapping(4 * MIB);
    assert_int_equal(mmap_threshold, 4 * MIB);
    thresholds_override_mapping(0);
    thresholds_override_trim(0);
    assert_true(mmap_threshold == learned && trim_threshold == 2 * learned);
}

UNIT(nothing_is_set_from_inside_libc_or_in_another_libc)
{
    start(NULL);
    libc_depth++;
    thresholds_note_unmapped(MIB);
    libc_depth--;
    libc.kind = LIBC_OWN;
    thresholds_note_unmapped(2 * MIB);
    tops_hold(true);
    assert_true(!settings_made && !tops_are_held());
}

static void assert_left_alone(void)
{
    size_t before = settings_made;
    thresholds_note_unmapped(MIB);
    thresholds_override_mapping(MIB);
    tops_hold(false);
    tops_hold(true);
    assert_true(thresholds_are_tuned() && !thresholds_would_reuse(KIB) && settings_made == before);
}

UNIT(a_variable_tunes_them)
{
    start("MALLOC_TOP_PAD_=1000000");
    assert_left_alone();
    assert_true(!tops_are_held() && !thresholds_tuned_trim());
}

UNIT(a_tunable_does_too_and_a_trim_restores_it)
{
    start("GLIBC_TUNABLES=glibc.malloc.check=0:glibc.malloc.trim_threshold=0x400000:glibc.x=1");
    assert_left_alone();
    assert_true(tops_are_held() && thresholds_tuned_trim() == 4 * MIB);
    tops_shorten();
    assert_true(settings_made == 2 && trim_threshold == 4 * MIB);
}

UNIT(mallopt_ends_our_override_unless_it_sets_something_else)
{
    start(NULL);
    tops_hold(true);
    thresholds_note_setting(M_ARENA_MAX, 1);
    thresholds_note_setting(M_PERTURB, 0);
    thresholds_note_setting(M_MXFAST, 0);
    assert_true(trim_threshold == -1 && !thresholds_are_tuned());
    thresholds_note_setting(M_MMAP_MAX, 0);
    assert_true(trim_threshold == LEAST_MAPPED && !tops_are_held());
    assert_left_alone();
}

UNIT(mallopt_before_start_up_wins_over_the_environment)
{
    thresholds_note_setting(M_TRIM_THRESHOLD, -1);
    start("MALLOC_TRIM_THRESHOLD_=65536");
    assert_true(decay_keeps_all());
}

enum { BLOCKS = 400, BLOCK_SIZE = 20000 };

/* Leaves 8 MB free at the top of the caller's heap, and returns an address in it. */
static void *fill_and_free(void *nothing)
{
    struct ledger_batch batch = {0};
    char *blocks[BLOCKS];
    ledger_obtain(&batch, 2000, CALL_MALLOC, 0);
    for (size_t i = 0; i < BLOCKS; i++)
        blocks[i] = memset(ledger_obtain(&batch, BLOCK_SIZE, CALL_MALLOC, 0), 1, BLOCK_SIZE);
    for (size_t i = 0; i < BLOCKS; i++)
        ledger_release(&batch, blocks[i]);
    ledger_flush(&batch);
    (void)nothing;
    return blocks[BLOCKS / 2];
}

static bool is_resident(const void *address)
{
    unsigned char page;
    return mincore((void *)((uintptr_t)address & -os_page_size), 1, &page) == 0 && page & 1;
}

static void *handle_of(const void *address)
{
    return region_find(region_key(address))->handle;
}

UNIT(the_main_heap_keeps_its_top_only_while_tops_are_held)
{
    start(NULL);
    assert_false(is_resident(fill_and_free(NULL)));
    tops_hold(true);
    char *top = fill_and_free(NULL);
    assert_true(is_resident(top) && !handle_of(top));
    ledger_trim(0);
    assert_false(is_resident(top));
}

UNIT(a_threads_heap_needs_no_handle_unless_tops_are_held)
{
    start(NULL);
    char *top = run_thread(fill_and_free, NULL);
    assert_true(!is_resident(top) && !handle_of(top));
}

static char *hold_a_threads_top(void)
{
    start(NULL);
    tops_hold(true);
    char *top = run_thread(fill_and_free, NULL);
    assert_true(is_resident(top) && handle_of(top));
    return top;
}

UNIT(a_handle_is_small_and_sealed_and_counts_as_free)
{
    void *handle = handle_of(hold_a_threads_top());
    assert_true(header_size(handle) < 4 * KIB && seal_shows_free(handle));
    assert_in_range(ledger_live(), 2000, 2000 + LEAST_BLOCK);
}

UNIT(a_trim_reaches_a_threads_top_through_its_handle)
{
    char *top = hold_a_threads_top();
    tops_shorten();
    assert_true(!is_resident(top) && !handle_of(top) && trim_threshold == -1);
}

UNIT(letting_go_of_the_tops_shortens_them)
{
    char *top = hold_a_threads_top();
    tops_hold(false);
    assert_true(!is_resident(top) && !handle_of(top) && trim_threshold == LEAST_MAPPED);
}
