#include "report/interval.h"

#include "base/os.h"
#include "base/settings.h"

#include <fcntl.h>
#include <string.h>

/* A command that ends sooner than this writes no metrics. */
enum { FIRST_METRICS_MS = 100 };

static uint64_t started, next_interval, next_metrics;
static size_t profiles_written;

void interval_start(void)
{
    started = os_now_ms();
    next_interval = settings.interval ? started + settings.interval : UINT64_MAX;
    next_metrics = settings.metrics ? started + FIRST_METRICS_MS : UINT64_MAX;
    profiles_written = 0;
}

uint64_t interval_start_ms(void)
{
    return started;
}

bool interval_has_passed(uint64_t now_ms)
{
    if (now_ms < next_interval)
        return false;
    next_interval = now_ms + settings.interval;
    return true;
}

/* A young process waits no longer than its age, so that a service that starts and then sleeps has
 * fair figures on file. */
bool interval_metrics_are_due(uint64_t now_ms)
{
    if (now_ms < next_metrics)
        return false;
    next_metrics = min_size(now_ms + (now_ms - started), next_interval);
    return true;
}

uint64_t interval_next_ms(void)
{
    return min_size(next_interval, next_metrics);
}

void interval_rotate(struct recent_profiles *recent, const char *path)
{
    size_t earlier = profiles_written++;
    if (!earlier)
        return;
    char *slot = recent->paths[earlier % COUNT_OF(recent->paths)];
    if (earlier > COUNT_OF(recent->paths))
        os_syscall(SYS_unlinkat, AT_FDCWD, slot, 0);
    memcpy(slot, path, strlen(path) + 1);
}
