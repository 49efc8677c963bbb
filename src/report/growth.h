/* What has grown: since the last report, or before the first one, since a point that the interval
 * took. */
#pragma once

#include "report/ranking.h"

/* The first point may fall in the program's start-up, and the last may be too recent to show
 * anything. So the interval takes a point whenever the process's age has doubled, and a report
 * compares with the last but one. */
struct growth {
    struct census earlier, later;
    bool reported;
};

void growth_forget(struct growth *growth);
void growth_note_interval(struct growth *growth, uint64_t start_ms, uint64_t now_ms);
void growth_note_report(struct growth *growth, const struct census *now);

/* The census to compare with, or NULL. */
const struct census *growth_baseline(const struct growth *growth);

/* How each part of RSS changed, and then the stacks that grew, from a settled ranking of these two.
 */
void growth_write(const struct ranking *ranking, const struct census *now,
                  const struct census *earlier, struct frames *frames, struct text *text);
