#include "misuse/seal.h"

#include "base/os.h"
#include "misuse/fault.h"

/* Text, pointers and common numbers never start with the bits 100, so the mark is rare. */
#define SECRET_TOP ((uint64_t)1 << 63)

uint64_t seal_secret = SECRET_TOP | 0x1d6b3a59c4e27f81; /* no block is sealed before start-up */

void seal_start(void)
{
    seal_secret = os_random('s') >> 3 | SECRET_TOP;
}

void seal_report_damage(const void *block)
{
    fault_abort("corrupted free list (write after free or double free)", block);
}
