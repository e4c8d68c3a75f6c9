/* ListGroups, DescribeGroups, ConsumerGroupDescribe and DeleteGroups. */
#include "coordinator/group/assignor.h"
#include "coordinator/group/classic.h"
#include "coordinator/group/consumer.h"
#include "coordinator/group/offsets.h"
#include "coordinator/group/requests.h"
#include "protocol/copy.h"
#include "protocol/group_admin.h"
#include "protocol/listings.h"

#define UNKNOWN_GROUP_IS_ERROR_VERSION 6
#define MOST_FILTER_WORDS 100
#define MOST_SORTED_IDS 10000 /* In a longer list, an id that is repeated is answered again. */

static const char *const type_names[] = {"classic", "consumer", "share", "streams"};

/* The layout of the items of the reply's one list. */
static const repl__layout *answer_layout(const repl__request *request)
{
    const repl__layout *reply = request->handler->api->response;
    return reply->fields[reply->field_count - 1].layout;
}

static bool passes_filter(const repl__span *words, size_t count, const char *name)
{
    for (size_t i = 0; i < count; i++) {
        repl__span word = repl__span_trim(words[i]);
        size_t same = 0;
        while (same < word.length && name[same] && (word.data[same] | 0x20) == (name[same] | 0x20))
            same++;
        if (same == word.length && !name[same])
            return true;
    }
    return !count;
}

static void refuse_list(repl__request *request, void *part, int16_t kafka_code)
{
    (void)part;
    *(repl__list_groups_response *)request->reply =
        (repl__list_groups_response){.error = kafka_code};
}

static void list_shard(repl__request *request, const repl__groups *groups, bool sees_all)
{
    const repl__list_groups_request *body = request->body;
    repl__list_groups_response *reply = request->reply;
    REPL__LIST_EACH (at, &groups->all) {
        const repl__group *group = REPL__OWNER(at, repl__group, link);
        const char *state = repl__group_state_name(group);
        const char *type = type_names[group->type];
        if (!passes_filter(body->states.items, body->states.count, state) ||
            !passes_filter(body->types.items, body->types.count, type))
            continue;
        if (!sees_all &&
            !repl__permits(request->context, &(repl__action){REPL__ACL_DESCRIBE,
                                                             REPL__RESOURCE_GROUP, group->id.name}))
            continue;
        repl__span protocol = group->type == REPL__GROUP_CLASSIC
                                  ? repl__request_keep(request, group->classic.protocol_type)
                                  : repl__span_of(type);
        reply->groups.items[reply->groups.count++] =
            (repl__listed_group){repl__request_keep(request, group->id.name), protocol,
                                 repl__span_of(state), repl__span_of(type)};
    }
    repl__turn_spend(groups->engine, groups->by_id.count / 4);
}

static int start_list(repl__request *request, repl_error *err)
{
    const repl__list_groups_request *body = request->body;
    repl__list_groups_response *reply = request->reply;
    repl__coordinator *coordinator = request->service;
    const repl__group_totals *totals = coordinator->shared;
    reply->error = body->states.count + body->types.count > MOST_FILTER_WORDS
                       ? KAFKA_INVALID_REQUEST
                       : repl__coordinator_readiness(coordinator);
    if (reply->error || !totals)
        return 0;
    reply->groups.items =
        repl__arena_alloc(&request->arena, totals->groups, sizeof *reply->groups.items);
    if (!reply->groups.items)
        return repl__request_too_large(request, err);
    bool sees_all =
        repl__permits(request->context, &(repl__action){REPL__ACL_DESCRIBE, REPL__RESOURCE_CLUSTER,
                                                        repl__span_of("kafka-cluster")});
    for (repl__shard *shard = NULL;
         !reply->error && (shard = repl__shard_after(coordinator, shard));) {
        list_shard(request, shard->state, sees_all);
        repl__reply_hold(request, shard->state, refuse_list, NULL);
    }
    return 0;
}

static void refuse_classic(repl__request *request, void *part, int16_t kafka_code)
{
    (void)request;
    repl__described_group *answer = part;
    *answer = (repl__described_group){
        .error = kafka_code, .group_id = answer->group_id, .operations = INT32_MIN};
}

static void describe_members(repl__request *request, const repl__group *group,
                             repl__described_group *answer)
{
    bool is_stable = group->classic.state == REPL__CLASSIC_STABLE;
    answer->state = repl__span_of(repl__group_state_name(group));
    answer->protocol_type = group->classic.protocol_type;
    answer->protocol = is_stable ? group->classic.protocol : (repl__span){0};
    if (!REPL__ARRAY_ALLOC(&request->arena, answer->members, group->member_count))
        return;
    repl__described_member *described = answer->members.items;
    REPL__LIST_EACH (at, &group->members) {
        repl__classic_member_value stored =
            repl__classic_stored_member(REPL__MEMBER_AT(at), group->classic.protocol);
        *described++ = (repl__described_member){stored.member_id,
                                                stored.instance_id,
                                                stored.client_id,
                                                stored.client_host,
                                                is_stable ? stored.subscription : (repl__bytes){0},
                                                is_stable ? stored.assignment : (repl__bytes){0}};
    }
    repl__turn_spend(group->home->engine, group->member_count);
}

static bool describe_classic(repl__request *request, size_t index)
{
    const repl__describe_groups_request *body = request->body;
    repl__described_group *answer =
        &((repl__describe_groups_response *)request->reply)->groups.items[index];
    repl__groups *groups = NULL;
    answer->group_id = body->group_ids.items[index];
    refuse_classic(request, answer,
                   repl__groups_for(request, REPL__ACL_DESCRIBE, answer->group_id, &groups));
    if (!groups)
        return true;
    const repl__group *group = repl__group_find(groups, answer->group_id);
    if (group && group->type == REPL__GROUP_CLASSIC) {
        describe_members(request, group, answer);
        (void)repl__codec_keep(&request->arena, answer_layout(request), answer);
    } else {
        answer->state = repl__span_of("Dead");
        answer->message = repl__span_of("there is no classic group of that name");
        answer->error =
            request->version >= UNKNOWN_GROUP_IS_ERROR_VERSION ? KAFKA_GROUP_ID_NOT_FOUND : 0;
    }
    if (body->include_operations && !answer->error)
        answer->operations = repl__group_operations(request->context, answer->group_id);
    repl__reply_hold(request, groups, refuse_classic, answer);
    return true;
}

static int start_describe(repl__request *request, repl_error *err)
{
    (void)err;
    const repl__describe_groups_request *body = request->body;
    repl__describe_groups_response *reply = request->reply;
    (void)REPL__ANSWERS_ALLOC(request, reply->groups, body->group_ids.count);
    repl__request_each(request, reply->groups.count, describe_classic);
    return 0;
}

static void refuse_consumer(repl__request *request, void *part, int16_t kafka_code)
{
    (void)request;
    repl__described_consumer_group *answer = part;
    *answer = (repl__described_consumer_group){
        .error = kafka_code, .group_id = answer->group_id, .operations = INT32_MIN};
}

/* False if it has a topic that the client may not describe. */
static bool describe_set(repl__request *request, repl__partition_set set,
                         repl__described_assignment *answer)
{
    const repl__broker *broker = repl__request_broker(request);
    repl__member_partitions_array topics = repl__set_to_record(&request->arena, set);
    answer->topics.items =
        repl__arena_alloc(&request->arena, topics.count, sizeof *answer->topics.items);
    for (size_t t = 0; answer->topics.items && t < topics.count; t++) {
        const repl__topic *topic = repl__topic_with_id(broker, &topics.items[t].topic_id);
        if (!topic)
            continue;
        if (!repl__may_describe_topic(request, repl__span_of(topic->name)))
            return false;
        answer->topics.items[answer->topics.count++] = (repl__described_partitions){
            topic->id, repl__span_of(topic->name), topics.items[t].partitions};
    }
    repl__turn_spend(broker->engine, 1 + set.count / 16);
    return true;
}

/* With what it has yet to give up. */
static repl__partition_set held_by(repl__request *request, const repl__group_member *member)
{
    repl__partition_set held =
        repl__set_with_room(&request->arena, member->assigned.count + member->revoking.count);
    for (size_t i = 0; i < member->assigned.count; i++)
        repl__set_add(&held, member->assigned.items[i]);
    for (size_t i = 0; i < member->revoking.count; i++)
        repl__set_add(&held, member->revoking.items[i]);
    repl__set_sort(&held);
    return held;
}

static int16_t describe_consumers(repl__request *request, const repl__group *group,
                                  repl__described_consumer_group *answer)
{
    if (!group || group->type != REPL__GROUP_CONSUMER)
        return KAFKA_GROUP_ID_NOT_FOUND;
    answer->state = repl__span_of(repl__group_state_name(group));
    answer->epoch = group->consumer.epoch;
    answer->assignment_epoch = group->consumer.target_epoch;
    answer->assignor = repl__span_of(repl__assignor_name(repl__assignor_of(group)));
    if (!REPL__ARRAY_ALLOC(&request->arena, answer->members, group->member_count))
        return 0;
    repl__described_consumer *described = answer->members.items;
    REPL__LIST_EACH (at, &group->members) {
        const repl__group_member *member = REPL__MEMBER_AT(at);
        const repl__member_value *info = member->info;
        *described = (repl__described_consumer){
            member->id.name, info->instance_id, info->rack,
            member->epoch,   info->client_id,   info->client_host,
            info->topics,    info->regex,       .type = (int8_t)!repl__member_classic(member)};
        if (!describe_set(request, held_by(request, member), &described->assignment) ||
            !describe_set(request, member->target, &described->target))
            return KAFKA_TOPIC_AUTHORIZATION_FAILED;
        described++;
    }
    (void)repl__codec_keep(&request->arena, answer_layout(request), answer);
    return 0;
}

static bool describe_consumer(repl__request *request, size_t index)
{
    const repl__consumer_describe_request *body = request->body;
    repl__described_consumer_group *answer =
        &((repl__consumer_describe_response *)request->reply)->groups.items[index];
    repl__groups *groups = NULL;
    answer->group_id = body->group_ids.items[index];
    refuse_consumer(
        request, answer,
        repl__consumer_protocol_is_on(repl__request_broker(request))
            ? repl__groups_for_named(request, REPL__ACL_DESCRIBE, answer->group_id, &groups)
            : KAFKA_UNSUPPORTED_VERSION);
    if (!groups)
        return true;
    int16_t code = describe_consumers(request, repl__group_find(groups, answer->group_id), answer);
    if (code) {
        refuse_consumer(request, answer, code);
        answer->message = repl__span_of(code == KAFKA_GROUP_ID_NOT_FOUND
                                            ? "there is no consumer group of that name"
                                            : "the group has a topic that may not be described");
    } else if (body->include_operations) {
        answer->operations = repl__group_operations(request->context, answer->group_id);
    }
    repl__reply_hold(request, groups, refuse_consumer, answer);
    return true;
}

static int start_consumer_describe(repl__request *request, repl_error *err)
{
    (void)err;
    const repl__consumer_describe_request *body = request->body;
    repl__consumer_describe_response *reply = request->reply;
    (void)REPL__ANSWERS_ALLOC(request, reply->groups, body->group_ids.count);
    repl__request_each(request, reply->groups.count, describe_consumer);
    return 0;
}

static void refuse_deletion(repl__request *request, void *part, int16_t kafka_code)
{
    (void)request;
    ((repl__deleted_group *)part)->error = kafka_code;
}

/* It goes on in a later turn only with many offsets, and then stops if a member has joined. */
static int16_t remove_group(repl__group *group, bool *is_cut_short)
{
    const repl__groups *groups = group->home;
    if (group->type > REPL__GROUP_CONSUMER)
        return KAFKA_UNSUPPORTED_VERSION;
    if (group->member_count)
        return KAFKA_NON_EMPTY_GROUP;
    REPL__TABLE_EACH (node, &group->offset_topics) {
        int16_t code = repl__offsets_remove((repl__offset_topic *)node, NULL, NULL, is_cut_short);
        *is_cut_short = !code && group->offset_count && repl__turn_is_spent(groups->engine);
        if (code || *is_cut_short)
            return code;
    }
    repl__group_put_tombstones(group);
    return repl__shard_write(groups->shard);
}

static bool delete_group(repl__request *request, size_t index)
{
    repl__deleted_group *answer =
        &((repl__delete_groups_response *)request->reply)->results.items[index];
    repl__groups *groups = NULL;
    answer->group_id = ((repl__delete_groups_request *)request->body)->group_ids.items[index];
    answer->error = repl__groups_for(request, REPL__ACL_DELETE, answer->group_id, &groups);
    if (!groups)
        return true;
    repl__group *group = repl__group_find(groups, answer->group_id);
    bool is_cut_short = false;
    answer->error = group ? repl__write_refusal(groups, remove_group(group, &is_cut_short))
                          : KAFKA_GROUP_ID_NOT_FOUND;
    if (answer->error == KAFKA_UNSUPPORTED_VERSION)
        answer->message =
            repl__span_of("only a Kafka broker can delete a share group or a streams group");
    if (!is_cut_short)
        repl__reply_hold(request, groups, refuse_deletion, answer);
    return !is_cut_short;
}

static int start_delete(repl__request *request, repl_error *err)
{
    (void)err;
    repl__delete_groups_request *body = request->body;
    repl__delete_groups_response *reply = request->reply;
    if (body->group_ids.count <= MOST_SORTED_IDS)
        repl__names_sort(&body->group_ids);
    (void)REPL__ANSWERS_ALLOC(request, reply->results, body->group_ids.count);
    repl__request_each(request, reply->results.count, delete_group);
    return 0;
}

const repl__handler repl__group_list_handler = {
    .api = &repl__list_groups_api,
    .start = start_list,
    .finish = repl__group_request_finish,
};

const repl__handler repl__describe_groups_handler = {
    .api = &repl__describe_groups_api,
    .start = start_describe,
    .finish = repl__group_request_finish,
};

const repl__handler repl__consumer_describe_handler = {
    .api = &repl__consumer_describe_api,
    .start = start_consumer_describe,
    .finish = repl__group_request_finish,
};

const repl__handler repl__delete_groups_handler = {
    .api = &repl__delete_groups_api,
    .start = start_delete,
    .finish = repl__group_request_finish,
};
