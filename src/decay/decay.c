/* There are two heaps: the pool, and libc's memory with the shelf. docs/design.md gives the reasons
 * for these rules, which are the same for both.
 *
 * 1. A heap keeps an allowance of idle memory for good.
 * 2. More goes back at once, as far as that is cheap.
 * 3. A heap that has faulted back what it gave waits with twice that much: it goes only when
 *    it has been idle for the delay.
 * 4. If that too is faulted back, nothing goes until enough time has passed to pay for it.
 * 5. Before the process passes its peak, idle memory that cannot serve the growth goes. */
#include "decay/decay.h"

#include "base/gate.h"
#include "base/lock.h"
#include "base/settings.h"
#include "cache/list.h"
#include "cache/shelf.h"
#include "glibc/thresholds.h"
#include "glibc/tops.h"

#include <errno.h>
#include <sys/resource.h>

#define BASE_ALLOWANCE (2 * MIB)
#define BASE_LIST_BUDGET (8 * MIB)
#define LONG_TRIM (32 * MIB)
#define LEAST_GROWTH (256 * KIB) /* less is not worth the lock */

enum {
    ALLOWANCE_DIVISOR = 8, /* the allowance adds this share of what is in use */
    LIST_DIVISOR = 16,     /* and the lists' budget this one */
    LIMIT_DIVISOR = 32,    /* but they get no more than this share of a limit */
    CLAIM_FACTOR = 2,      /* rule 3 covers this many times what was faulted back */
    CRAMPED_DIVISOR = 8,   /* see watch_addresses */
    TICKS = 4,             /* in one delay */
    LEAST_REVIEW_MS = 100,
    /* Costs, and the time that must pass to pay for them. */
    PURGE_NS_PER_MIB = 100000,
    REFAULT_NS_PER_MIB = 600000,
    VISIT_NS = 600, /* to one hole in libc's heaps */
    PATIENCE = 50,
    MOST_DELAYS = 10,
};

enum side { POOL, LIBC, SIDES };

/* A heap as it is now, in bytes. */
struct heap {
    size_t resident, idle;
    size_t cheap;        /* the part of idle that rule 2 covers */
    size_t grown, given; /* since the start */
};

/* What we remember of it. */
struct account {
    size_t grown, given;     /* as last seen */
    size_t least[TICKS + 1]; /* idle in the tick under way, and in each before it */
    size_t due;              /* what rule 3 has found, and has not gone yet */
    uint64_t paid_at;
    /* These are forgotten at forget_at. */
    size_t lost, regained;
    size_t lost_late; /* the part of lost that had been waited for, and is not regained yet */
    uint64_t forget_at;
};

/* Written under the lock, which is held across calls to libc and so is outside the gate. Nobody
 * waits for it but a trim on request and a refused request. Any thread peeks without it, and lowers
 * an account's least[0]. */
static struct {
    struct lock lock;
    uint64_t deadline; /* of the clock's next tick */
    uint64_t reviews, review_at;
    size_t shelved, mapped_grown; /* as last seen */
    size_t most_needed;
    bool is_draining;
    struct account accounts[SIDES];
    struct ledger_batch ledger; /* for what the shelf frees */
} state CACHE_ALIGNED;

/* The first turns away calls from a hook, and so covers the wait for the lock too. The second is
 * never true without the lock, since a signal handler may fork at any point. */
static THREAD_LOCAL volatile bool is_inside, has_lock;
static THREAD_LOCAL uint64_t reviewed;
static size_t address_limit = SIZE_MAX;

static uint64_t delay(void)
{
    return settings.purge_delay == PURGE_NEVER ? 1000 : settings.purge_delay;
}

bool decay_keeps_all(void)
{
    return settings.purge_delay == PURGE_NEVER || thresholds_tuned_trim() > PTRDIFF_MAX;
}

static uint64_t trim_ns(void)
{
    return PEEK(region_totals.counts.visits) * VISIT_NS;
}

/* The pages of chunks in use go one by one, and those chunks are often about to empty. A trim
 * visits every hole that has a page. */
ALWAYS_INLINE void read_heaps(struct heap heaps[SIDES])
{
    size_t resident = PEEK(range_figures.resident), given = PEEK(range_figures.given_back);
    size_t idle = PEEK(range_figures.idle), empty = PEEK(range_figures.empty);
    heaps[POOL] = (struct heap){resident, idle, empty, resident + given, given};
    idle = region_idle(&region_totals.counts) + PEEK(state.shelved);
    heaps[LIBC] = (struct heap){PEEK(region_totals.counts.touched) +
                                    not_negative(PEEK(ledger_elsewhere.live)),
                                idle, trim_ns() <= (idle / MIB + 10) * PURGE_NS_PER_MIB ? idle : 0,
                                PEEK(region_totals.grown) + PEEK(ledger_elsewhere.grown),
                                PEEK(region_totals.trimmed) + PEEK(ledger_elsewhere.unmapped)};
}

static size_t in_use(const struct heap *heap)
{
    return excess(heap->resident, heap->idle);
}

/* Rule 1. */
static size_t allowance(size_t in_use)
{
    return BASE_ALLOWANCE + in_use / ALLOWANCE_DIVISOR;
}

/* How many of these bytes may leave, given what the user has said to keep. */
static size_t unprotected(size_t bytes)
{
    return !bytes || decay_keeps_all() ? 0 : excess(bytes, thresholds_tuned_trim());
}

static size_t surplus(const struct heap *heap, size_t idle)
{
    return unprotected(excess(idle, allowance(in_use(heap))));
}

/* What rule 3 does not cover of these idle bytes. */
static size_t unclaimed(const struct heap heaps[SIDES], enum side side, size_t idle)
{
    return surplus(&heaps[side], excess(idle, PEEK(state.accounts[side].regained) * CLAIM_FACTOR));
}

/* Rule 2. */
static size_t due_at_once(const struct heap heaps[SIDES], enum side side)
{
    return settings.purge_delay ? unclaimed(heaps, side, heaps[side].cheap)
                                : surplus(&heaps[side], heaps[side].idle);
}

/* Moves a time on by as long as pays for this cost. */
static void charge(uint64_t *time, uint64_t ns, uint64_t now)
{
    *time = min_size(max_size(*time, now) + ns * PATIENCE / 1000000, now + MOST_DELAYS * delay());
}

static uint64_t refault_ns(size_t bytes)
{
    return bytes / KIB * REFAULT_NS_PER_MIB / KIB;
}

/* For rules 3 and 4. What has been given back is remembered until a refault would be paid for.
 * Returns how much the heap has grown. */
static size_t note_movements(const struct heap *heap, struct account *account, uint64_t now)
{
    size_t grew = excess(heap->grown, account->grown), gave = heap->given - account->given;
    POKE(account->grown, account->grown + grew);
    account->given = heap->given;
    bool has_surplus = surplus(heap, heap->idle);
    if (now >= max_size(account->forget_at, account->paid_at) && !has_surplus) {
        account->lost = account->lost_late = 0;
        POKE(account->regained, 0);
    }
    size_t regained = min_size(grew, account->lost - account->regained);
    size_t late = min_size(grew, account->lost_late);
    account->lost += gave;
    POKE(account->regained, account->regained + regained);
    account->lost_late -= late;
    charge(&account->paid_at, refault_ns(late), now);
    charge(&account->forget_at, refault_ns(gave), now);
    if (gave || regained || has_surplus)
        account->forget_at = max_size(account->forget_at, now + delay());
    return grew;
}

static void note_idle(enum side side, size_t idle)
{
    if (idle < PEEK(state.accounts[side].least[0]))
        POKE(state.accounts[side].least[0], idle);
}

/* Rule 3. The shelf keeps its own least. */
static void find_unused(const struct heap *heap, struct account *account, uint64_t ticks,
                        size_t shelved_least, size_t shelved, uint64_t now)
{
    size_t unused = heap->idle;
    POKE(account->least[0], PEEK(account->least[0]) + shelved_least);
    for (size_t age = TICKS; age; age--) {
        account->least[age] = age < ticks ? heap->idle : PEEK(account->least[age - ticks]);
        unused = min_size(unused, account->least[age]);
    }
    POKE(account->least[0], heap->idle - shelved);
    size_t due =
        now >= account->paid_at && surplus(heap, unused) ? unused - thresholds_tuned_trim() : 0;
    for (size_t age = 1; due && age <= TICKS; age++)
        account->least[age] -= due;
    POKE(account->due, max_size(account->due, due));
}

static void close_shelf(size_t end, bool only_unused)
{
    shelf_close(end, only_unused);
    POKE(state.is_draining, true);
}

/* Each review also frees the classes that nobody uses, if they are within the allowance: their
 * blocks may be scattered, and pin far more. */
static void advance_clock(const struct heap heaps[SIDES], uint64_t now)
{
    uint64_t tick = max_size(delay() / TICKS, 1), ticks = (now - state.deadline) / tick + 1;
    POKE(state.deadline, state.deadline + ticks * tick);
    find_unused(&heaps[POOL], &state.accounts[POOL], ticks, 0, 0, now);
    find_unused(&heaps[LIBC], &state.accounts[LIBC], ticks, shelf_read().least, state.shelved, now);
    shelf_restart_level();
    if (now < state.review_at || decay_keeps_all())
        return;
    state.review_at = now + max_size(delay(), LEAST_REVIEW_MS);
    POKE(state.reviews, state.reviews + 1);
    if (now >= state.accounts[LIBC].paid_at && !surplus(&heaps[LIBC], state.shelved))
        close_shelf(LIBC_CLASS_END, true);
}

static void set_list_budget(size_t in_use)
{
    size_t budget = BASE_LIST_BUDGET + in_use / LIST_DIVISOR;
    POKE(list_budget, settings.limit ? min_size(budget, settings.limit / LIMIT_DIVISOR) : budget);
}

static void refresh(struct heap heaps[SIDES])
{
    ledger_flush(&state.ledger);
    POKE(state.shelved, shelf_read().now);
    read_heaps(heaps);
}

/* The trim takes every arena's idle pages, and its visits are charged too. */
static void trim_late(uint64_t now)
{
    struct account *account = &state.accounts[LIBC];
    account->lost_late += region_idle(&region_totals.counts);
    charge(&account->paid_at, trim_ns(), now);
    ledger_trim(0);
}

/* How much the process is above all that it has ever needed, and an allowance. */
static size_t past_peak(const struct heap heaps[SIDES])
{
    return excess(heaps[POOL].resident + heaps[LIBC].resident,
                  state.most_needed + allowance(state.most_needed));
}

static size_t crowding(const struct heap heaps[SIDES])
{
    return unprotected(past_peak(heaps));
}

/* Of the lists, only the caller's own can be emptied. */
static size_t own_listed(void)
{
    return thread_current() ? list_libc_bytes(thread_current()) : 0;
}

/* What has grown decides which idle memory is of no use to it. */
enum growth { IN_POOL, IN_MAPPINGS, IN_ONLY_ARENA, BESIDE_ARENAS };

/* Rule 5 for the shelf. Returns whether it has blocks that may yet serve an arena. Freeing those
 * moves no page, so it happens whatever the user has said to keep. */
static bool make_room_on_shelf(struct heap heaps[SIDES], enum growth growth, size_t grown,
                               uint64_t now)
{
    struct account *account = &state.accounts[LIBC];
    size_t before = PEEK(ledger_elsewhere.unmapped);
    if (growth != IN_MAPPINGS || now >= account->paid_at)
        shelf_evict(&state.ledger, crowding(heaps),
                    growth >= IN_ONLY_ARENA && libc.kind == LIBC_GLIBC);
    account->lost_late += growth == IN_MAPPINGS ? PEEK(ledger_elsewhere.unmapped) - before : 0;
    refresh(heaps);
    size_t stranded = growth == BESIDE_ARENAS ? region_idle(&region_totals.counts) : 0;
    if (past_peak(heaps) <= stranded ||
        state.shelved - shelf_read().large + own_listed() <= BASE_ALLOWANCE / 2)
        return false;
    /* Classes that were in use since the last growth get one more allowance. */
    close_shelf(LIBC_LIST_END, past_peak(heaps) <= allowance(state.most_needed));
    if (thread_current())
        list_flush_libc(thread_current());
    while (shelf_drain(&state.ledger) && excess(state.shelved, shelf_read().now) < grown)
        continue;
    refresh(heaps);
    return true;
}

/* Rule 5. Memory makes way for its own kind only within rule 4, since glibc would keep it too. */
static void make_room(struct heap heaps[SIDES], enum growth growth, size_t grown, uint64_t now)
{
    while (growth != IN_POOL && crowding(heaps) &&
           pool_purge(crowding(heaps) + BASE_ALLOWANCE / 2, true))
        read_heaps(heaps);
    if (!past_peak(heaps))
        return;
    bool may_serve = make_room_on_shelf(heaps, growth, grown, now);
    if (growth == IN_ONLY_ARENA || (growth == BESIDE_ARENAS && may_serve) || !crowding(heaps) ||
        region_idle(&region_totals.counts) <= BASE_ALLOWANCE)
        return;
    if (growth == BESIDE_ARENAS)
        POKE(shelf_shares_large, true);
    bool is_own_kind =
        growth == BESIDE_ARENAS || (growth == IN_MAPPINGS && !PEEK(shelf_shares_large));
    if (!is_own_kind && heaps[LIBC].cheap)
        ledger_trim(0);
    else if (now >= state.accounts[LIBC].paid_at)
        trim_late(now);
}

static bool give_from_pool(const struct heap heaps[SIDES])
{
    struct account *account = &state.accounts[POOL];
    size_t due = min_size(account->due, heaps[POOL].idle), bytes = due ?: due_at_once(heaps, POOL);
    size_t gone = bytes ? pool_purge(bytes, due || !settings.purge_delay) : 0;
    account->lost_late += due && account->regained ? gone : 0;
    POKE(account->due, gone ? excess(due, gone) : 0);
    return gone && gone < bytes;
}

/* libc can only be trimmed whole. The shelf is emptied first, step by step, with a trim whenever
 * the next would otherwise be a long one. */
static bool give_from_libc(struct heap heaps[SIDES], bool is_newly_due, uint64_t now)
{
    struct account *account = &state.accounts[LIBC];
    if (is_newly_due || (due_at_once(heaps, LIBC) && state.shelved && !state.is_draining))
        close_shelf(LIBC_CLASS_END, false);
    if (state.is_draining) {
        size_t before = PEEK(ledger_elsewhere.unmapped);
        POKE(state.is_draining, shelf_drain(&state.ledger));
        account->lost_late += account->regained ? PEEK(ledger_elsewhere.unmapped) - before : 0;
        refresh(heaps);
    }
    if (state.is_draining && !(heaps[LIBC].cheap && region_idle(&region_totals.counts) > LONG_TRIM))
        return true;
    if (account->due)
        trim_late(now);
    else if (due_at_once(heaps, LIBC))
        ledger_trim(0);
    POKE(account->due, state.is_draining ? account->due : 0);
    return state.is_draining;
}

/* One kept block can pin all the addresses of a heap, which count towards RLIMIT_AS and
 * RLIMIT_DATA. So once those matter, libc is left to manage its own blocks. */
static void watch_addresses(void)
{
    if (state.most_needed <= PEEK(address_limit) / CRAMPED_DIVISOR || PEEK(ledger_is_cramped))
        return;
    decay_read_resource_limits(); /* the child of a vfork may have told us of its own */
    if (state.most_needed <= PEEK(address_limit) / CRAMPED_DIVISOR)
        return;
    POKE(ledger_is_cramped, true);
    close_shelf(LIBC_CLASS_END, false);
    POKE(state.reviews, state.reviews + 1);
}

static void follow_growth(struct heap heaps[SIDES], uint64_t now)
{
    size_t pool_grew = note_movements(&heaps[POOL], &state.accounts[POOL], now);
    size_t libc_grew = note_movements(&heaps[LIBC], &state.accounts[LIBC], now);
    size_t mapped = min_size(PEEK(ledger_elsewhere.grown) - state.mapped_grown, libc_grew);
    state.mapped_grown += mapped;
    size_t needed = in_use(&heaps[POOL]) + in_use(&heaps[LIBC]);
    if (needed > state.most_needed)
        state.most_needed = max_size(state.most_needed, excess(needed, own_listed()));
    set_list_budget(needed);
    watch_addresses();
    enum growth growth = pool_grew > libc_grew   ? IN_POOL
                         : mapped                ? IN_MAPPINGS
                         : PEEK(shards_used) > 1 ? BESIDE_ARENAS
                                                 : IN_ONLY_ARENA;
    if (pool_grew || libc_grew)
        make_room(heaps, growth, pool_grew + libc_grew, now);
    read_heaps(heaps);
}

static bool step(uint64_t now)
{
    struct heap heaps[SIDES];
    struct account *in_libc = &state.accounts[LIBC];
    bool was_due = in_libc->due;
    POKE(shelf_has_grown, false);
    refresh(heaps);
    follow_growth(heaps, now);
    if (now >= state.deadline)
        advance_clock(heaps, now);
    /* A pool that the system refuses has met the peak. libc may hold the addresses. */
    if (__atomic_exchange_n(&range_figures.was_refused, false, __ATOMIC_RELAXED) &&
        now >= in_libc->paid_at)
        POKE(in_libc->due, max_size(in_libc->due, surplus(&heaps[LIBC], heaps[LIBC].cheap)));
    bool more = give_from_pool(heaps);
    more |= give_from_libc(heaps, !was_due && in_libc->due, now);
    read_heaps(heaps);
    for (enum side side = 0; side < SIDES; side++)
        note_movements(&heaps[side], &state.accounts[side], now);
    /* Where rule 2 finds a trim too dear, glibc gets to shorten its heaps as it does alone. */
    tops_hold(!PEEK(ledger_is_cramped) && !unclaimed(heaps, LIBC, heaps[LIBC].idle));
    return more;
}

static bool has_work(const struct heap heaps[SIDES], uint64_t now)
{
    const struct account *pool = &state.accounts[POOL], *in_libc = &state.accounts[LIBC];
    size_t grown = excess(heaps[POOL].grown, PEEK(pool->grown)) +
                   excess(heaps[LIBC].grown, PEEK(in_libc->grown));
    bool must_let_go =
        unclaimed(heaps, LIBC, heaps[LIBC].idle) && !thresholds_are_tuned() && tops_are_held();
    return now >= PEEK(state.deadline) || grown >= LEAST_GROWTH || PEEK(shelf_has_grown) ||
           PEEK(range_figures.was_refused) || PEEK(state.is_draining) || PEEK(pool->due) ||
           due_at_once(heaps, POOL) || due_at_once(heaps, LIBC) || must_let_go;
}

static void leave(void)
{
    has_lock = false;
    __atomic_signal_fence(__ATOMIC_SEQ_CST);
    lock_release(&state.lock);
    is_inside = false;
}

enum decay_outlook decay_tick(uint64_t now)
{
    if (UNLIKELY(is_inside))
        return DECAY_LATER;
    struct heap heaps[SIDES];
    read_heaps(heaps);
    note_idle(POOL, heaps[POOL].idle);
    note_idle(LIBC, region_idle(&region_totals.counts));
    bool more = false;
    if (UNLIKELY(has_work(heaps, now)) && lock_try(&state.lock)) {
        int saved = errno;
        is_inside = has_lock = true;
        more = step(now);
        leave();
        errno = saved;
    }
    if (UNLIKELY(reviewed != PEEK(state.reviews)) && thread_current()) {
        int saved = errno;
        reviewed = PEEK(state.reviews);
        list_review(thread_current());
        errno = saved;
    }
    if (more)
        return DECAY_NOW;
    return max_size(heaps[POOL].idle, heaps[LIBC].idle) > BASE_ALLOWANCE ? DECAY_LATER
                                                                         : DECAY_NOTHING;
}

enum trimming { TRIM_NOTHING, TRIM_POOL, TRIM_IF_IDLE, TRIM_ALL };

static bool give_back_all(size_t pad, enum trimming trimming)
{
    /* In a child, the lock may be a lost thread's until our own fork handler has run. */
    if (is_inside || libc_depth || (gate_is_forking() && PEEK(state.lock.state) != LOCK_OPEN))
        return false;
    int saved = errno;
    if (thread_current())
        list_flush_all(thread_current());
    size_t before = PEEK(range_figures.given_back) + PEEK(ledger_elsewhere.unmapped);
    is_inside = true;
    if (trimming >= TRIM_POOL)
        pool_trim();
    lock_acquire(&state.lock);
    has_lock = true;
    shelf_close(LIBC_CLASS_END, false);
    while (shelf_drain(&state.ledger))
        continue;
    ledger_flush(&state.ledger);
    POKE(state.shelved, shelf_read().now);
    bool has_news = libc.kind < LIBC_OWN || region_idle(&region_totals.counts);
    bool gave = trimming >= (has_news ? TRIM_IF_IDLE : TRIM_ALL) && ledger_trim(pad);
    leave();
    errno = saved;
    return gave || PEEK(range_figures.given_back) + PEEK(ledger_elsewhere.unmapped) != before;
}

bool decay_trim(size_t pad)
{
    return give_back_all(pad, TRIM_ALL);
}

/* Where all is to be kept, only a limit asks for pages to leave. The pool's go without one if they
 * could serve the request, as they would on libc alone. */
void decay_reclaim(size_t request)
{
    bool pool_could_serve = request <= PEEK(range_figures.mapped);
    give_back_all(0, !decay_keeps_all() || settings.limit ? TRIM_IF_IDLE
                     : pool_could_serve                   ? TRIM_POOL
                                                          : TRIM_NOTHING);
}

void decay_read_resource_limits(void)
{
    struct rlimit addresses = {RLIM_INFINITY, 0}, data = addresses;
    os_syscall(SYS_prlimit64, 0, RLIMIT_AS, NULL, &addresses);
    os_syscall(SYS_prlimit64, 0, RLIMIT_DATA, NULL, &data);
    POKE(address_limit, min_size(addresses.rlim_cur, data.rlim_cur));
}

void decay_start(void)
{
    decay_read_resource_limits();
    if (settings.purge_delay == PURGE_NEVER)
        thresholds_never_trim();
    set_list_budget(0);
    POKE(shelf_shares_large, libc.kind != LIBC_GLIBC);
}

/* A thread that an earlier fork handler has started may be waiting for the lock. */
void decay_after_fork_in_child(void)
{
    region_after_fork_in_child();
    if (!has_lock && PEEK(state.lock.state) != LOCK_OPEN)
        lock_release(&state.lock);
}
