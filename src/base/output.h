/* Where messages go: the log file, or the stream (stderr or stdout) that the process started with.
 * A reader that does not keep up loses output, so that it cannot stop the program. */
#pragma once

#include "base/text.h"

/* Notes the program's name and its stderr, before the program can change either. */
void output_start(void);
/* The name that the program started under. */
const char *output_program(void);

/* Replaces each "%p" by the pid. False if the result does not fit. */
bool output_expand_path(const char *pattern, char *path, size_t size);

/* Sends output to this file, whose path is expanded at the time of writing. */
void output_use_log(const char *path);
void output_use_stdout(void);
/* Ties output to the first stream, even if the program later closes or reuses its descriptor. */
void output_pin(void);
void output_after_fork_in_child(void);

/* A text that text_flush sends to the output. Use it in a turn (output_turn.h). */
struct text output_text(char *buffer, size_t size);
/* Whether the output is a FIFO that each flush opens and closes, which its reader takes for the
 * end. */
bool output_ends_with_each_flush(void);
/* If output shares stdout, lets the program's buffered lines go first. Not for a signal handler. */
void output_let_stdout_finish(void);

/* Why a file could not be written, from an errno. strerror may allocate, to translate. */
const char *output_write_error(int error);

/* One line that starts with "sgipool: ". Keeps errno. */
COLD PRINTF(1, 2) void output_message(const char *format, ...);
