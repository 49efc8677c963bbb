/* The slow side of a thread's free lists: refills, spills, and the capacity that follows from them.
 * A list of the pool's trades batches with the chunks, and one of libc's blocks with the shelf. The
 * pool's lists have a small capacity for nothing; all else comes out of one budget for the process.
 */
#pragma once

#include "cache/list_id.h"
#include "cache/thread.h"

enum {
    FIRST_REFILL = 20, /* SGI's batch */
    LEAST_CAPACITY = 128,
    GREATEST_CAPACITY = 32768,
};

/* In bytes. decay.c sets it. */
extern HIDDEN size_t list_budget;

void list_start(struct thread *thread, size_t id);

/* Refills an empty list of the pool's. False if the source has no block. */
bool list_refill(struct thread *thread, size_t id, enum source source);
/* Serves a request that found a list of libc's blocks empty from the shelf, or returns NULL. */
void *list_restock(struct thread *thread, size_t id);
/* Frees a live block to libc, which a request of this list had asked for. */
void list_release(struct thread *thread, size_t id, void *block);
/* Frees a live block to a list that is full. */
void list_overflow(struct thread *thread, size_t id, void *block);

/* Empties the lists that have been used little since the last review, and halves the others if the
 * thread has more than its share of the budget. */
void list_review(struct thread *thread);
/* Empties those of libc's blocks that the shelf does not want. They keep their capacity. */
void list_flush_libc(struct thread *thread);
/* Empties all of them. */
void list_flush_all(struct thread *thread);
/* Forgets their blocks, without reading them, and settles the thread's counts. */
void list_abandon_all(struct thread *thread);

/* Snapshots, if the list is another thread's. */
size_t list_libc_bytes(const struct thread *thread);
size_t list_length(const struct sgipool_list *list);
uint64_t list_requests(const struct sgipool_list *list);

ALWAYS_INLINE struct sgipool_list *list_get(struct thread *thread, size_t id)
{
    if (UNLIKELY(!thread->cache.lists[id].size))
        list_start(thread, id);
    return &thread->cache.lists[id];
}

/* Counts the request that ended the countdown, and allows this many more. */
ALWAYS_INLINE void list_restart_countdown(struct sgipool_list *list, uint16_t period)
{
    list->requests += list->period + 1U;
    list->countdown = list->period = period;
}

/* Takes a block for a request that has been counted. NULL if the list is empty. */
ALWAYS_INLINE void *list_take(struct thread *thread, struct sgipool_list *list)
{
    int32_t countdown = list->countdown;
    list->countdown = 1;
    void *block = sgipool_pop(&thread->cache, list, list->size);
    list->countdown = countdown;
    if (UNLIKELY(!block && list->head))
        seal_report_damage(list->head);
    return block;
}
