/* What one client or one start may cost the others. */
#include "rig.h"

#include <errno.h>

#include "log/sealed_file.h"

TEST(producer_ids_cost_one_sync_for_a_thousand_and_never_repeat)
{
    rig *r = rig_new();
    site *s = site_leading(r, 7);
    guest *g = guest_new(s);
    uint64_t syncs_before = memfs_count(s->w->disk)->file_syncs;
    int64_t last_id = -1;
    for (int i = 0; i < 1500; i++) {
        int64_t id = guest_producer_id(g);
        ck_assert_int_gt(id, last_id);
        last_id = id;
    }
    ck_assert_uint_eq(memfs_count(s->w->disk)->file_syncs - syncs_before, 2);
    site_cut_power(s);
    OK(site_start(s, REPL_NODE_STANDALONE, NULL));
    ck_assert_int_gt(guest_producer_id(guest_new(s)), last_id);
    rig_free(r);
}

TEST_LOOP(producer_ids_go_on_from_a_limit_that_is_no_multiple_of_the_block, 2)
{
    uint32_t mode = _i ? REPL_NODE_HOSTED : REPL_NODE_STANDALONE;
    rig *r = rig_new();
    site *s = site_new(r, 7);
    OK(site_start(s, mode, NULL));
    site_stop(s);
    uint8_t content[REPL__SEAL_BYTES + sizeof(int64_t)];
    repl__store_i64(content + REPL__SEAL_BYTES, 3 * 4096 + 7 + 1000);
    repl__seal(content, sizeof content);
    memfs_put(s->w->disk, DIR "/repl.producer.ids", content, sizeof content);
    OK(site_start(s, mode, NULL));
    ck_assert_int_eq(guest_producer_id(guest_new(s)), _i ? 4 * 4096 + 7 : 3 * 4096 + 7 + 1000);
    rig_free(r);
}

static uint64_t sync_count(const site *s)
{
    return memfs_count(s->w->disk)->file_syncs + memfs_count(s->w->disk)->dir_syncs;
}

/* Runs the net and the site's jobs, and fails if the site syncs outside a job. */
static void run_with_syncs_only_in_jobs(site *s)
{
    s->w->paused = true;
    for (int turn = 0; turn < 100; turn++) {
        uint64_t syncs = sync_count(s);
        net_advance(s->rig->n, 20);
        for (repl_job *job; (job = repl_engine_take_job(s->w->engine));) {
            ck_assert_uint_eq(sync_count(s), syncs);
            repl_job_run(job);
            syncs = sync_count(s);
            OK(repl_engine_finish_job(s->w->engine, job, ERR));
        }
        ck_assert_uint_eq(sync_count(s), syncs);
    }
    s->w->paused = false;
}

static const uint32_t modes[] = {REPL_NODE_STANDALONE, REPL_NODE_FOLLOW, REPL_NODE_MIRROR,
                                 REPL_NODE_HOSTED};

TEST_LOOP(a_directory_is_formatted_by_a_job, 4)
{
    rig *r = rig_new();
    site *source = site_leading(r, 1);
    site *s = site_new(r, 2);
    s->w->paused = true;
    OK(site_start(s, modes[_i], source));
    run_with_syncs_only_in_jobs(s);
    ck_assert_uint_eq(site_stats(s).state, REPL_NODE_RUNNING);
    ck_assert_int_gt(memfs_durable_length(s->w->disk, DIR "/meta.properties"), 0);
    rig_free(r);
}

TEST_LOOP(a_format_that_fails_stops_the_node_and_names_the_file, 4)
{
    rig *r = rig_new();
    site *source = site_leading(r, 1);
    site *s = site_new(r, 2);
    memfs_fail_only(s->w->disk, "sync_file", "meta.properties", 1, EIO, true);
    (void)site_start(s, modes[_i], source);
    rig_converge(r);
    uint32_t state = 0;
    FAILS(repl_node_status(s->node, &state, ERR), REPL_EIO, "meta.properties");
    ck_assert_uint_eq(state, REPL_NODE_STOPPED);
    rig_free(r);
}

/* A host sees the end of the stream only by reading, and reads only while it is lent room. */
TEST(fetches_with_a_request_queued_behind_them_wait_half_a_second_in_all)
{
    rig *r = rig_new();
    site *s = site_leading(r, 1);
    repl__fetch_request_partition partition;
    repl__codec_init(&repl__fetch_request_partition_layout, &partition);
    partition.max_bytes = 1000;
    repl__fetch_request_topic topic = {.name = repl__span_of("t"), .partitions = {&partition, 1}};
    repl__fetch_request fetch;
    repl__codec_init(repl__fetch_api.request, &fetch);
    fetch.max_wait_ms = INT32_MAX;
    fetch.max_bytes = 1000;
    fetch.min_bytes = 1;
    fetch.topics.items = &topic;
    fetch.topics.count = 1;
    guest *g = guest_new(s);
    for (int i = 0; i < 3; i++)
        guest_send(g, &repl__fetch_api, 12, &fetch);
    repl__fetch_response response;
    net_run(r->n);
    net_advance(r->n, 499);
    ck_assert(!guest_receive(g, &repl__fetch_api, 12, &response));
    net_advance(r->n, 2);
    ck_assert(guest_receive(g, &repl__fetch_api, 12, &response));
    ck_assert(guest_receive(g, &repl__fetch_api, 12, &response));
    net_advance(r->n, 5000);
    ck_assert(!guest_receive(g, &repl__fetch_api, 12, &response));
    ck_assert_uint_eq(site_stats(s).requests, 3);
    rig_free(r);
}
