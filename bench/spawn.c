/* spawn thread|process COUNT: what does it cost to start and end a thread that allocates once, or
 * /bin/true? */
#include "bench.h"

#include <spawn.h>
#include <sys/wait.h>

static void *allocate(void *nothing)
{
    free(use(malloc(64)));
    return nothing;
}

static void run_true(void)
{
    char *words[] = {"/bin/true", NULL};
    pid_t child;
    int status;
    if (posix_spawn(&child, words[0], NULL, NULL, words, environ) != 0 ||
        waitpid(child, &status, 0) < 0 || status != 0)
        abort();
}

int main(int argc, char **argv)
{
    (void)argc;
    size_t count = argument(argv, 2);
    double start = now();
    while (count--)
        if (strcmp(argv[1], "thread") == 0)
            run_threads(1, allocate);
        else
            run_true();
    return report_time(start);
}
