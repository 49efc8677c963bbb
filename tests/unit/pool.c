/* The pool by itself: each behaviour that it takes from SGI's allocator, and giving memory back. */
#include "unit.h"

#include "alloc/route.h"
#include "base/gate.h"

#include <pthread.h>
#include <sys/mman.h>
#include <sys/resource.h>

static char *blocks[1 << 20];

static char *take(size_t size)
{
    char *block = sgipool_alloc(size);
    assert_true(pool_owns(block));
    return block;
}

static size_t take_bytes(size_t size, size_t bytes)
{
    for (size_t i = 0; i < bytes / size; i++)
        blocks[i] = memset(take(size), (int)i, size);
    return bytes / size;
}

static size_t listed(size_t size)
{
    return list_length(&thread_current()->cache.lists[class_for(size)]);
}

static void flush(void)
{
    list_flush_all(thread_current());
}

UNIT(classes_step_by_8_and_waste_little)
{
    for (size_t size = 1; size <= 4096; size++) {
        size_t class_id = class_for(size), held = size_classes[class_id].size;
        assert_true(held >= size &&
                    (class_id == FIRST_CLASS || size_classes[class_id - 1].size < size));
        if (size <= 128) {
            assert_int_equal(held, round_up(size, 8));
            assert_true(CHUNK_SIZE % held * 500 < CHUNK_SIZE);
        }
    }
    assert_int_equal(class_for(4096), TAG_COUNT - 1);
}

UNIT(only_the_start_of_a_block_passes_for_one)
{
    for (const struct size_class *layout = size_classes + FIRST_CLASS;
         layout < size_classes + TAG_COUNT; layout++)
        for (size_t offset = 0; offset < CHUNK_SIZE; offset++) {
            assert_int_equal(class_block_at(layout, offset), offset / layout->size);
            assert_int_equal(class_starts_block(layout->reciprocal, layout->bound, (void *)offset),
                             offset % layout->size == 0 && offset + layout->size <= CHUNK_SIZE);
        }
}

UNIT(blocks_have_no_header_and_lists_run_through_them)
{
    start_heap(NULL);
    for (size_t size = 8; size <= 128; size += 8) {
        char *first = take(size), *second = take(size);
        assert_ptr_equal(second, first + size);
        sgipool_free_unsized(first);
        sgipool_free_unsized(second);
        assert_ptr_equal(sgipool_next(second, seal_secret, size), first);
        assert_null(memmem(second, size, &first, sizeof first)); /* the link is mangled */
        assert_ptr_equal(take(size), second);
    }
    assert_heap_valid();
}

UNIT(first_refill_is_20_and_later_ones_grow)
{
    start_heap(NULL);
    for (size_t batch = 20; batch <= 160; batch *= 2) {
        take(32);
        assert_int_equal(listed(32), batch - 1);
        while (listed(32))
            take(32);
    }
}

UNIT(refill_comes_short_when_the_chunk_runs_out)
{
    start_heap(NULL);
    size_t count = take_bytes(128, (20 + 40 + 80 + 160) * 128UL);
    take(128);
    assert_int_equal(listed(128) + 1, CHUNK_SIZE / 128 - count);
    assert_int_equal(shards[0].classes[class_for(128)].chunks, 1);
}

UNIT(an_empty_chunk_serves_any_size)
{
    start_heap(NULL);
    char *small = take(16);
    take(48);
    sgipool_free_unsized(small);
    flush();
    assert_ptr_equal(take(112), small);
    assert_heap_valid();
}

UNIT(growth_is_twice_the_need_plus_a_sixteenth)
{
    start_heap(NULL);
    size_t steps = 0;
    for (size_t mapped = 0; mapped < 3 * MIB; take(64))
        if (range_figures.mapped != mapped) {
            assert_int_equal(range_figures.mapped - mapped,
                             (2 + mapped / CHUNK_SIZE / 16) * CHUNK_SIZE);
            mapped = range_figures.mapped;
            steps++;
        }
    assert_true(steps > 10);
}

UNIT(a_refused_list_borrows_from_a_larger_one)
{
    start_heap(NULL);
    char *large = take(96);
    take(40);
    sgipool_free_unsized(large);
    struct rlimit before, none = {1, RLIM_INFINITY};
    getrlimit(RLIMIT_DATA, &before);
    setrlimit(RLIMIT_DATA, &none);
    void *borrowed = sgipool_alloc(32);
    setrlimit(RLIMIT_DATA, &before);
    assert_ptr_equal(borrowed, large); /* the 40-byte list is not aligned enough */
    sgipool_free_unsized(borrowed);
    assert_heap_valid();
}

UNIT(growth_steps_over_another_mapping)
{
    start_heap(NULL);
    char *obstacle = mmap(range_address(3), CHUNK_SIZE, PROT_READ,
                          MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED, -1, 0);
    take_bytes(64, 2 * MIB);
    assert_false(pool_owns(obstacle));
    assert_heap_valid();
}

UNIT(an_aged_heap_refills_in_address_order)
{
    start_heap(NULL);
    size_t count = take_bytes(64, CHUNK_SIZE);
    for (size_t i = 0; i < count / 2; i++)
        sgipool_free_unsized(blocks[i * 7919 % (count / 2) * 2]);
    flush();
    for (size_t i = 0; i < count; i += 2)
        assert_ptr_equal(take(64), blocks[i]);
}

UNIT(capacity_follows_the_lists_use)
{
    start_heap(NULL);
    for (int round = 0; round < 6; round++)
        for (size_t i = 0, count = take_bytes(32, 32000); i < count; i++)
            sgipool_free_unsized(blocks[i]);
    assert_true(listed(32) >= 1000);
    for (size_t i = 0, count = take_bytes(32, 4 * MIB); i < count; i++)
        sgipool_free_unsized(blocks[i * 7919 % count]);
    assert_int_equal(thread_current()->cache.lists[class_for(32)].capacity, LEAST_CAPACITY);
}

UNIT(pages_go_back_around_live_blocks_and_come_into_use_again)
{
    start_heap("SGIPOOL_MAX_SIZE=4096");
    static const size_t sizes[] = {8, 24, 112, 3328};
    for (const size_t *size = sizes; size < sizes + COUNT_OF(sizes); size++) {
        size_t count = take_bytes(*size, 4 * MIB), stride = 100000 / *size;
        for (size_t i = 0; i < count; i++)
            if (i % stride)
                sgipool_free_unsized(blocks[i]);
        sgipool_trim();
        assert_heap_valid();
        assert_true(range_figures.resident <= (count / stride + 1) * 2 * os_page_size);
        for (size_t i = 0; i < count; i++) {
            if (i % stride)
                blocks[i] = memset(take(*size), (int)i, *size);
        }
        assert_heap_valid();
        for (size_t i = 0; i < count; i++) {
            assert_true(blocks[i][0] == (char)i && blocks[i][*size - 1] == (char)i);
            sgipool_free_unsized(blocks[i]);
        }
        sgipool_trim();
        assert_int_equal(range_figures.resident + range_figures.mapped, 0);
    }
}

UNIT(a_closed_gate_turns_refills_away_and_defers_spills)
{
    start_heap(NULL);
    size_t count = take_bytes(64, MIB);
    gate_before_fork();
    assert_false(list_refill(thread_current(), class_for(16), FROM_NEW_PAGES));
    for (size_t i = 0; i < count; i++)
        sgipool_free_unsized(blocks[i]);
    gate_after_fork_in_parent();
    sgipool_trim();
    assert_int_equal(range_figures.resident, 0);
    assert_heap_valid();
}

static void expect_closed_gate(void)
{
    function_called();
    assert_false(gate_enter());
}

/* An earlier fork handler may already have started a thread in the child. */
UNIT(a_child_tidies_up_before_it_opens_the_gate)
{
    gate_before_fork();
    expect_function_call(expect_closed_gate);
    gate_after_fork_in_child(expect_closed_gate);
    assert_true(gate_enter());
}

UNIT(a_seal_alone_is_no_double_free)
{
    start_heap(NULL);
    char *block = take(16);
    sgipool_set_next(block, 0, NULL, 16);
    sgipool_free_unsized(block);
    assert_ptr_equal(take(16), block);
}

UNIT(every_listed_size_has_a_class_that_fits_it_closely)
{
    for (size_t size = 1; size <= GREATEST_LISTED; size++) {
        size_t id = list_for_libc_request(size), held = list_block_size(id);
        assert_true(id < SGIPOOL_LIST_COUNT && held >= size && held <= size + size / 16 + 24);
        assert_int_equal(list_for_round(held - HEADER_SIZE), id);
        assert_true(size < 32 || size & (size - 1) || held == size + HEADER_SIZE);
    }
}

static void *take_from_another_shard(void *size)
{
    void *block = take((uintptr_t)size);
    sgipool_free_unsized(block);
    return shard_owns(shards, chunk_of(block)) ? block : NULL;
}

static bool another_thread_gets_our_blocks(void)
{
    pthread_t thread;
    void *block;
    pthread_create(&thread, NULL, take_from_another_shard, (void *)64);
    pthread_join(thread, &block);
    sgipool_trim();
    return block;
}

UNIT(a_shard_shares_free_blocks_only_if_it_has_plenty)
{
    start_heap("SGIPOOL_PURGE_DELAY=never");
    size_t count = take_bytes(64, 4 * MIB);
    sgipool_free_unsized(blocks[0]);
    flush();
    assert_false(another_thread_gets_our_blocks());
    for (size_t i = 2; i < count; i += 2)
        sgipool_free_unsized(blocks[i]);
    assert_true(another_thread_gets_our_blocks());
}

UNIT(a_purge_goes_in_bounded_steps)
{
    start_heap("SGIPOOL_PURGE_DELAY=never");
    for (size_t i = 0, count = take_bytes(128, 64 * MIB); i < count; i++)
        sgipool_free_unsized(blocks[i]);
    assert_in_range(pool_purge(SIZE_MAX, false), MIB, 12 * MIB);
    assert_heap_valid();
}

/* Leaves one block in each of the first chunks, and the rest empty. */
static void thin_out(size_t bytes, size_t sparse_bytes)
{
    for (size_t i = 0, count = take_bytes(128, bytes); i < count; i++)
        if (i * 128 % CHUNK_SIZE || i * 128 >= sparse_bytes)
            sgipool_free_unsized(blocks[i]);
    flush();
}

UNIT(a_step_visits_a_bounded_count_of_chunks)
{
    start_heap("SGIPOOL_PURGE_DELAY=never");
    size_t count = take_bytes(128, 64 * MIB), chunk_blocks = CHUNK_SIZE / 128;
    for (size_t i = 0; i < count; i++)
        if (i % chunk_blocks >= chunk_blocks / 4)
            sgipool_free_unsized(blocks[i]);
    assert_true(pool_purge(SIZE_MAX, false) <= 128 * CHUNK_SIZE / 4 * 3);
}

UNIT(empty_chunks_go_first_unless_the_sparse_ones_are_overdue)
{
    start_heap("SGIPOOL_PURGE_DELAY=never");
    thin_out(6 * MIB, MIB);
    size_t sparse = shards->sparse ? chunk_page_bytes(shards->sparse->idle) : 0;
    const struct chunk *first = shards->sparse;
    assert_true(pool_purge(1, false) > CHUNK_SIZE); /* with its neighbours */
    assert_ptr_equal(shards->sparse, first);
    assert_true(!sparse || pool_purge(1, true) == sparse);
}

UNIT(the_newest_empty_chunk_is_used_first)
{
    start_heap(NULL);
    char *older = take(16), *newer = take(32);
    sgipool_free_unsized(older);
    flush();
    sgipool_free_unsized(newer);
    flush();
    assert_ptr_equal(take(64), newer);
}

UNIT(refills_carry_on_in_the_next_chunk)
{
    start_heap(NULL);
    size_t chunk_blocks = CHUNK_SIZE / 64;
    take_bytes(64, 4 * CHUNK_SIZE);
    static const size_t order[] = {0, 3, 2, 1};
    for (size_t place = 0; place < COUNT_OF(order); place++) {
        for (size_t i = 0; i < chunk_blocks; i += 2)
            sgipool_free_unsized(blocks[order[place] * chunk_blocks + i]);
        flush();
    }
    for (size_t i = 0; i < 4 * chunk_blocks; i += 2)
        assert_ptr_equal(take(64), blocks[i]);
}

static void *leave_a_gap(void *nothing)
{
    take_bytes(64, CHUNK_SIZE);
    sgipool_free_unsized(blocks[7]);
    return nothing;
}

static void *leave_empty_chunks(void *nothing)
{
    thin_out(4 * MIB, 0);
    return nothing;
}

static void start_after_a_thread(void *(*work)(void *))
{
    start_heap("SGIPOOL_PURGE_DELAY=never");
    thread_get();
    pthread_t thread;
    pthread_create(&thread, NULL, work, NULL);
    pthread_join(thread, NULL);
}

UNIT(a_shard_without_threads_shares_all_its_free_blocks)
{
    start_after_a_thread(leave_a_gap);
    assert_ptr_equal(take(64), blocks[7]);
}

UNIT(another_shards_empty_chunks_are_used_or_purged)
{
    start_after_a_thread(leave_empty_chunks);
    size_t resident = range_figures.resident;
    take_bytes(48, MIB);
    assert_int_equal(range_figures.resident, resident);
    assert_true(pool_purge(1, false) > 0);
}

UNIT(a_pool_that_has_shrunk_gives_up_the_rest_of_its_huge_page)
{
    start_heap("SGIPOOL_PURGE_DELAY=never");
    thin_out(10 * MIB + 4 * CHUNK_SIZE, 0);
    while (pool_purge(SIZE_MAX, false))
        continue;
    assert_int_equal(range_figures.resident, 0);
}

UNIT(free_still_hits_beside_purged_pages)
{
    start_heap(NULL);
    size_t count = take_bytes(64, CHUNK_SIZE);
    for (size_t i = 2; i < count; i++)
        sgipool_free_unsized(blocks[i]);
    sgipool_trim();
    assert_int_equal(range_figures.resident, os_page_size);
    assert_non_null(
        route_pool_list(sgipool_thread_cache, sgipool_tag_of(&range, blocks[0]), blocks[0]));
    assert_ptr_equal(take(64), blocks[2]);
    assert_int_equal(range_figures.resident, os_page_size);
}

UNIT(the_validator_notices_damage)
{
    start_heap(NULL);
    char *block = take(64);
    sgipool_free_unsized(block);
    block[3] ^= 1;
    assert_non_null(validate_heap());
    block[3] ^= 1;
    assert_heap_valid();
    range_figures.empty++;
    assert_non_null(validate_heap());
    range_figures.empty--;
    chunk_of(block)->out++;
    assert_non_null(validate_heap());
}
