/* Running out of memory, under a limit that the test sets. Linked with -rdynamic. */
#include "check.h"

#include <dlfcn.h>
#include <setjmp.h>
#include <sgipool.h>

#define FOR_EVER SIZE_MAX

static void *chain;
static int calls;
static jmp_buf escape;

static sgipool_oom_handler set_handler(sgipool_oom_handler handler)
{
    __typeof__(sgipool_set_oom_handler) *set = dlsym(RTLD_DEFAULT, "sgipool_set_oom_handler");
    return set(handler);
}

/* Prints how many bytes it got. Argument: SIZE */
SCENARIO(exhaust)
{
    size_t filled = fill(&chain, number_argument(0), FOR_EVER);
    CHECK(errno == ENOMEM);
    drain(&chain);
    printf("%zu\n", filled);
}

/* Every other block, so that libc has many holes and no room for a larger one. */
SCENARIO(free_keeps_errno)
{
    fill(&chain, 300, FOR_EVER);
    for (void **kept = chain; kept && *kept; kept = *kept) {
        void **block = *kept;
        *kept = *block;
        errno = EDOM;
        free(block);
        CHECK(*(volatile int *)OPAQUE(&errno) == EDOM);
    }
}

int ask_twice_more(size_t request);

int ask_twice_more(size_t request)
{
    CHECK(request == 5000);
    return ++calls < 3;
}

SCENARIO(the_handler_says_when_to_stop)
{
    CHECK(set_handler(NULL) == (arguments[0] ? ask_twice_more : NULL));
    CHECK(set_handler(ask_twice_more) == NULL);
    CHECK(!malloc(OPAQUE(SIZE_MAX)) && !calloc(OPAQUE(SIZE_MAX), 2));
    free(realloc(malloc(8), 0)); /* NULL on glibc, but no failure */
    fill(&chain, 5000, FOR_EVER);
    CHECK(calls == 3);
}

static int allocate_too_much(size_t request)
{
    calls++;
    CHECK(!malloc(request) && errno == ENOMEM && calls == 1);
    void *small = malloc(2000);
    CHECK(small);
    free(small);
    return 0;
}

SCENARIO(a_failure_inside_the_handler_does_not_recurse)
{
    set_handler(allocate_too_much);
    CHECK(!malloc(1024 * MIB) && calls == 1);
}

static int allocate_a_little(size_t request)
{
    void *note = malloc(20 * request);
    calls += note != NULL;
    free(note);
    return 0;
}

SCENARIO(the_handler_has_room_to_work)
{
    set_handler(allocate_a_little);
    fill(&chain, 5000, FOR_EVER);
    CHECK(calls == 1);
}

static int jump_out(size_t request)
{
    longjmp(escape, request > 0);
}

/* The padding is never written, so whatever the last handler left on the stack is still there. */
__attribute__((noinline)) static void fail_at_depth(size_t bytes)
{
    char padding[bytes];
    OPAQUE(&padding[0]);
    OPAQUE(malloc(1024 * MIB));
    CHECK(!"the handler was skipped");
}

SCENARIO(a_handler_may_longjmp)
{
    static const size_t depths[] = {1, 1, 20000, 1, 40000};
    set_handler(jump_out);
    for (calls = 0; calls < 5; calls++)
        if (!setjmp(escape))
            fail_at_depth(depths[calls]);
}

SCENARIO(one_burst_then_recovery_then_another)
{
    size_t first = fill(&chain, 64, FOR_EVER);
    CHECK(malloc(100 * KIB)); /* the headroom */
    for (int i = 0; i < 200; i++)
        fill(&chain, 64, FOR_EVER);
    drain(&chain);
    CHECK(fill(&chain, 3000, FOR_EVER) > first / 10 * 9);
    CHECK(malloc(100 * KIB));
}

/* The block on top keeps libc from trimming its heap by itself. */
SCENARIO(each_recovery_brings_new_headroom)
{
    for (int round = 0; round < 3; round++) {
        fill(&chain, 3000, FOR_EVER);
        CHECK(malloc(3000));
        drain(&chain);
    }
}

SCENARIO(every_call_respects_the_limit)
{
    void *block = NULL, *small = strdup("kept"), *large = strcpy(malloc(1000), "kept");
    size_t size = 100 * MIB;
    CHECK(!calloc(size, 1) && !memalign(4096, size) && !aligned_alloc(64, size) && !valloc(size));
    CHECK(posix_memalign(&block, 64, size) == ENOMEM);
    CHECK(!realloc(OPAQUE(small), size) && !realloc(OPAQUE(large), size) && !strcmp(small, large));
    CHECK(malloc(40 * MIB) && !malloc(40 * MIB)); /* although neither is ever touched */
}

static void free_every_second_block(void)
{
    for (void **block = chain, **freed; block && (freed = *block); block = *block) {
        *block = *freed;
        free(freed);
    }
}

static int make_holes(size_t request)
{
    if (calls++ == 0)
        free_every_second_block();
    return request && calls == 1;
}

/* No page goes back, so only reuse can serve these requests. */
SCENARIO(holes_are_room)
{
    set_handler(make_holes);
    CHECK(fill(&chain, number_argument(0), FOR_EVER) > 80 * MIB);
    CHECK(proc_bytes("/proc/self/status", "VmHWM:") < 71 * MIB);
}

static void *keep_forking(void *nothing)
{
    for (int i = 0; i < 40; i++) {
        pid_t child = fork();
        if (child == 0)
            _exit(0);
        check_child(child);
    }
    __atomic_store_n(&calls, 1, __ATOMIC_RELAXED);
    return nothing;
}

SCENARIO(another_threads_fork_is_no_shortage)
{
    fill(&chain, 64, 62 * MIB);
    free_every_second_block();
    pthread_t thread = start_thread(keep_forking, NULL);
    while (!__atomic_load_n(&calls, __ATOMIC_RELAXED))
        fill_and_drain(64, 20 * MIB);
    join(thread);
}

static void *exhaust_in_thread(void *size)
{
    void *own = NULL;
    fill(&own, (uintptr_t)size, FOR_EVER);
    return NULL;
}

SCENARIO(threads_share_the_limit)
{
    pthread_t threads[16];
    for (uintptr_t i = 0; i < 16; i++)
        threads[i] = start_thread(exhaust_in_thread, (void *)(16UL << i));
    for (int i = 0; i < 16; i++)
        join(threads[i]);
    printf("%zu\n", proc_bytes("/proc/self/status", "VmHWM:"));
}
