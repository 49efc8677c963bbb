/* Huge pages for libc's heap, which glibc grows in steps too small to hold one. While a thread
 * fills that heap densely, we borrow the next huge page's worth of it as one block, fault it in and
 * free it again. */
#pragma once

#include "base/compiler.h"

/* How short the thread's next gap (see pace.h) may be. It may also be twice that. */
size_t ahead_least_gap(void);
/* Looks at the block whose request has ended a gap of this many bytes. */
void ahead_look(const void *block, size_t size, size_t bytes);
