#include "alloc/anchor.h"

#include "base/os.h"
#include "libc/libc.h"
#include "sgipool_list.h"

#include <errno.h>

#define REGION_SIZE (64 * MIB) /* a thread's arena is made of these */
#define LEAST_PROBE (2 * KIB)  /* too large for glibc's thread cache, where it would still hold */
#define GREATEST_PROBE (64 * KIB) /* too small for a mapping of its own */
#define NEARBY (128 * KIB)
#define LEAST_EVIDENCE (2 * MIB)
#define SURPLUS_SPAN (16 * MIB)

enum { WATCHES = 64, HOLD_MS = 2000 };

/* A region's new blocks lately. All but anchor is relaxed: a race costs an anchor at most. */
static struct watch {
    uintptr_t high;
    uintptr_t low; /* of those below high, whose addresses have been new before ... */
    size_t again;  /* ... and the bytes that they stand for */
    uint64_t active_at;
    void *anchor; /* belongs to whoever exchanges it out */
} watches[WATCHES];

/* 0 if there is no anchor. Sequentially consistent with the exchanges, so that whoever clears it
 * either finds a new anchor or is seen by the thread that dropped it. */
static uint64_t lift_at;
static bool has_surplus; /* set before lift_at and cleared after, so it never outlasts it */

static void replace(struct watch *watch, void *anchor)
{
    libc.free(__atomic_exchange_n(&watch->anchor, anchor, __ATOMIC_SEQ_CST));
}

/* Returns whether there was a surplus. */
static bool lift_all(void)
{
    if (!__atomic_exchange_n(&lift_at, 0, __ATOMIC_SEQ_CST))
        return false;
    for (struct watch *watch = watches; watch < watches + WATCHES; watch++)
        if (__atomic_load_n(&watch->anchor, __ATOMIC_SEQ_CST)) {
            POKE(watch->active_at, os_now_ms());
            replace(watch, NULL);
        }
    return __atomic_exchange_n(&has_surplus, false, __ATOMIC_SEQ_CST);
}

/* No hole could hold the request, so another of its size should lie just above it. */
static void *probe(const struct request *request)
{
    return libc.malloc(min_size(max_size(request->size, LEAST_PROBE), GREATEST_PROBE));
}

static bool drop(struct watch *watch, const struct request *request, uintptr_t start)
{
    void *anchor = probe(request);
    if ((uintptr_t)anchor - start > request->size + NEARBY) {
        libc.free(anchor);
        return false;
    }
    replace(watch, anchor);
    if (start > PEEK(watch->low) + SURPLUS_SPAN)
        __atomic_store_n(&has_surplus, true, __ATOMIC_SEQ_CST);
    __atomic_compare_exchange_n(&lift_at, &(uint64_t){0}, os_now_ms() + HOLD_MS, false,
                                __ATOMIC_SEQ_CST, __ATOMIC_SEQ_CST);
    return true;
}

/* A block from one of libc's lists still starts with a link. */
static bool starts_blank(const void *block)
{
    return block && !*(const sgipool_word *)block;
}

static bool is_new(const struct request *request, const void *block)
{
    if (request->call != CALL_CALLOC)
        return !request->old && request->size >= sizeof(sgipool_word) && starts_blank(block);
    void *next = probe(request);
    bool blank = starts_blank(next);
    libc.free(next);
    return blank;
}

/* True from the middle of the third round. */
static bool shows_pattern(struct watch *watch, uintptr_t start, size_t bytes)
{
    uint64_t now = os_now_ms();
    uintptr_t high = PEEK(watch->high), low = min_size(PEEK(watch->low), start);
    bool stale = now - PEEK(watch->active_at) > HOLD_MS || (high ^ start) >= REGION_SIZE;
    POKE(watch->active_at, now);
    if (stale) {
        POKE(watch->low, UINTPTR_MAX);
        POKE(watch->again, 0);
    }
    if (stale || start > high) {
        POKE(watch->high, start);
        return false;
    }
    POKE(watch->low, low);
    size_t span = high - low;
    return BUMP(watch->again, bytes) > span / 2 * 3 + LEAST_EVIDENCE && span > os_page_size;
}

bool anchor_look(const struct request *request, const void *block, size_t bytes)
{
    int saved = errno;
    uintptr_t start = (uintptr_t)block;
    struct watch *watch = &watches[start / REGION_SIZE % WATCHES];
    bool dropped =
        is_new(request, block) && shows_pattern(watch, start, bytes) && drop(watch, request, start);
    errno = saved;
    return dropped;
}

bool anchor_has_surplus(void)
{
    return PEEK(has_surplus);
}

/* Anchors cut a large heap into holes. A lasting block in a high one would hold all the others. */
void anchor_expire(void)
{
    uint64_t due = PEEK(lift_at);
    if (LIKELY(!due) || os_now_ms() < due)
        return;
    int saved = errno;
    if (lift_all())
        libc.malloc_trim(0);
    errno = saved;
}

bool anchor_trim(size_t pad)
{
    lift_all();
    return libc.malloc_trim(pad);
}
