/* Which file each address of a stack belongs to. An unloaded module keeps its tag (module.h), and
 * so appears at addresses of its own. For the thread whose turn it is to report. */
#pragma once

#include "stacks/module.h"

struct mapping {
    uintptr_t start, end;
    uint64_t offset;
    const char *path;
    bool is_stale; /* the path now leads to another build, or nowhere */
};

typedef void mapping_visitor(const struct mapping *mapping, void *context);

/* The kernel's list of the process's mappings. */
const char *mappings_file(void);

/* Notes which modules are unloaded. What follows goes by that note. */
void mappings_survey(void);

/* The address as the mappings know it. */
uintptr_t mappings_resolve(uintptr_t address);

void mappings_each_unloaded(mapping_visitor *visit, void *context);
/* The executable mappings of files, and then the unloaded ones. */
void mappings_each(char *buffer, size_t size, mapping_visitor *visit, void *context);
