/* When the highest block of one of glibc's heaps is freed, we hold it back until a block lands
 * above it or a trim can shorten the heap. glibc then never shortens the heap by itself, so a
 * program that rebuilds a structure does not fault it in again; and an arena's free memory stays
 * below its top, where malloc_trim reaches it. To the ledger a held block is free. */
#pragma once

#include "libc/header.h"
#include "libc/region.h"

/* Whether blocks are held. Nothing is surveyed or trimmed of our own accord without that. */
extern HIDDEN bool top_may_hold;
/* Whether a large held block is purged when a request has had to go past it. */
extern HIDDEN bool top_may_purge;

/* For a block that has left the ledger, and is the highest as far as we know. Holds or frees it. */
void top_hold(struct region *region, void *block);
/* The held block, if it is large and fits the request closely; else NULL. */
void *top_take(struct region *region, size_t size, size_t alignment);
/* Frees the held block, if there is one. above is the size of a block for which the heap has grown
 * past it. */
void top_let_go(struct region *region, size_t above);
/* Gives its pages back, and goes on holding it. */
void top_purge(struct region *region);

/* Frees a block of a heap, with the mark of header.h. */
void top_pass_to_libc(void *block);
