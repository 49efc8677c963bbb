/* The whole-heap validator: recomputes from the chunks what the shards and the range believe. */
#include "pool/pool.h"

#include "base/gate.h"
#include "pool/list.h"
#include "pool/thread.h"

#include <string.h>

#define REQUIRE(condition)                                                                         \
    do {                                                                                           \
        if (!(condition))                                                                          \
            return #condition;                                                                     \
    } while (0)
#define DELEGATE(check)                                                                            \
    do {                                                                                           \
        const char *problem = (check);                                                             \
        if (problem)                                                                               \
            return problem;                                                                        \
    } while (0)

static struct tally {
    size_t resident, mapped;
    struct {
        size_t out, idle, empty, sparse;
        struct {
            size_t out, chunks, open, thinned;
        } classes[TAG_COUNT];
    } shards[SHARD_COUNT];
} tally;

static bool is_sealed(const void *block, size_t class_id)
{
    return block_is_intact(block, size_classes[class_id].size);
}

static const char *check_blocks(const struct chunk *chunk, size_t tag)
{
    const struct size_class *layout = &size_classes[chunk->class_id];
    size_t free_blocks = 0;
    for (size_t place = 0; place < layout->blocks; place++) {
        size_t offset = place * layout->size;
        const char *block = range_address(chunk->index) + offset;
        if (chunk_holds_free(chunk, block)) {
            REQUIRE(place < chunk->carved && place / WORD_BITS >= chunk->first_word);
            REQUIRE(tag == TAG_THINNED || is_sealed(block, chunk->class_id));
            free_blocks++;
        } else if (place < chunk->carved) {
            unsigned pages =
                1U << offset / os_page_size | 1U << (offset + layout->size - 1) / os_page_size;
            REQUIRE((chunk->resident & pages) == pages && !(chunk->idle & pages));
        }
    }
    REQUIRE(chunk->out + free_blocks == chunk->carved);
    return NULL;
}

static const char *check_chunk(size_t index)
{
    const struct chunk *chunk = range_record(index);
    size_t tag = range_tags()[index];
    tally.mapped += pool_tag_is_ours(tag) ? CHUNK_SIZE : 0;
    tally.resident += tag == TAG_SPARE ? CHUNK_SIZE : 0;
    if (tag < TAG_EMPTY) {
        REQUIRE(!chunk->out && !chunk->carved && !chunk->idle && !chunk->owner);
        return NULL;
    }
    REQUIRE(chunk->index == index && chunk->owner && chunk->owner <= shards_used);
    REQUIRE(!(chunk->idle & ~chunk->resident));
    __auto_type shard = &tally.shards[chunk->owner - 1];
    tally.resident += chunk_page_bytes(chunk->resident);
    shard->idle += chunk_page_bytes(chunk->idle);
    if (tag == TAG_EMPTY) {
        REQUIRE(!chunk->out && chunk->idle && chunk->idle == chunk->resident);
        shard->empty++;
    } else {
        REQUIRE(chunk->out && (tag == TAG_THINNED || tag == chunk->class_id));
        shard->out += (size_t)chunk->out * size_classes[chunk->class_id].size;
        shard->sparse += chunk->idle != 0;
        shard->classes[chunk->class_id].out += chunk->out;
        shard->classes[chunk->class_id].chunks++;
        shard->classes[chunk->class_id].thinned += tag == TAG_THINNED;
        shard->classes[chunk->class_id].open += tag != TAG_THINNED && !chunk_is_full(chunk);
    }
    return check_blocks(chunk, tag);
}

static bool ring_has_length(const struct chunk *ring, enum ring which, size_t length)
{
    const struct chunk *chunk = ring;
    for (size_t left = length; left; left--) {
        if (!chunk || chunk->rings[which].next->rings[which].previous != chunk)
            return false;
        chunk = chunk->rings[which].next;
        if ((chunk == ring) != (left == 1))
            return false;
    }
    return length || !ring;
}

static const char *check_shard(size_t index)
{
    const struct shard *shard = &shards[index];
    __auto_type counted = &tally.shards[index];
    REQUIRE(shard->out == counted->out && shard->idle == counted->idle);
    REQUIRE(ring_has_length(shard->empty, RING_IDLE, counted->empty));
    REQUIRE(ring_has_length(shard->sparse, RING_IDLE, counted->sparse));
    for (size_t class_id = FIRST_CLASS; class_id < TAG_COUNT; class_id++) {
        const struct shard_class *own = &shard->classes[class_id];
        REQUIRE(own->out == counted->classes[class_id].out);
        REQUIRE(own->chunks == counted->classes[class_id].chunks);
        REQUIRE(ring_has_length(own->open, RING_HOME, counted->classes[class_id].open));
        REQUIRE(ring_has_length(own->thinned, RING_HOME, counted->classes[class_id].thinned));
    }
    return NULL;
}

static bool is_out(const void *block, size_t class_id)
{
    return sgipool_tag_of(&range, block) >= TAG_THINNED && chunk_of(block)->class_id == class_id &&
           !chunk_holds_free(chunk_of(block), block);
}

static const char *check_list(struct free_list list)
{
    size_t size = size_classes[list.class_id].size, left = list_length(list);
    for (const void *block = list.hot->head; block; block = sgipool_next(block, chunk_secret, size))
        REQUIRE(left-- && is_out(block, list.class_id) && is_sealed(block, list.class_id));
    for (uintptr_t block = list.hot->fresh; (uint32_t)block != list.hot->fresh_end; block += size)
        REQUIRE(left-- && is_out((void *)block, list.class_id));
    REQUIRE(!left);
    return NULL;
}

const char *pool_validate(void)
{
    memset(&tally, 0, sizeof tally);
    for (size_t index = 0; index < range.chunks; index++)
        DELEGATE(check_chunk(index));
    REQUIRE(tally.resident == range_figures.resident && tally.mapped == range_figures.mapped);
    for (size_t index = 0; index < SHARD_COUNT; index++)
        DELEGATE(check_shard(index));
    for (struct thread *thread = thread_newest(); thread; thread = thread->made_after)
        for (size_t class_id = FIRST_CLASS; class_id < thread_class_end; class_id++)
            DELEGATE(check_list(thread_list(thread, class_id)));
    return NULL;
}

/* Closing the gate, as a fork does, keeps new threads out meanwhile. */
const char *pool_validate_if_alone(void)
{
    if (!gate_enter())
        return NULL;
    gate_leave();
    gate_before_fork();
    bool alone = true;
    for (const struct thread *thread = thread_newest(); thread; thread = thread->made_after)
        alone &= !thread->owner || thread == thread_current();
    const char *problem = alone ? pool_validate() : NULL;
    gate_after_fork_in_parent();
    return problem;
}
