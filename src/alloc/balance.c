#include "alloc/balance.h"

#include "alloc/anchor.h"
#include "libc/libc.h"
#include "pool/pool.h"
#include "report/helper.h"

#include <errno.h>

#define LEAST_STEP (4 * MIB)

enum {
    STEP_DIVISOR = 8,  /* look each time the pool grows by this share */
    SLACK_DIVISOR = 8, /* the heap may exceed the peak of use by this share */
    /* Asking libc walks its free blocks, so each must be paid for by this much allocation. */
    POOL_BYTES_PER_FREE_BLOCK = 512,
    LIBC_BYTES_PER_FREE_BLOCK = 16384,
};

/* Relaxed throughout: a race costs a look too many or too few. */
static size_t peak_use, free_blocks, resident_at_look, asked_since_look;

static void look(size_t coming, bool pool_grows)
{
    if (helper_is_running)
        return;
    int saved = errno;
    struct libc_info info = libc.mallinfo2();
    size_t libc_use = info.uordblks + info.hblkhd + coming;
    RAISE(peak_use, pool_bytes_out() + libc_use);
    size_t allowed = PEEK(peak_use) + PEEK(peak_use) / SLACK_DIVISOR + LEAST_STEP;
    size_t held = PEEK(range_figures.resident) + libc_use;
    if (pool_grows && info.fordblks > LEAST_STEP && held + info.fordblks > allowed)
        anchor_trim(0);
    POKE(free_blocks, info.ordblks + info.smblks);
    if (!pool_grows)
        pool_shed(excess(held, allowed));
    errno = saved;
}

void balance_before_pool_grows(void)
{
    size_t resident = PEEK(range_figures.resident), before = PEEK(resident_at_look);
    size_t step = max_size(before / STEP_DIVISOR, PEEK(free_blocks) * POOL_BYTES_PER_FREE_BLOCK);
    bool due = resident > before + max_size(step, LEAST_STEP);
    if (due || resident < before)
        POKE(resident_at_look, resident);
    if (due)
        look(0, true);
}

void balance_before_libc_grows(size_t bytes, size_t coming)
{
    size_t step = max_size(PEEK(free_blocks) * LIBC_BYTES_PER_FREE_BLOCK, LEAST_STEP);
    if (!pool_has_surplus() || BUMP(asked_since_look, bytes) < step)
        return;
    POKE(asked_since_look, 0);
    /* A request may be absurd and fail, so it counts for no more than it could displace. */
    look(min_size(coming, PEEK(range_figures.resident)), false);
}
