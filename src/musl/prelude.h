/* Comes before every source file when building for musl: what we use of glibc's headers and musl's
 * lack. */
#pragma once

#include <errno.h>
#include <stdio.h>
#include <string.h>
#include <ucontext.h>

#define dirent64 dirent /* a name that musl 1.2.4 dropped */

#ifndef RENAME_NOREPLACE
#define RENAME_NOREPLACE 1
#endif

#define TEMP_FAILURE_RETRY(call)                                                                   \
    ({                                                                                             \
        long outcome;                                                                              \
        while ((outcome = (long)(call)) == -1 && errno == EINTR) {                                 \
        }                                                                                          \
        outcome;                                                                                   \
    })

/* musl has only POSIX's, which may write to its argument. */
#define basename(path) after_last_slash(path)

static inline char *after_last_slash(const char *path)
{
    const char *slash = strrchr(path, '/');
    return (char *)(slash ? slash + 1 : path);
}

/* musl declares this but does not define it. Unwinding needs only the registers that calls keep. */
#define getcontext(context) save_registers(&(context)->uc_mcontext)

static inline __attribute__((always_inline)) void save_registers(mcontext_t *saved)
{
#ifdef __x86_64__
    __asm__ volatile("mov %%rbx, %0; mov %%rbp, %1; mov %%r12, %2; mov %%r13, %3; mov %%r14, %4\n"
                     "mov %%r15, %5; mov %%rsp, %6; lea 0(%%rip), %%rax; mov %%rax, %7"
                     : "=m"(saved->gregs[REG_RBX]), "=m"(saved->gregs[REG_RBP]),
                       "=m"(saved->gregs[REG_R12]), "=m"(saved->gregs[REG_R13]),
                       "=m"(saved->gregs[REG_R14]), "=m"(saved->gregs[REG_R15]),
                       "=m"(saved->gregs[REG_RSP]), "=m"(saved->gregs[REG_RIP])
                     :
                     : "rax");
#else
    __asm__ volatile("stp x19, x20, [%0]; stp x21, x22, [%0, 16]; stp x23, x24, [%0, 32]\n"
                     "stp x25, x26, [%0, 48]; stp x27, x28, [%0, 64]; stp x29, x30, [%0, 80]\n"
                     "mov x9, sp; adr x10, .; stp x9, x10, [%1]"
                     :
                     : "r"(&saved->regs[19]), "r"(&saved->sp)
                     : "x9", "x10", "memory");
#endif
}
