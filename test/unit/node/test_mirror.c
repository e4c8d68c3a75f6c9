#include "cluster.h"
#include "node/mirror/mirror.h"
#include "protocol/describe_cluster.h"
#include "protocol/log_dirs.h"

static site *mirror_of(site *source)
{
    site *s = site_new(source->rig, 1);
    OK(site_start(s, REPL_NODE_MIRROR, source));
    OK(repl_node_add_topic(s->node, "t", 0, ERR));
    rig_converge(source->rig);
    return s;
}

TEST(a_mirror_copies_only_its_topics_and_their_new_partitions)
{
    rig *r = rig_new();
    site *source = site_leading(r, 1);
    source->accept_flags = 0;
    OK(repl_node_add_topic(source->node, "other", 1, ERR));
    ck_assert_int_eq(guest_produce(guest_new(source), "t", 3), 0);
    site *mirror = mirror_of(source);
    expect_same_log(source, mirror, "t");
    ck_assert_uint_eq(site_stats(mirror).partitions, 1);
    ck_assert_uint_eq(site_partition(source, "t").replica_count, 1);
    OK(repl_node_add_topic(source->node, "t", 3, ERR));
    OK(repl_node_add_topic(mirror->node, "absent", 0, ERR));
    rig_converge(r);
    ck_assert_uint_eq(site_stats(mirror).partitions, 3);
    site_expect_message(mirror, "waiting for topic absent");
    rig_free(r);
}

TEST_LOOP(a_partition_number_outside_the_sources_list_creates_nothing, 3)
{
    static const int32_t numbers[] = {-1, 2, 500000};
    rig *r = rig_new();
    site *mirror = mirror_of(site_leading(r, 1));
    repl__metadata_partition parts[] = {{.leader_id = 1}, {.index = numbers[_i], .leader_id = 1}};
    repl__metadata_topic topic = {.name = repl__span_of("t"), .partitions = {parts, 2}};
    const repl__metadata_response answer = {.topics = {&topic, 1}};
    FAILS(repl__mirror_copy_topics(repl__mirror_of(mirror->node->mode), &answer, ERR),
          REPL_EPROTOCOL, "the source lists 2 partitions of topic t");
    rig_converge(r);
    ck_assert_uint_eq(site_stats(mirror).partitions, 1);
    rig_free(r);
}

TEST(a_mirror_serves_reads_without_its_source_and_refuses_writes)
{
    rig *r = rig_new();
    site *source = site_leading(r, 2);
    ck_assert_int_eq(guest_produce(guest_new(source), "t", 3), 0);
    site *mirror = mirror_of(source);
    site_stop(source);
    site_stop(mirror);
    OK(site_start(mirror, REPL_NODE_MIRROR, source));
    guest *g = guest_new(mirror);
    ck_assert_int_eq(guest_metadata(g, "t").topics.items->partitions.items->leader_id, 1);
    ck_assert_int_eq(guest_fetch(g, "t", 0, -1).high_watermark, 3);
    ck_assert_int_eq(guest_produce(g, "t", 1), KAFKA_POLICY_VIOLATION);
    ck_assert_int_eq(guest_producer_id(g), -KAFKA_CLUSTER_AUTHORIZATION_FAILED);
    rig_free(r);
}

TEST(a_mirror_describes_itself_and_takes_no_changes)
{
    rig *r = rig_new();
    site *source = site_leading(r, 2);
    ck_assert_int_eq(guest_produce(guest_new(source), "t", 3), 0);
    guest *g = guest_new(mirror_of(source));
    repl__describe_cluster_response described;
    guest_call(g, &repl__describe_cluster_api, 0,
               &(repl__describe_cluster_request){.endpoint_type = 1}, &described);
    ck_assert(described.brokers.count == 1 && described.brokers.items->id == 1);
    repl__describe_log_dirs_response logs;
    guest_call(g, &repl__describe_log_dirs_api, 4, &(repl__describe_log_dirs_request){0}, &logs);
    ck_assert_int_eq(logs.dirs.items->topics.items->partitions.items->length_bytes,
                     rig_batch(r, 3).length);
    ck_assert(repl__span_is(
        guest_describe(g, REPL_META_RESOURCE_TOPIC, "t", "retention.ms").entries.items->value,
        "-1"));
    ck_assert_int_eq(combined_delete(g, "t"), NO_ANSWER);
    ck_assert_ptr_null(g->conn);
    rig_free(r);
}

TEST_LOOP(a_new_topic_id_is_a_new_generation_and_a_new_cluster_id_stops_the_copy, 2)
{
    rig *r = rig_new();
    site *source = site_leading(r, 2);
    ck_assert_int_eq(guest_produce(guest_new(source), "t", 3), 0);
    site *mirror = mirror_of(source);
    site_stop(source);
    OK(repl__fs_remove_tree(&source->w->engine->env, _i ? DIR : DIR "/t-0", ERR));
    OK(repl__fs_remove_tree(&source->w->engine->env, DIR "/__cluster_metadata-0", ERR));
    OK(repl__fs_remove(&source->w->engine->env, DIR "/recovery-point-offset-checkpoint", ERR));
    OK(site_start(source, REPL_NODE_STANDALONE, NULL));
    OK(repl_node_add_topic(source->node, "t", 1, ERR));
    guest *g = guest_new(source);
    ck_assert_int_eq(guest_produce(g, "t", 3) | guest_produce(g, "t", 5), 0);
    rig_converge(r);
    site_expect_message(mirror, _i ? "the cluster id changed" : "topic t was made anew");
    ck_assert_uint_eq(site_partition(mirror, "t").role, _i ? REPL_ROLE_FAILED : REPL_ROLE_MIRROR);
    ck_assert_int_eq(guest_fetch(guest_new(mirror), "t", 0, -1).high_watermark, _i ? 3 : 8);
    repl__listing listing;
    size_t strays = 0;
    OK(repl__fs_list(&mirror->w->engine->env, DIR, &listing, ERR));
    for (size_t i = 0; i < listing.count; i++)
        strays += repl__ends_with(listing.entries[i].name, "-stray");
    repl__listing_release(&mirror->w->engine->env, &listing);
    ck_assert_uint_eq(strays, !_i);
    rig_free(r);
}

TEST(a_new_follower_that_knows_no_cluster_does_not_stop_the_copy)
{
    rig *r = rig_new();
    site *source = site_leading(r, 2);
    site *mirror = mirror_of(source);
    site *fresh = site_new(r, 3);
    site_stop(source);
    OK(site_start(fresh, REPL_NODE_FOLLOW, source));
    site_stop(mirror);
    OK(site_start(mirror, REPL_NODE_MIRROR, fresh));
    OK(repl_node_add_topic(mirror->node, "t", 0, ERR));
    rig_converge(r);
    site_expect_message(mirror, "the source names no cluster");
    OK(site_start(source, REPL_NODE_STANDALONE, NULL));
    ck_assert_int_eq(guest_produce(guest_new(source), "t", 3), 0);
    rig_converge(r);
    rig_converge(r);
    expect_same_log(source, mirror, "t");
    rig_free(r);
}

static bool cuts_one_link(void *context, world *from, world *to)
{
    world **ends = context;
    return !(from == ends[0] && to == ends[1]) && !(from == ends[1] && to == ends[0]);
}

TEST(a_mirror_turns_from_a_follower_that_has_lost_its_leader)
{
    rig *r = rig_new();
    site *source = site_leading(r, 2);
    site *follower = site_new(r, 3);
    OK(site_start(follower, REPL_NODE_FOLLOW, source));
    rig_converge(r);
    site *mirror = mirror_of(follower);
    net_set_gate(r->n, cuts_one_link, (world *[]){source->w, follower->w});
    site_stop(source);
    net_advance(r->n, 10000);
    OK(site_start(source, REPL_NODE_STANDALONE, NULL));
    rig_converge(r);
    ck_assert_int_eq(guest_produce(guest_new(source), "t", 3), 0);
    net_advance(r->n, 10000);
    expect_same_log(source, mirror, "t");
    net_set_gate(r->n, NULL, NULL);
    rig_free(r);
}

/* With the long interval, only the silence of its fetch makes it ask. */
TEST_LOOP(a_mirror_finds_the_new_leader_soon_after_the_old_one_falls_silent, 2)
{
    cluster_open(3, 1);
    site *silent = cluster_leader();
    site *mirror = site_new(cluster.r, 9);
    site_set(mirror, "repl.discovery.interval.ms", _i ? "600000" : "1000");
    OK(site_start(mirror, REPL_NODE_MIRROR, silent));
    OK(repl_node_add_topic(mirror->node, "t", 0, ERR));
    cluster_pass(SETTLE_MS);
    ck_assert_int_eq(produce_at(silent, 1), 0);
    cluster_pass(1000);
    expect_same_log(silent, mirror, "t");
    cut_off(silent, true);
    client_fail(member_client(silent), ALL_VERBS, "", FAULT_LOST_REQUEST, FOR_EVER);
    cluster_pass(7000);
    ck_assert_ptr_ne(cluster_leader(), silent);
    ck_assert_int_eq(produce_at(cluster_leader(), 3), 0);
    cluster_pass(2000);
    expect_same_log(cluster_leader(), mirror, "t");
    cluster_close();
}

TEST(a_mirror_is_led_only_when_taken_over_and_is_then_no_mirror)
{
    rig *r = rig_new();
    site *source = site_leading(r, 2);
    ck_assert_int_eq(guest_produce(guest_new(source), "t", 3), 0);
    site *mirror = mirror_of(source);
    site_stop(mirror);
    FAILS(site_start(mirror, REPL_NODE_STANDALONE, NULL), REPL_EEXIST, "belongs to a mirror");
    mirror->options.flags = REPL_NODE_TAKE_OVER;
    OK(site_start(mirror, REPL_NODE_STANDALONE, NULL));
    ck_assert_int_eq(guest_produce(guest_new(mirror), "t", 1), 0);
    ck_assert_int_eq(site_partition(mirror, "t").end_offset, 4);
    /* The source's producers may come here, and the source may have been started again. */
    ck_assert_int_gt(guest_producer_id(guest_new(mirror)),
                     guest_producer_id(guest_new(source)) + 1000000);
    ck_assert_int_gt(site_partition(mirror, "t").leader_epoch,
                     site_partition(source, "t").leader_epoch + 100);
    site_stop(mirror);
    FAILS(site_start(mirror, REPL_NODE_MIRROR, source), REPL_EEXIST, "one of its own");
    rig_free(r);
}
