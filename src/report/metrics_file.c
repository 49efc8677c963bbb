#include "report/metrics_file.h"

#include "base/file.h"
#include "base/os.h"
#include "base/output.h"
#include "base/settings.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

#define SIGNATURE "# written by sgipool for "
#define EXTENSION ".prom"

/* app.prom, app.PID.prom and app.PID.NAMESPACE.prom */
enum { AS_GIVEN, WITH_PID, WITH_NAMESPACE };
/* Whether a process of another container is alive shows only in the age of its file. */
enum { ABANDONED_SECONDS = 3600, ABANDONED_INTERVALS = 4 };
enum { PATH_SIZE = PATH_MAX + 64 };

enum author { NOT_SGIPOOL, SELF, ENDED, RUNNING, OTHER_CONTAINER };

void metrics_file_identify(struct writer *self)
{
    struct stat space = {.st_ino = self->pid_namespace};
    os_syscall(SYS_newfstatat, AT_FDCWD, "/proc/self/ns/pid", &space, 0);
    *self = (struct writer){.pid = (int)os_syscall(SYS_getpid), .pid_namespace = space.st_ino};
}

static size_t length_before_extension(const char *path)
{
    size_t length = strlen(path), stem = excess(length, strlen(EXTENSION));
    return strcmp(path + stem, EXTENSION) == 0 ? stem : length;
}

static void make_path(const struct writer *self, unsigned name, char path[PATH_SIZE])
{
    output_expand_path(settings.metrics, path, PATH_MAX);
    size_t stem = length_before_extension(path);
    const char *extension = path[stem] ? EXTENSION : "";
    if (name == WITH_PID)
        snprintf(path + stem, PATH_SIZE - stem, ".%d%s", self->pid, extension);
    if (name == WITH_NAMESPACE)
        snprintf(path + stem, PATH_SIZE - stem, ".%d.%" PRIu64 "%s", self->pid, self->pid_namespace,
                 extension);
}

static enum author author_of(const struct writer *self, const char *path)
{
    char line[128] = "", *at = line + strlen(SIGNATURE);
    int fd = file_open(path, O_RDONLY | O_NONBLOCK | O_NOFOLLOW);
    if (fd < 0)
        return NOT_SGIPOOL;
    file_read(fd, line, sizeof line - 1);
    file_close(fd);
    if (strncmp(line, SIGNATURE, strlen(SIGNATURE)) != 0)
        return NOT_SGIPOOL;
    long pid = strtol(at, &at, 10);
    if (strtoull(at, NULL, 10) != self->pid_namespace)
        return OTHER_CONTAINER;
    if (pid == self->pid)
        return SELF;
    return os_syscall(SYS_kill, pid, 0) == -ESRCH ? ENDED : RUNNING;
}

static void remove_file(const char *path)
{
    os_syscall(SYS_unlinkat, AT_FDCWD, path, 0);
}

static int rename_file(const char *from, const char *to, unsigned flags)
{
    return (int)-os_syscall(SYS_renameat2, AT_FDCWD, from, AT_FDCWD, to, flags);
}

/* A file from another container is taken for a predecessor's, which a restart leaves behind. If its
 * writer is alive after all, it finds its file replaced, and moves to the next name. */
static int publish(struct writer *self, const char *draft, char path[PATH_SIZE])
{
    for (;; self->name++, self->has_written = false) {
        make_path(self, self->name, path);
        if (rename_file(draft, path, RENAME_NOREPLACE) == 0)
            return 0;
        enum author author = author_of(self, path);
        bool is_taken = author == RUNNING || (author == OTHER_CONTAINER && self->has_written);
        if (self->name == WITH_NAMESPACE || !is_taken) {
            int error = rename_file(draft, path, 0);
            /* A folder with the sticky bit protects another user's file. */
            if (self->name == WITH_NAMESPACE || error != EPERM)
                return error;
        }
    }
}

static bool is_abandoned(const char *path, time_t now)
{
    struct stat file = {0};
    uint64_t bound = max_size(ABANDONED_SECONDS, ABANDONED_INTERVALS * settings.interval / 1000);
    return os_syscall(SYS_newfstatat, AT_FDCWD, path, &file, 0) == 0 &&
           now - file.st_mtime > (time_t)bound;
}

/* Whether another process with the same setting could have made this name, so that a copy that
 * somebody has put by stays. */
static bool is_sibling(const char *name)
{
    static const char numbers[] = "0123456789.";
    const char *pattern = basename(settings.metrics);
    for (const char *end = pattern + length_before_extension(pattern); pattern < end;) {
        if (strncmp(pattern, "%p", 2) == 0) {
            pattern += 2;
            name += strspn(name, "0123456789");
        } else if (*pattern++ != *name++) {
            return false;
        }
    }
    name += strspn(name, numbers);
    return !*name || strcmp(name, &EXTENSION[1]) == 0 || strcmp(name, "tmp") == 0;
}

struct sweep {
    const struct writer *self;
    const char *own;
    time_t now;
};

static void remove_if_left(const char *name, void *context)
{
    const struct sweep *sweep = context;
    const char *own_name = basename(sweep->own);
    if (!is_sibling(name) || strcmp(name, own_name) == 0)
        return;
    char path[PATH_SIZE + NAME_MAX];
    snprintf(path, sizeof path, "%.*s%s", (int)(own_name - sweep->own), sweep->own, name);
    enum author author = author_of(sweep->self, path);
    if (author == ENDED || author == SELF ||
        (author == OTHER_CONTAINER && is_abandoned(path, sweep->now)))
        remove_file(path);
}

static void sweep(const struct writer *self, const char *own, time_t now)
{
    char folder[PATH_SIZE];
    snprintf(folder, sizeof folder, "%.*s", (int)(basename(own) - own), own);
    file_each_name(folder, remove_if_left, &(struct sweep){self, own, now});
}

int metrics_file_replace(struct writer *self, void (*fill)(struct text *text, const void *data),
                         const void *data)
{
    char draft[PATH_SIZE], path[PATH_SIZE], buffer[8 * KIB];
    make_path(self, WITH_NAMESPACE, draft);
    memcpy(draft + length_before_extension(draft), ".tmp", sizeof ".tmp");
    remove_file(draft);
    int fd = file_open(draft, O_WRONLY | O_CREAT | O_EXCL);
    if (fd < 0)
        return errno;
    struct text text = {.fd = fd, .buffer = buffer, .size = sizeof buffer};
    text_line(&text, SIGNATURE "%d %" PRIu64, self->pid, self->pid_namespace);
    fill(&text, data);
    text_flush(&text);
    os_syscall(SYS_fchmod, fd, 0644); /* the exporter is another user, whatever our umask */
    struct stat written = {0};
    os_syscall(SYS_fstat, fd, &written);
    file_close(fd);
    int error = text.error ?: publish(self, draft, path);
    if (error) {
        remove_file(draft);
        return error;
    }
    self->has_written = true;
    sweep(self, path, written.st_mtime);
    return 0;
}

int metrics_file_remove(const struct writer *self)
{
    char path[PATH_SIZE];
    make_path(self, self->name, path);
    errno = 0;
    if (author_of(self, path) == SELF)
        remove_file(path);
    return errno;
}
