/* Ties requests to a shard: a reply that waits for a commit, and a write in a transaction. */
#include "broker/add_partitions_to_txn.h"
#include "coordinator/state.h"

typedef struct held_reply {
    repl__request_wait wait;
    repl__commit_wait commit;
    repl__request *request;
    repl__refuse_fn *refuse;
    void *part;
} held_reply;

static void on_commit(repl__commit_wait *commit, int16_t kafka_code)
{
    held_reply *self = REPL__OWNER(commit, held_reply, commit);
    if (kafka_code)
        self->refuse(self->request, self->part, kafka_code);
    repl__wait_end(&self->wait);
}

static void cancel_hold(repl__request_wait *wait)
{
    held_reply *self = REPL__OWNER(wait, held_reply, wait);
    repl__unlink(&self->commit.link);
    self->refuse(self->request, self->part, KAFKA_COORDINATOR_NOT_AVAILABLE);
}

int repl__reply_at_commit(repl__request *request, repl__shard *shard, repl__refuse_fn *refuse,
                          void *part, repl_error *err)
{
    held_reply *self = repl__arena_alloc(&request->arena, 1, sizeof *self);
    if (!self)
        return repl__request_too_large(request, err);
    *self = (held_reply){{.cancel = cancel_hold}, {.done = on_commit}, request, refuse, part};
    if (!repl__shard_await_commit(shard, &self->commit))
        repl__wait_begin(request, &self->wait, true);
    return 0;
}

/* It goes the way of a producer's first batch, with a header that stands for the coming write. */
typedef struct joining {
    repl__append append;
    repl__request_wait wait;
    repl__request *request;
    repl__coordinator *coordinator;
    repl__joined_fn *joined;
    uint8_t header[REPL__BATCH_HEADER_BYTES];
} joining;

static bool attempt_join(repl__partition_op *op, repl__replica *replica)
{
    return repl__add_partition_to_txn(REPL__OWNER(op, repl__append, op), replica) ||
           !op->result.again;
}

static void release_join(repl__partition_op *op)
{
    repl__txn_addition_end(REPL__OWNER(op, repl__append, op));
}

static int16_t error_for_commit(int16_t kafka_code)
{
    switch (kafka_code) {
    case KAFKA_NOT_ENOUGH_REPLICAS:
    case KAFKA_REQUEST_TIMED_OUT:
    case KAFKA_UNKNOWN_TOPIC_OR_PARTITION:
        return KAFKA_COORDINATOR_NOT_AVAILABLE;
    case KAFKA_NOT_LEADER_OR_FOLLOWER:
    case KAFKA_KAFKA_STORAGE_ERROR:
        return KAFKA_NOT_COORDINATOR;
    default:
        return kafka_code;
    }
}

/* The shard is looked up again, as it may have gone meanwhile. */
static int end_join(joining *self, repl_error *err)
{
    const repl__runtime *runtime = repl__runtime_of(self->coordinator);
    repl__hosted_shard *hosted = runtime->shards[self->append.op.index];
    int16_t kafka_code = error_for_commit(self->append.op.result.kafka_code);
    if (!kafka_code && (!hosted || hosted->phase != REPL__SHARD_ACTIVE))
        kafka_code = KAFKA_NOT_COORDINATOR;
    return self->joined(self->request, kafka_code ? NULL : &hosted->shard, kafka_code, err);
}

static void on_joined(repl__partition_op *op)
{
    joining *self = REPL__OWNER(op, joining, append.op);
    repl_error err = REPL__ERROR_INIT;
    self->request->has_failed |= end_join(self, &err) != 0;
    repl__wait_end(&self->wait);
}

static void cancel_join(repl__request_wait *wait)
{
    joining *self = REPL__OWNER(wait, joining, wait);
    repl__partition_op_cancel(&self->append.op);
    on_joined(&self->append.op);
}

int repl__join_transaction(repl__request *request, repl__shard *shard,
                           const repl__txn_producer *producer, repl__joined_fn *joined,
                           repl_error *err)
{
    static const repl__partition_op_kind kind = {attempt_join, release_join};
    if (producer->id < 0 || producer->epoch < 0)
        return joined(request, NULL, KAFKA_INVALID_PRODUCER_ID_MAPPING, err);
    joining *self = repl__arena_alloc(&request->arena, 1, sizeof *self);
    if (!self)
        return repl__request_too_large(request, err);
    *self = (joining){.append = {.op.done = on_joined,
                                 .batch = {self->header, sizeof self->header},
                                 .transactional_id = producer->transactional_id,
                                 .verify_only = producer->verify_only},
                      .wait.cancel = cancel_join,
                      .request = request,
                      .coordinator = shard->coordinator,
                      .joined = joined};
    self->header[REPL__BATCH_MAGIC_AT] = 2;
    repl__store_i64(self->header + REPL__BATCH_PRODUCER_ID_AT, producer->id);
    repl__store_i16(self->header + REPL__BATCH_PRODUCER_EPOCH_AT, producer->epoch);
    if (repl__partition_op_start(&self->append.op, &kind, repl__hosted(shard)->partition))
        return end_join(self, err);
    repl__wait_begin(request, &self->wait, true);
    return 0;
}
