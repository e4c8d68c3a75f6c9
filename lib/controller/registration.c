/* Brokers and controllers join the cluster and leave it. */
#include "protocol/registration.h"
#include "controller/balance.h"
#include "controller/partition_change.h"
#include "quorum/broker_lifecycle.h"

#define MOST_SECURITY_PROTOCOL 3 /* SASL_SSL */

/* What a broker's registration and a controller's have in common. */
typedef struct offer {
    repl__meta_endpoint *endpoints;
    repl__meta_feature_range *features;
} offer;

/* A Java node that replayed a listener which it cannot represent would die. */
static int take_offer(repl__decision *decision, int32_t node_id,
                      const repl__registration_listener *listeners, size_t listener_count,
                      const repl__registration_feature *features, size_t feature_count, offer *out)
{
    if (node_id < 0 || REPL__MAX(listener_count, feature_count) > REPL__MOST_NODE_ITEMS)
        return repl__refuse(decision, KAFKA_INVALID_REGISTRATION,
                            "the id is negative, or there are over %d listeners or features",
                            REPL__MOST_NODE_ITEMS);
    out->endpoints = repl__decision_alloc(decision, listener_count, sizeof *out->endpoints);
    out->features = repl__decision_alloc(decision, feature_count, sizeof *out->features);
    if (!out->endpoints || !out->features)
        return REPL_ENOMEM;
    for (size_t i = 0; i < listener_count; i++) {
        const repl__registration_listener *listener = &listeners[i];
        if (!listener->name.length || listener->security_protocol < 0 ||
            listener->security_protocol > MOST_SECURITY_PROTOCOL)
            return repl__refuse(decision, KAFKA_INVALID_REGISTRATION,
                                "a listener has no name, or an unknown security protocol");
        out->endpoints[i] = (repl__meta_endpoint){listener->name, listener->host, listener->port,
                                                  listener->security_protocol};
    }
    for (size_t i = 0; i < feature_count; i++)
        out->features[i] = (repl__meta_feature_range){features[i].name, features[i].min_level,
                                                      features[i].max_level};
    return 0;
}

static bool is_another_brokers(const repl__decision *decision, int32_t broker_id,
                               const repl_uuid *directory)
{
    const repl__broker_record *other;
    for (size_t i = 0; (other = repl__registration_at(decision, i)); i++)
        if (other->broker_id != broker_id && repl__has_uuid(other->log_dirs, directory))
            return true;
    return false;
}

static int check_directories(repl__decision *decision, const repl__registration_request *request)
{
    repl__uuid_array ids = request->directories;
    if (!ids.count || ids.count > REPL__MOST_NODE_ITEMS)
        return repl__refuse(decision, KAFKA_INVALID_REGISTRATION,
                            "a broker needs 1 to %d directories", REPL__MOST_NODE_ITEMS);
    for (size_t i = 0; i < ids.count; i++)
        if (repl__uuid_is_reserved(&ids.items[i]) ||
            repl__has_uuid((repl__uuid_array){ids.items, i}, &ids.items[i]) ||
            is_another_brokers(decision, request->broker_id, &ids.items[i]))
            return repl__refuse(decision, KAFKA_INVALID_REGISTRATION,
                                "a directory id is reserved, repeated, or another broker's");
    return 0;
}

static int check_feature(repl__decision *decision, const repl__broker_record *broker,
                         repl__span name)
{
    int16_t level = repl__decision_feature(decision, name);
    if (repl__supports_level(broker->features.items, broker->features.count, name, level))
        return 0;
    return repl__refuse(decision, KAFKA_UNSUPPORTED_VERSION,
                        "the broker does not support level %d of %.*s", level, REPL__QUOTED(name));
}

static int check_features(repl__decision *decision, const repl__broker_record *broker)
{
    int rc = 0;
    bool has_metadata_version = false;
    for (size_t i = 0; !rc && i < broker->features.count; i++) {
        repl__span name = broker->features.items[i].name;
        has_metadata_version |= repl__span_is(name, REPL__METADATA_VERSION);
        rc = check_feature(decision, broker, name);
    }
    if (!rc && !has_metadata_version)
        return repl__refuse(decision, KAFKA_INVALID_REGISTRATION,
                            "the broker does not list metadata.version");
    if (!rc && decision->decider->policy.fails_over &&
        !repl__supports_level(broker->features.items, broker->features.count,
                              repl__span_of(REPL__CLUSTER_FEATURE), 1))
        return repl__refuse(decision, KAFKA_UNSUPPORTED_VERSION,
                            "only a node that has the cluster's store can join it");
    const repl__map *finalized = &decision->state.entries.sections[REPL__FEATURES];
    const repl_meta_record *entry;
    for (size_t i = 0; !rc && (entry = repl__map_at(finalized, i)); i++)
        rc = check_feature(decision, broker, ((const repl__feature_record *)entry->body)->name);
    return rc ? rc : check_feature(decision, broker, repl__span_of(REPL__KRAFT_VERSION));
}

static int build_record(repl__decision *decision, const repl__registration_request *request,
                        repl__broker_record *record)
{
    if (request->is_migrating)
        return repl__refuse(decision, KAFKA_BROKER_ID_NOT_REGISTERED,
                            "a broker that uses ZooKeeper cannot register");
    bool has_directories = repl__decision_level(decision) >= REPL__LEVEL_DIRECTORIES;
    offer offered;
    int rc = has_directories ? check_directories(decision, request) : 0;
    if (rc || (rc = take_offer(decision, request->broker_id, request->listeners.items,
                               request->listeners.count, request->features.items,
                               request->features.count, &offered)))
        return rc;
    *record = (repl__broker_record){.broker_id = request->broker_id,
                                    .fenced = true,
                                    .incarnation_id = request->incarnation,
                                    .broker_epoch = decision->next_offset,
                                    .end_points = {offered.endpoints, request->listeners.count},
                                    .features = {offered.features, request->features.count},
                                    .rack = request->rack};
    if (has_directories)
        record->log_dirs = request->directories;
    return check_features(decision, record);
}

static int registration_version(const repl__decision *decision)
{
    int32_t level = repl__decision_level(decision);
    return 1 + (level >= REPL__LEVEL_ZK_MIGRATION) + (level >= REPL__LEVEL_DIRECTORIES) +
           (level >= REPL__LEVEL_CORDONS);
}

/* Only one process can lock a directory, so the session that is still live is a dead one's. But a
 * directory can be copied, so under fails_over that process must also have gone quiet. */
static bool is_same_directory_again(const repl__decision *decision, const repl__broker_record *old,
                                    const repl__broker_session *session,
                                    const repl__registration_request *request)
{
    const repl__decider *decider = decision->decider;
    bool is_quiet = repl__session_quiet_ms(decider, session) <= decision->now_ms;
    return (decider->policy.leads_alone || (decider->policy.fails_over && is_quiet)) &&
           request->broker_id != decider->node_id && old && request->directories.count &&
           repl__has_uuid(old->log_dirs, request->directories.items);
}

static void replace_incarnation(repl__decision *decision, const repl__broker_record *old,
                                const repl__registration_request *request)
{
    bool is_whole =
        old && decision->call->version >= 3 && request->previous_broker_epoch == old->broker_epoch;
    if (!decision->decider->policy.fails_over) {
        repl__leave_partitions(decision, request->broker_id,
                               is_whole ? REPL__LEAVES_ISR : REPL__LEAVES_ELR_TOO);
    } else if (!old) {
        repl__welcome_broker(decision, request->broker_id);
    } else {
        /* The node may not know that its last try got through. */
        is_whole |=
            repl__load_i64(old->incarnation_id.bytes) == repl__load_i64(request->incarnation.bytes);
        repl__leave_partitions(decision, request->broker_id,
                               is_whole ? REPL__LEAVES_LEADERSHIP : REPL__LEAVES_ELR_TOO);
    }
}

static int register_broker(repl__decision *decision, const void *body, void *reply)
{
    const repl__registration_request *request = body;
    const repl__decider *decider = decision->decider;
    if (!repl__span_is(request->cluster_id, decider->cluster_id))
        return repl__refuse(decision, KAFKA_INCONSISTENT_CLUSTER_ID, "this is cluster %s",
                            decider->cluster_id);
    const repl__broker_record *old = repl__registration_of(decision, request->broker_id);
    const repl__broker_session *session = repl__session_find(decider, request->broker_id);
    bool is_same = old && session && repl__uuid_equal(&old->incarnation_id, &request->incarnation);
    if (!is_same && session && repl__session_is_live(decider, session, decision->now_ms) &&
        !is_same_directory_again(decision, old, session, request))
        return repl__refuse(decision, KAFKA_DUPLICATE_BROKER_REGISTRATION,
                            "another process is broker %d", request->broker_id);
    repl__broker_record record;
    int rc = build_record(decision, request, &record);
    if (rc)
        return rc;
    if (is_same) {
        record.broker_epoch = old->broker_epoch;
        record.fenced = old->fenced;
        record.in_controlled_shutdown = old->in_controlled_shutdown;
        record.cordoned_log_dirs = old->cordoned_log_dirs;
        decision->session = *session;
    } else {
        replace_incarnation(decision, old, request);
        decision->session = (repl__broker_session){.broker_id = record.broker_id,
                                                   .broker_epoch = record.broker_epoch,
                                                   .is_fenced = true,
                                                   .reported_offset = -1};
    }
    if (repl__is_own_broker(decider, record.broker_id))
        decision->session.state = REPL__SESSION_HEARD;
    decision->session.registration_offset = decision->next_offset;
    decision->changes_session = true;
    repl__emit(decision, REPL_META_REGISTER_BROKER, registration_version(decision), &record);
    /* It may list a directory that had failed. */
    if (repl__is_active(&record))
        repl__elect_where_leaderless(decision);
    ((repl__registration_response *)reply)->broker_epoch = record.broker_epoch;
    return 0;
}

const repl__operation repl__registration_operation = {.api = &repl__registration_api,
                                                      .cluster_access = REPL__ACL_CLUSTER_ACTION,
                                                      .decide = register_broker};

static int unregister_broker(repl__decision *decision, const void *body, void *reply)
{
    (void)reply;
    int32_t id = ((const repl__unregister_request *)body)->node_id;
    const repl__broker_record *broker = repl__registration_of(decision, id);
    if (!broker)
        return repl__refuse(decision, KAFKA_BROKER_ID_NOT_REGISTERED, "broker %d is not registered",
                            id);
    if (decision->decider->policy.leads_alone && id == decision->decider->node_id)
        return repl__refuse(decision, KAFKA_INVALID_REQUEST,
                            "broker %d leads every partition of this standalone cluster", id);
    /* It sends no heartbeats, so it would stay out of the cluster without knowing. */
    if (repl__is_own_broker(decision->decider, id))
        return repl__refuse(decision, KAFKA_INVALID_REQUEST,
                            "broker %d runs in the controller's own process", id);
    if (decision->decider->policy.fails_over) {
        /* Whatever registers under this id later has to show that it has the records. */
        repl__leave_partitions(decision, id, REPL__LEAVES_ELR_TOO);
        repl__empty_broker(decision, id);
    }
    repl__unregister(decision, id);
    return 0;
}

const repl__operation repl__unregister_broker_operation = {.api = &repl__unregister_broker_api,
                                                           .cluster_access = REPL__ACL_ALTER,
                                                           .decide = unregister_broker};

static int check_level(repl__decision *decision, int32_t least)
{
    if (repl__decision_level(decision) >= least)
        return 0;
    return repl__refuse(decision, KAFKA_UNSUPPORTED_VERSION, "%s needs metadata.version %d",
                        decision->call->operation->api->name, least);
}

static int register_controller(repl__decision *decision, const void *body, void *reply)
{
    (void)reply;
    const repl__register_controller_request *request = body;
    offer offered;
    int rc = check_level(decision, REPL__LEVEL_CONTROLLERS);
    if (rc || (rc = take_offer(decision, request->controller_id, request->listeners.items,
                               request->listeners.count, request->features.items,
                               request->features.count, &offered)))
        return rc;
    repl__controller_record record = {.controller_id = request->controller_id,
                                      .incarnation_id = request->incarnation,
                                      .end_points = {offered.endpoints, request->listeners.count},
                                      .features = {offered.features, request->features.count}};
    for (size_t i = 0; i < record.features.count; i++)
        if (offered.features[i].min_supported_version > offered.features[i].max_supported_version)
            return repl__refuse(decision, KAFKA_INVALID_REGISTRATION, "a feature has no levels");
    repl__emit(decision, REPL_META_REGISTER_CONTROLLER, 0, &record);
    return 0;
}

const repl__operation repl__register_controller_operation = {.api = &repl__register_controller_api,
                                                             .cluster_access =
                                                                 REPL__ACL_CLUSTER_ACTION,
                                                             .decide = register_controller};

#define LEVEL_UNREGISTER_CONTROLLER 33

static int unregister_controller(repl__decision *decision, const void *body, void *reply)
{
    (void)reply;
    repl__controller_record record = {.controller_id =
                                          ((const repl__unregister_request *)body)->node_id};
    int rc = check_level(decision, LEVEL_UNREGISTER_CONTROLLER);
    if (rc)
        return rc;
    if (record.controller_id == decision->decider->node_id)
        return repl__refuse(decision, KAFKA_INVALID_REQUEST, "controller %d is the active one",
                            record.controller_id);
    if (!repl__entries_find(&decision->state.entries, REPL__CONTROLLERS, &record))
        return repl__refuse(decision, KAFKA_CONTROLLER_ID_NOT_REGISTERED,
                            "controller %d is not registered", record.controller_id);
    repl__emit(decision, REPL_META_UNREGISTER_CONTROLLER, 0, &record);
    return 0;
}

const repl__operation repl__unregister_controller_operation = {.api =
                                                                   &repl__unregister_controller_api,
                                                               .cluster_access = REPL__ACL_ALTER,
                                                               .decide = unregister_controller};
