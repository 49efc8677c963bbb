/* Statistics as text and as JSON. */
#pragma once

#include "base/settings.h"
#include "base/text.h"

/* In the format of SGIPOOL_STATS, if it is set. The occasion is "exit", "signal" or "interval". */
void stats_write(struct text *text, const char *occasion);
/* Whatever the settings are. */
void stats_write_as(enum stats_format format, struct text *text, const char *occasion);
