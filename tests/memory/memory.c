/* How much is resident, and when. */
#include "watch.h"

#include <semaphore.h>
#include <sys/mman.h>

#define HEAP (120 * MIB)

static void **blocks;
static size_t count, base;

static size_t grown(void)
{
    size_t now = resident();
    return now > base ? now - base : 0;
}

/* What rule 1 lets a heap keep beside these bytes, and the unused end of a huge page. */
static size_t with_allowance(size_t bytes)
{
    return bytes + bytes / 8 + 2 * MIB + 2 * MIB;
}

/* Argument: SIZE */
static void fill_heap(void)
{
    stop_the_clock();
    size_t size = number_argument(0);
    count = HEAP / size;
    blocks = mmap(NULL, count * sizeof *blocks, PROT_READ | PROT_WRITE,
                  MAP_PRIVATE | MAP_ANONYMOUS | MAP_POPULATE, -1, 0);
    base = resident();
    for (size_t i = 0; i < count; i++)
        blocks[i] = memset(malloc(size), 1, size);
    if (is_pooled(blocks[0]))
        CHECK(grown() < count * size + HEAP / 40);
    else /* each has a header, and huge pages extend the heap by 1/32, rounded up */
        CHECK(grown() < count * (size + 8) + HEAP / 32 + 2 * MIB);
}

static void *free_heap(void *nothing)
{
    for (size_t i = 0; i < count; i++)
        free(blocks[i]);
    return nothing;
}

SCENARIO(freed_in_order)
{
    fill_heap();
    free_heap(NULL);
    CHECK(grown() < HEAP / 20);
}

static void free_at_random(size_t survivors)
{
    for (uint64_t random = 1; count > survivors;) {
        size_t place = pick(&random, count);
        free(blocks[place]);
        blocks[place] = blocks[--count];
    }
}

SCENARIO(freed_at_random)
{
    fill_heap();
    free_at_random(0);
    if (number_argument(0) == 16) /* the few blocks on the list keep many chunks in use */
        wait_out_the_delay();
    CHECK(grown() < HEAP / 20);
}

SCENARIO(freed_by_another_thread)
{
    fill_heap();
    join(start_thread(free_heap, NULL));
    CHECK(grown() < HEAP / 20);
}

SCENARIO(freed_but_one_in_a_thousand)
{
    fill_heap();
    for (size_t i = 0; i < count; i += 1000)
        blocks[i] = NULL;
    free_heap(NULL);
    if (is_pooled(malloc(number_argument(0))))
        wait_out_the_delay();
    CHECK(grown() < with_allowance(count / 1000 * (size_t)getpagesize() * 51 / 50) + MIB / 2);
}

/* Only for the pool, which counts its idle pages. For libc they are estimated from a sample. */
SCENARIO(thinning_out_leaves_little_for_a_trim)
{
    fill_heap();
    free_at_random(count / 500);
    wait_out_the_delay();
    size_t before = grown();
    malloc_trim(0);
    CHECK(before < with_allowance(grown()) + MIB);
}

static sem_t ready;

static void *fill_and_sleep(void *chain)
{
    if (chain)
        fill(chain, 64, 16 * MIB);
    for (size_t size = 16; !chain && size <= 128; size += 16)
        memset(OPAQUE(malloc(size)), 1, size);
    sem_post(&ready);
    pause();
    return NULL;
}

static void start_sleepers(int threads, void **chain)
{
    use_small_stacks();
    sem_init(&ready, 0, 0);
    base = resident();
    for (; threads; threads--) {
        start_thread(fill_and_sleep, chain);
        sem_wait(&ready);
    }
}

SCENARIO(trim_reaches_idle_threads_chunks)
{
    void *chain = NULL;
    start_sleepers(4, &chain);
    drain(&chain);
    CHECK(malloc_trim(0) == 1 && grown() < MIB);
}

SCENARIO(a_thousand_threads_stay_small)
{
    start_sleepers(1000, NULL);
    size_t stacks = 1000 * (size_t)getpagesize() * 3; /* two pages each, or three at -O0 */
    CHECK(grown() < stacks + 14 * MIB && mallinfo2().arena < 13 * MIB && all_mappings().huge == 0);
}

static void *rebuild_and_sleep(void *nothing)
{
    for (size_t size = 16; size <= 2048; size *= 2)
        for (int round = 0; round < 3; round++)
            fill_and_drain(size, 900 * KIB);
    sem_post(&ready);
    pause();
    return nothing;
}

SCENARIO(sleeping_threads_share_one_budget)
{
    use_small_stacks();
    sem_init(&ready, 0, 0);
    base = resident();
    for (int i = 0; i < 100; i++) {
        start_thread(rebuild_and_sleep, NULL);
        sem_wait(&ready);
    }
    malloc_trim(0);
    CHECK(grown() < 30 * MIB);
}

SCENARIO(trim_gives_the_addresses_back_too)
{
    size_t before = proc_bytes("/proc/self/status", "VmData:");
    for (int round = 0; round < 3; round++) {
        fill_and_drain(64, 20 * MIB);
        fill_and_drain(3000, 20 * MIB);
    }
    CHECK(malloc_trim(0) == 1 && proc_bytes("/proc/self/status", "VmData:") < before + 2 * MIB);
}

SCENARIO(trim_shortens_a_heap_that_libc_was_told_to_keep)
{
    char *before = sbrk(0);
    CHECK(mallopt(M_TRIM_THRESHOLD, -1));
    fill_and_drain(3000, 20 * MIB);
    CHECK(malloc_trim(0) == 1 && (char *)sbrk(0) < before + MIB);
}

static void *fill_an_arena(void *nothing)
{
    fill_and_drain(3000, 20 * MIB);
    return nothing;
}

/* glibc's own malloc_trim passes over the top of a thread's arena. */
SCENARIO(trim_reaches_all_of_a_threads_arena)
{
    use_small_stacks();
    base = resident();
    CHECK(mallopt(M_TRIM_THRESHOLD, -1));
    join(start_thread(fill_an_arena, NULL));
    CHECK(malloc_trim(0) == 1 && grown() < 3 * MIB);
}

SCENARIO(large_blocks_are_still_mapped_one_by_one)
{
    for (int round = 0; round < 3; round++)
        fill_and_drain(3000, 20 * MIB);
    base = resident();
    for (int i = 0; i < 1000; i++)
        OPAQUE(calloc(1, 200 * KIB));
    CHECK(grown() < 20 * MIB + 1000 * (size_t)getpagesize());
}

SCENARIO(a_consumer_hands_memory_back_to_the_producer)
{
    static void *batch[4096];
    blocks = batch;
    base = resident();
    for (int round = 0; round < 500; round++) {
        for (count = 0; count < 4096; count++)
            batch[count] = memset(malloc(64), 1, 64);
        join(start_thread(free_heap, NULL));
    }
    CHECK(grown() < 2 * MIB);
}

/* Locked pages cannot be purged, only unmapped. Argument: SIZE */
SCENARIO(locked_memory_goes_back)
{
    stop_the_clock();
    base = resident();
    CHECK(mlockall(MCL_FUTURE) == 0);
    fill_and_drain(number_argument(0), 6 * MIB);
    CHECK(grown() < 4 * MIB);
    CHECK(malloc_trim(0) == 1 && grown() < MIB);
}
