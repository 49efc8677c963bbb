/* A module that libc loads. It goes round the preload in the way that LOOK_UP names. */
#include <dlfcn.h>
#include <stdlib.h>
#include <unistd.h>

/* Only one of these is imported. The plugin runs as it is loaded. */
#define BY_dlopen dlopen(getenv("PLUGIN"), RTLD_NOW | RTLD_DEEPBIND)
#define BY_dlmopen dlmopen(LM_ID_BASE, getenv("PLUGIN"), RTLD_NOW | RTLD_DEEPBIND)
#define BY_dlsym (dlsym(RTLD_NEXT, "free") == (void *)free)
#define BY_dlvsym (dlvsym(RTLD_NEXT, "free", FIRST_VERSION) == (void *)free)

#ifdef __x86_64__
#define FIRST_VERSION "GLIBC_2.2.5"
#else
#define FIRST_VERSION "GLIBC_2.17"
#endif

#ifndef LOOK_UP
#define LOOK_UP BY_dlopen
#endif

__attribute__((constructor)) static void run(void)
{
    _exit(!LOOK_UP);
}
