/* Leaks that a report and a profile must name. Both are asked for by SIGUSR2. */
#include "check.h"

#include <dlfcn.h>
#include <signal.h>

static void *volatile kept;

__attribute__((noinline)) static void leak_here(void)
{
    OPAQUE (&malloc)(32 * MIB); // the guilty line
    kept = NULL;
}

static void *allocate_here(void)
{
    return OPAQUE(malloc(32 * MIB));
}

SCENARIO(plainly)
{
    leak_here();
    CHECK(raise(SIGUSR2) == 0);
}

static void *leak_in_plugin(const char *path, size_t size)
{
    void *plugin = dlopen(path, RTLD_NOW);
    void (*leak)(size_t) = dlsym(plugin, "plugin_leak");
    leak(size);
    kept = (void *)leak;
    return plugin;
}

/* With a third argument, the first plugin's file is replaced by that one too. */
SCENARIO(one_plugin_after_another)
{
    CHECK(dlclose(leak_in_plugin(arguments[0], 48 * MIB)) == 0);
    void *first = kept;
    leak_in_plugin(arguments[1], 16 * MIB);
    printf("%s\n", kept == first ? "same address" : "moved");
    CHECK(!arguments[2] || rename(arguments[2], arguments[0]) == 0);
    CHECK(chdir("/") == 0 && raise(SIGUSR2) == 0);
}

#define STAGE(name)                                                                                \
    __attribute__((noinline)) static void *name(size_t mib)                                        \
    {                                                                                              \
        return OPAQUE(malloc(mib * MIB));                                                          \
    }
STAGE(parse)
STAGE(load)
STAGE(sort)
STAGE(write_out)

/* The peak is of load's 32 MiB and sort's 48. Lower ones come before it and after it. */
SCENARIO(a_batch_job)
{
    free(parse(64));
    kept = load(32);
    for (size_t mib = OPAQUE(46); mib <= 49; mib++) {
        void *block = sort(mib == 49 ? 47 : mib);
        CHECK(!realloc(OPAQUE(block), OPAQUE(PTRDIFF_MAX / 2)));
        free(block);
    }
    kept = write_out(16);
}

SCENARIO(after_a_failed_realloc)
{
    CHECK(!realloc(OPAQUE(&allocate_here)(), OPAQUE(PTRDIFF_MAX / 2)) && raise(SIGUSR2) == 0);
}

SCENARIO(with_few_descriptors)
{
    CHECK(setrlimit(RLIMIT_NOFILE, &(struct rlimit){1024, 1024}) == 0);
    while (dup(STDOUT_FILENO) >= 0) {
    }
    for (size_t i = 0; i < number_argument(0); i++)
        close(100 + (int)i);
    plainly();
}

static void *outlive(void *main_thread)
{
    join((pthread_t)main_thread);
    plainly();
    _exit(0);
}

SCENARIO(after_the_main_thread)
{
    start_thread(outlive, (void *)pthread_self());
    pthread_exit(NULL);
}

SCENARIO(after_an_upgrade)
{
    CHECK(unlink(program_invocation_name) == 0);
    plainly();
}

SCENARIO(with_no_address_space_left)
{
    leak_here();
    CHECK(setrlimit(RLIMIT_AS, &(struct rlimit){0, 0}) == 0 && raise(SIGUSR2) == 0);
}

/* The files are p.PID.N.heap. */
SCENARIO(across_deletions_and_exec)
{
    char path[64];
    for (int number = 1; number <= 3; number++) {
        CHECK(raise(SIGUSR2) == 0);
        snprintf(path, sizeof path, "p.%d.%d.heap", getpid(), number);
        CHECK(number == 3 ? access(path, F_OK) == 0 : unlink(path) == 0);
    }
    execl("/proc/self/exe", "named", "plainly", NULL);
}
