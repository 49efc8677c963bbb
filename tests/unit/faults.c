/* Fails each of the allocator's system calls, at each point in turn. */
#include "unit.h"

#include "alloc/route.h"
#include "base/settings.h"
#include "report/sampler.h"

#include <errno.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

enum { BLOCKS = 90000, UNREACHED = 77 };

static size_t calls, failing_call;
static bool stays_broken;

static bool fails(void)
{
    bool failing = ++calls == failing_call || (stays_broken && calls > failing_call);
    if (failing)
        errno = ENOMEM;
    return failing;
}

void *real_mmap(void *, size_t, int, int, int, off_t) __asm__("__real_mmap");
int real_munmap(void *, size_t) __asm__("__real_munmap");
int real_madvise(void *, size_t, int) __asm__("__real_madvise");
void *faulty_mmap(void *, size_t, int, int, int, off_t) __asm__("__wrap_mmap");
int faulty_munmap(void *, size_t) __asm__("__wrap_munmap");
int faulty_madvise(void *, size_t, int) __asm__("__wrap_madvise");

void *faulty_mmap(void *hint, size_t size, int protection, int flags, int fd, off_t offset)
{
    return fails() ? MAP_FAILED : real_mmap(hint, size, protection, flags, fd, offset);
}

int faulty_munmap(void *address, size_t size)
{
    return fails() ? -1 : real_munmap(address, size);
}

int faulty_madvise(void *address, size_t size, int advice)
{
    return fails() ? -1 : real_madvise(address, size, advice);
}

/* When the system stays broken, libc gets nothing from it either. */
static void *faulty_malloc(size_t size)
{
    return stays_broken && calls >= failing_call && fails() ? NULL : malloc(size);
}

static int no_trim(size_t pad)
{
    return (int)pad;
}

static size_t *blocks[BLOCKS];

static void refill_slots(size_t count)
{
    for (size_t i = 0, refused = 0; i < count && refused < 10; i++) {
        errno = 0;
        if (!blocks[i] && (blocks[i] = route_alloc(112 + i % 2 * 16, CALL_MALLOC, NULL)))
            blocks[i][0] = blocks[i][13] = i;
        refused += !blocks[i];
        if (errno != (blocks[i] ? 0 : ENOMEM))
            _exit(1);
    }
}

static void free_all_but_one_in(size_t kept)
{
    for (size_t i = 0; i < BLOCKS; i++) {
        if (blocks[i] && (blocks[i][0] != i || blocks[i][13] != i))
            _exit(2);
        if (!kept || i % kept) {
            route_free(blocks[i]);
            blocks[i] = NULL;
        }
    }
}

/* Grows into huge pages, thins, restores, purges, unmaps and maps again. */
static _Noreturn void live_a_life(void)
{
    settings_read((char *[]){"SGIPOOL_SAMPLE=2M", NULL});
    libc.malloc = faulty_malloc;
    libc.malloc_trim = no_trim;
    sampler_start();
    counters_start_metering();
    pool_start(settings.max_size);
    pace_start();
    refill_slots(BLOCKS);
    free_all_but_one_in(10000);
    pool_trim(true);
    refill_slots(BLOCKS / 20);
    const char *problem = pool_validate();
    free_all_but_one_in(0);
    _exit(problem || pool_validate() ? 3 : calls < failing_call ? UNREACHED : 0);
}

static void fail_each_call(void)
{
    int status = 0;
    for (failing_call = 1; status == 0; failing_call++) {
        if (fork() == 0)
            live_a_life();
        wait(&status);
    }
    print_message("stopped at call %zu\n", failing_call - 1);
    assert_int_equal(status, UNREACHED << 8);
    assert_true(failing_call > 100);
}

UNIT(each_call_fails_once)
{
    fail_each_call();
}

UNIT(all_calls_fail_from_each_point_on)
{
    stays_broken = true;
    fail_each_call();
}
