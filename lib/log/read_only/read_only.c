/* Opening a read-only log, and repeating what the writer has overtaken. */
#include <inttypes.h>

#include "log/read_only/state.h"

#define MOST_TRIES 32
/* A writer's change can look like damage, but not like the same damage this often in a row. */
#define TRIES_TO_BELIEVE 3

static int fail_busy(const repl_log *log, repl_error *err)
{
    return repl__fail(err, REPL_EAGAIN, "%s changes faster than it can be read", log->dir.path);
}

static int refresh(repl_log *log, repl_error *err)
{
    repl__read_only *state = log->read_only;
    repl_error last = REPL__ERROR_INIT;
    for (int tries = 0, repeats = 0; tries < MOST_TRIES; tries++) {
        repl_error cause = REPL__ERROR_INIT;
        int rc = repl__refresh_once(log, &cause);
        state->is_stale = rc != 0;
        if (!rc)
            return 0;
        repl__log_forget_reads(log);
        repeats = strcmp(cause.message, last.message) == 0 ? repeats + 1 : 1;
        if (rc == REPL_ENOMEM || (rc != REPL_EAGAIN && repeats == TRIES_TO_BELIEVE))
            return repl__error_copy(err, &cause);
        last = cause;
    }
    return fail_busy(log, err);
}

static void release(repl_log *log)
{
    const repl_allocator *mem = &log->engine->env.mem;
    repl__seen_keep(log, 0);
    repl__replay_release(&log->read_only->replay, mem);
    repl__free(mem, log->read_only->seen);
    repl__free(mem, log->read_only);
    log->read_only = NULL;
}

static const repl__indexer *indexer_of(const repl_log *log, size_t index)
{
    return log->read_only->seen[index].indexer;
}

static int make_file(repl_log *log, repl__segment *segment, repl_error *err)
{
    char path[REPL__PATH_BYTES];
    int rc = repl__seen_path(log, (size_t)(segment - log->segments.items), path, err);
    if (!rc && !(segment->file = repl__file_new(log->engine, path, 0)))
        return repl__fail_memory(err);
    return rc;
}

static void doubt(repl_log *log, const repl__segment *segment)
{
    repl__seen_segment *seen = &log->read_only->seen[segment - log->segments.items];
    log->read_only->has_new_doubt |= !seen->indexer && !seen->needs_scan;
    seen->needs_scan = true;
}

/* Compaction keeps a batch's offsets and epoch, and changes its CRC only along with its count or
 * its flags. */
static bool is_same_batch(const uint8_t *given, const uint8_t *found)
{
    if (repl__batch_last_offset(found) != repl__batch_last_offset(given) ||
        repl__batch_base_offset(found) != repl__batch_base_offset(given) ||
        repl__batch_leader_epoch(found) != repl__batch_leader_epoch(given))
        return false;
    return repl__batch_crc(found) == repl__batch_crc(given) ||
           repl__batch_count(found) < repl__batch_count(given) ||
           repl__batch_flags(found) & ~repl__batch_flags(given) & REPL_BATCH_DELETE_HORIZON;
}

/* A writer that truncates and appends again leaves the reader's offset in range, but what the
 * reader has been given is no longer the log. */
static int check_given(repl_log *log, repl__read_call *call, repl_error *err)
{
    const uint8_t *given = call->trail->given;
    int64_t offset = repl__batch_last_offset(given);
    if (offset < log->offsets.local_start || offset >= log->offsets.end)
        return 0;
    const repl__log_query query = {offset, REPL_READ_APPENDED, 1, true, false};
    repl__log_range range;
    uint8_t found[REPL__BATCH_HEADER_BYTES] = {0};
    int rc = repl__log_find_range(log, &query, &range, err);
    if (rc || !range.length || (rc = repl__file_pin(range.file, err)))
        return rc;
    rc = repl__fd_read(&range.file->fd, range.position, found,
                       (size_t)REPL__MIN(range.length, sizeof found), err);
    repl__file_unpin(range.file);
    if (rc || !repl__batch_is_v2(found) || repl__batch_base_offset(found) > offset ||
        is_same_batch(given, found))
        return rc;
    call->was_refused = true;
    return repl__fail_at(err, REPL_ERANGE, log->dir.path, -1, offset,
                         "the writer has truncated the log, and replaced the record that was read "
                         "there");
}

static bool goes_straight_on(const repl__read_call *call)
{
    return call->offset >= 0 && call->offset == call->trail->next_offset;
}

static int begin_read(repl_log *log, repl__read_call *call, repl_error *err)
{
    repl__read_only *state = log->read_only;
    if (!call->trail)
        call->trail = &state->trail;
    call->length = 0;
    call->was_refused = state->has_new_doubt = false;
    bool goes_on = goes_straight_on(call);
    call->is_fresh = call->tries || !goes_on || state->is_stale;
    int rc = call->is_fresh ? refresh(log, err) : 0;
    if (rc || !goes_on || !call->trail->has_given ||
        call->trail->generation == log->read.generation)
        return rc;
    return check_given(log, call, err);
}

/* Whether the segments that the call has read from are as they were seen. */
static int check_read(const repl_log *log, const repl__read_call *call, bool *holds,
                      repl_error *err)
{
    const repl__segments *segments = &log->segments;
    int64_t first = call->offset < 0 ? call->next_offset : call->offset;
    size_t last = repl__segments_at(segments, REPL__MAX(first, call->next_offset - 1));
    int rc = 0;
    *holds = true;
    for (size_t i = repl__segments_at(segments, first - call->was_refused);
         i <= last && *holds && !rc; i++)
        rc = repl__seen_check(log, i, holds, err);
    return rc;
}

static void note_given(const repl_log *log, const repl__read_call *call, int rc)
{
    repl__read_trail *trail = call->trail;
    if (call->was_refused)
        trail->has_given = false;
    if (call->offset < 0 || (rc && rc != REPL_EEND))
        return;
    trail->has_given &= goes_straight_on(call);
    trail->next_offset = call->next_offset;
    const uint8_t *last = NULL;
    size_t size;
    for (size_t at = 0; !rc && at < call->length; at += size) {
        if (repl__batch_frame(call->batches + at, call->length - at, &size) != REPL__BATCH_GOOD)
            break;
        last = call->batches + at;
    }
    if (!last)
        return;
    trail->has_given = repl__batch_is_v2(last);
    trail->generation = log->read.generation;
    if (trail->has_given)
        memcpy(trail->given, last, sizeof trail->given);
}

/* The segment's end is not the log's if a power cut has left the rest in the journal. */
static int check_end(const repl_log *log, const repl__read_call *call, repl_error *err)
{
    int64_t end = log->offsets.end;
    int64_t journaled = log->read_only->journaled_offset;
    if (journaled <= end || (call->offset >= 0 && call->next_offset < end))
        return REPL_EEND;
    return repl__fail_at(err, REPL_ECORRUPT, log->dir.path, -1, end,
                         "the offsets from there to %" PRId64
                         " are only in the journal; recover the data directory to read them",
                         journaled - 1);
}

static bool repeats_read(repl_log *log, repl__read_call *call, int *rc, repl_error *err)
{
    repl__read_only *state = log->read_only;
    if (state->is_stale || *rc == REPL_EINVAL || *rc == REPL_ENOMEM)
        return false;
    /* A refresh makes the indexes that were doubted, so each such try is a step forward. */
    if (state->has_new_doubt) {
        call->tries = REPL__MAX(call->tries, 1U);
        return true;
    }
    bool holds = true;
    bool has_read = !*rc || *rc == REPL_ELIMIT || call->was_refused ||
                    (*rc == REPL_EEND && call->next_offset != call->offset);
    repl_error cause = REPL__ERROR_INIT;
    if (has_read && check_read(log, call, &holds, &cause)) {
        *rc = repl__error_copy(err, &cause);
        return false;
    }
    bool is_fault = *rc && *rc != REPL_EEND && *rc != REPL_ERANGE && !has_read;
    call->faults += is_fault;
    if (holds && (!*rc || call->is_fresh) && (!is_fault || call->faults == TRIES_TO_BELIEVE)) {
        note_given(log, call, *rc);
        if (*rc == REPL_EEND)
            *rc = check_end(log, call, err);
        return false;
    }
    if (++call->tries < MOST_TRIES)
        return true;
    *rc = fail_busy(log, err);
    return false;
}

/* This takes the place of a new log's load. */
static int begin_reading(repl_log *log, repl_error *err)
{
    static const repl__read_only_ops ops = {refresh,   begin_read, repeats_read, indexer_of,
                                            make_file, doubt,      release};
    const repl_allocator *mem = &log->engine->env.mem;
    log->read_only = repl__alloc(mem, sizeof *log->read_only);
    if (!log->read_only)
        return repl__fail_memory(err);
    *log->read_only =
        (repl__read_only){.ops = &ops,
                          .replay.producers = repl__producers_on(mem, log->engine->hash_seed),
                          .trail.next_offset = -1};
    repl__log_drop_load(log);
    repl__task_cancel(&log->farewell);
    log->phase = REPL__PHASE_OPEN;
    return refresh(log, err);
}

int repl_log_open_read_only(repl_engine *engine, const char *path, repl_log **out, repl_error *err)
{
    if (out)
        *out = NULL;
    if (!out || !path || !path[0])
        return repl__fail(err, REPL_EINVAL, "a log needs a path and a place for its handle");
    int rc = repl__enter(engine, err);
    if (rc)
        return rc;
    repl_log *log;
    rc = repl__log_new(engine, path, &REPL__LOG_OPTIONS_INIT, &log, err);
    if (!rc && (rc = begin_reading(log, err)))
        repl__log_close(log, true);
    if (!rc)
        *out = log;
    return repl__leave(engine, rc);
}
