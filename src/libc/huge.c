#include "libc/huge.h"

#include "libc/header.h"

#define FRONTIER (192 * KIB) /* wider than the ledger's batches, so that no approach is missed */
#define FILLER (LEAST_MAPPED - 8 * KIB)
#define EVIDENCE (3 * HUGE_PAGE_SIZE)

enum {
    PAGES_PROBED = 16,
    WORDS_PROBED = 12,   /* in a page, before it counts as untouched */
    FILLED_IN_A_ROW = 2, /* mapped blocks, before their caller's next gets huge pages ... */
    GREATEST_GROWTH = 4, /* ... if it is at most this many times as large as the last */
};

static bool page_looks_touched(uintptr_t page)
{
    for (int i = 0; i < WORDS_PROBED; i++)
        if (os_is_nonzero((const void *)(page + (os_draw() >> 32) % os_page_size / 8 * 8)))
            return true;
    return false;
}

/* All but one of some pages, spread over the span, hold something. */
static bool looks_filled(uintptr_t start, size_t size)
{
    size_t stride = size / PAGES_PROBED, blank = 0;
    for (size_t i = 0; i < PAGES_PROBED && blank < 2; i++)
        blank +=
            !page_looks_touched((start + i * stride + (os_draw() >> 32) % stride) & -os_page_size);
    return blank < 2;
}

static uintptr_t end_of(const void *block)
{
    return (uintptr_t)block + header_size(block);
}

/* The place must lie inside the region, whose held block will keep it from being trimmed. */
bool huge_is_at_frontier(const void *block)
{
    if (libc.kind != LIBC_GLIBC || !PEEK(top_may_hold) || header_word(block) & MAPPED_ALONE)
        return false;
    uintptr_t end = end_of(block), place = round_up(end, HUGE_PAGE_SIZE);
    if (place - end > FRONTIER || region_key((void *)(place + HUGE_EXTENSION)) != region_key(block))
        return false;
    const struct region *region = region_find(region_key(block));
    return region && place > PEEK(region->frontier);
}

/* Grows the heap past the end by requests too small for glibc to map, and frees them. That leaves
 * one hole from the block up to the last of them, which is held. */
static bool make_hole(struct ledger_batch *batch, const void *block, uintptr_t end)
{
    void *fillers = NULL;
    while ((uintptr_t)fillers <= end) {
        void **filler = ledger_obtain(batch, FILLER, CALL_MALLOC, BLOCK_STEP);
        if (!filler)
            break;
        *filler = fillers;
        fillers = filler;
        if ((uintptr_t)filler < (uintptr_t)block)
            break;
    }
    bool is_whole = (uintptr_t)fillers - end - 1 < 2 * FILLER;
    for (void *filler; (filler = fillers); ledger_release(batch, filler))
        fillers = *(void **)filler;
    return is_whole;
}

/* glibc's own headers have already brought small pages into the place, and a fault gives a huge one
 * only where there are none. So the place is taken as one block, and mapped anew. */
void huge_extend_heap(struct ledger_batch *batch, void *block)
{
    uintptr_t start = end_of(block), place = round_up(start, HUGE_PAGE_SIZE);
    uintptr_t end = place + HUGE_PAGE_SIZE + LEAST_BLOCK;
    struct region *region = region_find(region_key(block));
    POKE(region->frontier, place);
    /* Below a thread's heap lie other mappings, which may be files or devices. */
    if (header_word(block) & IN_THREAD_ARENA && (uintptr_t)block % REGION_SIZE < EVIDENCE)
        return;
    if (!looks_filled((uintptr_t)block - EVIDENCE, EVIDENCE) || !make_hole(batch, block, end))
        return;
    char *whole = ledger_obtain(batch, end - start, CALL_MALLOC, BLOCK_STEP);
    if (!whole)
        return;
    if (header_word(whole) &
        MAPPED_ALONE) { /* freeing it as it is would raise glibc's thresholds */
        whole = ledger_resize(batch, whole, 1) ?: whole;
    } else if ((uintptr_t)whole <= place && end_of(whole) >= end) {
        if (!os_replace((void *)place, HUGE_PAGE_SIZE))
            return; /* the block is lost, since nobody may touch it now */
        os_prefault_huge((void *)place, HUGE_PAGE_SIZE);
        __atomic_fetch_or(&region->huge_pages, 1U << place % REGION_SIZE / HUGE_PAGE_SIZE,
                          __ATOMIC_RELAXED);
    }
    ledger_release(batch, whole);
}

static bool is_large_mapping(const void *block)
{
    return libc.kind == LIBC_GLIBC && header_word(block) & MAPPED_ALONE &&
           header_size(block) >= HUGE_PAGE_SIZE;
}

void huge_observe(struct ledger_batch *batch, const void *block)
{
    if (!is_large_mapping(block))
        return;
    size_t size = header_size(block);
    bool is_filled = looks_filled((uintptr_t)block, size);
    batch->filled_in_a_row = is_filled ? batch->filled_in_a_row + 1 : 0;
    batch->last_filled = size;
}

/* A resized block keeps its mapping, and so may have to lose the advice. */
void huge_advise(struct ledger_batch *batch, void *block, enum call call, const void *caller)
{
    static bool has_advised;
    if (!is_large_mapping(block))
        return;
    bool is_likely_filled = call != CALL_CALLOC && caller == batch->last_caller &&
                            batch->filled_in_a_row >= FILLED_IN_A_ROW &&
                            header_size(block) <= batch->last_filled * GREATEST_GROWTH;
    if (caller != batch->last_caller)
        batch->filled_in_a_row = 0;
    batch->last_filled = 0;
    batch->last_caller = caller;
    uintptr_t start = ((uintptr_t)block - BLOCK_STEP - header_offset(block)) & -os_page_size;
    if (is_likely_filled || (call == CALL_REALLOC && PEEK(has_advised)))
        os_advise_huge((void *)start, end_of(block) - BLOCK_STEP - start, is_likely_filled);
    if (is_likely_filled)
        POKE(has_advised, true);
}
