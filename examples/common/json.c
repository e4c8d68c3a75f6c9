#include "common/json.h"

#include <inttypes.h>
#include <math.h>
#include <string.h>

#include "common/text.h"

#define REPLACEMENT_CHARACTER 0xfffd

json json_on(FILE *file)
{
    return (json){.file = file};
}

/* Also escapes what JSON allows but a terminal would act on. */
static void put_characters(FILE *file, const uint8_t *data, size_t length)
{
    size_t printed = 0;
    for (size_t at = 0; at < length;) {
        uint32_t code_point;
        size_t size = utf8_decode(data + at, length - at, &code_point);
        bool is_syntax = code_point == '"' || code_point == '\\';
        if (size && !is_syntax && !is_unsafe_character(code_point)) {
            at += size;
            continue;
        }
        fwrite(data + printed, 1, at - printed, file);
        if (is_syntax || code_point == '\n')
            fprintf(file, "\\%c", is_syntax ? (int)code_point : 'n');
        else
            fprintf(file, "\\u%04" PRIx32, size ? code_point : REPLACEMENT_CHARACTER);
        at += size ? size : 1;
        printed = at;
    }
    fwrite(data + printed, 1, length - printed, file);
}

static void begin_value(json *out, const char *key, const char *key_suffix)
{
    if (out->needs_comma)
        putc(',', out->file);
    out->needs_comma = false;
    if (!key)
        return;
    putc('"', out->file);
    put_characters(out->file, (const uint8_t *)key, strlen(key));
    fputs(key_suffix, out->file);
    fputs("\":", out->file);
}

static void end_value(json *out)
{
    out->needs_comma = out->depth > 0;
    if (!out->depth)
        putc('\n', out->file);
}

static void open_with(json *out, const char *key, char bracket)
{
    begin_value(out, key, "");
    putc(bracket, out->file);
    out->depth++;
}

static void close_with(json *out, char bracket)
{
    putc(bracket, out->file);
    out->depth--;
    end_value(out);
}

void json_object(json *out, const char *key)
{
    open_with(out, key, '{');
}

void json_end_object(json *out)
{
    close_with(out, '}');
}

void json_array(json *out, const char *key)
{
    open_with(out, key, '[');
}

void json_end_array(json *out)
{
    close_with(out, ']');
}

static void put_literal(json *out, const char *key, const char *literal)
{
    begin_value(out, key, "");
    fputs(literal, out->file);
    end_value(out);
}

void json_raw(json *out, const char *key)
{
    begin_value(out, key, "");
    out->needs_comma = true;
}

void json_null(json *out, const char *key)
{
    put_literal(out, key, "null");
}

void json_bool(json *out, const char *key, bool value)
{
    put_literal(out, key, value ? "true" : "false");
}

void json_int(json *out, const char *key, int64_t value)
{
    char digits[24];
    snprintf(digits, sizeof digits, "%" PRId64, value);
    put_literal(out, key, digits);
}

void json_double(json *out, const char *key, double value)
{
    char digits[32];
    snprintf(digits, sizeof digits, "%.17g", value);
    put_literal(out, key, isfinite(value) ? digits : "null");
}

void json_text(json *out, const char *key, const void *data, size_t length)
{
    if (!data) {
        json_null(out, key);
        return;
    }
    begin_value(out, key, "");
    putc('"', out->file);
    put_characters(out->file, data, length);
    putc('"', out->file);
    end_value(out);
}

void json_string(json *out, const char *key, const char *text)
{
    json_text(out, key, text, text ? strlen(text) : 0);
}

static void put_base64(FILE *file, const uint8_t *data, size_t length)
{
    static const char digits[] = "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789+/";
    for (size_t at = 0; at < length; at += 3) {
        size_t taken = length - at < 3 ? length - at : 3;
        uint32_t bits = 0;
        for (size_t i = 0; i < taken; i++)
            bits |= (uint32_t)data[at + i] << (16 - 8 * i);
        char group[4] = {'=', '=', '=', '='};
        for (size_t i = 0; i <= taken; i++)
            group[i] = digits[bits >> (18 - 6 * i) & 63];
        fwrite(group, 1, sizeof group, file);
    }
}

void json_bytes(json *out, const char *key, const void *data, size_t length)
{
    if (!data || utf8_valid(data, length)) {
        json_text(out, key, data, length);
        return;
    }
    begin_value(out, key, "_base64");
    putc('"', out->file);
    put_base64(out->file, data, length);
    putc('"', out->file);
    end_value(out);
}
