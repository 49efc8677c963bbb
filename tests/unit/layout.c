/* The start-up check of glibc's layout, and life on a libc that fails it. */
#include "unit.h"

#include "alloc/route.h"
#include "cache/shelf.h"
#include "glibc/layout.h"

#include <malloc.h>
#include <sys/mman.h>

static bool passes(const struct libc_functions *functions)
{
    return layout_is_as_assumed(functions, functions->malloc(1));
}

UNIT(this_glibc_passes_and_gets_its_blocks_back)
{
    void *least = malloc(1);
    size_t before = mallinfo2().uordblks;
    assert_true(layout_is_as_assumed(&libc, least));
    assert_int_equal(mallinfo2().uordblks, before);
}

/* An allocator with glibc's headers, but for what is set here. */
static struct quirks {
    size_t misalignment, padding, flags, mask, hidden;
    size_t hole_shift, hole_flags;
    size_t refused; /* the number of a request */
    bool shows_no_use, caches_all;
} quirks;

static _Alignas(16) char heap[8 * KIB];
static size_t top, requests;

static size_t *header_of(void *block)
{
    return (size_t *)block - 1;
}

static size_t size_of(void *block)
{
    return (*header_of(block) ^ quirks.mask) & ~(size_t)HEADER_FLAGS;
}

static void *mock_malloc(size_t size)
{
    if (++requests == quirks.refused)
        return NULL;
    char *block = heap + BLOCK_STEP + quirks.misalignment + top;
    size = max_size(round_up(size + HEADER_SIZE, BLOCK_STEP), LEAST_BLOCK) + quirks.padding;
    top += size;
    *header_of(block) = (size | quirks.flags | !quirks.shows_no_use) ^ quirks.mask;
    *header_of(block + size) = !quirks.shows_no_use;
    return block;
}

static void mock_free(void *block)
{
    if (!block || quirks.caches_all)
        return;
    size_t *above = header_of((char *)block + size_of(block));
    above[0] &= ~(size_t)LOWER_IN_USE;
    above[-1] = size_of(block) >> quirks.hole_shift | quirks.hole_flags;
}

static size_t mock_usable_size(void *block)
{
    return size_of(block) - HEADER_SIZE - quirks.hidden;
}

static bool passes_with(struct quirks chosen)
{
    quirks = chosen;
    top = requests = 0;
    return passes(&(struct libc_functions){
        .malloc = mock_malloc, .free = mock_free, .malloc_usable_size = mock_usable_size});
}

UNIT(what_glibc_may_do_today_passes)
{
    assert_true(passes_with((struct quirks){0}));
    assert_true(passes_with((struct quirks){.flags = IN_THREAD_ARENA}));
    assert_true(passes_with((struct quirks){.padding = BLOCK_STEP}));
    assert_true(passes_with((struct quirks){.caches_all = true}));
}

UNIT(each_departure_from_the_layout_fails)
{
    assert_false(passes_with((struct quirks){.misalignment = 8}));
    assert_false(passes_with((struct quirks){.padding = 2 * BLOCK_STEP}));
    assert_false(passes_with((struct quirks){.flags = MAPPED_ALONE}));
    assert_false(passes_with((struct quirks){.mask = (size_t)1 << 50}));
    assert_false(passes_with((struct quirks){.padding = BLOCK_STEP, .hidden = 8}));
    assert_false(passes_with((struct quirks){.shows_no_use = true}));
    assert_false(passes_with((struct quirks){.hole_shift = 1}));
    assert_false(passes_with((struct quirks){.hole_flags = 1}));
    for (size_t request = 1; request <= 3; request++)
        assert_false(passes_with((struct quirks){.refused = request}));
}

/* An allocator whose blocks lie between unreadable pages. A page before those has the size. */
static size_t live_blocks;

static size_t *fenced_size(void *block)
{
    return (size_t *)((char *)block - 2 * os_page_size);
}

static void *fenced_malloc(size_t size)
{
    size_t page = os_page_size;
    char *block = (char *)os_map(round_up(size, page) + 3 * page) + 2 * page;
    mprotect(block - page, page, PROT_NONE);
    mprotect(block + round_up(size, page), page, PROT_NONE);
    *fenced_size(block) = size;
    requests++;
    live_blocks++;
    return block;
}

static void fenced_free(void *block)
{
    live_blocks--;
    munmap(fenced_size(block), round_up(*fenced_size(block), os_page_size) + 3 * os_page_size);
}

static void *fenced_calloc(size_t count, size_t size)
{
    return fenced_malloc(count * size);
}

static size_t fenced_usable_size(void *block)
{
    return *fenced_size(block);
}

static void *fenced_realloc(void *old, size_t size)
{
    void *block = memcpy(fenced_malloc(size), old, min_size(size, *fenced_size(old)));
    fenced_free(old);
    return block;
}

static void run_rounds(size_t rounds, size_t size)
{
    for (char *blocks[3]; rounds; rounds--) {
        for (size_t i = 0; i < COUNT_OF(blocks); i++) {
            blocks[i] = route_calloc(size);
            assert_true(route_usable_size(blocks[i]) >= size);
            assert_true(is_filled(blocks[i], 0, route_usable_size(blocks[i])));
            memset(blocks[i], 1, route_usable_size(blocks[i]));
        }
        for (size_t i = 0; i < COUNT_OF(blocks); i++)
            route_free(blocks[i]);
    }
}

/* The functions that are left out would crash. */
UNIT(after_a_failure_the_lists_and_the_shelf_use_only_documented_calls)
{
    libc = (struct libc_functions){fenced_malloc,
                                   fenced_free,
                                   fenced_calloc,
                                   fenced_realloc,
                                   .malloc_usable_size = fenced_usable_size,
                                   .malloc_trim = libc_trim_nothing,
                                   .kind = LIBC_OWN};
    sgipool_checked_clock = 1;
    start_heap(NULL);
    static const size_t sizes[] = {200, 1000, 5000, 70000, 300000, 2 * MIB};
    for (const size_t *size = sizes; size < sizes + COUNT_OF(sizes); size++) {
        run_rounds(10, *size);
        size_t before = requests;
        run_rounds(5, *size);
        assert_int_equal(requests, before);
        char *block = route_realloc(memset(route_calloc(*size), 2, *size), *size * 3);
        assert_true(is_filled(block, 2, *size));
        route_free(block);
        assert_heap_valid();
    }
    route_trim(0);
    assert_true(!live_blocks && !ledger_live() && !shelf_read().now);
}
