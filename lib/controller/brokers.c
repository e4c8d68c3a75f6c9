#include "controller/brokers.h"

#include "controller/partition_change.h"

#define RESERVED_IDS 100

const repl_uuid repl__unassigned_directory = {{[15] = 1}};
const repl_uuid repl__lost_directory = {{[15] = 2}};

const repl__broker_record *repl__registration_of(const repl__decision *decision, int32_t broker_id)
{
    const repl_meta_record *entry = repl__entries_find(
        &decision->state.entries, REPL__BROKERS, &(repl__broker_record){.broker_id = broker_id});
    return entry ? entry->body : NULL;
}

const repl__broker_record *repl__registration_at(const repl__decision *decision, size_t index)
{
    const repl_meta_record *entry =
        repl__map_at(&decision->state.entries.sections[REPL__BROKERS], index);
    return entry ? entry->body : NULL;
}

int repl__check_broker_epoch(repl__decision *decision, int32_t broker_id, int64_t broker_epoch)
{
    const repl__broker_record *broker = repl__registration_of(decision, broker_id);
    if (broker && broker->broker_epoch == broker_epoch)
        return 0;
    return repl__refuse(decision, KAFKA_STALE_BROKER_EPOCH,
                        "broker %d is not registered with epoch %lld", broker_id,
                        (long long)broker_epoch);
}

void repl__change_registration(repl__decision *decision, repl__broker_change_record change)
{
    if (decision->rc)
        return;
    change.broker_epoch = repl__registration_of(decision, change.broker_id)->broker_epoch;
    int version = change.in_controlled_shutdown ? 1 : 0;
    if (change.log_dirs.count)
        version = 2;
    if (change.cordoned_log_dirs.items)
        version = 3;
    repl__emit(decision, REPL_META_BROKER_REGISTRATION_CHANGE, version, &change);
}

void repl__fence(repl__decision *decision, int32_t broker_id)
{
    repl__leave_partitions(decision, broker_id, REPL__LEAVES_ISR);
    repl__change_registration(decision,
                              (repl__broker_change_record){.broker_id = broker_id, .fenced = 1});
}

void repl__unregister(repl__decision *decision, int32_t broker_id)
{
    if (decision->rc)
        return;
    repl__broker_change_record record = {
        .broker_id = broker_id,
        .broker_epoch = repl__registration_of(decision, broker_id)->broker_epoch};
    repl__leave_partitions(decision, broker_id, REPL__LEAVES_FOR_GOOD);
    repl__emit(decision, REPL_META_UNREGISTER_BROKER, 0, &record);
    decision->session =
        (repl__broker_session){.broker_id = broker_id, .state = REPL__SESSION_UNREGISTERED};
    decision->changes_session = true;
}

bool repl__supports_level(const repl__meta_feature_range *ranges, size_t count, repl__span feature,
                          int16_t level)
{
    bool is_listed = false;
    for (size_t i = 0; i < count; i++) {
        if (repl__span_order(ranges[i].name, feature))
            continue;
        if (level < ranges[i].min_supported_version || level > ranges[i].max_supported_version)
            return false;
        is_listed = true;
    }
    return is_listed || level == 0;
}

bool repl__has_uuid(repl__uuid_array ids, const repl_uuid *id)
{
    for (size_t i = 0; i < ids.count; i++)
        if (repl__uuid_equal(&ids.items[i], id))
            return true;
    return false;
}

/* Kafka compares the low half as a signed number. */
bool repl__uuid_is_reserved(const repl_uuid *id)
{
    return !repl__load_i64(id->bytes) && repl__load_i64(id->bytes + 8) < RESERVED_IDS;
}

bool repl__directory_is_online(const repl__broker_record *broker, const repl_uuid *directory)
{
    if (repl__uuid_is_zero(directory) || repl__uuid_equal(directory, &repl__unassigned_directory))
        return true;
    /* A broker that registered before metadata.version had directories lists none. */
    return !repl__uuid_equal(directory, &repl__lost_directory) &&
           (!broker->log_dirs.count || repl__has_uuid(broker->log_dirs, directory));
}

repl_uuid repl__default_directory(const repl__broker_record *broker)
{
    if (broker && !broker->log_dirs.count)
        return (repl_uuid){{0}};
    return broker && broker->log_dirs.count == 1 ? broker->log_dirs.items[0]
                                                 : repl__unassigned_directory;
}

bool repl__is_cordoned(const repl__broker_record *broker)
{
    for (size_t i = 0; i < broker->log_dirs.count; i++)
        if (!repl__has_uuid(broker->cordoned_log_dirs, &broker->log_dirs.items[i]))
            return false;
    return broker->log_dirs.count > 0;
}
