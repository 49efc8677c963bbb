/* operator new and operator delete, as a C++ runtime or a plugin defines them. */
#include <stdint.h>
#include <stdlib.h>

void *operator_new(size_t size) __asm__("_Znwm");
void operator_delete(void *block) __asm__("_ZdlPv");
int plugin_run(void);

#ifndef CALLS
#define CALLS 3
#endif

static int calls;

void *operator_new(size_t size)
{
    calls++;
    return malloc(size);
}

void operator_delete(void *block)
{
    calls++;
    free(block);
}

/* CALLS of these three must arrive here. The last fails, which is always the runtime's business. */
int plugin_run(void)
{
    operator_delete(operator_new(40));
    return operator_new(SIZE_MAX / 4) || calls != CALLS;
}
