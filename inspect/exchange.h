/* The tool's side of the mailbox (report/mailbox.h). There is one exchange in the tool's life, and
 * what goes wrong in it ends the tool with a message. */
#pragma once

#include "report/mailbox.h"
#include "target.h"

/* From here on the first SIGINT or SIGTERM only cuts a wait short, and exit closes the mailbox. */
void exchange_open(struct target process, uintptr_t address, size_t sample);

/* Returns the answer's errno, or 0. The process has this long to take the request up. */
int exchange_ask(enum mailbox_verb verb, uint64_t patience_ms);
/* Keeps the mailbox open for this long, or until a signal. */
void exchange_hold(uint64_t ms);

/* The parts of the last answer, allocated. */
struct mailbox_span exchange_text(void);
struct mailbox_span exchange_profile(void);
