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

SCENARIO(freed_blocks_are_not_in_use)
{
    for (size_t size = 64; size <= 16 * MIB; size *= 8)
        for (int round = 0; round < 3; round++) {
            fill_and_drain(size, 20 * MIB);
            struct mallinfo2 info = mallinfo2();
            CHECK((size_t)info.uordblks + info.hblkhd < MIB / 4);
        }
}

/* Makes each kind of request COUNT times, and keeps the blocks. Arguments: COUNT BURST_MIB */
SCENARIO(known_requests)
{
    for (size_t i = number_argument(0); i; i--) {
        const size_t sizes[] = {128, 129, 256, 257, 1024, 1025, 4096, 4100};
        for (size_t j = 0; j < sizeof sizes / sizeof *sizes; j++)
            memset(OPAQUE(malloc(sizes[j])), 1, sizes[j]);
        free(OPAQUE(malloc(16)));
        void *pooled = OPAQUE(malloc(60)), *other = OPAQUE(malloc(600));
        OPAQUE(realloc(pooled, 64));
        OPAQUE(realloc(other, 599));
    }
    fill_and_drain(96, number_argument(1) * MIB);
    fill_and_drain(5000, number_argument(1) * MIB);
}

SCENARIO(one_refused_request)
{
    CHECK(!OPAQUE(malloc(100 * MIB)));
}
