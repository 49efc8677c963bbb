/* fork, in every order of handlers and locks that has hung an allocator. */
#include "check.h"
#include "first.h"

#include <semaphore.h>
#include <signal.h>
#include <sys/syscall.h>
#include <sys/time.h>

static void (*early_handler)(void);
static sem_t asked, answered;
static bool stopping;

static void call_early_handler(void)
{
    if (early_handler)
        early_handler();
}

/* Registered before ours, so the prepare handler runs after ours and the others before. */
static void register_first(void)
{
    pthread_atfork(call_early_handler, call_early_handler, call_early_handler);
}
RUN_FIRST(register_first)

static void work(void)
{
    fill_and_drain(32, 300 * KIB);
    fill_and_drain(96, 900 * KIB);
    malloc_trim(0); /* takes every lock, and keeps the lists too short to hold it all */
}

static void fork_and_work(void)
{
    pid_t child = fork();
    if (child == 0) {
        alarm(20);
        work();
        CHECK(is_pooled(malloc(16)) || is_pooled(malloc(16))); /* one may be sampled */
        exit(0);
    }
    check_child(child);
}

static void fork_beside(void *(*busy)(void *))
{
    pthread_t threads[] = {start_thread(busy, NULL), start_thread(busy, NULL)};
    for (int i = 0; i < 100; i++)
        fork_and_work();
    __atomic_store_n(&stopping, true, __ATOMIC_RELAXED);
    join(threads[0]);
    join(threads[1]);
}

static bool carries_on(void)
{
    return !__atomic_load_n(&stopping, __ATOMIC_RELAXED);
}

static void *keep_working(void *nothing)
{
    while (carries_on())
        work();
    return nothing;
}

SCENARIO(beside_busy_threads)
{
    fork_beside(keep_working);
}

static void *keep_forking(void *nothing)
{
    for (; carries_on(); work())
        fork_and_work();
    return nothing;
}

SCENARIO(from_several_threads_at_once)
{
    fork_beside(keep_forking);
}

static ssize_t work_while_flushing(void *cookie, const char *data, size_t size)
{
    (void)cookie;
    (void)data;
    work();
    return (ssize_t)size;
}

/* fflush(NULL) holds the lock on the list of streams, which fork takes after the handlers. */
static void *keep_flushing(void *nothing)
{
    FILE *stream = fopencookie(NULL, "w", (cookie_io_functions_t){.write = work_while_flushing});
    for (; carries_on(); usleep(500)) {
        fputc('x', stream);
        fflush(NULL);
    }
    return nothing;
}

SCENARIO(beside_allocation_under_a_stdio_lock)
{
    fork_beside(keep_flushing);
}

SCENARIO(with_an_earlier_handler_that_allocates)
{
    work();
    early_handler = work;
    fork_and_work();
}

static void *work_when_asked(void *nothing)
{
    sem_wait(&asked);
    work();
    sem_post(&answered);
    return nothing;
}

static void wait_for_work(void)
{
    early_handler = NULL;
    sem_post(&asked);
    sem_wait(&answered);
}

SCENARIO(with_an_earlier_handler_that_waits_for_a_thread)
{
    sem_init(&asked, 0, 0);
    sem_init(&answered, 0, 0);
    pthread_t thread = start_thread(work_when_asked, NULL);
    early_handler = wait_for_work;
    fork_and_work();
    join(thread);
}

static void fork_again(void)
{
    early_handler = NULL;
    pid_t child = fork();
    if (child)
        check_child(child);
}

/* As when a signal handler forks during a fork. The inner child goes on to finish the outer one. */
SCENARIO(inside_another_fork)
{
    early_handler = fork_again;
    fork_and_work();
    void *chain = NULL;
    fill(&chain, 112, 64 * KIB);
    CHECK(is_pooled(chain) || is_pooled(*(void **)chain));
}

static volatile sig_atomic_t forks, is_child;

static void fork_in_handler(int number)
{
    (void)number;
    pid_t child = fork();
    if (child == 0)
        is_child = true;
    else
        check_child(child);
    forks++;
    if (!is_child)
        setitimer(ITIMER_REAL, &(struct itimerval){.it_value.tv_usec = 100 + forks}, NULL);
}

/* The child returns into whatever the signal interrupted, often our locks. */
SCENARIO(from_a_signal_handler)
{
    work();
    signal(SIGALRM, fork_in_handler);
    raise(SIGALRM);
    while (forks < 300 && !is_child)
        work();
    signal(SIGALRM, SIG_IGN);
    work();
    CHECK(is_pooled(malloc(16)) || is_pooled(malloc(16)));
}

enum { CROWD = 12 };
static pthread_barrier_t together;

static pid_t crowd_ids[CROWD];

/* Also for a detached thread, and with no call of the allocator. */
static void await_end(pid_t thread)
{
    while (syscall(SYS_tgkill, getpid(), thread, 0) == 0)
        usleep(100);
}

static void *leave_in_turn(void *place)
{
    crowd_ids[(uintptr_t)place] = (pid_t)syscall(SYS_gettid);
    pthread_barrier_wait(&together);
    if (place)
        await_end(crowd_ids[(uintptr_t)place - 1]);
    return NULL;
}

/* A freed block stays on its thread's list, so no other thread may get it. */
static void *check_own_list(void *place)
{
    static pthread_mutex_t turn = PTHREAD_MUTEX_INITIALIZER;
    static void *freed[CROWD];
    pthread_mutex_lock(&turn);
    void *block = malloc(32);
    for (int other = 0; other < CROWD; other++)
        CHECK(freed[other] != block);
    freed[(uintptr_t)place] = is_pooled(block) ? block : NULL;
    free(block);
    pthread_mutex_unlock(&turn);
    pthread_barrier_wait(&together);
    return NULL;
}

static void run_crowd(uintptr_t count, void *(*life)(void *), bool is_detached)
{
    pthread_t threads[CROWD];
    pthread_barrier_init(&together, NULL, count + 1);
    for (uintptr_t place = 0; place < count; place++) {
        threads[place] = start_thread(life, (void *)place);
        if (is_detached)
            pthread_detach(threads[place]);
    }
    pthread_barrier_wait(&together);
    for (uintptr_t place = 0; place < count && !is_detached; place++)
        join(threads[place]);
}

/* A detached thread frees older threads' tables after its key destructors. If that is its first
 * call, it leaves our key set on a stack that a later thread takes over. */
SCENARIO(stacks_that_detached_threads_left)
{
    run_crowd(CROWD, leave_in_turn, true);
    await_end(crowd_ids[CROWD - 1]);
    pid_t child = fork();
    if (child == 0) {
        run_crowd(4, leave_in_turn, false);
        run_crowd(CROWD, check_own_list, false);
        _exit(0);
    }
    check_child(child);
}
