#include "base/text.h"

#include "base/memory.h"

#define TOPIC_NAME_MOST 249
#define UUID_TEXT_LENGTH (REPL_UUID_TEXT_SIZE - 1)

static const char base64url[] = "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789-_";

static bool is_blank(char c)
{
    return c == ' ' || (c >= '\t' && c <= '\r');
}

static void skip(repl__span *span, size_t length)
{
    span->data += length;
    span->length -= length;
}

repl__span repl__span_of(const char *text)
{
    return (repl__span){text, strlen(text)};
}

bool repl__span_is(repl__span span, const char *text)
{
    return span.length == strlen(text) &&
           (span.length == 0 || memcmp(span.data, text, span.length) == 0);
}

static int lower(char c)
{
    return c >= 'A' && c <= 'Z' ? c - 'A' + 'a' : c;
}

bool repl__span_is_like(repl__span span, const char *text)
{
    size_t same = 0;
    while (same < span.length && text[same] && lower(span.data[same]) == lower(text[same]))
        same++;
    return same == span.length && !text[same];
}

bool repl__span_starts_with(repl__span span, const char *prefix)
{
    span.length = REPL__MIN(span.length, strlen(prefix));
    return repl__span_is(span, prefix);
}

int repl__span_compare(repl__span a, repl__span b)
{
    size_t shared = REPL__MIN(a.length, b.length);
    int order = shared ? memcmp(a.data, b.data, shared) : 0;
    return order ? order : (a.length > b.length) - (a.length < b.length);
}

bool repl__span_equal(repl__span a, repl__span b)
{
    return a.length == b.length && !repl__span_compare(a, b);
}

repl__span repl__span_trim(repl__span span)
{
    while (span.length && is_blank(span.data[0]))
        skip(&span, 1);
    while (span.length && is_blank(span.data[span.length - 1]))
        span.length--;
    return span;
}

bool repl__starts_with(const char *text, const char *prefix)
{
    return strncmp(text, prefix, strlen(prefix)) == 0;
}

bool repl__ends_with(const char *text, const char *suffix)
{
    size_t length = strlen(text);
    size_t suffix_length = strlen(suffix);
    return length >= suffix_length && strcmp(text + length - suffix_length, suffix) == 0;
}

void repl__put_utf8(repl__buffer *text, uint32_t point)
{
    static const uint8_t lead[] = {0x00, 0xc0, 0xe0, 0xf0};
    size_t following = (size_t)(point >= 0x80) + (point >= 0x800) + (point >= 0x10000);
    uint8_t bytes[4];
    for (size_t i = following; i > 0; i--, point >>= 6)
        bytes[i] = (uint8_t)(0x80 | (point & 0x3f));
    bytes[0] = (uint8_t)(lead[following] | point);
    repl__put(text, bytes, following + 1);
}

static uint32_t utf16_unit(const uint8_t *p, bool big_endian)
{
    return big_endian ? repl__load_u16(p) : (uint32_t)(p[1] << 8 | p[0]);
}

static int decode_utf16(repl__buffer *text, bool big_endian, repl_error *err)
{
    if (text->length % 2)
        return repl__fail(err, REPL_ECORRUPT, "UTF-16 text ends in half a character");
    repl__buffer plain = repl__buffer_on(text->mem);
    repl__buffer_reserve(&plain, text->length / 2);
    for (size_t at = 2; at < text->length; at += 2) {
        uint32_t point = utf16_unit(text->data + at, big_endian);
        uint32_t next = at + 2 < text->length ? utf16_unit(text->data + at + 2, big_endian) : 0;
        if ((point & 0xfc00) == 0xd800 && (next & 0xfc00) == 0xdc00) {
            point = 0x10000 + ((point & 0x3ff) << 10 | (next & 0x3ff));
            at += 2;
        }
        repl__put_utf8(&plain, point);
    }
    if (plain.failed) {
        repl__buffer_release(&plain);
        return repl__fail_memory(err);
    }
    repl__buffer_release(text);
    *text = plain;
    return 0;
}

int repl__text_normalize(repl__buffer *text, repl_error *err)
{
    if (text->length >= 3 && memcmp(text->data, "\xef\xbb\xbf", 3) == 0)
        repl__buffer_drop(text, 3);
    else if (text->length >= 2 && memcmp(text->data, "\xff\xfe", 2) == 0)
        return decode_utf16(text, false, err);
    else if (text->length >= 2 && memcmp(text->data, "\xfe\xff", 2) == 0)
        return decode_utf16(text, true, err);
    return 0;
}

bool repl__next_line(repl__span *rest, repl__span *line)
{
    if (!rest->length)
        return false;
    size_t length = 0;
    while (length < rest->length && rest->data[length] != '\n' && rest->data[length] != '\r')
        length++;
    *line = (repl__span){rest->data, length};
    skip(rest, length);
    if (rest->length && rest->data[0] == '\r')
        skip(rest, 1);
    if (rest->length && rest->data[0] == '\n')
        skip(rest, 1);
    return true;
}

bool repl__next_word(repl__span *rest, repl__span *word)
{
    *rest = repl__span_trim(*rest);
    if (!rest->length)
        return false;
    size_t length = 0;
    while (length < rest->length && !is_blank(rest->data[length]))
        length++;
    *word = (repl__span){rest->data, length};
    skip(rest, length);
    return true;
}

bool repl__next_item(repl__span *rest, repl__span *item)
{
    while (rest->length) {
        const char *comma = memchr(rest->data, ',', rest->length);
        size_t length = comma ? (size_t)(comma - rest->data) : rest->length;
        *item = repl__span_trim((repl__span){rest->data, length});
        skip(rest, comma ? length + 1 : length);
        if (item->length)
            return true;
    }
    return false;
}

bool repl__parse_i64(repl__span span, int64_t *value)
{
    bool negative = span.length && span.data[0] == '-';
    if (negative || (span.length && span.data[0] == '+'))
        skip(&span, 1);
    int64_t total = 0;
    for (size_t i = 0; i < span.length; i++) {
        int digit = span.data[i] - '0';
        if (digit < 0 || digit > 9 || __builtin_mul_overflow(total, 10, &total) ||
            __builtin_add_overflow(total, negative ? -digit : digit, &total))
            return false;
    }
    if (span.length)
        *value = total;
    return span.length > 0;
}

static int base64url_digit(char c)
{
    if (c >= 'A' && c <= 'Z')
        return c - 'A';
    if (c >= 'a' && c <= 'z')
        return c - 'a' + 26;
    if (c >= '0' && c <= '9')
        return c - '0' + 52;
    if (c == '-')
        return 62;
    return c == '_' ? 63 : -1;
}

bool repl__topic_name_valid(repl__span name)
{
    if (name.length == 0 || name.length > TOPIC_NAME_MOST || repl__span_is(name, ".") ||
        repl__span_is(name, ".."))
        return false;
    for (size_t i = 0; i < name.length; i++)
        if (name.data[i] != '.' && base64url_digit(name.data[i]) < 0)
            return false;
    return true;
}

void repl_uuid_format(const repl_uuid *id, char *text)
{
    for (size_t i = 0; i < UUID_TEXT_LENGTH; i++) {
        size_t byte = i * 6 / 8;
        unsigned pair = (unsigned)id->bytes[byte] << 8 | (byte < 15 ? id->bytes[byte + 1] : 0U);
        text[i] = base64url[pair >> (10 - i * 6 % 8) & 63];
    }
    text[UUID_TEXT_LENGTH] = '\0';
}

bool repl__uuid_from_span(repl__span text, repl_uuid *id)
{
    if (text.length != UUID_TEXT_LENGTH)
        return false;
    repl_uuid parsed = {{0}};
    for (size_t i = 0; i < UUID_TEXT_LENGTH; i++) {
        int digit = base64url_digit(text.data[i]);
        if (digit < 0)
            return false;
        size_t byte = i * 6 / 8;
        unsigned pair = (unsigned)digit << (10 - i * 6 % 8);
        parsed.bytes[byte] |= (uint8_t)(pair >> 8);
        if (byte < 15)
            parsed.bytes[byte + 1] |= (uint8_t)pair;
    }
    *id = parsed;
    return true;
}

int repl_uuid_parse(const char *text, repl_uuid *id, repl_error *err)
{
    if (!text || !id || !repl__uuid_from_span(repl__span_of(text), id))
        return repl__fail(err, REPL_EINVAL, "\"%s\" is not an id of 22 URL-safe base64 characters",
                          text ? text : "");
    return 0;
}

bool repl__uuid_is_zero(const repl_uuid *id)
{
    return repl__uuid_equal(id, &(const repl_uuid){{0}});
}

bool repl__uuid_equal(const repl_uuid *a, const repl_uuid *b)
{
    return memcmp(a->bytes, b->bytes, sizeof a->bytes) == 0;
}
