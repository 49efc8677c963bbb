/* Rounds that fill libc's heap and free it all. */
#include "check.h"

static size_t size = 3000, bytes = 20 * MIB;
static bool clears;

static void *one_round(void *nothing)
{
    void *chain = NULL;
    for (size_t filled = 0; filled < bytes; filled += size) {
        void **block = memset(clears ? calloc(1, size) : malloc(size), 1, size);
        *block = chain;
        chain = block;
    }
    drain(&chain);
    return nothing;
}

static void run_rounds(size_t count, bool in_threads)
{
    while (count--)
        in_threads ? join(start_thread(one_round, NULL)) : one_round(NULL);
}

/* Arguments: SIZE KIB malloc|calloc main|threads. Anchors are placed by sampling, so it takes some
 * rounds, and the tip of the heap may go on faulting. */
SCENARIO(rounds_stop_faulting)
{
    size = number_argument(0);
    bytes = number_argument(1) * KIB;
    clears = strcmp(arguments[2], "calloc") == 0;
    for (size_t tries = 0;; tries++) {
        CHECK(tries < 8 + 100 * MIB / bytes);
        long before = faults();
        run_rounds(2, strcmp(arguments[3], "threads") == 0);
        if ((size_t)(faults() - before) < bytes / (size_t)getpagesize() / 4)
            return;
    }
}

/* Returns what was resident beforehand. */
static size_t run_until_kept(void)
{
    size_t before = resident();
    for (int round = 0; resident() < before + bytes / 2; round++) {
        CHECK(round < 20);
        one_round(NULL);
    }
    return before;
}

SCENARIO(two_rounds_are_no_pattern)
{
    size_t before = resident();
    run_rounds(2, false);
    CHECK(resident() < before + 5 * MIB);
}

SCENARIO(a_small_pattern_is_forgotten_at_a_refill)
{
    bytes = 8 * MIB;
    size_t before = run_until_kept();
    usleep(2100000);
    fill_and_drain(64, 64 * KIB);
    CHECK(resident() < before + 2 * MIB);
}

SCENARIO(a_large_one_is_forgotten_on_hits_alone)
{
    bytes = 160 * MIB;
    free(OPAQUE(malloc(64)));
    size_t before = run_until_kept();
    one_round(NULL);
    void *chain = NULL;
    fill(&chain, size, bytes / 4 * 3);
    OPAQUE(malloc(size)); /* lasts, above much of the free memory */
    drain(&chain);
    usleep(2100000);
    for (int i = 0; i < 200; i++)
        free(OPAQUE(malloc(64)));
    CHECK(resident() < before + 5 * MIB);
}

SCENARIO(large_blocks_are_still_mapped_one_by_one)
{
    size_t before = run_until_kept();
    for (int i = 0; i < 1000; i++)
        OPAQUE(calloc(1, 200 * KIB));
    CHECK(resident() < before + 2 * bytes + 1000 * (size_t)getpagesize());
}

SCENARIO(trim_gives_the_addresses_back_too)
{
    char *before = sbrk(0);
    run_until_kept();
    CHECK(malloc_trim(0) == 1 && (char *)sbrk(0) < before + MIB);
}

static void *take_turns(void *nothing)
{
    for (int phase = 0; phase < 12; phase++)
        fill_and_drain(phase % 2 ? 64 : 3000, 40 * MIB);
    return nothing;
}

SCENARIO(a_threads_phases_share_memory)
{
    join(start_thread(take_turns, NULL));
    CHECK(proc_bytes("/proc/self/status", "VmHWM:") < 60 * MIB);
}
