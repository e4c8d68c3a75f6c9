#include "log/cleaner/plan.h"

#include "base/engine.h"
#include "log/state.h"
#include "log/tiered.h"

bool repl__clean_applies(const repl_log *log)
{
    return repl__log_setting(log, REPL__CLEANUP_POLICY) & REPL__POLICY_COMPACT &&
           !repl__log_is_tiered(log) && repl__log_segment_count(log) > 1;
}

static int64_t find_dirty_offset(const repl_log *log)
{
    const repl__log_offsets *offsets = repl__log_offsets_of(log);
    int64_t saved = log->compaction.first_dirty_offset;
    return saved < offsets->start || saved > offsets->end ? offsets->start : saved;
}

static bool is_too_young(const repl_log *log, const repl__segment_info *segment, int64_t now_ms)
{
    int64_t lag_ms = repl__log_setting(log, REPL__MIN_COMPACTION_LAG_MS);
    int64_t newest_ms = segment->max_timestamp >= 0 ? segment->max_timestamp : segment->modified_ms;
    return lag_ms > 0 && newest_ms > now_ms - lag_ms;
}

/* Only records that are durable, committed and decided may displace others. */
static int choose_inputs(repl_log *log, repl__clean_round *round, repl_error *err)
{
    const repl__clean_rules *rules = &round->rules;
    for (size_t i = 0; i + 1 < repl__log_segment_count(log); i++) {
        repl__segment_info segment;
        int rc = repl__log_segment(log, i, &segment, err);
        if (rc)
            return rc;
        bool is_dirty = segment.next_offset > rules->dirty_offset;
        if (!segment.sealed || segment.next_offset > repl__log_offsets_of(log)->stable ||
            (is_dirty && is_too_young(log, &segment, rules->now_ms)))
            break;
        if (repl__grow(rules->mem, &round->inputs, &round->input_capacity, i + 1, sizeof segment))
            return repl__fail_memory(err);
        round->inputs[round->input_count++] = segment;
        round->current += !is_dirty;
    }
    return 0;
}

/* 0 if the first dirty batch is older than max.compaction.lag.ms, else REPL_EEND. */
static int check_overdue(repl_log *log, repl__clean_round *round, repl_error *err)
{
    int64_t lag_ms = repl__log_setting(log, REPL__MAX_COMPACTION_LAG_MS);
    if (lag_ms >= round->rules.now_ms)
        return REPL_EEND;
    repl__log_query query = {.offset = round->rules.dirty_offset,
                             .isolation = REPL_READ_APPENDED,
                             .most_bytes = 1,
                             .at_least_one = true};
    repl__log_range range;
    int rc = repl__log_find_range(log, &query, &range, err);
    if (rc || !range.length)
        return rc ? rc : REPL_EEND;
    range.length = REPL__MIN(range.length, REPL__BATCH_HEADER_BYTES);
    rc = repl__log_copy(log, &range, &round->large_batch, err);
    if (rc)
        return rc;
    int64_t oldest_ms = repl__batch_max_timestamp(round->large_batch.data);
    if (oldest_ms < 0)
        oldest_ms = round->inputs[round->current].modified_ms;
    return oldest_ms < round->rules.now_ms - lag_ms ? 0 : REPL_EEND;
}

static int check_due(repl_log *log, repl__clean_round *round, repl_error *err)
{
    double all_bytes = 0;
    double dirty_bytes = 0;
    for (size_t i = 0; i < round->input_count; i++) {
        all_bytes += (double)round->inputs[i].length_bytes;
        dirty_bytes += i < round->current ? 0 : (double)round->inputs[i].length_bytes;
    }
    if (dirty_bytes == 0)
        return REPL_EEND;
    if (dirty_bytes * REPL__RATIO_ONE >
        all_bytes * (double)repl__log_setting(log, REPL__MIN_CLEANABLE_RATIO))
        return 0;
    return check_overdue(log, round, err);
}

static int add_abort(void *aborts, int64_t producer_id, int64_t first_offset)
{
    return repl__aborted_add(aborts, producer_id, first_offset);
}

static int copy_transactions(repl_log *log, repl__clean_round *round, repl_error *err)
{
    repl__clean_rules *rules = &round->rules;
    int64_t end = round->inputs[round->input_count - 1].next_offset;
    rules->dirty_aborts = rules->all_aborts = repl__aborted_on(rules->mem, rules->hash_seed);
    int rc = repl__log_aborts(log, rules->dirty_offset, end, add_abort, &rules->dirty_aborts, err);
    if (!rc)
        rc = repl__log_aborts(log, round->inputs[0].base_offset, end, add_abort, &rules->all_aborts,
                              err);
    if (!rc)
        rc = repl__producers_clone(&rules->producers, repl__log_producers(log));
    return rc == REPL_ENOMEM ? repl__fail_memory(err) : rc;
}

static void copy_settings(repl_log *log, repl__clean_round *round)
{
    repl_engine *engine = log->engine;
    repl__clean_rules *rules = &round->rules;
    if (__builtin_add_overflow(rules->now_ms, repl__log_setting(log, REPL__DELETE_RETENTION_MS),
                               &rules->horizon_ms))
        rules->horizon_ms = INT64_MAX;
    repl__key_hash secret;
    secret.low = repl__random(engine);
    secret.high = repl__random(engine);
    rules->keys = repl__key_map_on(rules->mem, secret,
                                   (uint64_t)repl__log_setting(log, REPL__CLEANER_MAP_BYTES));
    rules->codecs.most_bytes = (size_t)repl__log_setting(log, REPL__MAX_DECOMPRESSED_BYTES);
    rules->levels[REPL_CODEC_GZIP] = (int)repl__log_setting(log, REPL__GZIP_LEVEL);
    rules->levels[REPL_CODEC_LZ4] = (int)repl__log_setting(log, REPL__LZ4_LEVEL);
    rules->levels[REPL_CODEC_ZSTD] = (int)repl__log_setting(log, REPL__ZSTD_LEVEL);

    int64_t interval_bytes = repl__log_setting(log, REPL__INDEX_INTERVAL_BYTES);
    int64_t most_entries =
        repl__log_setting(log, REPL__SEGMENT_INDEX_BYTES) / REPL__TIME_ENTRY_BYTES;
    int64_t indexable_bytes = most_entries * REPL__MAX(interval_bytes, REPL__BATCH_HEADER_BYTES);
    round->most_group_bytes = REPL__MIN(repl__budget_segment_bytes(log), (uint64_t)indexable_bytes);
    round->indexer = repl__indexer_on(rules->mem, 0, (uint32_t)interval_bytes);
}

int repl__clean_plan(repl_log *log, repl__clean_round *round, repl_error *err)
{
    if (!repl__clean_applies(log))
        return REPL_EEND;
    round->rules.hash_seed = log->engine->hash_seed;
    round->rules.now_ms = repl__wall_ms(log->engine);
    round->rules.dirty_offset = round->rules.mapped_offset = find_dirty_offset(log);
    int rc = choose_inputs(log, round, err);
    if (!rc)
        rc = check_due(log, round, err);
    if (!rc)
        rc = copy_transactions(log, round, err);
    if (!rc)
        copy_settings(log, round);
    return rc;
}
