/* Where messages go: the log file, or the stderr that the process started with. */
#pragma once

#include "base/text.h"

/* Replaces each "%p" by the pid. False if the result does not fit. */
bool output_expand_path(const char *pattern, char *path, size_t size);

/* Sends output to this file, whose path is expanded at the time of writing. */
void output_use_log(const char *path);
/* Ties output to today's stderr, even if the program later closes or reuses descriptor 2. */
void output_pin_stderr(void);
void output_after_fork_in_child(void);

/* Everything between these two leaves in one write if it fits the buffer. */
struct text output_open(char *buffer, size_t size);
void output_close(struct text *text);

/* One line that starts with "sgipool: ". Keeps errno. */
COLD PRINTF(1, 2) void output_message(const char *format, ...);

/* Names a misuse of the heap and aborts. The hook, if any, runs in between. */
COLD _Noreturn void output_fault(const char *fault, const void *address);
extern HIDDEN void (*output_fault_hook)(void);
