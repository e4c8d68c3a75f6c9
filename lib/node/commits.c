/* A commit first waits as a Produce does. Where that would tell a client to try again, although the
 * batch is stored, the commit is in doubt, and watches the log for the batch's fate. */
#include "node/commits.h"

#include "broker/append.h"
#include "broker/fate.h"
#include "broker/log_dirs.h"
#include "log/epochs.h"
#include "node/node.h"
#include "record/batch.h"

struct repl_commit {
    repl_engine *engine;
    repl_node *node; /* NULL once the status is final. */
    void *user;
    repl__link link;
    repl__event event;
    repl_error status;

    repl__append append;
    bool is_appending;
    bool is_abandoned;  /* The host freed it before the log had the batch. */
    repl__buffer bytes; /* The batch, until the log has it. */
    int32_t last_delta;
    repl__stored_batch stored; /* Its first offset is -1 until then. */

    /* While it is in doubt. */
    repl_log *log;
    repl__log_watcher watcher;
    repl__task review;
    repl__timer patience;
};

static void detach(repl_commit *self)
{
    if (self->is_appending)
        repl__partition_op_cancel(&self->append.op);
    self->is_appending = false;
    self->node = NULL;
    repl__unlink(&self->link);
    repl__log_unwatch(&self->watcher);
    repl__task_cancel(&self->review);
    repl__timer_stop(self->engine, &self->patience);
    repl__buffer_release(&self->bytes);
}

static void finish(repl_commit *self)
{
    detach(self);
    if (self->is_abandoned)
        repl__handle_free(self->engine, self);
    else
        repl__event_raise(self->engine, &self->event, REPL_EVENT_COMMIT_DONE, self);
}

static void succeed(repl_commit *self)
{
    self->status = REPL__ERROR_INIT;
    finish(self);
}

static void reject(repl_commit *self, int16_t kafka_code, const char *reason)
{
    /* The log's own reason, if it gave one, says more. */
    if (self->status.code == REPL_EAGAIN)
        repl__error_set_kafka(&self->status, kafka_code, "%s", reason);
    finish(self);
}

static void give_up(repl_commit *self, const char *cause)
{
    repl__error_set(&self->status, REPL_ECANCELED, "the records may or may not be committed: %s",
                    cause);
    finish(self);
}

static void review(repl__task *task)
{
    repl_commit *self = REPL__OWNER(task, repl_commit, review);
    repl__fate fate = self->log ? repl__fate_of(self->log, &self->stored, self->node->mem)
                                : REPL__FATE_UNKNOWABLE;
    if (fate == REPL__FATE_COMMITTED)
        succeed(self);
    else if (fate == REPL__FATE_REPLACED)
        reject(self, KAFKA_NOT_LEADER_OR_FOLLOWER, "another leader has replaced the records");
    else if (fate == REPL__FATE_UNKNOWABLE)
        give_up(self, "the log here is offline, or lacks those offsets");
}

static void on_log_change(repl__log_watcher *watcher, repl_log *log, uint32_t changes)
{
    (void)log;
    repl_commit *self = REPL__OWNER(watcher, repl_commit, watcher);
    if (changes & REPL__LOG_CLOSING) {
        repl__log_unwatch(watcher);
        self->log = NULL;
    }
    repl__task_post(self->engine, &self->review);
}

static void on_patience_spent(repl__timer *timer)
{
    give_up(REPL__OWNER(timer, repl_commit, patience),
            "nothing was committed at their offsets within request.timeout.ms");
}

/* NULL if the partition has left this node. */
static repl_log *log_of(const repl_commit *self)
{
    const repl__partition_op *op = &self->append.op;
    const repl__partition *partition =
        repl__partition_of(repl__topic_with_id(op->broker, &op->topic_id), op->index);
    return partition ? partition->log : NULL;
}

static void begin_doubt(repl_commit *self)
{
    self->log = log_of(self);
    self->watcher.mask =
        REPL__LOG_WATERMARK | REPL__LOG_READY | REPL__LOG_OFFLINE | REPL__LOG_CLOSING;
    self->watcher.changed = on_log_change;
    if (self->log)
        repl__log_watch(self->log, &self->watcher);
    repl__timer_start(self->engine, &self->patience,
                      repl__setting(self->engine, REPL__REQUEST_TIMEOUT_MS));
    review(&self->review);
}

/* Runs straight after each attempt that took effect, before the log can change again. */
static void on_applied(repl__partition_op *op)
{
    repl_commit *self = REPL__OWNER(op, repl_commit, append.op);
    /* That limit is on one request, and each append is a request of its own. */
    op->queue->expanded_bytes = 0;
    int64_t offset = op->result.offset;
    if (offset < 0 || self->stored.first_offset >= 0)
        return;
    /* A producer's retry has the epoch of its first try. */
    self->stored = (repl__stored_batch){offset, offset + self->last_delta,
                                        repl__epochs_at(repl__log_epochs(log_of(self)), offset)};
    repl__buffer_release(&self->bytes);
}

static void on_done(repl__partition_op *op)
{
    repl_commit *self = REPL__OWNER(op, repl_commit, append.op);
    int16_t code = op->result.kafka_code;
    self->is_appending = false;
    on_applied(op);
    if (!code)
        succeed(self);
    else if (self->stored.first_offset >= 0)
        begin_doubt(self);
    else if (code == KAFKA_KAFKA_STORAGE_ERROR)
        /* A recovery may find what a failed write has left. */
        give_up(self, "the log could not be written");
    else
        reject(self, code, repl__kafka_error_name(code));
}

static void on_refused(repl__append *append, const char *reason)
{
    repl_commit *self = REPL__OWNER(append, repl_commit, append);
    repl__error_set_kafka(&self->status, append->op.result.kafka_code, "%s", reason);
}

static int check_node(const repl_node *node, repl_error *err)
{
    if (node->halted)
        return repl__fail(err, REPL_EMISUSE, "the node has stopped");
    if (node->state == REPL_NODE_STARTING)
        return repl__fail(err, REPL_EAGAIN, "the node is still starting");
    return 0;
}

static int admit(repl_node *node, const char *topic, int32_t index, repl__bytes batch,
                 repl__partition **out, repl_error *err)
{
    repl__partition *partition =
        repl__partition_of(repl__topic_named(&node->broker, repl__span_of(topic)), index);
    const char *why = NULL;
    int16_t code = repl__append_check_batch(batch, false, &why);
    if (code)
        return repl__reject(err, code, "%s", why);
    const repl__batch_target target = {{(const uint8_t *)topic, strlen(topic)}, index};
    int order = repl__is_first_of_producer(partition ? partition->replica : NULL, batch.data)
                    ? repl__sequence_guard_admit(&node->broker.sequence_guard, target, batch.data)
                    : 0;
    if (order == REPL_ENOMEM)
        return repl__fail_memory(err);
    if (!partition)
        return repl__fail(err, REPL_ENOTFOUND, "there is no partition %.256s-%d", topic, index);
    if ((code = repl__append_check_partition(partition, &why)))
        return repl__reject(err, code, "%s-%d: %s", topic, index, why);
    if (!partition->is_leader && partition->assignment.role != REPL__ROLE_LEADER)
        return repl__reject(err, KAFKA_NOT_LEADER_OR_FOLLOWER, "this node does not lead %s-%d",
                            topic, index);
    if (repl__partition_has_failed(partition))
        return repl__reject(err, KAFKA_KAFKA_STORAGE_ERROR, "%s-%d is offline", topic, index);
    if (order)
        return repl__reject(err, KAFKA_OUT_OF_ORDER_SEQUENCE_NUMBER,
                            "an earlier batch of this producer has not been stored");
    *out = partition;
    return 0;
}

static repl_commit *commit_new(repl_node *node, repl__bytes batch, void *user)
{
    repl_commit *self = repl__handle_new(node->engine, sizeof *self);
    if (!self)
        return NULL;
    *self = (repl_commit){.engine = node->engine,
                          .node = node,
                          .user = user,
                          .status = REPL__ERROR_INIT,
                          .append = {.op = {.done = on_done,
                                            .applied = on_applied,
                                            .queue = &node->commits.queue,
                                            .follows = true},
                                     .acks = REPL__ACKS_ALL,
                                     .refused = on_refused},
                          .bytes = repl__buffer_on(node->mem),
                          .last_delta = repl__batch_last_delta(batch.data),
                          .stored.first_offset = -1,
                          .review.run = review,
                          .patience.fire = on_patience_spent};
    repl__error_set(&self->status, REPL_EAGAIN, "the records are not committed yet");
    repl__put(&self->bytes, batch.data, batch.length);
    self->append.batch = (repl__bytes){self->bytes.data, batch.length};
    repl__list_append(&node->commits.undecided, &self->link);
    if (!self->bytes.failed)
        return self;
    repl_commit_free(self);
    return NULL;
}

static int start(repl_node *node, const char *topic, int32_t index, repl__bytes batch, void *user,
                 repl_commit **out, repl_error *err)
{
    repl__partition *partition = NULL;
    int rc = admit(node, topic, index, batch, &partition, err);
    if (rc)
        return rc;
    repl_commit *self = commit_new(node, batch, user);
    if (!self)
        return repl__fail_memory(err);
    repl__partition_op *op = &self->append.op;
    self->is_appending = true;
    if (repl__partition_append(partition, &self->append))
        on_done(op);
    else if (!op->result.again)
        on_applied(op);
    if (self->status.code != REPL_EREJECTED) {
        *out = self;
        return 0;
    }
    rc = repl__error_copy(err, &self->status);
    repl_commit_free(self);
    return rc;
}

static int enter(repl_node *node, const char *topic, const void *data, repl_commit **out,
                 repl_error *err)
{
    if (out)
        *out = NULL;
    if (!node || !topic || !data || !out)
        return repl__fail(err, REPL_EINVAL,
                          "an append needs a node, a topic, records and a place for its handle");
    int rc = check_node(node, err);
    return rc ? rc : repl__enter(node->engine, err);
}

int repl_node_append_batch(repl_node *node, const char *topic, int32_t partition, const void *batch,
                           size_t length, void *user, repl_commit **out, repl_error *err)
{
    int rc = enter(node, topic, batch, out, err);
    if (rc)
        return rc;
    rc = start(node, topic, partition, (repl__bytes){batch, length}, user, out, err);
    return repl__leave(node->engine, rc);
}

static int build(repl_node *node, const repl_record *records, size_t count, repl__bytes *batch,
                 repl_error *err)
{
    repl_builder **builder = &node->commits.builder;
    int rc = *builder ? 0 : repl_builder_new(node->engine, REPL_CODEC_NONE, builder, err);
    /* The host's array may be of an older or a newer struct. */
    for (size_t i = 0; !rc && i < count; i++)
        rc = repl_builder_add(*builder, (const void *)((const char *)records + i * records->size),
                              err);
    if (!rc)
        rc = repl_builder_finish(*builder, &batch->data, &batch->length, err);
    if (rc) {
        repl_builder_free(*builder);
        *builder = NULL;
    }
    return rc;
}

int repl_node_append(repl_node *node, const char *topic, int32_t partition,
                     const repl_record *records, size_t count, void *user, repl_commit **out,
                     repl_error *err)
{
    int rc = enter(node, topic, count ? records : NULL, out, err);
    if (rc)
        return rc;
    repl__bytes batch;
    rc = build(node, records, count, &batch, err);
    if (!rc)
        rc = start(node, topic, partition, batch, user, out, err);
    return repl__leave(node->engine, rc);
}

int repl_commit_status(const repl_commit *commit, repl_append_info *info, repl_error *err)
{
    if (!commit)
        return repl__fail(err, REPL_EINVAL, "the commit is NULL");
    if (commit->status.code)
        return repl__error_copy(err, &commit->status);
    const repl_append_info local = {.size = sizeof local,
                                    .first_offset = commit->stored.first_offset,
                                    .last_offset = commit->stored.last_offset,
                                    .append_time_ms = commit->append.op.result.timestamp};
    return info ? repl__struct_out(info, &local, sizeof local, err) : 0;
}

void *repl_commit_user(const repl_commit *commit)
{
    return commit->user;
}

void repl_commit_free(repl_commit *commit)
{
    if (!commit)
        return;
    commit->is_abandoned = commit->is_appending && commit->stored.first_offset < 0;
    if (commit->is_abandoned)
        return;
    repl_engine *engine = commit->engine;
    repl__enter_from_callback(engine);
    detach(commit);
    repl__event_cancel(&commit->event);
    repl__handle_free(engine, commit);
    (void)repl__leave(engine, 0);
}

int repl_node_open_reader(repl_node *node, const char *topic, int32_t partition, int64_t offset,
                          repl_log_reader **out, repl_error *err)
{
    if (out)
        *out = NULL;
    if (!node)
        return repl__fail(err, REPL_EINVAL, "the node is NULL");
    repl_log *log = NULL;
    int rc = check_node(node, err);
    if (!rc)
        rc = repl__log_dirs_get(&node->broker, topic, partition, &log, err);
    return rc ? rc : repl_log_reader_new(log, offset, REPL_READ_COMMITTED, out, err);
}

static void on_role_change(repl__leadership_watcher *watcher, repl__partition *partition)
{
    (void)partition;
    repl_node *node = REPL__OWNER(watcher, repl_node, commits.watcher);
    repl__event_raise(node->engine, &node->commits.leadership_event, REPL_EVENT_NODE_LEADERSHIP,
                      node);
}

void repl__commits_init(repl_node *node)
{
    repl__commits *self = &node->commits;
    repl__list_init(&self->undecided);
    repl__op_queue_init(&self->queue, node->engine);
    self->watcher.changed = on_role_change;
    repl__broker_watch_leadership(&node->broker, &self->watcher);
}

void repl__commits_close(repl_node *node)
{
    repl__commits *self = &node->commits;
    while (!repl__list_empty(&self->undecided)) {
        repl_commit *commit = REPL__OWNER(self->undecided.next, repl_commit, link);
        if (commit->stored.first_offset < 0)
            reject(commit, KAFKA_NOT_LEADER_OR_FOLLOWER, "the node has stopped");
        else
            give_up(commit, "the node has stopped");
    }
    repl_builder_free(self->builder);
    self->builder = NULL;
    repl__unlink(&self->watcher.link);
    repl__event_cancel(&self->leadership_event);
}
