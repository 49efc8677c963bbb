#include "base/output.h"

#include "base/file.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

/* The copy of stderr lies this far below the limit, on a number that no script is likely to pick:
 * bash takes a close-on-exec descriptor for its own, and undoes a redirection of it. */
enum { COPY_BELOW_LIMIT = 7, USUAL_LIMIT = 1024 };

void (*output_fault_hook)(void);

static const char *log_path;
static bool pinned;
static struct stat first_stderr;
static int stderr_copy = -1;

void output_use_log(const char *path)
{
    log_path = path;
}

void output_pin_stderr(void)
{
    pinned = true;
    int lowest = (int)min_size((size_t)getdtablesize(), USUAL_LIMIT) - COPY_BELOW_LIMIT;
    if (fstat(STDERR_FILENO, &first_stderr) == 0 && !log_path)
        stderr_copy = fcntl(STDERR_FILENO, F_DUPFD_CLOEXEC, lowest);
}

static bool is_first_stderr(int fd)
{
    struct stat now;
    return fstat(fd, &now) == 0 && now.st_dev == first_stderr.st_dev &&
           now.st_ino == first_stderr.st_ino;
}

/* A daemon that kept the copy would hold its starter's pipe open for ever. */
void output_after_fork_in_child(void)
{
    if (stderr_copy >= 0 && is_first_stderr(stderr_copy))
        file_close(stderr_copy);
    stderr_copy = -1;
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

/* Always a descriptor of our own, or 2, or -1 if every candidate now belongs to the program. */
static int open_destination(char *scratch, size_t size)
{
    int log = log_path && output_expand_path(log_path, scratch, size)
                  ? file_open(scratch, O_WRONLY | O_CREAT | O_APPEND)
                  : -1;
    if (log == STDERR_FILENO) {
        log = fcntl(STDERR_FILENO, F_DUPFD_CLOEXEC, STDERR_FILENO + 1);
        file_close(STDERR_FILENO);
    }
    if (log >= 0)
        return log;
    if (!pinned || is_first_stderr(STDERR_FILENO))
        return STDERR_FILENO;
    return is_first_stderr(stderr_copy) ? fcntl(stderr_copy, F_DUPFD_CLOEXEC, STDERR_FILENO + 1)
                                        : -1;
}

struct text output_open(char *buffer, size_t size)
{
    return (struct text){.fd = open_destination(buffer, size), .buffer = buffer, .size = size};
}

void output_close(struct text *text)
{
    text_flush(text);
    if (text->fd >= 0 && text->fd != STDERR_FILENO)
        file_close(text->fd);
}

void output_message(const char *format, ...)
{
    int saved = errno;
    char buffer[1024];
    struct text text = output_open(buffer, sizeof buffer);
    va_list arguments;
    va_start(arguments, format);
    text_add(&text, "sgipool: ");
    text_add_list(&text, format, arguments);
    va_end(arguments);
    text_end_line(&text);
    output_close(&text);
    errno = saved;
}

void output_fault(const char *fault, const void *address)
{
    output_message("%s at %p in %s (pid %d)", fault, address, program_invocation_short_name,
                   getpid());
    if (output_fault_hook)
        output_fault_hook();
    abort();
}
