/* Programs that rearrange their standard streams before a request fails. */
#include "check.h"

#include <dlfcn.h>

static void fail(void)
{
    CHECK(!malloc(OPAQUE(SIZE_MAX / 4)));
}

/* The argument is "append", "write", or "both" for stdout too. */
static void redirect(void)
{
    close(STDERR_FILENO);
    int flags = strcmp(arguments[0], "append") == 0 ? O_APPEND : 0;
    CHECK(open("file", O_WRONLY | O_CREAT | flags, 0600) == STDERR_FILENO);
    if (strcmp(arguments[0], "both") == 0)
        dup2(STDERR_FILENO, STDOUT_FILENO);
}

SCENARIO(a_master_redirects_and_forks)
{
    redirect();
    pid_t worker = fork();
    if (worker)
        check_child(worker);
    else
        fail();
}

/* The pipe on descriptor 3 tells the test when the daemon has ended. */
SCENARIO(a_daemon_redirects)
{
    pid_t starter = getpid();
    CHECK(dup2(STDOUT_FILENO, 3) == 3 && daemon(1, 1) == 0);
    while (getppid() == starter)
        usleep(1000);
    redirect();
    fail();
}

static int give_up(size_t request)
{
    return !request;
}

static void set_handler(void)
{
    void *(*set)(int (*)(size_t)) = dlsym(RTLD_DEFAULT, "sgipool_set_oom_handler");
    set(give_up);
}

SCENARIO(a_handler_and_then_a_data_file)
{
    set_handler();
    redirect();
    fail();
}

SCENARIO(a_data_file_and_then_a_handler)
{
    redirect();
    set_handler();
    fail();
}

SCENARIO(prints_lines)
{
    for (int i = 0; i < 1000; i++)
        printf("line %d\n", i);
}
