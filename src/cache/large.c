#include "cache/large.h"

#include "base/settings.h"
#include "cache/shelf.h"
#include "glibc/thresholds.h"
#include "misuse/fault.h"

static void *take(struct thread *thread, size_t id)
{
    struct shelf_batch batch =
        PEEK(shelf_stocked[id]) ? shelf_take(thread, id) : (struct shelf_batch){0};
    if (!batch.count)
        return NULL;
    struct shelf_batch rest = {seal_break(batch.first), batch.count - 1};
    if (rest.count)
        shelf_put(thread, id, rest);
    return batch.first;
}

/* A limit counts all of a block. */
void *large_take(struct thread *thread, size_t size)
{
    size_t least = list_for_libc_request(size);
    size_t end = min_size(least + (settings.limit ? 2 : CLASSES_IN_DOUBLING), LIBC_CLASS_END);
    void *block = NULL;
    for (size_t id = least; !block && id < end; id++)
        block = take(thread, id);
    return block;
}

/* Where glibc would unmap a block, a program may free it with its pages protected. */
size_t large_note_miss(size_t size)
{
    size_t id = list_for_libc_request(size);
    if (!thresholds_would_reuse(size))
        return size;
    if (!shelf_wants(id)) {
        POKE(shelf_demand[id], SHELF_WANTED);
        POKE(shelf_avoids_mapping[id], false);
    }
    return list_block_size(id);
}

/* A block of a heap would be copied for nothing. */
void *large_take_smaller(struct thread *thread, size_t size)
{
    void *block = NULL;
    for (size_t id = list_for_libc_request(size); !block && id-- > LIBC_LIST_END;)
        block = take(thread, id);
    if (!block || !ledger_has_header(block))
        return block;
    ledger_release(&thread->ledger, block);
    return NULL;
}

/* 0 if the block is of no class's size. */
static size_t class_of(const void *block, size_t usable)
{
    size_t id = list_for_round(usable - HEADER_SIZE);
    size_t slack = ledger_has_header(block) ? 0 : os_page_size + LEAST_BLOCK;
    return id < LIBC_CLASS_END && usable - list_block_size(id) <= slack ? id : 0;
}

void large_note_resize(const void *block, size_t usable)
{
    if (libc.kind == LIBC_GLIBC && usable > GREATEST_LISTED && !ledger_has_header(block))
        POKE(shelf_avoids_mapping[class_of(block, usable)], true);
}

/* Only a class that may have this very block on the shelf is a reason to read the block. */
void large_free(struct thread *thread, void *block, size_t usable)
{
    size_t id = class_of(block, usable);
    if (!id || !(shelf_wants(id) || PEEK(shelf_stocked[id])))
        return ledger_release(&thread->ledger, block);
    if (seal_shows_free(block))
        fault_abort("double free", block);
    sgipool_set_next(block, seal_secret, NULL, LEAST_BLOCK);
    shelf_put(thread, id, (struct shelf_batch){block, 1});
}
