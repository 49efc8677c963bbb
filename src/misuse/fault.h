/* Ends the process over a misuse of the heap, or a state that cannot be. */
#pragma once

#include "base/compiler.h"

/* Writes one line that names the fault, and aborts. The caller may hold any lock. */
COLD _Noreturn void fault_abort(const char *fault, const void *address);
/* From now on the failing call follows that line. Naming it opens files and starts a process. */
void fault_show_calls(void);
