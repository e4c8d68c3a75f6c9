/* CreateAcls and DeleteAcls. */
#include "controller/decision.h"
#include "controller/security.h"
#include "server/security.h"
#include "server/server.h"

/* Each filter is held against each ACL. */
#define MOST_COMPARISONS 100000000

static int check_authorizer(repl__decision *decision)
{
    const repl__request_context *caller = decision->call->caller;
    if (!caller || repl__server_enforces_acls(caller->listener->server))
        return 0;
    return repl__refuse(decision, KAFKA_SECURITY_DISABLED,
                        "the controller has no authorizer: set authorizer.class.name");
}

static const repl__map *acls_of(const repl__decision *decision)
{
    return &decision->state.entries.sections[REPL__ACLS];
}

static const repl__acl_record *acl_at(const repl__map *acls, size_t index)
{
    const repl_meta_record *entry = repl__map_at(acls, index);
    return entry ? entry->body : NULL;
}

static bool has_character(repl__span text, char c)
{
    return text.length && memchr(text.data, c, text.length);
}

static int check_acl(repl__decision *decision, const repl__acl_binding *acl)
{
    repl__acl_filter numbers = {.resource_type = acl->resource_type,
                                .pattern_type = acl->pattern_type,
                                .operation = acl->operation,
                                .permission = acl->permission};
    repl__network network;
    const char *fault = NULL;
    if (!repl__acl_filter_is_valid(&numbers) || acl->resource_type == REPL__ACL_ANY ||
        acl->pattern_type <= REPL__PATTERN_MATCH || acl->operation == REPL__ACL_ANY ||
        acl->permission == REPL__ACL_ANY)
        fault = "an ACL needs one resource type, pattern type, operation and permission";
    else if (acl->resource_type == REPL__RESOURCE_CLUSTER &&
             !repl__span_is(acl->resource_name, REPL__CLUSTER_RESOURCE))
        fault = "the cluster's name in an ACL is " REPL__CLUSTER_RESOURCE;
    else if (!acl->resource_name.length)
        fault = "the resource's name is empty";
    else if (!has_character(acl->principal, ':'))
        fault = "a principal has a type and a name, such as User:alice";
    else if (!acl->host.length)
        fault = "the host is empty: * stands for any";
    else if (!has_character(acl->host, '/'))
        return 0;
    else if (repl__decision_level(decision) < REPL__ACL_NETWORKS_SINCE_LEVEL)
        return repl__refuse(decision, KAFKA_UNSUPPORTED_VERSION,
                            "a network as an ACL's host needs metadata.version 4.4-IV1");
    else if (!repl__network_parse(acl->host, &network))
        fault = "the host is not a network, such as 10.1.0.0/16";
    return fault ? repl__refuse(decision, KAFKA_INVALID_REQUEST, "%s", fault) : 0;
}

static int compare_acls(const void *a, const void *b)
{
    const repl__acl_record *left = *(const repl__acl_record *const *)a;
    const repl__acl_record *right = *(const repl__acl_record *const *)b;
    const int8_t numbers[2][4] = {
        {left->resource_type, left->pattern_type, left->operation, left->permission_type},
        {right->resource_type, right->pattern_type, right->operation, right->permission_type}};
    int order = memcmp(numbers[0], numbers[1], sizeof numbers[0]);
    if (!order)
        order = repl__span_order(left->resource_name, right->resource_name);
    if (!order)
        order = repl__span_order(left->principal, right->principal);
    return order ? order : repl__span_order(left->host, right->host);
}

/* The place of the first that is not before this one. */
static size_t place_among(repl__acl_record *const *sorted, size_t count,
                          const repl__acl_record *acl)
{
    size_t low = 0;
    while (low < count) {
        size_t middle = low + (count - low) / 2;
        if (compare_acls(&sorted[middle], &acl) < 0)
            low = middle + 1;
        else
            count = middle;
    }
    return low;
}

/* Writes one record for each that does not exist, however often it is asked for. */
static void add_missing(repl__decision *decision, repl__acl_record **wanted, size_t count)
{
    repl__sort(wanted, count, sizeof(repl__acl_record *), compare_acls);
    const repl__acl_record *acl;
    for (size_t i = 0; (acl = acl_at(acls_of(decision), i)); i++) {
        size_t at = place_among(wanted, count, acl);
        if (at < count && !compare_acls(&wanted[at], &acl))
            wanted[at]->id = acl->id;
    }
    for (size_t i = 0; i < count; i++) {
        if (!repl__uuid_is_zero(&wanted[i]->id) || (i && !compare_acls(&wanted[i - 1], &wanted[i])))
            continue;
        repl__random_uuid(decision->decider->engine, &wanted[i]->id);
        repl__emit(decision, REPL_META_ACCESS_CONTROL_ENTRY, 0, wanted[i]);
    }
}

static int create_acls(repl__decision *decision, const void *body, void *reply)
{
    const repl__create_acls_request *request = body;
    repl__create_acls_response *response = reply;
    size_t count = request->acls.count;
    int rc = check_authorizer(decision);
    if (rc || (rc = repl__check_item_count(decision, count, "ACLs")))
        return rc;
    repl__acl_record *records = repl__decision_scratch(decision, count, sizeof *records);
    repl__acl_record **valid = repl__decision_scratch(decision, count, sizeof(repl__acl_record *));
    if (!records || !valid || !REPL__REPLY_ALLOC(decision, response->results, count))
        return 0;
    size_t valid_count = 0;
    for (size_t i = 0; i < count; i++) {
        const repl__acl_binding *acl = &request->acls.items[i];
        repl__created_acl *result = &response->results.items[i];
        rc = check_acl(decision, acl);
        repl__decision_answer(decision, rc, &result->error, &result->message);
        records[i] = (repl__acl_record){.resource_type = acl->resource_type,
                                        .pattern_type = acl->pattern_type,
                                        .operation = acl->operation,
                                        .permission_type = acl->permission,
                                        .resource_name = acl->resource_name,
                                        .principal = acl->principal,
                                        .host = acl->host};
        if (!rc)
            valid[valid_count++] = &records[i];
    }
    add_missing(decision, valid, valid_count);
    return 0;
}

static void refuse_creations(const void *body, void *reply, repl__arena *arena, int16_t code,
                             repl__span message)
{
    const repl__create_acls_request *request = body;
    repl__create_acls_response *response = reply;
    (void)REPL__ARRAY_ALLOC(arena, response->results, request->acls.count);
    for (size_t i = 0; i < response->results.count; i++)
        response->results.items[i] = (repl__created_acl){code, repl__message_for_item(message, i)};
}

const repl__operation repl__create_acls_operation = {.api = &repl__create_acls_api,
                                                     .cluster_access = REPL__ACL_ALTER,
                                                     .is_atomic = true,
                                                     .decide = create_acls,
                                                     .refuse_items = refuse_creations};

/* acls are those from before the request, so each filter lists all that it matches. */
static int delete_matching(repl__decision *decision, const repl__map *acls,
                           const repl__acl_filter *filter, repl__acl_deletion *result)
{
    if (!repl__acl_filter_is_valid(filter))
        return repl__refuse(decision, KAFKA_INVALID_REQUEST,
                            "the filter has an unknown type, operation or permission");
    size_t count = 0;
    const repl__acl_record *acl;
    for (size_t i = 0; (acl = acl_at(acls, i)); i++)
        count += repl__acl_filter_matches(filter, acl);
    if (count > REPL__MOST_BATCH_RECORDS)
        return repl__refuse(decision, KAFKA_INVALID_REQUEST,
                            "the filter matches %zu ACLs, and one request may delete at most %d",
                            count, REPL__MOST_BATCH_RECORDS);
    if (!REPL__REPLY_ALLOC(decision, result->acls, count))
        return 0;
    repl__deleted_acl *next = result->acls.items;
    for (size_t i = 0; count && (acl = acl_at(acls, i)); i++) {
        if (!repl__acl_filter_matches(filter, acl))
            continue;
        *next++ =
            (repl__deleted_acl){.resource_type = acl->resource_type,
                                .resource_name = repl__decision_keep(decision, acl->resource_name),
                                .pattern_type = acl->pattern_type,
                                .principal = repl__decision_keep(decision, acl->principal),
                                .host = repl__decision_keep(decision, acl->host),
                                .operation = acl->operation,
                                .permission = acl->permission_type};
        if (!decision->rc && repl__entries_find(&decision->state.entries, REPL__ACLS, acl))
            repl__emit(decision, REPL_META_REMOVE_ACCESS_CONTROL_ENTRY, 0, acl);
    }
    return 0;
}

static int delete_acls(repl__decision *decision, const void *body, void *reply)
{
    const repl__delete_acls_request *request = body;
    repl__delete_acls_response *response = reply;
    size_t count = request->filters.count;
    int rc = check_authorizer(decision);
    if (rc || (rc = repl__check_item_count(decision, count, "filters")))
        return rc;
    if ((uint64_t)count * repl__map_count(acls_of(decision)) > MOST_COMPARISONS)
        return repl__refuse(decision, KAFKA_POLICY_VIOLATION,
                            "the cluster has too many ACLs for %zu filters at once", count);
    if (!REPL__REPLY_ALLOC(decision, response->results, count))
        return 0;
    repl__map before = *acls_of(decision);
    repl__map_share(&before);
    for (size_t i = 0; !decision->rc && i < count; i++) {
        repl__acl_deletion *result = &response->results.items[i];
        rc = delete_matching(decision, &before, &request->filters.items[i], result);
        repl__decision_answer(decision, rc, &result->error, &result->message);
    }
    repl__map_release(&before, &decision->decider->engine->env.mem);
    return 0;
}

static void refuse_deletions(const void *body, void *reply, repl__arena *arena, int16_t code,
                             repl__span message)
{
    const repl__delete_acls_request *request = body;
    repl__delete_acls_response *response = reply;
    (void)REPL__ARRAY_ALLOC(arena, response->results, request->filters.count);
    for (size_t i = 0; i < response->results.count; i++)
        response->results.items[i] =
            (repl__acl_deletion){.error = code, .message = repl__message_for_item(message, i)};
}

const repl__operation repl__delete_acls_operation = {.api = &repl__delete_acls_api,
                                                     .cluster_access = REPL__ACL_ALTER,
                                                     .is_atomic = true,
                                                     .decide = delete_acls,
                                                     .refuse_items = refuse_deletions};
