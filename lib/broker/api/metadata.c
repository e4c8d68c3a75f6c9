/* Metadata, answered from the metadata cache. */
#include "protocol/metadata.h"
#include "broker/api/handlers.h"
#include "broker/dir_reports.h"
#include "broker/endpoints.h"
#include "broker/partition.h"

#define LOOKUP_BY_ID_SINCE 12
#define TOP_ERROR_SINCE 13
#define NOT_ASKED INT32_MIN

/* A leader knows its ISR better than the metadata cache. */
static bool list_own_replicas(repl__arena *arena, const repl__replica *replica,
                              repl__metadata_partition *entry)
{
    repl__replica_state state;
    repl__replica_state_of(replica, &state);
    if (!REPL__ARRAY_ALLOC(arena, entry->replicas, state.replica_count) ||
        !REPL__ARRAY_ALLOC(arena, entry->isr, state.replica_count))
        return false;
    entry->isr.count = 0;
    for (size_t i = 0; i < state.replica_count; i++) {
        bool in_sync = false;
        entry->replicas.items[i] = repl__replica_member(replica, i, &in_sync);
        if (in_sync)
            entry->isr.items[entry->isr.count++] = entry->replicas.items[i];
    }
    return true;
}

static bool can_be_reached(const repl__request *request, int32_t id)
{
    repl__broker_endpoint unused;
    return repl__broker_endpoint_on(repl__broker_of(request), request->context->listener, id,
                                    &unused);
}

static bool list_offline(repl__request *request, const repl__partition *partition,
                         repl__metadata_partition *entry)
{
    const repl__broker *broker = repl__broker_of(request);
    repl__i32_array *offline = &entry->offline_replicas;
    for (size_t i = 0; broker->metadata_cache.has_every_live_broker && i < entry->replicas.count;
         i++) {
        if (can_be_reached(request, entry->replicas.items[i]) &&
            !repl__partition_is_lost_on(partition, entry->replicas.items[i]))
            continue;
        if (!offline->items)
            offline->items =
                repl__arena_alloc(&request->arena, entry->replicas.count, sizeof(int32_t));
        if (!offline->items)
            return false;
        offline->items[offline->count++] = entry->replicas.items[i];
    }
    return true;
}

static bool list_roles(repl__request *request, const repl__partition *partition,
                       repl__metadata_partition *entry)
{
    repl__broker *broker = repl__broker_of(request);
    entry->leader_epoch = -1;
    entry->leader_id = partition ? repl__partition_server(partition, &entry->leader_epoch) : -1;
    /* A new partition has its leader while its log is still being made. */
    bool is_down = entry->leader_id == broker->id && partition && !partition->replica &&
                   (!broker->image || repl__partition_has_failed(partition));
    if (is_down || !can_be_reached(request, entry->leader_id)) {
        entry->error = KAFKA_LEADER_NOT_AVAILABLE;
        entry->leader_id = -1;
    }
    if (!partition)
        return true;
    const repl__assignment *assignment = &partition->assignment;
    if (assignment->role == REPL__ROLE_LEADER && partition->replica)
        return list_own_replicas(&request->arena, partition->replica, entry);
    entry->replicas = (repl__i32_array){partition->node_ids, assignment->replica_count};
    if (partition->node_ids)
        entry->isr = (repl__i32_array){partition->node_ids + assignment->replica_count,
                                       assignment->isr_count};
    return true;
}

bool repl__describe_partition(repl__request *request, const repl__partition *partition,
                              repl__metadata_partition *entry)
{
    return list_roles(request, partition, entry) && list_offline(request, partition, entry);
}

static bool may(const repl__request *request, repl__acl_operation operation, repl__span topic)
{
    return repl__permits(request->context, &(repl__action){operation, REPL__RESOURCE_TOPIC, topic});
}

static repl__metadata_topic *next_entry(repl__request *request)
{
    repl__metadata_response *reply = request->reply;
    repl__metadata_topic *entry = &reply->topics.items[reply->topics.count++];
    entry->authorized_operations = NOT_ASKED;
    return entry;
}

static bool describe_topic(repl__request *request, const repl__topic *topic)
{
    repl__metadata_topic *entry = next_entry(request);
    entry->name = repl__span_of(topic->name);
    entry->id = topic->id;
    entry->is_internal = repl__topic_is_internal(topic);
    if (((const repl__metadata_request *)request->body)->include_topic_operations)
        entry->authorized_operations = repl__topic_operations(request->context, entry->name);
    bool fits = REPL__ARRAY_ALLOC(&request->arena, entry->partitions, topic->partition_count);
    for (size_t i = 0; fits && i < topic->partition_count; i++) {
        repl__metadata_partition *part = &entry->partitions.items[i];
        part->index = (int32_t)i;
        fits = repl__describe_partition(request, topic->partitions[i], part);
    }
    return fits;
}

static bool describe_all(repl__request *request)
{
    const repl__metadata_cache *metadata_cache = &repl__broker_of(request)->metadata_cache;
    REPL__LIST_EACH (link, &metadata_cache->topics) {
        const repl__topic *topic = REPL__OWNER(link, repl__topic, link);
        if (may(request, REPL__ACL_DESCRIBE, repl__span_of(topic->name)) &&
            !describe_topic(request, topic))
            return false;
    }
    return true;
}

static int16_t look_up(repl__request *request, const repl__metadata_request_topic *asked,
                       repl__topic **topic)
{
    if (!repl__uuid_is_zero(&asked->id) || !asked->name.data) {
        if (request->version < LOOKUP_BY_ID_SINCE)
            return KAFKA_INVALID_REQUEST;
        *topic = repl__topic_with_id(repl__broker_of(request), &asked->id);
        return *topic ? repl__authorize_topic(request->context, REPL__ACL_DESCRIBE,
                                              repl__span_of((*topic)->name))
                      : KAFKA_UNKNOWN_TOPIC_ID;
    }
    int16_t error = repl__authorize_topic(request->context, REPL__ACL_DESCRIBE, asked->name);
    if (error != KAFKA_TOPIC_AUTHORIZATION_FAILED && !repl__topic_name_valid(asked->name))
        return KAFKA_INVALID_TOPIC_EXCEPTION;
    *topic = repl__topic_named(repl__broker_of(request), asked->name);
    if (error || *topic)
        return error;
    return repl__is_under_acls(request->context) && repl__creates_on_first_use(request) &&
                   !repl__may_create_topic(request, asked->name)
               ? KAFKA_TOPIC_AUTHORIZATION_FAILED
               : KAFKA_UNKNOWN_TOPIC_OR_PARTITION;
}

static bool describe_asked(repl__request *request)
{
    const repl__metadata_request *asked = request->body;
    for (size_t i = 0; i < asked->topics.count; i++) {
        repl__topic *topic = NULL;
        int16_t error = look_up(request, &asked->topics.items[i], &topic);
        if (error) {
            repl__metadata_topic *entry = next_entry(request);
            entry->error = error;
            entry->name = asked->topics.items[i].name;
            entry->id = asked->topics.items[i].id;
            if (asked->include_topic_operations && (error == KAFKA_UNKNOWN_TOPIC_OR_PARTITION ||
                                                    error == KAFKA_INVALID_TOPIC_EXCEPTION))
                entry->authorized_operations =
                    repl__topic_operations(request->context, entry->name);
        } else if (topic->request_serial != request->serial) {
            topic->request_serial = request->serial;
            if (!describe_topic(request, topic))
                return false;
        }
    }
    return true;
}

static bool describe_cluster(repl__request *request)
{
    const repl__broker *broker = repl__broker_of(request);
    const repl__metadata_request *asked = request->body;
    repl__metadata_response *reply = request->reply;
    if (broker->cluster_id[0])
        reply->cluster_id = repl__span_of(broker->cluster_id);
    reply->controller_id = broker->metadata_cache.controller_id;
    reply->authorized_operations = NOT_ASKED;
    if (asked->include_cluster_operations)
        reply->authorized_operations = repl__cluster_operations(request->context);
    if (!REPL__ARRAY_ALLOC(&request->arena, reply->brokers, broker->metadata_cache.broker_count))
        return false;
    reply->brokers.count = 0;
    for (size_t i = 0; i < broker->metadata_cache.broker_count; i++)
        reply->brokers.count += repl__broker_endpoint_on(
            broker, request->context->listener, broker->metadata_cache.brokers[i].id,
            &reply->brokers.items[reply->brokers.count]);
    return true;
}

/* Such a follower finds its leader by asking for every topic, which no later one does. It cannot
 * register, and would take this node for a Kafka broker. An error makes it say so, and wait. */
static bool refuse_follower_of_1_0(repl__request *request)
{
    repl__broker *broker = repl__broker_of(request);
    const repl__metadata_request *asked = request->body;
    repl__cursor in = repl__cursor_over(request->frame.data, request->frame.length);
    repl__request_header header;
    if (!broker->is_standalone || !request->context->is_peer || request->context->is_local ||
        asked->topics.items || asked->include_topic_operations ||
        request->version < TOP_ERROR_SINCE || repl__request_header_read(&in, &header, NULL) ||
        !repl__span_is(header.client_id, "librepl"))
        return false;
    if (!broker->has_met_old_follower)
        repl__say(broker->engine, REPL_LEVEL_WARNING,
                  "the follower at %s runs release 1.0, and copies nothing until you upgrade it",
                  repl_conn_host(request->context->conn));
    broker->has_met_old_follower = true;
    ((repl__metadata_response *)request->reply)->error = KAFKA_UNSUPPORTED_VERSION;
    return true;
}

/* The reply points into the metadata cache: it is written before anything can change that. */
static int finish_metadata(repl__request *request, repl_error *err)
{
    const repl__metadata_request *asked = request->body;
    repl__metadata_response *reply = request->reply;
    if (refuse_follower_of_1_0(request))
        return 0;
    bool wants_all = !asked->topics.items || (request->version == 0 && asked->topics.count == 0);
    size_t most_topics =
        wants_all ? repl__broker_of(request)->metadata_cache.by_name.count : asked->topics.count;
    bool fits = REPL__ANSWERS_ALLOC(request, reply->topics, most_topics);
    reply->topics.count = 0;
    if (fits && describe_cluster(request) &&
        (wants_all ? describe_all(request) : describe_asked(request)))
        return 0;
    return repl__request_too_large(request, err);
}

const repl__handler repl__metadata_handler = {
    .api = &repl__metadata_api,
    .start = repl__create_missing_topics,
    .finish = finish_metadata,
};
