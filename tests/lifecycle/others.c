/* Programs that bring an allocator or a heap checker, and give malloc's blocks to its own calls. */
#include "check.h"

#include <dlfcn.h>
#include <mcheck.h>

static void *find(const char *name)
{
    void *function = dlsym(RTLD_DEFAULT, name);
    CHECK(function);
    return function;
}

/* Each size comes often enough to be put on a list, were that allowed. */
SCENARIO(calls_of_jemalloc)
{
    size_t (*good_size)(size_t, int) = find("nallocx"), (*size_of)(void *, int) = find("sallocx");
    void (*release)(void *, size_t, int) = find("sdallocx");
    for (size_t size = 8; size < 4 * MIB; size += size / 2)
        for (int round = 0; round < 3000; round++) {
            free(OPAQUE(malloc(size)));
            void *block = round % 2 ? malloc(size) : realloc(calloc(1, 4), size);
            CHECK(size_of(block, 0) == good_size(size, 0));
            release(block, size, 0);
        }
}

SCENARIO(calls_of_mcheck)
{
    for (size_t size = 1; size < MIB; size += 1 + size / 8)
        for (size_t growth = 0; growth < 20; growth++) {
            void *block = realloc(malloc(size), size + growth);
            printf("%d\n", mprobe(block));
            free(block);
        }
}

SCENARIO(fills_until_refused)
{
    void *chain = NULL;
    dprintf(STDOUT_FILENO, "%zu", fill(&chain, 1024, 1024 * MIB));
}

/* Argument: the SIZE to lose. Large blocks that only small ones point to are no leak. */
SCENARIO(leaks)
{
    static void *chain;
    for (int i = 0; i < 100; i++) {
        fill(&chain, 5000, 1);
        fill(&chain, 32, 1);
        if (number_argument(0))
            OPAQUE(malloc(number_argument(0)));
    }
}

SCENARIO(allocates_under_hooks)
{
    mtrace();
    for (size_t round = 0; round < 2000; round++)
        fill_and_drain(200 + round % 3 * 700 + round % 16, 20 * KIB);
    malloc_trim(0);
}
