/* Runs a function on another stack, since the program's may be a coroutine's of 2 KiB. */
#pragma once

#include "base/compiler.h"

/* Calls job(data) with the stack pointer at top, the end of memory that nobody else is using. It
 * takes 16 bytes of the caller's stack, and unwinders continue from the job into the caller.
 * Block signals first if a handler of the program might not fit or might never return. */
HIDDEN void stack_run(void *top, void (*job)(void *data), void *data);
