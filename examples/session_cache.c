/* Serves Kafka's incremental Fetch from the host's own storage, with no log and no node. A session
 * handler in the same program plays the client; a real host would move the frames over a socket. */
#include <librepl/repl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define PARTITIONS 1000
#define TOPIC "sensors"

/* This host keeps only each partition's latest batch. */
typedef struct shelf {
    repl_fetch_partition *served;
    int64_t end_offset;
    uint8_t batch[128];
    size_t batch_bytes;
} shelf;

static repl_error err = {.size = sizeof err};
static shelf shelves[PARTITIONS];
static repl_fetch_cache *cache;
static repl_fetch_channel *channel;
static repl_fetch_handler *client;
static repl_output *pipe_bytes;

static void check(int rc)
{
    if (rc) {
        fprintf(stderr, "session_cache: %s\n", err.message);
        exit(1);
    }
}

static void read_shelf(void *user, const repl_fetch_query *query, repl_fetch_answer *answer)
{
    (void)user;
    const shelf *s = query->partition_user;
    answer->log_start_offset = s->batch_bytes ? s->end_offset - 1 : s->end_offset;
    answer->last_stable_offset = answer->high_watermark = answer->log_end_offset = s->end_offset;
    if (query->offset < answer->log_start_offset || query->offset > s->end_offset) {
        answer->kafka_code = 1; /* OFFSET_OUT_OF_RANGE */
    } else if (query->offset < s->end_offset) {
        answer->records = s->batch;
        answer->records_length = s->batch_bytes;
    }
}

static void store(repl_builder *builder, shelf *s, const char *text)
{
    repl_record record = {
        .size = sizeof record, .value = (const uint8_t *)text, .value_length = strlen(text)};
    const uint8_t *batch;
    check(repl_builder_set_offset(builder, s->end_offset++, -1, &err));
    check(repl_builder_add(builder, &record, &err));
    check(repl_builder_finish(builder, &batch, &s->batch_bytes, &err));
    memcpy(s->batch, batch, s->batch_bytes);
    check(repl_fetch_partition_changed(s->served, 0, &err));
}

static void want(int32_t partition, int64_t offset)
{
    repl_fetch_handler_want wanted = {.size = sizeof wanted,
                                      .topic = TOPIC,
                                      .partition = partition,
                                      .fetch_offset = offset,
                                      .log_start_offset = -1,
                                      .current_leader_epoch = -1,
                                      .last_fetched_epoch = -1,
                                      .max_bytes = 1 << 20};
    check(repl_fetch_handler_set(client, &wanted, &err));
}

static void fetch(const char *label)
{
    static uint8_t frame[1 << 16];
    size_t request_bytes;
    size_t response_bytes;
    repl_fetch_cache_stats before = {.size = sizeof before};
    repl_fetch_cache_stats after = {.size = sizeof after};
    check(repl_fetch_cache_get_stats(cache, &before, &err));

    /* With a max_wait_ms, the response might come later, with REPL_EVENT_FETCH_ANSWERED. */
    repl_fetch_handler_round round = {.size = sizeof round, .version = 12, .max_bytes = 1 << 15};
    check(repl_fetch_handler_request(client, &round, pipe_bytes, &err));
    check(repl_output_copy(pipe_bytes, frame, sizeof frame, &request_bytes, &err));
    check(repl_fetch_channel_serve(channel, frame, request_bytes, 0, &err));
    check(repl_output_copy(pipe_bytes, frame, sizeof frame, &response_bytes, &err));
    check(repl_fetch_handler_response(client, frame, response_bytes, &err));

    check(repl_fetch_cache_get_stats(cache, &after, &err));
    printf("%-12s request %5zu bytes, response %5zu bytes, %4llu partitions read\n", label,
           request_bytes, response_bytes,
           (unsigned long long)(after.partitions_visited - before.partitions_visited));
    repl_fetch_handler_result result = {.size = sizeof result};
    for (int rc; (rc = repl_fetch_handler_next(client, &result, &err)) != REPL_EEND;) {
        check(rc);
        repl_batch_info batch = {.size = sizeof batch};
        if (!result.records_length)
            continue;
        check(repl_batch_parse(result.records, result.records_length, &batch, &err));
        printf("  %s-%d has offset %lld\n", result.topic, result.partition,
               (long long)batch.base_offset);
        want(result.partition, batch.last_offset + 1);
    }
}

int main(void)
{
    repl_engine *engine;
    repl_builder *builder;
    repl_fetch_storage storage = {.size = sizeof storage, .read = read_shelf};
    check(repl_engine_new(NULL, &engine, &err));
    check(repl_builder_new(engine, REPL_CODEC_NONE, &builder, &err));
    check(repl_output_new(engine, &pipe_bytes, &err));
    check(repl_fetch_cache_new(engine, &storage, &cache, &err));
    check(repl_fetch_channel_new(cache, pipe_bytes, 0, NULL, &channel, &err));
    check(repl_fetch_handler_new(engine, &client, &err));
    for (int32_t i = 0; i < PARTITIONS; i++) {
        check(
            repl_fetch_partition_new(cache, TOPIC, i, NULL, &shelves[i], &shelves[i].served, &err));
        want(i, 0);
    }

    fetch("full");
    fetch("idle");
    store(builder, &shelves[7], "21.5 C");
    store(builder, &shelves[901], "19.0 C");
    fetch("two changed");
    fetch("caught up");
    fetch("idle");

    repl_fetch_handler_free(client);
    repl_fetch_cache_free(cache);
    repl_output_free(pipe_bytes);
    repl_builder_free(builder);
    repl_engine_free(engine);
    return 0;
}
