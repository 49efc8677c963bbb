#include "report/watch.h"

#include "base/os.h"
#include "base/output.h"
#include "base/settings.h"
#include "report/advice.h"
#include "report/growth.h"
#include "stacks/unwinder.h"

#include <unistd.h>

/* Apart from the report's, so that its growth still counts from the last report. */
static struct watch {
    struct census first, last;
    struct ranking grown;
    struct frames frames;
    struct symbols_scratch scratch;
    struct helper_memory helper;
} * watch;

static void stop_sampling(void)
{
    if (!settings.sample)
        sampler_stop();
}

bool watch_begin(size_t rate)
{
    watch_end();
    if (!(watch = os_map(sizeof *watch)) || (!settings.sample && !sampler_start(rate)))
        return false;
    struct rss_parts parts;
    rss_parts_read(&parts);
    census_take(&watch->first, &parts);
    return true;
}

bool watch_write(struct text *text)
{
    if (!watch)
        return false;
    struct rss_parts parts;
    rss_parts_read(&parts);
    stop_sampling();
    census_take(&watch->last, &parts);
    ranking_pick(&watch->grown, &watch->last, &watch->first, &watch->frames);
    symbols_name(&watch->frames, &watch->scratch);
    unwinder_demangle(&watch->frames, &watch->helper);
    ranking_settle(&watch->grown, &watch->frames, RANKING_GROWN);
    text_line(text, "sgipool: watched %s (pid %d)", output_program(), getpid());
    text_add(text, "  process  ");
    rss_parts_write(&parts, text);
    growth_write(&watch->grown, &watch->last, &watch->first, &watch->frames, text);
    advice_write(&parts, &watch->first.parts, &watch->grown, &watch->frames, text);
    return true;
}

/* Forgotten first, or the child of a fork might unmap what has since become the program's. */
void watch_end(void)
{
    stop_sampling();
    struct watch *ended = __atomic_exchange_n(&watch, NULL, __ATOMIC_SEQ_CST);
    if (ended)
        os_unmap(ended, sizeof *ended);
}
