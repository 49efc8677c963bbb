/* The gate after a fork from a signal handler that interrupted the allocator. */
#include "unit.h"

#include "base/gate.h"

#include <pthread.h>
#include <semaphore.h>
#include <sys/wait.h>
#include <unistd.h>

enum { OPEN = 1, TIDIED = 2 };

static sem_t entered;
static bool tidied;

static void tidy(void)
{
    tidied = true;
}

static void *stay_inside(void *nothing)
{
    if (gate_enter())
        sem_post(&entered);
    pause();
    return nothing;
}

static void leave_a_thread_inside(void)
{
    pthread_t thread;
    sem_init(&entered, 0, 0);
    assert_int_equal(pthread_create(&thread, NULL, stay_inside, NULL), 0);
    sem_wait(&entered);
}

/* What the child finds once the interrupted call has ended: OPEN and TIDIED. */
static int child_of_a_fork_from_inside(void)
{
    assert_true(gate_enter());
    gate_before_fork();
    pid_t child = fork();
    if (child == 0) {
        gate_after_fork_in_child(tidy);
        gate_leave();
        _exit((gate_enter() ? OPEN : 0) | (tidied ? TIDIED : 0));
    }
    gate_after_fork_in_parent();
    gate_leave();
    int status;
    assert_int_equal(waitpid(child, &status, 0), child);
    assert_true(WIFEXITED(status));
    return WEXITSTATUS(status);
}

UNIT(the_gate_opens_if_nobody_else_was_inside)
{
    assert_int_equal(child_of_a_fork_from_inside(), OPEN);
}

UNIT(the_gate_stays_closed_if_a_lost_thread_was_inside)
{
    leave_a_thread_inside();
    assert_int_equal(child_of_a_fork_from_inside(), 0);
    assert_true(gate_enter()); /* but only in the child */
}
