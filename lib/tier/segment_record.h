/* Kafka's RemoteLogSegmentMetadataRecord, framed as in its topic __remote_log_metadata. */
#ifndef REPL_TIER_SEGMENT_RECORD_H
#define REPL_TIER_SEGMENT_RECORD_H

#include "log/epochs.h"
#include "protocol/codec.h"

#define REPL__SEGMENT_COPY_FINISHED 1

typedef struct repl__segment_record_partition {
    repl__span name;
    repl_uuid id;
    int32_t partition;
} repl__segment_record_partition;

typedef struct repl__segment_record_id {
    repl__segment_record_partition partition;
    repl_uuid id;
} repl__segment_record_id;

typedef struct repl__segment_record {
    repl__segment_record_id id;
    int64_t start_offset, end_offset; /* Both are in the segment. */
    int32_t broker_id;
    int64_t max_timestamp_ms, event_timestamp_ms;
    REPL__ARRAY_OF(repl__epoch_entry) epochs;
    int32_t size_bytes;
    repl__bytes custom_metadata;
    int8_t state;
    bool txn_index_empty;
} repl__segment_record;

/* Results as for repl__encode and repl__decode. */
int repl__segment_record_encode(const repl__segment_record *record, repl__buffer *out);
int repl__segment_record_decode(repl__cursor *in, repl__arena *arena, repl__segment_record *record);

#endif
