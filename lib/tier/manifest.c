#include "tier/manifest.h"

#include <inttypes.h>

#include "base/crc.h"
#include "tier/segment_record.h"

#define CHUNK_BYTES 4194304

static const char *const part_names[REPL__TIER_INDEX_KINDS] = {
    "offset", "timestamp", "producerSnapshot", "leaderEpoch", "transaction"};

/* Kafka's map of epochs is never empty, so data from before epochs is entered under -1. */
static repl__epochs written_epochs(const repl__remote_segment *segment, repl__epoch_entry *none)
{
    *none = (repl__epoch_entry){-1, segment->facts.start};
    return segment->epochs.count ? segment->epochs : (repl__epochs){.entries = none, .count = 1};
}

void repl__commit_format(const repl__description *description, repl__buffer *out)
{
    const repl__remote_segment *segment = description->segment;
    const repl__facts *facts = &segment->facts;
    const repl_tier_partition *partition = description->partition;
    repl__epoch_entry none;
    repl__epochs epochs = written_epochs(segment, &none);
    const repl__segment_record record = {
        .id = {{repl__span_of(partition->topic), partition->topic_id, partition->partition},
               facts->id},
        .start_offset = facts->start,
        .end_offset = facts->end - 1,
        .broker_id = description->node_id,
        .max_timestamp_ms = facts->max_timestamp,
        .event_timestamp_ms = description->time_ms,
        .epochs = {epochs.entries, epochs.count},
        .size_bytes = (int32_t)facts->length_bytes,
        .state = REPL__SEGMENT_COPY_FINISHED,
        .txn_index_empty = !facts->has_aborts};
    size_t start = out->length;
    out->failed |= repl__segment_record_encode(&record, out) != 0;
    for (size_t kind = 0; kind < REPL__TIER_INDEX_KINDS; kind++) {
        repl__put_i32(out, (int32_t)segment->parts[kind].position);
        repl__put_i32(out, (int32_t)segment->parts[kind].length);
        repl__put_i32(out, (int32_t)segment->parts[kind].crc);
    }
    if (!out->failed)
        repl__put_i32(out, (int32_t)repl__crc32c(0, out->data + start, out->length - start));
}

static void install(const repl_allocator *mem, repl__remote_segment *segment,
                    const repl__epochs *epochs, const repl__index_range *parts)
{
    repl__epochs_release(&segment->epochs, mem);
    segment->epochs = *epochs;
    memcpy(segment->parts, parts, sizeof segment->parts);
    segment->has_epochs = segment->has_parts = true;
}

int repl__commit_parse(const repl_allocator *mem, const uint8_t *data, size_t length,
                       repl__remote_segment *segment, repl_error *err)
{
    if (length < 4 || repl__crc32c(0, data, length - 4) != repl__load_u32(data + length - 4))
        return repl__fail(err, REPL_ECORRUPT, "the commit's CRC does not match");
    repl__cursor in = repl__cursor_over(data, length - 4);
    repl__arena arena = repl__arena_on(mem);
    repl__segment_record record = {0};
    int rc = repl__segment_record_decode(&in, &arena, &record);
    bool matches = !rc && repl__uuid_equal(&record.id.id, &segment->facts.id) &&
                   record.start_offset == segment->facts.start &&
                   record.end_offset == segment->facts.end - 1;
    repl__epochs epochs = {0};
    for (size_t i = 0; !rc && i < record.epochs.count; i++)
        rc = repl__epochs_assign(&epochs, mem, record.epochs.items[i].epoch,
                                 record.epochs.items[i].start_offset);
    repl__arena_release(&arena);
    rc = rc == REPL_ENOMEM ? repl__fail_memory(err) : 0;
    repl__index_range parts[REPL__TIER_INDEX_KINDS];
    for (size_t kind = 0; kind < REPL__TIER_INDEX_KINDS; kind++) {
        parts[kind].position = (uint32_t)repl__take_i32(&in);
        parts[kind].length = (uint32_t)repl__take_i32(&in);
        parts[kind].crc = (uint32_t)repl__take_i32(&in);
    }
    if (!rc && (in.failed || !matches))
        rc = repl__fail(err, REPL_ECORRUPT, "the commit does not describe the segment in its name");
    if (rc)
        repl__epochs_release(&epochs, mem);
    else
        install(mem, segment, &epochs, parts);
    return rc;
}

static void format_segment_metadata(const repl__description *description, repl__buffer *out)
{
    const repl__facts *facts = &description->segment->facts;
    char topic_id[REPL_UUID_TEXT_SIZE];
    char id[REPL_UUID_TEXT_SIZE];
    repl_uuid_format(&description->partition->topic_id, topic_id);
    repl_uuid_format(&facts->id, id);
    repl__put_format(out,
                     "{\"remoteLogSegmentId\":{\"topicIdPartition\":{\"topicId\":\"%s\","
                     "\"topicPartition\":{\"topic\":\"%s\",\"partition\":%" PRId32
                     "}},\"id\":\"%s\"},\"startOffset\":%" PRId64 ",\"endOffset\":%" PRId64
                     ",\"maxTimestampMs\":%" PRId64 ",\"brokerId\":%" PRId32
                     ",\"eventTimestampMs\":%" PRId64 ",\"segmentLeaderEpochs\":{",
                     topic_id, description->partition->topic, description->partition->partition, id,
                     facts->start, facts->end - 1, facts->max_timestamp, description->node_id,
                     description->time_ms);
    repl__epoch_entry none;
    repl__epochs epochs = written_epochs(description->segment, &none);
    for (size_t i = 0; i < epochs.count; i++)
        repl__put_format(out, "%s\"%" PRId32 "\":%" PRId64, i ? "," : "", epochs.entries[i].epoch,
                         epochs.entries[i].start_offset);
    repl__put_format(out, "}}");
}

void repl__manifest_format(const repl__description *description, repl__buffer *out)
{
    const repl__remote_segment *segment = description->segment;
    uint32_t size = segment->facts.length_bytes;
    repl__put_format(out,
                     "{\"version\":\"1\",\"chunkIndex\":{\"type\":\"fixed\","
                     "\"originalChunkSize\":%d,\"originalFileSize\":%" PRIu32
                     ",\"transformedChunkSize\":%d,\"finalTransformedChunkSize\":%" PRIu32
                     "},\"segmentIndexes\":{",
                     CHUNK_BYTES, size, CHUNK_BYTES, size ? (size - 1) % CHUNK_BYTES + 1 : 0);
    for (size_t kind = 0; kind < REPL__TIER_INDEX_KINDS; kind++) {
        const repl__index_range *part = &segment->parts[kind];
        repl__put_format(out, "%s\"%s\":", kind ? "," : "", part_names[kind]);
        if (kind == REPL_TIER_INDEX_ABORTS && !part->length)
            repl__put_format(out, "null");
        else
            repl__put_format(out, "{\"position\":%" PRIu32 ",\"size\":%" PRIu32 "}", part->position,
                             part->length);
    }
    repl__put_format(out, "},\"compression\":false,\"remoteLogSegmentMetadata\":");
    format_segment_metadata(description, out);
    repl__put_format(out, "}");
}

/* Just enough JSON to pick values out of objects. */

/* Takes the text before the first of `stops` that is outside strings and brackets. */
static bool take_until(repl__span *rest, const char *stops, repl__span *taken)
{
    size_t depth = 0;
    bool quoted = false;
    for (size_t at = 0; at < rest->length; at++) {
        char c = rest->data[at];
        if (quoted) {
            at += c == '\\';
            quoted = c != '"';
        } else if (depth == 0 && c && strchr(stops, c)) {
            *taken = repl__span_trim((repl__span){rest->data, at});
            *rest = (repl__span){rest->data + at + 1, rest->length - at - 1};
            return true;
        } else {
            quoted = c == '"';
            depth += c == '{' || c == '[';
            depth -= depth && (c == '}' || c == ']');
        }
    }
    return false;
}

static repl__span members_of(repl__span object)
{
    object = repl__span_trim(object);
    if (object.length < 2 || object.data[0] != '{' || object.data[object.length - 1] != '}')
        return repl__span_of("");
    return (repl__span){object.data + 1, object.length - 1};
}

static bool next_member(repl__span *rest, repl__span *name, repl__span *value)
{
    if (!take_until(rest, ":", name) || name->length < 2 || !take_until(rest, ",}", value))
        return false;
    *name = (repl__span){name->data + 1, name->length - 2};
    return true;
}

/* An absent member is null. */
static repl__span member(repl__span object, const char *wanted)
{
    repl__span name;
    repl__span value;
    for (repl__span rest = members_of(object); next_member(&rest, &name, &value);)
        if (repl__span_is(name, wanted))
            return value;
    return repl__span_of("null");
}

static int64_t number(repl__span text, int64_t least, int64_t most, bool *sound)
{
    int64_t value = 0;
    if (repl__parse_i64(text, &value) && value >= least && value <= most)
        return value;
    *sound = false;
    return least;
}

static int compare_epochs(const void *left, const void *right)
{
    const repl__epoch_entry *a = left;
    const repl__epoch_entry *b = right;
    return (a->epoch > b->epoch) - (a->epoch < b->epoch);
}

static int parse_epoch_map(const repl_allocator *mem, repl__span map, repl__epochs *epochs,
                           bool *sound)
{
    repl__epochs listed = {0};
    repl__span name;
    repl__span value;
    int rc = 0;
    for (repl__span rest = members_of(map); !rc && next_member(&rest, &name, &value);) {
        rc = repl__epochs_reserve(&listed, mem, 1);
        if (!rc)
            listed.entries[listed.count++] = (repl__epoch_entry){
                (int32_t)number(name, -1, INT32_MAX, sound), number(value, 0, INT64_MAX, sound)};
    }
    *sound &= listed.count > 0;
    repl__sort(listed.entries, listed.count, sizeof *listed.entries, compare_epochs);
    for (size_t i = 0; !rc && i < listed.count; i++)
        rc = repl__epochs_assign(epochs, mem, listed.entries[i].epoch,
                                 listed.entries[i].start_offset);
    repl__epochs_release(&listed, mem);
    return rc;
}

static int check_plain(repl__span text, repl_error *err)
{
    repl__span version = member(text, "version");
    if (repl__span_is(version, "null"))
        return repl__fail(err, REPL_ECORRUPT, "the manifest is not JSON with a version");
    if (!repl__span_is(version, "\"1\""))
        return repl__fail(err, REPL_EUNSUPPORTED, "the manifest's version is not 1");
    if (!repl__span_is(member(text, "encryption"), "null"))
        return repl__fail(err, REPL_EUNSUPPORTED, "the segment is encrypted by Aiven's plugin");
    if (repl__span_is(member(text, "compression"), "true"))
        return repl__fail(err, REPL_EUNSUPPORTED, "the segment is compressed by Aiven's plugin");
    if (repl__span_is(member(text, "remoteLogSegmentMetadata"), "null"))
        return repl__fail(err, REPL_EUNSUPPORTED, "the manifest does not say what offsets it has");
    return 0;
}

int repl__manifest_parse(const repl_allocator *mem, repl__span text, repl__remote_segment *segment,
                         repl_error *err)
{
    int rc = check_plain(text, err);
    if (rc)
        return rc;
    bool sound = true;
    repl__index_range parts[REPL__TIER_INDEX_KINDS] = {{0}};
    for (size_t kind = 0; kind < REPL__TIER_INDEX_KINDS; kind++) {
        repl__span part = member(member(text, "segmentIndexes"), part_names[kind]);
        if (kind == REPL_TIER_INDEX_ABORTS && repl__span_is(part, "null"))
            continue;
        parts[kind].position = (uint32_t)number(member(part, "position"), 0, INT32_MAX, &sound);
        parts[kind].length = (uint32_t)number(member(part, "size"), 0, INT32_MAX, &sound);
    }
    repl__span metadata = member(text, "remoteLogSegmentMetadata");
    repl__facts facts = segment->facts;
    number(member(metadata, "startOffset"), facts.start, facts.start, &sound);
    facts.end = number(member(metadata, "endOffset"), facts.start, INT64_MAX - 1, &sound) + 1;
    facts.max_timestamp = number(member(metadata, "maxTimestampMs"), -1, INT64_MAX, &sound);
    facts.length_bytes = (uint32_t)number(member(member(text, "chunkIndex"), "originalFileSize"), 0,
                                          INT32_MAX, &sound);
    facts.has_aborts = parts[REPL_TIER_INDEX_ABORTS].length > 0;

    repl__epochs epochs = {0};
    if (parse_epoch_map(mem, member(metadata, "segmentLeaderEpochs"), &epochs, &sound))
        rc = repl__fail_memory(err);
    else if (!sound)
        rc = repl__fail(err, REPL_ECORRUPT, "the manifest lacks a field, or has one out of range");
    if (rc) {
        repl__epochs_release(&epochs, mem);
        return rc;
    }
    facts.first_epoch = repl__epochs_at(&epochs, facts.start);
    facts.last_epoch = repl__epochs_at(&epochs, facts.end - 1);
    segment->facts = facts;
    install(mem, segment, &epochs, parts);
    return 0;
}
