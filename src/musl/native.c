/* What both libraries must know of musl, and the functions that it lacks. */
#include "libc/libc.h"

void libc_before_thread_exit(void) {}
