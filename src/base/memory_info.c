#include "base/memory_info.h"

#include "base/file.h"
#include "base/os.h"

#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/sysinfo.h>

struct search {
    const char *root;
    char group[PATH_MAX]; /* the process's path in the hierarchy that controls memory */
    bool version_1;
    size_t least;
};

static bool lists_memory(char *words)
{
    while (words)
        if (strcmp(strsep(&words, ","), "memory") == 0)
            return true;
    return false;
}

/* A line of /proc/self/cgroup is "id:controllers:path". On a hybrid host version 1 wins. */
static void visit_group(char *line, void *context)
{
    struct search *search = context;
    strsep(&line, ":");
    char *controllers = strsep(&line, ":");
    if (!line || search->version_1)
        return;
    bool unified = !*controllers;
    search->version_1 = lists_memory(controllers);
    if (unified || search->version_1)
        snprintf(search->group, sizeof search->group, "%s", line);
}

/* "max", which is no number, and version 1's 2^63 both leave the least as it is. */
static void lower(struct search *search, const char *number)
{
    char *end;
    size_t limit = strtoull(number, &end, 10);
    if (end != number)
        search->least = min_size(search->least, limit);
}

static void visit_statistic(char *line, void *context)
{
    const char *name = strsep(&line, " ");
    if (line && strcmp(name, "hierarchical_memory_limit") == 0)
        lower(context, line);
}

/* Visits every level up to the mount, since in a container the deeper ones may not exist. */
static void read_limits(struct search *search, const char *mount, const char *group)
{
    const char *name = search->version_1 ? "memory.stat" : "memory.max";
    for (size_t length = strlen(group);;) {
        char path[2 * PATH_MAX], buffer[256];
        snprintf(path, sizeof path, "%s%s%.*s/%s", search->root, mount, (int)length, group, name);
        if (search->version_1)
            file_each_line(path, buffer, sizeof buffer, visit_statistic, search);
        else if (file_read_string(path, buffer, sizeof buffer))
            lower(search, buffer);
        const char *slash = memrchr(group, '/', length);
        if (!slash)
            return;
        length = (size_t)(slash - group);
    }
}

/* mountinfo writes spaces and backslashes as three octal digits. */
static char *unescape(char *field)
{
    char *out = field;
    for (const char *in = field; *in; in++) {
        if (*in == '\\' && strspn(in + 1, "01234567") >= 3) {
            *out++ = (char)((in[1] - '0') << 6 | (in[2] - '0') << 3 | (in[3] - '0'));
            in += 3;
        } else {
            *out++ = *in;
        }
    }
    *out = '\0';
    return field;
}

/* A line of mountinfo is "id parent device subtree mount ... - type source options". */
static void visit_mount(char *line, void *context)
{
    struct search *search = context;
    char *options = strstr(line, " - ");
    if (!options)
        return;
    options += strlen(" - ");
    const char *type = strsep(&options, " ");
    strsep(&options, " ");
    if (strcmp(type, search->version_1 ? "cgroup" : "cgroup2") != 0 ||
        (search->version_1 && !lists_memory(options)))
        return;
    for (int skipped = 0; skipped < 3; skipped++)
        strsep(&line, " ");
    char *subtree = strsep(&line, " "), *mount = strsep(&line, " ");
    if (!mount)
        return;
    size_t shared = strlen(unescape(subtree));
    const char *group = search->group;
    if (strncmp(group, subtree, shared) == 0 && (group[shared] == '/' || !group[shared]))
        group += shared;
    read_limits(search, unescape(mount), group);
}

size_t memory_available(const char *root)
{
    struct sysinfo system = {0};
    sysinfo(&system);
    struct search search = {.root = root, .least = system.totalram * system.mem_unit};
    char path[PATH_MAX], buffer[PATH_MAX];
    snprintf(path, sizeof path, "%s/proc/self/cgroup", root);
    file_each_line(path, buffer, sizeof buffer, visit_group, &search);
    snprintf(path, sizeof path, "%s/proc/self/mountinfo", root);
    file_each_line(path, buffer, sizeof buffer, visit_mount, &search);
    return search.least;
}

struct memory_use memory_in_use(void)
{
    int saved = errno;
    char fields[128] = "", *at = fields;
    enum { MAPPED, RESIDENT, FILES, TEXT, UNUSED, DATA, FIELDS };
    size_t bytes[FIELDS];
    file_read_string("/proc/self/statm", fields, sizeof fields);
    for (size_t i = 0; i < FIELDS; i++)
        bytes[i] = strtoull(at, &at, 10) * os_page_size;
    errno = saved;
    return (struct memory_use){bytes[RESIDENT], excess(bytes[RESIDENT], bytes[FILES]), bytes[DATA]};
}
