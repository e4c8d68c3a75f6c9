/* A plug-in can keep a token under any name, so only the settings listed here are shown. Kafka
 * hides the ones that it does not know in the same way. Each name is followed by a blank. */
#include "replctl/secrets.h"

#include <string.h>

#include "replctl/meta_show.h"

#define LISTENER_PREFIX "listener.name."
#define FRAME_VERSION 1

static const char topic_settings[] =
    "cleanup.policy compression.gzip.level compression.lz4.level compression.type "
    "compression.zstd.level delete.retention.ms errors.deadletterqueue.group.enable "
    "file.delete.delay.ms flush.messages flush.ms follower.replication.throttled.replicas "
    "index.interval.bytes internal.segment.bytes leader.replication.throttled.replicas "
    "local.retention.bytes local.retention.ms max.compaction.lag.ms "
    "max.decompressed.message.bytes max.message.bytes message.downconversion.enable "
    "message.format.version message.timestamp.after.max.ms message.timestamp.before.max.ms "
    "message.timestamp.difference.max.ms message.timestamp.type min.cleanable.dirty.ratio "
    "min.compaction.lag.ms min.insync.replicas preallocate remote.copy.lag.bytes "
    "remote.copy.lag.ms remote.log.copy.disable remote.log.delete.on.disable "
    "remote.storage.enable retention.bytes retention.ms segment.bytes segment.index.bytes "
    "segment.jitter.ms segment.ms unclean.leader.election.enable ";

static const char broker_settings[] =
    "advertised.listeners background.threads compression.gzip.level compression.lz4.level "
    "compression.type compression.zstd.level config.providers cordoned.log.dirs "
    "follower.fetch.last.tiered.offset.enable follower.replication.throttled.rate "
    "leader.replication.throttled.rate listener.security.protocol.map listeners "
    "log.cleaner.backoff.ms log.cleaner.dedupe.buffer.size log.cleaner.delete.retention.ms "
    "log.cleaner.io.buffer.load.factor log.cleaner.io.buffer.size "
    "log.cleaner.io.max.bytes.per.second log.cleaner.max.compaction.lag.ms "
    "log.cleaner.min.cleanable.ratio log.cleaner.min.compaction.lag.ms log.cleaner.threads "
    "log.cleanup.policy log.flush.interval.messages log.flush.interval.ms "
    "log.index.interval.bytes log.index.size.max.bytes log.local.retention.bytes "
    "log.local.retention.ms log.message.timestamp.after.max.ms "
    "log.message.timestamp.before.max.ms log.message.timestamp.type log.preallocate "
    "log.remote.copy.lag.bytes log.remote.copy.lag.ms log.retention.bytes log.retention.hours "
    "log.retention.minutes log.retention.ms log.roll.jitter.ms log.roll.ms log.segment.bytes "
    "log.segment.delete.delay.ms max.connection.creation.rate max.connections "
    "max.connections.per.ip max.connections.per.ip.overrides max.decompressed.message.bytes "
    "message.max.bytes metric.reporters min.insync.replicas num.io.threads num.network.threads "
    "num.recovery.threads.per.data.dir num.replica.fetchers principal.builder.class "
    "producer.id.expiration.ms remote.fetch.max.wait.ms remote.list.offsets.request.timeout.ms "
    "remote.log.index.file.cache.total.size.bytes remote.log.manager.copier.thread.pool.size "
    "remote.log.manager.copy.max.bytes.per.second "
    "remote.log.manager.expiration.thread.pool.size "
    "remote.log.manager.fetch.max.bytes.per.second remote.log.manager.follower.thread.pool.size "
    "remote.log.reader.threads replica.alter.log.dirs.io.max.bytes.per.second "
    "sasl.enabled.mechanisms sasl.kerberos.service.name sasl.mechanism.inter.broker.protocol "
    "ssl.cipher.suites ssl.client.auth ssl.enabled.protocols "
    "ssl.endpoint.identification.algorithm ssl.keystore.location ssl.keystore.type ssl.protocol "
    "ssl.truststore.location ssl.truststore.type transaction.partition.verification.enable "
    "unclean.leader.election.enable ";

static const char group_settings[] =
    "consumer.assignment.interval.ms consumer.assignor.offload.enable "
    "consumer.heartbeat.interval.ms consumer.session.timeout.ms "
    "errors.deadletterqueue.copy.record.enable errors.deadletterqueue.topic.name "
    "share.assignment.interval.ms share.assignor.offload.enable share.auto.offset.reset "
    "share.delivery.count.limit share.heartbeat.interval.ms share.isolation.level "
    "share.partition.max.record.locks share.record.lock.duration.ms "
    "share.renew.acknowledge.enable share.session.timeout.ms streams.acceptable.recovery.lag "
    "streams.assignment.interval.ms streams.assignor.name streams.assignor.offload.enable "
    "streams.heartbeat.interval.ms streams.initial.rebalance.delay.ms "
    "streams.num.standby.replicas streams.num.warmup.replicas "
    "streams.rack.aware.assignment.tags streams.session.timeout.ms "
    "streams.task.offset.interval.ms ";

static const char client_metrics_settings[] = "interval.ms match metrics ";

static bool is_listed(const char *list, const char *name)
{
    size_t length = strlen(name);
    for (const char *at = list; *at; at = strchr(at, ' ') + 1)
        if (strcspn(at, " ") == length && memcmp(at, name, length) == 0)
            return true;
    return false;
}

/* "listener.name.internal.ssl.protocol" is ssl.protocol for one listener. */
static const char *without_listener(const char *name)
{
    size_t length = strlen(LISTENER_PREFIX);
    const char *dot = strncmp(name, LISTENER_PREFIX, length) ? NULL : strchr(name + length, '.');
    return dot ? dot + 1 : name;
}

bool is_secret_setting(int32_t resource_type, const char *name)
{
    switch (resource_type) {
    case REPL_META_RESOURCE_TOPIC:
        return !is_listed(topic_settings, name);
    case REPL_META_RESOURCE_BROKER:
        return !is_listed(broker_settings, without_listener(name));
    case REPL_META_RESOURCE_GROUP:
        return !is_listed(group_settings, name);
    case REPL_META_RESOURCE_CLIENT_METRICS:
        return !is_listed(client_metrics_settings, name);
    default:
        return true;
    }
}

bool is_secret_field(const repl_meta_record *record, const repl_meta_value *field)
{
    /* The only byte strings are the salts and keys of SCRAM. */
    if (field->kind == REPL_META_VALUE_BYTES)
        return true;
    return repl_meta_record_kind(record) == REPL_META_CONFIG &&
           field->kind == REPL_META_VALUE_TEXT && strcmp(field->name, "value") == 0 &&
           is_secret_setting((int32_t)field_of(record, "resource_type").number,
                             field_of(record, "name").data);
}

bool is_secret_record(repl_engine *engine, const repl_record *stored, bool in_metadata_log)
{
    const uint8_t *value = stored->value;
    if (!in_metadata_log && (stored->key || !stored->value_length || value[0] != FRAME_VERSION))
        return false;
    repl_meta_record *record;
    int rc = repl_meta_record_decode(engine, value, stored->value_length, &record, NULL);
    if (rc)
        return in_metadata_log || rc == REPL_ENOMEM;
    repl_meta_value setting = field_of(record, "value");
    bool is_secret = repl_meta_record_kind(record) == REPL_META_USER_SCRAM_CREDENTIAL ||
                     is_secret_field(record, &setting);
    repl_meta_record_free(record);
    return is_secret;
}
