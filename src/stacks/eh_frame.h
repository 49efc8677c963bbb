/* Reads a module's unwind tables, for the three registers that a list of return addresses needs:
 * the stack pointer, the frame pointer and the return address. */
#pragma once

#include "stacks/module.h"

/* How to find the CFA, DWARF's name for the stack pointer as it was before the call. */
enum rule_kind {
    RULE_NONE,      /* the walk ends here */
    RULE_FROM_SP,   /* sp + cfa_offset */
    RULE_FROM_FP,   /* fp + cfa_offset */
    RULE_REALIGNED, /* stored at fp + cfa_offset; the caller's fp is stored at fp */
    RULE_SIGNAL,    /* the kernel has stored every register */
};

enum { OFFSET_UNCHANGED = 0, OFFSET_LOST = INT32_MIN };

/* The caller's registers are stored at these offsets from the CFA. */
struct rule {
    enum rule_kind kind;
    int32_t cfa_offset, fp_offset, return_offset;
};

/* The rule at an instruction, and the start of its function. False if the memory went away. */
bool eh_frame_find(const struct module *module, uintptr_t address, struct rule *rule,
                   uintptr_t *function);
