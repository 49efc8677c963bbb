/* What the kernel says about this process's memory. */
#pragma once

#include "base/compiler.h"

size_t memory_installed(void);
/* For start-up: finds the cgroup, and returns its limit, or RAM if that is less. root is put
 * before every path: "" outside tests. */
size_t memory_available(const char *root);

struct memory_use {
    size_t resident;
    size_t anonymous;   /* the part that no file backs, which the kernel cannot drop */
    size_t mapped_data; /* private and writable, resident or not */
};

/* Zeroes if /proc cannot be read. Keeps errno. */
struct memory_use memory_in_use(void);

/* Keeps this process's file in /proc open. For start-up, and for the child of a fork. */
void memory_watch(void);
/* memory_in_use, which also reopens that file if it was lost. Calls must not overlap. */
struct memory_use memory_watched_use(void);
