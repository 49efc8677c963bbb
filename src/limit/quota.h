/* How much this process may use. A size is simply that. A percentage is a share of the cgroup's
 * limit, and what the rest of the cgroup holds comes off it.
 *
 * The process that passes the share is not always the one to blame. So a part of the cgroup's
 * limit above the share is a reserve: the smaller a process is, the more of it that process may
 * use, and one that has stopped growing may use it all. Calls must not overlap. */
#pragma once

#include "base/text.h"
#include "limit/usage.h"

struct quota {
    size_t limit;   /* SGIPOOL_LIMIT in bytes, as it now stands */
    size_t allowed; /* this process's part of it */
};

void quota_start(void);
void quota_after_fork_in_child(size_t use);
struct quota quota_measure(struct usage usage);
/* The report's lines. */
void quota_describe(struct text *text, struct usage usage);
