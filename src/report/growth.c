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
    census_take(&growth->later);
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

void growth_write(const struct ranking *ranking, const struct census *now,
                  const struct census *earlier, struct frames *frames, struct text *text)
{
    uint64_t span = max_size(excess(now->time, earlier->time), 1);
    const struct unit *unit = units;
    while (unit + 1 < units + COUNT_OF(units) && span >= unit[1].ms)
        unit++;
    size_t tenths = (span * 10 + unit->ms / 2) / unit->ms;
    size_t change = excess(now->bytes, earlier->bytes) + excess(earlier->bytes, now->bytes);
    char sign = now->bytes < earlier->bytes ? '-' : '+';
    text_line(text,
              "Growth in the last %zu.%zu %s (%c" MIB_FORMAT " MiB in all, %c" MIB_FORMAT
              " MiB/%s):",
              tenths / 10, tenths % 10, unit->name, sign, AS_MIB(change), sign,
              AS_MIB(rate(change, span, unit)), unit->name);
    if (!ranking->count)
        text_line(text, "  (no stack grew)");
    for (const struct site *site = ranking->sites; site < ranking->sites + ranking->count; site++) {
        char gain[32], lead[80];
        snprintf(gain, sizeof gain, "+" MIB_FORMAT, AS_MIB(site->bytes));
        snprintf(lead, sizeof lead, "  %5zu.%zu MiB/%s %8s MiB  ",
                 AS_MIB(rate(site->bytes, span, unit)), unit->name, gain);
        row_write(lead, site->stack->addresses, site_depth(site), frames, text);
    }
}
