/* The call stacks that hold the most live memory, as the report lists them. */
#pragma once

#include "base/text.h"
#include "report/sampler.h"
#include "report/symbols.h"

enum { RANKING_DEPTH = 12, RANKING_CANDIDATES = 32 };

/* Stacks that agree in their innermost RANKING_DEPTH frames count as one site. */
struct site {
    const struct sample_stack *stack;
    size_t bytes;
};

struct ranking {
    size_t samples, bytes;
    struct site sites[4096]; /* a hash table; afterwards the candidates stand first */
};

/* Picks the candidates and adds their addresses to the frames. */
void ranking_collect(struct ranking *ranking, struct frames *frames);
/* Writes the list, once the frames have names. */
void ranking_write(struct ranking *ranking, struct frames *frames, struct text *text);

/* Writes "inner < outer < main" and ends the line. */
void ranking_write_stack(const uintptr_t *addresses, size_t depth, struct frames *frames,
                         struct text *text);
