/* The slow side of a thread's free list: refill, overflow, and what it learns from them. All of it
 * runs inside the gate. */
#pragma once

#include "pool/shard.h"

enum {
    FIRST_REFILL = 20, /* SGI's batch */
    LEAST_CAPACITY = 128,
    GREATEST_CAPACITY = 32768,
};

/* What a list has learned of its use, in blocks. The hit never reads it. */
struct habit {
    uint16_t capacity, batch;
    uint16_t refills; /* since the last spill */
    uint16_t spilled; /* since the last refill */
};

struct free_list {
    struct sgipool_list *hot;
    struct habit *habit;
    size_t class_id;
};

void list_start(struct free_list list);

/* Refills an empty list. False if no block was within reach. */
bool list_refill(struct free_list list, struct shard *home, enum reach reach);
/* Spills a full list, and adapts its capacity. Returns where the blocks freed next will probably
 * lie, as a distance from the last; 0 if they come in no order. */
ptrdiff_t list_overflow(struct free_list list);
/* Spills a list and starts it afresh. */
void list_flush(struct free_list list);

/* Linked and fresh blocks together. A snapshot, if the list is another thread's. */
size_t list_length(struct free_list list);
/* Whether the list has done nothing but refill for a while. */
bool list_is_draining(struct free_list list);
