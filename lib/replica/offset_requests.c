/* A fetcher's ListOffsets and OffsetForLeaderEpoch requests. Each carries the questions of all the
 * partitions that have one. A partition whose phase changes meanwhile ignores its answer. */
#include "protocol/epoch_end.h"
#include "protocol/list_offsets.h"
#include "replica/state.h"

#define FIRST_PENDING_SINCE 11

/* Moves the questions to the list of those in flight, and counts that list. */
static size_t mark_asked(repl__link *to_ask, repl__link *asked)
{
    size_t count = 0;
    REPL__LIST_EACH (link, to_ask)
        repl__list_append(asked, link);
    REPL__LIST_EACH (link, asked) {
        repl__queued_replica(link)->follow.asked = true;
        count++;
    }
    return count;
}

static repl__replica *find_asker(repl__fetcher *fetcher, repl__span topic, int32_t index,
                                 bool about_epoch)
{
    repl__replica *replica = repl__replicas_find(fetcher->set, topic, index);
    if (!replica || replica->follow.fetcher != fetcher || !replica->follow.asked)
        return NULL;
    return repl__asks_about_epoch(replica->follow.phase) == about_epoch ? replica : NULL;
}

static void give_up(repl__link *questions)
{
    for (repl__link *link; (link = repl__list_pop(questions));)
        repl__follower_refused(repl__queued_replica(link), KAFKA_NETWORK_EXCEPTION);
}

static int32_t asker_id(const repl__fetcher *fetcher)
{
    return fetcher->mirrors ? -1 : repl__own_id(fetcher->set);
}

static int64_t timestamp_for(repl__follow_phase question, int16_t version)
{
    if (question == REPL__FOLLOW_ASKING_END || question == REPL__FOLLOW_CHECKING_END)
        return REPL__QUERY_LATEST;
    if (question == REPL__FOLLOW_ASKING_START)
        return REPL__QUERY_EARLIEST;
    return question == REPL__FOLLOW_ASKING_FIRST_PENDING && version >= FIRST_PENDING_SINCE
               ? REPL__QUERY_EARLIEST_PENDING_UPLOAD
               : REPL__QUERY_EARLIEST_LOCAL;
}

static int write_list_offsets(repl__call *call, repl_output *out, repl_error *err)
{
    repl__fetcher *fetcher = REPL__OWNER(call, repl__fetcher, list_offsets);
    size_t count = mark_asked(&fetcher->offsets_to_ask, &fetcher->offsets_asked);
    if (!count)
        return REPL_EEND;
    repl__arena *arena = repl__call_arena(call);
    repl__list_offsets_request request = {
        .replica_id = asker_id(fetcher),
        .timeout_ms = (int32_t)repl__setting(fetcher->set->engine, REPL__REQUEST_TIMEOUT_MS)};
    repl__list_offsets_request_partition *partition =
        repl__arena_alloc(arena, count, sizeof *partition);
    if (!partition || !REPL__ARRAY_ALLOC(arena, request.topics, count))
        return repl__fail_memory(err);
    repl__list_offsets_request_topic *topic = request.topics.items;
    REPL__LIST_EACH (link, &fetcher->offsets_asked) {
        const repl__replica *replica = repl__queued_replica(link);
        *partition = (repl__list_offsets_request_partition){
            replica->index, replica->leader_epoch,
            timestamp_for(replica->follow.phase, call->version)};
        *topic++ =
            (repl__list_offsets_request_topic){repl__span_of(replica->topic), {partition, 1}};
        partition++;
    }
    return repl__call_encode(call, &request, out, err);
}

static void take_list_offsets(repl__call *call, const void *message, const repl_error *failure)
{
    repl__fetcher *fetcher = REPL__OWNER(call, repl__fetcher, list_offsets);
    const repl__list_offsets_response *response = message;
    for (size_t i = 0; response && i < response->topics.count; i++) {
        const repl__list_offsets_response_topic *topic = &response->topics.items[i];
        for (size_t k = 0; k < topic->partitions.count; k++) {
            const repl__list_offsets_response_partition *answer = &topic->partitions.items[k];
            repl__replica *replica = find_asker(fetcher, topic->name, answer->index, false);
            if (replica && answer->error)
                repl__follower_refused(replica, answer->error);
            else if (replica)
                repl__out_of_range_take_offset(replica, answer->offset);
        }
    }
    give_up(&fetcher->offsets_asked);
    if (failure)
        give_up(&fetcher->offsets_to_ask);
    repl__fetcher_wake(fetcher);
}

static int write_epoch_end(repl__call *call, repl_output *out, repl_error *err)
{
    repl__fetcher *fetcher = REPL__OWNER(call, repl__fetcher, epoch_end);
    size_t count = mark_asked(&fetcher->epochs_to_ask, &fetcher->epochs_asked);
    if (!count)
        return REPL_EEND;
    repl__arena *arena = repl__call_arena(call);
    repl__epoch_end_request request = {.replica_id = asker_id(fetcher)};
    repl__epoch_end_request_partition *partition =
        repl__arena_alloc(arena, count, sizeof *partition);
    if (!partition || !REPL__ARRAY_ALLOC(arena, request.topics, count))
        return repl__fail_memory(err);
    repl__epoch_end_request_topic *topic = request.topics.items;
    REPL__LIST_EACH (link, &fetcher->epochs_asked) {
        const repl__replica *replica = repl__queued_replica(link);
        *partition = (repl__epoch_end_request_partition){replica->index, replica->leader_epoch,
                                                         replica->follow.asked_epoch};
        *topic++ = (repl__epoch_end_request_topic){repl__span_of(replica->topic), {partition, 1}};
        partition++;
    }
    return repl__call_encode(call, &request, out, err);
}

static void take_epoch_end(repl__call *call, const void *message, const repl_error *failure)
{
    repl__fetcher *fetcher = REPL__OWNER(call, repl__fetcher, epoch_end);
    const repl__epoch_end_response *response = message;
    for (size_t i = 0; response && i < response->topics.count; i++) {
        const repl__epoch_end_response_topic *topic = &response->topics.items[i];
        for (size_t k = 0; k < topic->partitions.count; k++) {
            const repl__epoch_end_response_partition *answer = &topic->partitions.items[k];
            repl__replica *replica = find_asker(fetcher, topic->name, answer->index, true);
            if (replica && answer->error)
                repl__follower_refused(replica, answer->error);
            else if (replica)
                repl__out_of_range_take_epoch_end(replica, answer->leader_epoch,
                                                  answer->end_offset);
        }
    }
    give_up(&fetcher->epochs_asked);
    if (failure)
        give_up(&fetcher->epochs_to_ask);
    repl__fetcher_wake(fetcher);
}

void repl__offset_requests_init(repl__fetcher *fetcher)
{
    fetcher->list_offsets = (repl__call){
        .api = &repl__list_offsets_api, .write = write_list_offsets, .done = take_list_offsets};
    fetcher->epoch_end =
        (repl__call){.api = &repl__epoch_end_api, .write = write_epoch_end, .done = take_epoch_end};
    repl__list_init(&fetcher->offsets_to_ask);
    repl__list_init(&fetcher->offsets_asked);
    repl__list_init(&fetcher->epochs_to_ask);
    repl__list_init(&fetcher->epochs_asked);
}

void repl__offset_requests_send(repl__fetcher *fetcher)
{
    if (!repl__list_empty(&fetcher->offsets_to_ask))
        repl__client_submit(fetcher->client, &fetcher->list_offsets);
    if (!repl__list_empty(&fetcher->epochs_to_ask))
        repl__client_submit(fetcher->client, &fetcher->epoch_end);
}
