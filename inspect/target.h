/* The process under inspection, as /proc shows it. What cannot be done ends the tool with a
 * message. */
#pragma once

#include "base/compiler.h"

#include <stdio.h>

struct target {
    int pid;
    int thread; /* the folder of one that is alive, which the main thread need not be */
    int memory; /* stays tied to this program: no later owner of the pid, and no exec, is reached */
    long inner_pid; /* as the process knows it */
    long filters;   /* the most seccomp filters that a thread has */
};

struct target target_open(int pid);
FILE *target_open_maps(const struct target *target);

/* Keeps other copies of the tool away until this one has ended, from inside a container too. */
void target_claim(const struct target *target);
/* Whether it has a seccomp filter beyond the tool's own and a container's. */
bool target_is_sandboxed(const struct target *target);
bool target_is_stopped(const struct target *target);

/* False unless all of it is there. */
bool target_read(const struct target *target, uintptr_t address, void *data, size_t size);
bool target_write(const struct target *target, uintptr_t address, const void *data, size_t size);
