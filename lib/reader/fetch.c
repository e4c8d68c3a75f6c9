/* One server's fetches. */
#include "reader/state.h"

#include "base/kafka_errors.h"

typedef repl__read_partition part;

static repl_fetch_handler_stats metrics_of(const repl__read_server *server)
{
    repl_fetch_handler_stats stats = {.size = sizeof stats};
    (void)repl_fetch_handler_get_stats(server->handler, &stats, NULL);
    return stats;
}

/* With no partition left, one last request ends the session. */
static bool fetch_is_due(const repl__read_server *server)
{
    if (server->buffered_count || server->delay.armed || server->reader->lender == server)
        return false;
    return repl__fetch_handler_count(server->handler) ||
           (metrics_of(server).session_id && !server->trouble.code);
}

void repl__reader_poke(repl__read_server *server)
{
    if (!fetch_is_due(server))
        return;
    repl_engine *engine = server->reader->engine;
    server->fetch.timeout_ms = repl__setting(engine, REPL__READER_WAIT_MS) +
                               repl__setting(engine, REPL__REQUEST_TIMEOUT_MS);
    repl__client_submit(server->client, &server->fetch);
}

static int write_fetch(repl__call *call, repl_output *out, repl_error *err)
{
    repl__read_server *server = REPL__OWNER(call, repl__read_server, fetch);
    repl_engine *engine = server->reader->engine;
    if (!fetch_is_due(server))
        return REPL_EEND;
    call->version =
        (int16_t)REPL__MIN(call->version, repl_fetch_handler_max_version(server->handler));
    repl_fetch_handler_round round = {
        .size = sizeof round,
        .version = call->version,
        .max_wait_ms = (int32_t)repl__setting(engine, REPL__READER_WAIT_MS),
        .min_bytes = (int32_t)repl__setting(engine, REPL__READER_MIN_BYTES),
        .max_bytes = (int32_t)repl__setting(engine, REPL__READER_FETCH_BYTES),
        .rack = repl__setting_text(engine, REPL__CLIENT_RACK)};
    if (server->reader->flags & REPL_READER_COMMITTED)
        round.flags |= REPL_FETCH_HANDLER_COMMITTED;
    if (!repl__fetch_handler_count(server->handler))
        round.flags |= REPL_FETCH_HANDLER_CLOSE;
    return repl__fetch_handler_write(server->handler, &round, out, err);
}

static void keep_records(part *partition, const repl_fetch_handler_result *result)
{
    repl__read_server *server = partition->server;
    uint8_t *copy = repl__arena_alloc(&server->buffers, result->records_length, 1);
    if (!copy || !REPL__ARRAY_ALLOC(&server->buffers, partition->aborted, result->aborted_count)) {
        (void)repl__fail_memory(&partition->trouble);
        repl__reader_retry_later(partition);
        return;
    }
    memcpy(copy, result->records, result->records_length);
    if (result->aborted_count)
        memcpy(partition->aborted.items, result->aborted,
               result->aborted_count * sizeof *result->aborted);
    partition->buffer = (repl__bytes){copy, result->records_length};
    server->buffered_count++;
    repl__list_append(&partition->reader->ready, &partition->ready);
}

static void note_offsets(part *partition, const repl_fetch_handler_result *result)
{
    bool committed =
        partition->reader->flags & REPL_READER_COMMITTED && result->last_stable_offset >= 0;
    if (result->high_watermark >= 0)
        partition->end_offset = committed ? result->last_stable_offset : result->high_watermark;
    if (result->log_start_offset >= 0)
        partition->start_offset = result->log_start_offset;
    repl__reader_notify(partition->reader);
}

static void take_result(part *partition, const repl_fetch_handler_result *result)
{
    if (!result->kafka_code)
        note_offsets(partition, result);
    if (result->flags & REPL_FETCH_HANDLER_STALE)
        return;
    if (result->kafka_code == KAFKA_OFFSET_OUT_OF_RANGE && partition->preferred_id < 0) {
        repl__error_set_at(&partition->trouble, REPL_ERANGE, NULL, -1, partition->position,
                           "it is outside the partition");
        repl__reader_reset_or_fail(partition);
        return;
    }
    if (result->kafka_code) {
        repl__reader_refused(partition, result->kafka_code, &repl__fetch_api);
        return;
    }
    partition->trouble.code = 0;
    partition->was_reset = false;
    if (result->records_length) {
        keep_records(partition, result);
    } else if (result->preferred_replica >= 0 &&
               result->preferred_replica != partition->server->id) {
        if (repl__metadata_client_broker(partition->reader->metadata_client,
                                         result->preferred_replica)) {
            repl_engine *engine = partition->reader->engine;
            partition->preferred_id = result->preferred_replica;
            partition->preferred_until_ms =
                repl__now_ms(engine) + repl__setting(engine, REPL__METADATA_MAX_AGE_MS);
            repl__reader_restart(partition);
        } else {
            repl__reader_refused(partition, KAFKA_REPLICA_NOT_AVAILABLE, &repl__fetch_api);
        }
    }
}

static void round_failed(repl__read_server *server)
{
    repl_engine *engine = server->reader->engine;
    repl__retry_later(engine, &server->retry, REPL__RETRY_REQUEST, 1, &server->delay);
    repl__metadata_client_refresh(server->reader->metadata_client);
    REPL__LIST_EACH (link, &server->partitions) {
        part *partition = REPL__OWNER(link, part, on_server);
        if (partition->preferred_id >= 0)
            repl__reader_retry_later(partition);
    }
}

static void fetched(repl__call *call, const void *response, const repl_error *failure)
{
    repl__read_server *server = REPL__OWNER(call, repl__read_server, fetch);
    if (failure) {
        (void)repl_fetch_handler_abandon(server->handler, NULL);
        repl__error_copy(&server->trouble, failure);
    }
    if (failure || repl__fetch_handler_accept(server->handler, response, &server->trouble)) {
        round_failed(server);
        return;
    }
    server->trouble.code = 0;
    server->retry = (repl__retry){0};
    int32_t throttle_ms = metrics_of(server).throttle_ms;
    if (throttle_ms > 0)
        repl__timer_start(server->reader->engine, &server->delay, throttle_ms);
    repl__arena_reset(&server->buffers);
    repl_fetch_handler_result result = {.size = sizeof result};
    while (!repl_fetch_handler_next(server->handler, &result, NULL))
        take_result(result.user, &result);
    repl__reader_poke(server);
}

static void delay_ended(repl__timer *timer)
{
    repl__reader_poke(REPL__OWNER(timer, repl__read_server, delay));
}

void repl__reader_init_fetch(repl__read_server *server)
{
    server->fetch = (repl__call){.api = &repl__fetch_api, .write = write_fetch, .done = fetched};
    server->delay.fire = delay_ended;
    server->buffers = repl__arena_on(&server->reader->engine->env.mem);
    server->buffers.limit_bytes = INT32_MAX; /* The connection has bounded the response. */
}
