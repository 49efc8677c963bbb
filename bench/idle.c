/* idle THREADS: how much is resident while threads each hold one block of every size? */
#include "bench.h"

static pthread_barrier_t barrier;
static double resident;

static void *hold(void *number)
{
    for (size_t size = 16; size <= 128; size += 16)
        use(malloc(size));
    pthread_barrier_wait(&barrier);
    if (!number)
        resident = resident_bytes();
    pthread_barrier_wait(&barrier);
    return NULL;
}

int main(int argc, char **argv)
{
    (void)argc;
    pthread_barrier_init(&barrier, NULL, (unsigned)argument(argv, 1));
    run_threads(argument(argv, 1), hold);
    printf("{\"resident_mib\": %.1f}\n", resident / MEBIBYTE);
}
