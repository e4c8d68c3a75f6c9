#include "net/sasl/tokens.h"

static const char alphabet[] = "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789+/";

static void skip(repl__span *text, size_t length)
{
    if (length)
        *text = (repl__span){text->data + length, text->length - length};
}

bool repl__take_until(repl__span *rest, char separator, repl__span *taken)
{
    const char *end = rest->length ? memchr(rest->data, separator, rest->length) : NULL;
    *taken = (repl__span){rest->data, end ? (size_t)(end - rest->data) : rest->length};
    skip(rest, taken->length + (end != NULL));
    return end != NULL;
}

bool repl__take_prefix(repl__span *text, const char *prefix)
{
    size_t length = strlen(prefix);
    if (text->length < length || memcmp(text->data, prefix, length) != 0)
        return false;
    skip(text, length);
    return true;
}

void repl__put_base64(repl__buffer *out, const void *data, size_t length)
{
    const uint8_t *bytes = data;
    for (size_t at = 0; at < length; at += 3) {
        size_t count = length - at;
        uint32_t group = (uint32_t)bytes[at] << 16 |
                         (count > 1 ? (uint32_t)bytes[at + 1] << 8 : 0) |
                         (count > 2 ? bytes[at + 2] : 0);
        for (size_t i = 0; i < 4; i++)
            repl__put(out, i <= count ? &alphabet[group >> (18 - 6 * i) & 63] : "=", 1);
    }
}

bool repl__take_base64(repl__span text, repl__buffer *out)
{
    for (int i = 0; i < 2 && text.length && text.data[text.length - 1] == '='; i++)
        text.length--;
    uint32_t bits = 0;
    unsigned held = 0;
    for (size_t i = 0; i < text.length; i++) {
        const char *digit = memchr(alphabet, text.data[i], sizeof alphabet - 1);
        if (!digit)
            return false;
        bits = (bits & 0xffff) << 6 | (uint32_t)(digit - alphabet);
        held += 6;
        if (held >= 8) {
            held -= 8;
            repl__put_i8(out, (int8_t)(bits >> held));
        }
    }
    return held < 6;
}

void repl__put_sasl_name(repl__buffer *out, repl__span name)
{
    for (size_t i = 0; i < name.length; i++) {
        if (name.data[i] == ',' || name.data[i] == '=')
            repl__put_span(out, repl__span_of(name.data[i] == ',' ? "=2C" : "=3D"));
        else
            repl__put(out, &name.data[i], 1);
    }
}

bool repl__take_sasl_name(repl__span text, repl__buffer *out)
{
    repl__span plain;
    if (!text.length || memchr(text.data, 0, text.length))
        return false;
    while (repl__take_until(&text, '=', &plain)) {
        repl__put_span(out, plain);
        if (repl__take_prefix(&text, "2C"))
            repl__put_i8(out, ',');
        else if (repl__take_prefix(&text, "3D"))
            repl__put_i8(out, '=');
        else
            return false;
    }
    repl__put_span(out, plain);
    return true;
}

bool repl__secrets_equal(const void *a, const void *b, size_t length)
{
    const volatile uint8_t *left = a;
    const volatile uint8_t *right = b;
    unsigned difference = 0;
    for (size_t i = 0; i < length; i++)
        difference |= left[i] ^ right[i];
    return !difference;
}

void repl__buffer_release_secret(repl__buffer *buffer)
{
    volatile uint8_t *bytes = buffer->data;
    for (size_t i = 0; i < buffer->capacity; i++)
        bytes[i] = 0;
    repl__buffer_release(buffer);
}
