/* The members of one group, which reads TOPIC. Each speaks the classic protocol or the consumer
 * protocol. They commit and fetch offsets, and now and then stall, leave or start afresh.
 *
 * A member that has been expelled believes for a while that it has its partitions. So it counts as
 * an owner only from an assignment until the last commit that the coordinator then took from it. */
#include <stdio.h>
#include <string.h>

#include "protocol/classic_group.h"
#include "protocol/consumer_group.h"
#include "sim/offsets.h"

#define MEMBERS 3
#define MOST_LISTED 16 /* Members, with those whose sessions have yet to end. */
#define MOST_TENURES 1024
#define ID_BYTES 96
#define SESSION_MS 1500
#define REBALANCE_MS 1000
#define MOST_STALL_MS 2500
#define ALL_PARTITIONS ((1U << PARTITIONS) - 1)

typedef struct tenure {
    const char *owner;
    int32_t partition;
    int64_t from_ms, to_ms;
} tenure;

typedef struct member {
    caller caller;
    bool is_classic, is_static;
    bool must_join, must_sync; /* Under the classic protocol. */
    char id[ID_BYTES];
    int32_t epoch;            /* Or the generation. */
    unsigned assigned, owned; /* A bit for each partition. It is slow to give one up. */
    tenure *tenures[PARTITIONS];
    char listed[MOST_LISTED][ID_BYTES]; /* Whom it assigns to, as the leader. */
    size_t listed_count;
    int64_t stalled_until_ms, beat_ms, fetch_ms;
    offset_commit *commit;
} member;

static struct {
    member members[MEMBERS];
    tenure tenures[MOST_TENURES];
    size_t tenure_count;
    unsigned starts;
    uint64_t classic_share; /* Of two. */
    int64_t ending_ms, fetched_ms;
    bool has_ended;
} all;

static member *member_of(repl__call *call)
{
    return REPL__OWNER(call, member, caller.call);
}

static repl__span instance_of(const member *m)
{
    return m->is_static ? repl__span_of(m->caller.name) : (repl__span){0};
}

static void keep_id(char id[ID_BYTES], repl__span text)
{
    ck_assert_uint_lt(text.length, ID_BYTES);
    snprintf(id, ID_BYTES, "%.*s", (int)text.length, text.data);
}

static repl__i32_array indexes_of(unsigned set, int32_t room[PARTITIONS])
{
    repl__i32_array indexes = {room, 0};
    for (int32_t i = 0; i < PARTITIONS; i++)
        if (set & 1U << i)
            room[indexes.count++] = i;
    return indexes;
}

static void take_assignment(member *m, repl__i32_array indexes)
{
    sim *s = m->caller.sim;
    m->assigned = 0;
    for (size_t i = 0; i < indexes.count; i++) {
        int32_t partition = indexes.items[i];
        m->assigned |= 1U << partition;
        if (m->owned & 1U << partition)
            continue;
        sim_trace(s, "%s gets partition %d in epoch %d", m->caller.name, partition, m->epoch);
        sim_count(m->is_classic ? PATH_CLASSIC_ASSIGNED : PATH_CONSUMER_ASSIGNED);
        ck_assert_uint_lt(all.tenure_count, MOST_TENURES);
        m->tenures[partition] = &all.tenures[all.tenure_count++];
        *m->tenures[partition] = (tenure){m->caller.name, partition, s->now_ms, -1};
    }
    m->owned |= m->assigned;
}

static void extend_tenure(sim *s, tenure *t, int64_t to_ms)
{
    t->to_ms = to_ms;
    for (const tenure *other = all.tenures; other < all.tenures + all.tenure_count; other++)
        if (other != t && other->partition == t->partition && other->from_ms < t->to_ms &&
            t->from_ms < other->to_ms && history_holds(s, OTHER_TOPICS))
            sim_fail(s, "one owner for each partition",
                     "%s has had partition %d since %lld ms, and %s had it from %lld to %lld",
                     t->owner, t->partition, (long long)t->from_ms, other->owner,
                     (long long)other->from_ms, (long long)other->to_ms);
}

static void rejoin(member *m)
{
    m->assigned = m->owned = 0;
    m->must_join = m->is_classic;
    m->must_sync = false;
    m->epoch = 0;
}

static void start_afresh(member *m)
{
    m->is_classic = sim_random(m->caller.sim, 2) < all.classic_share;
    m->id[0] = 0;
    if (!m->is_classic)
        snprintf(m->id, sizeof m->id, "start-%u", all.starts++);
    rejoin(m);
}

/* The bytes last until the call has been written. */
static repl__bytes embed(repl__call *call, const repl__layout *layout, const void *value)
{
    repl__buffer out = repl__buffer_on(&member_of(call)->caller.sim->clients->engine->env.mem);
    repl__put_i16(&out, 1);
    OK(repl__encode(layout, (repl__format){1, false}, value, &out, ERR));
    repl__span kept =
        repl__arena_keep(repl__call_arena(call), (repl__span){(char *)out.data, out.length});
    repl__buffer_release(&out);
    return (repl__bytes){(const uint8_t *)kept.data, kept.length};
}

static int write_join(repl__call *call, repl_output *out, repl_error *err)
{
    const member *m = member_of(call);
    repl__span topic = repl__span_of(TOPIC);
    repl__group_protocol protocol = {repl__span_of("range"),
                                     embed(call, &repl__consumer_subscription_layout,
                                           &(repl__consumer_subscription){.topics = {&topic, 1}})};
    repl__join_group_request request = {repl__span_of(GROUP), SESSION_MS,
                                        REBALANCE_MS,         repl__span_of(m->id),
                                        instance_of(m),       repl__span_of("consumer"),
                                        {&protocol, 1}};
    return repl__call_encode(call, &request, out, err);
}

static int16_t read_join(repl__call *call, const void *response)
{
    member *m = member_of(call);
    const repl__join_group_response *joined = response;
    if (!joined->error || joined->error == KAFKA_MEMBER_ID_REQUIRED)
        keep_id(m->id, joined->member_id);
    if (joined->error)
        return joined->error;
    m->epoch = joined->generation;
    m->must_join = false;
    m->must_sync = true;
    m->listed_count = joined->skip_assignment ? 0 : joined->members.count;
    ck_assert_uint_le(m->listed_count, MOST_LISTED);
    for (size_t i = 0; i < m->listed_count; i++)
        keep_id(m->listed[i], joined->members.items[i].member_id);
    return 0;
}

static int write_sync(repl__call *call, repl_output *out, repl_error *err)
{
    const member *m = member_of(call);
    unsigned shares[MOST_LISTED] = {0};
    repl__synced_member given[MOST_LISTED];
    for (int32_t partition = 0; m->listed_count && partition < PARTITIONS; partition++)
        shares[sim_random(m->caller.sim, m->listed_count)] |= 1U << partition;
    for (size_t i = 0; i < m->listed_count; i++) {
        int32_t room[PARTITIONS];
        repl__consumer_partitions share = {repl__span_of(TOPIC), indexes_of(shares[i], room)};
        given[i] = (repl__synced_member){
            repl__span_of(m->listed[i]),
            embed(call, &repl__consumer_assignment_layout,
                  &(repl__consumer_assignment){.topics = {&share, shares[i] != 0}})};
    }
    repl__sync_group_request request = {repl__span_of(GROUP), m->epoch, repl__span_of(m->id),
                                        instance_of(m), .assignments = {given, m->listed_count}};
    return repl__call_encode(call, &request, out, err);
}

static int16_t read_sync(repl__call *call, const void *response)
{
    member *m = member_of(call);
    const repl__sync_group_response *synced = response;
    m->must_sync = synced->error != 0;
    if (synced->error || !synced->assignment.length)
        return synced->error;
    repl__arena arena = repl__arena_on(&m->caller.sim->clients->engine->env.mem);
    repl__cursor in = repl__cursor_over(synced->assignment.data + 2, synced->assignment.length - 2);
    repl__consumer_assignment assignment = {0};
    OK(repl__decode(&repl__consumer_assignment_layout, (repl__format){0}, &in, &arena, &assignment,
                    ERR));
    if (assignment.topics.count)
        take_assignment(m, assignment.topics.items->partitions);
    repl__arena_release(&arena);
    return 0;
}

static int write_classic_beat(repl__call *call, repl_output *out, repl_error *err)
{
    const member *m = member_of(call);
    repl__group_heartbeat_request request = {repl__span_of(GROUP), m->epoch, repl__span_of(m->id),
                                             instance_of(m)};
    return repl__call_encode(call, &request, out, err);
}

static int16_t read_classic_beat(repl__call *call, const void *response)
{
    const repl__group_heartbeat_response *answer = response;
    if (!answer->error)
        member_of(call)->beat_ms = member_of(call)->caller.sim->now_ms;
    return answer->error;
}

static int write_classic_leave(repl__call *call, repl_output *out, repl_error *err)
{
    member *m = member_of(call);
    repl__leaving_member leaving = {repl__span_of(m->id), instance_of(m)};
    repl__leave_group_request request = {repl__span_of(GROUP), .members = {&leaving, 1}};
    return repl__call_encode(call, &request, out, err);
}

static int16_t read_classic_leave(repl__call *call, const void *response)
{
    (void)call;
    return ((const repl__leave_group_response *)response)->error;
}

static int write_beat_in(repl__call *call, int32_t epoch, repl_output *out, repl_error *err)
{
    const member *m = member_of(call);
    int32_t room[PARTITIONS];
    repl__span topic = repl__span_of(TOPIC);
    repl__owned_partitions owned = {m->caller.sim->topic_id, indexes_of(m->owned, room)};
    repl__consumer_heartbeat_request request = {.group_id = repl__span_of(GROUP),
                                                .member_id = repl__span_of(m->id),
                                                .member_epoch = epoch,
                                                .instance_id = instance_of(m),
                                                .rebalance_timeout_ms = REBALANCE_MS,
                                                .topics = {&topic, 1},
                                                .owned = {&owned, m->owned != 0}};
    return repl__call_encode(call, &request, out, err);
}

static int write_beat(repl__call *call, repl_output *out, repl_error *err)
{
    return write_beat_in(call, member_of(call)->epoch, out, err);
}

/* A static member leaves for a while, and its partitions wait for its next start. */
static int write_leave(repl__call *call, repl_output *out, repl_error *err)
{
    return write_beat_in(call, member_of(call)->is_static ? -2 : -1, out, err);
}

static int16_t read_beat(repl__call *call, const void *response)
{
    member *m = member_of(call);
    const repl__consumer_heartbeat_response *answer = response;
    if (answer->error)
        return answer->error;
    m->epoch = answer->member_epoch;
    m->beat_ms = m->caller.sim->now_ms;
    if (answer->assignment.count) {
        const repl__owned_partitions_array *topics = &answer->assignment.items->topics;
        take_assignment(m, topics->count ? topics->items->partitions : (repl__i32_array){0});
    }
    return 0;
}

static int32_t some_partition(const member *m)
{
    int32_t room[PARTITIONS];
    repl__i32_array owned = indexes_of(m->owned, room);
    return owned.items[sim_random(m->caller.sim, owned.count)];
}

static int write_commit(repl__call *call, repl_output *out, repl_error *err)
{
    member *m = member_of(call);
    m->commit = offsets_send(m->caller.sim, some_partition(m), NULL);
    repl__offset_commit_request request = {repl__span_of(GROUP), m->epoch, repl__span_of(m->id),
                                           instance_of(m),       -1,       {&m->commit->topic, 1}};
    return repl__call_encode(call, &request, out, err);
}

static int16_t read_commit(repl__call *call, const void *response)
{
    member *m = member_of(call);
    int16_t error = offsets_read_answer(m->caller.sim, m->commit, response);
    if (!error)
        extend_tenure(m->caller.sim, m->tenures[m->commit->partition.index], m->commit->sent_ms);
    if (m->commit->is_refused)
        sim_count(PATH_COMMIT_REFUSED);
    return error;
}

static int write_fetch(repl__call *call, repl_output *out, repl_error *err)
{
    member *m = member_of(call);
    const sim *s = m->caller.sim;
    int32_t room[PARTITIONS];
    repl__offset_fetch_topic topic = {repl__span_of(TOPIC),
                                      .partitions = indexes_of(ALL_PARTITIONS, room)};
    repl__offset_fetch_request request = {
        repl__span_of(GROUP), {&topic, 1}, .require_stable = true};
    m->fetch_ms = offsets_are_current_at(&s->nodes[m->caller.asked]) ? s->now_ms : -1;
    return repl__call_encode(call, &request, out, err);
}

static int16_t read_fetch(repl__call *call, const void *response)
{
    const member *m = member_of(call);
    const repl__offset_fetch_response *fetched = response;
    int16_t error = fetched->error;
    for (size_t i = 0; !fetched->error && i < PARTITIONS; i++) {
        const repl__offset_fetch_answer *answer = &fetched->topics.items->partitions.items[i];
        if (answer->error)
            error = answer->error;
        else
            offsets_check(m->caller.sim, answer->index, answer->offset, m->fetch_ms);
    }
    if (!error)
        all.fetched_ms = m->fetch_ms;
    return error;
}

static const exchange join = {&repl__join_group_api, 9, write_join, read_join};
static const exchange sync_up = {&repl__sync_group_api, 4, write_sync, read_sync};
static const exchange classic_beat = {&repl__group_heartbeat_api, 4, write_classic_beat,
                                      read_classic_beat};
static const exchange classic_leave = {&repl__leave_group_api, 5, write_classic_leave,
                                       read_classic_leave};
static const exchange beat = {&repl__consumer_heartbeat_api, 1, write_beat, read_beat};
static const exchange leave = {&repl__consumer_heartbeat_api, 1, write_leave, read_beat};
static const exchange commit = {&repl__offset_commit_api, 9, write_commit, read_commit};
static const exchange fetch = {&repl__offset_fetch_api, 7, write_fetch, read_fetch};

static void on_done(caller *c, int16_t error)
{
    member *m = REPL__OWNER(c, member, caller);
    bool is_unknown = error == KAFKA_UNKNOWN_MEMBER_ID && m->is_classic;
    if (c->exchange == &leave || c->exchange == &classic_leave || is_unknown ||
        error == KAFKA_FENCED_INSTANCE_ID)
        start_afresh(m);
    else if (error && (c->exchange == &sync_up || (!is_retriable(error) && c->exchange != &commit)))
        rejoin(m);
}

static const exchange *choose(sim *s, member *m)
{
    if (m->must_join || m->must_sync)
        return m->must_join ? &join : &sync_up;
    if (sim_one_in(s, 3))
        m->owned = m->assigned;
    if (!s->calm && m->epoch && sim_one_in(s, 60))
        return m->is_classic ? &classic_leave : &leave;
    if (!s->calm && m->owned && sim_one_in(s, 2))
        return &commit;
    if (sim_one_in(s, 4))
        return &fetch;
    return m->is_classic ? &classic_beat : &beat;
}

static void step_member(sim *s, member *m)
{
    bool is_joining = m->must_join || m->must_sync;
    if (repl__call_pending(&m->caller.call) || s->now_ms < m->stalled_until_ms ||
        !sim_one_in(s, is_joining ? 3 : 10))
        return;
    if (!s->calm && sim_one_in(s, 80))
        m->stalled_until_ms = s->now_ms + (int64_t)sim_random(s, MOST_STALL_MS);
    else if (!s->calm && sim_one_in(s, 150))
        start_afresh(m);
    else
        caller_ask_coordinator(&m->caller, REPL__COORDINATOR_GROUP, choose(s, m));
}

static void step(sim *s)
{
    if (repl__uuid_is_zero(&s->topic_id) || all.has_ended)
        return;
    offsets_step(s);
    for (member *m = all.members; m < all.members + MEMBERS; m++)
        step_member(s, m);
}

bool groups_lend_member(sim *s, repl__txn_offset_commit_request *request, int32_t *partition)
{
    const member *m = &all.members[sim_random(s, MEMBERS)];
    if (!m->owned)
        return false;
    request->generation = m->epoch;
    request->member_id = repl__span_of(m->id);
    request->instance_id = instance_of(m);
    *partition = some_partition(m);
    return true;
}

static bool is_stable(sim *s)
{
    (void)s;
    unsigned owned = 0;
    for (const member *m = all.members; m < all.members + MEMBERS; m++) {
        if (m->beat_ms <= all.ending_ms || m->epoch != all.members->epoch || owned & m->owned)
            return false;
        owned |= m->owned;
    }
    return owned == ALL_PARTITIONS && all.fetched_ms > all.ending_ms;
}

static void check_end(sim *s)
{
    all.ending_ms = s->now_ms;
    if (history_holds(s, OTHER_TOPICS))
        sim_run_until(s, is_stable, "each partition has one owner and a stable offset");
    all.has_ended = true;
}

static void open_members(sim *s)
{
    static const char *const names[MEMBERS] = {"member 0", "member 1", "member 2"};
    memset(&all, 0, sizeof all);
    offsets_open();
    all.classic_share = sim_random(s, 3);
    for (int i = 0; i < MEMBERS; i++) {
        all.members[i] = (member){{s, names[i], on_done}, .is_static = sim_one_in(s, 4)};
        start_afresh(&all.members[i]);
    }
}

static void close_members(sim *s)
{
    (void)s;
    for (int i = 0; i < MEMBERS; i++)
        caller_close(&all.members[i].caller);
}

const workload groups_workload = {
    .needs = HAS_CONTROLLER,
    .open = open_members,
    .step = step,
    .check_end = check_end,
    .close = close_members,
};
