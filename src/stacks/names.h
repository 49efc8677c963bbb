/* Function names that fit on a line. */
#pragma once

#include "base/compiler.h"

bool names_is_mangled(const char *name);

/* In a helper only: the C++ name, allocated, or NULL if this is none. A long one loses its
 * template arguments, and then its parameters. */
char *names_demangle(const char *name);

/* Ends a name that is still too long in "...". */
void names_cut(char *name);
