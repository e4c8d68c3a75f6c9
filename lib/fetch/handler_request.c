/* Building a round's request. Nothing in the mirror changes until the request has been encoded. */
#include "fetch/handler_state.h"

#define NO_SESSION_EPOCH (-1)
#define KNOWN_FLAGS                                                                                \
    (REPL_FETCH_HANDLER_REPLICA | REPL_FETCH_HANDLER_COMMITTED | REPL_FETCH_HANDLER_CLOSE)

typedef repl__handler_entry entry;

static repl__round_kind choose_kind(const repl_fetch_handler *handler,
                                    const repl_fetch_handler_round *round)
{
    if (round->flags & REPL_FETCH_HANDLER_CLOSE)
        return REPL__ROUND_CLOSE;
    if (!handler->stats.session_epoch || handler->must_restart ||
        round->version < REPL__FETCH_SESSIONS_SINCE ||
        handler->uses_ids != (round->version >= REPL__FETCH_TOPIC_IDS_SINCE) ||
        (handler->set_changed && repl__setting(handler->engine, REPL__FETCH_FULL_ON_CHANGE)))
        return REPL__ROUND_FULL;
    int64_t every = repl__setting(handler->engine, REPL__FETCH_FULL_EVERY);
    return every && handler->rounds_since_full >= every ? REPL__ROUND_PROBE
                                                        : REPL__ROUND_INCREMENTAL;
}

/* An incremental round walks the dirty list, and the others all entries. */
static repl__link *list_of(repl_fetch_handler *handler, repl__round_kind kind)
{
    return kind == REPL__ROUND_INCREMENTAL ? &handler->dirty : &handler->order;
}

static entry *entry_of(repl__link *link, repl__round_kind kind)
{
    return kind == REPL__ROUND_INCREMENTAL ? REPL__OWNER(link, entry, dirty)
                                           : REPL__OWNER(link, entry, order);
}

static bool starts_topic(const entry *item, const entry *before)
{
    return !before || !repl__uuid_equal(&item->topic_id, &before->topic_id) ||
           strcmp(item->topic, before->topic) != 0;
}

typedef struct tally {
    size_t topics, partitions;
} tally;

static tally count_entries(repl_fetch_handler *handler, repl__round_kind kind, bool wanted)
{
    tally total = {0};
    const entry *before = NULL;
    REPL__LIST_EACH (link, list_of(handler, kind)) {
        const entry *item = entry_of(link, kind);
        if (item->wanted != wanted)
            continue;
        total.topics += starts_topic(item, before);
        total.partitions++;
        before = item;
    }
    return total;
}

/* A new watermark alone does not list a partition again: the session knows what it has told. */
static int64_t watermark_to_name(const repl_fetch_handler *handler, const entry *item)
{
    if (!handler->awaits_commits)
        return INT64_MAX;
    return item->seen_round ? item->seen_high_watermark : -1;
}

static void list_wanted(repl_fetch_handler *handler, repl__round_kind kind,
                        repl__fetch_request *request)
{
    tally total = count_entries(handler, kind, true);
    repl__fetch_request_topic *topics =
        repl__arena_alloc(&handler->arena, total.topics, sizeof *topics);
    repl__fetch_request_partition *next =
        repl__arena_alloc(&handler->arena, total.partitions, sizeof *next);
    if (!topics || !next)
        return;
    request->topics.items = topics;
    const entry *before = NULL;
    REPL__LIST_EACH (link, list_of(handler, kind)) {
        const entry *item = entry_of(link, kind);
        if (!item->wanted)
            continue;
        if (starts_topic(item, before))
            topics[request->topics.count++] =
                (repl__fetch_request_topic){repl__span_of(item->topic), item->topic_id, {next, 0}};
        topics[request->topics.count - 1].partitions.count++;
        *next++ =
            (repl__fetch_request_partition){.index = item->partition,
                                            .current_leader_epoch = item->current_leader_epoch,
                                            .fetch_offset = item->fetch_offset,
                                            .last_fetched_epoch = item->last_fetched_epoch,
                                            .log_start_offset = item->log_start_offset,
                                            .max_bytes = item->max_bytes,
                                            .high_watermark = watermark_to_name(handler, item)};
        before = item;
    }
}

static void list_forgotten(repl_fetch_handler *handler, repl__fetch_request *request)
{
    tally total = count_entries(handler, REPL__ROUND_INCREMENTAL, false);
    repl__fetch_forgotten_topic *topics =
        repl__arena_alloc(&handler->arena, total.topics, sizeof *topics);
    int32_t *next = repl__arena_alloc(&handler->arena, total.partitions, sizeof *next);
    if (!topics || !next)
        return;
    request->forgotten.items = topics;
    const entry *before = NULL;
    REPL__LIST_EACH (link, &handler->dirty) {
        const entry *item = REPL__OWNER(link, entry, dirty);
        if (item->wanted)
            continue;
        if (starts_topic(item, before))
            topics[request->forgotten.count++] = (repl__fetch_forgotten_topic){
                repl__span_of(item->topic), item->topic_id, {next, 0}};
        topics[request->forgotten.count - 1].partitions.count++;
        *next++ = item->partition;
        before = item;
    }
}

static repl__fetch_request describe(repl_fetch_handler *handler,
                                    const repl_fetch_handler_round *round, repl__round_kind kind)
{
    bool is_replica = round->flags & REPL_FETCH_HANDLER_REPLICA;
    bool waits =
        kind == REPL__ROUND_FULL || (kind == REPL__ROUND_INCREMENTAL && !handler->confirming);
    repl__fetch_request request = {
        .replica_id = is_replica ? round->replica_id : -1,
        .replica = {is_replica ? round->replica_id : -1, is_replica ? round->replica_epoch : -1},
        .max_wait_ms = waits ? round->max_wait_ms : 0,
        .min_bytes = round->min_bytes,
        .max_bytes = round->max_bytes,
        .isolation_level = (int8_t)((round->flags & REPL_FETCH_HANDLER_COMMITTED) != 0),
        .session_id = kind == REPL__ROUND_PROBE ? 0 : handler->stats.session_id,
        .session_epoch = kind == REPL__ROUND_FULL ? 0 : NO_SESSION_EPOCH,
        .rack = repl__span_of(round->rack ? round->rack : "")};
    if (kind != REPL__ROUND_CLOSE)
        list_wanted(handler, kind, &request);
    if (kind == REPL__ROUND_INCREMENTAL) {
        request.session_epoch = handler->stats.session_epoch;
        list_forgotten(handler, &request);
    }
    return request;
}

static void update_mirror(repl_fetch_handler *handler, repl__round_kind kind)
{
    REPL__LIST_EACH (link, list_of(handler, kind)) {
        entry *item = entry_of(link, kind);
        handler->stats.partitions_visited++;
        if (!item->wanted) {
            repl__handler_drop(handler, item);
            continue;
        }
        repl__unlink(&item->dirty);
        repl__unlink(&item->suspect);
        if (item->wanted_again)
            repl__list_append(&handler->owed, &item->owed);
        item->wanted_again = false;
        item->in_session = true;
        item->stale = false;
        item->sent_offset = item->fetch_offset;
    }
    handler->sent_count = handler->stats.partitions;
    handler->set_changed = handler->must_restart = false;
}

static void note_sent(repl_fetch_handler *handler, repl__round_kind kind, uint64_t bytes)
{
    repl_fetch_handler_stats *stats = &handler->stats;
    handler->in_flight = kind;
    handler->round++;
    if (kind == REPL__ROUND_CLOSE) {
        stats->session_id = stats->session_epoch = 0;
        return;
    }
    if (kind == REPL__ROUND_INCREMENTAL) {
        stats->incremental_requests++;
        stats->incremental_request_bytes = bytes;
        handler->rounds_since_full++;
    } else {
        stats->full_requests++;
        stats->full_request_bytes = bytes;
        handler->rounds_since_full = 0;
        handler->confirming = false;
    }
    if (kind == REPL__ROUND_PROBE)
        stats->partitions_visited += stats->partitions;
    else
        update_mirror(handler, kind);
}

static int check_round(const repl_fetch_handler *handler, const repl_fetch_handler_round *round,
                       repl_error *err)
{
    if (handler->in_flight != REPL__ROUND_NONE)
        return repl__fail(err, REPL_EMISUSE, "the last request is neither answered nor abandoned");
    if (round->flags & ~(uint32_t)KNOWN_FLAGS)
        return repl__fail(err, REPL_EINVAL, "the round has an unknown flag");
    int32_t most = repl_fetch_handler_max_version(handler);
    if (round->version < repl__fetch_api.min_version || round->version > most)
        return repl__fail(err, REPL_EINVAL, "Fetch version %d is outside %d to %d%s",
                          round->version, repl__fetch_api.min_version, most,
                          handler->without_id_count ? ", as a topic has no id" : "");
    return 0;
}

int repl__fetch_handler_write(repl_fetch_handler *handler, const repl_fetch_handler_round *round,
                              repl_output *output, repl_error *err)
{
    int rc = check_round(handler, round, err);
    if (rc)
        return rc;
    repl__handler_clear_results(handler);
    repl__arena_reset(&handler->arena);
    repl__round_kind kind = choose_kind(handler, round);
    repl__fetch_request request = describe(handler, round, kind);
    if (handler->arena.failed)
        return repl__fail_memory(err);
    uint64_t before = repl_output_pending(output);
    repl__format format = repl__api_format(&repl__fetch_api, (int16_t)round->version);
    rc = repl__encode_output(repl__fetch_api.request, format, &request, output, err);
    if (rc)
        return rc;
    handler->version = format.version;
    handler->correlation_id = round->correlation_id;
    handler->uses_ids = format.version >= REPL__FETCH_TOPIC_IDS_SINCE;
    note_sent(handler, kind, repl_output_pending(output) - before);
    return 0;
}

int repl_fetch_handler_request(repl_fetch_handler *handler, const repl_fetch_handler_round *round,
                               repl_output *output, repl_error *err)
{
    if (!handler || !round || !output)
        return repl__fail(err, REPL_EINVAL, "the handler, round or output is NULL");
    repl_fetch_handler_round local;
    int rc = repl__struct_in(&local, sizeof local, round, sizeof local, "the round", err);
    if (rc)
        return rc;
    repl__request_header header = {.version = (int16_t)local.version,
                                   .correlation_id = local.correlation_id};
    if (local.client_id)
        header.client_id = repl__span_of(local.client_id);
    repl__output_mark start = repl__request_begin(&repl__fetch_api, &header, output);
    rc = repl__fetch_handler_write(handler, &local, output, err);
    return repl__frame_end(output, start, rc, err);
}
