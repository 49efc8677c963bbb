#include "base/private_fds.h"

#include "base/file.h"
#include "base/output_turn.h"
#include "base/sandbox.h"

#include <fcntl.h>
#include <linux/futex.h>
#include <sched.h>
#include <sys/resource.h>
#include <sys/stat.h>

/* Linux 5.9. Before it, the job shares the program's descriptors after all. */
enum { CLOSE_RANGE_CALL = 436, UNSHARE_FIRST = 2 };

/* A profile, the mappings, a binary and its debug file, or a pipe. */
enum { MOST_OPEN = 5 };

struct task {
    int (*job)(void *data);
    void *data;
    int result;
    bool has_copy; /* of the program's table; else it starts by sharing it */
};

/* A sandbox that allows no descriptors at all is not short of them: no table would help. */
static bool is_short_of_descriptors(void)
{
    struct rlimit files = {0};
    os_syscall(SYS_prlimit64, 0, RLIMIT_NOFILE, NULL, &files);
    size_t found = 0;
    for (size_t number = files.rlim_cur; number && found < MOST_OPEN; number--)
        found += os_syscall(SYS_fcntl, number - 1, F_GETFD) == -EBADF;
    return found < MOST_OPEN && files.rlim_cur >= MOST_OPEN;
}

/* A lone thread must stay alone, since unshare and setns insist on it. libc cannot tell: it
 * remembers threads that have ended, and those of the parent. The folder has a link for each. */
static bool has_other_threads(void)
{
    struct stat folder = {0};
    os_syscall(SYS_newfstatat, AT_FDCWD, "/proc/self/task", &folder, 0);
    return folder.st_nlink > 3;
}

static int run_with_own_table(void *argument)
{
    struct task *task = argument;
    if (task->has_copy)
        file_close_all_but(-1, -1);
    else
        os_syscall(CLOSE_RANGE_CALL, 0, ~0U, UNSHARE_FIRST);
    task->result = task->job(task->data);
    return 0;
}

/* The thread borrows the caller's thread-local storage, signal mask and the rest of its stack.
 * That mask also holds back another thread's setuid, until this one, unknown to libc, has ended. */
static bool run_in_thread(struct task *task)
{
    int flags = CLONE_VM | CLONE_FS | CLONE_SIGHAND | CLONE_THREAD | CLONE_SYSVSEM |
                CLONE_CHILD_CLEARTID | (task->has_copy ? 0 : CLONE_FILES);
    uintptr_t top = ((uintptr_t)__builtin_frame_address(0) - 16 * KIB) & -16;
    pid_t running = 1; /* the kernel clears it when the thread has ended */
    if (clone(run_with_own_table, (void *)top, flags, task, NULL, NULL, &running) < 0)
        return false;
    while (__atomic_load_n(&running, __ATOMIC_ACQUIRE))
        os_syscall(SYS_futex, &running, FUTEX_WAIT, 1, NULL);
    return true;
}

int private_fds_run(int (*job)(void *data), void *data)
{
    if (!output_turn_has_large_stack())
        return job(data);
    struct task task = {job, data, 0, is_short_of_descriptors()};
    bool wants_thread = task.has_copy || (has_other_threads() && !sandbox_may_kill());
    return wants_thread && run_in_thread(&task) ? task.result : job(data);
}
