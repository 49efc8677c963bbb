/* In each 4 KiB one address is a witness. The live blocks that start at those addresses are a fair
 * sample of all the live blocks, whose headers a survey can read. */
#pragma once

#include "libc/region.h"

enum { WITNESS_ODDS = WITNESS_SPAN / 16 };

void witness_add(struct region *region, const void *block);
/* False if a survey may be reading the block's header. It must then stay mapped, and so be freed
 * only by witness_free_later. */
bool witness_remove(struct region *region, const void *block);
void witness_free_later(void *block);

/* Calls visit on each live witness. One thread at a time. */
void witness_each(struct region *region, void (*visit)(const char *block, void *context),
                  void *context);
/* Frees the blocks that waited for a survey. The child of a fork calls it to end a lost one. */
void witness_end_survey(void);

/* The witness of the 4 KiB in which this address lies. */
ALWAYS_INLINE const char *witness_near(const void *address)
{
    uintptr_t start = (uintptr_t)address & -(uintptr_t)WITNESS_SPAN;
    return (const char *)start + (scramble(start) >> 56) * 16;
}

ALWAYS_INLINE bool witness_is(const void *block)
{
    return UNLIKELY(witness_near(block) == block);
}
