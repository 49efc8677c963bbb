#include "glibc/layout.h"

#include "glibc/header.h"

/* Too large for glibc's thread cache, and small enough to stay on the heap's first page. */
#define PROBE (GREATEST_CACHED + BLOCK_STEP)

/* The header above is read only once the block's own has been confirmed. */
static bool has_header(const struct libc_functions *glibc, char *block, size_t size)
{
    size_t usable = glibc->malloc_usable_size(block);
    return (uintptr_t)block % BLOCK_STEP == 0 && usable + HEADER_SIZE - size < LEAST_BLOCK &&
           (header_word(block) & ~(size_t)(LOWER_IN_USE | IN_THREAD_ARENA)) ==
               usable + HEADER_SIZE &&
           header_word(block + usable + HEADER_SIZE) & LOWER_IN_USE;
}

/* A tunable may enlarge the thread cache, whose blocks leave no hole. */
bool layout_is_as_assumed(const struct libc_functions *glibc, void *least)
{
    char *lower = glibc->malloc(PROBE - HEADER_SIZE), *upper = glibc->malloc(PROBE - HEADER_SIZE);
    bool agrees = least && lower && upper && has_header(glibc, least, LEAST_BLOCK) &&
                  has_header(glibc, lower, PROBE) && has_header(glibc, upper, PROBE);
    bool are_neighbours = agrees && upper == lower + header_size(lower);
    glibc->free(lower);
    if (are_neighbours && header_hole_below(upper))
        agrees = header_hole_below(upper) >= PROBE && header_hole_below(upper) % BLOCK_STEP == 0;
    glibc->free(upper);
    return agrees;
}
