/* glibc's figures, however they are asked for. */
#include "check.h"

#include <dlfcn.h>

/* As Python's ctypes finds them. */
static void *from_libcs_handle(const char *name)
{
    return dlsym(dlopen("libc.so.6", RTLD_NOW), name);
}

SCENARIO(libcs_handle_gives_our_functions)
{
    const char *names[] = {"mallinfo", "malloc_stats", "malloc_info", "malloc_trim", "mallinfo2"};
    for (int i = 0; i < (__GLIBC_PREREQ(2, 33) ? 5 : 4); i++)
        CHECK(from_libcs_handle(names[i]) == dlsym(RTLD_DEFAULT, names[i]));
}

static void *use_an_arena(void *nothing)
{
    (void)nothing;
    return malloc(5000);
}

/* Prints two documents: with 8 MiB of small blocks, and after half of them were freed. */
SCENARIO(xml_before_and_after_freeing)
{
    void *kept = NULL, *freed = NULL;
    join(start_thread(use_an_arena, NULL));
    for (size_t i = 0; i < 4 * MIB / 64; i++)
        CHECK(fill(&kept, 64, 1) && fill(&freed, 64, 1));
    CHECK(malloc_info(0, stdout) == 0 && malloc_info(1, stdout) != 0);
    drain(&freed);
    CHECK(malloc_info(0, stdout) == 0);
}
