#include "libc/libc.h"

size_t libc_live(void)
{
    struct libc_info info = libc.mallinfo2();
    return info.uordblks + info.hblkhd;
}
