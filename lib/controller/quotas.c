/* AlterClientQuotas. It takes every quota that Kafka has, since Java brokers enforce them all. */
#include "server/quotas.h"
#include "controller/decision.h"
#include "controller/security.h"
#include "protocol/client_quotas.h"

static const struct {
    const char *key;
    bool is_for_ip;
    double most_if_whole; /* 0 if it may have a fraction. */
} quota_kinds[] = {
    {REPL__PRODUCE_QUOTA, false, (double)INT64_MAX},
    {REPL__FETCH_QUOTA, false, (double)INT64_MAX},
    {"request_percentage", false, 0},
    {"controller_mutation_rate", false, 0},
    {"connection_creation_rate", true, INT32_MAX},
};

static bool is_ip(const repl__quota_entity *part)
{
    return repl__span_is(part->entity_type, REPL__ENTITY_IP);
}

/* Puts the parts into record->entity, which has room for two, in the image's order. */
static int read_entity(repl__decision *decision, const repl__quota_alteration *asked,
                       repl__quota_record *record)
{
    static const char *const types[] = {REPL__ENTITY_CLIENT_ID, REPL__ENTITY_IP, REPL__ENTITY_USER};
    repl__quota_entity *parts = record->entity.items;
    size_t count = 0;
    for (size_t t = 0; t < REPL__COUNT(types) && asked->entity.count <= 2; t++)
        for (size_t i = 0; i < asked->entity.count; i++)
            if (repl__span_is(asked->entity.items[i].entity_type, types[t]))
                parts[count++] = (repl__quota_entity){asked->entity.items[i].entity_type,
                                                      asked->entity.items[i].entity_name};
    record->entity.count = count;
    if (!count || count != asked->entity.count ||
        (count == 2 && !(repl__span_is(parts[0].entity_type, REPL__ENTITY_CLIENT_ID) &&
                         repl__span_is(parts[1].entity_type, REPL__ENTITY_USER))))
        return repl__refuse(decision, KAFKA_INVALID_REQUEST,
                            "a quota is for a user, a client-id, both of them, or an ip");
    for (size_t i = 0; i < count; i++)
        if (parts[i].entity_name.data && !parts[i].entity_name.length)
            return repl__refuse(decision, KAFKA_INVALID_REQUEST, "the %.*s is empty",
                                REPL__QUOTED(parts[i].entity_type));
    if (is_ip(parts) && parts->entity_name.data && !repl__ip_parse(parts->entity_name).length)
        return repl__refuse(decision, KAFKA_INVALID_REQUEST, "%.*s is not an IP address",
                            REPL__QUOTED(parts->entity_name));
    return 0;
}

static int check_value(repl__decision *decision, const repl__quota_record *record)
{
    for (size_t i = 0; i < REPL__COUNT(quota_kinds); i++) {
        if (!repl__span_is(record->key, quota_kinds[i].key) ||
            quota_kinds[i].is_for_ip != is_ip(record->entity.items))
            continue;
        double value = record->value;
        double most = quota_kinds[i].most_if_whole;
        if (value > 0 && (most == 0 || (value <= most && value == (double)(uint64_t)value)))
            return 0;
        return repl__refuse(decision, KAFKA_INVALID_REQUEST, "%s must be a %snumber above 0",
                            quota_kinds[i].key, most == 0 ? "" : "whole ");
    }
    return repl__refuse(decision, KAFKA_INVALID_REQUEST, "a %.*s has no quota %.*s",
                        REPL__QUOTED(record->entity.items->entity_type), REPL__QUOTED(record->key));
}

static int apply_change(repl__decision *decision, repl__quota_record record,
                        const repl__quota_change *change)
{
    record.key = change->key;
    record.remove = change->remove;
    record.value = change->remove ? 0 : change->value;
    int rc = change->remove ? 0 : check_value(decision, &record);
    const repl_meta_record *entry =
        repl__entries_find(&decision->state.entries, REPL__QUOTAS, &record);
    const repl__quota_record *before = entry ? entry->body : NULL;
    if (!rc && (change->remove ? before != NULL : !before || before->value != record.value))
        repl__emit(decision, REPL_META_CLIENT_QUOTA, 0, &record);
    return rc;
}

static repl__item_key key_at(const void *alteration, size_t index)
{
    return (repl__item_key){
        .name = ((const repl__quota_alteration *)alteration)->changes.items[index].key};
}

static int alter_entity(repl__decision *decision, const repl__quota_alteration *asked)
{
    repl__quota_entity parts[2];
    repl__quota_record record = {.entity.items = parts};
    int rc = read_entity(decision, asked, &record);
    if (rc)
        return rc;
    const bool *repeats = repl__find_repeats(decision, asked, asked->changes.count, key_at);
    if (!repeats)
        return 0;
    repl__savepoint point;
    repl__savepoint_begin(decision, &point);
    for (size_t i = 0; !rc && !decision->rc && i < asked->changes.count; i++)
        rc = repeats[i] ? repl__refuse(decision, KAFKA_INVALID_REQUEST, "%.*s is given twice",
                                       REPL__QUOTED(asked->changes.items[i].key))
                        : apply_change(decision, record, &asked->changes.items[i]);
    return repl__savepoint_end(decision, &point, rc);
}

static repl__altered_entity result_for(const repl__quota_alteration *asked)
{
    return (repl__altered_entity){.entity = {asked->entity.items, asked->entity.count}};
}

static int alter_quotas(repl__decision *decision, const void *body, void *reply)
{
    const repl__alter_quotas_request *request = body;
    repl__alter_quotas_response *response = reply;
    uint64_t changes = 0;
    for (size_t i = 0; i < request->entries.count; i++)
        changes += REPL__MAX(request->entries.items[i].changes.count, 1);
    int rc = repl__check_item_count(decision, changes, "quotas");
    if (rc || !REPL__REPLY_ALLOC(decision, response->entries, request->entries.count))
        return rc;
    decision->is_dry_run = request->validate_only;
    for (size_t i = 0; !decision->rc && i < request->entries.count; i++) {
        repl__altered_entity *result = &response->entries.items[i];
        *result = result_for(&request->entries.items[i]);
        rc = alter_entity(decision, &request->entries.items[i]);
        repl__decision_answer(decision, rc, &result->error, &result->message);
    }
    return 0;
}

static void refuse_entities(const void *body, void *reply, repl__arena *arena, int16_t code,
                            repl__span message)
{
    const repl__alter_quotas_request *request = body;
    repl__alter_quotas_response *response = reply;
    (void)REPL__ARRAY_ALLOC(arena, response->entries, request->entries.count);
    for (size_t i = 0; i < response->entries.count; i++) {
        response->entries.items[i] = result_for(&request->entries.items[i]);
        response->entries.items[i].error = code;
        response->entries.items[i].message = repl__message_for_item(message, i);
    }
}

const repl__operation repl__alter_quotas_operation = {.api = &repl__alter_quotas_api,
                                                      .cluster_access = REPL__ACL_ALTER_CONFIGS,
                                                      .is_atomic = true,
                                                      .decide = alter_quotas,
                                                      .refuse_items = refuse_entities};
