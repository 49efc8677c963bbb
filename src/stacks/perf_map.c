#include "stacks/perf_map.h"

#include "base/file.h"
#include "base/syscall.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <time.h>

/* The program's thread waits while we read. This also bounds how many times lines may cover our
 * addresses, and keeps a name's offset within its field. */
#define MOST_READ (64 * MIB)
#define TOO_LARGE "is larger than 64 MiB, so only its end is read"

enum { TICK_MS = 10, FIELDS_FROM_NAME_TO_START = 20 };

static int64_t as_ms(struct timespec time)
{
    return time.tv_sec * 1000 + time.tv_nsec / 1000000;
}

static int64_t read_clock(clockid_t clock)
{
    struct timespec now = {0};
    os_syscall(SYS_clock_gettime, clock, &now);
    return as_ms(now);
}

/* By the wall clock, less the tick by which a file's time may lag. 0 if it is not known. */
static int64_t process_start_ms(char *buffer, size_t size)
{
    char *field = file_read_string("/proc/self/stat", buffer, size) ? strrchr(buffer, ')') : NULL;
    for (int i = 0; field && i < FIELDS_FROM_NAME_TO_START; i++)
        field = strchr(field + 1, ' ');
    if (!field)
        return 0;
    int64_t boot = read_clock(CLOCK_REALTIME) - read_clock(CLOCK_BOOTTIME);
    return boot + (strtoll(field, NULL, 10) - 1) * TICK_MS;
}

static void open_map(struct perf_map *map, char *buffer, size_t size)
{
    snprintf(buffer, size, "/tmp/perf-%ld.map", os_syscall(SYS_getpid));
    map->fd = file_open(buffer, O_RDONLY | O_NONBLOCK | O_NOFOLLOW);
    struct stat file = {0};
    if (map->fd < 0 && errno != ELOOP)
        map->problem = errno == ENOENT ? NULL : "cannot be opened";
    else if (os_syscall(SYS_fstat, map->fd, &file) < 0 || !S_ISREG(file.st_mode))
        map->problem = "is not a regular file";
    else if (file.st_uid && file.st_uid != (uid_t)os_syscall(SYS_geteuid))
        map->problem = "belongs to another user";
    else if (as_ms(file.st_mtim) < process_start_ms(buffer, size))
        map->problem = "is older than this process";
    else
        map->end = (uint64_t)file.st_size;
    if ((map->start = excess(map->end, MOST_READ)))
        map->problem = TOO_LARGE;
}

/* Leaves the line after the number and its space. */
static bool take_number(char **line, uint64_t *number)
{
    char *start = *line;
    *number = strtoull(start, line, 16);
    return *start >= '0' && *line > start && *(*line)++ == ' ';
}

/* Returns how many places the line covers. */
static size_t match_line(char *line, size_t offset, struct address_list places)
{
    char *name = line;
    uint64_t start, size;
    if (!take_number(&name, &start) || !take_number(&name, &size) || !*name)
        return 0;
    places = address_list_between(places, start, start + size);
    for (struct call_address *place = places.at; place < places.at + places.count; place++)
        if (place->is_generated)
            place->name = offset + (size_t)(name - line);
    return places.count;
}

/* A line counts only if it is whole, and fits the buffer. */
static bool match_lines(const struct perf_map *map, struct address_list places, char *buffer,
                        size_t size)
{
    size_t covered = 0;
    bool is_whole = !map->start;
    for (uint64_t at = map->start; at < map->end && covered < MOST_READ;) {
        size_t held = min_size(size, map->end - at), used = 0;
        if (!file_read_at(map->fd, buffer, held, at))
            return false;
        for (char *end; (end = memchr(buffer + used, '\n', held - used)); is_whole = true) {
            *end = '\0';
            covered += is_whole ? match_line(buffer + used, at - map->start + used, places) : 0;
            used = (size_t)(end + 1 - buffer);
        }
        is_whole &= used > 0;
        at += used ?: held;
    }
    return covered < MOST_READ;
}

void perf_map_match(struct perf_map *map, struct address_list places, char *buffer, size_t size)
{
    *map = (struct perf_map){.fd = -1};
    bool any_generated = false;
    for (size_t i = 0; i < places.count; i++)
        any_generated |= places.at[i].is_generated;
    if (any_generated)
        open_map(map, buffer, size);
    if (match_lines(map, places, buffer, size))
        return;
    map->problem = "is damaged";
    for (size_t i = 0; i < places.count; i++)
        places.at[i].name = 0;
}

bool perf_map_name(const struct perf_map *map, const struct call_address *place, char *name,
                   size_t size)
{
    uint64_t at = map->start + place->name;
    size_t length = min_size(size - 1, map->end - at);
    if (!place->name || !file_read_at(map->fd, name, length, at))
        return false;
    name[length] = '\0';
    name[strcspn(name, "\n")] = '\0';
    return true;
}

void perf_map_close(struct perf_map *map)
{
    if (map->fd >= 0)
        file_close(map->fd);
}
