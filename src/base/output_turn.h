/* All output is written in a turn: by one thread at a time, on a large stack of the library's own,
 * and with signals held back. The caller's stack may be a coroutine's of 2 KiB. */
#pragma once

#include "base/compiler.h"

/* Maps the stack ahead of the time when there is no memory. Without it, jobs use the caller's. */
void output_turn_prepare(void);

/* Each runs job(data) and keeps errno. They return false, with the job not run, if this thread is
 * in a turn already, or if another has it: output_turn_run waits some seconds, and output_turn_try
 * not at all. */
bool output_turn_run(void (*job)(void *data), void *data);
bool output_turn_try(void (*job)(void *data), void *data);

/* Whether this thread is in a turn, and on the library's stack. */
bool output_turn_has_large_stack(void);

void output_turn_after_fork_in_child(void);
