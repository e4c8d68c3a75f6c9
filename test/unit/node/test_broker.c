#include "kraft.h"

#include "broker/configs.h"
#include "log/log.h"
#include "node/node.h"
#include "protocol/controller.h"
#include "protocol/describe_cluster.h"
#include "protocol/describe_configs.h"
#include "protocol/init_producer_id.h"
#include "protocol/log_dirs.h"

#define ENDPOINT " end_points.0.name=PLAINTEXT end_points.0.host=here end_points.0.port=9001;"
#define PARTITION_0 "PARTITION@0 partition_id=0 leader_epoch=0 partition_epoch=0 "
#define CHANGE_T0 "PARTITION_CHANGE@0 topic_id=#1 partition_id=0 "
#define SET_ON_BROKER "CONFIG resource_type=4 resource_name='1 "
#define SET_ON_T "CONFIG resource_type=2 resource_name=t "

static const char cluster[] =
    "FEATURE_LEVEL name=metadata.version feature_level=33;"
    "REGISTER_BROKER broker_id=1 fenced=0 rack=east" ENDPOINT
    "REGISTER_BROKER broker_id=2 fenced=1" ENDPOINT "TOPIC name=t topic_id=#1;" PARTITION_0
    "topic_id=#1 replicas=[1,2] isr=[1] leader=1";

static kraft k;

static guest *start_with_records(void)
{
    kraft_prepare(&k, cluster);
    OK(kraft_start(&k));
    guest *g = guest_new(k.broker);
    ck_assert_int_eq(guest_produce(g, "t", 3), 0);
    return g;
}

static int64_t setting_of_t(repl__setting_id id)
{
    repl_log *log = NULL;
    OK(repl_store_get(repl_node_store(k.broker->node), "t", 0, &log, ERR));
    return repl__log_setting(log, id);
}

static size_t count_strays(void)
{
    const repl__env *env = &k.broker->w->engine->env;
    repl__listing listing = {0};
    OK(repl__fs_list(env, DIR, &listing, ERR));
    size_t count = 0;
    for (size_t i = 0; i < listing.count; i++)
        count += repl__ends_with(listing.entries[i].name, "-stray");
    repl__listing_release(env, &listing);
    return count;
}

TEST(metadata_lists_live_brokers_and_describe_cluster_fenced_ones_too)
{
    guest *g = start_with_records();
    repl__metadata_response answer = guest_metadata(g, "t");
    ck_assert(answer.brokers.count == 1 && repl__span_is(answer.brokers.items->rack, "east"));
    ck_assert_int_eq(*answer.topics.items->partitions.items->offline_replicas.items, 2);
    repl__describe_cluster_request request = {.endpoint_type = 1, .include_fenced = true};
    repl__describe_cluster_response described;
    guest_call(g, &repl__describe_cluster_api, 2, &request, &described);
    ck_assert(described.brokers.count == 2 && described.brokers.items[1].is_fenced);
    request.endpoint_type = 2;
    guest_call(g, &repl__describe_cluster_api, 2, &request, &described);
    ck_assert_int_eq(described.error, KAFKA_MISMATCHED_ENDPOINT_TYPE);
    kraft_finish(&k);
}

TEST_LOOP(the_log_directory_lists_only_what_it_holds, 10)
{
    guest *g = start_with_records();
    kraft_commit(&k, "TOPIC name=far topic_id=#2;" PARTITION_0
                     "topic_id=#2 replicas=[2] isr=[2] leader=2");
    repl__log_dirs_topic named[] = {{repl__span_of("absent"), {(int32_t[]){0}, 1}},
                                    {repl__span_of("far"), {(int32_t[]){0}, 1}},
                                    {repl__span_of("t"), {(int32_t[]){-1, 0, 7}, 3}}};
    repl__describe_log_dirs_request request = {{_i % 2 ? named : NULL, _i % 2 ? 3 : 0}};
    repl__describe_log_dirs_response described;
    guest_call(g, &repl__describe_log_dirs_api, (int16_t)(1 + _i / 2), &request, &described);
    const repl__described_dir *dir = described.dirs.items;
    ck_assert(described.dirs.count == 1 && repl__span_is(dir->path, DIR));
    ck_assert(dir->topics.count == 1 && repl__span_is(dir->topics.items->name, "t"));
    ck_assert_uint_eq(dir->topics.items->partitions.count, 1);
    ck_assert_int_eq(dir->topics.items->partitions.items->length_bytes, rig_batch(k.r, 3).length);
    ck_assert_int_eq(dir->usable_bytes, -1);
    kraft_finish(&k);
}

static int move_log(guest *g, int32_t index, const char *path)
{
    repl__log_dirs_topic topic = {repl__span_of("t"), {&index, 1}};
    repl__wanted_dir dir = {repl__span_of(path), {&topic, 1}};
    repl__alter_log_dirs_response altered;
    guest_call(g, &repl__alter_log_dirs_api, 2, &(repl__alter_log_dirs_request){{&dir, 1}},
               &altered);
    return altered.topics.items->partitions.items->error;
}

TEST(a_log_moves_only_to_where_it_is)
{
    guest *g = start_with_records();
    ck_assert_int_eq(move_log(g, 0, DIR), 0);
    ck_assert_int_eq(move_log(g, 1, DIR), KAFKA_REPLICA_NOT_AVAILABLE);
    ck_assert_int_eq(move_log(g, 0, "/other"), REPL__LOG_DIR_NOT_FOUND);
    kraft_finish(&k);
}

static int refuse_administration(void *user, repl_conn *conn, uint32_t operation, const char *topic)
{
    (void)user;
    (void)conn;
    (void)topic;
    return operation != REPL_ACCESS_ADMINISTER;
}

TEST(the_log_directory_is_for_administrators)
{
    kraft_prepare(&k, cluster);
    k.broker->options.authorize = refuse_administration;
    OK(kraft_start(&k));
    guest *g = guest_new(k.broker);
    repl__describe_log_dirs_response described;
    guest_call(g, &repl__describe_log_dirs_api, 5, &(repl__describe_log_dirs_request){0},
               &described);
    ck_assert(described.error == KAFKA_CLUSTER_AUTHORIZATION_FAILED && !described.dirs.count);
    ck_assert_int_eq(move_log(g, 0, DIR), KAFKA_CLUSTER_AUTHORIZATION_FAILED);
    kraft_finish(&k);
}

TEST(only_an_unfenced_follower_is_proposed_and_the_controller_commits_it)
{
    guest *g = start_with_records();
    guest_fetch(g, "t", 3, 2);
    net_advance(k.r->n, 500);
    ck_assert_ptr_null(puppet_waiting(k.controller, &repl__alter_partition_api));
    kraft_commit(&k, "UNFENCE_BROKER id=2 epoch=0");
    guest_fetch(g, "t", 3, 2);
    puppet_request *request = puppet_expect(k.controller, &repl__alter_partition_api);
    ck_assert_uint_eq(site_partition(k.broker, "t").isr_count, 1);
    repl__alter_response_partition verdict = {
        .leader_id = 1, .isr = {(int32_t[]){1, 2}, 2}, .partition_epoch = 1};
    repl__alter_response_topic topic = {script_id(1), {&verdict, 1}};
    puppet_answer(request, &(repl__alter_response){.topics = {&topic, 1}});
    net_run(k.r->n);
    ck_assert_uint_eq(site_partition(k.broker, "t").isr_count, 2);
    kraft_finish(&k);
}

TEST(producer_ids_come_from_the_controller_in_blocks)
{
    guest *g = start_with_records();
    repl__init_producer_id_request request = {.producer_id = -1, .producer_epoch = -1};
    repl__init_producer_id_response response;
    for (int64_t first = 5000; first <= 6000; first += 1000) {
        guest_send(g, &repl__init_producer_id_api, 5, &request);
        puppet_answer(puppet_expect(k.controller, &repl__allocate_ids_api),
                      &(repl__allocate_ids_response){.first_id = first, .count = 2});
        ck_assert(guest_receive(g, &repl__init_producer_id_api, 5, &response));
        ck_assert_int_eq(response.producer_id, first);
        ck_assert_int_eq(guest_producer_id(g), first + 1);
    }
    kraft_finish(&k);
}

TEST(the_limits_on_a_records_time_are_those_of_the_clusters_release)
{
    start_with_records();
    kraft_commit(&k, "FEATURE_LEVEL name=metadata.version feature_level=21");
    ck_assert_int_eq(setting_of_t(REPL__TIMESTAMP_AFTER_MAX_MS), INT64_MAX);
    kraft_commit(&k, SET_ON_BROKER "name=log.message.timestamp.difference.max.ms value='9");
    ck_assert_int_eq(setting_of_t(REPL__TIMESTAMP_BEFORE_MAX_MS), 9);
    kraft_commit(&k, SET_ON_T "name=message.timestamp.difference.max.ms value='7;" SET_ON_T
                              "name=message.timestamp.before.max.ms value='5");
    ck_assert_int_eq(setting_of_t(REPL__TIMESTAMP_AFTER_MAX_MS), 7);
    ck_assert_int_eq(setting_of_t(REPL__TIMESTAMP_BEFORE_MAX_MS), 5);
    kraft_commit(&k, "FEATURE_LEVEL name=metadata.version feature_level=22");
    ck_assert_int_eq(setting_of_t(REPL__TIMESTAMP_AFTER_MAX_MS), 3600000);
    kraft_finish(&k);
}

TEST_LOOP(a_stopping_broker_fetches_only_where_it_is_in_sync, 2)
{
    start_with_records();
    puppet *leader = puppet_new(k.r->n, k.r->clients, 2);
    kraft_commit(&k, "REGISTER_BROKER broker_id=2 fenced=0 end_points.0.name=PLAINTEXT "
                     "end_points.0.host=java end_points.0.port=2");
    OK(repl_node_stop(k.broker->node, ERR));
    kraft_commit(&k, _i ? CHANGE_T0 "leader=2 isr=[1,2]" : CHANGE_T0 "leader=2 isr=[2]");
    net_advance(k.r->n, 1000);
    ck_assert_uint_eq(leader->connections_so_far, _i);
    ck_assert_int_eq(site_partition(k.broker, "t").leader, 2);
    puppet_free(leader);
    kraft_finish(&k);
}

static int judge_change(const char *broker, const char *name)
{
    repl__alterable_config change = {repl__span_of(name), REPL__CONFIG_SET, repl__span_of("x")};
    repl__alterable_resource entry = {
        REPL_META_RESOURCE_BROKER, repl__span_of(broker), {&change, 1}};
    return repl__broker_check_alteration(&k.broker->node->broker, &entry, ERR);
}

TEST(new_keys_are_passed_on_only_if_another_broker_may_take_them)
{
    static const char *const names[] = {"ssl.key.password", "sasl.jaas.config",
                                        "listener.name.safe.ssl.keystore.location",
                                        "max.connections.per.ip.overrides"};
    start_with_records();
    for (size_t i = 0; i < REPL__COUNT(names); i++) {
        OK(judge_change("2", names[i]));
        OK(judge_change("", names[i]));
        FAILS(judge_change("1", names[i]), REPL_EREJECTED, "Cannot update");
    }
    kraft_finish(&k);
}

TEST(settings_come_from_the_topic_then_the_broker_then_the_cluster_then_kafka)
{
    guest *g = start_with_records();
    ck_assert_int_eq(setting_of_t(REPL__RETENTION_MS), 604800000);
    kraft_commit(&k, "CONFIG resource_type=4 resource_name=' name=log.retention.ms value='3000000");
    ck_assert_int_eq(setting_of_t(REPL__RETENTION_MS), 3000000);
    kraft_commit(&k,
                 "CONFIG resource_type=4 resource_name='1 name=log.retention.ms value='2000000");
    ck_assert_int_eq(setting_of_t(REPL__RETENTION_MS), 2000000);
    kraft_commit(&k, SET_ON_T "name=retention.ms value='1000000;" SET_ON_T "name=other value=x");
    ck_assert_int_eq(setting_of_t(REPL__RETENTION_MS), 1000000);
    kraft_commit(&k, SET_ON_T "name=retention.ms value=null");
    /* Kafka ignores a topic's name for a setting in a broker's resource. */
    kraft_commit(&k, "CONFIG resource_type=4 resource_name='1 name=retention.ms value='1");
    ck_assert_int_eq(setting_of_t(REPL__RETENTION_MS), 2000000);

    repl__span keys[] = {repl__span_of("other"), repl__span_of("retention.ms")};
    repl__describe_configs_resource asked[] = {{2, repl__span_of("t"), {keys, 2}},
                                               {2, repl__span_of("u"), {NULL, 0}}};
    repl__describe_configs_response answer;
    guest_call(g, &repl__describe_configs_api, 4,
               &(repl__describe_configs_request){.resources = {asked, 2}}, &answer);
    ck_assert_uint_eq(answer.results.items[0].entries.count, 1);
    ck_assert(repl__span_is(answer.results.items[0].entries.items->value, "2000000"));
    ck_assert_int_eq(answer.results.items[1].error, KAFKA_UNKNOWN_TOPIC_OR_PARTITION);

    kraft_commit(&k, SET_ON_T "name=min.insync.replicas value='2");
    ck_assert_int_eq(guest_produce(g, "t", 1), KAFKA_NOT_ENOUGH_REPLICAS);
    kraft_finish(&k);
}

static int64_t leader_rate(void)
{
    return repl__node_setting(k.broker->w->engine, &k.broker->node->broker.settings,
                              REPL__LEADER_THROTTLED_RATE);
}

TEST(a_throttled_rate_comes_from_the_metadata_or_else_from_the_node)
{
    kraft_prepare(&k, cluster);
    site_set(k.broker, "leader.replication.throttled.rate", "1000");
    OK(kraft_start(&k));
    const repl_engine *engine = k.broker->w->engine;
    kraft_commit(&k, "CONFIG resource_type=4 resource_name=' name=min.insync.replicas value='1");
    ck_assert_int_eq(leader_rate(), 1000);
    kraft_commit(&k, SET_ON_BROKER "name=leader.replication.throttled.rate value='50");
    ck_assert_int_eq(leader_rate(), 50);
    ck_assert_int_eq(repl__setting(engine, REPL__LEADER_THROTTLED_RATE), 1000);
    kraft_commit(&k, SET_ON_BROKER "name=leader.replication.throttled.rate value=null");
    ck_assert_int_eq(leader_rate(), 1000);
    kraft_finish(&k);
}

TEST(a_throttled_rate_from_the_metadata_does_not_become_the_next_node_s_own)
{
    kraft_prepare(&k, cluster);
    site_set(k.broker, "leader.replication.throttled.rate", "1000");
    OK(kraft_start(&k));
    kraft_commit(&k, SET_ON_BROKER "name=leader.replication.throttled.rate value='50");
    site_stop(k.broker);
    OK(kraft_start(&k));
    kraft_commit(&k, SET_ON_BROKER "name=leader.replication.throttled.rate value=null");
    ck_assert_int_eq(leader_rate(), 1000);
    kraft_finish(&k);
}

TEST(a_retention_that_cannot_be_read_expires_nothing)
{
    start_with_records();
    ck_assert_int_ne(setting_of_t(REPL__CLEANUP_POLICY), 0);
    kraft_commit(&k, SET_ON_T "name=retention.ms value=forever");
    ck_assert_int_eq(setting_of_t(REPL__CLEANUP_POLICY), 0);
    site_expect_message(k.broker, "retention.ms");
    kraft_finish(&k);
}

TEST(the_engine_s_retention_waits_until_the_topic_s_is_known)
{
    start_with_records();
    kraft_commit(&k, SET_ON_T "name=retention.ms value='-1");
    site_stop(k.broker);
    site_set(k.broker, "log.retention.ms", "1");
    site_set(k.broker, "log.retention.check.interval.ms", "10");
    k.registration_error = KAFKA_DUPLICATE_BROKER_REGISTRATION;
    OK(kraft_start(&k));
    ck_assert_uint_eq(site_stats(k.broker).state, REPL_NODE_STARTING);
    k.registration_error = 0;
    rig_converge(k.r);
    ck_assert_int_eq(guest_fetch(guest_new(k.broker), "t", 0, -1).error, 0);
    char policy[32];
    OK(repl_engine_get(k.broker->w->engine, "cleanup.policy", policy, sizeof policy, ERR));
    ck_assert_str_eq(policy, "delete");
    kraft_finish(&k);
}

static const char *const removals[] = {
    CHANGE_T0 "replicas=[2] isr=[2] leader=2",
    "REMOVE_TOPIC topic_id=#1",
    "REMOVE_TOPIC topic_id=#1; TOPIC name=t topic_id=#2;" PARTITION_0
    "topic_id=#2 replicas=[1] isr=[1] leader=1",
};

TEST_LOOP(a_log_is_deleted_if_its_removal_is_seen_and_else_kept_as_a_stray, 6)
{
    bool is_seen = _i < 3;
    bool is_recreated = _i % 3 == 2;
    start_with_records();
    if (!is_seen)
        site_stop(k.broker);
    kraft_commit(&k, removals[_i % 3]);
    if (!is_seen)
        OK(kraft_start(&k));
    ck_assert_uint_eq(count_strays(), !is_seen);
    ck_assert_int_eq(memfs_exists(k.broker->w->disk, DIR "/t-0"), is_recreated);
    if (is_recreated)
        ck_assert_int_eq(guest_fetch(guest_new(k.broker), "t", 0, -1).high_watermark, 0);
    kraft_finish(&k);
}

TEST(a_stopping_broker_serves_until_the_controller_lets_it_go)
{
    guest *g = start_with_records();
    OK(repl_node_stop(k.broker->node, ERR));
    rig_converge(k.r);
    ck_assert_uint_eq(site_stats(k.broker).state, REPL_NODE_STOPPING);
    ck_assert_int_eq(guest_produce(g, "t", 1), 0);
    k.may_shut_down = true;
    rig_converge(k.r);
    ck_assert_uint_eq(site_stats(k.broker).state, REPL_NODE_STOPPED);
    ck_assert_ptr_null(g->conn);
    kraft_finish(&k);
}

TEST(an_unsupported_feature_level_or_acls_stop_the_start_with_no_stray)
{
    start_with_records();
    site_stop(k.broker);
    kraft_commit(&k, "REMOVE_TOPIC topic_id=#1; ACCESS_CONTROL_ENTRY id=#70 resource_type=2 "
                     "resource_name=t pattern_type=3");
    FAILS(kraft_start(&k), REPL_EUNSUPPORTED, "repl.ignore.acls");
    site_stop(k.broker);
    k.registration_error = KAFKA_UNSUPPORTED_VERSION;
    ck_assert_int_ne(kraft_start(&k), 0);
    ck_assert_ptr_nonnull(strstr(test_error.message, "feature"));
    ck_assert(memfs_exists(k.broker->w->disk, DIR "/t-0"));
    kraft_finish(&k);
}

TEST(a_broker_survives_any_one_failed_allocation)
{
    for (uint64_t nth = 1, was_reached = 1; was_reached; nth++) {
        kraft_prepare(&k, cluster);
        world *w = k.broker->w;
        w->fail_allocation = w->allocations + nth;
        kraft_start(&k);
        kraft_commit(&k, SET_ON_T "name=retention.ms value='-1");
        was_reached = w->allocations >= w->fail_allocation;
        w->fail_allocation = 0;
        site_stop(k.broker);
        OK(kraft_start(&k));
        ck_assert_int_eq(guest_produce(guest_new(k.broker), "t", 1), 0);
        ck_assert_int_eq(setting_of_t(REPL__RETENTION_MS), -1);
        kraft_finish(&k);
    }
}
