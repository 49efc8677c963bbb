#include "cache/validate.h"

#include "base/gate.h"
#include "base/require.h"
#include "cache/list.h"
#include "cache/rack.h"

static bool belongs(const void *block, size_t id)
{
    return id < FIRST_LIBC_LIST ? pool_is_out(block, id)
                                : list_for_round(ledger_usable((void *)block) - HEADER_SIZE) == id;
}

static const char *check_list(const struct sgipool_list *list, size_t id)
{
    size_t left = list_length(list);
    for (const void *block = list->head; block;
         block = sgipool_next(block, seal_secret, list->size))
        REQUIRE(left-- && belongs(block, id) && seal_is_intact(block, list->size));
    for (uintptr_t block = list->fresh; (uint32_t)block != list->fresh_end; block += list->size)
        REQUIRE(left-- && belongs((void *)block, id));
    REQUIRE(!left && list->room >= 0);
    return NULL;
}

static const char *check_batch(struct shelf_batch batch, size_t id)
{
    REQUIRE(batch.count == 1 || (batch.count && id < LIBC_LIST_END));
    for (const void *block = batch.first; block;
         block = sgipool_next(block, seal_secret, LEAST_BLOCK))
        REQUIRE(batch.count-- && belongs(block, id) && seal_is_intact(block, LEAST_BLOCK));
    REQUIRE(!batch.count);
    return NULL;
}

static const char *check_rack(size_t index)
{
    const struct rack *rack = &racks[index];
    size_t listed = 0, large = 0;
    for (size_t id = FIRST_LIBC_LIST; id < LIBC_CLASS_END; id++)
        for (void *first = rack->batches[id]; first;) {
            REQUIRE(shelf_stocked[id] >> index & 1 && listed + large < rack->bytes);
            REQUIRE(seal_is_intact(rack_label(first), LEAST_BLOCK));
            uintptr_t label = (uintptr_t)sgipool_next(rack_label(first), seal_secret, LEAST_BLOCK);
            struct shelf_batch batch = {first, label >> COUNT_SHIFT};
            DELEGATE(check_batch(batch, id));
            *(id < LIBC_LIST_END ? &listed : &large) += batch.count * ledger_size(first);
            first = (void *)(label & low_bits(COUNT_SHIFT));
        }
    REQUIRE(rack->bytes == listed + large && rack->large == large);
    return NULL;
}

const char *validate_heap(void)
{
    DELEGATE(pool_validate());
    for (size_t index = 0; index < shards_used; index++)
        DELEGATE(check_rack(index));
    for (struct thread *thread = thread_newest(); thread; thread = thread->older)
        EACH_LIST(thread, id)
            DELEGATE(check_list(&thread->cache.lists[id], id));
    return NULL;
}

/* Closing the gate, as a fork does, keeps new threads out meanwhile. */
const char *validate_heap_if_alone(void)
{
    if (!gate_enter())
        return NULL;
    gate_leave();
    gate_before_fork();
    bool alone = true;
    for (const struct thread *thread = thread_newest(); thread; thread = thread->older)
        alone &= !thread->owner || thread == thread_current();
    const char *problem = alone ? validate_heap() : NULL;
    gate_after_fork_in_parent();
    return problem;
}
