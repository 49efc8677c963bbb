#include "base/gate.h"

#include "base/os.h"

/* Threads count themselves in on one of several lines. */
enum { STRIPE_COUNT = 32 };

static struct {
    uint32_t inside;
} CACHE_ALIGNED stripes[STRIPE_COUNT];

static uint32_t forks_pending CACHE_ALIGNED;
static size_t threads_seen CACHE_ALIGNED;
static bool closed_for_good;

static THREAD_LOCAL unsigned stripe_plus_one;
static THREAD_LOCAL unsigned own_forks; /* more than one if a signal handler forks inside fork */
static THREAD_LOCAL volatile bool busy; /* from before the count rises until after it falls */
static THREAD_LOCAL bool met_fork;

static unsigned own_stripe(void)
{
    if (UNLIKELY(!stripe_plus_one))
        stripe_plus_one = ATOMIC_ADD(threads_seen, 1) % STRIPE_COUNT + 1;
    return stripe_plus_one - 1;
}

/* Sequentially consistent with gate_before_fork: it sees our count, or we see its fork. */
bool gate_enter(void)
{
    if (UNLIKELY(busy))
        return false;
    if (LIKELY(!PEEK(forks_pending))) {
        busy = true;
        __atomic_add_fetch(&stripes[own_stripe()].inside, 1, __ATOMIC_SEQ_CST);
        if (LIKELY(!__atomic_load_n(&forks_pending, __ATOMIC_SEQ_CST)))
            return true;
        gate_leave();
    }
    met_fork = true;
    return false;
}

/* The release pairs with the loads in gate_before_fork. */
void gate_leave(void)
{
    __atomic_sub_fetch(&stripes[own_stripe()].inside, 1, __ATOMIC_RELEASE);
    __atomic_signal_fence(__ATOMIC_SEQ_CST);
    busy = false;
}

void gate_before_fork(void)
{
    own_forks++;
    __atomic_add_fetch(&forks_pending, 1, __ATOMIC_SEQ_CST);
    /* A signal handler is forking, and others may be waiting for a lock that this thread holds. */
    if (busy)
        return;
    for (unsigned i = 0; i < STRIPE_COUNT; i++)
        for (uint32_t inside; (inside = __atomic_load_n(&stripes[i].inside, __ATOMIC_SEQ_CST));)
            os_wait(&stripes[i].inside, inside, 1);
}

void gate_after_fork_in_parent(void)
{
    __atomic_sub_fetch(&forks_pending, 1, __ATOMIC_SEQ_CST);
    own_forks--;
}

void gate_after_fork_in_child(void (*tidy)(void))
{
    /* A count of one is surely ours only if no other thread has ever had the stripe. */
    unsigned own = own_stripe(), ours = PEEK(threads_seen) <= STRIPE_COUNT;
    for (unsigned i = 0; i < STRIPE_COUNT; i++) {
        /* After a fork that waited, any count belongs to a thread that was being turned away. */
        if (!busy && stripes[i].inside)
            stripes[i].inside = 0;
        closed_for_good |= stripes[i].inside > (i == own ? ours : 0);
    }
    if (!busy && !closed_for_good)
        tidy();
    /* An earlier handler may have started threads. This pairs with their load in gate_enter. */
    __atomic_store_n(&forks_pending, --own_forks + closed_for_good, __ATOMIC_SEQ_CST);
}

bool gate_is_forking(void)
{
    return own_forks;
}

bool gate_pause_after_fork(void)
{
    bool pauses = met_fork && !own_forks && !closed_for_good;
    uint32_t pending = PEEK(forks_pending);
    if (pauses && pending)
        os_wait(&forks_pending, pending, 1);
    met_fork = false;
    return pauses;
}
