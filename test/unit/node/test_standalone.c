#include "rig.h"

TEST(every_start_has_a_higher_epoch)
{
    rig *r = rig_new();
    site *s = site_leading(r, 7);
    int32_t previous = -1;
    for (int start = 0; start < 3; start++) {
        int32_t epoch = site_partition(s, "t").leader_epoch;
        ck_assert_int_gt(epoch, previous);
        previous = epoch;
        site_cut_power(s);
        OK(site_start(s, REPL_NODE_STANDALONE, NULL));
    }
    rig_free(r);
}

TEST(what_acks_all_acknowledged_survives_a_power_cut_with_the_same_ids)
{
    rig *r = rig_new();
    site *s = site_leading(r, 1);
    guest *g = guest_new(s);
    ck_assert_int_eq(guest_produce(g, "t", 4), 0);
    repl_uuid id = guest_metadata(g, "t").topics.items->id;
    int64_t producer = guest_producer_id(g);
    site_cut_power(s);
    OK(site_start(s, REPL_NODE_STANDALONE, NULL));
    g = guest_new(s);
    ck_assert_int_eq(guest_fetch(g, "t", 0, -1).high_watermark, 4);
    ck_assert(repl__uuid_equal(&id, &guest_metadata(g, "t").topics.items->id));
    ck_assert_int_gt(guest_producer_id(g), producer);
    rig_free(r);
}

TEST(producer_ids_lie_above_those_stored)
{
    rig *r = rig_new();
    site *s = site_leading(r, 5);
    OK(repl_builder_set_producer(r->builder, 1000000, 0, 0, 0, ERR));
    ck_assert_int_eq(guest_produce(guest_new(s), "t", 1), 0);
    site_stop(s);
    OK(site_start(s, REPL_NODE_STANDALONE, NULL));
    ck_assert_int_gt(guest_producer_id(guest_new(s)), 1000000);
    rig_free(r);
}

TEST(a_directory_of_kafka_is_led_only_when_taken_over)
{
    static const char meta[] = "version=1\nnode.id=3\ncluster.id=IhhdccnOQMWMuW2MOc2viw\n";
    rig *r = rig_new();
    site *s = site_new(r, -1);
    memfs_put(s->w->disk, DIR "/meta.properties", meta, strlen(meta));
    FAILS(site_start(s, REPL_NODE_STANDALONE, NULL), REPL_EEXIST, "belongs to a Kafka cluster");
    FAILS(site_start(s, REPL_NODE_MIRROR, s), REPL_EEXIST, "a mirror needs one of its own");
    ck_assert_uint_eq(memfs_total_bytes(s->w->disk), strlen(meta));
    ck_assert(!memfs_exists(s->w->disk, DIR "/.lock"));
    s->options.flags = REPL_NODE_TAKE_OVER;
    OK(site_start(s, REPL_NODE_STANDALONE, NULL));
    ck_assert_int_eq(guest_metadata(guest_new(s), NULL).brokers.items->node_id, 3);
    rig_free(r);
}

TEST(a_wrong_node_id_or_a_damaged_claim_stops_the_start)
{
    rig *r = rig_new();
    site *s = site_leading(r, 1);
    site_stop(s);
    s->id[0] = '2';
    FAILS(site_start(s, REPL_NODE_STANDALONE, NULL), REPL_EINVAL, "meta.properties says 1");
    s->id[0] = '1';
    size_t length = 0;
    uint8_t *node_file = memfs_bytes(s->w->disk, DIR "/repl.node", &length);
    for (size_t i = 0; i < length; i++) {
        node_file[i] ^= 1;
        FAILS(site_start(s, REPL_NODE_STANDALONE, NULL), REPL_ECORRUPT, "repl.node");
        node_file[i] ^= 1;
    }
    OK(site_start(s, REPL_NODE_STANDALONE, NULL));
    rig_free(r);
}

TEST(without_host_jobs_open_and_close_finish_within_the_call)
{
    world *w = world_new(1, 0);
    repl_store_options store = {.size = sizeof store, .flags = REPL_STORE_CREATE};
    repl_node_options options = {.size = sizeof options, .store = &store};
    repl_node *node = NULL;
    repl_node *second = NULL;
    FAILS(repl_node_open(w->engine, DIR, NULL, &node, ERR), REPL_ENOTFOUND, DIR);
    OK(repl_node_open(w->engine, DIR, &options, &node, ERR));
    FAILS(repl_node_open(w->engine, DIR, &options, &second, ERR), REPL_ELOCKED, DIR);
    OK(repl_node_add_topic(node, "t", 3, ERR));
    repl_node_stats stats = {.size = sizeof stats};
    OK(repl_node_get_stats(node, &stats, ERR));
    ck_assert(stats.state == REPL_NODE_RUNNING && stats.leaders == 3);
    OK(repl_node_close(node, ERR));
    ck_assert(memfs_exists(w->disk, DIR "/.kafka_cleanshutdown"));
    world_free(w);
}

TEST(without_host_jobs_a_start_of_more_than_one_turn_needs_no_tick)
{
    const int32_t partitions = 10000;
    world *w = world_new(1, 0);
    repl_store_options store = {.size = sizeof store, .flags = REPL_STORE_CREATE};
    repl_node_options options = {.size = sizeof options, .store = &store};
    for (int start = 0; start < 2; start++) {
        repl_node *node = NULL;
        OK(repl_node_open(w->engine, DIR, &options, &node, ERR));
        if (start == 0)
            OK(repl_node_add_topic(node, "t", partitions, ERR));
        repl_node_stats stats = {.size = sizeof stats};
        OK(repl_node_get_stats(node, &stats, ERR));
        ck_assert_uint_eq(stats.state, REPL_NODE_RUNNING);
        ck_assert_uint_eq(stats.leaders, (uint64_t)partitions);
        OK(repl_node_close(node, ERR));
    }
    world_free(w);
}

TEST(a_node_can_be_closed_after_any_job_of_its_start)
{
    for (int jobs = 0, is_running = 0; !is_running; jobs++) {
        world *w = world_new(1, REPL_ENV_HOST_JOBS);
        repl_store_options store = {.size = sizeof store, .flags = REPL_STORE_CREATE};
        repl_node_options options = {.size = sizeof options, .store = &store};
        repl_node *node = NULL;
        OK(repl_node_open(w->engine, DIR, &options, &node, ERR));
        OK(repl_node_add_topic(node, "t", 2, ERR));
        for (int i = 0; i < jobs; i++) {
            repl_job *job = repl_engine_take_job(w->engine);
            repl_job_run(job);
            OK(repl_engine_finish_job(w->engine, job, ERR));
        }
        uint32_t state = 0;
        OK(repl_node_status(node, &state, ERR));
        is_running = state == REPL_NODE_RUNNING;
        OK(repl_node_close(node, ERR));
        world_run_jobs(w);
        world_free(w);
    }
}

TEST(a_failed_fsync_is_not_acknowledged_and_harms_no_other_partition)
{
    rig *r = rig_new();
    site *s = site_leading(r, 1);
    OK(repl_node_add_topic(s->node, "u", 1, ERR));
    guest *g = guest_new(s);
    memfs_fail_only(s->w->disk, "sync_file", "/t-0/", 1, 5, true);
    ck_assert_int_eq(guest_produce(g, "t", 1), KAFKA_KAFKA_STORAGE_ERROR);
    ck_assert_int_eq(guest_produce(g, "u", 1), 0);
    ck_assert_uint_eq(site_partition(s, "t").role, REPL_ROLE_FAILED);
    ck_assert_uint_eq(site_stats(s).failed, 1);
    rig_free(r);
}
