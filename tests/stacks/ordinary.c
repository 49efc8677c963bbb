/* Each scenario leaks one block, and prints the stack that glibc's own unwinder finds there. */
#include "check.h"

#include <alloca.h>
#include <dlfcn.h>
#include <execinfo.h>
#include <signal.h>
#include <ucontext.h>

#define FRAME __attribute__((noinline))

enum { SIZE = 777777 };

/* The second round is unwound from the cache. */
FRAME static void leak(void)
{
    void *stack[32];
    int depth = backtrace(stack, 32);
    for (int i = 1; i < depth; i++)
        printf("%p ", stack[i]);
    for (int round = OPAQUE(2); round; round--)
        CHECK(OPAQUE(malloc(SIZE)));
}

FRAME static int descend(int levels)
{
    if (levels)
        return OPAQUE(descend(levels - 1));
    leak();
    return OPAQUE(0);
}

SCENARIO(deeper_than_is_kept)
{
    descend(100);
}

FRAME static void large_frame(void)
{
    char room[200000];
    OPAQUE(&room[0])[0] = (char)descend(2);
}

FRAME static void growing_frame(size_t size)
{
    char *room = OPAQUE(alloca(size));
    large_frame();
    OPAQUE(room)[0] = 1;
}

FRAME static void realigned_frame(size_t size, long b, long c, long d, long e, long f, long g)
{
    _Alignas(256) char aligned[256];
    char *room = OPAQUE(alloca(size));
    growing_frame(size);
    OPAQUE(&aligned[0])[0] = OPAQUE(room)[0] = (char)(b + c + d + e + f + g);
}

SCENARIO(through_odd_frames)
{
    OPAQUE (&realigned_frame)(OPAQUE(5000), 1, 2, 3, 4, 5, 6);
}

/* DW_CFA_GNU_negative_offset_extended of 0, for a register that calls do not keep. */
FRAME static void frame_with_an_old_operation(void)
{
    __asm__ volatile(".cfi_escape 0x2f, 1, 0");
    (void)OPAQUE(descend(1));
}

SCENARIO(through_an_old_operation)
{
    frame_with_an_old_operation();
}

static int compare(const void *one, const void *other)
{
    return descend(1) + (one != other);
}

SCENARIO(through_libc)
{
    int pair[2] = {0};
    qsort(pair, 2, sizeof *pair, compare);
}

static void *work(void *unused)
{
    growing_frame(100);
    return unused;
}

SCENARIO(in_a_thread)
{
    join(start_thread(work, NULL));
}

static void handle(int number)
{
    (void)OPAQUE(descend(1) + number);
}

SCENARIO(on_a_signal_stack)
{
    static char stack[256 * KIB];
    CHECK(sigaltstack(&(stack_t){.ss_sp = stack, .ss_size = sizeof stack}, NULL) == 0);
    sigaction(SIGUSR1, &(struct sigaction){.sa_handler = handle, .sa_flags = SA_ONSTACK}, NULL);
    CHECK(raise(SIGUSR1) == 0);
}

SCENARIO(through_a_plugin)
{
    void (*call)(void (*)(void)) = dlsym(dlopen(arguments[0], RTLD_NOW), "plugin_call");
    call(large_frame);
}

SCENARIO(in_a_coroutine)
{
    static char stack[512 * KIB];
    static ucontext_t home, coroutine;
    getcontext(&coroutine);
    coroutine.uc_stack = (stack_t){.ss_sp = stack, .ss_size = sizeof stack};
    coroutine.uc_link = &home;
    makecontext(&coroutine, large_frame, 0);
    swapcontext(&home, &coroutine);
}
