#pragma once
#include "libc/ledger.h"
static inline void huge_prepare(struct ledger_batch *batch, const void *block)
{
    (void)batch;
    (void)block;
}
