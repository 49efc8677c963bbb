/* Seccomp filters on the test's own process. They see glibc's internal calls and raw ones too. */
#pragma once

#include "check.h"

#include <linux/filter.h>
#include <linux/seccomp.h>
#include <stddef.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/syscall.h>

#ifndef MADV_COLD
#define MADV_COLD 20
#endif

enum { ANY_ADVICE = -1, WRAPPER_BYTES = 64 };

/* Takes the action at each such call, unless it is made by the wrapper, which may be NULL. */
static inline void filter_call(uint32_t number, int advice, uint32_t action, const void *wrapper)
{
#define LOAD(field) BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, field))
    struct sock_filter steps[] = {
        LOAD(nr),
        BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, number, 0, 6),
        LOAD(args[2]),
        BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, (uint32_t)advice, 0, advice == ANY_ADVICE ? 0 : 4),
        LOAD(instruction_pointer),
        BPF_STMT(BPF_ALU | BPF_SUB | BPF_K, (uint32_t)(uintptr_t)wrapper),
        BPF_JUMP(BPF_JMP | BPF_JGE | BPF_K, wrapper ? WRAPPER_BYTES : 0, 0, 1),
        BPF_STMT(BPF_RET | BPF_K, action),
        BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW),
    };
    struct sock_fprog program = {sizeof steps / sizeof *steps, steps};
    CHECK(prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) == 0);
    CHECK(prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &program) == 0);
}

static inline void filter_advice(int advice, uint32_t action, const void *wrapper)
{
    filter_call(SYS_madvise, advice, action, wrapper);
}
