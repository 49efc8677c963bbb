#include "report/report.h"

#include "base/os.h"
#include "base/output.h"
#include "base/output_turn.h"
#include "base/private_fds.h"
#include "base/settings.h"
#include "limit/limit.h"
#include "misuse/fault.h"
#include "report/advice.h"
#include "report/growth.h"
#include "report/interval.h"
#include "report/listener.h"
#include "report/mailbox.h"
#include "report/metrics.h"
#include "report/profile.h"
#include "report/rss_parts.h"
#include "report/stats.h"
#include "stacks/failing_call.h"

#include <errno.h>
#include <string.h>
#include <unistd.h>

enum { LIVE_ROWS = 10, GROWTH_ROWS = 5, OUTPUT_SIZE = 32 * KIB };
/* How often the signal's handler is checked, and a tick that found the turn taken comes again. */
enum { LOOK_AGAIN_MS = 250 };

/* Belongs to whoever has the turn. */
static struct workspace {
    char buffer[16 * KIB];
    char path[PROFILE_PATH_SIZE];
    struct recent_profiles recent;
    struct frames frames;
    struct call_stack call;
    struct census census;
    struct growth growth;
    struct ranking live, grown;
    struct symbols_scratch scratch;
    struct helper_memory helper;
} * space;

static bool profiled_a_failure, has_exited;
static uint64_t next_tick;

/* For what comes before slow work, in case the process is killed in the middle of it. */
static void flush_early(struct text *text)
{
    if (!output_ends_with_each_flush())
        text_flush(text);
}

static void add_figures(struct text *text, struct rss_parts *parts)
{
    rss_parts_read(parts);
    const struct sgipool_stats *stats = &parts->figures.stats;
    text_add(text, "  process  ");
    rss_parts_write(parts, text);
    text_line(text, "  live     " MIB_FORMAT " MiB: pool " MIB_FORMAT ", libc " MIB_FORMAT,
              AS_MIB(parts->live), AS_MIB(stats->pool_live), AS_MIB(stats->libc_live));
    limit_describe(text);
}

static void pick_stacks(const struct rss_parts *parts)
{
    space->frames.count = space->live.count = 0;
    if (!settings.sample)
        return;
    census_take(&space->census, parts);
    ranking_pick(&space->live, &space->census, NULL, &space->frames);
    const struct census *earlier = growth_baseline(&space->growth);
    if (earlier)
        ranking_pick(&space->grown, &space->census, earlier, &space->frames);
}

static void name_frames(void)
{
    symbols_name(&space->frames, &space->scratch);
    unwinder_demangle(&space->frames, &space->helper);
}

static void add_stacks(struct text *text)
{
    if (!settings.sample) {
        text_line(text, "Set SGIPOOL_SAMPLE=512K to see live memory by call stack.");
        return;
    }
    const struct census *earlier = growth_baseline(&space->growth);
    if (earlier) {
        ranking_settle(&space->grown, &space->frames, GROWTH_ROWS);
        growth_write(&space->grown, &space->census, earlier, &space->frames, text);
    }
    ranking_settle(&space->live, &space->frames, LIVE_ROWS);
    ranking_write(&space->live, &space->census, &space->frames, text);
}

static void conclude(struct text *text, const struct rss_parts *parts)
{
    const struct census *earlier = growth_baseline(&space->growth);
    advice_write(parts, earlier ? &earlier->parts : NULL,
                 earlier && space->grown.count ? &space->grown : &space->live, &space->frames,
                 text);
    if (settings.sample)
        growth_note_report(&space->growth, &space->census);
}

static int create_profile(void *nothing)
{
    (void)nothing;
    return profile_write(space->path, sizeof space->path, space->buffer, sizeof space->buffer)
               ? 0
               : errno;
}

static bool write_profile(struct text *text)
{
    if (!settings.profile || !space)
        return false;
    flush_early(text);
    int error = private_fds_run(create_profile, NULL);
    if (error)
        text_line(text, "sgipool: cannot write the profile %s: %s", space->path,
                  output_write_error(error));
    return !error;
}

static void write_and_announce_profile(struct text *text)
{
    if (write_profile(text))
        text_line(text, "sgipool: wrote the profile %s", space->path);
}

/* Frames are return addresses, so a function is looked up by its second byte. */
static struct frame *handler_frame(const struct failure *failure)
{
    return symbols_frame(&space->frames, (uintptr_t)failure->handler + 1);
}

static void add_handler(struct text *text, const struct failure *failure)
{
    text_add(text, "  handler  %s ran ", handler_frame(failure)->name);
    if (failure->handler_runs > 2)
        text_line(text, "%zu times", failure->handler_runs);
    else
        text_line(text, failure->handler_runs == 1 ? "once" : "twice");
}

static void add_failure(struct text *text, const struct failure *failure)
{
    text_line(text, "sgipool: out of memory in %s (pid %d): %s(%zu) %s%s", output_program(),
              getpid(), failure->call, failure->size,
              failure->over_limit ? "would exceed SGIPOOL_LIMIT=" : "was refused by the system",
              failure->over_limit ? settings.limit_text : "");
    if (!space)
        return;
    struct rss_parts parts;
    add_figures(text, &parts);
    flush_early(text);
    pick_stacks(&parts);
    failing_call_trace(&space->call, failure->caller, &space->frames, &space->helper);
    if (failure->handler)
        handler_frame(failure);
    name_frames();
    if (failure->handler)
        add_handler(text, failure);
    add_stacks(text);
    failing_call_write(&space->call, &space->frames, text);
    conclude(text, &parts);
}

struct occasion {
    void (*write)(struct text *text, const void *data);
    const void *data;
};

static void write_occasion(void *argument)
{
    const struct occasion *occasion = argument;
    char buffer[OUTPUT_SIZE];
    struct text text = output_text(buffer, sizeof buffer);
    occasion->write(&text, occasion->data);
    text_flush(&text);
}

static void write_in_turn(void (*write)(struct text *text, const void *data), const void *data)
{
    output_turn_run(write_occasion, &(struct occasion){write, data});
}

struct news {
    const struct failure *failure;
    bool (*is_news)(void);
};

static void on_failure(struct text *text, const void *data)
{
    const struct news *news = data;
    if (news->is_news()) {
        add_failure(text, news->failure);
        metrics_write();
    }
    if (!profiled_a_failure)
        write_and_announce_profile(text);
    profiled_a_failure = true;
}

void report_failure(const struct failure *failure, bool (*is_news)(void))
{
    write_in_turn(on_failure, &(struct news){failure, is_news});
}

static void on_signal(struct text *text, const void *data)
{
    (void)data;
    struct rss_parts parts;
    text_line(text, "sgipool: memory of %s (pid %d) on signal %d", output_program(), getpid(),
              settings.signal);
    add_figures(text, &parts);
    pick_stacks(&parts);
    name_frames();
    add_stacks(text);
    conclude(text, &parts);
    stats_write(text, "signal");
    metrics_write();
    write_and_announce_profile(text);
}

static void handle_signal(int number)
{
    (void)number;
    write_in_turn(on_signal, NULL);
}

static void on_tick(struct text *text, const void *data)
{
    uint64_t now = *(const uint64_t *)data;
    if (has_exited) /* the end of the process would cut a file short */
        return;
    if (interval_has_passed(now)) {
        if (space && settings.sample)
            growth_note_interval(&space->growth, interval_start_ms(), now);
        stats_write(text, "interval");
        if (write_profile(text))
            interval_rotate(&space->recent, space->path);
    }
    if (interval_metrics_are_due(now))
        metrics_write();
    POKE(next_tick,
         min_size(interval_next_ms(), listener_check() ? now + LOOK_AGAIN_MS : UINT64_MAX));
}

void report_tick(uint64_t now_ms)
{
    if (LIKELY(now_ms < PEEK(next_tick)))
        return;
    POKE(next_tick, now_ms + LOOK_AGAIN_MS);
    output_turn_try(write_occasion, &(struct occasion){on_tick, &now_ms});
}

static void on_exit_of_process(struct text *text, const void *data)
{
    (void)data;
    has_exited = true;
    if (settings.stats)
        output_let_stdout_finish();
    listener_check();
    stats_write(text, "exit");
    write_profile(text);
    metrics_remove();
}

void report_at_exit(void)
{
    if (settings.stats || settings.profile || settings.metrics || settings.signal)
        write_in_turn(on_exit_of_process, NULL);
}

static void prepare(void *data)
{
    (void)data;
    output_pin();
    profile_prepare();
    fault_show_calls();
    if (!space)
        space = os_map(sizeof *space);
}

void report_prepare(void)
{
    if (!PEEK(space))
        output_turn_run(prepare, NULL);
}

static void start_clocks(void)
{
    interval_start();
    if (settings.metrics)
        metrics_start();
    next_tick = 0;
}

void report_start(void)
{
    if (settings.stats || settings.metrics) {
        output_pin();
        output_turn_prepare();
    }
    if (settings.oom_action || settings.sample || settings.signal || settings.profile)
        report_prepare();
    if (settings.signal && space)
        listener_start(handle_signal);
    start_clocks();
}

void report_after_fork_in_child(void)
{
    output_after_fork_in_child();
    output_turn_after_fork_in_child();
    mailbox_after_fork_in_child();
    profiled_a_failure = false;
    if (space)
        growth_forget(&space->growth);
    if (settings.interval)
        start_clocks();
}
