/* The pool's addresses, without any blocks in them. */
#include "unit.h"

/* Returns whether the last came as part of a huge page. */
static bool take_chunks(size_t count, bool may_be_huge)
{
    size_t index;
    bool resident = false;
    while (count--)
        assert_true(range_take(may_be_huge, &index, &resident));
    return resident;
}

UNIT(chunks_that_are_mostly_untouched_bring_no_huge_page)
{
    start_heap(NULL);
    take_chunks(32 * MIB / CHUNK_SIZE, false);
    range_note_resident(16 * MIB);
    assert_false(take_chunks(HUGE_PAGE_CHUNKS, true));
    range_note_resident(16 * MIB);
    assert_true(take_chunks(1, true));
}

UNIT(a_trim_leaves_the_program_most_of_its_mappings)
{
    const size_t gaps = 6000;
    start_heap(NULL);
    take_chunks(2 * gaps, false);
    for (size_t i = 0; i < gaps; i++)
        range_put(2 * i, 1, 0);
    range_trim();
    size_t unmapped = 0;
    for (size_t i = 0; i < gaps; i++)
        unmapped += !os_is_mapped(range_address(2 * i));
    assert_in_range(unmapped, 1000, 5000);
}
