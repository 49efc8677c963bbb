/* The slow side of free and malloc_usable_size. */
#include "alloc/route.h"

#include "alloc/tick.h"
#include "cache/large.h"
#include "decay/decay.h"
#include "misuse/fault.h"

bool route_tick(void)
{
    return !tick(thread_current());
}

size_t route_usable_size_slowly(void *block)
{
    if (pool_owns(block))
        return size_classes[pool_class_of_live(block, "use after free or double free")].size;
    libc_resolve();
    return block ? ledger_usable(block) : 0;
}

static void put_on_list(struct thread *thread, size_t id, void *block)
{
    struct sgipool_list *list = list_get(thread, id);
    if (sgipool_link(&thread->cache, list, block, list->size))
        return;
    list_overflow(thread, id, block);
    if (id < FIRST_LIBC_LIST)
        tick(thread);
}

static NOINLINE void free_to_pool(struct thread *thread, void *block)
{
    size_t id = pool_class_of_live(block, "double free");
    if (thread)
        return put_on_list(thread, id, block);
    sgipool_set_next(block, seal_secret, NULL, size_classes[id].size);
    pool_spill(NULL, block, id);
    tick(NULL);
}

static NOINLINE void free_to_libc_alone(void *block)
{
    struct ledger_batch batch = {0};
    ledger_release(&batch, block);
    ledger_flush(&batch);
}

/* A block that is not of its class's size was asked for as one of the next. */
static void free_to_libc(struct thread *thread, void *block)
{
    bool may_keep = ledger_may_keep() && (!ledger_has_header(block) || header_is_live(block));
    size_t usable = may_keep ? ledger_usable(block) : 0;
    if (usable < LEAST_BLOCK - HEADER_SIZE)
        return ledger_release(&thread->ledger, block);
    size_t id = list_for_round(usable - HEADER_SIZE);
    if (id >= LIBC_LIST_END)
        return large_free(thread, block, usable);
    if (libc.kind == LIBC_OWN && seal_shows_free(block))
        fault_abort("double free", block);
    if (usable == list_block_size(id))
        put_on_list(thread, id, block);
    else
        list_release(thread, min_size(id + 1, LIBC_LIST_END - 1), block);
}

void route_free_slowly(void *block)
{
    if (UNLIKELY(!libc.malloc))
        libc_resolve();
    struct thread *thread = thread_get();
    if (pool_owns(block))
        return free_to_pool(thread, block);
    if (sampler_may_hold(block))
        sampler_forget(block);
    if (LIKELY(thread))
        free_to_libc(thread, block);
    else
        free_to_libc_alone(block);
    if (!thread || thread->ledger.has_news)
        tick(thread);
}

bool route_trim(size_t pad)
{
    libc_resolve();
    return libc.kind != LIBC_STAND_IN && decay_trim(pad);
}
