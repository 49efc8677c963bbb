/* The C++ operators that can go straight to our lists. The nothrow forms must catch, which C
 * cannot, so they stay with the runtime, whose versions call these. */
#include "alloc/route.h"
#include "interposed.h"
#include "libc/next.h"

void *operator_new(size_t size) __asm__("_Znwm");
void *operator_new_array(size_t size) __asm__("_Znam");
void operator_delete(void *block) __asm__("_ZdlPv");
void operator_delete_array(void *block) __asm__("_ZdaPv");
void operator_delete_sized(void *block, size_t size) __asm__("_ZdlPvm");
void operator_delete_array_sized(void *block, size_t size) __asm__("_ZdaPvm");

/* The real operator asks malloc again, which runs the out-of-memory loop. It then calls the
 * new_handler and throws. */
static NOINLINE void *new_slowly(size_t size, enum operator_form form, const void *caller)
{
    void *block = next_operators_are_plain
                      ? route_slowly(size, CALL_OPTIONAL, MALLOC_ALIGNMENT, NULL, caller)
                      : NULL;
    return block ? block : ((void *(*)(size_t))next_operator(form))(size);
}

static NOINLINE void forward_delete(void *block, size_t size, enum operator_form form)
{
    if (form < DELETE_SIZED)
        ((void (*)(void *))next_operator(form))(block);
    else
        ((void (*)(void *, size_t))next_operator(form))(block, size);
}

ALWAYS_INLINE void *allocate(size_t size, enum operator_form form)
{
    void *block = LIKELY(next_operators_are_plain) ? route_hit(size) : NULL;
    return LIKELY(block) ? block : new_slowly(size, form, CALLER);
}

ALWAYS_INLINE void release(void *block, size_t size, enum operator_form form)
{
    if (LIKELY(next_operators_are_plain))
        route_free(block);
    else
        forward_delete(block, size, form);
}

HOT_EXPORT void *operator_new(size_t size)
{
    return allocate(size, NEW);
}

HOT_EXPORT void *operator_new_array(size_t size)
{
    return allocate(size, NEW_ARRAY);
}

HOT_EXPORT void operator_delete(void *block)
{
    release(block, 0, DELETE);
}

HOT_EXPORT void operator_delete_array(void *block)
{
    release(block, 0, DELETE_ARRAY);
}

HOT_EXPORT void operator_delete_sized(void *block, size_t size)
{
    release(block, size, DELETE_SIZED);
}

HOT_EXPORT void operator_delete_array_sized(void *block, size_t size)
{
    release(block, size, DELETE_ARRAY_SIZED);
}
