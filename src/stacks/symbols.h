/* Names return addresses from the symbol tables of the files on disk. It allocates nothing and
 * takes no lock, and it names an address only if it lies inside a function. */
#pragma once

#include "stacks/binary.h"

struct frame {
    uintptr_t address;
    char name[1016]; /* "function" or "library+0xoffset"; empty until it is named */
};

struct frames {
    size_t count;
    struct frame at[448];
};

struct symbols_scratch {
    char line[8 * KIB];
    struct binary binary;
    struct call_address places[COUNT_OF(((struct frames *)0)->at)];
};

/* The table's entry for an address, added if it is new. */
struct frame *symbols_frame(struct frames *frames, uintptr_t address);
/* Names every frame that has no name yet. */
void symbols_name(struct frames *frames, struct symbols_scratch *scratch);
