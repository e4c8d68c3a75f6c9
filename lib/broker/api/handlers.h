/* The requests that a broker serves, each in a file of its name. Their service is the broker. */
#ifndef REPL_BROKER_API_HANDLERS_H
#define REPL_BROKER_API_HANDLERS_H

#include "broker/broker.h"

/* The requests that every broker serves. */
void repl__broker_add_handlers(repl__broker *broker, repl__listener *listener);
/* Those that need a metadata image, and change nothing. */
void repl__broker_add_describing_handlers(repl__broker *broker, repl__listener *listener);
/* The same, and those that need controllers. */
void repl__broker_add_cluster_handlers(repl__broker *broker, repl__listener *listener);

/* The rest is for the files of this folder. */

static inline repl__broker *repl__broker_of(const repl__request *request)
{
    return request->service;
}

/* For a request about offsets, which a consumer or a replica may send. The result is a wire error.
 */
int16_t repl__authorize_offsets(repl__request *request, int32_t replica_id, repl__span topic);

/* A partition as Metadata shows it, but for its index. It may be NULL. False if the arena is full.
 */
bool repl__describe_partition(repl__request *request, const repl__partition *partition,
                              repl__metadata_partition *entry);
/* For a Metadata request, which it may leave waiting. */
int repl__create_missing_topics(repl__request *request, repl_error *err);
bool repl__creates_on_first_use(const repl__request *request);
bool repl__may_create_topic(const repl__request *request, repl__span name);

/* For repl__replica_hooks, with the broker as user. */
bool repl__fetch_may_read(void *user, void *channel_user, const char *topic);
void repl__fetch_redirect(void *user, void *channel_user, repl_fetch_answer *answer);
void repl__fetch_explain_missing(void *user, const repl_fetch_query *query, const char *topic,
                                 const repl_uuid *topic_id, int32_t index,
                                 repl_fetch_answer *answer);

extern const repl__handler repl__alter_log_dirs_handler;
extern const repl__handler repl__api_versions_handler;
extern const repl__handler repl__delete_records_handler;
extern const repl__handler repl__describe_cluster_handler;
extern const repl__handler repl__describe_credentials_handler;
extern const repl__handler repl__describe_quotas_handler;
extern const repl__handler repl__describe_configs_handler;
extern const repl__handler repl__describe_log_dirs_handler;
extern const repl__handler repl__describe_producers_handler;
extern const repl__handler repl__describe_topic_partitions_handler;
extern const repl__handler repl__epoch_end_handler;
extern const repl__handler repl__fetch_request_handler;
extern const repl__handler repl__find_coordinator_handler;
extern const repl__handler repl__init_producer_id_handler;
extern const repl__handler repl__list_config_resources_handler;
extern const repl__handler repl__list_offsets_handler;
extern const repl__handler repl__metadata_handler;
extern const repl__handler repl__produce_handler;
extern const repl__handler repl__quorum_forward_handler;
extern const repl__handler repl__write_markers_handler;

void repl__broker_add_admin(repl__broker *broker, repl__listener *listener);
void repl__broker_add_forwarding(repl__broker *broker, repl__listener *listener);

#endif
