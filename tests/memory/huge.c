/* Huge pages: who gets them, and that they cost nobody else any memory. */
#include "filter.h"
#include "watch.h"

#include <signal.h>
#include <sys/prctl.h>

#define HEAP (120 * MIB)
#define BUFFER (40 * MIB) /* glibc always maps a block of this size alone */

static uint64_t random_state = 1;

static void begin(void)
{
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
    size_t small = 6 * MIB;
    void *chain = grow(NULL, small);
    CHECK(all_mappings().huge == 0);
    grow(chain, HEAP - small);
    struct mappings after = all_mappings();
    /* khugepaged would undo a purge in a mapping that wants huge pages. */
    CHECK(after.count < before + 16 && after.wanting == 0);
    /* libc's blocks have headers, and its heap is extended by 1/32, rounded up to a huge page. */
    CHECK(resident() < base + HEAP + HEAP / 16 + (is_for_pool() ? 0 : 2 * MIB));
    struct mappings near = mappings_in((uintptr_t)chain - HEAP, (uintptr_t)chain + HEAP);
    CHECK(!is_for_pool() || near.refusing == near.count);
    printf("%zu\n", after.huge * 100 / HEAP);
    return nothing;
}

/* Prints the percentage that is in huge pages. Arguments: pool|libc main|"a thread" */
SCENARIO(a_dense_heap)
{
    begin();
    stop_the_clock();
    if (strcmp(arguments[1], "main") == 0)
        grow_densely(NULL);
    else
        join(start_thread(grow_densely, NULL));
}

/* Prints the same. */
SCENARIO(a_heap_that_grows_again)
{
    begin();
    stop_the_clock();
    void *chain = grow(NULL, HEAP);
    drain(&chain);
    malloc_trim(0);
    grow(NULL, HEAP);
    printf("%zu\n", all_mappings().huge * 100 / HEAP);
}

static sig_atomic_t splits;

static void count_split(int signal)
{
    (void)signal;
    splits++;
}

/* Until it is split, the rest of a huge page leaves the resident size but is not free. The kernel
 * counts splits only for the whole machine, so this counts the advice that asks for one. */
SCENARIO(survivors_do_not_keep_whole_pages)
{
    begin();
    stop_the_clock();
    void *chain = grow(NULL, HEAP);
    size_t pages = all_mappings().huge / (2 * MIB);
    signal(SIGSYS, count_split);
    filter_advice(MADV_COLD, SECCOMP_RET_TRAP, NULL);
    for (size_t i = 0; chain; i++) {
        void *block = chain;
        chain = *(void **)block;
        if (i % 2000)
            free(block);
    }
    malloc_trim(0);
    CHECK(resident() < HEAP / 8 && pages > 0);
    CHECK(is_for_pool() ? (size_t)splits >= pages : splits == 0);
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

static struct mappings mappings_of(char *block, size_t size)
{
    return mappings_in((uintptr_t)block, (uintptr_t)block + size);
}

SCENARIO(mapped_blocks_get_no_advice)
{
    begin();
    for (int i = 0; i < 4; i++) {
        char *buffer = memset(malloc(BUFFER), 1, BUFFER);
        buffer = memset(realloc(buffer, 2 * BUFFER), 1, 2 * BUFFER);
        struct mappings own = mappings_of(buffer, 2 * BUFFER);
        CHECK(own.wanting == 0 && own.refusing == 0);
        free(buffer);
    }
}

/* As NumPy does. Argument: the first SIZE */
SCENARIO(the_programs_advice_stays)
{
    begin();
    size_t size = number_argument(0), page = (size_t)getpagesize();
    for (int i = 0; i < 4; i++)
        free(memset(malloc(BUFFER), 1, BUFFER)); /* what came before must not matter */
    char *buffer = malloc(size), *first = buffer - (uintptr_t)buffer % page;
    CHECK(madvise(first, (size_t)(buffer - first) + malloc_usable_size(buffer), MADV_HUGEPAGE) ==
          0);
    for (; size <= 2 * BUFFER; size *= 2) {
        buffer = memset(realloc(buffer, size), 1, size);
        fill_and_drain(500, 12 * MIB);
        struct mappings own = mappings_of(buffer, size);
        CHECK(own.count == 1 && own.wanting == 1);
    }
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

SCENARIO(sparse_blocks_after_dense_growth)
{
    begin();
    void *chain = NULL;
    fill(&chain, 500, 6 * MIB);
    for (size_t i = 0; i < 2000; i++)
        touch_sparsely(malloc(60 * KIB), 1);
    end_sparse();
}
