/* Creating, growing and deleting topics, and placing their replicas. */
#include "protocol/create_partitions.h"
#include "protocol/delete_topics.h"
#include "support/rig.h"

static repl__create_topics_response create_all(rig *r, repl__creatable_topic *topics, size_t count,
                                               bool validate_only)
{
    repl__create_topics_request request = {{topics, count}, .validate_only = validate_only};
    repl__create_topics_response reply;
    rig_run(r, &repl__create_topics_operation, &request, &reply);
    EQ(reply.topics.count, count);
    return reply;
}

TEST(a_topic_is_its_record_its_settings_and_partitions_that_have_leaders)
{
    rig *r = rig_cluster(RIG_NEWEST, true, 3);
    rig_fence(r, 1);
    repl__creatable_topic topic = rig_topic(r, "t", "1,2,3 3,1,2", "min.insync.replicas=2");
    topic.assignments.items[0].index = 1;
    topic.assignments.items[1].index = 0;
    repl__created_topic result = rig_create_topic(r, topic);
    WROTE(r, "TOPIC CONFIG PARTITION*2");
    repl_uuid id = rig_topic_id(r, "t");
    ck_assert(!result.error && repl__uuid_equal(&result.id, &id));
    ck_assert(result.partition_count == 2 && result.replication_factor == 3);
    STATE(r, "t", 0, "3,1,2 isr 3,2 leader 3");
    STATE(r, "t", 1, "1,2,3 isr 2,3 leader 2");
    repl_meta_partition partition = rig_partition(r, "t", 1);
    ck_assert(partition.leader_epoch == 0 && partition.partition_epoch == 0);
    rig_free(r);
}

TEST(minus_one_takes_the_controllers_defaults)
{
    rig *r = rig_cluster(RIG_NEWEST, true, 3);
    OK(repl_engine_set(r->w->engine, "num.partitions", "4", ERR));
    OK(repl_engine_set(r->w->engine, "default.replication.factor", "2", ERR));
    EQ(rig_place(r, "t", -1, -1), 0);
    WROTE(r, "TOPIC PARTITION*4");
    EQ(rig_partition(r, "t", 3).replica_count, 2);
    rig_free(r);
}

TEST(bad_names_counts_and_assignments_get_kafkas_errors_and_write_nothing)
{
    static const struct {
        const char *name, *assignment;
        int count, factor, error;
    } cases[] = {{"", "", 1, 1, 17},
                 {".", "", 1, 1, 17},
                 {"..", "", 1, 1, 17},
                 {"a/b", "", 1, 1, 17},
                 {"caf\xc3\xa9", "", 1, 1, 17},
                 {"a.b_c", "", 1, 1, 36},
                 {"a_b_c", "", 1, 1, 17},
                 {"a_b.c", "", 1, 1, 17},
                 {"a.b.c", "", 1, 1, 17},
                 {"__cluster_metadata", "", 1, 1, 42},
                 {"t", "", 0, 1, 37},
                 {"t", "", -2, 1, 37},
                 {"t", "", INT32_MIN, 1, 37},
                 {"t", "", 10001, 1, 44},
                 {"t", "", INT32_MAX, 1, 44},
                 {"t", "", 1, 0, 38},
                 {"t", "", 1, -2, 38},
                 {"t", "", 1, 4, 38},
                 {"t", "1", 1, -1, 42},
                 {"t", "1", -1, 1, 42},
                 {"t", "1 1,2", -1, -1, 39},
                 {"t", "1,1", -1, -1, 39},
                 {"t", "1 9", -1, -1, 39},
                 {"t", "1 -1", -1, -1, 39},
                 {"t", ",", -1, -1, 39},
                 {"t", "1 3", -1, -1, 39}};
    rig *r = rig_cluster(RIG_NEWEST, true, 3);
    rig_fence(r, 3);
    EQ(rig_place(r, "a.b_c", 1, 1), 0);
    for (size_t i = 0; i < REPL__COUNT(cases); i++) {
        repl__creatable_topic topic =
            rig_topic(r, cases[i].name, cases[i].assignment, "retention.ms=1");
        topic.partition_count = cases[i].count;
        topic.replication_factor = (int16_t)cases[i].factor;
        repl__created_topic result = rig_create_topic(r, topic);
        ck_assert_msg(result.error == cases[i].error, "case %zu got %d", i, result.error);
        ck_assert(result.message.length && repl__uuid_is_zero(&result.id));
        WROTE(r, "");
    }
    char name[251] = {0};
    EQ(rig_place(r, memset(name, 'x', 250), 1, 1), KAFKA_INVALID_TOPIC_EXCEPTION);
    EQ(rig_place(r, name + 1, 1, 1), 0);
    rig_free(r);
}

TEST_LOOP(assigned_partitions_must_run_from_zero_without_gaps, 3)
{
    rig *r = rig_cluster(RIG_NEWEST, true, 1);
    repl__creatable_topic topic = rig_topic(r, "t", "1 1", "");
    topic.assignments.items[1].index = (int32_t[]){2, 0, -1}[_i];
    EQ(rig_create_topic(r, topic).error, KAFKA_INVALID_REPLICA_ASSIGNMENT);
    rig_free(r);
}

TEST_LOOP(the_topics_of_a_request_succeed_or_fail_apart_in_one_batch, 2)
{
    rig *r = rig_cluster(RIG_NEWEST, true, 1);
    repl__creatable_topic topics[] = {rig_topic(r, "a.b", "", ""),
                                      rig_topic(r, "twice", "", ""),
                                      rig_topic(r, "bad", "1 7", "retention.ms=1"),
                                      rig_topic(r, "twice", "", ""),
                                      rig_topic(r, "a_b", "", ""),
                                      rig_topic(r, "c", "", "retention.ms=1")};
    static const int errors[] = {0, 42, 39, 42, 17, 0};
    repl__create_topics_response reply = create_all(r, topics, REPL__COUNT(topics), _i);
    for (size_t i = 0; i < REPL__COUNT(topics); i++)
        EQ(reply.topics.items[i].error, errors[i]);
    WROTE(r, _i ? "" : "TOPIC PARTITION TOPIC CONFIG PARTITION");
    EQ(r->batch_count, !_i);
    rig_free(r);
}

TEST(a_request_for_more_records_than_one_batch_holds_is_refused_whole)
{
    rig *r = rig_cluster(RIG_NEWEST, true, 1);
    repl__creatable_topic topics[] = {rig_topic(r, "a", "", ""), rig_topic(r, "b", "", "")};
    topics[0].partition_count = 9998;
    repl__create_topics_response reply = create_all(r, topics, 2, false);
    ck_assert(reply.topics.items[0].error == 44 && reply.topics.items[1].error == 44);
    WROTE(r, "");
    topics[0].partition_count--;
    EQ(create_all(r, topics, 2, false).topics.items[1].error, 0);
    EQ(r->batch_count, 1);

    EQ(rig_grow(r, "b", 5001, NULL), 0);
    rig_fence(r, 1);
    WROTE(r, "PARTITION_CHANGE*14998 BROKER_REGISTRATION_CHANGE");
    EQ(r->batch_count, 2);
    rig_free(r);
}

TEST(a_million_topics_are_refused_in_about_the_memory_of_the_reply)
{
    rig *r = rig_cluster(RIG_NEWEST, true, 1);
    repl__create_topics_request request = {0};
    ck_assert(REPL__ARRAY_ALLOC(&r->arena, request.topics, 1000000));
    for (size_t i = 0; i < request.topics.count; i++)
        request.topics.items[i] = (repl__creatable_topic){.name = {"t", 1}};
    repl__create_topics_response reply;
    repl__controller_call call = {
        &repl__create_topics_operation, &request, &reply, &r->arena, 7, NULL};
    size_t length = r->log.length;
    size_t used = r->arena.total_used;
    uint64_t allocations = r->w->allocations;
    OK(repl__decide(&r->decider, &call, &r->tip, &r->log, ERR));
    ck_assert_uint_le(r->w->allocations - allocations, 3);
    ck_assert_uint_le(r->arena.total_used - used, 1000 + 1000000 * sizeof *reply.topics.items);
    EQ(reply.topics.count, 1000000);
    EQ(reply.topics.items[999999].error, KAFKA_POLICY_VIOLATION);
    EQ(r->log.length, length);
    rig_free(r);
}

TEST(a_change_costs_no_more_memory_in_a_large_cluster)
{
    uint64_t costs[2];
    for (int large = 0; large < 2; large++) {
        rig *r = rig_cluster(RIG_NEWEST, true, 2);
        for (int i = 0; i < (large ? 2000 : 1); i++) {
            char name[16];
            snprintf(name, sizeof name, "t.%d", i);
            INSIST(!rig_create(r, name, "1,2", ""));
        }
        uint64_t before = r->w->allocations;
        EQ(rig_place(r, "t_0", 1, 1), KAFKA_INVALID_TOPIC_EXCEPTION);
        EQ(rig_place(r, "new.one", 1, 1), 0);
        EQ(rig_set_isr(r, "t.0", 0, "1"), 0);
        EQ(rig_delete(r, "t.0"), 0);
        EQ(rig_place(r, "t_0", 1, 1), 0);
        costs[large] = r->w->allocations - before;
        rig_free(r);
    }
    ck_assert_uint_lt(costs[1], 2 * costs[0]);
}

TEST(replicas_spread_over_racks_first_and_then_evenly_over_brokers)
{
    static const char *const racks[] = {"", "a", "a", "b", "b", "c", "c"};
    rig *r = rig_cluster(RIG_NEWEST, true, 0);
    for (int id = 1; id <= 6; id++) {
        r->brokers[id].rack = racks[id];
        rig_start(r, id, false);
    }
    EQ(rig_place(r, "t", 120, 3), 0);
    int leaderships[7] = {0};
    int replicas[7] = {0};
    unsigned successors_of_1 = 0;
    for (int i = 0; i < 120; i++) {
        repl_meta_partition p = rig_partition(r, "t", i);
        unsigned used_racks = 0;
        for (int j = 0; j < 3; j++) {
            used_racks |= 1U << (racks[p.replicas[j]][0] - 'a');
            replicas[p.replicas[j]]++;
        }
        EQ(used_racks, 7);
        leaderships[p.leader]++;
        successors_of_1 |= p.leader == 1 ? 1U << p.replicas[1] : 0;
    }
    for (int id = 1; id <= 6; id++)
        ck_assert(leaderships[id] == 20 && replicas[id] >= 58 && replicas[id] <= 62);
    EQ(successors_of_1, 0x78);
    rig_free(r);
}

TEST(fenced_brokers_are_a_last_resort_and_stopping_ones_are_none)
{
    rig *r = rig_cluster(RIG_NEWEST, true, 4);
    EQ(rig_create(r, "led", "4", ""), 0);
    repl__heartbeat_request stop = rig_heartbeat(r, 4);
    stop.want_shut_down = true;
    rig_beat(r, stop);
    rig_fence(r, 3);
    EQ(rig_place(r, "two", 10, 2), 0);
    EQ(rig_place(r, "three", 10, 3), 0);
    EQ(rig_place(r, "four", 10, 4), KAFKA_INVALID_REPLICATION_FACTOR);
    for (int i = 0; i < 10; i++) {
        EQ(rig_partition(r, "two", i).isr_count, 2);
        EQ(rig_partition(r, "three", i).replicas[2], 3);
    }
    rig_fence(r, 1);
    rig_fence(r, 2);
    EQ(rig_place(r, "none", 1, 1), KAFKA_INVALID_REPLICATION_FACTOR);
    rig_free(r);
}

TEST(a_topic_grows_only_upwards_and_at_its_replication_factor)
{
    rig *r = rig_cluster(RIG_NEWEST, true, 3);
    EQ(rig_create(r, "t", "1,2", ""), 0);
    EQ(rig_grow(r, "u", 2, NULL), KAFKA_UNKNOWN_TOPIC_OR_PARTITION);
    EQ(rig_grow(r, "t", 1, NULL), KAFKA_INVALID_PARTITIONS);
    EQ(rig_grow(r, "t", INT32_MIN, NULL), KAFKA_INVALID_PARTITIONS);
    EQ(rig_grow(r, "t", INT32_MAX, NULL), KAFKA_POLICY_VIOLATION);
    EQ(rig_grow(r, "t", 3, "1,2"), KAFKA_INVALID_REPLICA_ASSIGNMENT);
    EQ(rig_grow(r, "t", 2, ""), KAFKA_INVALID_REPLICA_ASSIGNMENT);
    EQ(rig_grow(r, "t", 3, "1,2 3"), KAFKA_INVALID_REPLICA_ASSIGNMENT);
    WROTE(r, "");
    EQ(rig_grow(r, "t", 2, "3,1"), 0);
    STATE(r, "t", 1, "3,1 isr 3,1 leader 3");
    EQ(rig_reassign(r, "t", 0, rig_ids(r, "1,3")), 0);
    EQ(rig_grow(r, "t", 4, NULL), 0);
    WROTE(r, "PARTITION*2");
    EQ(rig_partition(r, "t", 3).replica_count, 2);

    repl__growing_topic topics[] = {{repl__span_of("t"), 5, {0}}, {repl__span_of("t"), 6, {0}}};
    for (size_t count = 1; count <= 2; count++) {
        repl__create_partitions_request request = {{topics, count}, .validate_only = count == 1};
        repl__create_partitions_response reply;
        rig_run(r, &repl__create_partitions_operation, &request, &reply);
        EQ(reply.topics.items[0].error, count == 1 ? 0 : KAFKA_INVALID_REQUEST);
        WROTE(r, "");
    }
    rig_free(r);
}

TEST(a_topic_is_deleted_by_either_its_name_or_its_id_and_the_name_is_free_at_once)
{
    rig *r = rig_cluster(RIG_NEWEST, true, 1);
    static const char *const names[] = {"a", "b", "c", "d"};
    for (size_t i = 0; i < REPL__COUNT(names); i++)
        EQ(rig_create(r, names[i], "1", "retention.ms=1"), 0);
    repl__deletable_topic topics[] = {
        {.name = {"a", 1}}, {.id = rig_topic_id(r, "b")}, {{"c", 1}, rig_topic_id(r, "c")},
        {.name = {0}},      {.name = {"d", 1}},           {.id = rig_topic_id(r, "d")},
        {.name = {"e", 1}}, {.id = rig_directory(1, 1)}};
    static const int errors[] = {0, 0, 42, 42, 42, 42, 3, 100};
    repl__delete_topics_response reply;
    rig_run(r, &repl__delete_topics_operation,
            &(repl__delete_topics_request){.topics = {topics, REPL__COUNT(topics)}}, &reply);
    for (size_t i = 0; i < REPL__COUNT(topics); i++)
        EQ(reply.topics.items[i].error, errors[i]);
    WROTE(r, "REMOVE_TOPIC*2");
    ck_assert(repl__span_is(reply.topics.items[1].name, "b"));
    ck_assert(!repl__uuid_is_zero(&reply.topics.items[0].id));
    EQ(rig_create(r, "a", "1", ""), 0);
    ck_assert(!repl_meta_image_config(r->tip.image, REPL_META_RESOURCE_TOPIC, "a", "retention.ms"));

    OK(repl_engine_set(r->w->engine, "delete.topic.enable", "false", ERR));
    r->version = 3;
    EQ(rig_delete(r, "a"), KAFKA_TOPIC_DELETION_DISABLED);
    r->version = 2;
    EQ(rig_delete(r, "a"), KAFKA_INVALID_REQUEST);
    rig_free(r);
}
