/* A standalone node's metadata log: how it begins, and what happens when it does not fit. */
#include <errno.h>

#include "controller/config_defs.h"
#include "kraft.h"
#include "log/log.h"
#include "log/sealed_file.h"
#include "managed.h"
#include "node/node.h"

#define PRIVATE_FOLDER DIR "/__cluster_metadata-1"
#define SEGMENT "/00000000000000000000.log"
#define HOUR_MS INT64_C(3600000)
#define OLD_EPOCH (5 * 4096 + 1)
/* Several rounds of retention. */
#define LONG_ENOUGH_MS 1000000

static rig *r;
static site *s;

static void remove_tree(const char *path)
{
    OK(repl__fs_remove_tree(&s->w->engine->env, path, ERR));
    OK(repl__fs_sync_dir(&s->w->engine->env, DIR, ERR));
}

static int64_t setting_of(const char *topic, repl__setting_id id)
{
    repl_log *log = NULL;
    OK(repl_store_get(repl_node_store(s->node), topic, 0, &log, ERR));
    return repl__log_setting(log, id);
}

static void expect_whole(const char *topic, int64_t records)
{
    net_advance(r->n, LONG_ENOUGH_MS);
    repl_node_partition stats = site_partition(s, topic);
    ck_assert_uint_eq(stats.role, REPL_ROLE_LEADER);
    ck_assert_int_eq(stats.start_offset, 0);
    ck_assert_int_eq(stats.high_watermark, records);
}

static void write_timed(const char *topic)
{
    repl_record record = {.size = sizeof record, .timestamp = s->w->wall_ms};
    repl__record_set batch = {0};
    OK(repl_builder_add(r->builder, &record, ERR));
    OK(repl_builder_finish(r->builder, &batch.data, &batch.length, ERR));
    guest *g = guest_new(s);
    guest_send_produce(g, topic, ACKS_ALL, batch);
    ck_assert_int_eq(guest_produced(g)->error, 0);
}

/* As release 1.0 leaves a leader or a follower of node 1. */
static void make_old(int32_t id)
{
    r = rig_new();
    s = site_leading(r, id);
    write_timed("t");
    site_stop(s);
    remove_tree(FOLDER);
    uint8_t content[REPL__SEAL_BYTES + 8] = {[REPL__SEAL_BYTES + 1] = 1};
    repl__store_i32(content + REPL__SEAL_BYTES + 2, OLD_EPOCH);
    repl__seal(content, sizeof content);
    memfs_put(s->w->disk, DIR "/repl.node", content, sizeof content);
}

TEST(an_idle_node_sleeps_and_writes_nothing)
{
    r = rig_new();
    s = site_new(r, 1);
    OK(site_start(s, REPL_NODE_STANDALONE, NULL));
    net_advance(r->n, 2 * HOUR_MS);
    uint64_t file_calls = memfs_count(s->w->disk)->calls;
    int wakes = 0;
    for (int64_t slept_ms = 0, ms;
         slept_ms < HOUR_MS && (ms = repl_engine_timeout_ms(s->w->engine)) >= 0;
         slept_ms += ms, wakes++)
        net_advance(r->n, ms);
    ck_assert_int_le(wakes, 30);
    ck_assert_uint_eq(memfs_count(s->w->disk)->calls, file_calls);
    rig_free(r);
}

TEST(a_new_partition_has_its_leader_before_its_log_is_made)
{
    r = rig_new();
    s = site_leading(r, 1);
    guest *g = guest_new(s);
    s->w->paused = true;
    OK(repl_node_add_topic(s->node, "new", 1, ERR));
    while (guest_metadata(g, "new").topics.items->error) {
        repl_job *job = repl_engine_take_job(s->w->engine);
        repl_job_run(job);
        OK(repl_engine_finish_job(s->w->engine, job, ERR));
    }
    ck_assert(!memfs_exists(s->w->disk, DIR "/new-0"));
    const repl__metadata_partition *entry = guest_metadata(g, "new").topics.items->partitions.items;
    ck_assert(entry->error == 0 && entry->leader_id == 1);
    s->w->paused = false;
    rig_free(r);
}

TEST(nothing_expires_until_the_engine_or_the_topic_asks)
{
    r = rig_new();
    s = site_leading(r, 1);
    write_timed("t");
    s->w->wall_ms += INT64_C(400) * 86400000;
    expect_whole("t", 1);
    site_stop(s);
    site_set(s, "retention.ms", "1000");
    OK(site_start(s, REPL_NODE_STANDALONE, NULL));
    net_advance(r->n, LONG_ENOUGH_MS);
    ck_assert_int_eq(site_partition(s, "t").start_offset, 1);
    rig_free(r);
}

/* The log is gone, or is an older one that lacks the topic. */
TEST_LOOP(a_topic_that_the_log_has_lost_is_adopted_and_keeps_everything, 2)
{
    static uint8_t older[1 << 16];
    r = rig_new();
    s = site_new(r, 1);
    site_set(s, "retention.ms", "1000");
    OK(site_start(s, REPL_NODE_STANDALONE, NULL));
    size_t length = 0;
    const uint8_t *bytes = memfs_bytes(s->w->disk, FOLDER SEGMENT, &length);
    memcpy(older, bytes, length);
    ck_assert_int_eq(combined_create(guest_new(s), "t", "retention.ms", "-1"), 0);
    write_timed("t");
    repl_uuid id = guest_metadata(guest_new(s), "t").topics.items->id;
    int64_t producer_id = guest_producer_id(guest_new(s));
    site_stop(s);
    remove_tree(FOLDER);
    if (_i)
        memfs_put(s->w->disk, FOLDER SEGMENT, older, length);
    OK(site_start(s, REPL_NODE_STANDALONE, NULL));
    site_expect_message(s, "adopts the unknown topic t");
    ck_assert(repl__uuid_equal(&id, &guest_metadata(guest_new(s), "t").topics.items->id));
    ck_assert_int_gt(guest_producer_id(guest_new(s)), producer_id);
    expect_whole("t", 1);
    rig_free(r);
}

TEST(a_log_that_is_older_than_its_partitions_expires_nothing)
{
    static uint8_t older[1 << 16];
    r = rig_new();
    s = site_new(r, 1);
    OK(site_start(s, REPL_NODE_STANDALONE, NULL));
    ck_assert_int_eq(combined_create(guest_new(s), "t", "retention.ms", "60000"), 0);
    site_stop(s);
    size_t length = 0;
    const uint8_t *bytes = memfs_bytes(s->w->disk, FOLDER SEGMENT, &length);
    memcpy(older, bytes, length);
    OK(site_start(s, REPL_NODE_STANDALONE, NULL));
    write_timed("t");
    site_stop(s);
    remove_tree(FOLDER);
    memfs_put(s->w->disk, FOLDER SEGMENT, older, length);
    OK(site_start(s, REPL_NODE_STANDALONE, NULL));
    site_expect_message(s, "is older than the records of topic t");
    expect_whole("t", 1);
    rig_free(r);
}

TEST(a_damaged_log_stops_the_start_and_says_what_to_do)
{
    r = rig_new();
    s = site_leading(r, 1);
    write_timed("t");
    site_stop(s);
    size_t length = 0;
    uint8_t *bytes = memfs_bytes(s->w->disk, FOLDER SEGMENT, &length);
    bytes[length - 10] ^= 1; /* What a snapshot covers is not read. */
    FAILS(site_start(s, REPL_NODE_STANDALONE, NULL), REPL_ECORRUPT, "move its folder away");
    site_stop(s);
    remove_tree(FOLDER);
    OK(site_start(s, REPL_NODE_STANDALONE, NULL));
    expect_whole("t", 1);
    rig_free(r);
}

TEST(an_upgrade_can_lose_its_power_after_any_job)
{
    for (int jobs = 0, is_running = 0; !is_running; jobs++) {
        make_old(1);
        site_set(s, "retention.ms", "123456789");
        s->w->paused = true;
        OK(site_start(s, REPL_NODE_STANDALONE, NULL));
        repl_job *job;
        for (int i = 0; i < jobs && (job = repl_engine_take_job(s->w->engine)); i++) {
            repl_job_run(job);
            OK(repl_engine_finish_job(s->w->engine, job, ERR));
            net_run(r->n);
        }
        ck_assert_int_lt(jobs, 100);
        is_running = combined_state(s) == REPL_NODE_RUNNING;
        site_cut_power_losing(s, jobs % 2 ? MEMFS_LOSE_SOME : MEMFS_LOSE_ALL);
        site_set(s, "retention.ms", "123456789");
        OK(site_start(s, REPL_NODE_STANDALONE, NULL));
        ck_assert_int_gt(site_partition(s, "t").leader_epoch, OLD_EPOCH);
        ck_assert_int_eq(setting_of("t", REPL__RETENTION_MS), 123456789);
        ck_assert(memfs_exists(s->w->disk, FOLDER) && !memfs_exists(s->w->disk, PRIVATE_FOLDER));
        rig_free(r);
    }
}

TEST(an_upgrade_that_finds_the_disk_full_says_so_and_goes_on_when_there_is_room)
{
    bool was_advised = false;
    for (uint64_t room = 0; room < 4000; room += 16 + room / 2) {
        make_old(1);
        memfs_set_capacity(s->w->disk, memfs_total_bytes(s->w->disk) + room);
        int rc = site_start(s, REPL_NODE_STANDALONE, NULL);
        ck_assert(!rc || rc == REPL_ENOSPC);
        was_advised |= rc && strstr(ERR->message, "free 300 KiB");
        memfs_set_capacity(s->w->disk, UINT64_MAX);
        if (rc) {
            site_stop(s);
            OK(site_start(s, REPL_NODE_STANDALONE, NULL));
        }
        expect_whole("t", 1);
        ck_assert_int_gt(site_partition(s, "t").leader_epoch, OLD_EPOCH);
        ck_assert_int_eq(setting_of("t", REPL__MIN_COMPACTION_LAG_MS), 0);
        rig_free(r);
    }
    ck_assert(was_advised);
}

TEST(the_default_that_holds_kafka_s_retention_back_returns_after_an_operator_s_own_is_deleted)
{
    r = rig_new();
    s = site_leading(r, 1);
    guest *g = guest_new(s);
    ck_assert_int_eq(guest_alter(g, REPL_META_RESOURCE_BROKER, "", "log.retention.ms", "5"), 0);
    for (int is_deleted = 0; is_deleted < 2; is_deleted++) {
        site_stop(s);
        OK(site_start(s, REPL_NODE_STANDALONE, NULL));
        ck_assert_str_eq(repl_meta_image_config(s->node->broker.image, REPL_META_RESOURCE_BROKER,
                                                "", "log.retention.ms"),
                         is_deleted ? REPL__UNASKED_RETENTION : "5");
        ck_assert_int_eq(
            guest_alter(guest_new(s), REPL_META_RESOURCE_BROKER, "", "log.retention.ms", NULL), 0);
    }
    rig_free(r);
}

TEST(a_follower_of_release_1_0_leads_only_when_taken_over)
{
    make_old(2);
    FAILS(site_start(s, REPL_NODE_STANDALONE, NULL), REPL_EEXIST,
          "no record of having been in sync");
    s->options.flags = REPL_NODE_TAKE_OVER;
    OK(site_start(s, REPL_NODE_STANDALONE, NULL));
    expect_whole("t", 1);
    rig_free(r);
}

static void take_over(void)
{
    site_stop(s);
    s->options.flags = REPL_NODE_TAKE_OVER;
    OK(site_start(s, REPL_NODE_STANDALONE, NULL));
}

TEST(a_take_over_leaves_the_cluster_s_log_alone_and_starts_no_expiry)
{
    static uint8_t before[1 << 16];
    r = rig_new();
    s = site_new(r, 1);
    OK(combined_start(s));
    guest *g = guest_new(s);
    ck_assert_int_eq(combined_create(g, "t", "retention.ms", "60000"), 0);
    ck_assert_int_eq(combined_create(g, "small", "max.message.bytes", "5000"), 0);
    ck_assert_int_eq(combined_create(g, "table", "cleanup.policy", "compact"), 0);
    ck_assert_int_eq(combined_create(g, "safe", "min.insync.replicas", "2"), 0);
    write_timed("t");
    site_stop(s);
    size_t length = 0;
    size_t length_after = 0;
    const uint8_t *bytes = memfs_bytes(s->w->disk, FOLDER SEGMENT, &length);
    memcpy(before, bytes, length);
    for (int start = 0; start < 2; start++) {
        take_over();
        expect_whole("t", 1);
        write_timed("safe");
        ck_assert_int_eq(setting_of("small", REPL__MAX_MESSAGE_BYTES), 5000);
        ck_assert_int_eq(setting_of("table", REPL__CLEANUP_POLICY), REPL__POLICY_COMPACT);
        ck_assert_int_eq(setting_of("table", REPL__MIN_COMPACTION_LAG_MS), INT64_MAX);
    }
    bytes = memfs_bytes(s->w->disk, FOLDER SEGMENT, &length_after);
    ck_assert(length_after == length && !memcmp(bytes, before, length));
    ck_assert(memfs_exists(s->w->disk, PRIVATE_FOLDER));
    rig_free(r);
}

TEST(a_second_take_over_starts_from_what_the_cluster_did_meanwhile)
{
    r = rig_new();
    s = site_new(r, 1);
    OK(combined_start(s));
    ck_assert_int_eq(combined_create(guest_new(s), "t", NULL, NULL), 0);
    take_over();
    site_stop(s);
    OK(combined_start(s));
    ck_assert_int_eq(combined_delete(guest_new(s), "t"), 0);
    ck_assert_int_eq(combined_create(guest_new(s), "new", "max.message.bytes", "5000"), 0);
    take_over();
    ck_assert_uint_eq(site_stats(s).partitions, 1);
    ck_assert_int_eq(setting_of("new", REPL__MAX_MESSAGE_BYTES), 5000);
    rig_free(r);
}

TEST(a_directory_that_was_taken_over_goes_back_under_its_own_controller)
{
    r = rig_new();
    s = site_new(r, 1);
    OK(combined_start(s));
    ck_assert_int_eq(combined_create(guest_new(s), "t", "retention.ms", "-1"), 0);
    take_over();
    write_timed("t");
    int32_t epoch = site_partition(s, "t").leader_epoch;
    site_stop(s);
    OK(combined_start(s));
    write_timed("t");
    expect_whole("t", 2);
    ck_assert_int_gt(site_partition(s, "t").leader_epoch, epoch);
    ck_assert_int_lt(site_partition(s, "t").leader_epoch, epoch + 10);
    rig_free(r);
}

/* The cluster lacks the topic, and accepts the broker or refuses it. */
TEST_LOOP(a_broker_that_takes_a_standalone_directory_over_reads_only_the_cluster_s_log, 2)
{
    kraft k;
    kraft_prepare(&k, "FEATURE_LEVEL name=metadata.version feature_level=33;"
                      "REGISTER_BROKER broker_id=1 fenced=0");
    r = k.r;
    s = k.broker;
    s->options.cluster_id = NULL;
    take_over();
    ck_assert_int_eq(combined_create(guest_new(s), "t", "max.message.bytes", "5000"), 0);
    write_timed("t");
    ck_assert(memfs_exists(s->w->disk, FOLDER) && !memfs_exists(s->w->disk, PRIVATE_FOLDER));
    site_stop(s);
    site_set(s, "controller.quorum.voters", "100@controller:1");
    k.registration_error = _i ? KAFKA_INCONSISTENT_CLUSTER_ID : 0;
    ck_assert_int_eq(kraft_start(&k) != 0, _i);
    ck_assert(memfs_exists(s->w->disk, PRIVATE_FOLDER));
    if (_i) {
        take_over();
        expect_whole("t", 1);
        ck_assert_int_eq(setting_of("t", REPL__MAX_MESSAGE_BYTES), 5000);
    } else {
        site_expect_message(s, "t-0 is of a topic that the cluster does not have");
    }
    kraft_finish(&k);
}

/* A snapshot may have been taken since, and the name may be in use again. */
TEST_LOOP(a_deleted_topic_whose_folder_outlived_a_crash_does_not_come_back, 4)
{
    r = rig_new();
    s = site_new(r, 1);
    if (_i % 2)
        site_set(s, SNAPSHOT_BYTES, "1");
    OK(site_start(s, REPL_NODE_STANDALONE, NULL));
    ck_assert_int_eq(combined_create(guest_new(s), "t", NULL, NULL), 0);
    write_timed("t");
    memfs_fail_only(s->w->disk, "rename_path", "/t-0", 1, EIO, true);
    ck_assert_int_eq(combined_delete(guest_new(s), "t"), 0);
    if (_i / 2)
        (void)combined_create(guest_new(s), "t", NULL, NULL);
    site_cut_power(s);
    ck_assert(memfs_exists(s->w->disk, DIR "/t-0"));
    OK(site_start(s, REPL_NODE_STANDALONE, NULL));
    site_expect_message(s, "t-0 is of a topic that was deleted");
    ck_assert_uint_eq(site_stats(s).partitions, (size_t)_i / 2);
    if (_i / 2)
        expect_whole("t", 0);
    rig_free(r);
}

TEST(a_deletion_that_was_answered_leaves_no_stray_after_a_power_cut)
{
    r = rig_new();
    s = site_new(r, 1);
    OK(site_start(s, REPL_NODE_STANDALONE, NULL));
    OK(repl_node_add_topic(s->node, "t", 12, ERR));
    write_timed("t");
    repl_admin *deletion = NULL;
    const repl_admin_request request = {
        .size = sizeof request, .action = REPL_ADMIN_DELETE, .topic = "t"};
    OK(repl_admin_start(s->node, &request, &deletion, ERR));
    s->w->paused = true;
    while (repl_admin_status(deletion, NULL) == REPL_EAGAIN) {
        repl_job *job = repl_engine_take_job(s->w->engine);
        if (job) {
            repl_job_run(job);
            OK(repl_engine_finish_job(s->w->engine, job, ERR));
        }
        ck_assert(net_step(r->n) || job);
    }
    OK(repl_admin_status(deletion, ERR));
    repl_admin_free(deletion);
    site_cut_power(s);
    OK(site_start(s, REPL_NODE_STANDALONE, NULL));
    ck_assert_ptr_null(strstr(s->w->messages, "stray"));
    rig_free(r);
}

TEST(a_partition_that_another_broker_held_is_not_made_empty)
{
    make_old(1);
    OK(repl__fs_rename(&s->w->engine->env, DIR "/t-0", DIR "/t-2", ERR));
    memfs_remove(s->w->disk, DIR "/recovery-point-offset-checkpoint");
    OK(site_start(s, REPL_NODE_STANDALONE, NULL));
    ck_assert_uint_eq(site_stats(s).partitions, 1);
    ck_assert_int_eq(site_partition(s, "t").partition, 2);
    OK(repl_node_add_topic(s->node, "t", 3, ERR));
    net_run(r->n);
    ck_assert_uint_eq(site_stats(s).leaders, 3);
    rig_free(r);
}

TEST(a_mirror_keeps_its_log_where_it_does_not_clash_with_kafka_s)
{
    r = rig_new();
    site *source = site_leading(r, 2);
    s = site_new(r, 1);
    OK(site_start(s, REPL_NODE_MIRROR, source));
    ck_assert(memfs_exists(s->w->disk, PRIVATE_FOLDER) && !memfs_exists(s->w->disk, FOLDER));
    rig_free(r);
}
