#include "pool/pool.h"

#include "base/gate.h"
#include "misuse/fault.h"
#include "pool/purge.h"

size_t pool_class_end = FIRST_CLASS;

/* A chain of blocks, of any class, that were freed while the gate was closed. */
static void *deferred;

void pool_start(size_t largest)
{
    range_start();
    if (largest)
        pool_class_end =
            class_for(max_size(round_up(largest, MALLOC_ALIGNMENT), STEPPED_SIZES)) + 1;
}

/* Returns the rest of the chain. */
static void *detach(void *block, size_t size)
{
    if (!seal_is_intact(block, size))
        seal_report_damage(block);
    void *next = sgipool_next(block, seal_secret, size);
    sgipool_set_next(block, seal_secret, NULL, size);
    return next;
}

/* The release pairs with the acquire in spill_deferred. */
static void defer(void *block, size_t size)
{
    for (void *rest; block; block = rest) {
        rest = detach(block, size);
        void *next = PEEK(deferred);
        do
            sgipool_set_next(block, seal_secret, next, size);
        while (!__atomic_compare_exchange_n(&deferred, &next, block, true, __ATOMIC_RELEASE,
                                            __ATOMIC_RELAXED));
    }
}

static NOINLINE void spill_deferred(void)
{
    for (void *block = __atomic_exchange_n(&deferred, NULL, __ATOMIC_ACQUIRE), *rest; block;
         block = rest) {
        size_t class_id = chunk_of(block)->class_id;
        rest = detach(block, size_classes[class_id].size);
        chain_spill(block, class_id, &(struct run){0}, 1);
    }
}

static bool enter(void)
{
    if (!gate_enter())
        return false;
    if (UNLIKELY(PEEK(deferred)))
        spill_deferred();
    return true;
}

struct refill pool_refill(struct pool_user *user, size_t class_id, struct refill_size wanted,
                          enum source source)
{
    if (!enter())
        return (struct refill){0};
    struct batch *batch = &user->batch;
    batch_start(batch);
    shard_take(user->home, class_id, wanted, source, batch);
    struct refill refill = {chain_link(batch, class_id), batch->fresh, batch->blocks,
                            batch->fresh_count};
    gate_leave();
    return refill;
}

struct spill_order pool_spill(struct pool_user *user, void *chain, size_t class_id)
{
    if (!enter()) {
        defer(chain, size_classes[class_id].size);
        return (struct spill_order){0};
    }
    struct spill_order order =
        user ? chain_spill(chain, class_id, user->batch.runs, COUNT_OF(user->batch.runs))
             : chain_spill(chain, class_id, &(struct run){0}, 1);
    gate_leave();
    return order;
}

size_t pool_class_of_live(const void *block, const char *fault_if_free)
{
    size_t tag = sgipool_tag_of(&range, block);
    if (tag < FIRST_CLASS)
        fault_abort(fault_if_free, block);
    const struct size_class *layout = &size_classes[tag];
    if (!class_starts_block(layout->reciprocal, layout->bound, block))
        fault_abort("invalid pointer (misaligned or inside a block)", block);
    if (sgipool_has_seal(layout->size) && seal_shows_free(block))
        fault_abort(fault_if_free, block);
    return tag;
}

size_t pool_purge(size_t bytes, bool sparse_first)
{
    if (!enter())
        return 0;
    size_t gone = purge_step(bytes, sparse_first);
    gate_leave();
    return gone;
}

void pool_trim(void)
{
    if (!enter())
        return;
    purge_all();
    gate_leave();
}

void pool_get_stats(struct sgipool_stats *stats)
{
    stats->pool_resident = PEEK(range_figures.resident);
    stats->pool_peak = PEEK(range_figures.peak);
    stats->pool_mapped = PEEK(range_figures.mapped);
    stats->given_back = PEEK(range_figures.given_back);
    stats->class_count = 0;
    for (size_t class_id = FIRST_CLASS; class_id < pool_class_end; class_id++) {
        size_t out = 0, chunks = 0;
        for (const struct shard *shard = shards; shard < shards + PEEK(shards_used); shard++) {
            out += PEEK(shard->classes[class_id].out);
            chunks += PEEK(shard->classes[class_id].chunks);
        }
        stats->classes[stats->class_count++] =
            (struct sgipool_class_stats){size_classes[class_id].size, out, chunks, 0};
    }
}

size_t pool_bytes_out(void)
{
    size_t out = 0;
    for (const struct shard *shard = shards; shard < shards + PEEK(shards_used); shard++)
        out += PEEK(shard->out);
    return out;
}
