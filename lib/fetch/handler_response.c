/* Checking a response against the mirror, and handing out its results. */
#include "fetch/handler_state.h"

#include "base/kafka_errors.h"

typedef repl__handler_entry entry;

_Static_assert(sizeof(repl_fetch_aborted) == sizeof(repl__fetch_aborted) &&
                   offsetof(repl_fetch_aborted, first_offset) ==
                       offsetof(repl__fetch_aborted, first_offset),
               "results lend the decoded list");

static entry *find(const repl_fetch_handler *handler, const repl__fetch_response_topic *topic,
                   int32_t partition)
{
    entry *item = handler->uses_ids ? repl__handler_find_id(handler, &topic->id, partition)
                                    : repl__handler_find_name(handler, topic->name, partition);
    return item && item->in_session ? item : NULL;
}

/* The next request is a full one. If it names the old session, the server drops that. */
static void restart(repl_fetch_handler *handler, bool session_may_exist)
{
    if (!session_may_exist)
        handler->stats.session_id = 0;
    handler->stats.session_epoch = 0;
}

void repl__handler_clear_results(repl_fetch_handler *handler)
{
    handler->response.topics.count = 0;
    while (repl__list_pop(&handler->owed))
        continue;
}

static int fail_round(repl_fetch_handler *handler, bool session_may_exist, int rc)
{
    repl__handler_clear_results(handler);
    restart(handler, session_may_exist);
    handler->stats.session_resets++;
    handler->in_flight = REPL__ROUND_NONE;
    return rc;
}

static void compare_probe(repl_fetch_handler *handler, entry *item,
                          const repl__fetch_response_partition *result)
{
    bool differs = result->error || result->diverging.epoch >= 0 ||
                   result->high_watermark != item->seen_high_watermark ||
                   result->log_start_offset != item->seen_log_start;
    item->only_records_suspect = !differs;
    if ((differs || result->records.length) && !repl__linked(&item->dirty))
        repl__list_append(&handler->suspects, &item->suspect);
}

static void accept_probe(repl_fetch_handler *handler, const repl__fetch_response *response)
{
    for (size_t i = 0; i < response->topics.count; i++) {
        const repl__fetch_response_topic *topic = &response->topics.items[i];
        for (size_t j = 0; j < topic->partitions.count; j++) {
            entry *item = find(handler, topic, topic->partitions.items[j].index);
            handler->stats.partitions_visited++;
            if (item)
                compare_probe(handler, item, &topic->partitions.items[j]);
        }
    }
    handler->confirming = true;
}

static void count_drift(repl_fetch_handler *handler, bool had_records)
{
    uint64_t drifted = 0;
    for (repl__link *link; (link = repl__list_pop(&handler->suspects));)
        drifted += !had_records || !REPL__OWNER(link, entry, suspect)->only_records_suspect;
    handler->confirming = false;
    handler->stats.cross_checks++;
    handler->stats.drifted_partitions += drifted;
    if (!drifted)
        return;
    handler->must_restart = true;
    repl__say(handler->engine, REPL_LEVEL_WARNING,
              "fetch session %d did not report news of %llu partitions; starting a new one",
              handler->stats.session_id, (unsigned long long)drifted);
}

static void note_result(repl_fetch_handler *handler, entry *item,
                        const repl__fetch_response_partition *result)
{
    item->seen_round = handler->round;
    item->seen_high_watermark = result->high_watermark;
    item->seen_stable_offset = result->last_stable_offset;
    item->seen_log_start = result->log_start_offset;
    repl__unlink(&item->owed);
    repl__unlink(&item->suspect);
    /* A server with no session reads in request order, so the others go first next time. */
    if (result->records.length)
        repl__list_append(&handler->order, &item->order);
}

static int verify(repl_fetch_handler *handler, const repl__fetch_response *response,
                  bool *had_records, repl_error *err)
{
    uint64_t count = 0;
    for (size_t i = 0; i < response->topics.count; i++) {
        const repl__fetch_response_topic *topic = &response->topics.items[i];
        for (size_t j = 0; j < topic->partitions.count; j++, count++) {
            const repl__fetch_response_partition *result = &topic->partitions.items[j];
            entry *item = find(handler, topic, result->index);
            handler->stats.partitions_visited++;
            if (!item)
                return repl__fail(err, REPL_EPROTOCOL,
                                  "the Fetch response has a partition that was not asked for");
            if (item->seen_round == handler->round)
                return repl__fail(err, REPL_EPROTOCOL, "the Fetch response has %s-%d twice",
                                  item->topic, item->partition);
            note_result(handler, item, result);
            *had_records |= result->records.length > 0;
        }
    }
    if (handler->in_flight == REPL__ROUND_FULL && count != handler->sent_count)
        return repl__fail(err, REPL_EPROTOCOL,
                          "the full Fetch response has %llu of %llu partitions",
                          (unsigned long long)count, (unsigned long long)handler->sent_count);
    return 0;
}

static int accept_session_round(repl_fetch_handler *handler, const repl__fetch_response *response,
                                repl_error *err)
{
    repl_fetch_handler_stats *stats = &handler->stats;
    bool is_full = handler->in_flight == REPL__ROUND_FULL;
    if (is_full && !response->topics.count && response->throttle_ms > 0) {
        repl__handler_clear_results(handler);
        restart(handler, false);
        return 0;
    }
    bool had_records = false;
    int rc = verify(handler, response, &had_records, err);
    if (rc)
        return fail_round(handler, !is_full, rc);
    if (handler->confirming && (response->topics.count || response->throttle_ms <= 0))
        count_drift(handler, had_records);
    if (!response->session_id) {
        restart(handler, false);
    } else if (is_full) {
        stats->session_id = response->session_id;
        stats->session_epoch = 1;
    } else {
        stats->session_epoch = stats->session_epoch % INT32_MAX + 1;
    }
    handler->response = *response;
    handler->next_topic = handler->next_partition = 0;
    return 0;
}

static int no_request(repl_error *err)
{
    return repl__fail(err, REPL_EMISUSE, "no request is waiting for a response");
}

int repl__fetch_handler_accept(repl_fetch_handler *handler, const repl__fetch_response *response,
                               repl_error *err)
{
    if (handler->in_flight == REPL__ROUND_NONE)
        return no_request(err);
    handler->stats.throttle_ms = response->throttle_ms;
    int rc = 0;
    if (response->error && handler->in_flight != REPL__ROUND_CLOSE)
        rc = fail_round(handler, response->error != KAFKA_FETCH_SESSION_ID_NOT_FOUND,
                        repl__refusal(&repl__fetch_api, response->error, err));
    else if (handler->in_flight == REPL__ROUND_PROBE)
        accept_probe(handler, response);
    else if (handler->in_flight != REPL__ROUND_CLOSE)
        rc = accept_session_round(handler, response, err);
    handler->in_flight = REPL__ROUND_NONE;
    return rc;
}

int repl_fetch_handler_response(repl_fetch_handler *handler, const void *frame, size_t length,
                                repl_error *err)
{
    if (!handler || !frame)
        return repl__fail(err, REPL_EINVAL, "the handler or frame is NULL");
    if (handler->in_flight == REPL__ROUND_NONE)
        return no_request(err);
    repl__arena_reset(&handler->arena);
    repl__buffer_clear(&handler->frame);
    repl__put(&handler->frame, frame, length);
    repl__cursor in;
    repl__fetch_response response;
    int rc = handler->frame.failed ? repl__fail_memory(err)
                                   : repl__frame_open(handler->frame.data, length, &in, err);
    if (!rc)
        rc = repl__response_read(&repl__fetch_api, handler->version, handler->correlation_id, &in,
                                 &handler->arena, &response, err);
    return rc ? fail_round(handler, true, rc) : repl__fetch_handler_accept(handler, &response, err);
}

int repl_fetch_handler_abandon(repl_fetch_handler *handler, repl_error *err)
{
    if (!handler)
        return repl__fail(err, REPL_EINVAL, "the handler is NULL");
    return fail_round(handler, true, 0);
}

static repl_fetch_handler_result describe(const entry *item,
                                          const repl__fetch_response_partition *given)
{
    repl_fetch_handler_result result = {.size = sizeof result,
                                        .flags = item->stale ? REPL_FETCH_HANDLER_STALE : 0,
                                        .topic = item->topic,
                                        .user = item->user,
                                        .partition = item->partition,
                                        .fetch_offset = item->sent_offset,
                                        .high_watermark = given->high_watermark,
                                        .last_stable_offset = given->last_stable_offset,
                                        .log_start_offset = given->log_start_offset,
                                        .diverging_end_offset = -1,
                                        .diverging_epoch = -1,
                                        .preferred_replica = -1,
                                        .leader_id = -1,
                                        .leader_epoch = -1};
    if (item->stale)
        return result;
    result.kafka_code = given->error;
    result.records = given->records.data;
    result.records_length = given->records.length;
    result.aborted = (const void *)given->aborted.items;
    result.aborted_count = given->aborted.count;
    result.diverging_end_offset = given->diverging.end_offset;
    result.diverging_epoch = given->diverging.epoch;
    result.preferred_replica = given->preferred_replica;
    result.leader_id = given->leader.id;
    result.leader_epoch = given->leader.epoch;
    return result;
}

static int next_owed(repl_fetch_handler *handler, repl_fetch_handler_result *result,
                     repl_error *err)
{
    while (handler->in_flight == REPL__ROUND_NONE && !repl__list_empty(&handler->owed)) {
        const entry *item = REPL__OWNER(repl__list_pop(&handler->owed), entry, owed);
        if (!item->wanted || !item->seen_round || item->seen_high_watermark < 0)
            continue;
        repl__fetch_response_partition known;
        repl__codec_init(&repl__fetch_response_partition_layout, &known);
        known.high_watermark = item->seen_high_watermark;
        known.last_stable_offset = item->seen_stable_offset;
        known.log_start_offset = item->seen_log_start;
        repl_fetch_handler_result local = describe(item, &known);
        return repl__struct_out(result, &local, sizeof local, err);
    }
    return REPL_EEND;
}

int repl_fetch_handler_next(repl_fetch_handler *handler, repl_fetch_handler_result *result,
                            repl_error *err)
{
    if (!handler)
        return repl__fail(err, REPL_EINVAL, "the handler is NULL");
    if (repl__struct_check(result, err))
        return REPL_EINVAL;
    while (handler->next_topic < handler->response.topics.count) {
        const repl__fetch_response_topic *topic =
            &handler->response.topics.items[handler->next_topic];
        if (handler->next_partition == topic->partitions.count) {
            handler->next_topic++;
            handler->next_partition = 0;
            continue;
        }
        const repl__fetch_response_partition *given =
            &topic->partitions.items[handler->next_partition++];
        const entry *item = find(handler, topic, given->index);
        if (item && item->wanted) {
            repl_fetch_handler_result local = describe(item, given);
            return repl__struct_out(result, &local, sizeof local, err);
        }
    }
    return next_owed(handler, result, err);
}
