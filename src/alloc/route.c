#include "alloc/route.h"

#include "alloc/oom.h"
#include "base/settings.h"
#include "cache/large.h"
#include "decay/decay.h"
#include "misuse/fault.h"
#include "report/counters.h"
#include "report/mailbox.h"
#include "report/report.h"

#include <errno.h>
#include <string.h>

/* The hits of one list between two looks at the clock. */
enum { SHORT_PERIOD = 127, LONG_PERIOD = 2047 };

#define GREATEST_MOVED (2 * KIB)

static THREAD_LOCAL uint64_t ticked_at;

/* Everything that waits for time to pass. Returns the period for a countdown, which is long only
 * for a thread that is busy while nothing waits. */
static size_t tick(struct thread *thread)
{
    if (thread)
        thread->ledger.has_news = false;
    if (UNLIKELY(!list_ids_are_set() || libc.kind == LIBC_STAND_IN || libc_depth))
        return 0;
    uint64_t now = os_now_ms();
    if (UNLIKELY(settings.interval || settings.signal))
        report_tick(now);
    mailbox_tick(now);
    enum decay_outlook outlook = decay_tick(now);
    bool is_busy = ticked_at == now && !settings.interval;
    ticked_at = now;
    return outlook == DECAY_NOW                  ? 0
           : outlook == DECAY_NOTHING && is_busy ? LONG_PERIOD
                                                 : SHORT_PERIOD;
}

bool route_tick(void)
{
    return !tick(thread_current());
}

/* The gap to the next sample has no memory, so each countdown draws its own. Every request counts
 * for a whole block, and is a sample if the gap ends within the bytes that it asked for. */
static NOINLINE void end_countdown(struct request *request, struct sgipool_list *list)
{
    size_t period = tick(request->thread);
    if (UNLIKELY(settings.stats) && request->list >= FIRST_LIBC_LIST)
        period = 0; /* the statistics need each one's size */
    if (sampler_is_on()) {
        request->sampled = (list->sample_at ?: sampler_draw_gap()) <= request->size;
        size_t gap = sampler_draw_gap();
        period = min_size(period, (gap - 1) / list->size);
        list->sample_at = (uint32_t)min_size(gap - period * list->size, UINT32_MAX);
    } else {
        list->sample_at = 0;
    }
    list_restart_countdown(list, (uint16_t)period);
}

static size_t choose_list(const struct request *request)
{
    size_t size = request->size;
    if (request->call == CALL_MEMALIGN || request->call == CALL_ALIGNED_ALLOC)
        return route_aligned_list(request->alignment, size);
    if (request->old)
        return 0;
    if (request->call == CALL_SIZED &&
        size - !!size < min_size(STEPPED_SIZES, PEEK(list_greatest_pooled)))
        return class_for(size + !size);
    return list_for_malloc(size);
}

static void count(struct request *request)
{
    if (LIKELY(request->thread && request->list)) {
        struct sgipool_list *list = list_get(request->thread, request->list);
        if (UNLIKELY(!sgipool_count_down(&list->countdown)))
            end_countdown(request, list);
        else if (sampler_is_on() && !list->sample_at) /* the countdown is older than the sampling */
            request->sampled = sampler_draw_gap() <= request->size;
        return;
    }
    request->sampled = sampler_is_on() && sampler_draw_gap() <= request->size;
}

/* A list of the pool's has counted the request, even if libc has served it in the end. */
static NOINLINE void count_for_statistics(const struct request *request, void *block)
{
    if (pool_owns(block))
        return;
    if (request->thread && request->list && request->list < FIRST_LIBC_LIST)
        request->thread->cache.lists[request->list].requests--;
    counters_note_libc(request->size, block);
}

/* A request that succeeds in the end leaves errno as it was. */
void *route_slowly(size_t size, enum call call, size_t alignment, void *old, const void *caller)
{
    if (UNLIKELY(!libc.malloc))
        libc_resolve();
    if (UNLIKELY(libc.kind == LIBC_STAND_IN))
        return request_from_libc_alone(&(struct request){call, size, alignment, .old = old});
    int *error = &errno, saved = *error;
    if (UNLIKELY(size > PTRDIFF_MAX)) {
        *error = ENOMEM;
        return NULL;
    }
    struct request request = {call, size, alignment, old, caller ?: CALLER, .thread = thread_get()};
    request.list = choose_list(&request);
    count(&request);
    void *block = request_attempt(&request);
    if (UNLIKELY(!block) && !(block = oom_serve(&request)))
        return NULL;
    if (UNLIKELY(request.sampled))
        sampler_record(block, size, request.caller);
    if (UNLIKELY(settings.stats))
        count_for_statistics(&request, block);
    if (UNLIKELY(request.wants_tick) || mailbox_has_news())
        tick(request.thread);
    *error = saved;
    return block;
}

size_t route_usable_size_slowly(void *block)
{
    if (pool_owns(block))
        return size_classes[pool_class_of_live(block, "use after free or double free")].size;
    libc_resolve();
    return block ? ledger_usable(block) : 0;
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
static bool is_plainly_live(void *block)
{
    if (libc.kind < LIBC_OWN || sampler_may_hold(block))
        return false;
    if (ledger_has_header(block))
        return header_is_live(block);
    if (ledger_usable(block) >= LEAST_BLOCK && seal_shows_free(block))
        fault_abort("double free", block);
    return true;
}

/* Moving a block of libc's is quicker than asking libc while it is small. A larger one may grow in
 * place, and glibc never moves one that shrinks; so we do only to make it the pool's. */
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
    if (is_plain && size <= old_size && old_size - size <= request_room(old_size) + old_size / 16) {
        if (UNLIKELY(settings.stats))
            counters_note_libc(size, old);
        return old;
    }
    bool is_small_step = request_is_small_step(old_size, size);
    if (is_plain && size > old_size && size <= GREATEST_MOVED)
        return move(old, old_size, size + (is_small_step ? request_room(size) : 0), caller);
    return resize_in_libc(old, size, caller);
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
