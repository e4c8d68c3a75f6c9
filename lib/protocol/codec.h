/* Kafka's message encoding, driven by one description of each struct:
 *
 *     typedef struct topic { repl__span name; REPL__ARRAY_OF(part) parts; int32_t epoch; } topic;
 *
 *     static const repl__field topic_fields[] = {
 *         REPL__FIELD(topic, name, 0, .until = 12),
 *         REPL__STRUCTS(topic, parts, &part_layout, 0, .nullable = true),
 *         REPL__FIELD(topic, epoch, 3, REPL__TAG(0), .initial = -1),
 *     };
 *     static const repl__layout topic_layout = REPL__LAYOUT(topic, topic_fields);
 *
 * The number is the first version that has the field; the member's C type picks its encoding.
 * Untagged fields are listed in wire order, tagged ones anywhere but in ascending order of tag.
 *
 * A NULL data or items pointer is null where the version allows null, and empty elsewhere. After
 * decoding, only a null has a NULL pointer, or a field that was absent. */
#ifndef REPL_PROTOCOL_CODEC_H
#define REPL_PROTOCOL_CODEC_H

#include "base/output.h"
#include "base/text.h"
#include "protocol/arena.h"

typedef struct repl__bytes {
    const uint8_t *data;
    size_t length;
} repl__bytes;

/* A record set: never encoded as null. Decoding fills data and length. To encode into an output,
 * emit may stand in for data: it appends exactly length bytes, as file ranges if it likes. */
typedef struct repl__record_set {
    const uint8_t *data;
    size_t length;
    int (*emit)(void *source, repl_output *output, repl_error *err);
    void *source;
} repl__record_set;

#define REPL__ARRAY_OF(type)                                                                       \
    struct {                                                                                       \
        type *items; /* NOLINT(bugprone-macro-parentheses): a type */                              \
        size_t count;                                                                              \
    }

typedef REPL__ARRAY_OF(int32_t) repl__i32_array;
typedef REPL__ARRAY_OF(repl_uuid) repl__uuid_array;
typedef REPL__ARRAY_OF(repl__span) repl__span_array;

/* Gives an array that many zeroed items; false if the arena refuses. */
#define REPL__ARRAY_ALLOC(arena, array, length)                                                    \
    ((array).items = repl__arena_alloc(arena, length, sizeof *(array).items),                      \
     (array).count = (array).items ? (length) : 0, (array).items != NULL)

typedef enum repl__field_kind {
    REPL__FIELD_BOOL,
    REPL__FIELD_I8,
    REPL__FIELD_I16,
    REPL__FIELD_I32,
    REPL__FIELD_I64,
    REPL__FIELD_F64,
    REPL__FIELD_UUID,
    REPL__FIELD_STRING,
    REPL__FIELD_BYTES,
    REPL__FIELD_RECORDS,
    REPL__FIELD_STRUCT
} repl__field_kind;

#define REPL__ONLY_VERSION_0 (-1)

typedef struct repl__field {
    const char *name;
    const struct repl__layout *layout; /* For a struct, or an array of them. */
    int64_t initial;                   /* The default of an integer or bool. */
    repl__field_kind kind;
    uint16_t offset;
    int16_t since;
    int16_t until; /* The last version that has it, or REPL__ONLY_VERSION_0; 0 for no last. */
    int16_t nullable_since;
    uint16_t tag;
    bool tagged; /* Left out when at its default, which is null if nullable and else empty. */
    bool nullable;
    bool is_array;
    bool is_optional; /* A nullable struct, which is held as an array of one, or null. */
} repl__field;

typedef struct repl__layout {
    const repl__field *fields;
    size_t field_count;
    size_t struct_bytes;
} repl__layout;

/* clang-format off */
#define REPL__KIND_OF(value)                                                                       \
    _Generic(value,                                                                                \
             bool: REPL__FIELD_BOOL,                                                               \
             int8_t: REPL__FIELD_I8,                                                               \
             int16_t: REPL__FIELD_I16,                                                             \
             uint16_t: REPL__FIELD_I16,                                                            \
             int32_t: REPL__FIELD_I32,                                                             \
             int64_t: REPL__FIELD_I64,                                                             \
             double: REPL__FIELD_F64,                                                              \
             repl_uuid: REPL__FIELD_UUID,                                                          \
             repl__span: REPL__FIELD_STRING,                                                       \
             repl__bytes: REPL__FIELD_BYTES,                                                       \
             repl__record_set: REPL__FIELD_RECORDS)

#define REPL__MEMBER(type, member) .name = #member, .offset = offsetof(type, member)
/* One value, an array of values, one nested struct, and an array of structs. */
#define REPL__FIELD(type, member, ...)                                                             \
    {REPL__MEMBER(type, member), .kind = REPL__KIND_OF(((type *)0)->member), .since = __VA_ARGS__}
#define REPL__VALUES(type, member, ...)                                                            \
    {REPL__MEMBER(type, member), .kind = REPL__KIND_OF(*((type *)0)->member.items),                \
     .is_array = true, .since = __VA_ARGS__}
#define REPL__STRUCT(type, member, of, ...)                                                        \
    {REPL__MEMBER(type, member), .kind = REPL__FIELD_STRUCT, .layout = (of), .since = __VA_ARGS__}
#define REPL__STRUCTS(type, member, of, ...)                                                       \
    {REPL__MEMBER(type, member), .kind = REPL__FIELD_STRUCT, .layout = (of), .is_array = true,     \
     .since = __VA_ARGS__}
#define REPL__TAG(number) .tagged = true, .tag = (number)
#define REPL__NULLABLE_SINCE(version) .nullable = true, .nullable_since = (version)
#define REPL__OPTIONAL .nullable = true, .is_optional = true
#define REPL__LAYOUT(type, fields) {(fields), REPL__COUNT(fields), sizeof(type)}
/* clang-format on */

typedef struct repl__format {
    int16_t version;
    bool flexible;
} repl__format;

/* Sets every field to its default. */
void repl__codec_init(const repl__layout *layout, void *value);

/* Reads one struct and leaves the cursor after it. Strings and bytes point into the input, and
 * arrays into the arena. Fields that the version lacks get their defaults; unknown tags are
 * skipped. Fails with REPL_EPROTOCOL, naming the field, or with REPL_ELIMIT or REPL_ENOMEM. */
int repl__decode(const repl__layout *layout, repl__format format, repl__cursor *in,
                 repl__arena *arena, void *value, repl_error *err);

/* Both append, and add nothing on failure. Fields that the version lacks are left out. */
int repl__encode(const repl__layout *layout, repl__format format, const void *value,
                 repl__buffer *out, repl_error *err);
int repl__encode_output(const repl__layout *layout, repl__format format, const void *value,
                        repl_output *out, repl_error *err);

#endif
