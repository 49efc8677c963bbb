/* Huge pages: who gets them, and that they cost nobody else any memory. */
#include "watch.h"

#include <sys/prctl.h>

#define HEAP (120 * MIB)
#define BUFFER (40 * MIB) /* glibc always maps a block of this size alone */

static uint64_t random_state = 1;

static void begin(void)
{
    stop_the_clock();
    use_small_stacks();
    CHECK(!getenv("FORBID_HUGE_PAGES") || prctl(PR_SET_THP_DISABLE, 1, 0, 0, 0) == 0);
}

static bool is_for_pool(void)
{
    return strcmp(arguments[0], "pool") == 0;
}

static void *grow(void *chain, size_t bytes)
{
    for (size_t filled = 0; filled < bytes;)
        filled += fill(&chain, is_for_pool() ? 64 : 150 + pick(&random_state, 701), 1);
    return chain;
}

static void *grow_densely(void *nothing)
{
    size_t before = all_mappings().count, base = resident();
    size_t small = is_for_pool() ? 6 * MIB : 12 * MIB;
    void *chain = grow(NULL, small);
    CHECK(all_mappings().huge == 0);
    grow(chain, HEAP - small);
    struct mappings after = all_mappings();
    /* khugepaged would undo a purge in a mapping that wants huge pages. */
    CHECK(after.count < before + 16 && after.wanting == 0);
    CHECK(resident() < base + HEAP + HEAP / 16);
    struct mappings near = mappings_in((uintptr_t)chain - HEAP, (uintptr_t)chain + HEAP);
    CHECK(!is_for_pool() || near.refusing == near.count);
    printf("%zu\n", after.huge * 100 / HEAP);
    return nothing;
}

/* Prints the percentage that is in huge pages. Arguments: pool|libc main|"a thread" */
SCENARIO(a_dense_heap)
{
    begin();
    if (strcmp(arguments[1], "main") == 0)
        grow_densely(NULL);
    else
        join(start_thread(grow_densely, NULL));
}

SCENARIO(a_heap_that_grows_again)
{
    begin();
    void *chain = grow(NULL, HEAP);
    drain(&chain);
    malloc_trim(0);
    grow(NULL, HEAP);
    CHECK(all_mappings().huge > HEAP / 2);
}

static size_t splits_so_far(void)
{
    size_t splits = 0;
    FILE *counters = fopen("/proc/vmstat", "r");
    for (char line[128]; fgets(line, sizeof line, counters);)
        if (strncmp(line, "thp_split_page ", 15) == 0)
            splits = strtoul(line + 15, NULL, 10);
    fclose(counters);
    return splits;
}

/* Until it is split, the rest of a huge page leaves the resident size but is not free. Only the
 * whole system's splits are counted. */
SCENARIO(survivors_do_not_keep_whole_pages)
{
    begin();
    void *chain = grow(NULL, HEAP);
    size_t pages = all_mappings().huge / (2 * MIB), before = splits_so_far();
    for (size_t i = 0; chain; i++) {
        void *block = chain;
        chain = *(void **)block;
        if (i % 2000)
            free(block);
    }
    malloc_trim(0);
    CHECK(resident() < HEAP / 8 && splits_so_far() - before > pages / 2);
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
    begin();
    pthread_t threads[100];
    size_t before = resident();
    pthread_barrier_init(&barrier, NULL, 100);
    for (int i = 0; i < 100; i++)
        threads[i] = start_thread(grow_with_the_others, NULL);
    for (int i = 0; i < 100; i++)
        join(threads[i]);
    CHECK(resident() < before + 205 * MIB);
}

static void fill_buffers(int count)
{
    while (count--)
        free(OPAQUE(memset(malloc(BUFFER), 1, BUFFER)));
}

/* Prints the percentage of the last that is in huge pages. Argument: malloc|realloc */
SCENARIO(filled_buffers)
{
    begin();
    char *buffer = NULL;
    size_t size = BUFFER;
    for (int i = 0; i < 4; i++) {
        if (strcmp(arguments[0], "malloc") == 0) {
            free(buffer);
            buffer = NULL;
        } else {
            size = BUFFER >> (3 - i);
        }
        buffer = OPAQUE(memset(realloc(buffer, size), 1, size));
    }
    struct mappings own = mappings_in((uintptr_t)buffer, (uintptr_t)buffer + size);
    CHECK(own.count == 1); /* or mremap would refuse it */
    printf("%zu\n", own.huge * 100 / size);
}

/* The rest deserve no huge page, and print what is resident to be compared with glibc. */
static void end_sparse(void)
{
    struct mappings all = all_mappings();
    CHECK(all.huge == 0 && all.wanting == 0);
    printf("%zu\n", resident());
}

static void *touch_sparsely(char *block, size_t size)
{
    for (size_t offset = 0; offset < size; offset += 256 * KIB)
        block[offset] = 1;
    return OPAQUE(block);
}

SCENARIO(sparse_callocs_in_the_heap)
{
    begin();
    for (size_t i = 0; i < 2000; i++)
        OPAQUE(calloc(1, 60 * KIB));
    end_sparse();
}

SCENARIO(sparse_mallocs_in_the_heap)
{
    begin();
    for (size_t i = 0; i < 4000; i++)
        touch_sparsely(malloc(30 * KIB), 1);
    end_sparse();
}

SCENARIO(sparse_arrays)
{
    begin();
    for (int i = 0; i < 4; i++)
        free(touch_sparsely(malloc(BUFFER), BUFFER));
    touch_sparsely(malloc(BUFFER), BUFFER);
    end_sparse();
}

SCENARIO(sparse_calloc_after_filled_buffers)
{
    begin();
    fill_buffers(3);
    touch_sparsely(calloc(1, BUFFER), BUFFER);
    end_sparse();
}

SCENARIO(sparse_array_after_one_filled_buffer)
{
    begin();
    fill_buffers(1);
    touch_sparsely(malloc(BUFFER), BUFFER);
    end_sparse();
}

SCENARIO(sparse_array_far_larger_than_the_filled_buffers)
{
    begin();
    fill_buffers(3);
    touch_sparsely(malloc(8 * BUFFER), BUFFER);
    end_sparse();
}

SCENARIO(sparse_arrays_after_the_one_that_is_misjudged)
{
    begin();
    fill_buffers(3);
    void *misjudged = OPAQUE(malloc(BUFFER));
    touch_sparsely(malloc(BUFFER), BUFFER);
    free(misjudged);
    end_sparse();
}

SCENARIO(sparse_growth_of_a_misjudged_array)
{
    begin();
    fill_buffers(3);
    touch_sparsely(realloc(OPAQUE(malloc(BUFFER)), 2 * BUFFER), 2 * BUFFER);
    end_sparse();
}
