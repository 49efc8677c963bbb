/* Stops libc from giving the top of its heap back in every round of a program that builds and frees
 * a structure over and over. Without us, some small free block would have held that top. So when
 * libc keeps making the same addresses anew, we put a block of our own above them for a while. */
#pragma once

#include "alloc/request.h"

/* Looks at a request that has ended a gap (see pace.h), before the program gets its block. Returns
 * whether it dropped an anchor. */
bool anchor_look(const struct request *request, const void *block, size_t bytes);
/* Whether the anchors may hold so much that even hits should watch the clock. */
bool anchor_has_surplus(void);
/* Lifts the anchors if their time is up. A pattern that goes on gets new ones in its next round. */
void anchor_expire(void);
/* malloc_trim for libc's heap, with the anchors lifted first. */
bool anchor_trim(size_t pad);
