/* A broker under a standalone leader, which holds every partition and leads none.
 *
 * The leader may be replaced, or put back from an older copy, whenever the connection breaks. So
 * each connection is a session of its own: the follower reads the leader's metadata log into
 * memory, judges it by the image that it has saved, and only then registers and fetches. */
#include <stdio.h>

#include "base/kafka_errors.h"
#include "broker/api/handlers.h"
#include "broker/partition.h"
#include "broker/producer_ids.h"
#include "net/metadata_client.h"
#include "node/lone.h"
#include "node/succession.h"
#include "protocol/describe_cluster.h"
#include "store/store.h"

#define MOST_RANDOM_ID 4095

typedef enum session_phase {
    SEEKING, /* There is no session. */
    READING,
    REFUSING,
    JOINING, /* It waits for meta.properties and repl.node. */
    FOLLOWING
} session_phase;

typedef struct follower {
    repl__member member;
    repl__metadata_client *finder;
    repl__task advance;
    repl__node_file node_file; /* As it should be. */
    uint8_t log_flags;
    repl__leader_image known; /* The latest that it has accepted. */
    bool is_saved, is_saving, save_has_failed;
    bool was_in_sync, has_followed, has_joined, is_stopping;
    bool may_have_leftovers; /* Logs of topics that the leader does not know. */

    session_phase phase;
    repl_observer *observer;
    int32_t leader_id;
    repl__address leader_address;
    char cluster_id[REPL__CLUSTER_ID_BYTES];
    repl__succession succession;
} follower;

typedef struct save_job {
    repl_job job;
    repl_node *node;
    repl__leader_image saved;
    repl_meta_writer *writer;
    uint8_t log_flags;
    char dir[];
} save_job;

static follower *follower_of(repl__mode *base)
{
    return REPL__OWNER(base, follower, member.base);
}

static repl_node *node_of(const follower *self)
{
    return self->member.base.node;
}

static void wake(follower *self)
{
    repl__task_post(node_of(self)->engine, &self->advance);
}

static void set_flag(follower *self, uint8_t flag, bool is_set)
{
    uint8_t flags = self->node_file.flags;
    self->node_file.flags = (uint8_t)(is_set ? flags | flag : flags & ~flag);
}

/* The image takes the place of any log from when this node led. */
static int run_save(repl_job *job)
{
    const save_job *save = REPL__OWNER(job, save_job, job);
    char folder[REPL__PATH_BYTES];
    int rc = repl__leader_image_write(job->env, save->dir, &save->saved, save->writer, &job->error);
    if (!rc)
        rc = repl__own_log_folder(folder, save->dir, save->log_flags, &job->error);
    return rc ? rc : repl__fs_remove_tree(job->env, folder, &job->error);
}

/* After a failure, as on a full disk, it follows all the same and tries again later. */
static void finish_save(repl_job *job, int code)
{
    save_job *save = REPL__OWNER(job, save_job, job);
    repl_node *node = save->node;
    if (node->halted) {
        repl__task_post(node->engine, &node->mode_closed);
    } else {
        follower *self = follower_of(node->mode);
        node->mode_has_files = self->is_saving = false;
        self->is_saved = !code && save->saved.image == self->known.image;
        self->save_has_failed = code != 0;
        if (code && code != REPL_ECANCELED)
            repl__node_warn(node, job->error.message);
        wake(self);
    }
    repl_meta_writer_free(save->writer);
    repl_meta_image_release(save->saved.image);
    repl__free(node->mem, save);
}

static int save_image(follower *self, repl_error *err)
{
    repl_node *node = node_of(self);
    if (!self->known.image || self->is_saved || self->is_saving || self->save_has_failed)
        return 0;
    const char *dir = repl__store_path(node->broker.store);
    size_t dir_bytes = strlen(dir) + 1;
    save_job *save = repl__calloc(node->mem, 1, sizeof *save + dir_bytes);
    int rc = save ? repl_meta_writer_new(node->engine, self->known.image, NULL, &save->writer, err)
                  : repl__fail_memory(err);
    if (rc || !save) {
        repl__free(node->mem, save);
        return rc;
    }
    save->node = node;
    save->saved = self->known;
    save->log_flags = self->log_flags;
    memcpy(save->dir, dir, dir_bytes);
    (void)repl_meta_image_retain(save->saved.image);
    node->mode_has_files = self->is_saving = true;
    repl__job_submit(node->engine, &save->job, run_save, finish_save);
    return 0;
}

static bool has_node_file(const follower *self)
{
    const repl_node *node = node_of(self);
    return !node->node_file_job && repl__node_file_equal(&node->node_file, &self->node_file);
}

static int save_node_file(follower *self, repl_error *err)
{
    repl_node *node = node_of(self);
    set_flag(self, REPL__NODE_WAS_IN_SYNC, self->was_in_sync && self->is_saved);
    if (node->node_file_job || has_node_file(self))
        return 0;
    return repl__node_file_save(node, &self->node_file, err);
}

/* It goes on serving reads. */
static int stop_fetching(repl__partition *partition, repl_error *err)
{
    repl__assignment assignment = partition->assignment;
    assignment.leader_id = -1;
    return assignment.role == REPL__ROLE_NONE ? 0
                                              : repl__partition_place(partition, &assignment, err);
}

static void close_session(follower *self)
{
    if (self->observer)
        repl__observer_close(self->observer, NULL);
    self->observer = NULL;
    repl__member_leave(&self->member.base);
    self->phase = SEEKING;
}

static int end_session(follower *self, repl_error *err)
{
    repl__broker *broker = &node_of(self)->broker;
    bool was_following = self->phase == FOLLOWING;
    close_session(self);
    broker->metadata_cache.controller_id = -1;
    broker->next_producer_id = broker->producer_id_end;
    return was_following ? repl__broker_each_partition(broker, stop_fetching, err) : 0;
}

/* A node that has never followed stops, since it was probably given the wrong address. */
static int reject_server(follower *self, repl_error *err)
{
    if (!self->has_followed)
        return err->code;
    repl__node_warn(node_of(self), err->message);
    return 0;
}

static int explain_failure(follower *self, repl_error *err)
{
    const repl_error *cause = &self->observer->trouble;
    const repl__address *at = &self->leader_address;
    int16_t least = 0;
    int16_t most = 0;
    bool has_no_log =
        cause->kafka_code == KAFKA_UNKNOWN_TOPIC_ID || cause->code == REPL_EUNSUPPORTED;
    if (has_no_log && repl__client_versions(self->observer->client, repl__describe_cluster_api.key,
                                            &least, &most)) {
        repl__error_set(err, REPL_EINVAL,
                        "cannot follow a server that is no standalone librepl node; mirror it");
        return reject_server(self, err);
    }
    if (has_no_log)
        repl__error_set(err, REPL_EUNSUPPORTED,
                        "cannot follow %s:%d, which serves no metadata log. If it is a leader of "
                        "release 1.0, upgrade the leader first; this node waits for that",
                        at->host, at->port);
    else if (cause->kafka_code == KAFKA_CLUSTER_AUTHORIZATION_FAILED)
        repl__error_set(err, REPL_EREJECTED,
                        "%s:%d does not take this node for a peer; see its repl.peers, or give "
                        "this node ClusterAction",
                        at->host, at->port);
    else
        repl__error_set(err, cause->code, "lost node %d: %s", self->leader_id, cause->message);
    repl__node_warn(node_of(self), err->message);
    return 0;
}

static int lose_leader(follower *self, repl_error *err)
{
    if (self->phase == FOLLOWING)
        self->was_in_sync = repl__was_in_sync_to_the_end(&node_of(self)->broker, self->observer);
    if (self->phase != READING)
        repl__metadata_client_refresh(self->finder);
    int rc = explain_failure(self, err);
    return rc ? rc : end_session(self, err);
}

static int mark_failed(repl__partition *partition, repl_error *err)
{
    (void)err;
    partition->faulty = true;
    return 0;
}

static int refuse(follower *self, repl_error *err)
{
    repl_node *node = node_of(self);
    repl__say(node->engine, REPL_LEVEL_ERROR,
              "not following node %d: it lacks metadata that this node has, as if put back from an "
              "older copy, so it may have lost records. " REPL__LOSS_ADVICE,
              self->leader_id);
    self->phase = REFUSING;
    set_flag(self, REPL__NODE_REFUSES_LEADER, true);
    return repl__broker_each_partition(&node->broker, mark_failed, err);
}

static int joined(repl__mode *base, repl_error *err)
{
    (void)err;
    follower_of(base)->has_joined = true;
    wake(follower_of(base));
    return 0;
}

static int accept_leader(follower *self, repl_error *err)
{
    repl_node *node = node_of(self);
    repl__node_file *file = &self->node_file;
    bool has_led = file->stage != REPL__STAGE_FOLLOWING;
    bool is_new = self->known.image
                      ? self->known.leader_id != self->leader_id
                      : has_led && repl__node_file_old_leader(file) != self->leader_id;
    self->phase = JOINING;
    self->was_in_sync = false;
    file->kind = REPL__NODE_FILE_STANDALONE;
    file->stage = REPL__STAGE_FOLLOWING;
    file->flags = (uint8_t)((file->flags & REPL__NODE_HAS_NEW_LEADER) | self->log_flags |
                            (is_new ? REPL__NODE_HAS_NEW_LEADER : 0));
    /* A crash during its promotion may have left one. */
    int rc = has_led ? repl__leader_image_remove(&node->engine->env,
                                                 repl__store_path(node->broker.store), err)
                     : 0;
    if (rc || self->has_joined || node->after_join)
        return rc;
    return repl__node_join(node, self->cluster_id, joined, err);
}

static int judge(follower *self, repl_error *err)
{
    repl_node *node = node_of(self);
    self->succession = repl__judge_leader(&self->known, node->broker.id, self->observer,
                                          self->node_file.flags & REPL__NODE_REFUSES_LEADER);
    bool refuses = self->succession == REPL__LEADER_IS_BEHIND &&
                   !repl__setting(node->engine, REPL__FOLLOW_ACCEPT_LOSS);
    return refuses ? refuse(self, err) : accept_leader(self, err);
}

/* The new image may come from another history, so no partition keeps its role or its epochs. */
static int begin_following(follower *self, repl_error *err)
{
    repl_node *node = node_of(self);
    repl__say(node->engine, REPL_LEVEL_INFO, "following node %d at %s:%d", self->leader_id,
              self->leader_address.host, self->leader_address.port);
    node->warned_hash = 0;
    self->phase = FOLLOWING;
    self->has_followed = self->may_have_leftovers = true;
    repl__broker_retire_topics(&node->broker);
    repl__replicas_accept_loss(node->broker.replicas,
                               self->node_file.flags & REPL__NODE_HAS_NEW_LEADER);
    int rc = repl__settle_leftovers(
        &node->broker, self->succession == REPL__LEADER_CONTINUES ? self->known.image : NULL,
        repl_meta_loader_image(self->member.loader), err);
    if (!rc)
        rc = repl__member_register(&self->member, self->observer, err);
    return rc ? rc : repl__member_apply_images(&self->member, err);
}

static bool has_read_log(const follower *self)
{
    repl_meta_loader_state state = {.size = sizeof state};
    (void)repl_meta_loader_status(self->member.loader, &state, NULL);
    return state.flags & REPL_META_CAUGHT_UP;
}

static int step(follower *self, repl_error *err)
{
    repl_node *node = node_of(self);
    bool was_writing = node->node_file_job != NULL;
    int rc = self->observer && self->observer->stopped ? lose_leader(self, err) : 0;
    if (!rc && self->is_stopping && !node->broker.lifecycle)
        rc = end_session(self, err);
    if (!rc && self->phase == READING && has_read_log(self))
        rc = judge(self, err);
    if (!rc && self->phase == JOINING && self->has_joined && has_node_file(self))
        rc = begin_following(self, err);
    if (rc || (rc = save_image(self, err)) || (rc = save_node_file(self, err)))
        return rc;
    /* The node's stop waits for a write of repl.node, but would not start the next. */
    if (self->is_stopping && self->phase == SEEKING && !self->is_saving && !was_writing)
        repl__node_halt(node, NULL);
    return 0;
}

static void advance(repl__task *task)
{
    follower *self = REPL__OWNER(task, follower, advance);
    repl_node *node = node_of(self);
    repl_error err = REPL__ERROR_INIT;
    if (!node->halted && step(self, &err))
        repl__node_halt(node, &err);
}

static int on_read(void *user, const repl_meta_delta *delta, const repl_meta_image *image,
                   const repl_meta_manifest *manifest)
{
    (void)delta;
    (void)image;
    (void)manifest;
    wake(user);
    return 0;
}

static int open_session(follower *self, repl_error *err)
{
    repl_node *node = node_of(self);
    const repl__address *at = &self->leader_address;
    repl_meta_publisher publisher = {
        .size = sizeof publisher, .name = "follower", .user = self, .publish = on_read};
    char server[sizeof at->host + 16];
    (void)snprintf(server, sizeof server, strchr(at->host, ':') ? "[%s]:%d" : "%s:%d", at->host,
                   at->port);
    self->phase = READING;
    int rc = repl__member_new_loader(&self->member, 0, err);
    if (!rc)
        rc = repl__meta_loader_add(self->member.loader, &publisher, err);
    if (!rc)
        rc = repl__observer_new(node->engine, self->member.loader, server, self->cluster_id,
                                &self->advance, &self->observer, err);
    if (rc)
        return rc;
    repl__client_set_role(self->observer->client, REPL__DIAL_AS_PEER);
    return repl__observer_follow_once(self->observer, node->broker.id, self->known.image, err);
}

static int check_server(const follower *self, const repl__metadata_response *answer,
                        repl_error *err)
{
    const repl__broker *broker = &node_of(self)->broker;
    repl__span cluster_id = answer->cluster_id;
    if (!cluster_id.length || cluster_id.length >= sizeof broker->cluster_id)
        return repl__fail(err, REPL_EINVAL,
                          "cannot follow a server that is no standalone librepl node; mirror it");
    const char *own = broker->cluster_id;
    if (own[0] && !repl__span_is(cluster_id, own))
        return repl__fail(err, REPL_EEXIST,
                          "cannot follow cluster %.*s: the directory belongs to cluster %s",
                          (int)cluster_id.length, cluster_id.data, own);
    if (answer->controller_id == broker->id)
        return repl__fail(err, REPL_EINVAL, "cannot follow a leader that also has node.id %d",
                          broker->id);
    return 0;
}

/* A follower names its leader as the controller, for as long as it is in touch with it. */
static int use_answer(follower *self, const repl__metadata_response *answer, repl_error *err)
{
    const repl__address *address =
        repl__metadata_client_broker(self->finder, answer->controller_id);
    if (!address) {
        repl__metadata_client_move_on(self->finder);
        return 0;
    }
    if (check_server(self, answer, err))
        return reject_server(self, err);
    self->leader_id = answer->controller_id;
    self->leader_address = *address;
    (void)snprintf(self->cluster_id, sizeof self->cluster_id, "%.*s",
                   (int)answer->cluster_id.length, answer->cluster_id.data);
    return open_session(self, err);
}

static void retry_writes(follower *self)
{
    self->save_has_failed = false;
    if (node_of(self)->ready)
        wake(self);
}

static void on_found(void *owner, const repl__metadata_response *answer)
{
    follower *self = owner;
    repl_node *node = node_of(self);
    repl_error err = REPL__ERROR_INIT;
    retry_writes(self);
    if (node->ready && !node->halted && !node->after_join && !self->is_stopping &&
        self->phase == SEEKING && use_answer(self, answer, &err))
        repl__node_halt(node, &err);
}

/* With several servers the causes alternate, and one report of an outage is enough. */
static void on_failed(void *owner, const repl_error *cause)
{
    follower *self = owner;
    retry_writes(self);
    if (!node_of(self)->warned_hash)
        repl__node_warn(node_of(self), cause->message);
}

static int check_image(repl__member *member, const repl_meta_image *image, repl_error *err)
{
    follower *self = follower_of(&member->base);
    if (!self->may_have_leftovers)
        return 0;
    return repl__make_way_for_topics(&node_of(self)->broker, image, &self->may_have_leftovers, err);
}

static int image_applied(repl__member *member, repl_error *err)
{
    (void)err;
    follower *self = follower_of(&member->base);
    repl__broker *broker = &node_of(self)->broker;
    repl_meta_image_release(self->known.image);
    self->known = (repl__leader_image){self->leader_id, repl_meta_image_retain(broker->image)};
    self->is_saved = false;
    broker->metadata_cache.controller_id = self->leader_id;
    /* The leader's answers to admin requests wait for this. */
    repl__lifecycle_send_heartbeat(broker->lifecycle);
    if (self->node_file.flags & REPL__NODE_HAS_NEW_LEADER && repl__is_in_every_isr(broker)) {
        set_flag(self, REPL__NODE_HAS_NEW_LEADER, false);
        repl__replicas_accept_loss(broker->replicas, false);
    }
    return 0;
}

static int state_changed(repl__member *member, repl__broker_state state, repl_error *err)
{
    follower *self = follower_of(&member->base);
    repl__broker *broker = &node_of(self)->broker;
    wake(self);
    if (repl__lifecycle_fault(broker->lifecycle, err))
        repl__node_warn(node_of(self), err->message);
    if (state == REPL__BROKER_FAILED || state == REPL__BROKER_STOPPED)
        return end_session(self, err);
    repl__broker_wake_producers(broker);
    return 0;
}

static int create(repl__mode *base, const char *dir, const repl_node_options *options,
                  const repl_identity *identity, repl_error *err)
{
    static const repl__member_hooks hooks = {
        .check_image = check_image, .image_applied = image_applied, .state_changed = state_changed};
    static const repl__metadata_client_hooks finding = {.found = on_found, .failed = on_failed};
    follower *self = follower_of(base);
    repl_node *node = base->node;
    node->broker.is_standalone = true;
    repl__member_init(&self->member, &hooks);
    self->advance.run = advance;
    self->node_file = node->node_file;
    self->log_flags = repl__own_log_flags(node, dir, identity);
    repl__broker_add_cluster_handlers(&node->broker, &node->listener);
    if (!options->source)
        return repl__fail(err, REPL_EINVAL, "following needs a source");
    /* Never 0, which a standalone node takes. */
    int32_t fresh_id = 1 + (int32_t)(repl__random(node->engine) % MOST_RANDOM_ID);
    int rc = repl__node_choose_id(node, identity, fresh_id, err);
    if (!rc && identity->node_id < 0 && !repl__setting_was_set(node->engine, REPL__NODE_ID))
        repl__say(node->engine, REPL_LEVEL_INFO, "node.id is not set, so this node takes %d",
                  fresh_id);
    if (!rc)
        rc = repl__metadata_client_new(node->engine, options->source, false,
                                       repl__setting(node->engine, REPL__DISCOVERY_INTERVAL_MS),
                                       &finding, self, &self->finder, err);
    if (!rc)
        repl__metadata_client_set_role(self->finder, REPL__DIAL_AS_PEER);
    return rc;
}

/* Until it has a leader it lists what it holds, under an empty image. */
static int start(repl__mode *base, repl_error *err)
{
    follower *self = follower_of(base);
    repl_node *node = base->node;
    int rc = node->node_file.stage == REPL__STAGE_FOLLOWING
                 ? repl__leader_image_read(node->engine, repl__store_path(node->broker.store),
                                           &self->known, err)
                 : 0;
    if (rc == REPL_ECORRUPT)
        repl__say(node->engine, REPL_LEVEL_WARNING, "%s; the leader's takes its place",
                  err->message);
    else if (rc)
        return rc;
    self->is_saved = self->known.image != NULL;
    self->was_in_sync = node->node_file.flags & REPL__NODE_WAS_IN_SYNC;
    repl__metadata_client_refresh(self->finder);
    repl__node_ready(node);
    rc = repl_meta_image_new(node->engine, &node->broker.image, err);
    return rc ? rc : repl__broker_enter_logs(&node->broker, err);
}

static int node_file_saved(repl__mode *base, repl_error *err)
{
    (void)err;
    wake(follower_of(base));
    return 0;
}

/* It takes leave, so that writes do not wait for it. That also shows if the leader has just gone.
 */
static void stop(repl__mode *base)
{
    follower_of(base)->is_stopping = true;
    if (base->node->broker.lifecycle)
        repl__lifecycle_shut_down(base->node->broker.lifecycle);
    wake(follower_of(base));
}

static void release(repl__mode *base)
{
    follower *self = follower_of(base);
    close_session(self);
    repl__task_cancel(&self->advance);
    repl__metadata_client_free(self->finder);
    repl_meta_image_release(self->known.image);
}

const repl__mode_ops repl__follow_mode = {
    .state_bytes = sizeof(follower),
    .create = create,
    .start = start,
    .node_file_saved = node_file_saved,
    .stop = stop,
    .release = release,
    .commits_durably = true,
    .hooks.next_producer_id = repl__next_cluster_producer_id,
};
