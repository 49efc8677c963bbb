#include "base/os.h"

#include "base/object.h"

#include <errno.h>
#include <linux/futex.h>
#include <string.h>
#include <sys/auxv.h>
#include <sys/mman.h>
#include <time.h>

#ifndef MADV_POPULATE_WRITE
#define MADV_POPULATE_WRITE 23 /* Linux 5.14; older kernels refuse it, which is harmless */
#endif

#ifndef MADV_COLD
#define MADV_COLD 20 /* Linux 5.4 */
#endif

size_t os_page_size = 4 * KIB; /* until start-up */

#ifdef SGIPOOL_CHECKED
/* Lets a test set the time. */
EXPORT uint64_t sgipool_checked_clock;
#endif

static int (*read_clock)(clockid_t, struct timespec *) = clock_gettime;

/* Another preload's clock may allocate or stand still, so libc's own is looked up. */
void os_start(void)
{
    os_page_size = getauxval(AT_PAGESZ);
    struct object glibc = object_of_libc();
    __typeof__(read_clock) own = object_symbol(&glibc, "clock_gettime");
    POKE(read_clock, own ?: clock_gettime);
}

static bool advise(void *address, size_t size, int advice)
{
    return os_syscall(SYS_madvise, address, size, advice) == 0;
}

static void *map(void *address, size_t size, int flags)
{
    long mapped = os_syscall(SYS_mmap, address, size, PROT_READ | PROT_WRITE,
                             MAP_PRIVATE | MAP_ANONYMOUS | flags, -1, 0);
    return mapped < 0 ? NULL : (void *)mapped;
}

/* Our tables are sparse, and a huge page in each of a container's workers would add up. */
void *os_map(size_t size)
{
    void *mapped = map(NULL, size, 0);
    if (mapped)
        advise(mapped, size, MADV_NOHUGEPAGE);
    return mapped;
}

/* A plain hint, because old kernels take MAP_FIXED_NOREPLACE for no more than that. */
enum os_outcome os_map_at(void *address, size_t size)
{
    void *mapped = map(address, size, 0);
    if (!mapped)
        return OS_REFUSED;
    if (mapped != address) {
        os_unmap(mapped, size);
        return OS_OCCUPIED;
    }
    advise(address, size, MADV_NOHUGEPAGE);
    return OS_MAPPED;
}

bool os_unmap(void *address, size_t size)
{
    return os_syscall(SYS_munmap, address, size) == 0;
}

bool os_unmap_heap(void *address, size_t size)
{
    int saved = errno;
    bool done = munmap(address, size) == 0;
    errno = saved;
    return done;
}

bool os_is_mapped(const void *address)
{
    return advise((void *)((uintptr_t)address & -os_page_size), os_page_size, MADV_NORMAL);
}

void os_split_huge(void *address, size_t size)
{
    advise(address, size, MADV_COLD);
}

bool os_purge(void *address, size_t size)
{
    return advise(address, size, MADV_DONTNEED);
}

bool os_purge_heap(void *address, size_t size)
{
    int saved = errno;
    bool done = madvise(address, size, MADV_DONTNEED) == 0;
    errno = saved;
    return done;
}

void os_prefault(void *address, size_t size)
{
    advise(address, size, MADV_POPULATE_WRITE);
}

/* The advice is withdrawn at once: the huge page stays, khugepaged cannot refill what is purged
 * later, and the mapping merges with its neighbours again. Where huge pages are turned off, the
 * kernel ignores the advice and faults small pages in. */
void os_prefault_huge(void *address, size_t size)
{
    advise(address, size, MADV_HUGEPAGE);
    if (!advise(address, size, MADV_POPULATE_WRITE))
        *(volatile char *)address = 0;
    advise(address, size, MADV_NOHUGEPAGE);
}

void os_wait(uint32_t *word, uint32_t value, unsigned timeout_ms)
{
    struct timespec timeout = {timeout_ms / 1000, timeout_ms % 1000 * 1000000L};
    os_syscall(SYS_futex, word, FUTEX_WAIT_PRIVATE, value, timeout_ms ? &timeout : NULL);
}

void os_wake_one(uint32_t *word)
{
    os_syscall(SYS_futex, word, FUTEX_WAKE_PRIVATE, 1);
}

static uint64_t read_ms(void)
{
#ifdef SGIPOOL_CHECKED
    if (PEEK(sgipool_checked_clock))
        return PEEK(sgipool_checked_clock);
#endif
    struct timespec now = {0};
    PEEK(read_clock)(CLOCK_MONOTONIC_COARSE, &now);
    return (uint64_t)now.tv_sec * 1000 + (uint64_t)now.tv_nsec / 1000000;
}

/* A restored process may find the kernel's clock earlier than it left it. The acquire pairs with
 * the release, so that the offset and the reading are no older than latest. */
uint64_t os_now_ms(void)
{
    static struct {
        uint64_t latest, offset;
    } CACHE_ALIGNED clock;
    uint64_t latest = __atomic_load_n(&clock.latest, __ATOMIC_ACQUIRE), offset = PEEK(clock.offset);
    uint64_t now = read_ms() + offset;
    if (now > latest)
        __atomic_store_n(&clock.latest, now, __ATOMIC_RELEASE);
    if (LIKELY(now >= latest))
        return now;
    __atomic_compare_exchange_n(&clock.offset, &offset, offset + latest - now, false,
                                __ATOMIC_RELAXED, __ATOMIC_RELAXED);
    return latest;
}

/* The kernel's two random words are also the stack canary and the pointer guard, so only a
 * mixture of both is ever stored. The address tells two copies of the library apart. */
uint64_t os_random(uint64_t purpose)
{
    uint64_t words[2];
    memcpy(words, (const void *)getauxval(AT_RANDOM), sizeof words);
    purpose ^= scramble((uintptr_t)&os_page_size);
    uint64_t mixed = scramble(scramble(words[0] + purpose) ^ words[1]) + words[0];
    return mixed ^ mixed >> 32;
}

uint64_t os_draw(void)
{
    static uint64_t threads_seen;
    static THREAD_LOCAL uint64_t state;
    if (!state)
        state = os_random(scramble(ATOMIC_ADD(threads_seen, 1)));
    return scramble(++state);
}
