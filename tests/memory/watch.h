/* The clock and the mappings, for the tests of memory. */
#pragma once

#include "check.h"

#include <dlfcn.h>

static uint64_t *clock_ms;

/* Needs the checked build. Time then passes in wait_ms alone. */
static inline void stop_the_clock(void)
{
    CHECK(clock_ms = dlsym(RTLD_DEFAULT, "sgipool_checked_clock"));
    *clock_ms = (uint64_t)1 << 40;
}

/* Time passes in silence, and then come a few calls that all hit. */
static inline void wait_ms(uint64_t ms)
{
    *clock_ms += ms;
    for (int i = 0; i < 200; i++)
        free(OPAQUE(malloc(32)));
}

static inline void wait_out_the_delay(void)
{
    wait_ms(1300);
}

/* Where the system always uses huge pages, a larger stack may get one. */
static inline void use_small_stacks(void)
{
    pthread_attr_t attributes;
    pthread_attr_init(&attributes);
    pthread_attr_setstacksize(&attributes, MIB);
    CHECK(pthread_setattr_default_np(&attributes) == 0);
}

struct mappings {
    size_t count;
    size_t wanting, refusing; /* how many are advised to have huge pages, and not to */
    size_t huge;              /* bytes in those; any other huge page is the system's doing */
};

/* Sums up the mappings that overlap a span. */
static inline struct mappings mappings_in(uintptr_t start, uintptr_t end)
{
    static char buffer[BUFSIZ];
    struct mappings sum = {0};
    FILE *maps = fopen("/proc/self/smaps", "r");
    setvbuf(maps, buffer, _IOFBF, sizeof buffer);
    bool overlaps = false;
    size_t bytes = 0;
    for (char line[PATH_MAX], *rest; fgets(line, sizeof line, maps);) {
        uintptr_t first = strtoul(line, &rest, 16);
        if (*rest == '-')
            overlaps = first < end && strtoul(rest + 1, NULL, 16) > start;
        if (strncmp(line, "AnonHugePages:", 14) == 0)
            bytes = strtoul(line + 14, NULL, 10) * KIB;
        if (overlaps && strncmp(line, "VmFlags:", 8) == 0) {
            bool wants = strstr(line, " hg"), refuses = strstr(line, " nh");
            sum.count++;
            sum.wanting += wants;
            sum.refusing += refuses;
            sum.huge += wants || refuses ? bytes : 0;
        }
    }
    fclose(maps);
    return sum;
}

static inline struct mappings all_mappings(void)
{
    return mappings_in(0, UINTPTR_MAX);
}
