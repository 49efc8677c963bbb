/* The whole malloc family, with sizes up to 4 MiB. Threads trade blocks, exit and are replaced,
 * while the main thread forks, trims and reads figures. Arguments: SEED THREADS_IN_ALL */
#include "check.h"

/* C++'s operators and glibc's second names, whose blocks are malloc's. */
void *operator_new(size_t size) __asm__("_Znwm");
void *operator_new_array(size_t size) __asm__("_Znam");
void operator_delete(void *block) __asm__("_ZdlPv");
void operator_delete_array(void *block) __asm__("_ZdaPv");
void operator_delete_sized(void *block, size_t size) __asm__("_ZdlPvm");
void operator_delete_array_sized(void *block, size_t size) __asm__("_ZdaPvm");
void *second_malloc(size_t size) __asm__("__libc_malloc");
void *second_calloc(size_t count, size_t size) __asm__("__libc_calloc");
void *second_realloc(void *block, size_t size) __asm__("__libc_realloc");
void *second_memalign(size_t alignment, size_t size) __asm__("__libc_memalign");
void second_free(void *block) __asm__("__libc_free");

#define ANY(random, first, ...)                                                                    \
    ({                                                                                             \
        __typeof__(first) *choices[] = {first, __VA_ARGS__};                                       \
        choices[pick(random, sizeof choices / sizeof *choices)];                                   \
    })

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
    void *block = way == 1   ? ANY(random, second_memalign, memalign)(alignment, size)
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
                           : way == 1 ? ANY(random, second_calloc, calloc)(1, size)
                           : way == 2
                               ? ANY(random, second_malloc, operator_new, operator_new_array)(size)
                               : malloc(size);
    if (block && way == 1)
        verify((struct item){block, size, 0}, size);
    return mark(block, size, random);
}

static void release(struct item *item, uint64_t *random)
{
    if (item->block)
        verify(*item, item->size);
    if (pick(random, 4))
        ANY(random, second_free, free, operator_delete, operator_delete_array)(item->block);
    else
        ANY(random, operator_delete_sized, operator_delete_array_sized)(item->block, item->size);
    item->block = NULL;
}

static void resize(struct item *item, uint64_t *random)
{
    size_t size = pick(random, 2) ? pick_size(random) : item->size + pick(random, item->size / 4);
    CHECK(item->block = ANY(random, second_realloc, realloc)(item->block, size));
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
            release(&slots[slot], random);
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

static void ask_for_figures(void)
{
    CHECK(mallinfo2().arena && mallopt(M_PERTURB, 0) && malloc_info(0, stderr) == 0);
    malloc_stats();
}

static void disturb(uint64_t seed)
{
    ask_for_figures();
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
    CHECK(stderr = fopen("/dev/null", "w")); /* sanitizers write to the descriptor */
    for (size_t born = 0; born < count + THREADS; born++) {
        if (born >= THREADS)
            join(threads[born % THREADS]);
        if (born < count)
            threads[born % THREADS] = start_thread(work, (void *)born);
        if (born % THREADS == THREADS - 1)
            disturb(born);
    }
    uint64_t random = number_argument(0);
    for (size_t slot = 0; slot < SLOTS; slot++)
        release(&slots[slot], &random);
}
