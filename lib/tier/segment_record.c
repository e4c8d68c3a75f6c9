#include "tier/segment_record.h"

/* Frame version, record type and record version. */
static const uint8_t frame[] = {1, 0, 0};
static const repl__format format = {.version = 0, .flexible = true};

static const repl__field partition_fields[] = {
    REPL__FIELD(repl__segment_record_partition, name, 0),
    REPL__FIELD(repl__segment_record_partition, id, 0),
    REPL__FIELD(repl__segment_record_partition, partition, 0),
};
static const repl__layout partition_layout =
    REPL__LAYOUT(repl__segment_record_partition, partition_fields);

static const repl__field id_fields[] = {
    REPL__STRUCT(repl__segment_record_id, partition, &partition_layout, 0),
    REPL__FIELD(repl__segment_record_id, id, 0),
};
static const repl__layout id_layout = REPL__LAYOUT(repl__segment_record_id, id_fields);

static const repl__field epoch_fields[] = {
    REPL__FIELD(repl__epoch_entry, epoch, 0),
    REPL__FIELD(repl__epoch_entry, start_offset, 0),
};
static const repl__layout epoch_layout = REPL__LAYOUT(repl__epoch_entry, epoch_fields);

static const repl__field record_fields[] = {
    REPL__STRUCT(repl__segment_record, id, &id_layout, 0),
    REPL__FIELD(repl__segment_record, start_offset, 0),
    REPL__FIELD(repl__segment_record, end_offset, 0),
    REPL__FIELD(repl__segment_record, broker_id, 0),
    REPL__FIELD(repl__segment_record, max_timestamp_ms, 0),
    REPL__FIELD(repl__segment_record, event_timestamp_ms, 0),
    REPL__STRUCTS(repl__segment_record, epochs, &epoch_layout, 0),
    REPL__FIELD(repl__segment_record, size_bytes, 0),
    REPL__FIELD(repl__segment_record, custom_metadata, 0, .nullable = true),
    REPL__FIELD(repl__segment_record, state, 0),
    REPL__FIELD(repl__segment_record, txn_index_empty, 0, REPL__TAG(0)),
};
static const repl__layout record_layout = REPL__LAYOUT(repl__segment_record, record_fields);

int repl__segment_record_encode(const repl__segment_record *record, repl__buffer *out)
{
    repl__put(out, frame, sizeof frame);
    return repl__encode(&record_layout, format, record, out, NULL);
}

int repl__segment_record_decode(repl__cursor *in, repl__arena *arena, repl__segment_record *record)
{
    const uint8_t *head = repl__take(in, sizeof frame);
    if (!head || memcmp(head, frame, sizeof frame) != 0)
        return REPL_EPROTOCOL;
    return repl__decode(&record_layout, format, in, arena, record, NULL);
}
