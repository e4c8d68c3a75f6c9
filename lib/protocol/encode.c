/* Encoding writes what Kafka would write, byte for byte: a tagged field at its default is absent.
 */
#include "protocol/fields.h"

typedef struct encoder {
    repl__format format;
    repl__buffer *out;
    repl_output *output; /* NULL when encoding into a bare buffer. */
    repl_error *err;
} encoder;

static int write_struct(encoder *enc, const repl__layout *layout, const uint8_t *value);

static bool is_default(const repl__field *field, repl__format format, const uint8_t *value)
{
    const uint8_t *member = value + field->offset;
    if (field->kind == REPL__FIELD_STRUCT && !field->is_array) {
        for (size_t i = 0; i < field->layout->field_count; i++)
            if (!is_default(&field->layout->fields[i], format, member))
                return false;
        return true;
    }
    if (field->is_array || !repl__fixed_bytes(field->kind)) {
        repl__sequence run = repl__sequence_at(member);
        return repl__field_nullable(field, format) ? !run.data : !run.count;
    }
    if (field->kind == REPL__FIELD_UUID)
        return repl__uuid_is_zero((const repl_uuid *)member);
    return repl__number_at(field->kind, member) == field->initial;
}

static int write_length(encoder *enc, const repl__field *field, bool is_array, repl__sequence run)
{
    bool is_string = field->kind == REPL__FIELD_STRING && !is_array;
    if (run.count > (is_string ? INT16_MAX : INT32_MAX))
        return repl__fail(enc->err, REPL_ELIMIT, "field %s is too long: %zu", field->name,
                          run.count);
    bool may_be_null = is_array == field->is_array && field->kind != REPL__FIELD_RECORDS &&
                       repl__field_nullable(field, enc->format);
    int64_t length = may_be_null && !run.data ? -1 : (int64_t)run.count;
    if (field->is_optional)
        repl__put_i8(enc->out, (int8_t)(run.count ? 1 : field->tagged ? 0 : -1));
    else if (enc->format.flexible)
        repl__put_uvarint(enc->out, (uint64_t)(length + 1));
    else if (is_string)
        repl__put_i16(enc->out, (int16_t)length);
    else
        repl__put_i32(enc->out, (int32_t)length);
    return 0;
}

static int emit_records(encoder *enc, const repl__record_set *records)
{
    if (!enc->output || !records->emit)
        return repl__fail(enc->err, REPL_EINVAL, "a record set has a length but no bytes");
    if (enc->out->failed)
        return repl__fail_memory(enc->err);
    uint64_t before = repl_output_pending(enc->output);
    int rc = records->emit(records->source, enc->output, enc->err);
    if (!rc && !enc->out->failed && repl_output_pending(enc->output) - before != records->length)
        return repl__fail(enc->err, REPL_EINVAL, "a record set is not as long as announced");
    return rc;
}

static int write_bytes(encoder *enc, const repl__field *field, const uint8_t *member)
{
    repl__sequence run = repl__sequence_at(member);
    int rc = write_length(enc, field, false, run);
    if (rc || !run.count)
        return rc;
    if (run.data)
        repl__put(enc->out, run.data, run.count);
    else if (field->kind == REPL__FIELD_RECORDS)
        rc = emit_records(enc, (const void *)member);
    else
        rc = repl__fail(enc->err, REPL_EINVAL, "field %s has a length but no bytes", field->name);
    return rc;
}

static inline int write_item(encoder *enc, const repl__field *field, const uint8_t *member)
{
    switch (field->kind) {
    case REPL__FIELD_BOOL:
    case REPL__FIELD_I8:
        repl__put(enc->out, member, 1);
        return 0;
    case REPL__FIELD_I16:
        repl__put_i16(enc->out, (int16_t)repl__number_at(REPL__FIELD_I16, member));
        return 0;
    case REPL__FIELD_I32:
        repl__put_i32(enc->out, (int32_t)repl__number_at(REPL__FIELD_I32, member));
        return 0;
    case REPL__FIELD_I64:
    case REPL__FIELD_F64:
        repl__put_i64(enc->out, repl__number_at(REPL__FIELD_I64, member));
        return 0;
    case REPL__FIELD_UUID:
        repl__put(enc->out, member, sizeof(repl_uuid));
        return 0;
    case REPL__FIELD_STRUCT:
        return write_struct(enc, field->layout, member);
    default:
        return write_bytes(enc, field, member);
    }
}

static int write_array(encoder *enc, const repl__field *field, const uint8_t *member)
{
    repl__sequence run = repl__sequence_at(member);
    if (run.count && !run.data)
        return repl__fail(enc->err, REPL_EINVAL, "field %s has a count but no items", field->name);
    size_t item_bytes = repl__item_bytes(field);
    int rc = write_length(enc, field, true, run);
    for (size_t i = 0; i < run.count && !rc; i++)
        rc = write_item(enc, field, (const uint8_t *)run.data + i * item_bytes);
    return rc;
}

static inline int write_field(encoder *enc, const repl__field *field, const uint8_t *value)
{
    if (field->is_array)
        return write_array(enc, field, value + field->offset);
    return write_item(enc, field, value + field->offset);
}

/* A tag's size comes before its value, so the value is moved up once that is known. */
static int write_tagged(encoder *enc, const repl__field *field, const uint8_t *value)
{
    repl__buffer *out = enc->out;
    repl__put_uvarint(out, field->tag);
    size_t start = out->length;
    int rc = write_field(enc, field, value);
    size_t length = out->length - start;
    size_t prefix = repl__uvarint_size(length);
    if (!rc && repl__buffer_extend(out, prefix)) {
        memmove(out->data + start + prefix, out->data + start, length);
        repl__store_uvarint(out->data + start, length);
    }
    return rc;
}

static bool has_tagged_value(const repl__field *field, repl__format format, const uint8_t *value)
{
    /* Kafka takes an absent tag for a struct of defaults, so a null struct is written. */
    return field->tagged && repl__field_in(field, format) &&
           (field->is_optional || !is_default(field, format, value));
}

static int write_struct(encoder *enc, const repl__layout *layout, const uint8_t *value)
{
    size_t tags = 0;
    int rc = 0;
    for (size_t i = 0; i < layout->field_count && !rc; i++) {
        const repl__field *field = &layout->fields[i];
        if (field->tagged)
            tags += has_tagged_value(field, enc->format, value);
        else if (repl__field_in(field, enc->format))
            rc = write_field(enc, field, value);
    }
    if (enc->format.flexible)
        repl__put_uvarint(enc->out, tags);
    for (size_t i = 0; tags && i < layout->field_count && !rc; i++)
        if (has_tagged_value(&layout->fields[i], enc->format, value))
            rc = write_tagged(enc, &layout->fields[i], value);
    return rc;
}

static int write_message(encoder *enc, const repl__layout *layout, const void *value)
{
    int rc = write_struct(enc, layout, value);
    return !rc && enc->out->failed ? repl__fail_memory(enc->err) : rc;
}

int repl__encode(const repl__layout *layout, repl__format format, const void *value,
                 repl__buffer *out, repl_error *err)
{
    size_t start = out->length;
    int rc = write_message(&(encoder){format, out, NULL, err}, layout, value);
    if (rc)
        out->length = start;
    return rc;
}

int repl__encode_output(const repl__layout *layout, repl__format format, const void *value,
                        repl_output *out, repl_error *err)
{
    if (out->bytes.failed)
        return repl__fail_memory(err);
    repl__output_mark start = repl__output_mark_end(out);
    int rc = write_message(&(encoder){format, &out->bytes, out, err}, layout, value);
    if (rc)
        repl__output_rollback(out, start);
    return rc;
}
