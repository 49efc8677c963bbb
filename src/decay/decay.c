/* The pool and libc's heap each keep what they have earned: memory that they gave back and then
 * needed again within the delay. Beyond that they share one allowance, and the rest goes back at
 * once. Earned memory is lost when it has gone unused for the delay, or when something else grows
 * and the total would be more than the program has ever needed. */
#include "decay/decay.h"

#include "base/gate.h"
#include "base/lock.h"
#include "base/settings.h"
#include "cache/list.h"
#include "libc/trim.h"
#include "libc/witness.h"

#include <errno.h>
#include <stdlib.h>

#define BASE_ALLOWANCE (2 * MIB)
#define BASE_LIST_BUDGET (8 * MIB)
/* This much may lie in other arenas while one grows, for threads that take turns. */
#define TURN_TAKING (16 * MIB)
#define NO_THRESHOLD SIZE_MAX
#define LEAST_GROWTH (256 * KIB) /* less is not worth the lock */

enum {
    ALLOWANCE_DIVISOR = 8, /* the allowance adds this share of the live bytes */
    LIST_DIVISOR = 16,     /* and the lists' budget this one */
    LIMIT_DIVISOR = 32,    /* but they get no more than this share of a limit */
    EARNED_DELAYS = 8,     /* earnings lapse if nothing has been idle for this many delays */
    YIELD_FACTOR = 4,      /* see make_room */
    LEAST_REVIEW_MS = 100,
    /* What a trim may spend on visiting holes: this for each MiB that it gains, and a base. */
    NS_PER_MIB = 100000,
    EARLY_BASE_NS = 1000000,
    OVERDUE_BASE_NS = 15000000,
};

enum side { POOL, LIBC, SIDES };

/* A heap as it is now, in bytes. */
struct heap {
    size_t resident, idle, given_back;
};

/* What we remember of it. */
struct account {
    size_t earned;
    size_t postponed;         /* too dear to trim before the next tick */
    size_t regainable;        /* given back lately: growth by this much is earned */
    size_t grown, given_back; /* totals since the start, as last seen */
    uint64_t moved_at, idle_at;
    bool is_overdue; /* as of the last tick, some of it had been idle for the whole delay */
};

/* Written under the lock, which is held across calls to libc and so is outside the gate. Nobody
 * waits for it but malloc_trim and a refused request. */
static struct {
    struct lock lock;
    uint64_t deadline; /* of the clock's next tick; a tick is 1 / PEAK_TICKS of the delay */
    uint64_t reviews, review_at;
    bool is_splitting; /* put off until a review, since a heap that is being freed needs none */
    size_t most_needed;
    size_t mapped; /* in blocks that libc maps alone, as last seen */
    struct account accounts[SIDES];
} state CACHE_ALIGNED;

static struct recent_peak pool_peak CACHE_ALIGNED;
static size_t trim_threshold = NO_THRESHOLD;
static THREAD_LOCAL volatile bool has_lock;

static void read_heaps(struct heap heaps[SIDES])
{
    heaps[POOL] = (struct heap){PEEK(range_figures.resident), PEEK(range_figures.idle),
                                PEEK(range_figures.given_back)};
    heaps[LIBC] = (struct heap){PEEK(region_totals.touched), PEEK(top_may_hold) ? trim_idle() : 0,
                                PEEK(region_given_back)};
}

static size_t in_use(const struct heap *heap)
{
    return excess(heap->resident, heap->idle);
}

static size_t live(void)
{
    return pool_bytes_out() + not_negative(PEEK(region_totals.live));
}

static size_t allowance(void)
{
    return BASE_ALLOWANCE + live() / ALLOWANCE_DIVISOR;
}

static size_t growth(const struct heap heaps[SIDES], enum side side)
{
    return excess(heaps[side].resident + heaps[side].given_back, PEEK(state.accounts[side].grown));
}

/* The idle bytes to which a heap has no claim of its own. */
static size_t unclaimed(const struct heap heaps[SIDES], enum side side)
{
    const struct account *account = &state.accounts[side];
    size_t claim = PEEK(account->earned), threshold = PEEK(trim_threshold);
    if (threshold != NO_THRESHOLD)
        claim = side == LIBC ? threshold : max_size(claim, threshold);
    return excess(heaps[side].idle, claim + PEEK(account->postponed));
}

static size_t due(const struct heap heaps[SIDES])
{
    size_t bytes = unclaimed(heaps, POOL) + unclaimed(heaps, LIBC);
    return bytes <= BASE_ALLOWANCE || settings.purge_delay == PURGE_NEVER
               ? 0
               : excess(bytes, allowance());
}

bool decay_allows(size_t bytes)
{
    struct heap heaps[SIDES];
    read_heaps(heaps);
    return unclaimed(heaps, POOL) + unclaimed(heaps, LIBC) + bytes <= allowance();
}

static void limit_earnings(enum side side, size_t most)
{
    POKE(state.accounts[side].earned, min_size(state.accounts[side].earned, most));
}

static void note_movements(const struct heap heaps[SIDES], enum side side, uint64_t now)
{
    struct account *account = &state.accounts[side];
    size_t grew = growth(heaps, side), gave = heaps[side].given_back - account->given_back;
    if (excess(now, account->moved_at) >= settings.purge_delay)
        account->regainable = 0;
    size_t regained = min_size(grew, account->regainable);
    account->regainable += gave - regained;
    if (gave || regained)
        account->moved_at = now;
    if (regained)
        account->idle_at = now;
    POKE(account->earned, account->earned + regained);
    POKE(account->grown, account->grown + grew);
    account->given_back = heaps[side].given_back;
}

/* Something has grown by using none of the stranded bytes. If the total is now more than the
 * program has ever needed at once, their claim shrinks. It does so in proportion to the growth, so
 * that a trickle cannot undo what a steady service has earned. */
static void make_room(const struct heap heaps[SIDES], size_t grown, const size_t stranded[SIDES],
                      size_t libc_slack)
{
    size_t total = heaps[POOL].resident + heaps[LIBC].resident + state.mapped;
    size_t needed = excess(total, stranded[POOL] + stranded[LIBC]);
    state.most_needed = max_size(state.most_needed, needed);
    for (enum side side = 0; side < SIDES; side++) {
        size_t room = state.most_needed - needed;
        size_t claim = min_size(state.accounts[side].earned, heaps[side].resident);
        if (stranded[side] > room + allowance() + (side == LIBC ? libc_slack : 0))
            limit_earnings(side, max_size(room, excess(claim, grown * YIELD_FACTOR)));
    }
}

/* Returns how much all of it has grown. */
static size_t note_growth(const struct heap heaps[SIDES])
{
    size_t mapped = excess(not_negative(PEEK(ledger_elsewhere)), state.mapped);
    POKE(state.mapped, not_negative(PEEK(ledger_elsewhere)));
    if (growth(heaps, POOL))
        make_room(heaps, growth(heaps, POOL), (size_t[]){0, heaps[LIBC].idle}, 0);
    if (growth(heaps, LIBC))
        make_room(heaps, growth(heaps, LIBC), (size_t[]){heaps[POOL].idle, trim_stranded()},
                  TURN_TAKING);
    if (mapped)
        make_room(heaps, mapped, (size_t[]){heaps[POOL].idle, heaps[LIBC].idle}, 0);
    return growth(heaps, POOL) + growth(heaps, LIBC) + mapped;
}

static void note_unused(const struct heap heaps[SIDES], enum side side, size_t unused, uint64_t now)
{
    struct account *account = &state.accounts[side];
    if (heaps[side].idle > allowance())
        account->idle_at = now;
    if (excess(now, account->idle_at) / EARNED_DELAYS > settings.purge_delay)
        limit_earnings(side, 0);
    /* A trim would also take what libc is still reusing. */
    size_t slight =
        allowance() / 2 + (side == LIBC ? min_size(account->earned, heaps[side].resident) / 4 : 0);
    account->is_overdue = unused > slight;
    POKE(account->postponed, 0);
    if (account->is_overdue)
        limit_earnings(side, excess(min_size(account->earned, heaps[side].resident), unused));
}

static void advance_clock(const struct heap heaps[SIDES], uint64_t now)
{
    uint64_t delay = settings.purge_delay == PURGE_NEVER ? 1000 : settings.purge_delay;
    uint64_t tick = max_size(delay / PEAK_TICKS, 1), ticks = (now - state.deadline) / tick + 1;
    POKE(state.deadline, state.deadline + ticks * tick);
    peak_advance(&pool_peak, ticks, in_use(&heaps[POOL]));
    trim_advance(ticks);
    note_unused(heaps, POOL, excess(heaps[POOL].resident, peak_read(&pool_peak)), now);
    note_unused(heaps, LIBC, trim_unused(), now);
    if (now >= state.review_at) {
        state.review_at = now + max_size(delay, LEAST_REVIEW_MS);
        POKE(state.reviews, state.reviews + 1);
        POKE(state.is_splitting, true);
    }
}

static void set_list_budget(void)
{
    size_t budget = BASE_LIST_BUDGET + live() / LIST_DIVISOR;
    POKE(list_budget, settings.limit ? min_size(budget, settings.limit / LIMIT_DIVISOR) : budget);
}

/* A trim takes all or nothing, and may stop the program for long. It waits while it would cost more
 * than it brings, and may cost somewhat more once the memory has gone unused. */
static void trim_libc(void)
{
    struct account *account = &state.accounts[LIBC];
    struct trim_survey survey = trim_survey();
    struct heap heaps[SIDES];
    read_heaps(heaps);
    if (!due(heaps) || unclaimed(heaps, LIBC) < unclaimed(heaps, POOL))
        return;
    uint64_t worth =
        survey.gain / MIB * NS_PER_MIB + (account->is_overdue ? OVERDUE_BASE_NS : EARLY_BASE_NS);
    if (survey.cost_ns <= worth) {
        trim_now(0);
        account->is_overdue = false;
        POKE(account->postponed, 0);
        return;
    }
    if (account->is_overdue && survey.cost_ns - survey.sorting_ns <= worth)
        trim_sort();
    POKE(account->postponed, excess(heaps[LIBC].idle, account->earned));
}

/* One step, or as many as make up for the growth. Pages that stayed idle inside chunks in use can
 * serve one size only, so those go first. */
static size_t purge_pool(size_t bytes, size_t grown)
{
    size_t gone = 0, last;
    do
        gone += last = pool_purge(bytes - gone, state.accounts[POOL].is_overdue);
    while (last && gone < min_size(bytes, grown));
    return gone;
}

static bool step(uint64_t now)
{
    struct heap heaps[SIDES];
    read_heaps(heaps);
    size_t grown = note_growth(heaps);
    note_movements(heaps, POOL, now);
    note_movements(heaps, LIBC, now);
    if (now >= state.deadline)
        advance_clock(heaps, now);
    set_list_budget();
    POKE(state.is_splitting, state.is_splitting && trim_split());
    if (state.is_splitting || !due(heaps))
        return state.is_splitting;
    if (unclaimed(heaps, LIBC) > unclaimed(heaps, POOL))
        trim_libc();
    else if (!purge_pool(due(heaps), grown))
        return false;
    read_heaps(heaps);
    note_movements(heaps, POOL, now);
    note_movements(heaps, LIBC, now);
    return due(heaps);
}

static bool has_work(const struct heap heaps[SIDES], uint64_t now)
{
    return now >= PEEK(state.deadline) || PEEK(state.is_splitting) || due(heaps) ||
           growth(heaps, POOL) + growth(heaps, LIBC) >= LEAST_GROWTH ||
           PEEK(ledger_elsewhere) - PEEK(state.mapped) + BASE_ALLOWANCE > 2 * BASE_ALLOWANCE;
}

enum decay_outlook decay_tick(uint64_t now)
{
    if (UNLIKELY(has_lock))
        return DECAY_LATER;
    struct thread *thread = thread_current();
    struct heap heaps[SIDES];
    read_heaps(heaps);
    peak_note(&pool_peak, in_use(&heaps[POOL]));
    bool more = false;
    if (UNLIKELY(has_work(heaps, now)) && (has_lock = lock_try(&state.lock))) {
        int saved = errno;
        more = step(now);
        lock_release(&state.lock);
        has_lock = false;
        errno = saved;
    }
    if (thread && UNLIKELY(thread->reviewed != PEEK(state.reviews))) {
        int saved = errno;
        thread->reviewed = PEEK(state.reviews);
        if (settings.purge_delay != PURGE_NEVER)
            list_review(thread);
        errno = saved;
    }
    if (more)
        return DECAY_NOW;
    return heaps[POOL].idle + heaps[LIBC].idle > BASE_ALLOWANCE ? DECAY_LATER : DECAY_NOTHING;
}

static bool give_back_all(size_t pad, bool always)
{
    /* In a child, the lock may be a lost thread's until our own fork handler has run. */
    if (has_lock || (gate_is_forking() && PEEK(state.lock.state) != LOCK_OPEN))
        return false;
    int saved = errno;
    if (thread_current())
        list_flush_all(thread_current());
    size_t before = PEEK(range_figures.given_back);
    pool_trim();
    has_lock = true;
    lock_acquire(&state.lock);
    bool gave = false;
    if (always || trim_has_news()) {
        trim_survey();
        gave = trim_now(pad);
    }
    while (trim_split())
        continue;
    for (enum side side = 0; side < SIDES; side++)
        limit_earnings(side, 0);
    lock_release(&state.lock);
    has_lock = false;
    errno = saved;
    return gave || PEEK(range_figures.given_back) != before;
}

bool decay_trim(size_t pad)
{
    return give_back_all(pad, true);
}

void decay_reclaim(void)
{
    give_back_all(0, false);
}

void decay_keep_at_least(size_t bytes)
{
    POKE(trim_threshold, min_size(bytes, PTRDIFF_MAX));
    if (bytes > LEAST_MAPPED)
        POKE(top_may_purge, false);
}

/* The program may have called mallopt already. */
void decay_start(char *const *environment)
{
    const char *threshold = libc_tunable(environment, "trim_threshold", "MALLOC_TRIM_THRESHOLD_");
    POKE(top_may_purge, settings.purge_delay != PURGE_NEVER && trim_threshold == NO_THRESHOLD);
    if (threshold && trim_threshold == NO_THRESHOLD)
        decay_keep_at_least(strtoull(threshold, NULL, 0));
    set_list_budget();
}

void decay_after_fork_in_child(void)
{
    if (has_lock)
        return;
    state.lock = (struct lock){0};
    witness_end_survey();
}
