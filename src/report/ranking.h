/* The call stacks that hold the most live memory, or have gained the most. */
#pragma once

#include "base/text.h"
#include "report/census.h"
#include "stacks/symbols.h"

/* More sites are picked than are listed, since some will turn out to read alike. */
enum { RANKING_LIVE = 24, RANKING_GROWN = 10 };

struct ranking {
    size_t count;
    struct site sites[RANKING_LIVE]; /* the largest first */
};

/* Picks the sites with the most bytes, or with the greatest gain if there is an earlier census, and
 * adds their addresses to the frames. */
void ranking_pick(struct ranking *ranking, const struct census *now, const struct census *earlier,
                  struct frames *frames);
/* Once the frames have names, joins the sites that read alike and keeps this many. */
void ranking_settle(struct ranking *ranking, struct frames *frames, size_t most);

/* The list of live memory, from a settled ranking of this census. */
void ranking_write(const struct ranking *ranking, const struct census *census,
                   struct frames *frames, struct text *text);
