#include "limit/memory_info.h"

#include "base/file.h"
#include "base/os.h"
#include "limit/cgroup.h"

#include <fcntl.h>
#include <stdlib.h>
#include <sys/sysinfo.h>

#define OF_PROCESS "/proc/self/statm"
/* The process's file reads as zeroes once the main thread has ended. */
#define OF_THREAD "/proc/thread-self/statm"

enum { STATM_SIZE = 128 };

static struct descriptor statm;
static long watched_pid; /* a child made without fork's handlers has its parent's file */

size_t memory_installed(void)
{
    struct sysinfo system = {0};
    os_syscall(SYS_sysinfo, &system);
    return system.totalram * system.mem_unit;
}

size_t memory_available(const char *root)
{
    cgroup_find(root);
    return min_size(cgroup_read_limit().bytes, memory_installed());
}

static struct memory_use parse_statm(char *fields)
{
    enum { MAPPED, RESIDENT, FILES, TEXT, UNUSED, DATA, FIELDS };
    size_t bytes[FIELDS];
    for (size_t i = 0; i < FIELDS; i++)
        bytes[i] = strtoull(fields, &fields, 10) * os_page_size;
    return (struct memory_use){bytes[RESIDENT], excess(bytes[RESIDENT], bytes[FILES]), bytes[DATA]};
}

static struct memory_use read_use(bool may_reopen)
{
    char fields[STATM_SIZE] = "";
    bool ours = os_syscall(SYS_getpid) == watched_pid;
    if (ours && descriptor_read(&statm, fields, sizeof fields) && fields[0] != '0')
        return parse_statm(fields);
    struct descriptor *kept = ours && may_reopen ? &statm : NULL;
    static const char *const paths[] = {OF_PROCESS, OF_THREAD};
    for (size_t i = 0; i < COUNT_OF(paths); i++) {
        if (kept)
            descriptor_close(kept);
        if (file_read_kept(kept, paths[i], fields, sizeof fields) && fields[0] != '0')
            return parse_statm(fields);
    }
    return (struct memory_use){0};
}

struct memory_use memory_in_use(void)
{
    return read_use(false);
}

void memory_watch(void)
{
    watched_pid = os_syscall(SYS_getpid);
    descriptor_open(&statm, OF_PROCESS, O_RDONLY);
}

struct memory_use memory_watched_use(void)
{
    return read_use(true);
}
