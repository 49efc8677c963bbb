#include "cache/validate.h"

#include "base/gate.h"
#include "base/require.h"
#include "cache/list.h"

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

const char *validate_heap(void)
{
    DELEGATE(pool_validate());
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
