#include "log/producers.h"

#include <inttypes.h>

#include "base/kafka_errors.h"
#include "record/control.h"

struct repl__ended_txn {
    int64_t first_offset;
    int64_t marker_offset;
};

repl__producers repl__producers_on(const repl_allocator *mem, uint64_t hash_seed)
{
    return (repl__producers){.mem = mem, .hash_seed = hash_seed, .greatest_id = -1};
}

static repl__producer *producer_of(const repl__table_node *node)
{
    return REPL__OWNER(node, repl__producer, node);
}

static void drop(repl__producers *producers, repl__producer *producer)
{
    producers->count -= producer->known;
    producers->latest = NULL;
    repl__table_remove(&producers->table, &producer->node);
    repl__free(producers->mem, producer);
}

void repl__producers_release(repl__producers *producers)
{
    REPL__TABLE_EACH (node, &producers->table)
        drop(producers, producer_of(node));
    repl__table_release(&producers->table, producers->mem);
    repl__free(producers->mem, producers->ended);
    *producers = repl__producers_on(producers->mem, producers->hash_seed);
}

static repl__producer *look_up(const repl__producers *producers, int64_t id)
{
    if (producers->latest && producers->latest->id == id)
        return producers->latest;
    uint64_t hash = repl__hash_number(producers->hash_seed, (uint64_t)id);
    for (repl__table_node *node = repl__table_find(&producers->table, hash); node;
         node = repl__table_find_next(node)) {
        if (producer_of(node)->id == id)
            return producer_of(node);
    }
    return NULL;
}

const repl__producer *repl__producers_find(const repl__producers *producers, int64_t id)
{
    const repl__producer *producer = look_up(producers, id);
    return producer && producer->known ? producer : NULL;
}

static repl__producer *enter(repl__producers *producers, int64_t id)
{
    repl__producer *producer = look_up(producers, id);
    if (!producer) {
        producer = repl__alloc(producers->mem, sizeof *producer);
        if (!producer)
            return NULL;
        *producer = (repl__producer){
            .id = id, .epoch = -1, .coordinator_epoch = -1, .txn_first_offset = -1};
        if (repl__table_insert(&producers->table, producers->mem, &producer->node,
                               repl__hash_number(producers->hash_seed, (uint64_t)id))) {
            repl__free(producers->mem, producer);
            return NULL;
        }
    }
    producers->latest = producer;
    return producer;
}

static void note_activity(repl__producers *producers, repl__producer *producer, int16_t epoch,
                          int64_t timestamp)
{
    producers->count += !producer->known;
    producers->greatest_id = REPL__MAX(producers->greatest_id, producer->id);
    producer->known = true;
    if (producer->epoch != epoch)
        producer->batch_count = 0;
    producer->epoch = epoch;
    producer->last_timestamp = timestamp;
}

static void remember(repl__producer *producer, repl__producer_batch batch)
{
    if (producer->batch_count == REPL__PRODUCER_BATCHES) {
        producer->batch_count--;
        for (size_t i = 0; i < REPL__PRODUCER_BATCHES - 1; i++)
            producer->batches[i] = producer->batches[i + 1];
    }
    producer->batches[producer->batch_count++] = batch;
}

static void open_transaction(repl__producers *producers, repl__producer *producer,
                             int64_t first_offset)
{
    repl__producer *older = producers->newest_open;
    while (older && older->txn_first_offset > first_offset)
        older = older->older_open;
    repl__producer **forward = older ? &older->newer_open : &producers->oldest_open;
    repl__producer **backward = *forward ? &(*forward)->older_open : &producers->newest_open;
    producer->txn_first_offset = first_offset;
    producer->older_open = older;
    producer->newer_open = *forward;
    *forward = *backward = producer;
}

static void close_transaction(repl__producers *producers, repl__producer *producer,
                              int64_t marker_offset)
{
    repl__producer *older = producer->older_open;
    repl__producer *newer = producer->newer_open;
    *(older ? &older->newer_open : &producers->oldest_open) = newer;
    *(newer ? &newer->older_open : &producers->newest_open) = older;

    /* One that began later and ended sooner can never be the first unstable one again. */
    while (producers->ended_count > producers->ended_first &&
           producers->ended[producers->ended_count - 1].first_offset > producer->txn_first_offset)
        producers->ended_count--;
    producers->ended[producers->ended_count++] =
        (struct repl__ended_txn){producer->txn_first_offset, marker_offset};
    producer->txn_first_offset = -1;
}

static int reserve_endings(repl__producers *producers, size_t extra)
{
    if (extra <= producers->ended_capacity - producers->ended_count)
        return 0;
    size_t live = producers->ended_count - producers->ended_first;
    if (producers->ended_first > live) {
        memcpy(producers->ended, producers->ended + producers->ended_first,
               live * sizeof *producers->ended);
        producers->ended_first = 0;
        producers->ended_count = live;
    }
    return repl__grow(producers->mem, &producers->ended, &producers->ended_capacity,
                      producers->ended_count + extra, sizeof *producers->ended);
}

int repl__producers_restore(repl__producers *producers, const repl__producer *saved)
{
    repl__producer *producer = enter(producers, saved->id);
    if (!producer)
        return REPL_ENOMEM;
    note_activity(producers, producer, saved->epoch, saved->last_timestamp);
    producer->coordinator_epoch = saved->coordinator_epoch;
    for (size_t i = 0; i < saved->batch_count; i++)
        remember(producer, saved->batches[i]);
    if (saved->txn_first_offset >= 0 && producer->txn_first_offset < 0)
        open_transaction(producers, producer, saved->txn_first_offset);
    return 0;
}

int repl__producers_clone(repl__producers *copy, const repl__producers *source)
{
    *copy = repl__producers_on(source->mem, source->hash_seed);
    copy->greatest_id = source->greatest_id;
    int rc = reserve_endings(copy, source->ended_count - source->ended_first);
    for (size_t i = source->ended_first; !rc && i < source->ended_count; i++)
        copy->ended[copy->ended_count++] = source->ended[i];
    for (const repl__producer *open = source->oldest_open; open && !rc; open = open->newer_open)
        rc = repl__producers_restore(copy, open);
    REPL__TABLE_EACH (node, &source->table) {
        const repl__producer *producer = producer_of(node);
        if (!rc && producer->known && producer->txn_first_offset < 0)
            rc = repl__producers_restore(copy, producer);
    }
    if (rc)
        repl__producers_release(copy);
    return rc;
}

static const repl__producer_batch *find_duplicate(const repl__producer *producer,
                                                  const uint8_t *batch)
{
    if (repl__batch_producer_epoch(batch) != producer->epoch)
        return NULL;
    for (size_t i = 0; i < producer->batch_count; i++) {
        const repl__producer_batch *kept = &producer->batches[i];
        if (kept->last_sequence == repl__batch_last_sequence(batch) &&
            kept->offset_delta == repl__batch_last_delta(batch))
            return kept;
    }
    return NULL;
}

static int check_sequence(const repl__producer *producer, const uint8_t *batch, uint32_t flags,
                          repl_error *err)
{
    bool starts_anywhere =
        !(flags & REPL__PRODUCERS_TXN_V2) || !repl__batch_is_transactional(batch);
    if (!producer && starts_anywhere)
        return 0;
    int32_t expected = 0;
    if (producer && producer->batch_count && producer->epoch == repl__batch_producer_epoch(batch))
        expected =
            repl__sequence_add(producer->batches[producer->batch_count - 1].last_sequence, 1);
    if (repl__batch_base_sequence(batch) == expected)
        return 0;
    return repl__reject(err, KAFKA_OUT_OF_ORDER_SEQUENCE_NUMBER,
                        "producer %" PRId64 " sent sequence %" PRId32 " where %" PRId32 " is due",
                        repl__batch_producer_id(batch), repl__batch_base_sequence(batch), expected);
}

static int check_marker(const repl__producer *producer, const uint8_t *batch, uint32_t flags,
                        repl_error *err)
{
    int type;
    int32_t coordinator_epoch;
    int rc = repl__marker_read(batch, &type, &coordinator_epoch, err);
    if (rc || !producer || (type != REPL__CONTROL_ABORT && type != REPL__CONTROL_COMMIT))
        return rc;
    if (flags & REPL__PRODUCERS_TXN_V2 && producer->txn_first_offset >= 0 &&
        repl__batch_producer_epoch(batch) == producer->epoch && producer->epoch < INT16_MAX)
        return repl__reject(err, KAFKA_INVALID_PRODUCER_EPOCH,
                            "the marker for producer %" PRId64 " does not raise its epoch %d",
                            producer->id, producer->epoch);
    if (coordinator_epoch < producer->coordinator_epoch)
        return repl__reject(err, KAFKA_TRANSACTION_COORDINATOR_FENCED,
                            "coordinator epoch %" PRId32 " is older than %" PRId32,
                            coordinator_epoch, producer->coordinator_epoch);
    return 0;
}

int repl__producers_check(const repl__producers *producers, const uint8_t *batch, uint32_t flags,
                          const repl__producer_batch **duplicate, repl_error *err)
{
    *duplicate = NULL;
    int64_t id = repl__batch_producer_id(batch);
    if (id < 0)
        return 0;
    const repl__producer *producer = repl__producers_find(producers, id);
    if (producer && repl__batch_producer_epoch(batch) < producer->epoch)
        return repl__reject(err, KAFKA_INVALID_PRODUCER_EPOCH,
                            "producer %" PRId64 " sent epoch %d, which is older than %d", id,
                            repl__batch_producer_epoch(batch), producer->epoch);
    if (repl__batch_is_control(batch))
        return check_marker(producer, batch, flags, err);
    if (!(flags & REPL__PRODUCERS_COORDINATOR)) {
        *duplicate = producer ? find_duplicate(producer, batch) : NULL;
        if (*duplicate)
            return 0;
        int rc = check_sequence(producer, batch, flags, err);
        if (rc)
            return rc;
    }
    if (producer && producer->txn_first_offset >= 0 && !repl__batch_is_transactional(batch))
        return repl__reject(err, KAFKA_INVALID_TXN_STATE,
                            "producer %" PRId64 " wrote outside its open transaction", id);
    return 0;
}

static int reserve_one(repl__producers *producers, const uint8_t *batch, size_t *markers,
                       repl_error *err)
{
    int64_t id = repl__batch_producer_id(batch);
    if (id < 0)
        return 0;
    if (repl__batch_is_control(batch)) {
        int type;
        int rc = repl__marker_read(batch, &type, NULL, err);
        if (rc)
            return rc;
        if (reserve_endings(producers, ++*markers))
            return repl__fail_memory(err);
    }
    return enter(producers, id) ? 0 : repl__fail_memory(err);
}

int repl__producers_reserve(repl__producers *producers, const uint8_t *batches, size_t length,
                            repl_error *err)
{
    size_t markers = 0;
    int rc = 0;
    for (size_t at = 0; at < length && !rc; at += repl__batch_size(batches + at))
        rc = reserve_one(producers, batches + at, &markers, err);
    return rc;
}

static bool apply_marker(repl__producers *producers, repl__producer *producer, const uint8_t *batch,
                         repl__abort *aborted)
{
    int type;
    int32_t coordinator_epoch;
    if (repl__marker_read(batch, &type, &coordinator_epoch, NULL) ||
        (type != REPL__CONTROL_ABORT && type != REPL__CONTROL_COMMIT))
        return false;
    note_activity(producers, producer, repl__batch_producer_epoch(batch),
                  repl__batch_max_timestamp(batch));
    producer->coordinator_epoch = coordinator_epoch;
    int64_t first_offset = producer->txn_first_offset;
    if (first_offset < 0)
        return false;
    int64_t marker_offset = repl__batch_base_offset(batch);
    close_transaction(producers, producer, marker_offset);
    if (type == REPL__CONTROL_COMMIT)
        return false;
    const repl__producer *open = producers->oldest_open;
    *aborted = (repl__abort){producer->id, first_offset, marker_offset,
                             open ? open->txn_first_offset : marker_offset + 1};
    return true;
}

bool repl__producers_apply(repl__producers *producers, const uint8_t *batch, repl__abort *aborted)
{
    int64_t id = repl__batch_producer_id(batch);
    if (id < 0)
        return false;
    repl__producer *producer = look_up(producers, id);
    if (repl__batch_is_control(batch))
        return apply_marker(producers, producer, batch, aborted);
    int64_t timestamp = repl__batch_max_timestamp(batch);
    note_activity(producers, producer, repl__batch_producer_epoch(batch), timestamp);
    remember(producer, (repl__producer_batch){repl__batch_last_offset(batch), timestamp,
                                              repl__batch_last_sequence(batch),
                                              repl__batch_last_delta(batch)});
    if (producer->txn_first_offset < 0 && repl__batch_is_transactional(batch))
        open_transaction(producers, producer, repl__batch_base_offset(batch));
    return false;
}

int repl__producers_replay(repl__producers *producers, const uint8_t *batch, repl__abort *aborted,
                           repl_error *err)
{
    aborted->producer_id = -1;
    size_t markers = 0;
    int rc = reserve_one(producers, batch, &markers, err);
    if (!rc)
        repl__producers_apply(producers, batch, aborted);
    return rc;
}

void repl__producers_settle(repl__producers *producers, int64_t high_watermark)
{
    while (producers->ended_first < producers->ended_count &&
           producers->ended[producers->ended_first].marker_offset < high_watermark)
        producers->ended_first++;
    if (producers->ended_first == producers->ended_count)
        producers->ended_first = producers->ended_count = 0;
}

int64_t repl__producers_first_unstable(const repl__producers *producers)
{
    int64_t open = producers->oldest_open ? producers->oldest_open->txn_first_offset : -1;
    if (producers->ended_first == producers->ended_count)
        return open;
    int64_t ended = producers->ended[producers->ended_first].first_offset;
    return open < 0 ? ended : REPL__MIN(open, ended);
}

void repl__producers_expire(repl__producers *producers, int64_t now_ms, int64_t expiration_ms)
{
    REPL__TABLE_EACH (node, &producers->table) {
        repl__producer *producer = producer_of(node);
        bool expired = producer->last_timestamp <= now_ms - expiration_ms;
        if (!producer->known || (expired && producer->txn_first_offset < 0))
            drop(producers, producer);
    }
    if (producers->table.count == 0)
        repl__table_release(&producers->table, producers->mem);
    if (producers->ended_count == 0) {
        repl__free(producers->mem, producers->ended);
        producers->ended = NULL;
        producers->ended_capacity = 0;
    }
}
