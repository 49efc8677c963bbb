#include "misuse/fault.h"

#include "base/os.h"
#include "base/output.h"
#include "base/output_turn.h"
#include "stacks/failing_call.h"

#include <stdlib.h>

struct workspace {
    char buffer[4 * KIB];
    struct call_stack call;
    struct frames frames;
    struct symbols_scratch scratch;
    struct helper_memory helper;
};

static bool shows_calls;

void fault_show_calls(void)
{
    POKE(shows_calls, true);
}

static void write_call(void *caller)
{
    struct workspace *space = os_map(sizeof *space);
    if (!space)
        return;
    struct text text = output_text(space->buffer, sizeof space->buffer);
    failing_call_trace(&space->call, caller, &space->frames, &space->helper);
    symbols_name(&space->frames, &space->scratch);
    unwinder_demangle(&space->frames, &space->helper);
    failing_call_write(&space->call, &space->frames, &text);
    text_flush(&text);
}

void fault_abort(const char *fault, const void *address)
{
    output_message("%s at %p in %s (pid %d)", fault, address, output_program(),
                   (int)os_syscall(SYS_getpid));
    if (PEEK(shows_calls))
        output_turn_run(write_call, __builtin_return_address(0));
    abort();
}
