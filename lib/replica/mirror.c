/* Where a mirror goes on and a follower would start over: after the loss of its disk, past records
 * that expired before it could copy them, and with a source that has forgotten its last epoch. */
#include <inttypes.h>

#include "log/abort_marker.h"
#include "log/recovery/evidence.h"
#include "replica/state.h"

/* The newest epoch outlives its records, so retention does not make a log look new. */
static bool has_ever_stored(const repl__replica *replica)
{
    return replica->offsets->end > replica->offsets->start || repl__log_epochs(replica->log)->count;
}

static void ask_tier(repl__replica *replica)
{
    replica->follow.has_asked_tier = true;
    repl__follower_enter(replica, REPL__FOLLOW_DOWNLOADING);
    repl__replica_review_soon(replica);
}

bool repl__mirror_resume_empty(repl__replica *replica)
{
    if (replica->role != REPL__ROLE_MIRROR || !replica->tier || replica->follow.has_asked_tier ||
        has_ever_stored(replica))
        return false;
    ask_tier(replica);
    return true;
}

/* If the tier fails, the source is asked. Only a gap then has to wait for the tier, since a segment
 * with that gap would replace the tier's copy of the records in it. */
void repl__mirror_resume(repl__replica *replica)
{
    repl__following *follow = &replica->follow;
    repl_error cause = REPL__ERROR_INIT;
    int rc = repl__tier_resume(replica->tier, follow->leader_start_offset, &cause);
    if (rc == REPL_EAGAIN)
        return;
    /* A tier that is someone else's takes nothing from this log. */
    rc = rc == REPL_ELOCKED ? 0 : rc;
    follow->has_resumed = !rc && follow->leader_start_offset >= 0;
    repl__proof_reset(replica);
    if (!rc) {
        repl__follower_proceed(replica, 0, NULL);
        return;
    }
    if (repl__replica_may_complain(replica))
        repl__replica_say(replica, REPL_LEVEL_WARNING, "cannot resume from the tier yet: %s",
                          cause.message);
    repl__follower_back_off(replica);
}

void repl__mirror_count_gap(repl__replica *replica, int64_t gap_end)
{
    int64_t first = REPL__MAX(replica->offsets->end, replica->counted_gap_end);
    if (gap_end <= first)
        return;
    replica->set->counters.missed_offsets += (uint64_t)(gap_end - first);
    replica->counted_gap_end = gap_end;
}

bool repl__mirror_cross_gap(repl__replica *replica, int64_t source_start)
{
    repl__following *follow = &replica->follow;
    if (replica->tier && !follow->has_resumed) {
        ask_tier(replica);
        return true;
    }
    if (!has_ever_stored(replica) && !replica->has_begun)
        return false;
    repl__replica_say(replica, REPL_LEVEL_ERROR,
                      "offsets %" PRId64 " to %" PRId64
                      " expired at the source before being copied; going on after them",
                      replica->offsets->end, source_start - 1);
    if (!has_ever_stored(replica)) {
        repl__mirror_count_gap(replica, source_start);
        return false;
    }
    follow->straddled_offset = source_start;
    follow->omits_epoch = true;
    repl__proof_waive(replica);
    return true;
}

typedef struct gap_note {
    repl_job job;
    repl_log *log;
    repl_engine *engine;
    const char *dir;
    int64_t first, last;
} gap_note;

static int write_gap_note(repl_job *job)
{
    const gap_note *note = REPL__OWNER(job, gap_note, job);
    char path[REPL__PATH_BYTES];
    int rc = repl__path(path, note->dir, &job->error, REPL__KEPT_PREFIX "%" PRId64 "-%" PRId64 ".0",
                        note->first, note->last);
    repl__fd fd = {0};
    if (!rc)
        rc = repl__fd_open(&fd, job->env, path, REPL_OPEN_WRITE | REPL_OPEN_CREATE, &job->error);
    repl__fd_close(&fd);
    return rc ? rc : repl__fs_sync_dir(job->env, note->dir, &job->error);
}

static void finish_gap_note(repl_job *job, int code)
{
    gap_note *note = REPL__OWNER(job, gap_note, job);
    if (code && code != REPL_ECANCELED)
        repl__say(note->engine, REPL_LEVEL_WARNING, "a gap is not recorded: %s",
                  job->error.message);
    repl__log_release(note->log);
    repl__free(&note->engine->env.mem, note);
}

static int record_gap(repl__replica *replica, int64_t first, int64_t last, repl_error *err)
{
    repl_engine *engine = repl__replica_engine(replica);
    gap_note *note = repl__alloc(&engine->env.mem, sizeof *note);
    if (!note)
        return repl__fail_memory(err);
    *note = (gap_note){.log = replica->log,
                       .engine = engine,
                       .dir = repl__log_path(replica->log),
                       .first = first,
                       .last = last};
    repl__log_hold(replica->log);
    repl__job_submit(engine, &note->job, write_gap_note, finish_gap_note);
    return 0;
}

/* A transaction that was open has lost records or its marker. Left open, it would block readers for
 * good, or be committed by its producer's next one. */
int repl__mirror_close_gap(repl__replica *replica, const repl_fetch_handler_result *result,
                           repl_error *err)
{
    repl__following *follow = &replica->follow;
    size_t size = 0;
    if (!follow->omits_epoch || result->fetch_offset <= replica->offsets->end ||
        repl__batch_frame(result->records, result->records_length, &size) != REPL__BATCH_GOOD)
        return 0;
    int64_t gap_end = REPL__MIN(repl__batch_base_offset(result->records), result->fetch_offset);
    const repl__producers *producers = repl__log_producers(replica->log);
    int rc = 0;
    while (!rc && producers->oldest_open && replica->offsets->end < gap_end) {
        uint8_t marker[REPL__MARKER_BYTES];
        repl__log_draft_abort(replica->log, producers->oldest_open, replica->offsets->end, marker);
        rc = repl__log_replicate(replica->log, marker, sizeof marker, INT32_MAX, err);
    }
    if (rc || replica->offsets->end >= gap_end || follow->recorded_gap_end == gap_end ||
        (rc = record_gap(replica, replica->offsets->end, gap_end - 1, err)))
        return rc;
    follow->recorded_gap_end = gap_end;
    repl__mirror_count_gap(replica, gap_end);
    return 0;
}

/* A source that rebuilds its epochs from a compacted log forgets those with no record left, and
 * takes their offsets for the epoch before. The batches then have to tell. */
void repl__mirror_diverge(repl__replica *replica, int32_t source_epoch, int64_t source_end)
{
    int64_t end = replica->offsets->end;
    if (source_end >= end && !replica->follow.omits_epoch) {
        replica->follow.omits_epoch = true;
        repl__proof_reset(replica);
        repl__follower_proceed(replica, 0, NULL);
        return;
    }
    repl__replica_stop(replica,
                       "the source has diverged: its epoch %d ends at offset %" PRId64 ", and the "
                       "mirror has epoch %d up to offset %" PRId64 ". " REPL__MIRROR_ADVICE,
                       source_epoch, source_end, repl__follower_last_epoch(replica), end);
}
