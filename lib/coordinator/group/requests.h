/* The group coordinator's handlers, and what they share. A handler leaves out what its arena
 * refuses, and repl__group_request_finish then closes the connection. */
#ifndef REPL_COORDINATOR_GROUP_REQUESTS_H
#define REPL_COORDINATOR_GROUP_REQUESTS_H

#include "coordinator/group/group.h"

extern const repl__handler repl__join_group_handler, repl__sync_group_handler,
    repl__group_heartbeat_handler, repl__leave_group_handler;
extern const repl__handler repl__consumer_heartbeat_handler, repl__consumer_describe_handler;
extern const repl__handler repl__offset_commit_handler, repl__txn_offset_commit_handler,
    repl__offset_fetch_handler, repl__offset_delete_handler;
extern const repl__handler repl__group_list_handler, repl__describe_groups_handler,
    repl__delete_groups_handler;

int repl__group_request_finish(repl__request *request, repl_error *err);

/* Authorizes the operation on the group, and finds its shard's state. */
int16_t repl__groups_for(const repl__request *request, repl__acl_operation operation,
                         repl__span group_id, repl__groups **groups);
/* The same, and an empty id is INVALID_GROUP_ID. */
int16_t repl__groups_for_named(const repl__request *request, repl__acl_operation operation,
                               repl__span group_id, repl__groups **groups);
const repl__broker *repl__request_broker(const repl__request *request);
bool repl__may_describe_topic(const repl__request *request, repl__span name);
/* As Java writes an address. */
repl__span repl__request_client_host(repl__request *request);
/* What a client is told of a write that was refused. */
int16_t repl__write_refusal(const repl__groups *groups, int16_t kafka_code);

/* Copies what the whole reply points at. */
void repl__reply_keep(repl__request *request);
/* repl__reply_at_commit, for a reply that no longer points into the state. */
void repl__reply_hold(repl__request *request, const repl__groups *groups, repl__refuse_fn *refuse,
                      void *part);

/* Calls step for each index below count, over as many turns as that takes. A step that returns
 * false is called again. */
void repl__request_each(repl__request *request, size_t count,
                        bool (*step)(repl__request *request, size_t index));

/* Without memory the slot stays NULL. */
void repl__park(repl__request *request, repl__parked **slot);
/* Ends the wait, and gives the request to answer, or NULL. */
repl__request *repl__unpark(repl__parked **slot);
/* Both accept a NULL request. */
void repl__join_refuse(repl__request *request, void *part, int16_t kafka_code);
void repl__sync_refuse(repl__request *request, void *part, int16_t kafka_code);

#endif
