/* KRaft metadata records: build, encode, decode. See repl_meta_record(3). */
#ifndef LIBREPL_META_RECORD_H
#define LIBREPL_META_RECORD_H

#include <librepl/env.h>

#ifdef __cplusplus
extern "C" {
#endif
#pragma GCC visibility push(default)

/* Kinds of record, by Kafka's numbers. */
#define REPL_META_REGISTER_BROKER 0
#define REPL_META_UNREGISTER_BROKER 1
#define REPL_META_TOPIC 2
#define REPL_META_PARTITION 3
#define REPL_META_CONFIG 4
#define REPL_META_PARTITION_CHANGE 5
#define REPL_META_FENCE_BROKER 7
#define REPL_META_UNFENCE_BROKER 8
#define REPL_META_REMOVE_TOPIC 9
#define REPL_META_DELEGATION_TOKEN 10
#define REPL_META_USER_SCRAM_CREDENTIAL 11
#define REPL_META_FEATURE_LEVEL 12
#define REPL_META_CLIENT_QUOTA 14
#define REPL_META_PRODUCER_IDS 15
#define REPL_META_BROKER_REGISTRATION_CHANGE 17
#define REPL_META_ACCESS_CONTROL_ENTRY 18
#define REPL_META_REMOVE_ACCESS_CONTROL_ENTRY 19
#define REPL_META_NO_OP 20
#define REPL_META_ZK_MIGRATION_STATE 21
#define REPL_META_REMOVE_USER_SCRAM_CREDENTIAL 22
#define REPL_META_BEGIN_TRANSACTION 23
#define REPL_META_END_TRANSACTION 24
#define REPL_META_ABORT_TRANSACTION 25
#define REPL_META_REMOVE_DELEGATION_TOKEN 26
#define REPL_META_REGISTER_CONTROLLER 27
#define REPL_META_CLEAR_ELR 28
#define REPL_META_UNREGISTER_CONTROLLER 29

/* The kind of a control record is this plus the type in its key. */
#define REPL_META_CONTROL 1000
#define REPL_META_LEADER_CHANGE 1002
#define REPL_META_SNAPSHOT_HEADER 1003
#define REPL_META_SNAPSHOT_FOOTER 1004
#define REPL_META_KRAFT_VERSION 1005
#define REPL_META_VOTERS 1006

/* A record needs its engine only to be made, and may then move to any thread. */
typedef struct repl_meta_record repl_meta_record;

/* Every field starts at Kafka's default. */
int repl_meta_record_new(repl_engine *engine, int32_t kind, int32_t version, repl_meta_record **out,
                         repl_error *err);
/* data is the value of one record of a metadata log or snapshot. */
int repl_meta_record_decode(repl_engine *engine, const void *data, size_t length,
                            repl_meta_record **out, repl_error *err);
/* The same for a record of a control batch, whose key gives its kind. */
int repl_meta_record_decode_control(repl_engine *engine, int32_t kind, const void *data,
                                    size_t length, repl_meta_record **out, repl_error *err);
/* The bytes are lent until the next call that changes or encodes the record. */
int repl_meta_record_encode(repl_meta_record *record, const uint8_t **data, size_t *length,
                            repl_error *err);
void repl_meta_record_free(repl_meta_record *record); /* Accepts NULL. */

int32_t repl_meta_record_kind(const repl_meta_record *record);
int32_t repl_meta_record_version(const repl_meta_record *record);

#define REPL_META_VALUE_NULL 1
#define REPL_META_VALUE_BOOL 2   /* number */
#define REPL_META_VALUE_NUMBER 3 /* number */
#define REPL_META_VALUE_REAL 4   /* real */
#define REPL_META_VALUE_TEXT 5   /* data and length; a NUL follows */
#define REPL_META_VALUE_BYTES 6  /* data and length */
#define REPL_META_VALUE_UUID 7   /* data is a repl_uuid */
#define REPL_META_VALUE_LIST 8   /* length items */
#define REPL_META_VALUE_STRUCT 9 /* length fields */

typedef struct repl_meta_value {
    uint32_t size;
    uint32_t kind; /* REPL_META_VALUE_* */
    int64_t number;
    double real;
    uint64_t length;
    const void *data; /* Lent until the record changes. */
    const char *name; /* The field's; for the record itself, that of its kind. */
} repl_meta_value;

/* A path is field names and positions joined by dots, such as "end_points.0.host". Names are
 * Kafka's, in snake case. A position also picks a struct's field, and "" is the record. */
int repl_meta_record_get(const repl_meta_record *record, const char *path, repl_meta_value *value,
                         repl_error *err);

/* In these, a position just past the end of a list appends to it. */
int repl_meta_record_set_number(repl_meta_record *record, const char *path, int64_t number,
                                repl_error *err);
int repl_meta_record_set_real(repl_meta_record *record, const char *path, double real,
                              repl_error *err);
/* For text, bytes and ids. NULL data is null. */
int repl_meta_record_set_bytes(repl_meta_record *record, const char *path, const void *data,
                               size_t length, repl_error *err);
/* Cuts a list, or fills it up with defaults. -1 is null. */
int repl_meta_record_set_count(repl_meta_record *record, const char *path, int32_t count,
                               repl_error *err);

#pragma GCC visibility pop
#ifdef __cplusplus
}
#endif
#endif
