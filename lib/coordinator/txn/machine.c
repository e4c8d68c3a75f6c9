/* The transactional ids of a shard: what records do to them, and what time does. */
#include "coordinator/txn/machine.h"

#include "broker/coordinators.h"
#include "coordinator/txn/txn.h"

#define RETRY_MS 1000
/* The wall clock may jump while a timer runs, so expiry looks at it this often. */
#define MOST_EXPIRY_WAIT_MS 3600000
/* Ids that expire close together go in one batch. */
#define LEAST_EXPIRY_WAIT_MS 1000

static repl__txn_node *node_of(const repl__shard *shard)
{
    return shard->coordinator->shared;
}

static uint64_t hash_of(const repl__shard *shard, repl__span id)
{
    return repl__hash_bytes(shard->engine->hash_seed, id.data, id.length);
}

repl__txn *repl__txn_find(const repl__shard *shard, repl__span id)
{
    const repl__txn_shard *self = shard->state;
    for (repl__table_node *node = repl__table_find(&self->by_id, hash_of(shard, id)); node;
         node = repl__table_find_next(node)) {
        repl__txn *txn = REPL__OWNER(node, repl__txn, node);
        if (txn->id_length == id.length && (!id.length || !memcmp(txn->id, id.data, id.length)))
            return txn;
    }
    return NULL;
}

/* A wall clock that is behind the stored time must not lengthen the wait. */
static int64_t time_left_ms(const repl__shard *shard, int64_t since_ms, int64_t span_ms)
{
    int64_t now_ms = repl__wall_ms(shard->engine);
    if (since_ms >= now_ms)
        return span_ms;
    return since_ms <= now_ms - span_ms ? 0 : span_ms - (now_ms - since_ms);
}

static int64_t time_to_expiry_ms(const repl__txn *txn)
{
    return time_left_ms(txn->shard, txn->value.update_ms,
                        repl__setting(txn->shard->engine, REPL__TXN_ID_EXPIRATION_MS));
}

static void await_expiry(repl__txn_shard *self)
{
    if (self->expiry.armed || repl__list_empty(&self->idle))
        return;
    int64_t wait_ms = time_to_expiry_ms(REPL__OWNER(self->idle.next, repl__txn, link));
    repl__timer_start(self->shard->engine, &self->expiry,
                      REPL__MIN(REPL__MAX(wait_ms, LEAST_EXPIRY_WAIT_MS), MOST_EXPIRY_WAIT_MS));
}

/* One batch in each tick. */
static void expire_ids(repl__timer *timer)
{
    repl__txn_shard *self = REPL__OWNER(timer, repl__txn_shard, expiry);
    repl__shard *shard = self->shard;
    bool has_more = false;
    size_t count = 0;
    REPL__LIST_EACH (link, &self->idle) {
        const repl__txn *txn = REPL__OWNER(link, repl__txn, link);
        if (time_to_expiry_ms(txn))
            break;
        has_more = count++ == REPL__TURN_WORK || repl__shard_write_is_large(shard);
        if (has_more)
            break;
        repl__shard_put(shard, &repl__txn_schema, &(repl__txn_key){repl__txn_id(txn)}, 0, NULL);
    }
    if (!repl__shard_write(shard) && has_more)
        repl__timer_start(shard->engine, timer, 0);
    await_expiry(self);
}

static void on_timer(repl__timer *timer)
{
    repl__txn *txn = REPL__OWNER(timer, repl__txn, timer);
    if (repl__txn_is_ending(txn))
        repl__txn_send_markers(txn);
    else if (repl__txn_fence(txn))
        repl__timer_start(txn->shard->engine, timer, RETRY_MS);
}

/* Starts what the transaction's state waits for. */
static void follow_up(repl__txn *txn)
{
    if (repl__txn_is_ending(txn))
        repl__txn_send_markers(txn);
    else if (txn->value.state != REPL__TXN_ONGOING)
        await_expiry(txn->shard->state);
    else if (!txn->timer.armed)
        repl__timer_start(txn->shard->engine, &txn->timer,
                          time_left_ms(txn->shard, txn->value.start_ms, txn->value.timeout_ms));
}

int16_t repl__txn_write(repl__shard *shard, repl__span id, const repl__txn_value *value)
{
    repl__txn_value stored = *value;
    repl__txn_topic no_topic;
    int16_t version = repl_meta_image_feature(shard->broker->image, "transaction.version") > 0;
    stored.update_ms = repl__wall_ms(shard->engine);
    if (stored.state != REPL__TXN_EMPTY && !stored.topics.items)
        stored.topics.items = &no_topic; /* Only Empty has a null list. */
    repl__shard_put(shard, &repl__txn_schema, &(repl__txn_key){id}, version, &stored);
    int16_t kafka_code = repl__shard_write(shard);
    if (!kafka_code)
        follow_up(repl__txn_find(shard, id));
    return kafka_code;
}

static size_t bytes_of(const repl__txn *txn)
{
    return sizeof *txn + txn->id_length + txn->topics_bytes;
}

static repl__txn *enter(repl__shard *shard, repl__span id)
{
    repl__txn_shard *self = shard->state;
    repl__txn *txn = repl__alloc(shard->mem, sizeof *txn + id.length);
    if (!txn)
        return NULL;
    *txn = (repl__txn){
        .shard = shard, .last_epoch = -1, .timer.fire = on_timer, .id_length = id.length};
    repl__list_init(&txn->waiters);
    if (id.length)
        memcpy(txn->id, id.data, id.length);
    if (repl__table_insert(&self->by_id, shard->mem, &txn->node, hash_of(shard, id))) {
        repl__free(shard->mem, txn);
        return NULL;
    }
    node_of(shard)->used_bytes += bytes_of(txn);
    return txn;
}

static void leave_state(repl__txn *txn)
{
    repl__txn_cancel_markers(txn);
    repl__timer_stop(txn->shard->engine, &txn->timer);
    repl__task_post_all(txn->shard->engine, &txn->waiters);
}

static void forget(repl__txn *txn)
{
    repl__shard *shard = txn->shard;
    leave_state(txn);
    repl__unlink(&txn->link);
    repl__table_remove(&((repl__txn_shard *)shard->state)->by_id, &txn->node);
    node_of(shard)->used_bytes -= bytes_of(txn);
    repl__free(shard->mem, txn->value.topics.items);
    repl__free(shard->mem, txn);
}

static int assign(repl__txn *txn, const repl__txn_value *value, repl_error *err)
{
    repl__shard *shard = txn->shard;
    repl__txn_shard *self = shard->state;
    repl__txn_topics topics;
    size_t bytes = 0;
    if (repl__txn_topics_copy(&value->topics, shard->mem, &topics, &bytes))
        return repl__fail_memory(err);
    if (value->state != txn->value.state)
        leave_state(txn);
    node_of(shard)->used_bytes -= txn->topics_bytes;
    node_of(shard)->used_bytes += bytes;
    repl__free(shard->mem, txn->value.topics.items);
    txn->value = *value;
    txn->value.topics = topics;
    txn->topics_bytes = bytes;
    bool is_open = value->state == REPL__TXN_ONGOING || repl__txn_is_ending(txn);
    repl__list_append(is_open ? &self->open : &self->idle, &txn->link);
    return 0;
}

static int replay(repl__shard *shard, const repl__replayed *replayed, repl_error *err)
{
    repl__span id = ((const repl__txn_key *)replayed->record.key)->transactional_id;
    const repl__txn_value *value = replayed->record.value;
    repl__txn *txn = repl__txn_find(shard, id);
    if (!value) {
        if (txn)
            forget(txn);
        return 0;
    }
    if (value->state < 0 || value->state >= REPL__TXN_STORED_STATES)
        return repl__fail(err, REPL_EUNSUPPORTED, "transaction state %d is unknown", value->state);
    if (!txn && !(txn = enter(shard, id)))
        return repl__fail_memory(err);
    return assign(txn, value, err);
}

static void loaded(repl__shard *shard)
{
    repl__txn_shard *self = shard->state;
    REPL__LIST_EACH (link, &self->open)
        follow_up(REPL__OWNER(link, repl__txn, link));
    await_expiry(self);
}

static int open_shard(repl__shard *shard, repl_error *err)
{
    repl__txn_node *node = node_of(shard);
    if (!node && (node = repl__calloc(shard->mem, 1, sizeof *node))) {
        node->broker = shard->broker;
        repl__txn_markers_open(node);
        shard->coordinator->shared = node;
    }
    repl__txn_shard *self = node ? repl__calloc(shard->mem, 1, sizeof *self) : NULL;
    if (!self)
        return repl__fail_memory(err);
    self->shard = shard;
    self->expiry.fire = expire_ids;
    repl__list_init(&self->open);
    repl__list_init(&self->idle);
    shard->state = self;
    return 0;
}

static void close_shard(repl__shard *shard)
{
    repl__txn_shard *self = shard->state;
    REPL__TABLE_EACH (node, &self->by_id)
        forget(REPL__OWNER(node, repl__txn, node));
    repl__table_release(&self->by_id, shard->mem);
    repl__timer_stop(shard->engine, &self->expiry);
    repl__free(shard->mem, self);
}

static void add_stats(repl__shard *shard, repl__coordinator_stats *stats)
{
    repl__txn_shard *self = shard->state;
    int64_t now_ms = repl__wall_ms(shard->engine);
    stats->transactional_ids += self->by_id.count;
    REPL__LIST_EACH (link, &self->open) {
        int64_t start_ms = REPL__OWNER(link, repl__txn, link)->value.start_ms;
        stats->open_transactions++;
        if (start_ms >= 0)
            stats->oldest_transaction_ms =
                REPL__MAX(stats->oldest_transaction_ms, now_ms - start_ms);
    }
}

static void release(repl__coordinator *coordinator)
{
    if (coordinator->shared)
        repl__txn_markers_close(coordinator->shared);
    repl__free(coordinator->broker->mem, coordinator->shared);
}

static const repl__handler *const handlers[] = {&repl__txn_init_handler,
                                                &repl__txn_add_partitions_handler,
                                                &repl__txn_add_offsets_handler,
                                                &repl__txn_end_handler,
                                                &repl__txn_describe_handler,
                                                &repl__txn_list_handler,
                                                NULL};

const repl__state_machine repl__txn_machine = {
    .key_type = REPL__COORDINATOR_TRANSACTION,
    .schemas = repl__txn_schemas,
    .handlers = handlers,
    .open = open_shard,
    .close = close_shard,
    .replay = replay,
    .loaded = loaded,
    .add_stats = add_stats,
    .release = release,
};
