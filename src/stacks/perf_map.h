/* Names for generated code, from /tmp/perf-PID.map. Runtimes write it for Linux's perf, a line
 * "START SIZE NAME" for each function. Anyone may have made that file, and it may be huge. This
 * allocates nothing and takes no lock. */
#pragma once

#include "stacks/address_list.h"

struct perf_map {
    int fd;              /* -1: none */
    uint64_t start, end; /* the part that is read */
    const char *problem; /* what is wrong with the file, or NULL */
};

/* The map of this process. It is opened only if some of the places are generated. Finds the
 * function that each of those lies inside, by the last line that covers it. */
void perf_map_match(struct perf_map *map, struct address_list places, char *buffer, size_t size);
/* Then gives the function's name, or returns false. The place must not have met binary_match. */
bool perf_map_name(const struct perf_map *map, const struct call_address *place, char *name,
                   size_t size);
void perf_map_close(struct perf_map *map);
