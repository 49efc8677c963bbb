/* Formats text into a caller's buffer and writes it out. Formats must not use floating point,
 * which depends on the locale and may allocate. */
#pragma once

#include "base/compiler.h"

#include <stdarg.h>

struct text {
    int fd;
    char *buffer;
    size_t size, used;
    void (*deliver)(const char *data, size_t size); /* if set, takes the place of fd */
    int error;                                      /* the errno of a failed write to fd, or 0 */
};

/* Control characters become '?', so that a name from outside cannot forge a line. */
PRINTF(2, 0) void text_add_list(struct text *text, const char *format, va_list arguments);
PRINTF(2, 3) void text_add(struct text *text, const char *format, ...);
/* text_add and a newline. */
PRINTF(2, 3) void text_line(struct text *text, const char *format, ...);
void text_end_line(struct text *text);
/* A quoted JSON string; bytes that are not UTF-8 become U+FFFD. */
void text_add_json_string(struct text *text, const char *string);
/* The same for the value of a Prometheus label. */
void text_add_label(struct text *text, const char *string);
void text_flush(struct text *text);

/* The length of the well-formed UTF-8 sequence here, or 0. */
int text_utf8_length(const unsigned char *bytes);

/* A count of bytes as the arguments of MIB_FORMAT: MiB to one decimal. */
#define MIB_FORMAT "%zu.%zu"
#define AS_MIB(bytes) ((bytes) + MIB / 20) / MIB, ((bytes) + MIB / 20) % MIB * 10 / MIB
