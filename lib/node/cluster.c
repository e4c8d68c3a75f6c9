/* A node of a cluster whose metadata log is in a store. A start goes: the store's identity,
 * meta.properties, the metadata log, repl.node, registration, and the host's topics. */
#include <stdio.h>

#include "broker/api/handlers.h"
#include "broker/partition.h"
#include "broker/producer_ids.h"
#include "broker/strays.h"
#include "controller/balance.h"
#include "meta/image.h"
#include "meta/internal.h"
#include "node/founder.h"
#include "node/inventory.h"
#include "node/leader_image.h"
#include "node/lone.h"
#include "node/wanted_topics.h"
#include "quorum/cluster/identity.h"
#include "store/directory.h"
#include "store/store.h"

#define ENTRANCE_RETRY_MS 1000

typedef struct cluster {
    repl__member member;
    repl_tier *store;
    repl__cluster_entrance entrance;
    repl__founder_check founder_check;
    repl__task enter, topics_added;
    repl__timer retry;
    int64_t started_ms;
    bool is_founder, has_entered;
    uint8_t flags;             /* For repl.node. */
    repl_meta_image *no_image; /* Those two are for a directory that has no metadata log. */
    repl__arena arena;
    repl__import import;
    repl__creatable_config retention;
    repl__wanted_topics wanted;
    int64_t whole_epoch; /* The registration whose records this disk has, or -1. */
    bool has_marked_disk, has_said_empty, has_checked_min_isr;
} cluster;

static cluster *cluster_of(repl__mode *base)
{
    return REPL__OWNER(base, cluster, member.base);
}

static repl_node *node_of(const cluster *self)
{
    return self->member.base.node;
}

/* Kafka's are made for a JVM's pauses, and for clusters whose operator moves the leaders. */
static void choose_defaults(repl_node *node)
{
    static const struct {
        repl__setting_id id;
        int64_t value;
    } defaults[] = {{REPL__HEARTBEAT_INTERVAL_MS, 250},
                    {REPL__BROKER_SESSION_TIMEOUT_MS, 5000},
                    {REPL__LEADER_IMBALANCE_CHECK_SECONDS, 5},
                    {REPL__DEFAULT_REPLICATION_FACTOR, REPL__GROWN_FACTOR}};
    for (size_t i = 0; i < REPL__COUNT(defaults); i++)
        if (!repl__setting_was_set(node->engine, defaults[i].id))
            repl__node_settings_set(&node->broker.settings, defaults[i].id, defaults[i].value);
}

static int check_directory(const repl_node *node, const repl_identity *identity, repl_error *err)
{
    const repl__node_file *file = &node->node_file;
    if (file->stage == REPL__STAGE_IN_CLUSTER)
        return 0;
    if (file->kind == REPL__NODE_FILE_MIRROR || file->kind == REPL__NODE_FILE_CLUSTER ||
        (identity->flags & REPL_IDENTITY_KAFKA && !file->stage))
        return repl__fail(err, REPL_EEXIST,
                          "the directory belongs to %s; to begin a cluster with it, first take it "
                          "over as a standalone node",
                          file->kind == REPL__NODE_FILE_MIRROR ? "a mirror" : "a Kafka cluster");
    if (file->stage == REPL__STAGE_IMPORTING)
        return repl__fail(err, REPL_EEXIST,
                          "its last start was cut short: start it once more as a standalone node");
    if (identity->node_id < 0 && !repl__setting_was_set(node->engine, REPL__NODE_ID))
        return repl__fail(err, REPL_EINVAL, "a node of a cluster needs a node.id");
    return 0;
}

static bool is_fenced_or_stopping(const cluster *self)
{
    const repl__broker_lifecycle *lifecycle = node_of(self)->broker.lifecycle;
    return !lifecycle || repl__lifecycle_state(lifecycle) != REPL__BROKER_ACTIVE;
}

static void become_ready(repl__task *task)
{
    cluster *self = REPL__OWNER(task, cluster, topics_added);
    if (!is_fenced_or_stopping(self) && repl__wanted_topics_begin(&self->wanted))
        repl__node_ready(node_of(self));
}

static void tell_if_emptied(cluster *self)
{
    repl_node *node = node_of(self);
    bool is_emptied = !strcmp(repl__setting_text(node->engine, REPL__CORDONED_LOG_DIRS), "*") &&
                      !is_fenced_or_stopping(self) && !repl__node_has_partitions(node);
    if (is_emptied && !self->has_said_empty)
        repl__say(node->engine, REPL_LEVEL_INFO,
                  "this node holds no partition: stop it, and it leaves the cluster");
    self->has_said_empty = is_emptied;
}

static int state_changed(repl__member *member, repl__broker_state state, repl_error *err)
{
    repl__task_post(member->base.node->engine, &cluster_of(&member->base)->topics_added);
    tell_if_emptied(cluster_of(&member->base));
    return repl__member_halt_at_end(member, state, err);
}

/* What was deleted or moved away while the node was down goes as if it had been up. A directory
 * that does not reach into the node's last run was put back, perhaps for the sake of those logs. */
static int delete_missed(repl__member *member, const repl_meta_image *image, repl_error *err)
{
    const cluster *self = cluster_of(&member->base);
    repl_node *node = node_of(self);
    if (node->broker.image)
        return 0;
    int64_t prior_end = repl__cluster_log_prior_end(node->controller.log);
    repl_meta_image *before = repl__cluster_log_take_replay_base(node->controller.log);
    bool is_latest = self->whole_epoch >= 0 && self->whole_epoch < prior_end;
    bool has_gap = !before || before->provenance.offset >= prior_end;
    int rc = is_latest && before ? repl__broker_delete_taken(&node->broker, before, image, err) : 0;
    repl_meta_image_release(before);
    if (!rc && (!is_latest || has_gap) && repl__broker_has_strays(&node->broker, image))
        repl__say(node->engine, REPL_LEVEL_WARNING,
                  "%s, so folders stay as strays even if they were deleted or moved away meanwhile",
                  is_latest ? "a snapshot has replaced metadata that this node missed"
                            : "this directory may not be as the node's last run left it");
    return rc;
}

static int image_applied(repl__member *member, repl_error *err)
{
    (void)err;
    cluster *self = cluster_of(&member->base);
    repl_node *node = node_of(self);
    const char *text = repl_meta_image_config(node->broker.image, REPL_META_RESOURCE_BROKER, "",
                                              "min.insync.replicas");
    int64_t in_force = 0;
    if (!self->has_checked_min_isr && text && repl__parse_i64(repl__span_of(text), &in_force) &&
        repl__setting_was_set(node->engine, REPL__MIN_INSYNC_REPLICAS) &&
        in_force != repl__setting(node->engine, REPL__MIN_INSYNC_REPLICAS))
        repl__say(node->engine, REPL_LEVEL_WARNING,
                  "min.insync.replicas is %lld for the whole cluster, whatever this node was "
                  "started with; change it as a broker default, or for a topic",
                  (long long)in_force);
    self->has_checked_min_isr = true;
    tell_if_emptied(self);
    /* The next start takes the end of the copy for what this run has applied. */
    repl__cluster_log_sync(node->controller.log);
    return 0;
}

/* Each run registers under a mark that it has first put on its disk, beside the mark of the run
 * before. A disk that has neither mark of the latest registration was wiped, or is an older copy.
 */
static int mark_disk(cluster *self, repl_error *err)
{
    repl_node *node = node_of(self);
    const repl__node_file *old = &node->node_file;
    repl__node_file file = {.kind = REPL__NODE_FILE_CLUSTER,
                            .stage = REPL__STAGE_IN_CLUSTER,
                            .leader_epoch = old->leader_epoch,
                            .flags = self->flags,
                            .kafka_offset = old->kafka_offset,
                            .mark = (int64_t)(repl__random(node->engine) | 1)};
    repl_meta_broker known = {.size = sizeof known};
    self->whole_epoch = -1;
    if (!repl_meta_image_broker(repl_meta_loader_image(self->member.loader), node->broker.id,
                                &known)) {
        const repl__broker_record *record = known.record->body;
        int64_t mark = repl__load_i64(record->incarnation_id.bytes);
        bool was_standalone = old->stage == REPL__STAGE_OWN_LOG &&
                              known.epoch < repl__cluster_log_prior_end(node->controller.log);
        if ((was_standalone || mark == old->mark || mark == old->previous_mark) &&
            !(old->flags & REPL__NODE_WAS_CUT)) {
            self->whole_epoch = known.epoch;
            file.previous_mark = mark;
            /* The run that made the newer mark may yet turn out to have registered. */
            file.mark = mark == old->previous_mark ? old->mark : file.mark;
        } else if (old->stage != REPL__STAGE_FOLLOWING) {
            repl__say(node->engine, REPL_LEVEL_WARNING,
                      "this directory may lack records that node %d had, so it leads a partition "
                      "only after it has caught up with another replica, or by an unclean election",
                      node->broker.id);
        }
    } else if (old->mark) {
        file.mark = old->mark;
    }
    self->has_marked_disk = true;
    return repl__node_file_save(node, &file, err);
}

static int log_changed(repl__member *member, repl_error *err)
{
    cluster *self = cluster_of(&member->base);
    repl_node *node = node_of(self);
    if (node->broker.lifecycle)
        repl__lifecycle_review(node->broker.lifecycle);
    if (self->has_marked_disk || repl__cluster_log_prior_end(node->controller.log) < 0 ||
        !repl_meta_image_feature(repl_meta_loader_image(member->loader), "metadata.version"))
        return 0;
    return mark_disk(self, err);
}

/* A node may find a new cluster before that has a first image, which then comes from its
 * controller. */
static int on_image(void *user, const repl_meta_delta *delta, const repl_meta_image *image,
                    const repl_meta_manifest *manifest)
{
    (void)delta, (void)image, (void)manifest;
    cluster *self = user;
    repl_node *node = node_of(self);
    if (!self->has_marked_disk)
        repl__task_post(node->engine, node->controller.log->changed);
    return 0;
}

static void registering(repl__member *member, repl__lifecycle_options *options)
{
    repl_node *node = member->base.node;
    repl__random_uuid(node->engine, &options->incarnation);
    repl__store_i64(options->incarnation.bytes, node->node_file.mark);
    options->previous_broker_epoch = cluster_of(&member->base)->whole_epoch;
}

static int node_file_saved(repl__mode *base, repl_error *err)
{
    repl_node *node = base->node;
    int rc =
        repl__leader_image_remove(&node->engine->env, repl__store_path(node->broker.store), err);
    return rc ? rc
              : repl__member_register(&cluster_of(base)->member,
                                      repl__cluster_log_observer(node->controller.log), err);
}

/* What a new log begins with. That includes the partitions of a directory that had no log. */
static int plan_import(cluster *self, repl_error *err)
{
    repl_node *node = node_of(self);
    int rc = 0;
    if (self->is_founder && !node->node_file.stage &&
        !(rc = repl_meta_image_new(node->engine, &self->no_image, err)))
        rc = repl__inventory_take(
            &(repl__inventory){.node = node, .known = self->no_image, .follows_another = true},
            &self->arena, &self->import, err);
    self->retention = (repl__creatable_config){repl__span_of("log.retention.ms"),
                                               repl__span_of(REPL__UNASKED_RETENTION)};
    self->import.defaults.items = &self->retention;
    self->import.defaults.count = 1;
    return rc;
}

/* A new cluster would know none of the partitions, and set them all aside. */
static int may_bootstrap(void *owner, const repl_meta_image *bootstrap, repl_error *err)
{
    (void)bootstrap;
    const repl_node *node = owner;
    if (!repl__node_has_partitions(node) || cluster_of(node->mode)->no_image)
        return 0;
    return repl__fail(err, REPL_ECORRUPT,
                      "%s has partitions, but neither it nor the store has their metadata; take it "
                      "over as a standalone node first",
                      repl__store_path(node->broker.store));
}

static int open_controller(repl__mode *base, repl_error *err)
{
    cluster *self = cluster_of(base);
    repl_node *node = base->node;
    repl_identity identity = {.size = sizeof identity};
    char folder[REPL__PATH_BYTES];
    int rc = repl__store_identity(node->broker.store, &identity, err);
    if (!rc)
        rc = repl__own_log_folder(folder, repl__store_path(node->broker.store), self->flags, err);
    /* A follower's own log is from before it followed. */
    if (!rc && node->node_file.stage == REPL__STAGE_FOLLOWING)
        rc = repl__fs_remove_tree(&node->engine->env, folder, err);
    if (rc || (rc = plan_import(self, err)) ||
        (rc = repl__member_new_loader(&self->member, 0, err)))
        return rc;
    repl__own_controller_options options = {
        .voter = {.folder = folder,
                  .directory_id = identity.directory_id,
                  .address = node->broker.address},
        .policy.fails_over = true,
        .cluster = {.store = self->store,
                    .has_history = self->entrance.found.has_history,
                    .is_founder = self->is_founder},
        .import = &self->import,
        .may_bootstrap = may_bootstrap,
        .changed = repl__member_controller_changed};
    rc = repl__own_controller_open(node, self->member.loader, &options, err);
    if (rc)
        return rc;
    repl__controller_server_share(node->controller.server, &node->listener);
    repl__listener_add(&node->listener, &repl__quorum_forward_handler, &node->broker);
    repl_meta_publisher publisher = {
        .size = sizeof publisher, .name = "cluster", .user = self, .publish = on_image};
    return repl__meta_loader_add(self->member.loader, &publisher, err);
}

static int check_store(cluster *self, repl_error *err)
{
    const repl_node *node = node_of(self);
    int rc = self->has_entered ? 0 : repl__cluster_enter(&self->entrance, err);
    self->has_entered = !rc;
    if (rc || node->node_file.stage != REPL__STAGE_OWN_LOG)
        return rc;
    char folder[REPL__PATH_BYTES];
    rc = repl__own_log_folder(folder, repl__store_path(node->broker.store), self->flags, err);
    return rc ? rc : repl__check_founder(&self->founder_check, node, folder, err);
}

static void enter(repl__task *task)
{
    cluster *self = REPL__OWNER(task, cluster, enter);
    repl_node *node = node_of(self);
    repl_error err = REPL__ERROR_INIT;
    int rc = check_store(self, &err);
    if (rc == REPL_EAGAIN || node->halted)
        return;
    if (rc == REPL_ETIMEDOUT && repl__now_ms(node->engine) - self->started_ms <
                                    repl__setting(node->engine, REPL__REGISTRATION_TIMEOUT_MS)) {
        repl__node_warn(node, err.message);
        repl__timer_start(node->engine, &self->retry, ENTRANCE_RETRY_MS);
    } else if (rc ||
               repl__node_join(node, self->entrance.found.cluster_id, open_controller, &err)) {
        repl__node_halt(node, &err);
    }
}

static void enter_again(repl__timer *timer)
{
    cluster *self = REPL__OWNER(timer, cluster, retry);
    repl__task_post(node_of(self)->engine, &self->enter);
}

static int name_cluster(cluster *self, const char *wanted, const repl_identity *identity,
                        repl_error *err)
{
    char *id = self->entrance.own.cluster_id;
    if (wanted && wanted[0] && identity->cluster_id[0] && strcmp(wanted, identity->cluster_id) != 0)
        return repl__fail(err, REPL_EEXIST, "the directory belongs to cluster %s, not %s",
                          identity->cluster_id, wanted);
    const char *given = wanted && wanted[0] ? wanted : identity->cluster_id;
    self->entrance.is_bound = given[0];
    if (self->entrance.is_bound && !repl__cluster_id_valid(given))
        return repl__fail(err, REPL_EINVAL, "a cluster id is 1 to %d visible ASCII characters",
                          REPL__CLUSTER_ID_BYTES - 1);
    (void)snprintf(id, REPL__CLUSTER_ID_BYTES, "%s", given);
    if (!self->entrance.is_bound) {
        repl_uuid fresh;
        repl__random_uuid(node_of(self)->engine, &fresh);
        repl_uuid_format(&fresh, id);
    }
    return 0;
}

static int create(repl__mode *base, const char *dir, const repl_node_options *options,
                  const repl_identity *identity, repl_error *err)
{
    static const repl__member_hooks hooks = {.check_image = delete_missed,
                                             .image_applied = image_applied,
                                             .state_changed = state_changed,
                                             .log_changed = log_changed,
                                             .registering = registering};
    cluster *self = cluster_of(base);
    repl_node *node = base->node;
    if (!options->cluster)
        return repl__fail(err, REPL_EINVAL, "a node of a cluster needs the cluster's store");
    node->broker.fails_over = true;
    repl__member_init(&self->member, &hooks);
    repl__wanted_topics_init(&self->wanted, &node->broker, &self->topics_added);
    choose_defaults(node);
    self->store = options->cluster;
    self->entrance.call =
        repl__call_on(repl__tier_scheduler(self->store), REPL__LANE_WRITE, &self->enter);
    self->founder_check = (repl__founder_check){.store = self->store,
                                                .cluster_id = self->entrance.found.cluster_id,
                                                .waiter = &self->enter};
    self->enter.run = enter;
    self->topics_added.run = become_ready;
    self->retry.fire = enter_again;
    self->arena = repl__arena_on(node->mem);
    self->flags = repl__own_log_flags(node, dir, identity);
    int rc = check_directory(node, identity, err);
    if (rc || (rc = repl__node_choose_id(node, identity, 0, err)) ||
        (rc = name_cluster(self, options->cluster_id, identity, err)))
        return rc;
    const repl__node_file *file = &node->node_file;
    self->is_founder = file->stage == REPL__STAGE_IN_CLUSTER
                           ? options->flags & REPL_NODE_TAKE_OVER
                           : !repl__node_file_follows(file, node->broker.id);
    repl__broker_add_cluster_handlers(&node->broker, &node->listener);
    return 0;
}

static int start(repl__mode *base, repl_error *err)
{
    (void)err;
    cluster *self = cluster_of(base);
    repl_node *node = base->node;
    /* With no past, a directory has nothing to bring. It may still be the first. */
    self->entrance.may_create = self->is_founder;
    self->is_founder &= node->node_file.stage || repl__node_has_partitions(node);
    self->entrance.own.has_history = self->is_founder;
    self->entrance.is_bound |= self->is_founder;
    self->started_ms = repl__now_ms(node->engine);
    repl__task_post(node->engine, &self->enter);
    return 0;
}

static void stop(repl__mode *base)
{
    repl__lifecycle_shut_down(base->node->broker.lifecycle);
}

static void release(repl__mode *base)
{
    cluster *self = cluster_of(base);
    repl__wanted_topics_release(&self->wanted);
    repl__call_reset(&self->entrance.call);
    repl__founder_check_release(&self->founder_check);
    repl__timer_stop(base->node->engine, &self->retry);
    repl__member_leave(base);
    repl__task_cancel(&self->enter);
    repl__task_cancel(&self->topics_added);
    repl__arena_release(&self->arena);
    repl_meta_image_release(self->no_image);
}

static int add_topic(repl__mode *base, const char *name, int32_t partitions, repl_error *err)
{
    return repl__wanted_topics_add(&cluster_of(base)->wanted, name, partitions, err);
}

const repl__mode_ops repl__cluster_mode = {
    .state_bytes = sizeof(cluster),
    .create = create,
    .start = start,
    .node_file_saved = node_file_saved,
    .stop = stop,
    .release = release,
    .add_topic = add_topic,
    .commits_durably = true,
    .hooks = {.isr_proposed = repl__partition_alter_isr,
              .next_producer_id = repl__next_cluster_producer_id},
};
