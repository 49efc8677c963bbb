#include "alloc/limit.h"

#include "base/memory_info.h"
#include "base/os.h"
#include "base/settings.h"
#include "pool/range.h"
#include "report/counters.h"
#include "report/helper.h"

#define GREATEST_CREDIT (64 * KIB)
#define GREATEST_HEADROOM (16 * MIB)

enum {
    HEADROOM_DIVISOR = 32,
    MEASURE_DIVISOR = 128, /* measure each time the heap grows by this share of the limit ... */
    MEASURE_EVERY_MS = 8,  /* ... and, while it is busy, this often */
    CREDIT_DIVISOR = 256,
};

/* Relaxed throughout: a stale figure moves the point of failure by a step at most. */
static struct {
    size_t outside, heap;
    uint64_t time;
} measured;
static size_t ceiling; /* 0 while the headroom is closed */
static size_t recoveries;
static bool has_failed;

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
 * memory outside it. */
void limit_measure(void)
{
    if (!settings.limit)
        return;
    POKE(measured.time, os_now_ms());
    size_t before = heap_size(), anonymous = memory_in_use().anonymous, after = heap_size();
    POKE(measured.heap, after);
    POKE(measured.outside, excess(anonymous, max_size(before, after)));
}

static size_t use(void)
{
    size_t heap = heap_size();
    if (heap > PEEK(measured.heap) + settings.limit / MEASURE_DIVISOR ||
        os_now_ms() - PEEK(measured.time) >= MEASURE_EVERY_MS)
        limit_measure();
    return heap + PEEK(measured.outside);
}

static size_t room(void)
{
    size_t used = use();
    if (PEEK(ceiling) && used + headroom() < settings.limit)
        POKE(ceiling, 0);
    if (PEEK(has_failed) && used < settings.limit / 2) {
        POKE(has_failed, false);
        BUMP(recoveries, 1);
    }
    size_t bound = settings.limit + (headroom_lent ? headroom() : 0);
    return excess(max_size(bound, PEEK(ceiling)), used);
}

bool limit_admits(size_t bytes)
{
    return !settings.limit || (!helper_is_running && bytes <= room());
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
    size_t left = room();
    credit = min_size(excess(left, bytes) / CREDIT_DIVISOR, GREATEST_CREDIT);
    if (bytes > left || bytes < GREATEST_CREDIT)
        return bytes <= left;
    counters_add_libc(bytes);
    if (!room()) {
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
