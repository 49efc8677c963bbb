/* What a fork, a hook or another thread may do in the middle of a call. */
#include "unit.h"

#include "alloc/route.h"
#include "glibc/thresholds.h"
#include "glibc/tops.h"

#include <malloc.h>
#include <signal.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

static size_t hooks_run;

int madvise(void *address, size_t size, int advice)
{
    hooks_run++;
    return (int)syscall(SYS_madvise, address, size, advice);
}

int munmap(void *address, size_t size)
{
    hooks_run++;
    return (int)syscall(SYS_munmap, address, size);
}

/* Tables go in signal handlers and in the middle of counting, where a hook must not allocate. */
UNIT(hooks_see_the_heaps_pages_go_but_not_our_tables)
{
    start_on_glibc(NULL);
    void *table = os_map(MIB);
    assert_true(os_purge(table, MIB) && os_unmap(table, MIB));
    assert_int_equal(hooks_run, 0);
    route_free(route_alloc(64, CALL_MALLOC, NULL));
    decay_trim(0);
    assert_true(hooks_run >= 2);
}

static pid_t trimmer;
static bool is_child;
static int child_status = -1;

static void *trim(void *nothing)
{
    POKE(trimmer, (pid_t)syscall(SYS_gettid));
    decay_trim(0);
    if (is_child)
        _exit(0);
    return nothing;
}

static bool trimmer_sleeps(void)
{
    char path[64], status = 0;
    snprintf(path, sizeof path, "/proc/self/task/%d/stat", PEEK(trimmer));
    FILE *file = fopen(path, "r");
    bool sleeps = file && fscanf(file, "%*d %*s %c", &status) == 1 && status == 'S';
    if (file)
        fclose(file);
    return sleeps;
}

static pthread_t start_a_trim_that_waits(void)
{
    pthread_t thread;
    pthread_create(&thread, NULL, trim, NULL);
    while (!trimmer_sleeps())
        usleep(100);
    return thread;
}

static void (*meanwhile)(void);

static int hold_the_lock(size_t pad)
{
    libc.malloc_trim = malloc_trim;
    meanwhile();
    return malloc_trim(pad);
}

static void assert_child_ends(void (*during_a_trim)(void))
{
    start_on_glibc(NULL);
    meanwhile = during_a_trim;
    libc.malloc_trim = hold_the_lock;
    decay_trim(0);
    assert_int_equal(child_status, 0);
}

static void fork_in_handler(int number)
{
    (void)number;
    if (fork())
        return;
    is_child = true;
    alarm(10);
    decay_after_fork_in_child();
}

static void signal_a_waiting_trim(void)
{
    signal(SIGUSR1, fork_in_handler);
    pthread_kill(start_a_trim_that_waits(), SIGUSR1);
    while (wait(&child_status) < 0)
        usleep(100);
}

UNIT(a_trim_that_waits_for_a_lost_thread_goes_on_in_the_child)
{
    assert_child_ends(signal_a_waiting_trim);
}

static void *fork_with_an_earlier_handler(void *nothing)
{
    if (fork() == 0) {
        is_child = true;
        alarm(10);
        pthread_t thread = start_a_trim_that_waits();
        decay_after_fork_in_child();
        pthread_join(thread, NULL);
    }
    wait(&child_status);
    return nothing;
}

static void fork_in_another_thread(void)
{
    run_thread(fork_with_an_earlier_handler, NULL);
}

UNIT(so_does_that_of_a_thread_which_an_earlier_fork_handler_started)
{
    assert_child_ends(fork_in_another_thread);
}

UNIT(the_child_counts_what_a_lost_thread_had_obtained)
{
    start_on_glibc(NULL);
    void *block = route_alloc(20000, CALL_MALLOC, NULL);
    list_abandon_all(thread_current());
    assert_int_equal(ledger_live(), ledger_size(block));
}

/* As if the thread was lost between its own count and the total. */
UNIT(lists_still_grow_if_a_lost_thread_takes_too_much_from_the_budget)
{
    start_on_glibc(NULL);
    thread_get()->charged += MIB;
    list_abandon_all(thread_current());
    void *blocks[4000];
    for (int round = 0; round < 5; round++) {
        for (size_t i = 0; i < COUNT_OF(blocks); i++)
            blocks[i] = route_alloc(64, CALL_MALLOC, NULL);
        for (size_t i = 0; i < COUNT_OF(blocks); i++)
            route_free(blocks[i]);
    }
    assert_true(list_length(list_get(thread_current(), class_for(64))) >= COUNT_OF(blocks));
}

/* Idle bytes that no region has would bring a trim in every tick. */
UNIT(the_child_forgets_a_change_that_reached_only_the_totals)
{
    region_count(region_find(5), (struct region_change){30 * MIB, 1, 0}, 0);
    region_count(region_find(5 + 64), (struct region_change){MIB, 1, 0}, 0);
    region_totals.counts.live -= 30 * MIB;
    decay_after_fork_in_child();
    assert_true(!region_idle(&region_totals.counts) && ledger_live() == 31 * MIB);
}

static int trim_threshold;

/* Another thread gets glibc's lock first. */
static int set_late(int parameter, int value)
{
    void (*other)(void) = meanwhile;
    if (parameter != M_TRIM_THRESHOLD)
        return 1;
    meanwhile = NULL;
    libc_depth--;
    if (other)
        other();
    libc_depth++;
    trim_threshold = value;
    return 1;
}

static void let_go(void)
{
    tops_hold(false);
}

static void keep_all(void)
{
    thresholds_note_setting(M_TRIM_THRESHOLD, -1);
    trim_threshold = -1;
}

UNIT(the_last_word_on_the_trim_threshold_stands)
{
    libc.mallopt = set_late;
    start_on_glibc(NULL);
    tops_hold(true);
    meanwhile = let_go;
    thresholds_note_unmapped(MIB);
    assert_in_range(trim_threshold, 2 * MIB, 3 * MIB);
    meanwhile = keep_all;
    thresholds_note_unmapped(2 * MIB);
    assert_int_equal(trim_threshold, -1);
}
