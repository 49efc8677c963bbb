#include "libc/clear.h"

#include "base/os.h"

typedef uint64_t lane __attribute__((vector_size(16), may_alias));

enum {
    STRIDE = 8 * sizeof(lane),
    DIRTY_SCORE = 5, /* against 1 for a blank page */
};

ALWAYS_INLINE bool is_blank(const char *at)
{
    const lane *lanes = (const lane *)at;
    lane any =
        (lanes[0] | lanes[1] | lanes[2] | lanes[3]) | (lanes[4] | lanes[5] | lanes[6] | lanes[7]);
    return !(any[0] | any[1]);
}

/* Returns the first dirty part of a page, or its end. */
static char *find_dirt(char *at, const char *end)
{
    while (at < end && is_blank(at))
        at += STRIDE;
    return at;
}

/* Writing is quicker than reading, so where dirty pages are common some are written unread. The
 * parts of pages at the two ends always are. */
void *clear_dirty_pages(void *block, size_t size)
{
    char *page = (char *)round_up((uintptr_t)block, os_page_size), *end = (char *)block + size;
    char *last = (char *)((uintptr_t)end & -os_page_size);
    memset(block, 0, (size_t)(page - (char *)block));
    memset(last, 0, (size_t)(end - last));
    for (size_t score = 0; page < last;) {
        char *dirt = find_dirt(page, page + os_page_size);
        page += os_page_size;
        if (dirt == page) {
            score -= !!score;
            continue;
        }
        page += min_size(excess(score, DIRTY_SCORE) * os_page_size, (size_t)(last - page));
        memset(dirt, 0, (size_t)(page - dirt));
        score += DIRTY_SCORE;
    }
    return block;
}
