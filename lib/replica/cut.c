/* Cutting a follower's log back to what its leader has.
 *
 * A follower's watermark lags, so records above it may have been acknowledged: all that is cut is
 * kept, unless it is known never to have been committed. And a standalone leader that has
 * plainly lost records is not followed at all. */
#include "log/kept.h"
#include "log/tiered.h"
#include "replica/state.h"

#define KEPT_IN                                                                                    \
    "; the records are kept in " REPL__CUT_PREFIX                                                  \
    "* in the partition's directory, which replctl dump reads"

static bool may_refuse(const repl__replica *replica)
{
    return replica->set->is_standalone && !replica->set->accepts_loss &&
           !repl__setting(repl__replica_engine(replica), REPL__FOLLOW_ACCEPT_LOSS);
}

bool repl__cut_refuse_reused_epoch(repl__replica *replica, int64_t offset)
{
    if (!may_refuse(replica))
        return false;
    repl__replica_stop(replica,
                       "node %d has lost records, as if put back from an older copy: it has "
                       "written offset %lld again in the same leader epoch. " REPL__LOSS_ADVICE,
                       replica->leader_id, (long long)offset);
    return true;
}

/* Where committed means durable, not even a power cut explains the lack of a committed record. */
static bool leader_has_lost(const repl__replica *replica, int64_t offset)
{
    return repl__commits_durably(replica->set) && offset < replica->offsets->watermark;
}

static void report(const repl__replica *replica, const repl__log_offsets *before, int64_t offset,
                   bool kept)
{
    bool committed = offset < before->watermark;
    repl__replica_say(replica, committed ? REPL_LEVEL_WARNING : REPL_LEVEL_INFO,
                      "truncating from %lld to %lld%s, to match node %d%s", (long long)before->end,
                      (long long)offset, committed ? ", below the high watermark" : "",
                      replica->leader_id, kept ? KEPT_IN : "");
}

void repl__follower_cut(repl__replica *replica, int64_t offset)
{
    repl__log_offsets before = *replica->offsets;
    if (may_refuse(replica) && leader_has_lost(replica, offset)) {
        repl__replica_stop(replica,
                           "node %d has lost records, as if put back from an older copy: it lacks "
                           "offsets %lld to %lld, which it once sent here. " REPL__LOSS_ADVICE,
                           replica->leader_id, (long long)offset, (long long)before.end - 1);
        return;
    }
    repl_error cause = REPL__ERROR_INIT;
    bool kept = repl__log_would_keep(replica->log, offset);
    /* The epochs and producers at an offset that is no longer local cannot be worked out, so the
     * log starts over, and the leader sends it to the tier if need be. */
    int rc = offset < before.local_start
                 ? repl_log_reset(replica->log, REPL__MIN(offset, before.start), &cause)
                 : repl_log_truncate(replica->log, offset, &cause);
    if (!rc && offset < before.end) {
        replica->set->counters.truncations++;
        report(replica, &before, offset, kept);
    }
    repl__proof_reset(replica);
    repl__follower_proceed(replica, rc, &cause);
}

bool repl__cut_before_fetching(repl__replica *replica)
{
    const repl__log_offsets *offsets = replica->offsets;
    const repl__epochs *epochs = repl__log_epochs(replica->log);
    if (replica->role != REPL__ROLE_FOLLOWER || replica->follow.has_matched)
        return false;
    int32_t found_epoch;
    /* A standalone leader that took over may never have heard of this log's newest epochs, and
     * could not say where the two part. */
    if (replica->set->is_standalone && repl__epochs_newest(epochs) > replica->leader_epoch)
        repl__follower_cut(replica, repl__epochs_end_offset(epochs, replica->leader_epoch,
                                                            offsets->end, &found_epoch));
    /* With no epoch to compare, only what was committed is known to match the leader. */
    else if (repl__follower_last_epoch(replica) < 0 && offsets->end > offsets->watermark)
        repl__follower_cut(replica, offsets->watermark);
    else
        return false;
    return true;
}

/* Each replica applies the topic's retention by itself, so a new leader may be further on. */
static int retention_explains(repl__replica *replica, int64_t start, bool *explains,
                              repl_error *err)
{
    repl_log *log = replica->log;
    int64_t retention_ms = repl__log_setting(log, REPL__RETENTION_MS);
    bool deletes = repl__log_setting(log, REPL__CLEANUP_POLICY) & REPL__POLICY_DELETE;
    *explains = deletes && repl__log_setting(log, REPL__RETENTION_BYTES) >= 0;
    if (*explains || !deletes || retention_ms < 0)
        return 0;
    const repl__log_time_search unexpired = {
        .timestamp = REPL__MAX(repl__wall_ms(repl__replica_engine(replica)) - retention_ms, 0),
        .isolation = REPL_READ_APPENDED};
    int64_t offset = -1;
    int rc = repl__log_search_time(log, &unexpired, &offset, NULL, err);
    *explains = rc == REPL_EEND || (!rc && offset >= start);
    return rc == REPL_EAGAIN ? rc : 0;
}

/* Kafka's start rises when its first segments are lost, just as when they are deleted. A replica
 * that was up to date has heard of every DeleteRecords, though, which leaves only retention. A
 * standalone leader is librepl's, which says so if its start was no decision. */
int repl__cut_check_start(repl__replica *replica, repl_error *err)
{
    if (replica->follow.leader_start_is_inferred)
        return 0;
    const repl__log_offsets *offsets = replica->offsets;
    int64_t start = REPL__MIN(replica->follow.leader_start_offset, offsets->end);
    bool is_decided = !replica->knows_start || replica->role != REPL__ROLE_FOLLOWER ||
                      replica->set->is_standalone || start <= offsets->local_start ||
                      repl__log_is_tiered(replica->log);
    int rc = is_decided ? 0 : retention_explains(replica, start, &is_decided, err);
    if (rc || (!is_decided && (rc = repl__log_keep_before(replica->log, start, err))))
        return rc;
    replica->knows_start = false;
    if (is_decided)
        return 0;
    repl__replica_say(replica, REPL_LEVEL_WARNING,
                      "node %d lacks offsets %lld to %lld, which retention has not reached" KEPT_IN,
                      replica->leader_id, (long long)offsets->local_start, (long long)start - 1);
    return repl_log_status(replica->log, err);
}

/* Only the next leader could have committed them, and it asks for a cut only if it lacks them. */
int64_t repl__cut_first_uncommitted(const repl__replica *replica, const repl__assignment *next)
{
    if (replica->role != REPL__ROLE_LEADER || replica->lead.epoch_start_offset < 0 ||
        (int64_t)next->leader_epoch - replica->leader_epoch != 1)
        return INT64_MAX;
    return REPL__MAX(replica->offsets->watermark, replica->lead.epoch_start_offset);
}
