#include "limit/limit.h"

#include "alloc/anchor.h"
#include "base/gate.h"
#include "base/lock.h"
#include "base/memory_info.h"
#include "base/settings.h"
#include "libc/libc.h"
#include "pool/range.h"
#include "report/counters.h"
#include "report/helper.h"

#define GREATEST_CREDIT (64 * KIB)
#define GREATEST_HEADROOM (16 * MIB)

enum {
    HEADROOM_DIVISOR = 32,
    SLACK_DIVISOR = 64,
    MEASURE_DIVISOR = 128, /* measure each time the heap changes by this share of the limit ... */
    MEASURE_EVERY_MS = 8,  /* ... and, while it is busy, this often */
    CREDIT_DIVISOR = 256,
};

/* Written under the lock. A stale figure moves the point of failure by a step at most. */
static struct {
    struct lock lock;
    size_t outside, heap, anonymous;
    size_t mapped_outside;
    uint64_t time;
} measured;

/* Relaxed throughout. */
static size_t ceiling;         /* 0 while the headroom is closed */
static size_t libc_at_refusal; /* 0 unless the limit has been reached lately */
static size_t recoveries;
static bool has_failed, trim_pending;

static THREAD_LOCAL size_t credit; /* admitted ahead, so that most requests look at nothing */
static THREAD_LOCAL bool headroom_lent;

static size_t heap_size(void)
{
    return PEEK(range_figures.resident) + counters_libc_live();
}

static size_t headroom(void)
{
    return min_size(settings.limit / HEADROOM_DIVISOR, GREATEST_HEADROOM);
}

/* The heap is read on both sides, so that another thread's growth or frees are not mistaken for
 * memory outside it. Blocks not yet touched would hide outside memory from the subtraction, so
 * that figure falls only as far as pages or mappings have really gone. */
static void measure(void)
{
    POKE(measured.time, os_now_ms());
    size_t heap = heap_size();
    struct memory_use now = memory_in_use();
    POKE(measured.heap, heap_size());
    heap = max_size(heap, measured.heap);
    size_t mapped_outside = excess(now.mapped_data, heap);
    size_t gone =
        excess(measured.anonymous, now.anonymous) + excess(measured.mapped_outside, mapped_outside);
    POKE(measured.outside, max_size(excess(now.anonymous, heap), excess(measured.outside, gone)));
    measured.anonymous = now.anonymous;
    measured.mapped_outside = mapped_outside;
}

void limit_measure(void)
{
    if (!settings.limit || !gate_enter())
        return;
    lock_acquire(&measured.lock);
    measure();
    lock_release(&measured.lock);
    gate_leave();
}

/* What a program frees after a failure may stay in libc's heap, and keep the headroom used up. */
static void trim_after_recovery(void)
{
    if (PEEK(trim_pending) && counters_libc_live() < PEEK(libc_at_refusal) / 2) {
        POKE(trim_pending, false);
        anchor_trim(0);
        limit_measure();
    }
}

static void measure_if_due(void)
{
    trim_after_recovery();
    size_t heap = heap_size(), then = PEEK(measured.heap);
    if (excess(heap, then) + excess(then, heap) > settings.limit / MEASURE_DIVISOR ||
        os_now_ms() - PEEK(measured.time) >= MEASURE_EVERY_MS)
        limit_measure();
}

static size_t use(void)
{
    return heap_size() + PEEK(measured.outside);
}

/* Blocks freed here and there in libc's heap leave holes, which stay resident and so count as
 * memory outside malloc. Refilling them adds nothing, but only the next measurement can tell. So
 * libc may grow back to where it was refused, while the total stays within a slack. */
static size_t room(bool for_libc)
{
    size_t used = use();
    if (used + headroom() < settings.limit && (PEEK(ceiling) || PEEK(libc_at_refusal))) {
        POKE(ceiling, 0);
        POKE(libc_at_refusal, 0);
    }
    if (PEEK(has_failed) && used < settings.limit / 2) {
        POKE(has_failed, false);
        BUMP(recoveries, 1);
    }
    size_t bound = max_size(settings.limit + (headroom_lent ? headroom() : 0), PEEK(ceiling));
    if (!for_libc || !PEEK(libc_at_refusal))
        return excess(bound, used);
    size_t holes = excess(PEEK(libc_at_refusal), counters_libc_live());
    return max_size(excess(bound, used),
                    min_size(holes, excess(bound + settings.limit / SLACK_DIVISOR, used)));
}

void limit_note_refusal(void)
{
    if (settings.limit)
        RAISE(libc_at_refusal, counters_libc_live());
}

bool limit_admits(size_t bytes)
{
    if (!settings.limit || helper_is_running)
        return !settings.limit;
    measure_if_due();
    return bytes <= room(false);
}

bool limit_has_room(size_t bytes)
{
    return !settings.limit || bytes <= excess(settings.limit, use());
}

bool limit_reserve(size_t bytes, size_t *reserved)
{
    *reserved = 0;
    if (!settings.limit)
        return true;
    if (bytes <= credit) {
        credit -= bytes;
        return true;
    }
    measure_if_due();
    size_t left = room(true);
    credit = min_size(excess(left, bytes) / CREDIT_DIVISOR, GREATEST_CREDIT);
    if (bytes > left || bytes < GREATEST_CREDIT)
        return bytes <= left;
    counters_add_libc(bytes);
    if (!room(true)) {
        counters_add_libc(-bytes);
        return false;
    }
    *reserved = bytes;
    return true;
}

/* Memory outside malloc may already have carried the process past the limit. */
void limit_open_headroom(void)
{
    if (!settings.limit || PEEK(ceiling))
        return;
    size_t used = use();
    POKE(ceiling, max_size(used, settings.limit) + headroom());
    POKE(trim_pending, true);
    if (used >= settings.limit / 2)
        POKE(has_failed, true);
}

void limit_lend_headroom(bool lent)
{
    headroom_lent = lent;
}

size_t limit_recoveries(void)
{
    return PEEK(recoveries);
}
