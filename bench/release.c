/* release order|random|thread|sparse SIZE MIB: how much is resident with MIB of blocks, and after
 * they are freed, with no further call? sparse keeps one block in 1,000. How long do frees take? */
#include "bench.h"

#include <sys/mman.h>

enum { KEEP_ONE_IN = 1000, TIMED_TOGETHER = 32 };

static void **blocks;
static size_t count;
static double slowest;

/* Reading the clock costs more than a free, so a group's time bounds that of its slowest. */
static void *release(void *nothing)
{
    double before = now();
    for (size_t i = 0; i < count; i++) {
        free(blocks[i]);
        if (i % TIMED_TOGETHER == 0 || i == count - 1) {
            double after = now();
            slowest = after - before > slowest ? after - before : slowest;
            before = after;
        }
    }
    return nothing;
}

static int count_mappings(void)
{
    int mappings = 0;
    FILE *maps = fopen("/proc/self/maps", "r");
    for (int letter; (letter = getc(maps)) != EOF;)
        mappings += letter == '\n';
    fclose(maps);
    return mappings;
}

int main(int argc, char **argv)
{
    (void)argc;
    size_t size = argument(argv, 2), bytes = argument(argv, 3) << 20;
    count = bytes / ((size + 15) / 16 * 16);
    blocks = mmap(NULL, count * sizeof *blocks, PROT_READ | PROT_WRITE,
                  MAP_PRIVATE | MAP_ANONYMOUS | MAP_POPULATE, -1, 0);
    double base = resident_bytes(), start = now();
    for (size_t i = 0; i < count; i++)
        blocks[i] = memset(malloc(size), 1, size);
    double filling = now() - start, peak = resident_bytes() - base;

    uint64_t random = 1;
    if (strcmp(argv[1], "random") == 0)
        shuffle(blocks, count, &random);
    for (size_t i = 0; strcmp(argv[1], "sparse") == 0 && i < count; i += KEEP_ONE_IN)
        blocks[i] = NULL;
    start = now();
    if (strcmp(argv[1], "thread") == 0)
        run_threads(1, release);
    else
        release(NULL);
    double freeing = now() - start, left = resident_bytes() - base;
    printf("{\"overhead\": %.2f, \"left\": %.2f, \"malloc_ns\": %.1f, \"free_ns\": %.1f, "
           "\"slowest_ms\": %.2f, \"mappings\": %d}\n",
           100 * (peak / (double)bytes - 1), 100 * left / peak, filling * 1e9 / (double)count,
           freeing * 1e9 / (double)count, slowest * 1e3, count_mappings());
}
