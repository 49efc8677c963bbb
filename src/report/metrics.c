#include "report/metrics.h"

#include "base/file.h"
#include "base/os.h"
#include "base/output.h"
#include "base/private_fds.h"
#include "base/settings.h"
#include "report/metrics_file.h"
#include "report/rss_parts.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

static struct writer self;
static bool complained;

void metrics_start(void)
{
    metrics_file_identify(&self);
}

static void add_sample(struct text *text, const char *name, const char *heap, uint64_t value)
{
    text_add(text, "sgipool_%s{program=", name);
    text_add_label(text, output_program());
    text_add(text, ",pid=\"%d\",pid_namespace=\"%" PRIu64 "\"", self.pid, self.pid_namespace);
    if (heap)
        text_add(text, ",heap=\"%s\"", heap);
    text_line(text, "} %" PRIu64, value);
}

static void add_help(struct text *text, const char *name, const char *help)
{
    text_line(text, "# HELP sgipool_%s %s", name, help);
    text_line(text, "# TYPE sgipool_%s %s", name, strstr(name, "_total") ? "counter" : "gauge");
}

static void add_one(struct text *text, const char *name, const char *help, uint64_t value)
{
    add_help(text, name, help);
    add_sample(text, name, NULL, value);
}

static void add_by_heap(struct text *text, const char *name, const char *help, uint64_t pool,
                        uint64_t libc)
{
    add_help(text, name, help);
    add_sample(text, name, "pool", pool);
    add_sample(text, name, "libc", libc);
}

/* getrusage would also count the program that this one replaced by exec. */
static void find_peak(char *line, void *peak)
{
    if (strncmp(line, "VmHWM:", strlen("VmHWM:")) == 0)
        *(size_t *)peak = strtoul(line + strlen("VmHWM:"), NULL, 10) * KIB;
}

static void add_metrics(struct text *text, const void *data)
{
    const struct rss_parts *parts = data;
    const struct sgipool_stats *stats = &parts->figures.stats;
    char line[256];
    size_t peak = 0;
    file_each_line("/proc/thread-self/status", line, sizeof line, find_peak, &peak);
    if (parts->resident) {
        add_one(text, "resident_bytes", "The process's RSS.", parts->resident);
        add_one(text, "outside_malloc_bytes", "Resident memory that is not malloc's.",
                parts->outside);
    }
    if (peak)
        add_one(text, "peak_resident_bytes", "The greatest RSS so far.",
                max_size(peak, parts->resident));
    add_by_heap(text, "live_bytes", "Memory in blocks that the program holds.", stats->pool_live,
                stats->libc_live);
    add_by_heap(text, "idle_bytes", "Free memory that is still resident.", parts->pool_idle,
                parts->libc_idle);
    add_by_heap(text, "given_back_bytes_total", "Memory returned to the kernel.", stats->given_back,
                parts->figures.libc_given_back);
    add_one(text, "limit_bytes", "SGIPOOL_LIMIT, or 0 if there is none.", stats->limit);
    add_one(text, "oom_events_total", "Requests that found memory out.", stats->oom_events);
    add_one(text, "oom_failures_total", "Requests that failed for lack of memory.",
            stats->oom_failures);
    add_one(text, "last_update_timestamp_seconds", "When the process wrote these figures.",
            parts->unix_time);
}

static int replace(void *parts)
{
    return metrics_file_replace(&self, add_metrics, parts);
}

static int remove_own(void *nothing)
{
    (void)nothing;
    return metrics_file_remove(&self);
}

/* A child of vfork or of a bare clone runs no fork handler, and must leave its parent's file. */
static bool is_self(void)
{
    return self.pid == os_syscall(SYS_getpid);
}

void metrics_write(void)
{
    if (!is_self())
        return;
    struct rss_parts parts;
    rss_parts_read(&parts);
    int error = private_fds_run(replace, &parts);
    if (error && !complained)
        output_message("cannot write the metrics %s: %s", settings.metrics,
                       output_write_error(error));
    complained |= error != 0;
}

void metrics_remove(void)
{
    if (is_self() && self.has_written)
        private_fds_run(remove_own, NULL);
    self.pid = 0; /* other threads may go on allocating */
}
