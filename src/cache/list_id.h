/* Which of a thread's lists serves a size. The pool's classes come first. The others hold blocks of
 * libc's, in steps of 16 bytes up to 512 and then 16 to each doubling. Each of those classes fits a
 * round number of bytes exactly, so that powers of two waste nothing. Only blocks of exactly a
 * class's size are kept: the requests that made any other would never find it. */
#pragma once

#include "libc/ledger.h"
#include "pool/size_class.h"

enum {
    CLASSES_IN_DOUBLING = 16,
    FIRST_LIBC_LIST = TAG_COUNT,
    FIRST_LARGE_CLASS = FIRST_LIBC_LIST + CLASSES_IN_DOUBLING * 10 + 1, /* above 128 KiB */
    LIBC_LIST_END = FIRST_LIBC_LIST + CLASSES_IN_DOUBLING * 13 + 1,     /* up to GREATEST_LISTED */
    LIBC_CLASS_END = LIBC_LIST_END + CLASSES_IN_DOUBLING * 5,           /* up to GREATEST_REUSED */
    TABLED_SIZES = 4096 + HEADER_SIZE,
};

/* For malloc's hit: each list's offset in bytes, by (size + 7) / 8. Before start-up all lead to
 * list 0, which always misses. */
extern HIDDEN uint16_t list_offsets[TABLED_SIZES / 8 + 1];
/* SGIPOOL_MAX_SIZE, rounded up to 8; 0 before start-up. */
extern HIDDEN size_t list_greatest_pooled;

/* is_counted: whether no list may serve sizes on both sides of a power of two, for the statistics.
 */
void list_ids_start(size_t max_size, bool is_counted);

ALWAYS_INLINE bool list_ids_are_set(void)
{
    return PEEK(list_offsets[0]);
}

/* The greatest class whose requests a block can serve. round is its size less one BLOCK_STEP. */
ALWAYS_INLINE size_t list_for_round(size_t round)
{
    size_t shift = (63 ^ (size_t)__builtin_clzl(round | 256)) - 4; /* leaves the top five bits */
    return FIRST_LIBC_LIST + (shift - 4) * 16 + (round >> shift);
}

/* The least class of libc's for a request of up to GREATEST_REUSED bytes. */
ALWAYS_INLINE size_t list_for_libc_request(size_t size)
{
    return list_for_round(max_size(size, LEAST_BLOCK - HEADER_SIZE) - HEADER_SIZE - 1) + 1;
}

/* The greatest request that the list serves. */
ALWAYS_INLINE size_t list_block_size(size_t id)
{
    if (id < FIRST_LIBC_LIST)
        return size_classes[id].size;
    size_t place = id - FIRST_LIBC_LIST, doublings = excess(place / 16, 1);
    return ((place - doublings * 16) << (doublings + 4)) + HEADER_SIZE;
}

ALWAYS_INLINE size_t list_offset_for_malloc(size_t size)
{
    if (LIKELY(size <= TABLED_SIZES))
        return PEEK(list_offsets[(size + 7) / 8]);
    return size <= GREATEST_LISTED ? list_for_libc_request(size) * sizeof(struct sgipool_list) : 0;
}

/* 0 if there is none. */
ALWAYS_INLINE size_t list_for_malloc(size_t size)
{
    return list_offset_for_malloc(size) / sizeof(struct sgipool_list);
}

/* The list for a pointer that the program has passed in, if the next malloc is glibc's. 0 unless it
 * looks like a block of a heap and of a listed size. */
ALWAYS_INLINE size_t list_for_libc_block(const void *block)
{
    size_t round = (header_word(block) & ~(size_t)(LOWER_IN_USE | IN_THREAD_ARENA)) - BLOCK_STEP;
    return LIKELY((round | (uintptr_t)block) % BLOCK_STEP == 0) &&
                   LIKELY(round - 1 < GREATEST_LISTED)
               ? list_for_round(round)
               : 0;
}
