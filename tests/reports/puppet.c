/* A service that does what its input says, a "VERB NUMBER" to a line, and answers each line with
 * its pid. It needs the checked library, whose time then passes only when it is told to. */
#include "check.h"
#include "first.h"

#include <dlfcn.h>
#include <signal.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/stat.h>
#include <ucontext.h>

#define SITE __attribute__((noinline)) static

static uint64_t *clock_ms;

static void stop_the_clock(void)
{
    CHECK(clock_ms = dlsym(RTLD_DEFAULT, "sgipool_checked_clock"));
    *clock_ms = 1000000;
}

/* Before the library's constructor, which notes the time. */
RUN_FIRST(stop_the_clock)

static void *table, *leaked;

/* The library looks at the clock only now and then. */
SITE void pass_ms(size_t ms)
{
    *clock_ms += ms;
    for (int i = 0; i < 2000; i++)
        free(OPAQUE(malloc(i % 2 ? 64 : 640)));
}

SITE void pass_seconds(size_t seconds)
{
    while (seconds--)
        pass_ms(1000);
}

SITE void build_table(size_t mib)
{
    CHECK(fill(&table, 96, mib * MIB));
}

SITE void leak(size_t mib)
{
    CHECK(fill(&leaked, 1000, mib * MIB));
}

/* Calls leak by way of two functions that keep frame pointers, 0x40 apart at a known address. */
SITE void leak_under_jit(size_t mib)
{
#ifdef __x86_64__
    /* push %rbp; mov %rsp, %rbp; call *%rdx or *%rsi; pop %rbp; ret */
    static const uint8_t code[][0x40] = {{0x55, 0x48, 0x89, 0xe5, 0xff, 0xd2, 0x5d, 0xc3},
                                         {0x55, 0x48, 0x89, 0xe5, 0xff, 0xd6, 0x5d, 0xc3}};
#else
    /* stp x29, x30, [sp, -16]!; mov x29, sp; blr x2 or x1; ldp x29, x30, [sp], 16; ret */
    static const uint32_t code[][0x10] = {
        {0xa9bf7bfd, 0x910003fd, 0xd63f0040, 0xa8c17bfd, 0xd65f03c0},
        {0xa9bf7bfd, 0x910003fd, 0xd63f0020, 0xa8c17bfd, 0xd65f03c0}};
#endif
    char *page = (char *)0x200000000;
    CHECK(mmap(page, sizeof code, PROT_READ | PROT_WRITE | PROT_EXEC,
               MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED, -1, 0) == page);
    memcpy(page, code, sizeof code);
    __builtin___clear_cache(page, page + sizeof code);
    ((void (*)(size_t, void (*)(size_t), void *))page)(mib, leak, page + sizeof *code);
}

static void map_file(size_t mib)
{
    int fd = memfd_create("file", 0);
    CHECK(ftruncate(fd, (off_t)(mib * MIB)) == 0);
    memset(mmap(NULL, mib * MIB, PROT_WRITE, MAP_SHARED, fd, 0), 1, mib * MIB);
}

SITE void churn(size_t thousands)
{
    for (size_t i = 0; i < thousands * 1000; i++)
        free(OPAQUE(malloc(400)));
}

/* Frees all but every 64th block, so that libc's heap cannot shrink. */
static void thin_out(size_t mib)
{
    void *chain = NULL;
    CHECK(fill(&chain, 4000, mib * MIB));
    for (size_t i = 0; chain; i++) {
        void *block = chain;
        chain = *(void **)block;
        if (i % 64)
            free(block);
    }
}

SITE void leak_one(size_t size)
{
    CHECK(fill(&leaked, size, size));
}

SITE void leak_large(size_t count)
{
    CHECK(fill(&leaked, 200 * KIB, count * 200 * KIB));
}

/* Samples come from libc. */
static void say_if_sampled(size_t nothing)
{
    bool any = false;
    for (int i = 0; i < 3000; i++) {
        void *block = malloc(128 + nothing);
        any |= !is_pooled(block);
        free(block);
    }
    dprintf(STDERR_FILENO, "%s\n", any ? "sampled" : "");
}

static void forbid_debuggers(size_t nothing)
{
    CHECK(prctl(PR_SET_DUMPABLE, nothing) == 0);
}

static void map(size_t mib)
{
    CHECK(mmap(NULL, mib * MIB, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_POPULATE,
               -1, 0) != MAP_FAILED);
}

static void reserve(size_t mib)
{
    CHECK(OPAQUE(malloc(mib * MIB)));
}

SITE void fail(size_t nothing)
{
    CHECK(!malloc(OPAQUE(SIZE_MAX / 4 + nothing)));
}

static void send_signal(size_t offset)
{
    raise(SIGRTMIN + (int)offset);
}

static void ignore(int number)
{
    (void)number;
}

static void take_signal(size_t offset)
{
    signal(SIGRTMIN + (int)offset, ignore);
}

/* Overwrites the arguments, as puma and PostgreSQL do. */
static void set_title(size_t nothing)
{
    memset(program_invocation_name, 'x', strlen(program_invocation_name) + nothing);
}

/* The child reads on, and the parent does once the child has ended. */
static void fork_worker(size_t nothing)
{
    pid_t child = fork();
    CHECK(child >= 0 && (!child || waitpid(child, NULL, (int)nothing) == child));
}

static void end(size_t status)
{
    exit((int)status);
}

static void die(size_t number)
{
    raise((int)number);
}

static void use_up_descriptors(size_t most)
{
    CHECK(setrlimit(RLIMIT_NOFILE, &(struct rlimit){most, most}) == 0);
    while (open("/dev/null", O_RDONLY) >= 0) {
    }
}

static void set_umask(size_t mask)
{
    umask((mode_t)mask);
}

static void *reopen_stdin(void *finished)
{
    while (!__atomic_load_n((bool *)finished, __ATOMIC_RELAXED))
        CHECK(close(STDIN_FILENO) == 0 && open("/dev/null", O_RDONLY) == STDIN_FILENO);
    return NULL;
}

static void race_for_stdin(size_t seconds)
{
    bool finished = false;
    pthread_t thread = start_thread(reopen_stdin, &finished);
    pass_seconds(seconds);
    __atomic_store_n(&finished, true, __ATOMIC_RELAXED);
    join(thread);
}

static void free_twice(size_t size)
{
    void *block = malloc(size);
    free(OPAQUE(block));
    free(OPAQUE(block));
}

static size_t coroutine_stack;

static void shrink_stack(size_t bytes)
{
    coroutine_stack = bytes;
}

static struct {
    void (*run)(size_t number);
    size_t number;
} current;

static void run_current(void)
{
    current.run(current.number);
}

#ifdef __GLIBC__
static void run_in_coroutine(void)
{
    static ucontext_t home, coroutine;
    const size_t guard = MIB;
    char *memory = mmap(NULL, guard + coroutine_stack, PROT_READ | PROT_WRITE,
                        MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    CHECK(memory != MAP_FAILED && mprotect(memory, guard, PROT_NONE) == 0);
    getcontext(&coroutine);
    coroutine.uc_stack = (stack_t){.ss_sp = memory + guard, .ss_size = coroutine_stack};
    coroutine.uc_link = &home;
    makecontext(&coroutine, run_current, 0);
    swapcontext(&home, &coroutine);
}
#else
#define run_in_coroutine abort /* musl has none */
#endif

/* Byte by byte, so that a forked child shares no buffer. */
static bool read_line(char *line, size_t size)
{
    for (size_t used = 0; used < size && read(STDIN_FILENO, line + used, 1) == 1; used++)
        if (line[used] == '\n') {
            line[used] = '\0';
            return true;
        }
    return false;
}

#define VERB(name)                                                                                 \
    {                                                                                              \
#name, name                                                                                \
    }

static const struct {
    const char *name;
    void (*run)(size_t number);
} verbs[] = {
    VERB(pass_ms),
    VERB(pass_seconds),
    VERB(build_table),
    VERB(leak),
    VERB(leak_under_jit),
    VERB(map_file),
    VERB(leak_one),
    VERB(leak_large),
    VERB(churn),
    VERB(thin_out),
    VERB(say_if_sampled),
    VERB(forbid_debuggers),
    VERB(map),
    VERB(reserve),
    VERB(fail),
    VERB(send_signal),
    VERB(take_signal),
    VERB(set_title),
    VERB(fork_worker),
    VERB(end),
    VERB(die),
    VERB(use_up_descriptors),
    VERB(set_umask),
    VERB(free_twice),
    VERB(race_for_stdin),
    VERB(shrink_stack),
};

SCENARIO(obey)
{
    for (char line[64]; read_line(line, sizeof line);) {
        char *space = strchrnul(line, ' ');
        current.number = strtoul(space, NULL, 0);
        *space = '\0';
        current.run = NULL;
        for (size_t i = 0; i < sizeof verbs / sizeof *verbs; i++)
            if (strcmp(line, verbs[i].name) == 0)
                current.run = verbs[i].run;
        CHECK(current.run);
        (coroutine_stack ? run_in_coroutine : run_current)();
        prctl(PR_SET_PTRACER, PR_SET_PTRACER_ANY); /* Yama would keep sgipool-inspect out */
        dprintf(STDOUT_FILENO, "%d\n", getpid());
    }
}
