/* glibc's two thresholds: the size from which it maps a block alone, and the free memory that it
 * leaves at the top of a heap. Setting either stops glibc from adjusting them, so its rule is
 * repeated here: both rise when a mapped block is freed. If the program or its environment tunes
 * them, they are left alone. errno may change. */
#pragma once

#include "base/compiler.h"

/* glibc maps every larger block alone, and unmaps it when it is freed. */
#define GREATEST_REUSED (32 * MIB)

void thresholds_start(char *const *environment);
/* Call it before the program's own mallopt. */
void thresholds_note_setting(int parameter, int value);
/* Stops glibc from shortening its heaps by itself, however it is tuned. */
void thresholds_never_trim(void);
bool thresholds_are_tuned(void);
/* The trim threshold that was set, or 0. */
size_t thresholds_tuned_trim(void);

void thresholds_note_unmapped(size_t size);
/* Whether glibc, left to itself, would by now serve this request from a heap. */
bool thresholds_would_reuse(size_t size);

/* Each sets a threshold, until it is called with 0. */
void thresholds_override_mapping(size_t size);
void thresholds_override_trim(size_t bytes);
