/* A way of using malloc, drawn from a seed: a few kinds of block, and the jobs that make them. */
#pragma once

#include "bench.h"

#include <math.h>
#include <stdbool.h>

enum { MOST_KINDS = 4, MOST_THREADS = 32, SIZES = 1024, HEAD = 192, STRIDE = 10 * 4096 };
enum { APPENDS = 12, PAUSES = 4, LULL_JOBS = 5, LULL_SHARE = 10 };

enum call { MALLOC, CALLOC, ALIGNED, DOUBLED, APPENDED, SHRUNK };
enum writes { ALL_OF_IT, ITS_HEAD, HERE_AND_THERE };
/* A window's newest block replaces its oldest, and a cache's any. Both outlast a job. */
enum life { FOR_A_MOMENT, FOR_THE_JOB, IN_A_WINDOW, IN_A_CACHE };
enum order { FORWARDS, BACKWARDS, SHUFFLED };
enum team { SIDE_BY_SIDE, IN_TURN, RELAY, PIPELINES, THREAD_PER_JOB };
enum load { STEADY, BURSTS, RISING };

struct kind {
    enum call call;
    enum writes writes;
    enum life life;
    enum order order;
    bool is_read;
    size_t alignment;
    /* How many a full job makes, and how many can be held at once. */
    size_t count, room;
    uint32_t sizes[SIZES], least, most;
};

struct pattern {
    struct kind kinds[MOST_KINDS];
    size_t kind_count, threads;
    enum team team;
    enum load load;
    /* For each thread. With phases, each so many jobs make only one of the kinds. */
    size_t jobs, phase_jobs;
    size_t job_bytes, keep_one_in, pause_ms;
    bool pauses_are_silent;
};

/* Each doubling between the two is as likely as any other. */
static inline size_t pick_scale(uint64_t *random, double least, double most)
{
    return (size_t)(least * pow(most / least, (double)pick(random, 1 << 24) / (1 << 24)));
}

/* One size, a few, a range, or a range with a long tail. Returns their mean. */
static inline double draw_sizes(struct kind *kind, uint64_t *random)
{
    size_t usual = pick_scale(random, 8, 4 << 20), shape = pick(random, 4);
    size_t different = shape == 0 ? 1 : shape == 1 ? 2 + pick(random, 5) : SIZES;
    double sum = 0;
    kind->least = UINT32_MAX;
    for (size_t i = 0; i < SIZES; i++) {
        size_t size = i >= different ? kind->sizes[i % different]
                      : shape == 3   ? usual * 1024 / (64 + pick(random, 1984))
                                     : usual / 2 + pick(random, 3 * usual / 2);
        kind->sizes[i] = size;
        kind->least = size < kind->least ? size : kind->least;
        kind->most = size > kind->most ? size : kind->most;
        sum += (double)size;
    }
    return sum / SIZES;
}

/* Returns a guess at a job's nanoseconds on this kind, which only sets the number of jobs. */
static inline double draw_kind(struct kind *kind, size_t bytes, uint64_t *random)
{
    double size = draw_sizes(kind, random);
    kind->call = pick(random, 5) < 2 ? MALLOC : CALLOC + pick(random, 5);
    kind->alignment = (size_t)32 << pick(random, 8);
    while (kind->alignment > 64 && (double)kind->alignment > size)
        kind->alignment /= 2;
    bool may_be_unused = kind->call <= ALIGNED && size > 4096;
    kind->writes = may_be_unused && pick(random, 2) ? ITS_HEAD + pick(random, 2) : ALL_OF_IT;
    kind->life = pick(random, 2)
                     ? FOR_THE_JOB
                     : (enum life[]){FOR_A_MOMENT, IN_A_WINDOW, IN_A_CACHE}[pick(random, 3)];
    kind->order = pick(random, 3);
    kind->is_read = pick(random, 2);
    kind->count = 1 + (size_t)((double)bytes / (size + 64));
    size_t moment = pick_scale(random, 1, 32);
    kind->room = kind->life == FOR_A_MOMENT && moment < kind->count ? moment : kind->count;

    double calls = (double[]){1, 1, 2, 4, APPENDS / 2.0, 2}[kind->call];
    double written = kind->writes == ALL_OF_IT || kind->call == CALLOC ? size : 8192 + size / 32;
    bool is_cold = (double)kind->room * size > 2 * MEBIBYTE;
    return (double)kind->count * (is_cold ? 2 : 1) * (25 * calls + written / 20);
}

static inline void draw_pattern(struct pattern *pattern, uint64_t seed)
{
    /* Or the draws of neighbouring seeds would be related. */
    uint64_t random = seed;
    for (int i = 0; i < 4; i++)
        random ^= pick(&random, UINT32_MAX);

    pattern->threads = pick(&random, 2) ? 1 : pick_scale(&random, 2, MOST_THREADS + 1);
    pattern->team =
        pattern->threads == 1 || pick(&random, 3) == 0 ? SIDE_BY_SIDE : IN_TURN + pick(&random, 4);
    if (pattern->team == PIPELINES)
        pattern->threads += pattern->threads % 2;
    pattern->load = pick(&random, 2) ? STEADY : BURSTS + pick(&random, 2);
    pattern->keep_one_in = pick(&random, 3) ? 0 : pick_scale(&random, 20, 5000);
    pattern->pause_ms = pick(&random, 16) ? 0 : pick_scale(&random, 50, 1500);
    pattern->pauses_are_silent = pick(&random, 2);

    /* Threads that wait for each other get jobs that are worth the wait. */
    bool waits = pattern->team != SIDE_BY_SIDE;
    pattern->job_bytes =
        pick_scale(&random, waits ? 1 << 20 : 32 << 10, 96 << 20) / (1 + pattern->threads / 4);
    pattern->kind_count = 1 + pick(&random, MOST_KINDS);
    bool has_phases = pattern->kind_count > 1 && pick(&random, 3) == 0;
    double nanoseconds = waits ? 10e3 : 50, shares = has_phases ? 1 : (double)pattern->kind_count;
    for (size_t i = 0; i < pattern->kind_count; i++)
        nanoseconds +=
            draw_kind(&pattern->kinds[i], (size_t)((double)pattern->job_bytes / shares), &random) *
            shares / (double)pattern->kind_count;

    /* Under a tenth of a second in all, but enough jobs for memory to be used again. */
    double mean_load = (double[]){1, 0.25, 0.5}[pattern->load];
    pattern->jobs = LULL_JOBS + 2 + (size_t)(4e7 / nanoseconds / mean_load) / pattern->threads;
    if (has_phases)
        pattern->phase_jobs =
            pick_scale(&random, 1, 1 + (double)pattern->jobs / (2.0 * (double)pattern->kind_count));
}

static inline void describe_kind(const struct kind *kind)
{
    static const char *const calls[] = {"malloc",     "calloc",      "aligned",
                                        "doubled to", "appended to", "shrunk to"};
    static const char *const writes[] = {"", ", head used", ", sparsely used"};
    static const char *const lives[] = {"brief", "freed", "in a window", "in a cache"};
    static const char *const orders[] = {" in order", " in reverse", " at random"};
    printf("%s %u", calls[kind->call], kind->least);
    if (kind->most > kind->least)
        printf("-%u", kind->most);
    printf(" B (%s%s%s)", lives[kind->life], kind->life == FOR_THE_JOB ? orders[kind->order] : "",
           writes[kind->writes]);
}

static inline void describe_pattern(const struct pattern *pattern)
{
    static const char *const teams[] = {"side by side", "in turn", "in a relay", "in pipelines"};
    static const char *const loads[] = {"", ", in bursts", ", rising"};
    for (size_t i = 0; i < pattern->kind_count; i++) {
        fputs(i == 0 ? "" : pattern->phase_jobs ? ", then " : " and ", stdout);
        describe_kind(&pattern->kinds[i]);
    }
    printf("; jobs of %zu KiB%s", pattern->job_bytes >> 10, loads[pattern->load]);
    if (pattern->team == THREAD_PER_JOB)
        printf("; a thread for each job");
    else if (pattern->threads > 1)
        printf("; %zu threads %s", pattern->threads, teams[pattern->team]);
    if (pattern->keep_one_in)
        printf("; 1 in %zu kept", pattern->keep_one_in);
    if (pattern->pause_ms)
        printf("; %spauses of %zu ms", pattern->pauses_are_silent ? "silent " : "",
               pattern->pause_ms);
}
