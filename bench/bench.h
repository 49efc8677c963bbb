/* What the workloads share. Each prints its figures as one JSON object. */
#pragma once

#include <fcntl.h>
#include <pthread.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

/* Stops the compiler from removing an allocation. */
#define ESCAPE(pointer) __asm__ volatile("" : : "r"(pointer) : "memory")

#define MEBIBYTE 1048576.0

static inline double now(void)
{
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return (double)time.tv_sec + (double)time.tv_nsec / 1e9;
}

static inline int report_time(double start)
{
    return printf("{\"seconds\": %.6f}\n", now() - start) < 0;
}

static inline size_t argument(char **argv, int place)
{
    for (int i = 1; i <= place; i++)
        if (!argv[i]) {
            fprintf(stderr, "%s: too few arguments; see the top of its source\n", argv[0]);
            exit(2);
        }
    return strtoul(argv[place], NULL, 10);
}

/* A number below bound. */
static inline size_t pick(uint64_t *state, size_t bound)
{
    *state = *state * 6364136223846793005U + 1442695040888963407U;
    return (size_t)((*state >> 32) * bound >> 32);
}

static inline size_t pick_small_size(uint64_t *state)
{
    return 8 + pick(state, 121);
}

/* A program writes to what it allocates. */
static inline void *use(void *block)
{
    *(char *)block = 1;
    ESCAPE(block);
    return block;
}

static inline void shuffle(void **blocks, size_t count, uint64_t *state)
{
    for (; count > 1; count--) {
        size_t other = pick(state, count);
        void *swapped = blocks[other];
        blocks[other] = blocks[count - 1];
        blocks[count - 1] = swapped;
    }
}

/* Each thread gets its number as the argument. */
static inline void run_threads(size_t count, void *(*work)(void *))
{
    pthread_t *threads = (pthread_t *)calloc(count, sizeof *threads);
    for (size_t i = 0; i < count; i++)
        if (pthread_create(&threads[i], NULL, work, (void *)i) != 0)
            abort();
    for (size_t i = 0; i < count; i++)
        pthread_join(threads[i], NULL);
    free(threads);
}

/* Makes no call to the allocator. */
static inline void read_text(const char *path, char *text, size_t room)
{
    int fd = open(path, O_RDONLY);
    ssize_t length = read(fd, text, room - 1);
    if (length <= 0)
        abort();
    text[length] = '\0';
    close(fd);
}

static inline double resident_bytes(void)
{
    char text[128];
    read_text("/proc/self/statm", text, sizeof text);
    return strtod(strchr(text, ' '), NULL) * (double)getpagesize();
}
