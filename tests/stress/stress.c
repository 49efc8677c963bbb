/* 64 threads that trade blocks, exit and are replaced, while the main thread forks, trims and reads
 * statistics. It uses the sized API, so that a sanitizer can keep malloc. Argument: SECONDS.
 * Prints the resident size after each generation. */
#include "model.h"

#include <sgipool.h>
#include <time.h>

enum { THREADS = 64, STEPS = 4000 };

static unsigned char *model_allocate(size_t size, uint64_t *random)
{
    (void)random;
    return sgipool_alloc(size);
}

static void model_release(unsigned char *block, size_t size)
{
    sgipool_free(block, size);
}

static unsigned char *model_resize(unsigned char *block, size_t old_size, size_t size)
{
    unsigned char *moved = memcpy(sgipool_alloc(size), block, size < old_size ? size : old_size);
    sgipool_free(block, old_size);
    return moved;
}

static void burst(size_t size, size_t count)
{
    void **chain = NULL;
    for (; count; count--) {
        void **block = sgipool_alloc(size);
        *block = chain;
        chain = block;
    }
    for (void **block; (block = chain); sgipool_free(block, size))
        chain = *block;
}

static void *work(void *seed)
{
    model_run((uintptr_t)seed, STEPS);
    burst(8 + (uintptr_t)seed % 16 * 8, (uintptr_t)seed % 7 ? 500 : 20000);
    return NULL;
}

/* ThreadSanitizer knows that a child has lost the other threads only if one of them is running. */
static void *stay(void *nothing)
{
    pause();
    return nothing;
}

static void disturb(void)
{
    struct sgipool_stats stats;
    sgipool_get_stats(&stats);
    sgipool_trim();
    pid_t child = fork();
    if (child == 0) {
#ifdef __SANITIZE_THREAD__ /* its malloc, which serves sampled blocks, can hang in a child */
        if (getenv("SGIPOOL_SAMPLE"))
            _exit(0);
#endif
        for (size_t size = 8; size <= 128; size += 8)
            burst(size, 2000);
        _exit(0);
    }
    check_child(child);
}

SCENARIO(stress)
{
    pthread_t threads[THREADS];
    size_t born = 0;
    start_thread(stay, NULL);
    for (; born < THREADS; born++)
        threads[born] = start_thread(work, (void *)born);
    for (time_t end = time(NULL) + (time_t)number_argument(0); time(NULL) < end; born++) {
        join(threads[born % THREADS]);
        threads[born % THREADS] = start_thread(work, (void *)born);
        if (born % THREADS == 0) {
            disturb();
            dprintf(STDOUT_FILENO, "%zu\n", resident());
        }
    }
    for (size_t i = 0; i < THREADS; i++)
        join(threads[i]);
    model_empty();
    struct sgipool_stats stats;
    sgipool_trim();
    sgipool_get_stats(&stats);
    CHECK(stats.pool_live == 0 && stats.given_back > 0);
}
