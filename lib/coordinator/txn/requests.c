/* The requests that change a transaction: InitProducerId, AddPartitionsToTxn, AddOffsetsToTxn and
 * EndTxn.
 *
 * A producer hears that its transaction has ended before the markers are written, so its next
 * request often comes too early. Kafka answers CONCURRENT_TRANSACTIONS, and the sender sleeps
 * before it asks again. Here the request first waits a moment for the markers. */
#include "broker/api/handlers.h"
#include "broker/coordinators.h"
#include "broker/producer_ids.h"
#include "coordinator/txn/txn.h"
#include "protocol/init_producer_id.h"

#define MOST_MARKER_WAIT_MS 100
#define MOST_ID_BYTES INT16_MAX /* A record's key holds no more. */

#define INIT_KNOWS_FENCED_SINCE 4
#define KNOWS_FENCED_SINCE 2 /* The other three requests. */
#define ADD_FROM_BROKERS_SINCE 4
#define END_BUMPS_SINCE 5

typedef struct operation {
    repl__request *request;
    repl__txn_caller caller;
    const void *asked;
    void *answer;
    /* Gives a wire error, as the functions of transitions.c do. */
    int16_t (*attempt)(struct operation *self, repl__shard *shard);
    /* Fills in the answer. After a success it is called again if the commit fails. */
    void (*report)(struct operation *self, int16_t kafka_code);
    int16_t knows_fenced_since;
    bool is_impatient;
    repl__request_wait wait;
    repl__commit_wait commit;
    repl__producer_id_wait producer_id;
    repl__task retry;
    repl__timer patience;
} operation;

static repl__broker *broker_of(const repl__request *request)
{
    return ((const repl__coordinator *)request->service)->broker;
}

static void report(operation *self, int16_t kafka_code)
{
    if (kafka_code == KAFKA_PRODUCER_FENCED && self->request->version < self->knows_fenced_since)
        kafka_code = KAFKA_INVALID_PRODUCER_EPOCH;
    self->report(self, kafka_code);
}

static void stop_waiting(operation *self)
{
    repl__unlink(&self->commit.link);
    repl__unlink(&self->producer_id.link);
    repl__task_cancel(&self->retry);
    repl__timer_stop(broker_of(self->request)->engine, &self->patience);
}

static void on_cancel(repl__request_wait *wait)
{
    operation *self = REPL__OWNER(wait, operation, wait);
    stop_waiting(self);
    report(self, KAFKA_COORDINATOR_NOT_AVAILABLE);
}

static void on_commit(repl__commit_wait *wait, int16_t kafka_code)
{
    operation *self = REPL__OWNER(wait, operation, commit);
    if (kafka_code)
        report(self, kafka_code);
    repl__wait_end(&self->wait);
}

/* True if it will be attempted again. */
static bool defer(operation *self, repl__shard *shard, int16_t kafka_code)
{
    if (kafka_code == KAFKA_COORDINATOR_LOAD_IN_PROGRESS)
        return !repl__broker_take_producer_id(shard->broker, &self->producer_id);
    if (kafka_code != KAFKA_CONCURRENT_TRANSACTIONS || self->is_impatient)
        return false;
    repl__list_append(&repl__txn_find(shard, self->caller.transactional_id)->waiters,
                      &self->retry.link);
    if (!self->patience.armed)
        repl__timer_start(shard->engine, &self->patience, MOST_MARKER_WAIT_MS);
    return true;
}

static void run(operation *self)
{
    repl__shard *shard = NULL;
    int16_t kafka_code =
        repl__shard_for(self->request->service, self->caller.transactional_id, &shard);
    if (shard && (kafka_code = self->attempt(self, shard)) && defer(self, shard, kafka_code))
        return;
    stop_waiting(self);
    report(self, kafka_code);
    /* A refusal waits too: a producer must not be fenced by a record that is then lost. */
    if (!shard || kafka_code == KAFKA_CONCURRENT_TRANSACTIONS ||
        repl__shard_await_commit(shard, &self->commit))
        repl__wait_end(&self->wait);
}

static void on_retry(repl__task *task)
{
    run(REPL__OWNER(task, operation, retry));
}

/* The id that came is not used. It only shows that the broker has some again. */
static void on_producer_id(repl__producer_id_wait *wait)
{
    operation *self = REPL__OWNER(wait, operation, producer_id);
    repl__task_post(broker_of(self->request)->engine, &self->retry);
}

static void lose_patience(repl__timer *timer)
{
    operation *self = REPL__OWNER(timer, operation, patience);
    self->is_impatient = true;
    stop_waiting(self);
    run(self);
}

/* refusal is what the request's own checks have found, or 0. */
static int start(repl__request *request, const operation *given, int16_t refusal, repl_error *err)
{
    operation *self = repl__arena_alloc(&request->arena, 1, sizeof *self);
    if (!self)
        return repl__request_too_large(request, err);
    *self = *given;
    self->request = request;
    self->wait.cancel = on_cancel;
    self->commit.done = on_commit;
    self->producer_id.done = on_producer_id;
    self->retry.run = on_retry;
    self->patience.fire = lose_patience;
    size_t id_bytes = self->caller.transactional_id.length;
    if (!refusal && (!id_bytes || id_bytes > MOST_ID_BYTES))
        refusal = KAFKA_INVALID_REQUEST;
    if (refusal) {
        report(self, refusal);
        return 0;
    }
    repl__wait_begin(request, &self->wait, true);
    run(self);
    return 0;
}

static int16_t authorize_writer(const repl__request *request, repl__span transactional_id)
{
    return repl__authorize_transactional_id(request->context, REPL__ACL_WRITE, transactional_id);
}

static int16_t attempt_init(operation *self, repl__shard *shard)
{
    const repl__init_producer_id_request *asked = self->request->body;
    return repl__txn_init(shard, &self->caller, asked->transaction_timeout_ms);
}

static void report_init(operation *self, int16_t kafka_code)
{
    *(repl__init_producer_id_response *)self->request->reply = (repl__init_producer_id_response){
        .error = kafka_code,
        .producer_id = kafka_code ? -1 : self->caller.id,
        .producer_epoch = (int16_t)(kafka_code ? -1 : self->caller.epoch)};
}

static int16_t check_init(const repl__request *request, const repl__init_producer_id_request *asked)
{
    int16_t refusal = authorize_writer(request, asked->transactional_id);
    if (refusal)
        return refusal;
    if ((asked->producer_id == -1) != (asked->producer_epoch == -1) || asked->producer_id < -1 ||
        asked->producer_epoch < -1 || !asked->transactional_id.length)
        return KAFKA_INVALID_REQUEST;
    int64_t most_ms = repl__setting(broker_of(request)->engine, REPL__TXN_MAX_TIMEOUT_MS);
    return asked->transaction_timeout_ms < 1 || asked->transaction_timeout_ms > most_ms
               ? KAFKA_INVALID_TRANSACTION_TIMEOUT
               : KAFKA_NONE;
}

static int serve_init(repl__request *request, repl_error *err)
{
    const repl__init_producer_id_request *asked = request->body;
    if (!asked->transactional_id.data) {
        request->service = broker_of(request);
        return repl__init_producer_id_handler.start(request, err);
    }
    operation init = {
        .caller = {asked->transactional_id, asked->producer_id, asked->producer_epoch, 0},
        .attempt = attempt_init,
        .report = report_init,
        .knows_fenced_since = INIT_KNOWS_FENCED_SINCE};
    return start(request, &init, check_init(request, asked), err);
}

const repl__handler repl__txn_init_handler = {
    .api = &repl__init_producer_id_api,
    .start = serve_init,
};

static int16_t attempt_addition(operation *self, repl__shard *shard)
{
    const repl__txn_addition *asked = self->asked;
    if (!asked->verify_only)
        return repl__txn_add(shard, &self->caller, &asked->topics);
    const repl__txn_topics *added = NULL;
    int16_t kafka_code = repl__txn_verify(shard, &self->caller, &added);
    const repl__txn_topic_results *results = self->answer;
    for (size_t i = 0; !kafka_code && i < results->count; i++) {
        const repl__txn_topic_result *topic = &results->items[i];
        for (size_t j = 0; j < topic->partitions.count; j++)
            if (!repl__txn_has_partition(added, topic->name, topic->partitions.items[j].index))
                topic->partitions.items[j].error = KAFKA_TRANSACTION_ABORTABLE;
    }
    return kafka_code;
}

static void report_addition(operation *self, int16_t kafka_code)
{
    const repl__txn_topic_results *results = self->answer;
    for (size_t i = 0; kafka_code && i < results->count; i++) {
        for (size_t j = 0; j < results->items[i].partitions.count; j++) {
            int16_t *error = &results->items[i].partitions.items[j].error;
            if (!*error || kafka_code != KAFKA_OPERATION_NOT_ATTEMPTED)
                *error = kafka_code;
        }
    }
}

/* Gives each partition an answer, which is an error for one that cannot be added. False if the
 * arena is full. */
static bool check_partitions(repl__request *request, const repl__txn_topics *topics,
                             repl__txn_topic_results *results, bool *has_refusal)
{
    if (!REPL__ANSWERS_ALLOC(request, *results, topics->count))
        return false;
    for (size_t i = 0; i < topics->count; i++) {
        const repl__txn_topic *asked = &topics->items[i];
        repl__txn_topic_result *result = &results->items[i];
        result->name = asked->name;
        if (!REPL__ANSWERS_ALLOC(request, result->partitions, asked->partitions.count))
            return false;
        int16_t refusal = KAFKA_NONE;
        if (request->version < ADD_FROM_BROKERS_SINCE)
            refusal = repl__name_is_internal(asked->name)
                          ? KAFKA_TOPIC_AUTHORIZATION_FAILED
                          : repl__authorize_topic(request->context, REPL__ACL_WRITE, asked->name);
        const repl__topic *topic = repl__topic_named(broker_of(request), asked->name);
        for (size_t j = 0; j < asked->partitions.count; j++) {
            repl__txn_partition_result *answer = &result->partitions.items[j];
            *answer = (repl__txn_partition_result){asked->partitions.items[j], refusal};
            if (!refusal && !repl__partition_of(topic, answer->index))
                answer->error = KAFKA_UNKNOWN_TOPIC_OR_PARTITION;
            *has_refusal |= answer->error != 0;
        }
    }
    return true;
}

static int start_addition(repl__request *request, const repl__txn_addition *asked,
                          repl__txn_topic_results *results, repl_error *err)
{
    bool is_from_broker = request->version >= ADD_FROM_BROKERS_SINCE;
    int16_t refusal = KAFKA_NONE;
    if (!is_from_broker)
        refusal = authorize_writer(request, asked->transactional_id);
    bool has_refusal = false;
    if (!check_partitions(request, &asked->topics, results, &has_refusal))
        return repl__request_too_large(request, err);
    if (!refusal && has_refusal)
        refusal = KAFKA_OPERATION_NOT_ATTEMPTED;
    operation addition = {.caller = {asked->transactional_id, asked->producer_id,
                                     asked->producer_epoch,
                                     is_from_broker ? REPL__TXN_BUMPS_EPOCHS : 0},
                          .asked = asked,
                          .answer = results,
                          .attempt = attempt_addition,
                          .report = report_addition,
                          .knows_fenced_since = KNOWS_FENCED_SINCE,
                          /* It is about the transaction that is ending, and not the next. */
                          .is_impatient = asked->verify_only};
    return start(request, &addition, refusal, err);
}

static int serve_add_partitions(repl__request *request, repl_error *err)
{
    const repl__add_partitions_request *asked = request->body;
    repl__add_partitions_response *reply = request->reply;
    if (request->version < ADD_FROM_BROKERS_SINCE)
        return start_addition(request, &asked->only, &reply->topics, err);
    if (!repl__authorize_peer(request->context)) {
        reply->error = KAFKA_CLUSTER_AUTHORIZATION_FAILED;
        return 0;
    }
    if (!REPL__ANSWERS_ALLOC(request, reply->transactions, asked->transactions.count))
        return repl__request_too_large(request, err);
    int rc = 0;
    for (size_t i = 0; !rc && i < asked->transactions.count; i++) {
        repl__txn_addition_result *result = &reply->transactions.items[i];
        result->transactional_id = asked->transactions.items[i].transactional_id;
        rc = start_addition(request, &asked->transactions.items[i], &result->topics, err);
    }
    return rc;
}

const repl__handler repl__txn_add_partitions_handler = {
    .api = &repl__add_partitions_api,
    .start = serve_add_partitions,
};

static int16_t attempt_add_offsets(operation *self, repl__shard *shard)
{
    const repl__add_offsets_request *asked = self->request->body;
    repl__span name = repl__span_of(repl__coordinator_topic(REPL__COORDINATOR_GROUP));
    int32_t index =
        repl__coordinator_index(repl__topic_named(shard->broker, name), asked->group_id);
    /* The producer may look for the group's coordinator, and so create the topic, only later. */
    if (index < 0)
        index = repl__key_partition(
            asked->group_id, (size_t)repl__setting(shard->engine, REPL__OFFSETS_TOPIC_PARTITIONS));
    repl__txn_topic topic = {name, {&index, 1}};
    return repl__txn_add(shard, &self->caller, &(repl__txn_topics){&topic, 1});
}

static void report_add_offsets(operation *self, int16_t kafka_code)
{
    ((repl__add_offsets_response *)self->request->reply)->error = kafka_code;
}

static int serve_add_offsets(repl__request *request, repl_error *err)
{
    const repl__add_offsets_request *asked = request->body;
    int16_t refusal = authorize_writer(request, asked->transactional_id);
    if (!refusal)
        refusal = repl__authorize_group(request->context, REPL__ACL_READ, asked->group_id);
    operation addition = {
        .caller = {asked->transactional_id, asked->producer_id, asked->producer_epoch, 0},
        .attempt = attempt_add_offsets,
        .report = report_add_offsets,
        .knows_fenced_since = KNOWS_FENCED_SINCE};
    return start(request, &addition, refusal, err);
}

const repl__handler repl__txn_add_offsets_handler = {
    .api = &repl__add_offsets_api,
    .start = serve_add_offsets,
};

static int16_t attempt_end(operation *self, repl__shard *shard)
{
    const repl__end_txn_request *asked = self->request->body;
    return repl__txn_end(shard, &self->caller, asked->commit);
}

static void report_end(operation *self, int16_t kafka_code)
{
    *(repl__end_txn_response *)self->request->reply =
        (repl__end_txn_response){.error = kafka_code,
                                 .producer_id = kafka_code ? -1 : self->caller.id,
                                 .producer_epoch = (int16_t)(kafka_code ? -1 : self->caller.epoch)};
}

static int serve_end(repl__request *request, repl_error *err)
{
    const repl__end_txn_request *asked = request->body;
    operation end = {.caller = {asked->transactional_id, asked->producer_id, asked->producer_epoch,
                                request->version >= END_BUMPS_SINCE ? REPL__TXN_BUMPS_EPOCHS : 0},
                     .attempt = attempt_end,
                     .report = report_end,
                     .knows_fenced_since = KNOWS_FENCED_SINCE};
    return start(request, &end, authorize_writer(request, asked->transactional_id), err);
}

const repl__handler repl__txn_end_handler = {
    .api = &repl__end_txn_api,
    .start = serve_end,
};
