/* The gate around every use of a lock, which makes fork and signal handlers safe.
 *
 * A fork closes the gate and waits until nobody is inside, so the child finds every lock open.
 * Nobody ever waits at a closed gate: that would deadlock with other fork handlers and with stdio.
 * A caller that is turned away does without shared state. */
#pragma once

#include "base/compiler.h"

enum { STRIPE_COUNT = 32 };

/* False while a fork is pending, or if a signal interrupted this thread inside the gate. */
bool gate_enter(void);
void gate_leave(void);

void gate_before_fork(void);
void gate_after_fork_in_parent(void);
/* False if the gate must stay closed, because a thread that did not survive was inside. */
bool gate_after_fork_in_child(void);

/* Which of STRIPE_COUNT copies of a busy counter this thread should write. */
unsigned gate_stripe(void);
