/* Built twice, with NAME as two words of one length, so that both take the same addresses. */
#include <stdlib.h>

static void *volatile kept;

__attribute__((noinline)) static void NAME(size_t size)
{
    kept = malloc(size);
}

void plugin_leak(size_t size)
{
    NAME(size);
    kept = NULL;
}

void plugin_call(void (*function)(void))
{
    function();
    kept = NULL;
}
