#include "report/division.h"

#include "base/apart.h"
#include "base/memory_info.h"
#include "base/os.h"
#include "base/output.h"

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
    return apart_run(measure, &use) == 0 ? use : memory_in_use();
}

/* libc's idle bytes are an estimate from above, so they get no more than the kernel has left. */
void division_read(struct division *division)
{
    struct timespec now = {0};
    os_syscall(SYS_clock_gettime, CLOCK_REALTIME, &now);
    division->unix_time = (uint64_t)now.tv_sec;
    counters_read(&division->figures);
    const struct sgipool_stats *stats = &division->figures.stats;
    struct memory_use use = ask_the_kernel();
    division->resident = use.resident;
    division->files = use.resident - use.anonymous;
    division->live = stats->pool_live + stats->libc_live;
    division->pool_idle = excess(stats->pool_resident, stats->pool_live);
    size_t left = excess(use.anonymous, division->live + division->pool_idle);
    division->libc_idle = min_size(division->figures.libc_idle, use.resident ? left : SIZE_MAX);
    division->outside = division->files + excess(left, division->libc_idle);
}

void division_write(const struct division *division, struct text *text)
{
    if (division->resident)
        text_add(text, MIB_FORMAT " MiB resident: ", AS_MIB(division->resident));
    bool untouched = division->resident && division->live > division->resident;
    text_add(text,
             MIB_FORMAT " live%s, " MIB_FORMAT " idle in the pool, " MIB_FORMAT
                        " idle in libc's heap",
             AS_MIB(division->live), untouched ? " (not all of it resident)" : "",
             AS_MIB(division->pool_idle), AS_MIB(division->libc_idle));
    if (division->resident)
        text_add(text, ", " MIB_FORMAT " outside malloc", AS_MIB(division->outside));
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

void division_advise(const struct division *division, struct text *text)
{
    size_t anonymous = division->outside - division->files;
    if (anonymous >= LEAST_NOTABLE_OUTSIDE &&
        anonymous > (division->resident - division->files) / 2)
        text_line(text, "Most memory is outside malloc, where no stack shows it: %s.",
                  advice_for(output_program()));
}
