/* What a program may expect of musl's allocator. Each scenario passes without us too. */
#include "check.h"

#include <dlfcn.h>
#include <locale.h>

SCENARIO(resizing_to_nothing_gives_a_block)
{
    for (size_t size = 0; size < 4 * MIB; size = 3 * size + 1) {
        void *block = realloc(malloc(size), 0), *other = malloc(0);
        CHECK(block && other && block != other);
        free(block);
        free(other);
    }
}

SCENARIO(unusual_alignments_are_refused)
{
    void *block = &block;
    CHECK(!memalign(OPAQUE(24UL), 8) && errno == EINVAL);
    CHECK(posix_memalign(&block, 24, 8) == EINVAL && block == &block);
}

SCENARIO(calloc_clears_used_memory)
{
    for (size_t size = 100; size < 4 * MIB; size += size / 7)
        for (int round = 0; round < 4; round++) {
            free(OPAQUE(memset(malloc(size), 1, size)));
            char *block = OPAQUE(calloc(size, 1));
            CHECK(!*block && memcmp(block, block + 1, malloc_usable_size(block) - 1) == 0);
            free(block);
        }
}

SCENARIO(a_large_calloc_touches_no_page)
{
    long before = faults();
    CHECK(OPAQUE(calloc(256, MIB)) && faults() < before + 100);
}

/* These take their memory from musl's allocator directly, among our blocks. */
SCENARIO(musls_own_requests_go_on_beside_ours)
{
    for (int round = 0; round < 2000; round++) {
        locale_t locale = duplocale(LC_GLOBAL_LOCALE);
        CHECK(locale && !dlopen("no such library", RTLD_NOW) && atexit(tzset) == 0);
        fill_and_drain(16 + (size_t)round, 64 * KIB);
        CHECK(strstr(dlerror(), "no such library"));
        freelocale(locale);
    }
}
