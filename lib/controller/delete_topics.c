/* DeleteTopics. It waits for no broker, so the name is free at once. */
#include "protocol/delete_topics.h"
#include "controller/decision.h"

static size_t count_of(const repl__delete_topics_request *request)
{
    return request->topics.count ? request->topics.count : request->names.count;
}

static repl__deleted_topic asked_at(const repl__delete_topics_request *request, size_t index)
{
    if (!request->topics.count)
        return (repl__deleted_topic){.name = request->names.items[index]};
    return (repl__deleted_topic){.name = request->topics.items[index].name,
                                 .id = request->topics.items[index].id};
}

/* Fills in whichever of the name and the id is missing, if the caller may know it. */
static int resolve(repl__decision *decision, repl__deleted_topic *item)
{
    bool by_name = item->name.data != NULL;
    if (by_name != repl__uuid_is_zero(&item->id))
        return repl__refuse(decision, KAFKA_INVALID_REQUEST,
                            "give either the topic's name or its id");
    const repl__topics *topics = &decision->state.topics;
    const repl__meta_topic *topic =
        by_name ? repl__topics_by_name(topics, item->name) : repl__topics_by_id(topics, &item->id);
    if (!topic && !by_name)
        return repl__refuse(decision, KAFKA_UNKNOWN_TOPIC_ID, "no topic has that id");
    repl__span name = topic ? repl__topic_name_of(topic) : item->name;
    bool may_describe = repl__may_on_topic(decision, REPL__ACL_DESCRIBE, name);
    bool is_allowed =
        (may_describe && (!topic || repl__may_on_topic(decision, REPL__ACL_DELETE, name))) ||
        repl__may_on_cluster(decision, REPL__ACL_DELETE);
    if (!by_name && (may_describe || is_allowed))
        item->name = repl__decision_keep(decision, name);
    if (!is_allowed)
        return repl__refuse(decision, KAFKA_TOPIC_AUTHORIZATION_FAILED, "not authorized");
    if (!topic)
        return repl__refuse(decision, KAFKA_UNKNOWN_TOPIC_OR_PARTITION, "there is no such topic");
    item->id = topic->id;
    return 0;
}

static repl__item_key resolved_key(const void *reply, size_t index)
{
    const repl__deleted_topic *item =
        &((const repl__delete_topics_response *)reply)->topics.items[index];
    return (repl__item_key){.name = {(const char *)item->id.bytes, sizeof item->id},
                            .kind = item->error};
}

static int delete_topics(repl__decision *decision, const void *body, void *reply)
{
    const repl__delete_topics_request *request = body;
    repl__delete_topics_response *response = reply;
    if (!repl__decider_setting(decision->decider, REPL__DELETE_TOPIC_ENABLE))
        return repl__refuse(decision,
                            decision->call->version < 3 ? KAFKA_INVALID_REQUEST
                                                        : KAFKA_TOPIC_DELETION_DISABLED,
                            "delete.topic.enable is false");
    size_t count = count_of(request);
    int rc = repl__check_item_count(decision, count, "topics");
    if (rc || !REPL__REPLY_ALLOC(decision, response->topics, count))
        return rc;
    for (size_t i = 0; i < count; i++) {
        repl__deleted_topic *item = &response->topics.items[i];
        *item = asked_at(request, i);
        repl__decision_answer(decision, resolve(decision, item), &item->error, &item->message);
    }
    const bool *repeats = repl__find_repeats(decision, response, count, resolved_key);
    for (size_t i = 0; repeats && i < count; i++) {
        repl__deleted_topic *item = &response->topics.items[i];
        if (!item->error && repeats[i]) {
            item->error = KAFKA_INVALID_REQUEST;
            item->message = repl__span_of("the request names the topic twice");
        } else if (!item->error) {
            repl__emit(decision, REPL_META_REMOVE_TOPIC, 0,
                       &(repl__topic_record){.topic_id = item->id});
        }
    }
    return 0;
}

static void refuse_deletions(const void *request, void *reply, repl__arena *arena, int16_t code,
                             repl__span message)
{
    repl__delete_topics_response *response = reply;
    (void)REPL__ARRAY_ALLOC(arena, response->topics, count_of(request));
    for (size_t i = 0; i < response->topics.count; i++) {
        response->topics.items[i] = asked_at(request, i);
        response->topics.items[i].error = code;
        response->topics.items[i].message = repl__message_for_item(message, i);
    }
}

const repl__operation repl__delete_topics_operation = {.api = &repl__delete_topics_api,
                                                       .is_atomic = true,
                                                       .decide = delete_topics,
                                                       .refuse_items = refuse_deletions};
