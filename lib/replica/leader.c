/* A leader's view of its followers: the high watermark and the ISR.
 *
 * The leader only proposes an ISR. Until the verdict, the watermark waits for the members of both
 * the committed and the proposed one, so it is safe whichever way that goes. */
#include "replica/state.h"

#define MOST_RETRY_MS 1000

repl__assigned_replica *repl__assigned_replica_find(const repl__replica *replica, int32_t id)
{
    for (size_t i = 0; i < replica->member_count; i++) {
        if (replica->members[i].id == id)
            return &replica->members[i];
    }
    return NULL;
}

repl__assigned_replica repl__assigned_replica_unknown(int32_t id)
{
    return (repl__assigned_replica){.id = id,
                                    .end_offset = -1,
                                    .start_offset = -1,
                                    .broker_epoch = -1,
                                    .fetched_ms = REPL__LONG_AGO_MS,
                                    .caught_up_ms = REPL__LONG_AGO_MS};
}

static bool in_maximal_isr(const repl__replica *replica, const repl__assigned_replica *member)
{
    return member->in_isr ||
           (member->proposed && replica->lead.proposal_state != REPL__PROPOSAL_NONE);
}

size_t repl__leader_isr_count(const repl__replica *replica, bool with_proposed)
{
    size_t count = 0;
    for (size_t i = 0; i < replica->member_count; i++) {
        const repl__assigned_replica *member = &replica->members[i];
        count += with_proposed ? in_maximal_isr(replica, member) : member->in_isr;
    }
    return count;
}

size_t repl__leader_min_isr(const repl__replica *replica)
{
    size_t configured = (size_t)repl__log_setting(replica->log, REPL__MIN_INSYNC_REPLICAS);
    /* A standalone leader cannot know how many followers are still to come. */
    return replica->set->is_standalone ? configured : REPL__MIN(configured, replica->member_count);
}

static bool is_follower(const repl__replica *replica, const repl__assigned_replica *member)
{
    return member->id != replica->leader_id;
}

static bool is_behind(const repl__replica *replica, const repl__assigned_replica *member)
{
    return is_follower(replica, member) && member->end_offset != replica->offsets->end;
}

/* The first moment at which a follower that is behind no longer counts as caught up. */
static int64_t expiry_ms(const repl__replica *replica, const repl__assigned_replica *member)
{
    return member->caught_up_ms +
           repl__setting(repl__replica_engine(replica), REPL__REPLICA_LAG_TIME_MAX_MS) + 1;
}

static bool is_caught_up(const repl__replica *replica, const repl__assigned_replica *member)
{
    return !is_behind(replica, member) ||
           repl__now_ms(repl__replica_engine(replica)) < expiry_ms(replica, member);
}

static bool is_eligible(const repl__replica *replica, const repl__assigned_replica *member)
{
    const repl__peer *peer = repl__peer_find(replica->set, member->id);
    if (!peer)
        return true;
    bool same_incarnation = member->broker_epoch < 0 || peer->broker_epoch < 0 ||
                            member->broker_epoch == peer->broker_epoch;
    return same_incarnation && !peer->fenced && !peer->shutting_down;
}

void repl__leader_raise_watermark(repl__replica *replica)
{
    const repl__log_offsets *offsets = replica->offsets;
    int64_t watermark = repl__replica_vouched_end(replica);
    if (watermark <= offsets->watermark ||
        repl__leader_isr_count(replica, false) < repl__leader_min_isr(replica))
        return;
    for (size_t i = 0; i < replica->member_count; i++) {
        const repl__assigned_replica *member = &replica->members[i];
        if (!is_follower(replica, member) || member->end_offset >= watermark)
            continue;
        if (in_maximal_isr(replica, member) ||
            (is_caught_up(replica, member) && is_eligible(replica, member)))
            watermark = member->end_offset;
    }
    /* A log that is busy refuses, and its READY brings us back here. */
    if (watermark > offsets->watermark)
        (void)repl_log_set_watermark(replica->log, watermark, NULL);
}

int64_t repl__leader_low_watermark(const repl__replica *replica)
{
    int64_t low = replica->offsets->durable_start;
    for (size_t i = 0; i < replica->member_count; i++) {
        const repl__assigned_replica *member = &replica->members[i];
        const repl__peer *peer = repl__peer_find(replica->set, member->id);
        bool registered = !replica->set->is_standalone && peer && peer->described;
        if (is_follower(replica, member) && (registered ? !peer->fenced : member->in_isr))
            low = REPL__MIN(low, member->start_offset);
    }
    return low;
}

/* Proposes the members that are marked. */
static void propose(repl__replica *replica)
{
    repl__leading *lead = &replica->lead;
    lead->proposal_count = 0;
    for (size_t i = 0; i < replica->member_count; i++) {
        const repl__assigned_replica *member = &replica->members[i];
        int64_t broker_epoch =
            is_follower(replica, member) ? member->broker_epoch : replica->set->broker_epoch;
        if (member->proposed)
            lead->proposal[lead->proposal_count++] = (repl__isr_member){member->id, broker_epoch};
    }
    lead->proposal_state = REPL__PROPOSAL_DUE;
    repl__replica_review_soon(replica);
}

static bool may_propose(const repl__replica *replica, int64_t now_ms)
{
    return replica->lead.proposal_state == REPL__PROPOSAL_NONE && !replica->offline &&
           replica->lead.epoch_start_offset >= 0 && replica->lead.not_before_ms <= now_ms;
}

static void consider_expanding(repl__replica *replica, const repl__assigned_replica *newcomer,
                               int64_t now_ms)
{
    if (newcomer->in_isr || !may_propose(replica, now_ms) ||
        newcomer->end_offset < replica->offsets->watermark ||
        newcomer->end_offset < replica->lead.epoch_start_offset || !is_eligible(replica, newcomer))
        return;
    for (size_t i = 0; i < replica->member_count; i++) {
        repl__assigned_replica *member = &replica->members[i];
        member->proposed = member->in_isr || member == newcomer;
    }
    propose(replica);
}

static void consider_shrinking(repl__replica *replica, int64_t now_ms)
{
    if (!may_propose(replica, now_ms))
        return;
    bool shrinks = false;
    for (size_t i = 0; i < replica->member_count; i++) {
        repl__assigned_replica *member = &replica->members[i];
        member->proposed =
            member->in_isr && (!is_behind(replica, member) || now_ms < expiry_ms(replica, member));
        shrinks |= member->proposed != member->in_isr;
    }
    if (shrinks)
        propose(replica);
}

void repl__leader_note_fetch(repl__replica *replica, repl__assigned_replica *member,
                             const repl_fetch_query *query)
{
    int64_t now_ms = repl__now_ms(repl__replica_engine(replica));
    int64_t leader_end = replica->offsets->end;
    if (query->offset >= leader_end)
        member->caught_up_ms = now_ms;
    else if (query->offset >= member->leader_end_at_fetch)
        member->caught_up_ms = REPL__MAX(member->caught_up_ms, member->fetched_ms);
    bool moved = member->end_offset != query->offset;
    bool needs_review = member->start_offset != query->log_start_offset ||
                        query->offset < member->end_offset || member->end_offset < 0;
    member->end_offset = query->offset;
    member->start_offset = query->log_start_offset;
    member->broker_epoch = query->replica_epoch;
    member->fetched_ms = now_ms;
    member->leader_end_at_fetch = leader_end;
    consider_expanding(replica, member, now_ms);
    if (moved)
        repl__leader_raise_watermark(replica);
    if (needs_review || (!member->in_isr && !replica->timer.armed && is_behind(replica, member)))
        repl__replica_review_soon(replica);
}

void repl__leader_note_current(repl__replica *replica, int32_t id, int64_t time_ms)
{
    repl__assigned_replica *member = repl__assigned_replica_find(replica, id);
    if (!member || member->end_offset < 0 || time_ms < member->fetched_ms)
        return;
    member->caught_up_ms = REPL__MAX(member->caught_up_ms, time_ms);
    member->fetched_ms = time_ms;
    member->leader_end_at_fetch = member->end_offset;
}

bool repl__replica_proposal(repl__replica *replica, repl__isr_proposal *proposal)
{
    if (replica->lead.proposal_state == REPL__PROPOSAL_NONE)
        return false;
    *proposal = (repl__isr_proposal){replica->leader_epoch, replica->partition_epoch,
                                     replica->lead.proposal, replica->lead.proposal_count};
    return true;
}

static void report_move(repl__replica *replica, const repl__assigned_replica *member, bool joined)
{
    replica->set->counters.isr_expands += joined;
    replica->set->counters.isr_shrinks += !joined;
    repl__replica_say(replica, REPL_LEVEL_INFO, "replica %d has %s the ISR at offset %lld",
                      member->id, joined ? "joined" : "left", (long long)member->end_offset);
}

static bool is_in_isr(const repl__assigned_replica *members, size_t count, int32_t id)
{
    for (size_t i = 0; i < count; i++)
        if (members[i].id == id)
            return members[i].in_isr;
    return false;
}

void repl__leader_report_moves(repl__replica *replica, const repl__assigned_replica *next,
                               size_t count)
{
    for (size_t i = 0; i < replica->member_count; i++)
        if (replica->members[i].in_isr && !is_in_isr(next, count, replica->members[i].id))
            report_move(replica, &replica->members[i], false);
    for (size_t i = 0; i < count; i++)
        if (next[i].in_isr && !is_in_isr(replica->members, replica->member_count, next[i].id))
            report_move(replica, &next[i], true);
}

/* Makes the marked members the ISR. */
static void commit_isr(repl__replica *replica, int32_t partition_epoch)
{
    /* First, so that idle followers are credited and those that leave are read again. */
    repl__fetch_partition_changed(replica->served, 0);
    for (size_t i = 0; i < replica->member_count; i++) {
        repl__assigned_replica *member = &replica->members[i];
        if (member->in_isr == member->proposed)
            continue;
        member->in_isr = member->proposed;
        report_move(replica, member, member->in_isr);
    }
    replica->partition_epoch = partition_epoch;
    replica->lead.proposal_state = REPL__PROPOSAL_NONE;
    replica->lead.failures = 0;
    repl__leader_raise_watermark(replica);
}

static void hold_off(repl__replica *replica, repl__proposal_state state)
{
    repl_engine *engine = repl__replica_engine(replica);
    repl__leading *lead = &replica->lead;
    lead->proposal_state = state;
    lead->not_before_ms =
        repl__now_ms(engine) +
        repl__backoff_ms(engine, lead->failures++, REPL__FIRST_BACKOFF_MS, MOST_RETRY_MS);
}

static void adopt_verdict(repl__replica *replica, const repl__isr_verdict *verdict)
{
    if (verdict->leader_epoch != replica->leader_epoch ||
        verdict->partition_epoch < replica->partition_epoch) {
        replica->lead.proposal_state = REPL__PROPOSAL_STUCK;
        return;
    }
    for (size_t i = 0; i < replica->member_count; i++) {
        repl__assigned_replica *member = &replica->members[i];
        member->proposed = !is_follower(replica, member);
        for (size_t k = 0; k < verdict->isr_count; k++)
            member->proposed |= verdict->isr[k] == member->id;
    }
    commit_isr(replica, verdict->partition_epoch);
}

void repl__replica_verdict(repl__replica *replica, int32_t proposed_epoch,
                           const repl__isr_verdict *verdict)
{
    if (replica->lead.proposal_state != REPL__PROPOSAL_SENT ||
        proposed_epoch != replica->partition_epoch)
        return;
    switch (verdict->kafka_code) {
    case KAFKA_NONE:
        adopt_verdict(replica, verdict);
        break;
    case KAFKA_INELIGIBLE_REPLICA:
    case KAFKA_OPERATION_NOT_ATTEMPTED:
        hold_off(replica, REPL__PROPOSAL_NONE);
        break;
    case KAFKA_UNKNOWN_TOPIC_OR_PARTITION:
    case KAFKA_UNKNOWN_TOPIC_ID:
    case KAFKA_FENCED_LEADER_EPOCH:
    case KAFKA_INVALID_REQUEST:
    case KAFKA_INVALID_UPDATE_VERSION:
    case KAFKA_NEW_LEADER_ELECTED:
        replica->lead.proposal_state = REPL__PROPOSAL_STUCK;
        break;
    default:
        hold_off(replica, REPL__PROPOSAL_DUE);
    }
    repl__replica_review_soon(replica);
}

int repl__leader_open_epoch(repl__replica *replica, repl_error *err)
{
    if (replica->lead.epoch_start_offset >= 0)
        return 0;
    int rc = repl_log_set_epoch(replica->log, replica->leader_epoch, err);
    if (rc)
        return rc;
    const repl__epochs *epochs = repl__log_epochs(replica->log);
    bool recorded = repl__epochs_newest(epochs) == replica->leader_epoch;
    replica->lead.epoch_start_offset =
        recorded ? epochs->entries[epochs->count - 1].start_offset : replica->offsets->end;
    if (replica->tier)
        repl__tier_lead(replica->tier, replica->leader_epoch);
    return 0;
}

/* An idle partition, whose followers are all at its end, has no timer. */
static void arm_timer(repl__replica *replica, int64_t now_ms)
{
    int64_t due_ms = replica->lead.not_before_ms > now_ms ? replica->lead.not_before_ms : INT64_MAX;
    for (size_t i = 0; i < replica->member_count; i++) {
        const repl__assigned_replica *member = &replica->members[i];
        if (is_behind(replica, member) && expiry_ms(replica, member) > now_ms)
            due_ms = REPL__MIN(due_ms, expiry_ms(replica, member));
    }
    if (due_ms < (replica->timer.armed ? replica->timer.due_ms : INT64_MAX))
        repl__timer_start(repl__replica_engine(replica), &replica->timer, due_ms - now_ms);
}

void repl__leader_review(repl__replica *replica)
{
    repl_engine *engine = repl__replica_engine(replica);
    if (replica->offline)
        return;
    int rc = repl__leader_open_epoch(replica, NULL);
    /* Each append posts this task, so all the writes of one turn share a sync. */
    if (!rc)
        rc = repl__replica_sync(replica, NULL);
    if (rc && rc != REPL_EAGAIN)
        repl__timer_start(engine, &replica->timer, REPL__FIRST_BACKOFF_MS);
    if (replica->member_count > 1) {
        int64_t now_ms = repl__now_ms(engine);
        consider_shrinking(replica, now_ms);
        arm_timer(replica, now_ms);
    }
    repl__leader_raise_watermark(replica);
}
