/* What only the shared library has: definitions that come after its own. */
#pragma once

#include "libc/libc.h"

/* The definition that the program would use without us, or NULL. Erases the pending dlerror. */
void *next_definition(const char *name);

/* The interposer defines this. It runs once, as soon as libc can be called. */
void next_on_resolved(void);
