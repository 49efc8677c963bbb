/* Where this process's memory cgroup is mounted. */
#pragma once

#include "base/compiler.h"

#include <limits.h>

struct cgroup_mount {
    char folder[PATH_MAX]; /* the process's own cgroup, which a container may lack; "" if none */
    size_t top_length;     /* the start of folder that is the mount point */
    bool version_1;
};

void cgroup_mount_find(struct cgroup_mount *found, const char *root);
