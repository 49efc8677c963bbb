/* Usage: sgipool-measure FD [NAME=VALUE]... -- COMMAND...
 * Runs a command, and writes its seconds, CPU seconds, peak KiB and wait status to descriptor FD.
 * A child's peak starts at its parent's size, so the parent has to be this small. */
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>
#include <sys/time.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

static double now(void)
{
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return (double)time.tv_sec + (double)time.tv_nsec / 1e9;
}

int main(int argc, char **argv)
{
    int next = 2;
    while (next < argc && strcmp(argv[next], "--") != 0)
        putenv(argv[next++]);
    if (++next >= argc) {
        fputs("usage: sgipool-measure FD [NAME=VALUE]... -- COMMAND...\n", stderr);
        return 2;
    }
    int fd = (int)strtol(argv[1], NULL, 10), status;
    fcntl(fd, F_SETFD, FD_CLOEXEC);
    double start = now();
    pid_t child = fork();
    if (child == 0) {
        execvp(argv[next], argv + next);
        perror(argv[next]);
        _exit(127);
    }
    struct rusage usage;
    if (child < 0 || wait4(child, &status, 0, &usage) < 0) {
        perror("sgipool-measure");
        return 2;
    }
    double seconds = now() - start;
    struct timeval cpu;
    timeradd(&usage.ru_utime, &usage.ru_stime, &cpu);
    return dprintf(fd, "%.9f %ld.%06ld %ld %d\n", seconds, (long)cpu.tv_sec, (long)cpu.tv_usec,
                   usage.ru_maxrss, status) < 0;
}
