#include "base/kafka_errors.h"
#include "broker/coordinators.h"
#include "broker/image.h"
#include "broker/partition.h"
#include "node/mirror/mirror.h"
#include "tier/replicated.h"

#define MAY_READ (1 << 3) /* Among a topic's authorized operations. */

static repl__mirror *mirror_of(const repl__topic *topic)
{
    return repl__mirror_of(repl__node_of(topic->broker)->mode);
}

static uint64_t hash_name(const repl__mirror *self, repl__span name)
{
    return repl__hash_bytes(repl__mirror_node(self)->engine->hash_seed, name.data, name.length);
}

repl__source_topic *repl__source_topic_named(const repl__mirror *self, repl__span name)
{
    repl__table_node *node = repl__table_find(&self->topics_by_name, hash_name(self, name));
    while (node && !repl__span_is(name, REPL__OWNER(node, repl__source_topic, node)->name))
        node = repl__table_find_next(node);
    return node ? REPL__OWNER(node, repl__source_topic, node) : NULL;
}

int repl__source_topic_enter(repl__mirror *self, repl__span name, repl__source_topic **topic,
                             repl_error *err)
{
    const repl_allocator *mem = repl__mirror_node(self)->mem;
    if ((*topic = repl__source_topic_named(self, name)))
        return 0;
    repl__source_topic *entry = repl__calloc(mem, 1, sizeof *entry + name.length + 1);
    if (!entry ||
        repl__table_insert(&self->topics_by_name, mem, &entry->node, hash_name(self, name))) {
        repl__free(mem, entry);
        return repl__fail_memory(err);
    }
    memcpy(entry->name, name.data, name.length);
    repl__list_append(self->topics.next, &entry->link);
    *topic = entry;
    return 0;
}

void repl__source_topics_release(repl__mirror *self)
{
    const repl_allocator *mem = repl__mirror_node(self)->mem;
    REPL__TABLE_EACH (node, &self->topics_by_name) {
        repl__table_remove(&self->topics_by_name, node);
        repl__free(mem, REPL__OWNER(node, repl__source_topic, node));
    }
    repl__table_release(&self->topics_by_name, mem);
    repl__list_init(&self->topics);
}

bool repl__source_topic_is_live(const repl__mirror *self, const repl__source_topic *topic)
{
    return topic->answer_serial == self->answer_serial && !repl__uuid_is_zero(&topic->id);
}

/* For a topic that has no id at its source. It depends on the name alone, so a mirror that has lost
 * its disk finds its objects again, and any mirror can tell it from a real one. This is FNV-1a. */
static repl_uuid stand_in_id(repl__span name)
{
    repl_uuid id = {{'m', 'i', 'r', 'r', 'o', 'r'}};
    uint64_t hash = UINT64_C(0xcbf29ce484222325);
    for (size_t i = 0; i < name.length; i++)
        hash = (hash ^ (uint8_t)name.data[i]) * UINT64_C(0x100000001b3);
    repl__store_i64(id.bytes + 8, (int64_t)hash);
    return id;
}

static bool has_stand_in_id(const repl__topic *topic)
{
    repl_uuid id = stand_in_id(repl__span_of(topic->name));
    return repl__uuid_equal(&topic->id, &id);
}

bool repl__mirror_leads(const repl__topic *topic)
{
    return !strcmp(topic->name, repl__coordinator_topic(REPL__COORDINATOR_GROUP)) &&
           !repl__source_topic_named(mirror_of(topic), repl__span_of(topic->name));
}

/* The image's leader is this node, and its epochs are not the source's. */
void repl__mirror_placing(const repl__partition *partition, repl__assignment *assignment)
{
    if (repl__mirror_leads(partition->topic))
        return;
    const repl__assignment *held = &partition->assignment;
    bool has_source = held->role == REPL__ROLE_MIRROR;
    assignment->role = REPL__ROLE_MIRROR;
    assignment->leader_id = has_source ? held->leader_id : -1;
    assignment->leader_epoch = has_source ? held->leader_epoch : -1;
    assignment->partition_epoch = -1;
    assignment->has_begun = !mirror_of(partition->topic)->answer_serial;
}

int repl__mirror_fetch_from(repl__partition *partition, int32_t leader_id, int32_t leader_epoch,
                            repl_error *err)
{
    repl__assignment assignment = partition->assignment;
    assignment.role = REPL__ROLE_MIRROR;
    assignment.partition_epoch = -1;
    assignment.leader_id = leader_id;
    assignment.leader_epoch = leader_epoch;
    assignment.fetches_by_name = has_stand_in_id(partition->topic);
    return repl__partition_place(partition, &assignment, err);
}

/* Where the mirror's own limit would drop a key's newest value, it bounds only the disk. */
static int keep_in_tier(const repl__broker *broker, repl__overrides *settings, const char *total,
                        const char *local, repl_error *err)
{
    char own_limit[32];
    char local_limit[32];
    int rc = repl__settings_format(&broker->engine->settings, settings, total, own_limit,
                                   sizeof own_limit, err);
    if (rc || (rc = repl__settings_format(&broker->engine->settings, settings, local, local_limit,
                                          sizeof local_limit, err)))
        return rc;
    if (!strcmp(local_limit, "-2"))
        rc = repl__overrides_set(settings, broker->mem, local, own_limit, err);
    return rc ? rc : repl__overrides_set(settings, broker->mem, total, "-1", err);
}

/* Until the source has said otherwise, any topic may be compacted. A tier takes no compacted log,
 * so there every value is kept; without one, compaction takes the place of retention. */
int repl__mirror_configuring(const repl__partition *partition, repl__overrides *settings,
                             repl_error *err)
{
    const repl__broker *broker = partition->topic->broker;
    const repl_engine *engine = broker->engine;
    if (repl__mirror_leads(partition->topic))
        return 0;
    const repl__source_topic *topic = repl__source_topic_named(
        mirror_of(partition->topic), repl__span_of(partition->topic->name));
    repl__source_policy policy = topic ? topic->policy : REPL__SOURCE_POLICY_UNKNOWN;
    bool compacts =
        repl__topic_setting(engine, settings, REPL__CLEANUP_POLICY) & REPL__POLICY_COMPACT;
    if (broker->tier && repl__setting(engine, REPL__REMOTE_STORAGE_ENABLE)) {
        int rc = repl__overrides_set(settings, broker->mem, "remote.storage.enable", "true", err);
        if (!rc && compacts)
            rc = repl__overrides_set(settings, broker->mem, "cleanup.policy", "delete", err);
        if (rc || (policy == REPL__SOURCE_DELETES && !compacts) ||
            (rc = keep_in_tier(broker, settings, "retention.ms", "local.retention.ms", err)))
            return rc;
        return keep_in_tier(broker, settings, "retention.bytes", "local.retention.bytes", err);
    }
    if (policy == REPL__SOURCE_DELETES)
        return 0;
    compacts |= policy == REPL__SOURCE_COMPACTS &&
                (repl__topic_setting(engine, settings, REPL__RETENTION_MS) >= 0 ||
                 repl__topic_setting(engine, settings, REPL__RETENTION_BYTES) >= 0 ||
                 repl__setting_was_set(engine, REPL__DISK_MAX_BYTES));
    return repl__overrides_set(settings, broker->mem, "cleanup.policy", compacts ? "compact" : "",
                               err);
}

int repl__mirror_set_policy(repl__mirror *self, repl__source_topic *topic,
                            repl__source_policy policy, repl_error *err)
{
    if (topic->policy == policy)
        return 0;
    topic->policy = policy;
    const repl__topic *held =
        repl__topic_named(&repl__mirror_node(self)->broker, repl__span_of(topic->name));
    for (size_t i = 0; held && i < held->partition_count; i++) {
        repl__partition *partition = held->partitions[i];
        if (!partition || !partition->replica)
            continue;
        int rc = repl__partition_configure(partition, err);
        if (rc) {
            topic->policy = REPL__SOURCE_POLICY_UNKNOWN;
            return rc;
        }
        repl__replica_settings_changed(partition->replica);
    }
    return 0;
}

/* The old generation is set aside once all of it is in the tier. */
static int replace_topic(repl__mirror *self, repl__source_topic *topic, const repl__topic *held,
                         const repl__metadata_topic *entry, repl_error *err)
{
    repl_engine *engine = repl__mirror_node(self)->engine;
    bool is_uploaded = true;
    for (size_t i = 0; i < held->partition_count; i++) {
        repl__partition *partition = held->partitions[i];
        if (!partition || !partition->replica)
            continue;
        int rc = repl__mirror_fetch_from(partition, -1, partition->assignment.leader_epoch, err);
        if (rc)
            return rc;
        is_uploaded &= repl__tier_is_uploaded(repl__replica_tier(partition->replica));
    }
    /* A broker that lags may still tell of the old one, so two answers must agree. */
    bool is_confirmed = repl__uuid_equal(&topic->successor_id, &entry->id);
    topic->successor_id = entry->id;
    if (!is_uploaded || !is_confirmed || repl__lone_is_importing(&self->lone))
        return 0;
    char old_id[REPL_UUID_TEXT_SIZE];
    char new_id[REPL_UUID_TEXT_SIZE];
    repl_uuid_format(&held->id, old_id);
    repl_uuid_format(&entry->id, new_id);
    repl__say(engine, REPL_LEVEL_WARNING,
              "topic %s was made anew at the source: generation %s is kept as %s-*-stray, and in "
              "any tier, and %s is copied",
              topic->name, old_id, topic->name, new_id);
    topic->id = topic->source_id = (repl_uuid){{0}};
    topic->leader_epoch = topic->partition_count = 0;
    topic->policy = REPL__SOURCE_POLICY_UNKNOWN;
    topic->has_configs = false;
    return repl__lone_replace_topic(&self->lone, entry->name, &entry->id,
                                    (int32_t)entry->partitions.count, err);
}

static int copy_partition(repl__partition *partition, const repl__metadata_partition *entry,
                          repl_error *err)
{
    const repl__assignment *held = &partition->assignment;
    bool is_stale = held->role == REPL__ROLE_MIRROR && entry->leader_epoch >= 0 &&
                    entry->leader_epoch < held->leader_epoch;
    bool is_same = held->role == REPL__ROLE_MIRROR && held->leader_id == entry->leader_id &&
                   held->leader_epoch == entry->leader_epoch;
    if (partition->faulty || is_stale || is_same)
        return 0;
    return repl__mirror_fetch_from(partition, entry->leader_id, entry->leader_epoch, err);
}

static bool is_new_generation(const repl__source_topic *topic, const repl__topic *held,
                              const repl_uuid *source_id)
{
    if (repl__uuid_is_zero(source_id))
        return false;
    if (!has_stand_in_id(held))
        return !repl__uuid_equal(&held->id, source_id);
    return !repl__uuid_is_zero(&topic->source_id) &&
           !repl__uuid_equal(&topic->source_id, source_id);
}

/* A source lists every partition. One wrong number would create all of those below it. */
static int check_numbering(const repl__source_topic *topic, const repl__metadata_topic *entry,
                           repl_error *err)
{
    size_t count = entry->partitions.count;
    for (size_t i = 0; i < count; i++) {
        int32_t index = entry->partitions.items[i].index;
        if (index < 0 || (size_t)index >= count || index >= REPL__MOST_PARTITIONS)
            return repl__fail(err, REPL_EPROTOCOL,
                              "the source lists %zu partitions of topic %s, and numbers one %d",
                              count, topic->name, index);
    }
    return 0;
}

static int copy_topic(repl__mirror *self, repl__source_topic *topic,
                      const repl__metadata_topic *entry, bool may_add, repl_error *err)
{
    int rc = check_numbering(topic, entry, err);
    if (rc)
        return rc;
    const repl__topic *held = repl__topic_named(&repl__mirror_node(self)->broker, entry->name);
    if (held && is_new_generation(topic, held, &entry->id))
        return replace_topic(self, topic, held, entry, err);
    if (held && !repl__uuid_equal(&topic->id, &held->id)) {
        topic->id = held->id;
        repl__survey_now(self);
    }
    if (!repl__uuid_is_zero(&entry->id))
        topic->source_id = entry->id;
    topic->successor_id = (repl_uuid){{0}};
    topic->answer_serial = self->answer_serial;
    bool is_short = false;
    for (size_t i = 0; !rc && i < entry->partitions.count; i++) {
        const repl__metadata_partition *part = &entry->partitions.items[i];
        topic->partition_count = REPL__MAX(topic->partition_count, part->index + 1);
        topic->leader_epoch = REPL__MAX(topic->leader_epoch, part->leader_epoch);
        repl__partition *partition = repl__partition_of(held, part->index);
        is_short |= !partition;
        rc = partition ? copy_partition(partition, part, err) : 0;
    }
    if (rc || !is_short || !may_add)
        return rc;
    repl_uuid id = held ? held->id : entry->id;
    if (repl__uuid_is_zero(&id))
        id = stand_in_id(entry->name);
    return repl__lone_add_topic(&self->lone, entry->name, &id, topic->partition_count, err);
}

static void note_access(const repl__mirror *self, repl__source_topic *topic,
                        const repl__metadata_topic *entry)
{
    bool is_unreadable = entry->error == KAFKA_TOPIC_AUTHORIZATION_FAILED ||
                         (!entry->error && entry->authorized_operations > 0 &&
                          !(entry->authorized_operations & MAY_READ));
    if (is_unreadable && !topic->is_unreadable)
        repl__say(repl__mirror_node(self)->engine, REPL_LEVEL_WARNING,
                  "topic %s is not copied: the mirror's user may not read it", topic->name);
    topic->is_unreadable = is_unreadable;
    topic->listed_serial = self->answer_serial;
}

/* Metadata leaves out a topic that the user may not describe, as it does one that is deleted. Only
 * the answer to a fetch tells them apart. */
static bool refuses_fetches(const repl__mirror *self, const repl__source_topic *topic)
{
    const repl__topic *held =
        repl__topic_named(&repl__mirror_node(self)->broker, repl__span_of(topic->name));
    for (size_t i = 0; held && i < held->partition_count; i++) {
        repl__replica_state state = {0};
        if (held->partitions[i] && held->partitions[i]->replica)
            repl__replica_state_of(held->partitions[i]->replica, &state);
        if (state.refusal == KAFKA_TOPIC_AUTHORIZATION_FAILED)
            return true;
    }
    return false;
}

bool repl__source_topic_is_refused(const repl__mirror *self, const repl__source_topic *topic)
{
    return (topic->is_unreadable && topic->listed_serial == self->answer_serial) ||
           (topic->hides_configs && topic->answer_serial == self->answer_serial) ||
           refuses_fetches(self, topic);
}

/* *topic is NULL for one that is not to be copied. */
static int choose(repl__mirror *self, const repl__metadata_topic *entry, repl__source_topic **topic,
                  repl_error *err)
{
    *topic = repl__source_topic_named(self, entry->name);
    if (*topic || !self->pattern || entry->is_internal || repl__name_is_internal(entry->name) ||
        !repl__topic_name_valid(entry->name) || !repl__pattern_matches(self->pattern, entry->name))
        return 0;
    return repl__source_topic_enter(self, entry->name, topic, err);
}

int repl__mirror_copy_topics(repl__mirror *self, const repl__metadata_response *answer,
                             repl_error *err)
{
    const repl__metadata_topic *refused = NULL;
    bool may_add = !repl__lone_is_importing(&self->lone);
    self->answer_serial++;
    int result = 0;
    for (size_t i = 0; i < answer->topics.count; i++) {
        const repl__metadata_topic *entry = &answer->topics.items[i];
        repl__source_topic *topic = NULL;
        int rc = choose(self, entry, &topic, err);
        if (topic)
            note_access(self, topic, entry);
        if (topic && entry->error)
            refused = entry;
        else if (topic)
            rc = copy_topic(self, topic, entry, may_add, err);
        result = rc ? rc : result;
    }
    if (result || !refused)
        return result;
    return repl__fail(err, REPL_ENOTFOUND, "waiting for topic %.*s: the source answers %s",
                      (int)refused->name.length, refused->name.data,
                      repl__kafka_error_name(refused->error));
}
