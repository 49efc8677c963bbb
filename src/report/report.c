#include "report/report.h"

#include "base/memory_info.h"
#include "base/os.h"
#include "base/output.h"
#include "limit/limit.h"
#include "report/counters.h"
#include "report/profile.h"
#include "report/ranking.h"
#include "report/stats.h"
#include "report/unwinder.h"

#include <errno.h>
#include <limits.h>
#include <signal.h>
#include <string.h>
#include <unistd.h>

enum { TURN_WAIT_MS = 5000 };

/* Nothing large lives on the stack, which may be a small thread's or a signal's. */
static struct workspace {
    char buffer[16 * KIB];
    char path[PATH_MAX + 64];
    struct figures figures;
    struct frames frames;
    struct call_stack call;
    struct ranking ranking;
    struct symbols_scratch scratch;
    struct helper_memory helper;
} * space;

static uint32_t turn_taken;
static THREAD_LOCAL volatile bool has_turn;
static bool profiled_a_failure;

/* The acquire pairs with the release in end_turn. */
static bool take_turn(void)
{
    if (has_turn)
        return false;
    has_turn = true;
    for (uint64_t start = os_now_ms(); __atomic_exchange_n(&turn_taken, 1, __ATOMIC_ACQUIRE);) {
        if (os_now_ms() - start > TURN_WAIT_MS)
            return has_turn = false;
        os_wait(&turn_taken, 1, 10);
    }
    return true;
}

static void end_turn(void)
{
    __atomic_store_n(&turn_taken, 0, __ATOMIC_RELEASE);
    os_wake_one(&turn_taken);
    has_turn = false;
}

static void add_figures(struct text *text)
{
    struct sgipool_stats *stats = &space->figures.stats;
    counters_read(&space->figures);
    size_t held = excess(stats->pool_resident, stats->pool_live);
    size_t heap = stats->pool_live + stats->libc_live + held;
    struct memory_use use = memory_in_use();
    text_line(text,
              "  heap     " MIB_FORMAT " MiB: pool " MIB_FORMAT ", libc " MIB_FORMAT
              ", free but held " MIB_FORMAT,
              AS_MIB(heap), AS_MIB(stats->pool_live), AS_MIB(stats->libc_live), AS_MIB(held));
    if (use.resident)
        text_line(text,
                  "  process  " MIB_FORMAT " MiB resident, " MIB_FORMAT " MiB of it outside malloc",
                  AS_MIB(use.resident), AS_MIB(excess(use.resident, heap)));
    limit_describe(text);
}

static void trace_call(const void *caller)
{
    unwinder_trace(&space->call, caller, &space->helper);
    for (size_t i = 0; i < space->call.depth; i++)
        *symbols_frame(&space->frames, space->call.frames[i].address) = space->call.frames[i];
}

static void name_frames(void)
{
    symbols_name(&space->frames, &space->scratch);
    unwinder_demangle(&space->frames, &space->helper);
}

static void add_call(struct text *text)
{
    uintptr_t addresses[BACKTRACE_DEPTH];
    for (size_t i = 0; i < space->call.depth; i++)
        addresses[i] = space->call.frames[i].address;
    text_add(text, "Failing call: ");
    ranking_write_stack(addresses, space->call.depth, &space->frames, text);
    if (space->call.problem)
        text_line(text, "  (%s, so this is from the built-in unwinder)", space->call.problem);
}

static void add_ranking(struct text *text)
{
    if (settings.sample)
        ranking_write(&space->ranking, &space->frames, text);
    else
        text_line(text, "Set SGIPOOL_SAMPLE=512K to see live memory by call stack.");
}

/* strerror may allocate, to translate. */
static const char *why_not_written(void)
{
    switch (errno) {
    case ENOENT:
        return "no such folder";
    case EACCES:
    case EPERM:
    case EROFS:
        return "no permission to write there";
    case ENOSPC:
    case EDQUOT:
        return "no space left";
    default:
        return "the system refused";
    }
}

static void write_profile(bool announce)
{
    if (!profile_write(space->path, sizeof space->path, space->buffer, sizeof space->buffer))
        output_message("cannot write the profile %s: %s", space->path, why_not_written());
    else if (announce)
        output_message("wrote the profile %s", space->path);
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

static void add_headline(struct text *text, const struct failure *failure)
{
    text_line(text, "sgipool: out of memory in %s (pid %d): %s(%zu) %s%s",
              program_invocation_short_name, getpid(), failure->call, failure->size,
              failure->over_limit ? "would exceed SGIPOOL_LIMIT=" : "was refused by the system",
              failure->over_limit ? settings.limit_text : "");
}

static void write_failure(const struct failure *failure)
{
    char line[512];
    struct text text =
        space ? output_open(space->buffer, sizeof space->buffer) : output_open(line, sizeof line);
    add_headline(&text, failure);
    if (space) {
        add_figures(&text);
        text_flush(&text); /* in case the rest is never reached */
        space->frames.count = 0;
        ranking_collect(&space->ranking, &space->frames);
        trace_call(failure->caller);
        if (failure->handler)
            handler_frame(failure);
        name_frames();
        if (failure->handler)
            add_handler(&text, failure);
        add_ranking(&text);
        add_call(&text);
    }
    output_close(&text);
}

void report_failure(const struct failure *failure, bool (*is_news)(void))
{
    int saved = errno;
    if (take_turn()) {
        if (is_news())
            write_failure(failure);
        if (space && settings.profile && !profiled_a_failure)
            write_profile(true);
        profiled_a_failure = true;
        end_turn();
    }
    errno = saved;
}

void report_on_signal(int number)
{
    int saved = errno;
    if (space && take_turn()) {
        space->frames.count = 0;
        ranking_collect(&space->ranking, &space->frames);
        name_frames();
        struct text text = output_open(space->buffer, sizeof space->buffer);
        text_line(&text, "sgipool: memory of %s (pid %d) on signal %d",
                  program_invocation_short_name, getpid(), number);
        add_figures(&text);
        add_ranking(&text);
        output_close(&text);
        if (settings.profile)
            write_profile(true);
        end_turn();
    }
    errno = saved;
}

static void report_fault(void)
{
    if (!take_turn())
        return;
    space->frames.count = 0;
    trace_call(NULL);
    name_frames();
    struct text text = output_open(space->buffer, sizeof space->buffer);
    add_call(&text);
    output_close(&text);
    end_turn();
}

void report_at_exit(void)
{
    if (settings.stats)
        stats_write(settings.stats);
    if (settings.profile && space && take_turn()) {
        write_profile(false);
        end_turn();
    }
}

static uint64_t next_due;

void report_tick(uint64_t now_ms)
{
    uint64_t due = PEEK(next_due);
    if (LIKELY(now_ms < due) || !settings.interval)
        return;
    if (__atomic_compare_exchange_n(&next_due, &due, now_ms + settings.interval, false,
                                    __ATOMIC_RELAXED, __ATOMIC_RELAXED) &&
        due && settings.stats)
        stats_write(settings.stats);
}

void report_prepare(void)
{
    if (!take_turn())
        return;
    if (!space && (space = os_map(sizeof *space)))
        output_fault_hook = report_fault;
    end_turn();
}

void report_start(void)
{
    bool reports = settings.oom_action || settings.sample || settings.signal || settings.profile;
    if (reports || settings.stats)
        output_pin_stderr();
    if (reports)
        report_prepare();
    if (settings.signal) {
        struct sigaction action = {.sa_handler = report_on_signal,
                                   .sa_flags = SA_RESTART | SA_ONSTACK};
        sigfillset(&action.sa_mask);
        sigaction(settings.signal, &action, NULL);
    }
}

void report_after_fork_in_child(void)
{
    output_after_fork_in_child();
    turn_taken = has_turn;
    profiled_a_failure = false;
}
