#include "report/stats.h"

#include "base/memory_info.h"
#include "base/output.h"
#include "report/counters.h"

#include <errno.h>
#include <inttypes.h>
#include <unistd.h>

/* A greater SGIPOOL_MAX_SIZE is suggested when it would take in this share of enough requests. */
enum { HINT_PERCENT = 10, HINT_REQUESTS = 10000 };

static uint64_t share(uint64_t part, uint64_t whole, uint64_t scale)
{
    return whole ? (part * scale + whole / 2) / whole : 0;
}

/* Names the least size that gains nearly all there is to gain. */
static void add_hint(struct text *text, uint64_t total)
{
    uint64_t possible = 0, gained = 0;
    for (size_t band = 0; band < BANDS - 1; band++)
        possible += counters_band(band);
    if (total < HINT_REQUESTS || share(possible, total, 100) < HINT_PERCENT)
        return;
    size_t band = 0;
    while ((gained += counters_band(band)) < possible / 10 * 9 && band < BANDS - 2)
        band++;
    text_line(text, "  hint      SGIPOOL_MAX_SIZE=%d would pool another %" PRIu64 "%% of requests",
              FIRST_BAND_SIZE << band, share(gained, total, 100));
}

static void add_text(struct text *text, const struct sgipool_stats *stats)
{
    uint64_t total = stats->pool_requests + stats->libc_requests;
    uint64_t pooled = share(stats->pool_requests, total, 1000);
    text_line(text, "sgipool: statistics for %s (pid %d)", program_invocation_short_name, getpid());
    if (settings.stats)
        text_line(text,
                  "  requests  %" PRIu64 ": pool %" PRIu64 " (%" PRIu64 ".%" PRIu64
                  "%%), libc %" PRIu64,
                  total, stats->pool_requests, pooled / 10, pooled % 10, stats->libc_requests);
    text_line(text,
              "  pool      " MIB_FORMAT " MiB live, " MIB_FORMAT " resident, " MIB_FORMAT
              " at the peak, " MIB_FORMAT " given back",
              AS_MIB(stats->pool_live), AS_MIB(stats->pool_resident), AS_MIB(stats->pool_peak),
              AS_MIB(stats->given_back));
    text_line(text, "  libc      " MIB_FORMAT " MiB live", AS_MIB(stats->libc_live));
    size_t resident = memory_in_use().resident;
    text_line(text, "  process   " MIB_FORMAT " MiB resident", AS_MIB(resident));
    text_line(text, "  OOM       %" PRIu64 " events, %" PRIu64 " failed", stats->oom_events,
              stats->oom_failures);
    add_hint(text, total);
    text_line(text, "  %6s %14s %12s %8s", "size", "requests", "live blocks", "chunks");
    for (size_t i = 0; i < stats->class_count; i++) {
        const struct sgipool_class_stats *row = &stats->classes[i];
        if (row->requests || row->chunks)
            text_line(text, "  %6zu %14" PRIu64 " %12zu %8zu", row->block_size, row->requests,
                      row->live_blocks, row->chunks);
    }
}

static void add_json(struct text *text, const struct sgipool_stats *stats)
{
    text_add(text, "{\"program\":");
    text_add_json_string(text, program_invocation_short_name);
    text_add(text, ",\"pid\":%d,\"max_size\":%zu,\"process_resident\":%zu", getpid(),
             settings.max_size, memory_in_use().resident);
#define ADD(field) text_add(text, ",\"" #field "\":%" PRIu64, (uint64_t)stats->field)
    ADD(pool_requests);
    ADD(libc_requests);
    ADD(pool_live);
    ADD(pool_resident);
    ADD(pool_peak);
    ADD(pool_mapped);
    ADD(given_back);
    ADD(libc_live);
    ADD(limit);
    ADD(oom_events);
    ADD(oom_failures);
    text_add(text, ",\"poolable_requests\":{");
    for (size_t band = 0; band < BANDS - 1; band++)
        text_add(text, "%s\"%d\":%" PRIu64, band ? "," : "", FIRST_BAND_SIZE << band,
                 counters_band(band));
    text_add(text, "},\"classes\":[");
    for (size_t i = 0; i < stats->class_count; i++) {
        const struct sgipool_class_stats *row = &stats->classes[i];
        text_add(text,
                 "%s{\"block_size\":%zu,\"requests\":%" PRIu64
                 ",\"live_blocks\":%zu,\"chunks\":%zu}",
                 i ? "," : "", row->block_size, row->requests, row->live_blocks, row->chunks);
    }
    text_line(text, "]}");
}

/* The buffers are static because exit may run on a small stack. */
void stats_write(enum stats_format format)
{
    static bool busy;
    static struct figures figures;
    static char buffer[8 * KIB];
    if (__atomic_exchange_n(&busy, true, __ATOMIC_ACQUIRE)) /* pairs with the release below */
        return;
    counters_read(&figures);
    struct text text = output_open(buffer, sizeof buffer);
    (format == STATS_JSON ? add_json : add_text)(&text, &figures.stats);
    output_close(&text);
    __atomic_store_n(&busy, false, __ATOMIC_RELEASE);
}
