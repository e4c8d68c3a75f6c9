/* A node's life: open, recover, run, stop. */
#include "node/node.h"

#include "broker/log_dirs.h"
#include "broker/partition.h"

#include "coordinator/group/machine.h"
#include "coordinator/txn/machine.h"
#include "node/data_dirs.h"
#include "node/listeners.h"
#include "store/store.h"
#include "tier/replicated.h"

#define DEFAULT_HOST "127.0.0.1"
#define DEFAULT_PORT 9092
#define DEFAULT_LISTENER "PLAINTEXT"

static const repl__mode_ops *const modes[] = {
    [REPL_NODE_STANDALONE] = &repl__standalone_mode, [REPL_NODE_FOLLOW] = &repl__follow_mode,
    [REPL_NODE_MIRROR] = &repl__mirror_mode,         [REPL_NODE_HOSTED] = &repl__hosted_mode,
    [REPL_NODE_BROKER] = &repl__kraft_mode,          [REPL_NODE_CLUSTER] = &repl__cluster_mode,
};

typedef struct repl__node_file_job {
    repl_job job;
    repl_node *node;
    repl__node_file node_file;
    const char *main_path;
    const char *other_paths[]; /* It ends with NULL. */
} repl__node_file_job;

static void set_state(repl_node *node, uint32_t state)
{
    if (node->state == state)
        return;
    node->state = state;
    if (!node->closed)
        repl__event_raise(node->engine, &node->state_event, REPL_EVENT_NODE_STATE, node);
}

void repl__node_ready(repl_node *node)
{
    node->ready = true;
    repl__task_post(node->engine, &node->advance);
}

void repl__node_halt(repl_node *node, const repl_error *cause)
{
    if (node->state == REPL_NODE_STOPPED)
        return;
    if (cause && !node->fault.code)
        repl__error_copy(&node->fault, cause);
    node->halted = true;
    set_state(node, REPL_NODE_STOPPING);
    repl__task_post(node->engine, &node->advance);
}

void repl__node_warn(repl_node *node, const char *message)
{
    uint64_t hash = repl__hash_bytes(node->engine->hash_seed, message, strlen(message));
    if (hash != node->warned_hash)
        repl__say(node->engine, REPL_LEVEL_WARNING, "%s", message);
    node->warned_hash = hash;
}

int repl__node_join(repl_node *node, const char *cluster_id, repl__mode_step then, repl_error *err)
{
    repl_identity identity = {.size = sizeof identity};
    int rc = repl__data_dirs_format(node, cluster_id, err);
    node->after_join = rc == REPL_EAGAIN ? then : NULL;
    if (node->after_join)
        return 0;
    if (!rc)
        rc = repl__store_identity(node->broker.store, &identity, err);
    if (!rc && node->broker.tier)
        rc = repl__tier_set_owner(node->broker.tier, identity.cluster_id, err);
    if (!rc && node->broker.tier)
        rc = repl__tier_resume_purges(node->broker.tier, repl__store_path(node->broker.store), err);
    if (rc)
        return rc;
    memcpy(node->broker.cluster_id, identity.cluster_id, sizeof node->broker.cluster_id);
    return then(node->mode, err);
}

int repl__node_choose_id(repl_node *node, const repl_identity *identity, int32_t fresh_id,
                         repl_error *err)
{
    bool is_set = repl__setting_was_set(node->engine, REPL__NODE_ID);
    node->broker.id = (int32_t)repl__setting(node->engine, REPL__NODE_ID);
    if (is_set && identity->node_id >= 0 && identity->node_id != node->broker.id)
        return repl__fail(err, REPL_EINVAL, "node.id is %d, but meta.properties says %d",
                          node->broker.id, identity->node_id);
    if (!is_set)
        node->broker.id = identity->node_id >= 0 ? identity->node_id : fresh_id;
    return 0;
}

static int write_node_file(repl_job *job)
{
    repl__node_file_job *self = REPL__OWNER(job, repl__node_file_job, job);
    /* These copies only keep a directory from being led alone. If a disk fails, its store says so.
     */
    for (const char **path = self->other_paths; *path; path++)
        (void)repl__node_file_write(job->env, *path, &self->node_file, NULL);
    return repl__node_file_write(job->env, self->main_path, &self->node_file, &job->error);
}

static void finish_node_file(repl_job *job, int code)
{
    repl__node_file_job *self = REPL__OWNER(job, repl__node_file_job, job);
    repl_node *node = self->node;
    node->node_file_job = NULL;
    /* A node that runs goes on serving, and its mode tries again. */
    bool can_wait = code == REPL_ENOSPC && node->ready;
    if (can_wait && !node->node_file_lacks_room)
        repl__say(node->engine, REPL_LEVEL_WARNING, "%s; it is written when there is room",
                  job->error.message);
    node->node_file_lacks_room = can_wait;
    if (!code)
        node->node_file = self->node_file;
    if (!code && !node->halted && node->mode->ops->node_file_saved)
        code = node->mode->ops->node_file_saved(node->mode, &job->error);
    if (code == REPL_ECANCELED)
        repl__error_set(&job->error, code, "the write of repl.node was canceled");
    if (code && !can_wait)
        repl__node_halt(node, &job->error);
    repl__task_post(node->engine, &node->advance);
    repl__free(node->mem, self);
}

int repl__node_file_save(repl_node *node, const repl__node_file *node_file, repl_error *err)
{
    const repl__broker *broker = &node->broker;
    repl__node_file_job *self =
        repl__calloc(node->mem, 1, sizeof *self + broker->dir_count * sizeof(char *));
    if (!self)
        return repl__fail_memory(err);
    self->node = node;
    self->node_file = *node_file;
    self->main_path = repl__store_path(broker->store);
    for (size_t i = 0, count = 0; i < broker->dir_count; i++)
        if (repl__log_dir_is_online(&broker->dirs[i]) && broker->dirs[i].store != broker->store)
            self->other_paths[count++] = broker->dirs[i].path;
    node->node_file_job = self;
    repl__job_submit(node->engine, &self->job, write_node_file, finish_node_file);
    return 0;
}

static void on_store_ready(repl__task *task)
{
    repl_node *node = REPL__OWNER(task, repl_node, store_ready);
    repl_error err = REPL__ERROR_INIT;
    if (node->started && !node->halted && repl__data_dirs_review(node, &err))
        repl__node_halt(node, &err);
    if (node->after_join && !node->halted && repl__node_join(node, NULL, node->after_join, &err))
        repl__node_halt(node, &err);
    repl__broker_store_changed(&node->broker);
    repl__task_post(node->engine, &node->advance);
}

static void on_mode_closed(repl__task *task)
{
    repl_node *node = REPL__OWNER(task, repl_node, mode_closed);
    node->mode_has_files = false;
    repl__task_post(node->engine, &node->advance);
}

/* Frees all that stands on the store. It may be repeated. */
static void dismantle(repl_node *node)
{
    repl__commits_close(node);
    repl__server_close(&node->server);
    if (node->mode && node->mode->ops->release)
        node->mode->ops->release(node->mode);
    repl__coordinator_close(node->transactions);
    repl__coordinator_close(node->groups);
    node->transactions = node->groups = NULL;
    repl__broker_close(&node->broker);
    repl__free(node->mem, node->mode);
    node->mode = NULL;
}

static void destroy(repl_node *node)
{
    dismantle(node);
    repl__task_cancel(&node->advance);
    repl__task_cancel(&node->store_ready);
    repl__event_cancel(&node->state_event);
    repl__free(node->mem, node->twins);
    repl__data_dirs_free(node);
    repl__handle_free(node->engine, node);
}

/* An orderly stop leaves nothing committed out of the tier. No client adds to it meanwhile. */
static bool waits_for_tier(repl_node *node)
{
    if (!node->broker.tier || !node->mode)
        return false;
    repl_error err = REPL__ERROR_INIT;
    repl__server_close(&node->server);
    bool flushes = node->flushes_tier && !node->fault.code;
    int rc = repl__tier_flush(node->broker.tier, flushes ? &node->advance : NULL, &err);
    if (rc && rc != REPL_EAGAIN) {
        repl__error_prefix(&err, "the newest records are not in the tier");
        repl__error_copy(&node->fault, &err);
    }
    return rc == REPL_EAGAIN;
}

static void advance_stop(repl_node *node)
{
    if (waits_for_tier(node))
        return;
    dismantle(node);
    /* The directory stays locked for as long as a job may write to it. */
    if (node->node_file_job || node->mode_has_files)
        return;
    repl__metadata_dir_close(&node->metadata_dir, node->engine);
    if (!repl__data_dirs_stop(node))
        return;
    set_state(node, REPL_NODE_STOPPED);
    if (node->closed)
        destroy(node);
}

static int advance_start(repl_node *node, repl_error *err)
{
    if (!node->started) {
        int rc = repl__data_dirs_review(node, err);
        if (rc)
            return rc == REPL_EAGAIN ? 0 : rc;
        node->started = true;
        rc = node->mode->ops->start(node->mode, err);
        if (rc)
            return rc;
    }
    if (node->ready && !node->halted && repl__list_empty(&node->broker.unsettled))
        set_state(node, REPL_NODE_RUNNING);
    return 0;
}

static void advance(repl__task *task)
{
    repl_node *node = REPL__OWNER(task, repl_node, advance);
    repl_error err = REPL__ERROR_INIT;
    if (node->halted)
        advance_stop(node);
    else if (node->state == REPL_NODE_STARTING && advance_start(node, &err))
        repl__node_halt(node, &err);
}

static repl_node *node_new(repl_engine *engine, const repl_node_options *options)
{
    repl_node *node = repl__handle_new(engine, sizeof *node);
    if (!node)
        return NULL;
    node->engine = engine;
    node->mem = &engine->env.mem;

    node->state = REPL_NODE_STARTING;
    node->fault = REPL__ERROR_INIT;
    node->advance.run = advance;
    node->store_ready.run = on_store_ready;
    node->mode_closed.run = on_mode_closed;
    repl__server_init(&node->server, engine);
    repl__host_authorizer_install(&node->authorizer, &node->server, options->authorize,
                                  options->user);
    repl__broker_init(&node->broker, engine, &node->listener, &modes[options->mode]->hooks);
    repl__commits_init(node);
    node->broker.tier = options->tier;
    node->broker.settled = &node->advance;
    return node;
}

static int create_mode(repl_node *node, const char *dir, const repl_node_options *options,
                       repl_error *err)
{
    repl_identity identity = {.size = sizeof identity};
    int rc = repl_identity_read(node->engine, dir, &identity, err);
    if (!rc)
        rc = repl__node_file_read(&node->engine->env, dir, &node->node_file, err);
    if (rc)
        return rc;
    memcpy(node->broker.cluster_id, identity.cluster_id, sizeof node->broker.cluster_id);
    const repl__mode_ops *ops = modes[options->mode];
    node->mode = repl__calloc(node->mem, 1, ops->state_bytes);
    if (!node->mode)
        return repl__fail_memory(err);
    node->mode->ops = ops;
    node->mode->node = node;
    rc = ops->create(node->mode, dir, options, &identity, err);
    if (rc && rc != REPL_ENOMEM)
        repl__error_prefix(err, "%s", dir);
    return rc;
}

/* Coordinators need a controller, for their topics. A mirror takes no writes, and so no
 * transactions. */
static int open_coordinators(repl_node *node, repl_error *err)
{
    if (node->mode->ops == &repl__hosted_mode)
        return 0;
    int rc = repl__coordinator_open(&node->broker, &repl__group_machine, &node->groups, err);
    if (!rc && node->broker.hooks->next_producer_id)
        rc = repl__coordinator_open(&node->broker, &repl__txn_machine, &node->transactions, err);
    return rc;
}

static int make_listeners(repl_node *node, repl_node_options *options, repl_error *err)
{
    if (options->flags & REPL_NODE_LISTENERS)
        return repl__node_read_listeners(node, options, err);
    const char *host = options->host ? options->host : DEFAULT_HOST;
    int32_t port = options->port ? options->port : DEFAULT_PORT;
    if (!repl__address_set(&node->broker.address, repl__span_of(host), port))
        return repl__fail(err, REPL_EINVAL, "\"%s\" port %d is not an address", host, port);
    return repl__listener_init(&node->listener, &node->server, DEFAULT_LISTENER, err);
}

static int assemble(repl_node *node, const char *dir, repl_node_options *options, repl_error *err)
{
    const char *main_path = NULL;
    int rc = make_listeners(node, options, err);
    if (!rc)
        rc = repl__data_dirs_plan(node, dir, options, &main_path, err);
    if (!rc)
        rc = create_mode(node, main_path, options, err);
    node->listener.is_inter_broker = true;
    if (!rc)
        rc = repl__broker_open(&node->broker, err);
    if (!rc)
        rc = open_coordinators(node, err);
    if (!rc)
        rc = repl__data_dirs_open(node, main_path, options, err);
    if (rc)
        return rc;

    if (node->mode->ops->commits_durably)
        repl__replicas_commit_durably(node->broker.replicas);
    repl__task_post(node->engine, &node->advance);
    return 0;
}

static int open_node(repl_engine *engine, const char *dir, const repl_node_options *given,
                     repl_node **out, repl_error *err)
{
    repl_node_options options;
    int rc = repl__struct_in(&options, sizeof options, given, offsetof(repl_node_options, cluster),
                             "repl_node_options", err);
    if (rc)
        return rc;
    if (!dir || !out)
        return repl__fail(err, REPL_EINVAL, "a node needs a directory and a place for its handle");
    if (options.mode >= REPL__COUNT(modes) ||
        options.flags & ~(uint32_t)(REPL_NODE_TAKE_OVER | REPL_NODE_LISTENERS))
        return repl__fail(err, REPL_EINVAL, "unknown mode or flags in repl_node_options");
    if ((rc = repl__check_throttled_replicas(engine, REPL__LEADER_THROTTLED_REPLICAS, err)) ||
        (rc = repl__check_throttled_replicas(engine, REPL__FOLLOWER_THROTTLED_REPLICAS, err)))
        return rc;
    repl_node *node = node_new(engine, &options);
    if (!node)
        return repl__fail_memory(err);
    rc = assemble(node, dir, &options, err);
    if (!rc)
        repl__settle(engine);
    if (!rc && node->state == REPL_NODE_STOPPED)
        rc = repl__error_copy(err, &node->fault);
    if (rc)
        destroy(node);
    else
        *out = node;
    return rc;
}

int repl_node_open(repl_engine *engine, const char *dir, const repl_node_options *options,
                   repl_node **out, repl_error *err)
{
    if (out)
        *out = NULL;
    int rc = repl__enter(engine, err);
    return rc ? rc : repl__leave(engine, open_node(engine, dir, options, out, err));
}

int repl_node_status(const repl_node *node, uint32_t *state, repl_error *err)
{
    *state = node->state;
    return node->fault.code ? repl__error_copy(err, &node->fault) : 0;
}

int repl_node_stop(repl_node *node, repl_error *err)
{
    int rc = repl__enter(node->engine, err);
    if (rc)
        return rc;
    if (node->state == REPL_NODE_STOPPING)
        return repl__leave(node->engine, 0);
    node->flushes_tier = node->state == REPL_NODE_RUNNING;
    if (node->state == REPL_NODE_RUNNING && node->mode->ops->stop) {
        set_state(node, REPL_NODE_STOPPING);
        node->mode->ops->stop(node->mode);
    } else {
        repl__node_halt(node, NULL);
    }
    return repl__leave(node->engine, 0);
}

int repl_node_close(repl_node *node, repl_error *err)
{
    if (!node)
        return 0;
    repl_engine *engine = node->engine;
    int rc = repl__enter(engine, err);
    if (rc)
        return rc;
    node->flushes_tier = false;
    repl__node_halt(node, NULL);
    repl__settle(engine);
    if (node->fault.code)
        rc = repl__error_copy(err, &node->fault);
    node->closed = true;
    repl__event_cancel(&node->state_event);
    if (node->state == REPL_NODE_STOPPED)
        destroy(node);
    return repl__leave(engine, rc);
}

repl_store *repl_node_store(const repl_node *node)
{
    return node->halted ? NULL : node->broker.store;
}

static int add_topic(repl_node *node, const char *topic, int32_t partitions, repl_error *err)
{
    if (node->halted || !node->mode->ops->add_topic)
        return repl__fail(err, REPL_EMISUSE,
                          "only a live standalone node, mirror or node of a cluster adds topics");
    int rc = repl__check_topic_name(repl__span_of(topic ? topic : ""), err);
    return rc ? rc : node->mode->ops->add_topic(node->mode, topic, partitions, err);
}

int repl_node_add_topic(repl_node *node, const char *topic, int32_t partitions, repl_error *err)
{
    int rc = repl__enter(node->engine, err);
    return rc ? rc : repl__leave(node->engine, add_topic(node, topic, partitions, err));
}
