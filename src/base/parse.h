/* Reads values as people type them. Words and units may be in any letter case. */
#pragma once

#include "base/compiler.h"

/* "200M", "200 MiB", "0.5g", "4096": units are powers of 1024. */
bool parse_size(const char *text, size_t *bytes);
/* "80%", "12.5 %", as a fraction. */
bool parse_percentage(const char *text, double *fraction);
/* "1s", "250 ms", "2m", "1.5h", or a bare "0", in milliseconds. */
bool parse_time(const char *text, uint64_t *ms);
/* Decimal digits alone, up to a bound. */
bool parse_count(const char *text, int most, int *count);
/* "RTMIN+1", "USR1", "sigusr1", "10": only signals that are safe to take over. */
bool parse_signal(const char *text, int *number);

bool parse_is_among(const char *text, const char *const *words);
#define parse_is_one_of(text, ...) parse_is_among(text, (const char *const[]){__VA_ARGS__, NULL})
bool parse_is_on(const char *text);
bool parse_is_off(const char *text);

/* How many letters must be added, dropped or changed to turn one name into the other. */
size_t parse_distance(const char *name, size_t length, const char *known);
