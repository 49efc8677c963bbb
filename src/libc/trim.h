/* Giving back the free pages of glibc's heaps. Only malloc_trim can, and it visits every hole (a
 * run of free memory between live blocks), so a survey says beforehand what a trim would bring and
 * cost. When to trim is decided above. One thread at a time; errno may change. */
#pragma once

#include "libc/ledger.h"

struct trim_survey {
    size_t gain;         /* bytes */
    uint64_t cost_ns;    /* the pages that go back cost extra */
    uint64_t sorting_ns; /* the part of it that trim_sort can do beforehand */
};

/* The idle bytes that a trim might give back. */
size_t trim_idle(void);
/* Those of them that lie in other arenas than the one that grew last. */
size_t trim_stranded(void);
/* Those that their regions have not needed for PEAK_TICKS ticks. */
size_t trim_unused(void);
void trim_advance(uint64_t ticks);

/* Whether libc may have been given memory since the last trim. */
bool trim_has_news(void);

/* Reads a sample of the live blocks' headers, and corrects trim_idle by what it finds. */
struct trim_survey trim_survey(void);
/* Splits some of the huge pages that trims have cut into, which the kernel keeps whole until then
 * or until memory is short. False if there were none. */
bool trim_split(void);
/* Has glibc sort some holes of the caller's arena. A trim passes over small holes once sorted. */
void trim_sort(void);
/* Trims. Call trim_survey first. Returns whether anything went back.
 */
bool trim_now(size_t pad);
