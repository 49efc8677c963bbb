#include "base/lock.h"

/* Outlasts a batch on a running core. A holder that lost its core is not worth spinning for. */
enum { SPINS = 200 };

static void relax(void)
{
#ifdef __x86_64__
    __builtin_ia32_pause();
#else
    __asm__ volatile("isb");
#endif
}

void lock_wait(struct lock *lock)
{
    for (unsigned spin = 0; spin < SPINS; spin++) {
        relax();
        if (PEEK(lock->state) == LOCK_OPEN && lock_try(lock))
            return;
    }
    while (__atomic_exchange_n(&lock->state, LOCK_AWAITED, __ATOMIC_ACQUIRE) != LOCK_OPEN)
        os_wait(&lock->state, LOCK_AWAITED, 0);
}
