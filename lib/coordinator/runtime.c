/* The life of a shard, which begins and ends with this node's leadership of its partition. */
#include "broker/coordinators.h"
#include "coordinator/state.h"

#define RETRY_MS 1000

static const repl__state_machine *machine_of(const repl__hosted_shard *self)
{
    return self->shard.coordinator->machine;
}

static void unload(repl__hosted_shard *self)
{
    self->phase = REPL__SHARD_FAILED;
    repl__shard_end_waits(self, KAFKA_NOT_COORDINATOR);
    if (self->has_state)
        machine_of(self)->close(&self->shard);
    self->has_state = self->shard.is_loaded = false;
    self->shard.state = NULL;
    repl__buffer_release(&self->queue);
}

/* Serving part of a log would hand out old offsets and epochs, so nothing is served. */
static void fail(repl__hosted_shard *self, int code, const char *cause)
{
    unload(self);
    repl__say(self->shard.engine, REPL_LEVEL_ERROR, "%s-%d has no coordinator: %s",
              self->partition->topic->name, self->shard.index, cause);
    if (code != REPL_ECORRUPT && code != REPL_EPROTOCOL && code != REPL_EUNSUPPORTED &&
        !repl__partition_has_failed(self->partition))
        repl__timer_start(self->shard.engine, &self->timer, RETRY_MS);
}

static void begin_load(repl__hosted_shard *self)
{
    repl_error err = REPL__ERROR_INIT;
    int rc = machine_of(self)->open(&self->shard, &err);
    if (rc) {
        fail(self, rc, err.message);
        return;
    }
    self->has_state = true;
    self->phase = REPL__SHARD_READING;
    self->end_offset = 0;
    repl__task_post(self->shard.engine, &self->advance);
}

void repl__shard_reload(repl__hosted_shard *self, const char *cause)
{
    repl__say(self->shard.engine, REPL_LEVEL_WARNING,
              "the coordinator of %s-%d loads its log again, as a write failed: %s",
              self->partition->topic->name, self->shard.index, cause);
    self->phase = REPL__SHARD_STALE;
    repl__task_post(self->shard.engine, &self->advance);
}

static void read_log(repl__hosted_shard *self)
{
    repl_engine *engine = self->shard.engine;
    repl_error err = REPL__ERROR_INIT;
    int rc = 0;
    while (!rc && !repl__turn_is_spent(engine))
        rc = repl__shard_read(self, &err);
    if (!rc)
        repl__task_yield(engine, &self->advance);
    else if (rc == REPL_EEND)
        self->phase = REPL__SHARD_SETTLING;
    else if (rc != REPL_EAGAIN)
        fail(self, rc, err.message);
}

static void activate(repl__hosted_shard *self)
{
    self->phase = REPL__SHARD_ACTIVE;
    self->shard.is_loaded = true;
    if (machine_of(self)->loaded)
        machine_of(self)->loaded(&self->shard);
}

static void advance(repl__task *task)
{
    repl__hosted_shard *self = REPL__OWNER(task, repl__hosted_shard, advance);
    if (self->has_state && repl__partition_has_failed(self->partition))
        fail(self, REPL_EIO, "its log is offline");
    if (self->phase == REPL__SHARD_STALE) {
        unload(self);
        begin_load(self);
    }
    if (self->phase == REPL__SHARD_READING)
        read_log(self);
    if (self->phase == REPL__SHARD_SETTLING &&
        repl__replica_committed_end(self->partition->replica) >= self->end_offset)
        activate(self);
    if (self->phase == REPL__SHARD_ACTIVE) {
        repl__shard_flush(self);
        repl__shard_end_waits(self, KAFKA_NONE);
    }
}

static void on_timer(repl__timer *timer)
{
    repl__hosted_shard *self = REPL__OWNER(timer, repl__hosted_shard, timer);
    if (self->phase == REPL__SHARD_FAILED)
        begin_load(self);
    else
        repl__task_post(self->shard.engine, &self->advance);
}

static void on_log_change(repl__log_watcher *watcher, repl_log *log, uint32_t changes)
{
    (void)log;
    (void)changes;
    repl__hosted_shard *self = REPL__OWNER(watcher, repl__hosted_shard, log_watcher);
    repl__task_post(self->shard.engine, &self->advance);
}

/* A marker must not overtake records that the state already has. */
static bool admits_marker(repl__marker_watcher *watcher)
{
    return repl__shard_flush(REPL__OWNER(watcher, repl__hosted_shard, marker_watcher));
}

/* In the other phases, a load will come to the marker. */
static void on_marker(repl__marker_watcher *watcher, const repl__txn_marker *marker)
{
    repl__hosted_shard *self = REPL__OWNER(watcher, repl__hosted_shard, marker_watcher);
    if (self->phase != REPL__SHARD_ACTIVE && self->phase != REPL__SHARD_SETTLING)
        return;
    self->end_offset++;
    repl_error err = REPL__ERROR_INIT;
    if (machine_of(self)->replay_marker &&
        machine_of(self)->replay_marker(&self->shard, marker->producer_id, marker->commit, &err))
        repl__shard_reload(self, err.message);
}

static bool is_own(const repl__runtime *runtime, const repl__partition *partition)
{
    return !strcmp(partition->topic->name,
                   repl__coordinator_topic(runtime->coordinator.machine->key_type));
}

static repl__hosted_shard *shard_at(const repl__runtime *runtime, int32_t index)
{
    return index >= 0 && (size_t)index < runtime->shard_count ? runtime->shards[index] : NULL;
}

static repl__hosted_shard *new_shard(repl__runtime *runtime, size_t index)
{
    const repl_allocator *mem = runtime->coordinator.broker->mem;
    if (repl__grow(mem, &runtime->shards, &runtime->shard_capacity, index + 1,
                   sizeof(repl__hosted_shard *)))
        return NULL;
    while (runtime->shard_count <= index)
        runtime->shards[runtime->shard_count++] = NULL;
    runtime->shards[index] = repl__calloc(mem, 1, sizeof(repl__hosted_shard));
    return runtime->shards[index];
}

static bool host(repl__runtime *runtime, repl__partition *partition)
{
    repl__broker *broker = runtime->coordinator.broker;
    repl__hosted_shard *self = new_shard(runtime, (size_t)partition->index);
    if (!self)
        return false;
    *self = (repl__hosted_shard){
        .shard = {.coordinator = &runtime->coordinator,
                  .broker = broker,
                  .engine = broker->engine,
                  .mem = broker->mem,
                  .index = partition->index,
                  .epoch = partition->led_epoch},
        .partition = partition,
        .queue = repl__buffer_on(broker->mem),
        .timer.fire = on_timer,
        .advance.run = advance,
        .log_watcher = {.mask = REPL__LOG_WATERMARK | REPL__LOG_DURABLE | REPL__LOG_READY |
                                REPL__LOG_OFFLINE,
                        .changed = on_log_change},
        .marker_watcher = {admits_marker, on_marker},
    };
    repl__list_init(&self->waits);
    repl__log_watch(partition->log, &self->log_watcher);
    partition->marker_watcher = &self->marker_watcher;
    begin_load(self);
    return true;
}

/* For the partitions whose election found no memory. */
static void host_the_rest(repl__timer *timer)
{
    repl__runtime *runtime = REPL__OWNER(timer, repl__runtime, retry);
    const repl__broker *broker = runtime->coordinator.broker;
    const repl__topic *topic = repl__topic_named(
        broker, repl__span_of(repl__coordinator_topic(runtime->coordinator.machine->key_type)));
    for (size_t i = 0; topic && i < topic->partition_count; i++) {
        repl__partition *partition = topic->partitions[i];
        if (partition && partition->is_leader && !shard_at(runtime, partition->index) &&
            !host(runtime, partition))
            repl__timer_start(broker->engine, timer, RETRY_MS);
    }
}

static void on_elected(repl__leadership_watcher *watcher, repl__partition *partition,
                       int32_t leader_epoch)
{
    (void)leader_epoch;
    repl__runtime *runtime = REPL__OWNER(watcher, repl__runtime, watcher);
    if (is_own(runtime, partition) && !host(runtime, partition))
        repl__timer_start(runtime->coordinator.broker->engine, &runtime->retry, RETRY_MS);
}

static void remove_shard(repl__runtime *runtime, int32_t index)
{
    repl__hosted_shard *self = shard_at(runtime, index);
    if (!self)
        return;
    runtime->shards[index] = NULL;
    unload(self);
    self->partition->marker_watcher = NULL;
    repl__log_unwatch(&self->log_watcher);
    repl__task_cancel(&self->advance);
    repl__free(self->shard.mem, self);
}

static void on_resigned(repl__leadership_watcher *watcher, repl__partition *partition)
{
    repl__runtime *runtime = REPL__OWNER(watcher, repl__runtime, watcher);
    if (is_own(runtime, partition))
        remove_shard(runtime, partition->index);
}

static void on_image(repl__leadership_watcher *watcher, const repl_meta_delta *delta)
{
    const repl__runtime *runtime = REPL__OWNER(watcher, repl__runtime, watcher);
    const repl__state_machine *machine = runtime->coordinator.machine;
    for (size_t i = 0; machine->image_changed && i < runtime->shard_count; i++) {
        repl__hosted_shard *self = runtime->shards[i];
        if (self && self->has_state && self->phase != REPL__SHARD_STALE)
            machine->image_changed(&self->shard, delta);
    }
}

static int16_t readiness_of(const repl__runtime *runtime, const repl__topic *topic, int32_t index)
{
    const repl__hosted_shard *self = shard_at(runtime, index);
    if (self)
        return self->phase == REPL__SHARD_ACTIVE   ? KAFKA_NONE
               : self->phase == REPL__SHARD_FAILED ? KAFKA_COORDINATOR_NOT_AVAILABLE
                                                   : KAFKA_COORDINATOR_LOAD_IN_PROGRESS;
    const repl__partition *partition = repl__partition_of(topic, index);
    if (!partition || partition->assignment.role != REPL__ROLE_LEADER)
        return KAFKA_NOT_COORDINATOR;
    return repl__partition_has_failed(partition) ? KAFKA_COORDINATOR_NOT_AVAILABLE
                                                 : KAFKA_COORDINATOR_LOAD_IN_PROGRESS;
}

static const repl__topic *topic_of(const repl__coordinator *coordinator)
{
    return repl__topic_named(coordinator->broker, repl__span_of(repl__coordinator_topic(
                                                      coordinator->machine->key_type)));
}

int16_t repl__shard_for(repl__coordinator *coordinator, repl__span key, repl__shard **shard)
{
    const repl__runtime *runtime = repl__runtime_of(coordinator);
    const repl__topic *topic = topic_of(coordinator);
    int32_t index = repl__coordinator_index(topic, key);
    int16_t kafka_code = readiness_of(runtime, topic, index);
    *shard = kafka_code ? NULL : &runtime->shards[index]->shard;
    return kafka_code;
}

repl__shard *repl__shard_after(repl__coordinator *coordinator, const repl__shard *shard)
{
    const repl__runtime *runtime = repl__runtime_of(coordinator);
    for (size_t i = shard ? (size_t)shard->index + 1 : 0; i < runtime->shard_count; i++)
        if (runtime->shards[i] && runtime->shards[i]->phase == REPL__SHARD_ACTIVE)
            return &runtime->shards[i]->shard;
    return NULL;
}

int16_t repl__coordinator_readiness(repl__coordinator *coordinator)
{
    const repl__topic *topic = topic_of(coordinator);
    for (size_t i = 0; topic && i < topic->partition_count; i++) {
        int16_t kafka_code = readiness_of(repl__runtime_of(coordinator), topic, (int32_t)i);
        if (kafka_code && kafka_code != KAFKA_NOT_COORDINATOR)
            return kafka_code;
    }
    return KAFKA_NONE;
}

int repl__coordinator_open(repl__broker *broker, const repl__state_machine *machine,
                           repl__coordinator **out, repl_error *err)
{
    repl__runtime *runtime = repl__alloc(broker->mem, sizeof *runtime);
    if (!runtime)
        return repl__fail_memory(err);
    *runtime = (repl__runtime){
        .coordinator = {.broker = broker, .machine = machine},
        .watcher = {.elected = on_elected, .resigned = on_resigned, .image_applied = on_image},
        .retry.fire = host_the_rest,
        .arena = repl__arena_on(broker->mem),
        .batch = repl__buffer_on(broker->mem),
        .record = repl__buffer_on(broker->mem),
    };
    *out = &runtime->coordinator;
    repl__broker_watch_leadership(broker, &runtime->watcher);
    broker->coordinator_kinds |= 1U << machine->key_type;
    for (const repl__handler *const *handler = machine->handlers; *handler; handler++)
        repl__listener_add(broker->listener, *handler, *out);
    return 0;
}

void repl__coordinator_close(repl__coordinator *coordinator)
{
    if (!coordinator)
        return;
    repl__runtime *runtime = repl__runtime_of(coordinator);
    repl__broker *broker = coordinator->broker;
    for (size_t i = 0; i < runtime->shard_count; i++)
        remove_shard(runtime, (int32_t)i);
    if (coordinator->machine->release)
        coordinator->machine->release(coordinator);
    repl__unlink(&runtime->watcher.link);
    repl__timer_stop(broker->engine, &runtime->retry);
    repl__arena_release(&runtime->arena);
    repl__buffer_release(&runtime->batch);
    repl__buffer_release(&runtime->record);
    repl__free(broker->mem, runtime->shards);
    repl__free(broker->mem, runtime);
}

void repl__coordinator_add_stats(repl__coordinator *coordinator, repl__coordinator_stats *stats)
{
    if (!coordinator || !coordinator->machine->add_stats)
        return;
    for (repl__shard *shard = NULL; (shard = repl__shard_after(coordinator, shard));)
        coordinator->machine->add_stats(shard, stats);
}
