/* Turns a shard's batches into calls of its machine: those of the log, and those just written. */
#include "coordinator/state.h"
#include "record/control.h"

#define STEP_BYTES (128 << 10)
#define RECORD_WORK 2

static int replay_marker(repl__shard *shard, const uint8_t *batch, repl_error *err)
{
    const repl__state_machine *machine = shard->coordinator->machine;
    int type;
    int rc = repl__marker_read(batch, &type, NULL, err);
    if (rc || !machine->replay_marker ||
        (type != REPL__CONTROL_ABORT && type != REPL__CONTROL_COMMIT))
        return rc;
    return machine->replay_marker(shard, repl__batch_producer_id(batch),
                                  type == REPL__CONTROL_COMMIT, err);
}

static int replay_records(repl__shard *shard, const uint8_t *batch, int64_t shift, repl_error *err)
{
    const repl__state_machine *machine = shard->coordinator->machine;
    repl__arena *arena = &repl__runtime_of(shard->coordinator)->arena;
    repl__codecs *codecs = repl__engine_codecs(shard->engine);
    if (!codecs)
        return repl__fail_memory(err);
    repl__replayed replayed = {
        .producer_id = repl__batch_is_transactional(batch) ? repl__batch_producer_id(batch) : -1};
    repl__walk walk;
    repl__record record;
    int rc = repl__walk_start(&walk, codecs, batch, err);
    while (!rc && !(rc = repl__walk_next(&walk, &record, err))) {
        repl__turn_spend(shard->engine, RECORD_WORK);
        repl__arena_reset(arena);
        replayed.offset = record.offset + shift;
        rc = repl__keyed_record_read(machine->schemas, &record, arena, &replayed.record, err);
        if (!rc && replayed.record.schema)
            rc = machine->replay(shard, &replayed, err);
    }
    return rc == REPL_EEND ? 0 : rc;
}

int repl__shard_replay(repl__hosted_shard *self, const uint8_t *batch, int64_t base_offset,
                       repl_error *err)
{
    int64_t shift = base_offset - repl__batch_base_offset(batch);
    self->end_offset = repl__batch_next_offset(batch) + shift;
    int rc = repl__batch_is_control(batch) ? replay_marker(&self->shard, batch, err)
                                           : replay_records(&self->shard, batch, shift, err);
    if (rc)
        repl__error_prefix(err, "the batch at offset %lld", (long long)base_offset);
    return rc;
}

static int replay_run(repl__hosted_shard *self, const repl__buffer *run, repl_error *err)
{
    int rc = 0;
    for (size_t at = 0, size = 0; !rc && at < run->length; at += size) {
        const uint8_t *batch = run->data + at;
        repl__batch_state state = repl__batch_check(batch, run->length - at, &size);
        if (state != REPL__BATCH_GOOD)
            return repl__fail_at(err, REPL_ECORRUPT, NULL, -1, self->end_offset, "%s",
                                 repl__batch_state_text(state));
        rc = repl__shard_replay(self, batch, repl__batch_base_offset(batch), err);
    }
    return rc;
}

/* It reads past the high watermark, as a new leader keeps and commits all that it has. */
int repl__shard_read(repl__hosted_shard *self, repl_error *err)
{
    repl_log *log = self->partition->log;
    const repl__log_offsets *offsets = repl__log_offsets_of(log);
    repl__log_query query = {.offset = REPL__MAX(self->end_offset, offsets->start),
                             .isolation = REPL_READ_APPENDED,
                             .most_bytes = STEP_BYTES,
                             .at_least_one = true,
                             .read_ahead = true};
    repl__log_range range;
    int rc = repl__log_locate(log, &query, &range, err);
    if (rc)
        return rc;
    /* Compaction can leave a gap before the end. */
    if (!range.length) {
        self->end_offset = offsets->end;
        return REPL_EEND;
    }
    repl__buffer run = repl__buffer_on(self->shard.mem);
    rc = repl__log_copy(log, &range, &run, err);
    if (!rc)
        rc = replay_run(self, &run, err);
    repl__buffer_release(&run);
    return rc;
}
