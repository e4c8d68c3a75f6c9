/* DescribeTransactions and ListTransactions. */
#include "protocol/listings.h"
#include "base/pattern.h"
#include "coordinator/txn/txn.h"

/* A listing is made in one turn, so matching a pattern may take only this many microseconds. */
#define MOST_PATTERN_COST 200000

static bool may_describe(const repl__request *request, repl__resource_type type, repl__span name)
{
    return repl__permits(request->context, &(repl__action){REPL__ACL_DESCRIBE, type, name});
}

static bool describe(repl__request *request, const repl__txn *txn,
                     repl__described_transaction *answer)
{
    const repl__txn_value *value = &txn->value;
    answer->state = repl__span_of(repl__txn_state_names[value->state]);
    answer->timeout_ms = value->timeout_ms;
    answer->start_ms = value->start_ms;
    answer->producer_id = value->producer_id;
    answer->producer_epoch = value->producer_epoch;
    if (!REPL__ARRAY_ALLOC(&request->arena, answer->topics, value->topics.count))
        return false;
    answer->topics.count = 0;
    for (size_t i = 0; i < value->topics.count; i++) {
        const repl__txn_topic *topic = &value->topics.items[i];
        if (!repl__topic_name_valid(topic->name) ||
            !may_describe(request, REPL__RESOURCE_TOPIC, topic->name))
            continue;
        repl__txn_topic *copy = &answer->topics.items[answer->topics.count++];
        copy->name = repl__request_keep(request, topic->name);
        if (!copy->name.data ||
            !REPL__ARRAY_ALLOC(&request->arena, copy->partitions, topic->partitions.count))
            return false;
        memcpy(copy->partitions.items, topic->partitions.items,
               topic->partitions.count * sizeof(int32_t));
    }
    return true;
}

static void refuse_description(repl__request *request, void *part, int16_t kafka_code)
{
    (void)request;
    repl__described_transaction *answer = part;
    *answer = (repl__described_transaction){.error = kafka_code,
                                            .transactional_id = answer->transactional_id};
}

static int describe_one(repl__request *request, repl__described_transaction *answer,
                        repl_error *err)
{
    repl__span id = answer->transactional_id;
    repl__shard *shard = NULL;
    answer->error = repl__authorize_transactional_id(request->context, REPL__ACL_DESCRIBE, id);
    if (!answer->error && !id.length)
        answer->error = KAFKA_INVALID_REQUEST;
    if (answer->error || (answer->error = repl__shard_for(request->service, id, &shard)))
        return 0;
    const repl__txn *txn = repl__txn_find(shard, id);
    if (!txn)
        answer->error = KAFKA_TRANSACTIONAL_ID_NOT_FOUND;
    else if (!describe(request, txn, answer))
        return repl__request_too_large(request, err);
    return repl__reply_at_commit(request, shard, refuse_description, answer, err);
}

static int serve_describe(repl__request *request, repl_error *err)
{
    const repl__describe_transactions_request *asked = request->body;
    repl__describe_transactions_response *reply = request->reply;
    if (!REPL__ARRAY_ALLOC(&request->arena, reply->transactions, asked->transactional_ids.count))
        return repl__request_too_large(request, err);
    int rc = 0;
    for (size_t i = 0; !rc && i < asked->transactional_ids.count; i++) {
        reply->transactions.items[i].transactional_id = asked->transactional_ids.items[i];
        rc = describe_one(request, &reply->transactions.items[i], err);
    }
    return rc;
}

const repl__handler repl__txn_describe_handler = {
    .api = &repl__describe_transactions_api,
    .start = serve_describe,
};

typedef struct filter {
    const repl__list_transactions_request *asked; /* Its producer ids are sorted. */
    unsigned states;                              /* A bit for each. */
    repl__pattern *pattern;
    size_t pattern_cost;
    int64_t now_ms;
} filter;

static bool names_producer(const repl__list_transactions_request *asked, int64_t id)
{
    return repl__search(&id, asked->producer_ids.items, asked->producer_ids.count, sizeof id,
                        repl__i64_order);
}

static bool passes(filter *self, const repl__txn *txn)
{
    const repl__list_transactions_request *asked = self->asked;
    if (asked->states.count && !(self->states >> txn->value.state & 1))
        return false;
    if (asked->producer_ids.count && !names_producer(asked, txn->value.producer_id))
        return false;
    if (asked->least_duration_ms >= 0 &&
        txn->value.start_ms >= self->now_ms - asked->least_duration_ms)
        return false;
    if (!self->pattern)
        return true;
    self->pattern_cost += repl__pattern_cost(self->pattern, txn->id_length);
    return self->pattern_cost <= MOST_PATTERN_COST &&
           repl__pattern_matches(self->pattern, repl__txn_id(txn));
}

static void refuse_listing(repl__request *request, void *part, int16_t kafka_code)
{
    (void)part;
    repl__list_transactions_response *reply = request->reply;
    reply->error = kafka_code;
    reply->transactions.count = 0;
}

static int list_shard(repl__request *request, filter *self, repl__shard *shard, repl_error *err)
{
    repl__list_transactions_response *reply = request->reply;
    const repl__txn_shard *state = shard->state;
    REPL__TABLE_EACH (node, &state->by_id) {
        const repl__txn *txn = REPL__OWNER(node, repl__txn, node);
        if (!passes(self, txn) ||
            !may_describe(request, REPL__RESOURCE_TRANSACTIONAL_ID, repl__txn_id(txn)))
            continue;
        reply->transactions.items[reply->transactions.count++] = (repl__listed_transaction){
            repl__request_keep(request, repl__txn_id(txn)), txn->value.producer_id,
            repl__span_of(repl__txn_state_names[txn->value.state])};
    }
    if (request->arena.failed)
        return repl__request_too_large(request, err);
    return repl__reply_at_commit(request, shard, refuse_listing, NULL, err);
}

static int list_all(repl__request *request, filter *self, repl_error *err)
{
    repl__list_transactions_response *reply = request->reply;
    repl__coordinator *coordinator = request->service;
    size_t count = 0;
    for (repl__shard *shard = NULL; (shard = repl__shard_after(coordinator, shard));)
        count += ((const repl__txn_shard *)shard->state)->by_id.count;
    /* The reply is no larger than the state, which has a limit of its own. */
    if (count)
        request->arena.limit_bytes += ((const repl__txn_node *)coordinator->shared)->used_bytes;
    if (!REPL__ARRAY_ALLOC(&request->arena, reply->transactions, count))
        return repl__request_too_large(request, err);
    reply->transactions.count = 0;
    int rc = 0;
    for (repl__shard *shard = NULL; !rc && (shard = repl__shard_after(coordinator, shard));)
        rc = list_shard(request, self, shard, err);
    if (self->pattern_cost > MOST_PATTERN_COST)
        refuse_listing(request, NULL, KAFKA_INVALID_REGULAR_EXPRESSION);
    return rc;
}

static bool read_states(repl__request *request, filter *self)
{
    repl__list_transactions_response *reply = request->reply;
    if (!REPL__ANSWERS_ALLOC(request, reply->unknown_states, self->asked->states.count))
        return false;
    reply->unknown_states.count = 0;
    for (size_t i = 0; i < self->asked->states.count; i++) {
        repl__span name = self->asked->states.items[i];
        int state = 0;
        while (state < REPL__TXN_STATES && !repl__span_is(name, repl__txn_state_names[state]))
            state++;
        self->states |= 1U << state;
        if (state == REPL__TXN_STATES)
            reply->unknown_states.items[reply->unknown_states.count++] = name;
    }
    return true;
}

static int serve_list(repl__request *request, repl_error *err)
{
    repl__list_transactions_request *asked = request->body;
    repl__list_transactions_response *reply = request->reply;
    repl__coordinator *coordinator = request->service;
    reply->error = repl__coordinator_readiness(coordinator);
    if (reply->error)
        return 0;
    filter self = {.asked = asked, .now_ms = repl__wall_ms(coordinator->broker->engine)};
    if (!read_states(request, &self))
        return repl__request_too_large(request, err);
    repl__sort(asked->producer_ids.items, asked->producer_ids.count, sizeof(int64_t),
               repl__i64_order);
    int rc = asked->pattern.length
                 ? repl__pattern_new(coordinator->broker->mem, asked->pattern, &self.pattern, NULL)
                 : 0;
    if (rc == REPL_ENOMEM)
        return repl__fail_memory(err);
    if (rc) {
        reply->error = KAFKA_INVALID_REGULAR_EXPRESSION;
        return 0;
    }
    rc = list_all(request, &self, err);
    repl__pattern_free(self.pattern);
    return rc;
}

const repl__handler repl__txn_list_handler = {
    .api = &repl__list_transactions_api,
    .start = serve_list,
};
