/* The shelf: when it wants blocks, how it holds them, and how they leave. */
#include "unit.h"

#include "alloc/route.h"
#include "base/gate.h"
#include "cache/rack.h"

#include <signal.h>
#include <sys/wait.h>
#include <unistd.h>

#define SMALL list_for_libc_request(200)
#define MEDIUM list_for_libc_request(1000)

static struct thread *own, others[2];
static size_t frees;

static void count_free(void *block)
{
    frees++;
    free(block);
}

/* With two more racks, whose threads are only records. */
static void start(void)
{
    libc.free = count_free;
    start_on_glibc("SGIPOOL_PURGE_DELAY=never");
    own = thread_get();
    for (size_t i = 0; i < COUNT_OF(others); i++)
        others[i].pool.home = &shards[shards_used++];
}

static void want(size_t id)
{
    shelf_note_release(id);
    shelf_raise_demand(id, SHELF_RELEASED);
}

/* glibc may give a little more from a hole. */
static void *obtain(size_t id)
{
    for (;;) {
        void *block = ledger_obtain(&own->ledger, list_block_size(id), CALL_MALLOC, 0);
        if (id >= LIBC_LIST_END || ledger_usable(block) == list_block_size(id))
            return block;
    }
}

static struct shelf_batch make_batch(size_t id, size_t count)
{
    struct shelf_batch batch = {NULL, count};
    while (count--) {
        void *block = obtain(id);
        sgipool_set_next(block, seal_secret, batch.first, LEAST_BLOCK);
        batch.first = block;
    }
    return batch;
}

static void *stock(struct thread *thread, size_t id, size_t count)
{
    struct shelf_batch batch = make_batch(id, count);
    want(id);
    assert_true(shelf_put(thread, id, batch));
    return batch.first;
}

static size_t bytes_of(size_t id, size_t count)
{
    return count * (list_block_size(id) + HEADER_SIZE);
}

static void assert_next_batch(struct thread *thread, size_t id, const void *first, size_t count)
{
    struct shelf_batch batch = shelf_take(thread, id);
    assert_ptr_equal(batch.first, first);
    assert_int_equal(batch.count, count);
}

static void use_once(size_t size)
{
    route_free(route_alloc(size, CALL_MALLOC, NULL));
}

UNIT(a_class_is_wanted_once_a_block_has_gone_and_another_is_asked_for)
{
    start();
    size_t size = list_block_size(MEDIUM);
    void *first = route_alloc(size, CALL_MALLOC, NULL);
    void *second = route_alloc(size, CALL_MALLOC, NULL);
    route_free(first);
    route_free(second);
    assert_true(frees == 2 && !shelf_wants(MEDIUM) && !shelf_read().now);
    void *kept = route_alloc(size, CALL_MALLOC, NULL);
    assert_true(shelf_wants(MEDIUM) && !shelf_wants(MEDIUM + 1));
    route_free(kept);
    assert_int_equal(frees, 2);
    assert_next_batch(others, MEDIUM, kept, 1);
}

UNIT(blocks_without_room_for_a_label_are_never_wanted)
{
    start();
    for (size_t id = FIRST_LIBC_LIST; id < LIBC_CLASS_END; id++) {
        want(id);
        assert_int_equal(shelf_wants(id), list_block_size(id) >= 4 * sizeof(sgipool_word));
    }
}

UNIT(large_classes_are_wanted_only_once_threads_share_them)
{
    start();
    use_once(MIB); /* glibc now takes such blocks from its heap */
    size_t id = list_for_libc_request(256 * KIB);
    use_once(256 * KIB);
    use_once(256 * KIB);
    assert_false(shelf_wants(id));
    shelf_shares_large = true;
    list_flush_all(own);
    use_once(256 * KIB);
    assert_true(shelf_wants(id));
}

UNIT(an_unwanted_batch_goes_to_libc)
{
    start();
    assert_false(shelf_put(own, SMALL, make_batch(SMALL, 7)));
    assert_true(frees == 7 && !shelf_read().now && !shelf_stocked[SMALL]);
    assert_int_equal(shelf_demand[SMALL], SHELF_RELEASED);
}

UNIT(batches_come_back_whole_and_newest_first)
{
    start();
    void *longest = stock(own, SMALL, GREATEST_CAPACITY + 1), *other = stock(own, MEDIUM, 3);
    void *single = stock(own, SMALL, 1);
    assert_int_equal(shelf_read().now,
                     bytes_of(SMALL, GREATEST_CAPACITY + 2) + bytes_of(MEDIUM, 3));
    assert_heap_valid();
    assert_next_batch(own, SMALL, single, 1);
    assert_next_batch(own, SMALL, longest, GREATEST_CAPACITY + 1);
    assert_next_batch(own, SMALL, NULL, 0);
    assert_next_batch(own, MEDIUM, other, 3);
    assert_true(!shelf_read().now && !frees);
}

/* A link gives the secret away, and the label would pass for the mark of a freed block. */
UNIT(a_block_leaves_without_its_link_and_label)
{
    start();
    stock(own, SMALL, 2);
    void *first = stock(own, SMALL, 2);
    assert_ptr_equal(route_alloc(list_block_size(SMALL), CALL_MALLOC, NULL), first);
    assert_true(is_filled((sgipool_word *)first + 1, 0, 3 * sizeof(sgipool_word)));
}

UNIT(a_list_takes_what_it_can_hold_of_a_batch_and_leaves_the_rest)
{
    const size_t count = 3000;
    start();
    stock(others, MEDIUM, count);
    struct sgipool_list *list = list_get(own, MEDIUM);
    assert_non_null(list_restock(own, MEDIUM));
    assert_in_range(list_length(list), 100, count / 2);
    assert_int_equal(shelf_read().now, bytes_of(MEDIUM, count - 1 - list_length(list)));
    assert_heap_valid();
}

UNIT(a_thread_takes_from_its_own_rack_first_and_then_from_any)
{
    start();
    void *lower = stock(others, SMALL, 1), *upper = stock(others + 1, SMALL, 2);
    void *first = stock(own, SMALL, 3);
    assert_next_batch(others + 1, SMALL, upper, 2);
    assert_next_batch(others + 1, SMALL, first, 3);
    assert_next_batch(own, SMALL, lower, 1);
    assert_next_batch(own, SMALL, NULL, 0);
    assert_int_equal(shelf_stocked[SMALL], 0);
}

UNIT(a_thread_that_reuses_its_own_blocks_writes_nothing_shared)
{
    start();
    stock(others, SMALL, 1);
    uint32_t bits = shelf_stocked[SMALL];
    assert_int_equal(shelf_take(others, SMALL).count, 1);
    assert_int_equal(shelf_stocked[SMALL], bits);
}

UNIT(a_closed_gate_leaves_the_shelf_as_it_is)
{
    start();
    void *first = stock(own, SMALL, 3);
    gate_before_fork();
    assert_false(shelf_put(own, SMALL, make_batch(SMALL, 2)));
    assert_next_batch(own, SMALL, NULL, 0);
    shelf_close(LIBC_CLASS_END, false);
    assert_false(shelf_drain(&own->ledger));
    gate_after_fork_in_parent();
    assert_int_equal(frees, 2);
    assert_next_batch(own, SMALL, first, 3);
}

UNIT(the_level_remembers_its_least)
{
    start();
    for (int i = 0; i < 3; i++)
        stock(own, SMALL, 10);
    assert_int_equal(shelf_read().least, 0);
    shelf_restart_level();
    assert_int_equal(shelf_read().least, bytes_of(SMALL, 30));
    shelf_take(others, SMALL);
    stock(own, SMALL, 50);
    assert_int_equal(shelf_read().least, bytes_of(SMALL, 20));
}

UNIT(only_a_rise_past_the_last_mark_is_news)
{
    start();
    stock(own, MEDIUM, 100);
    assert_false(shelf_has_grown);
    stock(others, MEDIUM, 300);
    assert_true(shelf_has_grown && others->ledger.has_news);
    shelf_has_grown = false;
    shelf_put(others, MEDIUM, shelf_take(others, MEDIUM));
    assert_false(shelf_has_grown);
    struct shelf_batch batch = shelf_take(others, MEDIUM);
    shelf_restart_level();
    shelf_put(others, MEDIUM, batch);
    assert_true(shelf_has_grown);
}

UNIT(closing_drains_the_classes_below_its_end)
{
    start();
    stock(own, SMALL, 3);
    stock(others, SMALL, 4);
    stock(own, MEDIUM, 5);
    shelf_close(MEDIUM, false);
    assert_true(!shelf_wants(SMALL) && shelf_wants(MEDIUM) && !frees);
    assert_false(shelf_drain(&own->ledger));
    assert_int_equal(frees, 7);
    assert_int_equal(shelf_read().now, bytes_of(MEDIUM, 5));
    shelf_raise_demand(SMALL, SHELF_RELEASED);
    assert_true(shelf_wants(SMALL));
}

UNIT(a_review_spares_a_class_once_for_each_time_it_is_used)
{
    start();
    stock(own, SMALL, 1);
    stock(own, MEDIUM, 1);
    shelf_take(own, MEDIUM);
    shelf_close(LIBC_CLASS_END, true);
    assert_true(!shelf_wants(SMALL) && shelf_wants(MEDIUM));
    shelf_close(LIBC_CLASS_END, true);
    assert_false(shelf_wants(MEDIUM));
}

UNIT(a_class_in_use_is_wanted_again_at_its_next_miss)
{
    start();
    stock(own, MEDIUM, 1);
    shelf_take(own, MEDIUM);
    shelf_close(LIBC_CLASS_END, false);
    assert_false(shelf_wants(MEDIUM));
    route_alloc(list_block_size(MEDIUM), CALL_MALLOC, NULL);
    assert_true(shelf_wants(MEDIUM));
}

static void drain_in_steps(size_t total, size_t least_step, size_t greatest_step)
{
    shelf_close(LIBC_CLASS_END, false);
    size_t before = 0;
    for (; shelf_drain(&own->ledger); before = frees)
        assert_in_range(frees - before, least_step, greatest_step);
    assert_true(frees == total && frees - before <= greatest_step && !shelf_read().now);
}

UNIT(a_step_of_draining_frees_a_bounded_count_of_blocks)
{
    start();
    for (size_t i = 0; i < 400; i++)
        stock(own, SMALL + i % 8, 100);
    drain_in_steps(40000, 4000, 10000);
}

UNIT(a_step_of_draining_frees_a_bounded_count_of_bytes)
{
    start();
    for (size_t i = 0; i < 50; i++)
        stock(own, list_for_libc_request(4 * MIB), 1);
    drain_in_steps(50, 4, 8);
}

UNIT(eviction_takes_the_largest_and_spares_the_listed)
{
    start();
    stock(own, MEDIUM, 1);
    for (size_t size = 2 * MIB; size <= 8 * MIB; size *= 2)
        stock(others, list_for_libc_request(size), 1);
    shelf_evict(&own->ledger, 9 * MIB, false);
    assert_int_equal(frees, 2);
    assert_in_range(shelf_read().large, 2 * MIB, 2 * MIB + 8 * KIB);
    shelf_evict(&own->ledger, SIZE_MAX, false);
    assert_true(!shelf_read().large && shelf_read().now == bytes_of(MEDIUM, 1));
}

static bool taking_aborts(size_t id)
{
    int status;
    if (fork() == 0) {
        close(STDERR_FILENO);
        shelf_take(own, id);
        _exit(0);
    }
    wait(&status);
    return WIFSIGNALED(status) && WTERMSIG(status) == SIGABRT;
}

UNIT(damage_to_any_byte_of_a_label_is_noticed)
{
    start();
    stock(own, SMALL, 2);
    char *label = rack_label(stock(own, SMALL, 2));
    for (size_t i = 0; i < 2 * sizeof(sgipool_word); i++) {
        label[i] ^= 16;
        assert_non_null(validate_heap());
        assert_true(taking_aborts(SMALL));
        label[i] ^= 16;
    }
    assert_false(taking_aborts(SMALL));
}

#define assert_noticed(place)                                                                      \
    do {                                                                                           \
        (place) ^= 1;                                                                              \
        assert_non_null(validate_heap());                                                          \
        (place) ^= 1;                                                                              \
        assert_heap_valid();                                                                       \
    } while (0)

UNIT(the_validator_checks_the_racks)
{
    start();
    char *second = sgipool_next(stock(own, SMALL, 3), seal_secret, LEAST_BLOCK);
    assert_noticed(second[0]);
    assert_noticed(racks->bytes);
    assert_noticed(racks->large);
    assert_noticed(shelf_stocked[SMALL]);
    struct shelf_batch batch = shelf_take(own, SMALL);
    batch.count++;
    shelf_put(own, SMALL, batch);
    assert_non_null(validate_heap());
}

UNIT(no_block_is_lost_or_doubled_in_random_use)
{
    start();
    const size_t ids[] = {SMALL, MEDIUM, list_for_libc_request(2 * MIB)};
    struct thread *threads[] = {own, others, others + 1};
    size_t made = 0;
    for (uint64_t seed = 0, step = 0; step < 3000; step++) {
        size_t id = ids[pick(&seed, COUNT_OF(ids))], choice = pick(&seed, 20);
        struct thread *thread = threads[pick(&seed, COUNT_OF(threads))];
        if (choice < 10) {
            size_t count = id < LIBC_LIST_END ? 1 + pick(&seed, 9) : 1;
            stock(thread, id, count);
            made += count;
        } else if (choice < 17) {
            struct shelf_batch batch = shelf_take(thread, id);
            if (batch.count)
                shelf_put(threads[pick(&seed, COUNT_OF(threads))], id, batch);
        } else if (choice < 19) {
            shelf_close(id + 1, choice % 2);
            shelf_drain(&thread->ledger);
        } else {
            shelf_evict(&thread->ledger, pick(&seed, 8 * MIB), false);
        }
        assert_heap_valid();
    }
    shelf_close(LIBC_CLASS_END, false);
    while (shelf_drain(&own->ledger))
        continue;
    assert_true(frees == made && !shelf_read().now);
}
