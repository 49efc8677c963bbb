#include "base/output_turn.h"

#include "base/os.h"
#include "base/stack.h"

#include <errno.h>
#include <signal.h>
#include <sys/mman.h>

#define STACK_SIZE (256 * KIB)
#define SIGNAL_BIT(number) ((uint64_t)1 << ((number)-1))

enum { NAP_MS = 10, MOST_NAPS = 500 };

static char *stack;
static uint32_t taken;
static THREAD_LOCAL bool is_mine;

/* The acquire pairs with the release in run. */
static bool take(unsigned naps)
{
    while (__atomic_exchange_n(&taken, 1, __ATOMIC_ACQUIRE)) {
        if (!naps--)
            return false;
        os_wait(&taken, 1, NAP_MS);
    }
    return true;
}

static void run_on_stack(void (*job)(void *data), void *data)
{
    if (!stack && (stack = os_map(STACK_SIZE)))
        os_syscall(SYS_mprotect, stack, os_page_size, PROT_NONE);
    if (stack)
        stack_run(stack + STACK_SIZE, job, data);
    else
        job(data);
}

/* A log that reaches ulimit -f must not kill the program. If the program had blocked that signal,
 * a pending one may be its own. */
static void drop_file_size_signal(uint64_t blocked_before)
{
    static const struct timespec no_wait;
    uint64_t wanted = SIGNAL_BIT(SIGXFSZ) & ~blocked_before;
    os_syscall(SYS_rt_sigtimedwait, &wanted, NULL, &no_wait, sizeof wanted);
}

/* Signals that an instruction raises stay open, since the kernel kills where they are blocked. */
static bool run(void (*job)(void *data), void *data, unsigned naps)
{
    if (is_mine)
        return false;
    uint64_t before, held = ~(SIGNAL_BIT(SIGSEGV) | SIGNAL_BIT(SIGBUS) | SIGNAL_BIT(SIGILL) |
                              SIGNAL_BIT(SIGTRAP) | SIGNAL_BIT(SIGSYS));
    os_syscall(SYS_rt_sigprocmask, SIG_BLOCK, &held, &before, sizeof held);
    bool runs = take(naps);
    if (runs) {
        int saved = errno;
        is_mine = true;
        run_on_stack(job, data);
        drop_file_size_signal(before);
        is_mine = false;
        errno = saved;
        __atomic_store_n(&taken, 0, __ATOMIC_RELEASE);
        os_wake_one(&taken);
    }
    os_syscall(SYS_rt_sigprocmask, SIG_SETMASK, &before, NULL, sizeof before);
    return runs;
}

bool output_turn_run(void (*job)(void *data), void *data)
{
    return run(job, data, MOST_NAPS);
}

bool output_turn_try(void (*job)(void *data), void *data)
{
    return run(job, data, 0);
}

static void do_nothing(void *data)
{
    (void)data;
}

void output_turn_prepare(void)
{
    output_turn_run(do_nothing, NULL);
}

bool output_turn_has_large_stack(void)
{
    return is_mine && stack;
}

void output_turn_after_fork_in_child(void)
{
    taken = is_mine;
}
