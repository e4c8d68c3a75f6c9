/* The requests that every node serves. Fetch has no handler: it goes to the session cache. */
#ifndef REPL_BROKER_API_HANDLERS_H
#define REPL_BROKER_API_HANDLERS_H

#include "server/request.h"

extern const repl__handler repl__metadata_handler;
extern const repl__handler repl__produce_handler;
extern const repl__handler repl__init_producer_id_handler;
extern const repl__handler repl__find_coordinator_handler;
extern const repl__handler repl__list_offsets_handler;
extern const repl__handler repl__epoch_end_handler;
extern const repl__handler repl__delete_records_handler;

/* Only a broker serves these. */
extern const repl__handler repl__write_markers_handler;
extern const repl__handler repl__describe_log_dirs_handler;
extern const repl__handler repl__alter_log_dirs_handler;
extern const repl__handler repl__list_groups_handler;
extern const repl__handler repl__list_transactions_handler;
/* NULL unless it is an administrative request that goes to the controller. */
const repl__handler *repl__forward_handler(int16_t key);

/* The mode's own come first. NULL if there is none. */
const repl__handler *repl__handler_for(const repl_node *node, int16_t key);

int16_t repl__authorize_offsets(repl__request *request, int32_t replica_id, repl__span topic);

/* Answers an ApiVersions request that is too new to be read. */
int repl__refuse_api_versions(int32_t correlation_id, repl_output *out, repl_error *err);

#endif
