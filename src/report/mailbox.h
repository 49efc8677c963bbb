/* Where sgipool-inspect leaves its requests, by writing to the process's memory. */
#pragma once

#include "base/compiler.h"

struct mailbox {
    bool is_open; /* a request waits, or a watch is running */
};

extern HIDDEN struct mailbox mailbox;

COLD void mailbox_answer(uint64_t now_ms);

/* Call it often, with no lock held. It keeps errno. */
ALWAYS_INLINE void mailbox_tick(uint64_t now_ms)
{
    if (UNLIKELY(PEEK(mailbox.is_open)))
        mailbox_answer(now_ms);
}
