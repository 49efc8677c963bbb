/* A C program that loads things. Argument: the library. */
#include "check.h"

#include <dlfcn.h>
#include <time.h>

static void *load(int flags, const char *name)
{
    void *library = dlopen(arguments[0], RTLD_NOW | flags);
    CHECK(library && dlsym(library, name));
    return dlsym(library, name);
}

SCENARIO(plain_plugin)
{
    CHECK(((int (*)(void))load(0, "plugin_run"))() == 0);
}

SCENARIO(deepbind_plugin)
{
    CHECK(((int (*)(void))load(RTLD_DEEPBIND, "plugin_run"))() == 0);
}

/* Python's ctypes does this. */
SCENARIO(free_found_through_libcs_handle)
{
    ((void (*)(void *))load(0, "free"))(strdup("pooled"));
}

SCENARIO(opened_but_not_preloaded)
{
    void *(*allocate)(size_t) = load(0, "sgipool_alloc_miss");
    void (*release)(void *, size_t) = load(0, "sgipool_free_miss");
    char *first = allocate(24), *second = allocate(24);
    CHECK(second == first + 24);
    release(allocate(1000), 1000);
    CHECK(dlsym(dlopen("libc.so.6", RTLD_NOW), "malloc") == dlsym(RTLD_DEFAULT, "malloc"));
    CHECK(!is_pooled(strdup("still libc's")));
}

static void *use_and_unload(void *nothing)
{
    void *library = dlopen(arguments[0], RTLD_NOW);
    void *(*allocate)(size_t) = dlsym(library, "sgipool_alloc_miss");
    CHECK(allocate && allocate(24));
    dlclose(library);
    return nothing;
}

SCENARIO(a_thread_outlives_the_plugin)
{
    join(start_thread(use_and_unload, NULL));
}

SCENARIO(only_allocates)
{
    fill_and_drain(64, MIB);
    fill_and_drain(640, MIB);
}

/* Argument: the year that the clock must show. Building heaps again and again makes us read it. */
SCENARIO(allocates_in_another_year)
{
    for (int round = 0; round < 8; round++)
        for (size_t size = 64; size <= 4096; size *= 8)
            fill_and_drain(size, 4 * MIB);
    CHECK((size_t)gmtime(&(time_t){time(NULL)})->tm_year + 1900 == number_argument(0));
}

/* Leaves 16 MiB of libc's blocks live, after many more have come and gone. */
SCENARIO(holds_16_mib)
{
    static void *chain;
    for (int round = 0; round < 4; round++)
        fill_and_drain(1024, 32 * MIB);
    CHECK(fill(&chain, 1024, 16 * MIB) == 16 * MIB);
}
