/* A host that manages its node in process. */
#include "kraft.h"
#include "managed.h"
#include "protocol/controller.h"
#include "protocol/create_topics.h"

static const repl_admin_request create_u = {
    .size = sizeof create_u, .action = REPL_ADMIN_CREATE, .topic = "u"};

static void expect_refusal(int rc, int kafka_code)
{
    ck_assert_int_eq(rc, REPL_EREJECTED);
    ck_assert_int_eq(test_error.kafka_code, kafka_code);
}

static int partitions_of(const site *s, const char *name)
{
    repl_meta_topic topic = {.size = sizeof topic};
    return repl_meta_image_topic(repl_node_image(s->node), name, &topic)
               ? 0
               : (int)topic.partition_count;
}

TEST(what_is_done_survives_a_power_cut)
{
    rig *r = rig_new();
    site *s = managed_site(r);
    OK(MANAGE(s, REPL_ADMIN_CREATE, .topic = "u", .partitions = 2,
              .settings = SETTINGS("retention.ms=5000", "segment.ms=7000")));
    OK(MANAGE(s, REPL_ADMIN_GROW, .topic = "u", .partitions = 3));
    OK(MANAGE(s, REPL_ADMIN_SET_TOPIC, .topic = "u",
              .settings = SETTINGS("segment.ms", "flush.ms=9")));
    OK(MANAGE(s, REPL_ADMIN_SET_CLUSTER, .settings = SETTINGS("log.roll.ms=8000")));
    OK(MANAGE(s, REPL_ADMIN_SET_BROKER, .settings = SETTINGS("log.cleaner.backoff.ms=77")));
    OK(MANAGE(s, REPL_ADMIN_DELETE, .topic = "t"));
    site_cut_power(s);
    OK(combined_start(s));
    ck_assert(partitions_of(s, "u") == 3 && partitions_of(s, "t") == 0);
    ck_assert_uint_eq(site_stats(s).leaders, 3);
    ck_assert_str_eq(managed_setting(s, "u", "retention.ms"), "5000");
    ck_assert_str_eq(managed_setting(s, "u", "flush.ms"), "9");
    ck_assert_str_eq(managed_setting(s, "u", "segment.ms"), "8000");
    ck_assert_str_eq(managed_setting(s, NULL, "log.cleaner.backoff.ms"), "77");
    rig_free(r);
}

TEST(without_host_jobs_the_call_blocks_and_the_log_is_ready)
{
    rig *r = rig_new();
    site *s = site_new(r, 1);
    world_restart(s->w, s->env_flags = 0);
    OK(combined_start(s));
    repl_admin *admin = NULL;
    OK(repl_admin_start(s->node, &create_u, &admin, ERR));
    OK(repl_admin_status(admin, ERR));
    repl_event event = {.size = sizeof event};
    while (event.kind != REPL_EVENT_ADMIN_DONE)
        OK(repl_engine_next_event(s->w->engine, &event));
    ck_assert_ptr_eq(event.subject, admin);
    ck_assert_uint_eq(site_partition(s, "u").role, REPL_ROLE_LEADER);
    repl_admin_free(admin);
    rig_free(r);
}

TEST(a_refusal_has_kafkas_code_and_changes_nothing)
{
    rig *r = rig_new();
    site *s = managed_site(r);
    int64_t before = managed_offset(s);
    expect_refusal(MANAGE(s, REPL_ADMIN_CREATE, .topic = "t"), KAFKA_TOPIC_ALREADY_EXISTS);
    expect_refusal(MANAGE(s, REPL_ADMIN_CREATE, .topic = "../u"), KAFKA_INVALID_TOPIC_EXCEPTION);
    expect_refusal(MANAGE(s, REPL_ADMIN_CREATE, .topic = "u", .partitions = 1000000),
                   KAFKA_POLICY_VIOLATION);
    expect_refusal(MANAGE(s, REPL_ADMIN_CREATE, .topic = "u", .replication_factor = 2),
                   KAFKA_INVALID_REPLICATION_FACTOR);
    FAILS(MANAGE(s, REPL_ADMIN_SET_TOPIC, .topic = "t", .settings = SETTINGS("retention.ms=soon")),
          REPL_EREJECTED, "retention.ms");
    expect_refusal(MANAGE(s, REPL_ADMIN_SET_BROKER, .settings = SETTINGS("node.id=2")),
                   KAFKA_INVALID_REQUEST);
    expect_refusal(MANAGE(s, REPL_ADMIN_DELETE, .topic = "u"), KAFKA_UNKNOWN_TOPIC_OR_PARTITION);
    expect_refusal(MANAGE(s, REPL_ADMIN_GROW, .topic = "t", .partitions = 1),
                   KAFKA_INVALID_PARTITIONS);
    expect_refusal(MANAGE(s, REPL_ADMIN_REASSIGN, .topic = "t", .replicas = (int32_t[]){7},
                          .replica_count = 1),
                   KAFKA_INVALID_REPLICA_ASSIGNMENT);
    expect_refusal(MANAGE(s, REPL_ADMIN_REASSIGN, .topic = "t"), KAFKA_NO_REASSIGNMENT_IN_PROGRESS);
    expect_refusal(MANAGE(s, REPL_ADMIN_ELECT, .topic = "t"), KAFKA_ELECTION_NOT_NEEDED);
    expect_refusal(MANAGE(s, REPL_ADMIN_ELECT_UNCLEAN, .topic = "t", .partition = 1),
                   KAFKA_UNKNOWN_TOPIC_OR_PARTITION);
    ck_assert_int_eq(managed_offset(s), before);
    rig_free(r);
}

TEST(a_request_that_makes_no_sense_is_not_sent)
{
    rig *r = rig_new();
    site *s = managed_site(r);
    char value[2];
    FAILS(MANAGE(s, 99, .topic = "t"), REPL_EINVAL, "unknown action");
    FAILS(MANAGE(s, REPL_ADMIN_DELETE), REPL_EINVAL, "lacks its topic");
    FAILS(MANAGE(s, REPL_ADMIN_DELETE, .topic = "t", .partition = 1), REPL_EINVAL, "does not use");
    FAILS(MANAGE(s, REPL_ADMIN_SET_CLUSTER, .topic = "t"), REPL_EINVAL, "does not use");
    FAILS(MANAGE(s, REPL_ADMIN_CREATE, .topic = "u", .replication_factor = 65537), REPL_EINVAL,
          "range");
    FAILS(repl_node_get_setting(s->node, "u", "flush.ms", value, 2, ERR), REPL_ENOTFOUND,
          "no topic");
    FAILS(repl_node_get_setting(s->node, "t", "flush", value, 2, ERR), REPL_ENOTFOUND,
          "no setting");
    FAILS(repl_node_get_setting(s->node, "t", "flush.ms", value, 2, ERR), REPL_ELIMIT, "20 bytes");
    site *hosted = site_new(r, 2);
    hosted->options.cluster_id = "theirs";
    OK(site_start(hosted, REPL_NODE_HOSTED, NULL));
    FAILS(manage(hosted, &create_u), REPL_EMISUSE, "no controller");
    rig_free(r);
}

TEST(a_handle_may_go_before_its_answer_or_after_its_node)
{
    rig *r = rig_new();
    site *s = managed_site(r);
    repl_admin *early = NULL;
    repl_admin *late = NULL;
    s->w->paused = true;
    OK(repl_admin_start(s->node, &create_u, &early, ERR));
    OK(repl_admin_start(s->node, &create_u, &late, ERR));
    FAILS(repl_admin_status(late, ERR), REPL_EAGAIN, "under way");
    repl_admin_free(early);
    site_stop(s);
    s->w->paused = false;
    FAILS(repl_admin_status(late, ERR), REPL_ETIMEDOUT, "no controller answered");
    repl_admin_free(late);
    rig_free(r);
}

TEST(under_other_controllers_it_is_done_when_this_broker_has_the_topic)
{
    kraft k;
    kraft_prepare(&k, "FEATURE_LEVEL name=metadata.version feature_level=25");
    OK(kraft_start(&k));
    repl_admin *admin = NULL;
    OK(repl_admin_start(k.broker->node, &create_u, &admin, ERR));
    repl__created_topic made = {.name = repl__span_of("u"), .error = KAFKA_NOT_CONTROLLER};
    repl__create_topics_response answer = {.topics = {&made, 1}};
    puppet_answer(puppet_expect(k.controller, &repl__create_topics_api), &answer);
    net_advance(k.r->n, 1000);
    made = (repl__created_topic){.name = made.name, .id = script_id(5)};
    puppet_answer(puppet_expect(k.controller, &repl__create_topics_api), &answer);
    net_advance(k.r->n, 1000);
    FAILS(repl_admin_status(admin, ERR), REPL_EAGAIN, "under way");
    kraft_commit(&k, "TOPIC name=u topic_id=#5;PARTITION partition_id=0 topic_id=#5 replicas=[1] "
                     "isr=[1] leader=1");
    OK(repl_admin_status(admin, ERR));
    repl_admin_free(admin);

    OK(repl_admin_start(k.broker->node, &create_u, &admin, ERR));
    net_advance(k.r->n, 30000);
    FAILS(repl_admin_status(admin, ERR), REPL_ETIMEDOUT, "no controller answered");
    repl_admin_free(admin);
    kraft_finish(&k);
}

TEST(any_one_allocation_may_fail)
{
    for (uint64_t nth = 1, was_reached = 1; was_reached; nth++) {
        rig *r = rig_new();
        site *s = managed_site(r);
        s->w->fail_allocation = s->w->allocations + nth;
        int rc = MANAGE(s, REPL_ADMIN_CREATE, .topic = "u", .settings = SETTINGS("flush.ms=9"));
        was_reached = s->w->allocations >= s->w->fail_allocation;
        s->w->fail_allocation = 0;
        site_stop(s);
        OK(combined_start(s));
        if (!rc || partitions_of(s, "u"))
            ck_assert_str_eq(managed_setting(s, "u", "flush.ms"), "9");
        rig_free(r);
    }
}
