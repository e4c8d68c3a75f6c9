#include <errno.h>

#include "leader.h"

#define PROPOSES(isr) ck_assert_str_eq(site_proposal(leader, 0), isr)
#define HAS_ISR(isr) ck_assert_str_eq(site_isr(leader, 0), isr)

static void advance(int64_t ms)
{
    world_advance(leader->w, ms);
}

/* Node 2 keeps up, and node 3 stays where it is. */
static void let_three_fall_behind(void)
{
    fetch_from(two, offsets->end);
    advance(LAG_MS + 1);
}

TEST_LOOP(the_watermark_and_acks_wait_for_the_whole_isr, 2)
{
    leader_start(_i, "123");
    pending first;
    pending second;
    site_produce(leader, 0, (batch_spec){.records = 2}, ACKS_ALL, &first);
    site_produce(leader, 0, ONE_RECORD, ACKS_ALL, &second);
    ck_assert_str_eq(fetch_from(two, 0), "t-0[0,3)");
    fetch_from(two, 3);
    ck_assert_int_eq(offsets->watermark, 0);
    fetch_from(three, 2);
    ck_assert_int_eq(asker_result(three, "t", 0)->high_watermark, 2);
    ck_assert(first.done && !second.done);
    ck_assert_int_eq(first.op.kafka_code, KAFKA_NONE);
    fetch_from(three, 3);
    ck_assert(second.done);
    ck_assert_int_eq(second.op.offset, 2);
    fetch_from(three, 0);
    ck_assert_int_eq(offsets->watermark, 3);
    leader_stop();
}

TEST(a_confirmed_shrink_releases_producers_with_no_further_traffic)
{
    leader_start(0, "123");
    pending write;
    site_produce(leader, 0, ONE_RECORD, ACKS_ALL, &write);
    fetch_from(two, 1);
    advance(LAG_MS);
    PROPOSES("none");
    advance(1);
    PROPOSES("12");
    ck_assert(!write.done);
    site_judge(leader, 0, KAFKA_NONE);
    HAS_ISR("12");
    ck_assert(write.done && !write.op.kafka_code);
    ck_assert_int_eq(leader->proposals, 1);
    ck_assert_uint_eq(site_counters(leader).isr_shrinks, 1);
    ck_assert_uint_eq(site_counters(leader).under_replicated, 1);
    leader_stop();
}

TEST(a_follower_that_the_controller_removed_is_not_waited_for_and_can_return)
{
    leader_start(0, "12");
    fetch_from(two, 0);
    site_lead(leader, 0, 1, "123", "1");
    pending write;
    site_produce(leader, 0, ONE_RECORD, ACKS_ALL, &write);
    ck_assert(write.done && !write.op.kafka_code);
    fetch_from(two, 1);
    PROPOSES("12");
    leader_stop();
}

TEST(an_idle_partition_keeps_a_silent_follower_until_the_next_append)
{
    leader_start(0, "12");
    fetch_from(two, 0);
    advance(10 * LAG_MS);
    PROPOSES("none");
    site_append(leader, 0, 1);
    PROPOSES("1");
    leader_stop();
}

TEST(a_quiet_follower_stays_in_the_isr_though_no_round_reads_it)
{
    leader_start(0, "12");
    fetch_from(two, 0);
    repl_fetch_cache_stats before = {.size = sizeof before};
    OK(repl_fetch_cache_get_stats(repl__replicas_cache(leader->set), &before, ERR));
    for (int round = 0; round < 100; round++) {
        advance(1000);
        FETCHES(two, "");
    }
    repl_fetch_cache_stats after = {.size = sizeof after};
    OK(repl_fetch_cache_get_stats(repl__replicas_cache(leader->set), &after, ERR));
    ck_assert_uint_eq(after.partitions_visited, before.partitions_visited);
    site_append(leader, 0, 1);
    advance(LAG_MS);
    PROPOSES("none");
    advance(1);
    PROPOSES("1");
    leader_stop();
}

TEST(a_follower_that_is_always_one_fetch_behind_stays_in_sync)
{
    leader_start(0, "12");
    for (int round = 0; round < 100; round++) {
        site_append(leader, 0, 1);
        fetch_from(two, round);
        advance(1000);
    }
    ck_assert_int_eq(leader->proposals, 0);
    ck_assert_int_eq(site_counters(leader).max_lag, 1);
    leader_stop();
}

TEST(a_follower_joins_at_the_epoch_start_and_not_at_the_watermark_alone)
{
    leader_start(0, "12");
    site_append(leader, 0, 5);
    fetch_from(two, 2);
    site_lead(leader, 0, 2, "123", "12");
    ck_assert_int_eq(offsets->watermark, 2);
    fetch_from(three, 4);
    PROPOSES("none");
    fetch_from(three, 5);
    PROPOSES("123");
    leader_stop();
}

TEST(a_leader_that_missed_an_epoch_no_longer_trusts_what_followers_had)
{
    leader_start(0, "123");
    pending write;
    site_produce(leader, 0, ONE_RECORD, ACKS_ALL, &write);
    fetch_from(two, 1);
    /* Node 3 led in epoch 2, and node 2 cut the record. */
    site_lead(leader, 0, 3, "123", "12");
    ck_assert(!write.done);
    ck_assert_int_eq(offsets->watermark, 0);
    fetch_from(two, 0);
    fetch_from(two, 1);
    ck_assert(write.done && !write.op.kafka_code);
    leader_stop();
}

TEST(a_proposed_newcomer_holds_the_watermark_until_it_is_refused)
{
    leader_start(0, "1");
    fetch_from(two, 0);
    PROPOSES("12");
    site_append(leader, 0, 1);
    advance(2 * LAG_MS);
    ck_assert_int_eq(offsets->watermark, 0);
    site_judge(leader, 0, KAFKA_INELIGIBLE_REPLICA);
    PROPOSES("none");
    ck_assert_int_eq(offsets->watermark, 1);
    leader_stop();
}

TEST(an_unknown_outcome_is_sent_again_and_never_rolled_back)
{
    leader_start(0, "1");
    fetch_from(two, 0);
    site_judge(leader, 0, KAFKA_REQUEST_TIMED_OUT);
    ck_assert_int_eq(leader->proposals, 1);
    advance(1000);
    ck_assert_int_eq(leader->proposals, 2);
    site_judge(leader, 0, KAFKA_INVALID_UPDATE_VERSION);
    fetch_from(three, 0);
    advance(LAG_MS);
    PROPOSES("12");
    ck_assert_int_eq(leader->proposals, 2);
    site_lead(leader, 0, 1, "123", "12");
    PROPOSES("none");
    HAS_ISR("12");
    leader_stop();
}

TEST(stale_assignments_and_verdicts_change_nothing)
{
    leader_start(0, "1");
    site_lead(leader, 0, 1, "123", "13");
    fetch_from(two, 0);
    repl__assignment old = {.role = REPL__ROLE_FOLLOWER, .leader_id = 2, .partition_epoch = 0};
    OK(site_assign(leader, 0, old, "123", "2"));
    repl__assignment same = {.role = REPL__ROLE_LEADER, .leader_epoch = 1, .partition_epoch = 1};
    OK(site_assign(leader, 0, same, "123", "13"));
    int32_t alone = 1;
    repl__isr_verdict late = {KAFKA_NONE, 1, 1, &alone, 1};
    site_enter(leader);
    repl__replica_verdict(leader->replicas[0], 0, &late);
    site_leave(leader);
    HAS_ISR("13");
    PROPOSES("123");
    repl__assignment lower = {.role = REPL__ROLE_LEADER, .partition_epoch = 9};
    FAILS(site_assign(leader, 0, lower, "1", "1"), REPL_EINVAL, "has reached epoch 1");
    leader_stop();
}

TEST(a_caught_up_outsider_holds_the_watermark_only_while_eligible)
{
    leader_start(0, "12");
    site_describe_peer(leader, (repl__peer_info){.id = 3, .broker_epoch = -1, .fenced = true});
    fetch_from(three, 0);
    site_describe_peer(leader, (repl__peer_info){.id = 3, .broker_epoch = -1});
    site_append(leader, 0, 1);
    fetch_from(two, 1);
    PROPOSES("none");
    ck_assert_int_eq(offsets->watermark, 0);
    site_describe_peer(leader,
                       (repl__peer_info){.id = 3, .broker_epoch = -1, .shutting_down = true});
    ck_assert_int_eq(offsets->watermark, 1);
    fetch_from(three, 1);
    PROPOSES("none");
    site_describe_peer(leader, (repl__peer_info){.id = 3, .broker_epoch = -1});
    FETCHES(three, "");
    PROPOSES("123");
    leader_stop();
}

TEST(a_fetch_from_an_earlier_incarnation_is_refused)
{
    leader_start(0, "1");
    site_describe_peer(leader, (repl__peer_info){.id = 2, .broker_epoch = 8});
    two->request.replica.epoch = 7;
    ck_assert_str_eq(fetch_from(two, 0), "t-0!6");
    PROPOSES("none");
    two->request.replica.epoch = 8;
    FETCHES(two, "t-0");
    repl__isr_proposal proposal;
    ck_assert(repl__replica_proposal(leader->replicas[0], &proposal));
    ck_assert_int_eq(proposal.members[1].broker_epoch, 8);
    leader_stop();
}

TEST(below_min_isr_writes_are_refused_and_the_watermark_stands)
{
    leader_start(0, "123");
    site_set(leader, "min.insync.replicas", "5"); /* Capped at the three replicas. */
    pending caught;
    pending refused;
    site_produce(leader, 0, ONE_RECORD, ACKS_ALL, &caught);
    let_three_fall_behind();
    site_judge(leader, 0, KAFKA_NONE);
    ck_assert_int_eq(site_produce(leader, 0, ONE_RECORD, ACKS_ALL, &refused),
                     KAFKA_NOT_ENOUGH_REPLICAS);
    fetch_from(two, 1);
    site_append(leader, 0, 1);
    fetch_from(two, 2);
    ck_assert_int_eq(offsets->end, 2);
    ck_assert_int_eq(offsets->watermark, 0);
    ck_assert_uint_eq(site_counters(leader).under_min_isr, 1);
    fetch_from(three, 2);
    ck_assert(!caught.done);
    site_judge(leader, 0, KAFKA_NONE);
    ck_assert(caught.done && !caught.op.kafka_code);
    leader_stop();
}

TEST(a_retry_waits_for_its_first_try_and_not_for_later_writes)
{
    leader_start(0, "12");
    batch_spec once = {.records = 1, .producer_id = 7};
    pending first;
    pending later;
    pending retry;
    site_produce(leader, 0, once, ACKS_ALL, &first);
    site_produce(leader, 0, ONE_RECORD, ACKS_ALL, &later);
    site_produce(leader, 0, once, ACKS_ALL, &retry);
    ck_assert(!retry.done);
    fetch_from(two, 1);
    ck_assert(first.done && retry.done && !later.done);
    ck_assert_int_eq(retry.op.offset, 0);
    site_copy(leader, 0, REPL__ROLE_FOLLOWER, -1, 2);
    ck_assert(later.done);
    ck_assert_int_eq(later.op.kafka_code, KAFKA_NOT_LEADER_OR_FOLLOWER);
    ck_assert_int_eq(site_produce(leader, 0, ONE_RECORD, 1, &later), KAFKA_NOT_LEADER_OR_FOLLOWER);
    leader_stop();
}

static void go_standalone(void)
{
    repl__assignment alone = {.role = REPL__ROLE_LEADER, .leader_epoch = 2, .partition_epoch = -1};
    repl__replicas_stand_alone(leader->set);
    repl__replicas_commit_durably(leader->set);
    OK(site_assign(leader, 0, alone, "", ""));
}

TEST_LOOP(a_standalone_leader_acknowledges_only_what_it_has_synced, 2)
{
    leader_start(_i, "1");
    go_standalone();
    site_append(leader, 0, 1);
    ck_assert(offsets->durable == 1 && offsets->watermark == 1);
    pending write;
    ck_assert_int_eq(site_produce(leader, 0, ONE_RECORD, ACKS_ALL, &write), KAFKA_NONE);
    ck_assert_int_eq(offsets->durable, 2);
    memfs_fail_only(leader->w->disk, "sync_file", ".log", 1, EIO, true);
    ck_assert_int_eq(site_produce(leader, 0, ONE_RECORD, ACKS_ALL, &write),
                     KAFKA_KAFKA_STORAGE_ERROR);
    ck_assert_str_eq(fetch_from(consumer, 0), "t-0!56");
    leader_stop();
}

TEST(a_standalone_leader_holds_to_min_isr_before_it_has_followers)
{
    leader_start(0, "1");
    site_set(leader, "min.insync.replicas", "2");
    go_standalone();
    pending write;
    ck_assert_int_eq(site_produce(leader, 0, ONE_RECORD, ACKS_ALL, &write),
                     KAFKA_NOT_ENOUGH_REPLICAS);
    leader_stop();
}

TEST(a_burst_of_isr_changes_is_summarized)
{
    leader_start(0, "1");
    for (int i = 0; i < 25; i++) {
        site_lead(leader, 0, 1, "12", "1");
        fetch_from(two, 0);
        site_judge(leader, 0, KAFKA_NONE);
    }
    ck_assert_ptr_nonnull(strstr(leader->w->messages, "t-0: replica 2 has joined the ISR"));
    advance(5000);
    /* It joined 25 times, and 24 assignments put it out again. */
    ck_assert_ptr_nonnull(strstr(leader->w->messages, "29 more notes"));
    leader_stop();
}
