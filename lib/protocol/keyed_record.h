/* The records of __consumer_offsets and __transaction_state. A key is an int16 type and then its
 * fields, never flexible. A value is an int16 version and then its fields, or null: a tombstone. */
#ifndef REPL_PROTOCOL_KEYED_RECORD_H
#define REPL_PROTOCOL_KEYED_RECORD_H

#include "protocol/codec.h"
#include "record/walk.h"

#define REPL__NEVER_FLEXIBLE INT16_MAX

typedef struct repl__record_schema {
    const char *name; /* Kafka's, such as "OffsetCommit". */
    int16_t type;
    const repl__layout *key;
    const repl__layout *value;           /* NULL for a type whose values are kept, but not read. */
    int16_t max_version, flexible_since; /* Of the value. */
} repl__record_schema;

typedef struct repl__keyed_record {
    const repl__record_schema *schema; /* NULL for an unknown type, and nothing below is set. */
    const void *key;
    const void *value; /* NULL for a tombstone, and where the schema has no layout for it. */
    int16_t version;
    bool is_tombstone;
} repl__keyed_record;

/* schemas ends with NULL. The result points into the record and the arena. Fails with
 * REPL_EUNSUPPORTED for a value of a newer version, and else as repl__decode does. */
int repl__keyed_record_read(const repl__record_schema *const *schemas, const repl__record *record,
                            repl__arena *arena, repl__keyed_record *out, repl_error *err);
/* Appends the key and then the value, which may be NULL. */
int repl__keyed_record_write(const repl__record_schema *schema, const void *key, int16_t version,
                             const void *value, repl__buffer *out, size_t *key_length,
                             repl_error *err);

/* Java's String.hashCode of UTF-8 text, which picks a key's partition. */
int32_t repl__java_hash(repl__span text);
int32_t repl__key_partition(repl__span key, size_t partition_count);

#endif
