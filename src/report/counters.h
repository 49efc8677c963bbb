/* The figures of every report, gathered from the lists, the pool and the ledger. Nothing here takes
 * a lock. */
#pragma once

#include "sgipool.h"

#include "base/compiler.h"

/* Requests that libc served are counted by size: up to 256, 512, ... 4096, and all the others. */
enum { BANDS = 6, FIRST_BAND_SIZE = 256 };

struct figures {
    struct sgipool_stats stats;
    size_t libc_idle, libc_given_back;
    size_t libc_kept;                /* the part of libc_idle that is on lists or on the shelf */
    size_t libc_large;               /* and the part of that which is too large for lists */
    uint64_t pool_bytes, libc_bytes; /* requested so far, each rounded up to its class */
};

/* A request that got a block of libc's, and that no list counts. Call it only while statistics are
 * on. */
void counters_note_libc(size_t size, void *block);
void counters_note_oom(void);
void counters_note_oom_failure(void);

uint64_t counters_band(size_t band);
/* Those of a band's requests that no freed block was kept for, and so went to libc itself. */
void counters_note_miss(size_t size);
uint64_t counters_band_misses(size_t band);
void counters_read(struct figures *figures);
