/* Blocks that are too large for the lists, once threads share them. */
#include "unit.h"

#include "alloc/route.h"
#include "cache/large.h"
#include "cache/shelf.h"
#include "glibc/thresholds.h"

#include <malloc.h>
#include <sys/mman.h>

static void start(void)
{
    start_on_glibc("SGIPOOL_PURGE_DELAY=never");
    shelf_shares_large = true;
}

static char *take(size_t size)
{
    return route_alloc(size, CALL_MALLOC, NULL);
}

/* Leaves blocks of these sizes on the shelf, full of ones. */
static void shelve(char **blocks, const size_t *sizes, size_t count)
{
    start();
    thresholds_note_unmapped(GREATEST_REUSED);
    for (size_t i = 0; i < count; i++)
        blocks[i] = memset(take(sizes[i]), 1, sizes[i]);
    for (size_t i = 0; i < count; i++)
        route_free(blocks[i]);
    assert_heap_valid();
}

static char *shelve_one(size_t size)
{
    char *block;
    shelve(&block, &size, 1);
    assert_true(shelf_read().now > size);
    return block;
}

UNIT(a_size_is_rounded_and_kept_only_once_glibc_would_reuse_it)
{
    const size_t size = 2 * MIB + 10 * KIB;
    start();
    char *block = take(size);
    assert_in_range(route_usable_size(block), size, size + 4 * KIB);
    route_free(block);
    assert_int_equal(shelf_read().now, 0);
    block = take(size);
    assert_true(route_usable_size(block) >= list_block_size(list_for_libc_request(size)));
    assert_false(ledger_has_header(block));
    route_free(block);
    assert_true(shelf_read().large > size);
    assert_ptr_equal(take(size + 50 * KIB), block);
}

UNIT(the_best_fit_serves_if_it_is_at_most_twice_as_large)
{
    char *blocks[4];
    shelve(blocks, (size_t[]){8 * MIB, 3 * MIB, 2 * MIB, 2 * MIB + MIB / 2}, 4);
    struct thread *thread = thread_current();
    assert_ptr_equal(large_take(thread, 2 * MIB + KIB), blocks[3]);
    assert_ptr_equal(large_take(thread, 2 * MIB + KIB), blocks[1]);
    assert_null(large_take(thread, 2 * MIB + KIB));
    assert_null(large_take(thread, 4 * MIB - KIB));
    assert_ptr_equal(large_take(thread, 4 * MIB + KIB), blocks[0]);
    assert_ptr_equal(large_take(thread, 2 * MIB), blocks[2]);
}

UNIT(the_greatest_class_ends_the_search)
{
    char *block = shelve_one(GREATEST_REUSED - KIB);
    char *beyond = take(GREATEST_REUSED + MIB);
    assert_ptr_not_equal(beyond, block);
    route_free(beyond);
    assert_ptr_equal(take(GREATEST_REUSED), block);
    assert_int_equal(shelf_read().now, 0);
}

UNIT(a_listed_size_takes_a_larger_block_too)
{
    char *block = shelve_one(MIB + MIB / 4);
    assert_ptr_equal(take(MIB - KIB), block);
}

UNIT(the_rest_of_a_batch_of_larger_blocks_stays_on_the_shelf)
{
    const size_t size = 256 * KIB;
    start();
    thresholds_note_unmapped(MIB);
    size_t id = list_for_libc_request(size);
    char *first = take(size), *second = take(size);
    sgipool_set_next(first, seal_secret, second, LEAST_BLOCK);
    sgipool_set_next(second, seal_secret, NULL, LEAST_BLOCK);
    shelf_demand[id] = SHELF_WANTED;
    shelf_put(thread_current(), id, (struct shelf_batch){first, 2});
    assert_ptr_equal(take(160 * KIB), first);
    assert_heap_valid();
    assert_ptr_equal(take(160 * KIB), second);
}

UNIT(a_miss_widens_the_largest_block_that_is_too_small_and_keeps_its_pages)
{
    char *blocks[2];
    shelve(blocks, (size_t[]){2 * MIB, 3 * MIB}, 2);
    char *widened = take(8 * MIB);
    assert_true(route_usable_size(widened) >= 8 * MIB);
    assert_true(is_filled(widened + LEAST_BLOCK, 1, 3 * MIB - LEAST_BLOCK));
    assert_ptr_equal(take(2 * MIB), blocks[0]);
    assert_int_equal(shelf_read().now, 0);
    ledger_flush(&thread_current()->ledger);
    assert_int_equal(ledger_live(), ledger_size(widened) + ledger_size(blocks[0]));
}

UNIT(calloc_and_aligned_requests_widen_nothing)
{
    char *block = shelve_one(2 * MIB);
    assert_true(is_filled(route_calloc(8 * MIB), 0, 8 * MIB));
    assert_int_equal((uintptr_t)route_aligned(4096, 8 * MIB, CALL_MEMALIGN) % 4096, 0);
    assert_ptr_equal(take(2 * MIB), block);
}

static void *refuse(void *block, size_t size)
{
    (void)block;
    (void)size;
    return NULL;
}

UNIT(a_block_that_cannot_be_widened_is_freed)
{
    shelve_one(2 * MIB);
    libc.realloc = refuse;
    char *block = take(8 * MIB);
    ledger_flush(&thread_current()->ledger);
    assert_true(route_usable_size(block) >= 8 * MIB);
    assert_int_equal(ledger_live(), ledger_size(block));
}

UNIT(a_block_of_a_heap_is_freed_and_not_copied)
{
    mallopt(M_MMAP_MAX, 0);
    shelve_one(2 * MIB);
    assert_null(large_take_smaller(thread_current(), 8 * MIB));
    ledger_flush(&thread_current()->ledger);
    assert_true(!shelf_read().now && ledger_live() < 4 * KIB);
}

UNIT(calloc_clears_all_of_a_larger_block)
{
    char *block = shelve_one(3 * MIB);
    memset(block + LEAST_BLOCK, 1, route_usable_size(block) - LEAST_BLOCK);
    assert_ptr_equal(route_calloc(2 * MIB), block);
    assert_true(is_filled(block, 0, route_usable_size(block)));
}

UNIT(a_misaligned_block_makes_way_for_one_that_serves_both_kinds)
{
    shelve_one(2 * MIB);
    char *aligned = route_aligned(256, 2 * MIB, CALL_MEMALIGN);
    assert_true((uintptr_t)aligned % 256 == 0 && !shelf_read().now);
    route_free(aligned);
    assert_ptr_equal(take(2 * MIB), aligned);
}

UNIT(a_block_between_two_classes_is_not_kept)
{
    shelve_one(2 * MIB);
    route_free(route_realloc(take(2 * MIB), 2 * MIB + 64 * KIB));
    assert_int_equal(shelf_read().now, 0);
}

UNIT(a_block_that_glibc_would_unmap_is_not_read)
{
    start();
    char *block = route_aligned(os_page_size, 2 * MIB, CALL_MEMALIGN);
    assert_int_equal(mprotect(block, 2 * MIB, PROT_NONE), 0);
    route_free(block);
    assert_false(os_is_mapped(block));
}
