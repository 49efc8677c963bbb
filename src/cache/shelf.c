#include "cache/shelf.h"

#include "base/gate.h"
#include "cache/list.h"
#include "cache/rack.h"

/* These bound the pause of one step. */
#define STEP_BYTES (32 * MIB)
enum { STEP_BLOCKS = 8192 };

#define NOTABLE_GROWTH (256 * KIB)

struct rack racks[SHARD_COUNT] BULKY;

uint8_t shelf_demand[LIBC_CLASS_END] CACHE_ALIGNED;
uint32_t shelf_stocked[LIBC_CLASS_END] CACHE_ALIGNED;
bool shelf_avoids_mapping[LIBC_CLASS_END];
bool shelf_shares_large, shelf_has_grown;

_Static_assert(SHARD_COUNT <= 32 && GREATEST_CAPACITY < UINT16_MAX, "racks and counts must fit");

static void count_bytes(struct rack *rack, size_t id, struct shelf_batch batch, size_t sign)
{
    bool is_large = id >= LIBC_LIST_END;
    size_t bytes = sign * (is_large ? ledger_size(batch.first)
                                    : batch.count * (list_block_size(id) + HEADER_SIZE));
    LOCKED_ADD(rack->bytes, bytes);
    LOCKED_ADD(rack->large, is_large ? bytes : 0);
}

static struct rack *rack_of(const struct thread *thread)
{
    return &racks[thread->pool.home - shards];
}

static void release(struct ledger_batch *ledger, void *block)
{
    for (void *next; block; block = next) {
        __builtin_prefetch(next = seal_break(block));
        ledger_release(ledger, block);
    }
}

bool shelf_put(struct thread *thread, size_t id, struct shelf_batch batch)
{
    if (!shelf_wants(id) || !gate_enter()) {
        shelf_note_release(id);
        release(&thread->ledger, batch.first);
        return false;
    }
    struct rack *rack = rack_of(thread);
    uint32_t bit = 1U << (rack - racks);
    lock_acquire(&rack->lock);
    uintptr_t label = (uintptr_t)rack->batches[id] | batch.count << COUNT_SHIFT;
    sgipool_set_next(rack_label(batch.first), seal_secret, (void *)label, LEAST_BLOCK);
    POKE(rack->batches[id], batch.first);
    if (!(PEEK(shelf_stocked[id]) & bit))
        __atomic_fetch_or(&shelf_stocked[id], bit, __ATOMIC_RELAXED);
    count_bytes(rack, id, batch, 1);
    if (rack->bytes > PEEK(rack->most) + NOTABLE_GROWTH) {
        POKE(rack->most, rack->bytes);
        POKE(shelf_has_grown, true);
        thread->ledger.has_news = true;
    }
    lock_release(&rack->lock);
    gate_leave();
    return true;
}

/* A rack's bit is cleared only by a search that finds it empty, so that a thread which keeps
 * emptying and filling its own rack does not write the bits. */
static struct shelf_batch take_from(struct rack *rack, size_t id)
{
    if (!gate_enter())
        return (struct shelf_batch){0};
    lock_acquire(&rack->lock);
    struct shelf_batch batch = {rack->batches[id], 0};
    if (!batch.first) {
        __atomic_fetch_and(&shelf_stocked[id], ~(1U << (rack - racks)), __ATOMIC_RELAXED);
    } else {
        uintptr_t label = (uintptr_t)seal_break(rack_label(batch.first));
        *(sgipool_word *)rack_label(batch.first) = 0;
        POKE(rack->batches[id], (void *)(label & low_bits(COUNT_SHIFT)));
        batch.count = label >> COUNT_SHIFT;
        count_bytes(rack, id, batch, -1UL);
        if (rack->bytes < PEEK(rack->least))
            POKE(rack->least, rack->bytes);
    }
    lock_release(&rack->lock);
    gate_leave();
    return batch;
}

static struct shelf_batch take_from_any(size_t id)
{
    struct shelf_batch batch = {0};
    for (uint32_t bits = PEEK(shelf_stocked[id]); bits && !batch.count; bits &= bits - 1)
        batch = take_from(&racks[__builtin_ctz(bits)], id);
    return batch;
}

struct shelf_batch shelf_take(struct thread *thread, size_t id)
{
    struct rack *own = rack_of(thread);
    struct shelf_batch batch = PEEK(own->batches[id]) ? take_from(own, id) : take_from_any(id);
    if (batch.count)
        shelf_raise_demand(id, SHELF_WANTED);
    return batch;
}

#define EACH_RACK(rack) for (struct rack *rack = racks; rack < racks + PEEK(shards_used); rack++)

struct shelf_level shelf_read(void)
{
    struct shelf_level level = {0};
    EACH_RACK(rack) {
        level.now += PEEK(rack->bytes);
        level.large += PEEK(rack->large);
        level.least += PEEK(rack->least);
    }
    return level;
}

static void lower_marks(void)
{
    EACH_RACK(rack)
        if (PEEK(rack->most) > PEEK(rack->bytes))
            POKE(rack->most, PEEK(rack->bytes));
}

void shelf_restart_level(void)
{
    EACH_RACK(rack)
        if (PEEK(rack->least) != PEEK(rack->bytes))
            POKE(rack->least, PEEK(rack->bytes));
    lower_marks();
}

void shelf_close(size_t end, bool only_unused)
{
    for (size_t id = FIRST_LIBC_LIST; id < end; id++) {
        enum shelf_demand demand = PEEK(shelf_demand[id]);
        if (demand != SHELF_UNWANTED)
            POKE(shelf_demand[id], demand != SHELF_TAKEN ? SHELF_UNWANTED
                                   : only_unused         ? SHELF_WANTED
                                                         : SHELF_RELEASED);
    }
}

/* Returns how many blocks went. */
static size_t release_batch(struct ledger_batch *ledger, size_t id)
{
    struct shelf_batch batch = take_from_any(id);
    if (batch.count) {
        shelf_note_release(id);
        release(ledger, batch.first);
    }
    return batch.count;
}

bool shelf_drain(struct ledger_batch *ledger)
{
    size_t blocks = 0, bytes = 0;
    for (size_t id = FIRST_LIBC_LIST; id < LIBC_CLASS_END; id++)
        for (size_t count;
             PEEK(shelf_stocked[id]) && !shelf_wants(id) && (count = release_batch(ledger, id));)
            if ((blocks += count) >= STEP_BLOCKS ||
                (bytes += count * list_block_size(id)) >= STEP_BYTES)
                return true;
    lower_marks();
    return false;
}

void shelf_evict(struct ledger_batch *ledger, size_t bytes, bool for_arena)
{
    for (size_t id = LIBC_CLASS_END; bytes && id-- > LIBC_LIST_END;)
        while (bytes && release_batch(ledger, id)) {
            bytes = excess(bytes, list_block_size(id));
            if (for_arena)
                POKE(shelf_avoids_mapping[id], true);
        }
}
