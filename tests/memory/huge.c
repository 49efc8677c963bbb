/* The pool's huge pages. */
#include "check.h"

#include <sys/prctl.h>

/* khugepaged passes over a mapping flagged nh, so it cannot undo a purge. */
static void check_mappings_near(const void *block)
{
    char line[512];
    bool inside = false;
    int mappings = 0;
    for (FILE *maps = fopen("/proc/self/smaps", "r"); fgets(line, sizeof line, maps);) {
        char *rest;
        uintptr_t start = strtoul(line, &rest, 16);
        if (*rest == '-')
            inside = start - ((uintptr_t)block - 100 * MIB) < 200 * MIB;
        if (inside && strncmp(line, "VmFlags:", 8) == 0) {
            CHECK(strstr(line, " nh"));
            mappings++;
        }
    }
    CHECK(mappings > 0 && mappings < 5);
}

/* Prints how much of a large heap is in huge pages. With an argument, the process forbids them. */
SCENARIO(a_dense_heap)
{
    void *chain = NULL;
    CHECK(!arguments[0] || prctl(PR_SET_THP_DISABLE, 1, 0, 0, 0) == 0);
    fill(&chain, 64, 6 * MIB);
    CHECK(huge() == 0);
    fill(&chain, 64, 50 * MIB);
    printf("%zu\n", huge());
    check_mappings_near(chain);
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
