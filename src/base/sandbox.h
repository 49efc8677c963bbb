/* A seccomp filter may kill the process for a call that it does not list, and nothing tells which
 * calls those are. So under any filter the library does without its unusual calls. */
#pragma once

#include "base/syscall.h"

#include <errno.h>
#include <sys/prctl.h>

/* Of this thread, and as of now: a program may shut itself in at any time. */
static inline bool sandbox_may_kill(void)
{
    long mode = os_syscall(SYS_prctl, PR_GET_SECCOMP);
    return mode != 0 && mode != -EINVAL;
}
