/* The system calls that the allocator makes with default settings. None changes errno.
 * They are made directly, but for the two that take pages from a heap. */
#pragma once

#include "base/syscall.h"

#define HUGE_PAGE_SIZE (2 * MIB)
/* Below this, the unused end of a huge page would be a large share of a heap. */
#define HUGE_PAGES_FROM (8 * MIB)

enum os_outcome { OS_MAPPED, OS_REFUSED, OS_OCCUPIED };

/* 4, 16 or 64 KiB. */
extern HIDDEN size_t os_page_size;

void os_start(void);

/* Maps zeroed memory anywhere; NULL if the system refuses. */
void *os_map(size_t size);
/* Maps zeroed small pages at exactly this address, never over another mapping. */
enum os_outcome os_map_at(void *address, size_t size);
bool os_unmap(void *address, size_t size);

bool os_is_mapped(const void *address);

/* Gives pages back but keeps their addresses. Fails on locked pages. */
bool os_purge(void *address, size_t size);
/* For pages that the program may have used. These go through libc's functions, on which MPI and
 * RDMA libraries have hooks that may allocate. */
bool os_purge_heap(void *address, size_t size);
bool os_unmap_heap(void *address, size_t size);
/* Breaks up the huge pages that lie partly in this span, or that have been partly purged. Until
 * then the kernel keeps all of such a page, although RSS no longer shows it. */
void os_split_huge(void *address, size_t size);
/* Hints: fault these pages in with one call, or as one huge page. */
void os_prefault(void *address, size_t size);
void os_prefault_huge(void *address, size_t size);

/* Sleeps while *word equals value; a timeout of 0 is none. May wake early. */
void os_wait(uint32_t *word, uint32_t value, unsigned timeout_ms);
void os_wake_one(uint32_t *word);

/* A coarse clock that never goes back, read without entering the kernel. */
uint64_t os_now_ms(void);

/* A value that is fixed for the process, unpredictable, and different for each purpose. */
uint64_t os_random(uint64_t purpose);
/* The next of the thread's own random words. The high bits are the good ones. */
uint64_t os_draw(void);
