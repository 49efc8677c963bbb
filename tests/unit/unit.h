/* The pool is process-wide, so each unit test runs in a process of its own:
 * PROGRAM TEST [PAGE_SIZE] */
#pragma once

#include <pthread.h>
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>

#include <cmocka.h>

#include "base/os.h"
#include "base/settings.h"
#include "cache/list.h"
#include "cache/validate.h"
#include "decay/decay.h"

static struct CMUnitTest units[64];
static size_t unit_count;

#define UNIT(name)                                                                                 \
    static void name(void **state __attribute__((unused)));                                        \
    __attribute__((constructor)) static void enrol_##name(void)                                    \
    {                                                                                              \
        units[unit_count++] = (struct CMUnitTest)cmocka_unit_test(name);                           \
    }                                                                                              \
    static void name(void **state __attribute__((unused)))

#define assert_heap_valid() assert_string_equal(validate_heap() ?: "valid", "valid")

/* What the library's constructor does, with at most one setting. */
static inline void start_heap(char *setting)
{
    char *environment[] = {setting, NULL};
    settings_read(environment);
    seal_start();
    pool_start(settings.max_size);
    ledger_start(environment, settings.limit);
    decay_start();
    list_ids_start(settings.max_size, settings.stats);
    thread_start();
}

extern uint64_t sgipool_checked_clock;

/* As under the preload, but the clock stands still. */
static inline void start_on_glibc(char *setting)
{
    sgipool_checked_clock = 1;
    libc.kind = LIBC_GLIBC;
    start_heap(setting);
}

static inline size_t pick(uint64_t *seed, size_t bound)
{
    return (scramble(++*seed) >> 20) % bound;
}

static inline bool is_filled(const void *block, char byte, size_t size)
{
    const char *bytes = block;
    return !size || (bytes[0] == byte && memcmp(bytes, bytes + 1, size - 1) == 0);
}

static inline void *run_thread(void *(*work)(void *), void *argument)
{
    pthread_t thread;
    void *result;
    assert_int_equal(pthread_create(&thread, NULL, work, argument), 0);
    pthread_join(thread, &result);
    return result;
}

int main(int argc, char **argv)
{
    os_start();
    if (argc > 2)
        os_page_size = strtoul(argv[2], NULL, 10);
    for (size_t i = 0; argc > 1 && i < unit_count; i++)
        if (strcmp(units[i].name, argv[1]) == 0) {
            const struct CMUnitTest chosen[] = {units[i]};
            return cmocka_run_group_tests(chosen, NULL, NULL);
        }
    return 2;
}
