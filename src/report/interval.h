/* When each kind of periodic output is due, and which of its profiles are kept. Call these in a
 * turn, but for interval_start. */
#pragma once

#include "base/compiler.h"

#include <limits.h>

enum { PROFILE_PATH_SIZE = PATH_MAX + 64 };

/* At start-up, and in the child of a fork. */
void interval_start(void);
uint64_t interval_start_ms(void);

/* Each is true once for each time that it falls due. */
bool interval_has_passed(uint64_t now_ms);
bool interval_metrics_are_due(uint64_t now_ms);
/* When the first of those two will be true, or UINT64_MAX. */
uint64_t interval_next_ms(void);

struct recent_profiles {
    char paths[4][PROFILE_PATH_SIZE];
};

/* Notes a profile that the interval wrote, and removes one that is neither the first nor recent. */
void interval_rotate(struct recent_profiles *recent, const char *path);
