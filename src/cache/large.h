/* Blocks that are too large for the lists, on their way to and from the shelf. */
#pragma once

#include "cache/thread.h"

/* The best fit, if one is at most twice as large; or under a limit, an eighth larger. */
void *large_take(struct thread *thread, size_t size);
/* For a request that found none. Returns the size to ask libc for. */
size_t large_note_miss(size_t size);
/* The largest block that is too small for the request, for libc to widen; or NULL. */
void *large_take_smaller(struct thread *thread, size_t size);
/* For a block that libc is about to resize. It will not return to its class. */
void large_note_resize(const void *block, size_t usable);
/* Frees a live block. */
void large_free(struct thread *thread, void *block, size_t usable);
