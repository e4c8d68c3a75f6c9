#include "group_client.h"

#define STATE_IS(state) ck_assert_str_eq(group_state("g"), state)

static client *a, *b;

static void start(const char *instance_a, const char *instance_b)
{
    groups_start();
    a = client_new("");
    b = client_new("");
    a->instance = instance_a;
    b->instance = instance_b;
}

/* Lets time pass while the member's heartbeats get this answer. */
static void beat_for(client *c, int64_t ms, int expected)
{
    for (; ms > 0; ms -= SESSION_MS / 2) {
        IS(client_heartbeat(c), expected);
        groups_wait(REPL__MIN(ms, SESSION_MS / 2));
    }
}

/* The member's join is answered after this time, and no sooner. */
static void joins_after(client *c, int64_t ms)
{
    groups_wait(ms - 1);
    IS(client_joined(c), WAITING);
    groups_wait(1);
    IS(client_joined(c), 0);
}

TEST(the_first_rebalance_on_a_lone_node_waits_a_tenth_of_a_second)
{
    groups_start_with_defaults();
    a = client_new("");
    IS(client_join(a), WAITING);
    joins_after(a, 100);
    ck_assert(a->epoch == 1 && repl__span_is(a->joined.leader, a->id) &&
              a->joined.members.count == 1);
    groups_finish();
}

TEST(consumers_that_start_together_share_a_lone_nodes_first_rebalance)
{
    groups_start_with_defaults();
    a = client_new("");
    b = client_new("");
    IS(client_join(a), WAITING);
    groups_wait(60);
    IS(client_join(b), WAITING);
    groups_wait(140);
    IS(client_joined(a), 0);
    IS(client_joined(b), 0);
    ck_assert(a->epoch == 1 && b->epoch == 1 && a->joined.members.count == 2);
    groups_finish();
}

TEST(kafka_python_gets_time_to_fetch_metadata_before_it_assigns)
{
    groups_start_with_defaults();
    a = client_new("");
    a->g->client_id = "kafka-python-3.0.13";
    IS(client_join(a), WAITING);
    joins_after(a, 500);
    groups_finish();
}

TEST(a_delay_that_is_set_begins_again_for_each_newcomer)
{
    start(NULL, NULL);
    groups_set("group.initial.rebalance.delay.ms", "3000");
    IS(client_join(a), WAITING);
    groups_wait(2000);
    IS(client_join(b), WAITING);
    joins_after(a, 4000);
    IS(client_joined(b), 0);
    ck_assert(a->epoch == 1 && a->joined.members.count == 2 && !b->joined.members.count);
    groups_finish();
}

TEST(members_commit_while_joins_are_collected_but_not_before_the_assignment)
{
    start(NULL, NULL);
    clients_settle(a, NULL);
    IS(client_join(b), WAITING);
    IS(client_heartbeat(a), KAFKA_REBALANCE_IN_PROGRESS);
    IS(client_commit(a, 0, 5), 0);
    IS(client_join(a), 0);
    IS(client_heartbeat(a), 0);
    IS(client_commit(a, 0, 6), KAFKA_REBALANCE_IN_PROGRESS);
    a->epoch--;
    IS(client_commit(a, 0, 7), KAFKA_ILLEGAL_GENERATION);
    IS(client_fetch(a, 0, false), 5);
    groups_finish();
}

TEST(an_assignment_is_handed_out_once_durable_and_survives_a_failover)
{
    start(NULL, NULL);
    IS(client_join(a), 0);
    group_site->w->paused = true;
    IS(client_sync(a, &a, &(unsigned){5}, 1), WAITING);
    group_site->w->paused = false;
    IS(client_synced(a), 0);
    groups_fail_over();
    a->owned = 0;
    IS(client_sync(a, NULL, NULL, 0), 0);
    IS(a->owned, 5);
    groups_wait(SESSION_MS);
    STATE_IS("classic Empty");
    groups_finish();
}

TEST(a_silent_member_goes_and_a_closed_connection_means_nothing)
{
    start(NULL, NULL);
    clients_settle(a, b);
    net_cut(group_site->rig->n, group_site->w);
    a->g = guest_new(group_site);
    beat_for(a, SESSION_MS, 0);
    IS(client_heartbeat(a), KAFKA_REBALANCE_IN_PROGRESS);
    IS(client_join(a), 0);
    IS(a->joined.members.count, 1);
    groups_finish();
}

TEST(a_member_that_beats_but_never_joins_or_syncs_is_removed)
{
    start(NULL, NULL);
    clients_settle(a, NULL);
    IS(client_join(b), WAITING);
    beat_for(a, REBALANCE_MS, KAFKA_REBALANCE_IN_PROGRESS);
    IS(client_joined(b), 0);
    ck_assert(repl__span_is(b->joined.leader, b->id));
    IS(client_heartbeat(a), KAFKA_UNKNOWN_MEMBER_ID);
    beat_for(b, REBALANCE_MS, 0);
    STATE_IS("classic Empty");
    groups_finish();
}

TEST(a_new_rebalance_ends_the_wait_for_the_assignment)
{
    start(NULL, NULL);
    IS(client_join(a), 0);
    IS(client_join(b), WAITING);
    IS(client_join(a), 0);
    IS(client_joined(b), 0);
    IS(client_sync(b, NULL, NULL, 0), WAITING);
    IS(client_leave(a), 0);
    IS(client_synced(b), KAFKA_REBALANCE_IN_PROGRESS);
    groups_finish();
}

TEST(a_static_member_that_is_replaced_without_a_rebalance_is_not_fenced_after_a_failover)
{
    start("a", "b");
    clients_settle(a, b);
    client *again = client_new("");
    again->instance = "b";
    IS(client_join(again), 0);
    IS(again->epoch, a->epoch);
    IS(client_heartbeat(b), KAFKA_FENCED_INSTANCE_ID);
    groups_fail_over();
    IS(client_sync(again, NULL, NULL, 0), 0);
    IS(again->owned, b->owned);
    IS(client_heartbeat(a), 0);
    IS(client_commit(b, 0, 1), KAFKA_FENCED_INSTANCE_ID);
    groups_finish();
}

TEST_LOOP(a_static_leader_that_restarts_does_not_assign, 2)
{
    start("a", "b");
    clients_settle(a, b);
    client *again = client_new("");
    again->instance = "a";
    again->join_version = _i ? 9 : 8;
    IS(client_join(again), 0);
    ck_assert(repl__span_is(again->joined.leader, _i ? again->id : a->id));
    ck_assert(again->joined.skip_assignment == _i && again->joined.members.count == (_i ? 2 : 0));
    STATE_IS("classic Stable");
    groups_finish();
}

TEST(a_static_replacement_that_cannot_be_written_keeps_the_old_id)
{
    start("a", "b");
    clients_settle(a, b);
    IS(guest_alter(group_admin, REPL_META_RESOURCE_TOPIC, OFFSETS_TOPIC, "max.message.bytes",
                   "100"),
       0);
    client *again = client_new("");
    again->instance = "a";
    IS(client_join(again), KAFKA_UNKNOWN_SERVER_ERROR);
    site_expect_message(group_site, "max.message.bytes");
    IS(client_heartbeat(a), 0);
    IS(client_join(a), WAITING);
    groups_finish();
}

TEST(an_absent_static_member_stays_through_a_rebalance)
{
    start("a", "b");
    clients_settle(a, b);
    IS(client_join(a), WAITING);
    beat_for(b, REBALANCE_MS, KAFKA_REBALANCE_IN_PROGRESS);
    IS(client_joined(a), 0);
    IS(a->joined.members.count, 2);
    b->id[0] = 0;
    IS(client_leave(b), 0);
    STATE_IS("classic PreparingRebalance");
    groups_finish();
}

TEST_LOOP(a_rebalance_ends_as_soon_as_its_pending_member_joins_or_expires, 2)
{
    start(NULL, NULL);
    clients_settle(a, NULL);
    b->is_hesitant = true;
    IS(client_join(b), KAFKA_MEMBER_ID_REQUIRED);
    IS(client_join(a), WAITING);
    if (_i)
        IS(client_join(b), 0);
    else
        groups_wait(SESSION_MS);
    IS(client_joined(a), 0);
    IS(a->joined.members.count, 1 + _i);
    groups_finish();
}

TEST(a_new_members_long_timer_gives_way_to_its_session)
{
    start(NULL, NULL);
    clients_settle(a, NULL);
    IS(client_join(b), WAITING);
    beat_for(a, 2 * (int64_t)SESSION_MS, KAFKA_REBALANCE_IN_PROGRESS);
    IS(client_join(a), 0);
    IS(client_joined(b), 0);
    beat_for(a, SESSION_MS, 0);
    IS(client_heartbeat(b), KAFKA_UNKNOWN_MEMBER_ID);
    groups_finish();
}

TEST(a_protocol_that_the_others_lack_is_refused)
{
    start(NULL, NULL);
    clients_settle(a, NULL);
    b->protocol = "sticky";
    IS(client_join(b), KAFKA_INCONSISTENT_GROUP_PROTOCOL);
    STATE_IS("classic Stable");
    groups_finish();
}

TEST_LOOP(a_join_past_a_limit_is_refused_at_once_and_members_go_on, 4)
{
    static const char *const limits[] = {"group.max.size", "repl.groups.max.members",
                                         "repl.groups.max.bytes", "repl.groups.max.count"};
    start(NULL, NULL);
    clients_settle(a, NULL);
    groups_set(limits[_i], "1");
    b->group = _i == 3 ? "h" : "g";
    IS(client_join(b), KAFKA_GROUP_MAX_SIZE_REACHED);
    if (_i)
        site_expect_message(group_site, limits[_i]);
    a->owned = 0;
    clients_settle(a, NULL);
    groups_finish();
}

TEST(a_node_may_stop_while_a_join_waits)
{
    start(NULL, NULL);
    clients_settle(a, NULL);
    IS(client_join(b), WAITING);
    site_stop(group_site);
    ck_assert(client_joined(b) != 0);
    groups_finish();
}
