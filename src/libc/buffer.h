/* A bump allocator that stands in for libc's when that cannot be called: while dlsym looks for it,
 * and in a helper process, where another thread may have held its locks. One thread at a time. */
#pragma once

#include "libc/libc.h"

/* Serves libc's allocating functions from this zeroed memory. Nothing is freed. */
void buffer_stand_in(void *memory, size_t size);
/* Installs the real functions, taking care of any blocks that the buffer has handed out. */
void buffer_hand_over(const struct libc_functions *functions);
