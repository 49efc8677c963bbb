/* Huge pages for glibc's heaps. Every page of a heap that grows by small requests is touched by
 * glibc's own headers, so counting shows when a huge page wastes nothing. The pages are advised
 * only while they are part of a block of our own, and come from an ordinary fault. */
#pragma once

#include "base/compiler.h"

/* A thread's record. All zeroes is the start. */
struct huge_growth {
    size_t spanned; /* bytes of new blocks that lie beyond their first page */
    size_t dense;   /* the recent growth by small requests, less a multiple of those */
};

/* The heap has grown by this much, up to a new block. Returns whether it is dense, and will reach
 * the place of a huge page before it has grown as much again. */
bool huge_note_growth(struct huge_growth *growth, const void *block, size_t bytes);
/* Faults in this many bytes from that place on. may_purge: whether pages may leave for that. */
void huge_extend(const void *block, size_t bytes, bool may_purge);
