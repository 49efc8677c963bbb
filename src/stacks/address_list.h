/* The distinct addresses that need names, in order, so that each file is read only once. */
#pragma once

#include "base/compiler.h"

struct call_address {
    uint64_t address;                       /* inside the call: one less than the return address */
    uint32_t number : 31, is_generated : 1; /* the number is for whoever made the list */
    uint32_t name : 31, is_in_debug_file : 1; /* an offset among the file's names; 0: none */
};

struct address_list {
    struct call_address *at;
    size_t count;
};

void address_list_sort(struct address_list places);

/* The part of a sorted list from start up to end. */
struct address_list address_list_between(struct address_list places, uint64_t start, uint64_t end);
