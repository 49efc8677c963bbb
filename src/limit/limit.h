/* SGIPOOL_LIMIT. It covers the pool's resident pages, libc's live blocks, and the process's other
 * anonymous memory as last measured. Without a limit everything is admitted. */
#pragma once

#include "base/compiler.h"

bool limit_admits(size_t bytes);
/* Whether this much more is known to fit. It measures nothing and changes nothing. */
bool limit_has_room(size_t bytes);
/* The same for a libc block. A big one is counted at once, so that two threads cannot both take
 * the last of the room; *reserved is what the caller must take off the count again. */
bool limit_reserve(size_t bytes, size_t *reserved);

/* Measures the memory outside malloc now. */
void limit_measure(void);

/* Call this before the program gets a chance to free memory. */
void limit_note_refusal(void);
/* Admits a little more, until use falls well below the limit again, so that the program can unwind
 * and print its error. */
void limit_open_headroom(void);
/* The same for this thread alone, while its handler runs. */
void limit_lend_headroom(bool lent);
/* How many times use has fallen to half the limit after a failure. */
size_t limit_recoveries(void);
