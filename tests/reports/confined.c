/* Programs that shut themselves in, or that count on what their process does not have. Each makes
 * the library write by raising SIGUSR1. */
#include "check.h"

#include <dlfcn.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <sched.h>
#include <signal.h>
#include <stddef.h>
#include <sys/prctl.h>
#include <sys/syscall.h>

enum { CLOSE_RANGE_CALL = 436, NOT_ALLOWED_HERE = 77 };

static void install(struct sock_filter *filter, unsigned short length)
{
    CHECK(prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) == 0);
    CHECK(prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &(struct sock_fprog){length, filter}) == 0);
}

static void kill_for(unsigned call)
{
    struct sock_filter filter[] = {
        BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, nr)),
        BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, call, 0, 1),
        BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_KILL_PROCESS),
        BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW)};
    install(filter, sizeof filter / sizeof *filter);
}

static void *rest(void *nothing)
{
    for (;;)
        pause();
    return nothing;
}

SCENARIO(threads_and_then_no_clone)
{
    start_thread(rest, NULL);
    kill_for(SYS_clone);
    raise(SIGUSR1);
}

/* As under a list that is older than the call. */
SCENARIO(threads_and_no_close_range)
{
    kill_for(CLOSE_RANGE_CALL);
    start_thread(rest, NULL);
    raise(SIGUSR1);
}

SCENARIO(no_close_range_and_no_free_descriptor)
{
    kill_for(CLOSE_RANGE_CALL);
    CHECK(setrlimit(RLIMIT_NOFILE, &(struct rlimit){64, 64}) == 0);
    while (dup(STDIN_FILENO) >= 0) {
    }
    raise(SIGUSR1);
}

static void leak(void)
{
    OPAQUE(malloc(32 * MIB));
}

/* Argument: PLUGIN */
SCENARIO(a_plugin_and_no_process_vm_readv)
{
    kill_for(SYS_process_vm_readv);
    void (*call)(void (*)(void)) = dlsym(dlopen(arguments[0], RTLD_NOW), "plugin_call");
    call(leak);
    raise(SIGUSR1);
}

static void unshare_or_skip(int flags)
{
    if (unshare(flags) != 0) {
        CHECK(errno != EINVAL);
        _exit(NOT_ALLOWED_HERE);
    }
}

/* The kernel refuses this while another thread is there, even one that is ending. */
SCENARIO(a_child_of_threads_unshares)
{
    start_thread(rest, NULL);
    for (int i = 0; i < 20; i++) {
        pid_t child = fork();
        if (!child) {
            struct rusage own, all;
            raise(SIGUSR1);
            unshare_or_skip(CLONE_THREAD);
            getrusage(RUSAGE_SELF, &all);
            getrusage(RUSAGE_THREAD, &own);
            CHECK(all.ru_nvcsw <= own.ru_nvcsw && all.ru_minflt <= own.ru_minflt);
            _exit(0);
        }
        int status;
        CHECK(waitpid(child, &status, 0) == child && WIFEXITED(status));
        if (status)
            _exit(WEXITSTATUS(status));
    }
}

SCENARIO(between_a_new_pid_namespace_and_its_init)
{
    unshare_or_skip(getuid() ? CLONE_NEWUSER | CLONE_NEWPID : CLONE_NEWPID);
    raise(SIGUSR1);
    pid_t child = fork();
    if (!child)
        _exit(getpid() != 1);
    CHECK(child > 0);
    check_child(child);
}

static void *raise_signal(void *nothing)
{
    raise(SIGUSR1);
    return nothing;
}

/* The stand-in for libdw reports on the FIFO that it has been loaded, and then waits there. Under a
 * filter, its process starts as a copy of this one's descriptors. */
SCENARIO(a_pipe_is_closed_during_a_profile)
{
    int ends[2];
    kill_for(CLOSE_RANGE_CALL);
    CHECK(pipe2(ends, O_NONBLOCK) == 0 && dup2(ends[1], 100) == 100 && close(ends[1]) == 0);
    leak();
    pthread_t thread = start_thread(raise_signal, NULL);
    int fifo = open("fifo", O_WRONLY);
    char byte;
    CHECK(close(100) == 0 && read(ends[0], &byte, 1) == 0);
    CHECK(close(fifo) == 0);
    join(thread);
    _exit(0);
}
