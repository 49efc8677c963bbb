/* Live memory by call stack at one moment, estimated from the samples. */
#pragma once

#include "stacks/sampler.h"

enum { SITE_DEPTH = 12 };

/* Stacks that agree in their innermost SITE_DEPTH frames count as one site. */
struct site {
    uint64_t key;
    const struct sample_stack *stack;
    size_t bytes;
};

struct census {
    uint64_t time; /* in milliseconds; 0 if none has been taken */
    size_t samples, bytes;
    struct site sites[4096]; /* a hash table, which drops the least when it is full */
};

static inline size_t site_depth(const struct site *site)
{
    return min_size(site->stack->depth, SITE_DEPTH);
}

void census_take(struct census *census);
/* What this census has for a site of another. */
size_t census_bytes_at(const struct census *census, const struct site *site);
