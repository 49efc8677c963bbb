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
    size_t libc_listed;              /* the part of libc_idle that is on the threads' lists */
    uint64_t pool_bytes, libc_bytes; /* requested so far, each rounded up to its class */
};

void counters_note_unlisted(size_t size);
void counters_note_oom(void);
void counters_note_oom_failure(void);

uint64_t counters_band(size_t band);
/* Those of a band's requests that found the thread's list empty, and so went to libc itself. */
void counters_note_miss(size_t id);
uint64_t counters_band_misses(size_t band);
void counters_read(struct figures *figures);
