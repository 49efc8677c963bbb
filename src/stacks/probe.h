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
/* Whether memory holds these bytes, as far as its aligned 4-byte words among them show. */
bool probe_matches(uintptr_t address, const void *bytes, size_t size);

/* False unless all of it, a page at most, is readable. may_vanish: another thread may unmap it
 * meanwhile. Under a seccomp filter such a copy also fails if no two descriptors are free. */
bool probe_copy(void *to, uintptr_t from, size_t size, bool may_vanish);

/* 1 before and -1 after reads that are meant to stray, so that memcheck blames nobody for them. */
void probe_mute_valgrind(int change);
