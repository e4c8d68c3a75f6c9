/* Prints any metadata record by walking its fields. */
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "common/text.h"
#include "replctl/meta_show.h"
#include "replctl/secrets.h"

#define PATH_BYTES 128

id_text text_of_id(const repl_uuid *id)
{
    id_text result;
    repl_uuid_format(id, result.text);
    return result;
}

repl_meta_value field_of(const repl_meta_record *record, const char *path)
{
    repl_meta_value value = {.size = sizeof value, .kind = REPL_META_VALUE_NULL};
    repl_meta_record_get(record, path, &value, NULL);
    return value;
}

static bool is_hidden(const repl_meta_record *record, const repl_meta_value *value,
                      const meta_style *style)
{
    return !style->with_secrets && is_secret_field(record, value);
}

static repl_meta_value child_of(const repl_meta_record *record, const char *path, uint64_t index,
                                char *child_path)
{
    snprintf(child_path, PATH_BYTES, "%s%s%" PRIu64, path, *path ? "." : "", index);
    return field_of(record, child_path);
}

static void print_hex(FILE *out, const repl_meta_value *value)
{
    for (uint64_t i = 0; i < value->length; i++)
        fprintf(out, "%02x", ((const uint8_t *)value->data)[i]);
}

static void hex_to_json(json *out, const char *key, const repl_meta_value *value)
{
    char *text = NULL;
    size_t length = 0;
    FILE *stream = open_memstream(&text, &length);
    if (stream) {
        print_hex(stream, value);
        fclose(stream);
    }
    json_string(out, key, text);
    free(text);
}

static void children_to_json(json *out, const char *key, const repl_meta_record *record,
                             const char *path, const meta_style *style)
{
    repl_meta_value value = field_of(record, path);
    bool is_list = value.kind == REPL_META_VALUE_LIST;
    (is_list ? json_array : json_object)(out, key);
    for (uint64_t i = 0; i < value.length; i++) {
        char child_path[PATH_BYTES];
        repl_meta_value child = child_of(record, path, i, child_path);
        field_to_json(out, is_list ? NULL : child.name, record, child_path, style);
    }
    (is_list ? json_end_array : json_end_object)(out);
}

void field_to_json(json *out, const char *key, const repl_meta_record *record, const char *path,
                   const meta_style *style)
{
    repl_meta_value value = field_of(record, path);
    if (is_hidden(record, &value, style))
        json_string(out, key, HIDDEN_TEXT);
    else if (value.kind == REPL_META_VALUE_NULL)
        json_null(out, key);
    else if (value.kind == REPL_META_VALUE_BOOL)
        json_bool(out, key, value.number);
    else if (value.kind == REPL_META_VALUE_NUMBER)
        json_int(out, key, value.number);
    else if (value.kind == REPL_META_VALUE_REAL)
        json_double(out, key, value.real);
    else if (value.kind == REPL_META_VALUE_TEXT)
        json_text(out, key, value.data, (size_t)value.length);
    else if (value.kind == REPL_META_VALUE_BYTES)
        hex_to_json(out, key, &value);
    else if (value.kind == REPL_META_VALUE_UUID)
        json_string(out, key, text_of_id(value.data).text);
    else
        children_to_json(out, key, record, path, style);
}

void record_to_json(json *out, const char *key, const repl_meta_record *record,
                    const meta_style *style)
{
    field_to_json(out, key, record, "", style);
}

/* Text that could be taken for something else, or for several things, gets quotes. */
static void print_word(FILE *out, const char *text, size_t length)
{
    bool is_plain = length && strcmp(text, "null") != 0;
    for (size_t i = 0; i < length; i++)
        is_plain = is_plain && text[i] > ' ' && text[i] <= '~' && !strchr("\"\\[]{}=", text[i]);
    if (is_plain)
        fputs(text, out);
    else
        print_quoted(out, text, length);
}

static void children_to_text(FILE *out, const repl_meta_record *record, const char *path,
                             const meta_style *style)
{
    repl_meta_value value = field_of(record, path);
    bool is_list = value.kind == REPL_META_VALUE_LIST;
    for (uint64_t i = 0; i < value.length; i++) {
        char child_path[PATH_BYTES];
        repl_meta_value child = child_of(record, path, i, child_path);
        if (i || !*path)
            fputc(' ', out);
        if (!is_list)
            fprintf(out, "%s=", child.name);
        field_to_text(out, record, child_path, style);
    }
}

void field_to_text(FILE *out, const repl_meta_record *record, const char *path,
                   const meta_style *style)
{
    repl_meta_value value = field_of(record, path);
    if (is_hidden(record, &value, style)) {
        fputs(HIDDEN_TEXT, out);
    } else if (value.kind == REPL_META_VALUE_NULL) {
        fputs("null", out);
    } else if (value.kind == REPL_META_VALUE_BOOL) {
        fputs(value.number ? "true" : "false", out);
    } else if (value.kind == REPL_META_VALUE_NUMBER) {
        fprintf(out, "%" PRId64, value.number);
    } else if (value.kind == REPL_META_VALUE_REAL) {
        fprintf(out, "%.15g", value.real);
    } else if (value.kind == REPL_META_VALUE_TEXT) {
        print_word(out, value.data, (size_t)value.length);
    } else if (value.kind == REPL_META_VALUE_BYTES) {
        print_hex(out, &value);
    } else if (value.kind == REPL_META_VALUE_UUID) {
        fputs(text_of_id(value.data).text, out);
    } else {
        fputc(value.kind == REPL_META_VALUE_LIST ? '[' : '{', out);
        children_to_text(out, record, path, style);
        fputc(value.kind == REPL_META_VALUE_LIST ? ']' : '}', out);
    }
}

void record_to_text(const repl_meta_record *record, const meta_style *style)
{
    children_to_text(stdout, record, "", style);
}
