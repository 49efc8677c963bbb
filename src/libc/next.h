/* What only the shared library has: the definitions that come after its own. */
#pragma once

#include "base/object.h"
#include "libc/libc.h"

enum operator_form {
    NEW,
    NEW_ARRAY,
    DELETE,
    DELETE_ARRAY,
    DELETE_SIZED,
    DELETE_ARRAY_SIZED,
    OPERATOR_FORMS
};

/* libc_resolve sets these. __libc_malloc and its kin: */
extern HIDDEN struct libc_functions next_second_names;
/* Whether, without us, every C++ operator would end in our malloc or free. */
extern HIDDEN bool next_operators_are_plain;

/* The definition that the program would use without us, or NULL. Erases the pending dlerror. */
void *next_definition(const char *name);
/* The same, or if we come after libc, the one that it does use. */
void *next_function(const char *name);
/* For a name that may not exist. A dlsym that fails allocates and frees, and so re-enters any other
 * interposer that is still starting. For start-up only. */
void *next_definition_if_any(const char *name);

/* Loads the C++ runtime if the program has not. */
void *next_operator(enum operator_form form);

/* The parts of libc_resolve that other files hold. self is this library. */
void next_bind_operators(const struct object *self);
void next_redirect_libc(const struct object *self);

/* The rest is in native_next.c, in the folder of glibc or of musl. */

/* A function of both libc's and ours, which a program that wraps the malloc family leaves alone. */
extern HIDDEN const char native_unwrapped_name[];
/* Adds libc's extensions, and replaces any function that cannot be called from inside malloc. */
void native_complete(struct libc_functions *found);
/* Sets kind or wants_every_block where all the functions are libc's own. block is malloc(1)'s. */
void native_classify(struct libc_functions *found, void *block);
/* If no loaded object can call dlopen, dlsym or their kin, has action run before a later one can.
 * False if it does not. real is libc. */
bool native_put_off(void (*action)(void), const struct object *real);
