#include "node/inventory.h"

#include "broker/log_dirs.h"
#include "controller/config_defs.h"
#include "log/epochs.h"
#include "quorum/election.h"
#include "store/store.h"
#include "tier/cluster_notes.h"

/* A node that succeeds another skips the epochs that one may have used without its knowledge. With
 * a clock it skips few and starts ahead of the clock, so that of two successors the later has the
 * higher. */
#define EPOCHS_SKIPPED 1000
#define EPOCHS_SKIPPED_WITH_CLOCK 60
#define CLOCK_LEAD_SECONDS 86400
#define MOST_AGE_SECONDS 600
#define MOST_EPOCH (INT32_MAX - 2 * EPOCHS_SKIPPED)
#define PRODUCER_IDS_A_SECOND 4096
#define FOREVER_MS "9223372036854775807"

static repl__span keep(repl__arena *arena, const char *text)
{
    size_t length = strlen(text);
    char *copy = repl__arena_alloc(arena, length + 1, 1);
    if (copy)
        memcpy(copy, text, length + 1);
    return (repl__span){copy, length};
}

static void add_config(repl__arena *arena, repl__imported_topic *topic, const char *name,
                       const char *value)
{
    topic->configs.items[topic->configs.count++] =
        (repl__creatable_config){keep(arena, name), keep(arena, value)};
}

static void keep_everything(const repl__inventory *inventory, bool is_new, repl__arena *arena,
                            repl__imported_topic *topic)
{
    repl__say(inventory->node->engine, REPL_LEVEL_WARNING,
              "the metadata log %s topic %s, whose settings may have been lost. It keeps every "
              "record until you change its retention.ms, retention.bytes or min.compaction.lag.ms",
              is_new ? "adopts the unknown" : "is older than the records of", topic->name.data);
    topic->changes_configs = !is_new;
    topic->configs.items = repl__arena_alloc(arena, 4, sizeof *topic->configs.items);
    if (!topic->configs.items)
        return;
    add_config(arena, topic, "retention.bytes", "-1");
    add_config(arena, topic, "retention.ms", "-1");
    add_config(arena, topic, "min.compaction.lag.ms", FOREVER_MS);
    add_config(arena, topic, "max.compaction.lag.ms", FOREVER_MS);
}

/* Not those that would remove records, nor those that count on the rest of the cluster. */
static bool is_inherited(const char *name, const char *value)
{
    static const char *const left_out[] = {
        "retention.",          "local.retention.",     "remote.",
        "min.compaction.lag.", "max.compaction.lag.",  "min.insync.replicas",
        "leader.replication.", "follower.replication."};
    if (repl__starts_with(name, "retention.") && !strcmp(value, "-1"))
        return true;
    for (size_t i = 0; i < REPL__COUNT(left_out); i++)
        if (repl__starts_with(name, left_out[i]))
            return false;
    return !repl__config_check(REPL_META_RESOURCE_TOPIC, repl__span_of(name), repl__span_of(value),
                               NULL);
}

static void inherit_configs(const repl__inventory *inventory, repl__arena *arena,
                            repl__imported_topic *topic)
{
    const repl_meta_image *image = inventory->kafkas;
    const char *name = NULL;
    const char *value = NULL;
    size_t count = 0;
    while (!repl_meta_image_config_at(image, REPL_META_RESOURCE_TOPIC, topic->name.data, count,
                                      &name, &value))
        count++;
    topic->configs.items = repl__arena_alloc(arena, count + 1, sizeof *topic->configs.items);
    for (size_t i = 0; topic->configs.items && i < count; i++) {
        (void)repl_meta_image_config_at(image, REPL_META_RESOURCE_TOPIC, topic->name.data, i, &name,
                                        &value);
        if (!is_inherited(name, value))
            continue;
        add_config(arena, topic, name, value);
        /* The policy stays, since it also says which records the topic takes. */
        if (!strcmp(name, "cleanup.policy") && strstr(value, "compact") &&
            !repl__setting_was_set(inventory->node->engine, REPL__CLEANUP_POLICY))
            add_config(arena, topic, "min.compaction.lag.ms", FOREVER_MS);
    }
}

/* Unlike a broker, a standalone leader does not lower min.insync.replicas to the replicas that it
 * has, so with the source's it would commit nothing. */
static int check_restored_config(const repl_node *node, const repl__noted_config *config,
                                 repl_error *err)
{
    int64_t count = 0;
    if (node->broker.is_standalone && repl__span_is(config->name, "min.insync.replicas") &&
        repl__parse_i64(repl__span_trim(config->value), &count) && count > 1)
        return repl__fail(err, REPL_EINVAL, "set it again once this node has followers");
    return repl__config_check(REPL_META_RESOURCE_TOPIC, config->name, config->value, err);
}

static void restore_configs(const repl_node *node, const repl__noted_topic *noted,
                            repl__arena *arena, repl__imported_topic *topic)
{
    topic->configs.items =
        repl__arena_alloc(arena, noted->configs.count, sizeof *topic->configs.items);
    for (size_t i = 0; topic->configs.items && i < noted->configs.count; i++) {
        const repl__noted_config *config = &noted->configs.items[i];
        repl_error cause = REPL__ERROR_INIT;
        if (check_restored_config(node, config, &cause))
            repl__say(node->engine, REPL_LEVEL_WARNING,
                      "topic %s is restored without %.*s=%.*s: %s", topic->name.data,
                      (int)config->name.length, config->name.data, (int)config->value.length,
                      config->value.data, cause.message);
        else
            topic->configs.items[topic->configs.count++] =
                (repl__creatable_config){config->name, config->value};
    }
}

static void restore_acls(const repl__inventory *inventory, const repl__noted_acls *acls,
                         repl__arena *arena, repl__import *import)
{
    /* A start that was cut short has entered them already. */
    if (repl_meta_image_count(inventory->known, REPL_META_ACCESS_CONTROL_ENTRY) ||
        !REPL__ARRAY_ALLOC(arena, import->acls, acls->count))
        return;
    for (size_t i = 0; i < acls->count; i++) {
        const repl__acl_binding *acl = &acls->items[i];
        import->acls.items[i] = (repl__acl_record){.resource_type = acl->resource_type,
                                                   .pattern_type = acl->pattern_type,
                                                   .operation = acl->operation,
                                                   .permission_type = acl->permission,
                                                   .resource_name = acl->resource_name,
                                                   .principal = acl->principal,
                                                   .host = acl->host};
        repl__random_uuid(inventory->node->engine, &import->acls.items[i].id);
    }
}

/* Soon after a promotion the epochs are ahead of the clock, and two successors would skip to the
 * same one, in which their records could pass for each other's. The image's age parts them. */
static int64_t image_age_seconds(const repl__inventory *inventory)
{
    repl_meta_provenance last = {.size = sizeof last};
    (void)repl_meta_image_provenance(inventory->known, &last);
    int64_t age = repl__wall_ms(inventory->node->engine) / 1000 - last.timestamp_ms / 1000;
    return REPL__MIN(REPL__MAX(age, 0), MOST_AGE_SECONDS);
}

/* For a partition that is known to have reached that epoch. */
static int32_t epoch_to_lead_in(const repl__inventory *inventory, int32_t reached)
{
    const repl_node *node = inventory->node;
    int64_t epoch = REPL__MAX(reached, node->node_file.leader_epoch);
    int64_t by_clock = repl__clock_epoch(node->engine);
    if (inventory->follows_another) {
        epoch +=
            by_clock ? EPOCHS_SKIPPED_WITH_CLOCK + image_age_seconds(inventory) : EPOCHS_SKIPPED;
        by_clock += by_clock ? CLOCK_LEAD_SECONDS : 0;
    }
    return (int32_t)REPL__MIN(REPL__MAX(epoch, by_clock), MOST_EPOCH);
}

/* Sets *is_ahead if the log has reached an epoch that the image has not. */
static int32_t least_epoch(const repl__inventory *inventory, const repl_uuid *topic_id,
                           const repl_store_partition *stored, bool *is_ahead)
{
    int32_t epoch = 0;
    if (!repl_log_status(stored->log, NULL))
        epoch = REPL__MAX(epoch, repl__epochs_newest(repl__log_epochs(stored->log)));
    repl_meta_partition state = {.size = sizeof state};
    if (!repl_meta_image_partition(inventory->known, topic_id, stored->partition, &state)) {
        /* A mirror's records bear its source's epochs. */
        *is_ahead |=
            epoch > state.leader_epoch && inventory->node->node_file.kind != REPL__NODE_FILE_MIRROR;
        epoch = REPL__MAX(epoch, state.leader_epoch);
    }
    return epoch_to_lead_in(inventory, epoch);
}

/* The clock keeps apart two successors of one leader. Past the last era, the controller refuses. */
static int64_t start_of_next_era(const repl_engine *engine, int64_t producer_id)
{
    int64_t era = producer_id / REPL__PRODUCER_IDS_AN_ERA;
    if (era == INT64_MAX / REPL__PRODUCER_IDS_AN_ERA)
        return INT64_MAX;
    return (era + 1) * REPL__PRODUCER_IDS_AN_ERA +
           (int64_t)repl__clock_epoch(engine) * PRODUCER_IDS_A_SECOND;
}

static bool stored_at(const repl__inventory *inventory, size_t index, repl_store_partition *stored)
{
    *stored = (repl_store_partition){.size = sizeof *stored};
    return !repl_store_partition_at(inventory->node->broker.store, index, stored, NULL);
}

static bool is_id_taken(const repl__inventory *inventory, const repl__import *import,
                        const repl_uuid *id)
{
    repl_meta_topic other = {.size = sizeof other};
    if (repl__uuid_is_zero(id))
        return false;
    for (size_t i = 0; i < import->topics.count; i++)
        if (repl__uuid_equal(&import->topics.items[i].id, id))
            return true;
    return !repl_meta_image_topic_by_id(inventory->known, id, &other);
}

/* The topic's logs are those from first to end. One with another id than the topic's is imported
 * too, and goes offline when it is placed. Returns whether the metadata log has lost something. */
static bool take_topic(const repl__inventory *inventory, size_t first, size_t end,
                       const repl__cluster_note *restored, repl__arena *arena, repl__import *import)
{
    repl__imported_topic topic = {0};
    repl_store_partition stored = {0};
    for (size_t i = first; i < end && stored_at(inventory, i, &stored); i++) {
        if (repl__uuid_is_zero(&topic.id))
            topic.id = stored.topic_id;
        if (stored.partition < REPL__MOST_TOPIC_PARTITIONS)
            topic.partition_count = stored.partition + 1;
    }
    repl_meta_topic known = {.size = sizeof known};
    bool is_new = repl_meta_image_topic(inventory->known, stored.topic, &known) != 0;
    if (!topic.partition_count || (is_new && is_id_taken(inventory, import, &topic.id))) {
        repl__say(inventory->node->engine, REPL_LEVEL_ERROR, "topic %s is not served: %s",
                  stored.topic,
                  topic.partition_count ? "it has the id of another topic"
                                        : "its partition numbers are too high");
        return false;
    }
    topic.id = is_new ? topic.id : known.id;
    topic.name = keep(arena, stored.topic);
    if (!topic.name.data ||
        !REPL__ARRAY_ALLOC(arena, topic.leader_epochs, (size_t)topic.partition_count))
        return false;
    bool is_ahead = false;
    const repl__noted_topic *noted = is_new ? repl__noted_topic_find(restored, &topic.id) : NULL;
    /* Clients that knew the source refuse a lower epoch than it had. */
    int32_t noted_epoch = noted ? REPL__MIN(noted->leader_epoch, MOST_EPOCH) + EPOCHS_SKIPPED : 0;
    /* A partition that is not here may be on another broker, so it must not start empty. */
    for (int32_t index = 0; index < topic.partition_count; index++)
        topic.leader_epochs.items[index] = REPL__NOT_IMPORTED;
    for (size_t i = first; i < end && stored_at(inventory, i, &stored); i++) {
        if (stored.partition >= topic.partition_count)
            continue;
        int32_t epoch = least_epoch(inventory, &topic.id, &stored, &is_ahead);
        topic.leader_epochs.items[stored.partition] = REPL__MAX(epoch, noted_epoch);
    }
    bool has_lost = (is_new || is_ahead) && inventory->is_complete;
    if (has_lost)
        keep_everything(inventory, is_new, arena, &topic);
    else if (noted)
        restore_configs(inventory->node, noted, arena, &topic);
    else if (is_new && inventory->kafkas)
        inherit_configs(inventory, arena, &topic);
    import->topics.items[import->topics.count++] = topic;
    return has_lost;
}

/* Adds a topic of the image, with none of its partitions yet. NULL if memory runs out. */
static repl__imported_topic *add_known_topic(const repl_meta_topic *known, repl__arena *arena,
                                             repl__import *import)
{
    repl__imported_topic *topic = &import->topics.items[import->topics.count++];
    *topic = (repl__imported_topic){
        .name = keep(arena, known->name), .id = known->id, .partition_count = known->partition_end};
    if (!REPL__ARRAY_ALLOC(arena, topic->leader_epochs, (size_t)known->partition_end))
        return NULL;
    for (int32_t index = 0; index < known->partition_end; index++)
        topic->leader_epochs.items[index] = REPL__NOT_IMPORTED;
    return topic;
}

/* A crash can leave a new partition without its folder. It is made again, and another leader may
 * have used its epochs as much as any other's. */
static void take_unmade(const repl__inventory *inventory, const repl_meta_topic *known,
                        repl__arena *arena, repl__import *import)
{
    repl__imported_topic *topic = NULL;
    for (int32_t index = 0; index < known->partition_end; index++) {
        repl_log *log = NULL;
        repl_meta_partition state = {.size = sizeof state};
        if (!repl_store_get(inventory->node->broker.store, known->name, index, &log, NULL) ||
            repl_meta_image_partition(inventory->known, &known->id, index, &state))
            continue;
        if (!topic && !(topic = add_known_topic(known, arena, import)))
            return;
        topic->leader_epochs.items[index] = epoch_to_lead_in(inventory, state.leader_epoch);
    }
}

/* The index after the last log of the topic that has the one at `first`, or 0 if there is none. */
static size_t end_of_topic(const repl__inventory *inventory, size_t first)
{
    repl_store_partition one;
    repl_store_partition next;
    if (!stored_at(inventory, first, &one))
        return 0;
    size_t end = first + 1;
    while (stored_at(inventory, end, &next) && !strcmp(next.topic, one.topic))
        end++;
    return end;
}

int repl__inventory_take(const repl__inventory *inventory, repl__arena *arena, repl__import *import,
                         repl_error *err)
{
    size_t count = repl_meta_image_count(inventory->known, REPL_META_TOPIC);
    for (size_t at = 0; (at = end_of_topic(inventory, at));)
        count++;
    bool has_lost = false;
    *import = (repl__import){0};
    const repl_node *node = inventory->node;
    repl__cluster_note restored = {0};
    int rc = inventory->is_complete ? 0
                                    : repl__restored_note_read(&node->engine->env,
                                                               repl__store_path(node->broker.store),
                                                               arena, &restored, err);
    if (rc)
        return rc;
    restore_acls(inventory, &restored.acls, arena, import);
    import->topics.items = repl__arena_alloc(arena, count + 1, sizeof *import->topics.items);
    for (size_t first = 0, end; import->topics.items && (end = end_of_topic(inventory, first));
         first = end)
        has_lost |= take_topic(inventory, first, end, &restored, arena, import);
    repl_meta_topic known = {.size = sizeof known};
    for (size_t i = 0;
         import->topics.items && !repl_meta_image_topic_at(inventory->known, i, &known); i++)
        take_unmade(inventory, &known, arena, import);
    import->next_producer_id =
        REPL__MAX(repl__store_producer_id_floor(inventory->node->broker.store),
                  repl_meta_image_next_producer_id(inventory->known));
    if (inventory->follows_another || has_lost)
        import->next_producer_id = start_of_next_era(node->engine, import->next_producer_id);
    return arena->failed ? repl__fail_memory(err) : 0;
}

/* The epoch that the log needs in order to lead, or REPL__NOT_IMPORTED if the image's will do. With
 * other replicas, a higher epoch would not make their histories agree. */
static int32_t needed_epoch(const repl_node *node, const repl_meta_image *image,
                            const repl_store_partition *stored)
{
    repl_meta_partition state = {.size = sizeof state};
    if (repl_log_status(stored->log, NULL) ||
        repl_meta_image_partition(image, &stored->topic_id, stored->partition, &state) ||
        state.replica_count != 1 || state.replicas[0] != node->broker.id)
        return REPL__NOT_IMPORTED;
    int32_t newest = repl__epochs_newest(repl__log_epochs(stored->log));
    return newest > state.leader_epoch ? REPL__MIN(newest, MOST_EPOCH) + 1 : REPL__NOT_IMPORTED;
}

int repl__inventory_raise_epochs(const repl_node *node, const repl_meta_image *image,
                                 repl__arena *arena, repl__import *import, repl_error *err)
{
    *import = (repl__import){0};
    repl_store_partition stored = {.size = sizeof stored};
    size_t count = 0;
    for (size_t i = 0; !repl__log_dirs_partition_at(&node->broker, i, &stored, NULL); i++)
        count += needed_epoch(node, image, &stored) != REPL__NOT_IMPORTED;
    import->topics.items = repl__arena_alloc(arena, count + 1, sizeof *import->topics.items);
    repl__imported_topic *topic = NULL;
    for (size_t i = 0;
         import->topics.items && !repl__log_dirs_partition_at(&node->broker, i, &stored, NULL);
         i++) {
        int32_t epoch = needed_epoch(node, image, &stored);
        repl_meta_topic known = {.size = sizeof known};
        if (epoch == REPL__NOT_IMPORTED ||
            repl_meta_image_topic_by_id(image, &stored.topic_id, &known))
            continue;
        if (!topic || !repl__uuid_equal(&topic->id, &known.id))
            topic = add_known_topic(&known, arena, import);
        if (!topic)
            break;
        topic->leader_epochs.items[stored.partition] = epoch;
    }
    return arena->failed ? repl__fail_memory(err) : 0;
}
