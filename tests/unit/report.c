/* The sampler's statistics, and what the report assumes about libunwind and libdw. */
#include "unit.h"

#include "base/settings.h"
#include "stacks/sampler.h"
#include "stacks/source_lines.h"
#include "stacks/unwinder.h"

#define UNW_LOCAL_ONLY
#include <dwarf.h>
#include <elfutils/libdw.h>
#include <libunwind.h>

#define QUOTE(name) #name
#define NAME_OF(macro) QUOTE(macro)

UNIT(libunwind_is_as_we_declare_it)
{
    assert_string_equal(NAME_OF(unw_step), UNWINDER_PREFIX "step");
    assert_int_equal(UNW_REG_IP, UNWINDER_IP);
    assert_int_equal(offsetof(unw_proc_info_t, start_ip), 0);
    assert_true(sizeof(unw_cursor_t) <= UNWINDER_CURSOR_WORDS * sizeof(uintptr_t));
    assert_true(sizeof(unw_proc_info_t) <= UNWINDER_INFO_WORDS * sizeof(uintptr_t));
}

UNIT(libdw_is_as_we_declare_it)
{
    assert_true(sizeof(Dwarf_Die) <= LIBDW_DIE_WORDS * sizeof(uintptr_t));
    assert_true(sizeof(Dwarf_Attribute) <= LIBDW_ATTRIBUTE_WORDS * sizeof(uintptr_t));
    assert_int_equal(DWARF_C_READ, LIBDW_READ);
    assert_int_equal(DW_TAG_inlined_subroutine, LIBDW_TAG_INLINED_SUBROUTINE);
    assert_int_equal(DW_AT_name, LIBDW_AT_NAME);
    assert_int_equal(DW_AT_comp_dir, LIBDW_AT_COMP_DIR);
    assert_int_equal(DW_AT_call_file, LIBDW_AT_CALL_FILE);
    assert_int_equal(DW_AT_call_line, LIBDW_AT_CALL_LINE);
    assert_int_equal(DW_AT_linkage_name, LIBDW_AT_LINKAGE_NAME);
}

/* 1 - 1/e of the blocks as large as the rate: a fixed gap would sample them all. */
UNIT(gaps_are_exponential)
{
    sampler_start(4096);
    size_t sampled = 0, sum = 0;
    for (int i = 0; i < 1000000; i++) {
        size_t gap = sampler_draw_gap();
        sampled += gap <= 4096;
        sum += gap;
    }
    assert_in_range(sum / 1000000, 4056, 4136);
    assert_in_range(sampled, 627000, 637000);
}

UNIT(estimates_follow_pprof)
{
    sampler_start(4096);
    assert_in_range(sampler_estimate(&(struct sample_row){.live_count = 1, .live_bytes = 4096}),
                    6479, 6480);
    assert_in_range(sampler_estimate(&(struct sample_row){.live_count = 10, .live_bytes = 160}),
                    41039, 41041);
    assert_int_equal(sampler_estimate(&(struct sample_row){.live_count = 1, .live_bytes = MIB}),
                     MIB);
}

enum { KINDS = 8, BLOCKS = 64 };

static void note_peak(const struct sample_row *row, void *peaks)
{
    ((size_t *)peaks)[__builtin_ctzl(row->size_key / MIB)] += row->peak_estimate;
}

/* Each kind of block has a size, and so a row, of its own. The model copies all at each peak. */
UNIT(the_peak_is_what_was_live_when_the_sum_was_greatest)
{
    static char blocks[BLOCKS];
    unsigned seed = 1;
    for (int round = 0; round < 20; round++) {
        size_t live[KINDS] = {0}, at_peak[KINDS] = {0}, sum = 0, peak = 0;
        bool is_held[BLOCKS] = {false};
        sampler_start(1);
        for (int step = 0; step < 100; step++) {
            size_t block = (size_t)rand_r(&seed) % BLOCKS, size = MIB << block % KINDS;
            if ((is_held[block] ^= true))
                sampler_record(&blocks[block], size, NULL);
            else
                size = -sampler_forget(&blocks[block]).size;
            live[block % KINDS] += size;
            if ((sum += size) > peak)
                memcpy(at_peak, live, sizeof live);
            peak = max_size(peak, sum);
            size_t found[KINDS] = {0};
            sampler_each_row(note_peak, found);
            assert_memory_equal(found, at_peak, sizeof found);
        }
    }
}
