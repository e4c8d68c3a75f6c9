#include "node/succession.h"

#include "base/kafka_errors.h"
#include "broker/partition.h"
#include "node/inventory.h"

/* The image knows of a registration of this node's that the leader does not. An epoch is
 * the offset of its record, so one past the image is an earlier leader's, and does not compare. */
static bool has_forgotten(const repl_meta_image *known, const repl_meta_image *image,
                          int32_t node_id)
{
    repl_meta_broker before = {.size = sizeof before};
    repl_meta_broker now = {.size = sizeof now};
    repl_meta_provenance last = {.size = sizeof last};
    (void)repl_meta_image_provenance(known, &last);
    return !repl_meta_image_broker(known, node_id, &before) && before.epoch <= last.offset &&
           (repl_meta_image_broker(image, node_id, &now) || now.epoch < before.epoch);
}

repl__succession repl__judge_leader(const repl__leader_image *known, int32_t node_id,
                                    const repl_observer *observer, bool was_refused)
{
    const repl_meta_image *image = repl_meta_loader_image(observer->loader);
    if (!known->image)
        return REPL__LEADER_IS_UNRELATED;
    int64_t next_id = repl_meta_image_next_producer_id(image);
    int64_t known_id = repl_meta_image_next_producer_id(known->image);
    int64_t eras = next_id / REPL__PRODUCER_IDS_AN_ERA - known_id / REPL__PRODUCER_IDS_AN_ERA;
    /* A successor of the known leader is in a later era. Any other has missed a promotion. */
    if (observer->state.leader_id != known->leader_id)
        return eras > 0 ? REPL__LEADER_IS_UNRELATED : REPL__LEADER_IS_BEHIND;
    if (next_id < known_id)
        return REPL__LEADER_IS_BEHIND;
    if (observer->landmark_state == REPL__LANDMARK_FOUND)
        return REPL__LEADER_CONTINUES;
    /* It was replaced and then promoted again, which takes two eras. Losing its log takes one. */
    if (eras > 1 && !was_refused)
        return REPL__LEADER_IS_UNRELATED;
    bool is_behind = observer->landmark_state == REPL__LANDMARK_ABSENT || was_refused ||
                     has_forgotten(known->image, image, node_id);
    return is_behind ? REPL__LEADER_IS_BEHIND : REPL__LEADER_IS_UNRELATED;
}

static bool has_topic(const repl_meta_image *image, const repl_uuid *id)
{
    repl_meta_topic topic = {.size = sizeof topic};
    return image && !repl_meta_image_topic_by_id(image, id, &topic);
}

static bool has_partition(const repl_meta_image *image, const repl_store_partition *stored)
{
    repl_meta_partition state = {.size = sizeof state};
    return !repl_meta_image_partition(image, &stored->topic_id, stored->partition, &state);
}

static bool has_namesake(const repl_meta_image *image, const repl_store_partition *stored)
{
    repl_meta_topic topic = {.size = sizeof topic};
    return !repl_meta_image_topic(image, stored->topic, &topic) &&
           !repl__uuid_equal(&topic.id, &stored->topic_id);
}

static void keep_leftover(repl__broker *broker, const repl_store_partition *stored)
{
    repl__say(broker->engine, REPL_LEVEL_WARNING,
              "the leader does not know %s-%d; it is kept here, and not served", stored->topic,
              stored->partition);
    /* Nothing expires under the node's own settings. */
    repl__overrides none = {.node = &broker->settings};
    repl__log_replace_settings(stored->log, &none);
    repl__overrides_release(&none, broker->mem);
}

static int set_aside(repl__broker *broker, const repl_store_partition *stored, repl_error *err)
{
    repl__say(broker->engine, REPL_LEVEL_WARNING,
              "%s-%d: the topic id changed, so its directory is kept as a stray", stored->topic,
              stored->partition);
    return repl_store_remove(broker->store, stored->topic, stored->partition,
                             REPL_REMOVE_KEEP_FILES, err);
}

int repl__settle_leftovers(repl__broker *broker, const repl_meta_image *before,
                           const repl_meta_image *image, repl_error *err)
{
    repl_store_partition stored = {.size = sizeof stored};
    int rc = 0;
    for (size_t i = 0; !rc && !repl_store_partition_at(broker->store, i, &stored, NULL);) {
        if (repl__uuid_is_zero(&stored.topic_id) || has_partition(image, &stored)) {
            i++;
        } else if (has_topic(before, &stored.topic_id) && !has_topic(image, &stored.topic_id)) {
            rc = repl_store_remove(broker->store, stored.topic, stored.partition, 0, err);
        } else if (!has_namesake(image, &stored)) {
            keep_leftover(broker, &stored);
            i++;
        } else {
            rc = set_aside(broker, &stored, err);
        }
    }
    return rc;
}

int repl__make_way_for_topics(repl__broker *broker, const repl_meta_image *image, bool *has_more,
                              repl_error *err)
{
    repl_store_partition stored = {.size = sizeof stored};
    int rc = 0;
    *has_more = false;
    for (size_t i = 0; !rc && !repl_store_partition_at(broker->store, i, &stored, NULL);) {
        bool is_kept =
            !repl__uuid_is_zero(&stored.topic_id) && !has_partition(image, &stored) &&
            !repl__partition_of(repl__topic_with_id(broker, &stored.topic_id), stored.partition);
        if (is_kept && has_namesake(image, &stored)) {
            rc = set_aside(broker, &stored, err);
        } else {
            *has_more |= is_kept;
            i++;
        }
    }
    return rc;
}

/* A process that was paused finds its leader gone, and has missed being dropped from the ISR. */
static bool has_listened(const repl_observer *observer)
{
    const repl_engine *engine = observer->engine;
    /* The leader counts from the last request, which may have been sent well before the pause. */
    int64_t session_ms = repl__setting(engine, REPL__BROKER_SESSION_TIMEOUT_MS) -
                         repl__setting(engine, REPL__HEARTBEAT_INTERVAL_MS);
    int64_t lag_ms = repl__setting(engine, REPL__REPLICA_LAG_TIME_MAX_MS) -
                     repl__setting(engine, REPL__REPLICA_FETCH_WAIT_MS);
    int64_t patience_ms = REPL__MIN(session_ms, lag_ms);
    /* Two fetches, the second of which may have run into its timeout, and one wait to spare. */
    bool has_timed_out = observer->trouble.code == REPL_ETIMEDOUT;
    int64_t usual_ms = (int64_t)2 * REPL__QUORUM_FETCH_WAIT_MS +
                       (has_timed_out ? observer->fetch.timeout_ms : REPL__QUORUM_FETCH_WAIT_MS);
    return repl__now_ms(observer->engine) - observer->heard_ms <= REPL__MAX(patience_ms, usual_ms);
}

static int check_partition(repl__partition *partition, repl_error *err)
{
    (void)err;
    return repl__partition_has_failed(partition) ? REPL_EOFFLINE : 0;
}

bool repl__is_in_every_isr(const repl__broker *broker)
{
    repl_meta_broker own = {.size = sizeof own};
    return broker->lifecycle && !repl_meta_image_broker(broker->image, broker->id, &own) &&
           own.epoch == repl__lifecycle_broker_epoch(broker->lifecycle) && !own.fenced &&
           !repl__image_lagging(broker->image, broker->id).count;
}

bool repl__was_in_sync_to_the_end(repl__broker *broker, const repl_observer *observer)
{
    const repl_error *cause = &observer->trouble;
    bool has_gone = cause->kafka_code != KAFKA_CLUSTER_AUTHORIZATION_FAILED &&
                    cause->code != REPL_ECORRUPT && cause->code != REPL_ENOMEM;
    return has_gone && has_listened(observer) && repl__is_in_every_isr(broker) &&
           !repl__broker_each_partition(broker, check_partition, NULL);
}
