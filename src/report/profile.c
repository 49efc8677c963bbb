#include "report/profile.h"

#include "base/file.h"
#include "base/output.h"
#include "base/settings.h"
#include "report/sampler.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

static void sum_row(const struct sample_row *row, void *context)
{
    struct sample_row *sum = context;
    sum->live_count += PEEK(row->live_count);
    sum->live_bytes += PEEK(row->live_bytes);
    sum->total_count += PEEK(row->total_count);
    sum->total_bytes += PEEK(row->total_bytes);
}

/* A row caught between its two updates must not show bytes without a count. */
static void add_counts(struct text *text, const struct sample_row *row)
{
    size_t live = PEEK(row->live_count), total = PEEK(row->total_count);
    text_add(text, "%zu: %zu [%zu: %zu] @", live, live ? PEEK(row->live_bytes) : 0, total,
             total ? PEEK(row->total_bytes) : 0);
}

static void add_row(const struct sample_row *row, void *text)
{
    add_counts(text, row);
    for (size_t i = 0; i < row->stack->depth; i++)
        text_add(text, " 0x%zx", row->stack->addresses[i]);
    text_end_line(text);
}

/* exec keeps the pid and containers repeat it, so a name is never reused. */
static int create(char *path, size_t size)
{
    output_expand_path(settings.profile, path, size);
    size_t length = strlen(path);
    const char *stem = path[length - 1] == '/' ? "sgipool" : "";
    /* Numbers only rise, although the interval removes old files. */
    static pid_t numbered_by;
    static unsigned last;
    unsigned first = numbered_by == getpid() ? last + 1 : 1;
    for (unsigned number = first;; number++) {
        snprintf(path + length, size - length, "%s.%d.%u.heap", stem, getpid(), number);
        int fd = file_open(path, O_WRONLY | O_CREAT | O_EXCL);
        if (fd >= 0) {
            numbered_by = getpid();
            last = number;
        }
        if (fd >= 0 || errno != EEXIST)
            return fd;
    }
}

bool profile_write(char *path, size_t path_size, char *buffer, size_t size)
{
    struct text text = {.fd = create(path, path_size), .buffer = buffer, .size = size};
    if (text.fd < 0)
        return false;
    struct sample_row sum = {0};
    sampler_each_row(sum_row, &sum);
    text_add(&text, "heap profile: ");
    add_counts(&text, &sum);
    text_line(&text, " heap_v2/%zu", max_size(settings.sample, 1));
    sampler_each_row(add_row, &text);
    text_end_line(&text);
    text_line(&text, "MAPPED_LIBRARIES:");
    text_flush(&text);
    bool whole = true;
    int maps = file_open("/proc/self/maps", O_RDONLY);
    for (size_t got; whole && (got = file_read(maps, buffer, size));)
        whole = file_write(text.fd, buffer, got);
    if (maps >= 0)
        file_close(maps);
    file_close(text.fd);
    return whole;
}
