/* What the test programs share. A program holds scenarios, and runs the one named first on its
 * command line. */
#pragma once

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <malloc.h>
#include <pthread.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

#if !__GLIBC_PREREQ(2, 33)
#define mallinfo2 mallinfo
#endif

#define KIB ((size_t)1 << 10)
#define MIB ((size_t)1 << 20)

#define CHECK(condition)                                                                           \
    do {                                                                                           \
        if (!(condition)) {                                                                        \
            dprintf(STDOUT_FILENO, "%s:%d: failed: %s\n", __FILE__, __LINE__, #condition);         \
            _exit(99);                                                                             \
        }                                                                                          \
    } while (0)

struct scenario {
    const char *name;
    void (*run)(void);
    struct scenario *next;
};

static struct scenario *scenarios;
static char **arguments; /* those after the scenario's name */

#define SCENARIO(name)                                                                             \
    static void name(void);                                                                        \
    __attribute__((constructor)) static void enrol_##name(void)                                    \
    {                                                                                              \
        static struct scenario entry = {#name, name, NULL};                                        \
        entry.next = scenarios;                                                                    \
        scenarios = &entry;                                                                        \
    }                                                                                              \
    __attribute__((noinline)) static void name(void)

int main(int argc, char **argv)
{
    struct scenario *scenario = scenarios;
    while (argc > 1 && scenario && strcmp(scenario->name, argv[1]) != 0)
        scenario = scenario->next;
    CHECK(argc > 1 && scenario);
    arguments = argv + 2;
    scenario->run();
    return 0;
}

/* Hides a value from the compiler, which knows too much about malloc. */
#define OPAQUE(value)                                                                              \
    ({                                                                                             \
        __typeof__(value) hidden = (value);                                                        \
        __asm__ volatile("" : "+r"(hidden) : : "memory");                                          \
        hidden;                                                                                    \
    })

static inline size_t number_argument(int place)
{
    CHECK(arguments[place]);
    return strtoul(arguments[place], NULL, 10);
}

static inline size_t pick(uint64_t *state, size_t bound)
{
    *state = *state * 6364136223846793005U + 1442695040888963407U;
    return (size_t)((*state >> 32) * bound >> 32);
}

/* The number after a label in a /proc file, in bytes if the file gives kB. Allocates nothing. */
static inline size_t proc_bytes(const char *path, const char *label)
{
    char text[4096] = "";
    int fd = open(path, O_RDONLY);
    CHECK(read(fd, text, sizeof text - 1) > 0 && strstr(text, label));
    close(fd);
    return strtoul(strstr(text, label) + strlen(label), NULL, 10) * KIB;
}

static inline size_t resident(void)
{
    return proc_bytes("/proc/self/smaps_rollup", "Anonymous:");
}

static inline long faults(void)
{
    struct rusage usage;
    getrusage(RUSAGE_SELF, &usage);
    return usage.ru_minflt;
}

/* glibc's usable sizes are 8 more than a multiple of 16. musl's are as requested, but its blocks
 * lie beside the program or its libraries, in the upper half of the addresses. */
static inline bool is_pooled(void *block)
{
#ifndef __GLIBC__
    if ((uintptr_t)block > (uintptr_t)__builtin_frame_address(0) / 2)
        return false;
#endif
    return malloc_usable_size(block) % 16 == 0 && malloc_usable_size(block) <= 4096;
}

/* Adds touched blocks to a chain until there are this many bytes or malloc fails. */
static inline size_t fill(void **chain, size_t size, size_t bytes)
{
    size_t filled = 0;
    for (void **block; filled < bytes && (block = (void **)malloc(size)); filled += size) {
        memset(block, 1, size);
        *block = *chain;
        *chain = block;
    }
    return filled;
}

static inline void drain(void **chain)
{
    for (void *block; (block = *chain); free(block))
        *chain = *(void **)block;
}

static inline void fill_and_drain(size_t size, size_t bytes)
{
    void *chain = NULL;
    CHECK(fill(&chain, size, bytes) >= bytes);
    drain(&chain);
}

static inline pthread_t start_thread(void *(*work)(void *), void *argument)
{
    pthread_t thread;
    CHECK(pthread_create(&thread, NULL, work, argument) == 0);
    return thread;
}

static inline void *join(pthread_t thread)
{
    void *result;
    CHECK(pthread_join(thread, &result) == 0);
    return result;
}

static inline void check_child(pid_t child)
{
    int status;
    CHECK(TEMP_FAILURE_RETRY(waitpid(child, &status, 0)) == child && status == 0);
}
