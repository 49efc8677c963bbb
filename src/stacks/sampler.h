/* Samples allocations with their call stacks. Every allocated byte is equally likely to trigger a
 * sample. Sampled blocks always come from libc, so that the pool's free need not look for them.
 *
 * The tables only grow and take no lock, so they can be read from a signal handler and survive a
 * fork at any moment. */
#pragma once

#include "stacks/backtrace.h"

/* Samples of one stack whose sizes are alike, since readers scale a row by its mean size. */
struct sample_row {
    struct sample_row *next;
    struct sample_stack *stack;
    size_t size_key;
    size_t total_count, total_bytes;
    /* A running estimate of the bytes that were live at a peak and have gone since. It stood at
     * gone_before when the first of those of gone_peak went. */
    size_t gone, gone_before;
    int64_t gone_peak;
    size_t live_count, live_bytes, peak_estimate; /* as of the last sampler_each_row */
};

struct sample_stack {
    struct sample_stack *next;
    struct sample_row *rows;
    uint64_t hash;
    size_t depth;
    uintptr_t addresses[];
};

struct sample {
    struct sample_row *row; /* NULL: the block was not sampled */
    size_t size;
};

/* A slot belongs to whoever put a block in it, until that block is forgotten. */
struct sample_slot {
    struct sample_slot *next;
    const void *block;
    struct sample sample;
    size_t estimate;     /* the bytes that the sample stands for */
    int64_t peak_before; /* the block was live at the peak if that has risen since */
};

enum { SAMPLER_FILTER_BITS = 14, SAMPLER_STACK_BITS = 12 };

struct sampler_tables {
    uint16_t filter[1 << SAMPLER_FILTER_BITS]; /* live samples by hash; small, to stay cached */
    struct sample_stack *stacks[1 << SAMPLER_STACK_BITS];
    struct sample_slot *slots[1 << SAMPLER_FILTER_BITS];
    int64_t live, peak; /* the sum of the slots' estimates, and its greatest value */
};

struct sampler {
    uint16_t *filter; /* the tables', or NULL while sampling is off */
    size_t rate;      /* the mean gap between the tables' samples, in bytes */
    struct sampler_tables *tables;
};

extern HIDDEN struct sampler sampler;

ALWAYS_INLINE bool sampler_is_on(void)
{
    return UNLIKELY(PEEK(sampler.filter));
}

ALWAYS_INLINE size_t sampler_hash(const void *block)
{
    return (uintptr_t)block * 0x9e3779b97f4a7c15 >> (64 - SAMPLER_FILTER_BITS);
}

/* False for nearly every block that is not a sample, and then sampler_forget need not be called. */
ALWAYS_INLINE bool sampler_may_hold(const void *block)
{
    const uint16_t *filter = PEEK(sampler.filter);
    return UNLIKELY(filter) && UNLIKELY(PEEK(filter[sampler_hash(block)]));
}

/* One thread at a time may call these two, while others allocate. A start forgets all earlier
 * samples, and fails if there is no memory for the tables. A stop leaves the tables as they are. */
bool sampler_start(size_t rate);
void sampler_stop(void);

/* The bytes until the next sample: exponentially distributed, and at least 1. */
size_t sampler_draw_gap(void);

void sampler_record(const void *block, size_t size, const void *caller);
/* Call this before the block is freed or moved. */
struct sample sampler_forget(const void *block);
/* Undoes sampler_forget, for a block that has stayed after all. */
void sampler_hold(const void *block, struct sample sample);

/* How many blocks each of these samples stands for. */
double sampler_weight(size_t count, size_t bytes);
/* The live bytes that a row stands for. */
size_t sampler_estimate(const struct sample_row *row);
/* For the thread whose turn it is to report. */
void sampler_each_row(void (*visit)(const struct sample_row *row, void *context), void *context);
