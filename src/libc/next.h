/* What only the shared library has: definitions that come after its own. */
#pragma once

#include "libc/libc.h"

/* For a name that may not exist. A dlsym that fails allocates and frees, and so re-enters any other
 * interposer that is still starting. For start-up only. */
void *next_definition_if_any(const char *name);
/* The definition that the program would use without us, or NULL. Erases the pending dlerror. */
void *next_definition(const char *name);

/* The interposer defines this. It runs once, as soon as libc can be called. */
void next_on_resolved(void);
