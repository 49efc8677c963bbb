/* The free memory at the tops of glibc's heaps. glibc shortens a heap in the free that enlarges its
 * top, so a loop faults the same pages in every round. While the tops are held it does not.
 *
 * malloc_trim passes over the tops of threads' arenas, and no call names an arena. But realloc and
 * free work in the arena of their block, so each of their regions keeps one small freed block as a
 * handle. */
#pragma once

#include "libc/region.h"

/* One thread at a time may call these two. The first does nothing if thresholds are tuned. */
void tops_hold(bool held);
void tops_shorten(void);
bool tops_are_held(void);

/* Frees a live block of a heap, or makes it the region's handle. If it is small, glibc also sorts
 * some thousands of that arena's holes, whose small ones a trim then need not visit. */
void tops_free(struct region *region, void *block);
