/* A shard's writes, and the waits for their commit.
 *
 * A write goes to the log first and is replayed only if the log took it, so a refusal has nothing
 * to undo. Writes share syncs as all appends do, across shards too: see log/journal. Only while the
 * log is busy, as in a roll, are batches replayed first and queued. */
#include "coordinator/state.h"

#define KEPT_BUFFER_BYTES (16 << 10)

static size_t most_batch_bytes(const repl__hosted_shard *self)
{
    const repl_log *log = self->partition->log;
    return (size_t)REPL__MIN(repl__log_setting(log, REPL__MAX_MESSAGE_BYTES),
                             repl__log_setting(log, REPL__SEGMENT_BYTES));
}

void repl__shard_put(repl__shard *shard, const repl__record_schema *schema, const void *key,
                     int16_t version, const void *value)
{
    repl__runtime *runtime = repl__runtime_of(shard->coordinator);
    repl__buffer *record = &runtime->record;
    if (runtime->refusal)
        return;
    if (!runtime->batch.length)
        runtime->build = repl__build_on(&runtime->batch);
    size_t key_length = 0;
    repl__buffer_clear(record);
    int rc = repl__keyed_record_write(schema, key, version, value, record, &key_length, NULL);
    if (!rc && !record->failed)
        repl__build_add(&runtime->build, repl__wall_ms(shard->engine), record->data, key_length,
                        value ? record->data + key_length : NULL, record->length - key_length);
    if (record->failed || runtime->batch.failed)
        runtime->refusal = KAFKA_COORDINATOR_NOT_AVAILABLE;
    else if (rc || runtime->batch.length > most_batch_bytes(repl__hosted(shard)))
        runtime->refusal = KAFKA_MESSAGE_TOO_LARGE;
}

bool repl__shard_write_is_large(const repl__shard *shard)
{
    const repl__runtime *runtime = repl__runtime_of(shard->coordinator);
    return runtime->refusal || runtime->batch.length > most_batch_bytes(repl__hosted(shard)) / 2;
}

static void empty(repl__buffer *buffer)
{
    if (buffer->capacity > KEPT_BUFFER_BYTES)
        repl__buffer_release(buffer);
    repl__buffer_clear(buffer);
}

void repl__shard_discard(repl__shard *shard)
{
    repl__runtime *runtime = repl__runtime_of(shard->coordinator);
    empty(&runtime->batch);
    empty(&runtime->record);
    runtime->refusal = KAFKA_NONE;
}

static int16_t error_for_client(int16_t kafka_code)
{
    switch (kafka_code) {
    case KAFKA_NONE:
    case KAFKA_INVALID_PRODUCER_EPOCH:
    case KAFKA_MESSAGE_TOO_LARGE:
        return kafka_code;
    case KAFKA_NOT_LEADER_OR_FOLLOWER:
    case KAFKA_KAFKA_STORAGE_ERROR:
        return KAFKA_NOT_COORDINATOR;
    default:
        return KAFKA_COORDINATOR_NOT_AVAILABLE;
    }
}

bool repl__shard_flush(repl__hosted_shard *self)
{
    repl__buffer *queue = &self->queue;
    size_t taken = 0;
    bool is_busy = false;
    while (taken < queue->length && self->phase == REPL__SHARD_ACTIVE) {
        const uint8_t *batch = queue->data + taken;
        int16_t refusal = repl__replica_append_own(self->partition->replica, batch, &is_busy);
        if (refusal)
            repl__shard_reload(self, repl__kafka_error_name(refusal));
        if (refusal || is_busy)
            break;
        taken += repl__batch_size(batch);
    }
    if (taken)
        repl__buffer_drop(queue, taken);
    if (!queue->length)
        repl__buffer_release(queue);
    return !queue->length;
}

static int16_t append(repl__hosted_shard *self, const repl__buffer *batch)
{
    bool is_busy = self->queue.length > 0;
    if (!is_busy) {
        self->end_offset = repl__log_offsets_of(self->partition->log)->end;
        int16_t refusal = repl__replica_append_own(self->partition->replica, batch->data, &is_busy);
        if (!is_busy)
            return error_for_client(refusal);
    }
    repl__put(&self->queue, batch->data, batch->length);
    bool has_failed = self->queue.failed;
    self->queue.failed = false;
    return has_failed ? KAFKA_COORDINATOR_NOT_AVAILABLE : KAFKA_NONE;
}

static int16_t write_batch(repl__hosted_shard *self, bool replays)
{
    repl__runtime *runtime = repl__runtime_of(self->shard.coordinator);
    if (runtime->refusal || !runtime->batch.length)
        return runtime->refusal;
    if (self->phase != REPL__SHARD_ACTIVE)
        return KAFKA_NOT_COORDINATOR;
    if (repl__build_finish(&runtime->build, NULL, NULL))
        return KAFKA_COORDINATOR_NOT_AVAILABLE;
    int16_t refusal = append(self, &runtime->batch);
    if (refusal)
        return refusal;
    if (!replays) {
        self->end_offset += runtime->build.count;
        return KAFKA_NONE;
    }
    repl_error err = REPL__ERROR_INIT;
    if (!repl__shard_replay(self, runtime->batch.data, self->end_offset, &err))
        return KAFKA_NONE;
    repl__shard_reload(self, err.message);
    return KAFKA_NOT_COORDINATOR;
}

static int16_t write_and_discard(repl__shard *shard, bool replays)
{
    int16_t kafka_code = write_batch(repl__hosted(shard), replays);
    repl__shard_discard(shard);
    return kafka_code;
}

int16_t repl__shard_write(repl__shard *shard)
{
    return write_and_discard(shard, true);
}

int16_t repl__shard_write_applied(repl__shard *shard)
{
    return write_and_discard(shard, false);
}

int16_t repl__shard_write_transactional(repl__shard *shard, int64_t producer_id,
                                        int16_t producer_epoch)
{
    repl__build *build = &repl__runtime_of(shard->coordinator)->build;
    build->flags = REPL_BATCH_TRANSACTIONAL;
    build->producer_id = producer_id;
    build->producer_epoch = producer_epoch;
    build->base_sequence = 0;
    return write_and_discard(shard, true);
}

static bool is_committed(const repl__hosted_shard *self, int64_t offset)
{
    return self->phase == REPL__SHARD_ACTIVE &&
           repl__replica_committed_end(self->partition->replica) >= offset;
}

bool repl__shard_await_commit(repl__shard *shard, repl__commit_wait *wait)
{
    repl__hosted_shard *self = repl__hosted(shard);
    if (is_committed(self, self->end_offset))
        return true;
    int64_t timeout_ms = repl__setting(shard->engine, REPL__OFFSETS_COMMIT_TIMEOUT_MS);
    wait->offset = self->end_offset;
    wait->due_ms = repl__now_ms(shard->engine) + timeout_ms;
    repl__list_append(&self->waits, &wait->link);
    if (!self->timer.armed)
        repl__timer_start(shard->engine, &self->timer, timeout_ms);
    return false;
}

void repl__shard_end_waits(repl__hosted_shard *self, int16_t kafka_code)
{
    repl_engine *engine = self->shard.engine;
    int64_t now_ms = repl__now_ms(engine);
    while (!repl__list_empty(&self->waits)) {
        repl__commit_wait *wait = REPL__OWNER(self->waits.next, repl__commit_wait, link);
        int16_t outcome = kafka_code;
        if (!outcome && !is_committed(self, wait->offset)) {
            if (wait->due_ms > now_ms) {
                repl__timer_start(engine, &self->timer, wait->due_ms - now_ms);
                return;
            }
            outcome = KAFKA_COORDINATOR_NOT_AVAILABLE;
        }
        repl__unlink(&wait->link);
        wait->done(wait, outcome);
    }
    repl__timer_stop(engine, &self->timer);
}
