/* Entering in the metadata log what a node already holds, or what its host asks for. */
#include "controller/configs.h"
#include "controller/create_topics.h"
#include "controller/partition_change.h"
#include "controller/placement.h"
#include "controller/producer_ids.h"

/* A change raises an epoch only by one, so the partition is written anew. */
static void raise_epoch(repl__partition_change *change, int32_t leader_epoch)
{
    repl__partition_record *record = &change->target;
    record->leader_epoch = leader_epoch;
    record->partition_epoch++;
    if (!record->eligible_leader_replicas.count)
        record->eligible_leader_replicas.items = NULL;
    if (!record->last_known_elr.count)
        record->last_known_elr.items = NULL;
    repl__emit(change->decision, REPL_META_PARTITION, repl__partition_version(change->decision),
               record);
}

/* A name that collides with another is taken, since the topic may exist on disk already. */
static int import_identity(repl__decision *decision, const repl__imported_topic *asked,
                           repl_uuid *id)
{
    const repl__meta_topic *topic = repl__topics_by_name(&decision->state.topics, asked->name);
    *id = asked->id;
    if (repl__uuid_is_zero(id) && topic)
        *id = topic->id;
    else if (repl__uuid_is_zero(id))
        repl__random_uuid(decision->decider->engine, id);
    if (topic && asked->replaces && !repl__uuid_equal(&topic->id, id)) {
        repl__emit(decision, REPL_META_REMOVE_TOPIC, 0,
                   &(repl__topic_record){.topic_id = topic->id});
        topic = NULL;
    }
    if (topic != repl__topics_by_id(&decision->state.topics, id))
        return repl__refuse(decision, KAFKA_INCONSISTENT_TOPIC_ID,
                            "the metadata log has its name with another id, or the reverse");
    return topic ? 0
                 : repl__write_topic(decision, asked->name, id, asked->configs.items,
                                     asked->configs.count);
}

static int import_topic(repl__decision *decision, const repl__imported_topic *asked)
{
    if (asked->partition_count < 1 || asked->partition_count > REPL__MOST_TOPIC_PARTITIONS)
        return repl__refuse(decision, KAFKA_INVALID_PARTITIONS, "a topic has 1 to %d partitions",
                            REPL__MOST_TOPIC_PARTITIONS);
    repl_uuid id;
    int rc = repl__check_creatable_name(decision, asked->name);
    if (rc || (rc = import_identity(decision, asked, &id)))
        return rc;
    for (size_t i = 0; asked->changes_configs && i < asked->configs.count; i++) {
        const repl__creatable_config *config = &asked->configs.items[i];
        if ((rc = repl__set_config(decision,
                                   &(repl__config_record){REPL_META_RESOURCE_TOPIC, asked->name,
                                                          config->name, config->value})))
            return rc;
    }
    for (int32_t i = 0; !decision->rc && i < asked->partition_count; i++) {
        int32_t floor = (size_t)i < asked->leader_epochs.count ? asked->leader_epochs.items[i] : 0;
        repl__partition_change change;
        if (floor == REPL__NOT_IMPORTED)
            continue;
        if (!repl__change_begin(decision, &id, i, &change))
            repl__import_partition(decision, &id, i, REPL__MAX(floor, 0),
                                   !asked->leader_epochs.count);
        else if (change.old.leader_epoch < floor)
            raise_epoch(&change, floor);
    }
    return 0;
}

static int import_default(repl__decision *decision, const repl__creatable_config *asked)
{
    repl__config_record config = {REPL_META_RESOURCE_BROKER, repl__span_of(""), asked->name,
                                  asked->value};
    repl__span held = repl__config_value_of(&decision->state.entries, config.resource_type,
                                            config.resource_name, config.name);
    return held.data ? 0 : repl__set_config(decision, &config);
}

static int import(repl__decision *decision, const void *body, void *reply)
{
    (void)reply;
    const repl__import *request = body;
    int rc = repl__skip_producer_ids(decision, request->next_producer_id);
    for (size_t i = 0; !rc && i < request->defaults.count; i++)
        rc = import_default(decision, &request->defaults.items[i]);
    for (size_t i = 0; !rc && i < request->acls.count; i++)
        repl__emit(decision, REPL_META_ACCESS_CONTROL_ENTRY, 0, &request->acls.items[i]);
    for (size_t i = 0; !rc && !decision->rc && i < request->topics.count; i++) {
        const repl__imported_topic *topic = &request->topics.items[i];
        rc = import_topic(decision, topic);
        if (rc && repl__topic_name_valid(topic->name))
            repl__error_prefix(&decision->refusal, "topic %.*s", REPL__QUOTED(topic->name));
    }
    return rc;
}

const repl__operation repl__import_operation = {.decide = import};
