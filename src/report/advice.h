/* What to do next, where a report alone does not lead to the application's code. */
#pragma once

#include "report/ranking.h"

/* earlier is NULL if there is nothing to compare with. The ranking is the settled one that the
 * report leads with, and may be empty. */
void advice_write(const struct rss_parts *now, const struct rss_parts *earlier,
                  const struct ranking *ranking, struct frames *frames, struct text *text);
