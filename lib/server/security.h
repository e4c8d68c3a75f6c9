/* What the cluster's metadata says about clients: their ACLs, credentials and quotas, and which of
 * them are brokers. The servers of one node share it. */
#ifndef REPL_SERVER_SECURITY_H
#define REPL_SERVER_SECURITY_H

#include "server/acls.h"
#include "server/quotas.h"
#include "server/request.h"

/* Embed it in the state that it needs. */
typedef struct repl__broker_finder {
    /* With `or_here`, this node's own machine counts too. */
    bool (*is_broker)(struct repl__broker_finder *self, const repl__ip *address, bool or_here);
} repl__broker_finder;

typedef struct repl__security {
    repl_engine *engine;
    bool enforces_acls;     /* Set it before anything is served. */
    repl_meta_image *image; /* Held. Until there is one, only super users pass the ACLs. */
    repl__map acls;
    repl__quotas quotas;
    /* Whether peers are known by their ACLs or, without those, by their addresses. */
    bool finds_peers;
    bool takes_any_peer;          /* A new node of a cluster has no address that the others know. */
    repl__broker_finder *brokers; /* Or NULL. */
    /* Private. */
    bool predates_networks;
    repl__buffer principal;
    int64_t report_due_ms;
} repl__security;

void repl__security_init(repl__security *self, repl_engine *engine);
/* It may be repeated. */
void repl__security_release(repl__security *self);
/* After a failure it has no image. */
int repl__security_use_image(repl__security *self, const repl_meta_image *image, repl_error *err);

/* By the ACLs, super.users and allow.everyone.if.no.acl.found. */
bool repl__security_allows(repl__security *self, const repl__request_context *context,
                           const repl__action *action);
bool repl__security_may_write_any_topic(repl__security *self, const repl__request_context *context);

/* The quota under that key for whoever sent the request. */
repl__quota repl__request_quota(const repl__request *request, const char *key);

extern const repl__handler repl__describe_acls_handler;

/* Whether to tell the host of one more refusal. Clients must not be able to fill its log. */
bool repl__security_may_report(repl__security *self);

#endif
