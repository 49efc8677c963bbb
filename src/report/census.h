/* Live memory by call stack at one moment, estimated from the samples, beside all of RSS. */
#pragma once

#include "report/rss_parts.h"
#include "stacks/sampler.h"

enum { SITE_DEPTH = 12 };

/* Stacks that agree in the frames that a report shows count as one site. */
struct site {
    uint64_t key;
    const struct sample_stack *stack;
    size_t bytes;
};

struct census {
    uint64_t time; /* in milliseconds; 0 if none has been taken */
    struct rss_parts parts;
    size_t samples, bytes;
    struct site sites[4096]; /* a hash table, which drops the least when it is full */
};

struct site_frames {
    size_t depth;
    uintptr_t addresses[SITE_DEPTH];
};

/* The innermost frames. Where generated code lies further out, that is the application's, and some
 * of those give way to it. */
struct site_frames site_frames(const struct site *site);

void census_take(struct census *census, const struct rss_parts *parts);
/* What this census has for a site of another. */
size_t census_bytes_at(const struct census *census, const struct site *site);
