/* calloc's clearing of a block that is being reused. */
#include "unit.h"

#include "alloc/route.h"

#include <sys/mman.h>

enum { PAGES = 40, SPARSE = 6, OUTSIDE = 0x55 };

/* A byte at an edge is the easiest to miss. */
static void soil(char *page, uint64_t *seed)
{
    size_t edge = pick(seed, 2) * (os_page_size - 1);
    for (size_t spots = 1 + pick(seed, 2); spots; spots--)
        page[pick(seed, 3) ? pick(seed, os_page_size) : edge] = (char)(1 << pick(seed, 8));
}

/* Pages beyond the block are made unreadable. Where at most one page in SPARSE is dirty, the
 * others are made read-only. */
UNIT(every_byte_is_cleared_and_sparse_dirt_spares_blank_pages)
{
    size_t page = os_page_size, whole = (PAGES + 3) * page;
    char *first = (char *)round_up((uintptr_t)os_map(whole) + page, page);
    for (uint64_t seed = 0, round = 0; round < 1500; round++) {
        size_t pages = 2 + pick(&seed, PAGES - 1), density = pick(&seed, 5);
        size_t before = pick(&seed, 3) ? pick(&seed, page / 8) * 8 : 0;
        size_t after = pick(&seed, 3) ? pick(&seed, page) : 0, size = pages * page - before - after;
        mprotect(first - page, (PAGES + 2) * page, PROT_NONE);
        mprotect(first, pages * page, PROT_READ | PROT_WRITE);
        memset(first, 0, pages * page);
        for (size_t i = 0; i < pages; i++)
            if (round % 2 ? i % SPARSE == density && pick(&seed, 4) : pick(&seed, 4) < density)
                soil(first + i * page, &seed);
            else if (round % 2 && (i || !before) && (i < pages - 1 || !after))
                mprotect(first + i * page, page, PROT_READ);
        char *block = first + before;
        memset(first, OUTSIDE, before);
        memset(block + size, OUTSIDE, after);
        assert_ptr_equal(clear_dirty_pages(block, size), block);
        assert_true(is_filled(block, 0, size));
        assert_true(is_filled(first, OUTSIDE, before) && is_filled(block + size, OUTSIDE, after));
    }
}

UNIT(a_calloc_from_a_hole_in_the_heap_writes_only_what_was_touched)
{
    start_on_glibc("SGIPOOL_PURGE_DELAY=never");
    route_free(route_alloc(16 * MIB, CALL_MALLOC, NULL));
    char *old = route_alloc(8 * MIB, CALL_MALLOC, NULL);
    route_alloc(MIB, CALL_MALLOC, NULL);
    old[3 * MIB + 12345] = old[8 * MIB - 1] = 1;
    memset(old, 1, MIB);
    route_free(old);
    char *untouched = (char *)round_up((uintptr_t)old + 4 * MIB, os_page_size);
    assert_int_equal(mprotect(untouched, 3 * MIB, PROT_READ), 0);
    assert_ptr_equal(route_calloc(8 * MIB), old);
    assert_true(is_filled(old, 0, route_usable_size(old)));
}
