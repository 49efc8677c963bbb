#include "stacks/helper.h"

#include "base/file.h"
#include "base/gate.h"
#include "base/os.h"
#include "libc/buffer.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <pthread.h>
#include <sched.h>
#include <signal.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

struct task {
    struct helper_memory *memory;
    void (*job)(void *data);
    void *data;
    size_t size;
    unsigned time_limit_ms;
    int file, pipe[2];
};

static int run_copy(void *argument)
{
    struct task *task = argument;
    gate_enter(); /* and never leaves, which turns the pool's slow paths away */
    /* libc's heap may be locked by a thread that the copy lacks. */
    buffer_stand_in(task->memory->heap, sizeof task->memory->heap);
    os_unmap((void *)round_up((uintptr_t)task->memory->ballast, os_page_size),
             sizeof task->memory->ballast - os_page_size);
    pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, NULL);
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    signal(SIGABRT, SIG_DFL);
    setrlimit(RLIMIT_CORE, &(struct rlimit){0});
    /* A library's complaint must reach neither the user nor the pipe. */
    file_close_all_but(task->pipe[1], task->file);
    int answer = task->pipe[1] == STDERR_FILENO ? dup(STDERR_FILENO) : task->pipe[1];
    if (task->file != STDERR_FILENO)
        file_close(STDERR_FILENO);
    task->job(task->data);
    return !file_write(answer, task->data, task->size);
}

static bool receive(const struct task *task)
{
    struct pollfd readable = {.fd = task->pipe[0], .events = POLLIN};
    /* The kernel counts this down. */
    struct timespec left = {task->time_limit_ms / 1000, task->time_limit_ms % 1000 * 1000000L};
    size_t done = 0;
    for (size_t got = 1; got && done < task->size; done += got)
        got = syscall(SYS_ppoll, &readable, 1, &left, NULL, 0) > 0
                  ? file_read(task->pipe[0], (char *)task->data + done, task->size - done)
                  : 0;
    return done == task->size;
}

/* After unshare(CLONE_NEWPID) the first child becomes the namespace's init, whose end would make
 * the program's own fork fail. Until there is one, older kernels have a link that leads nowhere. */
static bool children_start_elsewhere(void)
{
    static const char link[] = "/proc/thread-self/ns/pid_for_children";
    struct stat theirs = {0}, ours = {0};
    if (os_syscall(SYS_newfstatat, AT_FDCWD, link, &theirs, AT_SYMLINK_NOFOLLOW) < 0)
        return false;
    os_syscall(SYS_newfstatat, AT_FDCWD, link, &theirs, 0);
    os_syscall(SYS_newfstatat, AT_FDCWD, "/proc/thread-self/ns/pid", &ours, 0);
    return theirs.st_ino != ours.st_ino;
}

/* A bare clone runs no fork handler, sends no SIGCHLD and is invisible to the program's wait. */
int helper_run(struct helper_memory *memory, unsigned time_limit_ms, void (*job)(void *data),
               void *data, size_t size, int file)
{
    struct task task = {memory, job, data, size, time_limit_ms, file, {-1, -1}};
    if (children_start_elsewhere())
        return ECHILD;
    if (pipe2(task.pipe, O_CLOEXEC) != 0)
        return errno;
    sigset_t all, before;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &before);
    pid_t copy = clone(run_copy, memory->stack + sizeof memory->stack, 0, &task);
    file_close(task.pipe[1]);
    bool finished = copy > 0 && receive(&task);
    if (copy > 0) {
        kill(copy, SIGKILL);
        syscall(SYS_wait4, copy, NULL, __WCLONE, NULL);
    }
    file_close(task.pipe[0]);
    pthread_sigmask(SIG_SETMASK, &before, NULL);
    return finished ? 0 : ECHILD;
}

void helper_enlarge_heap(size_t size)
{
    void *heap = os_map(size);
    if (heap)
        buffer_stand_in(heap, size);
}
