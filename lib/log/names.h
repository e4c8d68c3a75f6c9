/* The names that Kafka gives a partition's directory and files, and the text of
 * partition.metadata. Safe on job threads. */
#ifndef REPL_LOG_NAMES_H
#define REPL_LOG_NAMES_H

#include "base/text.h"

#define REPL__EPOCHS_FILE "leader-epoch-checkpoint"
#define REPL__PARTITION_METADATA_FILE "partition.metadata"
#define REPL__METADATA_TOPIC "__cluster_metadata"
#define REPL__NAME_BYTES 256

typedef enum repl__segment_part {
    REPL__PART_LOG,
    REPL__PART_INDEX,
    REPL__PART_TIME_INDEX,
    REPL__PART_TXN_INDEX,
    REPL__PART_SNAPSHOT,
    REPL__PART_COUNT
} repl__segment_part;

typedef enum repl__segment_stage {
    REPL__STAGE_LIVE,
    REPL__STAGE_DELETED,
    REPL__STAGE_CLEANED,
    REPL__STAGE_SWAP,
    REPL__STAGE_COUNT
} repl__segment_stage;

typedef struct repl__segment_name {
    int64_t base_offset;
    repl__segment_part part;
    repl__segment_stage stage;
} repl__segment_name;

/* False for any name that repl__segment_path would not write: a foreign file. */
bool repl__segment_name_parse(const char *name, repl__segment_name *parsed);
/* Writes "dir/00000000000000000007.log" and the like into REPL__PATH_BYTES. */
int repl__segment_path(char *path, const char *dir, int64_t base_offset, repl__segment_part part,
                       repl__segment_stage stage, repl_error *err);
/* Whether a foreign file has one of the endings that would stop Kafka from starting. */
bool repl__name_stops_kafka(const char *name);

typedef enum repl__partition_use {
    REPL__PARTITION_LIVE,
    REPL__PARTITION_DELETE,
    REPL__PARTITION_FUTURE,
    REPL__PARTITION_STRAY,
    REPL__PARTITION_USE_COUNT
} repl__partition_use;

typedef struct repl__partition_name {
    repl__span topic; /* Points into the name. It may be shortened unless the use is LIVE. */
    int32_t partition;
    repl__partition_use use;
} repl__partition_name;

bool repl__partition_name_parse(const char *name, repl__partition_name *parsed);
/* Writes REPL__NAME_BYTES. unique is ignored for LIVE. False if a LIVE or FUTURE name is too long;
 * for the other uses the topic is shortened. */
bool repl__partition_name_format(char *name, const repl__partition_name *parts,
                                 const repl_uuid *unique);

/* Empty text, which a crash can leave, gives an id of zeros. Otherwise 0 or REPL_ECORRUPT. */
int repl__partition_metadata_parse(repl__span text, repl_uuid *topic_id, repl_error *err);
void repl__partition_metadata_format(const repl_uuid *topic_id, repl__buffer *out);

#endif
