/* release order|random|thread|sparse SIZE MIB [LINGER_MS]: how much is resident with MIB of blocks,
 * and after they are freed? sparse keeps one block in 1,000. No further call comes, unless light
 * use goes on for LINGER_MS. How long do the calls take, and what goes back in the longest? */
#include "bench.h"

#include <sys/mman.h>

enum { KEEP_ONE_IN = 1000, LIGHT_BATCH = 256 };

struct stopwatch {
    double last, slowest, total;
};

static void **blocks;
static size_t count, timed_together;
static struct stopwatch mallocs, frees;

/* RSS is read once a millisecond, and after each call that is the longest so far. */
static struct {
    double read_at, resident, seconds, given_back;
} longest;

static void lap(struct stopwatch *watch)
{
    double time = now(), seconds = time - watch->last;
    watch->slowest = seconds > watch->slowest ? seconds : watch->slowest;
    watch->total += seconds;
    if (seconds > longest.seconds || time > longest.read_at + 1e-3) {
        double before = longest.resident;
        longest.resident = resident_bytes();
        if (seconds > longest.seconds) {
            longest.seconds = seconds;
            longest.given_back = before > longest.resident ? before - longest.resident : 0;
        }
        time = longest.read_at = now();
    }
    watch->last = time;
}

/* Reading the clock costs more than a small request, so a group's time bounds its slowest. */
static int ends_group(size_t i, size_t length)
{
    return (i & (timed_together - 1)) == 0 || i == length - 1;
}

static void fill(void **slots, size_t length, size_t size)
{
    mallocs.last = now();
    for (size_t i = 0; i < length; i++) {
        slots[i] = memset(malloc(size), 1, size);
        if (ends_group(i, length))
            lap(&mallocs);
    }
}

static void empty(void **slots, size_t length)
{
    frees.last = now();
    for (size_t i = 0; i < length; i++) {
        free(slots[i]);
        if (ends_group(i, length))
            lap(&frees);
    }
}

static void *release(void *nothing)
{
    empty(blocks, count);
    return nothing;
}

static void linger(double seconds)
{
    void *batch[LIGHT_BATCH];
    uint64_t random = 1;
    for (double end = now() + seconds; now() < end; usleep(10000)) {
        fill(batch, LIGHT_BATCH, (size_t)16 << pick(&random, 8));
        empty(batch, LIGHT_BATCH);
    }
}

/* The whole machine's. A huge page that is partly given back leaves RSS, but not this figure. */
static double anonymous_bytes(void)
{
    char text[4096];
    read_text("/proc/meminfo", text, sizeof text);
    return 1024 * (strtod(strchr(strstr(text, "Active(anon)"), ':') + 1, NULL) +
                   strtod(strchr(strstr(text, "Inactive(anon)"), ':') + 1, NULL));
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
    size_t size = argument(argv, 2), bytes = argument(argv, 3) << 20;
    count = bytes / ((size + 15) / 16 * 16);
    timed_together = size <= 128 ? 32 : 1;
    blocks = mmap(NULL, count * sizeof *blocks, PROT_READ | PROT_WRITE,
                  MAP_PRIVATE | MAP_ANONYMOUS | MAP_POPULATE, -1, 0);
    double base = resident_bytes(), start = now();
    fill(blocks, count, size);
    double filling = now() - start, peak = resident_bytes() - base;

    uint64_t random = 1;
    if (strcmp(argv[1], "random") == 0)
        shuffle(blocks, count, &random);
    for (size_t i = 0; strcmp(argv[1], "sparse") == 0 && i < count; i += KEEP_ONE_IN)
        blocks[i] = NULL;
    double anonymous = anonymous_bytes(), in_calls_before = mallocs.total;
    start = now();
    if (strcmp(argv[1], "thread") == 0)
        run_threads(1, release);
    else
        release(NULL);
    double freeing = now() - start;
    if (argc > 4)
        linger((double)argument(argv, 4) / 1e3);
    double left = resident_bytes() - base, returned = anonymous - anonymous_bytes();
    printf("{\"overhead\": %.2f, \"left\": %.2f, \"malloc_ns\": %.1f, \"free_ns\": %.1f, "
           "\"slowest_malloc_ms\": %.2f, \"slowest_free_ms\": %.2f, \"returned\": %ld, "
           "\"mappings\": %d, \"longest_ms\": %.1f, \"longest_mib\": %.0f, \"calls_ms\": %.0f}\n",
           100 * (peak / (double)bytes - 1), 100 * left / peak, filling * 1e9 / (double)count,
           freeing * 1e9 / (double)count, mallocs.slowest * 1e3, frees.slowest * 1e3,
           (long)(100 * returned / peak), count_mappings(), longest.seconds * 1e3,
           longest.given_back / MEBIBYTE, (frees.total + mallocs.total - in_calls_before) * 1e3);
}
