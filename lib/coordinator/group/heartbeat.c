/* ConsumerGroupHeartbeat. */
#include "base/pattern.h"
#include "coordinator/group/assignor.h"
#include "coordinator/group/consumer.h"
#include "coordinator/group/mixed.h"
#include "coordinator/group/requests.h"

#define PATTERN_WORK 200 /* To compile one. */

/* Of topics, or of owned partitions. No record holds more, and sorting them would take long. */
#define MOST_LISTED 250000

static bool is_empty(repl__span text)
{
    return text.data && !repl__span_trim(text).length;
}

static const char *fault_of(const repl__consumer_heartbeat_request *body, int16_t version)
{
    int32_t epoch = body->member_epoch;
    size_t owned = 0;
    for (size_t i = 0; i < body->owned.count; i++)
        owned += body->owned.items[i].partitions.count;
    if (owned > MOST_LISTED || body->topics.count > MOST_LISTED)
        return "a member may list at most 250000 topics, and as many partitions";
    if (is_empty(body->member_id) && (version > 0 || epoch > 0 || epoch == REPL__EPOCH_LEFT))
        return "the member id is empty";
    if (is_empty(body->group_id) || is_empty(body->instance_id) || is_empty(body->rack))
        return "the group id, instance id or rack is empty";
    if (!epoch && body->rebalance_timeout_ms == -1)
        return "a joining member must give its rebalance timeout";
    if (!epoch && (!body->owned.items || body->owned.count))
        return "a joining member must give an empty list of partitions";
    if (!epoch && !body->topics.items && !body->regex.data)
        return "a joining member must give topics or a pattern";
    if (epoch == REPL__EPOCH_AWAY && !body->instance_id.data)
        return "only a static member may leave for a while";
    return epoch < REPL__EPOCH_AWAY ? "the member epoch is invalid" : NULL;
}

static int check_request(const repl__request *request, repl_error *why)
{
    const repl__consumer_heartbeat_request *body = request->body;
    const repl__broker *broker = repl__request_broker(request);
    if (!repl__consumer_protocol_is_on(broker))
        return repl__reject(
            why, KAFKA_UNSUPPORTED_VERSION,
            "the cluster's group.version is 0, so only the classic protocol is served");
    if (repl__authorize_group(request->context, REPL__ACL_READ, body->group_id))
        return repl__reject(why, KAFKA_GROUP_AUTHORIZATION_FAILED, "the group may not be read");
    for (size_t i = 0; i < body->topics.count; i++)
        if (repl__authorize_topic(request->context, REPL__ACL_DESCRIBE, body->topics.items[i]) ==
            KAFKA_TOPIC_AUTHORIZATION_FAILED)
            return repl__reject(why, KAFKA_TOPIC_AUTHORIZATION_FAILED,
                                "a topic may not be described");
    const char *fault = fault_of(body, request->version);
    if (fault)
        return repl__reject(why, KAFKA_INVALID_REQUEST, "%s", fault);
    if (body->assignor.data && !repl__assignor_is_offered(broker->engine, body->assignor))
        return repl__reject(
            why, KAFKA_UNSUPPORTED_ASSIGNOR,
            "the assignor must be uniform or range, and in group.consumer.assignors");
    return 0;
}

static int rejected(repl_error *why, int16_t code)
{
    if (code == KAFKA_MESSAGE_TOO_LARGE)
        return repl__reject(
            why, KAFKA_UNKNOWN_SERVER_ERROR,
            "the group's records would pass max.message.bytes of __consumer_offsets");
    return code ? repl__reject(why, code, "%s", repl__kafka_error_name(code)) : 0;
}

static int leave(repl__request *request, repl__group *group, repl_error *why)
{
    const repl__consumer_heartbeat_request *body = request->body;
    repl__consumer_heartbeat_response *reply = request->reply;
    repl__group_member *member = NULL;
    int16_t code = repl__member_check(group, body->member_id, body->instance_id, &member);
    if (code)
        return rejected(why, code);
    reply->member_id = body->member_id;
    reply->member_epoch = body->member_epoch;
    if (body->member_epoch == REPL__EPOCH_LEFT) {
        member->is_leaving = true;
        return rejected(why, repl__consumer_remove_leavers(group));
    }
    repl__holding away = {
        REPL__EPOCH_AWAY, member->previous_epoch, member->state, member->assigned, {0}};
    repl__consumer_put_holding(group, &request->arena, member->id.name, &away);
    code = repl__groups_write(group->home, &request->arena);
    if (!code)
        repl__timer_stop(group->home->engine, &member->deadline);
    return rejected(why, code);
}

static int check_pattern(repl__groups *groups, const repl__group *group, repl__span text,
                         repl_error *why)
{
    if (!text.length || (group && repl__tally_of(&groups->space, &group->regexes, text)))
        return 0;
    repl__pattern *pattern = NULL;
    repl_error cause = REPL__ERROR_INIT;
    int rc = repl__pattern_new(groups->shard->mem, text, &pattern, &cause);
    repl__pattern_free(pattern);
    repl__turn_spend(groups->engine, PATTERN_WORK);
    if (rc == REPL_ENOMEM)
        return rejected(why, KAFKA_COORDINATOR_NOT_AVAILABLE);
    return rc ? repl__reject(why, KAFKA_INVALID_REGULAR_EXPRESSION,
                             "the pattern is not a valid regular expression: %s", cause.message)
              : 0;
}

static int check_room(const repl__groups *groups, const repl__group *group,
                      const repl__consumer_heartbeat_request *body, repl_error *why)
{
    const repl__group_member *member = NULL;
    if (group && !(member = repl__member_find(group, body->member_id)))
        member = repl__member_with_instance(group, body->instance_id);
    if (member ? body->topics.count <= member->info->topics.count : body->member_epoch != 0)
        return 0;
    const char *limit =
        repl__groups_limit(groups, (repl__group_growth){.groups = !group, .members = !member});
    if (!member && group &&
        group->member_count >= (size_t)repl__setting(groups->engine, REPL__CONSUMER_MAX_SIZE))
        limit = "group.consumer.max.size";
    return limit
               ? repl__reject(why, KAFKA_GROUP_MAX_SIZE_REACHED, "the member would pass %s", limit)
               : 0;
}

/* Finds the member, or for a join the static member that it replaces. Either may be NULL then. */
static int identify(const repl__group *group, const repl__consumer_heartbeat_request *body,
                    repl__member_update *update, repl__group_member **member, repl_error *why)
{
    if (!body->member_epoch) {
        *member = repl__member_find(group, update->member_id);
        repl__group_member *holder = repl__member_with_instance(group, body->instance_id);
        if (!holder || (holder == *member && holder->epoch != REPL__EPOCH_AWAY))
            return 0;
        if ((holder->epoch != REPL__EPOCH_AWAY && !repl__member_classic(holder)) ||
            (*member && *member != holder))
            return repl__reject(why, KAFKA_UNRELEASED_INSTANCE_ID,
                                "another member has the instance id, and has not left");
        *member = update->replaced = holder;
        return 0;
    }
    int16_t code = repl__member_check(group, body->member_id, body->instance_id, member);
    if (code || body->member_epoch == (*member)->epoch)
        return rejected(why, code);
    /* The reply that raised its epoch may have been lost. */
    const repl__partition_set *owned = update->owned;
    if (body->member_epoch < (*member)->epoch && body->member_epoch == (*member)->previous_epoch &&
        owned && repl__set_shared(*owned, (*member)->assigned) == owned->count)
        return 0;
    return repl__reject(
        why, KAFKA_FENCED_MEMBER_EPOCH,
        "the member's epoch is %d, so it must give up its partitions and join again",
        (*member)->epoch);
}

/* A null field, or a timeout of -1, is unchanged. */
static repl__member_value merged_info(repl__request *request, const repl__group_member *member)
{
    repl__consumer_heartbeat_request *body = request->body;
    repl__member_value info =
        member ? *member->info : (repl__member_value){.regex = repl__span_of("")};
    repl__names_sort(&body->topics);
    info.instance_id = body->instance_id.data ? body->instance_id : info.instance_id;
    info.rack = body->rack.data ? body->rack : info.rack;
    info.topics = body->topics.items ? body->topics : info.topics;
    info.regex = body->regex.data ? body->regex : info.regex;
    info.assignor = body->assignor.data ? body->assignor : info.assignor;
    if (body->rebalance_timeout_ms != -1)
        info.rebalance_timeout_ms = body->rebalance_timeout_ms;
    info.client_id = repl__request_client_id(request);
    info.client_host = repl__request_client_host(request);
    info.classic.items = NULL;
    info.classic.count = 0;
    return info;
}

static void list_assignment(repl__request *request, const repl__group_member *member)
{
    repl__consumer_heartbeat_response *reply = request->reply;
    repl__member_partitions_array topics = repl__set_to_record(&request->arena, member->assigned);
    if (!REPL__ARRAY_ALLOC(&request->arena, reply->assignment, 1) ||
        !REPL__ARRAY_ALLOC(&request->arena, reply->assignment.items->topics, topics.count))
        return;
    for (size_t t = 0; t < topics.count; t++)
        reply->assignment.items->topics.items[t] =
            (repl__owned_partitions){topics.items[t].topic_id, topics.items[t].partitions};
}

static int beat(repl__request *request, repl__group *group, bool is_new_group, repl_error *why)
{
    const repl__consumer_heartbeat_request *body = request->body;
    repl__consumer_heartbeat_response *reply = request->reply;
    repl__partition_set owned = repl__set_of_owned(&request->arena, body->owned);
    repl__member_update update = {.request = request,
                                  .member_id = body->member_id.length
                                                   ? body->member_id
                                                   : repl__consumer_new_member_id(request),
                                  .owned = body->owned.items ? &owned : NULL,
                                  .is_new_group = is_new_group};
    repl__group_member *member = NULL;
    int rc = identify(group, body, &update, &member, why);
    if (rc)
        return rc;
    repl__member_value info = merged_info(request, member);
    update.info = &info;
    int16_t code = request->arena.failed ? KAFKA_COORDINATOR_NOT_AVAILABLE
                                         : repl__consumer_update(group, &update, &member);
    if (code)
        return rejected(why, code);
    reply->member_id = update.member_id;
    reply->member_epoch = member->epoch;
    reply->interval_ms = repl__consumer_heartbeat_ms(group);
    /* A client sends every field after an error or a lost reply. */
    bool is_full = body->rebalance_timeout_ms != -1 && (body->topics.items || body->regex.data) &&
                   body->owned.items;
    if (is_full || update.has_new_assignment)
        list_assignment(request, member);
    return 0;
}

static int serve(repl__request *request, repl__groups *groups, repl_error *why)
{
    const repl__consumer_heartbeat_request *body = request->body;
    repl__group *group = repl__group_find(groups, body->group_id);
    bool is_consumer = group && group->type == REPL__GROUP_CONSUMER;
    if (!is_consumer && (body->member_epoch || (group && group->type != REPL__GROUP_CLASSIC)))
        return repl__reject(why, KAFKA_GROUP_ID_NOT_FOUND,
                            "there is no consumer group of that name");
    if (body->member_epoch < 0)
        return leave(request, group, why);
    int rc = check_room(groups, group, body, why);
    if (!rc)
        rc = check_pattern(groups, group, body->regex, why);
    if (rc)
        return rc;
    if (is_consumer)
        return beat(request, group, false, why);
    bool is_new = !group || !group->member_count;
    if (!group && !(group = repl__group_enter(groups, body->group_id)))
        return rejected(why, KAFKA_COORDINATOR_NOT_AVAILABLE);
    const char *obstacle = NULL;
    int16_t code = repl__mixed_upgrade(group, &obstacle);
    if (obstacle)
        return repl__reject(why, code, "the classic group cannot become a consumer group: %s",
                            obstacle);
    return code ? rejected(why, code) : beat(request, group, is_new, why);
}

static void refuse(repl__request *request, void *part, int16_t kafka_code)
{
    (void)part;
    *(repl__consumer_heartbeat_response *)request->reply =
        (repl__consumer_heartbeat_response){.error = kafka_code};
}

static int start(repl__request *request, repl_error *err)
{
    (void)err;
    const repl__consumer_heartbeat_request *body = request->body;
    repl_error why = REPL__ERROR_INIT;
    repl__shard *shard = NULL;
    int rc = check_request(request, &why);
    if (!rc)
        rc = rejected(&why, repl__shard_for(request->service, body->group_id, &shard));
    if (!rc)
        rc = serve(request, shard->state, &why);
    if (!rc) {
        repl__reply_hold(request, shard->state, refuse, NULL);
        return 0;
    }
    refuse(request, NULL, (int16_t)why.kafka_code);
    ((repl__consumer_heartbeat_response *)request->reply)->message =
        repl__request_keep(request, repl__span_of(why.message));
    return 0;
}

const repl__handler repl__consumer_heartbeat_handler = {
    .api = &repl__consumer_heartbeat_api,
    .start = start,
    .finish = repl__group_request_finish,
};
