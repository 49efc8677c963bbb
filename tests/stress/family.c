/* The whole malloc family, with sizes up to 4 MiB. Threads trade blocks, exit and are replaced,
 * while the main thread forks and trims. Arguments: SEED THREADS_IN_ALL */
#include "check.h"

enum { THREADS = 8, SLOTS = 512, STEPS = 1500, STRIDE = 1021 };

struct item {
    unsigned char *block;
    size_t size;
    unsigned char pattern;
};

static struct item slots[SLOTS];
static bool is_taken[SLOTS];

/* Each power of two is about as likely as the next, but the greatest are rare. */
static size_t pick_size(uint64_t *random)
{
    return 1 + pick(random, 16UL << pick(random, pick(random, 8) ? 13 : 19));
}

/* Marks lie on all of the first bytes, where links would go, and then a few on every page. */
static size_t next_mark(size_t offset)
{
    return offset + (offset < 64 ? 1 : STRIDE);
}

static void verify(struct item item, size_t size)
{
    for (size_t offset = 0; offset < item.size && offset < size; offset = next_mark(offset))
        CHECK(item.block[offset] == item.pattern);
    CHECK(size < item.size || item.block[item.size - 1] == item.pattern);
}

static struct item mark(unsigned char *block, size_t size, uint64_t *random)
{
    CHECK(block && malloc_usable_size(block) >= size);
    struct item item = {block, size, (unsigned char)(1 + pick(random, 255))};
    for (size_t offset = 0; offset < size; offset = next_mark(offset))
        block[offset] = item.pattern;
    block[size - 1] = item.pattern;
    return item;
}

static void *allocate_aligned(size_t size, uint64_t *random)
{
    size_t way = pick(random, 5);
    size_t alignment = way < 3 ? 16UL << pick(random, 10) : (size_t)getpagesize();
    void *block = way == 1   ? memalign(alignment, size)
                  : way == 2 ? aligned_alloc(alignment, size)
                  : way == 3 ? valloc(size)
                  : way == 4 ? pvalloc(size)
                             : NULL;
    CHECK(way || posix_memalign(&block, alignment, size) == 0);
    CHECK((uintptr_t)OPAQUE(block) % alignment == 0);
    return block;
}

static struct item allocate(uint64_t *random)
{
    size_t size = pick_size(random), way = pick(random, 4);
    unsigned char *block = way == 0   ? allocate_aligned(size, random)
                           : way == 1 ? calloc(1, size)
                                      : malloc(size);
    if (block && way == 1)
        verify((struct item){block, size, 0}, size);
    return mark(block, size, random);
}

static void release(struct item *item)
{
    if (item->block)
        verify(*item, item->size);
    free(item->block);
    item->block = NULL;
}

static void resize(struct item *item, uint64_t *random)
{
    size_t size = pick(random, 2) ? pick_size(random) : item->size + pick(random, item->size / 4);
    CHECK(item->block = realloc(item->block, size));
    verify(*item, size);
    *item = mark(item->block, size, random);
}

static void trade(uint64_t *random, size_t steps)
{
    for (size_t step = 0; step < steps; step++) {
        size_t slot = pick(random, SLOTS);
        if (__atomic_exchange_n(&is_taken[slot], true, __ATOMIC_ACQUIRE))
            continue;
        if (!slots[slot].block)
            slots[slot] = allocate(random);
        else if (pick(random, 2))
            resize(&slots[slot], random);
        else
            release(&slots[slot]);
        __atomic_store_n(&is_taken[slot], false, __ATOMIC_RELEASE);
    }
}

/* A heap that grows while it is filled gets huge pages, and one that empties is trimmed. */
static void *work(void *number)
{
    uint64_t random = number_argument(0) * 1000 + (uintptr_t)number;
    void *chain = NULL;
    trade(&random, STEPS);
    fill(&chain, 64 + pick(&random, 8000), (uintptr_t)number % 8 ? MIB : 32 * MIB);
    trade(&random, STEPS);
    drain(&chain);
    return NULL;
}

static void disturb(uint64_t seed)
{
    malloc_trim(0);
    pid_t child = fork();
    if (child == 0) {
#ifndef __SANITIZE_THREAD__ /* it takes what the lost threads were doing for races */
        trade(&seed, STEPS);
        malloc_trim(0);
#endif
        _exit(0);
    }
    check_child(child);
}

SCENARIO(family)
{
    pthread_t threads[THREADS];
    size_t count = number_argument(1);
    for (size_t born = 0; born < count + THREADS; born++) {
        if (born >= THREADS)
            join(threads[born % THREADS]);
        if (born < count)
            threads[born % THREADS] = start_thread(work, (void *)born);
        if (born % THREADS == THREADS - 1)
            disturb(born);
    }
    for (size_t slot = 0; slot < SLOTS; slot++)
        release(&slots[slot]);
}
