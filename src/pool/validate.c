/* The whole-heap validator: recomputes from the chunks what the shards and the range believe. */
#include "pool/pool.h"

#include "base/require.h"

#include <string.h>

static struct tally {
    size_t resident, mapped, idle, empty;
    struct {
        size_t out, idle, empty, sparse;
        struct {
            size_t out, chunks, open, parked;
        } classes[TAG_COUNT];
    } shards[SHARD_COUNT];
} tally;

static const char *check_blocks(const struct chunk *chunk)
{
    const struct size_class *layout = &size_classes[chunk->class_id];
    size_t free_blocks = 0;
    for (size_t place = 0; place < layout->blocks; place++) {
        size_t offset = place * layout->size;
        const char *block = range_address(chunk->index) + offset;
        unsigned first_page = 1U << offset / os_page_size;
        unsigned pages = first_page | 1U << (offset + layout->size - 1) / os_page_size;
        bool is_resident = (chunk->resident & pages) == pages;
        if (chunk_holds_free(chunk, block)) {
            REQUIRE(place < chunk->carved && place / WORD_BITS >= chunk->first_word);
            REQUIRE(!is_resident || (!chunk->parked && seal_is_intact(block, layout->size)));
            free_blocks++;
        } else if (place < chunk->carved) {
            REQUIRE(is_resident && !(chunk->idle & pages));
        }
        REQUIRE(!chunk->out ||
                sgipool_tag_of(&range, block) ==
                    (chunk_purged_pages(chunk) & first_page ? TAG_PURGED : chunk->class_id));
    }
    REQUIRE(chunk->out + free_blocks == chunk->carved);
    return NULL;
}

static const char *check_chunk(size_t index)
{
    const struct chunk *chunk = range_record(index);
    size_t tag = range_chunk_tag(index);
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
    tally.idle += chunk_page_bytes(chunk->idle);
    shard->idle += chunk_page_bytes(chunk->idle);
    if (tag == TAG_EMPTY) {
        REQUIRE(!chunk->out && chunk->idle && chunk->idle == chunk->resident);
        shard->empty++;
        tally.empty += chunk_page_bytes(chunk->idle);
    } else {
        REQUIRE(chunk->out);
        shard->out += (size_t)chunk->out * size_classes[chunk->class_id].size;
        shard->sparse += chunk->idle != 0;
        shard->classes[chunk->class_id].out += chunk->out;
        shard->classes[chunk->class_id].chunks++;
        shard->classes[chunk->class_id].parked += chunk->parked;
        shard->classes[chunk->class_id].open += !chunk->parked && !chunk_is_full(chunk);
    }
    return check_blocks(chunk);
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
        REQUIRE(ring_has_length(own->parked, RING_HOME, counted->classes[class_id].parked));
    }
    return NULL;
}

bool pool_is_out(const void *block, size_t class_id)
{
    return sgipool_tag_of(&range, block) == class_id && !chunk_holds_free(chunk_of(block), block);
}

const char *pool_validate(void)
{
    memset(&tally, 0, sizeof tally);
    for (size_t index = 0; index < range_chunk_count(); index++)
        DELEGATE(check_chunk(index));
    REQUIRE(tally.resident == range_figures.resident && tally.mapped == range_figures.mapped);
    REQUIRE(tally.idle == range_figures.idle && tally.empty == range_figures.empty);
    for (size_t index = 0; index < SHARD_COUNT; index++)
        DELEGATE(check_shard(index));
    return NULL;
}
