#include "alloc/balance.h"

#include "libc/libc.h"
#include "pool/pool.h"
#include "report/helper.h"

#include <errno.h>

#define LEAST_STEP (4 * MIB)

enum {
    STEP_DIVISOR = 8,  /* look each time the pool grows by this share */
    SLACK_DIVISOR = 8, /* the heap may exceed the peak of use by this share */
    /* Asking libc walks its free lists, so looking may take only this share of the time. */
    TIME_DIVISOR = 64,
    TIME_CREDIT_MS = 32,
};

/* Relaxed throughout: a race costs a look too many or too few. */
static size_t peak_use, resident_at_look, asked_since_look;
static uint64_t time_spent_until;

static void look(size_t coming, bool pool_grows)
{
    uint64_t start = os_now_ms();
    if (helper_is_running || PEEK(time_spent_until) > start + (uint64_t)TIME_CREDIT_MS * TIME_DIVISOR)
        return;
    int saved = errno;
    struct libc_info info = libc.mallinfo2();
    size_t libc_use = info.uordblks + info.hblkhd + coming;
    RAISE(peak_use, pool_bytes_out() + libc_use);
    size_t allowed = PEEK(peak_use) + PEEK(peak_use) / SLACK_DIVISOR + LEAST_STEP;
    size_t held = PEEK(range_figures.resident) + libc_use;
    if (pool_grows && info.fordblks > LEAST_STEP && held + info.fordblks > allowed)
        libc.malloc_trim(0);
    POKE(time_spent_until,
         max_size(PEEK(time_spent_until), start) + (os_now_ms() - start) * TIME_DIVISOR);
    if (!pool_grows)
        pool_shed(excess(held, allowed));
    errno = saved;
}

void balance_before_pool_grows(void)
{
    size_t resident = PEEK(range_figures.resident), before = PEEK(resident_at_look);
    bool due = resident > before + max_size(before / STEP_DIVISOR, LEAST_STEP);
    if (due || resident < before)
        POKE(resident_at_look, resident);
    if (due)
        look(0, true);
}

void balance_before_libc_grows(size_t bytes, size_t coming)
{
    if (!pool_has_surplus() || BUMP(asked_since_look, bytes) < LEAST_STEP)
        return;
    POKE(asked_since_look, 0);
    /* A request may be absurd and fail, so it counts for no more than it could displace. */
    look(min_size(coming, PEEK(range_figures.resident)), false);
}
