/* The copy of an observer with no disk: only the batches that no image holds yet. */
#include "quorum/metadata_log.h"

#include "record/batch.h"

/* Far more than a leader has uncommitted, or in one transaction. */
#define MOST_TAIL_BYTES ((size_t)256 << 20)

typedef struct memory_copy {
    repl__metadata_log base;
    repl__buffer tail;
    int64_t tail_offset;  /* Where the tail starts. */
    int32_t epoch_before; /* Of what precedes the tail. */
    repl__task release;
    repl__task *closed;
} memory_copy;

static memory_copy *self_of(const repl__metadata_log *metadata_log)
{
    return REPL__OWNER(metadata_log, memory_copy, base);
}

/* A run of batches from the start of the tail. */
typedef struct prefix {
    size_t length;
    repl__diverging_epoch end;
} prefix;

static prefix prefix_within(const memory_copy *self, int64_t most_offset, int32_t most_epoch)
{
    prefix found = {0, {self->epoch_before, self->tail_offset}};
    while (found.length < self->tail.length) {
        const uint8_t *batch = self->tail.data + found.length;
        if (repl__batch_next_offset(batch) > most_offset ||
            repl__batch_leader_epoch(batch) > most_epoch)
            break;
        found.length += repl__batch_size(batch);
        found.end = (repl__diverging_epoch){repl__batch_leader_epoch(batch),
                                            repl__batch_next_offset(batch)};
    }
    return found;
}

static int prepare(repl__metadata_log *metadata_log, repl_error *err)
{
    (void)metadata_log;
    (void)err;
    return 0;
}

static int32_t last_epoch(const repl__metadata_log *metadata_log)
{
    return prefix_within(self_of(metadata_log), INT64_MAX, INT32_MAX).end.epoch;
}

static repl__diverging_epoch find_epoch(const repl__metadata_log *metadata_log, int32_t epoch)
{
    const memory_copy *self = self_of(metadata_log);
    if (epoch < self->epoch_before)
        return (repl__diverging_epoch){epoch, self->tail_offset - 1}; /* Somewhere before. */
    return prefix_within(self, INT64_MAX, epoch).end;
}

static int truncate_tail(repl__metadata_log *metadata_log, int64_t offset, repl_error *err)
{
    (void)err;
    prefix kept = prefix_within(self_of(metadata_log), offset, INT32_MAX);
    self_of(metadata_log)->tail.length = kept.length;
    metadata_log->end_offset = kept.end.end_offset;
    return 0;
}

static int append(repl__metadata_log *metadata_log, repl__bytes batches, repl_error *err)
{
    memory_copy *self = self_of(metadata_log);
    if (self->tail.length > MOST_TAIL_BYTES)
        return repl__fail(err, REPL_ENOMEM, "%zu bytes of metadata are still uncommitted",
                          self->tail.length);
    repl__put(&self->tail, batches.data, batches.length);
    if (self->tail.failed) {
        self->tail.failed = false;
        return repl__fail_memory(err);
    }
    metadata_log->end_offset = prefix_within(self, INT64_MAX, INT32_MAX).end.end_offset;
    return 0;
}

/* A feed that fails goes back to the last image, so batches stay until an image holds them. */
static int deliver(repl__metadata_log *metadata_log, int64_t offset, repl_error *err)
{
    memory_copy *self = self_of(metadata_log);
    prefix fed = prefix_within(self, repl__loader_next_offset(metadata_log->loader), INT32_MAX);
    prefix committed = prefix_within(self, offset, INT32_MAX);
    if (committed.length <= fed.length)
        return REPL_EEND;
    int rc = repl_meta_loader_feed(metadata_log->loader, self->tail.data + fed.length,
                                   committed.length - fed.length, err);
    if (rc)
        return rc;
    prefix imaged =
        prefix_within(self, repl__loader_provenance(metadata_log->loader).offset + 1, INT32_MAX);
    repl__buffer_drop(&self->tail, imaged.length);
    self->tail_offset = imaged.end.end_offset;
    self->epoch_before = imaged.end.epoch;
    return REPL_EEND;
}

static int save(repl__metadata_log *metadata_log, const repl__snapshot_piece *piece,
                repl_error *err)
{
    memory_copy *self = self_of(metadata_log);
    int rc = piece->image ? repl_meta_loader_reset(metadata_log->loader, piece->image, err) : 0;
    if (rc || !piece->image)
        return rc;
    repl__buffer_clear(&self->tail);
    metadata_log->end_offset = self->tail_offset = piece->id.end_offset;
    self->epoch_before = piece->id.epoch;
    return 0;
}

static void release(repl__task *task)
{
    memory_copy *self = REPL__OWNER(task, memory_copy, release);
    if (self->closed)
        repl__task_post(self->base.engine, self->closed);
    repl__buffer_release(&self->tail);
    repl__free(&self->base.engine->env.mem, self);
}

static void close_copy(repl__metadata_log *metadata_log, repl__task *closed)
{
    self_of(metadata_log)->closed = closed;
    repl__task_post(metadata_log->engine, &self_of(metadata_log)->release);
}

repl__metadata_log *repl__metadata_log_in_memory(repl_engine *engine, repl_meta_loader *loader)
{
    static const repl__metadata_log_ops ops = {prepare, last_epoch, find_epoch, truncate_tail,
                                               append,  deliver,    save,       close_copy};
    memory_copy *self = repl__alloc(&engine->env.mem, sizeof *self);
    if (!self)
        return NULL;
    *self = (memory_copy){.base = {&ops, engine, loader, 0},
                          .tail = repl__buffer_on(&engine->env.mem),
                          .release = {.run = release}};
    return &self->base;
}
