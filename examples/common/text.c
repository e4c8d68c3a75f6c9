#include "common/text.h"

#include <inttypes.h>
#include <stdarg.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

size_t utf8_decode(const uint8_t *data, size_t length, uint32_t *code_point)
{
    static const uint32_t least_for_size[] = {0, 0, 0x80, 0x800, 0x10000};
    *code_point = data[0];
    if (data[0] < 0x80)
        return 1;
    size_t size = 2 + (size_t)(data[0] >= 0xe0) + (size_t)(data[0] >= 0xf0);
    if (data[0] < 0xc0 || data[0] >= 0xf8 || length < size)
        return 0;
    uint32_t value = data[0] & (0x7fU >> size);
    for (size_t i = 1; i < size; i++) {
        if ((data[i] & 0xc0) != 0x80)
            return 0;
        value = value << 6 | (data[i] & 0x3fU);
    }
    if (value < least_for_size[size] || value > 0x10ffff || (value >= 0xd800 && value <= 0xdfff))
        return 0;
    *code_point = value;
    return size;
}

bool utf8_valid(const void *data, size_t length)
{
    const uint8_t *bytes = data;
    for (size_t at = 0, size = 0; at < length; at += size) {
        uint32_t code_point;
        size = utf8_decode(bytes + at, length - at, &code_point);
        if (!size)
            return false;
    }
    return true;
}

bool is_unsafe_character(uint32_t code_point)
{
    if (code_point < 0x7f)
        return code_point < 0x20;
    return code_point < 0xa0 || (code_point >= 0x2028 && code_point <= 0x202e) ||
           (code_point >= 0x2066 && code_point <= 0x2069);
}

static void print_escape(FILE *out, uint32_t code_point)
{
    if (code_point == '\n')
        fputs("\\n", out);
    else if (code_point == '\r')
        fputs("\\r", out);
    else if (code_point == '\t')
        fputs("\\t", out);
    else if (code_point == '"' || code_point == '\\')
        fprintf(out, "\\%c", (int)code_point);
    else
        fprintf(out, code_point < 0x80 ? "\\x%02" PRIx32 : "\\u%04" PRIx32, code_point);
}

static void print_escaped(FILE *out, const uint8_t *data, size_t length, bool quoted)
{
    size_t printed = 0;
    for (size_t at = 0; at < length;) {
        uint32_t code_point;
        size_t size = utf8_decode(data + at, length - at, &code_point);
        if (size && !is_unsafe_character(code_point) &&
            !(quoted && (code_point == '"' || code_point == '\\'))) {
            at += size;
            continue;
        }
        fwrite(data + printed, 1, at - printed, out);
        if (size)
            print_escape(out, code_point);
        else
            fprintf(out, "\\x%02x", data[at]);
        at += size ? size : 1;
        printed = at;
    }
    fwrite(data + printed, 1, length - printed, out);
}

void print_safe(FILE *out, const char *text)
{
    print_escaped(out, (const uint8_t *)text, strlen(text), false);
}

void print_quoted(FILE *out, const void *data, size_t length)
{
    if (!data) {
        fputs("null", out);
        return;
    }
    putc('"', out);
    print_escaped(out, data, length, true);
    putc('"', out);
}

void print_line(FILE *out, const char *format, ...)
{
    char *line;
    va_list args;
    va_start(args, format);
    if (vasprintf(&line, format, args) < 0)
        line = NULL;
    va_end(args);
    flockfile(out);
    print_safe(out, line ? line : "out of memory");
    putc('\n', out);
    funlockfile(out);
    free(line);
}

short_text size_text(uint64_t bytes)
{
    short_text result;
    if (bytes < 1024) {
        snprintf(result.text, sizeof result.text, "%" PRIu64 " B", bytes);
        return result;
    }
    const char *unit = "KMGTPE";
    double value = (double)bytes / 1024;
    for (; value >= 1023.95; unit++)
        value /= 1024;
    snprintf(result.text, sizeof result.text, "%.1f %ciB", value, *unit);
    return result;
}

short_text duration_text(int64_t ms)
{
    short_text result;
    int64_t seconds = ms / 1000;
    if (ms < 1000)
        snprintf(result.text, sizeof result.text, "%" PRId64 " ms", ms);
    else if (seconds < 60)
        snprintf(result.text, sizeof result.text, "%d.%d s", (int)seconds, (int)(ms % 1000 / 100));
    else if (seconds < 3600)
        snprintf(result.text, sizeof result.text, "%d min %02d s", (int)(seconds / 60),
                 (int)(seconds % 60));
    else
        snprintf(result.text, sizeof result.text, "%" PRId64 " h %02d min", seconds / 3600,
                 (int)(seconds / 60 % 60));
    return result;
}

short_text time_text(int64_t timestamp_ms)
{
    const int64_t year_10000_ms = 253402300800000;
    short_text result = {"-"};
    time_t seconds = (time_t)(timestamp_ms / 1000);
    struct tm parts;
    if (timestamp_ms >= 0 && timestamp_ms < year_10000_ms && seconds == timestamp_ms / 1000 &&
        gmtime_r(&seconds, &parts)) {
        size_t length = strftime(result.text, sizeof result.text, "%Y-%m-%dT%H:%M:%S", &parts);
        snprintf(result.text + length, sizeof result.text - length, ".%03dZ",
                 (int)(timestamp_ms % 1000));
    } else if (timestamp_ms != -1) {
        snprintf(result.text, sizeof result.text, "%" PRId64, timestamp_ms);
    }
    return result;
}
