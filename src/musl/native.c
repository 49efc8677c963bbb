/* What both libraries must know of musl. */
#include "libc/libc.h"

extern const struct r_debug *const loader_state __asm__("_dl_debug_addr") __attribute__((weak));

void libc_before_thread_exit(void) {}

const struct r_debug *libc_loader_state(void)
{
    return &loader_state ? loader_state : NULL;
}
