/* When idle memory goes back. These run under the checked build, whose clock they set; it stands
 * still otherwise. The first argument is the SIZE of a block. */
#include "watch.h"

#include <semaphore.h>

#define HEAP (40 * MIB)
#define LITTLE (6 * MIB)
/* Rule 5 lets a process have an eighth more than it has needed, and both allowances. A huge page
 * and the lists come on top. */
#define PEAK (HEAP + HEAP / 8 + 8 * MIB)

static size_t base, size, bytes = HEAP;
static const char *call = "malloc";

static void begin(void)
{
    stop_the_clock();
    use_small_stacks();
    size = number_argument(0);
    free(OPAQUE(malloc(32)));
    base = resident();
}

static bool is_kept(void)
{
    return resident() > base + HEAP / 4 * 3;
}

static bool is_gone(void)
{
    return resident() < base + LITTLE;
}

static void *obtain(void)
{
    return strcmp(call, "calloc") == 0     ? calloc(1, size)
           : strcmp(call, "realloc") == 0  ? realloc(malloc(size / 2), size)
           : strcmp(call, "memalign") == 0 ? memalign(64, size)
                                           : malloc(size);
}

static void run_rounds(int count)
{
    while (count--) {
        void *chain = NULL;
        for (size_t filled = 0; filled < bytes; filled += size) {
            void **block = memset(obtain(), 1, size);
            *block = chain;
            chain = block;
        }
        drain(&chain);
    }
}

/* Leaves a heap that waits, by rule 3. */
static void *reuse(void *nothing)
{
    run_rounds(3);
    CHECK(is_kept());
    return nothing;
}

static void *count_faults(void *nothing)
{
    /* glibc cannot reuse the place of a large aligned block while it caches the scraps around it,
     * so those take longer to settle. */
    int settling = strcmp(call, "memalign") == 0 && size >= 100000 ? 20 : 0;
    run_rounds(8);
    long before = 0;
    for (int round = -settling; round < 20; round++) {
        before = round ? before : faults();
        run_rounds(1);
        wait_ms(300);
    }
    printf("%ld\n", faults() - before);
    return nothing;
}

/* Prints the page faults of 20 rounds, after a warm-up.
 * Further arguments: KIB malloc|calloc|realloc|memalign main|"a thread" */
SCENARIO(faults_of_rounds)
{
    begin();
    bytes = number_argument(1) * KIB;
    call = arguments[2];
    if (strcmp(arguments[3], "main") == 0)
        count_faults(NULL);
    else
        join(start_thread(count_faults, NULL));
}

SCENARIO(a_first_burst_goes_back_at_once)
{
    begin();
    run_rounds(1);
    CHECK(is_gone());
}

SCENARIO(a_burst_is_forgotten_once_its_refault_is_paid_for)
{
    begin();
    run_rounds(1);
    wait_ms(3000);
    run_rounds(1);
    CHECK(is_gone());
}

SCENARIO(another_threads_hits_notice_the_deadline)
{
    begin();
    join(start_thread(reuse, NULL));
    wait_ms(900);
    CHECK(is_kept());
    wait_ms(400);
    CHECK(is_gone());
}

/* Further argument: MILLISECONDS */
SCENARIO(the_delay_is_as_set)
{
    begin();
    uint64_t delay = number_argument(1);
    run_rounds(3);
    wait_ms(delay / 10 * 9);
    CHECK(delay ? is_kept() : is_gone());
    wait_ms(delay / 10 * 4);
    CHECK(is_gone());
}

/* Further argument: mallopt|environment */
SCENARIO(nothing_goes_back_by_itself)
{
    begin();
    CHECK(strcmp(arguments[1], "mallopt") != 0 || mallopt(M_TRIM_THRESHOLD, -1));
    run_rounds(1);
    wait_ms(3600000);
    CHECK(is_kept() && malloc_trim(0) && is_gone());
}

SCENARIO(only_the_part_that_is_reused_stays)
{
    begin();
    reuse(NULL);
    bytes = HEAP / 4;
    for (int round = 0; round < 12; round++) {
        run_rounds(1);
        wait_ms(200);
    }
    CHECK(resident() < base + bytes + LITTLE);
    long before = faults();
    run_rounds(3);
    CHECK(faults() - before < 20);
}

SCENARIO(waiting_ends_while_the_memory_stays_in_use)
{
    begin();
    reuse(NULL);
    void *chain = NULL;
    fill(&chain, size, HEAP);
    for (int second = 0; second < 10; second++)
        wait_ms(1000);
    drain(&chain);
    CHECK(is_gone());
}

static void *take_turns(void *nothing)
{
    for (int phase = 0; phase < 12; phase++)
        fill_and_drain(phase % 2 ? size : 3064 - size, HEAP);
    return nothing;
}

SCENARIO(small_and_large_phases_share_memory)
{
    begin();
    reuse(NULL);
    take_turns(NULL);
    CHECK(proc_bytes("/proc/self/smaps_rollup", "Rss:") - resident() + base + PEAK >
          proc_bytes("/proc/self/status", "VmHWM:"));
}

SCENARIO(so_do_a_threads)
{
    begin();
    join(start_thread(take_turns, NULL));
    CHECK(proc_bytes("/proc/self/status", "VmHWM:") < 60 * MIB);
}

static sem_t turns[4], done;

static void *work_in_turn(void *turn)
{
    while (sem_wait(turn) == 0) {
        run_rounds(1);
        OPAQUE(malloc(size < 4 * KIB ? size : 4 * KIB)); /* a survivor */
        sem_post(&done);
    }
    return NULL;
}

static void start_workers(void)
{
    for (int i = 0; i < 4; i++)
        start_thread(work_in_turn, &turns[i]);
}

static void take_turns_for(int count, uint64_t pause_ms)
{
    for (int turn = 0; turn < count; turn++) {
        sem_post(&turns[turn % 4]);
        sem_wait(&done);
        wait_ms(pause_ms);
    }
}

/* As under an interpreter's lock. Each has an arena of its own. */
SCENARIO(workers_keep_memory_only_while_they_take_turns)
{
    begin();
    bytes = HEAP / 8;
    start_workers();
    take_turns_for(32, 50);
    long before = faults();
    take_turns_for(16, 50);
    CHECK(faults() - before < 100);
    wait_out_the_delay();
    CHECK(is_gone());
}

static void *work_once(void *nothing)
{
    run_rounds(1);
    sem_post(&done);
    pause();
    return nothing;
}

SCENARIO(arenas_that_take_turns_do_not_add_up)
{
    begin();
    for (int i = 0; i < 8; i++) {
        start_thread(work_once, NULL);
        sem_wait(&done);
    }
    CHECK(proc_bytes("/proc/self/status", "VmHWM:") < 2 * HEAP);
}

SCENARIO(idle_memory_yields_to_one_large_block)
{
    begin();
    reuse(NULL);
    memset(OPAQUE(malloc(HEAP)), 1, HEAP);
    CHECK(resident() < base + PEAK);
}

SCENARIO(but_not_to_one_that_is_part_of_the_round)
{
    begin();
    long before = 0;
    for (int round = 0; round < 8; round++) {
        before = round == 5 ? faults() : before;
        void *table = OPAQUE(malloc(HEAP));
        run_rounds(1);
        free(table);
    }
    CHECK(faults() - before < 20);
}

SCENARIO(unused_lists_are_emptied)
{
    begin();
    for (int round = 0; round < 200; round++)
        for (size_t step = 0; step < 5; step++)
            fill_and_drain(size + step * (size / 64 * 16), 800 * KIB);
    size_t full = resident();
    CHECK(full > base + 3 * MIB);
    for (int second = 0; second < 4; second++)
        wait_ms(1000);
    CHECK(resident() < full - MIB);
}

SCENARIO(a_large_heap_may_keep_more_idle)
{
    begin();
    void *lasting = NULL;
    fill(&lasting, size, 3 * HEAP);
    void *chain = NULL;
    fill(&chain, size, HEAP / 4);
    size_t full = resident();
    drain(&chain);
    CHECK(resident() > full - HEAP / 20);
}

SCENARIO(the_allowance_stays_for_good)
{
    begin();
    bytes = MIB + MIB / 2;
    run_rounds(3);
    long before = faults();
    for (int round = 0; round < 5; round++) {
        wait_ms(3600000);
        run_rounds(1);
    }
    CHECK(faults() - before < 20);
}

SCENARIO(one_heap_adds_nothing_to_the_others_allowance)
{
    begin();
    void *lasting = NULL;
    fill(&lasting, 3064 - size, 3 * HEAP);
    base = resident();
    fill_and_drain(size, HEAP / 4);
    CHECK(is_gone());
}

/* A survivor in every 32 KiB leaves no chunk empty. In libc, holes of 7,000 bytes make for more
 * visits than the idle memory pays for. */
static void *thin_out(void *nothing)
{
    void *chain = NULL;
    size_t gap = size == 64 ? 32 * KIB / size : 2;
    fill(&chain, size == 64 ? size : 7000, 3 * HEAP);
    for (size_t i = 0; chain; i++) {
        void *block = chain;
        chain = *(void **)block;
        if (i % gap)
            free(block);
    }
    return nothing;
}

/* In a thread, because the main arena starts at a random place in its region. */
SCENARIO(what_is_costly_to_give_back_waits_for_the_delay)
{
    begin();
    join(start_thread(thin_out, NULL));
    wait_ms(500);
    size_t before = resident();
    wait_out_the_delay();
    CHECK(resident() < before - HEAP / 5);
}

SCENARIO(a_slow_regrowth_counts_as_reuse)
{
    begin();
    run_rounds(1);
    void *chain = NULL;
    for (int step = 0; step < 10; step++) {
        fill(&chain, size, HEAP / 10);
        wait_ms(300);
    }
    drain(&chain);
    CHECK(is_kept());
}

SCENARIO(waiting_lasts_while_the_rounds_do)
{
    begin();
    bytes = HEAP / 4;
    run_rounds(8);
    long before = faults();
    for (int round = 0; round < 24; round++) {
        wait_ms(500);
        run_rounds(1);
    }
    CHECK(faults() - before < 20);
}

SCENARIO(a_trim_takes_all_but_does_not_end_the_waiting)
{
    begin();
    reuse(NULL);
    CHECK(malloc_trim(0) && is_gone());
    run_rounds(1);
    CHECK(is_kept());
    wait_ms(3000);
    CHECK(is_gone());
}

/* Further arguments: the MILLISECONDS for which it stays, and those after which it is gone */
SCENARIO(a_late_refault_is_paid_for)
{
    begin();
    bytes = 3 * HEAP; /* 3.6 seconds' worth */
    reuse(NULL);
    wait_ms(number_argument(1) / 2);
    CHECK(is_gone());
    run_rounds(1);
    wait_ms(number_argument(1));
    CHECK(resident() > base + bytes / 4 * 3);
    wait_ms(number_argument(2) - number_argument(1));
    CHECK(is_gone());
}

/* realloc makes blocks of a wanted class's very size, and no request takes them. */
SCENARIO(the_shelf_does_not_pile_up)
{
    begin();
    for (int i = 0; i < 3; i++)
        free(OPAQUE(malloc(size)));
    for (size_t made = 0; made < 4 * HEAP; made += size)
        free(OPAQUE(memset(realloc(OPAQUE(malloc(size / 4)), size), 1, size)));
    CHECK(resident() < base + 2 * LITTLE);
}

SCENARIO(the_clock_may_step_back)
{
    begin();
    reuse(NULL);
    *clock_ms -= 3600000;
    wait_ms(0);
    CHECK(is_kept());
    wait_out_the_delay();
    CHECK(is_gone());
}

/* stdio asks for its buffer while glibc holds an arena's lock, and by then a trim is due. */
SCENARIO(malloc_stats_may_allocate)
{
    begin();
    CHECK(freopen("/dev/null", "w", stderr)); /* which makes it buffered */
    bytes = HEAP / 2;
    run_rounds(5);
    *clock_ms += 2000;
    alarm(20);
    malloc_stats();
    wait_out_the_delay();
    CHECK(is_gone());
}

SCENARIO(one_large_request_notices_the_deadline)
{
    begin();
    bytes = HEAP / 5;
    run_rounds(3);
    size_t full = resident();
    *clock_ms += 2000;
    OPAQUE(malloc(HEAP));
    CHECK(resident() < full - bytes / 2);
}

SCENARIO(so_does_one_large_free)
{
    begin();
    void *large = OPAQUE(malloc(HEAP));
    bytes = HEAP / 5;
    run_rounds(3);
    size_t full = resident();
    *clock_ms += 2000;
    free(large);
    CHECK(resident() < full - bytes / 2);
}

/* To rule 3, the unmapping is memory given back and the buffers are its refault. */
SCENARIO(buffers_between_lasting_records_go_back)
{
    begin();
    void *buffers[16];
    free(OPAQUE(malloc(2 * size))); /* glibc now takes such buffers from its heap */
    for (int i = 0; i < 16; i++) {
        buffers[i] = memset(malloc(size), 1, size);
        OPAQUE(malloc(2000));
    }
    for (int i = 16; i--;)
        free(buffers[i]);
    wait_out_the_delay();
    CHECK(resident() < base + 4 * MIB);
}

/* Each has an arena of its own, where glibc would keep a buffer. */
SCENARIO(buffers_pass_between_workers)
{
    begin();
    bytes = size;
    start_workers();
    take_turns_for(40, 10);
    long before = faults();
    take_turns_for(40, 10);
    CHECK(faults() - before < 100 && resident() < base + size + size / 8 + LITTLE);
    struct mallinfo2 info = mallinfo2();
    CHECK(info.uordblks + info.hblkhd < MIB);
    wait_ms(3000);
    CHECK(is_gone());
}

/* On the shelf they would stay apart. */
SCENARIO(buffers_of_one_thread_merge)
{
    begin();
    free(OPAQUE(malloc(5 * size)));
    bytes = 4 * size;
    run_rounds(4);
    long before = faults();
    fill_and_drain(bytes, bytes);
    CHECK(faults() - before < 20);
}

/* From then on a new buffer is a mapping. */
static void share_buffers(void)
{
    begin();
    bytes = size *= 3;
    start_workers();
    take_turns_for(16, 10);
    size /= 3;
}

SCENARIO(buffers_that_are_resized_stop_faulting)
{
    share_buffers();
    const size_t ends[] = {size / 8, size - size / 4, size + size / 5};
    for (size_t i = 0; i < sizeof ends / sizeof *ends; i++) {
        wait_ms(20000);
        wait_ms(20000);
        long before = 0;
        for (int round = 0; round < 30; round++) {
            before = round == 10 ? faults() : before;
            free(OPAQUE(memset(realloc(memset(malloc(size), 1, size), ends[i]), 2, ends[i])));
        }
        CHECK(faults() - before < 100);
    }
}

SCENARIO(buffers_that_double_and_are_cut_stop_faulting)
{
    share_buffers();
    long before = 0;
    for (int round = 0; round < 30; round++) {
        before = round == 10 ? faults() : before;
        void *buffer = realloc(OPAQUE(malloc(size)), 2 * size);
        free(OPAQUE(realloc(OPAQUE(memset(buffer, 1, 2 * size)), size + size / 3)));
    }
    CHECK(faults() - before < 100);
}

SCENARIO(buffers_aligned_beyond_a_page_stop_faulting)
{
    share_buffers();
    long before = 0;
    for (int round = 0; round < 30; round++) {
        before = round == 10 ? faults() : before;
        free(OPAQUE(memset(aligned_alloc(2 * MIB, size), 1, size)));
    }
    CHECK(faults() - before < 100);
}

SCENARIO(buffers_that_alternate_with_small_blocks_stop_faulting)
{
    share_buffers();
    long before = 0;
    for (int round = 0; round < 30; round++) {
        before = round == 10 ? faults() : before;
        fill_and_drain(100000, 3 * size);
        free(OPAQUE(memset(malloc(3 * size), 1, 3 * size)));
    }
    CHECK(faults() - before < 100);
}
