#include "controller/partition_change.h"

#define KEEP_LEADER (-2)
#define KEEP_RECOVERY_STATE (-1)
#define RECOVERING 1
#define LEVEL_QUIET_SHRINK 12 /* Below it, a smaller ISR needs a new leader epoch. */

static const repl__i32_array nobody;

int repl__id_position(repl__i32_array ids, int32_t id)
{
    for (size_t i = 0; i < ids.count; i++)
        if (ids.items[i] == id)
            return (int)i;
    return -1;
}

bool repl__has_all_ids(repl__i32_array ids, repl__i32_array wanted)
{
    for (size_t i = 0; i < wanted.count; i++)
        if (!repl__has_id(ids, wanted.items[i]))
            return false;
    return true;
}

static void append_missing(repl__i32_array *to, repl__i32_array ids, repl__i32_array unwanted)
{
    for (size_t i = 0; to->items && i < ids.count; i++)
        if (!repl__has_id(unwanted, ids.items[i]))
            to->items[to->count++] = ids.items[i];
}

repl__i32_array repl__ids_without(repl__decision *decision, repl__i32_array ids,
                                  repl__i32_array unwanted)
{
    repl__i32_array rest = {repl__decision_scratch(decision, ids.count, sizeof(int32_t)), 0};
    append_missing(&rest, ids, unwanted);
    return rest;
}

repl__i32_array repl__ids_joined(repl__decision *decision, repl__i32_array first,
                                 repl__i32_array second)
{
    repl__i32_array both = {
        repl__decision_scratch(decision, first.count + second.count, sizeof(int32_t)), 0};
    append_missing(&both, first, nobody);
    append_missing(&both, second, first);
    return both;
}

repl__i32_array repl__only_id(repl__decision *decision, int32_t id)
{
    return repl__ids_without(decision, (repl__i32_array){&id, 1}, nobody);
}

int repl__partition_version(const repl__decision *decision)
{
    int32_t level = repl__decision_level(decision);
    return (level >= REPL__LEVEL_DIRECTORIES) + (level >= REPL__LEVEL_ELR);
}

static void load_rules(repl__decision *decision, const repl__meta_topic *topic)
{
    if (repl__uuid_equal(&decision->rules.topic_id, &topic->id))
        return;
    repl__config_scope scope = repl__decision_scope(decision);
    repl__span name = repl__topic_name_of(topic);
    decision->rules = (struct repl__election_rules){
        .topic_id = topic->id,
        .min_isr = repl__topic_config_number(&scope, name, "min.insync.replicas"),
        .allows_unclean =
            repl__topic_config_number(&scope, name, "unclean.leader.election.enable")};
}

bool repl__change_begin(repl__decision *decision, const repl_uuid *topic_id, int32_t index,
                        repl__partition_change *change)
{
    const repl__topics *topics = &decision->state.topics;
    const repl__meta_topic *topic = decision->rc ? NULL : repl__topics_by_id(topics, topic_id);
    const repl__meta_partition *packed =
        topic ? repl__topic_partition(topic, (uint32_t)index) : NULL;
    if (!packed)
        return false;
    size_t count = packed->counts[REPL__REPLICAS];
    repl__arena_reset(&decision->scratch);
    repl_uuid *directories = repl__decision_scratch(decision, 2 * count, sizeof *directories);
    if (!directories)
        return false;
    for (size_t i = 0; i < count; i++)
        directories[i] = directories[count + i] = repl__partition_directory(topics, packed, i);
    load_rules(decision, topic);
    *change = (repl__partition_change){
        .decision = decision,
        .old = {.topic_id = topic->id, .partition_id = index, .directories = {directories, count}},
        .allows_unclean = decision->rules.allows_unclean || decision->decider->policy.leads_alone,
        .leaving_broker = REPL__NO_BROKER};
    repl__partition_to_record(packed, &change->old);
    change->target = change->old;
    change->target.directories.items += count;
    return true;
}

void repl__change_leave(repl__partition_change *change, int32_t broker_id, repl__departure how)
{
    const repl__decider *decider = change->decision->decider;
    repl__partition_record *target = &change->target;
    repl__i32_array leaving = {&broker_id, 1};
    change->leaving_broker = broker_id;
    change->is_leaving_elr = how == REPL__LEAVES_ELR_TOO;
    if (how == REPL__LEAVES_LEADERSHIP ||
        (decider->policy.leads_alone && broker_id == decider->node_id))
        return;
    target->isr = repl__ids_without(change->decision, target->isr, leaving);
    if (change->decision->departing.count)
        target->isr = repl__ids_without(change->decision, target->isr, change->decision->departing);
    if (decider->policy.leads_alone && how == REPL__LEAVES_FOR_GOOD && target->isr.count)
        target->replicas = repl__ids_without(change->decision, target->replicas, leaving);
}

static repl_uuid directory_of(const repl__partition_change *change, int32_t broker_id)
{
    int position = repl__id_position(change->old.replicas, broker_id);
    /* In a standalone cluster, a broker's replicas are in whatever directory it has now. */
    if (position >= 0 && !change->decision->decider->policy.leads_alone)
        return change->target.directories.items[position];
    return repl__default_directory(repl__registration_of(change->decision, broker_id));
}

bool repl__change_accepts(const repl__partition_change *change, int32_t broker_id)
{
    const repl__decider *decider = change->decision->decider;
    if (broker_id == change->leaving_broker ||
        repl__has_id(change->decision->departing, broker_id) ||
        !repl__has_id(change->target.replicas, broker_id) ||
        (decider->policy.leads_alone && broker_id != decider->node_id))
        return false;
    const repl__broker_record *broker = repl__registration_of(change->decision, broker_id);
    repl_uuid directory = directory_of(change, broker_id);
    return repl__is_active(broker) && repl__directory_is_online(broker, &directory);
}

static void finish_reassignment(repl__partition_change *change)
{
    repl__partition_record *target = &change->target;
    if (!target->adding_replicas.count && !target->removing_replicas.count)
        return;
    repl__i32_array kept =
        repl__ids_without(change->decision, target->replicas, target->removing_replicas);
    if (!kept.count || !repl__has_all_ids(target->isr, kept))
        return;
    target->replicas = kept;
    target->isr = repl__ids_without(change->decision, target->isr, target->removing_replicas);
    target->adding_replicas = target->removing_replicas = nobody;
}

/* A leader holds its watermark still while the ISR is below the minimum. So whoever leaves the ISR
 * from then on has every committed record, and stays eligible. */
static bool holds_watermark(const repl__partition_change *change)
{
    int64_t least =
        REPL__MIN(change->decision->rules.min_isr, (int64_t)change->target.replicas.count);
    return (int64_t)change->target.isr.count < least;
}

static void work_out_elr(repl__partition_change *change)
{
    repl__decision *decision = change->decision;
    repl__partition_record *target = &change->target;
    repl__i32_array elr = target->eligible_leader_replicas;
    if (repl__has_elr(decision)) {
        elr = repl__ids_without(decision, repl__ids_joined(decision, elr, change->old.isr),
                                target->isr);
    } else if (!target->isr.count) {
        /* With nowhere else to remember the last member, the ISR keeps it. */
        target->isr = change->old.isr;
    }
    if (change->is_leaving_elr)
        elr = repl__ids_without(decision, elr, (repl__i32_array){&change->leaving_broker, 1});
    target->eligible_leader_replicas =
        repl__ids_without(decision, elr, repl__ids_without(decision, elr, target->replicas));
}

static bool is_candidate(const repl__partition_change *change, int32_t broker_id)
{
    const repl__partition_record *target = &change->target;
    return repl__has_id(target->isr.count ? target->isr : target->eligible_leader_replicas,
                        broker_id) &&
           repl__change_accepts(change, broker_id);
}

static int32_t clean_choice(const repl__partition_change *change)
{
    repl__i32_array replicas = change->target.replicas;
    if (change->prefers_first_replica && replicas.count && is_candidate(change, replicas.items[0]))
        return replicas.items[0];
    if (is_candidate(change, change->old.leader))
        return change->old.leader;
    for (size_t i = 0; i < replicas.count; i++)
        if (is_candidate(change, replicas.items[i]))
            return replicas.items[i];
    return REPL__NO_BROKER;
}

/* Under fails_over a node that has restarted stays in the ISR, and may never get any further. */
static int32_t stand_in(const repl__partition_change *change)
{
    repl__i32_array elr = change->target.eligible_leader_replicas;
    for (size_t i = 0; change->decision->decider->policy.fails_over && i < elr.count; i++)
        if (repl__change_accepts(change, elr.items[i]))
            return elr.items[i];
    return REPL__NO_BROKER;
}

static int32_t unclean_choice(const repl__partition_change *change)
{
    const repl__partition_record *target = &change->target;
    /* No replica is known to be whole, and none can become so: the last leader is the best bet.
     * Under fails_over it is known to have lost records, so that bet is an operator's to make. */
    if (!change->decision->decider->policy.fails_over && !target->isr.count &&
        !target->eligible_leader_replicas.count && target->last_known_elr.count == 1 &&
        repl__change_accepts(change, target->last_known_elr.items[0]))
        return target->last_known_elr.items[0];
    for (size_t i = 0; change->allows_unclean && i < target->replicas.count; i++)
        if (repl__change_accepts(change, target->replicas.items[i]))
            return target->replicas.items[i];
    return REPL__NO_BROKER;
}

static void elect(repl__partition_change *change)
{
    repl__decision *decision = change->decision;
    repl__partition_record *target = &change->target;
    repl__i32_array *elr = &target->eligible_leader_replicas;
    target->leader = clean_choice(change);
    if (target->leader == REPL__NO_BROKER)
        target->leader = stand_in(change);
    if (target->leader != REPL__NO_BROKER && !repl__has_id(target->isr, target->leader)) {
        *elr = repl__ids_joined(decision, *elr, target->isr);
        target->isr = repl__only_id(decision, target->leader);
        *elr = repl__ids_without(decision, *elr, target->isr);
    } else if (target->leader == REPL__NO_BROKER &&
               (target->leader = unclean_choice(change)) != REPL__NO_BROKER) {
        target->isr = repl__only_id(decision, target->leader);
        target->leader_recovery_state = RECOVERING;
        *elr = nobody;
    }
    /* With no leader nothing is committed, so whoever has just left the ISR misses nothing. */
    bool is_still = holds_watermark(change) ||
                    (decision->decider->policy.fails_over && target->leader == REPL__NO_BROKER);
    if (target->isr.count && (!is_still || !repl__has_elr(decision)))
        *elr = nobody;
}

/* Despite its name, the list holds only the last leader, and only while there is none. */
static void note_last_leader(repl__partition_change *change)
{
    repl__partition_record *target = &change->target;
    int32_t last = change->old.leader;
    if (last == REPL__NO_BROKER && !target->isr.count && !target->eligible_leader_replicas.count)
        last = change->leaving_broker;
    if (target->leader != REPL__NO_BROKER)
        target->last_known_elr = nobody;
    else if (!target->last_known_elr.count && last != REPL__NO_BROKER &&
             (!target->isr.count || repl__has_elr(change->decision)))
        target->last_known_elr = repl__only_id(change->decision, last);
}

/* Null if the list stays as it is. */
static repl__i32_array if_changed(repl__i32_array old, repl__i32_array target, bool *differs)
{
    static const int32_t none;
    if (old.count == target.count &&
        (!old.count || !memcmp(old.items, target.items, old.count * sizeof *old.items)))
        return nobody;
    *differs = true;
    return target.count ? target : (repl__i32_array){(int32_t *)&none, 0};
}

static repl__uuid_array directories_if_changed(const repl__partition_change *change, bool *differs)
{
    repl__i32_array replicas = change->target.replicas;
    repl_uuid *ids = repl__decision_scratch(change->decision, replicas.count, sizeof *ids);
    if (!ids || repl__decision_level(change->decision) < REPL__LEVEL_DIRECTORIES)
        return (repl__uuid_array){0};
    for (size_t i = 0; i < replicas.count; i++)
        ids[i] = directory_of(change, replicas.items[i]);
    if (replicas.count == change->old.replicas.count &&
        !memcmp(ids, change->old.directories.items, replicas.count * sizeof *ids))
        return (repl__uuid_array){0};
    *differs = true;
    return (repl__uuid_array){ids, replicas.count};
}

/* Naming the leader raises its epoch, which fences a replica that was dropped. */
static bool needs_new_epoch(const repl__partition_change *change)
{
    const repl__partition_record *old = &change->old;
    const repl__partition_record *target = &change->target;
    return target->leader != old->leader || !repl__has_all_ids(target->replicas, old->replicas) ||
           (repl__decision_level(change->decision) < LEVEL_QUIET_SHRINK &&
            !repl__has_all_ids(target->isr, old->isr));
}

void repl__change_commit(repl__partition_change *change)
{
    finish_reassignment(change);
    work_out_elr(change);
    elect(change);
    note_last_leader(change);

    const repl__partition_record *old = &change->old;
    const repl__partition_record *target = &change->target;
    repl__partition_record record = {.topic_id = old->topic_id,
                                     .partition_id = old->partition_id,
                                     .leader = KEEP_LEADER,
                                     .leader_recovery_state = KEEP_RECOVERY_STATE};
    bool differs = needs_new_epoch(change);
    if (differs)
        record.leader = target->leader;
    if (target->leader_recovery_state != old->leader_recovery_state) {
        record.leader_recovery_state = target->leader_recovery_state;
        differs = true;
    }
    record.replicas = if_changed(old->replicas, target->replicas, &differs);
    record.isr = if_changed(old->isr, target->isr, &differs);
    record.adding_replicas = if_changed(old->adding_replicas, target->adding_replicas, &differs);
    record.removing_replicas =
        if_changed(old->removing_replicas, target->removing_replicas, &differs);
    record.eligible_leader_replicas =
        if_changed(old->eligible_leader_replicas, target->eligible_leader_replicas, &differs);
    record.last_known_elr = if_changed(old->last_known_elr, target->last_known_elr, &differs);
    record.directories = directories_if_changed(change, &differs);
    if (differs)
        repl__emit(change->decision, REPL_META_PARTITION_CHANGE,
                   repl__partition_version(change->decision), &record);
}

static bool begin_at(repl__decision *decision, const repl__partition_walk *walk,
                     repl__partition_change *change)
{
    return repl__change_begin(decision, &walk->topic->id, walk->partition.partition_id, change);
}

void repl__leave_partitions(repl__decision *decision, int32_t broker_id, repl__departure how)
{
    repl__partition_walk walk = repl__partitions_from(decision, 0);
    while (repl__partitions_next(decision, &walk)) {
        const repl__partition_record *partition = &walk.partition;
        bool is_affected =
            repl__has_id(partition->isr, broker_id) ||
            (how == REPL__LEAVES_ELR_TOO &&
             repl__has_id(partition->eligible_leader_replicas, broker_id)) ||
            (how == REPL__LEAVES_FOR_GOOD && repl__has_id(partition->replicas, broker_id));
        repl__partition_change change;
        if (is_affected && begin_at(decision, &walk, &change)) {
            repl__change_leave(&change, broker_id, how);
            repl__change_commit(&change);
        }
    }
}

bool repl__leads_any(repl__decision *decision, int32_t broker_id)
{
    repl__partition_walk walk = repl__partitions_from(decision, 0);
    while (repl__partitions_next(decision, &walk))
        if (walk.partition.leader == broker_id)
            return true;
    return false;
}

void repl__elect_where_leaderless(repl__decision *decision)
{
    const repl__decider *decider = decision->decider;
    repl__partition_walk walk = repl__partitions_from(decision, 0);
    while (repl__partitions_next(decision, &walk)) {
        /* After a promotion, the log still names the node that led before. */
        bool needs_leader = decider->policy.leads_alone ? walk.partition.leader != decider->node_id
                                                        : walk.partition.leader == REPL__NO_BROKER;
        repl__partition_change change;
        if (needs_leader && begin_at(decision, &walk, &change))
            repl__change_commit(&change);
    }
}

void repl__join_partitions(repl__decision *decision, int32_t broker_id)
{
    if (!decision->decider->policy.leads_alone)
        return;
    bool goes_first = broker_id == decision->decider->node_id;
    repl__i32_array joining = {&broker_id, 1};
    repl__partition_walk walk = repl__partitions_from(decision, 0);
    while (repl__partitions_next(decision, &walk)) {
        int position = repl__id_position(walk.partition.replicas, broker_id);
        repl__partition_change change;
        if ((goes_first ? position == 0 : position >= 0) || !begin_at(decision, &walk, &change))
            continue;
        change.target.replicas = goes_first
                                     ? repl__ids_joined(decision, joining, change.old.replicas)
                                     : repl__ids_joined(decision, change.old.replicas, joining);
        repl__change_commit(&change);
    }
}
