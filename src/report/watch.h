/* What grows between two requests of sgipool-inspect. Call these in a turn. */
#pragma once

#include "base/text.h"

/* Samples at this rate, unless the settings have the process sampling already. False if there is
 * no memory for it. */
bool watch_begin(size_t rate);
/* Stops that sampling, and writes the growth so far. False if no watch has begun. */
bool watch_write(struct text *text);
/* Undoes watch_begin, if there was one. */
void watch_end(void);
