/* For libsgipool.a: large blocks come from whichever malloc the program has. */
#include "libc/libc.h"

#include <malloc.h>
#include <stdlib.h>

struct libc_functions libc = {LIBC_BY_NAME, LIBC_NO_EXTENSIONS};

void libc_resolve(void) {}
