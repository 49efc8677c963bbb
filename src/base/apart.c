#include "base/apart.h"

#include "base/syscall.h"

#include <errno.h>
#include <linux/futex.h>
#include <sched.h>

/* Linux 5.9. Before it, the job shares the program's descriptors after all. */
enum { CLOSE_RANGE_CALL = 436, UNSHARE_FIRST = 2 };

/* glibc 2.32 */
extern char __libc_single_threaded __attribute__((weak)); // NOLINT(bugprone-reserved-identifier)

struct task {
    int (*job)(void *data);
    void *data;
    int result;
};

/* The new table starts empty. A copy of the program's would keep closed sockets alive, and epoll
 * would go on reporting them. */
static int run_with_own_table(void *argument)
{
    struct task *task = argument;
    os_syscall(CLOSE_RANGE_CALL, 0, ~0U, UNSHARE_FIRST);
    task->result = task->job(task->data);
    return 0;
}

/* A table belongs to a thread, so one is made for the length of the job. It borrows the waiting
 * caller's thread-local storage, signal mask and the rest of its stack. */
static bool run_in_thread(struct task *task)
{
    const int flags = CLONE_VM | CLONE_FS | CLONE_FILES | CLONE_SIGHAND | CLONE_THREAD |
                      CLONE_SYSVSEM | CLONE_CHILD_CLEARTID;
    uintptr_t top = ((uintptr_t)__builtin_frame_address(0) - 16 * KIB) & -16;
    pid_t running = 1; /* the kernel clears it when the thread has ended */
    if (clone(run_with_own_table, (void *)top, flags, task, NULL, NULL, &running) < 0)
        return false;
    while (__atomic_load_n(&running, __ATOMIC_ACQUIRE))
        os_syscall(SYS_futex, &running, FUTEX_WAIT, 1, NULL);
    return true;
}

int apart_run(int (*job)(void *data), void *data)
{
    struct task task = {job, data, EMFILE};
    if (&__libc_single_threaded && __libc_single_threaded)
        task.result = job(data);
    return task.result != EMFILE || run_in_thread(&task) ? task.result : job(data);
}
