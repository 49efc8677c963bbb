/* Stacks that lead nowhere, and moments at which no lock can be had. Every request is sampled. */
#include "check.h"

#include <dlfcn.h>
#include <link.h>
#include <setjmp.h>
#include <signal.h>
#include <sys/mman.h>

#define GUARD (64 * KIB)

static _Thread_local jmp_buf home;
static size_t request = 1000;

static char *map_between_guards(size_t size)
{
    char *start = mmap(NULL, 3 * GUARD, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    CHECK(start != MAP_FAILED && mprotect(start + GUARD, GUARD, PROT_READ | PROT_WRITE) == 0);
    return start + GUARD + size;
}

static void allocate(void)
{
    free(OPAQUE(malloc(request)));
}

static void allocate_and_go_home(void)
{
    allocate();
    _longjmp(home, 1);
}

/* Starts a function as a small coroutine library does, with whatever return address is given. */
static void enter(char *top, uintptr_t return_address, uintptr_t frame_pointer)
{
    if (_setjmp(home))
        return;
#ifdef __x86_64__
    __asm__ volatile("mov %0, %%rsp; push %1; mov %2, %%rbp; jmp *%3" ::"D"(top),
                     "S"(return_address), "d"(frame_pointer), "a"(allocate_and_go_home));
#else
    register void (*body)(void) __asm__("x16") = allocate_and_go_home;
    __asm__ volatile("mov sp, %0; mov x30, %1; mov x29, %2; br %3" ::"r"(top), "r"(return_address),
                     "r"(frame_pointer), "r"(body)
                     : "x30");
#endif
}

static void bind_symbols(void)
{
    static _Alignas(16) char stack[64 * KIB];
    enter(stack + sizeof stack, 0, 0);
}

/* Most of these lie in real functions, whose rules then apply to a stack that is not theirs. */
static uintptr_t pick_word(uint64_t *seed, char *top)
{
    switch (pick(seed, 8)) {
    case 0:
        return *seed;
    case 1:
        return pick(seed, 64 * KIB);
    case 2:
        return (uintptr_t)top - GUARD + pick(seed, 3 * GUARD);
    case 3:
        return (uintptr_t)top + pick(seed, 64) * 8;
    default:
        return (uintptr_t)dlsym(RTLD_DEFAULT, "abort") + pick(seed, MIB);
    }
}

SCENARIO(made_up_return_addresses)
{
    uint64_t seed = 1;
    char *end = map_between_guards(GUARD);
    for (int i = 0; i < 20000; i++) {
        char *top = end - pick(&seed, 32) * 16;
        for (char *word = top; word < end; word += sizeof(uintptr_t))
            *(uintptr_t *)word = pick_word(&seed, top);
        enter(top, pick_word(&seed, top), pick_word(&seed, top));
    }
}

/* What an earlier walk could read is gone. */
SCENARIO(a_stack_that_shrank)
{
    uint64_t seed = 1;
    char *end = map_between_guards(GUARD), *code = dlsym(RTLD_DEFAULT, "abort");
    for (int i = 0; i < 4000; i++) {
        enter(end - 16, (uintptr_t)code + pick(&seed, MIB), (uintptr_t)end + 64);
        if (i == 2000 && sysconf(_SC_PAGESIZE) < (long)GUARD)
            CHECK(munmap(end -= GUARD / 2, GUARD / 2) == 0);
    }
}

SCENARIO(a_stack_of_2_kib)
{
    bind_symbols();
    void *plugin = dlopen(arguments[0], RTLD_NOW);
    for (request = 10; request <= 10000000; request *= 10)
        enter(map_between_guards(2 * KIB), (uintptr_t)dlsym(plugin, "plugin_call") + request % 7,
              0);
}

/* It keeps what it likes in the frame pointer, which may lead to made-up frames or off the stack.
 */
SCENARIO(code_made_at_run_time)
{
#ifdef __x86_64__
    /* push %rbp; mov %rsi, %rbp; call *%rdi; pop %rbp; ret */
    static const uint8_t code[] = {0x55, 0x48, 0x89, 0xf5, 0xff, 0xd7, 0x5d, 0xc3};
#else
    /* stp x29, x30, [sp, -16]!; mov x29, x1; blr x0; ldp x29, x30, [sp], 16; ret */
    static const uint32_t code[] = {0xa9bf7bfd, 0xaa0103fd, 0xd63f0000, 0xa8c17bfd, 0xd65f03c0};
#endif
    char *page = memcpy(map_between_guards(GUARD) - sizeof code, code, sizeof code);
    CHECK(mprotect(page + sizeof code - GUARD, GUARD, PROT_READ | PROT_EXEC) == 0);
    __builtin___clear_cache(page, page + sizeof code);
    uint64_t seed = 1;
    volatile uintptr_t frames[64];
    for (int i = 0; i < 4000; i++) {
        for (size_t word = 0; word < 64; word++)
            frames[word] = pick(&seed, 4) ? pick_word(&seed, (char *)frames) : (uintptr_t)page + 4;
        ((void (*)(void (*)(void), uintptr_t))page)(allocate, pick_word(&seed, (char *)frames));
    }
}

static _Atomic uintptr_t plugin_code;
static _Atomic bool done;

static void *return_into_the_plugin(void *unused)
{
    uint64_t seed = 1;
    char *top = map_between_guards(GUARD);
    while (!done)
        enter(top, plugin_code + pick(&seed, 400) - 300, 0);
    return unused;
}

/* The hole moves each load to a new address, where its tables must be read anew. */
SCENARIO(a_plugin_is_unloaded_meanwhile)
{
    pthread_t thread = start_thread(return_into_the_plugin, NULL);
    for (int i = 0; i < 3000; i++) {
        void *plugin = dlopen(arguments[0], RTLD_NOW);
        plugin_code = (uintptr_t)dlsym(plugin, "plugin_call");
        CHECK(dlclose(plugin) == 0);
        CHECK(mmap(NULL, 16 * KIB, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0) != MAP_FAILED);
    }
    done = true;
    join(thread);
}

static pthread_barrier_t barrier;

static int wait_twice(struct dl_phdr_info *info, size_t size, void *data)
{
    pthread_barrier_wait(&barrier);
    pthread_barrier_wait(&barrier);
    return info || size || data;
}

static void *hold_the_loaders_lock(void *unused)
{
    dl_iterate_phdr(wait_twice, NULL);
    return unused;
}

SCENARIO(the_loader_is_locked_across_a_fork)
{
    void (*call)(void (*)(void)) = dlsym(dlopen(arguments[0], RTLD_NOW), "plugin_call");
    pthread_barrier_init(&barrier, NULL, 2);
    pthread_t thread = start_thread(hold_the_loaders_lock, NULL);
    pthread_barrier_wait(&barrier);
    pid_t child = fork();
    call(allocate);
    if (!child)
        _exit(0);
    check_child(child);
    pthread_barrier_wait(&barrier);
    join(thread);
}
