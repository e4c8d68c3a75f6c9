#include "controller/directories.h"

#include "controller/partition_change.h"
#include "protocol/assign_directories.h"

/* A standalone leader has no successor, and its replicas are in whatever directory it has. */
static void lose_replica(repl__partition_change *change, int32_t broker_id)
{
    const repl__decider *decider = change->decision->decider;
    if (!decider->policy.leads_alone || broker_id != decider->node_id)
        repl__change_leave(change, broker_id, REPL__LEAVES_ISR);
}

static void leave_directories(repl__decision *decision, int32_t broker_id, repl__uuid_array offline)
{
    repl__partition_walk walk = repl__partitions_from(decision, 0);
    while (repl__partitions_next(decision, &walk)) {
        int replica = repl__partition_replica(walk.packed, broker_id);
        if (replica < 0)
            continue;
        repl_uuid directory =
            repl__partition_directory(&decision->state.topics, walk.packed, (size_t)replica);
        repl__partition_change change;
        if (repl__has_uuid(offline, &directory) &&
            repl__change_begin(decision, &walk.topic->id, walk.partition.partition_id, &change)) {
            lose_replica(&change, broker_id);
            repl__change_commit(&change);
        }
    }
}

static void take_offline(repl__decision *decision, int32_t broker_id, repl__uuid_array offline)
{
    repl__uuid_array listed = repl__registration_of(decision, broker_id)->log_dirs;
    repl__uuid_array rest = {repl__decision_alloc(decision, listed.count, sizeof(repl_uuid)), 0};
    for (size_t i = 0; rest.items && i < listed.count; i++)
        if (!repl__has_uuid(offline, &listed.items[i]))
            rest.items[rest.count++] = listed.items[i];
    if (rest.count == listed.count)
        return;
    leave_directories(decision, broker_id, offline);
    /* No record can say that none is left. A broker in that state exits. */
    if (rest.count)
        repl__change_registration(
            decision, (repl__broker_change_record){.broker_id = broker_id, .log_dirs = rest});
}

static bool has_all(repl__uuid_array ids, repl__uuid_array wanted)
{
    for (size_t i = 0; i < wanted.count; i++)
        if (!repl__has_uuid(ids, &wanted.items[i]))
            return false;
    return true;
}

int repl__report_directories(repl__decision *decision, int32_t broker_id, repl__uuid_array offline,
                             repl__uuid_array cordoned)
{
    if (REPL__MAX(offline.count, cordoned.count) > REPL__MOST_NODE_ITEMS)
        return repl__refuse(decision, KAFKA_INVALID_REQUEST, "a broker has at most %d directories",
                            REPL__MOST_NODE_ITEMS);
    if (offline.count)
        take_offline(decision, broker_id, offline);
    if (decision->rc || !cordoned.items || repl__decision_level(decision) < REPL__LEVEL_CORDONS)
        return decision->rc;
    repl__uuid_array known = repl__registration_of(decision, broker_id)->cordoned_log_dirs;
    if (!known.items || !has_all(known, cordoned) || !has_all(cordoned, known))
        repl__change_registration(decision, (repl__broker_change_record){
                                                .broker_id = broker_id,
                                                .cordoned_log_dirs = cordoned,
                                            });
    return decision->rc;
}

static int16_t assign(repl__decision *decision, int32_t broker_id, const repl_uuid *directory,
                      const repl_uuid *topic_id, int32_t index)
{
    repl__partition_change change;
    if (!repl__change_begin(decision, topic_id, index, &change))
        return repl__topics_by_id(&decision->state.topics, topic_id)
                   ? KAFKA_UNKNOWN_TOPIC_OR_PARTITION
                   : KAFKA_UNKNOWN_TOPIC_ID;
    int replica = repl__id_position(change.old.replicas, broker_id);
    if (replica < 0)
        return KAFKA_NOT_LEADER_OR_FOLLOWER;
    change.target.directories.items[replica] = *directory;
    if (!repl__directory_is_online(repl__registration_of(decision, broker_id), directory))
        lose_replica(&change, broker_id);
    repl__change_commit(&change);
    return KAFKA_NONE;
}

static void fill_directory(repl__decision *decision, int32_t broker_id,
                           const repl__housing_directory *directory,
                           repl__housing_directory_result *result)
{
    result->id = directory->id;
    (void)REPL__REPLY_ALLOC(decision, result->topics, directory->topics.count);
    for (size_t i = 0; i < result->topics.count; i++) {
        const repl__housed_topic *topic = &directory->topics.items[i];
        repl__housed_topic_result *answer = &result->topics.items[i];
        answer->id = topic->id;
        (void)REPL__REPLY_ALLOC(decision, answer->partitions, topic->partitions.count);
        for (size_t j = 0; !decision->rc && j < answer->partitions.count; j++) {
            int32_t index = topic->partitions.items[j].index;
            answer->partitions.items[j] = (repl__housed_partition_result){
                index, assign(decision, broker_id, &directory->id, &topic->id, index)};
        }
    }
}

static int assign_directories(repl__decision *decision, const void *body, void *reply)
{
    const repl__assign_directories_request *request = body;
    repl__assign_directories_response *response = reply;
    if (repl__decision_level(decision) < REPL__LEVEL_DIRECTORIES)
        return repl__refuse(decision, KAFKA_UNSUPPORTED_VERSION,
                            "directories need metadata.version %d", REPL__LEVEL_DIRECTORIES);
    int rc = repl__check_broker_epoch(decision, request->broker_id, request->broker_epoch);
    if (rc || !REPL__REPLY_ALLOC(decision, response->directories, request->directories.count))
        return rc;
    for (size_t i = 0; i < request->directories.count; i++)
        fill_directory(decision, request->broker_id, &request->directories.items[i],
                       &response->directories.items[i]);
    return 0;
}

const repl__operation repl__assign_directories_operation = {.api = &repl__assign_directories_api,
                                                            .cluster_access =
                                                                REPL__ACL_CLUSTER_ACTION,
                                                            .decide = assign_directories};
