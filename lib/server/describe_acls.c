/* DescribeAcls, answered from the index that the ACLs are enforced with. */

#include "server/security.h"
#include "server/server.h"

static const repl__acl_record *next_match(const repl__request *request, size_t *at)
{
    for (const repl_meta_record *entry;
         (entry = repl__map_at(&request->server->security->acls, (*at)++));)
        if (repl__acl_filter_matches(request->body, entry->body))
            return entry->body;
    return NULL;
}

static bool is_about(const repl__acl_record *acl, const repl__acl_resource *resource)
{
    return acl->resource_type == resource->resource_type &&
           acl->pattern_type == resource->pattern_type &&
           !repl__span_order(acl->resource_name, resource->resource_name);
}

static int list_matches(repl__request *request, repl_error *err)
{
    repl__describe_acls_response *reply = request->reply;
    size_t count = 0;
    for (size_t at = 0; next_match(request, &at);)
        count++;
    REPL__ARRAY_OF(repl__described_acl) all;
    if (!REPL__ANSWERS_ALLOC(request, all, count) ||
        !REPL__ANSWERS_ALLOC(request, reply->resources, count))
        return repl__request_too_large(request, err);
    reply->resources.count = 0;
    repl__acl_resource *resource = NULL;
    const repl__acl_record *acl;
    for (size_t at = 0, i = 0; (acl = next_match(request, &at)); i++) {
        if (!resource || !is_about(acl, resource)) {
            resource = &reply->resources.items[reply->resources.count++];
            *resource = (repl__acl_resource){
                acl->resource_type, acl->resource_name, acl->pattern_type, {&all.items[i], 0}};
        }
        resource->acls.items[resource->acls.count++] =
            (repl__described_acl){acl->principal, acl->host, acl->operation, acl->permission_type};
    }
    return 0;
}

/* The reply points into the image: it is written before anything can change that. */
static int serve_describe_acls(repl__request *request, repl_error *err)
{
    repl__describe_acls_response *reply = request->reply;
    if (!repl__authorize_cluster(request->context, REPL__ACL_DESCRIBE)) {
        reply->error = KAFKA_CLUSTER_AUTHORIZATION_FAILED;
    } else if (!repl__server_enforces_acls(request->server)) {
        reply->error = KAFKA_SECURITY_DISABLED;
        reply->message = repl__span_of("this node has no authorizer: set authorizer.class.name");
    } else if (!repl__acl_filter_is_valid(request->body)) {
        reply->error = KAFKA_INVALID_REQUEST;
        reply->message = repl__span_of("the filter has an unknown type, operation or permission");
    }
    return reply->error ? 0 : list_matches(request, err);
}

const repl__handler repl__describe_acls_handler = {
    .api = &repl__describe_acls_api,
    .start = serve_describe_acls,
};
