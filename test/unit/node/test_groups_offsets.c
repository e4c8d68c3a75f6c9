#include "group_client.h"

#define MINUTE_MS INT64_C(60000)
#define UNSTABLE FETCH_ERROR(KAFKA_UNSTABLE_OFFSET_COMMIT)

static client *c;
static txn_producer p;

/* Offsets expire after ten minutes, and are looked at every minute. */
static void start(void)
{
    groups_start();
    groups_set("offsets.retention.minutes", "10");
    groups_set("offsets.retention.check.interval.ms", "60000");
    groups_set("connections.max.idle.ms", "100000000");
    c = client_new("");
    p = txn_start(group_site, "x", 2);
}

static void fail_over(void)
{
    groups_fail_over();
    p.g = guest_new(group_site);
}

/* Returns the error of the last partition. */
static int commit_in_transaction(repl__offset_commit_partition *partitions, size_t count)
{
    repl__offset_commit_topic topic = {repl__span_of(c->topic), .partitions = {partitions, count}};
    repl__txn_offset_commit_request request = {
        repl__span_of(p.name), repl__span_of(c->group), p.id, p.epoch, -1, .topics = {&topic, 1}};
    repl__offset_commit_response response;
    int16_t version = p.version == 2 ? 5 : 4;
    guest_send(p.g, &repl__txn_offset_commit_api, version, &request);
    txn_await(p.g, &repl__txn_offset_commit_api, version, &response);
    return response.topics.items->partitions.items[count - 1].error;
}

static int pend(int32_t partition, int64_t offset)
{
    return commit_in_transaction(&(repl__offset_commit_partition){partition, offset, -1, {0}}, 1);
}

static void end(bool commit)
{
    IS(txn_end(&p, commit), 0);
    groups_wait(10);
}

static void compact(void)
{
    IS(guest_alter(group_admin, REPL_META_RESOURCE_TOPIC, OFFSETS_TOPIC, "segment.ms", "1000"), 0);
    IS(guest_alter(group_admin, REPL_META_RESOURCE_TOPIC, OFFSETS_TOPIC,
                   "min.cleanable.dirty.ratio", "0"),
       0);
    groups_wait(2000);
    groups_plant(REPL__GROUP_RECORD_CLASSIC, (repl__group_key){.group = repl__span_of("roll")}, 3,
                 NULL);
    groups_wait(31000);
}

TEST(a_commit_is_answered_once_durable_and_may_go_backwards)
{
    start();
    IS(client_fetch(c, 0, false), -1);
    IS(client_commit(c, 0, 7), 0);
    IS(client_commit(c, 0, 3), 0);
    IS(client_commit(c, 6, 3), KAFKA_UNKNOWN_TOPIC_OR_PARTITION);
    fail_over();
    IS(client_fetch(c, 0, false), 3);
    group_site->w->paused = true;
    IS(client_commit(c, 0, 9), WAITING);
    groups_finish();
}

TEST(a_fetch_that_times_out_is_told_to_find_the_coordinator_again)
{
    start();
    group_site->w->paused = true;
    IS(client_commit(c, 0, 9), WAITING);
    IS(client_fetch(client_new(""), 0, true), FETCH_ERROR(KAFKA_NOT_COORDINATOR));
    group_site->w->paused = false;
    groups_finish();
}

TEST_LOOP(pending_offsets_show_only_with_their_commit, 4)
{
    start();
    p.version = 1 + _i / 2;
    IS(client_commit(c, 0, 1), 0);
    if (p.version == 1) {
        IS(pend(0, 2), KAFKA_TRANSACTION_ABORTABLE);
        repl__add_offsets_response added;
        guest_call(
            p.g, &repl__add_offsets_api, 4,
            &(repl__add_offsets_request){repl__span_of(p.name), p.id, p.epoch, repl__span_of("g")},
            &added);
        IS(added.error, 0);
    }
    IS(pend(0, 2), 0);
    fail_over();
    IS(client_fetch(c, 0, false), 1);
    IS(client_fetch(c, 0, true), UNSTABLE);
    end(_i % 2);
    IS(client_fetch(c, 0, true), 1 + _i % 2);
    groups_finish();
}

TEST(a_plain_commit_after_a_transactional_one_stands_live_and_after_any_load)
{
    start();
    IS(pend(0, 5), 0);
    IS(client_commit(c, 0, 6), 0);
    end(true);
    IS(client_fetch(c, 0, true), 6);
    fail_over();
    IS(client_fetch(c, 0, true), 6);
    compact();
    ck_assert_str_eq(groups_records_from(0), "1 -2");
    fail_over();
    IS(client_fetch(c, 0, true), 6);
    groups_finish();
}

TEST(expiry_leaves_pending_offsets_and_their_group)
{
    start();
    groups_set("offsets.retention.minutes", "1");
    groups_set("offsets.retention.check.interval.ms", "1000");
    IS(client_commit(c, 0, 1), 0);
    groups_wait(30000);
    IS(pend(0, 2), 0);
    IS(pend(1, 2), 0);
    groups_wait(40000);
    IS(client_fetch(c, 0, false), 1);
    end(true);
    IS(client_fetch(c, 1, true), 2);
    groups_finish();
}

TEST(the_next_transactions_offsets_are_no_part_of_the_last)
{
    start();
    IS(pend(0, 1), 0);
    IS(txn_end(&p, true), 0);
    IS(pend(0, 2), 0);
    end(false);
    IS(client_fetch(c, 0, true), 1);
    groups_finish();
}

TEST(a_partition_with_oversized_metadata_is_not_left_pending)
{
    start();
    static char text[2 * 4097];
    for (size_t i = 0; i < sizeof text; i += 2)
        text[i] = (char)0xc3, text[i + 1] = (char)0xa9;
    repl__offset_commit_partition partitions[] = {{0, 1, -1, {text, sizeof text - 2}},
                                                  {1, 1, -1, {text, sizeof text}}};
    IS(commit_in_transaction(partitions, 2), KAFKA_OFFSET_METADATA_TOO_LARGE);
    IS(client_fetch(c, 0, true), UNSTABLE);
    IS(client_fetch(c, 1, true), -1);
    groups_finish();
}

TEST(a_marker_applies_while_the_group_rebalances)
{
    start();
    clients_settle(c, NULL);
    IS(pend(0, 4), 0);
    IS(client_join(client_new("")), WAITING);
    end(true);
    IS(client_fetch(c, 0, true), 4);
    groups_finish();
}

static void keep_beating(client *member, int64_t ms)
{
    for (; ms > 0; ms -= SESSION_MS / 2) {
        ck_assert(client_heartbeat(member) != KAFKA_UNKNOWN_MEMBER_ID);
        groups_wait(SESSION_MS / 2);
    }
}

TEST(offsets_expire_only_once_no_member_uses_them_and_the_group_goes_with_the_last)
{
    start();
    groups_change_topic(REPL_ADMIN_CREATE, "u", 1);
    client *other = client_new("");
    other->topic = "u";
    IS(client_commit(other, 0, 1), 0);
    IS(client_commit(c, 0, 1), 0);
    clients_settle(c, NULL);
    keep_beating(c, 12 * MINUTE_MS);
    IS(client_fetch(other, 0, false), -1);
    IS(client_leave(c), 0);
    groups_wait(9 * MINUTE_MS);
    fail_over();
    IS(client_fetch(c, 0, false), 1);
    groups_wait(2 * MINUTE_MS);
    IS(client_fetch(c, 0, false), -1);
    ck_assert_str_eq(group_state("g"), "none");
    groups_finish();
}

TEST(a_commit_to_an_empty_group_is_kept_for_the_whole_retention)
{
    start();
    clients_settle(c, NULL);
    IS(client_commit(c, 0, 1), 0);
    IS(client_leave(c), 0);
    groups_wait(9 * MINUTE_MS);
    client *alone = client_new("");
    IS(client_commit(alone, 0, 2), 0);
    groups_wait(9 * MINUTE_MS);
    IS(client_fetch(alone, 0, false), 2);
    groups_finish();
}

TEST(nothing_expires_while_a_classic_group_rebalances)
{
    start();
    groups_change_topic(REPL_ADMIN_CREATE, "u", 1);
    groups_set("offsets.retention.minutes", "1");
    IS(client_commit(c, 0, 1), 0);
    groups_wait(MINUTE_MS - 5000);
    client *member = client_new("");
    member->topic = "u";
    IS(client_join(member), 0);
    keep_beating(member, 10000);
    IS(client_fetch(c, 0, false), 1);
    IS(client_sync(member, NULL, NULL, 0), 0);
    keep_beating(member, MINUTE_MS);
    IS(client_fetch(c, 0, false), -1);
    groups_finish();
}

TEST(a_stored_time_of_expiry_holds_and_minus_one_is_none)
{
    start();
    int64_t now_ms = group_site->w->wall_ms;
    repl__group_key key = {.group = repl__span_of("g"), .topic = repl__span_of("t")};
    groups_plant(
        REPL__GROUP_RECORD_OLD_OFFSET, key, 1,
        &(repl__offset_value){.offset = 4, .commit_timestamp = now_ms, .expire_timestamp = -1});
    key.partition = 1;
    groups_plant(REPL__GROUP_RECORD_OFFSET, key, 1,
                 &(repl__offset_value){
                     .offset = 4, .commit_timestamp = now_ms, .expire_timestamp = now_ms + 1});
    fail_over();
    groups_wait(2 * MINUTE_MS);
    ck_assert(client_fetch(c, 0, false) == 4 && client_fetch(c, 1, false) == -1);
    groups_finish();
}

static repl_admin *start_deleting(void)
{
    repl_admin *admin = NULL;
    repl_admin_request request = {
        .size = sizeof request, .action = REPL_ADMIN_DELETE, .topic = "t"};
    OK(repl_admin_start(group_site->node, &request, &admin, ERR));
    return admin;
}

TEST(the_deletion_of_a_topic_is_answered_once_its_offsets_are_gone_for_good)
{
    start();
    IS(client_commit(c, 0, 1), 0);
    repl_admin *deletion = start_deleting();
    group_site->w->paused = true;
    while (repl_admin_status(deletion, NULL) == REPL_EAGAIN) {
        repl_job *job = repl_engine_take_job(group_site->w->engine);
        if (job) {
            repl_job_run(job);
            OK(repl_engine_finish_job(group_site->w->engine, job, ERR));
        }
        ck_assert(net_step(group_site->rig->n) || job);
    }
    OK(repl_admin_status(deletion, ERR));
    repl_admin_free(deletion);
    fail_over();
    IS(site_stats(group_site).group_offsets, 0);
    groups_finish();
}

/* After a start, the load waits for a follower that is gone. */
TEST(a_topic_that_is_deleted_while_the_coordinator_loads_loses_its_offsets)
{
    start();
    site *follower = site_new(group_site->rig, 7);
    OK(site_start(follower, REPL_NODE_FOLLOW, group_site));
    rig_converge(group_site->rig);
    site_kill(follower);
    repl__offset_value unshared = {.offset = 4, .topic_id = groups_topic_id("t")};
    groups_plant(REPL__GROUP_RECORD_OFFSET,
                 (repl__group_key){repl__span_of("g"), repl__span_of("t"), .partition = 0}, 4,
                 &unshared);
    fail_over();
    IS(client_fetch(c, 0, false), FETCH_ERROR(KAFKA_COORDINATOR_LOAD_IN_PROGRESS));
    repl_admin *deletion = start_deleting();
    rig_converge(group_site->rig);
    OK(repl_admin_status(deletion, ERR));
    repl_admin_free(deletion);
    IS(site_stats(group_site).group_offsets, 0);
    groups_finish();
}

TEST(a_topic_that_is_made_again_has_no_offsets)
{
    start();
    repl__offset_value late = {
        .offset = 4, .commit_timestamp = group_site->w->wall_ms, .topic_id = groups_topic_id("t")};
    IS(client_commit(c, 0, 1), 0);
    IS(pend(1, 1), 0);
    groups_change_topic(REPL_ADMIN_DELETE, "t", 0);
    IS(site_stats(group_site).group_offsets, 0);
    groups_change_topic(REPL_ADMIN_CREATE, "t", 3);
    end(true);
    /* As if the node had stopped before it wrote the tombstone. */
    groups_plant(REPL__GROUP_RECORD_OFFSET,
                 (repl__group_key){repl__span_of("g"), repl__span_of("t"), .partition = 2}, 4,
                 &late);
    fail_over();
    for (int32_t partition = 0; partition < 3; partition++)
        IS(client_fetch(c, partition, true), -1);
    groups_finish();
}

TEST_LOOP(share_and_streams_groups_keep_their_names_and_offsets, 2)
{
    start();
    repl__group_record_type type =
        _i ? REPL__GROUP_RECORD_STREAMS_GROUP : REPL__GROUP_RECORD_SHARE_GROUP;
    repl__group_key key = {.group = repl__span_of("g")};
    IS(client_commit(c, 0, 1), 0);
    groups_plant(type, key, 0, "unread");
    fail_over();
    groups_wait(12 * MINUTE_MS);
    ck_assert_str_eq(group_state("g"), _i ? "streams Unknown" : "share Unknown");
    IS(client_fetch(c, 0, false), 1);
    IS(client_commit(c, 0, 2), KAFKA_GROUP_ID_NOT_FOUND);
    IS(client_join(c), KAFKA_INCONSISTENT_GROUP_PROTOCOL);
    IS(client_beat(client_new("a")), KAFKA_GROUP_ID_NOT_FOUND);
    IS(group_delete("g"), KAFKA_UNSUPPORTED_VERSION);
    groups_plant(type, key, 0, NULL);
    fail_over();
    IS(client_join(c), 0);
    groups_finish();
}

TEST_LOOP(a_commit_past_a_limit_is_refused_and_known_partitions_go_on, 3)
{
    static const char *const limits[] = {"repl.group.max.offsets", "repl.groups.max.offsets",
                                         "repl.groups.max.bytes"};
    start();
    IS(client_commit(c, 0, 1), 0);
    groups_set(limits[_i], "1");
    IS(client_commit(c, 1, 1), KAFKA_INVALID_COMMIT_OFFSET_SIZE);
    site_expect_message(group_site, limits[_i]);
    IS(client_commit(c, 0, 2), 0);
    groups_finish();
}

TEST_LOOP(many_offsets_go_in_batches_that_fit, 2)
{
    start();
    repl__offset_value value = {.commit_timestamp = group_site->w->wall_ms};
    for (int32_t partition = 0; partition < 3000; partition++)
        groups_plant(
            REPL__GROUP_RECORD_OFFSET,
            (repl__group_key){repl__span_of("g"), repl__span_of("t"), .partition = partition}, 4,
            &value);
    IS(guest_alter(group_admin, REPL_META_RESOURCE_TOPIC, OFFSETS_TOPIC, "max.message.bytes",
                   "2000"),
       0);
    fail_over();
    IS(site_stats(group_site).group_offsets, 3000);
    if (_i)
        IS(group_delete("g"), 0);
    else
        groups_wait(12 * MINUTE_MS);
    fail_over();
    IS(site_stats(group_site).groups, 0);
    groups_finish();
}

TEST(stats_give_members_and_lag)
{
    start();
    IS(guest_produce(group_admin, "t", 10), 0);
    clients_settle(c, NULL);
    IS(client_commit(c, 0, 4), 0);
    repl_node_stats stats = site_stats(group_site);
    ck_assert(stats.groups == 1 && stats.group_members == 1 && stats.group_offsets == 1);
    IS(stats.max_group_lag, 6);
    groups_finish();
}

/* The model has, for each partition, the offset that shows and the one that a commit would show. */
TEST_LOOP(after_any_history_a_load_gives_the_live_offsets_with_or_without_compaction, 4)
{
    start();
    world *dice = group_site->rig->clients;
    dice->random_state += (uint64_t)_i;
    int64_t shown[3] = {-1, -1, -1};
    int64_t if_committed[3] = {-1, -1, -1};
    bool is_open = false;
    for (int64_t step = 1; step <= 60; step++) {
        int32_t partition = (int32_t)world_random(dice, 3);
        uint64_t action = world_random(dice, 12);
        if (action < 3) {
            IS(client_commit(c, partition, shown[partition] = if_committed[partition] = step), 0);
        } else if (action < 7) {
            IS(pend(partition, if_committed[partition] = step), 0);
            is_open = true;
        } else if (action < 9 && is_open) {
            end(action == 7);
            memcpy(action == 7 ? shown : if_committed, action == 7 ? if_committed : shown,
                   sizeof shown);
            is_open = false;
        } else if (action == 9 && !group_delete("g")) {
            for (size_t i = 0; i < 3; i++)
                shown[i] = if_committed[i] = -1;
        } else if (action > 9) {
            if (!is_open)
                compact();
            fail_over();
        }
        for (int32_t i = 0; i < 3; i++)
            IS(client_fetch(c, i, false), shown[i]);
    }
    groups_finish();
}
