#include "broker/add_partitions_to_txn.h"

#include "broker/coordinators.h"
#include "broker/partition.h"
#include "log/producers.h"
#include "protocol/transactions.h"

#define FROM_BROKERS_SINCE 4
#define BUCKET_COUNT 256
#define MOST_PER_REQUEST 64
/* A coordinator that is still ending the producer's last transaction is asked this often. */
#define MOST_ASKS 50

typedef struct coordinator {
    repl__link link;
    int32_t broker_id;
    repl__peers *peers;
    repl__call call;
    repl__link waiting, asked;
    int64_t broker_epoch; /* When it was last asked. */
    bool is_too_old;      /* In that epoch. */
} coordinator;

struct repl__txn_additions {
    repl__leadership_watcher watcher;
    repl__link coordinators;
    repl__link all;
    repl__link buckets[BUCKET_COUNT]; /* The same again, by producer id. */
};

typedef struct repl__pending_addition {
    repl__link link; /* With its coordinator. */
    repl__link in_all, in_bucket;
    repl__partition_op *op;
    repl__retry retry;
    repl__timer timer;
    repl__span transactional_id, topic;
    int64_t producer_id;
    int16_t producer_epoch;
    bool verify_only;
    /* A marker came, or leadership changed, after the coordinator was asked. Its answer may then be
     * about a transaction that has ended. */
    bool is_outdated;
    int asks;
    bool answered;
    int16_t answer;
    char topic_name[];
} pending_addition;

static pending_addition *addition_of(repl__link *link)
{
    return REPL__OWNER(link, pending_addition, link);
}

static bool same_text(repl__span a, repl__span b)
{
    return a.length == b.length && (!a.length || memcmp(a.data, b.data, a.length) == 0);
}

static repl__link *bucket_of(const repl__broker *broker, int64_t producer_id)
{
    return &broker->txn_additions->buckets[(uint64_t)producer_id % BUCKET_COUNT];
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
    coordinator *broker = REPL__OWNER(call, coordinator, call);
    repl__arena *arena = repl__call_arena(call);
    repl__add_partitions_request request = {
        .transactions = {repl__arena_alloc(arena, MOST_PER_REQUEST, sizeof(repl__txn_addition)),
                         0}};
    size_t count = 0;
    REPL__LIST_EACH (link, &broker->waiting) {
        if (arena->failed || count == MOST_PER_REQUEST || !request.transactions.items)
            break;
        repl__txn_addition *addition = addition_for(arena, &request, addition_of(link));
        if (!addition)
            continue;
        list_partition(arena, addition, addition_of(link));
        repl__list_append(&broker->asked, link);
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
    repl__replica_op *result = &REPL__OWNER(timer, pending_addition, timer)->op->result;
    result->done(result);
}

static void take_answer(pending_addition *item, int16_t kafka_code)
{
    if (kafka_code == KAFKA_CONCURRENT_TRANSACTIONS && item->asks < MOST_ASKS) {
        repl__retry_later(item->op->broker->engine, &item->retry, REPL__RETRY_TRANSACTION, 1,
                          &item->timer);
        return;
    }
    item->answered = true;
    item->answer = kafka_code;
    attempt_again(&item->timer);
}

/* With no response, those that have not been sent yet fail too. */
static void answer_all(coordinator *self, const repl__add_partitions_response *response)
{
    for (repl__link *link; !response && (link = repl__list_pop(&self->waiting));)
        repl__list_append(&self->asked, link);
    for (repl__link *link; (link = repl__list_pop(&self->asked));) {
        pending_addition *item = addition_of(link);
        take_answer(item,
                    (int16_t)(response ? answer_in(response, item) : KAFKA_NETWORK_EXCEPTION));
    }
}

/* A coordinator of Kafka 3.5 or before takes this request from no broker. Its producers add their
 * partitions themselves, and as in Kafka their word is taken for it. */
static void answer_unasked(coordinator *self)
{
    self->is_too_old = true;
    for (repl__link *link;
         (link = repl__list_pop(&self->asked)) || (link = repl__list_pop(&self->waiting));) {
        pending_addition *item = addition_of(link);
        item->is_outdated = false;
        take_answer(item, item->verify_only ? KAFKA_NONE : KAFKA_UNSUPPORTED_VERSION);
    }
}

static void answered(repl__call *call, const void *response, const repl_error *failure)
{
    coordinator *self = REPL__OWNER(call, coordinator, call);
    if (failure && failure->code == REPL_EUNSUPPORTED)
        answer_unasked(self);
    answer_all(self, response);
    if (!repl__list_empty(&self->waiting) &&
        repl__peers_send(self->peers, self->broker_id, call, NULL))
        answer_all(self, NULL);
}

static coordinator *coordinator_at(repl__broker *broker, int32_t broker_id)
{
    REPL__LIST_EACH (link, &broker->txn_additions->coordinators) {
        coordinator *known = REPL__OWNER(link, coordinator, link);
        if (known->broker_id == broker_id)
            return known;
    }
    coordinator *added = repl__alloc(broker->mem, sizeof *added);
    if (!added)
        return NULL;
    *added = (coordinator){
        .broker_id = broker_id,
        .peers = &broker->peers,
        .call = {.api = &repl__add_partitions_api,
                 .min_version = FROM_BROKERS_SINCE,
                 .write = write_request,
                 .done = answered},
    };
    repl__list_init(&added->waiting);
    repl__list_init(&added->asked);
    repl__list_append(&broker->txn_additions->coordinators, &added->link);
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

static bool is_known_too_old(const repl__broker *broker, coordinator *target)
{
    repl_meta_broker registered = {.size = sizeof registered};
    if (broker->image && !repl_meta_image_broker(broker->image, target->broker_id, &registered))
        target->is_too_old &= registered.epoch == target->broker_epoch;
    target->broker_epoch = registered.epoch;
    return target->is_too_old;
}

static bool ask(repl__broker *broker, pending_addition *item)
{
    const repl__broker_metadata *host =
        repl__coordinator_of(broker, REPL__COORDINATOR_TRANSACTION, item->transactional_id);
    coordinator *target = host ? coordinator_at(broker, host->id) : NULL;
    if (target && is_known_too_old(broker, target))
        return item->verify_only || refuse(item->op, KAFKA_UNSUPPORTED_VERSION);
    if (!target || item->asks++ == MOST_ASKS ||
        repl__peers_send(&broker->peers, host->id, &target->call, NULL))
        return refuse(item->op, KAFKA_NOT_ENOUGH_REPLICAS);
    item->answered = false;
    item->is_outdated = false;
    repl__list_append(&target->waiting, &item->link);
    item->op->result.again = true;
    return false;
}

static void on_resigned(repl__leadership_watcher *watcher, repl__partition *partition)
{
    REPL__LIST_EACH (link, &REPL__OWNER(watcher, struct repl__txn_additions, watcher)->all) {
        pending_addition *item = REPL__OWNER(link, pending_addition, in_all);
        item->is_outdated |= item->op->index == partition->index &&
                             repl__uuid_equal(&item->op->topic_id, &partition->topic->id);
    }
}

static bool make_additions(repl__broker *broker)
{
    struct repl__txn_additions *additions = repl__calloc(broker->mem, 1, sizeof *additions);
    if (!additions)
        return false;
    repl__list_init(&additions->coordinators);
    repl__list_init(&additions->all);
    for (size_t i = 0; i < BUCKET_COUNT; i++)
        repl__list_init(&additions->buckets[i]);
    additions->watcher.resigned = on_resigned;
    repl__broker_watch_leadership(broker, &additions->watcher);
    broker->txn_additions = additions;
    return true;
}

static pending_addition *begin(repl__append *append)
{
    repl__broker *broker = append->op.broker;
    if (!broker->txn_additions && !make_additions(broker))
        return NULL;
    repl__span name = repl__span_of(repl__topic_with_id(broker, &append->op.topic_id)->name);
    pending_addition *item = repl__alloc(broker->mem, sizeof *item + name.length);
    if (!item)
        return NULL;
    *item = (pending_addition){.op = &append->op,
                               .timer = {.fire = attempt_again},
                               .transactional_id = append->transactional_id,
                               .topic = {item->topic_name, name.length},
                               .producer_id = repl__batch_producer_id(append->batch.data),
                               .producer_epoch = repl__batch_producer_epoch(append->batch.data),
                               .verify_only = append->verify_only};
    memcpy(item->topic_name, name.data, name.length);
    repl__list_append(&broker->txn_additions->all, &item->in_all);
    repl__list_append(bucket_of(broker, item->producer_id), &item->in_bucket);
    append->addition = item;
    return item;
}

bool repl__add_partition_to_txn(repl__append *append, repl__replica *replica)
{
    repl__partition_op *op = &append->op;
    const uint8_t *batch = append->batch.data;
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
    if (!producer && !append->verify_only && repl__batch_base_sequence(batch) != 0)
        return refuse(op, KAFKA_OUT_OF_ORDER_SEQUENCE_NUMBER);
    pending_addition *item = append->addition ? append->addition : begin(append);
    if (!item)
        return refuse(op, KAFKA_NOT_ENOUGH_REPLICAS);

    if (item->answered && item->answer)
        return refuse(op, error_for_producer(item, item->answer));
    if (item->answered && !item->is_outdated)
        return true;
    return ask(op->broker, item);
}

void repl__txn_addition_end(repl__append *append)
{
    pending_addition *item = append->addition;
    if (!item)
        return;
    repl__unlink(&item->link);
    repl__unlink(&item->in_bucket);
    repl__unlink(&item->in_all);
    repl__timer_stop(append->op.broker->engine, &item->timer);
    repl__free(append->op.broker->mem, item);
    append->addition = NULL;
}

void repl__txn_addition_note_marker(repl__broker *broker, int64_t producer_id)
{
    if (!broker->txn_additions)
        return;
    REPL__LIST_EACH (link, bucket_of(broker, producer_id)) {
        pending_addition *item = REPL__OWNER(link, pending_addition, in_bucket);
        item->is_outdated |= item->producer_id == producer_id;
    }
}

void repl__txn_addition_release(repl__broker *broker)
{
    const repl_allocator *mem = broker->mem;
    if (!broker->txn_additions)
        return;
    REPL__LIST_EACH (link, &broker->txn_additions->coordinators) {
        coordinator *known = REPL__OWNER(link, coordinator, link);
        while (repl__list_pop(&known->waiting) || repl__list_pop(&known->asked))
            continue;
        repl__free(mem, known);
    }
    repl__unlink(&broker->txn_additions->watcher.link);
    repl__free(mem, broker->txn_additions);
    broker->txn_additions = NULL;
}
