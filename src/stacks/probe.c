#include "stacks/probe.h"

#include "base/sandbox.h"

#include <errno.h>
#include <linux/futex.h>
#include <sys/uio.h>

/* A requeue of no waiters only compares. It is cheap, and sandboxes allow futex. */
static long compare(uintptr_t address, uint32_t value)
{
    return os_syscall(SYS_futex, address, FUTEX_CMP_REQUEUE_PRIVATE, 0, 0, address, value);
}

bool probe_is_readable(uintptr_t address)
{
    long result = compare(address & -sizeof(uint32_t), 0);
    return result == 0 || result == -EAGAIN;
}

bool probe_equals(uintptr_t address, uint32_t value)
{
    return compare(address, value) == 0;
}

/* Only process_vm_readv leaves no moment between the check and the read. Emulators lack it. */
bool probe_copy(void *to, uintptr_t from, size_t size, bool may_vanish)
{
    if (may_vanish && !sandbox_may_kill()) {
        struct iovec local = {to, size}, remote = {(void *)from, size};
        long got = os_syscall(SYS_process_vm_readv, os_syscall(SYS_gettid), &local, 1, &remote, 1);
        if (got >= 0 || got == -EFAULT)
            return got == (long)size;
    }
    for (size_t done = 0; done < size; done += probe_clip(from + done, size))
        if (!probe_is_readable(from + done))
            return false;
    /* Not memcpy: under qemu its vector loads fault on code that the probe could read. */
    for (size_t i = 0; i < size; i++)
        ((char *)to)[i] = ((const volatile char *)from)[i];
    return true;
}
