/* calloc's clearing, for a block that is being reused. */
#pragma once

#include "glibc/header.h"

#include <string.h>

/* Reads every byte that it does not write, so long runs of untouched pages stay out of RSS. */
void *clear_dirty_pages(void *block, size_t size);

/* glibc's own calloc writes all of a block that is too small to be mapped alone. */
ALWAYS_INLINE void *clear_block(void *block, size_t size)
{
    return LIKELY(size < LEAST_MAPPED) ? memset(block, 0, size) : clear_dirty_pages(block, size);
}
