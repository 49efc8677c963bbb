/* Runs a job in a short-lived copy of the process. There it may load libraries, open descriptors,
 * allocate, hang or crash, and the program notices nothing. */
#pragma once

#include "base/compiler.h"

/* Mapped at start-up and touched only by the copy. */
struct helper_memory {
    _Alignas(64) char stack[512 * KIB];
    char heap[512 * KIB];
    char ballast[MIB]; /* unmapped in the copy, so that libraries load under ulimit -v or -d */
};

/* Copies data back after the job. Returns 0, or an errno if the copy could not start or did not
 * finish in time. Of the descriptors, the job keeps only file, which may be -1. */
int helper_run(struct helper_memory *memory, unsigned time_limit_ms, void (*job)(void *data),
               void *data, size_t size, int file);

/* For a job that has not allocated yet: a larger heap, if the system allows it. */
void helper_enlarge_heap(size_t size);
