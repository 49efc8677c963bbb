#include "stacks/probe.h"

#include "base/sandbox.h"

#include <errno.h>
#include <fcntl.h>
#include <linux/futex.h>
#include <string.h>
#include <sys/uio.h>

/* Valgrind's request to hold errors back, or to stop doing so. A real processor runs it as
 * rotations that add up to none. */
void probe_mute_valgrind(int change)
{
    const uintptr_t change_error_disablement = 0x1801;
    uintptr_t words[6] = {change_error_disablement, (uintptr_t)change};
#ifdef __x86_64__
    __asm__ volatile("rol $3, %%rdi; rol $13, %%rdi; rol $61, %%rdi; rol $51, %%rdi;"
                     "xchg %%rbx, %%rbx" ::"a"(words)
                     : "rdx", "cc", "memory");
#else
    __asm__ volatile("mov x4, %0; ror x12, x12, 3; ror x12, x12, 13; ror x12, x12, 51;"
                     "ror x12, x12, 61; orr x10, x10, x10" ::"r"(words)
                     : "x3", "x4", "memory");
#endif
}

/* A requeue of no waiters only compares. It is cheap, and sandboxes allow futex. */
static long compare(uintptr_t address, uint32_t value)
{
    probe_mute_valgrind(1);
    long result = os_syscall(SYS_futex, address, FUTEX_CMP_REQUEUE_PRIVATE, 0, 0, address, value);
    probe_mute_valgrind(-1);
    return result;
}

bool probe_is_readable(uintptr_t address)
{
    long result = compare(address & -sizeof(uint32_t), 0);
    return result == 0 || result == -EAGAIN;
}

bool probe_matches(uintptr_t address, const void *bytes, size_t size)
{
    uint32_t word;
    for (size_t at = -address % sizeof word; at + sizeof word <= size; at += sizeof word) {
        memcpy(&word, (const char *)bytes + at, sizeof word);
        if (compare(address + at, word) != 0)
            return false;
    }
    return true;
}

static long copy_through_pipe(void *to, uintptr_t from, size_t size)
{
    int ends[2];
    long got = os_syscall(SYS_pipe2, ends, O_CLOEXEC | O_NONBLOCK);
    if (got < 0)
        return got;
    if ((got = os_syscall(SYS_write, ends[1], from, size)) > 0)
        got = os_syscall(SYS_read, ends[0], to, size);
    os_syscall(SYS_close, ends[0]);
    os_syscall(SYS_close, ends[1]);
    return got;
}

/* Only a copy by the kernel leaves no moment between the check and the read. A pipe takes two
 * descriptors meanwhile, but sandboxes may kill for process_vm_readv, and emulators lack it. */
static bool copy_by_kernel(void *to, uintptr_t from, size_t size)
{
    struct iovec local = {to, size}, remote = {(void *)from, size};
    probe_mute_valgrind(1);
    long got = sandbox_may_kill() ? -ENOSYS
                                  : os_syscall(SYS_process_vm_readv, os_syscall(SYS_gettid), &local,
                                               1, &remote, 1);
    if (got < 0 && got != -EFAULT)
        got = copy_through_pipe(to, from, size);
    probe_mute_valgrind(-1);
    return got == (long)size;
}

bool probe_copy(void *to, uintptr_t from, size_t size, bool may_vanish)
{
    if (may_vanish)
        return copy_by_kernel(to, from, size);
    for (size_t done = 0; done < size; done += probe_clip(from + done, size))
        if (!probe_is_readable(from + done))
            return false;
    /* Not memcpy: under qemu its vector loads fault on code that the probe could read. */
    for (size_t i = 0; i < size; i++)
        ((char *)to)[i] = ((const volatile char *)from)[i];
    return true;
}
