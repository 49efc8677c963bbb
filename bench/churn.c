/* churn SLOTS STEPS THREADS LEAST MOST [ALIGNMENT]: how fast is replacing random blocks by blocks
 * of random size? Each thread has SLOTS of its own; the threads share the STEPS out. */
#include "bench.h"

static size_t slots, steps, least, sizes, alignment;

static void *churn(void *number)
{
    void **blocks = calloc(slots, sizeof *blocks);
    uint64_t random = (uintptr_t)number + 1;
    for (size_t left = steps; left; left--) {
        size_t slot = pick(&random, slots), size = least + pick(&random, sizes);
        free(blocks[slot]);
        blocks[slot] = use(alignment ? aligned_alloc(alignment, (size + alignment - 1) & -alignment)
                                     : malloc(size));
    }
    for (size_t slot = 0; slot < slots; slot++)
        free(blocks[slot]);
    free(blocks);
    return NULL;
}

int main(int argc, char **argv)
{
    size_t threads = argument(argv, 3);
    slots = argument(argv, 1);
    steps = argument(argv, 2) / threads;
    least = argument(argv, 4);
    sizes = argument(argv, 5) - least + 1;
    alignment = argc > 6 ? argument(argv, 6) : 0;
    double start = now();
    if (threads == 1)
        churn(NULL);
    else
        run_threads(threads, churn);
    return report_time(start);
}
