/* The slow side of realloc. */
#include "alloc/route.h"

#include "alloc/request.h"
#include "alloc/tick.h"
#include "base/settings.h"
#include "cache/large.h"
#include "cache/shelf.h"
#include "glibc/thresholds.h"
#include "misuse/fault.h"
#include "report/counters.h"
#include "report/mailbox.h"

#include <string.h>

/* Moving a small block from list to list is quicker than asking libc to extend it. With room for
 * the next steps, that holds up to here. */
#define GREATEST_MOVED (2 * KIB)

static bool is_small_step(size_t had, size_t size)
{
    return size - had < had / 4;
}

/* What a buffer that grows in small steps gets for the next few, where each would cost a copy or a
 * system call. */
static size_t room_for(size_t size)
{
    return min_size(size / 8 + size / 32, 4 * MIB) + BLOCK_STEP;
}

/* A heap extends a block in place, so there only the smallest steps are worth saving. */
static size_t room_in_heap(size_t had, size_t size)
{
    return size - had - 1 < had / 32 ? room_for(size) / 2 : 0;
}

static bool may_come_from_shelf(size_t size)
{
    return PEEK(shelf_shares_large) && size > list_block_size(FIRST_LARGE_CLASS - 1) &&
           size <= GREATEST_REUSED;
}

/* A buffer that grows in large steps is copied little, and so moves to a block from the shelf
 * rather than fault pages in. */
void *request_resize(struct request *request)
{
    void *old = request->old, *block;
    size_t size = request->size, had = excess(ledger_size(old), HEADER_SIZE);
    if (size > had && ledger_may_keep() && !request->is_exact) {
        if (is_small_step(had, size)) {
            size += ledger_has_header(old) ? room_in_heap(had, size) : room_for(size);
        } else if (may_come_from_shelf(size)) {
            if ((block = large_take(request->thread, size))) {
                memcpy(block, old, had);
                route_free(old);
                return block;
            }
            size = large_note_miss(size);
        }
    }
    large_note_resize(old, had);
    return request_admit(request, excess(size, had))
               ? ledger_resize(&request->thread->ledger, old, size)
               : NULL;
}

/* A block that shrinks can stay where it is if there is no memory to move it to. */
static void *move(void *old, size_t old_size, size_t size, const void *caller)
{
    enum call call = size <= old_size ? CALL_OPTIONAL : CALL_REALLOC;
    void *block = route_alloc(size, call, caller);
    if (UNLIKELY(!block))
        return call == CALL_OPTIONAL ? old : NULL;
    memcpy(block, old, min_size(size, old_size));
    route_free(old);
    return block;
}

/* The block then belongs to realloc's caller, as a new request of its whole size. */
static NOINLINE void *resize_in_libc(void *old, size_t size, const void *caller)
{
    struct sample sample = sampler_may_hold(old) ? sampler_forget(old) : (struct sample){0};
    void *block = route_slowly(size, CALL_REALLOC, MALLOC_ALIGNMENT, old, caller);
    if (!block && sample.row)
        sampler_hold(old, sample);
    return block;
}

/* For a pointer outside the pool. False if libc or the sampler must see what becomes of it. */
ALWAYS_INLINE bool is_plainly_live(void *block)
{
    if (libc.kind < LIBC_OWN || sampler_may_hold(block))
        return false;
    if (ledger_has_header(block))
        return header_is_live(block);
    if (ledger_usable(block) >= LEAST_BLOCK && seal_shows_free(block))
        fault_abort("double free", block);
    return true;
}

/* A buffer may be extended many times, so this skips all that has no interest in the call. NULL if
 * something has, or if libc fails. */
ALWAYS_INLINE void *resize_unwatched(void *old, size_t had, size_t size)
{
    struct thread *thread = thread_current();
    if (UNLIKELY(!thread || settings.limit || settings.stats || sampler_is_on() ||
                 mailbox_has_news() || !ledger_has_header(old) || size > GREATEST_REUSED ||
                 may_come_from_shelf(size)))
        return NULL;
    size += ledger_may_keep() ? room_in_heap(had, size) : 0;
    void *block = ledger_resize(&thread->ledger, old, size);
    if (UNLIKELY(thread->ledger.has_news)) {
        request_follow_growth(thread, block);
        tick(thread);
    }
    return block;
}

/* glibc never moves a block that shrinks, so we do only to make it the pool's. */
void *route_realloc_slowly(void *old, size_t size, const void *caller)
{
    caller = caller ?: CALLER;
    if (UNLIKELY(!size)) {
        route_free(old);
        return libc.resizes_to_nothing ? route_alloc(0, CALL_REALLOC, caller) : NULL;
    }
    if (pool_owns(old)) {
        size_t old_size = route_usable_size(old);
        return route_still_fits(size, old_size) ? old : move(old, old_size, size, caller);
    }
    if (UNLIKELY(!libc.malloc))
        libc_resolve();
    bool is_plain = is_plainly_live(old);
    size_t old_size = libc.kind >= LIBC_SIZED ? ledger_usable(old) : 0;
    if (size <= PEEK(list_greatest_pooled) && old_size)
        return move(old, is_plain ? old_size : libc.malloc_usable_size(old), size, caller);
    if (is_plain && size <= old_size && old_size - size <= room_for(old_size) + old_size / 16) {
        if (UNLIKELY(settings.stats))
            counters_note_libc(size, old);
        return old;
    }
    bool is_small = is_small_step(old_size, size);
    if (is_plain && size > old_size && size <= (is_small ? GREATEST_MOVED : GREATEST_CACHED))
        return move(old, old_size, size + (is_small ? room_for(size) : 0), caller);
    return (is_plain ? resize_unwatched(old, old_size, size) : NULL)
               ?: resize_in_libc(old, size, caller);
}
