#include "report/mailbox.h"

struct mailbox mailbox;

void mailbox_answer(uint64_t now_ms)
{
    (void)now_ms;
    POKE(mailbox.is_open, false);
}
