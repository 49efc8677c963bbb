/* A program with the hit inlined, which must outlive an upgrade of the library. */
#include "check.h"

#include <sgipool.h>

enum { SLOTS = 5000, STEPS = 400000, THREADS = 4 };

static void *trade(void *seed)
{
    uint64_t random = (uintptr_t)seed;
    struct {
        unsigned char *block;
        size_t size;
    } slots[SLOTS] = {0};
    for (size_t step = 0; step < STEPS; step++) {
        size_t at = pick(&random, SLOTS), size = slots[at].size;
        for (size_t i = 0; i < size; i++)
            CHECK(slots[at].block[i] == (unsigned char)at);
        if (at % 2)
            free(slots[at].block);
        else
            sgipool_free(slots[at].block, size);
        size = slots[at].size = 1 + pick(&random, 300);
        CHECK(slots[at].block = at % 2 ? malloc(size) : sgipool_alloc(size));
        memset(slots[at].block, (int)at, size);
    }
    return NULL;
}

SCENARIO(trades_blocks)
{
    pthread_t threads[THREADS];
    for (uintptr_t i = 0; i < THREADS; i++)
        threads[i] = start_thread(trade, (void *)i);
    for (size_t i = 0; i < THREADS; i++)
        join(threads[i]);
    sgipool_trim();
}
