/* A broker's life in its cluster: recover, register, apply the first image, be unfenced, and at the
 * end hand over its leaderships. Until a controller has accepted it, no log is created, removed or
 * expired. That controller may be the node's own, and then the two share one loader. */
#include <stdio.h>

#include "broker/api/handlers.h"
#include "broker/image.h"
#include "broker/partition.h"
#include "broker/producer_ids.h"
#include "meta/internal.h"
#include "meta/snapshot_files.h"
#include "node/node.h"
#include "store/store.h"

typedef struct kraft {
    repl__mode base;
    repl_meta_loader *loader;
    char cluster_id[REPL__CLUSTER_ID_BYTES]; /* As asked for, or the directory's. */
    bool is_controller;
    char controller_listener[sizeof((repl__listener *)0)->name]; /* Empty if it has no address. */
    repl__address controller_address;
    bool has_publisher, has_warned_of_acls;
} kraft;

static int refuse_acls(const char *reason, repl_error *err)
{
    return repl__fail(err, REPL_EUNSUPPORTED,
                      "%s, and librepl enforces none: set repl.ignore.acls=true to serve every "
                      "client even so",
                      reason);
}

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
        return repl__fail(err, REPL_EEXIST,
                          "the directory was written with no controller, so its leader epochs may "
                          "not fit the cluster's; take it over if they do");
    if (identity->node_id < 0 && !repl__setting_was_set(node->engine, REPL__NODE_ID))
        return repl__fail(err, REPL_EINVAL, "a broker needs a node.id");
    return 0;
}

static int read_roles(kraft *self, const repl_node_options *options, repl_error *err)
{
    const repl_engine *engine = self->base.node->engine;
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
    if (!self->is_controller || !options->controller_host)
        return 0;
    if (!repl__address_set(&self->controller_address, repl__span_of(options->controller_host),
                           options->controller_port))
        return repl__fail(err, REPL_EINVAL, "\"%s\" port %d is not an address",
                          options->controller_host, options->controller_port);
    repl__span names = repl__span_of(repl__setting_text(engine, REPL__CONTROLLER_LISTENERS));
    if (!repl__next_item(&names, &item) || !item.length ||
        item.length >= sizeof self->controller_listener)
        return repl__fail(err, REPL_EINVAL, "a controller needs controller.listener.names");
    for (size_t i = 0; i < item.length; i++) {
        char c = item.data[i];
        self->controller_listener[i] = (char)(c >= 'a' && c <= 'z' ? c - 'a' + 'A' : c);
    }
    return 0;
}

static int create(repl__mode *base, const repl_node_options *options, const repl_identity *identity,
                  repl_error *err)
{
    kraft *self = REPL__OWNER(base, kraft, base);
    repl_node *node = base->node;
    node->broker.metadata_cache.has_every_live_broker = true;
    if (repl__setting_text(node->engine, REPL__AUTHORIZER)[0] &&
        !repl__setting(node->engine, REPL__IGNORE_ACLS))
        return refuse_acls("authorizer.class.name asks for ACLs", err);
    int rc = options->listener
                 ? repl__listener_init(&node->listener, &node->server, options->listener, err)
                 : 0;
    if (!rc)
        rc = check_directory(node, options, identity, err);
    if (!rc)
        rc = read_roles(self, options, err);
    if (rc)
        return rc;
    repl__broker_add_cluster_handlers(&node->broker, &node->listener);
    (void)snprintf(self->cluster_id, sizeof self->cluster_id, "%s",
                   options->cluster_id ? options->cluster_id : identity->cluster_id);
    /* The engine's retention is only a default, which a topic in the metadata may override. So a
     * log neither expires nor is compacted until the image has given it its topic's policy. */
    repl__node_settings_set(&node->broker.settings, REPL__CLEANUP_POLICY, REPL__POLICY_NONE);
    return repl__node_choose_id(node, identity, 0, err);
}

static int check_acls(kraft *self, const repl_meta_image *image, repl_error *err)
{
    repl_engine *engine = self->base.node->engine;
    if (self->has_warned_of_acls || !repl_meta_image_count(image, REPL_META_ACCESS_CONTROL_ENTRY))
        return 0;
    bool may_ignore = repl__setting(engine, REPL__IGNORE_ACLS);
    if (!may_ignore && !self->base.node->broker.image)
        return refuse_acls("the cluster has ACLs", err);
    self->has_warned_of_acls = true;
    repl__say(engine, may_ignore ? REPL_LEVEL_WARNING : REPL_LEVEL_ERROR,
              "the cluster has ACLs, and this broker does not enforce them");
    return 0;
}

/* An image that is applied only in part would leave roles stale, so any failure stops the node. */
static int publish(void *user, const repl_meta_delta *delta, const repl_meta_image *image,
                   const repl_meta_manifest *manifest)
{
    (void)manifest;
    kraft *self = user;
    repl_node *node = self->base.node;
    if (node->halted)
        return 0;
    repl_error err = REPL__ERROR_INIT;
    bool is_first = !node->broker.image;
    int rc = check_acls(self, image, &err);
    if (!rc)
        rc = repl__broker_apply_image(&node->broker, image, delta, &err);
    if (rc)
        repl__node_halt(node, &err);
    else if (is_first)
        repl__lifecycle_set_ready(node->broker.lifecycle);
    return 0;
}

static int add_publisher(kraft *self, repl_error *err)
{
    repl_meta_publisher publisher = {
        .size = sizeof publisher, .name = "broker", .user = self, .publish = publish};
    if (self->has_publisher)
        return 0;
    self->has_publisher = true;
    return repl__meta_loader_add(self->loader, &publisher, err);
}

static kraft *kraft_of(const repl_node *node)
{
    return REPL__OWNER(node->mode, kraft, base);
}

static int note_registration(repl_node *node, repl_error *err)
{
    int64_t epoch = repl__lifecycle_broker_epoch(node->broker.lifecycle);
    if (epoch < 0)
        return 0;
    repl__replicas_set_broker_epoch(node->broker.replicas, epoch);
    repl__store_set_broker_epoch(node->broker.store, epoch);
    int rc = add_publisher(kraft_of(node), err);
    if (rc || node->node_file.kind == REPL__NODE_FILE_CLUSTER || node->node_file_job)
        return rc;
    repl__node_file node_file = {.kind = REPL__NODE_FILE_CLUSTER,
                                 .leader_epoch = node->node_file.leader_epoch};
    return repl__node_file_save(node, &node_file, err);
}

static void on_lifecycle_change(void *owner)
{
    repl_node *node = repl__node_of(owner);
    repl_error err = REPL__ERROR_INIT;
    if (node->halted)
        return;
    repl__broker_state state = repl__lifecycle_state(node->broker.lifecycle);
    if (repl__lifecycle_fault(node->broker.lifecycle, &err) || note_registration(node, &err))
        repl__node_halt(node, &err);
    else if (state == REPL__BROKER_STOPPED)
        repl__node_halt(node, NULL);
    else if (state == REPL__BROKER_ACTIVE)
        repl__node_ready(node);
}

/* A registration that waits for room on the disk needs retention to run, and so an image. */
static void on_controller_change(void *owner)
{
    repl_node *node = owner;
    repl_error err = REPL__ERROR_INIT;
    if (node->halted)
        return;
    if (repl__controller_server_fault(node->controller.server, &err) ||
        (node->controller.log->is_stalled && add_publisher(kraft_of(node), &err)))
        repl__node_halt(node, &err);
}

static bool has_partitions(const repl_node *node)
{
    repl_store_partition first = {.size = sizeof first};
    return repl_store_partition_at(node->broker.store, 0, &first, NULL) == 0;
}

/* A new cluster would know none of the partitions, and set them all aside. */
static int may_bootstrap(void *owner, const repl_meta_image *bootstrap, repl_error *err)
{
    const repl_node *node = owner;
    if (!has_partitions(node) || (bootstrap && repl_meta_image_count(bootstrap, REPL_META_TOPIC)))
        return 0;
    return repl__fail(err, REPL_ECORRUPT,
                      "%s has partitions, but the metadata log in %s is missing or empty; put it "
                      "back, or format the directory and run 'replctl adopt'",
                      repl__store_path(node->broker.store), node->metadata_dir.path);
}

static int open_controller(kraft *self, repl_error *err)
{
    repl_node *node = self->base.node;
    char folder[REPL__PATH_BYTES];
    const char *voters = repl__setting_text(node->engine, REPL__QUORUM_VOTERS);
    bool has_address = self->controller_listener[0];
    repl__own_controller_options options = {
        .voter = {.folder = folder,
                  .directory_id = node->metadata_dir.directory_id,
                  .listener_name = has_address ? self->controller_listener : NULL,
                  .address = self->controller_address,
                  .static_voters = voters,
                  .starts_dynamic = has_address && !voters[0]},
        .may_bootstrap = may_bootstrap,
        .changed = on_controller_change};
    repl__replicas_commit_durably(node->broker.replicas);
    int rc = repl__path(folder, node->metadata_dir.path, err, REPL__METADATA_DIRECTORY);
    return rc ? rc : repl__own_controller_open(node, self->loader, &options, err);
}

static int open_lifecycle(kraft *self, repl_error *err)
{
    repl_node *node = self->base.node;
    repl_identity identity = {.size = sizeof identity};
    int rc = repl__store_identity(node->broker.store, &identity, err);
    repl__advertised_listener listener = {repl__span_of(node->listener.name), node->broker.address};
    repl__lifecycle_options options = {
        .node_id = node->broker.id,
        .cluster_id = node->broker.cluster_id,
        .data_directory = node->metadata_dir.path,
        .directory_id = identity.directory_id,
        .previous_broker_epoch = repl__store_previous_broker_epoch(node->broker.store),
        .listeners = &listener,
        .listener_count = 1,
        .rack = repl__setting_text(node->engine, REPL__BROKER_RACK),
        .changed = on_lifecycle_change,
        .owner = &node->broker,
        .local_controller = self->is_controller ? &node->controller.listener : NULL,
    };
    if (!rc)
        rc = repl__lifecycle_open(node->engine, self->loader, &options, &node->broker.lifecycle,
                                  err);
    node->mode_has_files |= !rc;
    return rc;
}

static int join_controllers(repl__mode *base, repl_error *err)
{
    kraft *self = REPL__OWNER(base, kraft, base);
    repl_node *node = base->node;
    /* A controller never decides on partial state. */
    repl_meta_loader_options loading = {
        .size = sizeof loading, .flags = self->is_controller ? 0 : REPL_META_LOADER_SKIP_FAULTS};
    int rc = repl__metadata_dir_open(&node->metadata_dir, node->engine, node->broker.store,
                                     !self->is_controller || !has_partitions(node), err);
    if (!rc)
        rc = repl_meta_loader_new(node->engine, &loading, &self->loader, err);
    if (!rc && self->is_controller)
        rc = open_controller(self, err);
    return rc ? rc : open_lifecycle(self, err);
}

static int start(repl__mode *base, repl_error *err)
{
    repl_store *store = base->node->broker.store;
    /* A start that the controllers refuse must not make the last stop look unclean. */
    repl__store_set_broker_epoch(store, repl__store_previous_broker_epoch(store));
    return repl__node_join(base->node, REPL__OWNER(base, kraft, base)->cluster_id, join_controllers,
                           err);
}

static void stop(repl__mode *base)
{
    repl__lifecycle_shut_down(base->node->broker.lifecycle);
}

static void release(repl__mode *base)
{
    kraft *self = REPL__OWNER(base, kraft, base);
    repl__broker *broker = &base->node->broker;
    if (broker->lifecycle)
        repl__lifecycle_close(broker->lifecycle,
                              self->is_controller ? NULL : &base->node->mode_closed);
    broker->lifecycle = NULL;
    repl__own_controller_close(base->node);
    repl_meta_loader_free(self->loader);
}

const repl__mode_ops repl__kraft_mode = {
    .state_bytes = sizeof(kraft),
    .create = create,
    .start = start,
    .stop = stop,
    .release = release,
    .hooks = {.isr_proposed = repl__partition_alter_isr,
              .next_producer_id = repl__next_cluster_producer_id},
};
