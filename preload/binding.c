/* Makes look-ups that go straight to libc find us too. A plugin opened with RTLD_DEEPBIND, or a
 * dlsym on libc's handle, would otherwise hand pool blocks to libc's own free. */
#include "base/object.h"
#include "base/output.h"
#include "base/settings.h"
#include "interposed.h"
#include "libc/next.h"
#include "report/counters.h"

#include <dlfcn.h>
#include <errno.h>

static void redirect_libc(void)
{
#define OURS(name)                                                                                 \
    {                                                                                              \
#name, name                                                                                \
    }
    struct definition family[] = {
        OURS(malloc), OURS(free), OURS(calloc), OURS(realloc), OURS(memalign), OURS(aligned_alloc),
        OURS(posix_memalign), OURS(valloc), OURS(pvalloc), OURS(malloc_trim),
        OURS(malloc_usable_size),
        /* Not every glibc has a default version of the last three. They follow free. */
        OURS(cfree), OURS(free_sized), OURS(free_aligned_sized)};
    const size_t always_present = COUNT_OF(family) - 3;
    struct object glibc = object_at(next_definition("gnu_get_libc_version"));
    /* A wrapper between us and libc would look libc's function up and call us in a circle. */
    size_t count = 0;
    for (size_t i = 0; i < COUNT_OF(family); i++)
        if (object_holds(&glibc, next_definition(i < always_present ? family[i].name : "free")))
            family[count++] = family[i];
    object_redefine(&glibc, family, count);
}

void next_on_resolved(void)
{
    extensions_bind();
    operators_bind();
    /* Opened with dlopen, or behind libc in the search order, we interpose nothing. This look-up
     * also clears any dlerror that ours have left. */
    if (dlsym(RTLD_DEFAULT, "__libc_free") == libc_named_free)
        redirect_libc();
}

/* Another allocator may come before us, or a wrapper that passes every call on. */
static bool sees_malloc(void)
{
    void *(*allocate)(size_t) = dlsym(RTLD_DEFAULT, "malloc");
    void (*release)(void *) = dlsym(RTLD_DEFAULT, "free");
    size_t before = counters_libc_live();
    void *block = allocate(2UL * GREATEST_MAX_SIZE);
    bool seen = !block || counters_libc_live() != before;
    release(block);
    return seen;
}

/* Runs after start-up. If allocation bypasses us, threads may exist by our first call. */
__attribute__((constructor)) static void check_interposing(void)
{
    if (dlsym(RTLD_DEFAULT, "calloc") != calloc)
        libc_resolve();
    if (settings.limit && dlsym(RTLD_DEFAULT, "malloc") != malloc && !sees_malloc())
        output_message(
            "SGIPOOL_LIMIT does not cover the malloc of %s, which is another allocator's",
            program_invocation_short_name);
}
