/* Blocks from libc. When a setting needs it, each is metered for the limit, the sampler and the
 * statistics. */
#pragma once

#include "alloc/request.h"
#include "libc/libc.h"

void *large_attempt(struct request *request);
void large_free_metered(void *block);

ALWAYS_INLINE void *large_ask(size_t size, enum call call, size_t alignment)
{
    switch (call) {
    case CALL_CALLOC:
        return libc.calloc(1, size);
    case CALL_MEMALIGN:
        return libc.memalign(alignment, size);
    case CALL_ALIGNED_ALLOC:
        return libc.aligned_alloc(alignment, size);
    default:
        return libc.malloc(size);
    }
}
