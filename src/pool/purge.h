/* Giving the shards' idle pages back. How much, and when, is decided above. Inside the gate. */
#pragma once

#include "base/compiler.h"

/* Gives back about this many bytes, or a bounded step of them, oldest first. Empty chunks go before
 * the idle pages of chunks in use, unless sparse_first. Returns how much went. */
size_t purge_step(size_t bytes, bool sparse_first);
/* Looks for idle pages in every chunk, and gives them all back. */
void purge_all(void);
