#include "broker/partition.h"

#include <stdio.h>

#include "base/kafka_errors.h"
#include "broker/dir_reports.h"
#include "broker/image.h"
#include "broker/log_dirs.h"

#define RETRY_MS 1000

void repl__partition_fault(repl__partition *partition, const char *cause)
{
    if (!partition->faulty)
        repl__say(partition->topic->broker->engine, REPL_LEVEL_ERROR, "%s-%d: %s",
                  partition->topic->name, partition->index, cause);
    partition->faulty = true;
}

static bool is_offline(const repl_log *log)
{
    int rc = log ? repl_log_status(log, NULL) : 0;
    return rc && rc != REPL_EAGAIN;
}

bool repl__partition_has_failed(const repl__partition *partition)
{
    return partition->faulty || is_offline(partition->log) ||
           (partition->replica && repl__replica_fault(partition->replica));
}

bool repl__partition_is_opening(const repl__partition *partition)
{
    return partition && !partition->replica && repl__linked(&partition->unsettled) &&
           !partition->faulty;
}

int16_t repl__partition_error(const repl__partition *partition)
{
    if (!partition)
        return KAFKA_UNKNOWN_TOPIC_OR_PARTITION;
    if (partition->replica)
        return KAFKA_NONE;
    return repl__partition_has_failed(partition) ? KAFKA_KAFKA_STORAGE_ERROR
                                                 : KAFKA_NOT_LEADER_OR_FOLLOWER;
}

static void on_log_change(repl__log_watcher *watcher, repl_log *log, uint32_t changes)
{
    (void)log;
    (void)changes;
    repl__partition *partition = REPL__OWNER(watcher, repl__partition, watcher);
    repl__task_post(partition->topic->broker->engine, &partition->settle);
}

static void watch_log(repl__partition *partition, uint32_t mask)
{
    partition->watcher.mask = mask;
    partition->watcher.changed = on_log_change;
    if (!repl__linked(&partition->watcher.link))
        repl__log_watch(partition->log, &partition->watcher);
}

static int wait_for_log(repl__partition *partition)
{
    watch_log(partition, REPL__LOG_READY | REPL__LOG_OFFLINE);
    return REPL_EAGAIN;
}

static int prepare_log(repl__partition *partition, repl_error *err)
{
    int rc = repl_log_status(partition->log, err);
    if (!rc && repl__uuid_is_zero(repl__log_topic_id(partition->log)))
        repl__log_set_topic_id(partition->log, &partition->topic->id);
    return rc == REPL_EAGAIN ? wait_for_log(partition) : rc;
}

static int open_replica(repl__partition *partition, repl_error *err)
{
    repl__topic *topic = partition->topic;
    repl__broker *broker = topic->broker;
    int rc = partition->log ? 0 : repl__log_dirs_open_log(partition, err);
    if (!rc)
        rc = prepare_log(partition, err);
    if (!rc && broker->image)
        rc = repl__partition_configure(partition, err);
    if (!rc)
        rc = repl__replica_new(broker->replicas, topic->name, &topic->id, partition->index,
                               partition->log, partition, &partition->replica, err);
    return rc;
}

static void stop_waiting(repl__partition *partition)
{
    repl__log_unwatch(&partition->watcher);
    repl__task_cancel(&partition->settle);
    repl__unlink(&partition->unsettled);
    repl__task_post_all(partition->topic->broker->engine, &partition->waiters);
}

void repl__broker_watch_leadership(repl__broker *broker, repl__leadership_watcher *watcher)
{
    repl__list_append(&broker->leadership_watchers, &watcher->link);
}

static void tell_watchers(repl__partition *partition, bool is_leader)
{
    partition->is_leader = is_leader;
    REPL__LIST_EACH (link, &partition->topic->broker->leadership_watchers) {
        repl__leadership_watcher *watcher = REPL__OWNER(link, repl__leadership_watcher, link);
        if (is_leader && watcher->elected)
            watcher->elected(watcher, partition, partition->led_epoch);
        else if (!is_leader && watcher->resigned)
            watcher->resigned(watcher, partition);
    }
}

/* Tells the watchers if leadership has come or gone. The role is read from the replica and not from
 * the assignment, because a replica ignores a stale assignment. */
static void review_leadership(repl__partition *partition)
{
    repl__replica_state state = {.role = REPL__ROLE_NONE};
    if (partition->replica)
        repl__replica_state_of(partition->replica, &state);
    bool leads = state.role == REPL__ROLE_LEADER;
    bool has_changed =
        state.role != partition->told_role || state.leader_epoch != partition->led_epoch;
    partition->told_role = state.role;
    if (partition->is_leader && (!leads || state.leader_epoch != partition->led_epoch))
        tell_watchers(partition, false);
    partition->led_epoch = state.leader_epoch;
    if (leads && !partition->is_leader)
        tell_watchers(partition, true);
    REPL__LIST_EACH (link, &partition->topic->broker->leadership_watchers) {
        repl__leadership_watcher *watcher = REPL__OWNER(link, repl__leadership_watcher, link);
        if (has_changed && watcher->changed)
            watcher->changed(watcher, partition);
    }
}

static bool describe_isr(repl__isr_change *change, repl__isr_proposal *proposal)
{
    const repl__partition *partition = REPL__OWNER(change, repl__partition, isr_change);
    return repl__replica_proposal(partition->replica, proposal);
}

static void take_verdict(repl__isr_change *change, int32_t proposed_epoch,
                         const repl__isr_verdict *verdict)
{
    const repl__partition *partition = REPL__OWNER(change, repl__partition, isr_change);
    repl__replica_verdict(partition->replica, proposed_epoch, verdict);
}

void repl__partition_alter_isr(repl__partition *partition)
{
    repl__isr_change *change = &partition->isr_change;
    change->topic_id = partition->topic->id;
    change->index = partition->index;
    change->describe = describe_isr;
    change->done = take_verdict;
    repl__controller_change_isr(partition->topic->broker->lifecycle, change);
}

static void close_replica(repl__partition *partition)
{
    stop_waiting(partition);
    repl__unlink(&partition->proposal_link);
    repl__isr_change_cancel(&partition->isr_change);
    repl__dir_assignment_cancel(&partition->directory.assignment);
    repl__replica_free(partition->replica);
    partition->replica = NULL;
    review_leadership(partition);
}

bool repl__partition_is_listed(const repl__partition *partition, const char *list)
{
    if (!list || !list[0])
        return false;
    char own_item[32];
    (void)snprintf(own_item, sizeof own_item, "%d:%d", partition->index,
                   partition->topic->broker->id);
    repl__span item;
    for (repl__span rest = repl__span_of(list); repl__next_item(&rest, &item);)
        if (repl__span_is(item, "*") || repl__span_is(item, own_item))
            return true;
    return false;
}

static bool is_id(repl__span text)
{
    for (size_t i = 0; i < text.length; i++)
        if (text.data[i] < '0' || text.data[i] > '9')
            return false;
    return text.length > 0;
}

static bool names_replica(repl__span item)
{
    const char *colon = memchr(item.data, ':', item.length);
    size_t before = colon ? (size_t)(colon - item.data) : 0;
    return colon && is_id((repl__span){item.data, before}) &&
           is_id((repl__span){colon + 1, item.length - before - 1});
}

int repl__check_throttled_replicas(const repl_engine *engine, repl__setting_id list,
                                   repl_error *err)
{
    repl__span item;
    for (repl__span rest = repl__span_of(repl__setting_text(engine, list));
         repl__next_item(&rest, &item);)
        if (item.length && !repl__span_is(item, "*") && !names_replica(item))
            return repl__fail(err, REPL_EINVAL, "%s has \"%.*s\": expected * or PARTITION:NODE",
                              repl__setting_row_of(list)->name, (int)item.length, item.data);
    return 0;
}

/* A leader of Kafka 3.4 holds its watermark back for any follower that has lately caught up, even
 * one that is on its way out. So, like Kafka's, a stopping broker fetches only where it is in sync.
 */
static bool has_left(const repl__broker *broker, const repl__assignment *assignment)
{
    if (repl__broker_has_own_defaults(broker) || !broker->lifecycle ||
        repl__lifecycle_state(broker->lifecycle) < REPL__BROKER_STOPPING)
        return false;
    for (size_t i = 0; i < assignment->isr_count; i++)
        if (assignment->isr[i] == broker->id)
            return false;
    return assignment->role == REPL__ROLE_FOLLOWER;
}

static int assign_replica(const repl__partition *partition, repl_error *err)
{
    const repl_engine *engine = partition->topic->broker->engine;
    repl__assignment assignment = partition->assignment;
    if (has_left(partition->topic->broker, &assignment))
        assignment.leader_id = -1;
    assignment.leader_throttled |= repl__partition_is_listed(
        partition, repl__setting_text(engine, REPL__LEADER_THROTTLED_REPLICAS));
    assignment.follower_throttled |= repl__partition_is_listed(
        partition, repl__setting_text(engine, REPL__FOLLOWER_THROTTLED_REPLICAS));
    return repl__replica_assign(partition->replica, &assignment, err);
}

static void settle(repl__task *task)
{
    repl__partition *partition = REPL__OWNER(task, repl__partition, settle);
    repl__broker *broker = partition->topic->broker;
    /* The log of a replica that has its role has gone offline. */
    if (partition->replica && !repl__linked(&partition->unsettled)) {
        repl__partition_report_directory(partition);
        return;
    }
    repl_error err = REPL__ERROR_INIT;
    int rc = partition->replica ? 0 : open_replica(partition, &err);
    if (!rc)
        rc = assign_replica(partition, &err);
    if (rc == REPL_EAGAIN || rc == REPL_ENOMEM) {
        if (!broker->retry.armed)
            repl__timer_start(broker->engine, &broker->retry, RETRY_MS);
        return;
    }
    if (rc)
        repl__partition_fault(partition, err.message);
    else
        partition->faulty = false;
    stop_waiting(partition);
    if (partition->replica)
        watch_log(partition, REPL__LOG_OFFLINE);
    else if (rc == REPL_ENOSPC && partition->log) /* It loads by itself once there is room. */
        wait_for_log(partition);
    review_leadership(partition);
    repl__partition_report_directory(partition);
    repl__task_post(broker->engine, broker->settled);
}

int repl__partition_place(repl__partition *partition, const repl__assignment *assignment,
                          repl_error *err)
{
    int rc = repl__partition_set_assignment(partition, assignment, err);
    if (rc)
        return rc;
    if (assignment->role == REPL__ROLE_NONE) {
        close_replica(partition);
        return 0;
    }
    repl__list_append(&partition->topic->broker->unsettled, &partition->unsettled);
    partition->settle.run = settle;
    settle(&partition->settle);
    return 0;
}

void repl__broker_settle_partitions(repl__broker *broker)
{
    REPL__LIST_EACH (link, &broker->unsettled)
        repl__task_post(broker->engine, &REPL__OWNER(link, repl__partition, unsettled)->settle);
}

static int enter_log(repl__broker *broker, const repl_store_partition *stored, const repl_uuid *id,
                     repl_error *err)
{
    repl_error cause = REPL__ERROR_INIT;
    repl__topic *topic = NULL;
    repl__partition *partition = NULL;
    int rc = repl__topic_enter(broker, repl__span_of(stored->topic), id, &topic, &cause);
    if (!rc)
        rc = repl__partition_enter(topic, stored->partition, &partition, &cause);
    if (rc == REPL_ENOMEM)
        return repl__error_copy(err, &cause);
    if (rc) {
        repl__say(broker->engine, REPL_LEVEL_ERROR, "%s-%d is not served: %s", stored->topic,
                  stored->partition, cause.message);
        return 0;
    }
    partition->dir = broker->dirs;
    partition->log = stored->log;
    return 0;
}

static int enter_log_without_id(repl__broker *broker, const repl_store_partition *stored,
                                repl_error *err)
{
    const repl__topic *topic = repl__topic_named(broker, repl__span_of(stored->topic));
    return topic ? enter_log(broker, stored, &topic->id, err) : 0;
}

int repl__broker_enter_logs(repl__broker *broker, repl_error *err)
{
    repl_store_partition stored = {.size = sizeof stored};
    int rc = 0;
    for (size_t i = 0; !rc && !repl_store_partition_at(broker->store, i, &stored, NULL); i++)
        if (!repl__uuid_is_zero(&stored.topic_id))
            rc = enter_log(broker, &stored, &stored.topic_id, err);
    /* Logs with no topic id come second, so that they take it from their topic's other logs. */
    for (size_t i = 0; !rc && !repl_store_partition_at(broker->store, i, &stored, NULL); i++)
        if (repl__uuid_is_zero(&stored.topic_id))
            rc = enter_log_without_id(broker, &stored, err);
    return rc;
}

void repl__broker_retire_topics(repl__broker *broker)
{
    while (!repl__list_empty(&broker->metadata_cache.topics)) {
        repl__topic *topic = REPL__OWNER(broker->metadata_cache.topics.next, repl__topic, link);
        for (size_t i = 0; i < topic->partition_count; i++)
            if (topic->partitions[i])
                close_replica(topic->partitions[i]);
        repl__topic_forget(topic);
    }
}

int repl__partition_delete_log(repl__partition *partition, repl_error *err)
{
    const repl__topic *topic = partition->topic;
    close_replica(partition);
    if (!partition->log)
        return 0;
    uint32_t flags = topic->broker->keeps_deleted_topics ? REPL_REMOVE_KEEP_FILES : 0;
    int rc = repl__log_dir_remove(partition->dir, topic->name, partition->index, flags, err);
    if (!rc) {
        partition->dir = NULL;
        partition->log = NULL;
        partition->faulty = false;
    }
    return rc;
}

int repl__topic_delete(repl__topic *topic, repl_error *err)
{
    int rc = 0;
    for (size_t i = 0; !rc && i < topic->partition_count; i++)
        rc = topic->partitions[i] ? repl__partition_delete_log(topic->partitions[i], err) : 0;
    if (!rc)
        repl__topic_forget(topic);
    return rc;
}

static int describe_peer(repl__broker *broker, int32_t id, const repl__address *address,
                         const char *rack, repl_error *err)
{
    repl__peer_info peer = {
        .id = id,
        .host = address ? address->host : NULL,
        .port = address ? address->port : 0,
        .rack = rack,
        .broker_epoch = -1,
    };
    return repl__replicas_set_peer(broker->replicas, &peer, err);
}

int repl__broker_set_source(repl__broker *broker, int32_t id, const repl__address *address,
                            repl_error *err)
{
    return describe_peer(broker, id, address, NULL, err);
}

int repl__broker_set_peer(repl__broker *broker, int32_t id, const repl__address *address,
                          const char *rack, repl_error *err)
{
    int rc = describe_peer(broker, id, address, rack, err);
    return rc ? rc : repl__broker_metadata_enter(broker, id, address, rack, err);
}
