/* The rules: which record, if any, a request adds to a transactional id. */
#include "coordinator/txn/txn.h"

/* The epoch above it is kept for fencing, so no producer may be given that one. */
#define LAST_EPOCH (INT16_MAX - 1)

static bool take_producer_id(const repl__shard *shard, int64_t *id)
{
    return shard->broker->hooks->next_producer_id(shard->broker, id, NULL) == 0;
}

/* A record names the producer id before it only while that differs from its own. */
static repl__txn_value next_value(const repl__txn *txn, repl__txn_state state)
{
    repl__txn_value value = txn->value;
    value.state = (int8_t)state;
    value.previous_producer_id = value.next_producer_id = -1;
    return value;
}

static int16_t write_next(repl__txn *txn, const repl__txn_value *value, int16_t last_epoch)
{
    int16_t kafka_code = repl__txn_write(txn->shard, repl__txn_id(txn), value);
    if (!kafka_code)
        txn->last_epoch = last_epoch;
    return kafka_code;
}

static int16_t grant(repl__txn_caller *caller, int64_t id, int16_t epoch)
{
    caller->id = id;
    caller->epoch = epoch;
    return KAFKA_NONE;
}

static int16_t init_new(repl__shard *shard, repl__txn_caller *caller, int32_t timeout_ms)
{
    const repl__txn_node *node = shard->coordinator->shared;
    if (node->used_bytes >= (uint64_t)repl__setting(shard->engine, REPL__TXN_MAX_BYTES))
        return KAFKA_POLICY_VIOLATION;
    repl__txn_value value = {.timeout_ms = timeout_ms,
                             .state = REPL__TXN_EMPTY,
                             .start_ms = -1,
                             .previous_producer_id = -1,
                             .next_producer_id = -1};
    if (!take_producer_id(shard, &value.producer_id))
        return KAFKA_COORDINATOR_LOAD_IN_PROGRESS;
    int16_t kafka_code = repl__txn_write(shard, caller->transactional_id, &value);
    return kafka_code ? kafka_code : grant(caller, value.producer_id, 0);
}

/* Whether the caller has the producer id that this one replaced, and has not heard of that. */
static bool missed_new_id(const repl__txn *txn, const repl__txn_caller *caller)
{
    return caller->id >= 0 && caller->id != txn->value.producer_id &&
           caller->id == txn->value.previous_producer_id && caller->epoch >= LAST_EPOCH &&
           txn->value.producer_epoch == 0;
}

static int16_t init_idle(repl__txn *txn, repl__txn_caller *caller, int32_t timeout_ms)
{
    repl__txn_value value = next_value(txn, REPL__TXN_EMPTY);
    value.topics = (repl__txn_topics){0};
    value.timeout_ms = timeout_ms;
    value.start_ms = -1;
    int16_t last_epoch = caller->epoch;
    bool is_current = caller->id == value.producer_id && caller->epoch == value.producer_epoch;
    if (caller->id >= 0 && !is_current) {
        /* A retry, or a producer whose transaction was aborted for it: the epoch has risen. */
        if (caller->epoch != txn->last_epoch && !missed_new_id(txn, caller))
            return KAFKA_PRODUCER_FENCED;
        value.previous_producer_id = txn->value.previous_producer_id;
    }
    if (value.producer_epoch > LAST_EPOCH ||
        (value.producer_epoch == LAST_EPOCH && (caller->id < 0 || is_current))) {
        value.previous_producer_id = caller->id;
        value.producer_epoch = 0;
        if (!take_producer_id(txn->shard, &value.producer_id))
            return KAFKA_COORDINATOR_LOAD_IN_PROGRESS;
    } else if (caller->id < 0 || is_current) {
        value.producer_epoch++;
    }
    int16_t kafka_code = write_next(txn, &value, last_epoch);
    return kafka_code ? kafka_code : grant(caller, value.producer_id, value.producer_epoch);
}

int16_t repl__txn_init(repl__shard *shard, repl__txn_caller *caller, int32_t timeout_ms)
{
    repl__txn *txn = repl__txn_find(shard, caller->transactional_id);
    if (!txn)
        return init_new(shard, caller, timeout_ms);
    if (caller->id >= 0 && caller->id != txn->value.producer_id && !missed_new_id(txn, caller))
        return KAFKA_PRODUCER_FENCED;
    if (repl__txn_is_ending(txn))
        return KAFKA_CONCURRENT_TRANSACTIONS;
    if (txn->value.state != REPL__TXN_ONGOING)
        return init_idle(txn, caller, timeout_ms);
    /* A producer that has been replaced must not abort its successor's transaction. */
    if (caller->id >= 0 &&
        (caller->id != txn->value.producer_id || caller->epoch != txn->value.producer_epoch))
        return KAFKA_PRODUCER_FENCED;
    int16_t kafka_code = repl__txn_fence(txn);
    if (kafka_code)
        return kafka_code;
    /* The producer that asked may have the new epoch; one that is being replaced may not. */
    txn->last_epoch = caller->epoch;
    return KAFKA_CONCURRENT_TRANSACTIONS;
}

/* Under version 2 the producer has its next id and epoch while the markers are still under way. */
static int16_t check_adder(const repl__txn *txn, const repl__txn_caller *caller)
{
    if (!txn || caller->id < 0)
        return KAFKA_INVALID_PRODUCER_ID_MAPPING;
    if (repl__txn_is_ending(txn) && caller->id == txn->value.next_producer_id)
        return KAFKA_CONCURRENT_TRANSACTIONS;
    if (caller->id != txn->value.producer_id)
        return KAFKA_INVALID_PRODUCER_ID_MAPPING;
    if (caller->epoch != txn->value.producer_epoch || caller->epoch > LAST_EPOCH)
        return KAFKA_PRODUCER_FENCED;
    return repl__txn_is_ending(txn) ? KAFKA_CONCURRENT_TRANSACTIONS : KAFKA_NONE;
}

static bool has_all(const repl__txn *txn, const repl__txn_topics *topics)
{
    for (size_t i = 0; i < topics->count; i++)
        for (size_t j = 0; j < topics->items[i].partitions.count; j++)
            if (!repl__txn_has_partition(&txn->value.topics, topics->items[i].name,
                                         topics->items[i].partitions.items[j]))
                return false;
    return true;
}

int16_t repl__txn_add(repl__shard *shard, const repl__txn_caller *caller,
                      const repl__txn_topics *topics)
{
    repl__txn *txn = repl__txn_find(shard, caller->transactional_id);
    int16_t kafka_code = check_adder(txn, caller);
    if (kafka_code)
        return kafka_code;
    bool is_open = txn->value.state == REPL__TXN_ONGOING;
    if (is_open && has_all(txn, topics))
        return KAFKA_NONE;
    repl__txn_value value = next_value(txn, REPL__TXN_ONGOING);
    value.transaction_version = caller->transaction_version;
    if (!is_open)
        value.start_ms = repl__wall_ms(shard->engine);
    const repl__txn_topics none = {0};
    repl__arena arena = repl__arena_on(shard->mem);
    kafka_code =
        repl__txn_topics_join(is_open ? &txn->value.topics : &none, topics, &arena, &value.topics)
            ? write_next(txn, &value, -1)
            : KAFKA_COORDINATOR_NOT_AVAILABLE;
    repl__arena_release(&arena);
    return kafka_code;
}

int16_t repl__txn_verify(repl__shard *shard, const repl__txn_caller *caller,
                         const repl__txn_topics **topics)
{
    static const repl__txn_topics none = {0};
    const repl__txn *txn = repl__txn_find(shard, caller->transactional_id);
    int16_t kafka_code = check_adder(txn, caller);
    *topics = !kafka_code && txn->value.state == REPL__TXN_ONGOING ? &txn->value.topics : &none;
    return kafka_code;
}

/* The markers carry the raised epoch. If no producer may be given that one, the record also names
 * the producer id that follows. */
static int16_t prepare(repl__txn *txn, bool commit, int16_t transaction_version, bool raises_epoch)
{
    repl__txn_value value =
        next_value(txn, commit ? REPL__TXN_PREPARE_COMMIT : REPL__TXN_PREPARE_ABORT);
    bool is_version_2 = transaction_version >= REPL__TXN_BUMPS_EPOCHS;
    if (txn->value.state != REPL__TXN_ONGOING) {
        value.topics = (repl__txn_topics){0};
        value.start_ms = repl__wall_ms(txn->shard->engine);
    }
    value.transaction_version = transaction_version;
    if (is_version_2 && value.producer_epoch >= LAST_EPOCH &&
        !take_producer_id(txn->shard, &value.next_producer_id))
        return KAFKA_COORDINATOR_LOAD_IN_PROGRESS;
    if (raises_epoch && value.producer_epoch < INT16_MAX)
        value.producer_epoch++;
    return write_next(txn, &value, (int16_t)(is_version_2 ? txn->value.producer_epoch : -1));
}

int16_t repl__txn_fence(repl__txn *txn)
{
    int32_t level = repl_meta_image_feature(txn->shard->broker->image, "transaction.version");
    return prepare(txn, false, (int16_t)level, true);
}

int16_t repl__txn_complete(repl__txn *txn)
{
    repl__txn_value value =
        next_value(txn, txn->value.state == REPL__TXN_PREPARE_COMMIT ? REPL__TXN_COMPLETE_COMMIT
                                                                     : REPL__TXN_COMPLETE_ABORT);
    value.topics.count = 0;
    if (txn->value.next_producer_id >= 0) {
        value.previous_producer_id = value.producer_id;
        value.producer_id = txn->value.next_producer_id;
        value.producer_epoch = 0;
    }
    return write_next(txn, &value, txn->last_epoch);
}

/* For a request that asks again for an end which has begun. */
static int16_t repeat_end(const repl__txn *txn, bool commit)
{
    int8_t state = txn->value.state;
    if (state == (commit ? REPL__TXN_PREPARE_COMMIT : REPL__TXN_PREPARE_ABORT))
        return KAFKA_CONCURRENT_TRANSACTIONS;
    return state == (commit ? REPL__TXN_COMPLETE_COMMIT : REPL__TXN_COMPLETE_ABORT)
               ? KAFKA_NONE
               : KAFKA_INVALID_TXN_STATE;
}

static int16_t end_at_same_epoch(repl__txn *txn, const repl__txn_caller *caller, bool commit)
{
    if (caller->id != txn->value.producer_id)
        return KAFKA_INVALID_PRODUCER_ID_MAPPING;
    if (caller->epoch != txn->value.producer_epoch)
        return KAFKA_PRODUCER_FENCED;
    return txn->value.state == REPL__TXN_ONGOING
               ? prepare(txn, commit, caller->transaction_version, false)
               : repeat_end(txn, commit);
}

static int16_t end_at_next_epoch(repl__txn *txn, const repl__txn_caller *caller, bool commit)
{
    const repl__txn_value *now = &txn->value;
    bool is_ending = repl__txn_is_ending(txn);
    bool has_ended = now->state != REPL__TXN_EMPTY && now->state != REPL__TXN_ONGOING;
    if (missed_new_id(txn, caller))
        return has_ended ? repeat_end(txn, commit) : KAFKA_PRODUCER_FENCED;
    if (is_ending && caller->id >= 0 && caller->id == now->next_producer_id)
        return KAFKA_CONCURRENT_TRANSACTIONS;
    if (caller->id != now->producer_id)
        return KAFKA_INVALID_PRODUCER_ID_MAPPING;
    if (has_ended && caller->epoch == now->producer_epoch - 1)
        return repeat_end(txn, commit);
    if (caller->epoch != now->producer_epoch || caller->epoch > LAST_EPOCH)
        return KAFKA_PRODUCER_FENCED;
    /* The producer has been given this epoch, and aborts before the last end is complete. */
    if (is_ending)
        return KAFKA_CONCURRENT_TRANSACTIONS;
    if (commit && now->state != REPL__TXN_ONGOING)
        return KAFKA_INVALID_TXN_STATE;
    return prepare(txn, commit, caller->transaction_version, true);
}

int16_t repl__txn_end(repl__shard *shard, repl__txn_caller *caller, bool commit)
{
    repl__txn *txn = repl__txn_find(shard, caller->transactional_id);
    if (!txn)
        return KAFKA_INVALID_PRODUCER_ID_MAPPING;
    int16_t kafka_code = caller->transaction_version >= REPL__TXN_BUMPS_EPOCHS
                             ? end_at_next_epoch(txn, caller, commit)
                             : end_at_same_epoch(txn, caller, commit);
    if (kafka_code)
        return kafka_code;
    return txn->value.next_producer_id >= 0
               ? grant(caller, txn->value.next_producer_id, 0)
               : grant(caller, txn->value.producer_id, txn->value.producer_epoch);
}
