#include "base/gate.h"

#include "base/os.h"

static struct {
    uint32_t inside;
} CACHE_ALIGNED stripes[STRIPE_COUNT];

static uint32_t forks_pending CACHE_ALIGNED;

static THREAD_LOCAL unsigned stripe_plus_one;
static THREAD_LOCAL volatile bool busy; /* from before the count rises until after it falls */

unsigned gate_stripe(void)
{
    static unsigned threads_seen;
    if (UNLIKELY(!stripe_plus_one))
        stripe_plus_one = BUMP(threads_seen, 1) % STRIPE_COUNT + 1;
    return stripe_plus_one - 1;
}

/* Sequentially consistent with gate_before_fork: it sees our count, or we see its fork. */
bool gate_enter(void)
{
    if (UNLIKELY(busy || PEEK(forks_pending)))
        return false;
    busy = true;
    __atomic_add_fetch(&stripes[gate_stripe()].inside, 1, __ATOMIC_SEQ_CST);
    if (LIKELY(!__atomic_load_n(&forks_pending, __ATOMIC_SEQ_CST)))
        return true;
    gate_leave();
    return false;
}

/* The release pairs with the loads in gate_before_fork. */
void gate_leave(void)
{
    __atomic_sub_fetch(&stripes[gate_stripe()].inside, 1, __ATOMIC_RELEASE);
    __atomic_signal_fence(__ATOMIC_SEQ_CST);
    busy = false;
}

void gate_before_fork(void)
{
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
}

bool gate_after_fork_in_child(void)
{
    static bool closed_for_good;
    for (unsigned i = 0; i < STRIPE_COUNT; i++) {
        /* After a fork that waited, any count belongs to a thread that was being turned away. */
        if (!busy && stripes[i].inside)
            stripes[i].inside = 0;
        closed_for_good |= stripes[i].inside > (i == gate_stripe());
    }
    forks_pending = closed_for_good;
    return !closed_for_good;
}
