/* SGIPOOL_LIMIT. A request is admitted if the process's use (usage.h) and the request together fit
 * its quota (quota.h). The room is the difference. Both are measured again when the heap has moved
 * by a small part of the room, after a time that shrinks with the room, and before any refusal.
 * A refusal starts a shortage, which lasts until use is well below the quota again. During one, a
 * margin above the quota is open to the handler, to a program that has been told of the failure,
 * and for refilling what it has freed. Without a limit everything is admitted. */
#pragma once

#include "base/text.h"

void limit_start(void);
void limit_after_fork_in_child(void);

/* What this thread may still take without looking at the figures. */
extern HIDDEN THREAD_LOCAL size_t limit_credit;
bool limit_admits_beyond_credit(size_t bytes);

/* Ask before the pool grows, and before a request goes to libc. Keeps errno. */
ALWAYS_INLINE bool limit_admits(size_t bytes)
{
    if (UNLIKELY(bytes > limit_credit))
        return limit_admits_beyond_credit(bytes);
    limit_credit -= bytes;
    return true;
}

/* Whether this much more is known to fit. It measures nothing and changes nothing. */
bool limit_has_room(size_t bytes);
/* The limit in bytes as last measured, or 0. */
size_t limit_bytes(void);
/* The report's lines: the limit, where it came from, and who holds the cgroup's memory. */
void limit_describe(struct text *text);

/* For the out-of-memory loop. */
void limit_measure(void);
/* Call this before the program gets a chance to free memory. */
void limit_note_refusal(void);
/* Opens the margin, so that the program can unwind and print its error. */
void limit_note_failure(void);
/* Opens it to this thread alone, while its handler runs. */
void limit_note_handler(bool running);
/* How many times the program has freed half its memory after a failure. */
size_t limit_recoveries(void);
