/* Changes of partitions: eligible leader replicas, elections, and AlterPartition. */
#include "protocol/elect_leaders.h"
#include "support/rig.h"

static rig *cluster_with_topic(bool has_elr, const char *settings)
{
    rig *r = rig_cluster(RIG_NEWEST, has_elr, 3);
    EQ(rig_create(r, "t", "1,2,3", settings), 0);
    return r;
}

TEST(the_new_leader_is_the_first_candidate_in_replica_order)
{
    rig *r = cluster_with_topic(true, "");
    EQ(rig_set_isr(r, "t", 0, "3,2,1"), 0);
    rig_fence(r, 1);
    STATE(r, "t", 0, "1,2,3 isr 3,2 leader 2");
    rig_free(r);
}

TEST(replicas_that_leave_a_small_isr_stay_eligible_until_it_is_large_enough)
{
    rig *r = cluster_with_topic(true, "min.insync.replicas=2");
    EQ(rig_set_isr(r, "t", 0, "1,2"), 0);
    STATE(r, "t", 0, "1,2,3 isr 1,2 leader 1");
    EQ(rig_set_isr(r, "t", 0, "1"), 0);
    STATE(r, "t", 0, "1,2,3 isr 1 leader 1 elr 2");
    EQ(rig_set_isr(r, "t", 0, "1,3"), 0);
    STATE(r, "t", 0, "1,2,3 isr 1,3 leader 1");
    rig_free(r);
}

TEST(a_last_replica_that_lost_power_is_not_elected_while_an_eligible_one_exists)
{
    rig *r = cluster_with_topic(true, "min.insync.replicas=2");
    rig_fence(r, 3);
    rig_fence(r, 2);
    rig_fence(r, 1);
    STATE(r, "t", 0, "1,2,3 leader -1 elr 2,1 last 1");
    rig_start(r, 1, false);
    rig_start(r, 3, true);
    STATE(r, "t", 0, "1,2,3 leader -1 elr 2 last 1");
    rig_start(r, 2, true);
    STATE(r, "t", 0, "1,2,3 isr 2 leader 2");
    rig_free(r);
}

TEST(a_request_too_old_to_tell_of_a_clean_stop_counts_as_unclean)
{
    rig *r = cluster_with_topic(true, "min.insync.replicas=3");
    rig_fence(r, 3);
    r->version = 2;
    rig_start(r, 3, true);
    STATE(r, "t", 0, "1,2,3 isr 1,2 leader 1");
    rig_free(r);
}

TEST(the_last_known_leader_is_elected_uncleanly_but_not_while_fenced)
{
    rig *r = cluster_with_topic(true, "");
    EQ(rig_set_isr(r, "t", 0, "1"), 0);
    r->w->now_ms += 9000;
    repl__registration_request request = rig_registration(r, 1, false);
    EQ(rig_register(r, &request), 0);
    rig_start(r, 2, true);
    STATE(r, "t", 0, "1,2,3 leader -1 last 1");
    rig_unfence(r, 1);
    STATE(r, "t", 0, "1,2,3 isr 1 leader 1 recovering");
    rig_free(r);
}

TEST(without_elr_the_last_member_stays_and_removing_it_again_writes_nothing)
{
    rig *r = cluster_with_topic(false, "");
    EQ(rig_set_isr(r, "t", 0, "1"), 0);
    rig_fence(r, 1);
    STATE(r, "t", 0, "1,2,3 isr 1 leader -1");
    r->w->now_ms += 9000;
    repl__registration_request request = rig_registration(r, 1, false);
    EQ(rig_register(r, &request), 0);
    WROTE(r, "REGISTER_BROKER");
    rig_unfence(r, 1);
    STATE(r, "t", 0, "1,2,3 isr 1 leader 1");
    rig_free(r);
}

TEST_LOOP(a_smaller_isr_raises_the_leader_epoch_only_below_level_12, 2)
{
    rig *r = rig_cluster(11 + _i, false, 2);
    EQ(rig_create(r, "t", "1,2", ""), 0);
    EQ(rig_set_isr(r, "t", 0, "1"), 0);
    EQ(rig_set_isr(r, "t", 0, "1,2"), 0);
    EQ(rig_partition(r, "t", 0).leader_epoch, 1 - _i);
    EQ(rig_partition(r, "t", 0).partition_epoch, 2);
    rig_free(r);
}

TEST(a_topic_that_allows_it_gets_an_unclean_leader_at_once)
{
    rig *r = cluster_with_topic(true, "unclean.leader.election.enable=TRUE min.insync.replicas=2");
    rig_fence(r, 2);
    rig_fence(r, 3);
    rig_unfence(r, 2);
    rig_fence(r, 1);
    STATE(r, "t", 0, "1,2,3 isr 2 leader 2 recovering");
    rig_free(r);
}

TEST(allowing_unclean_election_later_gives_a_leader_at_the_next_tick)
{
    rig *r = cluster_with_topic(true, "");
    EQ(rig_set_isr(r, "t", 0, "1"), 0);
    rig_wait(r, 900000, "2,3");
    STATE(r, "t", 0, "1,2,3 leader -1 elr 1 last 1");
    EQ(rig_alter(r, REPL_META_RESOURCE_BROKER, "", REPL__CONFIG_SET,
                 "unclean.leader.election.enable", "true"),
       0);
    rig_wait(r, 0, "2,3");
    STATE(r, "t", 0, "1,2,3 isr 2 leader 2 recovering");
    rig_free(r);
}

TEST(elect_leaders_answers_each_partition_by_its_state)
{
    rig *r = cluster_with_topic(true, "");
    EQ(rig_elect(r, REPL__ELECTION_PREFERRED, "t", 0), KAFKA_ELECTION_NOT_NEEDED);
    EQ(rig_elect(r, REPL__ELECTION_UNCLEAN, "t", 0), KAFKA_ELECTION_NOT_NEEDED);
    EQ(rig_elect(r, REPL__ELECTION_PREFERRED, "t", -1), KAFKA_UNKNOWN_TOPIC_OR_PARTITION);
    EQ(rig_elect(r, REPL__ELECTION_PREFERRED, "u", 0), KAFKA_UNKNOWN_TOPIC_OR_PARTITION);
    EQ(rig_elect(r, 2, "t", 0), KAFKA_INVALID_REQUEST);
    rig_fence(r, 1);
    rig_unfence(r, 1);
    EQ(rig_elect(r, REPL__ELECTION_PREFERRED, "t", 0), KAFKA_PREFERRED_LEADER_NOT_AVAILABLE);
    EQ(rig_set_isr(r, "t", 0, "2,1"), 0);
    EQ(rig_elect(r, REPL__ELECTION_PREFERRED, "t", 0), 0);
    STATE(r, "t", 0, "1,2,3 isr 2,1 leader 1");
    rig_wait(r, 9000, "");
    EQ(rig_elect(r, REPL__ELECTION_UNCLEAN, "t", 0), KAFKA_ELIGIBLE_LEADERS_NOT_AVAILABLE);
    rig_unfence(r, 3);
    EQ(rig_elect(r, REPL__ELECTION_UNCLEAN, "t", 0), 0);
    STATE(r, "t", 0, "1,2,3 isr 3 leader 3 recovering");
    rig_free(r);
}

TEST(an_election_of_all_leaves_out_the_partitions_that_need_none)
{
    rig *r = rig_cluster(RIG_NEWEST, true, 2);
    EQ(rig_create(r, "t", "2,1 1,2 1,2", ""), 0);
    rig_fence(r, 1);
    rig_unfence(r, 1);
    EQ(rig_set_isr(r, "t", 2, "2,1"), 0);
    repl__elect_leaders_response reply;
    rig_run(r, &repl__elect_leaders_operation, &(repl__elect_leaders_request){0}, &reply);
    const repl__elected_topic *topic = reply.topics.items;
    ck_assert(reply.topics.count == 1 && repl__span_is(topic->name, "t"));
    EQ(topic->partitions.count, 2);
    EQ(topic->partitions.items[0].error, KAFKA_PREFERRED_LEADER_NOT_AVAILABLE);
    EQ(topic->partitions.items[1].index, 2);
    EQ(topic->partitions.items[1].error, 0);
    rig_free(r);
}

TEST_LOOP(leadership_goes_back_to_first_replicas_a_thousand_at_a_time, 2)
{
    rig *r = rig_cluster(RIG_NEWEST, true, 2);
    OK(repl_engine_set(r->w->engine, "auto.leader.rebalance.enable", _i ? "true" : "false", ERR));
    rig_fail_over(r);
    EQ(rig_place(r, "t", 2400, 2), 0);
    rig_fence(r, 1);
    rig_unfence(r, 1);
    repl__alter_request_topic topic = {.id = rig_topic_id(r, "t")};
    ck_assert(REPL__ARRAY_ALLOC(&r->inputs, topic.partitions, 2400));
    for (int i = 0; i < 2400; i++)
        topic.partitions.items[i] = rig_proposal(r, "t", i, rig_ids(r, "1,2"));
    repl__alter_response reply;
    rig_run(r, &repl__alter_partition_operation,
            &(repl__alter_request){2, r->brokers[2].epoch, {&topic, 1}}, &reply);
    rig_wait(r, 299999, "1,2");
    WROTE(r, "");
    rig_wait(r, 1, "1,2");
    WROTE(r, _i ? "PARTITION_CHANGE*1200" : "");
    EQ(r->batch_count, 2 * _i);
    rig_free(r);
}

TEST(alter_partition_checks_come_in_kafkas_order)
{
    rig *r = cluster_with_topic(true, "");
    rig_start(r, 1, true);
    rig_start(r, 4, true);
    repl__alter_request_partition good = rig_proposal(r, "t", 0, rig_ids(r, "2,1"));
    repl__alter_request_partition bad = rig_proposal(r, "t", 0, rig_ids(r, "2,4"));
    bad.index = 1;
    bad.leader_epoch--;
    bad.partition_epoch++;
    EQ(rig_propose(r, 5, "u", bad).error, KAFKA_STALE_BROKER_EPOCH);
    EQ(rig_propose(r, 3, "u", bad).error, KAFKA_UNKNOWN_TOPIC_ID);
    EQ(rig_propose(r, 3, "t", bad).error, KAFKA_UNKNOWN_TOPIC_OR_PARTITION);
    bad.index = 0;
    EQ(rig_propose(r, 3, "t", bad).error, KAFKA_NOT_CONTROLLER);
    bad.partition_epoch -= 2;
    EQ(rig_propose(r, 3, "t", bad).error, KAFKA_FENCED_LEADER_EPOCH);
    bad.leader_epoch += 2;
    EQ(rig_propose(r, 3, "t", bad).error, KAFKA_NOT_CONTROLLER);
    bad.leader_epoch--;
    EQ(rig_propose(r, 3, "t", bad).error, KAFKA_INVALID_REQUEST);
    EQ(rig_propose(r, 2, "t", bad).error, KAFKA_INVALID_UPDATE_VERSION);
    EQ(rig_set_isr(r, "t", 0, "2,4"), KAFKA_INVALID_REQUEST);
    EQ(rig_set_isr(r, "t", 0, "3"), KAFKA_INVALID_REQUEST);
    EQ(rig_set_isr(r, "t", 0, "2,2"), KAFKA_INVALID_REQUEST);
    EQ(rig_set_isr(r, "t", 0, ""), KAFKA_INVALID_REQUEST);
    repl__alter_response_partition result = rig_propose(r, 2, "t", good);
    ck_assert(!result.error && result.leader_id == 2 && result.isr.count == 2);
    EQ(result.partition_epoch, good.partition_epoch + 1);
    result = rig_propose(r, 2, "t", rig_proposal(r, "t", 0, good.isr));
    ck_assert(!result.error && result.partition_epoch == good.partition_epoch + 1);
    WROTE(r, "");
    rig_free(r);
}

TEST(a_delayed_proposal_cannot_add_a_follower_that_restarted_or_is_fenced_or_stopping)
{
    rig *r = cluster_with_topic(true, "");
    EQ(rig_create(r, "led", "2", ""), 0);
    EQ(rig_set_isr(r, "t", 0, "1"), 0);
    repl__alter_request_partition delayed = rig_proposal(r, "t", 0, rig_ids(r, "1,2"));
    rig_start(r, 2, false);
    EQ(rig_propose(r, 1, "t", delayed).error, KAFKA_INELIGIBLE_REPLICA);
    repl__heartbeat_request stop = rig_heartbeat(r, 2);
    stop.want_shut_down = true;
    ck_assert(!rig_beat(r, stop).is_fenced);
    EQ(rig_set_isr(r, "t", 0, "1,2"), KAFKA_INELIGIBLE_REPLICA);
    rig_fence(r, 3);
    EQ(rig_set_isr(r, "t", 0, "1,3"), KAFKA_INELIGIBLE_REPLICA);
    rig_start(r, 2, true);
    r->version = 2; /* It has no broker epochs. */
    EQ(rig_propose(r, 1, "t", delayed).error, 0);
    rig_free(r);
}

TEST(a_recovering_leader_is_alone_and_cannot_go_back_to_recovering)
{
    rig *r = cluster_with_topic(true, "unclean.leader.election.enable=true");
    EQ(rig_set_isr(r, "t", 0, "1"), 0);
    rig_fence(r, 1);
    static const struct {
        const char *isr;
        int8_t state;
        int error;
    } steps[] = {{"2,3", 1, KAFKA_INVALID_REQUEST},
                 {"2", 2, KAFKA_INVALID_REQUEST},
                 {"2", 1, 0},
                 {"2", 0, 0},
                 {"2", 1, KAFKA_INVALID_REQUEST}};
    for (size_t i = 0; i < REPL__COUNT(steps); i++) {
        repl__alter_request_partition proposal = rig_proposal(r, "t", 0, rig_ids(r, steps[i].isr));
        proposal.recovery_state = steps[i].state;
        EQ(rig_propose(r, 2, "t", proposal).error, steps[i].error);
    }
    STATE(r, "t", 0, "1,2,3 isr 2 leader 2");
    rig_free(r);
}

TEST(a_partition_named_twice_in_one_proposal_changes_once)
{
    rig *r = cluster_with_topic(true, "");
    repl__alter_request_partition proposals[] = {rig_proposal(r, "t", 0, rig_ids(r, "1,2")),
                                                 rig_proposal(r, "t", 0, rig_ids(r, "1,3"))};
    repl__alter_request_topic topic = {rig_topic_id(r, "t"), {proposals, 2}};
    repl__alter_response reply;
    rig_run(r, &repl__alter_partition_operation,
            &(repl__alter_request){1, r->brokers[1].epoch, {&topic, 1}}, &reply);
    EQ(reply.topics.items[0].partitions.items[0].error, 0);
    EQ(reply.topics.items[0].partitions.items[1].error, KAFKA_INVALID_UPDATE_VERSION);
    STATE(r, "t", 0, "1,2,3 isr 1,2 leader 1");
    rig_free(r);
}
