#include "model.h"

#include <stdlib.h>

#include "support/random.h"

#define PRODUCERS 3 /* The first is idempotent, the others transactional. */

static const char *const settings[] = {"segment.bytes", "900", "index.interval.bytes", "150", NULL};

static int64_t pick(model *m, int64_t bound)
{
    return (int64_t)random_below(&m->random, (uint64_t)bound);
}

static int64_t next_of(const model_batch *batch)
{
    return batch->spec.base_offset + batch->spec.count;
}

static int64_t end_of(const model_state *state)
{
    return state->count ? next_of(&state->batches[state->count - 1]) : state->first_offset;
}

static void cut_at(model_state *state, int64_t offset)
{
    while (state->count && end_of(state) > offset)
        state->count--;
    state->start = REPL__MIN(state->start, end_of(state));
    state->cursor = REPL__MIN(state->cursor, end_of(state));
}

/* The marker that ends the batch's transaction, or NULL. */
static const model_batch *marker_of(const model_state *state, size_t index)
{
    for (size_t i = index + 1; i < state->count; i++) {
        if (state->batches[i].is_marker &&
            state->batches[i].spec.producer_id == state->batches[index].spec.producer_id)
            return &state->batches[i];
    }
    return NULL;
}

static int32_t next_sequence(const model_state *state, int64_t producer_id)
{
    for (size_t i = state->count; i-- > 0;) {
        const model_batch *batch = &state->batches[i];
        if (!batch->is_marker && batch->spec.producer_id == producer_id)
            return batch->spec.sequence + batch->spec.count;
    }
    return 0;
}

model *model_new(uint64_t seed, int mode)
{
    model *m = calloc(1, sizeof *m);
    ck_assert_ptr_nonnull(m);
    fixture_begin(&m->f, seed, mode, settings);
    m->random = seed;
    return m;
}

static void hand_back(model *m)
{
    if (m->held)
        OK(repl_engine_finish_job(m->f.w->engine, m->held, ERR));
    m->held = NULL;
}

void model_free(model *m)
{
    hand_back(m);
    fixture_end(&m->f);
    free(m);
}

/* Returns whether a call that gave REPL_EAGAIN is worth repeating. */
static bool run_jobs(model *m)
{
    bool was_holding = m->held;
    hand_back(m);
    bool has_news = world_run_jobs(m->f.w) || was_holding;
    repl_event event = {.size = sizeof event};
    while (!repl_engine_next_event(m->f.w->engine, &event))
        has_news = true;
    return has_news;
}

/* Waits for work that a call has started. */
static int await(model *m, int rc)
{
    run_jobs(m);
    if (!rc)
        rc = repl_log_status(m->f.log, ERR);
    return !rc && m->f.log->sync.failed ? repl__log_fault(m->f.log, ERR) : rc;
}

int model_open(model *m)
{
    return try_open(&m->f);
}

int model_close(model *m)
{
    hand_back(m);
    int rc = repl_log_close(m->f.log, ERR);
    m->f.log = NULL;
    world_run_jobs(m->f.w);
    return rc;
}

static model_batch *add_batch(model *m)
{
    ck_assert_uint_lt(m->intended.count, MODEL_BATCHES);
    model_batch *batch = &m->intended.batches[m->intended.count];
    *batch = (model_batch){.spec = {.count = 1 + (int)pick(m, 3),
                                    .timestamp = T0 + m->next_tag * 3 + pick(m, 40),
                                    .value_bytes = 8 + (size_t)pick(m, 40),
                                    .tag = m->next_tag,
                                    .base_offset = end_of(&m->intended),
                                    .epoch = m->epoch}};
    m->next_tag++;
    m->intended.count++;
    return batch;
}

static int send(model *m, bool as_leader)
{
    fixture *f = &m->f;
    int rc = as_leader ? repl_log_set_epoch(f->log, m->epoch, ERR) : 0;
    if (!rc) {
        do
            rc = as_leader ? repl_log_append(f->log, f->batch.data, f->batch.length, NULL, ERR)
                           : repl_log_replicate(f->log, f->batch.data, f->batch.length, ERR);
        while (rc == REPL_EAGAIN && run_jobs(m));
    }
    repl__buffer_clear(&f->batch);
    return rc;
}

static int step_append(model *m)
{
    bool as_leader = pick(m, 3);
    m->epoch += pick(m, 8) == 0;
    for (int64_t left = 1 + pick(m, 2); left > 0; left--) {
        int64_t producer_id = pick(m, PRODUCERS + 1);
        int32_t sequence = next_sequence(&m->intended, producer_id);
        batch_spec *spec = &add_batch(m)->spec;
        spec->producer_id = producer_id;
        spec->sequence = sequence;
        spec->transactional = producer_id > 1;
        if (!as_leader && pick(m, 12) == 0)
            spec->base_offset += 1 + pick(m, 5);
        batch_spec sent = *spec;
        sent.base_offset = as_leader ? 0 : sent.base_offset;
        put_batch(&m->f, sent);
    }
    return send(m, as_leader);
}

static int step_marker(model *m)
{
    model_batch *marker = add_batch(m);
    marker->is_marker = true;
    marker->commits = pick(m, 2);
    marker->spec.count = 1;
    marker->spec.timestamp = m->f.w->wall_ms;
    marker->spec.producer_id = 2 + pick(m, PRODUCERS - 1);
    int rc = repl_log_set_epoch(m->f.log, m->epoch, ERR);
    if (rc)
        return rc;
    do
        rc = repl_log_append_marker(m->f.log, marker->spec.producer_id, 0, 0,
                                    marker->commits ? REPL_MARKER_COMMIT : 0, NULL, ERR);
    while (rc == REPL_EAGAIN && run_jobs(m));
    return rc;
}

static int64_t pick_offset(model *m)
{
    return m->now.start + pick(m, end_of(&m->now) - m->now.start + 1);
}

static void begin_cut(model *m)
{
    m->cut_is_open = true;
    m->durable = REPL__MIN(m->durable, end_of(&m->intended));
    m->durable_start = REPL__MIN(m->durable_start, m->intended.start);
    m->epoch++;
}

static int step_truncate(model *m)
{
    int64_t offset = REPL__MAX(pick_offset(m), end_of(&m->now) - 25);
    /* In a segment that begins with a gap, the end falls to that segment's base. */
    cut_at(&m->intended, offset);
    if (end_of(&m->intended) < repl__log_first_base(m->f.log))
        m->intended = m->now;
    if (m->intended.count == m->now.count)
        return 0;
    begin_cut(m);
    int rc;
    do
        rc = repl_log_truncate(m->f.log, offset, ERR);
    while (rc == REPL_EAGAIN && run_jobs(m));
    return await(m, rc);
}

static int step_reset(model *m)
{
    model_state *state = &m->intended;
    state->count = 0;
    state->first_offset = state->start = pick(m, end_of(&m->now) + 20);
    state->cursor = REPL__MIN(state->cursor, state->start);
    begin_cut(m);
    return await(m, repl_log_reset(m->f.log, state->start, ERR));
}

static int step_delete(model *m)
{
    m->intended.start = pick_offset(m);
    int rc = await(m, repl_log_delete_before(m->f.log, m->intended.start, ERR));
    m->durable_start = rc ? m->durable_start : m->intended.start;
    return rc;
}

static int step_cursor(model *m)
{
    m->intended.cursor = pick_offset(m);
    return await(m, repl_log_set_cursor(m->f.log, "c", m->intended.cursor, ERR));
}

/* Runs one job now and hands it back later, so that operations fall in between. */
static int step_jobs(model *m)
{
    hand_back(m);
    m->held = repl_engine_take_job(m->f.w->engine);
    if (m->held)
        repl_job_run(m->held);
    return repl_log_status(m->f.log, ERR);
}

static int step_sync(model *m)
{
    return repl_log_sync(m->f.log, ERR);
}

static int step_wait(model *m)
{
    hand_back(m);
    world_advance(m->f.w, 31000);
    return await(m, 0);
}

static int conclude(model *m, int rc)
{
    if (rc)
        return rc;
    m->now = m->intended;
    m->cut_is_open = false;
    m->durable = describe(&m->f).durable_offset;
    ck_assert_int_eq(describe(&m->f).end_offset, end_of(&m->now));
    return 0;
}

int model_append(model *m)
{
    return conclude(m, step_append(m));
}

int model_step(model *m)
{
    static const struct {
        int64_t weight;
        int (*run)(model *);
    } steps[] = {{46, step_append}, {10, step_marker},  {8, step_sync},
                 {18, step_jobs},   {6, step_truncate}, {2, step_reset},
                 {4, step_delete},  {3, step_cursor},   {3, step_wait}};
    size_t kind = 0;
    for (int64_t roll = pick(m, 100); roll >= steps[kind].weight; kind++)
        roll -= steps[kind].weight;
    return conclude(m, steps[kind].run(m));
}

static int64_t stable_of(const model_state *state)
{
    for (size_t i = 0; i < state->count; i++) {
        if (state->batches[i].spec.transactional && !marker_of(state, i))
            return REPL__MAX(state->batches[i].spec.base_offset, state->start);
    }
    return end_of(state);
}

/* Whether the log gives just the model's records, from an offset on. */
static bool reads_match(model *m, const model_state *state, int64_t from, uint32_t isolation)
{
    bool committed = isolation == REPL_READ_COMMITTED;
    int64_t bound = committed ? stable_of(state) : end_of(state);
    int64_t at = from;
    repl_record record;
    for (size_t i = 0; i < state->count; i++) {
        const batch_spec *spec = &state->batches[i].spec;
        if (state->batches[i].is_marker || next_of(&state->batches[i]) > bound ||
            (committed && spec->transactional && next_of(&state->batches[i]) > from &&
             !marker_of(state, i)->commits))
            continue;
        for (int64_t offset = REPL__MAX(spec->base_offset, from);
             offset < next_of(&state->batches[i]); offset++) {
            if (try_read(&m->f, &at, isolation, &record) || record.offset != offset ||
                repl__load_i64(record.value) != spec->tag)
                return false;
        }
    }
    return try_read(&m->f, &at, isolation, &record) == REPL_EEND;
}

static int64_t first_at_time(const model_state *state, int64_t timestamp)
{
    for (size_t i = 0; i < state->count; i++) {
        const batch_spec *spec = &state->batches[i].spec;
        for (int k = 0; k < spec->count; k++) {
            if (spec->timestamp + k >= timestamp && spec->base_offset + k >= state->start)
                return spec->base_offset + k;
        }
    }
    return -1;
}

static void check_batch(model *m, const model_batch *batch)
{
    const batch_spec *spec = &batch->spec;
    if (next_of(batch) <= m->now.start)
        return;
    ck_assert_int_eq(repl__epochs_at(&m->f.log->epochs, next_of(batch) - 1), spec->epoch);
    ck_assert_int_eq(offset_at_time(&m->f, spec->timestamp),
                     first_at_time(&m->now, spec->timestamp));
    if (batch->is_marker || !spec->producer_id)
        return;
    const repl__producer *producer = repl__producers_find(&m->f.log->producers, spec->producer_id);
    ck_assert(producer && producer->batch_count);
    ck_assert_int_eq(producer->batches[producer->batch_count - 1].last_sequence + 1,
                     next_sequence(&m->now, spec->producer_id));
}

void model_check(model *m)
{
    const model_state *state = &m->now;
    repl_log_info info = describe(&m->f);
    ck_assert_int_eq(info.start_offset, state->start);
    ck_assert_int_eq(info.end_offset, end_of(state));
    ck_assert_int_eq(info.stable_offset, stable_of(state));
    ck_assert(reads_match(m, state, state->start, REPL_READ_UNCOMMITTED));
    ck_assert(reads_match(m, state, pick_offset(m), REPL_READ_COMMITTED));
    for (size_t i = 0; i < state->count; i++)
        check_batch(m, &state->batches[i]);
    int64_t cursor;
    OK(repl_log_get_cursor(m->f.log, "c", &cursor, ERR));
    ck_assert_int_eq(cursor, REPL__MAX(state->cursor, state->start));
    ck_assert_msg(!strstr(m->f.w->messages, "does not agree"), "%.1500s", m->f.w->messages);
}

/* Whether the log is a prefix of the state, which is then cut to it. */
static bool adopt(model *m, model_state *state, const repl_log_info *info)
{
    cut_at(state, info->end_offset);
    if (end_of(state) != info->end_offset || info->start_offset < state->first_offset)
        return false;
    state->start = info->start_offset;
    return reads_match(m, state, state->start, REPL_READ_UNCOMMITTED);
}

void model_crash(model *m, bool loses_power)
{
    m->held = NULL;
    m->f.w->fail_allocation = 0;
    if (loses_power)
        cut_power(&m->f, pick(m, 3) ? MEMFS_LOSE_SOME : MEMFS_LOSE_ALL);
    else
        kill_process(&m->f);
    OK(try_open(&m->f));
    repl_log_info info = describe(&m->f);
    ck_assert_int_ge(info.end_offset, m->durable);
    ck_assert_int_ge(info.start_offset, m->durable_start);
    ck_assert_int_le(info.start_offset, REPL__MAX(m->now.start, m->intended.start));
    if (!loses_power && !m->may_have_lost)
        ck_assert_int_ge(info.end_offset, REPL__MIN(end_of(&m->now), end_of(&m->intended)));

    int64_t cursor;
    OK(repl_log_get_cursor(m->f.log, "c", &cursor, ERR));
    ck_assert(cursor == REPL__MAX(m->now.cursor, info.start_offset) ||
              cursor == REPL__MAX(m->intended.cursor, info.start_offset));
    if (adopt(m, &m->intended, &info))
        m->now = m->intended;
    else
        ck_assert_msg(m->cut_is_open && adopt(m, &m->now, &info), "the log holds other records");
    /* A cursor below the start reads as the start, until a cut lowers that. */
    OK(await(m, repl_log_set_cursor(m->f.log, "c", cursor, ERR)));
    m->now.cursor = cursor;
    m->intended = m->now;
    m->cut_is_open = m->may_have_lost = false;
    m->durable = info.durable_offset;
    model_check(m);
}
