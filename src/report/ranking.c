#include "report/ranking.h"

#include "stacks/row.h"

#include <stdio.h>
#include <string.h>

_Static_assert(3 * BACKTRACE_DEPTH + SITE_DEPTH * (RANKING_LIVE + RANKING_GROWN) <
                   COUNT_OF(((struct frames *)0)->at),
               "every frame of a report needs an entry");

static void insert(struct ranking *ranking, struct site site, size_t most)
{
    size_t place = ranking->count;
    for (; place && ranking->sites[place - 1].bytes < site.bytes; place--)
        if (place < most)
            ranking->sites[place] = ranking->sites[place - 1];
    if (place < most)
        ranking->sites[place] = site;
    ranking->count = min_size(ranking->count + 1, most);
}

void ranking_pick(struct ranking *ranking, const struct census *now, const struct census *earlier,
                  struct frames *frames)
{
    ranking->count = 0;
    for (size_t i = 0; i < COUNT_OF(now->sites); i++) {
        struct site site = now->sites[i];
        if (site.bytes && earlier)
            site.bytes = excess(site.bytes, census_bytes_at(earlier, &site));
        if (site.bytes)
            insert(ranking, site, earlier ? RANKING_GROWN : RANKING_LIVE);
    }
    for (const struct site *site = ranking->sites; site < ranking->sites + ranking->count; site++) {
        struct site_frames shown = site_frames(site);
        for (size_t level = 0; level < shown.depth; level++)
            symbols_frame(frames, shown.addresses[level]);
    }
    /* Under a deep library, only the whole stack shows which runtime made the call. */
    for (size_t level = 0; ranking->count && level < ranking->sites->stack->depth; level++)
        symbols_frame(frames, ranking->sites->stack->addresses[level]);
}

static bool read_alike(const struct site *one, const struct site *other, struct frames *frames)
{
    struct site_frames ones = site_frames(one), others = site_frames(other);
    bool alike = ones.depth == others.depth;
    for (size_t level = 0; alike && level < ones.depth; level++)
        alike = strcmp(symbols_frame(frames, ones.addresses[level])->name,
                       symbols_frame(frames, others.addresses[level])->name) == 0;
    return alike;
}

/* Two calls in one function would give two lines that read the same. */
void ranking_settle(struct ranking *ranking, struct frames *frames, size_t most)
{
    struct ranking picked = *ranking;
    struct site *end = picked.sites + picked.count;
    ranking->count = 0;
    for (struct site *site = picked.sites; site < end; site++) {
        if (!site->bytes)
            continue;
        for (struct site *later = site + 1; later < end; later++)
            if (read_alike(site, later, frames)) {
                site->bytes += later->bytes;
                later->bytes = 0;
            }
        insert(ranking, *site, most);
    }
}

static void format_share(char *lead, size_t size, size_t bytes, size_t whole)
{
    snprintf(lead, size, "  %3zu%%  %5zu.%zu MiB  ", (bytes * 100 + whole / 2) / whole,
             AS_MIB(bytes));
}

void ranking_write(const struct ranking *ranking, const struct census *census,
                   struct frames *frames, struct text *text)
{
    text_line(text, "Live memory by call stack (estimated from %zu samples):", census->samples);
    if (!census->samples)
        text_line(text, "  (none yet: a smaller SGIPOOL_SAMPLE shows smaller heaps)");
    char lead[64];
    size_t rest = census->bytes;
    for (const struct site *site = ranking->sites; site < ranking->sites + ranking->count; site++) {
        format_share(lead, sizeof lead, site->bytes, census->bytes);
        struct site_frames shown = site_frames(site);
        row_write(lead, shown.addresses, shown.depth, frames, text);
        rest -= site->bytes;
    }
    if (rest) {
        format_share(lead, sizeof lead, rest, census->bytes);
        text_line(text, "%s(other stacks)", lead);
    }
}
