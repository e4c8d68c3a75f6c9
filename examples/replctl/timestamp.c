#include "replctl/timestamp.h"

#include <stdbool.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

#define DIGITS "0123456789"
#define EXPECTED "expected a time such as 2026-03-01T14:30:00Z, or milliseconds since 1970"
/* Early in 1973. A smaller number is a time in seconds, and would restore nothing. */
#define LEAST_MS 100000000000

/* Takes that many digits, and then one of the separators if there are any. */
static bool take(const char **text, size_t width, const char *separators, int *value)
{
    if (strspn(*text, DIGITS) < width)
        return false;
    for (*value = 0; width--; ++*text)
        *value = *value * 10 + **text - '0';
    return !*separators || (**text && strchr(separators, *(*text)++));
}

static const char *parse_date(const char *text, int64_t *time_ms)
{
    struct tm given = {0};
    if (!take(&text, 4, "-", &given.tm_year) || !take(&text, 2, "-", &given.tm_mon) ||
        !take(&text, 2, "Tt ", &given.tm_mday) || !take(&text, 2, ":", &given.tm_hour) ||
        !take(&text, 2, ":", &given.tm_min) || !take(&text, 2, "", &given.tm_sec))
        return EXPECTED;
    int ms = 0;
    if (*text == '.' && !strspn(++text, DIGITS))
        return EXPECTED;
    for (int unit = 100; *text >= '0' && *text <= '9'; unit /= 10)
        ms += unit * (*text++ - '0');
    int sign = (*text == '+') - (*text == '-');
    int hours = 0;
    int minutes = 0;
    if (!*text++)
        return "the time needs a zone, such as Z or +01:00";
    if (sign ? !take(&text, 2, ":", &hours) || !take(&text, 2, "", &minutes)
             : !strchr("Zz", text[-1]))
        return EXPECTED;
    int leap_second = given.tm_sec == 60;
    given.tm_sec -= leap_second;
    given.tm_year -= 1900;
    given.tm_mon--;
    struct tm normal = given;
    int64_t seconds = timegm(&normal);
    if (*text || hours > 23 || minutes > 59 || normal.tm_mon != given.tm_mon ||
        normal.tm_mday != given.tm_mday || normal.tm_min != given.tm_min ||
        normal.tm_sec != given.tm_sec)
        return "there is no such time";
    *time_ms = (seconds + leap_second - (int64_t)sign * (hours * 3600 + minutes * 60)) * 1000 + ms;
    return *time_ms > 0 ? NULL : "the time must be after 1970";
}

const char *timestamp_parse(const char *text, int64_t *time_ms)
{
    size_t digits = strspn(text, DIGITS);
    if (!digits || text[digits])
        return parse_date(text, time_ms);
    if (digits > 15)
        return "too large for milliseconds since 1970";
    *time_ms = strtoll(text, NULL, 10);
    return *time_ms < LEAST_MS ? "too small for milliseconds since 1970; is it in seconds?" : NULL;
}
