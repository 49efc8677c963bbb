/* The C++ operators that can go straight to the pool. The nothrow forms must catch, which C cannot,
 * so they stay with the runtime, whose versions call these. */
#include "alloc/route.h"
#include "base/object.h"
#include "base/output.h"
#include "interposed.h"
#include "libc/next.h"

#include <dlfcn.h>
#include <string.h>

enum form { NEW, NEW_ARRAY, DELETE, DELETE_ARRAY, DELETE_SIZED, DELETE_ARRAY_SIZED, FORMS };

void *operator_new(size_t size) __asm__("_Znwm");
void *operator_new_array(size_t size) __asm__("_Znam");
void operator_delete(void *block) __asm__("_ZdlPv");
void operator_delete_array(void *block) __asm__("_ZdaPv");
void operator_delete_sized(void *block, size_t size) __asm__("_ZdlPvm");
void operator_delete_array_sized(void *block, size_t size) __asm__("_ZdaPvm");

static const struct definition ours[FORMS] = {{"_Znwm", operator_new},
                                              {"_Znam", operator_new_array},
                                              {"_ZdlPv", operator_delete},
                                              {"_ZdaPv", operator_delete_array},
                                              {"_ZdlPvm", operator_delete_sized},
                                              {"_ZdaPvm", operator_delete_array_sized}};

static void *next[FORMS];
/* Whether, without us, every form would end in our malloc or free. */
static bool direct;

static bool is_runtime(const struct object *object)
{
    static const char *const names[] = {"libstdc++.so", "libc++.so", "libc++abi.so"};
    for (size_t i = 0; i < COUNT_OF(names); i++)
        if (strncmp(object->name, names[i], strlen(names[i])) == 0)
            return true;
    return false;
}

/* In a C program, ours would be the only global definitions, and would displace those that its
 * plugins bring. They stay only for a program that was linked against them. */
static bool withdraw(void)
{
    struct definition hidden[FORMS];
    for (size_t form = 0; form < FORMS; form++)
        hidden[form] = (struct definition){ours[form].name, NULL};
    struct object self = object_at(ours);
    return !object_is_needed("libsgipool") && object_redefine(&self, hidden, FORMS);
}

static bool is_replaced(enum form form)
{
    next[form] = next_definition_if_any(ours[form].name);
    struct object object = object_at(next[form]);
    return dlsym(RTLD_DEFAULT, ours[form].name) != ours[form].address ||
           (next[form] && !is_runtime(&object));
}

void operators_bind(void)
{
    if (!next_definition_if_any(ours[NEW].name) && withdraw())
        return;
    bool replaced = dlsym(RTLD_DEFAULT, "malloc") != malloc || dlsym(RTLD_DEFAULT, "free") != free;
    for (enum form form = 0; form < FORMS; form++)
        replaced |= is_replaced(form);
    direct = !replaced;
}

/* A program linked against us may have had no other use for the runtime, and so not load it. */
static void *real(enum form form)
{
    libc_resolve();
    void *function = PEEK(next[form]);
    if (!function) {
        void *runtime = dlopen("libstdc++.so.6", RTLD_NOW);
        if (!runtime || !(function = dlsym(runtime, ours[form].name)))
            output_fault("no C++ runtime to take over an operator", ours[form].address);
        POKE(next[form], function);
    }
    return function;
}

/* The real operator asks malloc again, which runs the out-of-memory loop. It then calls the
 * new_handler and throws. */
static NOINLINE void *new_slowly(size_t size, enum form form, const void *caller)
{
    void *block = direct ? route_alloc(size, CALL_OPTIONAL, caller) : NULL;
    return block ? block : ((void *(*)(size_t))real(form))(size);
}

static NOINLINE void forward_delete(void *block, size_t size, enum form form)
{
    if (form < DELETE_SIZED)
        ((void (*)(void *))real(form))(block);
    else
        ((void (*)(void *, size_t))real(form))(block, size);
}

ALWAYS_INLINE void *allocate(size_t size, enum form form)
{
    void *block = LIKELY(direct) ? route_try_hit(sgipool_thread_cache, size) : NULL;
    return LIKELY(block) ? block : new_slowly(size, form, CALLER);
}

ALWAYS_INLINE void release(void *block, size_t size, enum form form)
{
    if (LIKELY(direct))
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
