#include "stacks/unwinder.h"

#include "base/private_fds.h"
#include "stacks/names.h"

#include <dlfcn.h>
#include <stdio.h>

enum { TIME_LIMIT_MS = 750 };

struct errand {
    struct helper_memory *memory;
    void (*job)(void *data);
    void *data;
    size_t size;
};

static int run_errand(void *argument)
{
    const struct errand *errand = argument;
    return helper_run(errand->memory, TIME_LIMIT_MS, errand->job, errand->data, errand->size, -1);
}

static void trace_job(void *data)
{
    struct call_stack *stack = data;
    void *library = dlopen("libunwind.so.8", RTLD_NOW | RTLD_LOCAL);
    if (!library) {
        stack->problem = "libunwind.so.8 is missing or did not load";
        return;
    }
    int (*init_local)(void *, ucontext_t *) = dlsym(library, UNWINDER_PREFIX "init_local");
    int (*step)(void *) = dlsym(library, UNWINDER_PREFIX "step");
    int (*get_reg)(void *, int, uintptr_t *) = dlsym(library, UNWINDER_PREFIX "get_reg");
    int (*get_proc_info)(void *, uintptr_t *) = dlsym(library, UNWINDER_PREFIX "get_proc_info");
    int (*get_proc_name)(void *, char *, size_t, uintptr_t *) =
        dlsym(library, UNWINDER_PREFIX "get_proc_name");

    _Alignas(16) uintptr_t cursor[UNWINDER_CURSOR_WORDS];
    if (!init_local || init_local(cursor, &stack->context) < 0)
        return;
    while (stack->depth < BACKTRACE_DEPTH && step(cursor) > 0) {
        struct frame *frame = &stack->frames[stack->depth];
        get_reg(cursor, UNWINDER_IP, &frame->address);
        if (!stack->depth && stack->caller && frame->address != (uintptr_t)stack->caller)
            continue;
        /* libunwind offers the nearest symbol, which is right only if the function starts there. */
        uintptr_t offset, info[UNWINDER_INFO_WORDS]; /* info[0] is start_ip */
        if (get_proc_name(cursor, frame->name, sizeof frame->name, &offset) < 0 ||
            get_proc_info(cursor, info) < 0 || frame->address - offset != info[0])
            frame->name[0] = '\0';
        stack->depth++;
    }
}

static bool ask_libunwind(struct call_stack *stack, struct helper_memory *memory)
{
    stack->depth = 0;
    getcontext(&stack->context);
    if (private_fds_run(run_errand, &(struct errand){memory, trace_job, stack, sizeof *stack}) != 0)
        stack->problem = "libunwind could not run";
    else if (!stack->problem && !stack->depth)
        stack->problem = "libunwind found no frame";
    return !stack->problem;
}

/* libunwind loses its way in generated code. */
void unwinder_trace(struct call_stack *stack, const void *caller, struct helper_memory *memory)
{
    uintptr_t addresses[BACKTRACE_DEPTH];
    size_t depth = backtrace_from(caller, addresses);
    stack->caller = caller;
    stack->problem = NULL;
    if (backtrace_first_generated(addresses, depth) == depth && ask_libunwind(stack, memory))
        return;
    stack->depth = depth;
    for (size_t i = 0; i < depth; i++)
        stack->frames[i] = (struct frame){.address = addresses[i]};
}

static void demangle_job(void *data)
{
    struct frames *frames = data;
    for (struct frame *frame = frames->at; frame < frames->at + frames->count; frame++) {
        char *name = names_demangle(frame->name);
        if (name)
            snprintf(frame->name, sizeof frame->name, "%s", name);
    }
}

void unwinder_demangle(struct frames *frames, struct helper_memory *memory)
{
    bool any_mangled = false;
    for (size_t i = 0; i < frames->count; i++)
        any_mangled |= names_is_mangled(frames->at[i].name);
    size_t size = offsetof(struct frames, at) + frames->count * sizeof *frames->at;
    if (any_mangled)
        private_fds_run(run_errand, &(struct errand){memory, demangle_job, frames, size});
    for (size_t i = 0; i < frames->count; i++)
        names_cut(frames->at[i].name);
}
