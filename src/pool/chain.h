/* Turns bits of chunks into chains of linked free blocks, and back. */
#pragma once

#include "pool/chunk.h"

/* How the blocks of a spill lay. */
struct spill_order {
    size_t runs;
    size_t rises; /* runs that lie above the one freed before them */
};

/* Links the batch's runs in address order, and returns the first block. */
void *chain_link(const struct batch *batch, size_t class_id);
/* Inside the gate. runs is scratch space: the more there is, the fewer locks are taken. */
struct spill_order chain_spill(const void *first, size_t class_id, struct run *runs,
                               size_t most_runs);
