/* The policy must hear of a limit on addresses that the program sets itself. These may run between
 * fork and exec, so they make libc's one system call rather than look libc's function up. */
#include "base/syscall.h"
#include "decay/decay.h"

#include <errno.h>
#include <sys/resource.h>

/* Named only for the linker, since glibc's and musl's headers declare them with other types. */
EXPORT int limit_process(int pid, int resource, const struct rlimit *wanted,
                         struct rlimit *old) __asm__("prlimit");
EXPORT int limit_self(int resource, const struct rlimit *wanted) __asm__("setrlimit");

int limit_process(int pid, int resource, const struct rlimit *wanted, struct rlimit *old)
{
    long result = os_syscall(SYS_prlimit64, pid, resource, wanted, old);
    if (result < 0) {
        errno = (int)-result;
        return -1;
    }
    if (wanted && (resource == RLIMIT_AS || resource == RLIMIT_DATA))
        decay_read_resource_limits();
    return 0;
}

int limit_self(int resource, const struct rlimit *wanted)
{
    return limit_process(0, resource, wanted, NULL);
}

EXPORT extern __typeof__(limit_process) limit_process_64 __asm__("prlimit64")
    __attribute__((alias("prlimit")));
EXPORT extern __typeof__(limit_self) limit_self_64 __asm__("setrlimit64")
    __attribute__((alias("setrlimit")));
