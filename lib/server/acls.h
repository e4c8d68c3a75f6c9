/* ACLs, judged as Kafka's StandardAuthorizer judges them. An image keeps them by id; this keeps the
 * same entries by resource and principal, so that a check does not depend on their number. */
#ifndef REPL_SERVER_ACLS_H
#define REPL_SERVER_ACLS_H

#include "meta/image.h"
#include "protocol/acls.h"
#include "server/authorizer.h"

#define REPL__CLUSTER_RESOURCE "kafka-cluster"
/* From this metadata.version on, an ACL's host may be a network. */
#define REPL__ACL_NETWORKS_SINCE_LEVEL 32

/* Who is asking. */
typedef struct repl__acl_subject {
    repl__span principal; /* Such as User:alice. */
    repl__ip address;
    bool predates_networks; /* Its cluster's metadata.version is below the level above. */
} repl__acl_subject;

typedef enum repl__acl_verdict { /* A later one overrules an earlier. */
    REPL__ACL_NONE_FOUND,        /* The resource has no ACL, for anyone. */
    REPL__ACL_NONE_APPLIES,
    REPL__ACL_ALLOWED,
    REPL__ACL_DENIED
} repl__acl_verdict;

/* Its items are repl_meta_records, and those of one pattern are neighbors. */
repl__map repl__acl_index_new(void);
/* Takes it from one image, which may be NULL, to the next. After a failure, only release it. */
int repl__acl_index_update(repl__map *index, const repl_allocator *mem,
                           const repl_meta_image *before, const repl_meta_image *after);

repl__acl_verdict repl__acl_judge(const repl__map *index, const repl__acl_subject *subject,
                                  const repl__action *action);
/* Whether the ACLs allow the operation on at least one resource of the type. */
bool repl__acl_allows_any(const repl__map *index, const repl__acl_subject *subject,
                          repl__acl_operation operation, repl__resource_type resource_type);

/* False if one of its numbers has no meaning. */
bool repl__acl_filter_is_valid(const repl__acl_filter *filter);
bool repl__acl_filter_matches(const repl__acl_filter *filter, const repl__acl_record *acl);

#endif
