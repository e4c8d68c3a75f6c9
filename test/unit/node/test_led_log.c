/* A node's own metadata log: its files, and what failed calls, power cuts and full disks do to it.
 */
#include <errno.h>
#include <stdio.h>

#include "base/engine.h"
#include "combined.h"
#include "meta/writer.h"
#include "support/meta_script.h"
#include "support/sweep.h"

#define TOPICS 3
#define RETRY_MS 2500
#define HOUR_MS 3600000
#define ZERO_SNAPSHOT FOLDER "/00000000000000000000-0000000000.checkpoint"

static const char *const topics[TOPICS] = {"a", "b", "c"};

static bool has_topic(guest *g, const char *topic)
{
    repl__metadata_response all = guest_metadata(g, NULL);
    for (size_t i = 0; i < all.topics.count; i++)
        if (repl__span_is(all.topics.items[i].name, topic))
            return true;
    return false;
}

static void put_text(site *s, const char *path, const char *text)
{
    memfs_put(s->w->disk, path, text, strlen(text));
}

static void expect_text(site *s, const char *path, const char *text)
{
    size_t length = 0;
    const uint8_t *bytes = memfs_bytes(s->w->disk, path, &length);
    ck_assert_msg(bytes && length == strlen(text) && !memcmp(bytes, text, length), "%s has %.*s",
                  path, (int)length, (const char *)bytes);
}

/* Returns the epoch that a peer was told, or 0. */
static int32_t create_topics(site *s, bool *acknowledged)
{
    site_set(s, SNAPSHOT_BYTES, "200");
    if (combined_start(s))
        return 0;
    net_advance(s->rig->n, RETRY_MS);
    if (combined_state(s) != REPL_NODE_RUNNING)
        return 0;
    guest *g = combined_peer(s);
    int32_t epoch = combined_quorum(g).leader_epoch;
    for (int i = 0; i < TOPICS; i++) {
        int error = combined_create(g, topics[i], NULL, NULL);
        if (error == NO_ANSWER) {
            net_advance(s->rig->n, RETRY_MS);
            error = combined_created(g);
        }
        acknowledged[i] = !error;
        if (error)
            break;
    }
    return epoch;
}

/* The second half of the runs has the fault in a start on a log that exists. */
TEST_LOOP(what_was_answered_survives_whichever_file_call_fails, 2 * SWEEP_KINDS)
{
    for (sweep run = {.kind = _i % SWEEP_KINDS}; sweep_next(&run);) {
        rig *r = rig_new();
        site *s = site_new(r, 1);
        bool is_restart = _i >= SWEEP_KINDS;
        if (is_restart) {
            OK(combined_start(s));
            ck_assert_int_eq(combined_create(combined_peer(s), "old", NULL, NULL), 0);
            site_kill(s);
        }
        bool acknowledged[TOPICS] = {0};
        sweep_arm(&run, s->w);
        int32_t epoch = create_topics(s, acknowledged);
        sweep_mend(&run);
        SWEEP_CHECK(&run, run.fired || acknowledged[TOPICS - 1]);
        if (run.kind != SWEEP_STOP && run.nth % 3 == 0)
            site_stop(s);
        site_cut_power_losing(s, sweep_loss(&run));

        SWEEP_CHECK(&run, !combined_start(s) && combined_state(s) == REPL_NODE_RUNNING);
        guest *g = guest_new(s);
        for (int i = 0; i < TOPICS; i++)
            SWEEP_CHECK(&run, !acknowledged[i] || has_topic(g, topics[i]));
        SWEEP_CHECK(&run, has_topic(g, "old") == is_restart);
        SWEEP_CHECK(&run, combined_quorum(combined_peer(s)).leader_epoch > epoch);
        SWEEP_CHECK(&run, !combined_create(g, "new", NULL, NULL) && !guest_produce(g, "new", 1));
        rig_free(r);
    }
}

TEST(a_lack_of_memory_at_any_point_leaks_and_loses_nothing)
{
    for (uint64_t nth = 1;; nth++) {
        rig *r = rig_new();
        site *s = site_new(r, 1);
        OK(combined_start(s));
        ck_assert_int_eq(combined_create(combined_peer(s), "old", NULL, NULL), 0);
        site_stop(s);
        s->w->fail_allocation = s->w->allocations + nth;
        if (!site_start(s, REPL_NODE_BROKER, NULL) && combined_state(s) == REPL_NODE_RUNNING)
            (void)combined_create(combined_peer(s), "new", NULL, NULL);
        bool has_failed = s->w->allocations >= s->w->fail_allocation;
        s->w->fail_allocation = 0;
        site_stop(s);
        OK(combined_start(s));
        ck_assert(has_topic(guest_new(s), "old"));
        rig_free(r);
        if (!has_failed)
            break;
    }
}

TEST(without_host_jobs_the_node_runs_when_the_call_returns)
{
    rig *r = rig_new();
    site *s = site_new(r, 1);
    world_restart(s->w, 0);
    OK(combined_start(s));
    site_stop(s);
    OK(repl_node_open(s->w->engine, DIR, &s->options, &s->node, ERR));
    ck_assert_uint_eq(combined_state(s), REPL_NODE_RUNNING);
    rig_free(r);
}

TEST_LOOP(quorum_state_has_kafkas_form_and_its_epoch_is_never_used_again, 2)
{
    static const char *const expected[] = {
        "{\"leaderId\":1,\"leaderEpoch\":42,\"votedId\":-1,"
        "\"votedDirectoryId\":\"AAAAAAAAAAAAAAAAAAAAAA\",\"data_version\":1}",
        "{\"clusterId\":\"\",\"leaderId\":1,\"leaderEpoch\":42,\"votedId\":-1,\"appliedOffset\":0,"
        "\"currentVoters\":[{\"voterId\":1}],\"data_version\":0}"};
    rig *r = rig_new();
    site *s = site_new(r, 1);
    site_set(s, "controller.quorum.voters", _i ? "1@here:1" : "");
    OK(combined_start(s));
    site_stop(s);
    put_text(s, FOLDER "/quorum-state",
             "\xef\xbb\xbf{\"leaderId\": -1, \"leaderEpoch\": 41,\r\n\"data_version\": 0}\r\n");
    OK(combined_start(s));
    expect_text(s, FOLDER "/quorum-state", expected[_i]);
    site_stop(s);
    memfs_remove(s->w->disk, FOLDER "/quorum-state");
    OK(combined_start(s));
    ck_assert_int_eq(combined_quorum(combined_peer(s)).leader_epoch, 43);
    rig_free(r);
}

TEST_LOOP(a_log_that_is_not_this_nodes_to_lead_is_refused_and_left_alone, 5)
{
    static const struct {
        const char *voters, *path, *text;
        int code;
        const char *message;
    } cases[] = {{"1@here:1", FOLDER "/quorum-state", "", REPL_ECORRUPT, "quorum-state"},
                 {"1@here:1", FOLDER "/quorum-state", "{\"leaderEpoch\":1,\"data_version\":2}",
                  REPL_EUNSUPPORTED, "data_version 2"},
                 {"1@here:1", FOLDER "/quorum-state",
                  "{\"leaderEpoch\":1,\"currentVoters\":[{\"voterId\":1},{\"voterId\":5}],"
                  "\"data_version\":0}",
                  REPL_EUNSUPPORTED, "quorum-state has node 5 as a voter"},
                 {"", DIR "/meta.properties",
                  "version=1\nnode.id=1\ncluster.id=ours\ndirectory.id=BBBBBBBBBBBBBBBBBBBBBA\n",
                  REPL_EUNSUPPORTED, "directory.id"},
                 {"", DIR "/meta.properties", "version=1\nnode.id=2\ncluster.id=ours\n",
                  REPL_EUNSUPPORTED, "the metadata log has node 1 as a voter"}};
    rig *r = rig_new();
    site *s = site_new(r, -1);
    site_set(s, "node.id", "1");
    site_set(s, "controller.quorum.voters", cases[_i].voters);
    OK(combined_start(s));
    site_stop(s);
    world_restart(s->w, s->env_flags);
    put_text(s, cases[_i].path, cases[_i].text);
    int64_t length = memfs_durable_length(s->w->disk, FOLDER "/00000000000000000000.log");
    FAILS(combined_start(s), cases[_i].code, cases[_i].message);
    ck_assert_int_eq(memfs_durable_length(s->w->disk, FOLDER "/00000000000000000000.log"), length);
    rig_free(r);
}

static void put_bootstrap(site *s, const char *path)
{
    repl_meta_image *image = script_image(
        s->w->engine, NULL,
        "FEATURE_LEVEL name=metadata.version feature_level=21; TOPIC name=seeded topic_id=#1");
    repl_meta_writer *writer = NULL;
    memfs_put(s->w->disk, path, "", 0);
    OK(repl_meta_writer_new(s->w->engine, image, NULL, &writer, ERR));
    OK(repl__meta_writer_replace(writer, path, ERR));
    repl_meta_writer_free(writer);
    repl_meta_image_release(image);
}

TEST_LOOP(the_first_records_come_from_either_bootstrap_file_and_only_once, 2)
{
    rig *r = rig_new();
    site *s = site_new(r, 1);
    put_bootstrap(s, _i ? ZERO_SNAPSHOT : DIR "/bootstrap.checkpoint");
    FAILS(combined_start(s), REPL_EUNSUPPORTED, "formatted with no voters");
    site_stop(s);
    site_set(s, "controller.quorum.voters", "1@here:1");
    OK(combined_start(s));
    ck_assert_int_eq(combined_delete(combined_peer(s), "seeded"), 0);
    site_stop(s);
    OK(combined_start(s));
    ck_assert_int_eq(combined_delete(combined_peer(s), "seeded"), KAFKA_UNKNOWN_TOPIC_OR_PARTITION);
    rig_free(r);
}

static void fill_disk(site *s, guest *g, const char *topic)
{
    for (int i = 0; i < 100; i++)
        ck_assert_int_eq(guest_produce(g, topic, 1000), 0);
    memfs_set_capacity(s->w->disk, memfs_total_bytes(s->w->disk));
}

TEST_LOOP(on_a_full_disk_the_node_starts_and_deletes_a_topic, 3)
{
    rig *r = rig_new();
    site *s = site_new(r, 1);
    OK(combined_start(s));
    guest *g = guest_new(s);
    ck_assert_int_eq(combined_create(g, "large", NULL, NULL), 0);
    ck_assert_int_eq(combined_create(g, "small", NULL, NULL), 0);
    fill_disk(s, g, "large");
    if (_i) {
        (_i == 1 ? site_stop : site_kill)(s);
        memfs_set_capacity(s->w->disk, memfs_total_bytes(s->w->disk));
        OK(combined_start(s));
        net_advance(r->n, RETRY_MS);
        ck_assert_uint_eq(combined_state(s), REPL_NODE_RUNNING);
        g = guest_new(s);
    }
    ck_assert_int_eq(combined_delete(g, "large"), 0);
    net_advance(r->n, 120000);
    for (int i = 0; i < 50; i++)
        ck_assert_int_eq(guest_produce(g, "small", 1000), 0);
    rig_free(r);
}

/* As in a directory that Kafka has filled. */
TEST(with_no_reserve_either_retention_makes_room_for_the_start)
{
    rig *r = rig_new();
    site *s = site_new(r, 1);
    OK(combined_start(s));
    guest *g = guest_new(s);
    ck_assert_int_eq(combined_create(g, "large", "retention.bytes", "0"), 0);
    ck_assert_int_eq(guest_produce(g, "large", 1000), 0);
    site_stop(s);
    memfs_remove(s->w->disk, FOLDER "/repl.reserve");
    memfs_fail_only(s->w->disk, "write_at", FOLDER, 1, ENOSPC, true);
    OK(combined_start(s));
    site_expect_message(s, "__cluster_metadata-0 waits for room");
    net_advance(r->n, 600000);
    ck_assert_uint_eq(combined_state(s), REPL_NODE_STARTING);
    ck_assert(!memfs_exists(s->w->disk, DIR "/large-0/00000000000000000000.log"));
    memfs_fail(s->w->disk, 0, 0, false);
    net_advance(r->n, RETRY_MS);
    ck_assert_uint_eq(combined_state(s), REPL_NODE_RUNNING);
    ck_assert_int_eq(guest_produce(guest_new(s), "large", 1), 0);
    rig_free(r);
}

TEST(old_snapshots_and_segments_go_and_the_rest_suffices)
{
    rig *r = rig_new();
    site *s = site_new(r, 1);
    site_set(s, SNAPSHOT_BYTES, "500");
    site_set(s, "metadata.log.segment.bytes", "1024");
    site_set(s, "metadata.max.retention.bytes", "1");
    OK(combined_start(s));
    /* The cleaning has gone to sleep by then. */
    net_advance(r->n, HOUR_MS);
    guest *g = guest_new(s);
    for (int i = 0; i < 30; i++) {
        char name[16];
        (void)snprintf(name, sizeof name, "t%d", i);
        ck_assert_int_eq(combined_create(g, name, NULL, NULL), 0);
    }
    net_advance(r->n, HOUR_MS);
    ck_assert(!memfs_exists(s->w->disk, FOLDER "/00000000000000000000.log"));
    site_cut_power(s);
    OK(combined_start(s));
    ck_assert_uint_eq(guest_metadata(guest_new(s), NULL).topics.count, 30);
    ck_assert_int_eq(combined_quorum(combined_peer(s)).leader_epoch, 2);
    rig_free(r);
}

TEST(many_short_runs_add_up_to_a_snapshot)
{
    rig *r = rig_new();
    site *s = site_new(r, 1);
    site_set(s, SNAPSHOT_BYTES, "3000");
    for (int i = 0; i < 10; i++) {
        OK(combined_start(s));
        site_stop(s);
    }
    repl__listing files = {0};
    OK(repl__fs_list(&s->w->engine->env, FOLDER, &files, ERR));
    ck_assert_int_gt(repl__snapshot_newest(&files, INT64_MAX).end_offset, 0);
    repl__listing_release(&s->w->engine->env, &files);
    rig_free(r);
}

TEST_LOOP(the_cap_on_the_disk_neither_refuses_nor_drops_metadata, 2)
{
    rig *r = rig_new();
    site *s = site_new(r, 1);
    for (int i = 0; i < 100; i++) {
        site_set(s, "repl.disk.max.bytes", "32768");
        site_set(s, "repl.disk.full.policy", _i ? "drop-oldest" : "refuse");
        OK(combined_start(s));
        ck_assert_uint_eq(combined_state(s), REPL_NODE_RUNNING);
        site_stop(s);
    }
    ck_assert_int_gt(memfs_durable_length(s->w->disk, FOLDER "/00000000000000000000.log"), 32768);
    rig_free(r);
}

TEST(an_acknowledged_record_outlasts_a_power_cut)
{
    rig *r = rig_new();
    site *s = site_new(r, 1);
    OK(combined_start(s));
    ck_assert_int_eq(combined_create(guest_new(s), "t", NULL, NULL), 0);
    ck_assert_int_eq(guest_produce(guest_new(s), "t", 3), 0);
    site_cut_power(s);
    OK(combined_start(s));
    ck_assert_int_eq(guest_fetch(guest_new(s), "t", 0, -1).high_watermark, 3);
    rig_free(r);
}

TEST(a_lone_node_sleeps)
{
    rig *r = rig_new();
    site *s = site_new(r, 1);
    site_set(s, "log.retention.check.interval.ms", "86400000");
    OK(combined_start(s));
    net_advance(r->n, HOUR_MS);
    uint64_t calls = memfs_count(s->w->disk)->calls;
    uint64_t requests = site_stats(s).requests;
    int wakeups = 0;
    for (int64_t end_ms = s->w->now_ms + HOUR_MS; s->w->now_ms < end_ms; wakeups++) {
        int64_t wait_ms = repl_engine_timeout_ms(s->w->engine);
        net_advance(r->n, wait_ms < 0 ? HOUR_MS : wait_ms);
    }
    ck_assert_int_le(wakeups, 1);
    ck_assert_uint_eq(memfs_count(s->w->disk)->calls, calls);
    ck_assert_uint_eq(site_stats(s).requests, requests);
    ck_assert_int_eq(combined_create(guest_new(s), "t", NULL, NULL), 0);
    ck_assert_int_eq(guest_produce(guest_new(s), "t", 1), 0);
    rig_free(r);
}
