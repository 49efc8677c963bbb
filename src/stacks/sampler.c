#include "stacks/sampler.h"

#include "base/os.h"
#include "stacks/table_memory.h"

#include <string.h>

enum {
    /* Recursion makes endless distinct stacks. Past this many, new ones are cut short. */
    FULL_STACKS = 16384,
    SHORT_DEPTH = 4,
};

struct sampler sampler;
static size_t stack_count;

/* Between 0 and 1, both excluded. */
static double draw_uniform(void)
{
    return (double)(int64_t)(os_draw() >> 11 | 1) * 0x1p-53;
}

/* -ln(x), by the series of atanh on the mantissa: the library may depend on libc alone. */
static double minus_log(double x)
{
    const double ln_2 = 0.6931471805599453;
    const int mantissa_bits = 52;
    const int64_t exponent_of_half = 1022;
    union {
        double value;
        int64_t bits;
    } mantissa = {x};
    int64_t halvings = exponent_of_half - (mantissa.bits >> mantissa_bits);
    mantissa.bits += halvings * ((int64_t)1 << mantissa_bits);
    double ratio = (1 - mantissa.value) / (1 + mantissa.value), square = ratio * ratio;
    double series = 1 + square * (1.0 / 3 + square * (1.0 / 5 + square * (1.0 / 7)));
    return (double)halvings * ln_2 + 2 * ratio * series;
}

/* 1 - exp(-size / rate), by doubling a sliver of the size. */
static double chance_of(double size)
{
    const int doublings = 20;
    double chance = size / (double)PEEK(sampler.rate) / (1 << doublings);
    if (chance >= 1)
        return 1;
    for (int i = 0; i < doublings; i++)
        chance *= 2 - chance;
    return chance;
}

size_t sampler_draw_gap(void)
{
    return (size_t)(minus_log(draw_uniform()) * (double)PEEK(sampler.rate)) + 1;
}

/* Two threads may add the same stack at once. Readers add such rows up. */
static struct sample_stack *intern_stack(const uintptr_t *addresses, size_t depth)
{
    uint64_t hash = depth;
    for (size_t i = 0; i < depth; i++)
        hash = hash * 31 + scramble(addresses[i]); /* no frame waits for the last one's scramble */
    struct sample_stack **chain = &sampler.tables->stacks[hash >> (64 - SAMPLER_STACK_BITS)],
                        *stack;
    for (stack = FIRST(*chain); stack; stack = stack->next)
        if (stack->hash == hash)
            return stack;
    if ((depth > SHORT_DEPTH && PEEK(stack_count) >= FULL_STACKS) ||
        !(stack = table_memory_alloc(sizeof *stack + depth * sizeof *addresses)))
        return NULL;
    ATOMIC_ADD(stack_count, 1);
    stack->hash = hash;
    stack->depth = depth;
    memcpy(stack->addresses, addresses, depth * sizeof *addresses);
    PREPEND(*chain, stack) {}
    return stack;
}

/* Sizes that agree in their top four bits share a row. */
static struct sample_row *intern_row(struct sample_stack *stack, size_t size)
{
    size_t key = size & ~(SIZE_MAX >> __builtin_clzl(size | 1) >> 4);
    struct sample_row *row;
    for (row = FIRST(stack->rows); row; row = row->next)
        if (row->size_key == key)
            return row;
    if (!(row = table_memory_alloc(sizeof *row)))
        return NULL;
    row->stack = stack;
    row->size_key = key;
    PREPEND(stack->rows, row) {}
    return row;
}

static uint16_t *filter_of(const void *block)
{
    return &sampler.tables->filter[sampler_hash(block)];
}

static struct sample_slot **slots_of(const void *block)
{
    return &sampler.tables->slots[sampler_hash(block)];
}

/* The acquire pairs with the release in sampler_forget. */
static struct sample_slot *claim_slot(const void *block)
{
    struct sample_slot *slot;
    for (slot = FIRST(*slots_of(block)); slot; slot = slot->next) {
        const void *vacant = NULL;
        if (!PEEK(slot->block) && __atomic_compare_exchange_n(&slot->block, &vacant, block, false,
                                                              __ATOMIC_ACQUIRE, __ATOMIC_RELAXED))
            return slot;
    }
    if (!(slot = table_memory_alloc(sizeof *slot)))
        return NULL;
    slot->block = block;
    PREPEND(*slots_of(block), slot) {}
    return slot;
}

/* A new peak copies nothing: each sample learns later, from peak_before, whether it was part of it.
 */
static void enter_peak(struct sample_slot *slot, size_t size)
{
    struct sampler_tables *tables = sampler.tables;
    int64_t peak = PEEK(tables->peak);
    POKE(slot->estimate, (size_t)((double)size * sampler_weight(1, size)));
    POKE(slot->peak_before, peak);
    int64_t live = ATOMIC_ADD(tables->live, (int64_t)slot->estimate);
    while (live > peak && !__atomic_compare_exchange_n(&tables->peak, &peak, live, true,
                                                       __ATOMIC_RELAXED, __ATOMIC_RELAXED)) {
    }
}

static void leave_peak(const struct sample_slot *slot, struct sample_row *row)
{
    int64_t peak = PEEK(sampler.tables->peak);
    ATOMIC_ADD(sampler.tables->live, -(int64_t)slot->estimate);
    if (!row || slot->peak_before == peak)
        return;
    size_t gone = PEEK(row->gone);
    if (__atomic_exchange_n(&row->gone_peak, peak, __ATOMIC_RELAXED) != peak)
        POKE(row->gone_before, gone);
    ATOMIC_ADD(row->gone, slot->estimate);
}

void sampler_hold(const void *block, struct sample sample)
{
    struct sample_slot *slot = claim_slot(block);
    if (!slot)
        return;
    POKE(slot->sample.size, sample.size);
    enter_peak(slot, sample.size);
    __atomic_store_n(&slot->sample.row, sample.row, __ATOMIC_RELEASE); /* pairs with count_live */
    ATOMIC_ADD(*filter_of(block), 1);
}

void sampler_record(const void *block, size_t size, const void *caller)
{
    if (!FIRST(sampler.filter))
        return;
    uintptr_t addresses[BACKTRACE_DEPTH];
    size_t depth = backtrace_from(caller, addresses);
    struct sample_stack *stack =
        intern_stack(addresses, depth) ?: intern_stack(addresses, min_size(depth, SHORT_DEPTH));
    struct sample_row *row = stack ? intern_row(stack, size) : NULL;
    if (!row)
        return;
    sampler_hold(block, (struct sample){row, size});
    ATOMIC_ADD(row->total_count, 1);
    ATOMIC_ADD(row->total_bytes, size);
}

struct sample sampler_forget(const void *block)
{
    if (!sampler_may_hold(block))
        return (struct sample){0};
    for (struct sample_slot *slot = FIRST(*slots_of(block)); slot; slot = slot->next) {
        if (PEEK(slot->block) != block)
            continue;
        struct sample sample = slot->sample;
        POKE(slot->sample.row, NULL);
        leave_peak(slot, sample.row);
        __atomic_store_n(&slot->block, NULL, __ATOMIC_RELEASE);
        ATOMIC_ADD(*filter_of(block), -1);
        return sample;
    }
    return (struct sample){0};
}

double sampler_weight(size_t count, size_t bytes)
{
    return count && bytes ? 1 / chance_of((double)bytes / (double)count) : 0;
}

size_t sampler_estimate(const struct sample_row *row)
{
    return (size_t)((double)row->live_bytes * sampler_weight(row->live_count, row->live_bytes));
}

/* Counting here spares each sample four atomic updates of a row that all threads share. */
static void count_live(int64_t peak)
{
    for (size_t i = 0; i < COUNT_OF(sampler.tables->slots); i++)
        for (struct sample_slot *slot = FIRST(sampler.tables->slots[i]); slot; slot = slot->next) {
            struct sample_row *row = FIRST(slot->sample.row);
            if (row) {
                row->live_count++;
                row->live_bytes += PEEK(slot->sample.size);
                row->peak_estimate += PEEK(slot->peak_before) < peak ? PEEK(slot->estimate) : 0;
            }
        }
}

static void visit_rows(void (*visit)(const struct sample_row *row, void *context), void *context)
{
    for (size_t i = 0; i < COUNT_OF(sampler.tables->stacks); i++)
        for (struct sample_stack *stack = FIRST(sampler.tables->stacks[i]); stack;
             stack = stack->next)
            for (struct sample_row *row = FIRST(stack->rows); row; row = row->next)
                visit(row, context);
}

static void start_count(const struct sample_row *visited, void *peak)
{
    struct sample_row *row = (struct sample_row *)visited;
    bool lost_any = PEEK(row->gone_peak) == *(int64_t *)peak;
    row->live_count = row->live_bytes = 0;
    row->peak_estimate = lost_any ? excess(PEEK(row->gone), PEEK(row->gone_before)) : 0;
}

void sampler_each_row(void (*visit)(const struct sample_row *row, void *context), void *context)
{
    if (!sampler.tables)
        return;
    int64_t peak = PEEK(sampler.tables->peak);
    visit_rows(start_count, &peak);
    count_live(peak);
    visit_rows(visit, context);
}

static void clear_row(const struct sample_row *row, void *unused)
{
    (void)unused;
    POKE(((struct sample_row *)row)->total_count, 0);
    POKE(((struct sample_row *)row)->total_bytes, 0);
    POKE(((struct sample_row *)row)->gone_before, PEEK(row->gone));
}

/* Stacks, rows and slots stay for reuse. A thread that has been asleep inside this file since the
 * last stop can at worst leave one wrong sample. */
static void clear_tables(void)
{
    for (size_t i = 0; i < COUNT_OF(sampler.tables->slots); i++) {
        for (struct sample_slot *slot = FIRST(sampler.tables->slots[i]); slot; slot = slot->next) {
            POKE(slot->sample.row, NULL);
            POKE(slot->block, NULL);
        }
        POKE(sampler.tables->filter[i], 0);
    }
    visit_rows(clear_row, NULL);
    POKE(sampler.tables->live, 0);
    POKE(sampler.tables->peak, 0);
}

/* The release pairs with the acquire in sampler_record. */
bool sampler_start(size_t rate)
{
    POKE(sampler.rate, rate);
    if (sampler.tables)
        clear_tables();
    else if (!(sampler.tables = os_map(sizeof *sampler.tables)))
        return false;
    __atomic_store_n(&sampler.filter, sampler.tables->filter, __ATOMIC_RELEASE);
    return true;
}

void sampler_stop(void)
{
    POKE(sampler.filter, NULL);
}
