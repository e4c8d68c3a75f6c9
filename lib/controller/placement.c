#include "controller/placement.h"

#include "base/table.h"
#include "controller/balance.h"
#include "controller/partition_change.h"

typedef struct repl__usable_broker {
    int32_t id;
    repl__span rack;
    size_t rack_number;
    bool is_fenced;
    bool is_chosen; /* For the partition in hand. */
    uint32_t leaderships, replicas;
} usable;

static const repl__i32_array nobody;

static size_t registered_count(const repl__decision *decision)
{
    return repl__map_count(&decision->state.entries.sections[REPL__BROKERS]);
}

/* The own broker first, whether or not it has registered yet. */
static repl__i32_array everyone(repl__decision *decision)
{
    repl__i32_array ids = {
        repl__decision_scratch(decision, registered_count(decision), sizeof(int32_t)), 0};
    const repl__broker_record *broker;
    while (ids.items && (broker = repl__registration_at(decision, ids.count)))
        ids.items[ids.count++] = broker->broker_id;
    return repl__ids_joined(decision, repl__only_id(decision, decision->decider->node_id), ids);
}

static repl__i32_array active_among(repl__decision *decision, repl__i32_array replicas)
{
    repl__i32_array ids = {repl__decision_scratch(decision, replicas.count, sizeof(int32_t)), 0};
    for (size_t i = 0; ids.items && i < replicas.count; i++)
        if (repl__is_active(repl__registration_of(decision, replicas.items[i])))
            ids.items[ids.count++] = replicas.items[i];
    return ids;
}

/* Fills in the leader, which is the first of the ISR, and the directories. */
static void write_partition(repl__decision *decision, repl__partition_record *record)
{
    size_t count = record->replicas.count;
    repl_uuid *directories = repl__decision_scratch(decision, count, sizeof *directories);
    if (!directories || !record->isr.count)
        return;
    record->leader = record->isr.items[0];
    if (!repl__is_active(repl__registration_of(decision, record->leader)))
        record->leader = REPL__NO_BROKER;
    for (size_t i = 0; i < count; i++)
        directories[i] =
            repl__default_directory(repl__registration_of(decision, record->replicas.items[i]));
    if (repl__decision_level(decision) >= REPL__LEVEL_DIRECTORIES)
        record->directories = (repl__uuid_array){directories, count};
    repl__emit(decision, REPL_META_PARTITION, repl__partition_version(decision), record);
}

/* An empty partition is in sync at every active replica. */
static void write_empty(repl__decision *decision, const repl_uuid *topic_id, int32_t index,
                        repl__i32_array replicas)
{
    repl__i32_array sole_leader = nobody;
    if (decision->decider->policy.leads_alone) {
        replicas = everyone(decision);
        sole_leader = repl__only_id(decision, decision->decider->node_id);
    }
    repl__partition_record record = {
        .topic_id = *topic_id,
        .partition_id = index,
        .replicas = replicas,
        .isr = repl__ids_joined(decision, sole_leader, active_among(decision, replicas))};
    write_partition(decision, &record);
}

void repl__import_partition(repl__decision *decision, const repl_uuid *topic_id, int32_t index,
                            int32_t leader_epoch, bool is_empty)
{
    repl__arena_reset(&decision->scratch);
    repl__i32_array own = repl__only_id(decision, decision->decider->node_id);
    repl__partition_record record = {
        .topic_id = *topic_id,
        .partition_id = index,
        .leader_epoch = leader_epoch,
        .replicas = decision->decider->policy.leads_alone ? everyone(decision) : own,
        .isr = own};
    /* A follower that has not heard of the partition yet takes itself to be in every ISR. */
    if (is_empty)
        record.isr = repl__ids_joined(decision, own, active_among(decision, record.replicas));
    write_partition(decision, &record);
}

int repl__check_replicas(repl__decision *decision, repl__i32_array replicas,
                         repl__i32_array present)
{
    const int16_t code = KAFKA_INVALID_REPLICA_ASSIGNMENT;
    if (!replicas.count)
        return repl__refuse(decision, code, "the assignment has a partition with no replicas");
    for (size_t i = 0; i < replicas.count; i++) {
        int32_t id = replicas.items[i];
        const repl__broker_record *broker = repl__registration_of(decision, id);
        if (!broker)
            return repl__refuse(decision, code,
                                "the assignment has broker %d, which is not registered", id);
        if (repl__has_id((repl__i32_array){replicas.items, i}, id))
            return repl__refuse(decision, code, "the assignment has broker %d more than once", id);
        if (repl__is_cordoned(broker) && !repl__has_id(present, id))
            return repl__refuse(decision, code, "every directory of broker %d is cordoned", id);
    }
    return 0;
}

int repl__assign_partition(repl__decision *decision, const repl_uuid *topic_id, int32_t index,
                           repl__i32_array replicas, size_t factor)
{
    bool leads_alone = decision->decider->policy.leads_alone;
    int rc = repl__check_replicas(decision, replicas, nobody);
    if (rc)
        return rc;
    if (replicas.count != factor)
        return repl__refuse(decision, KAFKA_INVALID_REPLICA_ASSIGNMENT,
                            "partition %d is assigned %zu replicas, but the others have %zu", index,
                            replicas.count, factor);
    repl__arena_reset(&decision->scratch);
    if (!leads_alone && !active_among(decision, replicas).count)
        return repl__refuse(decision, KAFKA_INVALID_REPLICA_ASSIGNMENT,
                            "every broker of partition %d is fenced or stopping", index);
    write_empty(decision, topic_id, index, replicas);
    return 0;
}

static void find_usable(repl__placer *placer)
{
    repl__decision *decision = placer->decision;
    size_t most = registered_count(decision);
    placer->brokers = repl__decision_alloc(decision, most, sizeof *placer->brokers);
    placer->rack_uses = repl__decision_alloc(decision, most, sizeof *placer->rack_uses);
    for (size_t i = 0; placer->brokers && placer->rack_uses && i < most; i++) {
        const repl__broker_record *broker = repl__registration_at(decision, i);
        /* One that has finished stopping is expected back, like any fenced broker. */
        if ((broker->in_controlled_shutdown && !broker->fenced) || repl__is_cordoned(broker))
            continue;
        usable *added = &placer->brokers[placer->broker_count++];
        *added =
            (usable){.id = broker->broker_id, .rack = broker->rack, .is_fenced = broker->fenced};
        while (repl__span_order(placer->brokers[added->rack_number].rack, added->rack))
            added->rack_number++;
    }
}

/* Lower is better. Racks matter most, then that a broker is up, then its load. Ties are broken at
 * random, so that the partitions of a failed leader move to many brokers. Each count fits 15 bits,
 * since a request makes at most a batch of partitions. */
static uint64_t cost_of(const repl__placer *placer, const usable *broker, bool is_leader,
                        uint64_t seed)
{
    uint64_t first = is_leader ? broker->leaderships : placer->rack_uses[broker->rack_number];
    return first << 48 | (uint64_t)broker->is_fenced << 47 | (uint64_t)broker->replicas << 16 |
           repl__hash_number(seed, (uint64_t)broker->id) >> 48;
}

static usable *choose(repl__placer *placer, bool is_leader)
{
    usable *best = NULL;
    uint64_t least = UINT64_MAX;
    uint64_t seed = repl__random(placer->decision->decider->engine);
    for (usable *broker = placer->brokers; broker < placer->brokers + placer->broker_count;
         broker++) {
        if (broker->is_chosen || (is_leader && broker->is_fenced))
            continue;
        uint64_t cost = cost_of(placer, broker, is_leader, seed);
        if (!best || cost < least) {
            best = broker;
            least = cost;
        }
    }
    return best;
}

/* Empty if no broker can lead. */
static repl__i32_array choose_replicas(repl__placer *placer, size_t factor)
{
    repl__i32_array ids = {repl__decision_scratch(placer->decision, factor, sizeof(int32_t)), 0};
    for (size_t i = 0; i < placer->broker_count; i++) {
        placer->brokers[i].is_chosen = false;
        placer->rack_uses[i] = 0;
    }
    usable *broker;
    while (ids.items && ids.count < factor && (broker = choose(placer, !ids.count))) {
        broker->is_chosen = true;
        broker->leaderships += !ids.count;
        broker->replicas++;
        placer->rack_uses[broker->rack_number]++;
        ids.items[ids.count++] = broker->id;
    }
    return ids;
}

int64_t repl__placer_factor(repl__placer *placer, int64_t asked)
{
    if (!placer->decision->decider->policy.fails_over || asked > REPL__GROWN_FACTOR)
        return asked;
    if (!placer->brokers)
        find_usable(placer);
    return REPL__MIN(asked, REPL__MAX((int64_t)placer->broker_count, 1));
}

int repl__place_partitions(repl__placer *placer, const repl_uuid *topic_id, int32_t first,
                           int32_t end, int64_t factor)
{
    repl__decision *decision = placer->decision;
    bool leads_alone = decision->decider->policy.leads_alone;
    if (!placer->brokers && !leads_alone)
        find_usable(placer);
    size_t available = leads_alone ? everyone(decision).count : placer->broker_count;
    if (factor > (int64_t)available)
        return repl__refuse(decision, KAFKA_INVALID_REPLICATION_FACTOR,
                            "the replication factor is %lld, but only %zu broker(s) can take "
                            "replicas",
                            (long long)factor, available);
    for (int32_t index = first; !decision->rc && index < end; index++) {
        repl__arena_reset(&decision->scratch);
        repl__i32_array replicas = leads_alone ? nobody : choose_replicas(placer, (size_t)factor);
        if (!leads_alone && !replicas.count)
            return repl__refuse(decision, KAFKA_INVALID_REPLICATION_FACTOR,
                                "every broker is fenced, stopping or cordoned");
        write_empty(decision, topic_id, index, replicas);
    }
    return 0;
}
