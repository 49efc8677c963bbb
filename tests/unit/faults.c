/* Fails each of the allocator's system calls, at each point in turn. */
#include "unit.h"

#include "alloc/route.h"
#include "base/settings.h"
#include "stacks/sampler.h"

#include <errno.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

enum { BLOCKS = 90000, UNREACHED = 77, POPULATE_WRITE = 23 };

static size_t calls, failing_call, prefaults;
static bool stays_broken;

static bool fails(void)
{
    return ++calls == failing_call || (stays_broken && calls > failing_call);
}

__typeof__(syscall_raw) real_call __asm__("__real_syscall_raw");
__typeof__(syscall_raw) faulty_call __asm__("__wrap_syscall_raw");

long faulty_call(long number, long a, long b, long c, long d, long e, long f)
{
    prefaults += number == SYS_madvise && c == POPULATE_WRITE;
    bool is_about_memory = number == SYS_mmap || number == SYS_munmap || number == SYS_madvise;
    return is_about_memory && fails() ? -ENOMEM : real_call(number, a, b, c, d, e, f);
}

/* Pages leave through libc's functions. */
static int call_as_libc(long number, void *address, size_t size, int argument)
{
    long result = faulty_call(number, (long)address, (long)size, argument, 0, 0, 0);
    errno = result ? (int)-result : errno;
    return result ? -1 : 0;
}

int madvise(void *address, size_t size, int advice)
{
    return call_as_libc(SYS_madvise, address, size, advice);
}

int munmap(void *address, size_t size)
{
    return call_as_libc(SYS_munmap, address, size, 0);
}

/* When the system stays broken, libc gets nothing from it either. */
static void *faulty_malloc(size_t size)
{
    if (!stays_broken || calls < failing_call || !fails())
        return malloc(size);
    errno = ENOMEM;
    return NULL;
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
        if (blocks[i] && (!kept || i % kept)) {
            route_free(blocks[i]);
            blocks[i] = NULL;
        }
    }
}

/* Grows into huge pages, purges pages, restores, purges, unmaps and maps again. */
static _Noreturn void live_a_life(void)
{
    start_heap("SGIPOOL_SAMPLE=2M");
    libc.malloc = faulty_malloc;
    libc.malloc_trim = no_trim;
    sampler_start(settings.sample);
    refill_slots(BLOCKS);
    free_all_but_one_in(10000);
    route_trim(0);
    refill_slots(BLOCKS / 20);
    const char *problem = validate_heap();
    free_all_but_one_in(0);
    _exit(problem || validate_heap() ? 3 : calls < failing_call ? UNREACHED : 0);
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

UNIT(a_system_that_refuses_is_not_asked_at_every_request)
{
    start_heap(NULL);
    thread_get();
    stays_broken = true;
    size_t before = calls;
    for (int i = 0; i < 1000; i++)
        assert_false(list_refill(thread_current(), class_for(64), FROM_NEW_PAGES));
    assert_in_range(calls - before, 2, 100);
}

UNIT(only_a_class_that_fills_chunks_has_them_faulted_in_at_once)
{
    start_heap(NULL);
    for (size_t size = 16; size <= 128; size += 16)
        route_alloc(size, CALL_MALLOC, NULL);
    assert_int_equal(prefaults, 0);
    for (size_t i = 0; i < 10 * CHUNK_SIZE / 64; i++)
        route_alloc(64, CALL_MALLOC, NULL);
    assert_in_range(prefaults, 7, 10);
}

UNIT(a_block_can_shrink_when_there_is_no_memory)
{
    start_heap(NULL);
    libc.malloc = faulty_malloc;
    void *block = route_alloc(128, CALL_MALLOC, NULL);
    stays_broken = true;
    while (route_alloc(16, CALL_OPTIONAL, NULL))
        continue;
    assert_ptr_equal(route_realloc(block, 16), block);
}
