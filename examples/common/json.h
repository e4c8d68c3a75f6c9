/* Writes compact JSON, one top-level value a line. Each call takes the member's key, which is NULL
 * in an array and at the top level:
 *
 *     json out = json_on(stdout);
 *     json_object(&out, NULL);
 *     json_int(&out, "offset", 7);
 *     json_end_object(&out);
 */
#ifndef EXAMPLES_COMMON_JSON_H
#define EXAMPLES_COMMON_JSON_H

#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>

typedef struct json {
    FILE *file;
    unsigned depth;
    bool needs_comma;
} json;

json json_on(FILE *file);

void json_object(json *out, const char *key);
void json_end_object(json *out);
void json_array(json *out, const char *key);
void json_end_array(json *out);

/* Begins a value inside an object or array, whose text the caller then writes to the file. */
void json_raw(json *out, const char *key);
void json_null(json *out, const char *key);
void json_bool(json *out, const char *key, bool value);
void json_int(json *out, const char *key, int64_t value);
void json_double(json *out, const char *key, double value); /* null unless it is finite. */
/* NULL is null. Bytes that are not UTF-8 become U+FFFD. */
void json_string(json *out, const char *key, const char *text);
void json_text(json *out, const char *key, const void *data, size_t length);
/* Loses nothing: bytes that are not UTF-8 go under KEY_base64. key must not be NULL. */
void json_bytes(json *out, const char *key, const void *data, size_t length);

#endif
