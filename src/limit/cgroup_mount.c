#include "limit/cgroup_mount.h"

#include "base/file.h"

#include <stdio.h>
#include <string.h>

struct search {
    const char *root;
    char group[PATH_MAX]; /* the process's path in the hierarchy that controls memory */
    size_t hidden;        /* how much of that path lies above the mount found so far */
    struct cgroup_mount *found;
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
    if (!line || search->found->version_1)
        return;
    bool unified = !*controllers;
    search->found->version_1 = lists_memory(controllers);
    if (unified || search->found->version_1)
        snprintf(search->group, sizeof search->group, "%s", line);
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

static bool is_within(const char *path, const char *top, size_t length)
{
    return strncmp(path, top, length) == 0 && (path[length] == '/' || !path[length]);
}

/* Of the mounts that hold our cgroup, the one that shows most of the tree above it wins. A
 * path that goes on with "/.." lies outside the mount. */
static void consider(struct search *search, const char *subtree, const char *point)
{
    struct cgroup_mount *found = search->found;
    size_t hidden = strcmp(subtree, "/") == 0 ? 0 : strlen(subtree);
    size_t root_length = strlen(search->root), top_length = root_length + strlen(point);
    if (found->top_length == top_length &&
        strncmp(found->folder + root_length, point, strlen(point)) == 0)
        found->folder[0] = '\0'; /* this mount covers it */
    if (!is_within(search->group, subtree, hidden) ||
        is_within(search->group + hidden, "/..", strlen("/..")) ||
        (found->folder[0] && search->hidden <= hidden))
        return;
    const char *rest = strcmp(search->group, "/") == 0 ? "" : search->group + hidden;
    if (snprintf(found->folder, PATH_MAX, "%s%s%s", search->root, point, rest) >= PATH_MAX)
        found->folder[0] = '\0';
    found->top_length = top_length;
    search->hidden = hidden;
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
    if (strcmp(type, search->found->version_1 ? "cgroup" : "cgroup2") != 0 ||
        (search->found->version_1 && !lists_memory(options)))
        return;
    for (int skipped = 0; skipped < 3; skipped++)
        strsep(&line, " ");
    char *subtree = strsep(&line, " "), *point = strsep(&line, " ");
    if (point)
        consider(search, unescape(subtree), unescape(point));
}

void cgroup_mount_find(struct cgroup_mount *found, const char *root)
{
    *found = (struct cgroup_mount){0};
    struct search search = {.root = root, .found = found};
    char path[PATH_MAX], buffer[PATH_MAX];
    snprintf(path, sizeof path, "%s/proc/self/cgroup", root);
    file_each_line(path, buffer, sizeof buffer, visit_group, &search);
    snprintf(path, sizeof path, "%s/proc/self/mountinfo", root);
    if (search.group[0])
        file_each_line(path, buffer, sizeof buffer, visit_mount, &search);
}
