/* The current call stack by way of libunwind, and readable C++ names. Both libraries are loaded in
 * a helper process only: inside the program, libunwind would keep descriptors and take the
 * loader's lock. */
#pragma once

#include "stacks/backtrace.h"
#include "stacks/helper.h"
#include "stacks/symbols.h"

#include <ucontext.h>

/* libunwind's ABI, so that building needs none of its files. A test checks it against them. */
#ifdef __x86_64__
#define UNWINDER_PREFIX "_ULx86_64_"
enum { UNWINDER_IP = 16 };
#else
#define UNWINDER_PREFIX "_ULaarch64_"
enum { UNWINDER_IP = 30 };
#endif
enum { UNWINDER_CURSOR_WORDS = 4096, UNWINDER_INFO_WORDS = 16 };

struct call_stack {
    ucontext_t context;
    const void *caller;
    const char *problem; /* why libunwind was not used, or NULL */
    size_t depth;
    struct frame frames[BACKTRACE_DEPTH]; /* named only where libunwind is sure */
};

/* Unwinds from caller outwards (NULL: from here). Without libunwind, and through generated code,
 * it uses backtrace.h. */
void unwinder_trace(struct call_stack *stack, const void *caller, struct helper_memory *memory);

void unwinder_demangle(struct frames *frames, struct helper_memory *memory);
