/* The code of the program and its libraries, found without the loader's lock.
 *
 * After dlclose another library may take the same addresses. So a module that can be unloaded has
 * a tag, which stacks carry in the unused high bits of each address in it. */
#pragma once

#include "stacks/probe.h"

enum { MODULE_TAG_SHIFT = 48, MODULE_TAGS = 16384 };
#define MODULE_TAG_MASK (UINTPTR_MAX << MODULE_TAG_SHIFT)
/* The tag of code that lies in no module, which as a rule the program has generated. */
#define MODULE_TAG_NONE ((uintptr_t)MODULE_TAGS << MODULE_TAG_SHIFT)

ALWAYS_INLINE bool module_is_generated(uintptr_t address)
{
    return (address & MODULE_TAG_MASK) == MODULE_TAG_NONE;
}

/* One executable segment of one build of a file, at one address. It never changes. */
struct module {
    struct module *next;
    uintptr_t tag; /* 0 if it stays for the life of the process */
    uintptr_t start, end;
    uint64_t offset;        /* of start, in the file */
    uintptr_t unwind_index; /* .eh_frame_hdr, or 0 */

    /* The rest is set only where there is a tag. */
    uint64_t fingerprint;
    /* Bytes that tell this build from others, and where they lie while it is loaded: the start of
     * the build id, or else all that the fingerprint covers. */
    uintptr_t mark_address;
    size_t mark_size;
    char *mark;
    char path[];
};

/* The module that holds this address now, or NULL. */
const struct module *module_at(uintptr_t address);
/* Every module seen so far, loaded or not, by way of next. */
const struct module *module_first(void);

bool module_is_loaded(const struct module *module);
/* Whether the file is the build that the module was loaded from. */
bool module_matches_file(const struct module *module, int fd);

ALWAYS_INLINE bool module_read(const struct module *module, void *to, uintptr_t from, size_t size)
{
    return probe_copy(to, from, size, module->tag);
}
