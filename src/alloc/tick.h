/* Everything that waits for time to pass. */
#pragma once

#include "cache/thread.h"

/* Call it with no lock held; thread may be NULL. Keeps errno. Returns the period for a countdown:
 * 0 if more is due at once, and long only for a thread that is busy while nothing waits. */
size_t tick(struct thread *thread);
