#include "report/ranking.h"

#include "stacks/row.h"

#include <stdio.h>
#include <string.h>

_Static_assert(BACKTRACE_DEPTH + SITE_DEPTH * (RANKING_LIVE + RANKING_GROWN) <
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
    for (const struct site *site = ranking->sites; site < ranking->sites + ranking->count; site++)
        for (size_t level = 0; level < site_depth(site); level++)
            symbols_frame(frames, site->stack->addresses[level]);
}

static const char *name_at(const struct site *site, size_t level, struct frames *frames)
{
    return symbols_frame(frames, site->stack->addresses[level])->name;
}

static bool read_alike(const struct site *one, const struct site *other, struct frames *frames)
{
    bool alike = site_depth(one) == site_depth(other);
    for (size_t level = 0; alike && level < site_depth(one); level++)
        alike = strcmp(name_at(one, level, frames), name_at(other, level, frames)) == 0;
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
        row_write(lead, site->stack->addresses, site_depth(site), frames, text);
        rest -= site->bytes;
    }
    if (rest) {
        format_share(lead, sizeof lead, rest, census->bytes);
        text_line(text, "%s(other stacks)", lead);
    }
}

static bool is_cpythons(const struct site *site, struct frames *frames)
{
    bool evaluates = false;
    for (size_t level = 0; level < site_depth(site); level++) {
        const char *name = name_at(site, level, frames);
        evaluates |= strncmp(name + (*name == '_'), "PyEval_", strlen("PyEval_")) == 0;
    }
    return evaluates;
}

void ranking_advise(const struct ranking *ranking, struct frames *frames, struct text *text)
{
    if (ranking->count && is_cpythons(ranking->sites, frames))
        text_line(text, "The top stack runs through CPython: to find the line of Python, set "
                        "PYTHONTRACEMALLOC=10 and compare tracemalloc snapshots.");
}
