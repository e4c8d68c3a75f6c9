#include "protocol/keyed_record.h"

static repl__format value_format(const repl__record_schema *schema, int16_t version)
{
    return (repl__format){version, version >= schema->flexible_since};
}

static int read_struct(const repl__layout *layout, repl__format format, repl__cursor *in,
                       repl__arena *arena, const void **out, repl_error *err)
{
    void *value = repl__arena_alloc(arena, 1, layout->struct_bytes);
    *out = value;
    return value ? repl__decode(layout, format, in, arena, value, err) : repl__fail_memory(err);
}

int repl__keyed_record_read(const repl__record_schema *const *schemas, const repl__record *record,
                            repl__arena *arena, repl__keyed_record *out, repl_error *err)
{
    *out = (repl__keyed_record){0};
    if (record->key_length < sizeof(int16_t))
        return repl__fail(err, REPL_EPROTOCOL, "the key is too short to name a type");
    repl__cursor in = repl__cursor_over(record->key, record->key_length);
    int16_t type = repl__take_i16(&in);
    while (*schemas && (*schemas)->type != type)
        schemas++;
    const repl__record_schema *schema = *schemas;
    if (!schema)
        return 0;
    out->schema = schema;
    out->is_tombstone = !record->value;
    int rc = read_struct(schema->key, (repl__format){0}, &in, arena, &out->key, err);
    if (rc || !record->value || !schema->value)
        return rc;
    if (record->value_length < sizeof(int16_t))
        return repl__fail(err, REPL_EPROTOCOL, "a %s value is too short to name a version",
                          schema->name);
    in = repl__cursor_over(record->value, record->value_length);
    out->version = repl__take_i16(&in);
    if (out->version < 0 || out->version > schema->max_version)
        return repl__fail(err, REPL_EUNSUPPORTED, "version %d of a %s value is unknown",
                          out->version, schema->name);
    return read_struct(schema->value, value_format(schema, out->version), &in, arena, &out->value,
                       err);
}

int repl__keyed_record_write(const repl__record_schema *schema, const void *key, int16_t version,
                             const void *value, repl__buffer *out, size_t *key_length,
                             repl_error *err)
{
    size_t start = out->length;
    repl__put_i16(out, schema->type);
    int rc = repl__encode(schema->key, (repl__format){0}, key, out, err);
    *key_length = out->length - start;
    if (rc || !value)
        return rc;
    repl__put_i16(out, version);
    return repl__encode(schema->value, value_format(schema, version), value, out, err);
}

/* Takes one character off the front. Malformed bytes give some value, as they do in Java. */
static uint32_t take_code_point(repl__cursor *in)
{
    uint32_t first = (uint8_t)repl__take_i8(in);
    int following = (first >= 0xc0) + (first >= 0xe0) + (first >= 0xf0);
    uint32_t code_point = following ? first & (0x3fU >> following) : first;
    for (; following; following--)
        code_point = code_point << 6 | ((uint8_t)repl__take_i8(in) & 0x3f);
    return code_point;
}

int32_t repl__java_hash(repl__span text)
{
    uint32_t hash = 0;
    for (repl__cursor in = repl__cursor_over(text.data, text.length); repl__cursor_left(&in);) {
        uint32_t unit = take_code_point(&in);
        if (unit > 0xffff) { /* Java sees a surrogate pair. */
            hash = hash * 31 + 0xd800 + ((unit - 0x10000) >> 10);
            unit = 0xdc00 + (unit & 0x3ff);
        }
        hash = hash * 31 + unit;
    }
    return (int32_t)hash;
}

int32_t repl__key_partition(repl__span key, size_t partition_count)
{
    int32_t hash = repl__java_hash(key);
    uint32_t magnitude = hash == INT32_MIN ? 0 : (uint32_t)(hash < 0 ? -hash : hash);
    return (int32_t)(magnitude % partition_count);
}
