/* Activation, feature levels, the versions of records, and who may ask for what. */
#include "protocol/update_features.h"
#include "server/server.h"
#include "support/rig.h"

#define MV "metadata.version"
#define ELR "eligible.leader.replicas.version"

TEST(an_empty_log_gets_the_newest_features_in_a_transaction)
{
    rig *r = rig_new(1, (repl__decider_policy){0});
    OK(repl_engine_set(r->w->engine, "min.insync.replicas", "2", ERR));
    rig_fail_over(r);
    WROTE(r, "BEGIN_TRANSACTION FEATURE_LEVEL*6 CONFIG END_TRANSACTION");
    EQ(repl_meta_image_feature(r->tip.image, MV), RIG_NEWEST);
    EQ(repl_meta_image_feature(r->tip.image, "transaction.version"), 2);
    ck_assert_str_eq(
        repl_meta_image_config(r->tip.image, REPL_META_RESOURCE_BROKER, "", "min.insync.replicas"),
        "2");
    rig_fail_over(r);
    WROTE(r, "");
    rig_free(r);
}

TEST(bootstrap_records_of_any_kind_are_copied)
{
    rig *source = rig_cluster(RIG_NEWEST, false, 1);
    EQ(rig_create(source, "t", "1", "retention.ms=5"), 0);
    EQ(rig_allocate_ids(source, 1), 0);
    rig *r = rig_new(2, (repl__decider_policy){0});
    r->fails_allocations = true;
    rig_run(r, &repl__activate_operation, &(repl__activation){.bootstrap = source->tip.image},
            NULL);
    WROTE(r, "BEGIN_TRANSACTION FEATURE_LEVEL REGISTER_BROKER TOPIC PARTITION CONFIG PRODUCER_IDS "
             "END_TRANSACTION");
    rig_free(r);
    rig_free(source);
}

TEST(an_interrupted_bootstrap_is_aborted_and_begun_again)
{
    rig *r = rig_new(1, (repl__decider_policy){0});
    repl__imported_topic topic = {.name = {"t", 1}, .partition_count = 10001};
    repl__activation activation = {.import = &(repl__import){.topics = {&topic, 1}}};
    repl__log_tip lost = {repl_meta_image_retain(r->tip.image), 0, 0};
    repl__controller_call call = {.operation = &repl__activate_operation, .request = &activation};
    OK(repl__decide(&r->decider, &call, &lost, &r->log, ERR));
    repl_meta_image_release(lost.image);
    r->log.length = 12 + (size_t)repl__load_i32(r->log.data + 8);
    r->tip.next_offset = REPL__MOST_BATCH_RECORDS;
    OK(repl_meta_loader_feed(r->loader, r->log.data, r->log.length, ERR));

    topic.partition_count = 1;
    activation.is_in_transaction = true;
    rig_run(r, &repl__activate_operation, &activation, NULL);
    WROTE(r, "ABORT_TRANSACTION BEGIN_TRANSACTION FEATURE_LEVEL*6 CONFIG TOPIC PARTITION "
             "END_TRANSACTION");
    rig_start(r, 1, false);
    EQ(rig_partition(r, "t", 0).leader, 1);
    rig_free(r);
}

TEST(records_have_the_version_that_the_level_allows)
{
    static const struct {
        int level, registration, partition;
    } cases[] = {{7, 1, 0},  {8, 2, 0},  {12, 2, 0}, {13, 2, 0}, {16, 2, 0},
                 {17, 3, 1}, {22, 3, 1}, {23, 3, 2}, {29, 3, 2}, {30, 4, 2}};
    for (size_t i = 0; i < REPL__COUNT(cases); i++) {
        int level = cases[i].level;
        rig *r = rig_cluster(level, false, 0);
        WROTE(r, level < 13 ? "FEATURE_LEVEL" : "BEGIN_TRANSACTION FEATURE_LEVEL END_TRANSACTION");
        rig_start(r, 1, false);
        EQ(rig_create(r, "t", "1", ""), 0);
        rig_fence(r, 1);
        EQ(r->record_versions[REPL_META_REGISTER_BROKER], cases[i].registration);
        EQ(r->record_versions[REPL_META_PARTITION], cases[i].partition);
        EQ(r->record_versions[REPL_META_PARTITION_CHANGE], cases[i].partition);
        EQ(r->record_versions[REPL_META_BROKER_REGISTRATION_CHANGE], 0);
        EQ(rig_house(r, 1, "t", 0, rig_directory(1, 0)),
           level < 17 ? KAFKA_UNSUPPORTED_VERSION : 0);
        repl__heartbeat_request request = rig_heartbeat(r, 1);
        request.want_fence = true;
        request.cordoned_directories.items = &(repl_uuid){{0}};
        rig_beat(r, request);
        WROTE(r, level < 30 ? "" : "BROKER_REGISTRATION_CHANGE");
        rig_free(r);
    }
}

TEST(a_level_needs_the_right_direction_and_a_downgrade_must_lose_nothing)
{
    static const struct {
        const char *name;
        int level, type, error;
    } steps[] = {{MV, 22, REPL__SAFE_DOWNGRADE, 95},
                 {MV, 22, 0, 95},
                 {MV, RIG_NEWEST + 1, REPL__UPGRADE, 95},
                 {ELR, 1, REPL__UPGRADE, 95},
                 {"no.such", 0, REPL__UPGRADE, 95},
                 {"group.version", -1, REPL__SAFE_DOWNGRADE, 95},
                 {"kraft.version", 1, REPL__UPGRADE, 95},
                 {MV, 22, REPL__UPGRADE, 0},
                 {MV, 17, REPL__UPGRADE, 95},
                 {MV, 16, REPL__UNSAFE_DOWNGRADE, 95},
                 {MV, 17, REPL__SAFE_DOWNGRADE, 0},
                 {"group.version", 1, REPL__UPGRADE, 0},
                 {"group.version", 0, REPL__SAFE_DOWNGRADE, 0}};
    rig *r = rig_cluster(20, false, 1);
    for (size_t i = 0; i < REPL__COUNT(steps); i++) {
        int error = rig_update_feature(r, steps[i].name, steps[i].level, steps[i].type);
        ck_assert_msg(error == steps[i].error, "step %zu got %d", i, error);
        WROTE(r, error ? "" : "FEATURE_LEVEL");
    }
    r->version = 0;
    EQ(rig_update_feature(r, MV, 19, REPL__UPGRADE), 0);
    EQ(rig_update_feature(r, MV, 18, REPL__SAFE_DOWNGRADE), 0);
    rig_free(r);
}

TEST(a_fenced_broker_or_another_controller_can_veto_a_level)
{
    rig *r = rig_cluster(20, false, 0);
    repl__registration_request request = rig_registration(r, 2, false);
    request.features.items[0].max_level = 21;
    EQ(rig_register(r, &request), 0);
    EQ(rig_update_feature(r, MV, 22, REPL__UPGRADE), KAFKA_INVALID_UPDATE_VERSION);
    EQ(rig_unregister(r, 2), 0);
    EQ(rig_update_feature(r, MV, 22, REPL__UPGRADE), 0);
    repl__membership_response reply;
    rig_run(r, &repl__register_controller_operation,
            &(repl__register_controller_request){.controller_id = 7}, &reply);
    EQ(rig_update_feature(r, MV, 23, REPL__UPGRADE), KAFKA_INVALID_UPDATE_VERSION);
    rig_free(r);
}

TEST(updates_go_together_and_turning_elr_on_settles_the_minimum_isr)
{
    rig *r = rig_cluster(20, false, 1);
    EQ(rig_alter(r, REPL_META_RESOURCE_BROKER, "1", REPL__CONFIG_SET, "min.insync.replicas", "2"),
       0);
    repl__feature_update updates[] = {{repl__span_of(ELR), 1, false, REPL__UPGRADE},
                                      {repl__span_of(MV), 23, false, REPL__UPGRADE},
                                      {repl__span_of("group.version"), 9, false, REPL__UPGRADE}};
    const repl__update_features_request requests[] = {
        {.updates = {updates, 3}},
        {.updates = {updates, 2}, .validate_only = true},
        {.updates = {updates, 2}}};
    r->version = 1;
    for (size_t i = 0; i < 3; i++) {
        repl__update_features_response reply;
        rig_run(r, &repl__update_features_operation, &requests[i], &reply);
        EQ(reply.error, i ? 0 : KAFKA_INVALID_UPDATE_VERSION);
        EQ(reply.results.count, i ? 2 : 0);
        WROTE(r, i < 2 ? "" : "FEATURE_LEVEL CONFIG*2 FEATURE_LEVEL");
    }
    ck_assert(!repl_meta_image_config(r->tip.image, REPL_META_RESOURCE_BROKER, "1",
                                      "min.insync.replicas"));
    ck_assert_str_eq(
        repl_meta_image_config(r->tip.image, REPL_META_RESOURCE_BROKER, "", "min.insync.replicas"),
        "1");
    rig_free(r);
}

TEST(a_controller_that_is_not_active_refuses_everything)
{
    rig *r = rig_cluster(RIG_NEWEST, true, 1);
    EQ(rig_create(r, "t", "1", ""), 0);
    repl__decider_deactivate(&r->decider);
    EQ(repl__decider_deadline_ms(&r->decider), INT64_MAX);
    const int errors[] = {rig_beat(r, rig_heartbeat(r, 1)).error,
                          rig_place(r, "u", 1, 1),
                          rig_grow(r, "t", 2, NULL),
                          rig_delete(r, "t"),
                          rig_set(r, "t", "retention.ms", "1"),
                          rig_set_isr(r, "t", 0, "1"),
                          rig_elect(r, 0, "t", 0),
                          rig_reassign(r, "t", 0, rig_ids(r, "1")),
                          rig_house(r, 1, "t", 0, rig_directory(1, 0)),
                          rig_update_feature(r, ELR, 0, REPL__SAFE_DOWNGRADE),
                          rig_unregister(r, 1),
                          (int)-rig_allocate_ids(r, 1)};
    for (size_t i = 0; i < REPL__COUNT(errors); i++)
        EQ(errors[i], KAFKA_NOT_CONTROLLER);
    FAILS(rig_try(r, &repl__no_op_operation, NULL, NULL), REPL_EREJECTED, "not the active");
    rig_free(r);
}

/* Anything on topics whose name starts with "own", and only looking at "seen". */
static bool allows(repl__authorizer *self, const repl__request_context *context,
                   const repl__action *action)
{
    (void)self;
    (void)context;
    repl__span name = action->resource_name;
    return action->resource_type == REPL__RESOURCE_TOPIC &&
           ((name.length >= 3 && !memcmp(name.data, "own", 3)) ||
            (repl__span_is(name, "seen") && action->operation == REPL__ACL_DESCRIBE));
}

TEST(topics_are_authorized_one_by_one_and_the_rest_on_the_cluster)
{
    rig *r = rig_cluster(RIG_NEWEST, true, 1);
    EQ(rig_create(r, "seen", "1", ""), 0);
    repl__server server = {.authorizer = &(repl__authorizer){.allows = allows}};
    repl__listener listener = {.server = &server};
    r->caller = &(repl__request_context){.listener = &listener};
    EQ(rig_place(r, "own", 1, 1), 0);
    EQ(rig_grow(r, "own", 2, NULL), 0);
    EQ(rig_set(r, "own", "retention.ms", "1"), 0);
    EQ(rig_elect(r, 0, "own", 0), KAFKA_CLUSTER_AUTHORIZATION_FAILED);
    EQ(rig_alter(r, REPL_META_RESOURCE_BROKER, "", 0, "a", "b"),
       KAFKA_CLUSTER_AUTHORIZATION_FAILED);
    EQ(rig_alter(r, REPL_META_RESOURCE_GROUP, "g", 0, "a", "b"), KAFKA_GROUP_AUTHORIZATION_FAILED);
    EQ(rig_delete(r, "own"), 0);
    EQ(rig_delete(r, "own"), KAFKA_UNKNOWN_TOPIC_OR_PARTITION);
    for (int exists = 0; exists < 2; exists++) {
        const char *name = exists ? "seen" : "other";
        EQ(rig_place(r, name, 1, 1), KAFKA_TOPIC_AUTHORIZATION_FAILED);
        EQ(rig_grow(r, name, 2, NULL), KAFKA_TOPIC_AUTHORIZATION_FAILED);
        EQ(rig_set(r, name, "retention.ms", "1"), KAFKA_TOPIC_AUTHORIZATION_FAILED);
        EQ(rig_delete(r, name), KAFKA_TOPIC_AUTHORIZATION_FAILED);
    }
    server.authorizer = NULL; /* Even so, only a peer may speak as a broker. */
    EQ(rig_beat(r, rig_heartbeat(r, 1)).error, KAFKA_CLUSTER_AUTHORIZATION_FAILED);
    rig_free(r);
}
