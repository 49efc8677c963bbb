/* System calls that no other preload can intercept, and that are no cancellation points. */
#pragma once

#include "base/compiler.h"

#include <sys/syscall.h>

/* os_syscall(number, up to six arguments) returns the result or -errno, and leaves errno alone. */
#define os_syscall(...) SYSCALL_PADDED(__VA_ARGS__, 0, 0, 0, 0, 0, 0, 0)
#define SYSCALL_PADDED(number, a, b, c, d, e, f, ...)                                              \
    syscall_raw(number, (long)(a), (long)(b), (long)(c), (long)(d), (long)(e), (long)(f))

long syscall_raw(long number, long a, long b, long c, long d, long e, long f);
