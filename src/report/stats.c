#include "report/stats.h"

#include "base/output.h"
#include "report/rss_parts.h"

#include <inttypes.h>
#include <string.h>
#include <unistd.h>

/* A greater SGIPOOL_MAX_SIZE is suggested when it would spare libc this share of enough requests.
 */
enum { HINT_PERCENT = 10, HINT_REQUESTS = 10000 };

static uint64_t share(uint64_t part, uint64_t whole, uint64_t scale)
{
    return whole ? (uint64_t)((double)part * (double)scale / (double)whole + 0.5) : 0;
}

/* A block that a thread reuses from its list is as quick as the pool's, so only misses count. Names
 * the least size that gains nearly all there is to gain. */
static void add_hint(struct text *text, uint64_t total)
{
    uint64_t possible = 0, gained = 0;
    for (size_t band = 0; band < BANDS - 1; band++)
        possible += counters_band_misses(band);
    if (total < HINT_REQUESTS || share(possible, total, 100) < HINT_PERCENT)
        return;
    size_t band = 0;
    while ((gained += counters_band_misses(band)) < possible / 10 * 9 && band < BANDS - 2)
        band++;
    text_line(text, "  hint      SGIPOOL_MAX_SIZE=%d would pool another %" PRIu64 "%% of requests",
              FIRST_BAND_SIZE << band, share(gained, total, 100));
}

static void add_shares(struct text *text, const char *label, uint64_t pool, uint64_t libc)
{
    uint64_t pooled = share(pool, pool + libc, 1000);
    text_line(text,
              "  %-9s %" PRIu64 ": pool %" PRIu64 " (%" PRIu64 ".%" PRIu64 "%%), libc %" PRIu64,
              label, pool + libc, pool, pooled / 10, pooled % 10, libc);
}

/* Requests are counted only with SGIPOOL_STATS. */
static void add_classes(struct text *text, const struct sgipool_stats *stats)
{
    text_add(text, "  %6s", "size");
    if (settings.stats)
        text_add(text, " %14s", "requests");
    text_line(text, " %12s %8s", "live blocks", "chunks");
    for (size_t i = 0; i < stats->class_count; i++) {
        const struct sgipool_class_stats *row = &stats->classes[i];
        if (!row->requests && !row->chunks)
            continue;
        text_add(text, "  %6zu", row->block_size);
        if (settings.stats)
            text_add(text, " %14" PRIu64, row->requests);
        text_line(text, " %12zu %8zu", row->live_blocks, row->chunks);
    }
}

static void add_text(struct text *text, const struct rss_parts *parts, const char *occasion)
{
    const struct sgipool_stats *stats = &parts->figures.stats;
    text_add(text, "sgipool: statistics for %s (pid %d)", output_program(), getpid());
    if (strcmp(occasion, "exit") != 0)
        text_add(text, " at the %s", occasion);
    text_end_line(text);
    if (settings.stats) {
        add_shares(text, "requests", stats->pool_requests, stats->libc_requests);
        add_shares(text, "bytes", parts->figures.pool_bytes, parts->figures.libc_bytes);
    }
    text_line(text,
              "  pool      " MIB_FORMAT " MiB live, " MIB_FORMAT " resident, " MIB_FORMAT
              " at the peak, " MIB_FORMAT " given back",
              AS_MIB(stats->pool_live), AS_MIB(stats->pool_resident), AS_MIB(stats->pool_peak),
              AS_MIB(stats->given_back));
    text_line(text, "  libc      " MIB_FORMAT " MiB live, " MIB_FORMAT " given back",
              AS_MIB(stats->libc_live), AS_MIB(parts->figures.libc_given_back));
    text_add(text, "  process   ");
    rss_parts_write(parts, text);
    text_line(text, "  OOM       %" PRIu64 " events, %" PRIu64 " failed", stats->oom_events,
              stats->oom_failures);
    add_hint(text, stats->pool_requests + stats->libc_requests);
    add_classes(text, stats);
}

static void add_number(struct text *text, const char *key, uint64_t value)
{
    text_add(text, ",\"%s\":%" PRIu64, key, value);
}

static void add_json(struct text *text, const struct rss_parts *parts, const char *occasion)
{
    const struct sgipool_stats *stats = &parts->figures.stats;
    text_add(text, "{\"program\":");
    text_add_json_string(text, output_program());
    text_add(text, ",\"pid\":%d,\"max_size\":%zu,\"process_resident\":%zu", getpid(),
             settings.max_size, parts->resident);
#define ADD(field) add_number(text, #field, stats->field)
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
    add_number(text, "pool_idle", parts->pool_idle);
    add_number(text, "libc_idle", parts->libc_idle);
    add_number(text, "outside_malloc", parts->outside);
    add_number(text, "libc_given_back", parts->figures.libc_given_back);
    add_number(text, "pool_requested_bytes", parts->figures.pool_bytes);
    add_number(text, "libc_requested_bytes", parts->figures.libc_bytes);
    add_number(text, "time", parts->unix_time);
    text_add(text, ",\"occasion\":\"%s\"", occasion);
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

void stats_write_as(enum stats_format format, struct text *text, const char *occasion)
{
    struct rss_parts parts;
    rss_parts_read(&parts);
    (format == STATS_JSON ? add_json : add_text)(text, &parts, occasion);
}

void stats_write(struct text *text, const char *occasion)
{
    if (settings.stats)
        stats_write_as(settings.stats, text, occasion);
}
