/* RUN_FIRST(function) has the function called before the library's constructor does any work. */
#pragma once

#include <dlfcn.h>

#ifdef __GLIBC__
#define RUN_FIRST(function)                                                                        \
    __attribute__((used, section(".preinit_array"))) static void (*const first)(void) = function;
#else /* musl runs no such array, so this cuts in at the constructor's first call */
#define RUN_FIRST(function)                                                                        \
    unsigned long getauxval(unsigned long type)                                                    \
    {                                                                                              \
        static __typeof__(getauxval) *real;                                                        \
        if (!real) {                                                                               \
            real = dlsym(RTLD_NEXT, "getauxval");                                                  \
            function();                                                                            \
        }                                                                                          \
        return real(type);                                                                         \
    }
#endif
