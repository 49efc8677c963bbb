#include "limit/usage.h"

#include "base/os.h"
#include "libc/ledger.h"
#include "limit/memory_info.h"
#include "pool/range.h"

#include <sys/resource.h>

static struct {
    struct memory_use memory;
    size_t outside, mapped_outside;
    size_t faults, peak;
} last;

size_t usage_heap(void)
{
    return PEEK(range_figures.resident) + ledger_live();
}

/* Pages that went while others came leave no trace in the resident size. Those that came show as
 * faults, or, where one fault brings a huge page, as a new peak. */
static size_t pages_gone(struct memory_use now)
{
    struct rusage counts = {0};
    os_syscall(SYS_getrusage, RUSAGE_SELF, &counts);
    size_t faults = (size_t)counts.ru_minflt, peak = (size_t)counts.ru_maxrss * KIB;
    size_t came = excess(faults, last.faults) * os_page_size;
    size_t below_peak = peak > last.peak ? excess(peak, now.resident) : 0;
    last.faults = faults;
    last.peak = peak;
    return max_size(excess(last.memory.anonymous + came, now.anonymous), below_peak);
}

/* Untouched blocks would hide outside memory from a plain subtraction, so that figure falls only
 * as far as pages or mappings have gone. The heap is read on both sides of the kernel's figures,
 * so that another thread's growth or frees are not taken for memory outside it. */
struct usage usage_measure(void)
{
    size_t before = usage_heap();
    struct memory_use now = memory_watched_use();
    size_t heap = usage_heap(), most = max_size(before, heap);
    if (!now.resident)
        return (struct usage){heap, last.outside, heap + last.outside};
    size_t mapped_outside = excess(now.mapped_data, most);
    size_t gone = pages_gone(now) + excess(last.mapped_outside, mapped_outside);
    last.outside = max_size(excess(now.anonymous, most), excess(last.outside, gone));
    last.mapped_outside = mapped_outside;
    last.memory = now;
    return (struct usage){heap, last.outside, now.anonymous};
}
