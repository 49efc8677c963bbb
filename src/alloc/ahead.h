/* Huge pages for libc's heap, which glibc grows in steps too small to hold one. While a thread
 * fills that heap densely, we borrow the next huge page's worth of it as one block, fault it in and
 * free it again. */
#pragma once

#include "base/compiler.h"

/* How many bytes the thread may ask of libc before the next look. */
size_t ahead_gap(void);
/* Looks at the block whose request used a gap up. bytes is all that was asked for in that gap. */
void ahead_look(const void *block, size_t size, size_t bytes);
