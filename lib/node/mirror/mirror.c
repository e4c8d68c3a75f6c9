/* A copy of topics of another cluster. Its own controller records what exists, and the source says
 * where each partition is fetched from. It serves what it holds whether or not the source answers,
 * and nothing that the source does makes it delete a record. */
#include "node/mirror/mirror.h"

#include "broker/api/handlers.h"
#include "broker/partition.h"
#include "tier/replicated.h"

#define LAST_SURVEY_MS 3000

static int stop_fetching(repl__partition *partition, repl_error *err)
{
    if (partition->faulty || repl__mirror_leads(partition->topic))
        return 0;
    return repl__mirror_fetch_from(partition, -1, partition->assignment.leader_epoch, err);
}

static int locate_brokers(const repl__mirror *self, const repl__metadata_response *answer,
                          repl_error *err)
{
    int rc = 0;
    for (size_t i = 0; !rc && i < answer->brokers.count; i++) {
        int32_t id = answer->brokers.items[i].node_id;
        const repl__address *address = repl__metadata_client_broker(self->source, id);
        rc = repl__broker_set_source(&self->lone.member.base.node->broker, id, address, err);
    }
    return rc;
}

static int stop_for_new_cluster(repl__partition *partition, repl_error *err)
{
    int rc = stop_fetching(partition, err);
    if (!rc && !repl__mirror_leads(partition->topic))
        repl__partition_fault(partition, "stopped, with nothing deleted: the cluster id changed");
    return rc;
}

/* As a follower that is out of touch with its leader, and may stay so. */
static bool knows_no_leader(const repl__metadata_response *answer)
{
    if (answer->controller_id >= 0 || !answer->topics.count)
        return false;
    for (size_t t = 0; t < answer->topics.count; t++)
        for (size_t i = 0; i < answer->topics.items[t].partitions.count; i++)
            if (answer->topics.items[t].partitions.items[i].leader_id >= 0)
                return false;
    return true;
}

static int use_answer(repl__mirror *self, const repl__metadata_response *answer, repl_error *err)
{
    repl_node *node = self->lone.member.base.node;
    repl__span id = answer->cluster_id;
    const char *recorded = node->node_file.source_cluster_id;
    self->has_source = false;
    if (id.length >= REPL__CLUSTER_ID_BYTES || (id.length && memchr(id.data, 0, id.length)))
        return repl__fail(err, REPL_EPROTOCOL, "the source's cluster id is malformed");
    if (id.length && !recorded[0]) {
        repl__metadata_client_refresh(self->source);
        return repl__lone_set_source_cluster(&self->lone, id, err);
    }
    /* A new follower that has not met its leader says so, and that is no change of cluster. */
    if (recorded[0] && !id.length) {
        repl__metadata_client_move_on(self->source);
        return repl__fail(err, REPL_EAGAIN, "the source names no cluster; this mirrors %s",
                          recorded);
    }
    if (recorded[0] && !repl__span_is(id, recorded)) {
        int rc = repl__broker_each_partition(&node->broker, stop_for_new_cluster, err);
        return rc ? rc
                  : repl__fail(err, REPL_EEXIST, "the source is cluster %.*s; this mirrors %s",
                               (int)id.length, id.data, recorded);
    }
    if (node->broker.tier)
        repl__tier_set_source(node->broker.tier, recorded);
    self->has_source = true;
    self->answered_ms = repl__now_ms(node->engine);
    if (knows_no_leader(answer))
        repl__metadata_client_move_on(self->source);
    int rc = locate_brokers(self, answer, err);
    if (rc || (rc = repl__survey_meet(self, answer, err)))
        return rc;
    return repl__mirror_copy_topics(self, answer, err);
}

static void on_found(void *owner, const repl__metadata_response *answer)
{
    repl__mirror *self = owner;
    repl_node *node = self->lone.member.base.node;
    repl_error problem = REPL__ERROR_INIT;
    if (!node->ready || node->halted || node->node_file_job)
        return;
    if (use_answer(self, answer, &problem))
        repl__node_warn(node, problem.message);
    else if (!repl__lone_is_importing(&self->lone))
        node->warned_hash = 0;
}

/* With several servers the causes alternate, and one report of an outage is enough. */
static void on_failed(void *owner, const repl_error *cause)
{
    repl_node *node = ((repl__mirror *)owner)->lone.member.base.node;
    if (!node->warned_hash)
        repl__node_warn(node, cause->message);
}

static void ask_source(repl__mode *base)
{
    repl__metadata_client_refresh(repl__mirror_of(base)->source);
}

static void leader_doubted(repl__broker *broker)
{
    ask_source(repl__node_of(broker)->mode);
}

static int read_pattern(repl__mirror *self, repl_error *err)
{
    repl_node *node = repl__mirror_node(self);
    const char *text = repl__setting_text(node->engine, REPL__MIRROR_TOPIC_PATTERN);
    int rc = *text ? repl__pattern_new(node->mem, repl__span_of(text), &self->pattern, err) : 0;
    if (rc && rc != REPL_ENOMEM)
        repl__error_prefix(err, "repl.mirror.topic.pattern");
    return rc;
}

static int create(repl__mode *base, const char *dir, const repl_node_options *options,
                  const repl_identity *identity, repl_error *err)
{
    static const repl__metadata_client_hooks hooks = {.found = on_found, .failed = on_failed};
    repl__mirror *self = repl__mirror_of(base);
    repl_node *node = base->node;
    repl__list_init(&self->topics);
    repl__survey_init(self);
    self->answered_ms = repl__now_ms(node->engine);
    if (identity->flags & REPL_IDENTITY_FORMATTED && node->node_file.kind != REPL__NODE_FILE_MIRROR)
        return repl__fail(err, REPL_EEXIST,
                          "the directory belongs to cluster %s; a mirror needs one of its own",
                          identity->cluster_id);
    if (!options->source)
        return repl__fail(err, REPL_EINVAL, "mirroring needs a source");
    repl__lone_init(&self->lone, REPL__NODE_FILE_MIRROR, dir, identity);
    self->lone.imported = ask_source;
    repl__broker_add_describing_handlers(&node->broker, &node->listener);
    node->broker.keeps_deleted_topics = true;
    if (node->broker.tier)
        repl__tier_set_source(node->broker.tier, node->node_file.source_cluster_id);
    int rc = repl__node_choose_id(node, identity, 0, err);
    if (!rc)
        rc = read_pattern(self, err);
    return rc ? rc
              : repl__metadata_client_new(node->engine, options->source, self->pattern != NULL,
                                          repl__setting(node->engine, REPL__DISCOVERY_INTERVAL_MS),
                                          &hooks, self, &self->source, err);
}

static int add_topic(repl__mode *base, const char *topic, int32_t partitions, repl_error *err)
{
    (void)partitions;
    repl__mirror *self = repl__mirror_of(base);
    repl__source_topic *entry = NULL;
    int rc = repl__source_topic_enter(self, repl__span_of(topic), &entry, err);
    ask_source(base);
    return rc ? rc : repl__metadata_client_add_topic(self->source, topic, err);
}

/* Fetching ends first, so that there is an end to what the tier still lacks. */
static void halt(repl__timer *timer)
{
    repl_node *node = repl__mirror_node(REPL__OWNER(timer, repl__mirror, stop_timer));
    if (!node->halted)
        (void)repl__broker_each_partition(&node->broker, stop_fetching, NULL);
    repl__node_halt(node, NULL);
}

/* A last survey goes up with the last records, unless the source keeps the stop waiting. */
static void stop(repl__mode *base)
{
    repl__mirror *self = repl__mirror_of(base);
    if (!self->has_source || !repl__mirror_takes_notes(self)) {
        halt(&self->stop_timer);
        return;
    }
    self->stop_timer.fire = halt;
    repl__timer_start(base->node->engine, &self->stop_timer, LAST_SURVEY_MS);
    repl__survey_now(self);
}

/* The backup is as old as the last news of the source, and then its wait for an upload. */
static void add_stats(repl__mode *base, repl_node_stats *stats)
{
    const repl__mirror *self = repl__mirror_of(base);
    int64_t now_ms = repl__now_ms(base->node->engine);
    stats->source_silence_ms = now_ms - self->answered_ms;
    if (stats->backup_age_ms >= 0)
        stats->backup_age_ms = REPL__MAX(stats->backup_age_ms, now_ms - self->survey.complete_ms);
    stats->source_refusals = (uint64_t)self->survey.hides_acls + self->survey.hid_groups_before;
    REPL__LIST_EACH (link, &self->topics) {
        const repl__source_topic *topic = REPL__OWNER(link, repl__source_topic, link);
        stats->source_refusals += repl__source_topic_is_refused(self, topic);
    }
}

static void release(repl__mode *base)
{
    repl__mirror *self = repl__mirror_of(base);
    repl__timer_stop(base->node->engine, &self->stop_timer);
    repl__survey_release(self);
    repl__metadata_client_free(self->source);
    repl__source_topics_release(self);
    repl__pattern_free(self->pattern);
    repl__lone_release(base);
}

const repl__mode_ops repl__mirror_mode = {
    .state_bytes = sizeof(repl__mirror),
    .create = create,
    .start = repl__lone_start,
    .node_file_saved = repl__lone_node_file_saved,
    .stop = stop,
    .release = release,
    .add_stats = add_stats,
    .add_topic = add_topic,
    .commits_durably = true,
    .hooks = {.leader_doubted = leader_doubted,
              .placing = repl__mirror_placing,
              .configuring = repl__mirror_configuring},
};
