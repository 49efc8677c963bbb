/* The report: why memory ran out, and who holds it. Writing it allocates nothing, and takes none
 * of the pool's locks. All of these keep errno, and need little stack. */
#pragma once

#include "base/compiler.h"

struct failure {
    const char *call;
    size_t size;
    bool over_limit; /* else the system refused */
    const void *caller;
    const void *handler; /* or NULL */
    size_t handler_runs;
};

/* Prepares whatever output the settings ask for. */
void report_start(void);
/* Maps the memory that reports need, ahead of the time when there is none. */
void report_prepare(void);

/* is_news is asked once this thread has its turn, so that nobody returns from a failed call, and
 * perhaps aborts, while another thread is still explaining. */
void report_failure(const struct failure *failure, bool (*is_news)(void));
/* Does what the interval asks for, if its time has come, and sees that the signal is still ours.
 * Call it often, with no lock held. */
void report_tick(uint64_t now_ms);
/* Writes the statistics and the profile, if they were asked for, and removes the metrics. */
void report_at_exit(void);

void report_after_fork_in_child(void);
