/* Who is asking, and whether they may. Every check names an operation and a resource, as Kafka's
 * ACLs do. It must pass both the server's ACLs and its authorizer, where it has them. */
#ifndef REPL_SERVER_AUTHORIZER_H
#define REPL_SERVER_AUTHORIZER_H

#include "net/conn.h"
#include "net/ip.h"
#include "protocol/controller.h"

/* For "%.*s", of text that a client chose. */
#define REPL__QUOTED(span) (int)REPL__MIN((span).length, 255), (span).data ? (span).data : ""

/* What all the requests of one connection have in common. */
typedef struct repl__request_context {
    struct repl__listener *listener;
    repl__principal principal;
    repl__ip address;
    repl_conn *conn;
    bool is_peer;            /* The host lets the other end act as a broker of this cluster. */
    bool is_local;           /* The other end is this node itself, which may do anything. */
    bool reaches_controller; /* The request is one that the controller decides. */
    bool
        is_forwarded; /* The principal and the address are a client's, and the rest its broker's. */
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
    repl__span resource_name; /* An authorizer sees only valid topic names. */
} repl__action;

/* Embed it in the state that it needs. Its functions may only look things up. */
typedef struct repl__authorizer {
    bool (*admits)(struct repl__authorizer *self, const repl__request_context *context);
    bool (*allows)(struct repl__authorizer *self, const repl__request_context *context,
                   const repl__action *action);
} repl__authorizer;

/* Refusals are counted, and those of the ACLs reported. */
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
/* Whether it may have a producer id without a transactional id. */
bool repl__authorize_idempotence(const repl__request_context *context);
/* For a request that goes on to the controller, which holds each of its items to the ACLs. */
bool repl__authorize_forwarding(const repl__request_context *context,
                                repl__acl_operation operation);
/* These ask what would be allowed, so they count no refusal. The last three give Kafka's authorized
 * operations: a bit for each repl__acl_operation. */
bool repl__permits(const repl__request_context *context, const repl__action *action);
int32_t repl__topic_operations(const repl__request_context *context, repl__span name);
int32_t repl__group_operations(const repl__request_context *context, repl__span name);
int32_t repl__cluster_operations(const repl__request_context *context);
/* Whether ACLs decide for it. */
bool repl__is_under_acls(const repl__request_context *context);
/* Whether the other end is a peer, and has CLUSTER_ACTION. Unless the host has said so, a peer
 * comes through a listener for brokers and has that in the ACLs, or else has a broker's address. */
bool repl__authorize_peer(const repl__request_context *context);

#endif
