/* sgipool-inspect: asks a running process where its memory is. The process writes the answer, with
 * the code that writes all its reports. */
#include "sgipool.h"

#include "base/parse.h"
#include "base/settings.h"
#include "exchange.h"
#include "locate.h"

#include <err.h>
#include <getopt.h>
#include <limits.h>
#include <stdlib.h>
#include <string.h>

#define DEFAULT_WATCH_SAMPLE (64 * KIB)

enum { BAD_USAGE = 2, DEFAULT_WAIT_MS = 3000 };

static const char usage[] =
    "Usage: sgipool-inspect [OPTION]... PID\n"
    "Asks a process that has libsgipool loaded where its memory is.\n"
    "\n"
    "  --json                the statistics as JSON\n"
    "  --watch TIME          sample for this long, and print the call stacks that grew\n"
    "  --profile FILE.pprof  with --watch: save the stacks for pprof too\n"
    "  --sample SIZE         with --watch: the mean bytes between samples (64K)\n"
    "  --trim                give idle memory back, as malloc_trim(0) does\n"
    "  --wait TIME           how long the process may take to notice a request (3s)\n"
    "  --force               ask even a process that has a seccomp filter of its own\n"
    "  --help, --version\n";

static struct {
    enum mailbox_verb verb;
    uint64_t watch_ms, wait_ms;
    size_t sample;
    const char *profile;
    bool force;
    int pid;
} options = {.verb = MAILBOX_TEXT, .wait_ms = DEFAULT_WAIT_MS};

static void choose(enum mailbox_verb verb)
{
    if (options.verb != MAILBOX_TEXT && options.verb != verb)
        errx(BAD_USAGE, "choose one of --json, --watch and --trim");
    options.verb = verb;
}

static uint64_t read_time(const char *option)
{
    uint64_t ms;
    if (!parse_time(optarg, &ms) || !ms)
        errx(BAD_USAGE, "%s %s: expected a time with its unit, such as 30s or 5m", option, optarg);
    return ms;
}

static void read_option(int letter)
{
    switch (letter) {
    case 'j':
        return choose(MAILBOX_JSON);
    case 't':
        return choose(MAILBOX_TRIM);
    case 'w':
        options.watch_ms = read_time("--watch");
        return choose(MAILBOX_WATCH);
    case 'a':
        options.wait_ms = read_time("--wait");
        return;
    case 's':
        if (!parse_size(optarg, &options.sample) || options.sample < LEAST_SAMPLE ||
            options.sample > GREATEST_SAMPLE)
            errx(BAD_USAGE, "--sample %s: expected a size from 16 bytes to 1G, such as 8K", optarg);
        return;
    case 'p':
        options.profile = optarg;
        return;
    case 'f':
        options.force = true;
        return;
    case 'h':
    case 'v':
        exit(fputs(letter == 'h' ? usage : "sgipool-inspect " SGIPOOL_VERSION "\n", stdout) < 0);
    default:
        errx(BAD_USAGE, "--help lists the options");
    }
}

static void read_options(int count, char **words)
{
    static const struct option known[] = {
        {"json", no_argument, NULL, 'j'},          {"trim", no_argument, NULL, 't'},
        {"watch", required_argument, NULL, 'w'},   {"wait", required_argument, NULL, 'a'},
        {"profile", required_argument, NULL, 'p'}, {"sample", required_argument, NULL, 's'},
        {"force", no_argument, NULL, 'f'},         {"help", no_argument, NULL, 'h'},
        {"version", no_argument, NULL, 'v'},       {0},
    };
    for (int letter; (letter = getopt_long(count, words, "h", known, NULL)) != -1;)
        read_option(letter);
    if ((options.profile || options.sample) && options.verb != MAILBOX_WATCH)
        errx(BAD_USAGE, "--profile and --sample go with --watch TIME");
    if (count - optind != 1)
        errx(BAD_USAGE, "expected one PID, and got %d; see --help", count - optind);
    if (!parse_count(words[optind], INT_MAX, &options.pid))
        errx(BAD_USAGE, "%s: expected the number of a process, as pgrep gives it", words[optind]);
}

/* The process may not be ours to trust with the terminal. */
static void print(struct mailbox_span text)
{
    for (const unsigned char *at = text.start, *end = at + text.size; at < end; at++)
        putchar((*at < ' ' && *at != '\n') || *at == '\x7f' ? '?' : *at);
    if (fflush(stdout) != 0)
        err(1, "cannot write the answer");
}

static void check(int error, const char *what)
{
    if (error)
        errx(1, "process %d could not %s: %s", options.pid, what, strerror(error));
}

/* A bad path must show before the watch, and an earlier profile must last until the new one. */
static FILE *open_profile(const char *mode)
{
    FILE *file = fopen(options.profile, mode);
    if (!file)
        err(1, "cannot write the profile %s", options.profile);
    return file;
}

static void save(struct mailbox_span profile)
{
    FILE *file = open_profile("w");
    if (fwrite(profile.start, 1, profile.size, file) != profile.size || fclose(file) != 0)
        err(1, "cannot write the profile %s", options.profile);
    warnx("wrote the profile %s", options.profile);
}

/* The samples are lost without an answer, so a process that has fallen idle gets longer. */
static void watch(void)
{
    check(exchange_ask(MAILBOX_WATCH, options.wait_ms), "begin the watch");
    if (options.profile)
        open_profile("a");
    warnx("watching process %d; Ctrl-C ends the watch early", options.pid);
    exchange_hold(options.watch_ms);
    int error = exchange_ask(options.profile ? MAILBOX_GROWTH_AND_PROFILE : MAILBOX_GROWTH,
                             options.wait_ms + options.watch_ms);
    struct mailbox_span text = exchange_text(), profile = exchange_profile();
    print(text);
    check(error, text.size ? "write the profile" : "finish the watch");
    if (options.profile)
        save(profile);
}

int main(int count, char **words)
{
    read_options(count, words);
    struct target target = target_open(options.pid);
    uintptr_t address = locate_mailbox(&target);
    if (!options.force && target_is_sandboxed(&target))
        errx(1,
             "process %d has a seccomp filter of its own, which may kill it for opening a file to "
             "answer. If it is a broad one, as systemd's are, add --force",
             options.pid);
    target_claim(&target);
    exchange_open(target, address, options.sample ?: DEFAULT_WATCH_SAMPLE);
    if (options.verb == MAILBOX_WATCH) {
        watch();
    } else {
        check(exchange_ask(options.verb, options.wait_ms), "answer");
        print(exchange_text());
    }
    return 0;
}
