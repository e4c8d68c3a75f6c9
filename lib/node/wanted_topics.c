#include "node/wanted_topics.h"

#include "base/kafka_errors.h"
#include "protocol/create_partitions.h"
#include "quorum/metadata_log.h"

#define RETRY_MS 250

typedef struct wanted_topic {
    repl__link link;
    repl__wanted_topics *owner;
    repl__admin_call call;
    repl__arena arena;
    repl__timer retry;
    int32_t partition_count;
    repl__creatable_topic creation;
    repl__growing_topic growth;
    union {
        repl__create_topics_request create;
        repl__create_partitions_request grow;
    } request;
    union {
        repl__create_topics_response create;
        repl__create_partitions_response grow;
    } reply;
    char name[];
} wanted_topic;

static void drop(wanted_topic *topic)
{
    repl__broker *broker = topic->owner->broker;
    repl__admin_cancel(&topic->call);
    repl__timer_stop(broker->engine, &topic->retry);
    repl__unlink(&topic->link);
    repl__arena_release(&topic->arena);
    repl__free(broker->mem, topic);
}

static void finish(wanted_topic *topic)
{
    repl__wanted_topics *owner = topic->owner;
    drop(topic);
    if (repl__list_empty(&owner->topics))
        repl__task_post(owner->broker->engine, owner->done);
}

/* Another node may be doing the same, so the image has the last word on all but a bad request. */
static void on_answer(repl__admin_call *call, const repl_error *failure)
{
    wanted_topic *topic = REPL__OWNER(call, wanted_topic, call);
    repl_engine *engine = topic->owner->broker->engine;
    const repl__created_topic *created = topic->reply.create.topics.items;
    const repl__grown_topic *grown = topic->reply.grow.topics.items;
    bool creates = call->call.operation == &repl__create_topics_operation;
    int error = KAFKA_NONE;
    if (!failure && (creates ? topic->reply.create.topics.count : topic->reply.grow.topics.count))
        error = creates ? created->error : grown->error;
    if (error != KAFKA_INVALID_TOPIC_EXCEPTION && error != KAFKA_POLICY_VIOLATION) {
        repl__timer_start(engine, &topic->retry, error || failure ? RETRY_MS : 0);
        return;
    }
    repl__span message = creates ? created->message : grown->message;
    repl__say(engine, REPL_LEVEL_ERROR, "topic %s was not added: %.*s", topic->name,
              (int)message.length, message.data ? message.data : "");
    finish(topic);
}

static void ask(repl__timer *timer)
{
    wanted_topic *topic = REPL__OWNER(timer, wanted_topic, retry);
    repl__broker *broker = topic->owner->broker;
    repl_meta_topic known = {.size = sizeof known};
    bool exists = !repl_meta_image_topic(broker->image, topic->name, &known);
    if (exists && known.partition_count >= (uint32_t)topic->partition_count) {
        finish(topic);
        return;
    }
    int32_t timeout_ms = (int32_t)repl__setting(broker->engine, REPL__REQUEST_TIMEOUT_MS);
    if (exists)
        topic->request.grow = (repl__create_partitions_request){{&topic->growth, 1}, timeout_ms};
    else
        topic->request.create = (repl__create_topics_request){{&topic->creation, 1}, timeout_ms};
    const repl__operation *operation =
        exists ? &repl__create_partitions_operation : &repl__create_topics_operation;
    repl__arena_reset(&topic->arena);
    memset(&topic->reply, 0, sizeof topic->reply);
    topic->call = (repl__admin_call){.call = {operation, &topic->request, &topic->reply,
                                              &topic->arena, operation->api->max_version},
                                     .patience_ms = timeout_ms,
                                     .done = on_answer};
    bool is_complete = false;
    if (repl__admin_start(broker, &topic->call, &is_complete, NULL))
        repl__timer_start(broker->engine, &topic->retry, RETRY_MS);
    else if (is_complete)
        on_answer(&topic->call, NULL);
}

void repl__wanted_topics_init(repl__wanted_topics *wanted, repl__broker *broker, repl__task *done)
{
    *wanted = (repl__wanted_topics){.broker = broker, .done = done};
    repl__list_init(&wanted->topics);
}

int repl__wanted_topics_add(repl__wanted_topics *wanted, const char *name, int32_t partitions,
                            repl_error *err)
{
    if (partitions < 1 || partitions >= REPL__MOST_BATCH_RECORDS)
        return repl__fail(err, REPL_EINVAL, "topic %s: %d partitions is not between 1 and %d", name,
                          partitions, REPL__MOST_BATCH_RECORDS - 1);
    if (!strcmp(name, REPL__METADATA_TOPIC))
        return repl__fail(err, REPL_EINVAL, "the topic name %s is reserved", name);
    size_t name_bytes = strlen(name) + 1;
    wanted_topic *topic = repl__calloc(wanted->broker->mem, 1, sizeof *topic + name_bytes);
    if (!topic)
        return repl__fail_memory(err);
    memcpy(topic->name, name, name_bytes);
    topic->owner = wanted;
    topic->arena = repl__arena_on(wanted->broker->mem);
    topic->retry.fire = ask;
    topic->partition_count = partitions;
    topic->creation = (repl__creatable_topic){repl__span_of(topic->name), partitions, -1};
    topic->growth = (repl__growing_topic){repl__span_of(topic->name), partitions};
    repl__list_append(&wanted->topics, &topic->link);
    if (wanted->has_begun)
        repl__timer_start(wanted->broker->engine, &topic->retry, 0);
    return 0;
}

bool repl__wanted_topics_begin(repl__wanted_topics *wanted)
{
    if (!wanted->has_begun) {
        REPL__LIST_EACH (link, &wanted->topics)
            repl__timer_start(wanted->broker->engine, &REPL__OWNER(link, wanted_topic, link)->retry,
                              0);
    }
    wanted->has_begun = true;
    return repl__list_empty(&wanted->topics);
}

void repl__wanted_topics_release(repl__wanted_topics *wanted)
{
    while (wanted->broker && !repl__list_empty(&wanted->topics))
        drop(REPL__OWNER(wanted->topics.next, wanted_topic, link));
}
