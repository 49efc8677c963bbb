#include "glibc/thresholds.h"

#include "glibc/header.h"
#include "libc/libc.h"

#include <limits.h>
#include <stdlib.h>

/* mallopt's parameters, which musl's headers lack. */
enum { TRIM_THRESHOLD = -1, TOP_PAD = -2, MMAP_THRESHOLD = -3, MMAP_MAX = -4 };

/* Relaxed atomics. Threads that race leave a mapping threshold that is only less apt. */
static size_t learned = LEAST_MAPPED, trim_override, tuned_trim;
static bool is_tuned, has_tuned_trim;

/* glibc takes a negative value for a huge one. */
static void set(int parameter, size_t value)
{
    if (libc.kind == LIBC_GLIBC && !libc_depth)
        INSIDE_LIBC(libc.mallopt(parameter, value > INT_MAX ? -1 : (int)value));
}

static size_t usual_trim(void)
{
    size_t mapping = PEEK(learned);
    return PEEK(has_tuned_trim) ? PEEK(tuned_trim) : mapping > LEAST_MAPPED ? 2 * mapping : mapping;
}

static size_t wanted_trim(void)
{
    return PEEK(trim_override) ?: usual_trim();
}

/* Another thread may set a newer value while we wait for glibc's lock, which also orders the reads.
 */
static void set_trim(void)
{
    size_t bytes;
    do
        set(TRIM_THRESHOLD, bytes = wanted_trim());
    while (bytes != wanted_trim());
}

void thresholds_override_trim(size_t bytes)
{
    POKE(trim_override, bytes);
    set_trim();
}

void thresholds_override_mapping(size_t size)
{
    if (!PEEK(is_tuned))
        set(MMAP_THRESHOLD, size ?: PEEK(learned));
}

void thresholds_note_unmapped(size_t size)
{
    size = min_size(round_up(size + LEAST_BLOCK, 4 * KIB), GREATEST_REUSED);
    if (size <= PEEK(learned) || PEEK(is_tuned))
        return;
    POKE(learned, size);
    thresholds_override_mapping(0);
    set_trim();
}

bool thresholds_would_reuse(size_t size)
{
    return size < PEEK(learned) && !PEEK(is_tuned);
}

static void note_trim(size_t bytes)
{
    POKE(tuned_trim, bytes);
    POKE(has_tuned_trim, true);
}

void thresholds_note_setting(int parameter, int value)
{
    if (parameter > TRIM_THRESHOLD || parameter < MMAP_MAX)
        return;
    POKE(is_tuned, true);
    if (parameter == TRIM_THRESHOLD)
        note_trim((size_t)value);
    if (PEEK(trim_override))
        thresholds_override_trim(0);
}

/* The program may have called mallopt already. */
void thresholds_start(char *const *environment)
{
    const char *trim = libc_tunable(environment, "trim_threshold", "MALLOC_TRIM_THRESHOLD_");
    if (trim && !has_tuned_trim)
        note_trim(strtoull(trim, NULL, 0));
    if (trim || libc_tunable(environment, "top_pad", "MALLOC_TOP_PAD_") ||
        libc_tunable(environment, "mmap_threshold", "MALLOC_MMAP_THRESHOLD_") ||
        libc_tunable(environment, "mmap_max", "MALLOC_MMAP_MAX_"))
        POKE(is_tuned, true);
}

void thresholds_never_trim(void)
{
    note_trim(SIZE_MAX);
    thresholds_override_trim(0);
}

bool thresholds_are_tuned(void)
{
    return PEEK(is_tuned);
}

size_t thresholds_tuned_trim(void)
{
    return PEEK(tuned_trim);
}
