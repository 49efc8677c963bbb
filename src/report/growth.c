#include "report/growth.h"

#include "stacks/row.h"

#include <stdio.h>

static const struct unit {
    const char *name;
    uint64_t ms;
} units[] = {{"s", 1000}, {"min", 60000}, {"h", 3600000}};

void growth_forget(struct growth *growth)
{
    growth->earlier.time = growth->later.time = 0;
    growth->reported = false;
}

void growth_note_interval(struct growth *growth, uint64_t start_ms, uint64_t now_ms)
{
    if (growth->reported || excess(now_ms, start_ms) < 2 * excess(growth->later.time, start_ms))
        return;
    growth->earlier = growth->later;
    struct rss_parts parts;
    rss_parts_read(&parts);
    census_take(&growth->later, &parts);
}

void growth_note_report(struct growth *growth, const struct census *now)
{
    growth->earlier = *now;
    growth->reported = true;
}

const struct census *growth_baseline(const struct growth *growth)
{
    return growth->earlier.time ? &growth->earlier : growth->later.time ? &growth->later : NULL;
}

static size_t rate(size_t bytes, uint64_t span_ms, const struct unit *unit)
{
    return (size_t)((double)bytes * (double)unit->ms / (double)span_ms);
}

static size_t distance(size_t one, size_t other)
{
    return excess(one, other) + excess(other, one);
}

static char sign_of(size_t now, size_t earlier)
{
    return now + MIB / 20 < earlier ? '-' : '+';
}

static void add_change(struct text *text, size_t now, size_t earlier, const char *label)
{
    text_add(text, "%c" MIB_FORMAT " %s", sign_of(now, earlier), AS_MIB(distance(now, earlier)),
             label);
}

static size_t sum_of(const struct rss_parts *parts)
{
    return parts->live + parts->pool_idle + parts->libc_idle + parts->outside;
}

/* The parts add up to the whole, less what live blocks have that is not resident. */
static void add_parts(struct text *text, const struct rss_parts *now,
                      const struct rss_parts *earlier, uint64_t span, const struct unit *unit)
{
    bool is_measured = now->resident && earlier->resident;
    size_t all = is_measured ? now->resident : sum_of(now) - now->outside;
    size_t before = is_measured ? earlier->resident : sum_of(earlier) - earlier->outside;
    add_change(text, all, before, is_measured ? "MiB resident, " : "MiB in malloc, ");
    text_add(text, "%c" MIB_FORMAT " MiB/%s): ", sign_of(all, before),
             AS_MIB(rate(distance(all, before), span, unit)), unit->name);
    add_change(text, now->live, earlier->live, "live, ");
    add_change(text, now->pool_idle + now->libc_idle, earlier->pool_idle + earlier->libc_idle,
               "idle");
    if (!is_measured)
        return;
    text_add(text, ", ");
    add_change(text, now->outside, earlier->outside, "outside malloc");
    size_t absent = excess(sum_of(now), all), absent_before = excess(sum_of(earlier), before);
    if (absent != absent_before) {
        text_add(text, ", ");
        add_change(text, absent_before, absent, "for live pages that are not resident");
    }
}

void growth_write(const struct ranking *ranking, const struct census *now,
                  const struct census *earlier, struct frames *frames, struct text *text)
{
    uint64_t span = max_size(excess(now->time, earlier->time), 1);
    const struct unit *unit = units;
    while (unit + 1 < units + COUNT_OF(units) && span >= unit[1].ms)
        unit++;
    size_t tenths = (span * 10 + unit->ms / 2) / unit->ms;
    text_add(text, "Growth in the last %zu.%zu %s (", tenths / 10, tenths % 10, unit->name);
    add_parts(text, &now->parts, &earlier->parts, span, unit);
    text_end_line(text);
    if (!ranking->count)
        text_line(text, "  (no stack grew)");
    for (const struct site *site = ranking->sites; site < ranking->sites + ranking->count; site++) {
        char gain[32], lead[80];
        snprintf(gain, sizeof gain, "+" MIB_FORMAT, AS_MIB(site->bytes));
        snprintf(lead, sizeof lead, "  %5zu.%zu MiB/%s %8s MiB  ",
                 AS_MIB(rate(site->bytes, span, unit)), unit->name, gain);
        struct site_frames shown = site_frames(site);
        row_write(lead, shown.addresses, shown.depth, frames, text);
    }
}
