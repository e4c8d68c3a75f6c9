/* OffsetFetch. Versions before 8 name one group, and are served as a list of one. */
#include "coordinator/group/offsets.h"
#include "coordinator/group/requests.h"
#include "protocol/group_offsets.h"

#define GROUP_ERROR_VERSION 2
#define GROUP_LIST_VERSION 8
#define TOPIC_ID_VERSION 10

static repl__offset_fetch_answer no_offset(int32_t index, int16_t error)
{
    return (repl__offset_fetch_answer){index, -1, -1, repl__span_of(""), error};
}

/* An offset of an earlier topic of the same name is no offset. */
static bool is_current(const repl__offset_slot *slot, const repl__topic *topic)
{
    const repl_uuid *id = &slot->committed.value.topic_id;
    return slot->committed.record_offset >= 0 &&
           (!topic || repl__uuid_is_zero(id) || repl__uuid_equal(id, &topic->id));
}

static repl__offset_fetch_answer answer_of(repl__request *request, const repl__topic *topic,
                                           const repl__offset_slot *slot, int32_t index)
{
    const repl__offset_fetch_request *body = request->body;
    if (slot && slot->pending && body->require_stable)
        return no_offset(index, KAFKA_UNSTABLE_OFFSET_COMMIT);
    if (!slot || !is_current(slot, topic))
        return no_offset(index, 0);
    const repl__offset_value *value = &slot->committed.value;
    return (repl__offset_fetch_answer){index, value->offset, value->leader_epoch,
                                       repl__request_keep(request, value->metadata), 0};
}

static void fetch_topic(repl__request *request, const repl__group *group,
                        const repl__offset_fetch_topic *asked, int16_t code,
                        repl__offset_fetch_answer_topic *answer)
{
    const repl__broker *broker = repl__request_broker(request);
    bool by_id = request->version >= TOPIC_ID_VERSION;
    const repl__topic *topic =
        by_id ? repl__topic_with_id(broker, &asked->id) : repl__topic_named(broker, asked->name);
    repl__span name = topic ? repl__span_of(topic->name) : asked->name;
    if (by_id && !topic)
        code = KAFKA_UNKNOWN_TOPIC_ID;
    else if (!code && repl__authorize_topic(request->context, REPL__ACL_DESCRIBE, name) ==
                          KAFKA_TOPIC_AUTHORIZATION_FAILED)
        code = KAFKA_TOPIC_AUTHORIZATION_FAILED;
    const repl__offset_topic *stored = repl__offset_topic_find(group, name);
    *answer = (repl__offset_fetch_answer_topic){.name = asked->name, .id = asked->id};
    (void)REPL__ANSWERS_ALLOC(request, answer->partitions, asked->partitions.count);
    for (size_t i = 0; i < answer->partitions.count; i++) {
        int32_t index = asked->partitions.items[i];
        answer->partitions.items[i] =
            code ? no_offset(index, code)
                 : answer_of(request, topic, repl__offset_slot_find(stored, index), index);
    }
    repl__turn_spend(broker->engine, asked->partitions.count / 4);
}

static int by_index(const void *left, const void *right)
{
    int32_t a = ((const repl__offset_fetch_answer *)left)->index;
    int32_t b = ((const repl__offset_fetch_answer *)right)->index;
    return (a > b) - (a < b);
}

static void fetch_all(repl__request *request, const repl__group *group,
                      repl__offset_fetch_answer_topic_array *answers)
{
    const repl__offset_fetch_request *body = request->body;
    const repl__broker *broker = repl__request_broker(request);
    answers->items =
        repl__arena_alloc(&request->arena, group->offset_topics.count, sizeof *answers->items);
    REPL__TABLE_EACH (named, &group->offset_topics) {
        const repl__offset_topic *stored = (repl__offset_topic *)named;
        const repl__topic *topic = repl__topic_named(broker, stored->name.name);
        if ((!topic && request->version >= TOPIC_ID_VERSION) ||
            !repl__may_describe_topic(request, stored->name.name))
            continue;
        repl__offset_fetch_answer *found =
            repl__arena_alloc(&request->arena, stored->slots.count, sizeof *found);
        if (!answers->items || !found)
            return;
        size_t count = 0;
        REPL__TABLE_EACH (node, &stored->slots) {
            const repl__offset_slot *slot = (repl__offset_slot *)node;
            if (is_current(slot, topic) || (slot->pending && body->require_stable))
                found[count++] = answer_of(request, topic, slot, slot->index);
        }
        repl__sort(found, count, sizeof *found, by_index);
        if (count)
            answers->items[answers->count++] =
                (repl__offset_fetch_answer_topic){repl__request_keep(request, stored->name.name),
                                                  topic ? topic->id : (repl_uuid){{0}},
                                                  {found, count}};
    }
    repl__turn_spend(broker->engine, group->offset_count / 4);
}

static int16_t check_fetcher(const repl__group *group, const repl__offset_fetch_group *asked)
{
    if (!group || group->type != REPL__GROUP_CONSUMER ||
        (!asked->member_id.data && asked->member_epoch < 0))
        return 0;
    const repl__group_member *member = repl__member_find(group, asked->member_id);
    if (!member)
        return KAFKA_UNKNOWN_MEMBER_ID;
    if (member->epoch == asked->member_epoch)
        return 0;
    return repl__member_classic(member) ? KAFKA_ILLEGAL_GENERATION : KAFKA_STALE_MEMBER_EPOCH;
}

/* Clients do not retry COORDINATOR_NOT_AVAILABLE here. */
static void refuse(repl__request *request, void *part, int16_t kafka_code)
{
    (void)request;
    repl__offset_fetch_answer_group *answer = part;
    answer->error =
        kafka_code == KAFKA_COORDINATOR_NOT_AVAILABLE ? KAFKA_NOT_COORDINATOR : kafka_code;
    answer->topics.count = 0;
}

static void fetch_listed(repl__request *request, const repl__group *group,
                         const repl__offset_fetch_group *asked,
                         repl__offset_fetch_answer_group *answer)
{
    (void)REPL__ANSWERS_ALLOC(request, answer->topics, asked->topics.count);
    for (size_t t = 0; t < answer->topics.count; t++)
        fetch_topic(request, group, &asked->topics.items[t], answer->error,
                    &answer->topics.items[t]);
}

static bool fetch_group(repl__request *request, size_t index)
{
    const repl__offset_fetch_group *asked =
        &((repl__offset_fetch_request *)request->body)->groups.items[index];
    repl__offset_fetch_answer_group *answer =
        &((repl__offset_fetch_response *)request->reply)->groups.items[index];
    repl__groups *groups = NULL;
    answer->group_id = asked->group_id;
    int16_t code = repl__groups_for(request, REPL__ACL_DESCRIBE, asked->group_id, &groups);
    const repl__group *group = code ? NULL : repl__group_find(groups, asked->group_id);
    if (code || (code = check_fetcher(group, asked))) {
        refuse(request, answer, code);
        return true;
    }
    if (asked->topics.items)
        fetch_listed(request, group, asked, answer);
    else if (group)
        fetch_all(request, group, &answer->topics);
    repl__reply_hold(request, groups, refuse, answer);
    return true;
}

static int start(repl__request *request, repl_error *err)
{
    repl__offset_fetch_request *body = request->body;
    repl__offset_fetch_response *reply = request->reply;
    if (request->version < GROUP_LIST_VERSION) {
        if (!REPL__ARRAY_ALLOC(&request->arena, body->groups, 1))
            return repl__request_too_large(request, err);
        *body->groups.items = (repl__offset_fetch_group){body->group_id, {0}, -1, body->topics};
    }
    (void)REPL__ANSWERS_ALLOC(request, reply->groups, body->groups.count);
    repl__request_each(request, reply->groups.count, fetch_group);
    return 0;
}

static int finish(repl__request *request, repl_error *err)
{
    const repl__offset_fetch_request *body = request->body;
    repl__offset_fetch_response *reply = request->reply;
    if (request->version < GROUP_LIST_VERSION && reply->groups.count) {
        repl__offset_fetch_answer_group *answer = reply->groups.items;
        if (answer->error && request->version < GROUP_ERROR_VERSION)
            fetch_listed(request, NULL, body->groups.items, answer);
        reply->error = answer->error;
        reply->topics = answer->topics;
    }
    return repl__group_request_finish(request, err);
}

const repl__handler repl__offset_fetch_handler = {
    .api = &repl__offset_fetch_api,
    .start = start,
    .finish = finish,
};
