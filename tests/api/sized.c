/* sgipool.h from C. */
#include "check.h"

#include <sgipool.h>

static struct sgipool_stats read_stats(void)
{
    struct sgipool_stats stats;
    sgipool_get_stats(&stats);
    return stats;
}

SCENARIO(sixteen_lists_in_steps_of_8)
{
    for (size_t size = 0; size <= 300; size++) {
        size_t rounded = size ? (size + 7) / 8 * 8 : 8, before = read_stats().pool_live;
        char *blocks[] = {sgipool_alloc(size), sgipool_alloc(size)};
        CHECK(read_stats().pool_live - before == (size <= 128 ? 2 * rounded : 0));
        for (int i = 0; i < 2; i++) {
            CHECK((uintptr_t)blocks[i] % (rounded % 16 ? 8 : 16) == 0);
            sgipool_free(memset(blocks[i], 1, size), size);
        }
        CHECK(read_stats().pool_live == before);
    }
    sgipool_free(NULL, 24);
    CHECK(!sgipool_alloc(OPAQUE(SIZE_MAX)) && errno == ENOMEM);
}

static int misses;

#ifdef COUNT_MISSES /* with the linker's --wrap */
void real_free_miss(void *block, size_t size) __asm__("__real_sgipool_free_miss");
void count_free_miss(void *block, size_t size) __asm__("__wrap_sgipool_free_miss");

void count_free_miss(void *block, size_t size)
{
    misses++;
    real_free_miss(block, size);
}
#endif

SCENARIO(hits_stay_inline)
{
    for (int i = 0; i < 1000; i++)
        sgipool_free(OPAQUE(sgipool_alloc(24)), 24);
    CHECK(misses == 1);
}

/* Prints whether malloc is ours. */
SCENARIO(whose_malloc)
{
    printf("%d\n", is_pooled(malloc(32)));
}

/* With the archive and the preload there are two pools, and neither may stand in the other's way.
 */
SCENARIO(sized_and_plain_blocks_grow_side_by_side)
{
    enum { COUNT = 500000 };
    static size_t *sized[COUNT], *plain[COUNT];
    bool is_ours = is_pooled(malloc(64));
    for (size_t i = 0; i < COUNT; i++) {
        sized[i] = OPAQUE(sgipool_alloc(56));
        plain[i] = malloc(64);
        CHECK(sized[i] && plain[i] && is_pooled(plain[i]) == is_ours);
        *sized[i] = i;
        *plain[i] = ~i;
    }
    CHECK(read_stats().classes[56 / 8 - 1].live_blocks == COUNT);
    size_t full = resident();
    for (size_t i = 0; i < COUNT; i++) {
        CHECK(*sized[i] == i && *plain[i] == ~i);
        sgipool_free(sized[i], 56);
        free(plain[i]);
    }
    sgipool_trim();
    CHECK(resident() < full - (size_t)COUNT * (56 + 64) / 10 * 9);
}

SCENARIO(hoard_until_the_limit)
{
    void **chain = NULL;
    for (void **block; (block = sgipool_alloc(24)); chain = block)
        *block = chain;
    struct sgipool_stats stats = read_stats();
    CHECK(errno == ENOMEM && stats.oom_failures == 1 && stats.pool_live > stats.limit / 10 * 9);
    for (void **block; (block = chain); sgipool_free(block, 24))
        chain = *block;
    CHECK(sgipool_trim() > 0 && read_stats().pool_resident < 256 * KIB);
}

/* Arguments: the size to allocate and the size to free. */
SCENARIO(a_wrong_size)
{
    sgipool_free(sgipool_alloc(number_argument(0)), number_argument(1));
}
