#include "limit/limit.h"

#include "base/gate.h"
#include "base/lock.h"
#include "base/settings.h"
#include "limit/memory_info.h"
#include "limit/quota.h"

#define GREATEST_CREDIT (64 * KIB)
#define LEAST_STEP (32 * KIB)
#define GREATEST_STEP (16 * MIB)
#define STEP_PER_MS (256 * KIB)
#define LEAST_MARGIN MIB
#define GREATEST_MARGIN (16 * MIB)

enum {
    CREDITS_IN_ROOM = 256,
    STEPS_IN_ROOM = 64, /* so this many threads or processes can each take a step unseen */
    MARGIN_DIVISOR = 32,
    LEAST_PERIOD_MS = 4,
    CLAIM_MS = 2,
};

/* Everything here is written under the lock. A stale figure moves a refusal by a step at most. */
static struct lock lock;

static struct {
    size_t heap, outside;
    size_t limit, allowed;
    size_t request; /* the one that it was measured for */
    size_t step;
    uint64_t expiry;
} measured;

static struct {
    size_t margin; /* 0 if there is no shortage */
    size_t use;    /* when it began, or the least since */
    size_t heap;   /* the greatest at a refusal */
    bool failed;
} shortage;

static size_t use_at_failure; /* 0 once the program has recovered */
static size_t recoveries;

/* Large requests that were admitted, but which libc may not have served yet. */
static struct claim {
    size_t bytes;
    uint64_t round;
} claims;

static THREAD_LOCAL struct claim own_claim;
static THREAD_LOCAL bool in_handler;
THREAD_LOCAL size_t limit_credit;

static bool enter(void)
{
    if (!settings.limit || !gate_enter())
        return false;
    lock_acquire(&lock);
    return true;
}

static void leave(void)
{
    lock_release(&lock);
    gate_leave();
}

/* Blocks freed here and there in libc's heap stay resident, and so count as memory outside it.
 * Refilling them adds nothing, but only the next measurement can tell: hence the last term. */
static size_t room(size_t heap)
{
    size_t bound = PEEK(measured.allowed), margin = PEEK(shortage.margin);
    if (margin)
        bound = max_size(bound, PEEK(shortage.use)) +
                (PEEK(shortage.failed) || in_handler ? margin : 0) +
                min_size(excess(PEEK(shortage.heap), heap), margin / 2);
    return excess(bound, heap + PEEK(measured.outside));
}

static size_t measured_use(void)
{
    return measured.heap + measured.outside;
}

static void follow_shortage(void)
{
    size_t use = measured_use(), half = use_at_failure / 2;
    if (half && (use < half || excess(shortage.heap, measured.heap) > half)) {
        use_at_failure = 0;
        POKE(shortage.failed, false);
        POKE(recoveries, recoveries + 1);
    }
    POKE(shortage.use, min_size(shortage.use, use));
    if (use + shortage.margin < measured.allowed)
        POKE(shortage.margin, 0);
}

static struct usage measure(size_t request)
{
    struct usage usage = usage_measure();
    struct quota quota = quota_measure(usage);
    POKE(measured.heap, usage.heap);
    POKE(measured.outside, usage.outside);
    POKE(measured.limit, quota.limit);
    POKE(measured.allowed, quota.allowed);
    follow_shortage();
    size_t left = room(usage.heap);
    size_t step = min_size(excess(left, request) / STEPS_IN_ROOM + LEAST_STEP, GREATEST_STEP);
    POKE(measured.request, request <= left ? request : 0);
    POKE(measured.step, step);
    POKE(measured.expiry, os_now_ms() + LEAST_PERIOD_MS + step / STEP_PER_MS);
    return usage;
}

/* A loop that takes and frees one large block is measured for once, not every time. */
static bool is_fresh(size_t heap, size_t request)
{
    size_t then = PEEK(measured.heap);
    size_t moved = excess(heap, then) + excess(then, heap);
    return excess(request, PEEK(measured.request)) <= excess(PEEK(measured.step), moved) &&
           moved <= PEEK(measured.step) && os_now_ms() < PEEK(measured.expiry);
}

/* Two threads must not both get the last of the room. A thread's claim ends when it asks again.
 * If the others' are in the way, they get a moment to show in the heap, and are forgotten. */
static bool claim(size_t bytes)
{
    if (own_claim.round == claims.round)
        claims.bytes -= own_claim.bytes;
    size_t left = room(usage_heap());
    if (bytes <= left && claims.bytes > left - bytes) {
        uint32_t never_woken = 0;
        os_wait(&never_woken, 0, CLAIM_MS);
        claims = (struct claim){0, claims.round + 1};
        left = room(usage_heap());
    }
    own_claim = (struct claim){bytes <= left ? bytes : 0, claims.round};
    claims.bytes += own_claim.bytes;
    return bytes <= left;
}

static COLD bool admits_under_lock(size_t bytes)
{
    if (!enter())
        return !settings.limit || bytes <= room(usage_heap());
    size_t heap = usage_heap();
    if (!is_fresh(heap, bytes) || bytes > room(heap))
        heap = measure(bytes).heap;
    bool admitted = bytes > measured.step ? claim(bytes) : bytes <= room(heap);
    leave();
    return admitted;
}

bool limit_admits_beyond_credit(size_t bytes)
{
    if (!PEEK(measured.limit))
        return true;
    size_t heap = usage_heap(), left = room(heap);
    limit_credit = 0;
    if (bytes > min_size(left, PEEK(measured.step)) || !is_fresh(heap, bytes))
        return admits_under_lock(bytes);
    limit_credit = min_size((left - bytes) / CREDITS_IN_ROOM, GREATEST_CREDIT);
    return true;
}

bool limit_has_room(size_t bytes)
{
    return !PEEK(measured.limit) ||
           bytes <= excess(PEEK(measured.allowed), usage_heap() + PEEK(measured.outside));
}

size_t limit_bytes(void)
{
    return PEEK(measured.limit);
}

void limit_describe(struct text *text)
{
    if (!enter())
        return;
    quota_describe(text, measure(0));
    leave();
}

void limit_measure(void)
{
    if (!enter())
        return;
    measure(0);
    leave();
}

/* The margin follows the process's own size, so that a cgroup's workers add up to one margin. */
void limit_note_refusal(void)
{
    if (!enter())
        return;
    if (!shortage.margin) {
        size_t use = measured_use();
        size_t margin = min_size(max_size(use / MARGIN_DIVISOR, LEAST_MARGIN), GREATEST_MARGIN);
        POKE(shortage.use, use);
        POKE(shortage.heap, 0);
        POKE(shortage.failed, false);
        POKE(shortage.margin, min_size(margin, measured.limit / MARGIN_DIVISOR));
    }
    POKE(shortage.heap, max_size(shortage.heap, measured.heap));
    leave();
}

/* A request that was simply too large leaves nothing to recover from. */
void limit_note_failure(void)
{
    if (!enter())
        return;
    POKE(shortage.failed, true);
    if (measured_use() >= measured.allowed / 2)
        use_at_failure = measured_use();
    leave();
}

void limit_note_handler(bool running)
{
    in_handler = running;
}

size_t limit_recoveries(void)
{
    return PEEK(recoveries);
}

/* The measurement opens the files. The first request measures again, since the program may map
 * much before it. */
void limit_start(void)
{
    if (!settings.limit)
        return;
    memory_watch();
    quota_start();
    limit_measure();
    POKE(measured.expiry, 0);
}

void limit_after_fork_in_child(void)
{
    if (!settings.limit)
        return;
    memory_watch();
    quota_after_fork_in_child(usage_heap() + measured.outside);
    POKE(measured.expiry, 0);
}
