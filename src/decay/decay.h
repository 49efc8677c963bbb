/* When idle memory goes back: the one policy for the pool, libc's heaps, the shelf and the lists.
 * All of it happens inside these calls. They keep errno, and are made with no lock held. */
#pragma once

#include "base/compiler.h"

void decay_start(void);
/* Start-up calls it, and so must whatever changes RLIMIT_AS or RLIMIT_DATA. */
void decay_read_resource_limits(void);
void decay_after_fork_in_child(void);

enum decay_outlook {
    DECAY_NOTHING, /* no more is idle than may stay for good */
    DECAY_LATER,
    DECAY_NOW,
};

/* Gives back a bounded step of what is due, and says when more may be. */
enum decay_outlook decay_tick(uint64_t now_ms);

/* Whether the user has said that no page may leave unasked. */
bool decay_keeps_all(void);

/* Gives back all that can go, for malloc_trim. Returns whether there was any. */
bool decay_trim(size_t pad);
/* The same when a request has been refused. It spares libc a trim that can bring nothing new. */
void decay_reclaim(size_t request);
