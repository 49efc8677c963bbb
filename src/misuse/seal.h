/* The secret behind the links and seals of free blocks (see sgipool_list.h). */
#pragma once

#include "base/compiler.h"
#include "sgipool_list.h"

extern HIDDEN uint64_t seal_secret;

void seal_start(void);
/* Aborts over a free block whose link or seal has been overwritten. */
COLD _Noreturn void seal_report_damage(const void *block);

ALWAYS_INLINE uint16_t seal_mark(void)
{
    return (uint16_t)(seal_secret >> 48);
}

ALWAYS_INLINE bool seal_is_intact(const void *block, size_t size)
{
    return sgipool_is_intact(block, seal_secret, size);
}

/* Makes a free block of 16 bytes or more no longer look it, and returns its link. */
ALWAYS_INLINE void *seal_break(void *block)
{
    if (UNLIKELY(!seal_is_intact(block, 16)))
        seal_report_damage(block);
    void *next = sgipool_next(block, seal_secret, 16);
    ((sgipool_word *)block)[1] = 0;
    return next;
}

/* Whether a block of 16 bytes or more, which the program passed in, is one of our free ones. */
ALWAYS_INLINE bool seal_shows_free(const void *block)
{
    return UNLIKELY(sgipool_may_be_free(block, seal_mark())) && seal_is_intact(block, 16);
}
