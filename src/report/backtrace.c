#include "report/backtrace.h"

#include <unwind.h>

struct walk {
    uintptr_t caller;
    uintptr_t *addresses;
    size_t depth;
};

static _Unwind_Reason_Code collect(struct _Unwind_Context *context, void *argument)
{
    struct walk *walk = argument;
    uintptr_t address = _Unwind_GetIP(context);
    if (address && (walk->depth || !walk->caller || address == walk->caller))
        walk->addresses[walk->depth++] = address;
    return walk->depth < BACKTRACE_DEPTH ? _URC_NO_REASON : _URC_END_OF_STACK;
}

size_t backtrace_from(const void *caller, uintptr_t addresses[BACKTRACE_DEPTH])
{
    struct walk walk = {(uintptr_t)caller, addresses, 0};
    _Unwind_Backtrace(collect, &walk);
    if (!walk.depth && caller)
        addresses[walk.depth++] = (uintptr_t)caller;
    return walk.depth;
}

struct hunt {
    uintptr_t function, local;
    enum presence presence;
};

static _Unwind_Reason_Code match(struct _Unwind_Context *context, void *argument)
{
    struct hunt *hunt = argument;
    if (_Unwind_GetCFA(context) > hunt->local)
        hunt->presence = FRAME_GONE;
    if (_Unwind_GetRegionStart(context) != hunt->function)
        return _URC_NO_REASON;
    hunt->presence = FRAME_PRESENT;
    return _URC_END_OF_STACK;
}

enum presence backtrace_find_frame(const void *function, uintptr_t local)
{
    struct hunt hunt = {(uintptr_t)function, local, FRAME_UNKNOWN};
    _Unwind_Backtrace(match, &hunt);
    return hunt.presence;
}
