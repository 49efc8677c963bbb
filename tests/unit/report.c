/* The sampler's statistics, and what the report assumes about libunwind. */
#include "unit.h"

#include "base/settings.h"
#include "report/sampler.h"
#include "report/unwinder.h"

#define UNW_LOCAL_ONLY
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

/* 1 - 1/e of the blocks as large as the rate: a fixed gap would sample them all. */
UNIT(gaps_are_exponential)
{
    settings.sample = 4096;
    size_t gap = 0, sampled = 0;
    for (int i = 0; i < 1000000; i++)
        sampled += sampler_is_due(&gap, 4096);
    assert_in_range(sampled, 627000, 637000);
}

UNIT(estimates_follow_pprof)
{
    settings.sample = 4096;
    assert_in_range(sampler_estimate(&(struct sample_row){.live_count = 1, .live_bytes = 4096}),
                    6479, 6480);
    assert_in_range(sampler_estimate(&(struct sample_row){.live_count = 10, .live_bytes = 160}),
                    41039, 41041);
    assert_int_equal(sampler_estimate(&(struct sample_row){.live_count = 1, .live_bytes = MIB}),
                     MIB);
}
