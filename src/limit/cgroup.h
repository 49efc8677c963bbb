/* The cgroup that limits this process's memory: the least limit from its own cgroup up the tree,
 * and the use at that level. Calls must not overlap. None allocates or needs much stack, except
 * cgroup_find, which is for start-up. */
#pragma once

#include "base/compiler.h"

struct cgroup_limit {
    size_t bytes;     /* SIZE_MAX if there is none */
    const char *file; /* such as "memory.max" */
    const char *folder;
    int folder_length;
};

struct cgroup_use {
    size_t total; /* what the kernel cannot reclaim; 0 if that is unknown */
    bool itemised;
    size_t anonymous, shared, kernel;
    bool kernel_counts; /* in the total */
};

/* root is put before every path: "" outside tests. */
void cgroup_find(const char *root);
/* From now on, files stay open once they have been read. */
void cgroup_keep_files(void);

/* A file that can no longer be read counts as it last was. */
struct cgroup_limit cgroup_read_limit(void);
/* The use where the limit was last found. Itemising is costly, so a total that is below
 * itemise_from even with the page cache is left at that. */
struct cgroup_use cgroup_read_use(size_t itemise_from);
