/* A data directory with a log of producers, epochs and transactions, and a compacted one. */
#include <string.h>

#include "client.h"

#define CLUSTER_ID "bGlicmVwbC1maXh0dXJlcw"

/* The offsets of "events". A marker follows each of its two transactions. */
enum {
    START = 3,
    SECOND_EPOCH = 18,
    CURSOR = 20,
    ABORTED = 36,
    COMMITTED = 40,
    END = 44
};
enum {
    IDEMPOTENT_PRODUCER = 5,
    TRANSACTIONAL_PRODUCER = 7
};
enum {
    TABLE_END = 60
};

static const repl_uuid events_id = {"events' own id!!"};

static void write_events(repl_log *log, repl_builder *builder)
{
    OK(repl_builder_set_producer(builder, IDEMPOTENT_PRODUCER, 0, 0, 0, &err));
    OK(repl_log_set_epoch(log, 1, &err));
    append_batches(log, builder, SECOND_EPOCH / BATCH_RECORDS);
    OK(repl_log_set_epoch(log, 4, &err));
    OK(repl_log_set(log, "compression.type", "lz4", &err));
    append_batches(log, builder, (ABORTED - SECOND_EPOCH) / BATCH_RECORDS);
    OK(repl_builder_set_producer(builder, TRANSACTIONAL_PRODUCER, 0, 0, REPL_BATCH_TRANSACTIONAL,
                                 &err));
    append_batches(log, builder, 1);
    OK(repl_log_append_marker(log, TRANSACTIONAL_PRODUCER, 0, 0, 0, NULL, &err));
    append_batches(log, builder, 1);
    OK(repl_log_append_marker(log, TRANSACTIONAL_PRODUCER, 0, 0, REPL_MARKER_COMMIT, NULL, &err));
    OK(repl_log_delete_before(log, START, &err));
    OK(repl_log_set_cursor(log, "sent", CURSOR, &err));
}

void write_store(void)
{
    repl_store_options options = {.size = sizeof options, .flags = REPL_STORE_CREATE};
    repl_store *store;
    repl_log *log;
    repl_builder *builder;
    OK(repl_store_open(engine, "data", &options, &store, &err));
    OK(repl_store_format(store, CLUSTER_ID, &err));
    OK(repl_builder_new(engine, REPL_CODEC_GZIP, &builder, &err));

    OK(repl_store_add(store, "table", 2, NULL, &log, &err));
    OK(repl_log_set(log, "cleanup.policy", "compact", &err));
    append_batches(log, builder, TABLE_END / BATCH_RECORDS);
    OK(repl_log_maintain(log, &err));

    OK(repl_store_add(store, "events", 0, &events_id, &log, &err));
    write_events(log, builder);
    repl_builder_free(builder);
    OK(repl_store_close(store, &err));
}

/* A retry of the last stored batch is known as one only if the producer's state was read. */
static void expect_duplicate(repl_log *log)
{
    const int32_t last = ABORTED - BATCH_RECORDS;
    repl_builder *builder;
    const uint8_t *data;
    size_t length;
    repl_append_info info = {.size = sizeof info};
    OK(repl_builder_new(engine, REPL_CODEC_NONE, &builder, &err));
    OK(repl_builder_set_producer(builder, IDEMPOTENT_PRODUCER, 0, last, 0, &err));
    build_batch(builder, last, &data, &length);
    OK(repl_log_append(log, data, length, &info, &err));
    EXPECT(info.flags == REPL_APPEND_DUPLICATE && info.first_offset == last);
    repl_builder_free(builder);
}

static void read_events(repl_log *log)
{
    repl_log_info info = {.size = sizeof info};
    OK(repl_log_describe(log, &info, &err));
    EXPECT(info.start_offset == START && info.durable_offset == END && info.end_offset == END);
    EXPECT(info.leader_epoch == 4 && info.segment_count > 1);

    repl_record record = {.size = sizeof record};
    int64_t offset = START;
    for (int64_t next = START; next < END - 1; next = next + 1 == ABORTED ? COMMITTED : next + 1) {
        OK(repl_log_read_record(log, &offset, REPL_READ_COMMITTED, &record, &err));
        expect_record(&record, next);
    }
    EXPECT(repl_log_read_record(log, &offset, REPL_READ_COMMITTED, &record, &err) == REPL_EEND);

    int32_t epoch;
    OK(repl_log_find_epoch(log, 3, &epoch, &offset, &err));
    EXPECT(epoch == 1 && offset == SECOND_EPOCH);
    OK(repl_log_find_time(log, FIRST_TIME_MS + 25, REPL_READ_APPENDED, &offset, NULL, &err));
    EXPECT(offset == 25);
    OK(repl_log_get_cursor(log, "sent", &offset, &err));
    EXPECT(offset == CURSOR);
    expect_duplicate(log);
}

/* Compaction has removed the oldest records, and kept the newest of each of the four keys. */
static void read_table(repl_log *log)
{
    repl_record record = {.size = sizeof record};
    int64_t offset = 0;
    int newest = 0;
    while (!repl_log_read_record(log, &offset, REPL_READ_APPENDED, &record, &err)) {
        expect_record(&record, record.offset);
        EXPECT(record.offset >= 4);
        newest += record.offset >= TABLE_END - 4;
    }
    EXPECT(offset == TABLE_END && newest == 4);
}

static int keep_progress(void *user, const repl_store *store, const repl_progress *progress)
{
    repl_recovery_worker worker = {.size = sizeof worker};
    EXPECT(repl_store_worker_at(store, progress->worker_count, &worker, NULL) == REPL_EEND);
    *(repl_progress *)user = *progress;
    return 0;
}

void read_store(void)
{
    repl_identity identity = {.size = sizeof identity};
    OK(repl_identity_read(engine, "data", &identity, &err));
    EXPECT(identity.flags == REPL_IDENTITY_FORMATTED && !strcmp(identity.cluster_id, CLUSTER_ID));

    repl_verify_summary summary = {.size = sizeof summary};
    OK(repl_verify(engine, "data", NULL, &summary, &err));
    EXPECT(summary.partitions == 2 && summary.damaged == 0 && summary.unreadable == 0);

    repl_progress last = {0};
    repl_store_options options = {.size = sizeof options, .progress = keep_progress, .user = &last};
    repl_store *store;
    OK(repl_store_open(engine, "data", &options, &store, &err));
    EXPECT(last.phase == REPL_PHASE_DONE && last.logs_total == 2 && last.logs_offline == 0);
    /* Even with no clean marker, the resume records vouch for every byte. */
    EXPECT(last.bytes_total == 0);

    repl_store_partition first = {.size = sizeof first};
    OK(repl_store_partition_at(store, 0, &first, &err));
    EXPECT(!memcmp(&first.topic_id, &events_id, sizeof events_id) && first.cut_bytes == 0);
    read_events(first.log);
    repl_log *table;
    OK(repl_store_get(store, "table", 2, &table, &err));
    read_table(table);
    OK(repl_store_close(store, &err));
}
