/* What the kernel says about this process's memory. */
#pragma once

#include "base/compiler.h"

/* The cgroup's limit, or RAM if that is less. root is put before every path: "" outside tests. */
size_t memory_available(const char *root);

struct memory_use {
    size_t resident;
    size_t anonymous;   /* the part that no file backs, which the kernel cannot drop */
    size_t mapped_data; /* private and writable, resident or not */
};

/* Zeroes if /proc cannot be read. Keeps errno. */
struct memory_use memory_in_use(void);
