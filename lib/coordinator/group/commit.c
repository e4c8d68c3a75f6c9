/* OffsetCommit, TxnOffsetCommit and OffsetDelete. A partition that is refused by itself gets its
 * error first. Whatever then fails the request goes to all the others. */
#include "coordinator/group/classic.h"
#include "coordinator/group/offsets.h"
#include "coordinator/group/requests.h"
#include "coordinator/group/sweep.h"
#include "protocol/group_offsets.h"

#define MEMBER_EPOCH_VERSION 9
#define TOPIC_ID_VERSION 10
#define TXN_ADDS_PARTITION_VERSION 5
#define TXN_TOPIC_ID_VERSION 6

static bool is_transactional(const repl__request *request)
{
    return request->handler == &repl__txn_offset_commit_handler;
}

/* Whether the version has the errors of the consumer protocol. */
static bool knows_epochs(const repl__request *request)
{
    return request->version >=
           (is_transactional(request) ? TXN_TOPIC_ID_VERSION : MEMBER_EPOCH_VERSION);
}

static void refuse_rest(repl__request *request, void *part, int16_t kafka_code)
{
    (void)part;
    repl__offset_commit_response *reply = request->reply;
    if (is_transactional(request)) {
        if (kafka_code == KAFKA_COORDINATOR_LOAD_IN_PROGRESS && request->version < 2)
            kafka_code = KAFKA_COORDINATOR_NOT_AVAILABLE;
        /* A check that fails gives the older of two errors, and this version knows the newer. */
        else if (kafka_code == KAFKA_INVALID_TXN_STATE && request->version == 4)
            kafka_code = KAFKA_TRANSACTION_ABORTABLE;
    }
    for (size_t t = 0; t < reply->topics.count; t++)
        for (size_t i = 0; i < reply->topics.items[t].partitions.count; i++)
            if (!reply->topics.items[t].partitions.items[i].error)
                reply->topics.items[t].partitions.items[i].error = kafka_code;
}

static int16_t check_topic(const repl__request *request, repl__span name, const repl__topic **topic)
{
    *topic = repl__topic_named(repl__request_broker(request), name);
    int16_t code = repl__authorize_topic(request->context, REPL__ACL_READ, name);
    return code == KAFKA_TOPIC_AUTHORIZATION_FAILED ? code : 0;
}

static int16_t check_partition(int16_t topic_code, const repl__topic *topic, int32_t index)
{
    return topic_code || repl__partition_of(topic, index) ? topic_code
                                                          : KAFKA_UNKNOWN_TOPIC_OR_PARTITION;
}

/* Makes the answers, and gives each topic both its name and its id. Returns how many partitions
 * are not refused. With a refusal, all get that. */
static size_t list_answers(repl__request *request, repl__offset_commit_topic_array topics,
                           int16_t refusal)
{
    repl__offset_commit_response *reply = request->reply;
    bool by_id =
        request->version >= (is_transactional(request) ? TXN_TOPIC_ID_VERSION : TOPIC_ID_VERSION);
    size_t accepted = 0;
    (void)REPL__ANSWERS_ALLOC(request, reply->topics, topics.count);
    for (size_t t = 0; t < reply->topics.count; t++) {
        repl__offset_commit_topic *asked = &topics.items[t];
        repl__offset_error_topic *answer = &reply->topics.items[t];
        const repl__topic *topic =
            by_id ? repl__topic_with_id(repl__request_broker(request), &asked->id) : NULL;
        answer->name = asked->name =
            repl__request_keep(request, topic ? repl__span_of(topic->name) : asked->name);
        answer->id = asked->id;
        int16_t code = refusal;
        if (!code)
            code = by_id && !topic ? KAFKA_UNKNOWN_TOPIC_ID
                                   : check_topic(request, asked->name, &topic);
        if (topic)
            asked->id = topic->id;
        (void)REPL__ANSWERS_ALLOC(request, answer->partitions, asked->partitions.count);
        for (size_t i = 0; i < answer->partitions.count; i++) {
            int32_t index = asked->partitions.items[i].index;
            answer->partitions.items[i] =
                (repl__offset_error){index, check_partition(code, topic, index)};
            accepted += !answer->partitions.items[i].error;
        }
    }
    return request->arena.failed ? 0 : accepted;
}

/* An older epoch will do for partitions that the member has held since then. */
static bool has_held_since(const repl__request *request, const repl__offset_commit_request *commit,
                           const repl__group_member *member)
{
    const repl__offset_commit_response *reply = request->reply;
    for (size_t t = 0; t < commit->topics.count; t++) {
        for (size_t i = 0; i < commit->topics.items[t].partitions.count; i++) {
            const repl__offset_error *answer = &reply->topics.items[t].partitions.items[i];
            repl__set_item item = {commit->topics.items[t].id, answer->index, 0};
            const repl__set_item *held = repl__set_find(member->assigned, &item);
            if (!held)
                held = repl__set_find(member->revoking, &item);
            if (!answer->error && (!held || held->epoch > commit->generation))
                return false;
        }
    }
    return true;
}

static int16_t check_consumer(const repl__request *request,
                              const repl__offset_commit_request *commit, const repl__group *group)
{
    const repl__group_member *member = repl__member_find(group, commit->member_id);
    if (!member)
        return KAFKA_UNKNOWN_MEMBER_ID;
    bool is_classic = repl__member_classic(member) != NULL;
    if (!is_classic && !is_transactional(request) && !knows_epochs(request))
        return KAFKA_UNSUPPORTED_VERSION;
    if (commit->generation == member->epoch ||
        (commit->generation < member->epoch && has_held_since(request, commit, member)))
        return 0;
    return is_classic || !knows_epochs(request) ? KAFKA_ILLEGAL_GENERATION
                                                : KAFKA_STALE_MEMBER_EPOCH;
}

static int16_t check_committer(const repl__request *request,
                               const repl__offset_commit_request *commit, const repl__group *group)
{
    bool is_foreign = group && group->type > REPL__GROUP_CONSUMER;
    if (is_foreign || (!group && commit->generation >= 0))
        return knows_epochs(request) ? KAFKA_GROUP_ID_NOT_FOUND : KAFKA_ILLEGAL_GENERATION;
    bool is_anonymous =
        commit->generation < 0 && !commit->member_id.length && !commit->instance_id.data;
    if (!group || (commit->generation < 0 && !group->member_count) ||
        (is_anonymous && is_transactional(request)))
        return 0;
    if (group->type == REPL__GROUP_CONSUMER)
        return check_consumer(request, commit, group);
    repl__group_member *member = NULL;
    int16_t code = repl__member_check(group, commit->member_id, commit->instance_id, &member);
    if (code || commit->generation != group->classic.generation)
        return code ? code : KAFKA_ILLEGAL_GENERATION;
    if (is_transactional(request))
        return 0;
    if (group->classic.state == REPL__CLASSIC_COMPLETING)
        return KAFKA_REBALANCE_IN_PROGRESS;
    repl__classic_renew_session(member);
    return 0;
}

/* Kafka counts the units of a Java string. */
static size_t utf16_units(repl__span text)
{
    size_t units = 0;
    for (size_t i = 0; i < text.length; i++)
        units += (size_t)((text.data[i] & 0xc0) != 0x80) + ((uint8_t)text.data[i] >= 0xf0);
    return units;
}

static bool passes_limit(const repl__groups *groups, const repl__group *group, size_t added)
{
    if (!added || added + (group ? group->offset_count : 0) <=
                      (size_t)repl__setting(groups->engine, REPL__GROUP_MAX_OFFSETS))
        return repl__groups_limit(groups,
                                  (repl__group_growth){.groups = !group, .offsets = added}) != NULL;
    repl__groups_warn(groups, "repl.group.max.offsets");
    return true;
}

static int16_t put_offsets(repl__request *request, const repl__offset_commit_request *commit,
                           const repl__groups *groups)
{
    const repl__group *group = repl__group_find(groups, commit->group_id);
    int16_t code = check_committer(request, commit, group);
    if (code)
        return code;
    repl__offset_commit_response *reply = request->reply;
    size_t most_units = (size_t)repl__setting(groups->engine, REPL__OFFSET_METADATA_MAX);
    int64_t now_ms = repl__wall_ms(groups->engine);
    int64_t expire_ms = -1;
    if (commit->retention_ms != -1 &&
        __builtin_add_overflow(now_ms, commit->retention_ms, &expire_ms))
        expire_ms = INT64_MAX;
    size_t added = 0;
    bool grows = false;
    for (size_t t = 0; t < commit->topics.count; t++) {
        const repl__offset_commit_topic *asked = &commit->topics.items[t];
        const repl__offset_topic *known = repl__offset_topic_find(group, asked->name);
        repl__turn_spend(groups->engine, asked->partitions.count);
        for (size_t i = 0; i < asked->partitions.count; i++) {
            const repl__offset_commit_partition *given = &asked->partitions.items[i];
            int16_t *error = &reply->topics.items[t].partitions.items[i].error;
            if (!*error && utf16_units(given->metadata) > most_units)
                *error = KAFKA_OFFSET_METADATA_TOO_LARGE;
            if (*error)
                continue;
            const repl__offset_slot *slot = repl__offset_slot_find(known, given->index);
            added += !slot;
            grows =
                grows || !slot || given->metadata.length > slot->committed.value.metadata.length;
            repl__offset_value value = {given->offset, given->leader_epoch, given->metadata,
                                        now_ms,        expire_ms,           asked->id};
            repl__offset_put(groups, commit->group_id, asked->name, given->index, &value);
        }
    }
    if (!grows || !passes_limit(groups, group, added))
        return 0;
    repl__shard_discard(groups->shard);
    return KAFKA_INVALID_COMMIT_OFFSET_SIZE;
}

static void answer_commit(repl__request *request, const repl__groups *groups, int16_t code)
{
    if (code)
        refuse_rest(request, NULL,
                    code == KAFKA_MESSAGE_TOO_LARGE ? KAFKA_INVALID_COMMIT_OFFSET_SIZE : code);
    else
        repl__reply_hold(request, groups, refuse_rest, NULL);
}

static int start_commit(repl__request *request, repl_error *err)
{
    (void)err;
    const repl__offset_commit_request *body = request->body;
    if (!list_answers(request, body->topics,
                      repl__authorize_group(request->context, REPL__ACL_READ, body->group_id)))
        return 0;
    repl__shard *shard = NULL;
    int16_t code = repl__shard_for(request->service, body->group_id, &shard);
    if (!code)
        code = put_offsets(request, body, shard->state);
    if (!code)
        code = repl__shard_write(shard);
    answer_commit(request, code ? NULL : shard->state, code);
    return 0;
}

static int commit_in_transaction(repl__request *request, repl__shard *shard, int16_t kafka_code,
                                 repl_error *err)
{
    (void)err;
    const repl__txn_offset_commit_request *body = request->body;
    repl__offset_commit_request commit = {
        body->group_id, body->generation, body->member_id, body->instance_id, -1, body->topics};
    if (!kafka_code)
        kafka_code = put_offsets(request, &commit, shard->state);
    if (!kafka_code)
        kafka_code =
            repl__shard_write_transactional(shard, body->producer_id, body->producer_epoch);
    answer_commit(request, kafka_code ? NULL : shard->state, kafka_code);
    return 0;
}

static int start_txn_commit(repl__request *request, repl_error *err)
{
    const repl__txn_offset_commit_request *body = request->body;
    int16_t code =
        repl__authorize_transactional_id(request->context, REPL__ACL_WRITE, body->transactional_id);
    if (!code)
        code = repl__authorize_group(request->context, REPL__ACL_READ, body->group_id);
    if (!list_answers(request, body->topics, code))
        return 0;
    repl__shard *shard = NULL;
    code = body->group_id.length ? repl__shard_for(request->service, body->group_id, &shard)
                                 : KAFKA_INVALID_GROUP_ID;
    if (code) {
        refuse_rest(request, NULL, code);
        return 0;
    }
    repl__txn_producer producer = {body->transactional_id, body->producer_id, body->producer_epoch,
                                   request->version < TXN_ADDS_PARTITION_VERSION};
    return repl__join_transaction(request, shard, &producer, commit_in_transaction, err);
}

static void refuse_delete(repl__request *request, void *part, int16_t kafka_code)
{
    (void)part;
    *(repl__offset_delete_response *)request->reply =
        (repl__offset_delete_response){.error = kafka_code};
}

static int16_t delete_from_topic(repl__request *request, const repl__subscribed *subscribed,
                                 const repl__offset_delete_topic *asked,
                                 repl__offset_error_topic *answer)
{
    const repl__group *group = subscribed->group;
    repl__shard *shard = group->home->shard;
    const repl__topic *topic = NULL;
    int16_t topic_code = check_topic(request, asked->name, &topic);
    bool is_subscribed = repl__subscribed_has(subscribed, asked->name);
    answer->name = asked->name;
    (void)REPL__ANSWERS_ALLOC(request, answer->partitions, asked->partitions.count);
    for (size_t i = 0; i < answer->partitions.count; i++) {
        int32_t index = asked->partitions.items[i];
        int16_t code = check_partition(topic_code, topic, index);
        answer->partitions.items[i] = (repl__offset_error){
            index, !code && is_subscribed ? KAFKA_GROUP_SUBSCRIBED_TO_TOPIC : code};
        if (code || is_subscribed ||
            !repl__offset_slot_find(repl__offset_topic_find(group, asked->name), index))
            continue;
        repl__offset_put(group->home, group->id.name, asked->name, index, NULL);
        if (repl__shard_write_is_large(shard) && (code = repl__shard_write(shard)))
            return code;
    }
    return repl__shard_write(shard);
}

static int16_t delete_offsets(repl__request *request, const repl__group *group)
{
    const repl__offset_delete_request *body = request->body;
    repl__offset_delete_response *reply = request->reply;
    if (!group || group->type > REPL__GROUP_CONSUMER)
        return KAFKA_GROUP_ID_NOT_FOUND;
    if (group->type == REPL__GROUP_CLASSIC && group->member_count &&
        !repl__span_is(group->classic.protocol_type, REPL__CONSUMER_PROTOCOL))
        return KAFKA_NON_EMPTY_GROUP;
    repl__subscribed subscribed = repl__subscribed_of(group);
    int16_t code = 0;
    (void)REPL__ANSWERS_ALLOC(request, reply->topics, body->topics.count);
    for (size_t t = 0; t < reply->topics.count && !code; t++)
        code = delete_from_topic(request, &subscribed, &body->topics.items[t],
                                 &reply->topics.items[t]);
    repl__subscribed_release(&subscribed);
    return repl__write_refusal(group->home, code);
}

static int start_delete(repl__request *request, repl_error *err)
{
    (void)err;
    const repl__offset_delete_request *body = request->body;
    repl__groups *groups = NULL;
    int16_t code = repl__groups_for_named(request, REPL__ACL_DELETE, body->group_id, &groups);
    if (!code)
        code = delete_offsets(request, repl__group_find(groups, body->group_id));
    if (code)
        refuse_delete(request, NULL, code);
    else
        repl__reply_hold(request, groups, refuse_delete, NULL);
    return 0;
}

const repl__handler repl__offset_commit_handler = {
    .api = &repl__offset_commit_api,
    .start = start_commit,
    .finish = repl__group_request_finish,
    .pipelined = true,
    .drops_frame = true,
};

const repl__handler repl__txn_offset_commit_handler = {
    .api = &repl__txn_offset_commit_api,
    .start = start_txn_commit,
    .finish = repl__group_request_finish,
};

const repl__handler repl__offset_delete_handler = {
    .api = &repl__offset_delete_api,
    .start = start_delete,
    .finish = repl__group_request_finish,
};
