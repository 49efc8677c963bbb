#include "pool/retain.h"

#define BASE_ALLOWANCE (2 * MIB) /* shared out among the shards in use */
#define LEAST_ALLOWANCE (128 * KIB)
#define SURPLUS_WORTH_WATCHING MIB
#define PIECE_BYTES (4 * MIB) /* with PIECE_PURGES, bounds the pause of one call */

enum {
    PIECE_PURGES = 128,
    OUT_DIVISOR = 8,   /* a shard may also keep this share of what it has out */
    PATTERN_HOLDS = 8, /* a pattern with no reuse for this many holds is over */
};

/* A bit for each shard with a surplus, and when the oldest of it is due. Hints only. */
static uint32_t surplus_shards;
static uint64_t surplus_due[SHARD_COUNT];

/* How long "soon" is: a second, and more for heaps that take longer than that to rebuild. */
static uint64_t hold_ms(void)
{
    return 1000 + PEEK(range_figures.peak) / MIB;
}

static size_t allowance(const struct shard *shard)
{
    return max_size(BASE_ALLOWANCE / PEEK(shards_used), LEAST_ALLOWANCE) + shard->out / OUT_DIVISOR;
}

static struct chunk *oldest_idle(const struct shard *shard)
{
    if (!shard->empty || !shard->sparse)
        return shard->empty ? shard->empty : shard->sparse;
    return shard->sparse->idle_since < shard->empty->idle_since ? shard->sparse : shard->empty;
}

static void publish_surplus(const struct shard *shard)
{
    size_t index = (size_t)(shard - shards);
    bool surplus = shard->idle > allowance(shard) + SURPLUS_WORTH_WATCHING;
    if (surplus) {
        uint64_t due = shard->retain.earned ? oldest_idle(shard)->idle_since + hold_ms() : 0;
        if (due != surplus_due[index])
            POKE(surplus_due[index], due);
    }
    if (surplus != (PEEK(surplus_shards) >> index & 1))
        __atomic_xor_fetch(&surplus_shards, 1U << index, __ATOMIC_RELAXED);
}

bool retain_has_surplus(void)
{
    return PEEK(surplus_shards);
}

static struct shard *find_overdue(void)
{
    uint32_t candidates = PEEK(surplus_shards);
    for (uint64_t now = candidates ? os_now_ms() : 0; candidates; candidates &= candidates - 1)
        if (now > PEEK(surplus_due[__builtin_ctz(candidates)]))
            return &shards[__builtin_ctz(candidates)];
    return NULL;
}

bool retain_is_overdue(void)
{
    return find_overdue();
}

void retain_note_reuse(struct shard *shard)
{
    shard->retain.reused_at = os_now_ms();
}

/* A class that gave nothing back is a new phase of the program, not a repeat. */
void retain_note_fault(struct shard *shard, size_t class_id, size_t bytes)
{
    if (!shard->retain.given_back ||
        os_now_ms() - shard->classes[class_id].given_back_at > hold_ms())
        return;
    bytes = min_size(bytes, shard->retain.given_back);
    shard->retain.given_back -= bytes;
    shard->retain.earned += bytes;
    retain_note_reuse(shard);
}

static bool is_empty_in(const struct shard *shard, size_t index)
{
    const struct chunk *chunk = range_record(index);
    return index < range_chunk_count() && shard_owns(shard, chunk) && !chunk->out;
}

/* Takes the empty neighbours along, so that a huge page goes back whole and in one call. */
static void purge_empty(struct shard *shard, const struct chunk *chunk, uint64_t now)
{
    size_t first = chunk->index, end = first + 1, resident = 0;
    while (first % HUGE_PAGE_CHUNKS && is_empty_in(shard, first - 1))
        first--;
    while (end % HUGE_PAGE_CHUNKS && is_empty_in(shard, end))
        end++;
    for (size_t index = first; index < end; index++) {
        struct chunk *going = range_record(index);
        resident += chunk_page_bytes(going->resident);
        shard->classes[going->class_id].given_back_at = now;
        shard_disown(shard, going);
    }
    range_purge(range_address(first), (end - first) * CHUNK_SIZE, resident);
    range_put(first, end - first);
}

static void purge_sparse(struct shard *shard, struct chunk *chunk, uint64_t now)
{
    struct shard_class *own = &shard->classes[chunk->class_id];
    if (chunk_tag(chunk) != TAG_THINNED) {
        ring_remove(&own->open, RING_HOME, chunk);
        ring_append(&own->thinned, RING_HOME, chunk);
    }
    own->given_back_at = now;
    uint16_t pages = chunk_find_idle(chunk);
    shard_set_idle(shard, chunk, 0);
    chunk_thin(chunk, pages);
}

/* Returns how far the shard's idle bytes fell. */
static size_t purge(struct shard *shard, struct chunk *chunk, uint64_t now)
{
    size_t before = shard->idle;
    if (chunk->out)
        purge_sparse(shard, chunk, now);
    else
        purge_empty(shard, chunk, now);
    return before - shard->idle;
}

static void forget(struct shard *shard, size_t bytes)
{
    shard->retain.earned = excess(shard->retain.earned, bytes);
}

/* Only what went back lately can be wanted again soon. */
static void note_given_back(struct shard *shard, size_t bytes, uint64_t now)
{
    if (now - shard->retain.given_back_at > hold_ms())
        shard->retain.given_back = 0;
    shard->retain.given_back += bytes;
    shard->retain.given_back_at = now;
}

void retain_enforce(struct shard *shard)
{
    size_t kept = allowance(shard);
    if (shard->idle > kept) {
        uint64_t now = os_now_ms(), hold = hold_ms();
        if (now - shard->retain.reused_at > PATTERN_HOLDS * hold)
            shard->retain.earned = 0;
        size_t gone = 0;
        for (unsigned i = 0; i < PIECE_PURGES && gone < PIECE_BYTES && shard->idle > kept; i++) {
            struct chunk *oldest = oldest_idle(shard);
            bool expired = now - oldest->idle_since > hold;
            if (!expired && shard->idle <= kept + shard->retain.earned)
                break;
            size_t bytes = purge(shard, expired || !shard->empty ? oldest : shard->empty, now);
            gone += bytes;
            if (expired)
                forget(shard, bytes);
            else
                note_given_back(shard, bytes, now);
        }
    }
    publish_surplus(shard);
}

void retain_expire(void)
{
    struct shard *shard = find_overdue();
    if (!shard)
        return;
    lock_acquire(&shard->lock);
    retain_enforce(shard);
    lock_release(&shard->lock);
}

/* Opens the lock between purges, so that the shard's threads never wait for long. */
static size_t drain(struct shard *shard, size_t bytes, bool keep_allowance)
{
    size_t gone = 0;
    for (bool more = true; more;) {
        lock_acquire(&shard->lock);
        more = gone < bytes && shard->idle > (keep_allowance ? allowance(shard) : 0);
        if (more) {
            gone += purge(shard, oldest_idle(shard), os_now_ms());
        } else {
            forget(shard, keep_allowance ? gone : SIZE_MAX);
            publish_surplus(shard);
        }
        lock_release(&shard->lock);
    }
    return gone;
}

void retain_shed(size_t bytes)
{
    for (uint32_t left = PEEK(surplus_shards); left && bytes; left &= left - 1)
        bytes = excess(bytes, drain(&shards[__builtin_ctz(left)], bytes, true));
}

static void survey_ring(struct shard *shard, struct chunk *ring)
{
    for (struct chunk *chunk = ring; chunk;) {
        shard_set_idle(shard, chunk, chunk_find_idle(chunk));
        chunk = chunk->rings[RING_HOME].next == ring ? NULL : chunk->rings[RING_HOME].next;
    }
}

void retain_nothing(void)
{
    for (struct shard *shard = shards; shard < shards + PEEK(shards_used); shard++) {
        lock_acquire(&shard->lock);
        for (size_t class_id = FIRST_CLASS; class_id < TAG_COUNT; class_id++) {
            survey_ring(shard, shard->classes[class_id].open);
            survey_ring(shard, shard->classes[class_id].thinned);
        }
        size_t idle = shard->idle;
        lock_release(&shard->lock);
        drain(shard, idle, false);
    }
    range_trim();
}
