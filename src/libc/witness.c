#include "libc/witness.h"

#include "libc/top.h"

/* Sequentially consistent with the bits: a survey misses a block, or its owner sees the survey. */
static bool is_surveying;
/* A chain of sealed blocks. The release that adds one pairs with the acquire that takes them. */
static void *waiting;

static size_t place_of(const void *block)
{
    return (uintptr_t)block % REGION_SIZE / WITNESS_SPAN;
}

void witness_add(struct region *region, const void *block)
{
    size_t place = place_of(block);
    __atomic_fetch_or(&region->witnesses[place / 64], 1UL << place % 64, __ATOMIC_SEQ_CST);
}

bool witness_remove(struct region *region, const void *block)
{
    size_t place = place_of(block);
    __atomic_fetch_and(&region->witnesses[place / 64], ~(1UL << place % 64), __ATOMIC_SEQ_CST);
    return !__atomic_load_n(&is_surveying, __ATOMIC_SEQ_CST);
}

/* One that comes just too late waits for the next survey. */
void witness_free_later(void *block)
{
    void *next = PEEK(waiting);
    do
        sgipool_set_next(block, seal_secret, next, LEAST_BLOCK);
    while (!__atomic_compare_exchange_n(&waiting, &next, block, true, __ATOMIC_RELEASE,
                                        __ATOMIC_RELAXED));
}

void witness_each(struct region *region, void (*visit)(const char *block, void *context),
                  void *context)
{
    __atomic_store_n(&is_surveying, true, __ATOMIC_SEQ_CST);
    for (size_t word = 0; word < COUNT_OF(region->witnesses); word++)
        for (uint64_t bits = __atomic_load_n(&region->witnesses[word], __ATOMIC_SEQ_CST); bits;
             bits &= bits - 1) {
            size_t place = word * 64 + (size_t)__builtin_ctzl(bits);
            visit(witness_near(region_start(region) + place * WITNESS_SPAN), context);
        }
    witness_end_survey();
}

void witness_end_survey(void)
{
    __atomic_store_n(&is_surveying, false, __ATOMIC_SEQ_CST);
    for (void *block = __atomic_exchange_n(&waiting, NULL, __ATOMIC_ACQUIRE), *next; block;
         block = next) {
        next = seal_break(block);
        top_pass_to_libc(block);
    }
}
