/* The pool by itself: each behaviour that it takes from SGI's allocator, and giving memory back. */
#include "unit.h"

#include "base/gate.h"
#include "pool/thread.h"

#include <sys/mman.h>
#include <sys/resource.h>

static char *blocks[1 << 20];

static char *take(size_t size)
{
    char *block = pool_alloc(class_for(size), REACH_HUGE);
    assert_non_null(block);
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
    return list_length(thread_list(thread_current(), class_for(size)));
}

static void flush(void)
{
    assert_true(gate_enter());
    thread_flush(thread_current());
    gate_leave();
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
    pool_start(128);
    for (size_t size = 8; size <= 128; size += 8) {
        char *first = take(size), *second = take(size);
        assert_ptr_equal(second, first + size);
        pool_free(first);
        pool_free(second);
        assert_ptr_equal(sgipool_next(second, chunk_secret, size), first);
        assert_null(memmem(second, size, &first, sizeof first)); /* the link is mangled */
        assert_ptr_equal(take(size), second);
    }
    assert_heap_valid();
}

UNIT(first_refill_is_20_and_later_ones_grow)
{
    pool_start(128);
    for (size_t batch = 20; batch <= 160; batch *= 2) {
        take(32);
        assert_int_equal(listed(32), batch - 1);
        while (listed(32))
            take(32);
    }
}

UNIT(refill_comes_short_when_the_chunk_runs_out)
{
    pool_start(128);
    size_t count = take_bytes(128, (20 + 40 + 80 + 160) * 128UL);
    take(128);
    assert_int_equal(listed(128) + 1, CHUNK_SIZE / 128 - count);
    assert_int_equal(shards[0].classes[class_for(128)].chunks, 1);
}

UNIT(an_empty_chunk_serves_any_size)
{
    pool_start(128);
    char *small = take(16);
    take(48);
    pool_free(small);
    flush();
    assert_ptr_equal(take(112), small);
    assert_heap_valid();
}

UNIT(growth_is_twice_the_need_plus_a_sixteenth)
{
    pool_start(128);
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
    pool_start(128);
    char *large = take(96);
    take(40);
    pool_free(large);
    struct rlimit before, none = {1, RLIM_INFINITY};
    getrlimit(RLIMIT_DATA, &before);
    setrlimit(RLIMIT_DATA, &none);
    void *grown = pool_alloc(class_for(32), REACH_GROW), *borrowed = pool_borrow(class_for(32), 16);
    setrlimit(RLIMIT_DATA, &before);
    assert_null(grown);
    assert_ptr_equal(borrowed, large); /* the 40-byte list is not aligned enough */
    pool_free(borrowed);
    assert_heap_valid();
}

UNIT(growth_steps_over_another_mapping)
{
    pool_start(128);
    char *obstacle = mmap(range_address(3), CHUNK_SIZE, PROT_READ,
                          MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED, -1, 0);
    take_bytes(64, 2 * MIB);
    assert_false(pool_owns(obstacle));
    assert_heap_valid();
}

UNIT(an_aged_heap_refills_in_address_order)
{
    pool_start(128);
    size_t count = take_bytes(64, CHUNK_SIZE);
    for (size_t i = 0; i < count / 2; i++)
        pool_free(blocks[i * 7919 % (count / 2) * 2]);
    flush();
    for (size_t i = 0; i < count; i += 2)
        assert_ptr_equal(take(64), blocks[i]);
}

UNIT(capacity_follows_the_lists_use)
{
    pool_start(128);
    for (int round = 0; round < 6; round++)
        for (size_t i = 0, count = take_bytes(32, 32000); i < count; i++)
            pool_free(blocks[i]);
    assert_true(listed(32) >= 1000);
    for (size_t i = 0, count = take_bytes(32, 4 * MIB); i < count; i++)
        pool_free(blocks[i * 7919 % count]);
    assert_int_equal(thread_current()->habits[class_for(32)].capacity, LEAST_CAPACITY);
}

UNIT(pages_go_back_around_live_blocks_and_come_into_use_again)
{
    pool_start(4096);
    static const size_t sizes[] = {8, 24, 112, 3328};
    for (const size_t *size = sizes; size < sizes + COUNT_OF(sizes); size++) {
        size_t count = take_bytes(*size, 4 * MIB), stride = 100000 / *size;
        for (size_t i = 0; i < count; i++)
            if (i % stride)
                pool_free(blocks[i]);
        pool_trim(false);
        assert_heap_valid();
        assert_true(range_figures.resident <= (count / stride + 1) * 2 * os_page_size);
        for (size_t i = 0; i < count; i++) {
            if (i % stride)
                blocks[i] = memset(take(*size), (int)i, *size);
        }
        assert_heap_valid();
        for (size_t i = 0; i < count; i++) {
            assert_true(blocks[i][0] == (char)i && blocks[i][*size - 1] == (char)i);
            pool_free(blocks[i]);
        }
        pool_trim(true);
        assert_int_equal(range_figures.resident + range_figures.mapped, 0);
    }
}

UNIT(a_closed_gate_turns_refills_away_and_defers_spills)
{
    pool_start(128);
    size_t count = take_bytes(64, MIB);
    gate_before_fork();
    assert_null(pool_alloc(class_for(16), REACH_GROW));
    for (size_t i = 0; i < count; i++)
        pool_free(blocks[i]);
    gate_after_fork_in_parent();
    pool_trim(false);
    assert_int_equal(pool_bytes_out(), 0);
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
    pool_start(128);
    char *block = take(16);
    sgipool_set_next(block, 0, NULL, 16);
    pool_free(block);
    assert_ptr_equal(take(16), block);
}

UNIT(the_validator_notices_damage)
{
    pool_start(128);
    char *block = take(64);
    pool_free(block);
    block[3] ^= 1;
    assert_non_null(pool_validate());
    block[3] ^= 1;
    assert_heap_valid();
    chunk_of(block)->out++;
    assert_non_null(pool_validate());
}
