/* Branch target identification on aarch64: an indirect call may only land on a marked place. */
#include "check.h"

#include <dlfcn.h>

/* Dies of SIGILL if the code is guarded. Argument: a function, whose return is the target. */
SCENARIO(call_the_middle_of_a_function)
{
    const uint32_t return_instruction = 0xd65f03c0;
    const uint32_t *code = dlsym(RTLD_DEFAULT, arguments[0]);
    CHECK(code);
    while (*code != return_instruction)
        code++;
    ((void (*)(void))code)();
}
