/* mallinfo2 for glibc before 2.33. Its figures wrap at 4 GiB. */
#pragma once

#include "libc/libc.h"

#include <malloc.h>

#define EACH_INFO_FIELD(apply)                                                                     \
    apply(arena) apply(ordblks) apply(smblks) apply(hblks) apply(hblkhd) apply(usmblks)            \
        apply(fsmblks) apply(uordblks) apply(fordblks) apply(keepcost)

static inline struct libc_info widen_info(struct mallinfo info)
{
#define WIDEN(field) .field = (unsigned)info.field,
    return (struct libc_info){EACH_INFO_FIELD(WIDEN)};
}

static inline struct mallinfo narrow_info(struct libc_info info)
{
#define NARROW(field) .field = (int)info.field,
    return (struct mallinfo){EACH_INFO_FIELD(NARROW)};
}
