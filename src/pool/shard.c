#include "pool/shard.h"

/* Blocks from another shard share cache lines with its threads, so it must have this much spare. */
#define PLENTY MIB

/* A class that has filled this many chunks will fill the next, so it is faulted in at once. */
enum { PREFAULT_AFTER_CHUNKS = 2 };
enum { NEIGHBOURHOOD = 16 };

struct shard shards[SHARD_COUNT] BULKY;
unsigned shards_used;

void shard_set_idle(struct shard *shard, struct chunk *chunk, uint16_t pages)
{
    struct chunk **ring = chunk->out ? &shard->sparse : &shard->empty;
    if (chunk->idle && !pages)
        ring_remove(ring, RING_IDLE, chunk);
    if (pages && !chunk->idle)
        ring_append(ring, RING_IDLE, chunk);
    size_t added = chunk_page_bytes(pages) - chunk_page_bytes(chunk->idle);
    chunk->idle = pages;
    if (added) {
        LOCKED_ADD(shard->idle, added);
        ATOMIC_ADD(range_figures.idle, added);
        if (!chunk->out)
            ATOMIC_ADD(range_figures.empty, added);
    }
}

void shard_disown(struct shard *shard, struct chunk *chunk)
{
    shard_set_idle(shard, chunk, 0);
    POKE(chunk->owner, 0);
}

/* Carrying on in address order keeps the processor's prefetcher going in an aged heap. */
static void prefer_neighbour(struct shard *shard, const struct chunk *filled)
{
    struct chunk **open = &shard->classes[filled->class_id].open;
    size_t end = min_size(filled->index + NEIGHBOURHOOD, range_chunk_count());
    for (size_t index = filled->index + 1; *open && index < end; index++) {
        struct chunk *chunk = range_record(index);
        if (range_chunk_tag(index) == filled->class_id && shard_owns(shard, chunk) &&
            !chunk->parked && chunk->out < size_classes[filled->class_id].blocks / 4 * 3) {
            POKE(*open, chunk);
            return;
        }
    }
}

static void set_parked(struct shard_class *own, struct chunk *chunk, bool parked)
{
    ring_remove(parked ? &own->open : &own->parked, RING_HOME, chunk);
    ring_append(parked ? &own->parked : &own->open, RING_HOME, chunk);
    chunk->parked = parked;
}

/* With the lock held. */
static void take_from_open(struct shard *shard, size_t class_id, struct refill_size wanted,
                           struct batch *batch)
{
    struct shard_class *own = &shard->classes[class_id];
    size_t before = batch->blocks;
    while (own->open && !batch_is_complete(batch, wanted)) {
        struct chunk *chunk = own->open;
        if (chunk->idle) {
            shard_set_idle(shard, chunk, 0);
            shard->has_unscanned = true;
        }
        chunk_take(chunk, batch, wanted);
        if (chunk_is_full(chunk)) {
            ring_remove(&own->open, RING_HOME, chunk);
            prefer_neighbour(shard, chunk);
        } else if (!batch_is_complete(batch, wanted)) {
            set_parked(own, chunk, true);
        }
    }
    LOCKED_ADD(own->out, batch->blocks - before);
    LOCKED_ADD(shard->out, (batch->blocks - before) * size_classes[class_id].size);
}

static bool take_in_use(struct shard *shard, size_t class_id, struct refill_size wanted,
                        enum source source, struct batch *batch)
{
    struct shard_class *own = &shard->classes[class_id];
    if (!PEEK(own->open) && !(source >= FROM_NEW_PAGES && PEEK(own->parked)))
        return false;
    lock_acquire(&shard->lock);
    take_from_open(shard, class_id, wanted, batch);
    if (!batch->blocks && own->parked && source >= FROM_NEW_PAGES) {
        chunk_restore(own->parked);
        set_parked(own, own->parked, false);
        take_from_open(shard, class_id, wanted, batch);
    }
    lock_release(&shard->lock);
    return batch->blocks;
}

/* The newest is the likeliest to be in a cache, and the others get to age. */
static struct chunk *take_empty(struct shard *shard)
{
    if (!PEEK(shard->empty))
        return NULL;
    lock_acquire(&shard->lock);
    struct chunk *chunk = shard->empty ? shard->empty->rings[RING_IDLE].previous : NULL;
    if (chunk)
        shard_disown(shard, chunk);
    lock_release(&shard->lock);
    return chunk;
}

static struct chunk *take_new(const struct shard_class *own, enum source source)
{
    size_t index;
    bool resident;
    if (!range_take(source == FROM_HUGE_PAGE, &index, &resident))
        return NULL;
    if (!resident && PEEK(own->chunks) >= PREFAULT_AFTER_CHUNKS) {
        range_note_resident(CHUNK_SIZE);
        os_prefault(range_address(index), CHUNK_SIZE);
        resident = true;
    }
    struct chunk *chunk = range_record(index);
    chunk->index = (uint32_t)index;
    chunk->resident = resident ? chunk_all_pages() : 0;
    return chunk;
}

static bool has_plenty(const struct shard *shard, size_t class_id)
{
    const struct shard_class *own = &shard->classes[class_id];
    return !PEEK(shard->threads) ||
           PEEK(own->chunks) * CHUNK_SIZE > PEEK(own->out) * size_classes[class_id].size + PLENTY;
}

static bool take_from_others(const struct shard *home, size_t class_id, struct refill_size wanted,
                             enum source source, struct batch *batch)
{
    for (struct shard *other = shards; other < shards + PEEK(shards_used); other++)
        if (other != home && (source == FROM_ANY_SHARD || has_plenty(other, class_id)) &&
            take_in_use(other, class_id, wanted, source, batch))
            return true;
    return false;
}

void shard_take(struct shard *home, size_t class_id, struct refill_size wanted, enum source source,
                struct batch *batch)
{
    if (take_in_use(home, class_id, wanted, source, batch))
        return;
    struct chunk *chunk = source == FROM_ANY_SHARD ? NULL : take_empty(home);
    if (!chunk &&
        (take_from_others(home, class_id, wanted, source, batch) || source == FROM_ANY_SHARD))
        return;
    for (struct shard *other = shards; !chunk && other < shards + PEEK(shards_used); other++)
        chunk = take_empty(other);
    if (!chunk && source >= FROM_NEW_PAGES)
        chunk = take_new(&home->classes[class_id], source);
    if (!chunk)
        return;

    lock_acquire(&home->lock);
    POKE(chunk->owner, (uint8_t)(home - shards + 1));
    chunk_open(chunk, class_id);
    ring_append(&home->classes[class_id].open, RING_HOME, chunk);
    POKE(home->classes[class_id].open, chunk); /* first in line: an open chunk has a block out */
    LOCKED_ADD(home->classes[class_id].chunks, 1);
    home->has_unscanned = true;
    take_from_open(home, class_id, wanted, batch);
    lock_release(&home->lock);
}

/* The chunk's last block has come back. */
static void retire(struct shard *shard, struct chunk *chunk)
{
    struct shard_class *own = &shard->classes[chunk->class_id];
    if (chunk->idle) {
        ring_remove(&shard->sparse, RING_IDLE, chunk);
        ring_append(&shard->empty, RING_IDLE, chunk);
        ATOMIC_ADD(range_figures.empty, chunk_page_bytes(chunk->idle));
    }
    ring_remove(&own->open, RING_HOME, chunk);
    LOCKED_ADD(own->chunks, -1);
    chunk_close(chunk);
    shard_set_idle(shard, chunk, chunk->resident);
}

/* A chunk is scanned for idle pages each time the blocks that are out halve, and more often once so
 * few are left that each may pin a page of its own. */
static void scan(struct shard *shard, struct chunk *chunk)
{
    const unsigned few = 32;
    chunk->scan_at = chunk->out > few ? chunk->out / 2 : chunk->out * 7 / 8;
    shard_set_idle(shard, chunk, chunk_find_idle(chunk));
}

/* Gives back the runs from the first that lie in the shard's chunks, and returns the run after. */
static const struct run *give_to_shard(struct shard *shard, size_t class_id, const struct run *run,
                                       const struct run *end)
{
    size_t blocks = 0;
    for (; run < end && shard_owns(shard, run->chunk); run++) {
        struct chunk *chunk = run->chunk;
        bool was_full = chunk_is_full(chunk);
        chunk_give(run, class_id);
        blocks += run->count;
        if (UNLIKELY(was_full))
            ring_append(&shard->classes[class_id].open, RING_HOME, chunk);
        if (UNLIKELY(chunk->parked))
            set_parked(&shard->classes[class_id], chunk, false);
        if (LIKELY(chunk->out > chunk->scan_at) || (run + 1 < end && run[1].chunk == chunk))
            continue;
        if (chunk->out)
            scan(shard, chunk);
        else
            retire(shard, chunk);
    }
    LOCKED_ADD(shard->classes[class_id].out, -blocks);
    LOCKED_ADD(shard->out, -(blocks * size_classes[class_id].size));
    shard->has_unscanned = true;
    return run;
}

void shard_give(size_t class_id, const struct run *runs, size_t count)
{
    for (const struct run *run = runs, *end = run + count; run < end;) {
        size_t owner = PEEK(run->chunk->owner);
        if (UNLIKELY(!owner))
            chunk_reject(run, class_id);
        struct shard *shard = &shards[owner - 1];
        lock_acquire(&shard->lock);
        run = give_to_shard(shard, class_id, run, end);
        lock_release(&shard->lock);
    }
}
