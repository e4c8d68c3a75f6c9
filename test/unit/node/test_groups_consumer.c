#include <stdio.h>

#include "group_client.h"

#define STATE_IS(state) ck_assert_str_eq(group_state("g"), state)
#define CONSUMER_SESSION_MS 45000

static client *a, *b;

static void start(void)
{
    groups_start();
    groups_set("group.consumer.assignment.interval.ms", "0");
    a = client_new("a");
    b = client_new("b");
}

static int count_of(const client *c)
{
    return __builtin_popcount(c->owned);
}

/* No partition may have two owners on the way. */
static void converge(client *const *members, size_t count)
{
    for (int round = 0; round < 4; round++) {
        for (size_t i = 0; i < count; i++) {
            IS(client_beat(members[i]), 0);
            for (size_t other = 0; other < count; other++)
                ck_assert(other == i || !(members[i]->owned & members[other]->owned));
        }
    }
    STATE_IS("consumer Stable");
}

static void converge_both(void)
{
    converge((client *[]){a, b}, 2);
}

TEST(a_partition_is_granted_only_after_its_owner_has_given_it_up)
{
    start();
    IS(client_beat(a), 0);
    ck_assert(a->epoch == 2 && a->owned == ALL_PARTITIONS);
    IS(client_beat(b), 0);
    IS(client_beat(a), 0);
    ck_assert(a->epoch == 2 && count_of(a) == 3);
    IS(client_beat_with(a, 2, ALL_PARTITIONS), 0);
    IS(client_beat(b), 0);
    ck_assert(a->epoch == 2 && b->epoch == 3 && !b->owned);
    groups_fail_over();
    STATE_IS("consumer Reconciling");
    IS(client_beat(a), 0);
    IS(client_beat(b), 0);
    ck_assert(a->epoch == 3 && (a->owned ^ b->owned) == ALL_PARTITIONS);
    groups_finish();
}

TEST(a_lost_reply_is_sent_again_and_nothing_else_changes)
{
    start();
    converge_both();
    unsigned owned = a->owned;
    int64_t end = groups_log_end();
    IS(client_beat_with(a, 0, 0), 0);
    ck_assert(a->epoch == 3 && a->owned == owned);
    IS(client_beat_with(a, 2, owned), 0);
    ck_assert(a->epoch == 3 && a->owned == owned);
    IS(client_beat_with(a, 2, ALL_PARTITIONS), KAFKA_FENCED_MEMBER_EPOCH);
    IS(client_beat_with(a, 4, owned), KAFKA_FENCED_MEMBER_EPOCH);
    IS(groups_log_end(), end);
    groups_finish();
}

TEST(a_member_does_not_wait_for_what_it_is_revoking_itself)
{
    start();
    IS(client_beat(a), 0);
    IS(client_beat(b), 0);
    IS(client_beat(a), 0);
    unsigned kept = a->owned;
    IS(client_beat_with(b, -1, 0), 0);
    IS(client_beat_with(a, 2, ALL_PARTITIONS), 0);
    ck_assert(a->epoch == 2 && a->owned == kept);
    IS(client_beat(a), 0);
    ck_assert(a->epoch == 4 && a->owned == ALL_PARTITIONS);
    groups_finish();
}

TEST(an_even_assignment_does_not_move_and_a_newcomer_takes_only_its_share)
{
    start();
    groups_change_topic(REPL_ADMIN_GROW, "t", 14);
    client *all[] = {a, b, client_new("c"), client_new("d"), client_new("e")};
    for (size_t count = 1; count <= REPL__COUNT(all); count++) {
        unsigned before[REPL__COUNT(all)] = {0};
        for (size_t i = 0; i + 1 < count; i++)
            before[i] = all[i]->owned;
        converge(all, count);
        IS(count_of(all[count - 1]), 14 / count);
        for (size_t i = 0; i + 1 < count; i++)
            ck_assert(!(all[i]->owned & ~before[i]) && (size_t)count_of(all[i]) - 14 / count <= 1);
    }
    client *idle = client_new("idle");
    idle->topic = "absent";
    int64_t end = groups_log_end();
    IS(client_beat(idle), 0);
    ck_assert_str_eq(groups_records_from(end), "5 3 6 8");
    groups_finish();
}

TEST(a_member_keeps_its_lowest_partitions_as_in_kafka)
{
    start();
    converge(&a, 1);
    converge_both();
    ck_assert(a->owned == 0x07 && b->owned == 0x38);
    client *c = client_new("c");
    converge((client *[]){a, b, c}, 3);
    ck_assert(a->owned == 0x03 && b->owned == 0x18 && c->owned == 0x24);
    groups_finish();
}

TEST(unequal_subscriptions_are_evened_out_over_all_topics)
{
    start();
    groups_change_topic(REPL_ADMIN_CREATE, "u", 4);
    a->regex = "[tu]";
    converge_both();
    ck_assert(count_of(a) == 1 && count_of(b) == 5);
    groups_finish();
}

TEST(range_cuts_runs_with_static_members_first)
{
    start();
    groups_change_topic(REPL_ADMIN_GROW, "t", 7);
    client *c = client_new("c");
    c->instance = "z";
    a->assignor = "range";
    converge((client *[]){a, b, c}, 3);
    ck_assert(c->owned == 0x07 && a->owned == 0x18 && b->owned == 0x60);
    a->assignor = "sticky";
    IS(client_beat(a), KAFKA_UNSUPPORTED_ASSIGNOR);
    groups_finish();
}

TEST(targets_are_computed_at_most_once_an_interval)
{
    start();
    IS(guest_alter(group_admin, REPL_META_RESOURCE_GROUP, "g", "consumer.assignment.interval.ms",
                   "2000"),
       0);
    IS(guest_alter(group_admin, REPL_META_RESOURCE_GROUP, "g", "consumer.heartbeat.interval.ms",
                   "7000"),
       0);
    IS(client_beat(a), 0);
    IS(a->beaten.interval_ms, 7000);
    IS(client_beat(b), 0);
    STATE_IS("consumer Assigning");
    groups_wait(2000);
    converge_both();
    groups_finish();
}

TEST_LOOP(a_member_that_is_silent_or_keeps_a_partition_is_removed, 2)
{
    start();
    IS(client_beat(a), 0);
    IS(client_beat(b), 0);
    for (int ms = 0; ms < (_i ? REBALANCE_MS : CONSUMER_SESSION_MS); ms += 5000) {
        if (_i)
            IS(client_beat_with(a, 2, ALL_PARTITIONS), 0);
        IS(client_beat(b), 0);
        IS(b->owned, 0);
        groups_wait(5000);
    }
    IS(client_beat(a), KAFKA_UNKNOWN_MEMBER_ID);
    IS(client_beat(b), 0);
    IS(b->owned, ALL_PARTITIONS);
    groups_finish();
}

TEST(a_static_member_keeps_its_partitions_while_it_is_away)
{
    start();
    b->instance = "i";
    converge_both();
    unsigned owned = b->owned;
    client *again = client_new("again");
    again->instance = "i";
    IS(client_beat(again), KAFKA_UNRELEASED_INSTANCE_ID);
    IS(client_beat_with(b, -2, 0), 0);
    groups_fail_over();
    IS(client_beat(again), 0);
    ck_assert(again->epoch == 3 && again->owned == owned);
    IS(client_beat_with(b, 3, owned), KAFKA_FENCED_INSTANCE_ID);
    groups_finish();
}

TEST(an_older_epoch_commits_only_what_the_member_has_held_since)
{
    start();
    converge_both();
    int32_t own = __builtin_ctz(a->owned);
    int32_t gained = __builtin_ctz(b->owned);
    IS(client_beat_with(b, -1, 0), 0);
    IS(client_beat(a), 0);
    a->epoch = 3;
    IS(client_commit(a, own, 1), 0);
    IS(client_commit(a, gained, 1), KAFKA_STALE_MEMBER_EPOCH);
    a->epoch = 5;
    IS(client_commit(a, own, 1), KAFKA_STALE_MEMBER_EPOCH);
    groups_finish();
}

TEST(new_partitions_and_topics_that_match_are_assigned)
{
    start();
    a->regex = "t|u.";
    IS(client_beat(a), 0);
    IS(a->owned, ALL_PARTITIONS);
    groups_change_topic(REPL_ADMIN_GROW, "t", 7);
    groups_change_topic(REPL_ADMIN_CREATE, "u1", 1);
    groups_change_topic(REPL_ADMIN_CREATE, "u12", 1);
    groups_wait(1000);
    IS(client_beat(a), 0);
    ck_assert(a->owned == 0x7f && a->beaten.assignment.items->topics.count == 2);
    b->regex = "(t";
    IS(client_beat(b), KAFKA_INVALID_REGULAR_EXPRESSION);
    groups_finish();
}

TEST(a_costly_pattern_is_matched_between_other_work)
{
    start();
    char name[250];
    for (int i = 0; i < 4; i++) {
        (void)snprintf(name, sizeof name, "%0249d", i);
        groups_change_topic(REPL_ADMIN_CREATE, name, 1);
    }
    a->regex = "t|((.?){1000}){4}x";
    IS(client_beat(a), 0);
    IS(a->owned, 0);
    groups_wait(10);
    IS(client_beat(a), 0);
    IS(a->owned, ALL_PARTITIONS);
    groups_finish();
}

TEST(tombstones_come_in_the_order_that_kafkas_loader_needs)
{
    start();
    a->regex = "t";
    IS(client_beat(a), 0);
    IS(client_commit(a, 0, 1), 0);
    IS(group_delete("g"), KAFKA_NON_EMPTY_GROUP);
    int64_t end = groups_log_end();
    IS(client_beat_with(a, -1, 0), 0);
    IS(group_delete("g"), 0);
    ck_assert_str_eq(groups_records_from(end), "-8 -7 -5 3 6 -16 3 -1 -6 -4 -3");
    groups_fail_over();
    STATE_IS("none");
    groups_finish();
}

TEST(a_live_group_goes_to_the_consumer_protocol_and_back)
{
    start();
    client *old = client_new("");
    clients_settle(old, NULL);
    int64_t end = groups_log_end();
    IS(client_beat(a), 0);
    ck_assert(!a->owned && !strncmp(groups_records_from(end), "-2 5 3 7 6 8 ", 13));
    groups_fail_over();
    IS(client_heartbeat(old), KAFKA_REBALANCE_IN_PROGRESS);
    IS(client_commit(old, 0, 9), 0);
    for (int round = 0; round < 2; round++) {
        IS(client_beat(a), 0);
        IS(a->owned, 0);
        IS(client_join(old), 0);
        IS(client_sync(old, NULL, NULL, 0), 0);
    }
    IS(client_heartbeat(old), 0);
    IS(client_beat(a), 0);
    ck_assert(count_of(a) == 3 && (a->owned ^ old->owned) == ALL_PARTITIONS);
    end = groups_log_end();
    IS(client_beat_with(a, -1, 0), 0);
    ck_assert_str_eq(groups_records_from(end), "-8 -8 -7 -7 -6 -5 -5 -4 -3 2");
    groups_fail_over();
    IS(client_heartbeat(old), KAFKA_REBALANCE_IN_PROGRESS);
    clients_settle(old, NULL);
    STATE_IS("classic Stable");
    IS(client_fetch(old, 0, false), 9);
    groups_finish();
}

TEST(a_classic_process_takes_over_from_the_last_static_consumer_without_a_rebalance)
{
    start();
    a->instance = "i";
    IS(client_beat(a), 0);
    IS(client_beat_with(a, -2, 0), 0);
    client *old = client_new("");
    old->instance = "i";
    IS(client_join(old), 0);
    IS(client_sync(old, NULL, NULL, 0), 0);
    IS(old->owned, ALL_PARTITIONS);
    STATE_IS("classic Stable");
    groups_finish();
}

TEST(a_policy_or_a_limit_refuses_a_join_and_names_itself)
{
    start();
    client *old = client_new("");
    clients_settle(old, NULL);
    groups_set("group.consumer.migration.policy", "downgrade");
    IS(client_beat(a), KAFKA_GROUP_ID_NOT_FOUND);
    IS(client_leave(old), 0);
    IS(client_beat(a), 0);
    groups_set("group.consumer.max.size", "1");
    IS(client_beat(b), KAFKA_GROUP_MAX_SIZE_REACHED);
    ck_assert(repl__span_is(b->beaten.message, "the member would pass group.consumer.max.size"));
    groups_finish();
}

TEST(a_load_goes_on_when_compaction_shows_two_owners_for_a_while)
{
    start();
    converge_both();
    int32_t index = __builtin_ctz(a->owned);
    repl__member_partitions held = {groups_topic_id("t"), {&index, 1}, {0}};
    repl__group_key key = {.group = repl__span_of("g"), .member_id = repl__span_of("b")};
    groups_plant(REPL__GROUP_RECORD_CURRENT, key, 0,
                 &(repl__current_value){4, 3, 0, {&held, 1}, {0}});
    key.member_id = repl__span_of("a");
    groups_plant(REPL__GROUP_RECORD_CURRENT, key, 0,
                 &(repl__current_value){.epoch = 4, .state = 2});
    groups_fail_over();
    IS(client_beat_with(a, 4, 0), 0);
    ck_assert(count_of(a) == 2 && !(a->owned >> index & 1));
    groups_finish();
}

TEST(the_topic_list_of_an_old_kafka_gets_its_tombstone)
{
    start();
    IS(client_beat(a), 0);
    groups_plant(REPL__GROUP_RECORD_TOPIC_LIST, (repl__group_key){.group = repl__span_of("g")}, 0,
                 "list");
    groups_fail_over();
    int64_t end = groups_log_end();
    IS(client_beat(a), 0);
    ck_assert_str_eq(groups_records_from(end), "-4");
    groups_finish();
}

TEST(a_member_that_is_not_classic_has_a_null_in_its_tag_as_in_kafka)
{
    /* The tag holds a null, or a struct with no protocols. */
    static const uint8_t tags[][9] = {{1, 0, 1, 0}, {1, 0, 7, 1, 0, 0, 0, 0, 1}};
    start();
    for (size_t i = 0; i < REPL__COUNT(tags); i++) {
        uint8_t bytes[32] = {0, 0, 1, 1, 1, 1, 0, 0, 0, 9, 0};
        memcpy(bytes + 11, tags[i], sizeof tags[i]);
        repl__cursor in = repl__cursor_over(bytes, sizeof bytes);
        repl__member_value value;
        OK(repl__decode(repl__group_schemas[REPL__GROUP_RECORD_MEMBER]->value,
                        (repl__format){0, true}, &in, &a->g->arena, &value, ERR));
        IS(value.classic.count, i);
        repl__buffer out = repl__buffer_on(a->g->arena.mem);
        OK(repl__encode(repl__group_schemas[REPL__GROUP_RECORD_MEMBER]->value,
                        (repl__format){0, true}, &value, &out, ERR));
        ck_assert(out.length == (size_t)(in.at - bytes) && !memcmp(out.data, bytes, out.length));
        repl__buffer_release(&out);
        groups_plant(REPL__GROUP_RECORD_MEMBER,
                     (repl__group_key){repl__span_of("g"), .member_id = repl__span_of("a")}, 0,
                     &value);
        groups_fail_over();
        IS(client_heartbeat(a), KAFKA_UNKNOWN_MEMBER_ID);
    }
    groups_finish();
}

static void reconnect(client *c)
{
    if (!c->g->conn)
        c->g = guest_new(group_site);
}

/* A join that converts the group, and the leave that converts it back. */
TEST(a_conversion_that_meets_any_failed_allocation_leaves_a_group_that_works)
{
    start();
    client *old = client_new("");
    world *w = group_site->w;
    a->regex = "t";
    for (uint64_t n = 1, has_failed = true; has_failed; n++) {
        old->id[0] = 0;
        old->owned = 0;
        w->fail_allocation = w->allocations + n;
        if (!client_join(old) && !client_sync(old, &old, &(unsigned){ALL_PARTITIONS}, 1) &&
            !client_beat_with(a, 0, 0))
            (void)client_beat_with(a, -1, 0);
        has_failed = w->allocations >= w->fail_allocation;
        w->fail_allocation = 0;
        groups_wait(3 * (int64_t)CONSUMER_SESSION_MS);
        net_cut(group_site->rig->n, w);
        net_run(group_site->rig->n);
        group_admin = guest_new(group_site);
        reconnect(a);
        reconnect(old);
        IS(site_stats(group_site).group_members, 0);
        ck_assert(!group_delete("g") || !strcmp(group_state("g"), "none"));
    }
    IS(client_beat_with(a, 0, 0), 0);
    IS(a->owned, ALL_PARTITIONS);
    groups_finish();
}
