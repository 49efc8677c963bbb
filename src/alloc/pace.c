#include "alloc/pace.h"

#include "alloc/anchor.h"
#include "alloc/balance.h"
#include "base/os.h"
#include "base/settings.h"
#include "pool/pool.h"
#include "pool/thread.h"
#include "report/counters.h"
#include "report/sampler.h"

/* Bytes between looks at the clock while the pool or the anchors hold a surplus. */
#define SURPLUS_BUDGET (4 * KIB)
#define LEAST_LARGE_GAP (512 * KIB)

THREAD_LOCAL struct pace pace;
size_t pace_pooled_limit, pace_hit_limit;

static bool started;
static THREAD_LOCAL size_t small_granted, sample_gap;
static THREAD_LOCAL size_t large_granted, large_gap, large_spent;

void pace_start(void)
{
    POKE(pace_pooled_limit, settings.max_size);
    POKE(pace_hit_limit, min_size(settings.max_size, STEPPED_SIZES));
    POKE(started, true);
}

static size_t take_back_small_budget(void)
{
    size_t spent = small_granted - pace.small_budget;
    small_granted = pace.small_budget = 0;
    return spent;
}

/* The budget never reaches past the sampler's gap, so spending it cannot skip a sample. */
bool pace_small(size_t size)
{
    if (pace_spend(&pace.small_budget, size))
        return false;
    size_t spent = take_back_small_budget();
    bool sampled = settings.sample && sampler_is_due(&sample_gap, spent + size);
    size_t budget = settings.sample ? sample_gap : PTRDIFF_MAX;
    if (pool_has_surplus() || anchor_has_surplus())
        budget = pool_expire() ? 0 : min_size(budget, SURPLUS_BUDGET);
    else
        pace_review(false);
    small_granted = pace.small_budget = settings.stats ? 0 : budget;
    return sampled;
}

static size_t draw_below(size_t bound)
{
    return (os_draw() >> 32) * bound >> 32;
}

/* Uneven, so that looks cannot fall into step with the program's pattern of sizes. */
static size_t draw_large_gap(void)
{
    return LEAST_LARGE_GAP + draw_below(LEAST_LARGE_GAP);
}

size_t pace_large(size_t size)
{
    if (!PEEK(started) || pace_spend(&pace.large_budget, size))
        return 0;
    if (!large_gap) { /* starting part of the way through gives brief threads their share */
        large_gap = draw_large_gap();
        large_spent = draw_below(large_gap);
    }
    large_spent += large_granted - pace.large_budget + size;
    bool overdue = pool_has_surplus() && pool_expire();
    size_t ended = large_spent < large_gap ? 0 : large_spent;
    if (ended) {
        balance_before_libc_grows(ended, size);
        large_spent = 0;
        if (size < large_gap) /* a greater request ends any gap, so a new one gains nothing */
            large_gap = draw_large_gap();
    }
    large_granted = pace.large_budget = counters_metering || overdue ? 0 : large_gap - large_spent;
    return ended;
}

/* A thread that is draining its lists is using the surplus up, and will be back soon anyway. */
void pace_review(bool draining)
{
    struct thread *thread = thread_current();
    if (!thread)
        return;
    bool watch_clock = (!draining && pool_has_surplus()) || anchor_has_surplus();
    bool counted = watch_clock || settings.sample || settings.stats;
    thread->cache.hit_limit = counted ? 0 : PEEK(pace_hit_limit);
    if (watch_clock && pace.small_budget > SURPLUS_BUDGET) {
        small_granted -= pace.small_budget - SURPLUS_BUDGET;
        pace.small_budget = SURPLUS_BUDGET;
    }
}
