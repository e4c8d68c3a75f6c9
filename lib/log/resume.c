#include "log/resume.h"

#include "log/producer_snapshot.h"

#define ANCHOR_BYTES 32
#define SYNCED_HINT_BYTES (REPL__SEAL_BYTES + 8 + ANCHOR_BYTES)
#define TAIL_HINT_BYTES (REPL__SEAL_BYTES + 5)
#define TAIL_HINT_AT 64

static void store_anchor(uint8_t *at, const repl__anchor *anchor)
{
    repl__store_i64(at, anchor->base_offset);
    repl__store_i64(at + 8, anchor->next_offset);
    repl__store_u32(at + 16, anchor->position);
    repl__store_u32(at + 20, anchor->batch_bytes);
    repl__store_u32(at + 24, anchor->batch_crc);
    repl__store_i32(at + 28, anchor->batch_epoch);
}

static void put_anchor(repl__buffer *out, const repl__anchor *anchor)
{
    uint8_t *at = repl__buffer_extend(out, ANCHOR_BYTES);
    if (at)
        store_anchor(at, anchor);
}

static void take_anchor(repl__cursor *in, repl__anchor *anchor)
{
    anchor->base_offset = repl__take_i64(in);
    anchor->next_offset = repl__take_i64(in);
    anchor->position = (uint32_t)repl__take_i32(in);
    anchor->batch_bytes = (uint32_t)repl__take_i32(in);
    anchor->batch_crc = (uint32_t)repl__take_i32(in);
    anchor->batch_epoch = repl__take_i32(in);
    bool at_base = anchor->position == 0 && anchor->next_offset == anchor->base_offset;
    bool after_batch = anchor->batch_bytes >= REPL__LEGACY_V0_LEAST_BYTES &&
                       anchor->batch_bytes <= anchor->position &&
                       anchor->next_offset > anchor->base_offset;
    if (anchor->base_offset < 0 || !(at_base || after_batch))
        repl__cursor_fail(in);
}

void repl__resume_put(const repl__resume *resume, repl__buffer *out)
{
    repl__put_i64(out, resume->sequence);
    repl__put_i32(out, (int32_t)resume->flags);
    repl__put(out, resume->topic_id.bytes, sizeof resume->topic_id.bytes);
    repl__put_i64(out, resume->start_offset);
    repl__put_i64(out, resume->retracted_end);
    repl__put_i64(out, resume->retracted_start);
    put_anchor(out, &resume->synced);
    repl__put_i8(out, (int8_t)resume->has_state);
    if (!resume->has_state)
        return;
    put_anchor(out, &resume->resumed);
    for (int kind = 0; kind < REPL__INDEX_KINDS; kind++)
        repl__put_i32(out, (int32_t)resume->entries[kind]);
    repl__put_i64(out, resume->index_state.max_timestamp);
    repl__put_i64(out, resume->index_state.max_timestamp_offset);
    repl__put_i64(out, resume->index_state.indexed_timestamp);
    repl__put_i32(out, (int32_t)resume->index_state.indexed_position);
}

bool repl__resume_take(repl__cursor *in, repl__resume *resume)
{
    *resume = REPL__RESUME_INIT;
    resume->sequence = repl__take_i64(in);
    resume->flags = (uint32_t)repl__take_i32(in);
    const uint8_t *id = repl__take(in, sizeof resume->topic_id.bytes);
    if (id)
        memcpy(resume->topic_id.bytes, id, sizeof resume->topic_id.bytes);
    resume->start_offset = repl__take_i64(in);
    resume->retracted_end = repl__take_i64(in);
    resume->retracted_start = repl__take_i64(in);
    take_anchor(in, &resume->synced);
    resume->has_state = repl__take_i8(in) != 0;
    if (resume->has_state) {
        take_anchor(in, &resume->resumed);
        for (int kind = 0; kind < REPL__INDEX_KINDS; kind++)
            resume->entries[kind] = (uint32_t)repl__take_i32(in);
        resume->index_state.max_timestamp = repl__take_i64(in);
        resume->index_state.max_timestamp_offset = repl__take_i64(in);
        resume->index_state.indexed_timestamp = repl__take_i64(in);
        resume->index_state.indexed_position = (uint32_t)repl__take_i32(in);
    }
    return !in->failed && resume->sequence > 0 && resume->sequence < INT64_MAX / 2 &&
           resume->start_offset >= 0;
}

void repl__resume_format(const repl__resume *resume, const repl__producers *producers,
                         repl__buffer *out)
{
    repl__seal_begin(out);
    repl__resume_put(resume, out);
    if (resume->has_state)
        repl__producer_snapshot_format(producers, true, out);
    repl__seal_end(out);
}

static int open_hints(const repl__dir *dir, uint32_t flags, repl__fd *fd, char *path,
                      repl_error *err)
{
    *fd = (repl__fd){0};
    int rc = repl__path(path, dir->path, err, REPL__HINTS_FILE);
    return rc ? rc : repl__fd_open(fd, dir->env, path, flags, err);
}

int repl__hints_read(const repl__dir *dir, repl__hints *hints, repl_error *err)
{
    *hints = (repl__hints){.most_epoch = -1};
    char path[REPL__PATH_BYTES];
    uint8_t data[TAIL_HINT_AT + TAIL_HINT_BYTES] = {0};
    size_t length;
    repl__fd fd;
    int rc = open_hints(dir, 0, &fd, path, err);
    if (!rc)
        rc = repl__fd_read_some(&fd, 0, data, sizeof data, &length, err);
    repl__fd_close(&fd);
    if (rc)
        return rc == REPL_ENOTFOUND ? 0 : rc;

    repl__cursor in;
    if (repl__unseal(data, SYNCED_HINT_BYTES, &in)) {
        int64_t sequence = repl__take_i64(&in);
        take_anchor(&in, &hints->synced);
        hints->sequence = in.failed ? 0 : sequence;
    }
    if (repl__unseal(data + TAIL_HINT_AT, TAIL_HINT_BYTES, &in)) {
        hints->most_epoch = repl__take_i32(&in);
        hints->irregular = repl__take_i8(&in) != 0;
    }
    return 0;
}

int repl__resume_read(const repl__dir *dir, repl__resume *resume, repl_error *err)
{
    repl__buffer content = repl__buffer_on(&dir->env->mem);
    repl__cursor in;
    int rc = repl__dir_read_sealed(dir, REPL__RESUME_FILE, &content, &in, err);
    bool found = !rc && repl__resume_take(&in, resume);
    repl__buffer_release(&content);
    if (!found) {
        *resume = REPL__RESUME_INIT;
        return rc == REPL_ENOTFOUND || rc == REPL_ECORRUPT ? 0 : rc;
    }
    repl__hints hints;
    rc = repl__hints_read(dir, &hints, err);
    if (!rc && hints.sequence == resume->sequence)
        resume->synced = hints.synced;
    return rc;
}

static int write_hint(const repl__dir *dir, uint64_t position, uint8_t *hint, size_t length,
                      repl_error *err)
{
    char path[REPL__PATH_BYTES];
    repl__fd fd;
    repl__seal(hint, length);
    int rc = open_hints(dir, REPL_OPEN_WRITE | REPL_OPEN_CREATE, &fd, path, err);
    if (!rc)
        rc = repl__fd_write(&fd, position, hint, length, err);
    repl__fd_close(&fd);
    return rc;
}

int repl__hints_write_synced(const repl__dir *dir, int64_t sequence, const repl__anchor *synced,
                             repl_error *err)
{
    uint8_t hint[SYNCED_HINT_BYTES];
    repl__store_i64(hint + REPL__SEAL_BYTES, sequence);
    store_anchor(hint + REPL__SEAL_BYTES + 8, synced);
    return write_hint(dir, 0, hint, sizeof hint, err);
}

int repl__hints_write_tail(const repl__dir *dir, int32_t most_epoch, bool irregular,
                           repl_error *err)
{
    uint8_t hint[TAIL_HINT_BYTES];
    repl__store_i32(hint + REPL__SEAL_BYTES, most_epoch);
    hint[REPL__SEAL_BYTES + 4] = irregular;
    return write_hint(dir, TAIL_HINT_AT, hint, sizeof hint, err);
}
