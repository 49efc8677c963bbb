/* Calls that come before any constructor, through a dlsym that allocates as it did before glibc
 * 2.34, with so many keys taken that pthread_setspecific allocates too. */
#include "check.h"

#include <dlfcn.h>

static char *from_dlsym, *before_start[2];

/* Must end in a tail call, so that RTLD_NEXT still sees who asked. */
void *dlsym(void *handle, const char *name)
{
    static const char *const versions[] = {"GLIBC_2.34", "GLIBC_2.17", "GLIBC_2.2.5"};
    static void *(*real)(void *, const char *);
    for (int i = 0; i < 3 && !real; i++)
        real = dlvsym(RTLD_NEXT, "dlsym", versions[i]);
    if (!from_dlsym)
        from_dlsym = calloc(4, 10);
    CHECK(real);
    return real(handle, name);
}

static void run_first(void)
{
    for (pthread_key_t key = 0; key < 50;)
        CHECK(pthread_key_create(&key, NULL) == 0);
    before_start[0] = strdup("small");
    before_start[1] = memcpy(malloc(MIB), "large", 6);
}
__attribute__((section(".preinit_array"), used)) static void (*const first)(void) = run_first;

static void *allocate(void *nothing)
{
    fill_and_drain(48, 64 * KIB);
    return nothing;
}

SCENARIO(early_blocks_stay_usable)
{
    CHECK(from_dlsym && malloc_usable_size(from_dlsym) >= 40 && !from_dlsym[39]);
    memcpy(from_dlsym, "buffer", 7);
    CHECK(strcmp(realloc(from_dlsym, 5000), "buffer") == 0);
    CHECK(strcmp(realloc(before_start[0], 64), "small") == 0);
    CHECK(strcmp(realloc(before_start[1], 2 * MIB), "large") == 0);
    join(start_thread(allocate, NULL));
}
