/* What happens when the program's allocation does not come to us. */
#include "base/output.h"
#include "base/settings.h"
#include "cache/list_id.h"
#include "interposed.h"
#include "libc/ledger.h"

#include <dlfcn.h>
#include <errno.h>

/* Another allocator may come before us, or a wrapper that passes every call on. */
static bool sees_malloc(void)
{
    void *(*allocate)(size_t) = dlsym(RTLD_DEFAULT, "malloc");
    void (*release)(void *) = dlsym(RTLD_DEFAULT, "free");
    size_t before = ledger_live();
    void *block = allocate(LEAST_MAPPED - 4 * KIB);
    bool seen = !block || ledger_live() != before || libc.kind == LIBC_UNKNOWN;
    release(block);
    return seen;
}

/* Runs after start-up. */
__attribute__((constructor)) static void check_interposing(void)
{
    if (settings.limit && dlsym(RTLD_DEFAULT, "malloc") != malloc && !sees_malloc())
        output_message(
            "SGIPOOL_LIMIT does not cover the malloc of %s, which is another allocator's",
            program_invocation_short_name);
}
