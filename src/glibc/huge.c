#include "glibc/huge.h"

#include "base/os.h"
#include "glibc/header.h"
#include "glibc/thresholds.h"
#include "glibc/tops.h"
#include "libc/libc.h"

enum { SPANNED_WEIGHT = 4 }; /* so at most a quarter of a dense heap can be untouched */

static uintptr_t end_of(const void *block)
{
    return (uintptr_t)block + header_size(block);
}

static uintptr_t place_after(const void *block)
{
    return round_up(end_of(block), HUGE_PAGE_SIZE);
}

bool huge_note_growth(struct huge_growth *growth, const void *block, size_t bytes)
{
    growth->dense = min_size(excess(growth->dense + bytes, growth->spanned * SPANNED_WEIGHT),
                             2 * HUGE_PAGE_SIZE);
    return growth->dense >= HUGE_PAGE_SIZE &&
           place_after(block) - end_of(block) <= bytes + bytes / 8;
}

/* glibc's headers have brought a small page into the first place, and a fault gives a huge one only
 * where there is no page table. From Linux 6.14, purging the place frees its table. */
void huge_extend(const void *block, size_t bytes, bool may_purge)
{
    uintptr_t place = place_after(block), end = place + bytes + LEAST_BLOCK;
    struct region *region = region_find(region_key(block));
    if (!region || place < PEEK(region->faulted) || thresholds_are_tuned() || !tops_are_held() ||
        region_key((void *)end) != region_key(block))
        return;
    thresholds_override_mapping(GREATEST_REUSED);
    char *whole = INSIDE_LIBC(libc.malloc(end - end_of(block)));
    thresholds_override_mapping(0);
    if (whole && (uintptr_t)whole <= place && end_of(whole) >= end) {
        if (may_purge)
            os_purge_heap((void *)place, HUGE_PAGE_SIZE);
        os_prefault_huge((void *)place, bytes);
        POKE(region->faulted, place + bytes);
    }
    libc_free(whole);
}
