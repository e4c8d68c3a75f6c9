#include "broker/coordinators.h"

#include <stdio.h>

#define MOST_TOPIC_CONFIGS 5
#define FACTOR_THAT_SPARES_A_REPLICA 3

const char *repl__coordinator_topic(int key_type)
{
    static const char *const topics[] = {[REPL__COORDINATOR_GROUP] = "__consumer_offsets",
                                         [REPL__COORDINATOR_TRANSACTION] = "__transaction_state",
                                         [REPL__COORDINATOR_SHARE] = "__share_group_state"};
    return topics[key_type];
}

int32_t repl__coordinator_index(const repl__topic *topic, repl__span key)
{
    return topic && topic->partition_count ? repl__key_partition(key, topic->partition_count) : -1;
}

repl__partition *repl__coordinator_partition(const repl__broker *broker, int key_type,
                                             repl__span key)
{
    const repl__topic *topic =
        repl__topic_named(broker, repl__span_of(repl__coordinator_topic(key_type)));
    return repl__partition_of(topic, repl__coordinator_index(topic, key));
}

const repl__broker_metadata *repl__coordinator_of(const repl__broker *broker, int key_type,
                                                  repl__span key)
{
    const repl__partition *partition = repl__coordinator_partition(broker, key_type, key);
    if (!broker->image || !partition || partition->assignment.role == REPL__ROLE_MIRROR)
        return NULL;
    return repl__broker_metadata_of(broker, partition->assignment.leader_id);
}

static bool is_under_kafka(const repl__broker *broker)
{
    return broker->lifecycle && repl__lifecycle_observer(broker->lifecycle) &&
           (repl__setting_text(broker->engine, REPL__QUORUM_VOTERS)[0] ||
            repl__setting_text(broker->engine, REPL__QUORUM_BOOTSTRAP_SERVERS)[0]);
}

/* Kafka never lowers the factor, and waits for brokers. A standalone leader's controller gives
 * every topic to every follower, whatever is asked for. */
static int16_t replication_factor(const repl__broker *broker, repl__setting_id id)
{
    int16_t wanted = (int16_t)repl__setting(broker->engine, id);
    if (broker->is_standalone)
        return 1;
    if (repl__setting_was_set(broker->engine, id) || is_under_kafka(broker) || broker->fails_over)
        return wanted;
    repl_meta_broker other = {.size = sizeof other};
    int16_t count = 1;
    while (count < wanted && !repl_meta_image_broker_at(broker->image, (size_t)count, &other))
        count++;
    return count;
}

static void add_config(repl__creatable_topic *topic, const char *name, repl__span value)
{
    topic->configs.items[topic->configs.count++] =
        (repl__creatable_config){repl__span_of(name), value};
}

static repl__span text_of(const repl__broker *broker, repl__setting_id id, repl__arena *arena)
{
    char text[24];
    (void)snprintf(text, sizeof text, "%lld", (long long)repl__setting(broker->engine, id));
    return repl__arena_keep(arena, repl__span_of(text));
}

bool repl__describe_coordinator_topic(const repl__broker *broker, int key_type, repl__arena *arena,
                                      repl__creatable_topic *topic)
{
    bool of_groups = key_type == REPL__COORDINATOR_GROUP;
    *topic = (repl__creatable_topic){
        .name = repl__span_of(repl__coordinator_topic(key_type)),
        .partition_count =
            (int32_t)repl__setting(broker->engine, of_groups ? REPL__OFFSETS_TOPIC_PARTITIONS
                                                             : REPL__TXN_TOPIC_PARTITIONS),
        .replication_factor = replication_factor(broker, of_groups ? REPL__OFFSETS_TOPIC_FACTOR
                                                                   : REPL__TXN_TOPIC_FACTOR),
        .configs.items = repl__arena_alloc(arena, MOST_TOPIC_CONFIGS, sizeof *topic->configs.items),
    };
    if (!topic->configs.items)
        return false;
    add_config(topic, "cleanup.policy", repl__span_of("compact"));
    add_config(topic, "compression.type", repl__span_of(of_groups ? "producer" : "uncompressed"));
    add_config(
        topic, "segment.bytes",
        text_of(broker,
                of_groups ? REPL__OFFSETS_TOPIC_SEGMENT_BYTES : REPL__TXN_TOPIC_SEGMENT_BYTES,
                arena));
    if (of_groups)
        return !arena->failed;
    add_config(topic, "unclean.leader.election.enable", repl__span_of("false"));
    /* With two replicas, Kafka's default would stop transactions whenever either is down. */
    if ((topic->replication_factor >= FACTOR_THAT_SPARES_A_REPLICA && !broker->fails_over) ||
        repl__setting_was_set(broker->engine, REPL__TXN_TOPIC_MIN_ISR))
        add_config(topic, "min.insync.replicas", text_of(broker, REPL__TXN_TOPIC_MIN_ISR, arena));
    return !arena->failed;
}
