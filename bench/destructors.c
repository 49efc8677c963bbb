/* destructors THREADS BLOCKS: how fast are frees in a key's destructor, as a thread ends? Only the
 * destructors are timed. */
#include "bench.h"

static pthread_key_t key;
static size_t count;
static double seconds;

static void destroy(void *blocks)
{
    double start = now();
    for (size_t i = 0; i < count; i++)
        free(((void **)blocks)[i]);
    seconds += now() - start;
}

static void *fill(void *nothing)
{
    static void **blocks;
    uint64_t random = 1;
    blocks = blocks ? blocks : calloc(count, sizeof *blocks);
    for (size_t i = 0; i < count; i++)
        blocks[i] = use(malloc(pick_small_size(&random)));
    pthread_setspecific(key, blocks);
    return nothing;
}

int main(int argc, char **argv)
{
    (void)argc;
    count = argument(argv, 2);
    /* As in most programs, the allocator makes its own key first, and so is told first. */
    free(use(malloc(1)));
    pthread_key_create(&key, destroy);
    for (size_t left = argument(argv, 1); left; left--)
        run_threads(1, fill);
    return report_time(now() - seconds);
}
