#include "alloc/oom.h"

#include "base/gate.h"
#include "base/object.h"
#include "base/output.h"
#include "base/settings.h"
#include "decay/decay.h"
#include "limit/limit.h"
#include "report/counters.h"
#include "report/report.h"
#include "stacks/backtrace.h"

#include <dlfcn.h>
#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

/* Failures closer together than this are one burst, unless the program recovered in between. */
enum { BURST_GAP_MS = 2000 };
enum { FORK_PATIENCE_MS = 1000, EXIT_PATIENCE_MS = 10000 };

static sgipool_oom_handler handler;

/* While the handler runs: a word in the frame of call_handler, which holds its own scrambled
 * address. */
static THREAD_LOCAL volatile uint64_t *handler_mark;

/* A word such as "warn" or "kill" is a mistake, not a wish to call libc's function of that name. */
static bool is_the_programs(void *symbol)
{
    static const char *const system[] = {"libm.so", "libpthread.so", "libsgipool.so"};
    struct object object = object_at(symbol);
    if (!object.segments || object.segments == object_of_libc().segments)
        return false;
    for (size_t i = 0; i < COUNT_OF(system); i++)
        if (strncmp(object.name, system[i], strlen(system[i])) == 0)
            return false;
    return true;
}

static void *load_handler(void)
{
    if (!settings.handler_library) {
        void *symbol = dlsym(RTLD_DEFAULT, settings.handler_symbol);
        dlerror();
        if (is_the_programs(symbol))
            return symbol;
        output_message("SGIPOOL_OOM_HANDLER=%s is not report, abort or exit, and %s has no such "
                       "symbol (was it linked with -rdynamic?); using report",
                       settings.handler_symbol, program_invocation_short_name);
        return NULL;
    }
    void *library = dlopen(settings.handler_library, RTLD_NOW);
    void *symbol = library ? dlsym(library, settings.handler_symbol) : NULL;
    if (!symbol)
        settings_reject_handler(dlerror() ?: "the symbol is NULL");
    return symbol;
}

void oom_start(void)
{
    if (!settings.handler_symbol)
        return;
    libc_resolve();
    sgipool_oom_handler found = (sgipool_oom_handler)load_handler();
    if (!handler) /* a constructor of the program may have set one */
        handler = found;
}

/* The exchange pairs with the acquire in oom_serve. */
sgipool_oom_handler sgipool_set_oom_handler(sgipool_oom_handler new_handler)
{
    if (new_handler)
        report_prepare();
    return __atomic_exchange_n(&handler, new_handler, __ATOMIC_ACQ_REL);
}

static void mark_handler(volatile uint64_t *mark)
{
    handler_mark = mark;
    limit_note_handler(mark);
}

static NOINLINE int call_handler(sgipool_oom_handler function, size_t size)
{
    volatile uint64_t mark = scramble((uintptr_t)&mark);
    mark_handler(&mark);
    int again = function(size);
    mark_handler(NULL);
    return again;
}

/* Called through this pointer so that the compiler cannot clone it under another address. */
static int (*volatile const call_handler_itself)(sgipool_oom_handler, size_t) = call_handler;

/* A handler that left by longjmp or an exception did not clear the mark, so the stack decides.
 * Where it cannot be unwound, an intact mark is taken for a live frame. */
static bool is_inside_handler(void)
{
    if (!handler_mark)
        return false;
    enum presence presence = backtrace_find_frame(call_handler_itself, (uintptr_t)handler_mark);
    if (presence == FRAME_PRESENT ||
        (presence == FRAME_UNKNOWN && *handler_mark == scramble((uintptr_t)handler_mark)))
        return true;
    mark_handler(NULL);
    return false;
}

/* Only unmapping helps against the system's limits. During another thread's fork the pool is out
 * of reach, which is no shortage; but a fork handler may be waiting for us, so patience ends. */
static void *reclaim_and_attempt(struct request *request)
{
    void *block;
    uint64_t start = os_now_ms();
    do {
        decay_reclaim(request->size);
        limit_measure();
        block = request_attempt(request);
    } while (!block && gate_pause_after_fork() && os_now_ms() - start < FORK_PATIENCE_MS);
    return block;
}

/* Runs while the thread has the report's turn. */
static bool starts_burst(void)
{
    static uint64_t last_time;
    static size_t last_recoveries;
    uint64_t now = os_now_ms();
    bool starts =
        !last_time || now - last_time > BURST_GAP_MS || last_recoveries != limit_recoveries();
    last_time = now;
    last_recoveries = limit_recoveries();
    return starts;
}

static bool never(void)
{
    return false;
}

/* exit would run the program's handlers in the middle of whatever called malloc. */
static _Noreturn void leave(void)
{
    static uint32_t leaving;
    if (ATOMIC_ADD(leaving, 1) > 1) {
        uint32_t never_woken = 0; /* the first thread ends the process when it has written all */
        os_wait(&never_woken, 0, EXIT_PATIENCE_MS);
    }
    report_at_exit();
    if (ftrylockfile(stdout) == 0)
        fflush_unlocked(stdout);
    _exit(settings.exit_status);
}

static void give_up(const struct request *request, sgipool_oom_handler tried, size_t runs)
{
    static const char *const names[] = {
        [CALL_MALLOC] = "malloc",       [CALL_CALLOC] = "calloc",
        [CALL_REALLOC] = "realloc",     [CALL_MEMALIGN] = "memalign",
        [CALL_SIZED] = "sgipool_alloc", [CALL_ALIGNED_ALLOC] = "aligned_alloc",
    };
    struct failure failure = {names[request->call], request->size, request->over_limit,
                              request->caller,      tried,         runs};
    counters_note_oom_failure();
    if (request->over_limit)
        limit_note_failure();
    if (settings.oom_action || tried || settings.profile)
        report_failure(&failure, settings.oom_action || tried ? starts_burst : never);
    if (settings.oom_action == OOM_ABORT)
        abort();
    if (settings.oom_action == OOM_EXIT)
        leave();
}

/* No amount of freeing makes room for these, and a bad alignment is no shortage. */
static bool is_hopeless(const struct request *request)
{
    return request->size > PTRDIFF_MAX || request->alignment > PTRDIFF_MAX - request->size ||
           errno == EINVAL;
}

void *oom_serve(struct request *request)
{
    if (request->call == CALL_OPTIONAL || is_hopeless(request))
        return NULL;
    void *block = reclaim_and_attempt(request);
    if (!block && !is_inside_handler()) {
        counters_note_oom();
        limit_note_refusal();
        sgipool_oom_handler current, tried = NULL;
        size_t runs = 0;
        while (!block && (current = __atomic_load_n(&handler, __ATOMIC_ACQUIRE))) {
            tried = current;
            runs++;
            if (!call_handler_itself(current, request->size))
                break;
            if (!(block = request_attempt(request)))
                block = reclaim_and_attempt(request);
        }
        if (!block)
            give_up(request, tried, runs);
    }
    if (!block)
        errno = ENOMEM;
    return block;
}
