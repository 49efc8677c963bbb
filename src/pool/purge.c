#include "pool/purge.h"

#include "pool/shard.h"

/* These bound the pause of one step, and the time for which it holds a shard's lock. */
#define STEP_BYTES (8 * MIB)
enum { STEP_CHUNKS = 128 };

static bool is_empty_in(const struct shard *shard, size_t index)
{
    const struct chunk *chunk = range_record(index);
    return index < range_chunk_count() && shard_owns(shard, chunk) && !chunk->out;
}

/* Takes the empty neighbours along, so that a huge page goes back whole and in one call. */
static void purge_empty(struct shard *shard, const struct chunk *chunk)
{
    size_t first = chunk->index, end = first + 1, before = shard->idle;
    while (first % HUGE_PAGE_CHUNKS && is_empty_in(shard, first - 1))
        first--;
    while (end % HUGE_PAGE_CHUNKS && is_empty_in(shard, end))
        end++;
    for (size_t index = first; index < end; index++)
        shard_disown(shard, range_record(index));
    range_put(first, end - first, before - shard->idle);
}

static void purge_sparse(struct shard *shard, struct chunk *chunk)
{
    uint16_t pages = chunk_find_idle(chunk);
    shard_set_idle(shard, chunk, 0);
    chunk_purge(chunk, pages);
}

static size_t purge_shard(struct shard *shard, size_t bytes, bool sparse_first)
{
    lock_acquire(&shard->lock);
    size_t before = shard->idle, goal = excess(before, min_size(bytes, STEP_BYTES));
    for (unsigned i = 0; i < STEP_CHUNKS && shard->idle > goal; i++) {
        if (shard->sparse && (sparse_first || !shard->empty))
            purge_sparse(shard, shard->sparse);
        else
            purge_empty(shard, shard->empty);
    }
    size_t gone = before - shard->idle;
    lock_release(&shard->lock);
    return gone;
}

size_t purge_step(size_t bytes, bool sparse_first)
{
    struct shard *idlest = shards;
    for (struct shard *shard = shards; shard < shards + PEEK(shards_used); shard++)
        if (PEEK(shard->idle) > PEEK(idlest->idle))
            idlest = shard;
    return purge_shard(idlest, bytes, sparse_first);
}

static void scan_ring(struct shard *shard, struct chunk *ring)
{
    for (struct chunk *chunk = ring; chunk;) {
        shard_set_idle(shard, chunk, chunk_find_idle(chunk));
        chunk = chunk->rings[RING_HOME].next == ring ? NULL : chunk->rings[RING_HOME].next;
    }
}

void purge_all(void)
{
    for (struct shard *shard = shards; shard < shards + PEEK(shards_used); shard++) {
        lock_acquire(&shard->lock);
        for (size_t class_id = FIRST_CLASS; shard->has_unscanned && class_id < TAG_COUNT;
             class_id++) {
            scan_ring(shard, shard->classes[class_id].open);
            scan_ring(shard, shard->classes[class_id].parked);
        }
        shard->has_unscanned = false;
        size_t left = shard->idle;
        lock_release(&shard->lock);
        for (size_t gone = 1; left && gone; left = excess(left, gone))
            gone = purge_shard(shard, left, false);
    }
    range_trim();
}
