/* What a cluster asks of its store, and what it does when the store fails it. */
#include "cluster.h"

#include <librepl/quorum.h>
#include <stdio.h>

#include "node/node.h"

static bool has_topic(const site *s, const char *name)
{
    repl_meta_topic topic = {.size = sizeof topic};
    return !repl_meta_image_topic(repl_node_image(s->node), name, &topic);
}

/* Each change is one entry. */
static void write_entries(site *s, int count)
{
    static int serial;
    for (int i = 0; i < count; i++) {
        char setting[64];
        (void)snprintf(setting, sizeof setting, "segment.ms=%d", 1000000 + serial++);
        OK(MANAGE(s, REPL_ADMIN_SET_TOPIC, .topic = "t", .settings = SETTINGS(setting)));
    }
}

static bucket copy_of_store(void)
{
    bucket copy = {0};
    for (size_t i = 0; i < cluster.store.count; i++) {
        const bucket_object *object = &cluster.store.objects[i];
        bucket_put(&copy, object->key, object->data, object->length);
    }
    return copy;
}

static void put_store_back(bucket *copy)
{
    bucket_clear(&cluster.store);
    cluster.store = *copy;
}

TEST_LOOP(a_put_with_an_unknown_outcome_is_settled_by_reading_it_back, 2)
{
    site *s = cluster_open(1, 1);
    int32_t epoch = s->node->controller.log->epoch;
    client_fail(member_client(s), PUTS, ".entry", _i ? FAULT_LOST_REPLY : FAULT_LOST_REQUEST, 1);
    OK(repl_node_add_topic(s->node, "u", 1, ERR));
    cluster_pass(SETTLE_MS);
    ck_assert(has_topic(s, "u"));
    ck_assert_int_eq(s->node->controller.log->epoch, epoch);
    cluster_close();
}

TEST(old_entries_go_and_a_node_that_was_away_starts_from_the_snapshot)
{
    site *s = cluster_open(2, 1);
    member_stop(&s[1]);
    write_entries(s, 800);
    ck_assert_uint_lt(bucket_count(&cluster.store, ".entry"), 300);
    ck_assert_uint_eq(bucket_count(&cluster.store, ".checkpoint"), 1);
    int64_t offset = managed_offset(s);
    member_kill(s);
    OK(member_start(&s[1]));
    cluster_pass(SETTLE_MS);
    ck_assert_ptr_eq(cluster_controller(), &s[1]);
    ck_assert_int_gt(managed_offset(&s[1]), offset);
    cluster_close();
}

TEST(a_controller_that_began_from_the_stores_snapshot_can_be_followed)
{
    site *s = cluster_open(2, 1);
    member_stop(&s[1]);
    write_entries(s, 300);
    member_stop(s);
    OK(member_start(&s[1]));
    cluster_pass(SETTLE_MS);
    OK(member_start(s));
    cluster_pass(SETTLE_MS);
    ck_assert_ptr_eq(cluster_controller(), &s[1]);
    ck_assert_uint_eq(placement_of(&s[1], "t", 0).isr_count, 2);
    cluster_close();
}

/* The entry is in the store, but its writer still waits for the listing that confirms it. */
TEST(a_node_that_has_read_further_than_its_controller_waits_for_it)
{
    site *s = cluster_open(1, 1);
    client_fail(member_client(s), LISTS, "", FAULT_HOLD, FOR_EVER);
    OK(repl_node_add_topic(s->node, "u", 1, ERR));
    cluster_pass(100);
    OK(member_start(site_new(cluster.r, 2)));
    cluster_pass(1000);
    OK(member_status(&s[1]));
    client_mend(member_client(s));
    ck_assert_uint_eq(client_release(member_client(s)), 1);
    cluster_pass(SETTLE_MS);
    ck_assert_uint_eq(placement_of(&s[1], "u", 0).isr_count, 2);
    cluster_close();
}

TEST(old_entries_go_sooner_if_they_are_large)
{
    site *s = cluster_open(1, 1);
    site_set(s, "metadata.log.max.record.bytes.between.snapshots", "2000");
    write_entries(s, 100);
    ck_assert_uint_lt(bucket_count(&cluster.store, ".entry"), 20);
    ck_assert_uint_lt(bucket_count(&cluster.store, ".floor"), 20);
    cluster_close();
}

/* Its put is under way when it falls asleep, and lands after the entry of that name has gone. */
TEST(a_controller_that_slept_through_a_clean_up_commits_nothing)
{
    site *s = cluster_open(2, 1);
    member_stop(s);
    site_set(s, "broker.session.timeout.ms", "10000000");
    site_set(s, "repl.tier.request.timeout.ms", "10000000");
    member_kill(&s[1]);
    OK(member_start(s));
    cluster_pass(SETTLE_MS);
    OK(member_start(&s[1]));
    cluster_pass(SETTLE_MS);
    ck_assert_ptr_eq(cluster_controller(), s);
    client_fail(member_client(s), ALL_VERBS, "", FAULT_HOLD, FOR_EVER);
    OK(repl_node_add_topic(s->node, "dreamt", 1, ERR));
    cluster_pass(100);
    cut_off(s, true);
    cluster_pass(SETTLE_MS);
    write_entries(&s[1], 300);
    size_t entry_count = bucket_count(&cluster.store, ".entry");
    client_mend(member_client(s));
    ck_assert_uint_eq(client_release(member_client(s)), 1);
    ck_assert_uint_eq(bucket_count(&cluster.store, ".entry"), entry_count + 1);
    cluster_pass(1000);
    ck_assert_ptr_eq(cluster_controller(), &s[1]);
    ck_assert(!has_topic(s, "dreamt") && !has_topic(&s[1], "dreamt"));
    cluster_close();
}

TEST(a_store_that_refuses_deletes_still_works)
{
    site *s = cluster_open(1, 1);
    client_fail(member_client(s), REMOVES, "", FAULT_FATAL, FOR_EVER);
    write_entries(s, 600);
    site_expect_message(s, "old metadata stays in the store");
    member_kill(s);
    OK(member_start(s));
    OK(produce_at(s, 1));
    cluster_close();
}

static void put_regardless(void *user, repl_tier_request *request, const char *key, uint64_t length,
                           uint32_t flags)
{
    (void)flags;
    client_hooks(user).put_object(user, request, key, length, 0);
}

TEST_LOOP(a_store_that_ignores_put_if_absent_is_refused, 2)
{
    cluster_open(0, 0);
    site *s = site_new(cluster.r, 1);
    member_client(s)->store = &cluster.store;
    repl_tier_hooks hooks = client_hooks(member_client(s));
    hooks.put_object = put_regardless;
    hooks.flags = _i ? hooks.flags : 0;
    repl_tier_options options = {.size = sizeof options, .hooks = &hooks};
    OK(repl_tier_open(s->w->engine, &options, &s->options.cluster, ERR));
    FAILS(member_start(s), REPL_EUNSUPPORTED, "ignores put-if-absent");
    ck_assert_uint_eq(bucket_count(&cluster.store, ".entry"), 0);
    cluster_close();
}

TEST(the_store_of_another_cluster_is_refused)
{
    site *s = cluster_open(1, 1);
    member_stop(s);
    bucket_clear(&cluster.store);
    OK(member_start(site_new(cluster.r, 2)));
    size_t writes = member_client(s)->writes;
    FAILS(member_start(s), REPL_EEXIST, "the store belongs to cluster");
    ck_assert_uint_eq(member_client(s)->writes, writes);
    cluster_close();
}

TEST_LOOP(a_node_id_in_use_is_refused, 2)
{
    site *s = cluster_open(2, 1);
    site *twin = site_new(cluster.r, 1 + _i);
    OK(member_start(twin));
    cluster_pass(SETTLE_MS);
    FAILS(member_status(twin), REPL_EREJECTED, "is in use");
    ck_assert_ptr_eq(cluster_controller(), s);
    ck_assert_uint_eq(placement_of(s, "t", 0).isr_count, 2);
    cluster_close();
}

TEST_LOOP(a_store_that_was_emptied_or_rolled_back_stops_the_controller, 2)
{
    site *s = cluster_open(2, 0);
    bucket earlier = _i ? copy_of_store() : (bucket){0};
    OK(repl_node_add_topic(s->node, "t", 1, ERR));
    cluster_pass(SETTLE_MS);
    bucket whole = copy_of_store();
    put_store_back(&earlier);
    size_t object_count = cluster.store.count;
    OK(repl_node_add_topic(s->node, "u", 1, ERR));
    cluster_pass(SETTLE_MS);
    ck_assert_ptr_null(cluster_controller());
    site_expect_message(s, "the store has lost");
    site_expect_message(&s[1], "emptied, rolled back or damaged");
    ck_assert(cluster.store.count >= object_count && !has_topic(s, "u"));
    OK(produce_at(cluster_leader(), 2));
    member_kill(&s[1]);
    FAILS(member_start(&s[1]), REPL_ECORRUPT, _i ? "rolled back" : "the store is empty");
    put_store_back(&whole);
    OK(member_start(&s[1]));
    cluster_pass(60000);
    ck_assert(has_topic(s, "u"));
    ck_assert_int_eq(site_partition(cluster_leader(), "t").high_watermark, 2);
    cluster_close();
}

/* The node that was away knows no better than the store, and carries on from there. */
TEST(a_node_does_not_follow_a_log_that_went_on_from_a_rollback)
{
    site *s = cluster_open(2, 1);
    member_stop(&s[1]);
    bucket earlier = copy_of_store();
    write_entries(s, 2);
    member_stop(s);
    put_store_back(&earlier);
    OK(member_start(&s[1]));
    cluster_pass(SETTLE_MS);
    write_entries(&s[1], 20);
    FAILS(member_start(s), REPL_ECORRUPT, "has other metadata");
    cluster_close();
}

TEST(a_damaged_entry_is_named)
{
    site *s = cluster_open(1, 1);
    member_stop(s);
    bucket_object *last = &cluster.store.objects[cluster.store.count - 1];
    last->data[last->length - 1] ^= 1;
    FAILS(member_start(s), REPL_ECORRUPT, ".entry\" in the store is damaged");
    cluster_close();
}

TEST(one_node_can_take_over_when_the_store_is_lost)
{
    site *s = cluster_open(2, 1);
    OK(produce_at(cluster_leader(), 2));
    member_stop(&s[1]);
    member_stop(s);
    bucket_clear(&cluster.store);
    s->options.flags = REPL_NODE_TAKE_OVER;
    OK(member_start(s));
    OK(member_start(&s[1]));
    cluster_pass(SETTLE_MS);
    ck_assert_uint_eq(placement_of(s, "t", 0).isr_count, 2);
    ck_assert_int_eq(site_partition(cluster_leader(), "t").high_watermark, 2);
    cluster_close();
}

TEST(an_observer_shows_its_progress_through_a_slow_store)
{
    write_entries(cluster_open(1, 1), 20);
    repl_engine *engine = cluster.r->clients->engine;
    client slow = {.store = &cluster.store, .page_keys = 1000};
    client_fail(&slow, GETS, "", FAULT_HOLD, FOR_EVER);
    repl_tier_hooks hooks = client_hooks(&slow);
    repl_tier_options place = {.size = sizeof place, .hooks = &hooks};
    repl_observer_options options = {.size = sizeof options};
    repl_observer_state state = {.size = sizeof state};
    repl_meta_loader *loader = NULL;
    repl_observer *observer = NULL;
    OK(repl_tier_open(engine, &place, &options.cluster, ERR));
    OK(repl_meta_loader_new(engine, NULL, &loader, ERR));
    OK(repl_observer_open(engine, loader, &options, &observer, ERR));
    cluster_pass(100);
    FAILS(repl_observer_status(observer, &state, ERR), REPL_EAGAIN, "the store has not answered");
    for (int64_t last = -1; client_release(&slow); last = state.end_offset) {
        cluster_pass(10);
        (void)repl_observer_status(observer, &state, NULL);
        ck_assert_int_gt(state.end_offset, last);
    }
    ck_assert_int_gt(state.high_watermark, 20);
    OK(repl_observer_close(observer, ERR));
    repl_meta_loader_free(loader);
    repl_tier_close(options.cluster);
    cluster_close();
}

TEST(an_observer_reads_the_store_and_writes_nothing)
{
    site *s = cluster_open(1, 1);
    write_entries(s, 300);
    repl_engine *engine = cluster.r->clients->engine;
    client reading = {.store = &cluster.store, .page_keys = 3};
    repl_tier_hooks hooks = client_hooks(&reading);
    repl_observer_options options = {.size = sizeof options};
    repl_meta_loader *loader = NULL;
    repl_observer *observer = NULL;
    OK(repl_tier_open(engine,
                      &(repl_tier_options){.size = sizeof(repl_tier_options), .hooks = &hooks},
                      &options.cluster, ERR));
    OK(repl_meta_loader_new(engine, NULL, &loader, ERR));
    OK(repl_observer_open(engine, loader, &options, &observer, ERR));
    for (int round = 0; round < 2; round++) {
        write_entries(s, 1);
        cluster_pass(1000);
        repl_observer_state state = {.size = sizeof state};
        OK(repl_observer_status(observer, &state, ERR));
        ck_assert_int_eq(state.leader_id, 1);
        ck_assert_str_eq(repl_meta_image_config(repl_meta_loader_image(loader),
                                                REPL_META_RESOURCE_TOPIC, "t", "segment.ms"),
                         managed_setting(s, "t", "segment.ms"));
    }
    ck_assert_uint_eq(reading.writes, 0);
    OK(repl_observer_close(observer, ERR));
    repl_meta_loader_free(loader);
    repl_tier_close(options.cluster);
    cluster_close();
}
