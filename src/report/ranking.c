#include "report/ranking.h"

#include <string.h>

enum { LINES = 10, PROBES = 64 };

_Static_assert(BACKTRACE_DEPTH + RANKING_DEPTH * RANKING_CANDIDATES <
                   COUNT_OF(((struct frames *)0)->at),
               "every frame of a report needs an entry");

static size_t depth_of(const struct sample_stack *stack)
{
    return min_size(stack->depth, RANKING_DEPTH);
}

static void add_row(const struct sample_row *row, void *context)
{
    struct ranking *ranking = context;
    size_t bytes = sampler_estimate(row), depth = depth_of(row->stack);
    if (!bytes)
        return;
    ranking->samples += PEEK(row->live_count);
    ranking->bytes += bytes;
    uint64_t hash = 0;
    for (size_t i = 0; i < depth; i++)
        hash = scramble(hash ^ row->stack->addresses[i]);
    /* When its slots are all taken, a site displaces the least of them. */
    struct site *least = NULL;
    for (size_t probe = 0; probe < PROBES; probe++) {
        struct site *site = &ranking->sites[((hash >> 32) + probe) % COUNT_OF(ranking->sites)];
        if (site->stack && depth_of(site->stack) == depth &&
            memcmp(site->stack->addresses, row->stack->addresses, depth * sizeof(uintptr_t)) == 0) {
            site->bytes += bytes;
            return;
        }
        if (!least || site->bytes < least->bytes)
            least = site;
    }
    if (least->bytes < bytes)
        *least = (struct site){row->stack, bytes};
}

/* qsort may allocate. */
static void put_largest_first(struct site *sites, size_t count, size_t wanted)
{
    for (size_t place = 0; place < wanted; place++)
        for (size_t other = place + 1; other < count; other++)
            if (sites[other].bytes > sites[place].bytes) {
                struct site larger = sites[other];
                sites[other] = sites[place];
                sites[place] = larger;
            }
}

void ranking_collect(struct ranking *ranking, struct frames *frames)
{
    memset(ranking, 0, sizeof *ranking);
    sampler_each_row(add_row, ranking);
    put_largest_first(ranking->sites, COUNT_OF(ranking->sites), RANKING_CANDIDATES);
    for (size_t i = 0; i < RANKING_CANDIDATES && ranking->sites[i].bytes; i++)
        for (size_t level = 0; level < depth_of(ranking->sites[i].stack); level++)
            symbols_frame(frames, ranking->sites[i].stack->addresses[level]);
}

static bool read_alike(const struct sample_stack *one, const struct sample_stack *other,
                       struct frames *frames)
{
    bool alike = depth_of(one) == depth_of(other);
    for (size_t level = 0; alike && level < depth_of(one); level++)
        alike = strcmp(symbols_frame(frames, one->addresses[level])->name,
                       symbols_frame(frames, other->addresses[level])->name) == 0;
    return alike;
}

void ranking_write_stack(const uintptr_t *addresses, size_t depth, struct frames *frames,
                         struct text *text)
{
    for (size_t level = 0; level < depth; level++) {
        const char *name = symbols_frame(frames, addresses[level])->name;
        /* Where main has no symbol, this frame is libc's call of it. */
        if (level && level + 1 < depth && strncmp(name, "libc.so", strlen("libc.so")) == 0 &&
            strcmp(symbols_frame(frames, addresses[level + 1])->name, "__libc_start_main") == 0)
            break;
        text_add(text, "%s%s", level ? " < " : "", name);
        if (strcmp(name, "main") == 0)
            break;
    }
    text_end_line(text);
}

static void write_share(struct text *text, size_t bytes, size_t whole)
{
    text_add(text, "  %3zu%%  %5zu.%zu MiB  ", (bytes * 100 + whole / 2) / whole, AS_MIB(bytes));
}

void ranking_write(struct ranking *ranking, struct frames *frames, struct text *text)
{
    struct site *sites = ranking->sites;
    /* Two calls in one function would give two lines that read the same. */
    for (size_t i = 0; i < RANKING_CANDIDATES; i++)
        for (size_t later = i + 1; later < RANKING_CANDIDATES && sites[i].bytes; later++)
            if (sites[later].bytes && read_alike(sites[i].stack, sites[later].stack, frames)) {
                sites[i].bytes += sites[later].bytes;
                sites[later].bytes = 0;
            }
    put_largest_first(sites, RANKING_CANDIDATES, LINES);
    text_line(text, "Live memory by call stack (estimated from %zu samples):", ranking->samples);
    if (!ranking->samples)
        text_line(text, "  (none yet: a smaller SGIPOOL_SAMPLE shows smaller heaps)");
    size_t rest = ranking->bytes;
    for (size_t i = 0; i < LINES && sites[i].bytes; i++) {
        write_share(text, sites[i].bytes, ranking->bytes);
        ranking_write_stack(sites[i].stack->addresses, depth_of(sites[i].stack), frames, text);
        rest -= sites[i].bytes;
    }
    if (rest) {
        write_share(text, rest, ranking->bytes);
        text_line(text, "(other stacks)");
    }
}
