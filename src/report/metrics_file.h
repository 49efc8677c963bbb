/* Which file holds a process's metrics. Every process that inherits SGIPOOL_METRICS names the same
 * path, so each file's first line says who wrote it. Those who find the path in use put their pid
 * in the name, and everyone removes the files of writers that were killed. */
#pragma once

#include "base/text.h"

struct writer {
    int pid;
    uint64_t pid_namespace; /* containers that share a folder repeat each other's pids */
    unsigned name;          /* which of the possible names is in use */
    bool has_written;       /* under that name */
};

void metrics_file_identify(struct writer *self);

/* These return 0 or an errno. Readers see the old file or the whole new one. */
int metrics_file_replace(struct writer *self, void (*fill)(struct text *text, const void *data),
                         const void *data);
int metrics_file_remove(const struct writer *self);
