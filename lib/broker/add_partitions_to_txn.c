#include "broker/add_partitions_to_txn.h"

#include "broker/coordinators.h"
#include "log/producers.h"
#include "net/client.h"
#include "protocol/transactions.h"

#define BUCKET_COUNT 256
#define MOST_PER_REQUEST 64
/* While the coordinator is still ending the producer's last transaction. */
#define RETRY_MS 20
#define MOST_ASKS 50

typedef struct coordinator {
    repl__link link;
    int32_t broker_id;
    repl__client *client;
    repl__call call;
    repl__link waiting, asked;
} coordinator;

struct repl__txn_additions {
    repl__link coordinators;
    repl__link buckets[BUCKET_COUNT]; /* Every pending_addition, by producer id. */
};

typedef struct pending_addition {
    repl__link link, in_bucket;
    repl__partition_op *op;
    repl__timer retry;
    repl__span transactional_id, topic;
    int64_t producer_id;
    int16_t producer_epoch;
    bool verify_only;
    /* An answer holds unless a marker or another leader epoch has come since it was asked for. */
    bool marker_came;
    int32_t leader_epoch;
    int asks;
    bool answered;
    int16_t answer;
} pending_addition;

static pending_addition *addition_of(repl__link *link)
{
    return REPL__OWNER(link, pending_addition, link);
}

static bool same_text(repl__span a, repl__span b)
{
    return a.length == b.length && (!a.length || memcmp(a.data, b.data, a.length) == 0);
}

static repl__link *bucket_of(const repl__kraft *kraft, int64_t producer_id)
{
    return &kraft->txn_additions->buckets[(uint64_t)producer_id % BUCKET_COUNT];
}

/* NULL if the request has the transaction under another producer or mode, or memory ran out. */
static repl__txn_addition *addition_for(repl__arena *arena, repl__add_partitions_request *request,
                                        const pending_addition *item)
{
    for (size_t i = 0; i < request->transactions.count; i++) {
        repl__txn_addition *listed = &request->transactions.items[i];
        if (!same_text(listed->transactional_id, item->transactional_id))
            continue;
        bool fits = listed->producer_id == item->producer_id &&
                    listed->producer_epoch == item->producer_epoch &&
                    listed->verify_only == item->verify_only;
        return fits ? listed : NULL;
    }
    repl__txn_topic *topics = repl__arena_alloc(arena, MOST_PER_REQUEST, sizeof *topics);
    if (!topics)
        return NULL;
    repl__txn_addition *added = &request->transactions.items[request->transactions.count++];
    *added = (repl__txn_addition){item->transactional_id,
                                  item->producer_id,
                                  item->producer_epoch,
                                  item->verify_only,
                                  {topics, 0}};
    return added;
}

static void list_partition(repl__arena *arena, repl__txn_addition *addition,
                           const pending_addition *item)
{
    repl__txn_topic *topic = addition->topics.items;
    repl__txn_topic *end = topic + addition->topics.count;
    while (topic < end && !same_text(topic->name, item->topic))
        topic++;
    if (topic == end) {
        topic->name = item->topic;
        topic->partitions.items = repl__arena_alloc(arena, MOST_PER_REQUEST, sizeof(int32_t));
        addition->topics.count++;
    }
    if (topic->partitions.items)
        topic->partitions.items[topic->partitions.count++] = item->op->index;
}

static int write_request(repl__call *call, repl_output *out, repl_error *err)
{
    coordinator *self = REPL__OWNER(call, coordinator, call);
    repl__arena *arena = repl__call_arena(call);
    repl__add_partitions_request request = {
        {repl__arena_alloc(arena, MOST_PER_REQUEST, sizeof(repl__txn_addition)), 0}};
    size_t count = 0;
    REPL__LIST_EACH (link, &self->waiting) {
        if (arena->failed || count == MOST_PER_REQUEST || !request.transactions.items)
            break;
        repl__txn_addition *addition = addition_for(arena, &request, addition_of(link));
        if (!addition)
            continue;
        list_partition(arena, addition, addition_of(link));
        repl__list_append(&self->asked, link);
        count++;
    }
    return count || arena->failed ? repl__call_encode(call, &request, out, err) : REPL_EEND;
}

static int16_t answer_in(const repl__add_partitions_response *response,
                         const pending_addition *item)
{
    if (response->error)
        return response->error;
    for (size_t i = 0; i < response->transactions.count; i++) {
        const repl__txn_addition_result *result = &response->transactions.items[i];
        if (!same_text(result->transactional_id, item->transactional_id))
            continue;
        for (size_t j = 0; j < result->topics.count; j++) {
            const repl__txn_topic_result *topic = &result->topics.items[j];
            for (size_t k = 0; same_text(topic->name, item->topic) && k < topic->partitions.count;
                 k++)
                if (topic->partitions.items[k].index == item->op->index)
                    return topic->partitions.items[k].error;
        }
    }
    return KAFKA_NETWORK_EXCEPTION;
}

static void attempt_again(repl__timer *timer)
{
    repl__replica_op *result = &REPL__OWNER(timer, pending_addition, retry)->op->result;
    result->done(result);
}

static void take_answer(pending_addition *item, int16_t kafka_code)
{
    if (kafka_code == KAFKA_CONCURRENT_TRANSACTIONS && item->asks < MOST_ASKS) {
        repl__timer_start(item->op->request->node->engine, &item->retry, RETRY_MS);
        return;
    }
    item->answered = true;
    item->answer = kafka_code;
    attempt_again(&item->retry);
}

static void answered(repl__call *call, const void *response, const repl_error *failure)
{
    coordinator *self = REPL__OWNER(call, coordinator, call);
    for (repl__link *link; failure && (link = repl__list_pop(&self->waiting));)
        repl__list_append(&self->asked, link);
    for (repl__link *link; (link = repl__list_pop(&self->asked));) {
        pending_addition *item = addition_of(link);
        take_answer(item,
                    (int16_t)(response ? answer_in(response, item) : KAFKA_NETWORK_EXCEPTION));
    }
    if (!repl__list_empty(&self->waiting))
        repl__client_submit(self->client, call);
}

static coordinator *coordinator_at(repl__kraft *kraft, const repl__broker_metadata *broker)
{
    repl_node *node = kraft->base.node;
    REPL__LIST_EACH (link, &kraft->txn_additions->coordinators) {
        coordinator *known = REPL__OWNER(link, coordinator, link);
        if (known->broker_id == broker->id) {
            repl__client_move(known->client, &broker->address);
            return known;
        }
    }
    coordinator *added = repl__calloc(node->mem, 1, sizeof *added);
    if (!added || repl__client_new(node->engine, &broker->address, &added->client, NULL)) {
        repl__free(node->mem, added);
        return NULL;
    }
    added->broker_id = broker->id;
    added->call =
        (repl__call){.api = &repl__add_partitions_api, .write = write_request, .done = answered};
    repl__list_init(&added->waiting);
    repl__list_init(&added->asked);
    repl__list_append(&kraft->txn_additions->coordinators, &added->link);
    return added;
}

static bool refuse(repl__partition_op *op, int16_t kafka_code)
{
    op->result.kafka_code = kafka_code;
    return false;
}

/* Every producer retries NOT_ENOUGH_REPLICAS, and does so without looking for a new leader. */
static int16_t error_for_producer(const pending_addition *item, int16_t kafka_code)
{
    switch (kafka_code) {
    case KAFKA_PRODUCER_FENCED:
        return KAFKA_INVALID_PRODUCER_EPOCH;
    case KAFKA_CLUSTER_AUTHORIZATION_FAILED:
        return KAFKA_INVALID_TXN_STATE;
    case KAFKA_TRANSACTION_ABORTABLE:
        return (int16_t)(item->verify_only ? KAFKA_INVALID_TXN_STATE : kafka_code);
    case KAFKA_CONCURRENT_TRANSACTIONS:
    case KAFKA_COORDINATOR_LOAD_IN_PROGRESS:
    case KAFKA_COORDINATOR_NOT_AVAILABLE:
    case KAFKA_NETWORK_EXCEPTION:
    case KAFKA_NOT_COORDINATOR:
    case KAFKA_OPERATION_NOT_ATTEMPTED:
        return KAFKA_NOT_ENOUGH_REPLICAS;
    default:
        return kafka_code;
    }
}

static bool ask(repl__kraft *kraft, pending_addition *item, int32_t leader_epoch)
{
    const repl__broker_metadata *broker =
        repl__coordinator_of(kraft, REPL__COORDINATOR_TRANSACTION, item->transactional_id);
    coordinator *target =
        broker && broker->id != kraft->base.node->id ? coordinator_at(kraft, broker) : NULL;
    if (!target || item->asks++ == MOST_ASKS)
        return refuse(item->op, KAFKA_NOT_ENOUGH_REPLICAS);
    item->answered = false;
    item->marker_came = false;
    item->leader_epoch = leader_epoch;
    repl__list_append(&target->waiting, &item->link);
    repl__client_submit(target->client, &target->call);
    item->op->result.again = true;
    return false;
}

static pending_addition *begin(repl__kraft *kraft, repl__partition_op *op, const uint8_t *batch)
{
    repl_node *node = kraft->base.node;
    if (!kraft->txn_additions) {
        kraft->txn_additions = repl__calloc(node->mem, 1, sizeof *kraft->txn_additions);
        if (!kraft->txn_additions)
            return NULL;
        repl__list_init(&kraft->txn_additions->coordinators);
        for (size_t i = 0; i < BUCKET_COUNT; i++)
            repl__list_init(&kraft->txn_additions->buckets[i]);
    }
    const repl__topic *topic = repl__topic_with_id(node, &op->topic_id);
    repl__span name = repl__request_keep(op->request, repl__span_of(topic->name));
    pending_addition *item = repl__arena_alloc(&op->request->arena, 1, sizeof *item);
    if (!item || !name.data)
        return NULL;
    *item = (pending_addition){.op = op,
                               .retry = {.fire = attempt_again},
                               .topic = name,
                               .producer_id = repl__batch_producer_id(batch),
                               .producer_epoch = repl__batch_producer_epoch(batch)};
    repl__list_append(bucket_of(kraft, item->producer_id), &item->in_bucket);
    op->state = item;
    return item;
}

bool repl__add_partition_to_txn(repl__partition_op *op, repl__replica *replica,
                                const uint8_t *batch, repl__span transactional_id, bool verify_only)
{
    repl__kraft *kraft = repl__kraft_of(op->request->node);
    repl__replica_state state;
    repl__replica_state_of(replica, &state);
    if (state.role != REPL__ROLE_LEADER)
        return refuse(op, KAFKA_NOT_LEADER_OR_FOLLOWER);
    const repl__producer *producer = repl__producers_find(
        repl__log_producers(repl__replica_log(replica)), repl__batch_producer_id(batch));
    int16_t epoch = repl__batch_producer_epoch(batch);
    if (producer && epoch < producer->epoch)
        return refuse(op, KAFKA_INVALID_PRODUCER_EPOCH);
    if (producer && epoch == producer->epoch && producer->txn_first_offset >= 0)
        return true;
    /* Under transaction.version 2 every transaction starts at sequence 0. */
    if (!producer && !verify_only && repl__batch_base_sequence(batch) != 0)
        return refuse(op, KAFKA_OUT_OF_ORDER_SEQUENCE_NUMBER);
    pending_addition *item = op->state ? op->state : begin(kraft, op, batch);
    if (!item)
        return refuse(op, KAFKA_NOT_ENOUGH_REPLICAS);
    item->transactional_id = transactional_id;
    item->verify_only = verify_only;
    if (item->answered && item->answer)
        return refuse(op, error_for_producer(item, item->answer));
    if (item->answered && item->leader_epoch == state.leader_epoch && !item->marker_came)
        return true;
    return ask(kraft, item, state.leader_epoch);
}

void repl__txn_addition_end(repl__partition_op *op)
{
    pending_addition *item = op->state;
    if (!item)
        return;
    repl__unlink(&item->link);
    repl__unlink(&item->in_bucket);
    repl__timer_stop(op->request->node->engine, &item->retry);
}

void repl__txn_addition_note_marker(repl__kraft *kraft, int64_t producer_id)
{
    if (!kraft->txn_additions)
        return;
    REPL__LIST_EACH (link, bucket_of(kraft, producer_id)) {
        pending_addition *item = REPL__OWNER(link, pending_addition, in_bucket);
        item->marker_came |= item->producer_id == producer_id;
    }
}

void repl__txn_addition_release(repl__kraft *kraft)
{
    const repl_allocator *mem = kraft->base.node->mem;
    if (!kraft->txn_additions)
        return;
    REPL__LIST_EACH (link, &kraft->txn_additions->coordinators) {
        coordinator *known = REPL__OWNER(link, coordinator, link);
        while (repl__list_pop(&known->waiting) || repl__list_pop(&known->asked))
            continue;
        repl__client_free(known->client);
        repl__free(mem, known);
    }
    repl__free(mem, kraft->txn_additions);
    kraft->txn_additions = NULL;
}
