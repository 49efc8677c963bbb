/* Unwinding inside malloc, on any stack. It takes no lock, opens nothing, reads only memory that
 * is known to be there, and needs under 1 KiB of stack. */
#pragma once

#include "base/compiler.h"

enum { BACKTRACE_DEPTH = 32 };

/* Stores return addresses from caller outwards, or all of them if caller is NULL. Each carries the
 * tag of its module (module.h). Code without unwind tables is crossed by its frame pointers. What
 * lies between two frames of generated code is a runtime's own machinery, and is left out. */
size_t backtrace_from(const void *caller, uintptr_t addresses[BACKTRACE_DEPTH]);

/* The level of the innermost frame of generated code, or depth if there is none. */
size_t backtrace_first_generated(const uintptr_t *addresses, size_t depth);

enum presence { FRAME_PRESENT, FRAME_GONE, FRAME_UNKNOWN };

/* Whether the frame of this function that held the stack address local is still active.
 * This goes by unwind tables alone. */
enum presence backtrace_find_frame(const void *function, uintptr_t local);
