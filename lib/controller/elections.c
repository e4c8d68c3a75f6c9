/* What the controller does by itself as time passes, and the elections that ElectLeaders asks for.
 */
#include "controller/partition_change.h"
#include "protocol/elect_leaders.h"

#define ELECTIONS_PER_TICK 1000

static bool needs_election(const repl__partition_record *partition, int type)
{
    if (type == REPL__ELECTION_UNCLEAN)
        return partition->leader == REPL__NO_BROKER;
    return partition->replicas.count && partition->leader != partition->replicas.items[0];
}

/* An election that was asked for is unclean whatever the topic's setting says. */
static int16_t hold(repl__decision *decision, const repl_uuid *topic_id, int32_t index, int type,
                    bool was_asked_for)
{
    repl__partition_change change;
    if (!repl__change_begin(decision, topic_id, index, &change))
        return KAFKA_UNKNOWN_TOPIC_OR_PARTITION;
    if (!needs_election(&change.old, type))
        return KAFKA_ELECTION_NOT_NEEDED;
    if (type == REPL__ELECTION_UNCLEAN) {
        change.allows_unclean |= was_asked_for;
        repl__change_commit(&change);
        return change.target.leader == REPL__NO_BROKER ? KAFKA_ELIGIBLE_LEADERS_NOT_AVAILABLE
                                                       : KAFKA_NONE;
    }
    int32_t preferred = change.old.replicas.items[0];
    change.prefers_first_replica = true;
    change.allows_unclean = false;
    repl__change_commit(&change);
    return change.target.leader == preferred ? KAFKA_NONE : KAFKA_PREFERRED_LEADER_NOT_AVAILABLE;
}

static repl__elected_partition result_of(int32_t index, int16_t error)
{
    repl__elected_partition result = {.index = index, .error = error};
    if (error == KAFKA_PREFERRED_LEADER_NOT_AVAILABLE)
        result.message = repl__span_of("the first replica is not active and in sync");
    else if (error == KAFKA_ELIGIBLE_LEADERS_NOT_AVAILABLE)
        result.message = repl__span_of("no replica is active");
    return result;
}

/* The reply has every topic, but only the partitions that needed an election. */
static void elect_everywhere(repl__decision *decision, int type,
                             repl__elect_leaders_response *response)
{
    const repl__map *topics = &decision->state.topics.by_id;
    if (!REPL__REPLY_ALLOC(decision, response->topics, repl__map_count(topics)))
        return;
    for (size_t i = 0; i < response->topics.count; i++)
        response->topics.items[i].name =
            repl__decision_keep(decision, repl__topic_name_of(repl__map_at(topics, i)));
    repl__partition_walk walk = repl__partitions_from(decision, 0);
    while (repl__partitions_next(decision, &walk)) {
        repl__elected_topic *answer = &response->topics.items[walk.topic_index];
        if (!needs_election(&walk.partition, type))
            continue;
        if (!answer->partitions.items)
            answer->partitions.items = repl__decision_alloc(decision, walk.topic->partition_count,
                                                            sizeof *answer->partitions.items);
        int32_t index = walk.partition.partition_id;
        if (answer->partitions.items)
            answer->partitions.items[answer->partitions.count++] =
                result_of(index, hold(decision, &walk.topic->id, index, type, true));
    }
}

static int elect_leaders(repl__decision *decision, const void *body, void *reply)
{
    const repl__elect_leaders_request *request = body;
    repl__elect_leaders_response *response = reply;
    int type = (uint8_t)request->election_type;
    if (type != REPL__ELECTION_PREFERRED && type != REPL__ELECTION_UNCLEAN)
        return repl__refuse(decision, KAFKA_INVALID_REQUEST, "unknown election type %d", type);
    if (!request->topics.items) {
        elect_everywhere(decision, type, response);
        return 0;
    }
    (void)REPL__REPLY_ALLOC(decision, response->topics, request->topics.count);
    for (size_t i = 0; !decision->rc && i < response->topics.count; i++) {
        const repl__electable_topic *asked = &request->topics.items[i];
        repl__elected_topic *answer = &response->topics.items[i];
        const repl__meta_topic *topic = repl__topics_by_name(&decision->state.topics, asked->name);
        repl_uuid id = topic ? topic->id : (repl_uuid){{0}};
        answer->name = asked->name;
        (void)REPL__REPLY_ALLOC(decision, answer->partitions, asked->partitions.count);
        for (size_t j = 0; j < answer->partitions.count; j++) {
            int32_t index = asked->partitions.items[j];
            answer->partitions.items[j] = result_of(index, hold(decision, &id, index, type, true));
        }
    }
    return 0;
}

/* Version 0 has no error of its own. */
static void refuse_elections(const void *body, void *reply, repl__arena *arena, int16_t code,
                             repl__span message)
{
    const repl__elect_leaders_request *request = body;
    repl__elect_leaders_response *response = reply;
    size_t total = 0;
    for (size_t i = 0; i < request->topics.count; i++)
        total += request->topics.items[i].partitions.count;
    if (total > REPL__MOST_BATCH_RECORDS ||
        !REPL__ARRAY_ALLOC(arena, response->topics, request->topics.count))
        return;
    for (size_t i = 0; i < request->topics.count; i++) {
        const repl__electable_topic *asked = &request->topics.items[i];
        repl__elected_topic *answer = &response->topics.items[i];
        answer->name = asked->name;
        (void)REPL__ARRAY_ALLOC(arena, answer->partitions, asked->partitions.count);
        for (size_t j = 0; j < answer->partitions.count; j++)
            answer->partitions.items[j] =
                (repl__elected_partition){asked->partitions.items[j], code, message};
    }
}

const repl__operation repl__elect_leaders_operation = {.api = &repl__elect_leaders_api,
                                                       .cluster_access = REPL__ACL_ALTER,
                                                       .decide = elect_leaders,
                                                       .refuse_items = refuse_elections};

/* A round that is cut short stays due, and goes on from the topic that it reached. */
static void hold_round(repl__decision *decision, struct repl__election_round *round, int type,
                       int64_t interval_ms)
{
    int64_t first_offset = decision->next_offset;
    repl__partition_walk walk = repl__partitions_from(decision, round->next_topic);
    while (repl__partitions_next(decision, &walk)) {
        if (decision->next_offset - first_offset == ELECTIONS_PER_TICK) {
            *round = (struct repl__election_round){decision->now_ms, walk.topic_index};
            return;
        }
        if (needs_election(&walk.partition, type))
            hold(decision, &walk.topic->id, walk.partition.partition_id, type, false);
    }
    if (!decision->rc)
        *round = (struct repl__election_round){.due_ms = decision->now_ms +
                                                         REPL__MIN(interval_ms, INT64_MAX / 2)};
}

/* Where only one broker can lead there is nothing to check, and an idle node may sleep. */
static bool has_choices(const repl__decider *decider)
{
    return decider->session_count > 1 && !decider->policy.leads_alone;
}

static int64_t preferred_due_ms(const repl__decider *decider)
{
    return has_choices(decider) && repl__decider_setting(decider, REPL__AUTO_LEADER_REBALANCE)
               ? decider->preferred_round.due_ms
               : INT64_MAX;
}

static int64_t unclean_due_ms(const repl__decider *decider)
{
    return has_choices(decider) || decider->allowed_unclean_election ? decider->unclean_round.due_ms
                                                                     : INT64_MAX;
}

int64_t repl__decider_deadline_ms(const repl__decider *decider)
{
    if (!decider->is_active)
        return INT64_MAX;
    return REPL__MIN(repl__sessions_fencing_ms(decider),
                     REPL__MIN(preferred_due_ms(decider), unclean_due_ms(decider)));
}

/* A failure of a tick ends the controller, so the sessions need not be taken back. */
static int fence_all_lapsed(repl__decision *decision)
{
    repl__decider *decider = decision->decider;
    const repl_allocator *mem = &decider->engine->env.mem;
    repl__i32_array *lapsed = &decision->departing;
    lapsed->items = repl__calloc(mem, decider->session_count, sizeof *lapsed->items);
    if (!lapsed->items)
        return repl__fail_memory(&decision->refusal);
    for (size_t i = 0; i < decider->session_count; i++) {
        repl__broker_session *session = &decider->sessions[i];
        if (session->is_fenced || repl__session_lapse_ms(decider, session) > decision->now_ms)
            continue;
        session->is_fenced = true;
        lapsed->items[lapsed->count++] = session->broker_id;
    }
    for (size_t i = 0; i < lapsed->count; i++)
        repl__fence(decision, lapsed->items[i]);
    repl__free(mem, lapsed->items);
    *lapsed = (repl__i32_array){0};
    return 0;
}

static int tick(repl__decision *decision, const void *request, void *reply)
{
    (void)request;
    (void)reply;
    repl__decider *decider = decision->decider;
    int64_t lapse_ms = INT64_MAX;
    const repl__broker_session *lapsed = repl__session_next_to_lapse(decider, &lapse_ms);
    if (lapsed && repl__sessions_fencing_ms(decider) <= decision->now_ms) {
        if (decider->policy.fails_over)
            return fence_all_lapsed(decision);
        repl__fence(decision, lapsed->broker_id);
        decision->session = *lapsed;
        decision->session.is_fenced = decision->changes_session = true;
    } else if (unclean_due_ms(decider) <= decision->now_ms) {
        hold_round(decision, &decider->unclean_round, REPL__ELECTION_UNCLEAN,
                   repl__decider_setting(decider, REPL__UNCLEAN_ELECTION_INTERVAL_MS));
        decider->allowed_unclean_election &= decider->unclean_round.due_ms <= decision->now_ms;
    } else if (preferred_due_ms(decider) <= decision->now_ms) {
        hold_round(decision, &decider->preferred_round, REPL__ELECTION_PREFERRED,
                   1000 * repl__decider_setting(decider, REPL__LEADER_IMBALANCE_CHECK_SECONDS));
    }
    return 0;
}

const repl__operation repl__tick_operation = {.decide = tick};
