/* Where the process's resident memory is. Every output takes its division from here. */
#pragma once

#include "base/text.h"
#include "report/counters.h"

/* resident = live + pool_idle + libc_idle + outside, unless live blocks have pages that were never
 * touched, or /proc cannot be read, which leaves resident 0. */
struct division {
    struct figures figures;
    size_t resident, live, pool_idle, libc_idle, outside;
    size_t files;       /* the part of outside that is code and other mapped files */
    uint64_t unix_time; /* in seconds */
};

/* Call this in a turn. */
void division_read(struct division *division);

/* "N MiB resident: ...", to the end of the line. */
void division_write(const struct division *division, struct text *text);
/* A line on what to do next, if most of the memory is not malloc's. */
void division_advise(const struct division *division, struct text *text);
