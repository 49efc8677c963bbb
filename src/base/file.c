#include "base/file.h"

#include "base/syscall.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

static long with_errno(long result)
{
    if (result >= 0)
        return result;
    errno = (int)-result;
    return -1;
}

#define CALL(...) TEMP_FAILURE_RETRY(with_errno(os_syscall(__VA_ARGS__)))

int file_open(const char *path, int flags)
{
    return (int)with_errno(
        os_syscall(SYS_openat, AT_FDCWD, path, flags | O_CLOEXEC | O_NOCTTY, 0666));
}

void file_close(int fd)
{
    os_syscall(SYS_close, fd);
}

static bool write_all(int fd, const void *data, size_t size)
{
    for (size_t done = 0; done < size;) {
        long written = CALL(SYS_write, fd, (char *)data + done, size - done);
        if (written <= 0)
            return false;
        done += (size_t)written;
    }
    return true;
}

/* A reader that has gone must not kill the program, so our SIGPIPE is held back and dropped. */
bool file_write(int fd, const void *data, size_t size)
{
    sigset_t broken_pipe, before;
    sigemptyset(&broken_pipe);
    sigaddset(&broken_pipe, SIGPIPE);
    pthread_sigmask(SIG_BLOCK, &broken_pipe, &before);
    bool whole = write_all(fd, data, size);
    if (!whole && errno == EPIPE)
        os_syscall(SYS_rt_sigtimedwait, &broken_pipe, NULL, &(struct timespec){0}, _NSIG / 8);
    pthread_sigmask(SIG_SETMASK, &before, NULL);
    return whole;
}

bool file_read_at(int fd, void *data, size_t size, uint64_t offset)
{
    return CALL(SYS_pread64, fd, data, size, offset) == (long)size;
}

size_t file_read(int fd, void *data, size_t size)
{
    long got = CALL(SYS_read, fd, data, size);
    return got > 0 ? (size_t)got : 0;
}

/* An open that fails takes a number for a moment too, so a hopeless one is not tried. */
bool file_read_string(const char *path, char *string, size_t size)
{
    int saved = errno;
    int fd = os_syscall(SYS_faccessat, AT_FDCWD, path, R_OK) < 0 ? -1 : file_open(path, O_RDONLY);
    if (fd >= 0) {
        string[file_read(fd, string, size - 1)] = '\0';
        file_close(fd);
    }
    errno = saved;
    return fd >= 0;
}

bool file_read_kept(struct descriptor *kept, const char *path, char *string, size_t size)
{
    if (kept && (descriptor_read(kept, string, size) ||
                 (descriptor_open(kept, path, O_RDONLY) && descriptor_read(kept, string, size))))
        return true;
    return file_read_string(path, string, size);
}

void file_each_line(const char *path, char *buffer, size_t size,
                    void (*visit)(char *line, void *context), void *context)
{
    int fd = file_open(path, O_RDONLY);
    if (fd < 0)
        return;
    bool too_long = false;
    for (size_t held = 0, got; (got = file_read(fd, buffer + held, size - held));) {
        char *line = buffer, *end = buffer + held + got;
        for (char *newline; (newline = memchr(line, '\n', (size_t)(end - line)));
             line = newline + 1) {
            *newline = '\0';
            if (!too_long)
                visit(line, context);
            too_long = false;
        }
        held = (size_t)(end - line);
        if (held == size) {
            too_long = true;
            held = 0;
        }
        memmove(buffer, line, held);
    }
    file_close(fd);
}

static void each_name_in(int folder, void (*visit)(const char *name, void *context), void *context)
{
    _Alignas(struct dirent64) char entries[4 * KIB];
    for (long size; (size = os_syscall(SYS_getdents64, folder, entries, sizeof entries)) > 0;)
        for (const char *at = entries; at < entries + size;) {
            const struct dirent64 *entry = (const void *)at; // NOLINT(clang-analyzer-*)
            at += entry->d_reclen;
            visit(entry->d_name, context);
        }
}

void file_each_name(const char *folder, void (*visit)(const char *name, void *context),
                    void *context)
{
    int fd = file_open(folder, O_RDONLY | O_DIRECTORY);
    if (fd < 0)
        return;
    each_name_in(fd, visit, context);
    file_close(fd);
}

struct spared {
    int one, other, folder;
};

static void close_unless_spared(int fd, const struct spared *spared)
{
    if (fd != spared->one && fd != spared->other && fd != spared->folder)
        file_close(fd);
}

static void close_by_name(const char *name, void *spared)
{
    if (*name != '.')
        close_unless_spared((int)strtol(name, NULL, 10), spared);
}

/* Not close_range, for which older sandboxes kill. The first few go unlisted, so that there is room
 * even without /proc. */
void file_close_all_but(int one, int other)
{
    enum { UNLISTED = 16 };
    struct spared spared = {one, other, -1};
    for (int fd = 0; fd < UNLISTED; fd++)
        close_unless_spared(fd, &spared);
    spared.folder = file_open("/proc/thread-self/fd", O_RDONLY | O_DIRECTORY);
    if (spared.folder < 0)
        return;
    each_name_in(spared.folder, close_by_name, &spared);
    file_close(spared.folder);
}
