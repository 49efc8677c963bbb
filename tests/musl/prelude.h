/* Lets the test programs build for musl. A scenario that calls what musl lacks is in left_out. */
#pragma once

#include "../../src/musl/prelude.h"

#include <stddef.h>

#define __GLIBC_PREREQ(major, minor) 1
#define ABSENT __attribute__((weak))

/* The library defines these two. */
int malloc_trim(size_t pad) ABSENT;
void *pvalloc(size_t size) ABSENT;

enum { M_TRIM_THRESHOLD = -1, M_TOP_PAD = -2, M_MMAP_THRESHOLD = -3, M_PERTURB = -6 };
enum { RTLD_DEEPBIND = 0 };
#define INFO_FIELDS                                                                                \
    arena, ordblks, smblks, hblks, hblkhd, usmblks, fsmblks, uordblks, fordblks, keepcost
struct mallinfo {
    int INFO_FIELDS;
};
struct mallinfo2 {
    size_t INFO_FIELDS;
};
struct mallinfo2 mallinfo2(void) ABSENT;
int mallopt(int parameter, int value) ABSENT;
void malloc_stats(void) ABSENT;
