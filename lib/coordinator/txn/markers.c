/* Takes a transaction from Prepare to Complete. Once the Prepare record is committed, its outcome
 * is final, and each partition gets a marker: directly if this node leads it, and else by
 * WriteTxnMarkers. That is repeated for as long as this node coordinates. */
#include "broker/append.h"
#include "coordinator/txn/txn.h"
#include "meta/fields.h"

#define MOST_PER_REQUEST 1024
#define NO_MEMORY_RETRY_MS 1000

typedef struct marker {
    repl__link link; /* With its destination, or among those that are due. */
    struct repl__txn_ending *ending;
    repl__span topic;
    int32_t index;
    repl__marker_append *local; /* While it is being appended here. */
} marker;

typedef struct repl__txn_ending {
    repl__txn *txn;
    repl__commit_wait prepared;
    bool is_final;
    repl__op_queue queue;
    repl__link due; /* The markers to send at the next try. */
    repl__retry retry;
    repl__task finish;
    size_t count, pending_count;
    marker markers[];
} ending;

typedef struct destination {
    repl__link link;
    repl__txn_node *node;
    int32_t broker_id;
    repl__call call;
    repl__link waiting, asked;
} destination;

static marker *marker_of(repl__link *link)
{
    return REPL__OWNER(link, marker, link);
}

static repl__txn_marker content_of(const repl__txn *txn)
{
    return (repl__txn_marker){.producer_id = txn->value.producer_id,
                              .producer_epoch = txn->value.producer_epoch,
                              .coordinator_epoch = txn->shard->epoch,
                              .transaction_version = (int8_t)txn->value.transaction_version,
                              .commit = txn->value.state == REPL__TXN_PREPARE_COMMIT};
}

static void try_later(ending *self)
{
    if (!self->txn->timer.armed)
        repl__retry_later(self->txn->shard->engine, &self->retry, REPL__RETRY_REQUEST, 1,
                          &self->txn->timer);
}

static void take_result(marker *item, int16_t kafka_code)
{
    ending *self = item->ending;
    const repl__txn *txn = self->txn;
    repl__unlink(&item->link);
    if (kafka_code == KAFKA_INVALID_PRODUCER_EPOCH ||
        kafka_code == KAFKA_TRANSACTION_COORDINATOR_FENCED) {
        /* Someone newer has taken over, so this marker stays pending, and Complete unwritten. */
        repl__say(txn->shard->engine, REPL_LEVEL_WARNING,
                  "%.*s-%d refused the marker of transactional id %.*s: %s",
                  (int)item->topic.length, item->topic.data, item->index, (int)txn->id_length,
                  txn->id, repl__kafka_error_name(kafka_code));
    } else if (kafka_code) {
        repl__list_append(&self->due, &item->link);
        try_later(self);
    } else if (!--self->pending_count) {
        repl__task_post(txn->shard->engine, &self->finish);
    }
}

static void on_appended(repl__partition_op *op)
{
    marker *item = op->user;
    int16_t kafka_code = op->result.kafka_code;
    repl__free(item->ending->txn->shard->mem, item->local);
    item->local = NULL;
    take_result(item, kafka_code);
}

static void append_here(marker *item, const repl__partition *partition)
{
    const repl__txn *txn = item->ending->txn;
    item->local = repl__alloc(txn->shard->mem, sizeof *item->local);
    if (!item->local) {
        take_result(item, KAFKA_UNKNOWN_SERVER_ERROR);
        return;
    }
    *item->local = (repl__marker_append){
        .op = {.done = on_appended, .user = item, .queue = &item->ending->queue},
        .marker = content_of(txn)};
    if (repl__partition_append_marker(partition, item->local))
        on_appended(&item->local->op);
}

/* A transaction's markers follow each other, topic by topic. A leader answers by producer id, so a
 * request has each id once. */
static bool add_to_request(repl__write_markers_request *request, repl__txn_topic **topics,
                           int32_t *index, const marker *item, const marker *previous)
{
    bool is_new_order = !previous || previous->ending != item->ending;
    if (is_new_order) {
        repl__txn_marker content = content_of(item->ending->txn);
        for (size_t i = 0; i < request->markers.count; i++)
            if (request->markers.items[i].producer_id == content.producer_id)
                return false;
        request->markers.items[request->markers.count++] = (repl__marker_order){
            content.producer_id, content.producer_epoch,    content.commit,
            {*topics, 0},        content.coordinator_epoch, content.transaction_version};
    }
    if (is_new_order || previous->topic.data != item->topic.data) {
        *(*topics)++ = (repl__txn_topic){item->topic, {index, 0}};
        request->markers.items[request->markers.count - 1].topics.count++;
    }
    *index = item->index;
    (*topics)[-1].partitions.count++;
    return true;
}

static int write_request(repl__call *call, repl_output *out, repl_error *err)
{
    destination *self = REPL__OWNER(call, destination, call);
    repl__arena *arena = repl__call_arena(call);
    size_t most = 0;
    for (repl__link *link = self->waiting.next; link != &self->waiting && most < MOST_PER_REQUEST;
         link = link->next)
        most++;
    if (!most)
        return REPL_EEND;
    repl__write_markers_request request = {
        {repl__arena_alloc(arena, most, sizeof(repl__marker_order)), 0}};
    repl__txn_topic *topics = repl__arena_alloc(arena, most, sizeof *topics);
    int32_t *indexes = repl__arena_alloc(arena, most, sizeof *indexes);
    if (!request.markers.items || !topics || !indexes)
        return repl__fail_memory(err);
    const marker *previous = NULL;
    for (size_t i = 0; i < most; i++) {
        marker *item = marker_of(self->waiting.next);
        if (!add_to_request(&request, &topics, &indexes[i], item, previous))
            break;
        repl__list_append(&self->asked, &item->link);
        previous = item;
    }
    return repl__call_encode(call, &request, out, err);
}

static int16_t answer_in(const repl__write_markers_response *response, const marker *item)
{
    for (size_t i = 0; i < response->markers.count; i++) {
        const repl__marker_result *result = &response->markers.items[i];
        if (result->producer_id != item->ending->txn->value.producer_id)
            continue;
        for (size_t j = 0; j < result->topics.count; j++) {
            const repl__txn_topic_result *topic = &result->topics.items[j];
            if (repl__span_order(topic->name, item->topic))
                continue;
            for (size_t k = 0; k < topic->partitions.count; k++)
                if (topic->partitions.items[k].index == item->index)
                    return topic->partitions.items[k].error;
        }
    }
    return KAFKA_NETWORK_EXCEPTION;
}

static void fail_all(repl__link *markers)
{
    while (!repl__list_empty(markers))
        take_result(marker_of(markers->next), KAFKA_NETWORK_EXCEPTION);
}

static void send_waiting(destination *self)
{
    if (!repl__list_empty(&self->waiting) &&
        repl__peers_send(&self->node->peers, self->broker_id, &self->call, NULL))
        fail_all(&self->waiting);
}

static void on_response(repl__call *call, const void *response, const repl_error *failure)
{
    destination *self = REPL__OWNER(call, destination, call);
    if (failure) {
        fail_all(&self->asked);
        fail_all(&self->waiting);
    }
    REPL__LIST_EACH (link, &self->asked)
        take_result(marker_of(link), answer_in(response, marker_of(link)));
    send_waiting(self);
}

static destination *destination_of(repl__txn_node *node, int32_t broker_id)
{
    REPL__LIST_EACH (link, &node->destinations)
        if (REPL__OWNER(link, destination, link)->broker_id == broker_id)
            return REPL__OWNER(link, destination, link);
    destination *self = repl__alloc(node->broker->mem, sizeof *self);
    if (!self)
        return NULL;
    *self = (destination){
        .node = node,
        .broker_id = broker_id,
        .call = {.api = &repl__write_markers_api, .write = write_request, .done = on_response}};
    repl__list_init(&self->waiting);
    repl__list_init(&self->asked);
    repl__list_append(&node->destinations, &self->link);
    return self;
}

static void send_marker(marker *item)
{
    const repl__shard *shard = item->ending->txn->shard;
    const repl__partition *partition =
        repl__partition_of(repl__topic_named(shard->broker, item->topic), item->index);
    destination *target = NULL;
    if (!partition) {
        take_result(item, KAFKA_NONE); /* Its topic was deleted. */
    } else if (partition->assignment.leader_id == shard->broker->id) {
        append_here(item, partition);
    } else if (partition->assignment.leader_id >= 0 &&
               (target =
                    destination_of(shard->coordinator->shared, partition->assignment.leader_id))) {
        repl__list_append(&target->waiting, &item->link);
    } else {
        take_result(item, KAFKA_LEADER_NOT_AVAILABLE);
    }
}

static void send_due(ending *self)
{
    /* Those that fail at once are due again, but only at the next try. */
    repl__link due;
    repl__list_init(&due);
    for (repl__link *link; (link = repl__list_pop(&self->due));)
        repl__list_append(&due, link);
    for (repl__link *link; (link = repl__list_pop(&due));)
        send_marker(marker_of(link));
    repl__txn_node *node = self->txn->shard->coordinator->shared;
    REPL__LIST_EACH (link, &node->destinations)
        send_waiting(REPL__OWNER(link, destination, link));
    if (!self->pending_count)
        repl__task_post(self->txn->shard->engine, &self->finish);
}

/* Replaying Complete frees the ending. */
static void finish(repl__task *task)
{
    ending *self = REPL__OWNER(task, ending, finish);
    repl__txn *txn = self->txn;
    if (repl__txn_complete(txn) && txn->ending)
        try_later(txn->ending);
}

static void on_prepared(repl__commit_wait *wait, int16_t kafka_code)
{
    ending *self = REPL__OWNER(wait, ending, prepared);
    self->is_final = !kafka_code;
    if (self->is_final)
        send_due(self);
    else
        try_later(self);
}

static ending *new_ending(repl__txn *txn)
{
    const repl__txn_topics *topics = &txn->value.topics;
    size_t count = 0;
    for (size_t i = 0; i < topics->count; i++)
        count += topics->items[i].partitions.count;
    ending *self = repl__calloc(txn->shard->mem, 1, sizeof *self + count * sizeof(marker));
    if (!self)
        return NULL;
    self->txn = txn;
    self->prepared.done = on_prepared;
    self->finish.run = finish;
    self->pending_count = count;
    repl__op_queue_init(&self->queue, txn->shard->engine);
    repl__list_init(&self->due);
    for (size_t i = 0; i < topics->count; i++) {
        for (size_t j = 0; j < topics->items[i].partitions.count; j++) {
            marker *item = &self->markers[self->count++];
            *item = (marker){.ending = self,
                             .topic = topics->items[i].name,
                             .index = topics->items[i].partitions.items[j]};
            repl__list_append(&self->due, &item->link);
        }
    }
    return self;
}

void repl__txn_send_markers(repl__txn *txn)
{
    if (!txn->ending && !(txn->ending = new_ending(txn))) {
        repl__timer_start(txn->shard->engine, &txn->timer, NO_MEMORY_RETRY_MS);
        return;
    }
    ending *self = txn->ending;
    if (self->is_final || repl__shard_await_commit(txn->shard, &self->prepared))
        on_prepared(&self->prepared, KAFKA_NONE);
}

void repl__txn_cancel_markers(repl__txn *txn)
{
    ending *self = txn->ending;
    if (!self)
        return;
    for (size_t i = 0; i < self->count; i++) {
        marker *item = &self->markers[i];
        repl__unlink(&item->link);
        if (item->local)
            repl__partition_op_cancel(&item->local->op);
        repl__free(txn->shard->mem, item->local);
    }
    repl__unlink(&self->prepared.link);
    repl__task_cancel(&self->finish);
    repl__free(txn->shard->mem, self);
    txn->ending = NULL;
}

static const repl__address *locate(repl__peers *peers, int32_t node_id)
{
    repl__peers *usual = &REPL__OWNER(peers, repl__txn_node, peers)->broker->peers;
    return usual->locate(usual, node_id);
}

void repl__txn_markers_open(repl__txn_node *node)
{
    node->peers = node->broker->peers;
    node->peers.locate = locate;
    node->peers.clients = NULL;
    node->peers.count = node->peers.capacity = 0;
    repl__list_init(&node->destinations);
}

void repl__txn_markers_close(repl__txn_node *node)
{
    repl__peers_close(&node->peers);
    REPL__LIST_EACH (link, &node->destinations)
        repl__free(node->broker->mem, REPL__OWNER(link, destination, link));
}
