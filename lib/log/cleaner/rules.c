/* Nothing at or above mapped_offset is changed, so the map knows of every newer record that could
 * displace one that is. */
#include "log/cleaner/rules.h"

#include "record/control.h"

/* A transaction of which this pass has met a batch, but not yet the marker. */
typedef struct open_txn {
    repl__table_node node;
    int64_t producer_id;
    bool aborted;
} open_txn;

static open_txn *find_txn(const repl__clean_rules *rules, int64_t producer_id, uint64_t hash)
{
    for (repl__table_node *node = repl__table_find(&rules->open_txns, hash); node;
         node = repl__table_find_next(node)) {
        open_txn *txn = REPL__OWNER(node, open_txn, node);
        if (txn->producer_id == producer_id)
            return txn;
    }
    return NULL;
}

static void forget_txn(repl__clean_rules *rules, open_txn *txn)
{
    repl__table_remove(&rules->open_txns, &txn->node);
    repl__free(rules->mem, txn);
}

void repl__clean_end_noting(repl__clean_rules *rules)
{
    REPL__TABLE_EACH (node, &rules->open_txns)
        forget_txn(rules, REPL__OWNER(node, open_txn, node));
    repl__aborted_release(&rules->dirty_aborts);
}

void repl__clean_rules_release(repl__clean_rules *rules)
{
    repl__clean_end_noting(rules);
    repl__table_release(&rules->open_txns, rules->mem);
    repl__aborted_release(&rules->all_aborts);
    repl__producers_release(&rules->producers);
    repl__key_map_release(&rules->keys);
    repl__codecs_release(&rules->codecs);
    repl__buffer_release(&rules->verdicts);
}

/* A batch's place in its transaction. */
typedef struct txn_role {
    bool aborted_data;
    bool spent_marker; /* No batch of its transaction is left. */
    bool needed_abort;
} txn_role;

static int follow_marker(repl__clean_rules *rules, const uint8_t *batch, open_txn *txn,
                         txn_role *role, repl_error *err)
{
    int type;
    int rc = repl__marker_read(batch, &type, NULL, err);
    if (rc || (type != REPL__CONTROL_ABORT && type != REPL__CONTROL_COMMIT))
        return rc;
    role->spent_marker = !txn;
    if (!txn)
        return 0;
    /* Trusting a wrong index would let aborted records displace committed ones for good. */
    if (txn->aborted != (type == REPL__CONTROL_ABORT))
        return repl__fail_at(err, REPL_ECORRUPT, NULL, -1, repl__batch_base_offset(batch),
                             "the aborted-transaction index disagrees with this marker");
    role->needed_abort = txn->aborted;
    forget_txn(rules, txn);
    return 0;
}

static int follow_txn(repl__clean_rules *rules, repl__aborted *aborts, const uint8_t *batch,
                      txn_role *role, repl_error *err)
{
    *role = (txn_role){0};
    if (!repl__batch_is_transactional(batch))
        return 0;
    int rc = repl__aborted_check(aborts, batch, &role->aborted_data, err);
    if (rc)
        return rc;
    int64_t producer_id = repl__batch_producer_id(batch);
    uint64_t hash = repl__hash_number(rules->hash_seed, (uint64_t)producer_id);
    open_txn *txn = find_txn(rules, producer_id, hash);
    if (repl__batch_is_control(batch))
        return follow_marker(rules, batch, txn, role, err);
    if (txn)
        return 0;
    txn = repl__alloc(rules->mem, sizeof *txn);
    if (!txn)
        return repl__fail_memory(err);
    *txn = (open_txn){.producer_id = producer_id, .aborted = role->aborted_data};
    if (!repl__table_insert(&rules->open_txns, rules->mem, &txn->node, hash))
        return 0;
    repl__free(rules->mem, txn);
    return repl__fail_memory(err);
}

/* A walk that also checks the order of offsets, on which the map depends. */
typedef struct ordered_walk {
    repl__walk walk;
    int64_t least_offset, last_offset;
} ordered_walk;

static int start_walk(repl__clean_rules *rules, const uint8_t *batch, ordered_walk *records,
                      repl_error *err)
{
    records->last_offset = repl__batch_last_offset(batch);
    records->least_offset = repl__batch_is_v2(batch)
                                ? repl__batch_base_offset(batch)
                                : REPL__MAX(records->last_offset - INT32_MAX, 0);
    int rc = repl__walk_start(&records->walk, &rules->codecs, batch, err);
    if (repl__batch_codec(batch) != REPL_CODEC_NONE)
        rules->work_bytes += rules->codecs.plain.length;
    return rc;
}

static int next_record(ordered_walk *records, repl__record *record, repl_error *err)
{
    int rc = repl__walk_next(&records->walk, record, err);
    if (rc)
        return rc;
    if (record->offset < records->least_offset || record->offset > records->last_offset)
        return repl__fail_at(err, REPL_ECORRUPT, NULL, -1, records->last_offset,
                             "the batch's records are not in the order of their offsets");
    records->least_offset = record->offset + 1;
    return 0;
}

static int note_keys(repl__clean_rules *rules, const uint8_t *batch, repl_error *err)
{
    ordered_walk records;
    repl__record record;
    int rc = start_walk(rules, batch, &records, err);
    while (!rc && !(rc = next_record(&records, &record, err))) {
        if (!record.key || record.offset < rules->dirty_offset)
            continue;
        rc = repl__key_map_put(&rules->keys, record.key, record.key_length, record.offset);
        if (rc == REPL_ENOMEM)
            return repl__fail_memory(err);
        if (rc == REPL_ELIMIT) {
            rules->map_is_full = true;
            rules->mapped_offset = record.offset;
            return 0;
        }
    }
    return rc == REPL_EEND ? 0 : rc;
}

int repl__clean_note(repl__clean_rules *rules, const uint8_t *batch, repl_error *err)
{
    if (repl__batch_last_offset(batch) < rules->dirty_offset)
        return 0;
    txn_role role;
    int rc = follow_txn(rules, &rules->dirty_aborts, batch, &role, err);
    rules->mapped_offset = repl__batch_next_offset(batch);
    if (rc || role.aborted_data || repl__batch_is_control(batch))
        return rc;
    return note_keys(rules, batch, err);
}

static bool has_horizon(const uint8_t *batch)
{
    return repl__batch_flags(batch) & REPL_BATCH_DELETE_HORIZON;
}

static bool is_past_horizon(const repl__clean_rules *rules, const uint8_t *batch)
{
    return has_horizon(batch) && repl__batch_base_timestamp(batch) <= rules->now_ms;
}

/* A replica that rebuilds its state from the batches must find each producer's sequence and epoch,
 * and the offset at which the compacted part ends. */
static bool must_leave_header(const repl__clean_rules *rules, const uint8_t *batch)
{
    if (repl__batch_next_offset(batch) == rules->mapped_offset)
        return true;
    int64_t producer_id = repl__batch_producer_id(batch);
    const repl__producer *producer =
        producer_id < 0 ? NULL : repl__producers_find(&rules->producers, producer_id);
    if (!producer)
        return false;
    if (producer->batch_count)
        return producer->batches[producer->batch_count - 1].last_offset ==
               repl__batch_last_offset(batch);
    return repl__batch_is_control(batch) && producer->epoch == repl__batch_producer_epoch(batch);
}

/* Magic 0 and 1 become magic 2, which needs an epoch: the one before it, or 0. */
static repl__build build_in_place_of(const repl__clean_rules *rules, const uint8_t *batch,
                                     int64_t first_offset, repl__buffer *out)
{
    repl__build build = repl__build_like(out, batch);
    build.level = rules->levels[build.codec];
    if (!repl__batch_is_v2(batch)) {
        build.base_offset = first_offset;
        build.last_delta = (int32_t)(repl__batch_last_offset(batch) - first_offset);
        build.leader_epoch = rules->leader_epoch;
    }
    return build;
}

static int put_unchanged(const uint8_t *batch, repl__buffer *out, bool *changed, repl_error *err)
{
    *changed = false;
    repl__put(out, batch, repl__batch_size(batch));
    return out->failed ? repl__fail_memory(err) : 0;
}

static int put_without_records(const repl__clean_rules *rules, const uint8_t *batch,
                               repl__buffer *out, bool *changed, repl_error *err)
{
    if (!must_leave_header(rules, batch))
        return 0;
    if (repl__batch_count(batch) == 0)
        return put_unchanged(batch, out, changed, err);
    repl__build build = build_in_place_of(rules, batch, repl__batch_last_offset(batch), out);
    build.codec = REPL_CODEC_NONE;
    build.flags &= ~(uint32_t)REPL_BATCH_DELETE_HORIZON;
    build.base_timestamp = -1;
    build.max_timestamp = repl__batch_max_timestamp(batch);
    return repl__build_finish(&build, NULL, err);
}

static bool is_live(const repl__clean_rules *rules, const uint8_t *batch,
                    const repl__record *record)
{
    if (repl__batch_is_control(batch) || record->offset >= rules->mapped_offset)
        return true;
    return record->key && (record->value || !is_past_horizon(rules, batch)) &&
           repl__key_map_get(&rules->keys, record->key, record->key_length) <= record->offset;
}

typedef struct survey {
    size_t live_count;
    int64_t first_live_offset;
    bool has_tombstone;
} survey;

/* Leaves one byte for each record in rules->verdicts. */
static int judge_records(repl__clean_rules *rules, const uint8_t *batch, ordered_walk records,
                         survey *found, repl_error *err)
{
    repl__buffer_clear(&rules->verdicts);
    repl__record record;
    int rc;
    while (!(rc = next_record(&records, &record, err))) {
        bool live = is_live(rules, batch, &record);
        repl__put_i8(&rules->verdicts, (int8_t)live);
        if (live && !found->live_count++)
            found->first_live_offset = record.offset;
        found->has_tombstone |= live && !record.value;
    }
    if (rc != REPL_EEND)
        return rc;
    return rules->verdicts.failed ? repl__fail_memory(err) : 0;
}

static int put_live_records(repl__clean_rules *rules, const uint8_t *batch, bool is_spent_marker,
                            repl__buffer *out, bool *changed, repl_error *err)
{
    ordered_walk records;
    survey found = {0};
    int rc = start_walk(rules, batch, &records, err);
    if (!rc)
        rc = judge_records(rules, batch, records, &found, err);
    if (rc)
        return rc;
    if (!found.live_count)
        return put_without_records(rules, batch, out, changed, err);
    /* A tombstone's time starts only when the records that it deletes are gone. */
    bool needs_horizon = (found.has_tombstone || is_spent_marker) && !has_horizon(batch) &&
                         repl__batch_last_offset(batch) < rules->mapped_offset;
    if (found.live_count == rules->verdicts.length && !needs_horizon)
        return put_unchanged(batch, out, changed, err);

    repl__build build = build_in_place_of(rules, batch, found.first_live_offset, out);
    if (needs_horizon) {
        build.flags |= REPL_BATCH_DELETE_HORIZON;
        build.base_timestamp = rules->horizon_ms;
    }
    repl__record record;
    for (size_t i = 0; !next_record(&records, &record, NULL); i++) {
        if (rules->verdicts.data[i])
            repl__build_put(&build, &record);
    }
    return repl__build_finish(&build, &rules->codecs, err);
}

int repl__clean_filter(repl__clean_rules *rules, const uint8_t *batch, repl__buffer *out,
                       repl__clean_result *result, repl_error *err)
{
    txn_role role;
    int rc = follow_txn(rules, &rules->all_aborts, batch, &role, err);
    if (rc)
        return rc;
    *result = (repl__clean_result){.changed = true, .keeps_abort = role.needed_abort};
    rules->leader_epoch = REPL__MAX(rules->leader_epoch, repl__batch_leader_epoch(batch));
    if (repl__batch_is_v2(batch) && repl__batch_base_offset(batch) >= rules->mapped_offset)
        return put_unchanged(batch, out, &result->changed, err);
    if (role.aborted_data || (role.spent_marker && is_past_horizon(rules, batch)))
        return put_without_records(rules, batch, out, &result->changed, err);
    return put_live_records(rules, batch, role.spent_marker, out, &result->changed, err);
}
