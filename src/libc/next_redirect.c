/* Makes look-ups that go straight to libc find us too. A plugin opened with RTLD_DEEPBIND, or a
 * dlsym on libc's handle, would otherwise hand pool blocks to libc's own free. */
#include "libc/next.h"

static const char *const family[] = {
    "free", "malloc", "calloc", "realloc", "memalign", "aligned_alloc", "posix_memalign", "valloc",
    "pvalloc", "malloc_trim", "malloc_usable_size", "mallopt", "mallinfo", "mallinfo2",
    "malloc_stats", "malloc_info",
    /* Not every glibc has a default version of the next three. They follow free. */
    "cfree", "free_sized", "free_aligned_sized",
    /* A wrapper between us and libc may be built on these. */
    "__libc_malloc", "__libc_free", "__libc_calloc", "__libc_realloc", "__libc_memalign"};

static struct object real;
static struct definition ours[COUNT_OF(family)];
static size_t count;

static void redirect(void)
{
    object_redefine(&real, ours, count);
}

/* The entries lie on a dozen pages. Copying those is the largest cost of start-up, and is put off
 * in a program that has no means to look anything up. */
void next_redirect_libc(const struct object *self)
{
    const size_t second_names = COUNT_OF(family) - 5, follow_free = second_names - 3;
    real = object_of_libc();
    uint64_t contested = object_others_may_define(family, second_names, &real);
    /* Such a wrapper would look libc's function up and call us in a circle. */
    for (size_t i = 0; i < (libc.kind >= LIBC_OWN ? COUNT_OF(family) : second_names); i++) {
        size_t leader = i >= follow_free && i < second_names ? 0 : i;
        if (!(contested >> leader & 1) ||
            object_holds(&real, next_definition_if_any(family[leader])))
            ours[count++] = (struct definition){family[i], object_symbol(self, family[i]), false};
    }
    if (!native_put_off(redirect, &real))
        redirect();
}
