/* What this process uses: its heap, which is counted, and the rest of its anonymous memory, which
 * is measured. A block counts in full whether touched or not, since filling it takes no call. */
#pragma once

#include "base/compiler.h"

struct usage {
    size_t heap;      /* the pool's resident pages and libc's live blocks */
    size_t outside;   /* stacks, private mappings, and free memory that libc holds */
    size_t anonymous; /* what is resident of the two */
};

size_t usage_heap(void);
/* Calls must not overlap. If /proc cannot be read, outside stays as it last was. */
struct usage usage_measure(void);
