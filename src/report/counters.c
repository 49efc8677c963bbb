#include "report/counters.h"

#include "base/gate.h"
#include "base/settings.h"
#include "libc/libc.h"
#include "limit/limit.h"
#include "pool/pool.h"
#include "pool/thread.h"

/* A thread counts this much either way before it pays for an atomic. */
#define UNSETTLED_BYTES (16 * KIB)

bool counters_metering;

static struct {
    size_t bytes;
} CACHE_ALIGNED libc_stripes[STRIPE_COUNT];

static struct {
    uint64_t classes[TAG_COUNT], bands[BANDS];
} CACHE_ALIGNED requests[STRIPE_COUNT];

static uint64_t oom_events, oom_failures;

void counters_start_metering(void)
{
    counters_add_libc(libc_live());
    counters_metering = true;
}

/* A cache outlives its thread, so nothing that waits in one is lost. */
void counters_add_libc(size_t bytes)
{
    struct thread *thread = thread_current();
    if (LIKELY(thread)) {
        bytes += thread->unsettled;
        bool can_wait = bytes + UNSETTLED_BYTES < 2 * UNSETTLED_BYTES;
        POKE(thread->unsettled, can_wait ? bytes : 0);
        if (can_wait)
            return;
    }
    BUMP(libc_stripes[gate_stripe()].bytes, bytes);
}

/* The sum dips below zero if blocks that were never counted are freed. */
static size_t libc_live_with(size_t bytes)
{
    for (size_t i = 0; i < STRIPE_COUNT; i++)
        bytes += PEEK(libc_stripes[i].bytes);
    return bytes <= PTRDIFF_MAX ? bytes : 0;
}

size_t counters_libc_live(void)
{
    return libc_live_with(thread_current() ? thread_current()->unsettled : 0);
}

static size_t exact_libc_live(void)
{
    size_t unsettled = 0;
    for (struct thread *thread = thread_newest(); thread; thread = thread->made_after)
        unsettled += PEEK(thread->unsettled);
    return libc_live_with(unsettled);
}

void counters_note_pool_request(size_t class_id)
{
    BUMP(requests[gate_stripe()].classes[class_id], 1);
}

void counters_note_libc_request(size_t size, bool poolable)
{
    size_t band = poolable ? 0 : BANDS - 1;
    while (band < BANDS - 1 && size > (size_t)FIRST_BAND_SIZE << band)
        band++;
    BUMP(requests[gate_stripe()].bands[band], 1);
}

uint64_t counters_band(size_t band)
{
    uint64_t count = 0;
    for (size_t i = 0; i < STRIPE_COUNT; i++)
        count += PEEK(requests[i].bands[band]);
    return count;
}

void counters_note_oom(void)
{
    BUMP(oom_events, 1);
}

void counters_note_oom_failure(void)
{
    BUMP(oom_failures, 1);
}

void counters_read(struct figures *figures)
{
    struct sgipool_stats *stats = &figures->stats;
    *figures = (struct figures){0};
    *stats = (struct sgipool_stats){
        .libc_live = counters_metering ? exact_libc_live() : libc_live(),
        .limit = limit_bytes(),
        .oom_events = PEEK(oom_events),
        .oom_failures = PEEK(oom_failures),
    };
    pool_get_stats(stats);
    for (size_t class_id = 0; class_id < stats->class_count; class_id++) {
        for (size_t i = 0; i < STRIPE_COUNT; i++)
            stats->classes[class_id].requests += PEEK(requests[i].classes[FIRST_CLASS + class_id]);
        stats->pool_requests += stats->classes[class_id].requests;
    }
    for (size_t band = 0; band < BANDS; band++)
        stats->libc_requests += counters_band(band);
}
