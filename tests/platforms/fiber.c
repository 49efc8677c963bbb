/* The inlined calls in a fiber that moves to another thread in the middle of a function. */
#include "check.h"

#include <sgipool.h>
#include <ucontext.h>

static ucontext_t fiber, scheduler;
static void *freed[2];

static void free_a_block_on_each_thread(void)
{
    for (int turn = 0;; turn++) {
        sgipool_free(freed[turn] = sgipool_alloc(32), 32);
        swapcontext(&fiber, &scheduler);
    }
}

static void *run_a_turn(void *nothing)
{
    sgipool_free(sgipool_alloc(32), 32); /* so that the fiber's calls are hits */
    CHECK(swapcontext(&scheduler, &fiber) == 0);
    return nothing;
}

/* The first block stays on the first thread's list, where the second turn must not look. */
SCENARIO(uses_the_lists_of_its_new_thread)
{
    static char stack[256 * KIB];
    CHECK(getcontext(&fiber) == 0);
    fiber.uc_stack = (stack_t){.ss_sp = stack, .ss_size = sizeof stack};
    makecontext(&fiber, free_a_block_on_each_thread, 0);
    run_a_turn(NULL);
    join(start_thread(run_a_turn, NULL));
    CHECK(freed[0] && freed[1] && freed[0] != freed[1]);
}
