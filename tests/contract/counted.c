/* What the statistics and the report say of a program's blocks. */
#include "check.h"

#include <dlfcn.h>
#include <sgipool.h>
#include <signal.h>

#ifdef WRAPPED /* as glibc's manual long suggested */
void *second_malloc(size_t size) __asm__("__libc_malloc");
void *second_calloc(size_t count, size_t size) __asm__("__libc_calloc");
void *second_realloc(void *block, size_t size) __asm__("__libc_realloc");
void second_free(void *block) __asm__("__libc_free");

void *malloc(size_t size)
{
    return second_malloc(size);
}

void *calloc(size_t count, size_t size)
{
    return second_calloc(count, size);
}

void *realloc(void *block, size_t size)
{
    return second_realloc(block, size);
}

void free(void *block)
{
    second_free(block);
}
#endif

static size_t live(void)
{
    void (*get_stats)(struct sgipool_stats *) = dlsym(RTLD_DEFAULT, "sgipool_get_stats");
    struct sgipool_stats stats;
    get_stats(&stats);
    return stats.pool_live + stats.libc_live;
}

/* Argument: SIZE */
SCENARIO(live_bytes_rise_and_fall)
{
    void *blocks[300];
    free(OPAQUE(malloc(1))); /* until the first request, the figure is glibc's own */
    size_t size = number_argument(0), before = live();
    for (int round = 0; round < 3; round++) {
        for (size_t i = 0; i < 300; i += 3) {
            blocks[i] = malloc(size);
            blocks[i + 1] = calloc(1, size);
            blocks[i + 2] = realloc(aligned_alloc(16, size / 2), size);
        }
        CHECK(live() - before >= 300 * size && live() - before < 300 * (size + size / 8));
        for (size_t i = 0; i < 300; i++)
            free(blocks[i]);
        CHECK(live() < before + 300 * size / 16);
    }
}

SCENARIO(listed_blocks_are_free_in_mallinfo)
{
    for (int round = 0; round < 1000; round++)
        fill_and_drain(4096, 200 * KIB);
    void *chain = NULL;
    struct mallinfo2 before = mallinfo2();
    size_t filled = fill(&chain, 4096, 200 * KIB);
    struct mallinfo2 during = mallinfo2();
    CHECK(during.ordblks == before.ordblks && during.arena == before.arena); /* all were hits */
    CHECK(during.uordblks - before.uordblks >= filled);
    CHECK(before.fordblks - during.fordblks >= filled);
    drain(&chain);
    CHECK(mallinfo2().uordblks == before.uordblks);
}

static void *allocate_here(size_t size)
{
    return OPAQUE(malloc(size));
}

static void *grow_here(void *block, size_t size)
{
    return OPAQUE(realloc(block, size));
}

/* Arguments: the first SIZE and the second */
SCENARIO(blocks_grow_elsewhere)
{
    size_t first = number_argument(0), second = number_argument(1);
    for (size_t filled = 0; filled < 64 * MIB; filled += second)
        OPAQUE (&grow_here)(OPAQUE(&allocate_here)(first), second);
    CHECK(raise(SIGUSR2) == 0);
}
