#include "controller/configs.h"

#include <stdio.h>

#include "controller/partition_change.h"

#define MIN_ISR "min.insync.replicas"
#define SAME_AS_RETENTION (-2)

static repl__span value_of(const repl__decision *decision, const repl__config_record *config)
{
    return repl__config_value_of(&decision->state.entries, config->resource_type,
                                 config->resource_name, config->name);
}

static bool is_emptied_by_clear(const repl__partition_record *partition)
{
    return !partition->isr.count &&
           (partition->eligible_leader_replicas.count || partition->last_known_elr.count);
}

static void restore_elr(repl__decision *decision, const repl__meta_topic *before)
{
    const repl__meta_partition *packed;
    for (uint32_t i = 0; (packed = repl__topic_next_partition(before, &i)); i++) {
        repl__partition_record old;
        repl__partition_change change;
        repl__partition_to_record(packed, &old);
        if (is_emptied_by_clear(&old) && decision->batch.count < REPL__MOST_BATCH_RECORDS / 2 &&
            repl__change_begin(decision, &before->id, (int32_t)i, &change)) {
            change.target.eligible_leader_replicas = old.eligible_leader_replicas;
            change.target.last_known_elr = old.last_known_elr;
            repl__change_commit(&change);
        }
    }
}

/* Under another minimum the watermark may pass the eligible replicas. That cannot happen where the
 * ISR is empty, and such a partition would be left with nobody to elect, so it gets them back while
 * the batch has room. An empty name is every topic. */
static void clear_elr(repl__decision *decision, repl__span topic_name)
{
    repl__savepoint before;
    repl__savepoint_begin(decision, &before);
    repl__emit(decision, REPL_META_CLEAR_ELR, 0, &(repl__clear_elr_record){topic_name});
    decision->rules = (struct repl__election_rules){0};
    const repl__topics *topics = &before.state.topics;
    const repl__meta_topic *topic = repl__topics_by_name(topics, topic_name);
    if (topic)
        restore_elr(decision, topic);
    for (size_t i = 0; !topic_name.length && (topic = repl__map_at(&topics->by_id, i)); i++)
        restore_elr(decision, topic);
    repl__savepoint_end(decision, &before, 0);
}

void repl__drop_elr(repl__decision *decision)
{
    if (decision->state.topics.may_have_elr)
        clear_elr(decision, repl__span_of(""));
}

void repl__prepare_for_elr(repl__decision *decision)
{
    char text[24];
    snprintf(text, sizeof text, "%lld",
             (long long)repl__decider_setting(decision->decider, REPL__MIN_INSYNC_REPLICAS));
    repl__config_record config = {REPL_META_RESOURCE_BROKER, repl__span_of(""),
                                  repl__span_of(MIN_ISR), repl__span_of(text)};
    if (!value_of(decision, &config).data)
        repl__emit(decision, REPL_META_CONFIG, 0, &config);

    repl__savepoint before;
    repl__savepoint_begin(decision, &before);
    const repl__map *configs = &before.state.entries.sections[REPL__CONFIGS];
    size_t first =
        repl__map_position(configs, &(repl_meta_record){.kind = REPL_META_CONFIG, .body = &config});
    const repl_meta_record *entry;
    for (size_t i = first; (entry = repl__map_at(configs, i)); i++) {
        config = *(const repl__config_record *)entry->body;
        config.value = (repl__span){0};
        if (config.resource_type != REPL_META_RESOURCE_BROKER)
            break;
        if (config.resource_name.length && repl__span_is(config.name, MIN_ISR))
            repl__emit(decision, REPL_META_CONFIG, 0, &config);
    }
    repl__savepoint_end(decision, &before, 0);
    /* Kafka leaves the lists behind when the feature is turned off, and they go stale. */
    repl__drop_elr(decision);
}

int repl__set_config(repl__decision *decision, const repl__config_record *config)
{
    bool is_broker = config->resource_type == REPL_META_RESOURCE_BROKER;
    /* Writing a broker's value again makes a Java broker reload the file that it names. */
    if (!is_broker && !repl__span_order(value_of(decision, config), config->value))
        return 0;
    if (config->value.data) {
        int rc = repl__config_check(config->resource_type, config->name, config->value,
                                    &decision->refusal);
        if (rc)
            return rc;
    }
    bool affects_elr = repl__span_is(config->name, MIN_ISR) && repl__has_elr(decision);
    if (affects_elr && is_broker && (config->resource_name.length || !config->value.data))
        return repl__refuse(decision, KAFKA_INVALID_CONFIG,
                            "with eligible leader replicas, %s cannot be altered for one broker, "
                            "nor removed for the cluster",
                            MIN_ISR);
    repl__emit(decision, REPL_META_CONFIG, 0, config);
    if (affects_elr && !decision->rc) {
        const repl__meta_topic *topic =
            is_broker ? NULL : repl__topics_by_name(&decision->state.topics, config->resource_name);
        if (is_broker || (topic && topic->partition_count))
            clear_elr(decision, config->resource_name);
    }
    if (repl__span_is(config->name, "unclean.leader.election.enable")) {
        decision->decider->allowed_unclean_election = true;
        decision->decider->unclean_round = (struct repl__election_round){decision->now_ms, 0};
    }
    return 0;
}

/* unit is "ms" or "bytes". */
static int check_retention(repl__decision *decision, repl__span topic, const char *unit)
{
    repl__config_scope scope = repl__decision_scope(decision);
    static const char *const stems[] = {"retention", "local.retention", "remote.copy.lag"};
    int64_t values[REPL__COUNT(stems)];
    for (size_t i = 0; i < REPL__COUNT(stems); i++) {
        char name[32];
        snprintf(name, sizeof name, "%s.%s", stems[i], unit);
        values[i] = repl__topic_config_number(&scope, topic, name);
    }
    int64_t total = values[0];
    int64_t local = values[1] == SAME_AS_RETENTION ? total : values[1];
    if (total >= 0 && (local < 0 || local > total))
        return repl__refuse(
            decision, KAFKA_INVALID_CONFIG,
            "local.retention.%s must not keep more than retention.%s, which is %lld", unit, unit,
            (long long)total);
    if (local >= 0 && values[2] > local)
        return repl__refuse(decision, KAFKA_INVALID_CONFIG,
                            "remote.copy.lag.%s must not exceed the local retention, which is %lld",
                            unit, (long long)local);
    if (local != total && repl__topic_config_number(&scope, topic, "remote.log.copy.disable"))
        return repl__refuse(decision, KAFKA_INVALID_CONFIG,
                            "with remote.log.copy.disable, local.retention.%s must equal "
                            "retention.%s",
                            unit, unit);
    return 0;
}

bool repl__topic_is_tiered(const repl__decision *decision, repl__span topic)
{
    repl__span name = repl__span_of("remote.storage.enable");
    int64_t is_on = 0;
    repl__config_number(
        repl__config_def_named(REPL_META_RESOURCE_TOPIC, name),
        repl__config_value_of(&decision->state.entries, REPL_META_RESOURCE_TOPIC, topic, name),
        &is_on);
    return is_on;
}

static bool has_item(repl__span list, repl__span wanted)
{
    repl__span item;
    while (repl__next_item(&list, &item))
        if (!repl__span_order(item, wanted))
            return true;
    return false;
}

static int check_tiering(repl__decision *decision, repl__span topic)
{
    repl__config_scope scope = repl__decision_scope(decision);
    if (!decision->decider->policy.has_remote_storage)
        return repl__refuse(decision, KAFKA_INVALID_CONFIG,
                            "remote.storage.enable is true, but the cluster has no tiered storage");
    repl__config_chain policy;
    repl__topic_config_chain(
        &scope, topic,
        repl__config_def_named(REPL_META_RESOURCE_TOPIC, repl__span_of("cleanup.policy")), &policy);
    if (has_item(policy.values[0].value, repl__span_of("compact")))
        return repl__refuse(decision, KAFKA_INVALID_CONFIG,
                            "a topic whose cleanup.policy is compact cannot use remote storage");
    int rc = check_retention(decision, topic, "bytes");
    return rc ? rc : check_retention(decision, topic, "ms");
}

int repl__check_topic_configs(repl__decision *decision, repl__span topic, bool was_tiered)
{
    repl__config_scope scope = repl__decision_scope(decision);
    if (decision->rc)
        return decision->rc;
    if (repl__topic_config_number(&scope, topic, "min.compaction.lag.ms") >
        repl__topic_config_number(&scope, topic, "max.compaction.lag.ms"))
        return repl__refuse(decision, KAFKA_INVALID_CONFIG,
                            "min.compaction.lag.ms is above max.compaction.lag.ms");
    if (repl__topic_is_tiered(decision, topic))
        return check_tiering(decision, topic);
    if (was_tiered && !repl__topic_config_number(&scope, topic, "remote.log.delete.on.disable"))
        return repl__refuse(decision, KAFKA_INVALID_CONFIG,
                            "turning remote storage off deletes the remote records, so it needs "
                            "remote.log.delete.on.disable=true; to keep them, set "
                            "remote.log.copy.disable=true instead");
    return 0;
}
