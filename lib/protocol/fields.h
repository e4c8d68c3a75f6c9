/* What the encoder and the decoder share. Members are moved with memcpy, because one function
 * serves many C types. Both recurse only as deep as a layout nests, whatever the input. */
#ifndef REPL_PROTOCOL_FIELDS_H
#define REPL_PROTOCOL_FIELDS_H

#include "protocol/codec.h"

/* The shape of every array, string and byte string, and the start of a record set. */
typedef struct repl__sequence {
    const void *data;
    size_t count;
} repl__sequence;

static inline repl__sequence repl__sequence_at(const uint8_t *member)
{
    repl__sequence run;
    memcpy(&run, member, sizeof run);
    return run;
}

static inline bool repl__field_in(const repl__field *field, repl__format format)
{
    return format.version >= field->since &&
           (!field->until || format.version <= REPL__MAX(field->until, 0)) &&
           (format.flexible || !field->tagged);
}

static inline bool repl__field_nullable(const repl__field *field, repl__format format)
{
    return field->nullable && format.version >= field->nullable_since;
}

/* The size of a value whose size is fixed, in memory and on the wire; else 0. */
static inline size_t repl__fixed_bytes(repl__field_kind kind)
{
    static const uint8_t sizes[REPL__FIELD_STRUCT + 1] = {
        [REPL__FIELD_BOOL] = 1, [REPL__FIELD_I8] = 1,  [REPL__FIELD_I16] = 2,
        [REPL__FIELD_I32] = 4,  [REPL__FIELD_I64] = 8, [REPL__FIELD_F64] = 8,
        [REPL__FIELD_UUID] = 16};
    return sizes[kind];
}

static inline size_t repl__item_bytes(const repl__field *field)
{
    if (field->kind == REPL__FIELD_STRUCT)
        return field->layout->struct_bytes;
    size_t fixed = repl__fixed_bytes(field->kind);
    return fixed ? fixed : sizeof(repl__sequence);
}

/* For bools, integers, and the bits of a double. */
static inline int64_t repl__number_at(repl__field_kind kind, const uint8_t *member)
{
    int16_t i16 = 0;
    int32_t i32 = 0;
    int64_t i64 = 0;
    switch (repl__fixed_bytes(kind)) {
    case 1:
        return *member < 0x80 ? *member : *member - 0x100;
    case 2:
        memcpy(&i16, member, sizeof i16);
        return i16;
    case 4:
        memcpy(&i32, member, sizeof i32);
        return i32;
    default:
        memcpy(&i64, member, sizeof i64);
        return i64;
    }
}

#endif
