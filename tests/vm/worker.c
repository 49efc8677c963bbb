/* The processes of a container. Each prints how many bytes it got, and keeps them until killed. */
#include "check.h"

#include <signal.h>
#include <sys/prctl.h>

static void *chain;

static void hold(size_t bytes)
{
    printf("%zu\n", bytes);
    CHECK(fflush(stdout) == 0);
    for (;;)
        pause();
}

/* Starts once there is no file named "hold-on". Argument: SIZE */
SCENARIO(leak)
{
    while (access("hold-on", F_OK) == 0)
        usleep(100000);
    hold(fill(&chain, number_argument(0), SIZE_MAX));
}

SCENARIO(leak_and_fork)
{
    size_t filled = fill(&chain, 1000, 40 * MIB);
    for (int child = 0; child < 3; child++)
        if (fork() == 0) {
            prctl(PR_SET_PDEATHSIG, SIGTERM);
            filled = 0;
            break;
        }
    hold(filled + fill(&chain, 1000, SIZE_MAX));
}

/* Arguments: FILE VALUE */
SCENARIO(resize_and_leak)
{
    size_t filled = fill(&chain, 1000, 50 * MIB);
    CHECK(dprintf(open(arguments[0], O_WRONLY), "%s", arguments[1]) > 0);
    hold(filled + fill(&chain, 1000, SIZE_MAX));
}

/* As a daemon starts. */
SCENARIO(shut_in_and_leak)
{
    CHECK(chroot(".") == 0);
    hold(fill(&chain, 1000, SIZE_MAX));
}

/* Takes this many MiB, and ends. */
SCENARIO(fit)
{
    fill_and_drain(1000, number_argument(0) * MIB);
}

/* Holds this many MiB, and on SIGUSR1 frees and takes a fifth of them again. */
SCENARIO(serve)
{
    size_t bytes = number_argument(0) * MIB;
    sigset_t wanted;
    sigemptyset(&wanted);
    sigaddset(&wanted, SIGUSR1);
    sigprocmask(SIG_BLOCK, &wanted, NULL);
    size_t filled = fill(&chain, 1000, bytes / 5 * 4);
    void *volatile buffer = memset(malloc(bytes / 5), 1, bytes / 5);
    dprintf(STDOUT_FILENO, "%zu\n", filled + bytes / 5);
    CHECK(sigwaitinfo(&wanted, NULL) == SIGUSR1);
    free(buffer);
    hold(fill(&chain, 1000, bytes / 5));
}

/* A master that has loaded its program. One worker leaks, and then another needs this many MiB. */
SCENARIO(preload_and_fork)
{
    int failed[2];
    char byte = 0;
    CHECK(fill(&chain, 1000, 100 * MIB) >= 100 * MIB && pipe(failed) == 0);
    for (int leaks = 1; leaks >= 0; leaks--) {
        if (fork() == 0) {
            prctl(PR_SET_PDEATHSIG, SIGTERM);
            size_t filled = fill(&chain, 1000, leaks ? SIZE_MAX : number_argument(0) * MIB);
            dprintf(STDOUT_FILENO, "%zu\n", filled);
            CHECK(write(failed[1], &byte, 1) == 1);
            pause();
        }
        CHECK(read(failed[0], &byte, 1) == 1);
    }
    hold(0);
}
