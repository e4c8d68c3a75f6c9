#include "broker/api/handlers.h"

#include "server/security.h"
#include "server/session.h"

static const repl__handler *const usual_handlers[] = {
    &repl__produce_handler,        &repl__fetch_request_handler,     &repl__list_offsets_handler,
    &repl__metadata_handler,       &repl__find_coordinator_handler,  &repl__api_versions_handler,
    &repl__delete_records_handler, &repl__init_producer_id_handler,  &repl__epoch_end_handler,
    &repl__sasl_handshake_handler, &repl__sasl_authenticate_handler,
};

static const repl__handler *const describing_handlers[] = {
    &repl__describe_cluster_handler,
    &repl__describe_configs_handler,
    &repl__describe_acls_handler,
    &repl__describe_credentials_handler,
    &repl__describe_quotas_handler,
    &repl__describe_log_dirs_handler,
    &repl__describe_producers_handler,
    &repl__list_config_resources_handler,
    &repl__describe_topic_partitions_handler,
};

static const repl__handler *const cluster_handlers[] = {
    &repl__write_markers_handler,
    &repl__alter_log_dirs_handler,
};

void repl__broker_add_handlers(repl__broker *broker, repl__listener *listener)
{
    for (size_t i = 0; i < REPL__COUNT(usual_handlers); i++)
        repl__listener_add(listener, usual_handlers[i], broker);
}

void repl__broker_add_describing_handlers(repl__broker *broker, repl__listener *listener)
{
    for (size_t i = 0; i < REPL__COUNT(describing_handlers); i++)
        repl__listener_add(listener, describing_handlers[i], broker);
}

void repl__broker_add_cluster_handlers(repl__broker *broker, repl__listener *listener)
{
    repl__broker_add_describing_handlers(broker, listener);
    for (size_t i = 0; i < REPL__COUNT(cluster_handlers); i++)
        repl__listener_add(listener, cluster_handlers[i], broker);
    repl__broker_add_admin(broker, listener);
    repl__broker_add_forwarding(broker, listener);
}

/* Without ACLs a replica is trusted with every topic. Anyone else counts as a consumer whatever id
 * it gives, since kafka-python's consumer leaves the replica id at 0. */
int16_t repl__authorize_offsets(repl__request *request, int32_t replica_id, repl__span topic)
{
    if (replica_id >= 0 && !repl__is_under_acls(request->context) &&
        repl__authorize_peer(request->context))
        return KAFKA_NONE;
    return repl__authorize_topic(request->context, REPL__ACL_DESCRIBE, topic);
}
