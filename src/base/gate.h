/* The gate around every use of a lock, which makes fork and signal handlers safe.
 *
 * A fork closes the gate and waits until nobody is inside, so the child finds every lock open.
 * Nobody ever waits at a closed gate: that would deadlock with other fork handlers and with stdio.
 * A caller that is turned away does without shared state. */
#pragma once

#include "base/compiler.h"

/* False while a fork is pending, or if a signal interrupted this thread inside the gate. */
bool gate_enter(void);
void gate_leave(void);

/* Whether the caller is a fork handler that runs between ours. */
bool gate_is_forking(void);

void gate_before_fork(void);
void gate_after_fork_in_parent(void);
/* Calls tidy while no other thread can be inside, and then opens the gate. After a fork from a
 * signal handler that interrupted us, the gate stays closed if a lost thread may hold a lock. */
void gate_after_fork_in_child(void (*tidy)(void));

/* If another thread's fork has turned this one away since the last call, gives it a millisecond
 * to finish and returns true. */
bool gate_pause_after_fork(void);
