/* Which pages the library may touch, and the ways by which they leave. The argument is the SIZE of
 * a block. */
#include "filter.h"
#include "watch.h"

#define HEAP (24 * MIB)
#define TOP_PAD (128 * KIB) /* glibc's calloc writes this much whenever it extends a heap */

/* Memory goes back at once, after the delay and on request. */
static void churn(size_t size)
{
    for (int round = 0; round < 3; round++)
        fill_and_drain(size, HEAP);
    wait_ms(5000);
    fill_and_drain(size, HEAP);
}

SCENARIO(untouched_callocs_stay_out_of_rss)
{
    stop_the_clock();
    size_t size = number_argument(0), base = resident();
    for (int round = 0; round < 6; round++) {
        char *blocks[32];
        for (int i = 0; i < 32; i++) {
            blocks[i] = OPAQUE(calloc(1, size));
            CHECK(blocks[i][size / 2] == 0);
            blocks[i][size / 2] = 1;
        }
        CHECK(resident() < base + 32 * (TOP_PAD + 16 * KIB) + MIB / 2);
        for (int i = 0; i < 32; i++)
            free(blocks[i]);
    }
}

/* There is enough idle memory, but in holes that are too small, so glibc maps the block. */
SCENARIO(a_calloc_that_is_mapped_is_not_read)
{
    stop_the_clock();
    size_t size = number_argument(0);
    CHECK(mallopt(M_TRIM_THRESHOLD, -1));
    void *chain = NULL, *later = NULL;
    fill(&chain, 2000, HEAP);
    for (void **kept = chain; kept && *kept; kept = *kept) {
        void **block = *kept;
        *kept = *block;
        free(block);
    }
    fill(&later, 2000, MIB);
    long before = faults();
    for (int round = 0; round < 10; round++)
        free(OPAQUE(calloc(1, size)));
    CHECK(faults() - before < 50);
}

/* Sets the protection of the whole pages after a block's first words. */
static void protect(char *block, size_t size, int protection)
{
    uintptr_t page = (uintptr_t)getpagesize(), first = ((uintptr_t)block + 64 + page) & -page;
    CHECK(mprotect((void *)first, ((uintptr_t)block + size - first) & -page, protection) == 0);
}

SCENARIO(held_blocks_are_left_alone)
{
    stop_the_clock();
    size_t size = number_argument(0);
    char *blocks[8];
    void *between = NULL;
    for (int i = 0; i < 8; i++) {
        blocks[i] = memset(malloc(size), 7, size);
        protect(blocks[i], size, PROT_NONE);
        fill(&between, 500, 2 * MIB);
    }
    filter_advice(MADV_COLD, SECCOMP_RET_TRAP, NULL);
    drain(&between);
    churn(500);
    churn(size);
    malloc_trim(0);
    for (int i = 0; i < 8; i++) {
        protect(blocks[i], size, PROT_READ | PROT_WRITE);
        CHECK(blocks[i][0] == 7 && memcmp(blocks[i], blocks[i] + 1, size - 1) == 0);
    }
}

static int (*real_madvise)(void *, size_t, int), (*real_munmap)(void *, size_t);
static size_t heard;

/* As an MPI library's hook does, to note what is no longer pinned. */
static void hear(size_t size)
{
    static __thread bool is_inside;
    heard += size;
    if (is_inside)
        return;
    is_inside = true;
    for (size_t record = 48; record < 50000; record *= 10)
        fill_and_drain(record, 100 * KIB);
    is_inside = false;
}

int madvise(void *address, size_t size, int advice)
{
    if (!real_madvise)
        return (int)syscall(SYS_madvise, address, size, advice);
    hear(size);
    return real_madvise(address, size, advice);
}

int munmap(void *address, size_t size)
{
    if (!real_munmap)
        return (int)syscall(SYS_munmap, address, size);
    hear(size);
    return real_munmap(address, size);
}

/* The hooks hear our calls. The filters also let glibc's own pass, and no others. */
SCENARIO(pages_leave_through_libcs_functions)
{
    stop_the_clock();
    size_t size = number_argument(0), base = resident();
    real_madvise = dlsym(RTLD_NEXT, "madvise");
    real_munmap = dlsym(RTLD_NEXT, "munmap");
    filter_advice(MADV_DONTNEED, SECCOMP_RET_TRAP, real_madvise);
    filter_advice(MADV_FREE, SECCOMP_RET_TRAP, real_madvise);
    filter_call(SYS_munmap, ANY_ADVICE, SECCOMP_RET_TRAP, real_munmap);
    alarm(50);
    churn(size);
    malloc_trim(0);
    CHECK(resident() < base + 3 * MIB && (size > 128 || heard > 2 * HEAP));
}

static void *keep_all(void *nothing)
{
    size_t size = number_argument(0);
    filter_advice(MADV_DONTNEED, SECCOMP_RET_TRAP, NULL);
    filter_advice(MADV_FREE, SECCOMP_RET_TRAP, NULL);
    fill_and_drain(size, HEAP);
    fill_and_drain(size > 128 ? 64 : 3000, 2 * HEAP);
    size_t full = resident();
    churn(size);
    wait_ms(3600000);
    CHECK(full > 3 * HEAP && resident() >= full);
    _exit(0); /* a thread that ends purges its stack */
    return nothing;
}

/* Further arguments: mallopt|environment main|"a thread" */
SCENARIO(no_page_leaves_unasked)
{
    stop_the_clock();
    CHECK(strcmp(arguments[1], "mallopt") != 0 || mallopt(M_TRIM_THRESHOLD, -1));
    if (strcmp(arguments[2], "main") == 0)
        keep_all(NULL);
    join(start_thread(keep_all, NULL));
}
