/* spawn COUNT [COMMAND...]: what does it cost to start and end a command, or a thread that
 * allocates once? */
#include "bench.h"

#include <spawn.h>
#include <sys/wait.h>

static void *allocate(void *nothing)
{
    free(use(malloc(64)));
    return nothing;
}

static void run(char **words)
{
    pid_t child;
    int status;
    if (posix_spawn(&child, words[0], NULL, NULL, words, environ) != 0 ||
        waitpid(child, &status, 0) < 0 || status != 0)
        abort();
}

int main(int argc, char **argv)
{
    size_t count = argument(argv, 1);
    double start = now();
    while (count--)
        if (argc > 2)
            run(argv + 2);
        else
            run_threads(1, allocate);
    return report_time(start);
}
