/* One replica: its life, its role, and its reactions to the log. */
#include <stdarg.h>
#include <stdio.h>

#include "log/kept.h"
#include "replica/state.h"

#define MESSAGE_BYTES 640
#define COMPLAINT_INTERVAL_MS 60000
#define WATCHED_CHANGES                                                                            \
    (REPL__LOG_END | REPL__LOG_WATERMARK | REPL__LOG_STABLE | REPL__LOG_START |                    \
     REPL__LOG_DURABLE | REPL__LOG_TRUNCATED | REPL__LOG_READY | REPL__LOG_OFFLINE)

void repl__replica_say(const repl__replica *replica, int level, const char *format, ...)
{
    if (level == REPL_LEVEL_INFO && !repl__replicas_admit_note(replica->set))
        return;
    char text[MESSAGE_BYTES];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(text, sizeof text, format, arguments);
    va_end(arguments);
    repl__say(repl__replica_engine(replica), level, "%s-%d: %s", replica->topic, replica->index,
              text);
}

bool repl__replica_may_complain(repl__replica *replica)
{
    int64_t now_ms = repl__now_ms(repl__replica_engine(replica));
    if (now_ms - replica->complained_ms < COMPLAINT_INTERVAL_MS)
        return false;
    replica->complained_ms = now_ms;
    return true;
}

void repl__replica_review_soon(repl__replica *replica)
{
    repl__task_post(repl__replica_engine(replica), &replica->review);
}

int repl__replica_sync(repl__replica *replica, repl_error *err)
{
    int64_t end = replica->offsets->end;
    if (repl__replica_vouched_end(replica) == end || replica->sync_asked_end == end)
        return 0;
    int rc = repl_log_sync(replica->log, err);
    if (!rc)
        replica->sync_asked_end = end;
    return rc;
}

static bool copies(repl__role role)
{
    return role == REPL__ROLE_FOLLOWER || role == REPL__ROLE_MIRROR;
}

/* A hook may free the replica, so at most one runs, and last. */
static void call_hook(repl__replica *replica)
{
    const repl__replica_hooks *hooks = &replica->set->hooks;
    if (replica->stop_unreported) {
        replica->stop_unreported = false;
        if (hooks->stopped)
            hooks->stopped(hooks->user, replica);
    } else if (replica->lead.proposal_state == REPL__PROPOSAL_DUE &&
               replica->lead.not_before_ms <= repl__now_ms(repl__replica_engine(replica))) {
        replica->lead.proposal_state = REPL__PROPOSAL_SENT;
        if (hooks->isr_proposed)
            hooks->isr_proposed(hooks->user, replica);
    }
}

static void review(repl__task *task)
{
    repl__replica *replica = REPL__OWNER(task, repl__replica, review);
    if (replica->read_pending) {
        replica->read_pending = false;
        repl__fetch_partition_changed(replica->served, 0);
    }
    if (replica->role == REPL__ROLE_LEADER)
        repl__leader_review(replica);
    else if (copies(replica->role))
        repl__follower_review(replica);
    repl__ops_review(replica);
    call_hook(replica);
}

static void on_timer(repl__timer *timer)
{
    repl__replica_review_soon(REPL__OWNER(timer, repl__replica, timer));
}

static void on_log_change(repl__log_watcher *watcher, repl_log *log, uint32_t changes)
{
    (void)log;
    repl__replica *replica = REPL__OWNER(watcher, repl__replica, watcher);
    replica->offline |= (changes & REPL__LOG_OFFLINE) != 0;
    replica->log_was_ready |= (changes & REPL__LOG_READY) != 0;
    if (changes & REPL__LOG_TRUNCATED)
        replica->sync_asked_end = -1;
    uint32_t visible = changes & ~(uint32_t)(REPL__LOG_DURABLE | REPL__LOG_READY);
    if (visible)
        repl__fetch_partition_changed(replica->served,
                                      visible == REPL__LOG_END ? REPL_FETCH_END_ONLY : 0);
    uint32_t own_doing = REPL__LOG_END | REPL__LOG_WATERMARK | REPL__LOG_STABLE;
    if (replica->role == REPL__ROLE_LEADER || changes & ~own_doing)
        repl__replica_review_soon(replica);
}

static bool takes_writes(repl__log_watcher *watcher)
{
    const repl__replica *replica = REPL__OWNER(watcher, repl__replica, watcher);
    return replica->role == REPL__ROLE_LEADER && !repl__replica_refusal(replica, -1, false);
}

static bool is_unsettled(repl__log_watcher *watcher)
{
    return repl__replica_is_unsettled(REPL__OWNER(watcher, repl__replica, watcher));
}

int repl__replica_new(repl__replicas *set, const char *topic, const repl_uuid *topic_id,
                      int32_t index, repl_log *log, void *user, repl__replica **out,
                      repl_error *err)
{
    *out = NULL;
    repl__replica *replica = repl__alloc(&set->engine->env.mem, sizeof *replica);
    if (!replica)
        return repl__fail_memory(err);
    *replica = (repl__replica){.set = set,
                               .log = log,
                               .offsets = repl__log_offsets_of(log),
                               .topic_id = topic_id ? *topic_id : (repl_uuid){{0}},
                               .index = index,
                               .user = user,
                               .leader_id = -1,
                               .leader_epoch = -1,
                               .partition_epoch = -1,
                               .complained_ms = REPL__LONG_AGO_MS,
                               .watcher = {.mask = WATCHED_CHANGES,
                                           .changed = on_log_change,
                                           .leads = takes_writes,
                                           .is_unsettled = is_unsettled},
                               .review = {.run = review},
                               .timer = {.fire = on_timer}};
    repl__list_init(&replica->acks);
    repl__list_init(&replica->waits);
    int rc = repl_fetch_partition_new(set->cache, topic, index, topic_id, replica, &replica->served,
                                      err);
    if (!rc && set->tier)
        rc = repl__tier_log_new(set->tier, log, &replica->review, &replica->tier, err);
    if (rc) {
        repl__replica_free(replica);
        return rc;
    }
    int health = repl_log_status(log, NULL);
    replica->offline = health && health != REPL_EAGAIN;
    replica->topic = repl__fetch_partition_topic(replica->served);
    repl__list_append(&set->replicas, &replica->link);
    repl__log_control_watermark(log);
    repl__log_watch(log, &replica->watcher);
    *out = replica;
    return 0;
}

void repl__replica_free(repl__replica *replica)
{
    if (!replica)
        return;
    repl_engine *engine = repl__replica_engine(replica);
    repl__log_unwatch(&replica->watcher);
    repl__ops_fail(replica, KAFKA_NOT_LEADER_OR_FOLLOWER);
    repl__follower_restart(replica, NULL);
    repl__log_guard_cuts(replica->log, false, 0);
    repl_tier_log_close(replica->tier);
    repl_fetch_partition_free(replica->served);
    repl__timer_stop(engine, &replica->timer);
    repl__task_cancel(&replica->review);
    repl__unlink(&replica->link);
    repl__free(&engine->env.mem, replica->members);
    repl__free(&engine->env.mem, replica->lead.proposal);
    repl__free(&engine->env.mem, replica->fault);
    repl__free(&engine->env.mem, replica);
}

void *repl__replica_user(const repl__replica *replica)
{
    return replica->user;
}

repl_log *repl__replica_log(const repl__replica *replica)
{
    return replica->log;
}

repl_tier_log *repl__replica_tier(const repl__replica *replica)
{
    return replica->tier;
}

void repl__replica_settings_changed(repl__replica *replica)
{
    if (replica->tier)
        repl__tier_reconfigure(replica->tier);
    repl__fetch_partition_changed(replica->served, 0);
    repl__replica_review_soon(replica);
}

static bool lists(const int32_t *ids, size_t count, int32_t id)
{
    for (size_t i = 0; i < count; i++) {
        if (ids[i] == id)
            return true;
    }
    return false;
}

/* What an assignment needs that could fail, gathered before anything changes. */
typedef struct preparation {
    repl__assigned_replica *members;
    size_t member_count;
    repl__isr_member *proposal;
    repl__fetcher *fetcher;
} preparation;

static void prepare_member(preparation *next, const repl__replica *replica,
                           const repl__assignment *assignment, int32_t id, bool new_term)
{
    for (size_t i = 0; i < next->member_count; i++) {
        if (next->members[i].id == id)
            return;
    }
    bool leads = assignment->role == REPL__ROLE_LEADER;
    /* Another node may have led in an epoch that this one missed, and had the followers cut. */
    bool led_throughout = leads && replica->role == REPL__ROLE_LEADER &&
                          (int64_t)assignment->leader_epoch - replica->leader_epoch <= 1;
    const repl__assigned_replica *known =
        led_throughout ? repl__assigned_replica_find(replica, id) : NULL;
    repl__assigned_replica member = known ? *known : repl__assigned_replica_unknown(id);
    bool was_in_isr = member.in_isr;
    member.in_isr = lists(assignment->isr, assignment->isr_count, id) ||
                    (leads && id == repl__own_id(replica->set));
    /* One that the controller has removed, as for a failed disk, must not hold up the watermark. */
    if (member.in_isr && (new_term || !was_in_isr))
        member.caught_up_ms = repl__now_ms(repl__replica_engine(replica));
    else if (new_term || (was_in_isr && !member.in_isr))
        member.caught_up_ms = REPL__LONG_AGO_MS;
    next->members[next->member_count++] = member;
}

static int prepare(preparation *next, repl__replica *replica, const repl__assignment *assignment,
                   bool new_term, repl_error *err)
{
    const repl_allocator *mem = &repl__replica_engine(replica)->env.mem;
    bool leads = assignment->role == REPL__ROLE_LEADER;
    size_t most = assignment->replica_count + assignment->isr_count + 1;
    next->members = repl__calloc(mem, most, sizeof *next->members);
    next->proposal = leads ? repl__calloc(mem, most, sizeof *next->proposal) : NULL;
    if (!next->members || (leads && !next->proposal))
        return repl__fail_memory(err);
    for (size_t i = 0; i < assignment->replica_count; i++)
        prepare_member(next, replica, assignment, assignment->replicas[i], new_term);
    for (size_t i = 0; i < assignment->isr_count; i++)
        prepare_member(next, replica, assignment, assignment->isr[i], new_term);
    if (leads)
        prepare_member(next, replica, assignment, repl__own_id(replica->set), new_term);
    if (new_term && copies(assignment->role) && assignment->leader_id >= 0)
        return repl__fetcher_take(replica->set, assignment->leader_id,
                                  assignment->role == REPL__ROLE_MIRROR, &next->fetcher, err);
    return 0;
}

static void tell_tier(repl__replica *replica)
{
    if (replica->role == REPL__ROLE_MIRROR)
        repl__tier_lead(replica->tier, -1);
    else
        repl__tier_follow(replica->tier); /* A leader says so once the log has its epoch. */
}

static void begin_term(repl__replica *replica, const repl__assignment *assignment,
                       repl__fetcher *fetcher)
{
    bool same_role = replica->role == assignment->role;
    bool leads = assignment->role == REPL__ROLE_LEADER;
    repl__log_guard_cuts(replica->log, copies(assignment->role),
                         repl__cut_first_uncommitted(replica, assignment));
    replica->knows_start |= replica->role == REPL__ROLE_LEADER ||
                            (replica->follow.has_matched && !repl__follower_lag(replica));
    if (!same_role)
        repl__ops_fail(replica, KAFKA_NOT_LEADER_OR_FOLLOWER);
    /* What stops a mirror is not mended by a new leader. */
    if (!same_role || replica->role != REPL__ROLE_MIRROR)
        replica->stopped = replica->stop_unreported = false;
    replica->role = assignment->role;
    replica->leader_id = leads ? repl__own_id(replica->set) : assignment->leader_id;
    replica->leader_epoch = assignment->leader_epoch;
    replica->fetches_by_name = assignment->fetches_by_name;
    replica->lead.epoch_start_offset = -1;
    if (replica->tier && (!same_role || replica->role == REPL__ROLE_FOLLOWER))
        tell_tier(replica);
    repl__follower_restart(replica, fetcher);
    if (leads && !repl__leader_open_epoch(replica, NULL))
        repl__leader_raise_watermark(replica);
}

static int check_assignment(const repl__replica *replica, const repl__assignment *assignment,
                            repl_error *err)
{
    int32_t newest = repl__epochs_newest(repl__log_epochs(replica->log));
    if (assignment->role == REPL__ROLE_LEADER && assignment->leader_epoch < REPL__MAX(newest, 0))
        return repl__fail(err, REPL_EINVAL,
                          "%s-%d cannot lead in epoch %d: its log has reached epoch %d",
                          replica->topic, replica->index, assignment->leader_epoch, newest);
    if (assignment->role == REPL__ROLE_FOLLOWER &&
        assignment->leader_id == repl__own_id(replica->set))
        return repl__fail(err, REPL_EINVAL, "%s-%d cannot follow node %d, which is this node.id",
                          replica->topic, replica->index, assignment->leader_id);
    return 0;
}

int repl__replica_assign(repl__replica *replica, const repl__assignment *assignment,
                         repl_error *err)
{
    const repl_allocator *mem = &repl__replica_engine(replica)->env.mem;
    bool versioned = assignment->partition_epoch >= 0;
    if (versioned && assignment->partition_epoch < replica->partition_epoch)
        return 0;
    bool leads = assignment->role == REPL__ROLE_LEADER;
    bool new_term = assignment->role != replica->role ||
                    assignment->leader_epoch != replica->leader_epoch ||
                    (!leads && assignment->leader_id != replica->leader_id);
    bool repeated =
        !new_term && versioned && assignment->partition_epoch == replica->partition_epoch;
    int rc = check_assignment(replica, assignment, err);
    if (rc)
        return rc;
    replica->leader_throttled = assignment->leader_throttled;
    replica->follower_throttled = assignment->follower_throttled;
    replica->has_begun |= assignment->has_begun;
    if (repeated)
        return 0;
    /* First, so that idle followers are credited before their state is copied. */
    repl__fetch_partition_changed(replica->served, 0);
    preparation next = {0};
    rc = prepare(&next, replica, assignment, new_term, err);
    if (!rc && leads && replica->role == REPL__ROLE_LEADER)
        repl__leader_report_moves(replica, next.members, next.member_count);
    repl__free(mem, rc ? next.members : replica->members);
    repl__free(mem, rc ? next.proposal : replica->lead.proposal);
    if (rc)
        return rc;
    replica->members = next.members;
    replica->member_count = next.member_count;
    replica->lead.proposal = next.proposal;
    replica->lead.proposal_state = REPL__PROPOSAL_NONE;
    replica->lead.not_before_ms = REPL__LONG_AGO_MS;
    replica->lead.failures = 0;
    replica->partition_epoch =
        versioned ? assignment->partition_epoch : REPL__MAX(replica->partition_epoch, 0);
    if (new_term)
        begin_term(replica, assignment, next.fetcher);
    repl__replica_review_soon(replica);
    return 0;
}

int16_t repl__replica_refusal(const repl__replica *replica, int32_t leader_epoch,
                              bool follower_may_answer)
{
    if (replica->offline)
        return KAFKA_KAFKA_STORAGE_ERROR;
    if (replica->role == REPL__ROLE_NONE)
        return KAFKA_NOT_LEADER_OR_FOLLOWER;
    /* A mirror's epoch is its source's, which its own clients are not told. */
    if (replica->role == REPL__ROLE_MIRROR)
        return KAFKA_NONE;
    if (leader_epoch >= 0 && replica->leader_epoch >= 0 && leader_epoch != replica->leader_epoch)
        return leader_epoch < replica->leader_epoch ? KAFKA_FENCED_LEADER_EPOCH
                                                    : KAFKA_UNKNOWN_LEADER_EPOCH;
    if (replica->role == REPL__ROLE_FOLLOWER && !follower_may_answer)
        return KAFKA_NOT_LEADER_OR_FOLLOWER;
    /* Until its log has the epoch, a leader would misjudge where others diverge. */
    if (replica->role == REPL__ROLE_LEADER && replica->lead.epoch_start_offset < 0)
        return KAFKA_NOT_LEADER_OR_FOLLOWER;
    return KAFKA_NONE;
}

void repl__replica_stop(repl__replica *replica, const char *format, ...)
{
    if (replica->stopped || !copies(replica->role))
        return;
    char text[MESSAGE_BYTES];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(text, sizeof text, format, arguments);
    va_end(arguments);
    const repl_allocator *mem = &repl__replica_engine(replica)->env.mem;
    repl__free(mem, replica->fault);
    replica->fault = repl__strdup(mem, text);
    replica->stopped = replica->stop_unreported = true;
    repl__replica_say(replica, REPL_LEVEL_ERROR, "copying has stopped: %s", text);
    repl__follower_enter(replica, REPL__FOLLOW_IDLE);
    repl__replica_review_soon(replica);
}

const char *repl__replica_fault(const repl__replica *replica)
{
    if (!replica->stopped)
        return NULL;
    return replica->fault ? replica->fault : "there was no memory to keep the reason";
}

/* A follower that has not fetched in this term may be far behind, so the lag is then not 0. */
static int64_t slowest_follower_lag(const repl__replica *replica)
{
    int64_t lag = 0;
    bool is_known = true;
    for (size_t i = 0; i < replica->member_count; i++) {
        const repl__assigned_replica *member = &replica->members[i];
        if (member->end_offset >= 0)
            lag = REPL__MAX(lag, replica->offsets->end - member->end_offset);
        else
            is_known &= member->id == replica->leader_id;
    }
    return lag || is_known ? lag : -1;
}

/* Once fetches fail, the last watermark gives only a lower bound. Offsets in a gap or of a deleted
 * topic will never come. */
static int64_t lag_behind_source(const repl__replica *replica)
{
    const repl__following *follow = &replica->follow;
    int64_t lag = repl__follower_lag(replica);
    if (lag < 0 || follow->refusal == KAFKA_UNKNOWN_TOPIC_ID ||
        follow->refusal == KAFKA_UNKNOWN_TOPIC_OR_PARTITION)
        return -1;
    if (lag && follow->straddled_offset < follow->leader_watermark)
        return lag;
    return follow->refusal || follow->fetcher->retry.failures ? -1 : 0;
}

void repl__replica_state_of(const repl__replica *replica, repl__replica_state *state)
{
    bool leads = replica->role == REPL__ROLE_LEADER;
    *state = (repl__replica_state){.role = replica->role,
                                   .leader_id = replica->leader_id,
                                   .leader_epoch = replica->leader_epoch,
                                   .partition_epoch = replica->partition_epoch,
                                   .replica_count = replica->member_count,
                                   .isr_count = repl__leader_isr_count(replica, false),
                                   .min_isr = repl__leader_min_isr(replica),
                                   .lag = leads ? slowest_follower_lag(replica)
                                                : lag_behind_source(replica),
                                   .refusal = replica->follow.refusal,
                                   .stopped = replica->stopped};
}

int32_t repl__replica_member(const repl__replica *replica, size_t index, bool *in_sync)
{
    if (in_sync)
        *in_sync = replica->members[index].in_isr;
    return replica->members[index].id;
}
