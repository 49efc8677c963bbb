#include "alloc/background.h"

#include "alloc/route.h"
#include "base/os.h"
#include "base/output.h"
#include "base/settings.h"

#include <fcntl.h>
#include <pthread.h>
#include <signal.h>
#include <sys/prctl.h>
#include <sys/stat.h>
#include <unistd.h>

/* The short nap lets the program have the locks between two steps. */
enum { NAP_MS = 100, SHORT_NAP_MS = 1 };

static uint32_t main_has_ended;
static size_t links_before;

static void note_end_of_main(void *value)
{
    (void)value;
    POKE(main_has_ended, true);
    os_wake_one(&main_has_ended);
}

/* The folder has a link for each thread, and keeps the main thread's. 0 without /proc. */
static size_t count_links(void)
{
    struct stat folder = {0};
    os_syscall(SYS_newfstatat, AT_FDCWD, "/proc/self/task", &folder, 0);
    return folder.st_nlink;
}

/* Threads that are older than ours do not count: they may be an emulator's, which never end. */
static bool others_are_left(void)
{
    return links_before && count_links() > links_before + 1;
}

/* After pthread_exit in main, a process ends with its last thread, which must not wait for us. */
static void *keep_time(void *nothing)
{
    os_syscall(SYS_prctl, PR_SET_NAME, "sgipool");
    for (bool is_due = false;; is_due = route_tick()) {
        os_wait(&main_has_ended, PEEK(main_has_ended), is_due ? SHORT_NAP_MS : NAP_MS);
        if (PEEK(main_has_ended) && !others_are_left())
            return nothing;
    }
}

static bool watch_for_end_of_main(void)
{
    static pthread_key_t key;
    static bool has_key;
    main_has_ended = false;
    links_before = count_links();
    has_key = has_key || pthread_key_create(&key, note_end_of_main) == 0;
    return has_key && pthread_setspecific(key, &key) == 0;
}

/* It is a thread of libc's, so that setuid reaches it. */
static bool start_with_signals_blocked(void)
{
    sigset_t all, before;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &before);
    pthread_t thread;
    bool started = pthread_create(&thread, NULL, keep_time, NULL) == 0;
    pthread_sigmask(SIG_SETMASK, &before, NULL);
    return started && pthread_detach(thread) == 0;
}

void background_start(void)
{
    if (settings.background && !(watch_for_end_of_main() && start_with_signals_blocked()))
        output_message("ignoring SGIPOOL_BACKGROUND, since %s (pid %d) cannot start a thread",
                       output_program(), getpid());
}
