/* Unwinding inside malloc, on any stack. It takes no lock, opens nothing, reads only memory that
 * is known to be there, and needs under 1 KiB of stack. It ends at code without unwind tables. */
#pragma once

#include "base/compiler.h"

enum { BACKTRACE_DEPTH = 32 };

/* Stores return addresses from caller outwards, or all of them if caller is NULL. Each carries the
 * tag of its module (module.h). */
size_t backtrace_from(const void *caller, uintptr_t addresses[BACKTRACE_DEPTH]);

enum presence { FRAME_PRESENT, FRAME_GONE, FRAME_UNKNOWN };

/* Whether the frame of this function that held the stack address local is still active. */
enum presence backtrace_find_frame(const void *function, uintptr_t local);
