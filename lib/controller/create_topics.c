#include "controller/create_topics.h"

#include "controller/configs.h"
#include "controller/placement.h"
#include "protocol/create_partitions.h"

#define METADATA_TOPIC "__cluster_metadata"

int repl__check_creatable_name(repl__decision *decision, repl__span name)
{
    if (repl__span_is(name, METADATA_TOPIC))
        return repl__refuse(decision, KAFKA_INVALID_REQUEST, "%s is the metadata log's name",
                            METADATA_TOPIC);
    if (!repl__topic_name_valid(name))
        return repl__refuse(decision, KAFKA_INVALID_TOPIC_EXCEPTION,
                            "a topic's name has 1 to 249 of a-z, A-Z, 0-9, '.', '_' and '-', and "
                            "is not '.' or '..'");
    return 0;
}

static int check_new_name(repl__decision *decision, repl__span name)
{
    if (!repl__may_on_topic(decision, REPL__ACL_CREATE, name) &&
        !repl__may_on_cluster(decision, REPL__ACL_CREATE))
        return repl__refuse(decision, KAFKA_TOPIC_AUTHORIZATION_FAILED, "not authorized");
    int rc = repl__check_creatable_name(decision, name);
    if (rc)
        return rc;
    /* Kafka Streams and Connect look for the words "already exists". */
    if (repl__topics_by_name(&decision->state.topics, name))
        return repl__refuse(decision, KAFKA_TOPIC_ALREADY_EXISTS, "Topic '%.*s' already exists.",
                            REPL__QUOTED(name));
    const repl__meta_topic *twin = repl__topics_twin(&decision->state.topics, name);
    if (twin)
        return repl__refuse(decision, KAFKA_INVALID_TOPIC_EXCEPTION,
                            "the name collides with topic %s: '.' and '_' count as the same",
                            twin->name);
    return 0;
}

static int64_t partition_count_of(const repl__decision *decision,
                                  const repl__creatable_topic *topic)
{
    if (topic->assignments.count)
        return (int64_t)topic->assignments.count;
    return topic->partition_count == -1
               ? repl__decider_setting(decision->decider, REPL__NUM_PARTITIONS)
               : topic->partition_count;
}

static int assign_all(repl__decision *decision, const repl__creatable_topic *topic,
                      const repl_uuid *id)
{
    size_t count = topic->assignments.count;
    if (topic->partition_count != -1 || topic->replication_factor != -1)
        return repl__refuse(decision, KAFKA_INVALID_REQUEST,
                            "with an assignment, the partition count and the replication factor "
                            "must both be -1");
    repl__i32_array *lists = repl__decision_alloc(decision, count, sizeof *lists);
    bool *is_given = repl__decision_alloc(decision, count, sizeof *is_given);
    if (!lists || !is_given)
        return REPL_ENOMEM;
    for (size_t i = 0; i < count; i++) {
        const repl__creatable_assignment *assignment = &topic->assignments.items[i];
        size_t index = (size_t)assignment->index;
        if (index >= count || is_given[index])
            return repl__refuse(decision, KAFKA_INVALID_REPLICA_ASSIGNMENT,
                                "the assignment must have each partition from 0 to %zu once",
                                count - 1);
        is_given[index] = true;
        lists[index] = assignment->replicas;
    }
    int rc = 0;
    for (size_t i = 0; !rc && !decision->rc && i < count; i++)
        rc = repl__assign_partition(decision, id, (int32_t)i, lists[i], lists[0].count);
    return rc;
}

static int write_partitions(repl__placer *placer, const repl__creatable_topic *topic,
                            repl__created_topic *result)
{
    repl__decision *decision = placer->decision;
    result->partition_count = (int32_t)partition_count_of(decision, topic);
    if (topic->assignments.count) {
        result->replication_factor = (int16_t)topic->assignments.items[0].replicas.count;
        return assign_all(decision, topic, &result->id);
    }
    result->replication_factor = topic->replication_factor;
    if (topic->replication_factor == -1)
        result->replication_factor =
            (int16_t)repl__decider_setting(decision->decider, REPL__DEFAULT_REPLICATION_FACTOR);
    if (result->replication_factor <= 0)
        return repl__refuse(decision, KAFKA_INVALID_REPLICATION_FACTOR,
                            "the replication factor must be above 0, or -1 for the default");
    if (result->partition_count <= 0)
        return repl__refuse(decision, KAFKA_INVALID_PARTITIONS,
                            "the number of partitions must be above 0, or -1 for the default");
    result->replication_factor = (int16_t)repl__placer_factor(placer, result->replication_factor);
    return repl__place_partitions(placer, &result->id, 0, result->partition_count,
                                  result->replication_factor);
}

int repl__write_topic(repl__decision *decision, repl__span name, const repl_uuid *id,
                      const repl__creatable_config *configs, size_t config_count)
{
    repl__emit(decision, REPL_META_TOPIC, 0, &(repl__topic_record){name, *id});
    int rc = 0;
    for (size_t i = 0; !rc && !decision->rc && i < config_count; i++) {
        if (!configs[i].value.data)
            return repl__refuse(decision, KAFKA_INVALID_CONFIG, "%.*s has a null value",
                                REPL__QUOTED(configs[i].name));
        rc = repl__set_config(decision, &(repl__config_record){REPL_META_RESOURCE_TOPIC, name,
                                                               configs[i].name, configs[i].value});
    }
    return rc;
}

/* `plain` is the description of a topic with no settings of its own, which many replies share. */
static void describe_configs(repl__decision *decision, bool has_own, repl__created_topic *plain,
                             repl__created_topic *result)
{
    size_t count = 0;
    const repl__config_def *defs = repl__config_defs(REPL_META_RESOURCE_TOPIC, &count);
    repl__config_scope scope = repl__decision_scope(decision);
    if (!plain->configs.items && REPL__REPLY_ALLOC(decision, plain->configs, count)) {
        for (size_t i = 0; i < count; i++) {
            repl__config_chain chain;
            repl__topic_config_chain(&scope, (repl__span){0}, &defs[i], &chain);
            plain->configs.items[i] = (repl__created_config){
                .name = repl__span_of(defs[i].name),
                .value = repl__decision_keep(decision, chain.values[0].value),
                .source = chain.values[0].source};
        }
    }
    /* The internal setting is last, and is shown only where it is set. */
    result->configs = plain->configs;
    if (decision->rc || (has_own && !REPL__REPLY_ALLOC(decision, result->configs, count)))
        return;
    for (size_t i = 0; has_own && i < count; i++) {
        repl__created_config *config = &result->configs.items[i];
        *config = plain->configs.items[i];
        repl__span own = repl__config_value_of(scope.entries, REPL_META_RESOURCE_TOPIC,
                                               result->name, config->name);
        if (own.data) {
            config->value = repl__decision_keep(decision, own);
            config->source = REPL__SOURCE_TOPIC;
        }
    }
    result->configs.count -= result->configs.items[count - 1].source != REPL__SOURCE_TOPIC;
}

static int create_topic(repl__placer *placer, const repl__creatable_topic *topic,
                        repl__created_topic *plain, repl__created_topic *out)
{
    repl__decision *decision = placer->decision;
    int rc = check_new_name(decision, topic->name);
    if (rc)
        return rc;
    repl__created_topic result = {.name = topic->name};
    repl__random_uuid(decision->decider->engine, &result.id);
    repl__savepoint point;
    repl__savepoint_begin(decision, &point);
    rc = repl__write_topic(decision, topic->name, &result.id, topic->configs.items,
                           topic->configs.count);
    if (!rc && topic->configs.count)
        rc = repl__check_topic_configs(decision, topic->name, false);
    if (repl__savepoint_end(decision, &point, rc ? rc : write_partitions(placer, topic, &result)))
        return REPL_EREJECTED;
    if (repl__may_on_topic(decision, REPL__ACL_DESCRIBE_CONFIGS, topic->name)) {
        describe_configs(decision, topic->configs.count > 0, plain, &result);
        *out = result;
    } else {
        out->id = result.id;
        out->config_error = KAFKA_TOPIC_AUTHORIZATION_FAILED;
    }
    return 0;
}

static repl__item_key creatable_key(const void *request, size_t index)
{
    return (repl__item_key){
        .name = ((const repl__create_topics_request *)request)->topics.items[index].name};
}

static int refuse_repeat(repl__decision *decision)
{
    return repl__refuse(decision, KAFKA_INVALID_REQUEST, "the request names the topic twice");
}

static repl__created_topic not_created(repl__span name)
{
    /* Kafka sends an empty list of settings, and not a null. */
    static const repl__created_config none[1];
    return (repl__created_topic){.name = name,
                                 .partition_count = -1,
                                 .replication_factor = -1,
                                 .configs.items = (repl__created_config *)none};
}

static int create_topics(repl__decision *decision, const void *body, void *reply)
{
    const repl__create_topics_request *request = body;
    repl__create_topics_response *response = reply;
    size_t count = request->topics.count;
    uint64_t partitions = 0;
    for (size_t i = 0; i < count; i++)
        partitions +=
            (uint64_t)REPL__MAX(partition_count_of(decision, &request->topics.items[i]), 1);
    int rc = repl__check_item_count(decision, partitions, "partitions");
    const bool *repeats = rc ? NULL : repl__find_repeats(decision, request, count, creatable_key);
    if (!repeats || !REPL__REPLY_ALLOC(decision, response->topics, count))
        return rc;
    decision->is_dry_run = request->validate_only;
    repl__placer placer = {.decision = decision};
    repl__created_topic plain = {0};
    for (size_t i = 0; !decision->rc && i < count; i++) {
        const repl__creatable_topic *topic = &request->topics.items[i];
        repl__created_topic *result = &response->topics.items[i];
        *result = not_created(topic->name);
        rc = repeats[i] ? refuse_repeat(decision) : create_topic(&placer, topic, &plain, result);
        repl__decision_answer(decision, rc, &result->error, &result->message);
    }
    return 0;
}

static void refuse_topics(const void *body, void *reply, repl__arena *arena, int16_t code,
                          repl__span message)
{
    const repl__create_topics_request *request = body;
    repl__create_topics_response *response = reply;
    (void)REPL__ARRAY_ALLOC(arena, response->topics, request->topics.count);
    for (size_t i = 0; i < response->topics.count; i++) {
        response->topics.items[i] = not_created(request->topics.items[i].name);
        response->topics.items[i].error = code;
        response->topics.items[i].message = repl__message_for_item(message, i);
    }
}

const repl__operation repl__create_topics_operation = {.api = &repl__create_topics_api,
                                                       .is_atomic = true,
                                                       .decide = create_topics,
                                                       .refuse_items = refuse_topics};

static int check_growth(repl__decision *decision, const repl__growing_topic *asked, int32_t count)
{
    if (asked->partition_count <= count)
        return repl__refuse(decision, KAFKA_INVALID_PARTITIONS,
                            "the topic has %d partition(s), so %d would be no increase", count,
                            asked->partition_count);
    size_t added = (size_t)(asked->partition_count - count);
    if (asked->assignments.items && asked->assignments.count != added)
        return repl__refuse(decision, KAFKA_INVALID_REPLICA_ASSIGNMENT,
                            "%zu partition(s) are added, but %zu are assigned", added,
                            asked->assignments.count);
    int rc = repl__check_item_count(decision, added, "partitions");
    if (!rc && asked->partition_count > REPL__MOST_TOPIC_PARTITIONS)
        return repl__refuse(decision, KAFKA_INVALID_PARTITIONS, "a topic has at most %d partitions",
                            REPL__MOST_TOPIC_PARTITIONS);
    return rc;
}

/* That of the first partition, once a reassignment of it is over. In a standalone cluster the lists
 * follow the brokers, and say nothing of what was asked for. */
static size_t factor_of(const repl__decision *decision, const repl__meta_topic *topic,
                        const repl__growing_topic *asked)
{
    uint32_t index = 0;
    const repl__meta_partition *first = repl__topic_next_partition(topic, &index);
    if (!first || decision->decider->policy.leads_alone)
        return asked->assignments.count ? asked->assignments.items[0].replicas.count : 1;
    return (size_t)REPL__MAX(first->counts[REPL__REPLICAS] - first->counts[REPL__REMOVING], 1);
}

static int grow_topic(repl__placer *placer, const repl__growing_topic *asked)
{
    repl__decision *decision = placer->decision;
    if (!repl__may_on_topic(decision, REPL__ACL_ALTER, asked->name))
        return repl__refuse(decision, KAFKA_TOPIC_AUTHORIZATION_FAILED, "not authorized");
    const repl__meta_topic *topic = repl__topics_by_name(&decision->state.topics, asked->name);
    if (!topic)
        return repl__refuse(decision, KAFKA_UNKNOWN_TOPIC_OR_PARTITION, "there is no such topic");
    repl_uuid id = topic->id;
    int32_t first = (int32_t)topic->partition_end;
    size_t factor = factor_of(decision, topic, asked);
    int rc = check_growth(decision, asked, first);
    if (rc)
        return rc;
    repl__savepoint point;
    repl__savepoint_begin(decision, &point);
    if (!asked->assignments.items)
        rc = repl__place_partitions(placer, &id, first, asked->partition_count, (int64_t)factor);
    for (size_t i = 0; !rc && !decision->rc && i < asked->assignments.count; i++)
        rc = repl__assign_partition(decision, &id, first + (int32_t)i,
                                    asked->assignments.items[i].replicas, factor);
    return repl__savepoint_end(decision, &point, rc);
}

static repl__item_key growing_key(const void *request, size_t index)
{
    return (repl__item_key){
        .name = ((const repl__create_partitions_request *)request)->topics.items[index].name};
}

static int create_partitions(repl__decision *decision, const void *body, void *reply)
{
    const repl__create_partitions_request *request = body;
    repl__create_partitions_response *response = reply;
    size_t count = request->topics.count;
    int rc = repl__check_item_count(decision, count, "topics");
    const bool *repeats = rc ? NULL : repl__find_repeats(decision, request, count, growing_key);
    if (!repeats || !REPL__REPLY_ALLOC(decision, response->topics, count))
        return rc;
    decision->is_dry_run = request->validate_only;
    repl__placer placer = {.decision = decision};
    for (size_t i = 0; !decision->rc && i < count; i++) {
        repl__grown_topic *result = &response->topics.items[i];
        result->name = request->topics.items[i].name;
        rc = repeats[i] ? refuse_repeat(decision) : grow_topic(&placer, &request->topics.items[i]);
        repl__decision_answer(decision, rc, &result->error, &result->message);
    }
    return 0;
}

static void refuse_growth(const void *body, void *reply, repl__arena *arena, int16_t code,
                          repl__span message)
{
    const repl__create_partitions_request *request = body;
    repl__create_partitions_response *response = reply;
    (void)REPL__ARRAY_ALLOC(arena, response->topics, request->topics.count);
    for (size_t i = 0; i < response->topics.count; i++)
        response->topics.items[i] = (repl__grown_topic){request->topics.items[i].name, code,
                                                        repl__message_for_item(message, i)};
}

const repl__operation repl__create_partitions_operation = {.api = &repl__create_partitions_api,
                                                           .is_atomic = true,
                                                           .decide = create_partitions,
                                                           .refuse_items = refuse_growth};
