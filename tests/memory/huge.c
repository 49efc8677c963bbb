/* Which heaps get huge pages. Each scenario that should get some prints how many bytes it got. */
#include "check.h"

#include <sys/prctl.h>

/* khugepaged passes over a mapping flagged nh, so it cannot undo a purge. */
static void check_mappings_near(const void *block)
{
    char line[512];
    bool inside = false, has_huge_pages = false;
    int mappings = 0;
    for (FILE *maps = fopen("/proc/self/smaps", "r"); fgets(line, sizeof line, maps);) {
        char *rest;
        uintptr_t start = strtoul(line, &rest, 16);
        if (*rest == '-')
            inside = start - ((uintptr_t)block - 64 * MIB) < 64 * MIB;
        if (strncmp(line, "AnonHugePages:", 14) == 0)
            has_huge_pages = strtoul(line + 14, NULL, 10);
        if (inside && strncmp(line, "VmFlags:", 8) == 0) {
            CHECK(strstr(line, " nh") || !has_huge_pages);
            mappings++;
        }
    }
    CHECK(mappings > 0 && mappings < 10);
}

static void *fill_densely(void *nothing)
{
    void *chain = NULL;
    size_t size = number_argument(0), before = resident();
    fill(&chain, size, 6 * MIB);
    CHECK(huge() == 0);
    fill(&chain, size, 50 * MIB);
    dprintf(STDOUT_FILENO, "%zu\n", huge());
    CHECK(resident() < before + 60 * MIB);
    check_mappings_near(chain);
    for (char *block = chain; block; block = *(char **)block)
        CHECK(block[size - 1] == 1);
    drain(&chain);
    malloc_trim(0);
    CHECK(resident() < before + 6 * MIB);
    return nothing;
}

/* Argument of these three: SIZE */
SCENARIO(a_dense_heap)
{
    fill_densely(NULL);
}

SCENARIO(a_dense_heap_in_a_thread)
{
    join(start_thread(fill_densely, NULL));
}

SCENARIO(a_process_that_forbids_them)
{
    CHECK(prctl(PR_SET_THP_DISABLE, 1, 0, 0, 0) == 0);
    fill_densely(NULL);
}

/* Like a server that gives each connection a stack, and makes passing use of smaller blocks. */
SCENARIO(untouched_blocks_stay_untouched)
{
    void *chain = NULL;
    fill(&chain, 1000, 40 * MIB);
    size_t before = resident();
    for (int connection = 0; connection < 2000; connection++) {
        *(char *)OPAQUE(malloc(64 * KIB)) = 1;
        for (size_t left = number_argument(0); left; left--)
            free(OPAQUE(malloc(3000)));
    }
    CHECK(resident() < before + 2000 * (2 * (size_t)getpagesize()) + 16 * MIB);
}

SCENARIO(rebuilding_a_small_heap)
{
    for (int round = 0; round < 30; round++) {
        void *chain = NULL;
        fill(&chain, 2000, 12 * MIB);
        CHECK(huge() == 0);
        drain(&chain);
        malloc_trim(0);
    }
}

static pthread_barrier_t barrier;

static void *grow_with_the_others(void *nothing)
{
    void *chain = NULL;
    pthread_barrier_wait(&barrier);
    fill(&chain, 64, 2 * MIB);
    return nothing;
}

/* 200 MiB of blocks. */
SCENARIO(many_threads_grow_at_once)
{
    pthread_t threads[100];
    size_t before = resident();
    pthread_barrier_init(&barrier, NULL, 100);
    for (int i = 0; i < 100; i++)
        threads[i] = start_thread(grow_with_the_others, NULL);
    for (int i = 0; i < 100; i++)
        join(threads[i]);
    CHECK(resident() < before + 205 * MIB);
}
