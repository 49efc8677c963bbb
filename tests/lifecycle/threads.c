/* Threads that come and go. */
#include "check.h"

#include <limits.h>

enum { GENERATIONS = 3000 };

static pthread_key_t key;
static void *inheritance;

static void use_the_heap(void)
{
    drain(&inheritance);
    fill_and_drain(80, 8 * KIB);
}

static void in_the_last_round(void *rounds)
{
    if ((uintptr_t)rounds == PTHREAD_DESTRUCTOR_ITERATIONS)
        use_the_heap();
    else
        pthread_setspecific(key, (char *)rounds + 1);
}

static void *only_while_exiting(void *nothing)
{
    pthread_setspecific(key, (void *)1);
    return nothing;
}

static void *only_while_alive(void *nothing)
{
    use_the_heap();
    return nothing;
}

static void *alive_and_exiting(void *nothing)
{
    fill_and_drain(80, KIB);
    return only_while_exiting(nothing);
}

static void check_no_growth(void *(*life)(void *))
{
    size_t before = 0;
    pthread_key_create(&key, in_the_last_round);
    for (int generation = 0; generation < GENERATIONS; generation++) {
        before = generation == 100 ? resident() : before;
        fill(&inheritance, 80, 20 * KIB);
        join(start_thread(life, NULL));
    }
    CHECK(resident() < before + 512 * KIB);
}

SCENARIO(short_lives_leave_nothing)
{
    check_no_growth(only_while_alive);
}

SCENARIO(calls_after_our_exit_hook)
{
    check_no_growth(alive_and_exiting);
}

SCENARIO(a_first_call_in_the_last_round)
{
    check_no_growth(only_while_exiting);
}

SCENARIO(the_smallest_stack_is_enough)
{
    pthread_t thread;
    pthread_attr_t attributes;
    pthread_attr_init(&attributes);
    pthread_attr_setstacksize(&attributes, PTHREAD_STACK_MIN);
    fill(&inheritance, 64, 20 * MIB);
    CHECK(pthread_create(&thread, &attributes, only_while_alive, NULL) == 0);
    join(thread);
}

static void *compete(void *nothing)
{
    for (int round = 0; round < 10; round++)
        fill_and_drain(16 + 16 * (size_t)(round % 3), 256 * KIB);
    return nothing;
}

SCENARIO(far_more_threads_than_cores)
{
    pthread_t threads[400];
    for (int i = 0; i < 400; i++)
        threads[i] = start_thread(compete, NULL);
    for (int i = 0; i < 400; i++)
        join(threads[i]);
}

static void *ask_libc(void *nothing)
{
    (void)nothing;
    return malloc(8 * KIB);
}

/* Whichever thread sets libc's heap up, with no lock, gets the arena below the break. */
SCENARIO(libc_is_set_up_before_a_second_thread)
{
    char *theirs = join(start_thread(ask_libc, NULL)), *ours = ask_libc(NULL);
    CHECK(ours < (char *)sbrk(0) && theirs > (char *)sbrk(0));
}

static pthread_barrier_t crowd;

static void *only_small_blocks(void *nothing)
{
    free(OPAQUE(malloc(32)));
    pthread_barrier_wait(&crowd);
    return nothing;
}

/* More of them than glibc keeps stacks for, so each frees another's tables as it exits. */
SCENARIO(detached_threads_leave_nothing)
{
    size_t before = 0;
    pthread_barrier_init(&crowd, NULL, 17);
    for (int round = 0; round < 300; round++) {
        before = round == 50 ? resident() : before;
        for (int i = 0; i < 16; i++)
            pthread_detach(start_thread(only_small_blocks, NULL));
        pthread_barrier_wait(&crowd);
        usleep(500);
    }
    CHECK(resident() < before + 1500 * KIB);
}
