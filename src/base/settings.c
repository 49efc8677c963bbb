#include "base/settings.h"

#include "base/output.h"
#include "base/parse.h"

#include <limits.h>
#include <stdio.h>
#include <string.h>
#include <strings.h>
#include <sys/auxv.h>
#include <sys/stat.h>
#include <unistd.h>

#define PREFIX "SGIPOOL_"
#define DEFAULT_SAMPLE (512 * KIB)
#define SAMPLE_UNSET SIZE_MAX
#define LEAST_LIMIT MIB
#define DEFAULT_PURGE_DELAY_MS 1000
#define INTERVAL_UNSET UINT64_MAX
#define LEAST_INTERVAL_MS 1000
#define METRICS_INTERVAL_MS 15000

struct settings settings;

static bool handler_given;
static const char *handler_text;

/* Programs overwrite their environment to set their title, so values that last are copied. */
static char *keep(const char *directory, const char *text, size_t length)
{
    static char store[6 * PATH_MAX] BULKY;
    static size_t used;
    char *copy = store + used;
    used += 1 + (size_t)snprintf(copy, sizeof store - used, "%s%s%.*s", directory,
                                 *directory ? "/" : "", (int)length, text);
    if (used < sizeof store)
        return copy;
    used = (size_t)(copy - store);
    return NULL;
}

/* The program may change directory before anything is written. A child that starts elsewhere may
 * lack a relative path's folder, which is no reason to stop it: that leaves *path NULL. */
static bool keep_path(const char *name, const char *value, const char **path)
{
    char directory[PATH_MAX] = "";
    bool relative = value[0] != '/';
    const char *whole = NULL;
    if (!relative || getcwd(directory, sizeof directory))
        whole = keep(directory, value, strlen(value));
    if (whole)
        snprintf(directory, sizeof directory, "%.*s", (int)(strrchr(whole, '/') + 1 - whole),
                 whole);
    *path = whole && access(directory, F_OK) == 0 ? whole : NULL;
    if (!*path && relative)
        output_message("ignoring " PREFIX "%s=%.200s: there is no folder %.500s", name, value,
                       directory);
    return *path || relative;
}

/* Opening a stream's file again would give a second offset, and the two would overwrite each
 * other. */
static bool read_log(char *value)
{
    if (parse_is_off(value) ||
        parse_is_one_of(value, "stderr", "-", "/dev/stderr", "/dev/fd/2", "/proc/self/fd/2"))
        return true;
    if (parse_is_one_of(value, "stdout", "/dev/stdout", "/dev/fd/1", "/proc/self/fd/1")) {
        output_use_stdout();
        return true;
    }
    struct stat status;
    const char *path;
    if (parse_is_on(value) || !keep_path("LOG", value, &path) ||
        (path && stat(path, &status) == 0 && S_ISDIR(status.st_mode)))
        return false;
    output_use_log(path);
    return true;
}

/* The file is replaced by a rename, which must not befall a device or a link to one. */
static bool read_metrics(char *value)
{
    struct stat status;
    if (parse_is_off(value))
        return true;
    if (parse_is_on(value) || parse_is_one_of(value, "stdout", "stderr", "-") ||
        !keep_path("METRICS", value, &settings.metrics))
        return false;
    const char *path = settings.metrics;
    if (!path || lstat(path, &status) != 0 || S_ISREG(status.st_mode))
        return true;
    if (stat(path, &status) != 0 || !S_ISDIR(status.st_mode))
        return false;
    settings.metrics = keep(path, "sgipool.prom", strlen("sgipool.prom"));
    return settings.metrics;
}

static bool read_interval(char *value)
{
    return parse_time(value, &settings.interval)
               ? settings.interval >= LEAST_INTERVAL_MS || strcmp(value, "0") == 0
               : parse_is_off(value) || strcasecmp(value, "never") == 0;
}

static bool read_profile(char *value)
{
    return parse_is_off(value) ||
           keep_path("PROFILE", parse_is_on(value) ? "sgipool" : value, &settings.profile);
}

static bool is_symbol(const char *text)
{
    static const char letters[] =
        "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ_$.0123456789";
    return *text && !strchr(".0123456789", *text) && !text[strspn(text, letters)];
}

static bool read_handler(char *value)
{
    handler_given = true;
    handler_text = keep("", value, strlen(value));
    settings.oom_action = OOM_REPORT;
    if (strcasecmp(value, "report") == 0 || parse_is_on(value))
        return true;
    if (strcasecmp(value, "abort") == 0 || parse_is_off(value)) {
        settings.oom_action = parse_is_off(value) ? OOM_SILENT : OOM_ABORT;
        return true;
    }
    if (strcasecmp(value, "exit") == 0 || strncasecmp(value, "exit:", 5) == 0) {
        settings.oom_action = OOM_EXIT;
        return !value[4] ||
               parse_count(value + 5 + strspn(value + 5, " "), 255, &settings.exit_status);
    }
    char *colon = strrchr(value, ':');
    settings.handler_symbol = colon ? colon + 1 : value;
    settings.handler_library = colon ? keep("", value, (size_t)(colon - value)) : NULL;
    return handler_text && colon != value && (!colon || settings.handler_library) &&
           is_symbol(settings.handler_symbol);
}

static bool read_limit(char *value)
{
    double fraction;
    settings.limit_text = value;
    /* "0" could mean no limit or no memory. */
    if (parse_is_off(value))
        return strcmp(value, "0") != 0;
    if (!parse_percentage(value, &fraction))
        return parse_size(value, &settings.limit) && settings.limit >= LEAST_LIMIT;
    settings.limit_share = fraction;
    settings.limit = SIZE_MAX; /* until settings_resolve_share */
    return fraction > 0 && fraction <= 1;
}

static bool read_sample(char *value)
{
    settings.sample = parse_is_on(value) ? DEFAULT_SAMPLE : 0;
    return parse_is_on(value) || parse_is_off(value) ||
           (parse_size(value, &settings.sample) && settings.sample >= LEAST_SAMPLE &&
            settings.sample <= GREATEST_SAMPLE);
}

static bool read_signal(char *value)
{
    /* "1" could mean on, or SIGHUP. */
    return parse_is_off(value) || (!parse_is_on(value) && parse_signal(value, &settings.signal));
}

static bool read_stats(char *value)
{
    if (parse_is_on(value) || strcasecmp(value, "text") == 0)
        settings.stats = STATS_TEXT;
    if (strcasecmp(value, "json") == 0)
        settings.stats = STATS_JSON;
    return settings.stats || parse_is_off(value);
}

static bool read_max_size(char *value)
{
    settings.max_size = 0;
    return parse_is_off(value) ||
           (parse_size(value, &settings.max_size) && settings.max_size <= GREATEST_MAX_SIZE);
}

static bool read_huge_pages(char *value)
{
    settings.huge_pages = parse_is_on(value) || strcasecmp(value, "auto") == 0;
    return settings.huge_pages || parse_is_off(value) || strcasecmp(value, "never") == 0;
}

static bool read_background(char *value)
{
    settings.background = parse_is_on(value);
    return settings.background || parse_is_off(value);
}

/* "off" could mean no delay or no purging. */
static bool read_purge_delay(char *value)
{
    settings.purge_delay = PURGE_NEVER;
    return strcasecmp(value, "never") == 0 || parse_time(value, &settings.purge_delay);
}

/* The log comes last, so that a mistake in another variable shows on the terminal. */
static const struct setting {
    const char *name;
    bool (*read)(char *value);
    const char *accepted;
} table[] = {
    {"OOM_HANDLER", read_handler, "report, abort, exit, exit:N (0 to 255), SYMBOL or LIB:SYMBOL"},
    {"LIMIT", read_limit, "a size of 1M or more, such as 200M or 1.5G, a share up to 100%, or off"},
    {"SAMPLE", read_sample, "a size from 16 bytes to 1G, such as 512K, or off"},
    {"PROFILE", read_profile, "a path prefix in a directory that exists"},
    {"SIGNAL", read_signal, "a signal that is safe to catch, such as RTMIN+1, SIGUSR1 or 35"},
    {"STATS", read_stats, "text (or 1), json or off"},
    {"METRICS", read_metrics,
     "the path of a plain file, such as app.prom, in a directory that exists"},
    {"INTERVAL", read_interval, "a time of 1s or more with its unit, such as 15s or 5m, or off"},
    {"BACKGROUND", read_background, "on or off"},
    {"MAX_SIZE", read_max_size, "a size from 0 to 4096"},
    {"HUGE_PAGES", read_huge_pages, "auto or off"},
    {"PURGE_DELAY", read_purge_delay, "a time with its unit, such as 250ms, 1s or 2m; 0; or never"},
    {"LOG", read_log, "the path of a file in a directory that exists, stderr or stdout"},
};

static _Noreturn void reject(const struct setting *setting, const char *value, const char *cause)
{
    output_message(PREFIX "%s=%.200s: %.500s%sexpected %s", setting->name, value, cause,
                   *cause ? "; " : "", setting->accepted);
    _exit(1);
}

void settings_reject_handler(const char *cause)
{
    reject(&table[0], handler_text, cause);
}

void settings_resolve_share(size_t available)
{
    settings.limit = (size_t)(settings.limit_share * (double)available);
    if (settings.limit < LEAST_LIMIT)
        reject(&table[1], settings.limit_text, "that share is less than 1M here");
}

static void apply(const struct setting *setting, const char *typed)
{
    static const char spaces[] = " \t\r\n";
    typed += strspn(typed, spaces);
    size_t length = strlen(typed);
    while (length && strchr(spaces, typed[length - 1]))
        length--;
    if (!length)
        return;
    char *value = keep("", typed, length);
    if (!value || !setting->read(value))
        reject(setting, value ? value : typed, "");
}

/* A name that holds a real one, or part of one, is nearer than any misspelling. */
static const struct setting *nearest(const char *name, size_t length)
{
    const struct setting *best = table;
    size_t least = SIZE_MAX;
    for (const struct setting *row = table; row < table + COUNT_OF(table); row++) {
        size_t known = strlen(row->name), distance = parse_distance(name, length, row->name);
        if (length > 2 &&
            (memmem(name, length, row->name, known) || memmem(row->name, known, name, length)))
            distance = 0;
        if (distance < least) {
            least = distance;
            best = row;
        }
    }
    return best;
}

static void collect(char *const *environment, const char **values)
{
    for (; environment && *environment; environment++) {
        if (strncmp(*environment, PREFIX, strlen(PREFIX)) != 0)
            continue;
        const char *name = *environment + strlen(PREFIX), *equals = strchrnul(name, '=');
        size_t length = (size_t)(equals - name);
        const struct setting *row = nearest(name, length);
        if (strlen(row->name) != length || strncmp(row->name, name, length) != 0)
            output_message("ignoring unknown setting " PREFIX "%.*s; did you mean " PREFIX "%s?",
                           (int)min_size(length, 100), name, row->name);
        else if (*equals && !values[row - table])
            values[row - table] = equals + 1;
    }
}

void settings_read(char *const *environment)
{
    const char *values[COUNT_OF(table)] = {0};
    settings = (struct settings){.max_size = DEFAULT_MAX_SIZE,
                                 .sample = SAMPLE_UNSET,
                                 .purge_delay = DEFAULT_PURGE_DELAY_MS,
                                 .interval = INTERVAL_UNSET,
                                 .exit_status = 1,
                                 .huge_pages = true};
    output_start();
    if (!getauxval(AT_SECURE))
        collect(environment, values);
    for (size_t i = 0; i < COUNT_OF(table); i++)
        if (values[i])
            apply(&table[i], values[i]);
    if (settings.limit && !handler_given)
        settings.oom_action = OOM_REPORT;
    if (settings.interval == INTERVAL_UNSET)
        settings.interval = settings.metrics ? METRICS_INTERVAL_MS : 0;
    if (settings.metrics && !settings.interval) {
        output_message("ignoring " PREFIX "METRICS, since " PREFIX "INTERVAL is off");
        settings.metrics = NULL;
    }
    if (settings.sample == SAMPLE_UNSET)
        settings.sample =
            settings.limit || settings.profile || settings.signal ? DEFAULT_SAMPLE : 0;
    /* With samples, the interval also gives a report its growth. */
    if (settings.interval &&
        !(settings.stats || settings.profile || settings.metrics || settings.sample)) {
        output_message(PREFIX "INTERVAL does nothing by itself: add " PREFIX "STATS, " PREFIX
                              "PROFILE or " PREFIX "METRICS");
        settings.interval = 0;
    }
}
