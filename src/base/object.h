/* Loaded objects and their dynamic symbols. For start-up only: this takes the loader's lock. */
#pragma once

#include "base/compiler.h"

#include <link.h>

struct object {
    const char *name; /* without its directory */
    uintptr_t bias;
    const Elf64_Phdr *segments;
    size_t segment_count;
    const struct gnu_hash *hash; /* NULL if it has only the older kind of table */
    Elf64_Sym *symbols;
    const char *strings;
    size_t strings_size;
};

struct definition {
    const char *name;
    const void *address; /* NULL hides the symbol */
    bool is_indirect;    /* glibc's loader calls address to learn the symbol's */
};

/* An object with no segments and an empty name if there is none. */
struct object object_at(const void *address);
struct object object_of_libc(void);
bool object_holds(const struct object *object, const void *address);

/* Whether a loaded object was linked against a library whose name starts like this. */
bool object_is_needed(const char *prefix);

/* The address of a plain function or variable that the object itself defines, or NULL. */
void *object_symbol(const struct object *object, const char *name);

/* A bit for each of up to 64 names, clear if no object defines it but ours and ignored, which may
 * be NULL. */
uint64_t object_others_may_define(const char *const *names, size_t count,
                                  const struct object *ignored);

/* False if no object but ours and ignored imports or defines any of the names. */
bool object_others_may_mention(const char *const *names, size_t count,
                               const struct object *ignored);

/* Changes what later look-ups of these symbols find in the object. False if it cannot. This alone
 * takes no lock. */
bool object_redefine(const struct object *object, const struct definition *definitions,
                     size_t count);
