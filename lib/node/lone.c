#include "node/lone.h"

#include "controller/config_defs.h"
#include "meta/snapshot_files.h"
#include "node/inventory.h"
#include "node/leader_image.h"
#include "node/remnants.h"
#include "store/store.h"

typedef struct pending_import {
    repl__controller_op op;
    repl__import import;
    repl__arena arena;
    repl__lone *owner;
    repl__link link;
    bool is_submitted, is_inventory;
} pending_import;

static repl__lone *lone_of(repl__mode *base)
{
    return REPL__OWNER(base, repl__lone, member.base);
}

static repl_node *node_of(const repl__lone *self)
{
    return self->member.base.node;
}

int repl__own_log_folder(char *path, const char *dir, uint8_t flags, repl_error *err)
{
    return repl__path(path, dir, err, "%s",
                      flags & REPL__NODE_HAS_PRIVATE_LOG ? REPL__PRIVATE_METADATA_DIRECTORY
                                                         : REPL__METADATA_DIRECTORY);
}

static bool has_folder(const repl_node *node, const char *dir, uint8_t flags)
{
    char path[REPL__PATH_BYTES];
    repl_file_info info = {.size = sizeof info};
    return repl__own_log_folder(path, dir, flags, NULL) ||
           repl__fs_stat(&node->engine->env, path, &info, NULL) != REPL_ENOTFOUND;
}

uint8_t repl__own_log_flags(const repl_node *node, const char *dir, const repl_identity *identity)
{
    const repl__node_file *file = &node->node_file;
    if (file->stage)
        return file->flags & REPL__NODE_HAS_PRIVATE_LOG;
    /* Release 1.0 kept no log, so one in its directory is that of a cluster that it took over.
     * Without repl.node, only meta.properties can vouch for one. */
    bool is_private = true;
    if (file->kind == REPL__NODE_FILE_NONE && identity->flags & REPL_IDENTITY_FORMATTED)
        is_private = has_folder(node, dir, REPL__NODE_HAS_PRIVATE_LOG);
    else if (file->kind == REPL__NODE_FILE_NONE || file->kind == REPL__NODE_FILE_STANDALONE)
        is_private = has_folder(node, dir, 0);
    return is_private || identity->flags & REPL_IDENTITY_KAFKA ? REPL__NODE_HAS_PRIVATE_LOG : 0;
}

/* 0 if repl.node is as it should be, and REPL_EAGAIN while it is being written. */
static int save_node_file(repl__lone *self, repl_error *err)
{
    repl_node *node = node_of(self);
    if (node->node_file_job)
        return REPL_EAGAIN;
    if (repl__node_file_equal(&node->node_file, &self->node_file))
        return 0;
    int rc = repl__node_file_save(node, &self->node_file, err);
    return rc ? rc : REPL_EAGAIN;
}

static void free_import(pending_import *pending)
{
    repl__controller_op_cancel(&pending->op);
    repl__unlink(&pending->link);
    repl__arena_release(&pending->arena);
    repl__free(node_of(pending->owner)->mem, pending);
}

static void submit(pending_import *pending)
{
    if (!pending->is_submitted)
        repl__controller_submit(node_of(pending->owner)->controller.server, &pending->op);
    pending->is_submitted = true;
}

/* No client is served until repl.node says that the log is complete, since before that a start may
 * begin the log anew. */
static int advance(repl__lone *self, repl_error *err)
{
    repl_node *node = node_of(self);
    if (!self->is_active)
        return 0;
    REPL__LIST_EACH (link, &self->imports)
        submit(REPL__OWNER(link, pending_import, link));
    self->node_file.stage = REPL__STAGE_OWN_LOG;
    int rc = save_node_file(self, err);
    if (rc || node->ready || repl__lone_is_importing(self))
        return rc == REPL_EAGAIN ? 0 : rc;
    repl__node_ready(node);
    if (self->imported)
        self->imported(&self->member.base);
    if (!self->inherited)
        return 0;
    return repl__leader_image_remove(&node->engine->env, repl__store_path(node->broker.store), err);
}

static void on_imported(repl__controller_op *op, const repl_error *failure)
{
    pending_import *pending = REPL__OWNER(op, pending_import, op);
    repl__lone *self = pending->owner;
    repl_node *node = node_of(self);
    bool is_vital = pending->is_inventory || (failure && failure->code != REPL_EREJECTED);
    free_import(pending);
    /* The controller's own fault says more, and stops the node. */
    if (node->halted || repl__controller_server_fault(node->controller.server, NULL))
        return;
    repl_error err = REPL__ERROR_INIT;
    if (failure && is_vital) {
        repl__node_halt(node, failure);
        return;
    }
    if (failure)
        repl__node_warn(node, failure->message);
    else if (node->ready && self->imported)
        self->imported(&self->member.base);
    if (advance(self, &err))
        repl__node_halt(node, &err);
}

static pending_import *new_import(repl__lone *self)
{
    const repl_allocator *mem = node_of(self)->mem;
    pending_import *pending = repl__calloc(mem, 1, sizeof *pending);
    if (!pending)
        return NULL;
    pending->op.call.operation = &repl__import_operation;
    pending->op.call.request = &pending->import;
    pending->op.done = on_imported;
    pending->arena = repl__arena_on(mem);
    pending->owner = self;
    repl__list_append(&self->imports, &pending->link);
    return pending;
}

static int import_topic(repl__lone *self, repl__span name, const repl_uuid *id, int32_t partitions,
                        bool replaces, repl_error *err)
{
    pending_import *pending = new_import(self);
    if (!pending)
        return repl__fail_memory(err);
    char *kept = repl__arena_alloc(&pending->arena, name.length + 1, 1);
    if (!kept || !REPL__ARRAY_ALLOC(&pending->arena, pending->import.topics, 1)) {
        free_import(pending);
        return repl__fail_memory(err);
    }
    memcpy(kept, name.data, name.length);
    pending->import.topics.items[0] = (repl__imported_topic){.name = {kept, name.length},
                                                             .id = id ? *id : (repl_uuid){{0}},
                                                             .partition_count = partitions,
                                                             .replaces = replaces};
    if (self->is_active)
        submit(pending);
    return 0;
}

int repl__lone_add_topic(repl__lone *self, repl__span name, const repl_uuid *id, int32_t partitions,
                         repl_error *err)
{
    return import_topic(self, name, id, partitions, false, err);
}

int repl__lone_replace_topic(repl__lone *self, repl__span name, const repl_uuid *id,
                             int32_t partitions, repl_error *err)
{
    return import_topic(self, name, id, partitions, true, err);
}

int repl__lone_set_source_cluster(repl__lone *self, repl__span cluster_id, repl_error *err)
{
    memcpy(self->node_file.source_cluster_id, cluster_id.data, cluster_id.length);
    self->node_file.source_cluster_id[cluster_id.length] = '\0';
    return advance(self, err);
}

/* A follower that was in sync has all of its leader's topics, so any other was deleted or lost. */
static int set_remnants_aside(const repl__lone *self, const repl_meta_image *logged,
                              repl_error *err)
{
    const repl_node *node = node_of(self);
    if (self->inherited && node->node_file.flags & REPL__NODE_WAS_IN_SYNC)
        return repl__set_unknown_aside(&node->broker, self->inherited, err);
    return repl__set_deleted_aside(&node->broker, logged, repl__voter_records(node->controller.log),
                                   err);
}

/* It runs before the registration, whose election then raises each epoch past its floor. */
static int import_directory(repl__lone *self, repl_error *err)
{
    repl_node *node = node_of(self);
    const repl_meta_image *logged = repl_meta_loader_image(self->member.loader);
    int rc = set_remnants_aside(self, logged, err);
    if (rc)
        return rc;
    bool is_new = !repl_meta_image_feature(logged, "metadata.version");
    repl__inventory inventory = {.node = node,
                                 .known = is_new && self->inherited ? self->inherited : logged,
                                 .kafkas = self->kafkas,
                                 .follows_another = node->node_file.stage != REPL__STAGE_OWN_LOG ||
                                                    (is_new && repl__node_has_partitions(node)),
                                 .is_complete = node->node_file.stage != REPL__STAGE_IMPORTING};
    pending_import *pending = new_import(self);
    if (!pending)
        return repl__fail_memory(err);
    pending->is_inventory = true;
    rc = repl__inventory_take(&inventory, &pending->arena, &pending->import, err);
    /* An operator may have set a default retention of their own, and then deleted it. */
    pending->import.defaults = self->defaults.defaults;
    if (!rc)
        submit(pending);
    repl_meta_image_release(self->kafkas);
    self->kafkas = NULL;
    return rc;
}

static int log_changed(repl__member *member, repl_error *err)
{
    repl__lone *self = lone_of(&member->base);
    repl_node *node = node_of(self);
    const repl__led_log *log = node->controller.log;
    if (log->fault.code == REPL_ECORRUPT && !node->broker.lifecycle)
        return repl__fail(err, REPL_ECORRUPT,
                          "%s. Put the metadata log back, or move its folder away: the partitions "
                          "are then adopted without their topics' settings",
                          log->fault.message);
    if (log->fault.code == REPL_ENOSPC && node->node_file.stage != REPL__STAGE_OWN_LOG)
        return repl__fail(err, REPL_ENOSPC,
                          "%s. The directory has no metadata log yet, and retention cannot run "
                          "without one: free 300 KiB, and start again",
                          log->fault.message);
    if (!log->leads || node->broker.lifecycle)
        return 0;
    int rc = import_directory(self, err);
    return rc ? rc : repl__member_register(member, NULL, err);
}

static int state_changed(repl__member *member, repl__broker_state state, repl_error *err)
{
    repl__lone *self = lone_of(&member->base);
    self->is_active |= state == REPL__BROKER_ACTIVE;
    int rc = repl__member_halt_at_end(member, state, err);
    return rc ? rc : advance(self, err);
}

/* A repair must know that this is not the only copy. */
static int image_applied(repl__member *member, repl_error *err)
{
    repl__lone *self = lone_of(&member->base);
    if (repl_meta_image_count(node_of(self)->broker.image, REPL_META_REGISTER_BROKER) > 1)
        self->node_file.flags |= REPL__NODE_HAS_FOLLOWERS;
    return advance(self, err);
}

void repl__lone_init(repl__lone *self, repl__node_file_kind kind, const char *dir,
                     const repl_identity *identity)
{
    static const repl__member_hooks hooks = {
        .image_applied = image_applied, .state_changed = state_changed, .log_changed = log_changed};
    repl_node *node = node_of(self);
    node->broker.is_standalone = true;
    repl__member_init(&self->member, &hooks);
    repl__list_init(&self->imports);
    self->node_file = node->node_file;
    self->node_file.kind = kind;
    self->is_foreign = identity->flags != REPL_IDENTITY_FORMATTED;
    self->node_file.flags &= REPL__NODE_HAS_FOLLOWERS;
    /* A mirror's folders may be moved into a directory that has Kafka's metadata log. */
    self->node_file.flags |= kind == REPL__NODE_FILE_MIRROR
                                 ? REPL__NODE_HAS_PRIVATE_LOG
                                 : repl__own_log_flags(node, dir, identity);
}

static int open_controller(repl__mode *base, repl_error *err)
{
    repl__lone *self = lone_of(base);
    repl_node *node = base->node;
    char folder[REPL__PATH_BYTES];
    self->retention = (repl__creatable_config){repl__span_of("log.retention.ms"),
                                               repl__span_of(REPL__UNASKED_RETENTION)};
    self->defaults = (repl__import){.defaults = {&self->retention, 1}};
    repl__own_controller_options options = {.voter.folder = folder,
                                            .policy.leads_alone = true,
                                            .bootstrap = self->inherited,
                                            .import = self->inherited ? NULL : &self->defaults,
                                            .changed = repl__member_controller_changed};
    int rc = repl__own_log_folder(folder, repl__store_path(node->broker.store),
                                  self->node_file.flags, err);
    if (!rc)
        rc = repl__member_new_loader(&self->member, 0, err);
    if (!rc)
        rc = repl__own_controller_open(node, self->member.loader, &options, err);
    if (!rc && self->node_file.kind == REPL__NODE_FILE_STANDALONE)
        repl__controller_server_share(node->controller.server, &node->listener);
    return rc;
}

int repl__lone_node_file_saved(repl__mode *base, repl_error *err)
{
    repl__lone *self = lone_of(base);
    if (self->has_joined)
        return advance(self, err);
    self->has_joined = true;
    return repl__node_join(base->node, NULL, open_controller, err);
}

/* As much of it as can be read, since a damaged log is one reason to take a directory over. */
static int read_kafkas_log(repl__lone *self, const char *dir, int64_t *end_offset, repl_error *err)
{
    repl_engine *engine = node_of(self)->engine;
    const repl_meta_loader_options options = {.size = sizeof options,
                                              .flags = REPL_META_LOADER_SKIP_BAD_SNAPSHOTS};
    char folder[REPL__PATH_BYTES];
    repl_meta_loader *loader = NULL;
    int rc = repl__own_log_folder(folder, dir, 0, err);
    if (rc || (rc = repl_meta_loader_new(engine, &options, &loader, err)))
        return rc;
    rc = repl__meta_loader_read_now(loader, folder, err);
    if (rc && rc != REPL_ENOTFOUND && rc != REPL_ENOMEM)
        repl__say(engine, REPL_LEVEL_WARNING, "%s; topics may lack settings that Kafka gave them",
                  err->message);
    self->kafkas = repl_meta_image_retain(repl_meta_loader_image(loader));
    *end_offset = repl__loader_provenance(loader).offset + 1;
    repl_meta_loader_free(loader);
    return rc == REPL_ENOMEM ? rc : 0;
}

/* A private log is out of date once a cluster has run on the directory, unless that was a cluster
 * on a store, which kept its copy in that very log. */
static int take_over_settings(repl__lone *self, const char *dir, bool *is_stale, repl_error *err)
{
    const repl__node_file *before = &node_of(self)->node_file;
    int64_t end_offset = 0;
    int rc = read_kafkas_log(self, dir, &end_offset, err);
    bool has_other_log =
        before->kind == REPL__NODE_FILE_CLUSTER && before->stage != REPL__STAGE_IN_CLUSTER;
    *is_stale |= has_other_log || end_offset > before->kafka_offset;
    self->node_file.kafka_offset = REPL__MAX(end_offset, before->kafka_offset);
    return rc;
}

/* Any log of its own is from before it followed. Without the image, the partitions are adopted. */
static int inherit(repl__lone *self, const char *dir, bool *is_stale, repl_error *err)
{
    repl_engine *engine = node_of(self)->engine;
    repl__leader_image saved;
    int rc = repl__leader_image_read(engine, dir, &saved, err);
    self->inherited = saved.image;
    *is_stale = saved.image != NULL;
    if (rc == REPL_ECORRUPT)
        repl__say(engine, REPL_LEVEL_WARNING, "%s", err->message);
    return rc == REPL_ECORRUPT ? 0 : rc;
}

/* repl.node goes first: a formatted directory without it could never be a mirror's. */
int repl__lone_start(repl__mode *base, repl_error *err)
{
    repl__lone *self = lone_of(base);
    repl_node *node = base->node;
    repl__node_file *file = &self->node_file;
    const char *dir = repl__store_path(node->broker.store);
    bool is_promoted = file->stage == REPL__STAGE_FOLLOWING;
    /* A private log that came with another directory's folders is not this node's. */
    bool is_stale = !file->stage && file->flags & REPL__NODE_HAS_PRIVATE_LOG && self->is_foreign;
    int rc = 0;
    if (file->kind == REPL__NODE_FILE_STANDALONE && file->flags & REPL__NODE_HAS_PRIVATE_LOG)
        rc = take_over_settings(self, dir, &is_stale, err);
    if (!rc && is_promoted)
        rc = inherit(self, dir, &is_stale, err);
    char folder[REPL__PATH_BYTES];
    if (!rc && is_stale && !(rc = repl__own_log_folder(folder, dir, file->flags, err)))
        rc = repl__fs_remove_tree(&node->engine->env, folder, err);
    if (rc)
        return rc;
    /* An interrupted promotion starts over, so a follower's repl.node stays until it is done. */
    if (is_promoted)
        return repl__lone_node_file_saved(base, err);
    /* A mirror that is taken over keeps its log, which lacks the source's epochs and producer ids.
     */
    if (is_stale || !file->stage || file->kind != node->node_file.kind)
        file->stage = repl__node_has_partitions(node) ? REPL__STAGE_IMPORTING : REPL__STAGE_OWN_LOG;
    rc = save_node_file(self, err);
    if (rc)
        return rc == REPL_EAGAIN ? 0 : rc;
    return repl__lone_node_file_saved(base, err);
}

void repl__lone_release(repl__mode *base)
{
    repl__lone *self = lone_of(base);
    while (self->member.hooks && repl__lone_is_importing(self))
        free_import(REPL__OWNER(self->imports.next, pending_import, link));
    repl__member_leave(base);
    repl_meta_image_release(self->inherited);
    repl_meta_image_release(self->kafkas);
}
