/* The pieces that SASL's messages are made of. */
#ifndef REPL_NET_SASL_TOKENS_H
#define REPL_NET_SASL_TOKENS_H

#include "base/text.h"

static inline repl__span repl__span_in(const repl__buffer *buffer)
{
    return (repl__span){buffer->data ? (const char *)buffer->data : "", buffer->length};
}

static inline void repl__put_span(repl__buffer *buffer, repl__span text)
{
    repl__put(buffer, text.data, text.length);
}

/* Takes what comes before the separator off the front of rest, and the separator too. If there is
 * none it takes everything, and returns false. */
bool repl__take_until(repl__span *rest, char separator, repl__span *taken);
/* Takes the prefix off, if the text has it. */
bool repl__take_prefix(repl__span *text, const char *prefix);

void repl__put_base64(repl__buffer *out, const void *data, size_t length);
/* Appends the bytes. False for what is not base64. */
bool repl__take_base64(repl__span text, repl__buffer *out);

/* A name in which "=2C" and "=3D" stand for a comma and an equals sign. */
void repl__put_sasl_name(repl__buffer *out, repl__span name);
bool repl__take_sasl_name(repl__span text, repl__buffer *out);

/* Its time does not tell where they differ. */
bool repl__secrets_equal(const void *a, const void *b, size_t length);
/* Overwrites it first. */
void repl__buffer_release_secret(repl__buffer *buffer);

#endif
