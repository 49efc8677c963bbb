#include "libc/clear.h"

#include "base/os.h"

typedef uint64_t lane __attribute__((vector_size(16), may_alias));

enum { STRIDE = 8 * sizeof(lane) };

ALWAYS_INLINE bool is_blank(const char *at)
{
    const lane *lanes = (const lane *)at;
    lane any =
        (lanes[0] | lanes[1] | lanes[2] | lanes[3]) | (lanes[4] | lanes[5] | lanes[6] | lanes[7]);
    return !(any[0] | any[1]);
}

/* The parts of pages at the two ends are simply written. */
void *clear_dirty_pages(void *block, size_t size)
{
    char *dirty = block, *at = (char *)round_up((uintptr_t)block, os_page_size);
    char *end = (char *)block + size, *last = (char *)((uintptr_t)end & -os_page_size);
    for (;; at = (char *)round_up((uintptr_t)at + 1, os_page_size)) {
        while (at < last && !is_blank(at))
            at += os_page_size;
        memset(dirty, 0, (size_t)(at - dirty));
        while (at < last && is_blank(at))
            at += STRIDE;
        if (at == last)
            break;
        dirty = at;
    }
    memset(last, 0, (size_t)(end - last));
    return block;
}
