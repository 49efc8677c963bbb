#include "alloc/route.h"

#include "alloc/anchor.h"
#include "alloc/oom.h"
#include "base/settings.h"
#include "report/report.h"

#include <errno.h>
#include <string.h>

static struct request describe(size_t size, enum call call, size_t alignment, const void *caller)
{
    struct request request = {.call = call, .size = size, .alignment = alignment, .caller = caller};
    size_t limit = PEEK(pace_pooled_limit);
    if (!limit || size > limit || !alignment || alignment & (alignment - 1))
        return request;
    if (call != CALL_SIZED)
        alignment = max_size(alignment, MALLOC_ALIGNMENT);
    size_t rounded = round_up(size + !size, alignment);
    if (rounded <= round_up(limit, MALLOC_ALIGNMENT)) {
        request.class_id = class_for(rounded);
        request.alignment = alignment;
    }
    return request;
}

/* A request that succeeds in the end leaves errno as it was. */
static void *serve(struct request *request)
{
    anchor_expire();
    if (UNLIKELY(settings.interval || settings.signal))
        report_tick(os_now_ms());
    int saved = errno;
    void *block = request_attempt(request);
    if (LIKELY(block) || (block = oom_serve(request)))
        errno = saved;
    return block;
}

static void *serve_small(struct request *request)
{
    void *block = serve(request);
    pace_review(pool_is_draining(request->class_id));
    return block;
}

static void *serve_large(struct request *request)
{
    size_t gap_bytes = pace_large(request->size);
    void *block = serve(request);
    if (block && gap_bytes && anchor_look(request, block, gap_bytes))
        pace_review(false);
    return block;
}

void *route_miss(size_t size, enum call call, size_t alignment, const void *caller)
{
    struct request request = describe(size, call, alignment, caller ? caller : CALLER);
    return serve_small(&request);
}

void *route_slowly(size_t size, enum call call, size_t alignment, const void *caller)
{
    libc_resolve();
    struct request request = describe(size, call, alignment, caller ? caller : CALLER);
    if (request.class_id) {
        request.sampled = pace_small(size);
        return serve_small(&request);
    }
    if (UNLIKELY(size > PTRDIFF_MAX)) {
        errno = ENOMEM;
        return NULL;
    }
    return serve_large(&request);
}

void *route_refused(size_t size, enum call call, size_t alignment, void *old, const void *caller)
{
    caller = caller ? caller : CALLER;
    return oom_serve(&(struct request){call, size, alignment, old, .caller = caller});
}

void *route_counted(size_t size, enum call call, const void *caller)
{
    void *block = route_counted_hit(size, MALLOC_ALIGNMENT);
    return LIKELY(block) ? route_finish(block, size + !size, call)
                         : route_slowly(size, call, MALLOC_ALIGNMENT, caller ? caller : CALLER);
}

size_t route_usable_size_slowly(void *block)
{
    if (pool_owns(block))
        return pool_block_size(block);
    libc_resolve();
    return block ? libc.malloc_usable_size(block) : 0;
}

/* A big buffer that grows a little at a time is charged only for that. Without a budget, libc may
 * not be resolved yet. */
static bool spend_on_resize(void *old, size_t size)
{
    if (!pace.large_budget)
        return false;
    size_t charge = size <= 4 * KIB ? size : excess(size, libc.malloc_usable_size(old));
    return pace_spend(&pace.large_budget, charge);
}

void *route_realloc_large(void *old, size_t size, const void *caller)
{
    caller = caller ? caller : CALLER;
    if (UNLIKELY(size <= PEEK(pace_pooled_limit) || !spend_on_resize(old, size)))
        return route_realloc_slowly(old, size, caller);
    void *block = libc.realloc(old, size);
    return LIKELY(block) ? block : route_refused(size, CALL_REALLOC, MALLOC_ALIGNMENT, old, caller);
}

void *route_realloc_slowly(void *old, size_t size, const void *caller)
{
    caller = caller ? caller : CALLER;
    bool pooled = pool_owns(old);
    if (!pooled && size > PEEK(pace_pooled_limit) && size <= PTRDIFF_MAX) {
        libc_resolve();
        return serve_large(
            &(struct request){CALL_REALLOC, size, MALLOC_ALIGNMENT, old, .caller = caller});
    }
    if (!size) {
        route_free(old);
        return NULL;
    }
    size_t old_size = route_usable_size(old);
    if (pooled && route_still_fits(size, old_size))
        return old;
    /* A block that shrinks can stay where it is if there is no memory to move it to. */
    enum call call = size <= old_size ? CALL_OPTIONAL : CALL_REALLOC;
    void *block = route_alloc(size, call, caller);
    if (!block)
        return call == CALL_OPTIONAL ? old : NULL;
    memcpy(block, old, min_size(size, old_size));
    route_free(old);
    return block;
}

void route_free_slowly(void *block)
{
    if (pool_owns(block)) {
        pool_free(block);
        pace_review(false);
    } else if (counters_metering) {
        large_free_metered(block);
    } else {
        libc.free(block);
    }
}

bool route_trim(size_t pad)
{
    size_t before = PEEK(range_figures.given_back);
    libc_resolve();
    pool_trim(false);
    return anchor_trim(pad) || PEEK(range_figures.given_back) != before;
}
