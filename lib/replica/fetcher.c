/* The fetch loop against one leader: one connection, one session, one request in flight. */
#include "replica/state.h"

/* Followers rely on the leader to say where they diverge. */
#define DIVERGING_EPOCHS_SINCE 12
/* A long poll would keep a partition that is about to come back waiting for all of it. */
#define BRIEF_WAIT_MS 10
/* How long a partition's sync may keep the others from being fetched. */
#define SYNC_PATIENCE_MS 100

static int32_t setting(const repl__fetcher *fetcher, repl__setting_id id)
{
    return (int32_t)repl__setting(fetcher->set->engine, id);
}

static void note_connection(repl__fetcher *fetcher, uint32_t connection)
{
    if (fetcher->connection == connection)
        return;
    fetcher->connection = connection;
    REPL__LIST_EACH (link, &fetcher->set->replicas) {
        repl__replica *replica = REPL__OWNER(link, repl__replica, link);
        if (replica->follow.fetcher == fetcher)
            repl__follower_reconnected(replica);
    }
}

static int write_fetch(repl__call *call, repl_output *out, repl_error *err)
{
    repl__fetcher *fetcher = REPL__OWNER(call, repl__fetcher, fetch);
    note_connection(fetcher, call->connection);
    if (!repl__fetch_handler_count(fetcher->handler))
        return REPL_EEND;
    call->version =
        (int16_t)REPL__MIN(call->version, repl_fetch_handler_max_version(fetcher->handler));
    int32_t wait_ms = setting(fetcher, REPL__REPLICA_FETCH_WAIT_MS);
    bool is_brief =
        fetcher->returning_count || repl__now_ms(fetcher->set->engine) < fetcher->brief_until_ms;
    repl_fetch_handler_round round = {
        .size = sizeof round,
        .flags = fetcher->mirrors ? 0 : REPL_FETCH_HANDLER_REPLICA,
        .version = call->version,
        .max_wait_ms = is_brief ? REPL__MIN(wait_ms, BRIEF_WAIT_MS) : wait_ms,
        .min_bytes = setting(fetcher, REPL__REPLICA_FETCH_MIN_BYTES),
        .max_bytes = setting(fetcher, REPL__REPLICA_FETCH_RESPONSE_MAX_BYTES),
        .replica_id = fetcher->mirrors ? -1 : repl__own_id(fetcher->set),
        .replica_epoch = fetcher->mirrors ? -1 : fetcher->set->broker_epoch};
    REPL__LIST_EACH (link, &fetcher->unconfirmed)
        repl__list_append(&fetcher->confirming, link);
    return repl__fetch_handler_write(fetcher->handler, &round, out, err);
}

static void count_round(repl__fetcher *fetcher)
{
    repl__replica_counters *counters = &fetcher->set->counters;
    repl_fetch_handler_stats now = {.size = sizeof now};
    if (repl_fetch_handler_get_stats(fetcher->handler, &now, NULL))
        return;
    uint64_t full_rounds = now.full_requests - fetcher->counted.full_requests;
    counters->fetch_rounds++;
    counters->full_fetch_rounds += full_rounds;
    counters->session_drifts += now.drifted_partitions - fetcher->counted.drifted_partitions;
    counters->full_request_bytes = now.full_request_bytes;
    counters->last_request_bytes =
        full_rounds ? now.full_request_bytes : now.incremental_request_bytes;
    fetcher->counted = now;
}

static void pause_after_failure(repl__fetcher *fetcher, const repl_error *cause)
{
    repl_engine *engine = fetcher->set->engine;
    if (!fetcher->retry.failures)
        repl__say(engine, REPL_LEVEL_WARNING, "cannot fetch from node %d: %s", fetcher->peer->id,
                  cause->message);
    repl__retry_later(engine, &fetcher->retry, REPL__RETRY_REPLICA_FETCH, 1, &fetcher->pause);
    repl__task_post(engine, &fetcher->set->doubt);
}

static bool has_records(const repl__fetch_response *response)
{
    for (size_t i = 0; i < response->topics.count; i++) {
        const repl__fetch_response_topic *topic = &response->topics.items[i];
        for (size_t k = 0; k < topic->partitions.count; k++)
            if (topic->partitions.items[k].records.length)
                return true;
    }
    return false;
}

static void store_deferred(repl__task *task)
{
    repl__fetcher *fetcher = REPL__OWNER(task, repl__fetcher, store_deferred);
    repl_fetch_handler_result result = fetcher->deferred;
    fetcher->deferred.user = NULL;
    if (result.user && repl__client_has_response(fetcher->client))
        repl__follower_take_result(result.user, &result);
    else if (result.user)
        repl__follower_proceed(result.user, 0, NULL);
    repl__client_release_response(fetcher->client);
}

static void take_results(repl__fetcher *fetcher)
{
    repl_fetch_handler_result result = {.size = sizeof result};
    while (!repl_fetch_handler_next(fetcher->handler, &result, NULL)) {
        if (fetcher->deferred.user || !repl__follower_ask_ahead(result.user, &result)) {
            repl__follower_take_result(result.user, &result);
            continue;
        }
        fetcher->deferred = result;
        repl__client_keep_response(fetcher->client);
        repl__task_yield(fetcher->set->engine, &fetcher->store_deferred);
    }
}

static void take_fetch(repl__call *call, const void *response, const repl_error *failure)
{
    repl__fetcher *fetcher = REPL__OWNER(call, repl__fetcher, fetch);
    if (!response) {
        (void)repl_fetch_handler_abandon(fetcher->handler, NULL);
        pause_after_failure(fetcher, failure);
        return;
    }
    repl_error cause = REPL__ERROR_INIT;
    int rc = repl__fetch_handler_accept(fetcher->handler, response, &cause);
    count_round(fetcher);
    if (((const repl__fetch_response *)response)->error == KAFKA_CLUSTER_AUTHORIZATION_FAILED)
        repl__error_prefix(&cause, "it does not take this node as a peer (see its repl.peers, and "
                                   "the ACLs for ClusterAction)");
    if (rc) {
        pause_after_failure(fetcher, &cause);
        return;
    }
    if (fetcher->retry.failures)
        repl__say(fetcher->set->engine, REPL_LEVEL_INFO, "fetching from node %d again",
                  fetcher->peer->id);
    fetcher->retry = (repl__retry){0};
    fetcher->round_had_records = has_records(response);
    take_results(fetcher);
    if (fetcher->counted.throttle_ms > 0) {
        repl__timer_start(fetcher->set->engine, &fetcher->pause, fetcher->counted.throttle_ms);
        return;
    }
    for (repl__link *link; (link = repl__list_pop(&fetcher->confirming));)
        repl__follower_take_silence(repl__queued_replica(link));
    repl__fetcher_wake(fetcher);
}

static void lose_patience(repl__timer *timer)
{
    repl__fetcher *fetcher = REPL__OWNER(timer, repl__fetcher, patience);
    REPL__LIST_EACH (link, &fetcher->syncing)
        repl__follower_enter(repl__queued_replica(link), REPL__FOLLOW_AWAITING_SYNC);
}

static bool awaits_syncs(repl__fetcher *fetcher)
{
    bool awaits = !repl__list_empty(&fetcher->syncing);
    if (!awaits)
        repl__timer_stop(fetcher->set->engine, &fetcher->patience);
    else if (!fetcher->patience.armed)
        repl__timer_start(fetcher->set->engine, &fetcher->patience, SYNC_PATIENCE_MS);
    return awaits;
}

/* The partitions may have a new leader long before the request times out. */
static void doubt_silent_leader(void *owner)
{
    repl__replicas *set = owner;
    repl__task_post(set->engine, &set->doubt);
}

static void start_calls(repl__task *task)
{
    repl__fetcher *fetcher = REPL__OWNER(task, repl__fetcher, start);
    repl_engine *engine = fetcher->set->engine;
    if (fetcher->pause.armed || !fetcher->peer->address.port)
        return;
    if (!fetcher->client) {
        repl_error cause = REPL__ERROR_INIT;
        if (repl__client_new(engine, &fetcher->peer->address, &fetcher->client, &cause)) {
            pause_after_failure(fetcher, &cause);
            return;
        }
        repl__client_set_role(fetcher->client,
                              fetcher->mirrors ? REPL__DIAL_AS_CLIENT : REPL__DIAL_AS_PEER);
        if (fetcher->mirrors)
            repl__client_watch_silence(fetcher->client,
                                       repl__setting(engine, REPL__REPLICA_FETCH_WAIT_MS) +
                                           REPL__SILENCE_MS,
                                       doubt_silent_leader, fetcher->set);
    }
    repl__offset_lookup_send(&fetcher->list_offsets, fetcher->client);
    repl__offset_lookup_send(&fetcher->epoch_end, fetcher->client);
    if (awaits_syncs(fetcher) || repl__call_pending(&fetcher->fetch) ||
        !repl__fetch_handler_count(fetcher->handler))
        return;
    fetcher->fetch.timeout_ms = repl__setting(engine, REPL__REPLICA_FETCH_WAIT_MS) +
                                repl__setting(engine, REPL__REPLICA_SOCKET_TIMEOUT_MS);
    repl__client_submit(fetcher->client, &fetcher->fetch);
}

void repl__fetcher_wake(repl__fetcher *fetcher)
{
    repl__task_post(fetcher->set->engine, &fetcher->start);
}

void repl__fetcher_expect_news(repl__fetcher *fetcher)
{
    fetcher->brief_until_ms = repl__now_ms(fetcher->set->engine) + SYNC_PATIENCE_MS;
}

static void end_pause(repl__timer *timer)
{
    repl__fetcher_wake(REPL__OWNER(timer, repl__fetcher, pause));
}

void repl__fetcher_redial(repl__fetcher *fetcher)
{
    if (!fetcher)
        return;
    if (fetcher->client)
        repl__client_move(fetcher->client, &fetcher->peer->address);
    repl__timer_stop(fetcher->set->engine, &fetcher->pause);
    repl__fetcher_wake(fetcher);
}

static repl__fetcher **slot_of(repl__peer *peer, bool mirrors)
{
    return mirrors ? &peer->mirror_fetcher : &peer->follower_fetcher;
}

static int make_fetcher(repl__replicas *set, repl__peer *peer, bool mirrors, repl_error *err)
{
    repl__fetcher *fetcher = repl__alloc(&set->engine->env.mem, sizeof *fetcher);
    if (!fetcher)
        return repl__fail_memory(err);
    *fetcher = (repl__fetcher){.set = set,
                               .peer = peer,
                               .mirrors = mirrors,
                               .fetch = {.api = &repl__fetch_api,
                                         .min_version = mirrors ? 0 : DIVERGING_EPOCHS_SINCE,
                                         .write = write_fetch,
                                         .done = take_fetch},
                               .start = {.run = start_calls},
                               .store_deferred = {.run = store_deferred},
                               .pause = {.fire = end_pause},
                               .patience = {.fire = lose_patience}};
    repl__list_init(&fetcher->syncing);
    repl__list_init(&fetcher->unconfirmed);
    repl__list_init(&fetcher->confirming);
    repl__out_of_range_init(fetcher);
    int rc = repl_fetch_handler_new(set->engine, &fetcher->handler, err);
    if (rc) {
        repl__free(&set->engine->env.mem, fetcher);
        return rc;
    }
    if (!mirrors)
        repl__fetch_handler_await_commits(fetcher->handler);
    fetcher->brief_until_ms = REPL__LONG_AGO_MS;
    *slot_of(peer, mirrors) = fetcher;
    return 0;
}

int repl__fetcher_take(repl__replicas *set, int32_t leader_id, bool mirrors, repl__fetcher **out,
                       repl_error *err)
{
    repl__peer *peer = repl__peer_take(set, leader_id);
    if (!peer)
        return repl__fail_memory(err);
    int rc = *slot_of(peer, mirrors) ? 0 : make_fetcher(set, peer, mirrors, err);
    if (rc)
        return rc;
    *out = *slot_of(peer, mirrors);
    (*out)->replica_count++;
    return 0;
}

void repl__fetcher_drop(repl__fetcher *fetcher)
{
    if (--fetcher->replica_count)
        return;
    repl_engine *engine = fetcher->set->engine;
    *slot_of(fetcher->peer, fetcher->mirrors) = NULL;
    repl__client_free(fetcher->client);
    repl_fetch_handler_free(fetcher->handler);
    repl__task_cancel(&fetcher->start);
    repl__task_cancel(&fetcher->store_deferred);
    repl__timer_stop(engine, &fetcher->pause);
    repl__timer_stop(engine, &fetcher->patience);
    repl__free(&engine->env.mem, fetcher);
}
