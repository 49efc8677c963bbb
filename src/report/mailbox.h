/* Where sgipool-inspect leaves its requests, by writing to the process's memory, and finds the
 * answers. The tool only ever stores whole words here, so it may be killed at any moment. */
#pragma once

#include "base/compiler.h"

/* An ELF note of this owner holds the distance to the mailbox, in 32 bits, and then the version.
 * Its type must rise with any change to this file that an earlier tool would misread. */
#define MAILBOX_OWNER "sgipool"
#define MAILBOX_NOTE_TYPE 1

/* Whatever follows MAILBOX_WATCH ends the watch. */
enum mailbox_verb {
    MAILBOX_CLOSE,
    MAILBOX_TEXT,
    MAILBOX_JSON,
    MAILBOX_TRIM,
    MAILBOX_WATCH,
    MAILBOX_GROWTH,
    MAILBOX_GROWTH_AND_PROFILE,
};

/* A request is a verb plus this many times a serial number. */
enum { MAILBOX_VERBS = 256 };

/* The process closes the mailbox by itself once the pulse has stood still for this long. */
enum { MAILBOX_LEASE_MS = 3000 };

struct mailbox_span {
    void *start;
    size_t size;
};

struct mailbox {
    /* Written by the tool. */
    uint32_t asked, pulse;
    size_t sample; /* the rate for MAILBOX_WATCH */

    /* Written by the process: the last request that reached each stage, and its answer, which is
     * good until the next request is taken or this one is closed. */
    uint32_t taken, answered, closed;
    int error;
    struct mailbox_span text, profile;
};

extern HIDDEN struct mailbox mailbox;

COLD void mailbox_answer(uint64_t now_ms);

/* Whether a request waits for a tick. */
ALWAYS_INLINE bool mailbox_has_news(void)
{
    return UNLIKELY(PEEK(mailbox.asked) != PEEK(mailbox.taken));
}

/* Call it often, with no lock held. It keeps errno. */
ALWAYS_INLINE void mailbox_tick(uint64_t now_ms)
{
    if (UNLIKELY(PEEK(mailbox.asked) != PEEK(mailbox.closed)))
        mailbox_answer(now_ms);
}

/* What was asked of the parent is no business of the child's. */
void mailbox_after_fork_in_child(void);
