/* The highest value of a figure over the last few ticks of somebody else's clock. Relaxed atomics:
 * racing writers may lose a little of it. */
#pragma once

#include "base/compiler.h"

enum { PEAK_TICKS = 4 };

struct recent_peak {
    size_t by_age[PEAK_TICKS + 1]; /* the first is of the tick under way */
};

static inline void peak_note(struct recent_peak *peak, size_t value)
{
    RAISE(peak->by_age[0], value);
}

/* The figure has stood at value since it was last noted. */
static inline void peak_advance(struct recent_peak *peak, uint64_t ticks, size_t value)
{
    for (size_t age = COUNT_OF(peak->by_age); age--;)
        POKE(peak->by_age[age], age < ticks ? value : PEEK(peak->by_age[age - ticks]));
}

static inline size_t peak_read(const struct recent_peak *peak)
{
    size_t highest = 0;
    for (size_t age = 0; age < COUNT_OF(peak->by_age); age++)
        highest = max_size(highest, PEEK(peak->by_age[age]));
    return highest;
}
