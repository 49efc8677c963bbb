/* Where the process's resident memory is. Every output takes these parts from here. */
#pragma once

#include "base/text.h"
#include "report/counters.h"

/* resident = live + pool_idle + libc_idle + outside, unless live blocks have pages that were never
 * touched, or /proc cannot be read, which leaves resident 0. */
struct rss_parts {
    struct figures figures;
    size_t resident, live, pool_idle, libc_idle, outside;
    size_t files;       /* the part of outside that is code and other mapped files */
    uint64_t unix_time; /* in seconds */
};

/* Call this in a turn. */
void rss_parts_read(struct rss_parts *parts);

/* "N MiB resident: ...", to the end of the line. */
void rss_parts_write(const struct rss_parts *parts, struct text *text);
