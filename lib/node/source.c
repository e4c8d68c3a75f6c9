#include "node/source.h"

static void report(repl__source *source, const repl_error *problem)
{
    repl_engine *engine = source->base.node->engine;
    uint64_t hash = repl__hash_bytes(engine->hash_seed, problem->message, strlen(problem->message));
    if (hash != source->reported_hash)
        repl__say(engine, REPL_LEVEL_WARNING, "%s", problem->message);
    source->reported_hash = hash;
}

static void on_found(void *owner, const repl__metadata_response *answer)
{
    repl__source *source = owner;
    const repl_node *node = source->base.node;
    repl_error problem = REPL__ERROR_INIT;
    if (!node->ready || node->halted || node->node_file_job || node->after_join)
        return;
    if (source->use(source, answer, &problem))
        report(source, &problem);
    else
        source->reported_hash = 0;
}

static void on_failed(void *owner, const repl_error *cause)
{
    repl__source *source = owner;
    /* With several servers the causes alternate, and one report of an outage is enough. */
    if (!source->reported_hash)
        report(source, cause);
}

static const repl__metadata_client_hooks hooks = {.found = on_found, .failed = on_failed};

int repl__source_open(repl__source *source, const char *servers, bool all_topics, repl_error *err)
{
    repl_engine *engine = source->base.node->engine;
    if (!servers)
        return repl__fail(err, REPL_EINVAL, "following and mirroring need a source");
    return repl__metadata_client_new(engine, servers, all_topics,
                                     repl__setting(engine, REPL__DISCOVERY_INTERVAL_MS), &hooks,
                                     source, &source->metadata_client, err);
}

void repl__source_release(repl__mode *base)
{
    repl__metadata_client_free(REPL__OWNER(base, repl__source, base)->metadata_client);
}

void repl__source_refresh(repl__mode *base)
{
    repl__metadata_client_refresh(REPL__OWNER(base, repl__source, base)->metadata_client);
}

void repl__source_leader_doubted(repl__broker *broker)
{
    repl__source_refresh(repl__node_of(broker)->mode);
}

static int stop_replaced(const repl__topic *topic, const repl_uuid *new_id,
                         int (*stop)(repl__partition *, repl_error *), repl_error *err)
{
    char old_text[REPL_UUID_TEXT_SIZE];
    char new_text[REPL_UUID_TEXT_SIZE];
    repl_uuid_format(&topic->id, old_text);
    repl_uuid_format(new_id, new_text);
    repl_error cause = REPL__ERROR_INIT;
    repl__error_set(&cause, REPL_EEXIST,
                    "stopped, with nothing deleted: the topic id changed from %s to %s. The source "
                    "has lost the topic or made it anew; to copy the new one, use a new directory",
                    old_text, new_text);
    int rc = 0;
    for (size_t i = 0; !rc && i < topic->partition_count; i++) {
        repl__partition *partition = topic->partitions[i];
        if (!partition || partition->faulty)
            continue;
        rc = stop(partition, err);
        if (!rc)
            repl__partition_fault(partition, cause.message);
    }
    return rc;
}

int repl__source_enter_topic(repl_node *node, const repl__metadata_topic *entry,
                             int (*stop)(repl__partition *, repl_error *), repl__topic **topic,
                             repl_error *err)
{
    *topic = NULL;
    const repl__topic *known = repl__topic_named(&node->broker, entry->name);
    repl_uuid id = entry->id;
    /* Kafka has topic ids only from 2.8 on. */
    if (repl__uuid_is_zero(&id) && known)
        id = known->id;
    else if (repl__uuid_is_zero(&id))
        repl__random_uuid(node->engine, &id);
    if (known && !repl__uuid_equal(&known->id, &id))
        return stop_replaced(known, &id, stop, err);
    return repl__topic_enter(&node->broker, entry->name, &id, topic, err);
}
