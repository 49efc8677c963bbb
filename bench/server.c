/* server REQUESTS THREADS: how fast is a mix of sizes up to 4 KiB? Each request allocates 64
 * blocks, half of them above 128 bytes, and leaves one behind in a cache. */
#include "bench.h"

enum { PER_REQUEST = 64, CACHE = 20000 };

static size_t requests;

static size_t pick_size(uint64_t *random)
{
    static const size_t bounds[] = {64, 64, 128, 128, 256, 512, 1024, 4096};
    size_t bound = bounds[pick(random, 8)], least = bound > 128 ? 129 : 8;
    return least + pick(random, bound - least + 1);
}

static void *serve(void *number)
{
    void **cache = calloc(CACHE, sizeof *cache), *blocks[PER_REQUEST];
    uint64_t random = (uintptr_t)number + 1;
    for (size_t left = requests; left; left--) {
        for (size_t i = 0; i < PER_REQUEST; i++)
            blocks[i] = use(malloc(pick_size(&random)));
        void **entry = &cache[pick(&random, CACHE)], *evicted = *entry;
        *entry = blocks[0];
        blocks[0] = evicted;
        for (size_t i = 0; i < PER_REQUEST; i++)
            free(blocks[i]);
    }
    return cache;
}

int main(int argc, char **argv)
{
    (void)argc;
    requests = argument(argv, 1) / argument(argv, 2);
    double start = now();
    run_threads(argument(argv, 2), serve);
    return report_time(start);
}
