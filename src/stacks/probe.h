/* Reads memory that may not be there, by letting the kernel try first. None changes errno. */
#pragma once

#include "base/compiler.h"

/* Memory is readable, or not, in aligned pieces of this size whatever the size of a page. */
enum { PROBE_PAGE = 4096 };

/* How much of this size lies before the end of the address's piece. */
ALWAYS_INLINE size_t probe_clip(uintptr_t address, size_t size)
{
    return min_size(size, PROBE_PAGE - address % PROBE_PAGE);
}

bool probe_is_readable(uintptr_t address);
/* Whether this aligned word is readable and has this value. */
bool probe_equals(uintptr_t address, uint32_t value);

/* False unless all of it is readable. may_vanish: another thread may unmap it meanwhile. */
bool probe_copy(void *to, uintptr_t from, size_t size, bool may_vanish);
