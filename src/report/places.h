/* The distinct addresses that need names, in order, so that each file is read only once. */
#pragma once

#include "base/compiler.h"

struct place {
    uint64_t address; /* inside the call: one less than the return address */
    uint32_t number;  /* for whoever made the list */
    uint32_t name : 31, is_in_debug_file : 1; /* an offset among the file's strings; 0: none */
};

struct places {
    struct place *at;
    size_t count;
};

void places_sort(struct places places);

/* The part of a sorted list from start up to end. */
struct places places_between(struct places places, uint64_t start, uint64_t end);
