/* What the system may refuse or forbid. */
#include "check.h"

#include <linux/filter.h>
#include <linux/seccomp.h>
#include <stddef.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/syscall.h>

#define LIMIT (96 * MIB)

/* Each size must be able to use what the one before it freed. */
SCENARIO(sizes_take_turns_under_a_limit)
{
    static const size_t sizes[] = {64, 40 * MIB, 128, 2000, 16, 200000, 48};
    if (arguments[0]) {
        free(malloc(16));
        CHECK(setrlimit(number_argument(0), &(struct rlimit){LIMIT, LIMIT}) == 0);
    }
    for (size_t i = 0; i < sizeof sizes / sizeof *sizes; i++) {
        void *chain = NULL;
        errno = 0;
        size_t filled = fill(&chain, sizes[i], 2 * LIMIT);
        CHECK(errno == ENOMEM && filled > LIMIT / 4 * 3 && filled < LIMIT);
        drain(&chain);
    }
}

/* Argument: the resource to limit now, if it is not limited already. */
SCENARIO(a_reused_heap_leaves_its_addresses_to_the_program)
{
    static void *blocks[LIMIT / 5000 * 2 / 3];
    CHECK(!arguments[0] || setrlimit(number_argument(0), &(struct rlimit){LIMIT, LIMIT}) == 0);
    for (int round = 0; round < 4; round++) {
        for (size_t i = 0; i < sizeof blocks / sizeof *blocks; i++)
            CHECK(blocks[i] = malloc(5000));
        for (size_t i = 0; i < sizeof blocks / sizeof *blocks; i++)
            free(blocks[i]);
    }
    void *own = mmap(NULL, LIMIT / 2, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    CHECK(own != MAP_FAILED && munmap(own, LIMIT / 2) == 0);
    CHECK(realloc(OPAQUE(malloc(MIB)), LIMIT / 4 * 3));
}

SCENARIO(resource_limits_work_as_libcs)
{
    struct rlimit wanted = {50, 60}, old, seen;
    CHECK(getrlimit(RLIMIT_NOFILE, &seen) == 0 && prlimit(0, RLIMIT_NOFILE, &wanted, &old) == 0);
    CHECK(old.rlim_cur == seen.rlim_cur && getrlimit(RLIMIT_NOFILE, &seen) == 0);
    CHECK(seen.rlim_cur == 50 && seen.rlim_max == 60);
    CHECK(setrlimit(RLIMIT_NOFILE, &(struct rlimit){2, 1}) == -1 && errno == EINVAL);
}

SCENARIO(the_range_cannot_grow)
{
    char *end = (char *)(((uintptr_t)malloc(64) | (MIB - 1)) + 1);
    CHECK(mmap(end, 256 * KIB * MIB, PROT_NONE,
               MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE | MAP_FIXED, -1, 0) == end);
    void *chain = NULL;
    CHECK(fill(&chain, 64, 32 * MIB) == 32 * MIB && !is_pooled(chain));
    drain(&chain);
}

/* Purging fails on locked pages, which then keep their contents. */
SCENARIO(locked_memory)
{
    if (mlockall(MCL_CURRENT | MCL_FUTURE) != 0)
        exit(77);
    CHECK(proc_bytes("/proc/self/status", "VmLck:") < 8 * MIB);
    fill_and_drain(64, 2 * MIB);
    malloc_trim(0);
    for (int i = 0; i < 30000; i++)
        CHECK(memcmp(calloc(1, 64), (char[64]){0}, 64) == 0);
}

#define ALLOW(call)                                                                                \
    BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_##call, 0, 1),                                         \
        BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW)

SCENARIO(a_seccomp_allow_list)
{
    struct sock_filter filter[] = {
        BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, nr)),
        ALLOW(brk),
        ALLOW(mmap),
        ALLOW(munmap),
        ALLOW(mremap),
        ALLOW(mprotect),
        ALLOW(madvise),
        ALLOW(futex),
        ALLOW(exit_group),
        ALLOW(getrandom), /* glibc's own malloc, on its first call */
        BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_KILL_PROCESS)};
    struct sock_fprog program = {sizeof filter / sizeof *filter, filter};
    CHECK(prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) == 0);
    CHECK(prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &program) == 0);
    for (size_t size = 32; size <= 2048; size *= 2)
        fill_and_drain(size, 30 * MIB);
    CHECK(!malloc(OPAQUE(SIZE_MAX / 4)));
    malloc_trim(0);
}
