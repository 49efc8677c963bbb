/* Finds out whether our C++ operators may serve the program, and who does otherwise. */
#include "libc/next.h"

#include "misuse/fault.h"

#include <dlfcn.h>
#include <string.h>

static const char *const names[OPERATOR_FORMS] = {"_Znwm",  "_Znam",   "_ZdlPv",
                                                  "_ZdaPv", "_ZdlPvm", "_ZdaPvm"};
static void *next[OPERATOR_FORMS];

bool next_operators_are_plain;

static bool is_runtime(const struct object *object)
{
    static const char *const runtimes[] = {"libstdc++.so", "libc++.so", "libc++abi.so"};
    for (size_t i = 0; i < COUNT_OF(runtimes); i++)
        if (strncmp(object->name, runtimes[i], strlen(runtimes[i])) == 0)
            return true;
    return false;
}

/* In a C program, ours would be the only global definitions, and would displace those that its
 * plugins bring. They stay only for a program that was linked against them. */
static bool withdraw(const struct object *self)
{
    struct definition hidden[OPERATOR_FORMS];
    for (size_t form = 0; form < OPERATOR_FORMS; form++)
        hidden[form] = (struct definition){.name = names[form]};
    return !object_is_needed("libsgipool") && object_redefine(self, hidden, OPERATOR_FORMS);
}

static bool is_ours(const struct object *self, const char *name)
{
    return object_holds(self, dlsym(RTLD_DEFAULT, name));
}

void next_bind_operators(const struct object *self)
{
    uint64_t defined = object_others_may_define(names, OPERATOR_FORMS, NULL);
    for (size_t form = 0; form < OPERATOR_FORMS; form++)
        next[form] = defined >> form & 1 ? next_definition(names[form]) : NULL;
    if (!next[NEW] && withdraw(self))
        return;
    bool plain = is_ours(self, "malloc") && is_ours(self, "free");
    for (size_t form = 0; form < OPERATOR_FORMS; form++) {
        struct object object = object_at(next[form]);
        plain &= is_ours(self, names[form]) && (!next[form] || is_runtime(&object));
    }
    next_operators_are_plain = plain;
}

/* A program linked against us may have had no other use for the runtime, and so not load it. */
void *next_operator(enum operator_form form)
{
    libc_resolve();
    void *function = PEEK(next[form]);
    if (!function) {
        void *runtime = dlopen("libstdc++.so.6", RTLD_NOW);
        if (!runtime || !(function = dlsym(runtime, names[form])))
            fault_abort("no C++ runtime to take over an operator", names[form]);
        POKE(next[form], function);
    }
    return function;
}
