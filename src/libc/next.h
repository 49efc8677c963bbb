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
/* For a name that may not exist. A dlsym that fails allocates and frees, and so re-enters any other
 * interposer that is still starting. For start-up only. */
void *next_definition_if_any(const char *name);

/* Loads the C++ runtime if the program has not. */
void *next_operator(enum operator_form form);

/* The parts of libc_resolve that other files hold. self is this library. */
void next_bind_operators(const struct object *self);
void next_redirect_libc(const struct object *self);
