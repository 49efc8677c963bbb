#include "base/output.h"

#include "base/descriptor.h"
#include "base/file.h"
#include "base/os.h"
#include "base/output_turn.h"
#include "base/private_fds.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

enum { READER_PATIENCE_SECONDS = 1 };

static char program[NAME_MAX + 1];
static const char *log_path;

static int stream = STDERR_FILENO;
static bool pinned;
static struct descriptor first_stream; /* has a number only while this process keeps a copy */
static struct {
    pid_t pid;
    int number;
} keeper; /* the process that made the copy */

static void note_stream(void)
{
    struct stat file = {0};
    os_syscall(SYS_fstat, stream, &file);
    first_stream = (struct descriptor){.device = file.st_dev, .inode = file.st_ino};
}

void output_start(void)
{
    if (*program)
        return;
    memcpy(program, program_invocation_short_name,
           strnlen(program_invocation_short_name, sizeof program - 1));
    note_stream();
}

const char *output_program(void)
{
    return *program ? program : program_invocation_short_name;
}

void output_use_log(const char *path)
{
    log_path = path;
}

void output_use_stdout(void)
{
    stream = STDOUT_FILENO;
    note_stream();
}

void output_pin(void)
{
    output_start();
    if (!pinned && !log_path && descriptor_is_same_file(&first_stream, stream) &&
        descriptor_copy(&first_stream, stream)) {
        keeper.pid = getpid();
        keeper.number = first_stream.number;
    }
    pinned = true;
}

static mode_t type_of(int fd)
{
    struct stat file = {0};
    os_syscall(SYS_fstat, fd, &file);
    return file.st_mode & S_IFMT;
}

/* A daemon that kept the copy would hold its starter's pipe or terminal open for ever. */
void output_after_fork_in_child(void)
{
    if (first_stream.number && type_of(first_stream.number) != S_IFREG)
        descriptor_close(&first_stream);
}

bool output_expand_path(const char *pattern, char *path, size_t size)
{
    size_t used = 0;
    for (const char *at = pattern; *at && used < size; at++) {
        if (strncmp(at, "%p", 2) == 0) {
            used += (size_t)snprintf(path + used, size - used, "%d", getpid());
            at++;
        } else {
            path[used++] = *at;
        }
    }
    path[min_size(used, size - 1)] = '\0';
    return used < size;
}

/* A reader that has once run out our patience is not waited for until it has made room. */
static bool has_room(int fd)
{
    static bool stalled;
    struct pollfd writable = {.fd = fd, .events = POLLOUT};
    struct timespec patience = {.tv_sec = stalled ? 0 : READER_PATIENCE_SECONDS};
    stalled = os_syscall(SYS_ppoll, &writable, 1, &patience, NULL) == 0;
    return !stalled;
}

struct delivery {
    const char *data;
    size_t size;
    char path[PATH_MAX];
};

/* A pipe that has room takes PIPE_BUF bytes without blocking, and keeps them together. */
static void write_to(int fd, const struct delivery *delivery)
{
    size_t most = type_of(fd) == S_IFREG ? SIZE_MAX : PIPE_BUF;
    for (const char *at = delivery->data, *end = at + delivery->size; at < end;) {
        size_t size = min_size((size_t)(end - at), most);
        const char *newline = at + size < end ? memrchr(at, '\n', size) : NULL;
        size = newline ? (size_t)(newline + 1 - at) : size;
        if (!has_room(fd) || !file_write(fd, at, size))
            return;
        at += size;
    }
}

static int append_to_log(void *data)
{
    struct delivery *delivery = data;
    if (!output_expand_path(log_path, delivery->path, sizeof delivery->path))
        return ENAMETOOLONG;
    int fd = file_open(delivery->path, O_WRONLY | O_CREAT | O_APPEND | O_NONBLOCK);
    if (fd < 0)
        return errno;
    write_to(fd, delivery);
    file_close(fd);
    return 0;
}

/* The keeper may have ended, and its pid be another's, so the file is checked before it is opened.
 */
static int write_to_keepers_copy(void *data)
{
    struct delivery *delivery = data;
    struct stat file = {0};
    snprintf(delivery->path, sizeof delivery->path, "/proc/%d/fd/%d", keeper.pid, keeper.number);
    if (os_syscall(SYS_newfstatat, AT_FDCWD, delivery->path, &file, 0) < 0 ||
        file.st_dev != first_stream.device || file.st_ino != first_stream.inode)
        return ENOENT;
    int fd = file_open(delivery->path, O_WRONLY | O_APPEND | O_NONBLOCK);
    if (fd < 0)
        return errno;
    write_to(fd, delivery);
    file_close(fd);
    return 0;
}

/* A daemon's log is open for appending, or is both stdout and stderr. Anything else on that
 * number may be data that got it by chance, or a client's connection. */
static bool stream_is_a_log(void)
{
    struct stat out = {0}, error = {0};
    os_syscall(SYS_fstat, STDOUT_FILENO, &out);
    os_syscall(SYS_fstat, STDERR_FILENO, &error);
    return os_syscall(SYS_fcntl, stream, F_GETFD) == 0 && type_of(stream) != S_IFSOCK &&
           (os_syscall(SYS_fcntl, stream, F_GETFL) & O_APPEND ||
            (out.st_dev == error.st_dev && out.st_ino == error.st_ino));
}

/* Service managers start a daemon on /dev/null, and it then opens its own log. */
static bool stream_replaces_null(void)
{
    struct stat null = {0};
    return type_of(stream) == S_IFREG && os_syscall(SYS_fcntl, stream, F_GETFL) & O_APPEND &&
           os_syscall(SYS_newfstatat, AT_FDCWD, "/dev/null", &null, 0) == 0 &&
           null.st_dev == first_stream.device && null.st_ino == first_stream.inode &&
           stream_is_a_log();
}

static void deliver(const char *data, size_t size)
{
    struct delivery delivery = {.data = data, .size = size};
    if (log_path && private_fds_run(append_to_log, &delivery) == 0)
        return;
    bool unchanged = !pinned || descriptor_is_same_file(&first_stream, stream);
    int fd = unchanged || stream_replaces_null() ? stream : descriptor_number(&first_stream);
    if (fd >= 0)
        write_to(fd, &delivery);
    else if ((!keeper.pid || private_fds_run(write_to_keepers_copy, &delivery) != 0) &&
             stream_is_a_log())
        write_to(stream, &delivery);
}

struct text output_text(char *buffer, size_t size)
{
    return (struct text){.deliver = deliver, .buffer = buffer, .size = size};
}

bool output_ends_with_each_flush(void)
{
    struct stat file = {0};
    return log_path && os_syscall(SYS_newfstatat, AT_FDCWD, log_path, &file, 0) == 0 &&
           S_ISFIFO(file.st_mode);
}

void output_let_stdout_finish(void)
{
    if (stream == STDOUT_FILENO && ftrylockfile(stdout) == 0) {
        fflush_unlocked(stdout);
        funlockfile(stdout);
    }
}

const char *output_write_error(int error)
{
    switch (error) {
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

struct message {
    const char *format;
    va_list arguments;
};

static NOINLINE void write_message(void *data)
{
    struct message *message = data;
    char buffer[1024];
    struct text text = output_text(buffer, sizeof buffer);
    text_add(&text, "sgipool: ");
    text_add_list(&text, message->format, message->arguments);
    text_end_line(&text);
    text_flush(&text);
}

void output_message(const char *format, ...)
{
    int saved = errno;
    struct message message = {.format = format};
    va_start(message.arguments, format);
    if (!output_turn_run(write_message, &message))
        write_message(&message);
    va_end(message.arguments);
    errno = saved;
}
