/* A seeded random test against a model. Every block is filled with a pattern of its own, so overlap
 * and lost contents show when it is next looked at. Threads trade blocks through shared slots.
 * The includer defines model_allocate, model_resize and model_release. */
#pragma once

#include "check.h"

enum { MODEL_SLOTS = 1 << 15 };

struct held {
    unsigned char *block;
    size_t size;
    unsigned char pattern;
    bool busy;
};

static struct held model[MODEL_SLOTS];
/* If set, sizes are spread over this many doublings, and few slots are used. */
static size_t model_doublings;

static unsigned char *model_allocate(size_t size, uint64_t *random);
/* Keeps the first bytes, up to the lesser size. */
static unsigned char *model_resize(unsigned char *block, size_t old_size, size_t size);
static void model_release(unsigned char *block, size_t size);

static inline size_t model_size(uint64_t *random)
{
    if (model_doublings)
        return 1 + pick(random, (size_t)2 << pick(random, model_doublings));
    return 1 + pick(random, pick(random, 16) ? 136 : 5000);
}

static inline void model_verify(const struct held *held, size_t size)
{
    CHECK(held->block[0] == held->pattern && memcmp(held->block, held->block + 1, size - 1) == 0);
}

static inline void model_step(struct held *held, bool filling, uint64_t *random)
{
    if (__atomic_exchange_n(&held->busy, true, __ATOMIC_ACQUIRE))
        return;
    size_t size = model_size(random);
    if (held->block)
        model_verify(held, held->size);
    if (held->block && (!filling || pick(random, 2))) {
        model_release(held->block, held->size);
        held->block = NULL;
    } else if (held->block) {
        CHECK(held->block = model_resize(held->block, held->size, size));
        model_verify(held, size < held->size ? size : held->size);
    } else if (filling) {
        CHECK(held->block = model_allocate(size, random));
    }
    if (held->block) {
        held->pattern = (unsigned char)pick(random, 256);
        memset(held->block, held->pattern, held->size = size);
    }
    __atomic_store_n(&held->busy, false, __ATOMIC_RELEASE);
}

/* Runs of steps that fill or that only free, through neighbouring slots or scattered ones. */
static inline void model_run(uint64_t random, size_t steps)
{
    size_t slots = model_doublings ? 512 : MODEL_SLOTS, bits = (size_t)__builtin_ctzl(slots);
    while (steps) {
        bool filling = pick(&random, 2), scattered = pick(&random, 2);
        size_t slot = pick(&random, slots),
               length = 1 + pick(&random, 1 << pick(&random, bits + 2));
        for (; length && steps; length--, steps--) {
            slot = scattered ? pick(&random, slots) : (slot + 1) % slots;
            model_step(&model[slot], filling, &random);
        }
    }
}

static inline void model_empty(void)
{
    uint64_t random = 0;
    for (size_t slot = 0; slot < MODEL_SLOTS; slot++)
        model_step(&model[slot], false, &random);
}
