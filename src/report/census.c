#include "report/census.h"

#include "base/os.h"
#include "stacks/symbols.h"

#include <string.h>

enum { PROBES = 64 };

struct site_frames site_frames(const struct site *site)
{
    const struct sample_stack *stack = site->stack;
    struct site_frames shown = {.depth = min_size(stack->depth, SITE_DEPTH)};
    memcpy(shown.addresses, stack->addresses, shown.depth * sizeof *shown.addresses);
    size_t first = backtrace_first_generated(stack->addresses, stack->depth);
    size_t count = min_size(stack->depth - first, SITE_DEPTH / 2);
    if (count && first + count > SITE_DEPTH) {
        uintptr_t *outer = shown.addresses + SITE_DEPTH - count;
        outer[-1] = FRAMES_OMITTED;
        memcpy(outer, stack->addresses + first, count * sizeof *outer);
    }
    return shown;
}

/* The site's own slot, or else the one with the fewest bytes among those that it may take. */
static size_t slot_for(const struct census *census, uint64_t key)
{
    size_t least = (key >> 32) % COUNT_OF(census->sites);
    for (size_t probe = 0; probe < PROBES; probe++) {
        size_t slot = ((key >> 32) + probe) % COUNT_OF(census->sites);
        if (census->sites[slot].key == key)
            return slot;
        if (census->sites[slot].bytes < census->sites[least].bytes)
            least = slot;
    }
    return least;
}

static void add_row(const struct sample_row *row, void *context)
{
    struct census *census = context;
    struct site site = {1, row->stack, sampler_estimate(row)};
    if (!site.bytes)
        return;
    census->samples += PEEK(row->live_count);
    census->bytes += site.bytes;
    struct site_frames shown = site_frames(&site);
    for (size_t level = 0; level < shown.depth; level++)
        site.key = scramble(site.key ^ shown.addresses[level]);
    struct site *slot = &census->sites[slot_for(census, site.key)];
    if (slot->key == site.key)
        slot->bytes += site.bytes;
    else if (slot->bytes < site.bytes)
        *slot = site;
}

void census_take(struct census *census, const struct rss_parts *parts)
{
    memset(census, 0, sizeof *census);
    census->time = os_now_ms();
    census->parts = *parts;
    sampler_each_row(add_row, census);
}

size_t census_bytes_at(const struct census *census, const struct site *site)
{
    const struct site *slot = &census->sites[slot_for(census, site->key)];
    return slot->key == site->key ? slot->bytes : 0;
}
