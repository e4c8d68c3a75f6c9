/* UpdateFeatures, which succeeds or fails whole. */
#include "controller/brokers.h"
#include "controller/configs.h"
#include "protocol/update_features.h"
#include "quorum/broker_lifecycle.h"

/* The levels of metadata.version above the lowest that changed what records hold. */
static const int16_t changing_levels[] = {8, 11, 13, 14, 15, 17, 23, 30, 32, 33};

static int refuse_update(repl__decision *decision, const repl__feature_update *update,
                         const char *reason)
{
    return repl__refuse(decision, KAFKA_INVALID_UPDATE_VERSION,
                        "Invalid update version %d for feature %.*s: %s", update->level,
                        REPL__QUOTED(update->name), reason);
}

static int refuse_for_node(repl__decision *decision, const repl__feature_update *update,
                           const char *role, int32_t id)
{
    return repl__refuse(decision, KAFKA_INVALID_UPDATE_VERSION,
                        "Invalid update version %d for feature %.*s: %s %d does not support it",
                        update->level, REPL__QUOTED(update->name), role, id);
}

/* Fenced brokers count too, since they may come back. */
static int check_support(repl__decision *decision, const repl__feature_update *update)
{
    bool is_supported = false;
    for (size_t i = 0; i < REPL__FEATURE_COUNT; i++) {
        const repl__feature *own = &repl__broker_features[i];
        is_supported |= repl__span_is(update->name, own->name) && update->level >= own->min_level &&
                        update->level <= own->max_level;
    }
    if (!is_supported)
        return refuse_for_node(decision, update, "controller", decision->decider->node_id);
    const repl__broker_record *broker;
    for (size_t i = 0; (broker = repl__registration_at(decision, i)); i++)
        if (!repl__supports_level(broker->features.items, broker->features.count, update->name,
                                  update->level))
            return refuse_for_node(decision, update, "broker", broker->broker_id);
    const repl__map *controllers = &decision->state.entries.sections[REPL__CONTROLLERS];
    const repl_meta_record *entry;
    for (size_t i = 0; (entry = repl__map_at(controllers, i)); i++) {
        const repl__controller_record *other = entry->body;
        if (other->controller_id != decision->decider->node_id &&
            !repl__supports_level(other->features.items, other->features.count, update->name,
                                  update->level))
            return refuse_for_node(decision, update, "controller", other->controller_id);
    }
    return 0;
}

static int check_direction(repl__decision *decision, const repl__feature_update *update,
                           int16_t current)
{
    int type = (uint8_t)update->upgrade_type;
    if (decision->call->version == 0)
        type = update->allows_downgrade ? REPL__SAFE_DOWNGRADE : REPL__UPGRADE;
    if (type < REPL__UPGRADE || type > REPL__UNSAFE_DOWNGRADE)
        return refuse_update(decision, update, "the upgrade type is unknown");
    if (update->level < current && type == REPL__UPGRADE)
        return refuse_update(decision, update, "it is lower, but no downgrade was asked for");
    if (update->level > current && type != REPL__UPGRADE)
        return refuse_update(decision, update, "it is higher, but a downgrade was asked for");
    if (update->level != current && repl__span_is(update->name, REPL__KRAFT_VERSION))
        return refuse_update(decision, update, "librepl does not change the kind of a quorum");
    for (size_t i = 0; i < REPL__COUNT(changing_levels); i++)
        if (repl__span_is(update->name, REPL__METADATA_VERSION) &&
            update->level < changing_levels[i] && changing_levels[i] <= current)
            return refuse_update(decision, update, "the downgrade could lose metadata");
    return 0;
}

static int update_feature(repl__decision *decision, const repl__feature_update *update)
{
    int16_t current = repl__decision_feature(decision, update->name);
    int rc = check_support(decision, update);
    if (rc || (rc = check_direction(decision, update, current)) || update->level == current)
        return rc;
    if (repl__span_is(update->name, REPL__ELR_FEATURE) && update->level > 0) {
        if (repl__decision_level(decision) < REPL__LEVEL_ELR)
            return refuse_update(decision, update, "it needs metadata.version 23 (4.0-IV1)");
        repl__prepare_for_elr(decision);
    } else if (repl__span_is(update->name, REPL__ELR_FEATURE)) {
        repl__drop_elr(decision);
    }
    repl__emit(decision, REPL_META_FEATURE_LEVEL, 0,
               &(repl__feature_record){update->name, update->level});
    return decision->rc;
}

static repl__item_key update_key(const void *request, size_t index)
{
    return (repl__item_key){
        .name = ((const repl__update_features_request *)request)->updates.items[index].name};
}

static int update_features(repl__decision *decision, const void *body, void *reply)
{
    const repl__update_features_request *request = body;
    repl__update_features_response *response = reply;
    size_t count = request->updates.count;
    int rc = repl__check_item_count(decision, count, "features");
    const bool *repeats = rc ? NULL : repl__find_repeats(decision, request, count, update_key);
    if (!repeats || !REPL__REPLY_ALLOC(decision, response->results, count))
        return rc;
    decision->is_dry_run = request->validate_only;
    /* metadata.version goes first, since the others depend on it. */
    for (int pass = 0; pass < 2; pass++) {
        for (size_t i = 0; !rc && i < count; i++) {
            const repl__feature_update *update = &request->updates.items[i];
            response->results.items[i].name = update->name;
            if (repeats[i])
                rc = refuse_update(decision, update, "the request names it twice");
            else if (repl__span_is(update->name, REPL__METADATA_VERSION) == (pass == 0))
                rc = update_feature(decision, update);
        }
    }
    return rc;
}

const repl__operation repl__update_features_operation = {.api = &repl__update_features_api,
                                                         .cluster_access = REPL__ACL_ALTER,
                                                         .is_atomic = true,
                                                         .decide = update_features};
