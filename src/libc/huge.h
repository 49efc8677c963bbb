/* Huge pages for libc's memory, where the program has been seen to fill what it gets. They come
 * from ordinary page faults, so the system's settings hold. Only for glibc's blocks. */
#pragma once

#include "base/os.h"
#include "libc/ledger.h"

/* A little more than huge_extend_heap leaves idle. */
#define HUGE_EXTENSION (HUGE_PAGE_SIZE + 256 * KIB)

/* Whether this new block is near the end of a huge page's place, in a heap that is growing. */
bool huge_is_at_frontier(const void *block);
/* Makes the next such place a huge page, if the heap below the block is filled. */
void huge_extend_heap(struct ledger_batch *batch, void *block);

/* For blocks that are mapped alone. Call the first before libc frees or resizes one, and the second
 * on each that it returns. Both pass over any other block. */
void huge_observe(struct ledger_batch *batch, const void *block);
void huge_advise(struct ledger_batch *batch, void *block, enum call call, const void *caller);
