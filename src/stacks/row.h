/* A call stack as a report shows it: "inner < outer < main". */
#pragma once

#include "base/text.h"
#include "stacks/symbols.h"

/* Writes lead and then the stack, whose frames have names. A stack that is too long for one line
 * loses detail, and then goes on in further lines. */
void row_write(const char *lead, const uintptr_t *addresses, size_t depth, struct frames *frames,
               struct text *text);
