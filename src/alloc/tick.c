#include "alloc/tick.h"

#include "base/settings.h"
#include "cache/list_id.h"
#include "decay/decay.h"
#include "report/mailbox.h"
#include "report/report.h"

/* The hits of one list between two looks at the clock. */
enum { SHORT_PERIOD = 127, LONG_PERIOD = 2047 };

static THREAD_LOCAL uint64_t ticked_at;

size_t tick(struct thread *thread)
{
    if (thread)
        thread->ledger.has_news = false;
    if (UNLIKELY(!list_ids_are_set() || libc.kind == LIBC_STAND_IN || libc_depth))
        return 0;
    uint64_t now = os_now_ms();
    if (UNLIKELY(settings.interval || settings.signal))
        report_tick(now);
    mailbox_tick(now);
    enum decay_outlook outlook = decay_tick(now);
    bool is_busy = ticked_at == now && !settings.interval;
    ticked_at = now;
    return outlook == DECAY_NOW                  ? 0
           : outlook == DECAY_NOTHING && is_busy ? LONG_PERIOD
                                                 : SHORT_PERIOD;
}
