/* Proving that a log and its source hold the same history, before anything is added to it.
 *
 * Leader epochs cannot prove it, because a source that was put back from a backup may use one
 * again. So after each start, new connection, new leader and cut, the log's last batch is fetched
 * once more and compared. If it differs, a binary search finds the last batch that both have. */
#include "record/compare.h"
#include "replica/state.h"

static bool is_searching(const repl__proof *proof)
{
    return proof->differs_at >= 0;
}

void repl__proof_reset(repl__replica *replica)
{
    replica->follow.proof = (repl__proof){.differs_at = -1, .same_below = -1};
}

void repl__proof_begin(repl__replica *replica)
{
    if (replica->offsets->end <= replica->offsets->local_start)
        replica->follow.proof.done = true;
}

int64_t repl__proof_offset(const repl__replica *replica)
{
    const repl__proof *proof = &replica->follow.proof;
    return is_searching(proof) ? proof->low + (proof->differs_at - proof->low) / 2
                               : replica->offsets->end - 1;
}

int32_t repl__proof_epoch(const repl__replica *replica)
{
    return is_searching(&replica->follow.proof) ? -1 : repl__follower_last_epoch(replica);
}

static void search_on(repl__replica *replica)
{
    repl__proof *proof = &replica->follow.proof;
    proof->low = REPL__MAX(proof->low, replica->offsets->local_start);
    proof->low = REPL__MAX(proof->low, replica->follow.leader_start_offset);
    if (proof->low < proof->differs_at)
        repl__follower_proceed(replica, 0, NULL);
    else if (proof->same_below >= 0)
        repl__follower_cut(replica, proof->same_below);
    else
        repl__follower_cut(replica, replica->offsets->start);
}

void repl__proof_waive(repl__replica *replica)
{
    repl__proof *proof = &replica->follow.proof;
    if (is_searching(proof)) {
        proof->low = repl__proof_offset(replica) + 1;
        search_on(replica);
    } else {
        proof->done = true;
        repl__follower_proceed(replica, 0, NULL);
    }
}

/* No answer says where the source ends, so it is asked once whether it reaches the batch. If it
 * does, the batch was left out for a byte limit, a throttle or a slow disk, and will come. Only
 * Kafka keeps silent about a batch that compaction has taken from the end of its log. */
void repl__proof_take_silence(repl__replica *replica)
{
    repl__following *follow = &replica->follow;
    repl__proof *proof = &follow->proof;
    repl_engine *engine = repl__replica_engine(replica);
    int64_t now_ms = repl__now_ms(engine);
    bool under_controller = replica->role == REPL__ROLE_FOLLOWER && !replica->set->is_standalone;
    if (!proof->waits) {
        proof->waits = true;
        proof->waiting_since_ms = now_ms;
        if (!is_searching(proof) && follow->leader_watermark <= repl__proof_offset(replica)) {
            repl__out_of_range_check_end(replica);
            return;
        }
    } else if (under_controller && !follow->fetcher->round_had_records &&
               now_ms - proof->waiting_since_ms >=
                   repl__setting(engine, REPL__REPLICA_FETCH_WAIT_MS)) {
        repl__proof_waive(replica);
        return;
    }
    repl__follower_proceed(replica, 0, NULL);
}

static void take_difference(repl__replica *replica, const uint8_t *own, const uint8_t *theirs)
{
    repl__proof *proof = &replica->follow.proof;
    int64_t offset = repl__proof_offset(replica);
    int32_t own_epoch = repl__batch_leader_epoch(own);
    int32_t their_epoch = repl__batch_leader_epoch(theirs);
    if (replica->role == REPL__ROLE_MIRROR) {
        repl__replica_stop(replica,
                           "the source has diverged: it has other records at offset %lld, in epoch "
                           "%d, than the mirror copied in epoch %d. " REPL__MIRROR_ADVICE,
                           (long long)offset, their_epoch, own_epoch);
    } else if (!is_searching(proof) && own_epoch >= 0 && their_epoch > own_epoch) {
        /* The leader found that the log's last epoch reaches this offset, so it ends here. */
        repl__follower_cut(replica, offset);
    } else if (their_epoch != own_epoch || !repl__cut_refuse_reused_epoch(replica, offset)) {
        proof->differs_at = REPL__MIN(offset, repl__batch_base_offset(own));
        search_on(replica);
    }
}

static void take_match(repl__replica *replica, const uint8_t *own,
                       const repl_fetch_handler_result *result)
{
    repl__proof *proof = &replica->follow.proof;
    if (is_searching(proof)) {
        proof->low = proof->same_below = repl__batch_next_offset(own);
        search_on(replica);
        return;
    }
    proof->done = true;
    repl_fetch_handler_result rest = *result;
    size_t size = repl__batch_size(result->records);
    rest.fetch_offset = replica->offsets->end;
    rest.records = (const uint8_t *)result->records + size;
    rest.records_length -= size;
    if (repl__batch_frame(rest.records, rest.records_length, &size) == REPL__BATCH_PARTIAL)
        rest.records_length = 0;
    repl__follower_take_records(replica, &rest);
}

/* A leader that copied a compacted log learned of each epoch at the first batch that was left, so
 * it takes the gap before that for the epoch before. Records in the gap may thus be a deposed
 * leader's. The leader has committed past them, so cutting them takes nothing from an in-sync
 * replica. */
static bool may_hide_divergence(const repl__replica *replica, const uint8_t *theirs)
{
    return replica->role == REPL__ROLE_FOLLOWER && !is_searching(&replica->follow.proof) &&
           repl__log_setting(replica->log, REPL__CLEANUP_POLICY) & REPL__POLICY_COMPACT &&
           replica->offsets->watermark < replica->offsets->end &&
           repl__batch_base_offset(theirs) >= replica->offsets->end &&
           repl__batch_leader_epoch(theirs) > repl__follower_last_epoch(replica);
}

/* own stays empty if the log has no batch at or after the offset. */
static int compare(repl__replica *replica, const uint8_t *theirs, repl__buffer *own,
                   repl__likeness *likeness, repl_error *err)
{
    const repl__log_query query = {.offset = repl__proof_offset(replica),
                                   .isolation = REPL_READ_APPENDED,
                                   .at_least_one = true};
    repl__log_range range;
    *likeness = REPL__BATCHES_INCOMPARABLE;
    int rc = repl__log_locate(replica->log, &query, &range, err);
    if (!rc)
        rc = repl__log_copy(replica->log, &range, own, err);
    size_t size;
    /* Retention may have taken the batch while it was being fetched. */
    if (rc || repl__batch_frame(own->data, own->length, &size) != REPL__BATCH_GOOD)
        return rc == REPL_ERANGE ? 0 : rc;
    repl__codecs *codecs = repl__engine_codecs(repl__replica_engine(replica));
    return codecs ? repl__batch_compare(codecs, own->data, theirs, likeness, err)
                  : repl__fail_memory(err);
}

void repl__proof_take_records(repl__replica *replica, const repl_fetch_handler_result *result)
{
    size_t size;
    repl__batch_state state = repl__batch_frame(result->records, result->records_length, &size);
    if (state == REPL__BATCH_PARTIAL) {
        repl__proof_take_silence(replica);
        return;
    }
    repl_error cause = REPL__ERROR_INIT;
    repl__buffer own = repl__buffer_on(&repl__replica_engine(replica)->env.mem);
    repl__likeness likeness;
    int rc = state == REPL__BATCH_GOOD
                 ? compare(replica, result->records, &own, &likeness, &cause)
                 : repl__fail(&cause, REPL_ECORRUPT, "%s", repl__batch_state_text(state));
    replica->follow.proof.waits = false;
    if (rc)
        repl__follower_proceed(replica, rc, &cause);
    else if (likeness == REPL__BATCHES_SAME)
        take_match(replica, own.data, result);
    else if (likeness == REPL__BATCHES_DIFFER)
        take_difference(replica, own.data, result->records);
    else if (may_hide_divergence(replica, result->records))
        repl__follower_cut(replica, replica->offsets->watermark);
    else
        repl__proof_waive(replica);
    repl__buffer_release(&own);
}

bool repl__proof_is_spared_by(const repl__replica *replica, int kafka_code)
{
    return kafka_code == KAFKA_OFFSET_MOVED_TO_TIERED_STORAGE ||
           kafka_code == REPL__NO_BATCH_TO_COMPARE ||
           (kafka_code == KAFKA_OFFSET_OUT_OF_RANGE && is_searching(&replica->follow.proof));
}
