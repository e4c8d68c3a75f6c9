/* Moving replicas between brokers, and between directories. */
#include "protocol/reassignments.h"
#include "support/rig.h"

static int move(rig *r, const char *replicas)
{
    return rig_reassign(r, "t", 0, rig_ids(r, replicas));
}

static rig *cluster_with_topic(const char *settings)
{
    rig *r = rig_cluster(RIG_NEWEST, true, 5);
    EQ(rig_create(r, "t", "3,2,1", settings), 0);
    return r;
}

TEST(a_move_ends_when_the_target_is_in_sync_and_then_elects)
{
    rig *r = cluster_with_topic("");
    EQ(move(r, "5,2,4"), 0);
    STATE(r, "t", 0, "5,2,4,1,3 isr 3,2,1 leader 3 adding 4,5 removing 1,3");
    EQ(move(r, "5,2,4"), 0);
    WROTE(r, "");
    EQ(rig_set_isr(r, "t", 0, "3,2,4"), 0);
    EQ(rig_set_isr(r, "t", 0, "3,2,4,5"), KAFKA_NEW_LEADER_ELECTED);
    STATE(r, "t", 0, "5,2,4 isr 2,4,5 leader 5");
    repl_uuid id = rig_topic_id(r, "t");
    for (int i = 0; i < 3; i++) {
        int broker = rig_partition(r, "t", 0).replicas[i];
        repl_uuid expected = rig_directory(broker, 0);
        repl_uuid directory;
        OK(repl_meta_image_directory(r->tip.image, &id, 0, broker, &directory));
        ck_assert(repl__uuid_equal(&directory, &expected));
    }
    rig_free(r);
}

TEST(a_move_waits_for_a_kept_replica_that_is_out_of_sync)
{
    rig *r = cluster_with_topic("");
    EQ(move(r, "3,2,4"), 0);
    EQ(rig_set_isr(r, "t", 0, "3,1,4"), 0);
    STATE(r, "t", 0, "3,2,4,1 isr 3,1,4 leader 3 adding 4 removing 1");
    EQ(rig_partition(r, "t", 0).leader_epoch, 0);
    EQ(rig_set_isr(r, "t", 0, "3,1,4,2"), 0);
    STATE(r, "t", 0, "3,2,4 isr 3,4,2 leader 3");
    EQ(rig_partition(r, "t", 0).leader_epoch, 1);
    rig_free(r);
}

TEST(a_reordering_or_a_removal_applies_at_once)
{
    rig *r = cluster_with_topic("");
    EQ(move(r, "1,2,3"), 0);
    STATE(r, "t", 0, "1,2,3 isr 3,2,1 leader 3");
    EQ(rig_partition(r, "t", 0).leader_epoch, 0);
    EQ(move(r, "2"), 0);
    STATE(r, "t", 0, "2 isr 2 leader 2");
    rig_free(r);
}

TEST(a_second_move_starts_from_the_whole_list_and_removes_nothing_that_it_names)
{
    rig *r = cluster_with_topic("");
    EQ(move(r, "3,2,4"), 0);
    EQ(move(r, "3,2,4,1"), 0);
    STATE(r, "t", 0, "3,2,4,1 isr 3,2,1 leader 3 adding 4");
    EQ(move(r, "3,5"), 0);
    STATE(r, "t", 0, "3,5,1,2,4 isr 3,2,1 leader 3 adding 5 removing 1,2,4");
    rig_free(r);
}

TEST(a_bad_target_is_refused)
{
    rig *r = cluster_with_topic("");
    EQ(move(r, ""), KAFKA_INVALID_REPLICA_ASSIGNMENT);
    EQ(move(r, "1,1"), KAFKA_INVALID_REPLICA_ASSIGNMENT);
    EQ(move(r, "1,9"), KAFKA_INVALID_REPLICA_ASSIGNMENT);
    EQ(rig_reassign(r, "t", 1, rig_ids(r, "1")), KAFKA_UNKNOWN_TOPIC_OR_PARTITION);
    EQ(rig_reassign(r, "u", 0, rig_ids(r, "1")), KAFKA_UNKNOWN_TOPIC_OR_PARTITION);
    EQ(move(r, "3,2,4"), 0);
    repl__reassignable_partition partitions[] = {{0, rig_ids(r, "1,2,3,4")},
                                                 {0, rig_ids(r, "5,2,3")}};
    repl__reassignable_topic topic = {repl__span_of("t"), {partitions, 2}};
    repl__reassign_response reply;
    rig_run(r, &repl__reassign_operation, &(repl__reassign_request){.topics = {&topic, 1}}, &reply);
    ck_assert(!reply.allows_factor_change);
    EQ(reply.topics.items[0].partitions.items[0].error, KAFKA_INVALID_REPLICATION_FACTOR);
    EQ(reply.topics.items[0].partitions.items[1].error, 0);
    rig_free(r);
}

TEST(a_cancel_drops_the_new_replicas)
{
    rig *r = cluster_with_topic("");
    EQ(move(r, NULL), KAFKA_NO_REASSIGNMENT_IN_PROGRESS);
    EQ(move(r, "4,5"), 0);
    EQ(rig_set_isr(r, "t", 0, "3,4"), 0);
    EQ(move(r, NULL), 0);
    STATE(r, "t", 0, "1,2,3 isr 3 leader 3");
    rig_free(r);
}

TEST(a_cancel_that_would_empty_the_isr_needs_unclean_election)
{
    rig *r = cluster_with_topic("");
    EQ(move(r, "4,5"), 0);
    EQ(rig_set_isr(r, "t", 0, "3,4"), 0);
    rig_fence(r, 3);
    rig_fence(r, 1);
    EQ(move(r, NULL), KAFKA_INVALID_REPLICA_ASSIGNMENT);
    EQ(rig_set(r, "t", "unclean.leader.election.enable", "true"), 0);
    EQ(move(r, NULL), 0);
    STATE(r, "t", 0, "1,2,3 isr 2 leader 2 recovering");
    rig_free(r);
}

TEST_LOOP(only_moving_partitions_are_listed, 2)
{
    rig *r = cluster_with_topic("");
    EQ(rig_create(r, "u", "1 2 3", ""), 0);
    EQ(rig_reassign(r, "u", 1, rig_ids(r, "4")), 0);
    repl__reassignment_filter filters[] = {{repl__span_of("t"), rig_ids(r, "0")},
                                           {repl__span_of("none"), rig_ids(r, "0")},
                                           {repl__span_of("u"), rig_ids(r, "-1,0,1,7")}};
    repl__list_reassignments_request request = {.topics = {_i ? filters : NULL, _i ? 3 : 0}};
    repl__list_reassignments_response reply;
    rig_run(r, &repl__list_reassignments_operation, &request, &reply);
    ck_assert(reply.topics.count == 1 && repl__span_is(reply.topics.items[0].name, "u"));
    EQ(reply.topics.items[0].partitions.count, 1);
    const repl__moving_partition *moving = reply.topics.items[0].partitions.items;
    ck_assert(moving->index == 1 && moving->replicas.count == 2);
    ck_assert(moving->adding.items[0] == 4 && moving->removing.items[0] == 2);
    rig_free(r);
}

static rig *cluster_with_two_disks(void)
{
    rig *r = rig_cluster(RIG_NEWEST, true, 2);
    r->brokers[1].directory_count = 2;
    rig_start(r, 1, true);
    EQ(rig_create(r, "t", "1,2 1,2 1,2", ""), 0);
    return r;
}

TEST(a_failed_directory_takes_only_its_replicas_out_until_the_next_registration)
{
    rig *r = cluster_with_two_disks();
    repl_uuid id = rig_topic_id(r, "t");
    repl_uuid directory;
    OK(repl_meta_image_directory(r->tip.image, &id, 0, 1, &directory));
    ck_assert(repl__uuid_equal(&directory, &(repl_uuid){{[15] = 1}}));
    EQ(rig_house(r, 1, "t", 0, rig_directory(1, 0)), 0);
    EQ(rig_house(r, 1, "t", 1, rig_directory(1, 1)), 0);
    EQ(rig_set_isr(r, "t", 1, "1"), 0);

    repl__heartbeat_request request = rig_heartbeat(r, 1);
    directory = rig_directory(1, 1);
    request.offline_directories = (repl__uuid_array){&directory, 1};
    ck_assert(!rig_beat(r, request).is_fenced);
    WROTE(r, "PARTITION_CHANGE BROKER_REGISTRATION_CHANGE");
    EQ(r->record_versions[REPL_META_BROKER_REGISTRATION_CHANGE], 2);
    STATE(r, "t", 0, "1,2 isr 1,2 leader 1");
    STATE(r, "t", 2, "1,2 isr 1,2 leader 1");
    rig_beat(r, request);
    WROTE(r, "");
    rig_fence(r, 1);
    rig_unfence(r, 1);
    STATE(r, "t", 1, "1,2 leader -1 elr 1 last 1");
    rig_start(r, 1, true);
    STATE(r, "t", 1, "1,2 isr 1 leader 1");
    rig_free(r);
}

TEST(a_broker_gives_up_one_partition_by_assigning_it_to_lost)
{
    rig *r = cluster_with_two_disks();
    repl_uuid lost = {{[15] = 2}};
    EQ(rig_house(r, 1, "t", 1, lost), 0);
    STATE(r, "t", 0, "1,2 isr 1,2 leader 1");
    STATE(r, "t", 1, "1,2 isr 2 leader 2");
    EQ(rig_house(r, 3, "t", 0, lost), KAFKA_STALE_BROKER_EPOCH);
    rig_start(r, 3, false);
    EQ(rig_house(r, 3, "t", 0, lost), KAFKA_NOT_LEADER_OR_FOLLOWER);
    EQ(rig_house(r, 1, "t", 3, lost), KAFKA_UNKNOWN_TOPIC_OR_PARTITION);
    EQ(rig_house(r, 1, "u", 0, lost), KAFKA_UNKNOWN_TOPIC_ID);
    rig_free(r);
}

TEST(a_broker_whose_directories_are_all_cordoned_gets_no_new_replica)
{
    rig *r = cluster_with_two_disks();
    repl_uuid directories[] = {rig_directory(1, 1), rig_directory(1, 0)};
    repl__heartbeat_request request = rig_heartbeat(r, 1);
    for (size_t count = 0; count <= 2; count++) {
        EQ(rig_grow(r, "t", 4 + (int)count, NULL), 0);
        request.cordoned_directories = (repl__uuid_array){directories, count};
        rig_beat(r, request);
        WROTE(r, "BROKER_REGISTRATION_CHANGE");
        EQ(r->record_versions[REPL_META_BROKER_REGISTRATION_CHANGE], 3);
        rig_beat(r, request);
        WROTE(r, "");
    }
    rig_unfence(r, 1);
    EQ(rig_place(r, "u", 1, 2), KAFKA_INVALID_REPLICATION_FACTOR);
    EQ(rig_create(r, "u", "1", ""), KAFKA_INVALID_REPLICA_ASSIGNMENT);
    EQ(move(r, "2,1"), 0);
    rig_free(r);
}
