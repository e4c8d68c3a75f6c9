/* A broker's life in its cluster: recover, register, apply the first image, be unfenced, and at the
 * end hand over its leaderships. Until a controller has accepted it, no log is created, removed or
 * expired. That controller may be the node's own, and then the two share one loader. */
#include <stdio.h>

#include "broker/api/handlers.h"
#include "broker/log_dirs.h"
#include "broker/partition.h"
#include "broker/producer_ids.h"
#include "meta/snapshot_files.h"
#include "node/data_dirs.h"
#include "node/inventory.h"
#include "node/member.h"
#include "store/store.h"

typedef struct kraft {
    repl__member member;
    char cluster_id[REPL__CLUSTER_ID_BYTES]; /* As asked for, or the directory's. */
    bool is_controller;
    bool has_joined, has_checked_epochs;
    repl__controller_op raising;
    repl__import epochs;
    repl__arena arena; /* Of those. */
} kraft;

static int check_directory(const repl_node *node, const repl_node_options *options,
                           const repl_identity *identity, repl_error *err)
{
    const char *wanted = options->cluster_id;
    if (!identity->cluster_id[0] && !(wanted && wanted[0]))
        return repl__fail(err, REPL_EINVAL,
                          "there is no meta.properties: format the directory with Kafka's storage "
                          "tool, or give the cluster.id");
    if (wanted && strlen(wanted) >= REPL__CLUSTER_ID_BYTES)
        return repl__fail(err, REPL_EINVAL, "the cluster id is too long");
    if (wanted && identity->cluster_id[0] && strcmp(wanted, identity->cluster_id) != 0)
        return repl__fail(err, REPL_EEXIST, "the directory belongs to cluster %s, not %s",
                          identity->cluster_id, wanted);
    bool was_independent = node->node_file.kind == REPL__NODE_FILE_STANDALONE ||
                           node->node_file.kind == REPL__NODE_FILE_MIRROR;
    if (was_independent && !(options->flags & REPL_NODE_TAKE_OVER))
        return repl__fail(
            err, REPL_EEXIST,
            "the directory was written outside the cluster, so its records and leader "
            "epochs may not fit the cluster's; take it over to use it all the same");
    if (identity->node_id < 0 && !repl__setting_was_set(node->engine, REPL__NODE_ID))
        return repl__fail(err, REPL_EINVAL, "a broker needs a node.id");
    return 0;
}

static int read_roles(kraft *self, repl_error *err)
{
    const repl_engine *engine = self->member.base.node->engine;
    bool is_broker = false;
    repl__span item;
    for (repl__span rest = repl__span_of(repl__setting_text(engine, REPL__PROCESS_ROLES));
         repl__next_item(&rest, &item);) {
        self->is_controller |= repl__span_is(item, "controller");
        is_broker |= repl__span_is(item, "broker");
    }
    if (self->is_controller && !is_broker)
        return repl__fail(err, REPL_EUNSUPPORTED,
                          "a controller must be a broker too: set process.roles=broker,controller");
    return 0;
}

static int state_changed(repl__member *member, repl__broker_state state, repl_error *err)
{
    repl_node *node = member->base.node;
    int64_t epoch = repl__lifecycle_broker_epoch(node->broker.lifecycle);
    int rc = repl__member_halt_at_end(member, state, err);
    if (rc || epoch < 0)
        return rc;
    repl__data_dirs_set_epoch(node, epoch);
    if (state == REPL__BROKER_ACTIVE)
        repl__node_ready(node);
    if (node->node_file.kind == REPL__NODE_FILE_CLUSTER || node->node_file_job)
        return 0;
    repl__node_file node_file = {.kind = REPL__NODE_FILE_CLUSTER,
                                 .leader_epoch = node->node_file.leader_epoch};
    return repl__node_file_save(node, &node_file, err);
}

static void on_raised(repl__controller_op *op, const repl_error *failure)
{
    repl_node *node = REPL__OWNER(op, kraft, raising)->member.base.node;
    if (failure && !node->halted)
        repl__node_warn(node, failure->message);
}

static int log_changed(repl__member *member, repl_error *err)
{
    kraft *self = REPL__OWNER(member, kraft, member);
    repl_node *node = member->base.node;
    if (!node->controller.log->leads || self->has_checked_epochs)
        return 0;
    self->has_checked_epochs = true;
    self->arena = repl__arena_on(node->mem);
    int rc = repl__inventory_raise_epochs(node, repl_meta_loader_image(member->loader),
                                          &self->arena, &self->epochs, err);
    if (rc || !self->epochs.topics.count)
        return rc;
    self->raising.call.operation = &repl__import_operation;
    self->raising.call.request = &self->epochs;
    self->raising.done = on_raised;
    repl__controller_submit(node->controller.server, &self->raising);
    return 0;
}

static int create(repl__mode *base, const char *dir, const repl_node_options *options,
                  const repl_identity *identity, repl_error *err)
{
    (void)dir;
    kraft *self = REPL__OWNER(base, kraft, member.base);
    repl_node *node = base->node;
    static const repl__member_hooks hooks = {.state_changed = state_changed,
                                             .log_changed = log_changed};
    repl__member_init(&self->member, &hooks);
    int rc = options->listener
                 ? repl__listener_init(&node->listener, &node->server, options->listener, err)
                 : 0;
    if (!rc)
        rc = check_directory(node, options, identity, err);
    if (!rc)
        rc = read_roles(self, err);
    if (rc)
        return rc;
    repl__broker_add_cluster_handlers(&node->broker, &node->listener);
    (void)snprintf(self->cluster_id, sizeof self->cluster_id, "%s",
                   options->cluster_id ? options->cluster_id : identity->cluster_id);
    return repl__node_choose_id(node, identity, 0, err);
}

/* A new cluster would know none of the partitions, and set them all aside. */
static int may_bootstrap(void *owner, const repl_meta_image *bootstrap, repl_error *err)
{
    const repl_node *node = owner;
    if ((!repl__node_has_partitions(node) && !repl__log_dirs_offline(&node->broker)) ||
        (bootstrap && repl_meta_image_count(bootstrap, REPL_META_TOPIC)))
        return 0;
    return repl__fail(err, REPL_ECORRUPT,
                      "%s has partitions, but the metadata log in %s is missing or empty; put it "
                      "back, or format the directory and run 'replctl adopt'",
                      repl__store_path(node->broker.store), node->metadata_dir.path);
}

static int open_controller(kraft *self, repl_error *err)
{
    repl_node *node = self->member.base.node;
    char folder[REPL__PATH_BYTES];
    const char *voters = repl__setting_text(node->engine, REPL__QUORUM_VOTERS);
    const repl__listener *endpoint = node->controller_endpoint;
    repl__own_controller_options options = {
        .voter = {.folder = folder,
                  .directory_id = node->metadata_dir.directory_id,
                  .listener_name = endpoint ? endpoint->name : NULL,
                  .address = endpoint ? endpoint->advertised : (repl__address){.port = 0},
                  .static_voters = voters,
                  .starts_dynamic = endpoint && !voters[0]},
        .may_bootstrap = may_bootstrap,
        .changed = repl__member_controller_changed};
    repl__replicas_commit_durably(node->broker.replicas);
    int rc = repl__path(folder, node->metadata_dir.path, err, REPL__METADATA_DIRECTORY);
    return rc ? rc : repl__own_controller_open(node, self->member.loader, &options, err);
}

static int join_controllers(repl__mode *base, repl_error *err)
{
    kraft *self = REPL__OWNER(base, kraft, member.base);
    repl_node *node = base->node;
    /* A controller never decides on partial state. */
    uint32_t loading = self->is_controller ? 0 : REPL_META_LOADER_SKIP_FAULTS;
    int rc =
        repl__metadata_dir_open(&node->metadata_dir, node->engine, node->broker.store,
                                !self->is_controller || (!repl__node_has_partitions(node) &&
                                                         !repl__log_dirs_offline(&node->broker)),
                                err);
    if (!rc)
        rc = repl__member_new_loader(&self->member, loading, err);
    if (!rc && self->is_controller)
        rc = open_controller(self, err);
    return rc ? rc : repl__member_register(&self->member, NULL, err);
}

static int join(repl__mode *base, repl_error *err)
{
    kraft *self = REPL__OWNER(base, kraft, member.base);
    if (self->has_joined)
        return 0;
    self->has_joined = true;
    return repl__node_join(base->node, self->cluster_id, join_controllers, err);
}

/* A standalone node's metadata log is where the copy of the cluster's goes, and could pass for the
 * start of that. It moves to where the node finds it if it ever leads alone again. */
static int set_own_log_aside(repl_node *node, repl_error *err)
{
    const repl__env *env = &node->engine->env;
    const char *dir = repl__store_path(node->broker.store);
    char folder[REPL__PATH_BYTES];
    char aside[REPL__PATH_BYTES];
    int rc = repl__path(folder, dir, err, REPL__METADATA_DIRECTORY);
    if (rc || (rc = repl__path(aside, dir, err, REPL__PRIVATE_METADATA_DIRECTORY)))
        return rc;
    repl_file_info info = {.size = sizeof info};
    rc = repl__fs_stat(env, folder, &info, err);
    if (!rc && !(rc = repl__fs_remove_tree(env, aside, err)))
        rc = repl__fs_rename(env, folder, aside, err);
    if ((rc && rc != REPL_ENOTFOUND) || (rc = repl__fs_sync_dir(env, dir, err)))
        return rc;
    repl__node_file node_file = node->node_file;
    node_file.flags |= REPL__NODE_HAS_PRIVATE_LOG;
    return repl__node_file_save(node, &node_file, err);
}

static int start(repl__mode *base, repl_error *err)
{
    repl_node *node = base->node;
    /* A start that the controllers refuse must not make the last stop look unclean. */
    repl__data_dirs_set_epoch(node, repl__data_dirs_previous_epoch(node));
    bool has_own_log = node->node_file.kind == REPL__NODE_FILE_STANDALONE &&
                       node->node_file.stage &&
                       !(node->node_file.flags & REPL__NODE_HAS_PRIVATE_LOG);
    if (has_own_log && !REPL__OWNER(base, kraft, member.base)->is_controller)
        return set_own_log_aside(node, err);
    return join(base, err);
}

static void stop(repl__mode *base)
{
    repl__lifecycle_shut_down(base->node->broker.lifecycle);
}

static void release(repl__mode *base)
{
    kraft *self = REPL__OWNER(base, kraft, member.base);
    repl__controller_op_cancel(&self->raising);
    repl__member_leave(base);
    repl__arena_release(&self->arena);
}

const repl__mode_ops repl__kraft_mode = {
    .state_bytes = sizeof(kraft),
    .create = create,
    .start = start,
    .node_file_saved = join,
    .stop = stop,
    .release = release,
    .hooks = {.isr_proposed = repl__partition_alter_isr,
              .next_producer_id = repl__next_cluster_producer_id},
};
