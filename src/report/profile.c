#include "report/profile.h"

#include "base/file.h"
#include "base/output.h"
#include "base/settings.h"
#include "report/pprof.h"
#include "stacks/mappings.h"
#include "stacks/sampler.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

static void sum_row(const struct sample_row *row, void *context)
{
    struct sample_row *sum = context;
    sum->live_count += row->live_count;
    sum->live_bytes += row->live_bytes;
    sum->total_count += PEEK(row->total_count);
    sum->total_bytes += PEEK(row->total_bytes);
}

/* A row caught between its two updates must not show bytes without a count. */
static void add_counts(struct text *text, const struct sample_row *row)
{
    size_t total = PEEK(row->total_count);
    text_add(text, "%zu: %zu [%zu: %zu] @", row->live_count, row->live_bytes, total,
             total ? PEEK(row->total_bytes) : 0);
}

/* jeprof and google-pprof step back from a return address into its call, but not from the first.
 * Go's pprof steps back from all, and stays inside the call, which has two bytes at least. */
static void add_row(const struct sample_row *row, void *text)
{
    add_counts(text, row);
    for (size_t i = 0; i < row->stack->depth; i++)
        text_add(text, " 0x%zx", mappings_resolve(row->stack->addresses[i]) - (i == 0));
    text_end_line(text);
}

static void add_unloaded(const struct mapping *mapping, void *text)
{
    text_line(text, "%zx-%zx r-xp %08zx 00:00 0 %s%s", mapping->start, mapping->end,
              (size_t)mapping->offset, mapping->path, mapping->is_stale ? " (deleted)" : "");
}

static bool write_text(int fd, char *buffer, size_t size)
{
    struct text text = {.fd = fd, .buffer = buffer, .size = size};
    struct sample_row sum = {0};
    sampler_each_row(sum_row, &sum);
    text_add(&text, "heap profile: ");
    add_counts(&text, &sum);
    text_line(&text, " heap_v2/%zu", max_size(PEEK(sampler.rate), 1));
    sampler_each_row(add_row, &text);
    text_end_line(&text);
    text_line(&text, "MAPPED_LIBRARIES:");
    text_flush(&text);
    int maps = file_open(mappings_file(), O_RDONLY);
    while ((text.used = file_read(maps, buffer, size)))
        text_flush(&text);
    if (maps >= 0)
        file_close(maps);
    mappings_each_unloaded(add_unloaded, &text);
    text_flush(&text);
    errno = text.error;
    return !text.error;
}

static bool wants_pprof(void)
{
    const char *dot = strrchr(settings.profile, '.');
    return dot && strcmp(dot, ".pprof") == 0;
}

struct numbering {
    const char *stem;
    unsigned highest;
};

static void note_number(const char *name, void *context)
{
    struct numbering *numbering = context;
    size_t length = strlen(numbering->stem);
    if (strncmp(name, numbering->stem, length) == 0)
        numbering->highest =
            max_size(numbering->highest, (unsigned)strtoul(name + length, NULL, 10));
}

/* The greatest N among the files whose paths start with this one and then N. */
static unsigned highest_number(const char *path)
{
    struct numbering numbering = {basename(path), 0};
    char folder[PATH_MAX];
    snprintf(folder, sizeof folder, "%.*s", (int)(numbering.stem - path), path);
    file_each_name(folder, note_number, &numbering);
    return numbering.highest;
}

/* exec keeps the pid and containers repeat it, so a process continues after the files it finds. */
static int create(char *path, size_t size)
{
    static pid_t numbered_pid;
    static unsigned last_number;
    pid_t pid = getpid();
    size_t length = strlen(path);
    snprintf(path + length, size - length, "%s.%d.", path[length - 1] == '/' ? "sgipool" : "", pid);
    length = strlen(path);
    if (numbered_pid != pid)
        last_number = highest_number(path);
    numbered_pid = pid;
    for (unsigned number = last_number + 1;; number++) {
        snprintf(path + length, size - length, "%u.%s", number, wants_pprof() ? "pprof" : "heap");
        int fd = file_open(path, O_WRONLY | O_CREAT | O_EXCL);
        if (fd >= 0)
            last_number = number;
        if (fd >= 0 || errno != EEXIST)
            return fd;
    }
}

void profile_prepare(void)
{
    if (settings.profile && wants_pprof())
        pprof_prepare();
}

bool profile_write(char *path, size_t path_size, char *buffer, size_t size)
{
    output_expand_path(settings.profile, path, path_size);
    int fd = create(path, path_size);
    if (fd < 0)
        return false;
    mappings_survey();
    bool whole = wants_pprof() ? pprof_write(fd, buffer, size) : write_text(fd, buffer, size);
    file_close(fd);
    return whole;
}
