/* Blocks from libc. When a setting needs it, each is metered for the limit, the sampler and the
 * statistics. */
#pragma once

#include "alloc/request.h"

void *large_attempt(struct request *request);
void large_free_metered(void *block);
