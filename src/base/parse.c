#include "base/parse.h"

#include <signal.h>
#include <string.h>
#include <strings.h>

static bool is_digit(char letter)
{
    return letter >= '0' && letter <= '9';
}

/* Reads "12", "0.5" or ".5" and the spaces behind it. strtod would also take "1e9", "inf" and
 * hexadecimal, and its decimal point follows the locale. */
static const char *read_number(const char *text, double *number)
{
    double digits = 0, scale = 1;
    bool any = false;
    for (; is_digit(*text); text++, any = true)
        digits = digits * 10 + (*text - '0');
    if (*text == '.')
        for (text++; is_digit(*text); text++, any = true) {
            digits = digits * 10 + (*text - '0');
            scale *= 10;
        }
    *number = digits / scale;
    return any ? text + strspn(text, " \t") : NULL;
}

bool parse_is_among(const char *text, const char *const *words)
{
    while (*words && strcasecmp(text, *words) != 0)
        words++;
    return *words;
}

bool parse_size(const char *text, size_t *bytes)
{
    static const char prefixes[] = "kmgt";
    double number;
    const char *unit = read_number(text, &number);
    if (!unit)
        return false;
    const char *prefix = strchr(prefixes, *unit | ' ');
    if (prefix) {
        if (!parse_is_one_of(unit + 1, "", "b", "i", "ib"))
            return false;
        number *= (double)(KIB << 10 * (prefix - prefixes));
    } else if (strchr(text, '.') || !parse_is_one_of(unit, "", "b", "bytes")) {
        return false;
    }
    if (!(number < 0x1p60))
        return false;
    *bytes = (size_t)number;
    return true;
}

bool parse_percentage(const char *text, double *fraction)
{
    double number;
    const char *unit = read_number(text, &number);
    *fraction = number / 100;
    return unit && strcmp(unit, "%") == 0;
}

bool parse_time(const char *text, uint64_t *ms)
{
    static const struct {
        const char *names[6];
        double ms;
    } units[] = {{{"ms", "msec", "millisecond", "milliseconds"}, 1},
                 {{"s", "sec", "secs", "second", "seconds"}, 1000},
                 {{"m", "min", "mins", "minute", "minutes"}, 60000},
                 {{"h", "hr", "hour", "hours"}, 3600000}};
    double number;
    const char *unit = read_number(text, &number);
    *ms = 0;
    for (size_t i = 0; unit && i < COUNT_OF(units); i++)
        if (parse_is_among(unit, units[i].names) && number * units[i].ms < 0x1p40) {
            *ms = (uint64_t)(number * units[i].ms + 0.5);
            return true;
        }
    return unit && !*unit && number == 0;
}

bool parse_count(const char *text, int most, int *count)
{
    double number;
    const char *rest = read_number(text, &number);
    if (!rest || *rest || strchr(text, '.') || number > most)
        return false;
    *count = (int)number;
    return true;
}

bool parse_signal(const char *text, int *number)
{
    static const struct {
        char name[8];
        int number;
    } signals[] = {{"USR1", SIGUSR1}, {"USR2", SIGUSR2},   {"HUP", SIGHUP},   {"INT", SIGINT},
                   {"QUIT", SIGQUIT}, {"TERM", SIGTERM},   {"ALRM", SIGALRM}, {"URG", SIGURG},
                   {"PROF", SIGPROF}, {"WINCH", SIGWINCH}, {"PWR", SIGPWR},   {"IO", SIGIO}};
    int typed = 0, offset = 0, span = SIGRTMAX - SIGRTMIN;
    if (!parse_count(text, SIGRTMAX, &typed) && strncasecmp(text, "SIG", 3) == 0)
        text += 3;
    if (strncasecmp(text, "RTMIN", 5) == 0 &&
        (!text[5] || (text[5] == '+' && parse_count(text + 6, span, &offset))))
        typed = SIGRTMIN + offset;
    if (strncasecmp(text, "RTMAX", 5) == 0 &&
        (!text[5] || (text[5] == '-' && parse_count(text + 6, span, &offset))))
        typed = SIGRTMAX - offset;
    *number = typed >= SIGRTMIN ? typed : 0;
    for (size_t i = 0; i < COUNT_OF(signals); i++)
        if (typed == signals[i].number || strcasecmp(text, signals[i].name) == 0)
            *number = signals[i].number;
    return *number;
}

bool parse_is_on(const char *text)
{
    return parse_is_one_of(text, "1", "on", "true", "yes");
}

bool parse_is_off(const char *text)
{
    return parse_is_one_of(text, "0", "off", "false", "no", "none");
}

size_t parse_distance(const char *name, size_t length, const char *known)
{
    size_t row[32], width = strnlen(known, COUNT_OF(row) - 1);
    for (size_t j = 0; j <= width; j++)
        row[j] = j;
    for (size_t i = 0; i < length; i++) {
        size_t diagonal = row[0]++;
        for (size_t j = 1; j <= width; j++) {
            size_t changed = diagonal + (strncasecmp(name + i, known + j - 1, 1) != 0);
            diagonal = row[j];
            row[j] = min_size(changed, min_size(row[j], row[j - 1]) + 1);
        }
    }
    return row[width];
}
