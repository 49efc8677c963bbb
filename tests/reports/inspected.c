/* Processes for sgipool-inspect and SGIPOOL_BACKGROUND. Each says "ready", and ends with its input.
 */
#include "check.h"

#include <signal.h>
#include <sys/prctl.h>

enum { THREADS = 3, SLOTS = 256 };

static bool finished;

static void wait_for_the_end(void)
{
    char byte;
    prctl(PR_SET_PTRACER, PR_SET_PTRACER_ANY);      /* Yama would admit only an ancestor */
    CHECK(write(STDOUT_FILENO, "ready\n", 6) == 6); /* a child would flush stdio's copy again */
    CHECK(read(STDIN_FILENO, &byte, 1) == 0);
    __atomic_store_n(&finished, true, __ATOMIC_RELAXED);
}

struct slot {
    unsigned char *block, mark;
    size_t size;
};

static void replace_blocks(struct slot slots[SLOTS], uint64_t *seed)
{
    for (int i = 0; i < 500; i++) {
        struct slot *slot = &slots[pick(seed, SLOTS)];
        CHECK(!slot->size || (slot->block[0] == slot->mark &&
                              memcmp(slot->block, slot->block + 1, slot->size - 1) == 0));
        slot->size = 1 + pick(seed, (size_t)16 << pick(seed, 13));
        errno = EDOM;
        if (i % 4)
            free(slot->block);
        slot->block = i % 4 ? malloc(slot->size) : realloc(slot->block, slot->size);
        CHECK(slot->block && errno == EDOM);
        memset(slot->block, slot->mark = (unsigned char)i, slot->size);
    }
}

static void *churn_and_fork(void *number)
{
    struct slot slots[SLOTS] = {0};
    for (uint64_t seed = (uintptr_t)number; !__atomic_load_n(&finished, __ATOMIC_RELAXED);) {
        replace_blocks(slots, &seed);
        pid_t child = pick(&seed, 4) ? getpid() : fork();
        if (!child) {
            replace_blocks(slots, &seed);
            exit(0);
        }
        if (child != getpid())
            check_child(child);
        CHECK(usleep(2000) == 0); /* which a signal would cut short */
    }
    return NULL;
}

SCENARIO(threads_that_fork)
{
    pthread_t threads[THREADS];
    for (size_t i = 0; i < THREADS; i++)
        threads[i] = start_thread(churn_and_fork, (void *)i);
    wait_for_the_end();
    for (size_t i = 0; i < THREADS; i++)
        join(threads[i]);
}

static void *outlive(void *main_thread)
{
    join(*(pthread_t *)main_thread);
    wait_for_the_end();
    return NULL;
}

SCENARIO(main_ends_first)
{
    static pthread_t main_thread;
    main_thread = pthread_self();
    start_thread(outlive, &main_thread);
    pthread_exit(NULL);
}

SCENARIO(silence)
{
    wait_for_the_end();
}

SCENARIO(main_ends_alone)
{
    wait_for_the_end();
    pthread_exit(NULL);
}

/* Memory that is needed again and again is kept for a while. */
static void burst_and_fall_silent(size_t size)
{
    for (int round = 0; round < 4; round++)
        fill_and_drain(size, 32 * MIB);
    wait_for_the_end();
}

SCENARIO(bursts_in_the_pool)
{
    burst_and_fall_silent(64);
}

SCENARIO(bursts_in_libc)
{
    burst_and_fall_silent(1000);
}

/* A thread that did not block the signal would die of it, and the process too. */
SCENARIO(a_blocked_signal_stays_pending)
{
    sigset_t set;
    CHECK(sigprocmask(SIG_BLOCK, NULL, &set) == 0 && !sigismember(&set, SIGTERM));
    sigemptyset(&set);
    sigaddset(&set, SIGTERM);
    sigprocmask(SIG_BLOCK, &set, NULL);
    wait_for_the_end();
    kill(getpid(), SIGTERM);
    CHECK(sigwaitinfo(&set, NULL) == SIGTERM);
}
