#include "alloc/request.h"

#include "alloc/balance.h"
#include "alloc/large.h"
#include "base/settings.h"
#include "limit/limit.h"
#include "pool/pool.h"
#include "report/counters.h"
#include "report/helper.h"

#include <string.h>

/* Several threads may each be about to take a huge page. */
#define HUGE_PAGE_MARGIN (8 * HUGE_PAGE_SIZE)

static void *grow_pool(size_t class_id)
{
    if (settings.limit && (helper_is_running || !limit_admits(CHUNK_SIZE)))
        return NULL;
    bool huge = settings.huge_pages && limit_has_room(HUGE_PAGE_MARGIN);
    balance_before_pool_grows();
    return pool_alloc(class_id, huge ? REACH_HUGE : REACH_GROW);
}

static void *from_pool(const struct request *request)
{
    void *block = pool_alloc(request->class_id, REACH_RESIDENT);
    if (!block && !(block = grow_pool(request->class_id)))
        block = pool_borrow(request->class_id, request->alignment);
    if (block && settings.stats)
        counters_note_pool_request(request->class_id);
    return block && request->call == CALL_CALLOC ? memset(block, 0, request->size) : block;
}

/* A sample is not worth a failure. */
void *request_attempt(struct request *request)
{
    void *block = request->class_id && !request->sampled ? from_pool(request) : NULL;
    if (!block && !(block = large_attempt(request)) && request->sampled)
        block = from_pool(request);
    return block;
}
