#include "report/counters.h"

#include "base/gate.h"
#include "base/settings.h"
#include "libc/libc.h"
#include "pool/pool.h"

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

void counters_add_libc(size_t bytes)
{
    BUMP(libc_stripes[gate_stripe()].bytes, bytes);
}

/* The sum dips below zero if blocks that were never counted are freed. */
size_t counters_libc_live(void)
{
    size_t bytes = 0;
    for (size_t i = 0; i < STRIPE_COUNT; i++)
        bytes += PEEK(libc_stripes[i].bytes);
    return bytes <= PTRDIFF_MAX ? bytes : 0;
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

void counters_read(struct sgipool_stats *stats)
{
    *stats = (struct sgipool_stats){
        .libc_live = counters_metering ? counters_libc_live() : libc_live(),
        .limit = settings.limit,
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
