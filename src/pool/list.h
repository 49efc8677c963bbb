/* The two slow halves of a thread's free list: refill turns bits into links, spill turns links
 * into bits. Both run inside the gate. */
#pragma once

#include "pool/shard.h"

enum {
    FIRST_REFILL = 20, /* SGI's batch */
    LEAST_CAPACITY = 128,
    GREATEST_CAPACITY = 4096,
};

void list_start(struct sgipool_list *list, size_t class);

/* Refills an empty list. False if no block was within reach. */
bool list_refill(struct sgipool_list *list, size_t class, struct shard *home, enum reach reach);
/* Spills a full list, and adapts its capacity. */
void list_overflow(struct sgipool_list *list, size_t class);
/* Spills a list and starts it afresh. */
void list_flush(struct sgipool_list *list, size_t class);
/* Spills the chain of blocks that starts at a link, and returns its length. */
size_t list_spill(uint64_t link, size_t class);

/* Aborts over a free block whose link or seal has been overwritten. */
COLD _Noreturn void list_report_damage(const void *block);

/* A snapshot, if the list is another thread's. */
size_t list_length(const struct sgipool_list *list);
/* Whether the list has done nothing but refill for a while. */
bool list_is_draining(const struct sgipool_list *list);
