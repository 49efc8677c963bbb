#include "report/unwinder.h"

#include <dlfcn.h>
#include <string.h>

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

void unwinder_trace(struct call_stack *stack, const void *caller, struct helper_memory *memory)
{
    stack->caller = caller;
    stack->problem = NULL;
    stack->depth = 0;
    getcontext(&stack->context);
    if (!helper_run(memory, trace_job, stack, sizeof *stack))
        stack->problem = "libunwind could not run";
    else if (!stack->problem && !stack->depth)
        stack->problem = "libunwind found no frame";
    if (!stack->problem)
        return;
    uintptr_t addresses[BACKTRACE_DEPTH];
    stack->depth = backtrace_from(stack->caller, addresses);
    for (size_t i = 0; i < stack->depth; i++) {
        stack->frames[i].address = addresses[i];
        stack->frames[i].name[0] = '\0';
    }
}

static bool is_mangled(const struct frame *frame)
{
    return strncmp(frame->name, "_Z", 2) == 0;
}

static bool ends_in_operator(const char *start, const char *end)
{
    while (end > start && strchr("<>-=", end[-1]))
        end--;
    const size_t length = strlen("operator");
    return (size_t)(end - start) >= length && strncmp(end - length, "operator", length) == 0;
}

/* Template arguments would push the function's own name out of a long one. */
static void copy_readably(struct frame *frame, const char *name)
{
    const size_t long_name = 120;
    bool elides = strlen(name) > long_name;
    char *out = frame->name, *end = out + sizeof frame->name - sizeof "<...";
    size_t depth = 0;
    for (const char *at = name; *at && out < end; at++) {
        bool is_bracket = elides && (*at == '<' || *at == '>') && !ends_in_operator(name, at);
        if (is_bracket && *at == '>' && depth)
            depth--;
        if (!depth)
            *out++ = *at;
        if (is_bracket && *at == '<' && !depth++)
            out = stpcpy(out, "...");
    }
    *out = '\0';
}

static void demangle_job(void *data)
{
    struct frames *frames = data;
    char *(*demangle)(const char *, char *, size_t *, int *) =
        dlsym(RTLD_DEFAULT, "__cxa_demangle");
    if (!demangle)
        demangle = dlsym(dlopen("libstdc++.so.6", RTLD_LAZY | RTLD_LOCAL), "__cxa_demangle");
    for (struct frame *frame = frames->at; demangle && frame < frames->at + frames->count;
         frame++) {
        int status;
        const char *name = is_mangled(frame) ? demangle(frame->name, NULL, NULL, &status) : NULL;
        if (name)
            copy_readably(frame, name);
    }
}

void unwinder_demangle(struct frames *frames, struct helper_memory *memory)
{
    for (size_t i = 0; i < frames->count; i++)
        if (is_mangled(&frames->at[i])) {
            helper_run(memory, demangle_job, frames,
                       offsetof(struct frames, at) + frames->count * sizeof *frames->at);
            return;
        }
}
