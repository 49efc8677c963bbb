/* What the limit counts, and how it keeps sight of it. Run with SGIPOOL_LIMIT=64M. */
#include "check.h"

#include <linux/filter.h>
#include <linux/seccomp.h>
#include <signal.h>
#include <stddef.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/syscall.h>

static void *chain;

static char *map_and_touch(size_t size)
{
    char *mapping = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    CHECK(mapping != MAP_FAILED);
    return memset(mapping, 1, size);
}

SCENARIO(memory_outside_malloc_counts)
{
    map_and_touch(40 * MIB);
    size_t filled = fill(&chain, 64, SIZE_MAX);
    CHECK(filled > 20 * MIB && filled < 25 * MIB);
}

SCENARIO(untouched_blocks_do_not_hide_memory_outside_malloc)
{
    map_and_touch(40 * MIB);
    int granted = 0;
    while (OPAQUE(malloc(5 * MIB)))
        granted++;
    CHECK(granted == 4);
}

static void copy_and_release(size_t piece, int advice)
{
    size_t size = 24 * MIB;
    char *mapping = map_and_touch(size), *copy = malloc(size);
    madvise(copy - (uintptr_t)copy % (size_t)getpagesize(), size, advice);
    for (size_t done = 0; done < size; done += piece) {
        memcpy(copy + done, mapping + done, piece);
        CHECK(madvise(mapping + done, piece, MADV_DONTNEED) == 0);
    }
    CHECK(OPAQUE(malloc(size)) && !OPAQUE(malloc(size)));
}

SCENARIO(released_pages_do_not_count)
{
    copy_and_release(24 * MIB, MADV_HUGEPAGE);
}

/* Only faults show this, so each must bring one page. */
SCENARIO(pages_released_bit_by_bit_do_not_count)
{
    copy_and_release(MIB, MADV_NOHUGEPAGE);
}

static void allow_descriptors(rlim_t count)
{
    CHECK(setrlimit(RLIMIT_NOFILE, &(struct rlimit){count, count}) == 0);
}

SCENARIO(it_sees_with_no_descriptor_free)
{
    allow_descriptors(3);
    memory_outside_malloc_counts();
}

static void close_all_descriptors(void)
{
    for (int fd = STDERR_FILENO + 1; fd < 1024; fd++)
        close(fd);
}

SCENARIO(it_sees_after_its_descriptors_are_closed)
{
    close_all_descriptors();
    memory_outside_malloc_counts();
}

SCENARIO(it_remembers_when_it_cannot_see)
{
    map_and_touch(40 * MIB);
    size_t filled = fill(&chain, 1000, 4 * MIB);
    close_all_descriptors();
    allow_descriptors(3);
    CHECK(filled + fill(&chain, 1000, SIZE_MAX) < 25 * MIB);
}

static void measure_in_child(pid_t child)
{
    if (child == 0) {
        memory_outside_malloc_counts();
        _exit(0);
    }
    check_child(child);
}

SCENARIO(a_child_measures_itself)
{
    measure_in_child(fork());
}

SCENARIO(a_child_of_a_bare_clone_measures_itself)
{
    measure_in_child((pid_t)syscall(SYS_clone, SIGCHLD, 0, 0, 0, 0));
}

static void *outlive(void *main_thread)
{
    join((pthread_t)main_thread);
    memory_outside_malloc_counts();
    exit(0);
}

SCENARIO(it_sees_after_the_main_thread_has_ended)
{
    start_thread(outlive, (void *)pthread_self());
    pthread_exit(NULL);
}

/* The filter's verdict on an open is death. */
SCENARIO(measuring_opens_no_file)
{
    struct sock_filter steps[] = {
        BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, nr)),
        BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_openat, 0, 1),
        BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_KILL_PROCESS),
        BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW),
    };
    CHECK(prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) == 0);
    CHECK(prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &(struct sock_fprog){4, steps}) == 0);
    fill_and_drain(1000, 50 * MIB);
}

static pthread_barrier_t together;

static void *take_most(void *nothing)
{
    free(OPAQUE(malloc(1000))); /* makes the thread's arena */
    pthread_barrier_wait(&together);
    return nothing ?: malloc(40 * MIB);
}

SCENARIO(two_threads_cannot_both_take_the_last_room)
{
    pthread_barrier_init(&together, NULL, 2);
    for (int round = 0; round < 100; round++) {
        pthread_t other = start_thread(take_most, NULL);
        void *ours = take_most(NULL), *theirs = join(other);
        CHECK(!ours != !theirs);
        free(ours ?: theirs);
    }
}
