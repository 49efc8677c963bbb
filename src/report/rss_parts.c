#include "report/rss_parts.h"

#include "base/os.h"
#include "base/output.h"
#include "base/private_fds.h"
#include "limit/memory_info.h"

#include <errno.h>
#include <string.h>
#include <time.h>

/* Stacks and static data come to this much in many a program. */
#define LEAST_NOTABLE_OUTSIDE (16 * MIB)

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

static const char *advice_for(const char *program)
{
    static const struct {
        const char *program, *advice;
    } runtimes[] = {
        {"python", "set PYTHONMALLOC=malloc to see Python's small objects here"},
        {"node", "for V8's heap, use node --heapsnapshot-signal"},
        {"java", "for the JVM's heap, use jcmd PID GC.class_histogram"},
        {"ruby", "for Ruby's heap, use ObjectSpace.dump_all"},
    };
    for (size_t i = 0; i < COUNT_OF(runtimes); i++) {
        size_t length = strlen(runtimes[i].program);
        if (strncmp(program, runtimes[i].program, length) == 0 &&
            !program[length + strspn(program + length, "0123456789.")])
            return runtimes[i].advice;
    }
    return "look for a runtime's own heap or an mmap with pmap -x PID";
}

void rss_parts_advise(const struct rss_parts *parts, struct text *text)
{
    size_t anonymous = parts->outside - parts->files;
    if (anonymous >= LEAST_NOTABLE_OUTSIDE && anonymous > (parts->resident - parts->files) / 2)
        text_line(text, "Most memory is outside malloc, where no stack shows it: %s.",
                  advice_for(output_program()));
}
