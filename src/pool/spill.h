/* Turns a chain of linked free blocks into bits of their chunks. Runs inside the gate. */
#pragma once

#include "base/compiler.h"

struct course {
    size_t runs;
    size_t rises; /* runs that lie above the one freed before them */
};

struct course spill_chain(const void *first, size_t class_id);
