#include "broker/dir_reports.h"

#include "broker/log_dirs.h"
#include "controller/brokers.h"
#include "log/epochs.h"
#include "meta/image.h"
#include "meta/writer.h"

#define MOST_EPOCHS_CLIMBED 100

static bool can_report(const repl__broker *broker)
{
    return !broker->is_standalone && broker->image && broker->lifecycle &&
           repl__lifecycle_broker_epoch(broker->lifecycle) >= 0 &&
           broker->image->state.entries.metadata_version >= REPL__LEVEL_DIRECTORIES;
}

/* False while the log is being made or loaded. */
static bool find_directory(const repl__partition *partition, repl_uuid *directory)
{
    int health = partition->log ? repl_log_status(partition->log, NULL) : 0;
    if (partition->faulty || (health && health != REPL_EAGAIN)) {
        *directory = repl__lost_directory;
        return true;
    }
    if (partition->replica)
        *directory = repl__log_dir_id(partition->dir);
    return partition->replica != NULL;
}

static const repl__broker_record *registration_of(const repl__broker *broker, int32_t id)
{
    const repl_meta_record *entry = repl__entries_find(&broker->image->state.entries, REPL__BROKERS,
                                                       &(repl__broker_record){.broker_id = id});
    return entry ? entry->body : NULL;
}

bool repl__partition_is_lost_on(const repl__partition *partition, int32_t id)
{
    const repl__broker *broker = partition->topic->broker;
    repl_uuid recorded;
    const repl__broker_record *holder = broker->image ? registration_of(broker, id) : NULL;
    return !broker->is_standalone && holder &&
           !repl_meta_image_directory(broker->image, &partition->topic->id, partition->index, id,
                                      &recorded) &&
           !repl__directory_is_online(holder, &recorded);
}

/* A whole directory is given up in the heartbeats, which keeps the record of what lies in it. */
static bool is_given_up(const repl__broker *broker, const repl_uuid *recorded)
{
    const repl__broker_record *own = registration_of(broker, broker->id);
    if (repl__uuid_is_reserved(recorded))
        return repl__uuid_equal(recorded, &repl__lost_directory);
    return own && own->log_dirs.count && !repl__log_dir_with_id(broker, recorded);
}

static bool has_id(const int32_t *ids, uint32_t count, int32_t id)
{
    for (uint32_t i = 0; i < count; i++)
        if (ids[i] == id)
            return true;
    return false;
}

/* Whether the controller would elect this replica unasked, were its directory online. */
static bool is_awaited(const repl_meta_partition *state, int32_t id)
{
    return state->leader < 0 &&
           (has_id(state->isr, state->isr_count, id) || has_id(state->elr, state->elr_count, id) ||
            (state->last_known_elr_count == 1 && state->last_known_elr[0] == id));
}

/* The controller takes the replica to hold every committed record, but those went with its old disk
 * or folder. As the leader it would have the other replicas cut theirs. */
static bool would_lead_empty(const repl__partition *partition, const repl_meta_partition *state,
                             const repl_uuid *recorded)
{
    return !repl__uuid_is_zero(recorded) &&
           !repl__uuid_equal(recorded, &repl__unassigned_directory) &&
           !partition->directory.was_sound && state->replica_count > 1 &&
           repl__log_offsets_of(partition->log)->end == 0 &&
           is_awaited(state, partition->topic->broker->id);
}

/* A replica cannot lead in an epoch below its log's, and reports itself lost when it is told to.
 * Each such election raises the epoch, but past a small gap they would go on without end. */
static bool is_far_ahead(const repl__partition *partition, const repl_meta_partition *state)
{
    return is_awaited(state, partition->topic->broker->id) &&
           repl__epochs_newest(repl__log_epochs(partition->log)) - (int64_t)state->leader_epoch >
               MOST_EPOCHS_CLIMBED;
}

static void explain_wait(repl__partition *partition)
{
    if (!partition->directory.has_explained)
        repl__say(partition->topic->broker->engine, REPL_LEVEL_WARNING,
                  "%s-%d has no leader: this replica was the last in sync, and its records are "
                  "gone. Put them back, or hold an unclean election for another replica to lead",
                  partition->topic->name, partition->index);
    partition->directory.has_explained = true;
}

/* Whether the controller has to be told of the directory. */
static bool has_news(repl__partition *partition, repl_uuid *directory)
{
    const repl__broker *broker = partition->topic->broker;
    const repl_uuid *topic_id = &partition->topic->id;
    repl_meta_partition state = {.size = sizeof state};
    repl_uuid recorded;
    if (!can_report(broker) ||
        repl_meta_image_directory(broker->image, topic_id, partition->index, broker->id,
                                  &recorded) ||
        repl_meta_image_partition(broker->image, topic_id, partition->index, &state))
        return false;
    if (!find_directory(partition, directory))
        return false;
    if (repl__uuid_equal(directory, &repl__lost_directory)) {
        /* A log that comes back within a run only lacked room, and has lost nothing. */
        partition->directory.was_sound |= !is_given_up(broker, &recorded);
        return !is_given_up(broker, &recorded);
    }
    if (repl__uuid_equal(directory, &recorded)) {
        partition->directory.was_sound = true;
        partition->directory.may_repeat &= is_awaited(&state, broker->id);
        return partition->directory.may_repeat;
    }
    if (would_lead_empty(partition, &state, &recorded)) {
        explain_wait(partition);
        return false;
    }
    return !is_far_ahead(partition, &state);
}

/* Kafka's controller judges a replica by the directory that it had before the request. So one that
 * is to lead as soon as it is back has to be reported once more. */
static bool describe(repl__dir_assignment *assignment, repl_uuid *directory)
{
    repl__partition *partition = REPL__OWNER(assignment, repl__partition, directory.assignment);
    const repl__broker *broker = partition->topic->broker;
    repl_uuid recorded;
    if (!has_news(partition, directory) ||
        repl_meta_image_directory(broker->image, &partition->topic->id, partition->index,
                                  broker->id, &recorded))
        return false;
    partition->directory.may_repeat = !repl__uuid_equal(directory, &recorded);
    return true;
}

void repl__partition_report_directory(repl__partition *partition)
{
    repl__dir_assignment *assignment = &partition->directory.assignment;
    repl_uuid directory;
    if (!has_news(partition, &directory))
        return;
    assignment->topic_id = partition->topic->id;
    assignment->index = partition->index;
    assignment->describe = describe;
    repl__controller_assign_directory(partition->topic->broker->lifecycle, assignment);
}

static int report(repl__partition *partition, repl_error *err)
{
    (void)err;
    repl__partition_report_directory(partition);
    return 0;
}

void repl__broker_report_directories(repl__broker *broker)
{
    bool could_report = broker->reports_directories;
    broker->reports_directories = can_report(broker);
    if (broker->reports_directories && !could_report)
        (void)repl__broker_each_partition(broker, report, NULL);
}
