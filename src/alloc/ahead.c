#include "alloc/ahead.h"

#include "alloc/limit.h"
#include "base/os.h"
#include "libc/libc.h"
#include "pool/range.h"

#include <errno.h>
#include <string.h>

#define ENOUGH_CREDIT (16 * MIB)
#define MOST_CREDIT (24 * MIB)
#define IDLE_GAP (512 * KIB)
#define BUSY_GAP (64 * KIB)
#define LEAD (256 * KIB) /* how near to a huge page the frontier must be */
#define BORROWED (LEAD + HUGE_PAGE_SIZE)
#define PATIENCE (8 * MIB) /* requests that may fill holes before the frontier is given up */

enum {
    UNTOUCHED_WEIGHT = 4, /* credit falls if over a quarter of the growth may stay untouched */
    MAX_RUNS = 4096,      /* of neighbouring huge pages: each costs two mappings */
};

/* Credit is how far the frontier has moved, less a charge for pages that the program may never
 * touch. libc's own header touches one page of each block. */
static THREAD_LOCAL struct {
    uintptr_t frontier, prepared;
    size_t credit, behind;
} growth;

static size_t runs;

size_t ahead_least_gap(void)
{
    return growth.credit < ENOUGH_CREDIT ? IDLE_GAP : BUSY_GAP;
}

/* Returns whether the block moved the frontier on. */
static bool follow(uintptr_t end, size_t bytes)
{
    size_t advance = end - growth.frontier;
    if (advance && advance <= BORROWED + bytes) {
        growth.credit = min_size(growth.credit + min_size(advance, bytes), MOST_CREDIT);
        growth.frontier = end;
        growth.behind = 0;
        return true;
    }
    growth.behind += bytes;
    if (growth.behind > PATIENCE || !growth.credit) {
        /* A long fall is a move to another of libc's heaps, or shows that the heap was large. */
        size_t fall = excess(growth.frontier, end);
        growth.credit = excess(growth.credit, fall < MOST_CREDIT ? fall : 0);
        growth.frontier = end;
        growth.behind = 0;
    }
    return false;
}

/* Memory that dense blocks have used before has a header in every page, and is still resident. */
static bool is_unused(const char *page)
{
    return !page[0] && memcmp(page, page + 1, os_page_size - 1) == 0;
}

/* The first block comes from mmap, and freeing it makes glibc serve the next from its heap.
 * The purge frees the page table that libc's last header left, which would rule a huge page out. */
static void prepare(char *huge_page)
{
    int saved = errno;
    char *block = libc.malloc(BORROWED);
    if (block && (uintptr_t)huge_page - (uintptr_t)block <= LEAD) {
        BUMP(runs, (uintptr_t)huge_page != growth.prepared + HUGE_PAGE_SIZE);
        growth.prepared = (uintptr_t)huge_page;
        if (is_unused(huge_page + HUGE_PAGE_SIZE / 2) && os_purge(huge_page, HUGE_PAGE_SIZE))
            os_prefault_huge(huge_page, HUGE_PAGE_SIZE);
    }
    libc.free(block);
    errno = saved;
}

/* A block is looked at in proportion to its size, so it stands for all the bytes of its gap. */
void ahead_look(const void *block, size_t size, size_t bytes)
{
    if (size > BORROWED) /* it has a mapping of its own, or jumps over the frontier */
        return;
    uintptr_t end = (uintptr_t)block + size, huge_page = round_up(end, HUGE_PAGE_SIZE);
    bool advanced = follow(end, bytes);
    if (size > os_page_size)
        growth.credit =
            excess(growth.credit, UNTOUCHED_WEIGHT * bytes * (size - os_page_size) / size);
    if (advanced && growth.credit >= ENOUGH_CREDIT && huge_page - end < LEAD &&
        huge_page != growth.prepared && PEEK(runs) < MAX_RUNS && limit_admits_huge_page())
        prepare((char *)huge_page);
}
