/* The policy of a standalone cluster, and the import of what a node already holds. */
#include "protocol/elect_leaders.h"
#include "support/rig.h"

static rig *standalone(int broker_count)
{
    rig *r = rig_new(1, (repl__decider_policy){.has_own_broker = true, .leads_alone = true});
    rig_fail_over(r);
    for (int id = 1; id <= broker_count; id++)
        rig_start(r, id, false);
    return r;
}

TEST(a_lone_node_leads_a_new_partition_at_once_and_has_no_timer)
{
    rig *r = standalone(1);
    EQ(rig_place(r, "t", 1, 1), 0);
    STATE(r, "t", 0, "1 isr 1 leader 1");
    EQ(rig_place(r, "u", 1, 2), KAFKA_INVALID_REPLICATION_FACTOR);
    EQ(repl__decider_deadline_ms(&r->decider), INT64_MAX);
    EQ(repl_meta_image_count(r->tip.image, REPL_META_CONFIG), 0);
    EQ(rig_unregister(r, 1), KAFKA_INVALID_REQUEST);
    rig_free(r);
}

TEST(a_follower_holds_every_partition_from_its_first_unfencing_until_it_is_unregistered)
{
    rig *r = standalone(1);
    EQ(rig_place(r, "old", 1, 1), 0);
    rig_start(r, 2, false);
    rig_start(r, 0, false);
    STATE(r, "old", 0, "1,2,0 isr 1 leader 1");
    rig_fence(r, 0);
    EQ(rig_place(r, "placed", 1, 1), 0);
    EQ(rig_create(r, "assigned", "2", ""), 0);
    EQ(rig_grow(r, "old", 2, "1"), 0);
    STATE(r, "placed", 0, "1,0,2 isr 1,2 leader 1");
    STATE(r, "assigned", 0, "1,0,2 isr 1,2 leader 1");
    STATE(r, "old", 1, "1,0,2 isr 1,2 leader 1");
    EQ(rig_reassign(r, "old", 0, rig_ids(r, "1")), KAFKA_INVALID_REPLICA_ASSIGNMENT);
    EQ(rig_reassign(r, "old", 0, rig_ids(r, "2,1,0")), KAFKA_INVALID_REPLICA_ASSIGNMENT);
    EQ(rig_reassign(r, "old", 0, rig_ids(r, "1,2,0")), 0);
    EQ(rig_unregister(r, 2), 0);
    STATE(r, "old", 1, "1,0 isr 1 leader 1");
    rig_free(r);
}

TEST_LOOP(a_follower_is_never_elected_and_the_leader_returns_at_once_in_a_new_epoch, 2)
{
    rig *r = standalone(2);
    EQ(rig_create(r, "t", "1", "unclean.leader.election.enable=true"), 0);
    if (_i) {
        repl__heartbeat_request stop = rig_heartbeat(r, 1);
        stop.want_shut_down = true;
        rig_beat(r, stop);
        STATE(r, "t", 0, "1,2 isr 1,2 leader -1");
        EQ(rig_elect(r, REPL__ELECTION_UNCLEAN, "t", 0), KAFKA_ELIGIBLE_LEADERS_NOT_AVAILABLE);
    }
    repl__registration_request request = rig_registration(r, 1, _i);
    rig_wait(r, 60000, "2");
    EQ(rig_register(r, &request), KAFKA_DUPLICATE_BROKER_REGISTRATION);
    rig_fail_over(r);
    EQ(rig_register(r, &request), 0);
    rig_unfence(r, 1);
    STATE(r, "t", 0, "1,2 isr 1,2 leader 1");
    repl__decider_note_serving(&r->decider);
    rig_wait(r, 3000, "");
    STATE(r, "t", 0, "1,2 isr 1 leader 1"); /* The follower has not registered again. */
    EQ(rig_partition(r, "t", 0).leader_epoch, 2);
    rig_free(r);
}

TEST(a_promoted_follower_takes_every_partition_and_says_where_it_was_behind)
{
    rig *r = standalone(2);
    EQ(rig_place(r, "t", 2, 1), 0);
    EQ(rig_set_isr(r, "t", 1, "1"), 0);
    r->decider.node_id = 2;
    rig_fail_over(r);
    repl__registration_request request = rig_registration(r, 2, false);
    EQ(rig_register(r, &request), 0);
    rig_unfence(r, 2);
    STATE(r, "t", 0, "2,1 isr 2 leader 2");
    STATE(r, "t", 1, "2,1 isr 2 leader 2 recovering");
    rig_free(r);
}

TEST(an_import_keeps_ids_and_continues_epochs_and_producer_ids_from_their_floors)
{
    rig *r = standalone(0);
    r->fails_allocations = true;
    repl__creatable_config config = {repl__span_of("retention.ms"), repl__span_of("-1")};
    repl__imported_topic topics[] = {
        {repl__span_of("a.b"), rig_directory(7, 7), 2, rig_ids(r, "8193"), {&config, 1}},
        {.name = repl__span_of("a_b"), .partition_count = 1}};
    repl__import import = {{topics, 2}, 5000};
    rig_run(r, &repl__import_operation, &import, NULL);
    WROTE(r, "PRODUCER_IDS TOPIC CONFIG PARTITION*2 TOPIC PARTITION");
    repl_uuid id = rig_topic_id(r, "a.b");
    ck_assert(repl__uuid_equal(&id, &topics[0].id));
    rig_start(r, 1, false);
    rig_start(r, 2, false);
    STATE(r, "a.b", 0, "1,2 isr 1 leader 1");
    EQ(rig_partition(r, "a.b", 0).leader_epoch, 8194);
    EQ(rig_allocate_ids(r, 1), 5000);
    rig_run(r, &repl__import_operation, &import, NULL);
    WROTE(r, "");

    topics[0].partition_count = 3;
    topics[0].leader_epochs = rig_ids(r, "1,12289");
    rig_run(r, &repl__import_operation, &import, NULL);
    WROTE(r, "PARTITION*2");
    EQ(rig_partition(r, "a.b", 1).leader_epoch, 12289);
    STATE(r, "a.b", 2, "1,2 isr 1 leader 1");
    rig_free(r);
}

TEST(an_import_that_contradicts_the_log_writes_nothing)
{
    rig *r = standalone(1);
    EQ(rig_place(r, "t", 1, 1), 0);
    repl__imported_topic topics[] = {{.name = {"fine", 4}, .partition_count = 1},
                                     {.name = {"t", 1}, rig_directory(7, 7), 1}};
    repl__import import = {{topics, 2}, 5000};
    FAILS(rig_try(r, &repl__import_operation, &import, NULL), REPL_EREJECTED, "topic t: ");
    topics[1].name = repl__span_of("u");
    topics[1].id = rig_topic_id(r, "t");
    FAILS(rig_try(r, &repl__import_operation, &import, NULL), REPL_EREJECTED, "another id");
    topics[1].name = repl__span_of("../u");
    FAILS(rig_try(r, &repl__import_operation, &import, NULL), REPL_EREJECTED, "name");
    topics[1].partition_count = REPL__MOST_TOPIC_PARTITIONS + 1;
    FAILS(rig_try(r, &repl__import_operation, &import, NULL), REPL_EREJECTED, "partitions");
    WROTE(r, "");
    rig_free(r);
}
