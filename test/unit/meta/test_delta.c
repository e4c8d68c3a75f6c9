/* The rules of replay, what a delta reports, and lookups in the result. */
#include "fixture.h"

/* A delta over script_everything, and its result. */
typedef struct scene {
    world *w;
    repl_meta_image *base, *image;
    repl_meta_delta *delta;
    trace notes;
} scene;

static void play_on(scene *s, const char *more_base, uint32_t flags, const char *script)
{
    *s = (scene){.w = world_new(1, 0)};
    repl_meta_image *everything = script_image(s->w->engine, NULL, script_everything);
    s->base = script_image(s->w->engine, everything, more_base);
    repl_meta_image_release(everything);
    OK(repl_meta_delta_new(s->base, flags, &s->delta, ERR));
    OK(script_replay(s->w->engine, s->delta, script, ERR));
    OK(repl_meta_delta_apply(s->delta, NULL, &s->image, ERR));
    trace_changes(&s->notes, s->delta);
}

static void play(scene *s, const char *script)
{
    play_on(s, "", 0, script);
}

static void end(scene *s)
{
    repl_meta_image_release(s->base);
    repl_meta_image_release(s->image);
    repl_meta_delta_free(s->delta);
    world_free(s->w);
}

static int note_local(void *user, const repl_meta_local_change *change)
{
    static const char *const roles[] = {"", "delete", "lead", "follow"};
    trace_add(user, "%s:%s-%d%s%s%s", roles[change->role], change->topic, change->state->partition,
              change->flags & REPL_META_LOCAL_NEW_EPOCH ? "/epoch" : "",
              change->flags & REPL_META_LOCAL_NEW_DIRECTORY ? "/dir" : "",
              change->flags & REPL_META_LOCAL_TOPIC_DELETED ? "/gone" : "");
    return 0;
}

#define EXPECT_LOCAL(s, broker, expected)                                                          \
    do {                                                                                           \
        trace local = {""};                                                                        \
        OK(repl_meta_delta_local_changes((s)->delta, broker, note_local, &local));                 \
        EXPECT_TRACE(&local, expected);                                                            \
    } while (0)

#define CHANGE_0 "PARTITION_CHANGE topic_id=#1 partition_id=0 "

static bool directory_is(const repl_meta_image *image, int32_t partition, int32_t broker,
                         uint64_t number)
{
    repl_uuid topic = script_id(1);
    repl_uuid expected = script_id(number);
    repl_uuid directory;
    OK(repl_meta_image_directory(image, &topic, partition, broker, &directory));
    return memcmp(&directory, &expected, sizeof expected) == 0;
}

TEST(brokers_topics_and_configs_can_be_looked_up_and_listed)
{
    scene s;
    play(&s, "");
    repl_meta_broker broker = {.size = sizeof broker};
    OK(repl_meta_image_broker(s.image, 1, &broker));
    ck_assert(broker.epoch == 10 && !broker.fenced && strcmp(broker.rack, "east") == 0);
    OK(repl_meta_image_broker_at(s.image, 1, &broker));
    ck_assert(broker.id == 2 && broker.fenced && broker.in_controlled_shutdown && !broker.rack);
    ck_assert_int_eq(repl_meta_image_broker_at(s.image, 2, &broker), REPL_EEND);
    ck_assert_int_eq(repl_meta_image_broker(s.image, 3, &broker), REPL_ENOTFOUND);
    const char *name;
    const char *value;
    int32_t port;
    OK(repl_meta_image_endpoint(s.image, 1, NULL, &name, &port));
    ck_assert(strcmp(name, "one") == 0 && port == 49092);
    OK(repl_meta_image_endpoint(s.image, 1, "SSL", &name, &port));
    ck_assert_int_eq(port, 9093);
    ck_assert_int_eq(repl_meta_image_endpoint(s.image, 2, NULL, &name, &port), REPL_ENOTFOUND);

    repl_meta_topic topic = {.size = sizeof topic};
    OK(repl_meta_image_topic(s.image, "orders", &topic));
    OK(repl_meta_image_topic_by_id(s.image, &topic.id, &topic));
    ck_assert(topic.partition_count == 2 && topic.partition_end == 2);
    ck_assert_int_eq(repl_meta_image_topic(s.image, "order", &topic), REPL_ENOTFOUND);
    ck_assert_int_eq(repl_meta_image_topic_at(s.image, 1, &topic), REPL_EEND);
    repl_meta_partition partition = partition_of(s.image, 1, 1);
    ck_assert(partition.replica_count == 3 && partition.replicas[0] == 2 && partition.isr[0] == 2);
    ck_assert(partition.adding[0] == 3 && partition.removing[0] == 1 && partition.recovery_state);
    ck_assert_int_eq(repl_meta_image_partition(s.image, &topic.id, -1, &partition), REPL_ENOTFOUND);
    ck_assert(directory_is(s.image, 0, 2, 53) && directory_is(s.image, 1, 2, 0));

    ck_assert_str_eq(repl_meta_image_config(s.image, 4, "", "min.insync.replicas"), "2");
    ck_assert_ptr_null(repl_meta_image_config(s.image, 2, "", "min.insync.replicas"));
    OK(repl_meta_image_config_at(s.image, 2, "orders", 0, &name, &value));
    ck_assert(strcmp(name, "retention.ms") == 0 && strcmp(value, "1000") == 0);
    ck_assert_int_eq(repl_meta_image_config_at(s.image, 2, "orders", 1, &name, &value), REPL_EEND);
    ck_assert_int_eq(repl_meta_image_next_producer_id(s.image), 2000);
    end(&s);
}

TEST(any_entry_is_found_by_its_key_fields)
{
    static const char *const examples[][2] = {
        {"CLIENT_QUOTA key=producer_byte_rate entity.0.entity_type=client-id "
         "entity.1.entity_type=user entity.1.entity_name=ann",
         "CLIENT_QUOTA key=producer_byte_rate"},
        {"ACCESS_CONTROL_ENTRY id=#70", "ACCESS_CONTROL_ENTRY id=#71"},
        {"USER_SCRAM_CREDENTIAL name=ann mechanism=1",
         "USER_SCRAM_CREDENTIAL name=ann mechanism=2"},
        {"DELEGATION_TOKEN token_id=t1", "DELEGATION_TOKEN token_id=t2"},
        {"REGISTER_CONTROLLER controller_id=9", "REGISTER_CONTROLLER controller_id=1"}};
    scene s;
    play(&s, "");
    for (size_t i = 0; i < 2 * REPL__COUNT(examples); i++) {
        repl_meta_record *example = script_record(s.w->engine, examples[i / 2][i % 2]);
        const repl_meta_record *found;
        int32_t kind = repl_meta_record_kind(example);
        FAILS(repl_meta_image_find(s.image, example, &found, ERR), i % 2 ? REPL_ENOTFOUND : 0, "");
        ck_assert_ptr_eq(found, repl_meta_image_entry_at(s.image, kind, i % 2));
        ck_assert_uint_eq(repl_meta_image_count(s.image, kind), 1);
        repl_meta_record_free(example);
    }
    end(&s);
}

TEST(each_removal_record_removes_its_entry)
{
    scene s;
    play(&s,
         "FEATURE_LEVEL name=eligible.leader.replicas.version; UNREGISTER_BROKER broker_id=2;"
         "UNREGISTER_BROKER broker_id=5; UNREGISTER_CONTROLLER controller_id=9;"
         "CONFIG resource_type=4 name=min.insync.replicas value=null;"
         "CLIENT_QUOTA key=producer_byte_rate remove=1 entity.0.entity_type=user"
         "  entity.0.entity_name=ann entity.1.entity_type=client-id;"
         "REMOVE_ACCESS_CONTROL_ENTRY id=#70; REMOVE_USER_SCRAM_CREDENTIAL name=ann mechanism=1;"
         "REMOVE_DELEGATION_TOKEN token_id=t1; REMOVE_DELEGATION_TOKEN token_id=t1;"
         "NO_OP; ZK_MIGRATION_STATE zk_migration_state=1");
    EXPECT_TRACE(&s.notes, "-FEATURE_LEVEL -REGISTER_BROKER -REGISTER_CONTROLLER -CONFIG "
                           "-CLIENT_QUOTA -ACCESS_CONTROL_ENTRY -USER_SCRAM_CREDENTIAL "
                           "-DELEGATION_TOKEN ");
    ck_assert_uint_eq(repl_meta_image_count(s.base, REPL_META_REGISTER_BROKER), 2);
    end(&s);
}

TEST(every_change_raises_the_partition_epoch_and_any_leader_the_leader_epoch)
{
    scene s;
    play(&s, CHANGE_0 ";" CHANGE_0 "leader=1;" CHANGE_0 "leader=-1 isr=[] leader_recovery_state=1");
    repl_meta_partition partition = partition_of(s.image, 1, 0);
    ck_assert(partition.partition_epoch == 8 && partition.leader_epoch == 5);
    ck_assert(partition.leader == -1 && partition.isr_count == 0 && partition.recovery_state == 1);
    ck_assert(partition.replica_count == 2 && partition.elr_count == 1 && partition.elr[0] == 2);
    ck_assert(directory_is(s.image, 0, 1, 51));
    ck_assert_int_eq(partition_of(s.base, 1, 0).partition_epoch, 5);
    EXPECT_TRACE(&s.notes, "~orders ~orders-0 ");
    EXPECT_LOCAL(&s, 1, "follow:orders-0/epoch ");
    end(&s);
}

TEST(an_isr_change_is_no_election)
{
    scene s;
    play(&s, CHANGE_0 "isr=[1,2]");
    EXPECT_LOCAL(&s, 1, "lead:orders-0 ");
    EXPECT_LOCAL(&s, 2, "follow:orders-0 ");
    EXPECT_LOCAL(&s, 3, "");
    end(&s);
}

TEST(a_reassignment_deletes_starts_and_moves_replicas)
{
    scene s;
    play(&s, CHANGE_0 "replicas=[3,1] directories=[#54,#52] leader=3");
    EXPECT_LOCAL(&s, 1, "follow:orders-0/epoch/dir ");
    EXPECT_LOCAL(&s, 2, "delete:orders-0 ");
    EXPECT_LOCAL(&s, 3, "lead:orders-0/epoch/dir ");
    end(&s);
}

TEST(replicas_without_directories_can_be_resized)
{
    scene s;
    play(&s, "PARTITION_CHANGE@0 topic_id=#1 partition_id=1 replicas=[2,1,3,4]");
    ck_assert(directory_is(s.image, 1, 4, 0));
    end(&s);
}

/* Either of the two ids may sort first. */
TEST_LOOP(a_recreated_topic_is_deleted_before_it_is_started, 2)
{
    const char *const scripts[] = {"REMOVE_TOPIC topic_id=#1; TOPIC name=orders topic_id=#3;"
                                   "PARTITION topic_id=#3 partition_id=0 replicas=[1] leader=1",
                                   "REMOVE_TOPIC topic_id=#1; TOPIC name=orders topic_id=#2;"
                                   "PARTITION topic_id=#2 partition_id=0 replicas=[1] leader=1"};
    ck_assert(script_id(3).bytes[0] < script_id(1).bytes[0]);
    ck_assert(script_id(1).bytes[0] < script_id(2).bytes[0]);
    scene s;
    play(&s, scripts[_i]);
    EXPECT_TRACE(&s.notes, "-orders +orders +orders-0 -CONFIG ");
    EXPECT_LOCAL(&s, 1, "delete:orders-0/gone delete:orders-1/gone lead:orders-0/epoch/dir ");
    repl_meta_topic topic = {.size = sizeof topic};
    OK(repl_meta_image_topic(s.image, "orders", &topic));
    ck_assert_uint_eq(topic.partition_count, 1);
    ck_assert_uint_eq(repl_meta_image_count(s.image, REPL_META_PARTITION), 1);
    end(&s);
}

TEST(what_comes_and_goes_in_one_delta_leaves_no_trace)
{
    scene s;
    play(&s, "TOPIC name=brief topic_id=#2; PARTITION topic_id=#2 partition_id=0 replicas=[1];"
             "CONFIG resource_type=2 resource_name=brief name=a value=b; REMOVE_TOPIC topic_id=#2;"
             "ACCESS_CONTROL_ENTRY id=#71; REMOVE_ACCESS_CONTROL_ENTRY id=#71");
    EXPECT_TRACE(&s.notes, "");
    EXPECT_LOCAL(&s, 1, "");
    expect_same_content(s.w->engine, s.base, s.image);
    end(&s);
}

TEST(clear_elr_moves_only_partitions_that_have_one)
{
    scene s;
    play_on(&s, "TOPIC name=b topic_id=#2; PARTITION topic_id=#2 partition_id=9 last_known_elr=[1]",
            0, "CLEAR_ELR");
    EXPECT_TRACE(&s.notes, "~orders ~orders-0 ~b ~b-9 ");
    ck_assert_int_eq(partition_of(s.image, 1, 0).partition_epoch, 6);
    ck_assert_int_eq(partition_of(s.image, 1, 0).leader_epoch, 3);
    ck_assert_uint_eq(partition_of(s.image, 1, 0).elr_count, 0);
    ck_assert_uint_eq(partition_of(s.image, 2, 9).last_known_elr_count, 0);
    end(&s);
}

TEST(clear_elr_follows_a_recreated_name)
{
    scene s;
    play(&s, "REMOVE_TOPIC topic_id=#1; CLEAR_ELR; TOPIC name=orders topic_id=#2;"
             "PARTITION topic_id=#2 partition_id=0 eligible_leader_replicas=[1];"
             "CLEAR_ELR topic_name=orders");
    ck_assert_uint_eq(repl_meta_image_count(s.image, REPL_META_TOPIC), 1);
    ck_assert_uint_eq(partition_of(s.image, 2, 0).elr_count, 0);
    end(&s);
}

#define BROKER_CHANGE "BROKER_REGISTRATION_CHANGE broker_id=2 broker_epoch=20 "

TEST(a_registration_change_moves_only_what_it_names)
{
    scene s;
    play(&s, BROKER_CHANGE "log_dirs=[#55]");
    repl_meta_broker broker = {.size = sizeof broker};
    OK(repl_meta_image_broker(s.image, 2, &broker));
    ck_assert(broker.fenced && broker.in_controlled_shutdown);
    ck_assert_uint_eq(field_of(broker.record, "log_dirs").length, 1);
    ck_assert_uint_eq(field_of(broker.record, "cordoned_log_dirs").kind, REPL_META_VALUE_NULL);
    end(&s);

    play_on(&s, BROKER_CHANGE "log_dirs=[#55]", 0, BROKER_CHANGE "cordoned_log_dirs=[]");
    EXPECT_TRACE(&s.notes, "~REGISTER_BROKER ");
    OK(repl_meta_image_broker(s.image, 2, &broker));
    ck_assert_uint_eq(field_of(broker.record, "log_dirs").length, 1);
    ck_assert_uint_eq(field_of(broker.record, "cordoned_log_dirs").kind, REPL_META_VALUE_LIST);
    end(&s);

    play(&s, "UNFENCE_BROKER id=2 epoch=20; FENCE_BROKER id=1 epoch=10");
    ck_assert(!repl_meta_image_broker(s.image, 1, &broker) && broker.fenced);
    ck_assert(!repl_meta_image_broker(s.image, 2, &broker) && !broker.fenced);
    end(&s);
}

TEST(a_feature_record_for_kraft_version_is_ignored)
{
    scene s;
    play(&s, "FEATURE_LEVEL name=kraft.version feature_level=1");
    ck_assert_int_eq(repl_meta_image_feature(s.image, "kraft.version"), 0);
    ck_assert_int_eq(repl_meta_delta_version_change(s.delta), 0);
    expect_same_content(s.w->engine, s.base, s.image);
    end(&s);
}

TEST(a_snapshot_delta_drops_all_that_it_does_not_mention)
{
    scene s;
    play_on(&s, "", REPL_META_DELTA_SNAPSHOT,
            "TOPIC name=orders topic_id=#1; PARTITION topic_id=#1 partition_id=0 replicas=[1]"
            " leader=1 leader_epoch=3 partition_epoch=6 directories=[#51]");
    EXPECT_TRACE(&s.notes, "-FEATURE_LEVEL -REGISTER_BROKER -REGISTER_BROKER -REGISTER_CONTROLLER "
                           "~orders ~orders-0 -orders-1 -CONFIG -CONFIG -CLIENT_QUOTA "
                           "-ACCESS_CONTROL_ENTRY -USER_SCRAM_CREDENTIAL -DELEGATION_TOKEN ");
    EXPECT_LOCAL(&s, 1, "delete:orders-1 lead:orders-0 ");
    EXPECT_LOCAL(&s, 2, "delete:orders-0 delete:orders-1 ");
    ck_assert_int_eq(repl_meta_image_feature(s.image, "metadata.version"), 33);
    ck_assert_int_eq(repl_meta_image_next_producer_id(s.image), 2000);
    end(&s);
}

TEST(a_refused_record_names_its_cause_and_changes_nothing)
{
    static const struct {
        const char *script;
        int code;
        const char *cause;
    } cases[] = {
        {"FENCE_BROKER id=7", REPL_ECORRUPT, "FENCE_BROKER record: broker 7 is not registered"},
        {"UNFENCE_BROKER id=1 epoch=9", REPL_ECORRUPT, "epoch 10, not 9"},
        {BROKER_CHANGE "fenced=2", REPL_ECORRUPT, "fenced cannot be 2"},
        {BROKER_CHANGE "fenced=-1 in_controlled_shutdown=-1", REPL_ECORRUPT, "cannot be -1"},
        {"PARTITION topic_id=#2 partition_id=0", REPL_ECORRUPT, "is unknown"},
        {"REMOVE_TOPIC topic_id=#2", REPL_ECORRUPT, "is unknown"},
        {"PARTITION_CHANGE topic_id=#1 partition_id=2", REPL_ECORRUPT, "no partition 2"},
        {"PARTITION topic_id=#1 partition_id=2147483647", REPL_ELIMIT, "partition id 2147483647"},
        {"PARTITION topic_id=#1 partition_id=-1", REPL_ELIMIT, "partition id -1"},
        {CHANGE_0 "replicas=[1,2,3]", REPL_ECORRUPT, "3 replicas but 2 directories"},
        {CHANGE_0 "leader_recovery_state=2", REPL_ECORRUPT, "recovery state 2"},
        {"TOPIC name=orders topic_id=#2", REPL_ECORRUPT, "orders exists already"},
        {"TOPIC name=other topic_id=#1", REPL_ECORRUPT, "is in use"},
        {"TOPIC name=../up topic_id=#2", REPL_ECORRUPT, "not a legal one"},
        {"CLEAR_ELR topic_name=other", REPL_ECORRUPT, "no topic other"},
        {"REMOVE_ACCESS_CONTROL_ENTRY id=#71", REPL_ECORRUPT, "no ACL"},
        {"FEATURE_LEVEL name=metadata.version feature_level=6", REPL_EUNSUPPORTED, "6 is outside"},
        {"FEATURE_LEVEL name=metadata.version feature_level=34", REPL_EUNSUPPORTED, "34"},
        {"BEGIN_TRANSACTION", REPL_ECORRUPT, "only a log"}};
    scene s;
    play(&s, "");
    for (size_t i = 0; i < REPL__COUNT(cases); i++)
        FAILS(script_replay(s.w->engine, s.delta, cases[i].script, ERR), cases[i].code,
              cases[i].cause);
    trace_changes(&s.notes, s.delta);
    EXPECT_TRACE(&s.notes, "");
    OK(script_replay(s.w->engine, s.delta, "TOPIC name=other topic_id=#2", ERR));
    end(&s);
}

TEST(memory_follows_the_change_and_not_a_partition_id)
{
    scene s;
    play(&s, "");
    size_t before = s.w->live_bytes;
    OK(script_replay(s.w->engine, s.delta, "PARTITION topic_id=#1 partition_id=16777215", ERR));
    ck_assert_uint_lt(s.w->live_bytes - before, 4096);
    ck_assert_uint_eq(repl_meta_image_count(s.image, REPL_META_PARTITION), 2);
    end(&s);
}

TEST(a_delta_that_ran_out_of_memory_gives_no_image)
{
    scene s;
    play(&s, "");
    repl_meta_record *record = script_record(s.w->engine, "REMOVE_TOPIC topic_id=#1");
    s.w->fail_allocation = s.w->allocations + 2;
    FAILS(repl_meta_delta_replay(s.delta, record, ERR), REPL_ENOMEM, "out of memory");
    repl_meta_image *image;
    FAILS(repl_meta_delta_apply(s.delta, NULL, &image, ERR), REPL_EMISUSE, "only be freed");
    repl_meta_record_free(record);
    end(&s);
}
