/* Both sides of a fetch session, with a long poll that a new batch ends. */
#include "client.h"

enum {
    FIRST = 90
};

static const repl_uuid topic_id = {"a topic's own id"};

typedef struct storage {
    const uint8_t *batch;
    size_t length;
} storage;

static void read_partition(void *user, const repl_fetch_query *query, repl_fetch_answer *answer)
{
    const storage *held = query->partition_user;
    EXPECT(user == held && query->offset == FIRST && query->leader_epoch == 2);
    answer->log_start_offset = FIRST;
    answer->log_end_offset = FIRST + (held->length ? BATCH_RECORDS : 0);
    answer->high_watermark = answer->last_stable_offset = answer->log_end_offset;
    answer->records = held->batch;
    answer->records_length = held->length;
}

static void ask(repl_fetch_handler *handler, repl_fetch_channel *channel, repl_output *output,
                int32_t max_wait_ms)
{
    uint8_t frame[512];
    size_t length;
    repl_fetch_handler_round round = {.size = sizeof round,
                                      .version = repl_fetch_handler_max_version(handler),
                                      .max_wait_ms = max_wait_ms,
                                      .min_bytes = 1,
                                      .max_bytes = 4096};
    OK(repl_fetch_handler_request(handler, &round, output, &err));
    OK(repl_output_copy(output, frame, sizeof frame, &length, &err));
    OK(repl_fetch_channel_serve(channel, frame, length, 0, &err));
}

static void take(repl_fetch_handler *handler, repl_output *output, int64_t end_offset)
{
    uint8_t frame[512];
    size_t length;
    repl_fetch_handler_result result = {.size = sizeof result};
    OK(repl_output_copy(output, frame, sizeof frame, &length, &err));
    OK(repl_fetch_handler_response(handler, frame, length, &err));
    OK(repl_fetch_handler_next(handler, &result, &err));
    EXPECT(result.partition == 4 && result.kafka_code == 0 && result.high_watermark == end_offset);
    EXPECT(expect_batches(result.records, result.records_length, FIRST) == end_offset);
    EXPECT(repl_fetch_handler_next(handler, &result, &err) == REPL_EEND);
}

void fetch_session(void)
{
    storage held = {0};
    repl_fetch_storage hooks = {.size = sizeof hooks, .user = &held, .read = read_partition};
    repl_fetch_handler_want want = {.size = sizeof want,
                                    .topic = "t",
                                    .topic_id = topic_id,
                                    .partition = 4,
                                    .fetch_offset = FIRST,
                                    .log_start_offset = -1,
                                    .current_leader_epoch = 2,
                                    .last_fetched_epoch = -1,
                                    .max_bytes = 4096};
    repl_output *output;
    repl_fetch_cache *cache;
    repl_fetch_partition *partition;
    repl_fetch_channel *channel;
    repl_fetch_handler *handler;
    repl_builder *builder;
    OK(repl_output_new(engine, &output, &err));
    OK(repl_fetch_cache_new(engine, &hooks, &cache, &err));
    OK(repl_fetch_partition_new(cache, "t", 4, &topic_id, &held, &partition, &err));
    OK(repl_fetch_channel_new(cache, output, 0, NULL, &channel, &err));
    OK(repl_fetch_handler_new(engine, &handler, &err));
    OK(repl_fetch_handler_set(handler, &want, &err));
    ask(handler, channel, output, 0);
    take(handler, output, FIRST);

    ask(handler, channel, output, INT32_MAX);
    EXPECT(repl_fetch_channel_status(channel, &err) == REPL_EAGAIN);
    OK(repl_builder_new(engine, REPL_CODEC_NONE, &builder, &err));
    OK(repl_builder_set_offset(builder, FIRST, 2, &err));
    build_batch(builder, FIRST, &held.batch, &held.length);
    OK(repl_fetch_partition_changed(partition, 0, &err));
    repl_event event = {.size = sizeof event};
    OK(repl_engine_next_event(engine, &event));
    EXPECT(event.kind == REPL_EVENT_FETCH_ANSWERED && event.subject == channel);
    take(handler, output, FIRST + BATCH_RECORDS);

    repl_fetch_cache_stats stats = {.size = sizeof stats};
    OK(repl_fetch_cache_get_stats(cache, &stats, &err));
    EXPECT(stats.sessions == 1 && stats.full_requests == 1 && stats.incremental_requests == 1);
    repl_builder_free(builder);
    repl_fetch_handler_free(handler);
    repl_fetch_cache_free(cache);
    repl_output_free(output);
}
