/* Programs to report on. */
#include "check.h"

#include <link.h>
#include <semaphore.h>
#include <signal.h>
#include <sys/stat.h>

#define SITE __attribute__((noinline)) static

SITE void leak_small(void)
{
    for (int i = 0; i < 48; i++)
        OPAQUE(malloc(64));
}

SITE void leak_large(void)
{
    void *block = malloc(100);
    for (size_t size = 256; size <= 1024; size += 256)
        block = OPAQUE(realloc(block, size));
}

/* Its freed blocks are the ones that leak_small gets next. */
SITE void busy_and_short_lived(void)
{
    for (int i = 0; i < 100; i++)
        free(OPAQUE(malloc(i % 10 ? 64 : 1024)));
}

/* Leaks 300 MiB of small blocks and 100 MiB of large ones. */
SCENARIO(two_leaks)
{
    for (int i = 0; i < 102400; i++) {
        busy_and_short_lived();
        leak_small();
        leak_large();
    }
    CHECK(!malloc(OPAQUE(SIZE_MAX / 4)));
}

SITE void fail_once(void)
{
    CHECK(!malloc(OPAQUE(SIZE_MAX / 4)));
}

static int lowest_free_descriptor(void)
{
    int fd = dup(0);
    close(fd);
    return fd;
}

static void note_child(int number)
{
    CHECK(!number);
}

SCENARIO(the_report_leaves_no_trace)
{
    int before = lowest_free_descriptor();
    signal(SIGCHLD, note_child);
    fail_once();
    CHECK(lowest_free_descriptor() == before && waitpid(-1, NULL, __WALL) < 0);
    char line[512];
    for (FILE *maps = fopen("/proc/self/maps", "r"); fgets(line, sizeof line, maps);)
        CHECK(!strstr(line, "libunwind"));
}

static sem_t holding;

static int hold_the_loader(struct dl_phdr_info *info, size_t size, void *context)
{
    sem_post(&holding);
    pause();
    return info && size && context;
}

static void *walk_objects(void *nothing)
{
    dl_iterate_phdr(hold_the_loader, NULL);
    return nothing;
}

SCENARIO(while_the_loader_is_locked)
{
    sem_init(&holding, 0, 0);
    start_thread(walk_objects, NULL);
    sem_wait(&holding);
    fill_and_drain(64, 8 * MIB);
    fail_once();
    _exit(0);
}

static void *fail_when_cancelled(void *returned)
{
    pthread_cancel(pthread_self());
    fail_once();
    *(bool *)returned = true;
    return NULL;
}

SCENARIO(on_the_smallest_stack_with_a_cancellation_pending)
{
    bool returned = false;
    pthread_t thread;
    pthread_attr_t attributes;
    pthread_attr_init(&attributes);
    pthread_attr_setstacksize(&attributes, PTHREAD_STACK_MIN);
    CHECK(pthread_create(&thread, &attributes, fail_when_cancelled, &returned) == 0);
    join(thread);
    CHECK(returned);
}

/* Arguments: FIRST LAST. Those descriptors all become one data file. */
SCENARIO(descriptors_are_reused)
{
    int data = open("data", O_WRONLY | O_CREAT, 0600);
    for (size_t fd = number_argument(0); fd <= number_argument(1); fd++)
        dup2(data, (int)fd);
    fail_once();
}

static bool finished;

static void *send_signals(void *target)
{
    for (int i = 0; i < 40; i++) {
        pthread_kill((pthread_t)target, SIGUSR2);
        usleep(5000);
    }
    __atomic_store_n(&finished, true, __ATOMIC_RELAXED);
    return NULL;
}

SCENARIO(signalled_inside_malloc)
{
    pthread_t thread = start_thread(send_signals, (void *)pthread_self());
    errno = EDOM;
    for (size_t round = 0; !__atomic_load_n(&finished, __ATOMIC_RELAXED); round++)
        fill_and_drain(round % 2 ? 64 : 640, 2 * MIB);
    CHECK(errno == EDOM);
    join(thread);
}

SCENARIO(a_family)
{
    if (arguments[0])
        return;
    for (int i = 0; i < 2; i++) {
        pid_t child = fork();
        if (child == 0 && i == 0)
            execl("/proc/self/exe", "child", "a_family", "leaf", NULL);
        if (child == 0)
            exit(0);
        check_child(child);
    }
    CHECK(chdir("/") == 0);
}

/* Its starter must see the end of stderr although it lives on. */
SCENARIO(a_daemon)
{
    CHECK(daemon(0, 0) == 0);
    sleep(3);
}
