/* Names return addresses from the symbol tables of the files on disk, and from the perf map. It
 * allocates nothing and takes no lock, and it names an address only if it lies inside a function.
 */
#pragma once

#include "stacks/binary.h"
#include "stacks/runtime.h"

/* An address that stands for frames which were left out. */
enum { FRAMES_OMITTED = 0 };
/* The name of generated code that has none. Its address would tell nobody anything. */
#define UNNAMED_CODE "(unnamed code)"

struct frame {
    uintptr_t address;
    const struct runtime *runtime; /* the one whose file holds the address, or NULL */
    bool is_from_perf_map;
    char name[1007]; /* "function" or "library+0xoffset"; empty until it is named */
};

struct frames {
    size_t count;
    const struct runtime *runtime; /* one that the process has loaded, or NULL */
    const char *perf_map_problem;  /* or NULL */
    struct frame at[512];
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
