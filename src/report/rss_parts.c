#include "report/rss_parts.h"

#include "base/os.h"
#include "base/private_fds.h"
#include "limit/memory_info.h"

#include <errno.h>
#include <time.h>

static int measure(void *result)
{
    struct memory_use *use = result;
    *use = memory_in_use();
    return use->resident ? 0 : ENOENT;
}

/* After a chroot, only the descriptor that a limit keeps can tell. */
static struct memory_use ask_the_kernel(void)
{
    struct memory_use use;
    return private_fds_run(measure, &use) == 0 ? use : memory_in_use();
}

/* libc's idle bytes are an estimate from above, so they get no more than the kernel has left. */
void rss_parts_read(struct rss_parts *parts)
{
    struct timespec now = {0};
    os_syscall(SYS_clock_gettime, CLOCK_REALTIME, &now);
    parts->unix_time = (uint64_t)now.tv_sec;
    counters_read(&parts->figures);
    const struct sgipool_stats *stats = &parts->figures.stats;
    struct memory_use use = ask_the_kernel();
    parts->resident = use.resident;
    parts->files = use.resident - use.anonymous;
    parts->live = stats->pool_live + stats->libc_live;
    parts->pool_idle = excess(stats->pool_resident, stats->pool_live);
    size_t left = excess(use.anonymous, parts->live + parts->pool_idle);
    parts->libc_idle = min_size(parts->figures.libc_idle, use.resident ? left : SIZE_MAX);
    parts->outside = parts->files + excess(left, parts->libc_idle);
}

void rss_parts_write(const struct rss_parts *parts, struct text *text)
{
    if (parts->resident)
        text_add(text, MIB_FORMAT " MiB resident: ", AS_MIB(parts->resident));
    bool untouched = parts->resident && parts->live > parts->resident;
    text_add(text,
             MIB_FORMAT " live%s, " MIB_FORMAT " idle in the pool, " MIB_FORMAT
                        " idle in libc's heap",
             AS_MIB(parts->live), untouched ? " (not all of it resident)" : "",
             AS_MIB(parts->pool_idle), AS_MIB(parts->libc_idle));
    if (parts->resident)
        text_add(text, ", " MIB_FORMAT " outside malloc", AS_MIB(parts->outside));
    text_end_line(text);
}
