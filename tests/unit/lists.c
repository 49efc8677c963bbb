/* How much a thread's lists keep. The clock stands still. */
#include "unit.h"

#include "alloc/route.h"
#include "cache/shelf.h"

static void *blocks[1 << 18];
static size_t libc_requests;

static void *count_request(size_t size)
{
    libc_requests++;
    return malloc(size);
}

static void start(char *setting)
{
    libc.malloc = count_request;
    start_on_glibc(setting);
}

static void take(size_t size, size_t count)
{
    for (size_t i = 0; i < count; i++)
        blocks[i] = route_alloc(size, CALL_MALLOC, NULL);
}

static void give(size_t count)
{
    for (size_t i = 0; i < count; i++)
        route_free(blocks[i]);
}

static void run_rounds(size_t rounds, size_t size, size_t count)
{
    while (rounds--) {
        take(size, count);
        give(count);
    }
}

static struct sgipool_list *list_of(size_t size)
{
    return &thread_current()->cache.lists[list_for_malloc(size)];
}

static bool rounds_come_to_hit(size_t size)
{
    run_rounds(1000, size, 10);
    size_t before = libc_requests;
    run_rounds(10, size, 10);
    return libc_requests == before;
}

UNIT(libcs_blocks_are_kept_once_they_are_reused_often)
{
    start(NULL);
    static const size_t sizes[] = {200, 1000, 4096, 5000, 20000};
    for (const size_t *size = sizes; size < sizes + COUNT_OF(sizes); size++) {
        run_rounds(2, *size, 1);
        assert_int_equal(list_length(list_of(*size)), 0);
        assert_true(rounds_come_to_hit(*size));
    }
}

UNIT(a_size_that_is_not_reused_is_not_rounded_up)
{
    start(NULL);
    take(33000, 1);
    assert_in_range(route_usable_size(blocks[0]), 33000, 33000 + BLOCK_STEP);
}

UNIT(a_list_that_a_burst_overruns_keeps_one_batch_of_libcs_blocks)
{
    start(NULL);
    assert_true(rounds_come_to_hit(1000));
    for (int round = 0; round < 3; round++) {
        take(1000, 5000);
        assert_true(!round || list_of(1000)->capacity < 64);
        give(5000);
        assert_in_range(list_length(list_of(1000)), 0, 32);
    }
}

UNIT(a_round_that_fits_stays_on_the_pools_list)
{
    start(NULL);
    run_rounds(3, 64, 12000);
    assert_true(list_length(list_of(64)) >= 12000);
}

UNIT(a_review_spares_a_busy_list_unless_the_budget_is_spent)
{
    start(NULL);
    run_rounds(100, 64, 8000);
    size_t capacity = list_of(64)->capacity;
    list_review(thread_current());
    assert_true(list_length(list_of(64)) >= 8000);
    run_rounds(100, 64, 8000);
    list_budget = 0;
    list_review(thread_current());
    assert_int_equal(list_of(64)->capacity, capacity / 2);
}

UNIT(no_list_is_emptied_if_nothing_may_go_back)
{
    start("SGIPOOL_PURGE_DELAY=never");
    run_rounds(3, 64, 1000);
    for (int second = 0; second < 5; second++)
        decay_tick(sgipool_checked_clock += 1000);
    assert_true(list_length(list_of(64)) >= 1000);
}

UNIT(the_budget_follows_the_heap_and_the_limit)
{
    start(NULL);
    size_t at_first = list_budget;
    take(1000, 50000);
    assert_true(list_budget > at_first + 2 * MIB);
    settings.limit = 64 * MIB;
    decay_tick(sgipool_checked_clock += 1000);
    assert_true(list_budget < settings.limit / 16);
}

/* As in the child of a fork. */
UNIT(abandoned_lists_leave_the_budget)
{
    start(NULL);
    for (int life = 0; life < 30; life++) {
        run_rounds(5, 64, 8000);
        assert_true(list_length(list_of(64)) >= 8000);
        list_abandon_all(thread_current());
    }
}

UNIT(frees_in_address_order_keep_a_longer_list_and_look_ahead)
{
    const size_t count = 100000;
    start(NULL);
    run_rounds(1, 64, count);
    assert_true(list_of(64)->capacity > LEAST_CAPACITY && thread_current()->cache.lookahead > 0);
    take(64, count);
    for (size_t i = 0; i < count; i++)
        route_free(blocks[i * 7919 % count]);
    assert_int_equal(list_of(64)->capacity, LEAST_CAPACITY);
}

static pthread_key_t key;
static bool has_hit_in_destructor;

static void destroy(void *value)
{
    (void)value;
    has_hit_in_destructor = rounds_come_to_hit(600);
}

/* Returns its home shard. */
static void *live_briefly(void *value)
{
    run_rounds(100, 2000, 10);
    pthread_setspecific(key, value);
    return thread_current()->pool.home;
}

UNIT(key_destructors_have_lists_and_leave_nothing_on_them)
{
    start(NULL);
    pthread_key_create(&key, destroy);
    run_thread(live_briefly, &key);
    assert_true(has_hit_in_destructor);
    assert_int_equal(ledger_live_with(ledger_pending(&thread_newest()->ledger)), shelf_read().now);
}

UNIT(threads_spread_over_the_shards)
{
    start(NULL);
    assert_ptr_not_equal(thread_get()->pool.home, shards + 1);
    pthread_key_create(&key, destroy);
    assert_ptr_equal(run_thread(live_briefly, NULL), shards + 1);
}

UNIT(first_refills_are_smaller_in_a_crowded_shard)
{
    start(NULL);
    take(16, 1);
    thread_current()->pool.home->threads = 100;
    take(32, 1);
    assert_true(list_length(list_of(32)) <= list_length(list_of(16)) / 2);
}

UNIT(small_blocks_grow_from_list_to_list)
{
    start(NULL);
    libc.realloc = NULL;
    size_t before = 0;
    for (int round = 0; round < 2000; round++) {
        before = round == 1000 ? libc_requests : before;
        route_free(route_realloc(route_alloc(300, CALL_MALLOC, NULL), 700));
    }
    assert_int_equal(libc_requests, before);
}
