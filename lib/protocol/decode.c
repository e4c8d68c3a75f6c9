/* Decoding trusts no count: an array is allocated only if the input could hold that many items. */
#include "protocol/fields.h"

/* Shorter arrays are too small for their counts to be worth a closer look. */
#define SHORT_ARRAY_ITEMS 16

typedef struct decoder {
    repl__format format;
    repl__cursor in;
    repl__arena *arena;
    repl_error *err;
} decoder;

static int read_struct(decoder *dec, const repl__layout *layout, uint8_t *value);

static inline void set_number(repl__field_kind kind, uint8_t *member, int64_t number)
{
    int16_t i16 = (int16_t)number;
    int32_t i32 = (int32_t)number;
    if (kind == REPL__FIELD_BOOL)
        *member = number != 0;
    else if (kind == REPL__FIELD_I8)
        *member = (uint8_t)number;
    else if (kind == REPL__FIELD_I16)
        memcpy(member, &i16, sizeof i16);
    else if (kind == REPL__FIELD_I32)
        memcpy(member, &i32, sizeof i32);
    else
        memcpy(member, &number, sizeof number);
}

/* The struct is zeroed already. */
static void set_default(const repl__field *field, uint8_t *value)
{
    if (field->initial)
        set_number(field->kind, value + field->offset, field->initial);
    else if (field->kind == REPL__FIELD_STRUCT && !field->is_array)
        for (size_t i = 0; i < field->layout->field_count; i++)
            set_default(&field->layout->fields[i], value + field->offset);
}

void repl__codec_init(const repl__layout *layout, void *value)
{
    memset(value, 0, layout->struct_bytes);
    for (size_t i = 0; i < layout->field_count; i++)
        set_default(&layout->fields[i], value);
}

static int malformed(decoder *dec, const char *name, const char *fault)
{
    return repl__fail(dec->err, REPL_EPROTOCOL, "field %s %s", name, fault);
}

/* Sets *length to -1 for a null. */
static int read_length(decoder *dec, const repl__field *field, bool is_array, int64_t *length)
{
    /* A struct's null is -1, but within a tag Kafka writes 0. */
    if (field->is_optional)
        *length = repl__take_i8(&dec->in) < (field->tagged ? 1 : 0) ? -1 : 1;
    else if (dec->format.flexible)
        *length = (int64_t)repl__take_uvarint(&dec->in) - 1;
    else if (field->kind == REPL__FIELD_STRING && !is_array)
        *length = repl__take_i16(&dec->in);
    else
        *length = repl__take_i32(&dec->in);
    if (dec->in.failed || *length > (int64_t)repl__cursor_left(&dec->in))
        return malformed(dec, field->name, "runs past the end");
    if (*length < 0 && (is_array != field->is_array || !repl__field_nullable(field, dec->format)))
        return malformed(dec, field->name, "may not be null");
    return 0;
}

static int read_bytes(decoder *dec, const repl__field *field, uint8_t *member)
{
    int64_t length = 0;
    int rc = read_length(dec, field, false, &length);
    if (rc || length < 0)
        return rc;
    if (field->kind == REPL__FIELD_STRING && length > INT16_MAX)
        return malformed(dec, field->name, "is longer than 32767 bytes");
    repl__sequence run = {repl__take(&dec->in, (size_t)length), (size_t)length};
    memcpy(member, &run, sizeof run);
    return 0;
}

static inline int read_item(decoder *dec, const repl__field *field, uint8_t *member)
{
    if (field->kind == REPL__FIELD_STRUCT)
        return read_struct(dec, field->layout, member);
    size_t width = repl__fixed_bytes(field->kind);
    if (!width)
        return read_bytes(dec, field, member);
    const uint8_t *bytes = repl__take(&dec->in, width);
    if (!bytes)
        return malformed(dec, field->name, "runs past the end");
    if (field->kind == REPL__FIELD_I32)
        set_number(REPL__FIELD_I32, member, repl__load_i32(bytes));
    else if (width == sizeof(int64_t))
        set_number(REPL__FIELD_I64, member, repl__load_i64(bytes));
    else if (field->kind == REPL__FIELD_I16)
        set_number(REPL__FIELD_I16, member, repl__load_i16(bytes));
    else if (field->kind == REPL__FIELD_UUID)
        memcpy(member, bytes, sizeof(repl_uuid));
    else
        set_number(field->kind, member, *bytes);
    return 0;
}

static size_t least_item_bytes(const repl__field *field, repl__format format)
{
    if (field->kind != REPL__FIELD_STRUCT)
        return REPL__MAX(repl__fixed_bytes(field->kind), 1);
    size_t total = format.flexible;
    for (size_t i = 0; i < field->layout->field_count; i++) {
        const repl__field *inner = &field->layout->fields[i];
        if (repl__field_in(inner, format) && !inner->tagged)
            total += inner->is_array ? 1 : least_item_bytes(inner, format);
    }
    return REPL__MAX(total, 1);
}

static int read_array(decoder *dec, const repl__field *field, uint8_t *member)
{
    int64_t length = 0;
    int rc = read_length(dec, field, true, &length);
    if (rc || length < 0)
        return rc;
    size_t count = (size_t)length;
    size_t item_bytes = repl__item_bytes(field);
    if (count > SHORT_ARRAY_ITEMS &&
        count > repl__cursor_left(&dec->in) / least_item_bytes(field, dec->format))
        return malformed(dec, field->name, "runs past the end");
    if (!repl__arena_has_room(dec->arena, count, item_bytes))
        return repl__fail(dec->err, REPL_ELIMIT,
                          "field %s has %zu items, too many to decode in %zu bytes", field->name,
                          count, dec->arena->limit_bytes);
    uint8_t *items = repl__arena_alloc(dec->arena, count, item_bytes);
    if (!items)
        return repl__fail_memory(dec->err);
    memcpy(member, &(repl__sequence){items, count}, sizeof(repl__sequence));
    for (size_t i = 0; i < count && !rc; i++)
        rc = read_item(dec, field, items + i * item_bytes);
    return rc;
}

static inline int read_field(decoder *dec, const repl__field *field, uint8_t *value)
{
    if (field->is_array)
        return read_array(dec, field, value + field->offset);
    return read_item(dec, field, value + field->offset);
}

static const repl__field *field_with_tag(const repl__layout *layout, repl__format format,
                                         uint32_t tag)
{
    for (size_t i = 0; i < layout->field_count; i++) {
        const repl__field *field = &layout->fields[i];
        if (field->tagged && field->tag == tag && repl__field_in(field, format))
            return field;
    }
    return NULL;
}

static int read_tags(decoder *dec, const repl__layout *layout, uint8_t *value)
{
    for (uint32_t left = repl__take_uvarint(&dec->in); left && !dec->in.failed; left--) {
        uint32_t tag = repl__take_uvarint(&dec->in);
        uint32_t length = repl__take_uvarint(&dec->in);
        const uint8_t *bytes = repl__take(&dec->in, length);
        const repl__field *field = field_with_tag(layout, dec->format, tag);
        if (dec->in.failed || !field)
            continue;
        decoder inner = *dec;
        inner.in = repl__cursor_over(bytes, length);
        int rc = read_field(&inner, field, value);
        if (rc)
            return rc;
    }
    if (dec->in.failed)
        return repl__fail(dec->err, REPL_EPROTOCOL, "the tagged fields run past the end");
    return 0;
}

static int read_struct(decoder *dec, const repl__layout *layout, uint8_t *value)
{
    for (size_t i = 0; i < layout->field_count; i++) {
        const repl__field *field = &layout->fields[i];
        if (field->tagged || !repl__field_in(field, dec->format)) {
            set_default(field, value);
            continue;
        }
        int rc = read_field(dec, field, value);
        if (rc)
            return rc;
    }
    return dec->format.flexible ? read_tags(dec, layout, value) : 0;
}

int repl__decode(const repl__layout *layout, repl__format format, repl__cursor *in,
                 repl__arena *arena, void *value, repl_error *err)
{
    decoder dec = {format, *in, arena, err};
    memset(value, 0, layout->struct_bytes);
    int rc = read_struct(&dec, layout, value);
    *in = dec.in;
    return rc;
}
