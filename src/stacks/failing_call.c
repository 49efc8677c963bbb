#include "stacks/failing_call.h"

#include "stacks/row.h"

void failing_call_trace(struct call_stack *call, const void *caller, struct frames *frames,
                        struct helper_memory *memory)
{
    unwinder_trace(call, caller, memory);
    for (size_t i = 0; i < call->depth; i++)
        *symbols_frame(frames, call->frames[i].address) = call->frames[i];
}

void failing_call_write(const struct call_stack *call, struct frames *frames, struct text *text)
{
    uintptr_t addresses[BACKTRACE_DEPTH];
    for (size_t i = 0; i < call->depth; i++)
        addresses[i] = call->frames[i].address;
    row_write("Failing call: ", addresses, call->depth, frames, text);
    if (call->problem)
        text_line(text, "  (%s, so this is from the built-in unwinder)", call->problem);
}
