#include "libc/libc.h"

size_t libc_live(void)
{
    libc_resolve();
    struct libc_info info = libc.mallinfo2();
    return info.uordblks + info.hblkhd;
}
