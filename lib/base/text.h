/* Text as people save it: lines, numbers, names, ids and Java properties. */
#ifndef REPL_BASE_TEXT_H
#define REPL_BASE_TEXT_H

#include "base/buffer.h"

/* Borrowed text, not terminated. */
typedef struct repl__span {
    const char *data;
    size_t length;
} repl__span;

repl__span repl__span_of(const char *text);
bool repl__span_is(repl__span span, const char *text);
bool repl__span_is_like(repl__span span,
                        const char *text); /* Whatever the case of ASCII letters. */
bool repl__span_starts_with(repl__span span, const char *prefix);
/* By bytes. A null span is as an empty one. */
int repl__span_compare(repl__span a, repl__span b);
bool repl__span_equal(repl__span a, repl__span b);
repl__span repl__span_trim(repl__span span);
bool repl__starts_with(const char *text, const char *prefix);
bool repl__ends_with(const char *text, const char *suffix);

/* Turns a file's bytes into plain UTF-8 in place: drops a byte order mark, decodes UTF-16. */
int repl__text_normalize(repl__buffer *text, repl_error *err);
/* Appends a code point as UTF-8. */
void repl__put_utf8(repl__buffer *text, uint32_t point);
/* Each takes its item off the front of rest, and returns false when none is left. */
bool repl__next_line(repl__span *rest, repl__span *line); /* Ends at LF, CRLF or CR. */
bool repl__next_word(repl__span *rest, repl__span *word); /* Split at blanks. */
bool repl__next_item(repl__span *rest, repl__span *item); /* Split at commas, trimmed. */
/* A whole decimal number with an optional sign; false for anything else or on overflow. */
bool repl__parse_i64(repl__span span, int64_t *value);

/* Kafka's rule, which also keeps a name inside its directory: 1-249 of [A-Za-z0-9._-], and
 * neither "." nor "..". */
bool repl__topic_name_valid(repl__span name);

bool repl__uuid_from_span(repl__span text, repl_uuid *id);
bool repl__uuid_is_zero(const repl_uuid *id);
bool repl__uuid_equal(const repl_uuid *a, const repl_uuid *b);

/* A result other than 0 ends the parse and is its result. */
typedef int (*repl__property_fn)(void *context, const char *key, const char *value, int line,
                                 repl_error *err);
int repl__properties_parse(const repl_allocator *mem, repl__span text, repl__property_fn visit,
                           void *context, repl_error *err);

#endif
