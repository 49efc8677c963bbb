/* The start, fork and exit of the process. Until start-up has run, libc serves every request:
 * settings cannot be read, nor handlers registered, safely from inside malloc. */
#include "alloc/background.h"
#include "alloc/oom.h"
#include "base/gate.h"
#include "base/settings.h"
#include "cache/list.h"
#include "cache/validate.h"
#include "decay/decay.h"
#include "limit/limit.h"
#include "misuse/fault.h"
#include "report/report.h"
#include "stacks/sampler.h"

#include <errno.h>
#include <pthread.h>
#include <unistd.h>

static void after_fork_in_child(void)
{
    int saved = errno;
    gate_after_fork_in_child(thread_after_fork_in_child);
    decay_after_fork_in_child();
    limit_after_fork_in_child();
    report_after_fork_in_child();
    background_start();
    errno = saved;
}

/* The priority puts this before the constructors of a program that links libsgipool.a. */
__attribute__((constructor(101))) static void start(void)
{
    int saved = errno;
    os_start();
    settings_read(environ);
    libc_resolve();
    if (libc.wants_every_block)
        settings.max_size = 0;
    report_start();
    if (settings.sample)
        sampler_start(settings.sample);
    limit_start();
    pthread_atfork(gate_before_fork, gate_after_fork_in_parent, after_fork_in_child);
    seal_start();
    pool_start(settings.max_size);
    ledger_start(environ, settings.limit);
    decay_start();
    list_ids_start(settings.max_size, settings.stats);
    thread_start();
    oom_start();
    background_start();
    errno = saved;
}

__attribute__((destructor(101))) static void finish(void)
{
    report_at_exit();
#ifdef SGIPOOL_CHECKED
    const char *problem = validate_heap_if_alone();
    if (problem)
        fault_abort(problem, NULL);
#endif
}
