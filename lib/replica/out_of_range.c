/* Finding where to go on from, when the leader no longer has, or never had, the log's end.
 *
 * OFFSET_OUT_OF_RANGE: ask for the leader's end and cut back to it, or else for its start and begin
 * again there. OFFSET_MOVED_TO_TIERED_STORAGE: ask for its start and its local start, download the
 * epochs and producers of the remote segment just below that, have the leader confirm that the
 * segment is of its lineage, and reset the log to them. Nothing local changes before that reset,
 * which survives a crash, so any step may be dropped and the whole begun again. A follower with no
 * tier asks the leader for the epochs instead. */
#include "log/kept.h"
#include "replica/state.h"

static void put_question(repl__replica *replica, repl__follow_phase phase,
                         repl__offset_lookup *lookup, int64_t query)
{
    repl__offset_question *question = &replica->follow.question;
    repl__follower_enter(replica, phase);
    question->topic = replica->topic;
    question->index = replica->index;
    question->leader_epoch = replica->leader_epoch;
    question->query = query;
    repl__offset_lookup_ask(lookup, question);
    repl__fetcher_wake(replica->follow.fetcher);
}

static void ask(repl__replica *replica, repl__follow_phase phase)
{
    static const int8_t queries[] = {[REPL__FOLLOW_CHECKING_END] = REPL__QUERY_LATEST,
                                     [REPL__FOLLOW_ASKING_END] = REPL__QUERY_LATEST,
                                     [REPL__FOLLOW_ASKING_START] = REPL__QUERY_EARLIEST,
                                     [REPL__FOLLOW_ASKING_LOCAL_START] = REPL__QUERY_EARLIEST_LOCAL,
                                     [REPL__FOLLOW_ASKING_FIRST_PENDING] =
                                         REPL__QUERY_EARLIEST_PENDING_UPLOAD};
    put_question(replica, phase, &replica->follow.fetcher->list_offsets, queries[phase]);
}

static void ask_epoch_end(repl__replica *replica, repl__follow_phase phase, int32_t epoch)
{
    put_question(replica, phase, &replica->follow.fetcher->epoch_end, epoch);
}

void repl__out_of_range_check_end(repl__replica *replica)
{
    ask(replica, REPL__FOLLOW_CHECKING_END);
}

void repl__out_of_range_start(repl__replica *replica, bool sent_to_tier)
{
    int32_t last_epoch = repl__follower_last_epoch(replica);
    replica->follow.sent_to_tier = sent_to_tier;
    replica->follow.offsets_unapplied = false;
    replica->follow.straddled_offset = 0;
    if (replica->leader_epoch >= 0 && last_epoch > replica->leader_epoch)
        repl__replica_stop(replica,
                           "the log has records of epoch %d, but node %d leads in epoch %d",
                           last_epoch, replica->leader_id, replica->leader_epoch);
    else if (sent_to_tier || !replica->offsets->end)
        ask(replica, REPL__FOLLOW_ASKING_START);
    else
        ask(replica, REPL__FOLLOW_ASKING_END);
}

static void begin_at(repl__replica *replica, int64_t offset)
{
    const repl__log_offsets *offsets = replica->offsets;
    bool discards = offsets->end > offsets->local_start;
    repl_error cause = REPL__ERROR_INIT;
    bool is_inferred = replica->follow.leader_start_is_inferred;
    const repl__log_reset_plan keeping = {
        .offset = offset, .start_offset = offset, .keeps = true, .start_is_inferred = true};
    int rc = is_inferred ? repl__log_reset(replica->log, &keeping, &cause)
                         : repl_log_reset(replica->log, offset, &cause);
    if (!rc && is_inferred && discards)
        repl__replica_say(replica, REPL_LEVEL_WARNING,
                          "beginning again at offset %lld: node %d may have lost the records "
                          "before it, so those here are kept in " REPL__CUT_PREFIX
                          "* in the partition's directory",
                          (long long)offset, replica->leader_id);
    else if (!rc)
        repl__replica_say(replica, discards ? REPL_LEVEL_WARNING : REPL_LEVEL_INFO,
                          "%s at offset %lld, where the log of node %d starts",
                          discards ? "discarding the log to begin again" : "beginning",
                          (long long)offset, replica->leader_id);
    repl__follower_proceed(replica, rc, &cause);
}

/* A leader forgets its epochs below its start, so it passes a log that ends there unexamined. The
 * records are about to be deleted, but a transaction that only they opened would never end. */
bool repl__out_of_range_unproven(repl__replica *replica)
{
    const repl__log_offsets *offsets = replica->offsets;
    if (replica->role != REPL__ROLE_FOLLOWER || replica->follow.has_matched ||
        offsets->end != replica->follow.leader_start_offset || offsets->watermark >= offsets->end)
        return false;
    repl_error cause = REPL__ERROR_INIT;
    int rc = repl__cut_check_start(replica, &cause);
    if (rc)
        repl__follower_proceed(replica, rc, &cause);
    else
        begin_at(replica, offsets->end);
    return true;
}

static void take_end(repl__replica *replica, int64_t leader_end)
{
    int64_t end = replica->offsets->end;
    if (leader_end >= end && replica->follow.phase == REPL__FOLLOW_CHECKING_END)
        repl__follower_proceed(replica, 0, NULL);
    else if (leader_end >= end)
        ask(replica, REPL__FOLLOW_ASKING_START);
    else if (replica->role == REPL__ROLE_MIRROR)
        repl__replica_stop(
            replica,
            "the source ends at offset %lld, before the mirror's %lld. " REPL__MIRROR_ADVICE,
            (long long)leader_end, (long long)end);
    else
        repl__follower_cut(replica, leader_end);
}

static bool starts_from_last_tiered(const repl__replica *replica)
{
    return replica->role == REPL__ROLE_FOLLOWER && !replica->offsets->end && replica->tier &&
           repl__tier_enabled(replica->tier) &&
           repl__node_setting(replica->set->engine, replica->set->settings,
                              REPL__FOLLOWER_FROM_LAST_TIERED);
}

static void take_start(repl__replica *replica, int64_t leader_start)
{
    int64_t end = replica->offsets->end;
    replica->follow.leader_start_offset = leader_start;
    if (starts_from_last_tiered(replica))
        ask(replica, REPL__FOLLOW_ASKING_FIRST_PENDING);
    else if (replica->follow.sent_to_tier)
        ask(replica, REPL__FOLLOW_ASKING_LOCAL_START);
    else if (leader_start == end && !replica->follow.proof.done)
        repl__proof_waive(replica);
    else if (leader_start <= end)
        repl__follower_refused(replica, KAFKA_OFFSET_OUT_OF_RANGE);
    else if (replica->role != REPL__ROLE_MIRROR || !repl__mirror_cross_gap(replica, leader_start))
        begin_at(replica, leader_start);
}

static void wait_for_tier(repl__replica *replica, const char *reason)
{
    if (repl__replica_may_complain(replica))
        repl__replica_say(replica, REPL_LEVEL_WARNING, "cannot rebuild from the tier yet: %s",
                          reason);
    repl__follower_back_off(replica);
}

static void download(repl__replica *replica)
{
    repl__following *follow = &replica->follow;
    repl_error cause = REPL__ERROR_INIT;
    repl__follower_enter(replica, REPL__FOLLOW_DOWNLOADING);
    int rc = repl__tier_rebuild_prepare(replica->tier, -1, follow->resume_offset - 1, &follow->plan,
                                        &cause);
    if (!rc)
        ask_epoch_end(replica, REPL__FOLLOW_ASKING_EPOCH_END, follow->plan.last_epoch);
    else if (rc != REPL_EAGAIN)
        wait_for_tier(replica, cause.message);
}

/* The log keeps the leader's start and epochs, although it cannot read those records. If the node
 * is later given the tier and leads, a higher start would count as a decision to delete them. */
static void begin_above_tier(repl__replica *replica)
{
    repl__following *follow = &replica->follow;
    const repl_allocator *mem = &repl__replica_engine(replica)->env.mem;
    repl_error cause = REPL__ERROR_INIT;
    repl__buffer epochs = repl__buffer_on(mem);
    repl__epochs_format(&follow->leader_epochs, &epochs);
    const repl__log_reset_plan plan = {.offset = follow->resume_offset,
                                       .start_offset = follow->leader_start_offset,
                                       .start_is_inferred = follow->leader_start_is_inferred,
                                       .epochs = epochs.data,
                                       .epochs_length = epochs.length};
    int rc =
        epochs.failed ? repl__fail_memory(&cause) : repl__log_reset(replica->log, &plan, &cause);
    repl__buffer_release(&epochs);
    repl__epochs_release(&follow->leader_epochs, mem);
    if (!rc)
        repl__replica_say(replica, REPL_LEVEL_INFO,
                          "beginning at offset %lld: node %d has moved the records before it to a "
                          "tier, and this node has none",
                          (long long)plan.offset, replica->leader_id);
    repl__follower_proceed(replica, rc, &cause);
}

static int prepend_epoch(repl__replica *replica, int32_t epoch, int64_t start_offset)
{
    repl__following *follow = &replica->follow;
    repl__epochs *epochs = &follow->leader_epochs;
    if (start_offset >= follow->resume_offset)
        return 0;
    if (repl__epochs_reserve(epochs, &repl__replica_engine(replica)->env.mem, 1))
        return REPL_ENOMEM;
    memmove(epochs->entries + 1, epochs->entries, epochs->count++ * sizeof *epochs->entries);
    epochs->entries[0] =
        (repl__epoch_entry){epoch, REPL__MAX(start_offset, follow->leader_start_offset)};
    return 0;
}

/* The epochs are learned newest first. The answer about the number just below an epoch tells where
 * that epoch starts, and which one came before it. */
static void take_earlier_epoch(repl__replica *replica, int32_t earlier, int64_t start_offset)
{
    repl__following *follow = &replica->follow;
    /* Below its first epoch, a leader repeats that one's start. */
    bool is_new = start_offset >= 0 && start_offset < follow->oldest_epoch_start;
    bool has_more = is_new && earlier >= 0 && start_offset > follow->leader_start_offset;
    int rc = is_new ? prepend_epoch(replica, (int32_t)follow->question.query + 1, start_offset) : 0;
    if (!rc && has_more && !earlier)
        rc = prepend_epoch(replica, 0, 0);
    follow->oldest_epoch_start = start_offset;
    if (rc)
        repl__follower_back_off(replica);
    else if (has_more && earlier)
        ask_epoch_end(replica, REPL__FOLLOW_ASKING_EPOCHS, earlier - 1);
    else
        begin_above_tier(replica);
}

static void ask_epochs(repl__replica *replica)
{
    repl__following *follow = &replica->follow;
    repl__epochs_clear(&follow->leader_epochs);
    follow->oldest_epoch_start = INT64_MAX;
    if (replica->leader_epoch > 0)
        ask_epoch_end(replica, REPL__FOLLOW_ASKING_EPOCHS, replica->leader_epoch - 1);
    else if (!replica->leader_epoch && prepend_epoch(replica, 0, 0))
        repl__follower_back_off(replica);
    else
        begin_above_tier(replica);
}

/* The leader will send records from this offset on; those below it are in the tier, or gone. */
static void take_resume_offset(repl__replica *replica, int64_t offset)
{
    const repl__log_offsets *offsets = replica->offsets;
    bool needs_tier = offset > replica->follow.leader_start_offset;
    replica->follow.resume_offset = offset;
    if (offset <= offsets->end)
        repl__follower_back_off(replica);
    else if (!needs_tier)
        begin_at(replica, offset);
    else if (!replica->tier && offsets->end == offsets->local_start)
        ask_epochs(replica);
    else if (!replica->tier)
        repl__replica_stop(
            replica, "node %d has moved offsets %lld to %lld to a tier, and this node has none",
            replica->leader_id, (long long)offsets->end, (long long)offset - 1);
    else if (!repl__tier_enabled(replica->tier))
        wait_for_tier(replica, "remote.storage.enable is off here");
    else
        download(replica);
}

static void take_offset(repl__replica *replica, int64_t offset)
{
    repl__follow_phase question = replica->follow.phase;
    if (offset < 0 && question == REPL__FOLLOW_ASKING_FIRST_PENDING)
        ask(replica, REPL__FOLLOW_ASKING_LOCAL_START);
    else if (offset < 0)
        repl__follower_refused(replica, KAFKA_OFFSET_NOT_AVAILABLE);
    else if (question == REPL__FOLLOW_ASKING_END || question == REPL__FOLLOW_CHECKING_END)
        take_end(replica, offset);
    else if (question == REPL__FOLLOW_ASKING_START)
        take_start(replica, offset);
    else
        take_resume_offset(replica, offset);
}

static void rebuild(repl__replica *replica)
{
    repl__following *follow = &replica->follow;
    repl_error cause = REPL__ERROR_INIT;
    repl__follower_enter(replica, REPL__FOLLOW_REBUILDING);
    int64_t start = follow->leader_start_offset;
    if (follow->leader_start_is_inferred)
        start = REPL__MIN(start, replica->offsets->start);
    int rc = repl__tier_rebuild_apply(replica->tier, start, &cause);
    if (rc == REPL_EAGAIN)
        return;
    if (rc) {
        wait_for_tier(replica, cause.message);
        return;
    }
    replica->set->counters.rebuilds++;
    repl__replica_say(replica, REPL_LEVEL_INFO, "rebuilding from the tier, to go on at offset %lld",
                      (long long)follow->plan.next_offset);
    repl__follower_proceed(replica, 0, NULL);
}

static void take_epoch_end(repl__replica *replica, int32_t epoch, int64_t end_offset)
{
    const repl__tier_plan *plan = &replica->follow.plan;
    if (epoch == plan->last_epoch && end_offset >= plan->next_offset) {
        rebuild(replica);
    } else {
        repl__tier_rebuild_reject(replica->tier);
        download(replica);
    }
}

static void take_answer(repl__offset_question *question, const repl__offset_answer *answer)
{
    repl__replica *replica = REPL__OWNER(question, repl__replica, follow.question);
    repl__follow_phase phase = replica->follow.phase;
    if (answer->failure || answer->kafka_code)
        repl__follower_refused(replica,
                               answer->failure ? KAFKA_NETWORK_EXCEPTION : answer->kafka_code);
    else if (phase == REPL__FOLLOW_ASKING_EPOCHS)
        take_earlier_epoch(replica, answer->leader_epoch, answer->offset);
    else if (phase == REPL__FOLLOW_ASKING_EPOCH_END)
        take_epoch_end(replica, answer->leader_epoch, answer->offset);
    else
        take_offset(replica, answer->offset);
}

static repl__offset_question *find_question(void *owner, repl__span topic, int32_t index)
{
    repl__replica *replica = repl__replicas_find(owner, topic, index);
    return replica ? &replica->follow.question : NULL;
}

void repl__out_of_range_init(repl__fetcher *fetcher)
{
    fetcher->list_offsets = fetcher->epoch_end =
        (repl__offset_lookup){.engine = fetcher->set->engine,
                              .owner = fetcher->set,
                              .find = find_question,
                              .answered = take_answer,
                              .replica_id = fetcher->mirrors ? -1 : repl__own_id(fetcher->set)};
    repl__offset_lookup_init(&fetcher->list_offsets, &repl__list_offsets_api, 0);
    repl__offset_lookup_init(&fetcher->epoch_end, &repl__epoch_end_api, 0);
}

void repl__out_of_range_review(repl__replica *replica)
{
    if (replica->follow.phase == REPL__FOLLOW_DOWNLOADING && replica->role == REPL__ROLE_MIRROR)
        repl__mirror_resume(replica);
    else if (replica->follow.phase == REPL__FOLLOW_DOWNLOADING)
        download(replica);
    else if (replica->follow.phase == REPL__FOLLOW_REBUILDING)
        rebuild(replica);
}
