#include "alloc/large.h"

#include "base/settings.h"
#include "limit/limit.h"
#include "report/counters.h"
#include "report/helper.h"
#include "report/sampler.h"

#include <errno.h>

static THREAD_LOCAL size_t sample_gap;

static void *call_libc(const struct request *request)
{
    return request->old ? libc.realloc(request->old, request->size)
                        : large_ask(request->size, request->call, request->alignment);
}

/* A block that grows is exposed to sampling only by its growth. Its chance ends up the same, and
 * a buffer that grows a byte at a time is not unwound at every step. */
static bool is_sampled(const struct request *request, size_t growth)
{
    if (request->class_id)
        return request->sampled;
    return settings.sample && sampler_is_due(&sample_gap, request->old ? growth : request->size);
}

static void *attempt_metered(struct request *request)
{
    size_t before = request->old ? libc.malloc_usable_size(request->old) : 0;
    if (!limit_admits(excess(request->size, before))) {
        request->over_limit = true;
        errno = ENOMEM;
        return NULL;
    }
    struct sample sample = request->old ? sampler_forget(request->old) : (struct sample){0};
    void *block = call_libc(request);
    size_t after = block ? libc.malloc_usable_size(block) : before;
    counters_add_libc(after - before);
    if (sample.row)
        sampler_carry_over(sample, block ? block : request->old,
                           block ? request->size : sample.size);
    else if (block && is_sampled(request, excess(after, before)))
        sampler_record(block, request->size, request->caller);
    if (block && settings.stats)
        counters_note_libc_request(request->size, request->size > settings.max_size);
    return block;
}

void *large_attempt(struct request *request)
{
    request->over_limit = false;
    return counters_metering && !helper_is_running ? attempt_metered(request) : call_libc(request);
}

void large_free_metered(void *block)
{
    if (!block || helper_is_running)
        return;
    sampler_forget(block);
    counters_add_libc(-libc.malloc_usable_size(block));
    libc.free(block);
}
