/* One connection's requests: finding the session, and the long poll. */
#include "base/kafka_errors.h"
#include "fetch/cache_state.h"

#define REPLICA_TAG_SINCE 15
#define EPOCH_OPEN 0
#define EPOCH_CLOSE (-1)
/* In a session, news of a commit waits this long for records to go with. Under load each batch
 * would otherwise cost two rounds. */
#define COMMIT_LINGER_MS 2

/* A reply with no partitions. */
static int send_empty(repl_fetch_channel *channel, int16_t kafka_code, int32_t session_id,
                      int32_t throttle_ms, repl_error *err)
{
    repl__fetch_response response = {
        .throttle_ms = throttle_ms, .error = kafka_code, .session_id = session_id};
    channel->cache->stats.session_errors += kafka_code != KAFKA_NONE;
    return repl__response_write(&repl__fetch_api, channel->version, channel->correlation_id,
                                &response, channel->output, err);
}

static void stop_waiting(repl_fetch_channel *channel)
{
    repl_fetch_cache *cache = channel->cache;
    if (!channel->waiting)
        return;
    channel->waiting = false;
    cache->stats.waiting_requests--;
    if (channel->full)
        cache->waiting_full_partitions -= channel->session->count;
    repl__timer_stop(cache->engine, &channel->deadline);
    repl__task_cancel(&channel->recheck);
}

static void end_request(repl_fetch_channel *channel)
{
    repl__cache_session *session = channel->session;
    if (!session)
        return;
    stop_waiting(channel);
    channel->session = NULL;
    session->channel = NULL;
    if (!session->id)
        repl__cache_session_free(session);
}

static void announce(repl_fetch_channel *channel, int rc)
{
    repl_engine *engine = channel->cache->engine;
    channel->failure.code = rc;
    if (channel->on_answer)
        repl__task_post(engine, channel->on_answer);
    else
        repl__event_raise(engine, &channel->answered, REPL_EVENT_FETCH_ANSWERED, channel);
}

void repl__cache_session_interrupt(repl__cache_session *session, int16_t kafka_code)
{
    repl_fetch_channel *channel = session->channel;
    if (!channel)
        return;
    end_request(channel);
    announce(channel, send_empty(channel, kafka_code, 0, 0, &channel->failure));
}

static int send_round(repl__fetch_round *round, repl_error *err)
{
    repl_fetch_channel *channel = round->channel;
    repl__cache_session *session = channel->session;
    stop_waiting(channel);
    if (channel->wants_session)
        repl__cache_session_admit(session);
    int rc = repl__fetch_round_send(round, err);
    bool id_is_unknown_to_client = rc && channel->full && session->id;
    end_request(channel);
    if (id_is_unknown_to_client)
        repl__cache_session_free(session);
    return rc;
}

static void finish_waiting(repl_fetch_channel *channel)
{
    repl__fetch_round round;
    int rc = repl__fetch_round_read(&round, channel, false, &channel->failure);
    if (!rc)
        rc = send_round(&round, &channel->failure);
    end_request(channel);
    announce(channel, rc);
}

static bool awaits_only_pending(const repl__fetch_tally *tally)
{
    return tally->pending_count && !tally->available_bytes;
}

static bool has_enough(const repl_fetch_channel *channel)
{
    const repl__fetch_tally *tally = &channel->tally;
    return tally->urgent || (tally->has_commit && channel->full) ||
           (tally->available_bytes >= channel->min_bytes && !awaits_only_pending(tally));
}

void repl__fetch_channel_shorten_wait(repl_fetch_channel *channel, int64_t most_ms)
{
    repl_engine *engine = channel->cache->engine;
    if (channel->waiting && channel->deadline.due_ms - repl__now_ms(engine) > most_ms)
        repl__timer_start(engine, &channel->deadline, most_ms);
}

static void hasten_commit(repl_fetch_channel *channel)
{
    if (channel->tally.has_commit)
        repl__fetch_channel_shorten_wait(channel, COMMIT_LINGER_MS);
}

static void on_deadline(repl__timer *timer)
{
    finish_waiting(REPL__OWNER(timer, repl_fetch_channel, deadline));
}

static void on_recheck(repl__task *task)
{
    repl_fetch_channel *channel = REPL__OWNER(task, repl_fetch_channel, recheck);
    repl_engine *engine = channel->cache->engine;
    /* One append may wake thousands of a server's consumers. */
    if (channel->on_answer && engine->host_jobs && repl__turn_is_spent(engine)) {
        repl__task_yield(engine, task);
        return;
    }
    repl__fetch_round_measure(channel);
    if (has_enough(channel))
        finish_waiting(channel);
    else
        hasten_commit(channel);
}

/* 0 if the request is to be answered at once. */
static int64_t wait_ms_for(const repl__fetch_round *round, int32_t max_wait_ms)
{
    const repl_fetch_channel *channel = round->channel;
    const repl_fetch_cache *cache = channel->cache;
    size_t count = channel->session->count;
    if (has_enough(channel) || round->rejected_count == count)
        return 0;
    uint64_t most_waiting = (uint64_t)repl__setting(cache->engine, REPL__FETCH_REQUEST_PARTITIONS);
    if (channel->full && cache->waiting_full_partitions + count > most_waiting)
        return 0;
    int64_t least_ms = awaits_only_pending(&channel->tally)
                           ? repl__setting(cache->engine, REPL__FETCH_PENDING_WAIT_MS)
                           : 0;
    return REPL__MAX(max_wait_ms, least_ms);
}

static int start_request(repl_fetch_channel *channel, repl__cache_session *session,
                         int32_t max_wait_ms, repl_error *err)
{
    repl_fetch_cache *cache = channel->cache;
    channel->session = session;
    session->channel = channel;
    repl__fetch_round round;
    int rc = repl__fetch_round_read(&round, channel, true, err);
    if (rc) {
        end_request(channel);
        return rc;
    }
    int64_t wait_ms = wait_ms_for(&round, max_wait_ms);
    if (!wait_ms)
        return send_round(&round, err);
    channel->waiting = true;
    cache->stats.waiting_requests++;
    if (channel->full)
        cache->waiting_full_partitions += session->count;
    repl__timer_start(cache->engine, &channel->deadline, wait_ms);
    hasten_commit(channel);
    if (!repl__list_empty(&session->changed))
        repl__task_post(cache->engine, &channel->recheck);
    return 0;
}

/* Only a peer may use or close a follower's session. */
static repl__cache_session *find_session(const repl_fetch_channel *channel, int32_t id)
{
    repl__cache_session *session = id ? repl__cache_session_find(channel->cache, id) : NULL;
    return session && (!session->privileged || channel->flags & REPL_FETCH_PEER) ? session : NULL;
}

static int serve_full(repl_fetch_channel *channel, const repl__fetch_request *request,
                      const repl__fetcher_identity *fetcher, int32_t throttle_ms, repl_error *err)
{
    channel->cache->stats.full_requests++;
    repl__cache_session *session = find_session(channel, request->session_id);
    if (session) {
        repl__cache_session_interrupt(session, KAFKA_FETCH_SESSION_ID_NOT_FOUND);
        repl__cache_session_free(session);
    }
    if (throttle_ms > 0)
        return send_empty(channel, KAFKA_NONE, 0, throttle_ms, err);
    session =
        repl__cache_session_new(channel->cache, channel->version >= REPL__FETCH_TOPIC_IDS_SINCE);
    if (!session)
        return repl__fail_memory(err);
    if (repl__cache_session_apply(session, request, fetcher)) {
        repl__cache_session_free(session);
        return repl__fail_memory(err);
    }
    return start_request(channel, session, request->max_wait_ms, err);
}

static int serve_incremental(repl_fetch_channel *channel, const repl__fetch_request *request,
                             const repl__fetcher_identity *fetcher, int32_t throttle_ms,
                             repl_error *err)
{
    channel->cache->stats.incremental_requests++;
    repl__cache_session *session = find_session(channel, request->session_id);
    if (!session)
        return send_empty(channel, KAFKA_FETCH_SESSION_ID_NOT_FOUND, 0, 0, err);
    if (session->epoch != request->session_epoch)
        return send_empty(channel, KAFKA_INVALID_FETCH_SESSION_EPOCH, 0, 0, err);
    if (session->uses_ids != (channel->version >= REPL__FETCH_TOPIC_IDS_SINCE))
        return send_empty(channel, KAFKA_FETCH_SESSION_TOPIC_ID_ERROR, 0, 0, err);
    repl__cache_session_interrupt(session, KAFKA_INVALID_FETCH_SESSION_EPOCH);
    size_t count_before = session->count;
    if (repl__cache_session_apply(session, request, fetcher)) {
        repl__cache_session_free(session);
        return repl__fail_memory(err);
    }
    if (!session->count) {
        repl__cache_session_free(session);
        return send_empty(channel, KAFKA_NONE, 0, REPL__MAX(throttle_ms, 0), err);
    }
    bool grew = session->count > count_before || session->has_implausible_topic;
    if (grew && !repl__cache_make_room(session)) {
        repl__cache_session_free(session);
        channel->cache->stats.evictions++;
        return send_empty(channel, KAFKA_FETCH_SESSION_ID_NOT_FOUND, 0, 0, err);
    }
    if (throttle_ms > 0)
        return send_empty(channel, KAFKA_NONE, session->id, throttle_ms, err);
    return start_request(channel, session, request->max_wait_ms, err);
}

static void identify(repl__fetcher_identity *fetcher, const repl__fetch_request *request,
                     int16_t version)
{
    fetcher->replica_id = version >= REPLICA_TAG_SINCE ? request->replica.id : request->replica_id;
    fetcher->replica_epoch = request->replica.epoch;
    fetcher->read_committed = fetcher->replica_id < 0 && request->isolation_level == 1;
    size_t rack_length = request->rack.length < sizeof fetcher->rack ? request->rack.length : 0;
    if (rack_length)
        memcpy(fetcher->rack, request->rack.data, rack_length);
    fetcher->rack[rack_length] = '\0';
}

static int read_request(repl_fetch_channel *channel, repl__cursor *in, repl__fetch_request *request,
                        repl_error *err)
{
    repl_fetch_cache *cache = channel->cache;
    repl__request_header header;
    int rc = repl__request_header_read(in, &header, err);
    if (rc)
        return rc;
    if (header.key != repl__fetch_api.key)
        return repl__fail(err, REPL_EPROTOCOL, "a request with API key %d is not a Fetch",
                          header.key);
    repl__arena_reset(&cache->request_arena);
    rc = repl__request_read(&repl__fetch_api, header.version, in, &cache->request_arena, request,
                            err);
    if (rc)
        return rc;
    if (request->isolation_level != 0 && request->isolation_level != 1)
        return repl__fail(err, REPL_EPROTOCOL, "a Fetch has the unknown isolation level %d",
                          request->isolation_level);
    size_t count = 0;
    for (size_t i = 0; i < request->topics.count; i++)
        count += request->topics.items[i].partitions.count;
    if (count > (uint64_t)repl__setting(cache->engine, REPL__FETCH_REQUEST_PARTITIONS))
        return repl__fail(err, REPL_ELIMIT,
                          "a Fetch lists %zu partitions, above repl.fetch.request.max.partitions",
                          count);
    channel->version = header.version;
    channel->correlation_id = header.correlation_id;
    return 0;
}

int repl__fetch_channel_serve(repl_fetch_channel *channel, const uint8_t *request, size_t length,
                              int32_t throttle_ms, repl_error *err)
{
    if (channel->waiting)
        return repl__fail(err, REPL_EMISUSE, "the channel's last request is still waiting");
    channel->failure.code = 0;
    repl__cursor in = repl__cursor_over(request, length);
    repl__fetch_request fetch;
    int rc = read_request(channel, &in, &fetch, err);
    if (rc)
        return rc;
    repl__fetcher_identity fetcher;
    identify(&fetcher, &fetch, channel->version);
    int64_t most_bytes = repl__setting(channel->cache->engine, REPL__FETCH_RESPONSE_MAX_BYTES);
    if (fetcher.replica_id >= 0 && channel->flags & REPL_FETCH_PEER)
        channel->allowance = (repl__fetch_allowance){0};
    if (channel->allowance.most_bytes)
        most_bytes = REPL__MIN(most_bytes, channel->allowance.most_bytes);
    throttle_ms = REPL__MAX(throttle_ms, channel->allowance.throttle_ms);
    channel->max_bytes = (int32_t)REPL__MIN(REPL__MAX(fetch.max_bytes, 0), most_bytes);
    channel->min_bytes = REPL__MIN(REPL__MAX(fetch.min_bytes, 0), channel->max_bytes);
    bool refused = fetcher.replica_id >= 0 && !(channel->flags & REPL_FETCH_PEER);
    channel->refusal = refused ? KAFKA_CLUSTER_AUTHORIZATION_FAILED : KAFKA_NONE;
    channel->wants_session = !refused && fetch.session_epoch == EPOCH_OPEN;
    channel->full =
        refused || fetch.session_epoch == EPOCH_OPEN || fetch.session_epoch == EPOCH_CLOSE;
    return channel->full ? serve_full(channel, &fetch, &fetcher, throttle_ms, err)
                         : serve_incremental(channel, &fetch, &fetcher, throttle_ms, err);
}

int repl_fetch_channel_serve(repl_fetch_channel *channel, const void *frame, size_t frame_bytes,
                             int32_t throttle_ms, repl_error *err)
{
    if (!channel || !frame)
        return repl__fail(err, REPL_EINVAL, "channel or frame is NULL");
    repl_engine *engine = channel->cache->engine;
    int rc = repl__enter(engine, err);
    if (rc)
        return rc;
    repl__cursor in;
    rc = repl__frame_open(frame, frame_bytes, &in, err);
    if (!rc)
        rc = repl__fetch_channel_serve(channel, in.at, repl__cursor_left(&in), throttle_ms, err);
    return repl__leave(engine, rc);
}

int repl_fetch_channel_status(const repl_fetch_channel *channel, repl_error *err)
{
    if (!channel)
        return repl__fail(err, REPL_EINVAL, "channel is NULL");
    if (channel->waiting)
        return repl__fail(err, REPL_EAGAIN, "the request is waiting for records");
    return channel->failure.code ? repl__error_copy(err, &channel->failure) : 0;
}

int repl_fetch_channel_new(repl_fetch_cache *cache, repl_output *output, uint32_t flags, void *user,
                           repl_fetch_channel **out, repl_error *err)
{
    if (out)
        *out = NULL;
    if (!cache || !output || !out || flags & ~(uint32_t)REPL_FETCH_PEER)
        return repl__fail(err, REPL_EINVAL, "cache, output or out is NULL, or a flag is unknown");
    if (output->engine != cache->engine)
        return repl__fail(err, REPL_EINVAL, "the output belongs to another engine");
    int rc = repl__enter(cache->engine, err);
    if (rc)
        return rc;
    repl_fetch_channel *channel = repl__alloc(repl__cache_memory(cache), sizeof *channel);
    if (!channel)
        return repl__leave(cache->engine, repl__fail_memory(err));
    *channel = (repl_fetch_channel){.cache = cache,
                                    .output = output,
                                    .flags = flags,
                                    .user = user,
                                    .failure = REPL__ERROR_INIT,
                                    .deadline = {.fire = on_deadline},
                                    .recheck = {.run = on_recheck}};
    repl__list_append(&cache->channels, &channel->link);
    *out = channel;
    return repl__leave(cache->engine, 0);
}

void repl__fetch_channel_destroy(repl_fetch_channel *channel)
{
    end_request(channel);
    repl__event_cancel(&channel->answered);
    repl__unlink(&channel->link);
    repl__free(repl__cache_memory(channel->cache), channel);
}

void repl_fetch_channel_free(repl_fetch_channel *channel)
{
    if (!channel || repl__enter(channel->cache->engine, NULL))
        return;
    repl_engine *engine = channel->cache->engine;
    repl__fetch_channel_destroy(channel);
    repl__leave(engine, 0);
}

void *repl_fetch_channel_user(const repl_fetch_channel *channel)
{
    return channel ? channel->user : NULL;
}

repl__fetch_allowance *repl__fetch_channel_allowance(repl_fetch_channel *channel)
{
    return &channel->allowance;
}

void repl__fetch_channel_notify(repl_fetch_channel *channel, repl__task *answered)
{
    channel->on_answer = answered;
}

void repl__fetch_channel_rebind(repl_fetch_channel *channel, repl_output *output, uint32_t flags)
{
    channel->output = output;
    channel->flags = flags;
}
