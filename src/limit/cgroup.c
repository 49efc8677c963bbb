#include "limit/cgroup.h"

#include "base/file.h"
#include "limit/cgroup_mount.h"

#include <stdlib.h>
#include <string.h>

enum { MOST_SOURCES = 24, LONGEST_NAME = 32 };

#define STATISTICS "memory.stat"

/* A file that states a limit, or may come to. */
struct source {
    size_t folder_length;
    const char *file, *key; /* with no key, the file is one number */
    size_t bytes;
    struct descriptor descriptor;
};

static struct cgroup_mount mount BULKY;
static struct source sources[MOST_SOURCES] BULKY; /* from the top of the tree down */
static size_t source_count;
static bool keeps_files;

/* The folder that has the least limit. */
static struct {
    size_t folder_length;
    struct descriptor usage, statistics, kernel;
} level;

static char content[4 * KIB] BULKY;

static bool load(struct descriptor *kept, size_t folder_length, const char *file)
{
    static char path[PATH_MAX + LONGEST_NAME] BULKY;
    memcpy(path, mount.folder, folder_length);
    path[folder_length] = '/';
    memcpy(path + folder_length + 1, file, strlen(file) + 1);
    return file_read_kept(keeps_files ? kept : NULL, path, content, sizeof content);
}

/* The number after a key in the content, or at its start. "max" is no number. */
static size_t number(const char *key, size_t otherwise)
{
    const char *at = content;
    if (key) {
        size_t length = strlen(key);
        while (at && (strncmp(at, key, length) != 0 || at[length] != ' '))
            at = (at = strchr(at, '\n')) ? at + 1 : NULL;
        if (!at)
            return otherwise;
        at += length + 1;
    }
    return *at >= '0' && *at <= '9' ? strtoull(at, NULL, 10) : otherwise;
}

static bool refresh(struct source *source)
{
    bool loaded = load(&source->descriptor, source->folder_length, source->file);
    if (loaded)
        source->bytes = number(source->key, SIZE_MAX);
    return loaded;
}

static const struct source *least_source(void)
{
    static const struct source none = {.bytes = SIZE_MAX};
    const struct source *least = &none;
    for (size_t i = 0; i < source_count; i++)
        if (sources[i].bytes < least->bytes)
            least = &sources[i];
    return least;
}

/* Version 1's statistics are costly to read, so they are a source only if they tell of a limit
 * above the mount, where no other file shows it. */
static void add_source(size_t folder_length, const char *file, const char *key)
{
    struct source source = {.folder_length = folder_length, .file = file, .key = key};
    if (source_count < MOST_SOURCES && refresh(&source) &&
        (!key || source.bytes < least_source()->bytes))
        sources[source_count++] = source;
}

void cgroup_find(const char *root)
{
    cgroup_mount_find(&mount, root);
    source_count = 0;
    size_t whole = strlen(mount.folder);
    for (size_t length = mount.top_length; whole && length <= whole;
         length += 1 + strcspn(mount.folder + min_size(length + 1, whole), "/")) {
        if (mount.version_1) {
            add_source(length, "memory.limit_in_bytes", NULL);
            add_source(length, STATISTICS, "hierarchical_memory_limit");
        } else {
            add_source(length, "memory.max", NULL);
            add_source(length, "memory.high", NULL);
        }
    }
}

void cgroup_keep_files(void)
{
    keeps_files = true;
}

struct cgroup_limit cgroup_read_limit(void)
{
    for (size_t i = 0; i < source_count; i++)
        refresh(&sources[i]);
    const struct source *least = least_source();
    if (least->folder_length != level.folder_length) {
        level.folder_length = least->folder_length;
        descriptor_close(&level.usage);
        descriptor_close(&level.statistics);
        descriptor_close(&level.kernel);
    }
    return (struct cgroup_limit){least->bytes, least->key ?: least->file, mount.folder,
                                 (int)least->folder_length};
}

/* The lists of file pages hold the page cache, which can be dropped or written back, but neither
 * shared nor locked memory. */
static void itemise_version_2(struct cgroup_use *use)
{
    use->total = excess(use->total, number("active_file", 0) + number("inactive_file", 0) +
                                        number("slab_reclaimable", 0));
    use->anonymous = number("anon", 0);
    use->shared = number("shmem", 0);
    use->kernel = excess(use->total, use->anonymous + use->shared);
    use->kernel_counts = true;
}

/* Version 1 lumps the kernel's caches with the rest of its memory. Counting them would refuse a
 * program for having looked at many files. */
static void itemise_version_1(struct cgroup_use *use)
{
    size_t cache = number("total_active_file", 0) + number("total_inactive_file", 0);
    use->anonymous = number("total_rss", 0);
    use->shared = number("total_shmem", 0);
    if (load(&level.kernel, level.folder_length, "memory.kmem.usage_in_bytes"))
        use->kernel = number(NULL, 0);
    use->total = excess(use->total, cache + use->kernel);
}

struct cgroup_use cgroup_read_use(size_t itemise_from)
{
    struct cgroup_use use = {0};
    const char *usage = mount.version_1 ? "memory.usage_in_bytes" : "memory.current";
    if (!level.folder_length || !load(&level.usage, level.folder_length, usage))
        return use;
    use.total = number(NULL, 0);
    use.itemised =
        use.total >= itemise_from && load(&level.statistics, level.folder_length, STATISTICS);
    if (use.itemised)
        (mount.version_1 ? itemise_version_1 : itemise_version_2)(&use);
    return use;
}
