/* A lock that spins briefly and then sleeps. Take one only inside the gate (gate.h), and never
 * call libc's allocator or the program while holding it. All zeroes is unlocked. */
#pragma once

#include "base/os.h"

enum { LOCK_OPEN, LOCK_HELD, LOCK_AWAITED };

struct lock {
    uint32_t state;
};

void lock_wait(struct lock *lock);

/* The acquire here and in lock_wait pairs with the release in lock_release. */
static inline bool lock_try(struct lock *lock)
{
    uint32_t open = LOCK_OPEN;
    return __atomic_compare_exchange_n(&lock->state, &open, LOCK_HELD, false, __ATOMIC_ACQUIRE,
                                       __ATOMIC_RELAXED);
}

static inline void lock_acquire(struct lock *lock)
{
    if (UNLIKELY(!lock_try(lock)))
        lock_wait(lock);
}

static inline void lock_release(struct lock *lock)
{
    if (UNLIKELY(__atomic_exchange_n(&lock->state, LOCK_OPEN, __ATOMIC_RELEASE) == LOCK_AWAITED))
        os_wake_one(&lock->state);
}
