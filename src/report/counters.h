/* What the allocation paths count. Everything is a relaxed atomic, striped where it is busy. */
#pragma once

#include "sgipool.h"

#include "base/compiler.h"

/* Requests that libc served are counted by size: up to 256, 512, ... 4096, and all the others. */
enum { BANDS = 6, FIRST_BAND_SIZE = 256 };

/* Whether every libc block passes through counters_add_libc. Fixed at start-up. */
extern HIDDEN bool counters_metering;

void counters_start_metering(void);
/* Subtracts by wrapping. */
void counters_add_libc(size_t bytes);
/* Off by up to 16 KiB for each other thread. */
size_t counters_libc_live(void);

void counters_note_pool_request(size_t class_id);
/* poolable: a greater SGIPOOL_MAX_SIZE would have served it. */
void counters_note_libc_request(size_t size, bool poolable);
uint64_t counters_band(size_t band);

void counters_note_oom(void);
void counters_note_oom_failure(void);

struct figures {
    struct sgipool_stats stats;
    size_t libc_idle, libc_given_back;
    uint64_t pool_bytes, libc_bytes; /* requested so far */
};

/* All the figures. Takes no lock when metering, and else libc's. */
void counters_read(struct figures *figures);
