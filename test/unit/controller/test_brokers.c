/* Registration, heartbeats, fencing and controlled shutdown. */
#include "support/rig.h"

static repl__heartbeat_response ask_to_stop(rig *r, int broker)
{
    repl__heartbeat_request request = rig_heartbeat(r, broker);
    request.want_shut_down = true;
    return rig_beat(r, request);
}

static int register_anew(rig *r, int broker, bool stopped_cleanly)
{
    repl__registration_request request = rig_registration(r, broker, stopped_cleanly);
    return rig_register(r, &request);
}

TEST(a_broker_starts_fenced_and_is_unfenced_on_reaching_its_own_registration)
{
    rig *r = rig_cluster(RIG_NEWEST, true, 0);
    int64_t offset = r->tip.next_offset;
    EQ(register_anew(r, 1, false), 0);
    WROTE(r, "REGISTER_BROKER");
    EQ(r->brokers[1].epoch, offset);
    ck_assert(rig_broker_state(r, 1).fenced);
    for (int i = 0; i < 5; i++)
        rig_run(r, &repl__no_op_operation, NULL, NULL);
    WROTE(r, "NO_OP");

    repl__heartbeat_request request = rig_heartbeat(r, 1);
    request.metadata_offset = offset - 1;
    repl__heartbeat_response reply = rig_beat(r, request);
    ck_assert(reply.is_fenced && !reply.is_caught_up);
    request.metadata_offset = offset;
    request.want_fence = true;
    reply = rig_beat(r, request);
    ck_assert(reply.is_fenced && reply.is_caught_up);
    WROTE(r, "");
    request.want_fence = false;
    ck_assert(!rig_beat(r, request).is_fenced);
    WROTE(r, "BROKER_REGISTRATION_CHANGE");
    ck_assert(!rig_broker_state(r, 1).fenced);
    rig_unfence(r, 1);
    WROTE(r, "");
    rig_free(r);
}

TEST(registration_checks_come_in_kafkas_order)
{
    rig *r = rig_cluster(RIG_NEWEST, true, 2);
    repl__registration_request request = rig_registration(r, 1, false);
    request.cluster_id = repl__span_of("other");
    request.is_migrating = true;
    request.directories.count = 0;
    request.features.items[0].max_level = RIG_NEWEST - 1;
    EQ(rig_register(r, &request), KAFKA_INCONSISTENT_CLUSTER_ID);
    request.cluster_id = repl__span_of(RIG_CLUSTER_ID);
    EQ(rig_register(r, &request), KAFKA_DUPLICATE_BROKER_REGISTRATION);
    rig_wait(r, 9000, "2");
    EQ(rig_register(r, &request), KAFKA_BROKER_ID_NOT_REGISTERED);
    request.is_migrating = false;
    EQ(rig_register(r, &request), KAFKA_INVALID_REGISTRATION);
    request.directories.count = 1;
    EQ(rig_register(r, &request), KAFKA_UNSUPPORTED_VERSION);
    WROTE(r, "");
    request.features.items[0].max_level = RIG_NEWEST;
    EQ(rig_register(r, &request), 0);
    rig_free(r);
}

TEST_LOOP(a_registration_that_would_kill_a_java_node_is_refused, 7)
{
    rig *r = rig_cluster(RIG_NEWEST, true, 1);
    r->brokers[2].directory_count = 2;
    repl__registration_request request = rig_registration(r, 2, false);
    const repl_uuid second[] = {rig_directory(1, 0), rig_directory(2, 0), {{[15] = 2}}};
    if (_i < 3)
        request.directories.items[1] = second[_i];
    if (_i == 3)
        request.listeners.items[0].security_protocol = 4;
    if (_i == 4)
        request.listeners.items[0].name.length = 0;
    if (_i == 5)
        request.features.count = 0;
    if (_i == 6)
        request.broker_id = -1;
    EQ(rig_register(r, &request), KAFKA_INVALID_REGISTRATION);
    WROTE(r, "");
    rig_free(r);
}

TEST(a_finalized_feature_that_a_broker_omits_counts_as_unsupported)
{
    rig *r = rig_cluster(RIG_NEWEST, true, 0);
    repl__registration_request request = rig_registration(r, 1, false);
    request.features.count = 1;
    EQ(rig_register(r, &request), KAFKA_UNSUPPORTED_VERSION);
    rig_free(r);
}

TEST(the_same_incarnation_keeps_its_epoch_and_is_not_fenced)
{
    rig *r = rig_cluster(RIG_NEWEST, true, 0);
    repl__registration_request request = rig_registration(r, 1, false);
    EQ(rig_register(r, &request), 0);
    rig_unfence(r, 1);
    EQ(rig_create(r, "t", "1", ""), 0);
    int64_t epoch = r->brokers[1].epoch;
    request.rack = repl__span_of("east");
    EQ(rig_register(r, &request), 0);
    WROTE(r, "REGISTER_BROKER");
    EQ(r->brokers[1].epoch, epoch);
    ck_assert(!rig_broker_state(r, 1).fenced);
    ck_assert_str_eq(rig_broker_state(r, 1).rack, "east");
    STATE(r, "t", 0, "1 isr 1 leader 1");
    rig_wait(r, 9000, "");
    ck_assert(rig_broker_state(r, 1).fenced);
    rig_free(r);
}

TEST(a_leader_that_registers_again_unfenced_first_loses_its_partitions)
{
    rig *r = rig_cluster(RIG_NEWEST, true, 2);
    EQ(rig_create(r, "t", "1,2 2,1", ""), 0);
    r->w->now_ms += 9000;
    int64_t offset = r->tip.next_offset;
    EQ(register_anew(r, 1, false), 0);
    WROTE(r, "PARTITION_CHANGE*2 REGISTER_BROKER");
    EQ(r->brokers[1].epoch, offset);
    STATE(r, "t", 0, "1,2 isr 2 leader 2");
    EQ(rig_partition(r, "t", 0).leader_epoch, 1);
    repl__heartbeat_request request = rig_heartbeat(r, 1);
    request.metadata_offset = offset + 1;
    ck_assert(!rig_beat(r, request).is_caught_up);
    rig_free(r);
}

TEST(a_heartbeat_with_a_wrong_epoch_or_broker_is_stale)
{
    rig *r = rig_cluster(RIG_NEWEST, true, 1);
    repl__heartbeat_request request = rig_heartbeat(r, 1);
    request.broker_epoch++;
    r->w->now_ms += 8999;
    EQ(rig_beat(r, request).error, KAFKA_STALE_BROKER_EPOCH);
    EQ(rig_beat(r, rig_heartbeat(r, 2)).error, KAFKA_STALE_BROKER_EPOCH);
    rig_wait(r, 1, "");
    ck_assert(rig_broker_state(r, 1).fenced);
    rig_free(r);
}

TEST(fencing_changes_partitions_first_and_unfencing_elects_afterwards)
{
    rig *r = rig_cluster(RIG_NEWEST, false, 2);
    EQ(rig_create(r, "t", "1 2", ""), 0);
    EQ(rig_create(r, "u", "1,2", ""), 0);
    rig_wait(r, 8999, "2");
    WROTE(r, "");
    rig_wait(r, 1, "2");
    WROTE(r, "PARTITION_CHANGE*2 BROKER_REGISTRATION_CHANGE");
    STATE(r, "t", 0, "1 isr 1 leader -1");
    STATE(r, "u", 0, "1,2 isr 2 leader 2");
    rig_unfence(r, 1);
    WROTE(r, "BROKER_REGISTRATION_CHANGE PARTITION_CHANGE");
    STATE(r, "t", 0, "1 isr 1 leader 1");
    EQ(rig_partition(r, "t", 0).leader_epoch, 2);
    rig_free(r);
}

TEST(two_brokers_that_lapse_together_are_fenced_one_at_a_time)
{
    rig *r = rig_cluster(RIG_NEWEST, false, 3);
    EQ(rig_create(r, "t", "1,2,3", ""), 0);
    EQ(rig_create(r, "u", "1,2", ""), 0);
    r->w->now_ms += 9000;
    repl__decider_note_contact(&r->decider, 3, r->brokers[3].epoch);
    rig_run(r, &repl__tick_operation, NULL, NULL);
    EQ(rig_broker_state(r, 1).fenced + rig_broker_state(r, 2).fenced, 1);
    ck_assert_int_le(repl__decider_deadline_ms(&r->decider), r->w->now_ms);
    rig_run(r, &repl__tick_operation, NULL, NULL);
    STATE(r, "t", 0, "1,2,3 isr 3 leader 3");
    EQ(rig_partition(r, "u", 0).leader, -1);
    EQ(repl__decider_deadline_ms(&r->decider), r->w->now_ms + 9000);
    rig_free(r);
}

TEST(after_a_failover_unfenced_brokers_get_one_session_and_fenced_ones_none)
{
    rig *r = rig_cluster(RIG_NEWEST, true, 2);
    rig_fence(r, 2);
    r->w->now_ms += 5000;
    rig_fail_over(r);
    WROTE(r, "");
    EQ(register_anew(r, 2, true), 0);
    EQ(register_anew(r, 1, true), KAFKA_DUPLICATE_BROKER_REGISTRATION);
    rig_wait(r, 8999, "");
    ck_assert(!rig_broker_state(r, 1).fenced);
    rig_wait(r, 1, "");
    ck_assert(rig_broker_state(r, 1).fenced);
    rig_free(r);
}

TEST_LOOP(a_broker_that_leads_nothing_or_wants_fencing_stops_at_once, 3)
{
    rig *r = rig_cluster(RIG_NEWEST, true, 2);
    EQ(rig_create(r, "t", _i == 1 ? "1,2" : "2,1", ""), 0);
    if (_i == 2)
        rig_fence(r, 1);
    repl__heartbeat_request request = rig_heartbeat(r, 1);
    request.want_shut_down = true;
    request.want_fence = _i == 1;
    repl__heartbeat_response reply = rig_beat(r, request);
    ck_assert(reply.should_shut_down && reply.is_fenced);
    WROTE(r, _i == 2 ? "" : "PARTITION_CHANGE BROKER_REGISTRATION_CHANGE");
    EQ(rig_partition(r, "t", 0).isr_count, 1);
    EQ(register_anew(r, 1, true), 0);
    rig_free(r);
}

TEST(a_stopping_leader_waits_for_the_others_to_reach_an_offset_that_stays_put)
{
    rig *r = rig_cluster(RIG_NEWEST, true, 4);
    rig_fence(r, 4);
    EQ(rig_create(r, "t", "1,2 3,1", ""), 0);
    EQ(rig_create(r, "u", "1", ""), 0);
    repl__heartbeat_response reply = ask_to_stop(r, 1);
    ck_assert(!reply.should_shut_down && !reply.is_fenced);
    WROTE(r, "BROKER_REGISTRATION_CHANGE PARTITION_CHANGE*3");
    EQ(r->record_versions[REPL_META_BROKER_REGISTRATION_CHANGE], 1);
    STATE(r, "t", 0, "1,2 isr 2 leader 2");
    STATE(r, "u", 0, "1 leader -1 elr 1 last 1");
    repl__heartbeat_request seen[] = {rig_heartbeat(r, 2), rig_heartbeat(r, 3)};
    for (int i = 0; i < 2; i++) {
        rig_run(r, &repl__no_op_operation, NULL, NULL);
        ck_assert(!ask_to_stop(r, 1).should_shut_down);
        WROTE(r, "");
        rig_beat(r, seen[i]);
    }
    reply = ask_to_stop(r, 1);
    ck_assert(reply.should_shut_down && reply.is_fenced);
    WROTE(r, "BROKER_REGISTRATION_CHANGE");
    rig_free(r);
}

TEST(only_a_new_incarnation_ends_a_shutdown_also_across_a_failover)
{
    rig *r = rig_cluster(RIG_NEWEST, true, 2);
    EQ(rig_create(r, "t", "1", ""), 0);
    ask_to_stop(r, 1);
    rig_fail_over(r);
    ck_assert(!ask_to_stop(r, 1).should_shut_down);
    rig_unfence(r, 2);
    ck_assert(ask_to_stop(r, 1).should_shut_down);
    ck_assert(rig_beat(r, rig_heartbeat(r, 1)).is_fenced);
    rig_start(r, 1, true);
    ck_assert(!rig_broker_state(r, 1).in_controlled_shutdown);
    STATE(r, "t", 0, "1 isr 1 leader 1");
    rig_free(r);
}

TEST(an_unregistered_broker_leaves_isrs_but_stays_in_replica_lists)
{
    rig *r = rig_cluster(RIG_NEWEST, true, 2);
    EQ(rig_create(r, "t", "1,2", ""), 0);
    EQ(rig_unregister(r, 1), 0);
    WROTE(r, "PARTITION_CHANGE UNREGISTER_BROKER");
    STATE(r, "t", 0, "1,2 isr 2 leader 2");
    EQ(rig_unregister(r, 1), KAFKA_BROKER_ID_NOT_REGISTERED);
    rig_wait(r, 20000, "2");
    WROTE(r, "");
    EQ(register_anew(r, 1, false), 0);
    rig_free(r);
}

TEST(controllers_register_and_unregister_where_the_level_has_that)
{
    static const struct {
        int level, registered, unregistered;
    } cases[] = {{14, KAFKA_UNSUPPORTED_VERSION, KAFKA_UNSUPPORTED_VERSION},
                 {15, 0, KAFKA_UNSUPPORTED_VERSION},
                 {33, 0, 0}};
    for (size_t i = 0; i < REPL__COUNT(cases); i++) {
        rig *r = rig_cluster(cases[i].level, false, 0);
        repl__membership_response reply;
        rig_run(r, &repl__register_controller_operation,
                &(repl__register_controller_request){.controller_id = 7}, &reply);
        EQ(reply.error, cases[i].registered);
        WROTE(r, reply.error ? "" : "REGISTER_CONTROLLER");
        rig_run(r, &repl__unregister_controller_operation, &(repl__unregister_request){7}, &reply);
        EQ(reply.error, cases[i].unregistered);
        WROTE(r, reply.error ? "" : "UNREGISTER_CONTROLLER");
        rig_free(r);
    }
    rig *r = rig_cluster(RIG_NEWEST, false, 0);
    repl__membership_response reply;
    rig_run(r, &repl__unregister_controller_operation, &(repl__unregister_request){7}, &reply);
    EQ(reply.error, KAFKA_CONTROLLER_ID_NOT_REGISTERED);
    rig_run(r, &repl__unregister_controller_operation, &(repl__unregister_request){RIG_NODE_ID},
            &reply);
    EQ(reply.error, KAFKA_INVALID_REQUEST);
    rig_free(r);
}

TEST(producer_ids_come_in_blocks_that_are_never_given_again)
{
    rig *r = rig_cluster(RIG_NEWEST, true, 2);
    EQ(rig_allocate_ids(r, 1), 0);
    WROTE(r, "PRODUCER_IDS");
    rig_fail_over(r);
    EQ(rig_allocate_ids(r, 2), 1000);
    EQ(repl_meta_image_next_producer_id(r->tip.image), 2000);
    EQ(rig_allocate_ids(r, 3), -KAFKA_STALE_BROKER_EPOCH);
    rig_free(r);
}
