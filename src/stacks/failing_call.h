/* The call stack of a request that failed, or of a misuse of the heap. */
#pragma once

#include "base/text.h"
#include "stacks/unwinder.h"

/* Unwinds from caller outwards, and adds what it finds to the frames that are to be named. */
void failing_call_trace(struct call_stack *call, const void *caller, struct frames *frames,
                        struct helper_memory *memory);
/* Once the frames have names. */
void failing_call_write(const struct call_stack *call, struct frames *frames, struct text *text);
