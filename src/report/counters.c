#include "report/counters.h"

#include "base/settings.h"
#include "cache/list.h"
#include "limit/limit.h"

/* Relaxed atomics. Nearly all requests are counted by their lists instead. */
static uint64_t unlisted_requests, unlisted_bytes, oom_events, oom_failures;
static uint64_t band_misses[BANDS];

void counters_note_unlisted(size_t size)
{
    ATOMIC_ADD(unlisted_requests, 1);
    ATOMIC_ADD(unlisted_bytes, size);
}

void counters_note_oom(void)
{
    ATOMIC_ADD(oom_events, 1);
}

void counters_note_oom_failure(void)
{
    ATOMIC_ADD(oom_failures, 1);
}

/* A list's size is 8 more than a round number. */
static size_t band_of(size_t id)
{
    size_t band = 0, size = list_block_size(id) - HEADER_SIZE;
    while (band < BANDS - 1 && (size > (size_t)FIRST_BAND_SIZE << band || size < settings.max_size))
        band++;
    return band;
}

uint64_t counters_band(size_t band)
{
    uint64_t count = band == BANDS - 1 ? PEEK(unlisted_requests) : 0;
    for (struct thread *thread = thread_newest(); thread; thread = thread->older)
        EACH_LIST(thread, id)
            if (id >= FIRST_LIBC_LIST && band_of(id) == band)
                count += list_requests(&thread->cache.lists[id]);
    return count;
}

void counters_note_miss(size_t id)
{
    ATOMIC_ADD(band_misses[band_of(id)], 1);
}

uint64_t counters_band_misses(size_t band)
{
    return PEEK(band_misses[band]);
}

static void add_list(struct figures *figures, const struct sgipool_list *list, size_t id)
{
    struct sgipool_stats *stats = &figures->stats;
    uint64_t requests = settings.stats ? list_requests(list) : 0;
    size_t size = list_block_size(id);
    if (id >= FIRST_LIBC_LIST) {
        stats->libc_requests += requests;
        figures->libc_bytes += requests * size;
        figures->libc_listed += list_length(list) * (size + HEADER_SIZE);
        return;
    }
    struct sgipool_class_stats *row = &stats->classes[id - FIRST_CLASS];
    row->live_blocks = excess(row->live_blocks, list_length(list));
    row->requests += requests;
    stats->pool_requests += requests;
    figures->pool_bytes += requests * size;
}

void counters_read(struct figures *figures)
{
    struct sgipool_stats *stats = &figures->stats;
    *figures = (struct figures){
        .stats = {.libc_requests = PEEK(unlisted_requests),
                  .limit = limit_bytes(),
                  .oom_events = PEEK(oom_events),
                  .oom_failures = PEEK(oom_failures)},
        .libc_given_back = PEEK(region_given_back),
        .libc_bytes = PEEK(unlisted_bytes),
    };
    pool_get_stats(stats);
    ptrdiff_t pending = 0;
    for (struct thread *thread = thread_newest(); thread; thread = thread->older) {
        pending += ledger_pending(&thread->ledger);
        EACH_LIST(thread, id)
            add_list(figures, &thread->cache.lists[id], id);
    }
    for (size_t i = 0; i < stats->class_count; i++)
        stats->pool_live += stats->classes[i].live_blocks * stats->classes[i].block_size;
    stats->libc_live = excess(ledger_live_with(pending), figures->libc_listed);
    figures->libc_idle = region_idle() + figures->libc_listed;
}
