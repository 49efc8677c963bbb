#include "target.h"

#include <dirent.h>
#include <err.h>
#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

struct status {
    char state; /* 0 if the thread has gone */
    long inner_pid, filters;
};

static FILE *open_stream(int folder, const char *name)
{
    int fd = openat(folder, name, O_RDONLY);
    return fd < 0 ? NULL : fdopen(fd, "r");
}

/* Before Linux 5.9 filters are not counted, and only the mode shows that there is one. */
static struct status read_status(int folder, const char *name)
{
    struct status status = {0};
    FILE *file = open_stream(folder, name);
    if (!file)
        return status;
    char *line = NULL;
    for (size_t size = 0; getline(&line, &size, file) > 0;) {
        const char *value = strrchr(line, '\t') ?: " ";
        line[strcspn(line, ":")] = '\0';
        if (strcmp(line, "State") == 0)
            status.state = value[1];
        else if (strcmp(line, "Tgid") == 0 || strcmp(line, "NStgid") == 0)
            status.inner_pid = strtol(value, NULL, 10);
        else if (strcmp(line, "Seccomp") == 0)
            status.filters = value[1] != '0';
        else if (strcmp(line, "Seccomp_filters") == 0 && status.filters)
            status.filters = strtol(value, NULL, 10) ?: 1;
    }
    free(line);
    fclose(file);
    return status;
}

static _Noreturn void give_up(int pid)
{
    if (errno == EACCES || errno == EPERM)
        errx(1,
             "no permission to inspect process %d: that takes a debugger's rights. Use sudo, or in "
             "a container add the capability SYS_PTRACE",
             pid);
    if (errno == ENOENT || errno == ESRCH)
        errx(1,
             "there is no process %d. Give the pid that ps shows here: outside a container it is "
             "not the one inside",
             pid);
    err(1, "cannot inspect process %d", pid);
}

static void note_thread(struct target *target, int folder)
{
    struct status status = read_status(folder, "status");
    if (status.filters > target->filters)
        target->filters = status.filters;
    if (target->thread < 0 && !strchr("ZX", status.state)) {
        target->thread = folder;
        target->inner_pid = status.inner_pid;
    } else if (folder >= 0) {
        close(folder);
    }
}

struct target target_open(int pid)
{
    char path[32];
    snprintf(path, sizeof path, "/proc/%d/task", pid);
    DIR *threads = opendir(path);
    if (!threads)
        give_up(pid);
    struct target target = {.pid = pid, .thread = -1};
    for (const struct dirent *entry; (entry = readdir(threads));)
        if (entry->d_name[0] != '.')
            note_thread(&target, openat(dirfd(threads), entry->d_name, O_RDONLY | O_DIRECTORY));
    closedir(threads);
    if (target.thread < 0)
        errx(1, "process %d has ended: give the pid of one that is running", pid);
    if ((target.memory = openat(target.thread, "mem", O_RDWR)) < 0 && errno != ESRCH)
        give_up(pid); /* ESRCH is for the kernel's own threads, which then show no library */
    return target;
}

FILE *target_open_maps(const struct target *target)
{
    FILE *maps = open_stream(target->thread, "maps");
    if (!maps)
        give_up(target->pid);
    return maps;
}

/* Each mount of /proc has files of its own, but a namespace is one file for all, and the kernel
 * drops a lock on it when we die. It cannot be opened for writing, so the lock is a shared one,
 * and we then look for another holder. */
void target_claim(const struct target *target)
{
    struct flock ours = {.l_type = F_RDLCK, .l_start = target->inner_pid, .l_len = 1};
    struct flock other = ours;
    other.l_type = F_WRLCK;
    int fd = openat(target->thread, "ns/pid", O_RDONLY);
    if (fd < 0 || fcntl(fd, F_OFD_SETLK, &ours) != 0 || fcntl(fd, F_OFD_GETLK, &other) != 0)
        give_up(target->pid);
    if (other.l_type != F_UNLCK)
        errx(1, "another sgipool-inspect is at work on process %d: wait for it, or end it",
             target->pid);
}

/* Nothing tells what a filter kills for. A container's has to let any program run, and so does one
 * under which this tool runs; any further one may have been cut to fit the program. */
bool target_is_sandboxed(const struct target *target)
{
    struct stat theirs = {0}, ours = {0};
    fstatat(target->thread, "ns/pid", &theirs, 0);
    stat("/proc/self/ns/pid", &ours);
    bool is_in_container = theirs.st_ino != ours.st_ino;
    return target->filters > read_status(AT_FDCWD, "/proc/self/status").filters + is_in_container;
}

bool target_is_stopped(const struct target *target)
{
    char state = read_status(target->thread, "status").state;
    return state == 'T' || state == 't';
}

bool target_read(const struct target *target, uintptr_t address, void *data, size_t size)
{
    return pread(target->memory, data, size, (off_t)address) == (ssize_t)size;
}

bool target_write(const struct target *target, uintptr_t address, const void *data, size_t size)
{
    return pwrite(target->memory, data, size, (off_t)address) == (ssize_t)size;
}
