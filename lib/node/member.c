#include "node/member.h"

#include "broker/image.h"
#include "broker/log_dirs.h"
#include "broker/security.h"
#include "meta/internal.h"
#include "node/data_dirs.h"
#include "node/listeners.h"
#include "store/store.h"

static repl__member *member_of(const repl_node *node)
{
    return REPL__OWNER(node->mode, repl__member, base);
}

void repl__member_init(repl__member *self, const repl__member_hooks *hooks)
{
    repl__broker *broker = &self->base.node->broker;
    self->hooks = hooks;
    broker->metadata_cache.has_every_live_broker = true;
    /* The engine's retention is only a default, which a topic in the metadata may override. */
    repl__node_settings_set(&broker->settings, REPL__CLEANUP_POLICY, REPL__POLICY_NONE);
}

int repl__member_new_loader(repl__member *self, uint32_t flags, repl_error *err)
{
    repl_meta_loader_options options = {.size = sizeof options, .flags = flags};
    return repl_meta_loader_new(self->base.node->engine, &options, &self->loader, err);
}

/* An image that is applied only in part would leave roles stale, so any failure stops the node. */
static int publish(void *user, const repl_meta_delta *delta, const repl_meta_image *image,
                   const repl_meta_manifest *manifest)
{
    (void)manifest;
    repl__member *self = user;
    repl_node *node = self->base.node;
    if (node->halted)
        return 0;
    repl_error err = REPL__ERROR_INIT;
    int rc = self->hooks->check_image ? self->hooks->check_image(self, image, &err) : 0;
    /* A mirror keeps the ACLs of its source for a restore. They are not about its own clients. */
    if (!rc && self->base.ops != &repl__mirror_mode)
        rc = repl__broker_check_acls(&node->broker, image, &err);
    if (!rc)
        rc = repl__broker_security_apply(&node->broker, image, &err);
    if (!rc)
        rc = repl__broker_apply_image(&node->broker, image, delta, &err);
    if (!rc && self->hooks->image_applied)
        rc = self->hooks->image_applied(self, &err);
    /* The election of a damaged replica would make the whole ones that are down ineligible. */
    if (rc)
        repl__node_halt(node, &err);
    else if (node->broker.lifecycle && node->broker.fails_over)
        repl__lifecycle_set_ready_after_dirs(node->broker.lifecycle);
    else if (node->broker.lifecycle)
        repl__lifecycle_set_ready(node->broker.lifecycle);
    return 0;
}

int repl__member_apply_images(repl__member *self, repl_error *err)
{
    repl_meta_publisher publisher = {
        .size = sizeof publisher, .name = "broker", .user = self, .publish = publish};
    if (self->has_publisher)
        return 0;
    self->has_publisher = true;
    return repl__meta_loader_add(self->loader, &publisher, err);
}

int repl__member_halt_at_end(repl__member *self, repl__broker_state state, repl_error *err)
{
    repl_node *node = self->base.node;
    if (state == REPL__BROKER_STOPPED)
        repl__node_halt(node, NULL);
    return repl__lifecycle_fault(node->broker.lifecycle, err);
}

static void on_lifecycle_change(void *owner)
{
    repl_node *node = repl__node_of(owner);
    if (node->halted)
        return;
    repl__member *self = member_of(node);
    repl_error err = REPL__ERROR_INIT;
    repl__broker_state state = repl__lifecycle_state(node->broker.lifecycle);
    int64_t epoch = repl__lifecycle_broker_epoch(node->broker.lifecycle);
    int rc = 0;
    if (epoch >= 0 && state != REPL__BROKER_FAILED) {
        repl__replicas_set_broker_epoch(node->broker.replicas, epoch);
        rc = repl__member_apply_images(self, &err);
    }
    if (rc || self->hooks->state_changed(self, state, &err))
        repl__node_halt(node, &err);
}

int repl__member_register(repl__member *self, repl_observer *observer, repl_error *err)
{
    repl_node *node = self->base.node;
    repl_identity identity = {.size = sizeof identity};
    int rc = repl__store_identity(node->broker.store, &identity, err);
    /* Kafka before 3.7 gave its directories no id. */
    if (node->broker.is_standalone && repl__uuid_is_zero(&identity.directory_id))
        repl__random_uuid(node->engine, &identity.directory_id);
    repl__advertised_listener listeners[REPL__MOST_LISTENERS];
    const char *path = node->metadata_dir.path;
    repl__lifecycle_options options = {
        .node_id = node->broker.id,
        .cluster_id = node->broker.cluster_id,
        .data_directory = path ? path : repl__store_path(node->broker.store),
        .directory_id = identity.directory_id,
        .list_directories = repl__log_dirs_list,
        .previous_broker_epoch = repl__data_dirs_previous_epoch(node),
        .listeners = listeners,
        .listener_count = repl__node_list_listeners(node, listeners),
        .rack = repl__setting_text(node->engine, REPL__BROKER_RACK),
        .changed = on_lifecycle_change,
        .owner = &node->broker,
        .observer = observer,
        .local_controller = node->controller.server ? &node->controller.listener : NULL,
        .settings = &node->broker.settings,
    };
    if (self->hooks->registering)
        self->hooks->registering(self, &options);
    if (!rc)
        rc = repl__lifecycle_open(node->engine, self->loader, &options, &node->broker.lifecycle,
                                  err);
    self->keeps_copy = !rc && !observer && !node->controller.server;
    node->mode_has_files |= self->keeps_copy;
    return rc;
}

/* A registration that waits for room on the disk needs retention to run, and so an image. */
void repl__member_controller_changed(void *owner)
{
    repl_node *node = owner;
    if (node->halted)
        return;
    repl__member *self = member_of(node);
    repl_error err = REPL__ERROR_INIT;
    if ((self->hooks->log_changed && self->hooks->log_changed(self, &err)) ||
        repl__controller_server_fault(node->controller.server, &err) ||
        (node->controller.log->is_stalled && repl__member_apply_images(self, &err)))
        repl__node_halt(node, &err);
}

void repl__member_leave(repl__mode *base)
{
    repl__member *self = REPL__OWNER(base, repl__member, base);
    repl__broker *broker = &base->node->broker;
    if (broker->lifecycle)
        repl__lifecycle_close(broker->lifecycle,
                              self->keeps_copy ? &base->node->mode_closed : NULL);
    broker->lifecycle = NULL;
    repl__own_controller_close(base->node);
    repl_meta_loader_free(self->loader);
    self->loader = NULL;
    self->has_publisher = false;
}

bool repl__node_has_partitions(const repl_node *node)
{
    repl_store_partition first = {.size = sizeof first};
    return repl__log_dirs_partition_at(&node->broker, 0, &first, NULL) == 0;
}
