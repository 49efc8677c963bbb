#include "base/descriptor.h"

#include "base/os.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <unistd.h>

/* Numbers are taken downwards from a little below the limit, where no script is likely to pick
 * one: bash takes a close-on-exec descriptor for its own, and undoes a redirection of it. A
 * greater limit is not followed, since the kernel's table would grow to match. */
enum { FIRST_BELOW_LIMIT = 7, USUAL_LIMIT = 1024 };

/* -1 if there is none. The lower half of the numbers is left to the program. */
static int free_high_number(void)
{
    struct rlimit files = {0};
    os_syscall(SYS_prlimit64, 0, RLIMIT_NOFILE, NULL, &files);
    int limit = (int)min_size(files.rlim_cur, USUAL_LIMIT);
    for (int number = limit - FIRST_BELOW_LIMIT; number >= limit / 2 && number > STDERR_FILENO;
         number--)
        if (os_syscall(SYS_fcntl, number, F_GETFD) == -EBADF)
            return number;
    return -1;
}

bool descriptor_copy(struct descriptor *kept, int fd)
{
    descriptor_close(kept);
    struct stat file = {0};
    if (os_syscall(SYS_fstat, fd, &file) < 0)
        return false;
    long number = os_syscall(SYS_fcntl, fd, F_DUPFD_CLOEXEC, free_high_number());
    *kept = (struct descriptor){number > 0 ? (int)number : 0, file.st_dev, file.st_ino};
    return number > 0;
}

/* An open that fails takes a number for a moment too, so a hopeless one is not tried. */
bool descriptor_open(struct descriptor *kept, const char *path, int flags)
{
    descriptor_close(kept);
    if (free_high_number() < 0 ||
        (!(flags & O_CREAT) && os_syscall(SYS_faccessat, AT_FDCWD, path, F_OK) < 0))
        return false;
    long fd = os_syscall(SYS_openat, AT_FDCWD, path, flags | O_CLOEXEC | O_NOCTTY, 0666);
    if (fd < 0)
        return false;
    bool copied = descriptor_copy(kept, (int)fd);
    os_syscall(SYS_close, fd);
    return copied;
}

bool descriptor_is_same_file(const struct descriptor *kept, int fd)
{
    struct stat file = {0};
    return (kept->device || kept->inode) && os_syscall(SYS_fstat, fd, &file) == 0 &&
           file.st_dev == kept->device && file.st_ino == kept->inode;
}

int descriptor_number(const struct descriptor *kept)
{
    return kept->number && descriptor_is_same_file(kept, kept->number) ? kept->number : -1;
}

bool descriptor_read(const struct descriptor *kept, char *string, size_t size)
{
    int number = descriptor_number(kept);
    long got = number < 0 ? 0 : os_syscall(SYS_pread64, number, string, size - 1, 0);
    string[got > 0 ? got : 0] = '\0';
    return got > 0;
}

/* The program's dup2 of the same file onto our number shows by the flag that it clears. */
void descriptor_close(struct descriptor *kept)
{
    if (descriptor_number(kept) >= 0 && os_syscall(SYS_fcntl, kept->number, F_GETFD) == FD_CLOEXEC)
        os_syscall(SYS_close, kept->number);
    kept->number = 0;
}
