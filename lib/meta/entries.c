#include "meta/entries.h"

#include <librepl/meta_image.h>

static const int16_t kinds[REPL__SECTION_COUNT] = {
    [REPL__FEATURES] = REPL_META_FEATURE_LEVEL,
    [REPL__BROKERS] = REPL_META_REGISTER_BROKER,
    [REPL__CONTROLLERS] = REPL_META_REGISTER_CONTROLLER,
    [REPL__CONFIGS] = REPL_META_CONFIG,
    [REPL__QUOTAS] = REPL_META_CLIENT_QUOTA,
    [REPL__PRODUCER_IDS] = REPL_META_PRODUCER_IDS,
    [REPL__ACLS] = REPL_META_ACCESS_CONTROL_ENTRY,
    [REPL__CREDENTIALS] = REPL_META_USER_SCRAM_CREDENTIAL,
    [REPL__TOKENS] = REPL_META_DELEGATION_TOKEN,
};

/* The first bytes of a text, as a number that sorts as the text does. */
static uint64_t leading_bytes(repl__span text)
{
    uint8_t bytes[8] = {0};
    if (text.length)
        memcpy(bytes, text.data, REPL__MIN(text.length, sizeof bytes));
    return (uint64_t)repl__load_i64(bytes);
}

static uint64_t rank_of_id(int32_t id)
{
    return (uint64_t)((int64_t)id - INT32_MIN);
}

static uint64_t entry_rank(const void *item)
{
    const repl_meta_record *entry = item;
    const void *body = entry->body;
    switch (entry->kind) {
    case REPL_META_REGISTER_BROKER:
        return rank_of_id(((const repl__broker_record *)body)->broker_id);
    case REPL_META_REGISTER_CONTROLLER:
        return rank_of_id(((const repl__controller_record *)body)->controller_id);
    case REPL_META_CONFIG: {
        const repl__config_record *config = body;
        return (uint64_t)(uint8_t)config->resource_type << 56 |
               leading_bytes(config->resource_name) >> 8;
    }
    case REPL_META_ACCESS_CONTROL_ENTRY:
        return (uint64_t)repl__load_i64(((const repl__acl_record *)body)->id.bytes);
    case REPL_META_USER_SCRAM_CREDENTIAL:
        return (uint8_t)((const repl__scram_record *)body)->mechanism;
    default:
        return 0;
    }
}

static int compare_entities(const void *a, const void *b)
{
    const repl__quota_entity *left = a;
    const repl__quota_entity *right = b;
    int order = repl__span_order(left->entity_type, right->entity_type);
    return order ? order : repl__span_order(left->entity_name, right->entity_name);
}

static int compare_quotas(const repl__quota_record *a, const repl__quota_record *b)
{
    if (a->entity.count != b->entity.count)
        return a->entity.count < b->entity.count ? -1 : 1;
    int order = 0;
    for (size_t i = 0; !order && i < a->entity.count; i++)
        order = compare_entities(&a->entity.items[i], &b->entity.items[i]);
    return order ? order : repl__span_order(a->key, b->key);
}

static int compare_configs(const repl__config_record *a, const repl__config_record *b)
{
    int order = repl__span_order(a->resource_name, b->resource_name);
    return order ? order : repl__span_order(a->name, b->name);
}

/* For entries of equal rank. */
static int entry_compare(const void *a, const void *b)
{
    const void *left = ((const repl_meta_record *)a)->body;
    const void *right = ((const repl_meta_record *)b)->body;
    switch (((const repl_meta_record *)a)->kind) {
    case REPL_META_FEATURE_LEVEL:
        return repl__span_order(((const repl__feature_record *)left)->name,
                                ((const repl__feature_record *)right)->name);
    case REPL_META_CONFIG:
        return compare_configs(left, right);
    case REPL_META_CLIENT_QUOTA:
        return compare_quotas(left, right);
    case REPL_META_ACCESS_CONTROL_ENTRY:
        return memcmp(&((const repl__acl_record *)left)->id, &((const repl__acl_record *)right)->id,
                      sizeof(repl_uuid));
    case REPL_META_USER_SCRAM_CREDENTIAL:
        return repl__span_order(((const repl__scram_record *)left)->name,
                                ((const repl__scram_record *)right)->name);
    case REPL_META_DELEGATION_TOKEN:
        return repl__span_order(((const repl__token_record *)left)->token_id,
                                ((const repl__token_record *)right)->token_id);
    default:
        return 0;
    }
}

static const repl__map_type entry_type = {entry_rank, entry_compare, repl__release_flat, 0};

void repl__entries_init(repl__entries *entries)
{
    for (int i = 0; i < REPL__SECTION_COUNT; i++)
        entries->sections[i] = (repl__map){.type = &entry_type};
    entries->metadata_version = 0;
}

void repl__entries_share(const repl__entries *entries)
{
    for (int i = 0; i < REPL__SECTION_COUNT; i++)
        repl__map_share(&entries->sections[i]);
}

void repl__entries_release(repl__entries *entries, const repl_allocator *mem)
{
    for (int i = 0; i < REPL__SECTION_COUNT; i++)
        repl__map_release(&entries->sections[i], mem);
}

repl__section repl__section_of(int32_t kind)
{
    repl__section section = 0;
    while (section < REPL__SECTION_COUNT && kinds[section] != kind)
        section++;
    return section;
}

const repl_meta_record *repl__entries_find(const repl__entries *entries, repl__section section,
                                           const void *body)
{
    repl_meta_record probe = {.kind = kinds[section], .body = (void *)body};
    return repl__map_find(&entries->sections[section], &probe);
}

const repl_meta_record *repl__entries_feature(const repl__entries *entries, const char *name)
{
    repl__feature_record wanted = {.name = repl__span_of(name)};
    return repl__entries_find(entries, REPL__FEATURES, &wanted);
}

const repl_meta_record *repl__entries_config_at(const repl__entries *entries, int8_t resource_type,
                                                repl__span resource, size_t index)
{
    const repl__map *configs = &entries->sections[REPL__CONFIGS];
    if (index >= repl__map_count(configs))
        return NULL;
    repl__config_record first = {.resource_type = resource_type, .resource_name = resource};
    repl_meta_record probe = {.kind = REPL_META_CONFIG, .body = &first};
    const repl_meta_record *entry =
        repl__map_at(configs, repl__map_position(configs, &probe) + index);
    const repl__config_record *found = entry ? entry->body : NULL;
    if (!found || found->resource_type != resource_type ||
        repl__span_order(found->resource_name, resource) != 0)
        return NULL;
    return entry;
}

/* Kafka orders ids as two signed numbers. */
static int compare_directories(const void *a, const void *b)
{
    for (size_t half = 0; half < sizeof(repl_uuid); half += 8) {
        int64_t left = repl__load_i64((const uint8_t *)a + half);
        int64_t right = repl__load_i64((const uint8_t *)b + half);
        if (left != right)
            return left < right ? -1 : 1;
    }
    return 0;
}

/* Kafka keeps them in a hash map, so its snapshots list them in another order than its log. */
static int compare_ranges(const void *a, const void *b)
{
    return repl__span_order(((const repl__meta_feature_range *)a)->name,
                            ((const repl__meta_feature_range *)b)->name);
}

repl_meta_record *repl__entry_new(const repl_allocator *mem, int32_t kind, const void *body)
{
    repl_meta_record view = {.kind = (int16_t)kind,
                             .version = repl__meta_schema_of(kind)->highest_version,
                             .body = (void *)body};
    repl_meta_record *entry = repl__meta_record_clone(mem, &view, sizeof *entry);
    if (entry && kind == REPL_META_REGISTER_BROKER) {
        repl__broker_record *broker = entry->body;
        repl__sort(broker->log_dirs.items, broker->log_dirs.count, sizeof(repl_uuid),
                   compare_directories);
        repl__sort(broker->features.items, broker->features.count, sizeof(repl__meta_feature_range),
                   compare_ranges);
    }
    if (entry && kind == REPL_META_REGISTER_CONTROLLER) {
        repl__controller_record *controller = entry->body;
        repl__sort(controller->features.items, controller->features.count,
                   sizeof(repl__meta_feature_range), compare_ranges);
    }
    if (entry && kind == REPL_META_CLIENT_QUOTA) {
        repl__quota_record *quota = entry->body;
        repl__sort(quota->entity.items, quota->entity.count, sizeof(repl__quota_entity),
                   compare_entities);
    }
    return entry;
}

/* What the functions below change, and where they report. */
typedef struct target {
    repl__entries *entries;
    const repl_allocator *mem;
    repl_error *err;
} target;

static int put(const target *to, repl__section section, const void *body)
{
    repl_meta_record *entry = repl__entry_new(to->mem, kinds[section], body);
    if (!entry || repl__map_put(&to->entries->sections[section], to->mem, entry))
        return repl__fail_memory(to->err);
    return 0;
}

static int remove_if_present(const target *to, repl__section section, const void *body)
{
    repl_meta_record probe = {.kind = kinds[section], .body = (void *)body};
    if (repl__map_remove(&to->entries->sections[section], to->mem, &probe) == REPL_ENOMEM)
        return repl__fail_memory(to->err);
    return 0;
}

static int replay_feature(const target *to, const repl__feature_record *feature)
{
    int level = feature->feature_level;
    if (repl__span_is(feature->name, REPL__KRAFT_VERSION))
        return 0;
    if (!repl__span_is(feature->name, REPL__METADATA_VERSION))
        return (level ? put : remove_if_present)(to, REPL__FEATURES, feature);
    if (level < REPL_META_VERSION_LOWEST || level > REPL_META_VERSION_HIGHEST)
        return repl__fail(to->err, REPL_EUNSUPPORTED, "metadata.version %d is outside %d to %d",
                          level, REPL_META_VERSION_LOWEST, REPL_META_VERSION_HIGHEST);
    int rc = put(to, REPL__FEATURES, feature);
    if (!rc)
        to->entries->metadata_version = level;
    return rc;
}

static int replay_broker_change(const target *to, const repl__broker_change_record *change)
{
    repl__broker_record broker = {.broker_id = change->broker_id};
    const repl_meta_record *entry = repl__entries_find(to->entries, REPL__BROKERS, &broker);
    if (!entry)
        return repl__fail(to->err, REPL_ECORRUPT, "broker %d is not registered", change->broker_id);
    broker = *(const repl__broker_record *)entry->body;
    if (broker.broker_epoch != change->broker_epoch)
        return repl__fail(to->err, REPL_ECORRUPT, "broker %d has epoch %lld, not %lld",
                          broker.broker_id, (long long)broker.broker_epoch,
                          (long long)change->broker_epoch);
    if (change->fenced < -1 || change->fenced > 1)
        return repl__fail(to->err, REPL_ECORRUPT, "fenced cannot be %d", change->fenced);
    if (change->in_controlled_shutdown < 0 || change->in_controlled_shutdown > 1)
        return repl__fail(to->err, REPL_ECORRUPT, "in_controlled_shutdown cannot be %d",
                          change->in_controlled_shutdown);
    if (change->fenced)
        broker.fenced = change->fenced > 0;
    if (change->in_controlled_shutdown)
        broker.in_controlled_shutdown = true;
    if (change->log_dirs.count)
        broker.log_dirs = change->log_dirs;
    if (change->cordoned_log_dirs.items)
        broker.cordoned_log_dirs = change->cordoned_log_dirs;
    return put(to, REPL__BROKERS, &broker);
}

static int replay_fence(const target *to, const repl__fence_record *fence, int8_t fenced)
{
    repl__broker_change_record change = {
        .broker_id = fence->id, .broker_epoch = fence->epoch, .fenced = fenced};
    return replay_broker_change(to, &change);
}

static int replay_unregister_broker(const target *to, const repl__broker_change_record *change)
{
    repl__broker_record broker = {.broker_id = change->broker_id};
    return remove_if_present(to, REPL__BROKERS, &broker);
}

static int replay_quota(const target *to, const repl__quota_record *quota)
{
    if (!quota->remove)
        return put(to, REPL__QUOTAS, quota);
    repl_meta_record *sorted = repl__entry_new(to->mem, REPL_META_CLIENT_QUOTA, quota);
    if (!sorted)
        return repl__fail_memory(to->err);
    int rc = remove_if_present(to, REPL__QUOTAS, sorted->body);
    repl__free(to->mem, sorted);
    return rc;
}

static int replay_producer_ids(const target *to, const repl__producer_ids_record *block)
{
    repl__producer_ids_record kept = {
        .broker_id = -1, .broker_epoch = -1, .next_producer_id = block->next_producer_id};
    return (kept.next_producer_id < 0 ? remove_if_present : put)(to, REPL__PRODUCER_IDS, &kept);
}

static int replay_remove_acl(const target *to, const repl__acl_record *acl)
{
    if (repl__entries_find(to->entries, REPL__ACLS, acl))
        return remove_if_present(to, REPL__ACLS, acl);
    char id[REPL_UUID_TEXT_SIZE];
    repl_uuid_format(&acl->id, id);
    return repl__fail(to->err, REPL_ECORRUPT, "there is no ACL %s", id);
}

int repl__entries_replay(repl__entries *entries, const repl_allocator *mem,
                         const repl_meta_record *record, repl_error *err)
{
    const target to = {entries, mem, err};
    const void *body = record->body;
    switch (record->kind) {
    case REPL_META_FEATURE_LEVEL:
        return replay_feature(&to, body);
    case REPL_META_UNREGISTER_BROKER:
        return replay_unregister_broker(&to, body);
    case REPL_META_FENCE_BROKER:
        return replay_fence(&to, body, 1);
    case REPL_META_UNFENCE_BROKER:
        return replay_fence(&to, body, -1);
    case REPL_META_BROKER_REGISTRATION_CHANGE:
        return replay_broker_change(&to, body);
    case REPL_META_UNREGISTER_CONTROLLER:
        return remove_if_present(&to, REPL__CONTROLLERS, body);
    case REPL_META_CONFIG:
        if (!((const repl__config_record *)body)->value.data)
            return remove_if_present(&to, REPL__CONFIGS, body);
        return put(&to, REPL__CONFIGS, body);
    case REPL_META_CLIENT_QUOTA:
        return replay_quota(&to, body);
    case REPL_META_PRODUCER_IDS:
        return replay_producer_ids(&to, body);
    case REPL_META_REMOVE_ACCESS_CONTROL_ENTRY:
        return replay_remove_acl(&to, body);
    case REPL_META_REMOVE_USER_SCRAM_CREDENTIAL:
        return remove_if_present(&to, REPL__CREDENTIALS, body);
    case REPL_META_REMOVE_DELEGATION_TOKEN:
        return remove_if_present(&to, REPL__TOKENS, body);
    case REPL_META_NO_OP:
    case REPL_META_ZK_MIGRATION_STATE:
        return 0;
    default:
        return put(&to, repl__section_of(record->kind), body);
    }
}

int repl__entries_drop_topic_configs(repl__entries *entries, const repl_allocator *mem,
                                     repl__span topic)
{
    int rc = 0;
    const repl_meta_record *entry;
    while (!rc && (entry = repl__entries_config_at(entries, REPL_META_RESOURCE_TOPIC, topic, 0)))
        rc = repl__map_remove(&entries->sections[REPL__CONFIGS], mem, entry);
    return rc;
}
