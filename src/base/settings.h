/* The SGIPOOL_* variables. Written once at start-up, and read-only from then on. */
#pragma once

#include "base/compiler.h"

enum oom_action { OOM_SILENT, OOM_REPORT, OOM_ABORT, OOM_EXIT };
enum stats_format { STATS_OFF, STATS_TEXT, STATS_JSON };

enum { DEFAULT_MAX_SIZE = 128, GREATEST_MAX_SIZE = 4096 };
enum { LEAST_SAMPLE = 16, GREATEST_SAMPLE = 1 << 30 };

#define PURGE_NEVER UINT64_MAX

struct settings {
    size_t max_size;
    size_t limit;         /* 0: none. For a percentage, that share of the memory at start-up */
    double limit_share;   /* 0 unless the limit is a percentage */
    size_t sample;        /* 0: off */
    uint64_t purge_delay; /* in milliseconds, or PURGE_NEVER */
    uint64_t interval;    /* in milliseconds; 0: nothing is written as the program runs */
    const char *limit_text;
    const char *profile, *metrics; /* absolute, or NULL */
    const char *handler_library, *handler_symbol;
    enum oom_action oom_action; /* what happens when no handler helps */
    enum stats_format stats;
    int exit_status;
    int signal;
    bool huge_pages, background;
};

extern HIDDEN struct settings settings;

/* Reads the environment. A bad value ends the process with one line. */
void settings_read(char *const *environment);

/* Turns a percentage into bytes, once the memory that it is a share of is known. */
void settings_resolve_share(size_t available);

/* Ends the process over a value of SGIPOOL_OOM_HANDLER that names nothing loadable. */
_Noreturn void settings_reject_handler(const char *cause);
