/* The C allocation family, as programs rely on it. */
#include "check.h"

#include <dlfcn.h>
#include <sys/mman.h>

#define REFUSED(call) (errno = 0, !OPAQUE(call) && errno == ENOMEM)

static bool is_aligned(void *block, size_t alignment)
{
    return block && (uintptr_t)OPAQUE(block) % alignment == 0;
}

SCENARIO(the_boundary_is_at_128_bytes)
{
    for (size_t size = 0; size <= 300; size++)
        CHECK(is_pooled(malloc(size)) == (size <= 128) &&
              is_pooled(calloc(size, 1)) == (size <= 128));
}

SCENARIO(every_result_is_aligned)
{
    for (size_t size = 0; size <= 260; size++) {
        CHECK(is_aligned(malloc(size), 16) && is_aligned(malloc(size), 16));
        CHECK(is_aligned(calloc(1, size), 16) && is_aligned(realloc(NULL, size), 16));
        for (size_t alignment = 8; alignment <= 8192; alignment *= 2) {
            void *block = NULL;
            CHECK(posix_memalign(&block, alignment, size) == 0 && is_aligned(block, alignment));
            CHECK(is_aligned(block, 16) && malloc_usable_size(block) >= size);
            CHECK(is_aligned(memalign(alignment, size), alignment));
            CHECK(is_aligned(aligned_alloc(alignment, size), alignment));
        }
    }
    size_t page = (size_t)getpagesize();
    CHECK(is_aligned(valloc(1), page) && malloc_usable_size(pvalloc(1)) >= page);
}

SCENARIO(unusual_alignments_are_libcs_business)
{
    void *block = &block;
    CHECK(posix_memalign(&block, 24, 8) == EINVAL && posix_memalign(&block, 0, 8) == EINVAL);
    CHECK(posix_memalign(&block, 4, 8) == EINVAL && block == &block);
    CHECK(is_aligned(memalign(OPAQUE(24UL), 8), 32) && is_aligned(memalign(OPAQUE(0UL), 8), 16));
    CHECK(!memalign(OPAQUE(SIZE_MAX), 8) && errno == EINVAL);
}

SCENARIO(zero_sizes)
{
    void *one = malloc(0), *other = malloc(0);
    CHECK(one && other && one != other && calloc(0, 0) && realloc(NULL, 0));
    CHECK(!realloc(one, 0) && !realloc(malloc(1000), 0) && malloc_usable_size(NULL) == 0);
    free(NULL);
}

SCENARIO(impossible_sizes_fail_and_leave_the_block)
{
    size_t most = OPAQUE(SIZE_MAX);
    void *unset = NULL;
    free(malloc(1000));
    for (size_t size = most; size > most - 5000; size -= 13)
        CHECK(REFUSED(malloc(size)) && REFUSED(memalign(64, size)) && REFUSED(pvalloc(size)));
    CHECK(REFUSED(malloc(most / 2 + 1)) && REFUSED(calloc(most / 16 + 2, 16)));
    CHECK(REFUSED(reallocarray(NULL, most / 2, 4)) && posix_memalign(&unset, 64, most) == ENOMEM);
    for (size_t size = 16; size < 1000; size *= 4) {
        char *block = memset(malloc(size), 'k', size);
        CHECK(REFUSED(realloc(OPAQUE(block), most)) && block[size - 1] == 'k');
        free(block);
    }
}

SCENARIO(errno_survives_success)
{
    errno = EDOM;
    for (size_t size = 8; size <= 4096; size *= 2)
        fill_and_drain(size, 6 * MIB);
    CHECK(errno == EDOM);
}

SCENARIO(realloc_keeps_every_usable_byte_both_ways)
{
    for (size_t from = 1; from <= 300; from += 3)
        for (size_t to = 1; to <= 300; to += 5) {
            unsigned char *block = OPAQUE(malloc(from));
            size_t usable = malloc_usable_size(block);
            for (size_t i = 0; i < usable; i++)
                block[i] = (unsigned char)(i + to);
            block = OPAQUE(realloc(block, to));
            CHECK(malloc_usable_size(block) >= to);
            for (size_t i = 0; i < usable && i < to; i++)
                CHECK(block[i] == (unsigned char)(i + to));
            free(block);
        }
}

SCENARIO(realloc_moves_between_pool_and_libc)
{
    void *block = realloc(malloc(100), 200);
    CHECK(!is_pooled(block));
    CHECK(is_pooled(realloc(block, 100)));
}

SCENARIO(a_block_that_shrinks_gives_the_rest_up)
{
    for (size_t size = 400; size < 4 * MIB; size *= 3)
        CHECK(malloc_usable_size(realloc(malloc(size), size / 2)) < size / 4 * 3);
}

SCENARIO(the_size_of_a_guarded_block_can_be_asked)
{
    size_t page = (size_t)getpagesize();
    void *stack = valloc(8 * page);
    CHECK(mprotect(stack, page, PROT_NONE) == 0 && malloc_usable_size(stack) >= 8 * page);
}

SCENARIO(perturbing_reaches_libcs_blocks)
{
    CHECK(mallopt(M_PERTURB, 0x5a));
    for (int round = 0; round < 5000; round++) {
        unsigned char *block = OPAQUE(malloc(5000));
        CHECK(block[100] == 0xa5);
        free(memset(block, 0, 5000));
    }
}

SCENARIO(every_way_to_free_works)
{
    void (*old_free)(void *) = dlsym(RTLD_DEFAULT, "cfree");
    void (*sized)(void *, size_t) = dlsym(RTLD_DEFAULT, "free_sized");
    void (*aligned)(void *, size_t, size_t) = dlsym(RTLD_DEFAULT, "free_aligned_sized");
    void (*second_name)(void *) = dlsym(RTLD_DEFAULT, "__libc_free");
    void *(*second_realloc)(void *, size_t) = dlsym(RTLD_DEFAULT, "__libc_realloc");
    void *(*from_libc)(size_t) = dlsym(RTLD_DEFAULT, "__libc_malloc");
    size_t before = 0;
    for (int round = 0; round < 20000; round++) {
        before = round == 10000 ? mallinfo2().uordblks : before;
        old_free(malloc(64));
        sized(malloc(64), 64);
        sized(from_libc(640), 640);
        aligned(aligned_alloc(64, 64), 64, 64);
        second_name(second_realloc(malloc(16), 64));
        free(realloc(from_libc(16), 64));
    }
    CHECK(mallinfo2().uordblks < before + 64 * KIB);
}

SCENARIO(mallinfo_counts_the_pool)
{
    void *chain = NULL;
    size_t before = mallinfo2().uordblks, filled = fill(&chain, 64, 3 * MIB);
    struct mallinfo2 info = mallinfo2();
    CHECK(info.uordblks - before == filled && info.arena >= info.uordblks);
    struct mallinfo (*old_mallinfo)(void) = dlsym(RTLD_DEFAULT, "mallinfo");
    CHECK((size_t)old_mallinfo().uordblks == info.uordblks);
    malloc_stats();
    drain(&chain);
    CHECK(mallinfo2().uordblks == before);
}

SCENARIO(a_pending_dlerror_survives)
{
    CHECK(!dlerror() && !dlsym(RTLD_DEFAULT, "no such symbol"));
    fill_and_drain(64, MIB);
    fill_and_drain(640, MIB);
    CHECK(strstr(dlerror(), "no such symbol"));
}
