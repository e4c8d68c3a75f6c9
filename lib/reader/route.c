/* Which server each partition is read from, and what becomes of it after an error. */
#include "reader/state.h"

#include "base/kafka_errors.h"

typedef repl__read_partition part;

void repl__reader_free_server(repl__read_server *server)
{
    repl_engine *engine = server->reader->engine;
    repl__client_free(server->client);
    repl_fetch_handler_free(server->handler);
    repl__timer_stop(engine, &server->delay);
    repl__arena_release(&server->buffers);
    repl__unlink(&server->link);
    repl__free(&engine->env.mem, server);
}

/* Its partitions may have a new leader long before the request times out. */
static void doubt_silent_server(void *owner)
{
    const repl__read_server *server = owner;
    if (!repl__list_empty(&server->partitions))
        repl__metadata_client_refresh(server->reader->metadata_client);
}

static int find_server(repl_reader *reader, int32_t id, const repl__address *address,
                       repl__read_server **out, repl_error *err)
{
    REPL__LIST_EACH (link, &reader->servers) {
        *out = REPL__OWNER(link, repl__read_server, link);
        if ((*out)->id == id)
            return 0;
    }
    repl__read_server *server = repl__calloc(&reader->engine->env.mem, 1, sizeof *server);
    if (!server)
        return repl__fail_memory(err);
    server->reader = reader;
    server->id = id;
    server->trouble.size = sizeof server->trouble;
    repl__list_init(&server->partitions);
    repl__list_append(&reader->servers, &server->link);
    repl__reader_init_fetch(server);
    repl__reader_init_lookups(server);
    int rc = repl__client_new(reader->engine, address, &server->client, err);
    if (rc || (rc = repl_fetch_handler_new(reader->engine, &server->handler, err))) {
        repl__reader_free_server(server);
        return rc;
    }
    int64_t wait_ms = repl__setting(reader->engine, REPL__READER_WAIT_MS);
    repl__client_watch_silence(server->client, wait_ms + REPL__SILENCE_MS, doubt_silent_server,
                               server);
    *out = server;
    return 0;
}

void repl__reader_drop_buffer(part *partition)
{
    repl__unlink(&partition->ready);
    if (partition->reader->delivering == partition)
        partition->reader->delivering = NULL;
    if (partition->server && partition->buffer.data)
        partition->server->buffered_count--;
    partition->buffer = (repl__bytes){0};
}

void repl__reader_detach(part *partition)
{
    repl__read_server *server = partition->server;
    repl__reader_drop_buffer(partition);
    repl__timer_stop(partition->reader->engine, &partition->retry);
    repl__offset_question_withdraw(&partition->question);
    repl__unlink(&partition->on_server);
    partition->server = NULL;
    if (!server)
        return;
    (void)repl_fetch_handler_remove(server->handler, partition->topic, partition->index, NULL);
    repl__reader_poke(server);
}

void repl__reader_retry_later(part *partition)
{
    repl_engine *engine = partition->reader->engine;
    partition->preferred_id = -1;
    repl__reader_detach(partition);
    repl__timer_start(engine, &partition->retry, repl__setting(engine, REPL__RETRY_BACKOFF_MS));
}

void repl__reader_want(part *partition)
{
    repl_engine *engine = partition->reader->engine;
    repl_fetch_handler_want want = {
        .size = sizeof want,
        .partition = partition->index,
        .topic = partition->topic,
        .user = partition,
        .topic_id = partition->topic_id,
        .fetch_offset = partition->position,
        .log_start_offset = -1,
        .current_leader_epoch = partition->leader_epoch,
        .last_fetched_epoch = -1,
        .max_bytes = (int32_t)repl__setting(engine, REPL__READER_PARTITION_BYTES)};
    if (repl_fetch_handler_set(partition->server->handler, &want, &partition->trouble))
        repl__reader_retry_later(partition);
    else
        repl__reader_poke(partition->server);
}

void repl__reader_restart(part *partition)
{
    repl_reader *reader = partition->reader;
    repl__reader_detach(partition);
    if (partition->failed && !partition->paused) {
        repl__list_append(&reader->ready, &partition->ready);
        repl__reader_notify(reader);
    }
    bool fetching = partition->phase == REPL__READ_FETCHING;
    if (partition->failed || (partition->paused && fetching))
        return;
    if (!fetching ||
        !repl__metadata_client_broker(reader->metadata_client, partition->preferred_id))
        partition->preferred_id = -1;
    int32_t id = partition->preferred_id >= 0 ? partition->preferred_id : partition->leader_id;
    const repl__address *address =
        id < 0 ? NULL : repl__metadata_client_broker(reader->metadata_client, id);
    repl__read_server *server = NULL;
    if (!address) {
        repl__metadata_client_refresh(reader->metadata_client);
        return;
    }
    if (find_server(reader, id, address, &server, &partition->trouble)) {
        repl__reader_retry_later(partition);
        return;
    }
    partition->server = server;
    repl__list_append(&server->partitions, &partition->on_server);
    if (fetching)
        repl__reader_want(partition);
    else
        repl__reader_look_up(partition);
}

void repl__reader_fail(part *partition)
{
    partition->failed = true;
    repl__reader_restart(partition);
}

void repl__reader_reset_or_fail(part *partition)
{
    repl_reader *reader = partition->reader;
    if (!(reader->flags & (REPL_READER_RESET_EARLIEST | REPL_READER_RESET_LATEST))) {
        repl__reader_fail(partition);
        return;
    }
    bool earliest = reader->flags & REPL_READER_RESET_EARLIEST;
    repl__say(reader->engine, REPL_LEVEL_WARNING, "%s-%d: %s; going to its %s", partition->topic,
              partition->index, partition->trouble.message, earliest ? "start" : "end");
    partition->phase = REPL__READ_RESETTING;
    partition->position = earliest ? REPL_READER_EARLIEST : REPL_READER_LATEST;
    partition->position_epoch = -1;
    /* A deposed leader may name a start that its tier has passed, and would do so without end. */
    if (partition->was_reset)
        repl__reader_retry_later(partition);
    else
        repl__reader_restart(partition);
    partition->was_reset = true;
}

static bool is_lasting(int kafka_code)
{
    return kafka_code == KAFKA_CORRUPT_MESSAGE || kafka_code == KAFKA_INVALID_TOPIC_EXCEPTION ||
           kafka_code == KAFKA_TOPIC_AUTHORIZATION_FAILED ||
           kafka_code == KAFKA_UNSUPPORTED_COMPRESSION_TYPE;
}

void repl__reader_refused(part *partition, int kafka_code, const repl__api *api)
{
    (void)repl__refusal(api, kafka_code, &partition->trouble);
    if (is_lasting(kafka_code)) {
        repl__reader_fail(partition);
        return;
    }
    repl__metadata_client_refresh(partition->reader->metadata_client);
    repl__reader_retry_later(partition);
}

static void learn_leader(part *partition, const repl__metadata_topic *topic,
                         const repl__metadata_partition *told)
{
    bool same_id = repl__uuid_equal(&partition->topic_id, &topic->id);
    bool recreated =
        !same_id && !repl__uuid_is_zero(&partition->topic_id) && !repl__uuid_is_zero(&topic->id);
    /* A deposed leader may still name itself, and would take the position for out of range. */
    bool outdated = told->leader_epoch >= 0 && (told->leader_epoch < partition->highest_epoch ||
                                                told->leader_epoch < partition->position_epoch);
    if (same_id && (outdated || (told->leader_epoch == partition->leader_epoch &&
                                 told->leader_id == partition->leader_id)))
        return;
    if (partition->phase == REPL__READ_FETCHING && partition->position_epoch >= 0 &&
        told->leader_epoch > partition->leader_epoch)
        partition->phase = REPL__READ_VALIDATING;
    if (!same_id || told->leader_epoch >= 0)
        partition->highest_epoch = told->leader_epoch;
    partition->topic_id = topic->id;
    partition->leader_id = told->leader_id;
    partition->leader_epoch = told->leader_epoch;
    partition->preferred_id = -1;
    if (recreated && partition->phase != REPL__READ_RESETTING && !partition->failed) {
        repl__error_set(&partition->trouble, REPL_ERANGE,
                        "the topic was deleted and created again");
        repl__reader_reset_or_fail(partition);
    } else {
        repl__reader_restart(partition);
    }
}

static void learn_topic(repl_reader *reader, const repl__metadata_topic *topic)
{
    for (size_t i = 0; i < topic->partitions.count && !topic->error; i++) {
        part *partition = repl__reader_find(reader, topic->name, topic->partitions.items[i].index);
        if (partition)
            learn_leader(partition, topic, &topic->partitions.items[i]);
    }
    if (!is_lasting(topic->error))
        return;
    REPL__LIST_EACH (link, &reader->partitions) {
        part *partition = REPL__OWNER(link, part, link);
        if (!partition->failed && repl__span_is(topic->name, partition->topic))
            repl__reader_refused(partition, topic->error, &repl__metadata_api);
    }
}

static void review_servers(repl_reader *reader)
{
    REPL__LIST_EACH (link, &reader->servers) {
        repl__read_server *server = REPL__OWNER(link, repl__read_server, link);
        const repl__address *address =
            repl__metadata_client_broker(reader->metadata_client, server->id);
        if (repl__list_empty(&server->partitions) && !repl__call_pending(&server->fetch) &&
            reader->lender != server)
            repl__reader_free_server(server);
        else if (address)
            repl__client_move(server->client, address);
    }
}

/* A follower that has stopped copying answers without an error, so only the leader can tell. */
static void expire_preference(part *partition)
{
    const repl_reader *reader = partition->reader;
    if (partition->preferred_id < 0 ||
        (repl__now_ms(reader->engine) < partition->preferred_until_ms &&
         repl__metadata_client_broker(reader->metadata_client, partition->preferred_id)))
        return;
    partition->preferred_id = -1;
    repl__reader_restart(partition);
}

static void found(void *owner, const repl__metadata_response *response)
{
    repl_reader *reader = owner;
    reader->metadata_trouble.code = 0;
    for (size_t i = 0; i < response->topics.count; i++)
        learn_topic(reader, &response->topics.items[i]);
    REPL__LIST_EACH (link, &reader->partitions) {
        part *partition = REPL__OWNER(link, part, link);
        expire_preference(partition);
        if (partition->server || partition->failed || partition->retry.armed)
            continue;
        repl__reader_restart(partition);
        if (partition->leader_id < 0)
            repl__error_set(&partition->trouble, REPL_ENOTFOUND,
                            "the partition does not exist, or has no leader");
    }
    review_servers(reader);
}

static void not_found(void *owner, const repl_error *cause)
{
    repl_reader *reader = owner;
    repl__error_copy(&reader->metadata_trouble, cause);
}

const repl__metadata_client_hooks repl__reader_metadata_hooks = {found, not_found};
