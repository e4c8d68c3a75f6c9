/* One partition of a follower or mirror: what to ask for, and what to do with each result.
 *
 * A partition is in its fetcher's session only while it is FETCHING, COMPARING or SYNCING. In any
 * other phase its error or its unused records would end every long poll at once. */
#include "log/kept.h"
#include "record/batch.h"
#include "replica/state.h"

#define FAILURES_BEFORE_WARNING 5
/* So that a raised rate or a lifted throttle takes effect soon. */
#define THROTTLE_RECHECK_MS 1000
#define STUCK_SYNC_MS 5000

static bool is_mirror(const repl__replica *replica)
{
    return replica->role == REPL__ROLE_MIRROR;
}

static bool is_in_session(repl__follow_phase phase)
{
    return phase == REPL__FOLLOW_FETCHING || phase == REPL__FOLLOW_COMPARING ||
           phase == REPL__FOLLOW_SYNCING;
}

static bool returns_soon(repl__follow_phase phase)
{
    return phase != REPL__FOLLOW_IDLE && phase != REPL__FOLLOW_FETCHING &&
           phase != REPL__FOLLOW_BACKING_OFF && phase != REPL__FOLLOW_DOWNLOADING;
}

void repl__follower_enter(repl__replica *replica, repl__follow_phase phase)
{
    repl__following *follow = &replica->follow;
    repl__fetcher *fetcher = follow->fetcher;
    if (!fetcher)
        return;
    if (is_in_session(follow->phase) && !is_in_session(phase))
        (void)repl_fetch_handler_remove(fetcher->handler, replica->topic, replica->index, NULL);
    bool awaited_sync = follow->phase == REPL__FOLLOW_AWAITING_SYNC;
    if (follow->phase == REPL__FOLLOW_BACKING_OFF || (awaited_sync && phase != follow->phase))
        repl__timer_stop(repl__replica_engine(replica), &replica->timer);
    if (!awaited_sync && phase == REPL__FOLLOW_AWAITING_SYNC)
        repl__timer_start(repl__replica_engine(replica), &replica->timer, STUCK_SYNC_MS);
    if (follow->phase == REPL__FOLLOW_SYNCING)
        repl__fetcher_wake(fetcher);
    if (fetcher->deferred.user == replica)
        fetcher->deferred.user = NULL;
    fetcher->returning_count -= returns_soon(follow->phase);
    fetcher->returning_count += returns_soon(phase);
    follow->phase = phase;
    repl__offset_question_withdraw(&follow->question);
    repl__unlink(&follow->queue);
}

static void pause_for(repl__replica *replica, int64_t delay_ms)
{
    repl__follower_enter(replica, REPL__FOLLOW_BACKING_OFF);
    repl__timer_start(repl__replica_engine(replica), &replica->timer, delay_ms);
}

void repl__follower_back_off(repl__replica *replica)
{
    repl_engine *engine = repl__replica_engine(replica);
    int64_t most_ms = repl__setting(engine, REPL__REPLICA_FETCH_BACKOFF_MS);
    pause_for(replica, repl__backoff_ms(engine, replica->follow.failures++,
                                        REPL__MIN(REPL__FIRST_BACKOFF_MS, most_ms), most_ms));
}

void repl__follower_refused(repl__replica *replica, int kafka_code)
{
    replica->follow.refusal = kafka_code;
    /* A few refusals are normal while an election's news spreads. */
    if (replica->follow.failures >= FAILURES_BEFORE_WARNING && repl__replica_may_complain(replica))
        repl__replica_say(replica, REPL_LEVEL_WARNING, "node %d keeps answering %s",
                          replica->leader_id, repl__kafka_error_name(kafka_code));
    repl__task_post(repl__replica_engine(replica), &replica->set->doubt);
    repl__follower_back_off(replica);
}

/* A former leader's newest epoch may hold no batch, and then says nothing about the log. */
int32_t repl__follower_last_epoch(const repl__replica *replica)
{
    const repl__epochs *epochs = repl__log_epochs(replica->log);
    return is_mirror(replica) ? repl__epochs_newest(epochs)
                              : repl__epochs_at(epochs, replica->offsets->end - 1);
}

int64_t repl__follower_lag(const repl__replica *replica)
{
    if (!replica->follow.fetcher || replica->follow.leader_watermark < 0)
        return -1;
    return REPL__MAX(replica->follow.leader_watermark - replica->offsets->end, 0);
}

static int64_t throttle_ms(repl__replica *replica)
{
    repl__replicas *set = replica->set;
    if (!replica->follower_throttled || !repl__follower_lag(replica))
        return 0;
    return repl__rate_wait_ms(
        &set->follower_rate, repl__now_ms(set->engine),
        repl__node_setting(set->engine, set->settings, REPL__FOLLOWER_THROTTLED_RATE));
}

static int64_t fetch_offset(const repl__replica *replica)
{
    if (!replica->follow.proof.done)
        return repl__proof_offset(replica);
    if (repl__marker_search_runs(replica))
        return replica->follow.marker_search.offset;
    return REPL__MAX(replica->offsets->end, replica->follow.straddled_offset);
}

/* The leader answers DeleteRecords by it, so a crash must not take it back. */
static int64_t start_to_report(const repl__replica *replica)
{
    if (is_mirror(replica))
        return -1;
    if (!replica->follow.proof.done)
        return REPL__COMPARING_LOG_START;
    return REPL__MIN(replica->offsets->start, replica->offsets->durable_start);
}

static int32_t bytes_to_ask(const repl__replica *replica)
{
    return (int32_t)repl__setting(repl__replica_engine(replica), REPL__REPLICA_FETCH_MAX_BYTES);
}

static int ask_from(repl__replica *replica, int64_t offset, int32_t last_epoch)
{
    repl_fetch_handler_want want = {
        .size = sizeof want,
        .partition = replica->index,
        .topic = replica->topic,
        .user = replica,
        .topic_id = replica->fetches_by_name ? (repl_uuid){{0}} : replica->topic_id,
        .fetch_offset = offset,
        .log_start_offset = start_to_report(replica),
        .current_leader_epoch = replica->leader_epoch,
        .last_fetched_epoch = replica->follow.omits_epoch ? -1 : last_epoch,
        .max_bytes = bytes_to_ask(replica)};
    return repl_fetch_handler_set(replica->follow.fetcher->handler, &want, NULL);
}

/* The offset after the whole batches, or -1 if one is of another epoch. */
static int64_t offset_after(const repl_fetch_handler_result *result, int32_t epoch)
{
    const uint8_t *batch = result->records;
    int64_t offset = -1;
    size_t size;
    for (size_t left = result->records_length;
         repl__batch_frame(batch, left, &size) == REPL__BATCH_GOOD; left -= size, batch += size) {
        if (repl__batch_leader_epoch(batch) != epoch)
            return -1;
        offset = repl__batch_next_offset(batch);
    }
    return offset;
}

/* The leader then sends while this node writes. The offset lies below the leader's watermark, so it
 * vouches for nothing. If the records cannot be stored, the answer will be stale. */
bool repl__follower_ask_ahead(repl__replica *replica, const repl_fetch_handler_result *result)
{
    const repl__following *follow = &replica->follow;
    if (result->records_length <= (size_t)bytes_to_ask(replica) / 2 || result->kafka_code ||
        follow->phase != REPL__FOLLOW_FETCHING || !follow->proof.done || !follow->has_matched ||
        repl__linked(&follow->queue) || replica->follower_throttled ||
        result->fetch_offset != replica->offsets->end)
        return false;
    int32_t epoch = repl__follower_last_epoch(replica);
    int64_t offset = offset_after(result, epoch);
    return offset > result->fetch_offset && offset < result->high_watermark &&
           !ask_from(replica, offset, epoch);
}

/* A fetch offset vouches for all below it. One below the leader's watermark need not be synced,
 * because it neither commits a record nor lets this replica join the ISR. */
static bool must_sync_first(const repl__replica *replica)
{
    int64_t end = replica->offsets->end;
    return !is_mirror(replica) && repl__replica_vouched_end(replica) < end &&
           end >= replica->follow.committed;
}

/* Partitions that are in sync share one short sync, and then one request. One that has only just
 * caught up may have much to sync, and keeps no other waiting. */
static void await_sync(repl__replica *replica)
{
    repl__following *follow = &replica->follow;
    bool holds_up = is_in_session(follow->phase) && replica->offsets->durable >= follow->committed;
    if (repl__replica_sync(replica, NULL)) {
        repl__follower_back_off(replica);
        return;
    }
    repl__follower_enter(replica, holds_up ? REPL__FOLLOW_SYNCING : REPL__FOLLOW_AWAITING_SYNC);
    if (holds_up)
        repl__list_append(&follow->fetcher->syncing, &follow->queue);
}

static void fetch_on(repl__replica *replica)
{
    repl__following *follow = &replica->follow;
    int64_t wait_ms = throttle_ms(replica);
    if (wait_ms) {
        pause_for(replica, REPL__MIN(wait_ms, THROTTLE_RECHECK_MS));
        return;
    }
    repl__proof_begin(replica);
    bool compares = !follow->proof.done;
    if (!compares && must_sync_first(replica)) {
        await_sync(replica);
        return;
    }
    int32_t epoch = compares ? repl__proof_epoch(replica) : repl__follower_last_epoch(replica);
    if (ask_from(replica, fetch_offset(replica), repl__marker_search_runs(replica) ? -1 : epoch)) {
        repl__follower_back_off(replica);
        return;
    }
    repl__follower_enter(replica, compares && !follow->proof.waits ? REPL__FOLLOW_COMPARING
                                                                   : REPL__FOLLOW_FETCHING);
    if (follow->offsets_unapplied || compares)
        repl__list_append(&follow->fetcher->unconfirmed, &follow->queue);
    repl__fetcher_wake(follow->fetcher);
}

static void await_log(repl__replica *replica)
{
    replica->log_was_ready = false;
    repl__follower_enter(replica, REPL__FOLLOW_AWAITING_LOG);
}

void repl__follower_proceed(repl__replica *replica, int rc, const repl_error *cause)
{
    repl_error health;
    health.size = sizeof health;
    if (!rc) {
        rc = repl_log_status(replica->log, &health);
        cause = &health;
    }
    if (!rc) {
        fetch_on(replica);
    } else if (rc == REPL_EAGAIN) {
        await_log(replica);
    } else if (!replica->offline &&
               (rc == REPL_ECORRUPT || rc == REPL_ENOMEM || rc == REPL_ENOSPC || rc == REPL_EIO)) {
        if (repl__replica_may_complain(replica))
            repl__replica_say(replica, REPL_LEVEL_WARNING, "cannot store what node %d sent: %s",
                              replica->leader_id, cause->message);
        repl__follower_back_off(replica);
    } else {
        repl__replica_stop(replica, "%s", cause->message);
    }
}

static void resume(repl__replica *replica)
{
    if (!repl__cut_before_fetching(replica) && !repl__mirror_resume_empty(replica))
        repl__follower_proceed(replica, 0, NULL);
}

void repl__follower_restart(repl__replica *replica, repl__fetcher *fetcher)
{
    repl__following *follow = &replica->follow;
    repl_engine *engine = repl__replica_engine(replica);
    repl__follower_enter(replica, REPL__FOLLOW_IDLE);
    repl__timer_stop(engine, &replica->timer);
    repl__epochs_release(&follow->leader_epochs, &engine->env.mem);
    repl__marker_search_drop(replica);
    if (follow->fetcher)
        repl__fetcher_drop(follow->fetcher);
    if (follow->fetcher != fetcher || !fetcher)
        *follow = (repl__following){
            .fetcher = fetcher, .leader_watermark = -1, .leader_start_offset = -1};
    follow->failures = 0;
    follow->has_matched = false;
    follow->straddled_offset = follow->committed = 0;
    repl__proof_reset(replica);
    if (!fetcher || replica->stopped)
        return;
    resume(replica);
}

void repl__follower_reconnected(repl__replica *replica)
{
    repl__proof_reset(replica);
    repl__marker_search_drop(replica);
    replica->follow.committed = 0;
    if (is_in_session(replica->follow.phase))
        fetch_on(replica);
}

/* A mirror is given committed records only, and serves them once it may vouch for them. A sync
 * that cannot start is tried again by the log. */
static int64_t mirror_watermark(repl__replica *replica)
{
    (void)repl__replica_sync(replica, NULL);
    return REPL__MAX(repl__replica_vouched_end(replica), replica->offsets->watermark);
}

/* Fetching goes on during the sync, and a later request reports the start. */
static void take_leaders_start(repl__replica *replica)
{
    repl__following *follow = &replica->follow;
    if (follow->leader_start_offset > replica->offsets->start)
        repl__log_raise_start(replica->log, follow->leader_start_offset);
    if (follow->leader_start_offset > replica->offsets->durable_start &&
        repl__log_sync_start(replica->log))
        repl__fetcher_expect_news(follow->fetcher);
}

static int apply_offsets(repl__replica *replica, repl_error *err)
{
    repl__following *follow = &replica->follow;
    const repl__log_offsets *offsets = replica->offsets;
    int64_t watermark = is_mirror(replica) ? mirror_watermark(replica)
                                           : REPL__MIN(follow->leader_watermark, offsets->end);
    int rc = watermark < 0 || watermark == offsets->watermark
                 ? 0
                 : repl_log_set_watermark(replica->log, watermark, err);
    if (rc || (rc = repl__cut_check_start(replica, err)))
        return rc;
    /* A mirror keeps what its source lets go. */
    if (!is_mirror(replica) && !follow->leader_start_is_inferred)
        take_leaders_start(replica);
    follow->offsets_unapplied = false;
    return 0;
}

void repl__follower_take_silence(repl__replica *replica)
{
    repl_error cause = REPL__ERROR_INIT;
    if (!replica->follow.proof.done)
        repl__proof_take_silence(replica);
    else if (!repl__out_of_range_unproven(replica))
        repl__follower_proceed(replica, apply_offsets(replica, &cause), &cause);
}

void repl__follower_review(repl__replica *replica)
{
    repl__following *follow = &replica->follow;
    if (is_mirror(replica) && replica->offsets->watermark < replica->offsets->end)
        (void)repl_log_set_watermark(replica->log, mirror_watermark(replica), NULL);
    if (!follow->fetcher || replica->stopped || follow->fetcher->deferred.user == replica)
        return;
    /* On a full disk, the sync may need the room that the leader's start would free. A comparison
     * brings that start, and at a librepl leader vouches for nothing. */
    if (follow->phase == REPL__FOLLOW_AWAITING_SYNC && !replica->timer.armed &&
        replica->set->durable_by_default)
        repl__proof_reset(replica);
    bool waited = (follow->phase == REPL__FOLLOW_AWAITING_LOG && replica->log_was_ready) ||
                  (follow->phase == REPL__FOLLOW_BACKING_OFF && !replica->timer.armed);
    if (waited)
        resume(replica);
    else if (replica->offline || is_in_session(follow->phase) ||
             follow->phase == REPL__FOLLOW_AWAITING_SYNC)
        repl__follower_proceed(replica, 0, NULL);
    else
        repl__out_of_range_review(replica);
}

static void diverge(repl__replica *replica, int32_t leader_epoch, int64_t leader_end)
{
    int64_t end = replica->offsets->end;
    if (is_mirror(replica)) {
        repl__mirror_diverge(replica, leader_epoch, leader_end);
        return;
    }
    int32_t own_epoch;
    int64_t own_end =
        repl__epochs_end_offset(repl__log_epochs(replica->log), leader_epoch, end, &own_epoch);
    int64_t offset = leader_end;
    /* If the leader names an epoch that this log never had, the next fetch asks again. */
    if (own_end >= 0)
        offset = own_epoch == leader_epoch ? REPL__MIN(own_end, leader_end) : own_end;
    if (offset < end)
        repl__follower_cut(replica, offset);
    else
        repl__follower_back_off(replica);
}

/* No CRC covers a batch's offset. Gaps come from compaction, which stays below the watermark, so a
 * jump past that is damage. A leader's watermark can fall back at a restart, though, and then waits
 * for its followers, so one that expects gaps must take them all. */
static int check_offsets(const repl__replica *replica, const repl_fetch_handler_result *result,
                         repl_error *err)
{
    if (!is_mirror(replica) &&
        (replica->set->is_standalone ||
         repl__log_setting(replica->log, REPL__CLEANUP_POLICY) & REPL__POLICY_COMPACT))
        return 0;
    const uint8_t *batch = result->records;
    int64_t next_offset = result->fetch_offset;
    for (size_t left = result->records_length, size;
         repl__batch_frame(batch, left, &size) == REPL__BATCH_GOOD; batch += size, left -= size) {
        int64_t base_offset = repl__batch_base_offset(batch);
        if (repl__batch_is_v2(batch) && base_offset > next_offset &&
            base_offset > result->high_watermark)
            return repl__fail(err, REPL_ECORRUPT,
                              "the offsets jump from %lld to %lld, past its high watermark",
                              (long long)next_offset, (long long)base_offset);
        next_offset = repl__batch_next_offset(batch);
    }
    return 0;
}

static int store(repl__replica *replica, const repl_fetch_handler_result *result, repl_error *err)
{
    repl__replicas *set = replica->set;
    int32_t most_epoch = replica->leader_epoch >= 0 ? replica->leader_epoch : INT32_MAX;
    int rc = check_offsets(replica, result, err);
    if (!rc && is_mirror(replica) && !(rc = repl__mirror_close_gap(replica, result, err)))
        rc = repl__marker_search_begin(replica, result, err);
    if (rc || repl__marker_search_runs(replica))
        return rc;
    rc =
        repl__log_replicate(replica->log, result->records, result->records_length, most_epoch, err);
    replica->follow.straddled_offset =
        replica->offsets->end < result->fetch_offset ? result->fetch_offset : 0;
    if (rc)
        return rc;
    replica->follow.omits_epoch = false;
    set->counters.replicated_in_bytes += result->records_length;
    if (replica->follower_throttled)
        repl__rate_add(&set->follower_rate, repl__now_ms(set->engine), result->records_length);
    return 0;
}

void repl__follower_take_records(repl__replica *replica, const repl_fetch_handler_result *result)
{
    repl_error cause = REPL__ERROR_INIT;
    int rc = result->records_length ? store(replica, result, &cause) : 0;
    if (!rc && result->records_length && replica->offsets->end <= result->fetch_offset &&
        !repl__marker_search_runs(replica)) {
        /* Its first batch is of a later epoch than the one that was fetched under. */
        repl__follower_refused(replica, KAFKA_FENCED_LEADER_EPOCH);
        return;
    }
    if (!rc) {
        replica->follow.has_matched = replica->has_begun = true;
        /* An idle partition may never get the batch that closes a gap. */
        if (is_mirror(replica) && !result->records_length)
            repl__mirror_count_gap(replica, result->fetch_offset);
        replica->follow.committed = replica->follow.leader_watermark;
        repl__log_guard_cuts(replica->log, true, INT64_MAX);
        replica->follow.failures = 0;
        rc = apply_offsets(replica, &cause);
    } else if (rc == REPL_ENOSPC) {
        /* What the leader has deleted may be what makes room. */
        (void)apply_offsets(replica, NULL);
    }
    repl__follower_proceed(replica, rc, &cause);
}

/* The leader's offsets may be applied only to a log that is known to match. A session reports them
 * once, though, so those of a stale or diverging result are set aside until a later response shows,
 * by leaving the partition out, that the log matches and that they still hold. */
void repl__follower_take_result(repl__replica *replica, const repl_fetch_handler_result *result)
{
    repl__following *follow = &replica->follow;
    repl__unlink(&follow->queue);
    follow->refusal = 0;
    follow->offsets_unapplied = result->high_watermark >= 0;
    if (follow->offsets_unapplied || result->kafka_code == KAFKA_OFFSET_OUT_OF_RANGE)
        follow->leader_start_is_inferred = result->log_start_offset < -1;
    if (follow->offsets_unapplied) {
        follow->leader_watermark = result->high_watermark;
        follow->leader_start_offset = follow->leader_start_is_inferred
                                          ? repl__flip_inferred_start(result->log_start_offset)
                                          : result->log_start_offset;
    }
    if (result->flags & REPL_FETCH_HANDLER_STALE || result->fetch_offset != fetch_offset(replica))
        repl__follower_proceed(replica, 0, NULL);
    else if (repl__marker_search_runs(replica))
        repl__marker_search_take_result(replica, result);
    else if (!follow->proof.done && repl__proof_is_spared_by(replica, result->kafka_code))
        repl__proof_waive(replica);
    else if (result->kafka_code == KAFKA_OFFSET_OUT_OF_RANGE)
        repl__out_of_range_start(replica, false);
    else if (result->kafka_code == KAFKA_OFFSET_MOVED_TO_TIERED_STORAGE && !is_mirror(replica))
        repl__out_of_range_start(replica, true);
    else if (result->kafka_code)
        repl__follower_refused(replica, result->kafka_code);
    else if (result->diverging_end_offset >= 0)
        diverge(replica, result->diverging_epoch, result->diverging_end_offset);
    else if (!follow->proof.done)
        repl__proof_take_records(replica, result);
    else if (!repl__out_of_range_unproven(replica))
        repl__follower_take_records(replica, result);
}
