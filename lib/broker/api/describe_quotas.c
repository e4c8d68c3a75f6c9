/* DescribeClientQuotas, answered from the image. */
#include "broker/api/handlers.h"
#include "protocol/client_quotas.h"
#include "server/security.h"

static int16_t check_component(const repl__quota_component *component, const char **fault)
{
    if (component->match_type < REPL__QUOTA_MATCH_EXACT ||
        component->match_type > REPL__QUOTA_MATCH_ANY || !component->entity_type.length ||
        (component->match_type == REPL__QUOTA_MATCH_EXACT) != (component->match.data != NULL)) {
        *fault = "a component needs a type, and has a name if and only if it matches exactly";
        return KAFKA_INVALID_REQUEST;
    }
    *fault = "the types are user, client-id and ip";
    return repl__span_is(component->entity_type, REPL__ENTITY_USER) ||
                   repl__span_is(component->entity_type, REPL__ENTITY_CLIENT_ID) ||
                   repl__span_is(component->entity_type, REPL__ENTITY_IP)
               ? KAFKA_NONE
               : KAFKA_UNSUPPORTED_VERSION;
}

static int16_t check_filter(const repl__describe_quotas_request *asked, const char **fault)
{
    const repl__quota_component *components = asked->components.items;
    size_t count = asked->components.count;
    for (size_t i = 0; i < count; i++) {
        int16_t error = check_component(&components[i], fault);
        if (error)
            return error;
        *fault = "a type may come only once, and ip only alone";
        if (count > 2 || (count > 1 && repl__span_is(components[i].entity_type, REPL__ENTITY_IP)) ||
            (i && !repl__span_order(components[0].entity_type, components[i].entity_type)))
            return KAFKA_INVALID_REQUEST;
    }
    return KAFKA_NONE;
}

static bool has_part(const repl__quota_record *quota, const repl__quota_component *wanted)
{
    for (size_t i = 0; i < quota->entity.count; i++)
        if (!repl__span_order(quota->entity.items[i].entity_type, wanted->entity_type))
            return wanted->match_type == REPL__QUOTA_MATCH_ANY ||
                   !repl__span_order(quota->entity.items[i].entity_name, wanted->match);
    return false;
}

static bool matches(const repl__describe_quotas_request *asked, const repl__quota_record *quota)
{
    for (size_t i = 0; i < asked->components.count; i++)
        if (!has_part(quota, &asked->components.items[i]))
            return false;
    return !asked->is_strict || quota->entity.count == asked->components.count;
}

static bool is_about(const repl__quota_record *quota, const repl__described_entity *entry)
{
    if (!entry || quota->entity.count != entry->entity.count)
        return false;
    for (size_t i = 0; i < quota->entity.count; i++)
        if (repl__span_order(quota->entity.items[i].entity_type,
                             entry->entity.items[i].entity_type) ||
            repl__span_order(quota->entity.items[i].entity_name,
                             entry->entity.items[i].entity_name))
            return false;
    return true;
}

/* The quotas of one entity are neighbors in the image. */
static bool list_matches(repl__request *request, const repl__map *quotas)
{
    repl__describe_quotas_response *reply = request->reply;
    size_t count = quotas ? repl__map_count(quotas) : 0;
    REPL__ARRAY_OF(repl__quota_value) values;
    if (!REPL__ANSWERS_ALLOC(request, values, count) ||
        !REPL__ANSWERS_ALLOC(request, reply->entries, count))
        return false;
    reply->entries.count = 0;
    repl__described_entity *entry = NULL;
    for (size_t i = 0; i < count; i++) {
        const repl__quota_record *quota = ((const repl_meta_record *)repl__map_at(quotas, i))->body;
        if (!matches(request->body, quota))
            continue;
        if (!is_about(quota, entry)) {
            entry = &reply->entries.items[reply->entries.count++];
            entry->values.items = &values.items[i];
            if (!REPL__ANSWERS_ALLOC(request, entry->entity, quota->entity.count))
                return false;
            for (size_t p = 0; p < quota->entity.count; p++)
                entry->entity.items[p] = (repl__entity_part){quota->entity.items[p].entity_type,
                                                             quota->entity.items[p].entity_name};
        }
        entry->values.items[entry->values.count++] = (repl__quota_value){quota->key, quota->value};
    }
    return true;
}

/* The reply points into the image: it is written before anything can change that. */
static int serve_describe_quotas(repl__request *request, repl_error *err)
{
    repl__describe_quotas_response *reply = request->reply;
    const repl_meta_image *image = request->server->security->image;
    const char *fault = "not authorized";
    reply->error = KAFKA_CLUSTER_AUTHORIZATION_FAILED;
    if (repl__authorize_cluster(request->context, REPL__ACL_DESCRIBE_CONFIGS))
        reply->error = check_filter(request->body, &fault);
    if (reply->error)
        reply->message = repl__span_of(fault);
    else if (!list_matches(request, image ? &image->state.entries.sections[REPL__QUOTAS] : NULL))
        return repl__request_too_large(request, err);
    return 0;
}

const repl__handler repl__describe_quotas_handler = {
    .api = &repl__describe_quotas_api,
    .start = serve_describe_quotas,
};
