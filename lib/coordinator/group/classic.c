#include "coordinator/group/classic.h"

#include "coordinator/group/requests.h"

/* A client that gives up on its first join cannot say so, since it never learned its id. */
#define FIRST_JOIN_TIMEOUT_MS 300000
#define LONE_NODE_DELAY_MS 100
#define HASTY_CLIENT "kafka-python"
#define HASTY_CLIENT_DELAY_MS 500

repl__bytes repl__classic_metadata(const repl__group_member *member, repl__span protocol)
{
    const repl__classic_support_value *classic = repl__member_classic(member);
    for (size_t i = 0; classic && i < classic->protocols.count; i++)
        if (repl__span_equal(classic->protocols.items[i].name, protocol))
            return classic->protocols.items[i].metadata;
    return (repl__bytes){0};
}

static const repl__group_protocol *first_common(const repl__group *group,
                                                repl__group_protocol_array protocols)
{
    for (size_t i = 0; i < protocols.count; i++)
        if (repl__tally_of(&group->home->space, &group->protocols, protocols.items[i].name) >=
            group->classic_count)
            return &protocols.items[i];
    return NULL;
}

bool repl__classic_supports(const repl__group *group, repl__group_protocol_array protocols)
{
    return first_common(group, protocols) != NULL;
}

repl__span repl__classic_choose_protocol(const repl__group *group)
{
    const repl__name_space *space = &group->home->space;
    repl__table votes = {0};
    repl__span chosen = {0};
    size_t most = 0;
    REPL__LIST_EACH (at, &group->members) {
        const repl__classic_support_value *classic = repl__member_classic(REPL__MEMBER_AT(at));
        const repl__group_protocol *vote = classic ? first_common(group, classic->protocols) : NULL;
        if (vote && repl__tally_add(space, &votes, vote->name) &&
            repl__tally_of(space, &votes, vote->name) > most) {
            chosen = vote->name;
            most++;
        }
    }
    repl__named_free_all(space, &votes);
    return chosen;
}

repl__classic_member_value repl__classic_stored_member(const repl__group_member *member,
                                                       repl__span protocol)
{
    const repl__member_value *info = member->info;
    return (repl__classic_member_value){
        .member_id = member->id.name,
        .instance_id = info->instance_id,
        .client_id = info->client_id,
        .client_host = info->client_host,
        .rebalance_timeout_ms = info->rebalance_timeout_ms,
        .session_timeout_ms = repl__member_classic(member)->session_timeout_ms,
        .subscription = repl__classic_metadata(member, protocol),
        .assignment = {(const uint8_t *)member->assignment.data, member->assignment.length},
    };
}

static bool set_assignment(repl__group_member *member, repl__bytes bytes)
{
    return repl__group_own(member->group, &member->assignment,
                           (repl__span){(const char *)bytes.data, bytes.length});
}

int repl__classic_replay(repl__group *group, const repl__classic_group_value *value,
                         repl_error *err)
{
    repl__classic_part *classic = &group->classic;
    repl__group_reset(group, REPL__GROUP_CLASSIC);
    classic->state = value->members.count ? REPL__CLASSIC_STABLE : REPL__CLASSIC_EMPTY;
    classic->generation = value->generation;
    classic->state_ms = value->state_timestamp;
    if (!repl__group_own(group, &classic->protocol_type, value->protocol_type) ||
        !repl__group_own(group, &classic->protocol, value->protocol))
        return repl__fail_memory(err);
    for (size_t i = 0; i < value->members.count; i++) {
        const repl__classic_member_value *stored = &value->members.items[i];
        repl__group_protocol protocol = {value->protocol.data ? value->protocol : repl__span_of(""),
                                         stored->subscription};
        repl__classic_support_value support = {stored->session_timeout_ms, {&protocol, 1}};
        repl__member_value info = {.instance_id = stored->instance_id,
                                   .client_id = stored->client_id,
                                   .client_host = stored->client_host,
                                   .rebalance_timeout_ms = stored->rebalance_timeout_ms == -1
                                                               ? stored->session_timeout_ms
                                                               : stored->rebalance_timeout_ms,
                                   .classic = {&support, 1}};
        if (repl__member_find(group, stored->member_id))
            continue;
        repl__group_member *member = repl__member_add(group, stored->member_id);
        if (!member || !repl__member_set_info(member, &info) ||
            !set_assignment(member, stored->assignment))
            return repl__fail_memory(err);
        repl__member_admit(member);
    }
    classic->leader = value->leader.data ? repl__member_find(group, value->leader) : NULL;
    return 0;
}

void repl__classic_start(repl__group *group)
{
    REPL__LIST_EACH (at, &group->members)
        repl__classic_renew_session(REPL__MEMBER_AT(at));
    /* A conversion writes no leader when the assignment that it carries over is incomplete. */
    if (group->member_count &&
        (!group->classic.leader ||
         group->member_count > (size_t)repl__setting(group->home->engine, REPL__GROUP_MAX_SIZE)))
        repl__classic_rebalance(group);
}

int16_t repl__classic_write(const repl__group *group, const repl__group_member *replaced)
{
    const repl__classic_part *classic = &group->classic;
    repl__arena arena = repl__groups_scratch(group->home);
    repl__classic_group_value value = {
        .protocol_type = classic->protocol_type,
        .generation = classic->generation,
        .protocol = classic->protocol,
        .leader = classic->leader ? classic->leader->id.name : (repl__span){0},
        .state_timestamp = classic->state_ms,
        .members.items =
            repl__arena_alloc(&arena, group->member_count, sizeof *value.members.items)};
    if (!value.members.items)
        return KAFKA_COORDINATOR_NOT_AVAILABLE;
    REPL__LIST_EACH (at, &group->members)
        if (REPL__MEMBER_AT(at) != replaced)
            value.members.items[value.members.count++] =
                repl__classic_stored_member(REPL__MEMBER_AT(at), classic->protocol);
    repl__group_put(group->home, REPL__GROUP_RECORD_CLASSIC, group->id.name, (repl__span){0},
                    &value);
    repl__arena_release(&arena);
    return repl__write_refusal(group->home, repl__shard_write_applied(group->home->shard));
}

static void on_session_end(repl__timer *timer)
{
    repl__group_member *member = REPL__OWNER(timer, repl__group_member, session);
    repl__group *group = member->group;
    /* A member that waits for an answer cannot send heartbeats. The answer renews its session. */
    if ((member->has_joined && !member->is_new) || member->awaits_assignment)
        return;
    bool was_pending = repl__member_is_pending(member);
    repl__member_free(member, KAFKA_UNKNOWN_MEMBER_ID);
    repl__classic_members_left(group, was_pending);
}

void repl__classic_await_join(repl__group_member *member, int32_t session_timeout_ms)
{
    member->session.fire = on_session_end;
    repl__timer_start(member->group->home->engine, &member->session,
                      REPL__MAX(session_timeout_ms, 0));
}

void repl__classic_renew_session(repl__group_member *member)
{
    if (!member->is_new)
        repl__classic_await_join(member, repl__member_classic(member)->session_timeout_ms);
}

void repl__classic_park_join(repl__group_member *member, repl__request *request)
{
    repl__classic_part *classic = &member->group->classic;
    if (repl__member_is_pending(member)) {
        repl__member_admit(member);
        member->is_new = classic->has_newcomer = true;
        repl__classic_await_join(member, FIRST_JOIN_TIMEOUT_MS);
    }
    classic->joined_count += !member->has_joined;
    member->has_joined = true;
    repl__join_refuse(repl__unpark(&member->join), NULL, KAFKA_REBALANCE_IN_PROGRESS);
    repl__park(request, &member->join);
}

static void enter_state(repl__group *group, repl__classic_state state)
{
    group->classic.state = state;
    group->classic.state_ms = repl__wall_ms(group->home->engine);
}

static void wait_for(repl__group *group, void (*fire)(repl__timer *), int64_t delay_ms)
{
    group->classic.timer.fire = fire;
    repl__timer_start(group->home->engine, &group->classic.timer, delay_ms);
}

static int32_t rebalance_timeout_ms(const repl__group *group)
{
    int32_t longest = 0;
    REPL__LIST_EACH (at, &group->members)
        longest = REPL__MAX(longest, REPL__MEMBER_AT(at)->info->rebalance_timeout_ms);
    return longest;
}

void repl__classic_answer_join(const repl__group_member *member, repl__request *request,
                               bool lists_members)
{
    const repl__group *group = member->group;
    const repl__classic_part *classic = &group->classic;
    repl__join_group_response *reply = request->reply;
    *reply = (repl__join_group_response){.generation = classic->generation,
                                         .protocol_type = classic->protocol_type,
                                         .protocol_name = classic->protocol,
                                         .leader = classic->leader ? classic->leader->id.name
                                                                   : (repl__span){0},
                                         .member_id = member->id.name};
    if (lists_members && REPL__ARRAY_ALLOC(&request->arena, reply->members, group->member_count)) {
        repl__joined_member *listed = reply->members.items;
        REPL__LIST_EACH (at, &group->members) {
            const repl__group_member *other = REPL__MEMBER_AT(at);
            *listed++ = (repl__joined_member){other->id.name, other->info->instance_id,
                                              repl__classic_metadata(other, classic->protocol)};
        }
    }
    repl__reply_keep(request);
}

static void on_syncs_late(repl__timer *timer)
{
    repl__group *group = REPL__OWNER(timer, repl__group, classic.timer);
    REPL__LIST_EACH (at, &group->members)
        if (REPL__MEMBER_AT(at)->must_sync)
            repl__member_free(REPL__MEMBER_AT(at), KAFKA_UNKNOWN_MEMBER_ID);
    repl__classic_rebalance(group);
}

static void answer_joins(repl__group *group)
{
    repl__classic_part *classic = &group->classic;
    enter_state(group, REPL__CLASSIC_COMPLETING);
    REPL__LIST_EACH (at, &group->members) {
        repl__group_member *member = REPL__MEMBER_AT(at);
        repl__request *request = repl__unpark(&member->join);
        if (request)
            repl__classic_answer_join(member, request, member == classic->leader);
        member->has_joined = member->is_new = false;
        member->must_sync = true;
        repl__classic_renew_session(member);
    }
    classic->joined_count = 0;
    classic->unsynced_count = group->member_count;
    wait_for(group, on_syncs_late, rebalance_timeout_ms(group));
}

static void end_joining(repl__timer *timer)
{
    repl__group *group = REPL__OWNER(timer, repl__group, classic.timer);
    repl__classic_part *classic = &group->classic;
    repl__timer_stop(group->home->engine, timer);
    classic->is_gathering = false;
    if (classic->leader && !classic->leader->has_joined)
        classic->leader = NULL;
    /* An absent static member stays until its session ends. */
    REPL__LIST_EACH (at, &group->members) {
        repl__group_member *member = REPL__MEMBER_AT(at);
        if (member->has_joined && !classic->leader)
            classic->leader = member;
        else if (!member->has_joined && !member->info->instance_id.data)
            repl__member_free(member, KAFKA_UNKNOWN_MEMBER_ID);
    }
    repl__span protocol = repl__classic_choose_protocol(group);
    if ((group->member_count && (!classic->leader || !protocol.data)) ||
        !repl__group_own(group, &classic->protocol, protocol)) {
        wait_for(group, end_joining, REPL__MAX(rebalance_timeout_ms(group), 1000));
        return;
    }
    classic->generation = classic->generation == INT32_MAX ? 1 : classic->generation + 1;
    if (group->member_count) {
        answer_joins(group);
        return;
    }
    enter_state(group, REPL__CLASSIC_EMPTY);
    /* If this is refused, the next coordinator loads members whose sessions then end. */
    (void)repl__classic_write(group, NULL);
}

/* kafka-python joins before it asks for metadata, and counts on the delay. Without one it assigns
 * nothing and joins again, which it never completes if that outlasts one poll. */
static bool joins_before_metadata(const repl__group *group)
{
    if (repl__list_empty(&group->members))
        return false;
    repl__span id = REPL__MEMBER_AT(group->members.next)->info->client_id;
    return repl__span_starts_with(id, HASTY_CLIENT);
}

/* The delay spares a cluster a rebalance for each member of an application that is starting. On a
 * lone node a quick first record matters more, so it waits only for consumers that start together.
 * Without any wait, all but the first would idle until its next heartbeat. */
static int64_t initial_delay_ms(const repl__group *group)
{
    const repl__groups *groups = group->home;
    const repl__broker *broker = groups->shard->broker;
    bool is_alone = broker->is_standalone || broker->metadata_cache.broker_count <= 1;
    if (is_alone && !repl__setting_was_set(groups->engine, REPL__GROUP_INITIAL_DELAY_MS))
        return joins_before_metadata(group) ? HASTY_CLIENT_DELAY_MS : LONE_NODE_DELAY_MS;
    return repl__setting(groups->engine, REPL__GROUP_INITIAL_DELAY_MS);
}

static void on_gathered(repl__timer *timer)
{
    repl__group *group = REPL__OWNER(timer, repl__group, classic.timer);
    repl__classic_part *classic = &group->classic;
    int64_t delay_ms = REPL__MIN(initial_delay_ms(group), classic->gather_left_ms);
    if (!classic->has_newcomer || delay_ms <= 0) {
        end_joining(timer);
        return;
    }
    classic->has_newcomer = false;
    classic->gather_left_ms -= delay_ms;
    wait_for(group, on_gathered, delay_ms);
}

/* Ends the waits for the assignment: with an error, or with 0 by handing it out. */
static void answer_syncs(repl__group *group, int16_t kafka_code)
{
    REPL__LIST_EACH (at, &group->members) {
        repl__group_member *member = REPL__MEMBER_AT(at);
        if (!member->awaits_assignment)
            continue;
        member->awaits_assignment = false;
        repl__classic_renew_session(member);
        repl__request *request = repl__unpark(&member->sync);
        if (kafka_code)
            repl__sync_refuse(request, NULL, kafka_code);
        else if (request)
            repl__classic_sync(member, request);
    }
}

static void begin_joining(repl__group *group)
{
    repl__classic_part *classic = &group->classic;
    int64_t delay_ms = initial_delay_ms(group);
    answer_syncs(group, KAFKA_REBALANCE_IN_PROGRESS);
    REPL__LIST_EACH (at, &group->members)
        REPL__MEMBER_AT(at)->must_sync = false;
    classic->unsynced_count = 0;
    classic->is_gathering = classic->state == REPL__CLASSIC_EMPTY && delay_ms;
    classic->has_newcomer = false;
    classic->gather_left_ms = rebalance_timeout_ms(group) - delay_ms;
    enter_state(group, REPL__CLASSIC_PREPARING);
    if (classic->is_gathering)
        wait_for(group, on_gathered, delay_ms);
    else
        wait_for(group, end_joining, rebalance_timeout_ms(group));
}

void repl__classic_rebalance(repl__group *group)
{
    repl__classic_part *classic = &group->classic;
    /* The first rebalance waits for its delay alone, and not for pending members. */
    size_t awaited =
        classic->state == REPL__CLASSIC_EMPTY ? group->member_count : group->members_by_id.count;
    if (classic->state != REPL__CLASSIC_PREPARING)
        begin_joining(group);
    if (!classic->is_gathering && classic->joined_count == awaited)
        end_joining(&classic->timer);
}

void repl__classic_members_left(repl__group *group, bool only_pending)
{
    if (!only_pending || group->classic.state == REPL__CLASSIC_PREPARING)
        repl__classic_rebalance(group);
}

static int16_t take_assignments(repl__group *group, const repl__sync_group_request *body)
{
    REPL__LIST_EACH (at, &group->members)
        (void)set_assignment(REPL__MEMBER_AT(at), (repl__bytes){0});
    for (size_t i = 0; i < body->assignments.count; i++) {
        repl__group_member *member = repl__member_find(group, body->assignments.items[i].member_id);
        if (member && !repl__member_is_pending(member) &&
            !set_assignment(member, body->assignments.items[i].assignment))
            return KAFKA_COORDINATOR_NOT_AVAILABLE;
    }
    return repl__classic_write(group, NULL);
}

void repl__classic_sync(repl__group_member *member, repl__request *request)
{
    repl__group *group = member->group;
    repl__classic_part *classic = &group->classic;
    if (member->must_sync && !--classic->unsynced_count)
        repl__timer_stop(group->home->engine, &classic->timer);
    member->must_sync = false;
    if (classic->state == REPL__CLASSIC_STABLE) {
        *(repl__sync_group_response *)request->reply = (repl__sync_group_response){
            .protocol_type = classic->protocol_type,
            .protocol_name = classic->protocol,
            .assignment = {(const uint8_t *)member->assignment.data, member->assignment.length}};
        repl__classic_renew_session(member);
        repl__reply_keep(request);
        repl__reply_hold(request, group->home, repl__sync_refuse, NULL);
        return;
    }
    member->awaits_assignment = true;
    repl__sync_refuse(repl__unpark(&member->sync), NULL, KAFKA_REBALANCE_IN_PROGRESS);
    repl__park(request, &member->sync);
    if (member != classic->leader)
        return;
    int16_t code = take_assignments(group, request->body);
    if (!code)
        enter_state(group, REPL__CLASSIC_STABLE);
    answer_syncs(group, code);
    if (code) {
        REPL__LIST_EACH (at, &group->members)
            (void)set_assignment(REPL__MEMBER_AT(at), (repl__bytes){0});
        repl__classic_rebalance(group);
    }
}
