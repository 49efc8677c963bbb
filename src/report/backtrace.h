/* Unwinding inside malloc, with a private copy of libgcc's unwinder. It allocates nothing, opens
 * nothing and, from glibc 2.35, takes no lock. */
#pragma once

#include "base/compiler.h"

enum { BACKTRACE_DEPTH = 32 };

/* Stores return addresses from caller outwards, or all of them if caller is NULL. */
size_t backtrace_from(const void *caller, uintptr_t addresses[BACKTRACE_DEPTH]);

enum presence { FRAME_PRESENT, FRAME_GONE, FRAME_UNKNOWN };

/* Whether the frame of this function that held the stack address local is still active. */
enum presence backtrace_find_frame(const void *function, uintptr_t local);
