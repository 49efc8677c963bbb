#include "report/counters.h"

#include "base/settings.h"
#include "cache/list.h"
#include "cache/shelf.h"
#include "limit/limit.h"

/* Relaxed atomics. Nearly all requests are counted by their lists instead. */
static struct tally {
    uint64_t requests[BANDS], misses[BANDS], bytes;
} CACHE_ALIGNED tallies[SHARD_COUNT] BULKY;

static uint64_t oom_events, oom_failures;

static struct tally *own_tally(void)
{
    return &tallies[thread_current() ? thread_current()->pool.home - shards : 0];
}

static size_t band_of(size_t size)
{
    size_t band = size > settings.max_size ? 0 : BANDS - 1;
    while (band < BANDS - 1 && size > (size_t)FIRST_BAND_SIZE << band)
        band++;
    return band;
}

void counters_note_libc(size_t size, void *block)
{
    ATOMIC_ADD(own_tally()->requests[band_of(size)], 1);
    ATOMIC_ADD(own_tally()->bytes, max_size(size, excess(ledger_size(block), HEADER_SIZE)));
}

void counters_note_miss(size_t size)
{
    ATOMIC_ADD(own_tally()->misses[band_of(size)], 1);
}

#define SUM(field)                                                                                 \
    ({                                                                                             \
        uint64_t sum = 0;                                                                          \
        for (size_t shard = 0; shard < max_size(PEEK(shards_used), 1); shard++)                    \
            sum += PEEK(tallies[shard].field);                                                     \
        sum;                                                                                       \
    })

/* A list's size is 8 more than a round number, and list_ids_start keeps those sizes off it. */
static size_t band_of_list(size_t id)
{
    size_t size = list_block_size(id);
    return size > settings.max_size ? band_of(max_size(size - HEADER_SIZE, settings.max_size + 1))
                                    : BANDS - 1;
}

uint64_t counters_band(size_t band)
{
    uint64_t count = SUM(requests[band]);
    for (struct thread *thread = thread_newest(); thread && settings.stats; thread = thread->older)
        EACH_LIST(thread, id)
            if (id >= FIRST_LIBC_LIST && band_of_list(id) == band)
                count += list_requests(&thread->cache.lists[id]);
    return count;
}

uint64_t counters_band_misses(size_t band)
{
    return SUM(misses[band]);
}

void counters_note_oom(void)
{
    ATOMIC_ADD(oom_events, 1);
}

void counters_note_oom_failure(void)
{
    ATOMIC_ADD(oom_failures, 1);
}

static void add_list(struct figures *figures, const struct sgipool_list *list, size_t id)
{
    struct sgipool_stats *stats = &figures->stats;
    uint64_t requests = settings.stats ? list_requests(list) : 0;
    size_t size = list_block_size(id);
    if (id >= FIRST_LIBC_LIST) {
        figures->libc_bytes += requests * size;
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
    struct shelf_level shelved = shelf_read();
    *figures = (struct figures){
        .stats = {.limit = limit_bytes(),
                  .oom_events = PEEK(oom_events),
                  .oom_failures = PEEK(oom_failures)},
        .libc_given_back = PEEK(region_totals.given_back),
        .libc_kept = shelved.now,
        .libc_large = shelved.large,
        .libc_bytes = SUM(bytes),
    };
    for (size_t band = 0; band < BANDS; band++)
        stats->libc_requests += counters_band(band);
    pool_get_stats(stats);
    ptrdiff_t pending = 0;
    for (struct thread *thread = thread_newest(); thread; thread = thread->older) {
        pending += ledger_pending(&thread->ledger);
        figures->libc_kept += list_libc_bytes(thread);
        EACH_LIST(thread, id)
            add_list(figures, &thread->cache.lists[id], id);
    }
    for (size_t i = 0; i < stats->class_count; i++)
        stats->pool_live += stats->classes[i].live_blocks * stats->classes[i].block_size;
    stats->libc_live = excess(ledger_live_with(pending), figures->libc_kept);
    figures->libc_idle = region_idle(&region_totals.counts) + PEEK(region_totals.counts.pinned) +
                         region_faulted_ahead() + figures->libc_kept;
}
