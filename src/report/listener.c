#include "report/listener.h"

#include "base/os.h"
#include "base/output.h"
#include "base/settings.h"

#include <signal.h>
#include <unistd.h>

/* Handlers of the program that ask for an alternate stack, and have none, will use this one too. */
#define SIGNAL_STACK_SIZE (256 * KIB)

static void (*installed)(int number);

/* The kernel's frame alone overflows a small coroutine's stack. It sends the process's signals to
 * the main thread when it can, so that is the one that needs another stack. */
static void provide_signal_stack(void)
{
    stack_t stack;
    if (sigaltstack(NULL, &stack) != 0 || !(stack.ss_flags & SS_DISABLE))
        return;
    stack = (stack_t){.ss_sp = os_map(SIGNAL_STACK_SIZE), .ss_size = SIGNAL_STACK_SIZE};
    if (stack.ss_sp)
        sigaltstack(&stack, NULL);
}

void listener_start(void (*handler)(int number))
{
    provide_signal_stack();
    struct sigaction action = {.sa_handler = handler, .sa_flags = SA_RESTART | SA_ONSTACK};
    sigfillset(&action.sa_mask);
    if (sigaction(settings.signal, &action, NULL) == 0)
        installed = handler;
}

bool listener_check(void)
{
    struct sigaction action;
    if (installed && sigaction(settings.signal, NULL, &action) == 0 &&
        action.sa_handler != installed) {
        installed = NULL;
        output_message(
            "%s (pid %d) has taken over signal %d, so SGIPOOL_SIGNAL may bring no report; "
            "choose one that it does not use, such as RTMIN+%d",
            output_program(), getpid(), settings.signal, settings.signal == SIGRTMIN + 1 ? 2 : 1);
    }
    return installed;
}
