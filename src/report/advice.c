#include "report/advice.h"

#include <string.h>

/* Stacks and static data come to this much in many a program. */
#define LEAST_NOTABLE_OUTSIDE (16 * MIB)
#define LEAST_NOTABLE_GAIN MIB
/* Less may be the unused ends of huge pages, which a leak brings along. */
#define LEAST_NOTABLE_IDLE (16 * MIB)

/* An allocator, its wrapper and their caller. */
enum { ALLOCATING_FRAMES = 3 };

static void advise_on_outside(const char *subject, const struct frames *frames, struct text *text)
{
    text_line(text, "%s is outside malloc, where no stack shows it: %s.", subject,
              frames->runtime ? frames->runtime->for_heap
                              : "look for a runtime's own heap or an mmap with pmap -x PID");
}

static size_t mapped_by_program(const struct rss_parts *parts)
{
    return parts->outside - parts->files;
}

static void advise_on_size(const struct rss_parts *now, const struct frames *frames,
                           struct text *text)
{
    size_t outside = mapped_by_program(now);
    if (outside >= LEAST_NOTABLE_OUTSIDE && outside > (now->resident - now->files) / 2)
        advise_on_outside("Most memory", frames, text);
}

/* False, with nothing said, unless most of the growth is of a kind that no stack shows. */
static bool advise_on_growth(const struct rss_parts *now, const struct rss_parts *earlier,
                             const struct frames *frames, struct text *text)
{
    size_t outside = excess(mapped_by_program(now), mapped_by_program(earlier));
    size_t files = excess(now->files, earlier->files);
    size_t idle = excess(now->pool_idle + now->libc_idle, earlier->pool_idle + earlier->libc_idle);
    size_t half = (excess(now->live, earlier->live) + outside + files + idle) / 2;
    size_t most = max_size(half, LEAST_NOTABLE_GAIN);
    if (outside > most)
        advise_on_outside("Most of the growth", frames, text);
    else if (files > most)
        text_line(text, "Most of the growth is mapped files or shared memory: see pmap -x PID.");
    else if (idle > max_size(most, LEAST_NOTABLE_IDLE))
        text_line(text, "Most of the growth is idle memory, which the program has freed: no leak.");
    else
        return false;
    return true;
}

/* A runtime's tracer sees nothing of what a library asks for, be it linked into the same file. */
static void advise_on_objects(const struct site *site, struct frames *frames, struct text *text)
{
    struct site_frames shown = site_frames(site);
    for (size_t level = 0; level < min_size(shown.depth, ALLOCATING_FRAMES); level++) {
        const struct frame *frame = symbols_frame(frames, shown.addresses[level]);
        if (!frame->runtime || !frame->runtime->prefix)
            return;
        const char *name = frame->name + (*frame->name == '_'), *prefix = frame->runtime->prefix;
        if (strncmp(name, prefix, strlen(prefix)) == 0) {
            text_line(text, "%s", frame->runtime->for_objects);
            return;
        }
    }
}

static void advise_on_stacks(const struct ranking *ranking, struct frames *frames,
                             struct text *text)
{
    const struct runtime *runtime = NULL;
    for (const struct frame *frame = frames->at; frame < frames->at + frames->count; frame++) {
        if (frame->is_from_perf_map)
            return;
        runtime = runtime ?: frame->runtime;
    }
    if (runtime)
        text_line(text, "%s", runtime->for_names);
    if (ranking->count)
        advise_on_objects(ranking->sites, frames, text);
}

void advice_write(const struct rss_parts *now, const struct rss_parts *earlier,
                  const struct ranking *ranking, struct frames *frames, struct text *text)
{
    if (frames->perf_map_problem)
        text_line(text, "The perf map of this process, /tmp/perf-PID.map, %s.",
                  frames->perf_map_problem);
    if (earlier && advise_on_growth(now, earlier, frames, text))
        return;
    advise_on_stacks(ranking, frames, text);
    /* Where live memory grows, a large heap elsewhere is beside the point. */
    if (!earlier || excess(now->live, earlier->live) < LEAST_NOTABLE_GAIN)
        advise_on_size(now, frames, text);
}
