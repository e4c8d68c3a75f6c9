/* Who is asking, and whether they may. Every check names an operation and a resource, as Kafka's
 * ACLs do, and goes through the server's one authorizer. */
#ifndef REPL_SERVER_AUTHORIZER_H
#define REPL_SERVER_AUTHORIZER_H

#include "net/conn.h"
#include "protocol/controller.h"

/* What all the requests of one connection have in common. */
typedef struct repl__request_context {
    struct repl__listener *listener;
    repl__principal principal;
    repl_conn *conn;
    bool is_peer;            /* The host lets the other end act as a broker of this cluster. */
    bool is_local;           /* The other end is this node itself, which may do anything. */
    bool reaches_controller; /* The request is one that the controller decides. */
} repl__request_context;

/* Both enums have Kafka's numbers, which appear in ACL records and in replies. */
typedef enum repl__acl_operation {
    REPL__ACL_ALL = 2, /* Only in an ACL. */
    REPL__ACL_READ = 3,
    REPL__ACL_WRITE = 4,
    REPL__ACL_CREATE = 5,
    REPL__ACL_DELETE = 6,
    REPL__ACL_ALTER = 7,
    REPL__ACL_DESCRIBE = 8,
    REPL__ACL_CLUSTER_ACTION = 9,
    REPL__ACL_DESCRIBE_CONFIGS = 10,
    REPL__ACL_ALTER_CONFIGS = 11,
    REPL__ACL_IDEMPOTENT_WRITE = 12,
    REPL__ACL_TWO_PHASE_COMMIT = 15
} repl__acl_operation;

typedef enum repl__resource_type {
    REPL__RESOURCE_TOPIC = 2,
    REPL__RESOURCE_GROUP = 3,
    REPL__RESOURCE_CLUSTER = 4,
    REPL__RESOURCE_TRANSACTIONAL_ID = 5,
    REPL__RESOURCE_USER = 7
} repl__resource_type;

typedef struct repl__action {
    repl__acl_operation operation;
    repl__resource_type resource_type;
    repl__span resource_name; /* A topic's is always a valid topic name. */
} repl__action;

/* Embed it in the state that it needs. Its functions may only look things up. */
typedef struct repl__authorizer {
    bool (*admits)(struct repl__authorizer *self, const repl__request_context *context);
    bool (*allows)(struct repl__authorizer *self, const repl__request_context *context,
                   const repl__action *action);
} repl__authorizer;

/* A server with no authorizer allows everything. Refusals are counted. */
bool repl__authorize_connection(const repl__request_context *context);
bool repl__authorize(const repl__request_context *context, const repl__action *action);

bool repl__authorize_cluster(const repl__request_context *context, repl__acl_operation operation);
/* The name may come straight from the wire. The result is a wire error. */
int16_t repl__authorize_topic(const repl__request_context *context, repl__acl_operation operation,
                              repl__span name);
int16_t repl__authorize_group(const repl__request_context *context, repl__acl_operation operation,
                              repl__span name);
int16_t repl__authorize_transactional_id(const repl__request_context *context,
                                         repl__acl_operation operation, repl__span name);
/* These ask what would be allowed, so they count no refusal. The last three give Kafka's authorized
 * operations: a bit for each repl__acl_operation. */
bool repl__permits(const repl__request_context *context, const repl__action *action);
int32_t repl__topic_operations(const repl__request_context *context, repl__span name);
int32_t repl__group_operations(const repl__request_context *context, repl__span name);
int32_t repl__cluster_operations(const repl__request_context *context);
/* Whether the other end is a peer, and has CLUSTER_ACTION. */
bool repl__authorize_peer(const repl__request_context *context);

#endif
