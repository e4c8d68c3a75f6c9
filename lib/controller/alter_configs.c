/* AlterConfigs and IncrementalAlterConfigs. Each resource succeeds or fails whole. */
#include "protocol/alter_configs.h"

#include <stdio.h>

#include "controller/configs.h"

typedef struct list_item {
    repl__span text;
    size_t position;
} list_item;

static int compare_texts(const void *a, const void *b)
{
    const list_item *left = a;
    const list_item *right = b;
    int order = repl__span_order(left->text, right->text);
    return order ? order : (left->position > right->position) - (left->position < right->position);
}

static int compare_positions(const void *a, const void *b)
{
    size_t left = ((const list_item *)a)->position;
    size_t right = ((const list_item *)b)->position;
    return (left > right) - (left < right);
}

/* Sorting finds the repeats, since a list of throttled replicas can have thousands of items. */
static repl__span edit_list(repl__decision *decision, repl__span list, repl__span given, bool adds)
{
    size_t most_bytes = list.length + given.length + 2;
    repl__arena_reset(&decision->scratch);
    list_item *items = repl__decision_scratch(decision, most_bytes / 2, sizeof *items);
    char *text = repl__decision_scratch(decision, most_bytes, 1);
    if (!items || !text)
        return repl__span_of("");
    size_t count = 0;
    for (repl__span item; repl__next_item(&list, &item); count++)
        items[count] = (list_item){item, count};
    size_t old_count = count;
    for (repl__span item; repl__next_item(&given, &item); count++)
        items[count] = (list_item){item, count};
    repl__sort(items, count, sizeof *items, compare_texts);
    size_t kept = 0;
    for (size_t first = 0, end = 0; first < count; first = end) {
        while (end < count && !repl__span_order(items[first].text, items[end].text))
            end++;
        if (adds || items[end - 1].position < old_count)
            items[kept++] = items[first];
    }
    repl__sort(items, kept, sizeof *items, compare_positions);
    size_t length = 0;
    for (size_t i = 0; i < kept; i++) {
        memcpy(text + length, items[i].text.data, items[i].text.length);
        length += items[i].text.length;
        text[length++] = ',';
    }
    return (repl__span){text, length - (kept > 0)};
}

static int apply(repl__decision *decision, const repl__alterable_resource *resource,
                 const repl__alterable_config *change, bool is_incremental)
{
    repl__config_record config = {resource->kind, resource->name, change->name, change->value};
    int operation = is_incremental ? (uint8_t)change->operation : REPL__CONFIG_SET;
    if (operation > REPL__CONFIG_SUBTRACT)
        return repl__refuse(decision, KAFKA_INVALID_REQUEST, "unknown operation %d", operation);
    if (operation == REPL__CONFIG_DELETE)
        config.value = (repl__span){0};
    else if (!change->value.data)
        return repl__refuse(decision, KAFKA_INVALID_REQUEST, "%.*s has a null value",
                            REPL__QUOTED(change->name));
    if (operation == REPL__CONFIG_APPEND || operation == REPL__CONFIG_SUBTRACT) {
        const repl__config_def *def = repl__config_def_named(resource->kind, change->name);
        if (!def || def->type != REPL__CONFIG_LIST)
            return repl__refuse(decision, KAFKA_INVALID_CONFIG,
                                "%.*s is no list, so it cannot be appended to or subtracted from",
                                REPL__QUOTED(change->name));
        repl__span list = repl__config_value_of(&decision->state.entries, resource->kind,
                                                resource->name, change->name);
        repl__config_chain inherited = {.values[0].value = repl__span_of(def->default_value)};
        repl__config_scope scope = repl__decision_scope(decision);
        if (resource->kind == REPL_META_RESOURCE_TOPIC)
            repl__topic_config_chain(&scope, (repl__span){0}, def, &inherited);
        config.value = edit_list(decision, list.data ? list : inherited.values[0].value,
                                 change->value, operation == REPL__CONFIG_APPEND);
    }
    return repl__set_config(decision, &config);
}

static bool mentions(const repl__alterable_resource *resource, repl__span name)
{
    for (size_t i = 0; i < resource->configs.count; i++)
        if (!repl__span_order(resource->configs.items[i].name, name))
            return true;
    return false;
}

/* AlterConfigs replaces the whole set. */
static int remove_unmentioned(repl__decision *decision, const repl__alterable_resource *resource,
                              const repl__entries *before)
{
    int rc = 0;
    const repl_meta_record *entry;
    for (size_t i = 0;
         !rc && (entry = repl__entries_config_at(before, resource->kind, resource->name, i)); i++) {
        repl__config_record config = *(const repl__config_record *)entry->body;
        config.value = (repl__span){0};
        if (!decision->rc && !mentions(resource, config.name))
            rc = repl__set_config(decision, &config);
    }
    return rc;
}

/* Brokers find their settings under their id as Java prints it. */
static bool is_broker_name(repl__span name)
{
    int64_t id = 0;
    char printed[24];
    if (!repl__parse_i64(name, &id) || id < 0 || id > INT32_MAX)
        return !name.length;
    snprintf(printed, sizeof printed, "%lld", (long long)id);
    return repl__span_is(name, printed);
}

static int check_access(repl__decision *decision, const repl__alterable_resource *resource)
{
    const repl__request_context *caller = decision->call->caller;
    int16_t error = KAFKA_NONE;
    if (resource->kind == REPL_META_RESOURCE_TOPIC) {
        if (!repl__may_on_topic(decision, REPL__ACL_ALTER_CONFIGS, resource->name))
            error = KAFKA_TOPIC_AUTHORIZATION_FAILED;
    } else if (resource->kind == REPL_META_RESOURCE_GROUP) {
        repl__action action = {REPL__ACL_ALTER_CONFIGS, REPL__RESOURCE_GROUP, resource->name};
        if (caller && !repl__authorize(caller, &action))
            error = KAFKA_GROUP_AUTHORIZATION_FAILED;
    } else if (!repl__may_on_cluster(decision, REPL__ACL_ALTER_CONFIGS)) {
        error = KAFKA_CLUSTER_AUTHORIZATION_FAILED;
    }
    return error ? repl__refuse(decision, error, "not authorized") : 0;
}

static int check_resource(repl__decision *decision, const repl__alterable_resource *resource)
{
    size_t def_count = 0;
    bool is_broker = resource->kind == REPL_META_RESOURCE_BROKER;
    if (!is_broker && !repl__config_defs(resource->kind, &def_count))
        return repl__refuse(decision,
                            resource->kind == REPL_META_RESOURCE_BROKER_LOGGER
                                ? KAFKA_INVALID_REQUEST
                                : KAFKA_UNSUPPORTED_VERSION,
                            "resources of type %d have no settings here", resource->kind);
    int rc = check_access(decision, resource);
    if (rc)
        return rc;
    if (is_broker ? !is_broker_name(resource->name) : !resource->name.length)
        return repl__refuse(decision, KAFKA_INVALID_REQUEST, "%s",
                            is_broker ? "a broker is named by its id, or by nothing for all"
                                      : "the resource has no name");
    if (resource->kind != REPL_META_RESOURCE_TOPIC)
        return 0;
    if (!repl__topic_name_valid(resource->name))
        return repl__refuse(decision, KAFKA_INVALID_TOPIC_EXCEPTION, "that is no legal topic name");
    if (!repl__topics_by_name(&decision->state.topics, resource->name))
        return repl__refuse(decision, KAFKA_UNKNOWN_TOPIC_OR_PARTITION, "there is no topic %.*s",
                            REPL__QUOTED(resource->name));
    return 0;
}

static repl__item_key config_key(const void *resource, size_t index)
{
    return (repl__item_key){
        .name = ((const repl__alterable_resource *)resource)->configs.items[index].name};
}

static int alter_resource(repl__decision *decision, const repl__alterable_resource *given)
{
    repl__alterable_resource resource = *given;
    resource.name = given->name.data ? given->name : repl__span_of("");
    size_t count = resource.configs.count;
    int rc = check_resource(decision, &resource);
    const bool *repeats = rc ? NULL : repl__find_repeats(decision, &resource, count, config_key);
    if (!repeats)
        return rc;
    bool is_incremental = decision->call->operation == &repl__incremental_alter_configs_operation;
    bool is_topic = resource.kind == REPL_META_RESOURCE_TOPIC;
    bool was_tiered = is_topic && repl__topic_is_tiered(decision, resource.name);
    repl__savepoint point;
    repl__savepoint_begin(decision, &point);
    for (size_t i = 0; !rc && !decision->rc && i < count; i++) {
        const repl__alterable_config *change = &resource.configs.items[i];
        rc = repeats[i] ? repl__refuse(decision, KAFKA_INVALID_REQUEST, "%.*s is named twice",
                                       REPL__QUOTED(change->name))
                        : apply(decision, &resource, change, is_incremental);
    }
    if (!rc && !is_incremental)
        rc = remove_unmentioned(decision, &resource, &point.state.entries);
    if (!rc && is_topic)
        rc = repl__check_topic_configs(decision, resource.name, was_tiered);
    return repl__savepoint_end(decision, &point, rc);
}

static repl__item_key resource_key(const void *request, size_t index)
{
    const repl__alterable_resource *resource =
        &((const repl__alter_configs_request *)request)->resources.items[index];
    return (repl__item_key){.name = resource->name, .kind = resource->kind};
}

static int alter_configs(repl__decision *decision, const void *body, void *reply)
{
    const repl__alter_configs_request *request = body;
    repl__alter_configs_response *response = reply;
    size_t count = request->resources.count;
    uint64_t total = 0;
    for (size_t i = 0; i < count; i++)
        total += REPL__MAX(request->resources.items[i].configs.count, 1);
    int rc = repl__check_item_count(decision, total, "settings");
    const bool *repeats = rc ? NULL : repl__find_repeats(decision, request, count, resource_key);
    if (!repeats || !REPL__REPLY_ALLOC(decision, response->resources, count))
        return rc;
    decision->is_dry_run = request->validate_only;
    for (size_t i = 0; !decision->rc && i < count; i++) {
        const repl__alterable_resource *resource = &request->resources.items[i];
        repl__altered_resource *result = &response->resources.items[i];
        result->kind = resource->kind;
        result->name = resource->name;
        rc = repeats[i] ? repl__refuse(decision, KAFKA_INVALID_REQUEST,
                                       "the request names the resource twice")
                        : alter_resource(decision, resource);
        repl__decision_answer(decision, rc, &result->error, &result->message);
    }
    return 0;
}

static void refuse_resources(const void *body, void *reply, repl__arena *arena, int16_t code,
                             repl__span message)
{
    const repl__alter_configs_request *request = body;
    repl__alter_configs_response *response = reply;
    (void)REPL__ARRAY_ALLOC(arena, response->resources, request->resources.count);
    for (size_t i = 0; i < response->resources.count; i++)
        response->resources.items[i] = (repl__altered_resource){
            code, repl__message_for_item(message, i), request->resources.items[i].kind,
            request->resources.items[i].name};
}

const repl__operation repl__alter_configs_operation = {.api = &repl__alter_configs_api,
                                                       .is_atomic = true,
                                                       .decide = alter_configs,
                                                       .refuse_items = refuse_resources};

const repl__operation repl__incremental_alter_configs_operation = {
    .api = &repl__incremental_alter_configs_api,
    .is_atomic = true,
    .decide = alter_configs,
    .refuse_items = refuse_resources};
