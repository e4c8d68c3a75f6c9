/* No client, and no background work, stalls another client. These tests count work and jobs. */
#include "rig.h"

#include "base/engine.h"
#include "protocol/list_offsets.h"
#include "record/build.h"

#define MANY 600
#define HEAVY_BYTES (2 << 20)
#define SOME_TIME 1700000000000
/* In one turn: more than a turn's budget buys, and far fewer than MANY. */
#define MOST_OPS_PER_TURN 130

static rig *r;
static site *s;
static repl__buffer batches;
static repl__produce_request_partition parts[MANY];
static size_t part_count;

static void start(int32_t partitions)
{
    r = rig_new();
    s = site_leading(r, 1);
    site_set(s, "retention.ms", "-1");
    site_set(s, "repl.max.open.files", "4096");
    OK(repl_node_add_topic(s->node, "many", partitions, ERR));
    net_run(r->n);
    batches = repl__buffer_on(&r->clients->engine->env.mem);
    part_count = 0;
}

/* For tests that need writes which no sync follows. */
static void sync_commits(bool wanted)
{
    site_set(s, "repl.commit.sync", wanted ? "true" : "false");
}

static void finish(void)
{
    s->w->paused = false;
    repl__buffer_release(&batches);
    rig_free(r);
}

/* Adds a batch of two records, 10 ms apart, to the next request. */
static void add_part(int32_t index, int codec, size_t value_bytes)
{
    static const uint8_t zeros[HEAVY_BYTES];
    size_t before = batches.length;
    repl__build build = repl__build_on(&batches);
    build.codec = repl_codec_available(codec) ? codec : REPL_CODEC_GZIP;
    repl__build_add(&build, SOME_TIME, NULL, 0, zeros, value_bytes);
    repl__build_add(&build, SOME_TIME + 10, NULL, 0, zeros, 1);
    OK(repl__build_finish(&build, repl__engine_codecs(r->clients->engine), ERR));
    parts[part_count++] = (repl__produce_request_partition){
        .index = index, .records = {.length = batches.length - before}};
}

static void send_parts(guest *g, int16_t acks)
{
    const uint8_t *at = batches.data;
    for (size_t i = 0; i < part_count; at += parts[i++].records.length)
        parts[i].records.data = at;
    repl__produce_request_topic topic = {.name = repl__span_of("many"),
                                         .partitions = {parts, part_count}};
    repl__produce_request request = {
        .acks = acks, .timeout_ms = PRODUCE_TIMEOUT_MS, .topics = {&topic, 1}};
    guest_send(g, &repl__produce_api, PRODUCE_VERSION, &request);
    repl__buffer_clear(&batches);
    part_count = 0;
}

static void write_to_all(guest *g)
{
    for (int32_t i = 0; i < MANY; i++)
        add_part(i, REPL_CODEC_NONE, 1);
    send_parts(g, 1);
}

static void expect_all_stored(guest *g)
{
    const repl__produce_response_partition *answers = guest_produced(g);
    ck_assert_ptr_nonnull(answers);
    for (size_t i = 0; i < MANY; i++)
        ck_assert_int_eq(answers[i].error, KAFKA_NONE);
}

static int64_t records_stored(void)
{
    int64_t count = 0;
    repl_node_partition stats = {.size = sizeof stats};
    for (size_t i = 0; !repl_node_partition_at(s->node, i, &stats, NULL); i++)
        count += stats.end_offset;
    return count;
}

/* Moves bytes and lets the server take its turns, but runs none of its jobs. */
static void run_without_jobs(void)
{
    s->w->paused = true;
    do
        net_run(r->n);
    while (repl_engine_timeout_ms(s->w->engine) == 0 && !repl_engine_tick(s->w->engine, ERR));
}

static void run_job(repl_job *job)
{
    ck_assert_ptr_nonnull(job);
    repl_job_run(job);
    OK(repl_engine_finish_job(s->w->engine, job, ERR));
    run_without_jobs();
}

/* Runs jobs one by one, as a host with one free thread does, and counts those before the ack. */
static size_t jobs_until_acked(guest *g)
{
    size_t count = 0;
    const repl__produce_response_partition *answer;
    for (run_without_jobs(); !(answer = guest_produced(g)); count++)
        run_job(repl_engine_take_job(s->w->engine));
    ck_assert_int_eq(answer->error, KAFKA_NONE);
    return count;
}

/* It waits at most for its own log's timed sync, which is queued too, and for the one after. */
TEST_LOOP(acks_all_passes_the_timed_syncs, 2)
{
    start(MANY);
    guest *g = guest_new(s);
    sync_commits(false);
    write_to_all(g);
    expect_all_stored(g);
    sync_commits(true);
    run_without_jobs();
    s->w->now_ms += 30000;
    run_without_jobs();
    repl_job *background = repl_engine_take_job(s->w->engine);
    /* The store's checkpoint. */
    if (background->job_class == REPL__JOB_URGENT) {
        run_job(background);
        background = repl_engine_take_job(s->w->engine);
    }
    ck_assert_ptr_null(repl_engine_take_job(s->w->engine));
    add_part(strstr(background->subject, "many-7") ? 8 : 7, REPL_CODEC_NONE, 1);
    if (_i)
        send_parts(g, ACKS_ALL);
    else
        guest_send_produce(g, "t", ACKS_ALL, rig_batch(r, 1));
    ck_assert_uint_le(jobs_until_acked(g), 2);
    run_job(background);
    finish();
}

TEST(logs_that_changed_together_are_synced_apart_and_in_time)
{
    start(MANY);
    guest *g = guest_new(s);
    sync_commits(false);
    write_to_all(g);
    expect_all_stored(g);
    size_t total = 0;
    for (int second = 0; second < 30; second++) {
        s->w->now_ms += 1000;
        OK(repl_engine_tick(s->w->engine, ERR));
        size_t count = world_run_jobs(s->w);
        ck_assert_uint_le(count, MANY / 8);
        total += count;
    }
    ck_assert_uint_ge(total, MANY);
    finish();
}

TEST(hung_tier_stops_neither_acks_nor_timed_syncs)
{
    r = rig_new();
    s = site_new(r, 1);
    batches = repl__buffer_on(&r->clients->engine->env.mem);
    site_set(s, "remote.storage.enable", "true");
    site_set(s, "segment.bytes", "1024");
    repl_tier_options options = {sizeof options, REPL_TIER_CREATE, NULL, "/tier", "owner"};
    OK(repl_tier_open(s->w->engine, &options, &s->options.tier, ERR));
    OK(site_start(s, REPL_NODE_STANDALONE, NULL));
    OK(repl_node_add_topic(s->node, "many", 20, ERR));
    guest *g = guest_new(s);
    repl_job *hung = NULL;
    for (int round = 0; round < 8; round++) {
        for (int32_t i = 0; i < 20; i++)
            add_part(i, REPL_CODEC_NONE, 600);
        send_parts(g, round % 2 ? 1 : ACKS_ALL);
        for (int step = 0; step < 2; step++) {
            s->w->now_ms += step * 30000;
            run_without_jobs();
            for (repl_job *job; (job = repl_engine_take_job(s->w->engine));) {
                if (job->job_class != REPL__JOB_TIER) {
                    run_job(job);
                    continue;
                }
                ck_assert_ptr_null(hung);
                hung = job;
            }
        }
        ck_assert_int_eq(guest_produced(g)->error, KAFKA_NONE);
        repl_node_partition stats = site_partition(s, "many");
        ck_assert(stats.end_offset == 2 * round + 2 && stats.durable_offset == stats.end_offset);
    }
    site_expect_message(s, "a tier job for /tier seems to hang");
    run_job(hung);
    s->w->paused = false;
    site_stop(s);
    repl_tier_close(s->options.tier);
    finish();
}

/* Fails if any one turn stores more than that many batches of two records. */
static void store_in_turns(int64_t batch_count, int64_t most_per_turn)
{
    s->w->paused = true;
    for (int64_t before = 0, steps = 0; before < 2 * batch_count; steps++) {
        ck_assert_int_lt(steps, 10000);
        if (repl_engine_timeout_ms(s->w->engine) == 0)
            OK(repl_engine_tick(s->w->engine, ERR));
        else
            net_step(r->n);
        int64_t after = records_stored();
        ck_assert_int_le(after - before, 2 * most_per_turn);
        before = after;
    }
    s->w->paused = false;
}

TEST(request_for_many_partitions_takes_many_turns)
{
    start(MANY);
    guest *g = guest_new(s);
    write_to_all(g);
    store_in_turns(MANY, MOST_OPS_PER_TURN);
    expect_all_stored(g);
    finish();
}

TEST(small_requests_count_by_the_size_of_their_replies)
{
    const uint64_t asked = 100;
    start(MANY);
    guest *g = guest_new(s);
    uint64_t first = site_stats(s).requests;
    for (uint64_t i = 0; i < asked; i++)
        guest_send(g, &repl__metadata_api, 1, &(repl__metadata_request){0});
    for (uint64_t before = first, steps = 0; before < first + asked; steps++) {
        ck_assert_uint_lt(steps, 10000);
        if (repl_engine_timeout_ms(s->w->engine) == 0)
            OK(repl_engine_tick(s->w->engine, ERR));
        else
            net_step(r->n);
        uint64_t after = site_stats(s).requests;
        ck_assert_uint_le(after - before, 40);
        before = after;
    }
    finish();
}

TEST(light_compressed_batches_need_no_job_and_count_by_their_size)
{
    start(1);
    guest *g = guest_new(s);
    for (int i = 0; i < 20; i++)
        add_part(0, 1 + i % 4, 1000000);
    send_parts(g, 1);
    store_in_turns(20, 3);
    ck_assert_int_eq(guest_produced(g)[19].base_offset, 38);
    finish();
}

TEST_LOOP(heavy_batches_go_to_jobs_in_order_while_others_are_served, 4)
{
    start(1);
    guest *heavy = guest_new(s);
    guest *light = guest_new(s);
    for (int i = 0; i < 4; i++)
        add_part(0, i % 2 ? REPL_CODEC_NONE : 1 + _i, i % 2 ? 1 : HEAVY_BYTES);
    send_parts(heavy, 1);
    add_part(0, REPL_CODEC_NONE, 1);
    send_parts(heavy, 1);
    run_without_jobs();
    ck_assert_int_eq(records_stored(), 0);
    repl_job *first = repl_engine_take_job(s->w->engine);
    guest_send_produce(light, "t", ACKS_ALL, rig_batch(r, 1));
    ck_assert_uint_eq(jobs_until_acked(light), 1);
    sync_commits(false);
    run_job(first);
    ck_assert_int_eq(records_stored(), 1 + 4);
    run_job(repl_engine_take_job(s->w->engine));
    const repl__produce_response_partition *answers = guest_produced(heavy);
    for (int64_t i = 0; i < 4; i++)
        ck_assert(!answers[i].error && answers[i].base_offset == 2 * i);
    ck_assert_int_eq(guest_produced(heavy)->base_offset, 8);
    finish();
}

TEST(heavy_batch_does_not_pass_a_light_one_that_waits_for_a_roll)
{
    start(1);
    site_set(s, "segment.bytes", "20000");
    guest *g = guest_new(s);
    add_part(0, REPL_CODEC_NONE, 15000);
    add_part(0, REPL_CODEC_NONE, 15000);
    add_part(0, REPL_CODEC_GZIP, HEAVY_BYTES);
    send_parts(g, 1);
    const repl__produce_response_partition *answers = guest_produced(g);
    for (int64_t i = 0; i < 3; i++)
        ck_assert(!answers[i].error && answers[i].base_offset == 2 * i);
    finish();
}

TEST(batches_past_a_request_s_limit_are_refused_unread)
{
    start(10);
    site_set(s, "repl.max.decompressed.request.bytes", "3000000");
    sync_commits(false);
    guest *g = guest_new(s);
    for (int round = 0; round < 2; round++) {
        for (int32_t i = 0; i < 10; i++)
            add_part(i, i < 9 ? REPL_CODEC_ZSTD : REPL_CODEC_NONE, i < 9 ? HEAVY_BYTES : 1);
        send_parts(g, 1);
        run_without_jobs();
        run_job(repl_engine_take_job(s->w->engine));
        run_job(repl_engine_take_job(s->w->engine));
        const repl__produce_response_partition *answers = guest_produced(g);
        ck_assert_ptr_nonnull(answers);
        for (int i = 0; i < 10; i++)
            ck_assert_int_eq(answers[i].error, i < 2 || i == 9 ? 0 : KAFKA_MESSAGE_TOO_LARGE);
        ck_assert(repl__span_is(answers[2].message, "the request's earlier batches have reached "
                                                    "repl.max.decompressed.request.bytes"));
    }
    finish();
}

/* Its job is out when the request times out, when its client leaves, or when the node stops. */
TEST_LOOP(heavy_batch_that_is_given_up_is_not_stored, 3)
{
    start(1);
    guest *g = guest_new(s);
    add_part(0, REPL_CODEC_LZ4, HEAVY_BYTES);
    add_part(0, REPL_CODEC_NONE, 1);
    send_parts(g, ACKS_ALL);
    run_without_jobs();
    repl_job *job = repl_engine_take_job(s->w->engine);
    if (_i == 0)
        s->w->now_ms += PRODUCE_TIMEOUT_MS;
    else if (_i == 1)
        net_cut(r->n, s->w);
    else
        site_stop(s);
    run_without_jobs();
    run_job(job);
    if (_i == 0)
        ck_assert_int_eq(guest_produced(g)[1].error, KAFKA_REQUEST_TIMED_OUT);
    if (s->node)
        ck_assert_int_eq(records_stored(), 0);
    finish();
}

TEST_LOOP(search_by_time_in_heavy_batches_takes_one_job_at_a_time, 2)
{
    start(3);
    site_set(s, "repl.job.threads", "16");
    guest *g = guest_new(s);
    repl__list_offsets_request_partition asked[3];
    for (int32_t i = 0; i < 3; i++) {
        add_part(i, REPL_CODEC_ZSTD, HEAVY_BYTES);
        asked[i] = (repl__list_offsets_request_partition){
            .index = i,
            .current_leader_epoch = -1,
            .timestamp = _i ? REPL__QUERY_MAX_TIMESTAMP : SOME_TIME + 5};
    }
    send_parts(g, ACKS_ALL);
    ck_assert_int_eq(guest_produced(g)[2].error, KAFKA_NONE);
    repl__list_offsets_request_topic topic = {.name = repl__span_of("many"),
                                              .partitions = {asked, 3}};
    repl__list_offsets_request request = {.replica_id = -1, .topics = {&topic, 1}};
    repl__list_offsets_response response;
    guest_send(g, &repl__list_offsets_api, 7, &request);
    run_without_jobs();
    for (int i = 0; i < 3; i++) {
        ck_assert(!guest_receive(g, &repl__list_offsets_api, 7, &response));
        repl_job *job = repl_engine_take_job(s->w->engine);
        ck_assert_ptr_null(repl_engine_take_job(s->w->engine));
        run_job(job);
    }
    ck_assert(guest_receive(g, &repl__list_offsets_api, 7, &response));
    for (int i = 0; i < 3; i++) {
        const repl__list_offsets_response_partition *answer =
            &response.topics.items[0].partitions.items[i];
        ck_assert(!answer->error && answer->offset == 1 && answer->timestamp == SOME_TIME + 10);
    }
    finish();
}

TEST(writing_past_the_descriptor_limit_costs_one_sync_for_each_partition)
{
    start(MANY);
    site_set(s, "repl.max.open.files", "32");
    sync_commits(false);
    guest *g = guest_new(s);
    uint64_t syncs_before = memfs_count(s->w->disk)->file_syncs;
    write_to_all(g);
    expect_all_stored(g);
    ck_assert_uint_le(memfs_count(s->w->disk)->file_syncs - syncs_before, MANY);
    finish();
}

TEST(creating_a_large_topic_makes_no_file_in_the_call_and_holds_up_no_ack)
{
    start(1);
    guest *g = guest_new(s);
    uint64_t calls_before = memfs_count(s->w->disk)->calls;
    OK(repl_node_add_topic(s->node, "large", 1000, ERR));
    run_without_jobs();
    /* One append to the metadata log, and then its sync. */
    ck_assert_uint_eq(memfs_count(s->w->disk)->calls, calls_before + 1);
    run_job(repl_engine_take_job(s->w->engine));
    ck_assert(!memfs_exists(s->w->disk, DIR "/large-0"));
    /* Two make logs, and one enlarges the metadata log's reserve. */
    repl_job *taken[3];
    for (size_t i = 0; i < REPL__COUNT(taken); i++)
        taken[i] = repl_engine_take_job(s->w->engine);
    ck_assert_ptr_null(repl_engine_take_job(s->w->engine));
    guest_send_produce(g, "t", ACKS_ALL, rig_batch(r, 1));
    ck_assert_uint_eq(jobs_until_acked(g), 1);
    for (size_t i = 0; i < REPL__COUNT(taken); i++)
        run_job(taken[i]);
    finish();
}

/* With no session, and always in the same order, as simple clients ask. */
TEST(fetch_reads_a_limited_number_of_logs_and_reaches_them_all)
{
    static repl__fetch_request_partition asked[2 * MANY];
    start(2 * MANY);
    guest *g = guest_new(s);
    for (int32_t i = 0; i < 2 * MANY; i++) {
        repl__codec_init(&repl__fetch_request_partition_layout, &asked[i]);
        asked[i].index = i;
        asked[i].max_bytes = 1000;
        add_part(i, REPL_CODEC_NONE, 1);
        if (part_count == MANY) {
            send_parts(g, 1);
            expect_all_stored(g);
        }
    }
    repl__fetch_request_topic topic = {.name = repl__span_of("many"),
                                       .partitions = {asked, REPL__COUNT(asked)}};
    repl__fetch_request request;
    repl__codec_init(repl__fetch_api.request, &request);
    request.max_wait_ms = 500;
    request.min_bytes = 1;
    request.max_bytes = 1 << 20;
    request.topics.items = &topic;
    request.topics.count = 1;
    for (int round = 0; round < 3; round++) {
        repl__fetch_response response;
        guest_call(g, &repl__fetch_api, 12, &request, &response);
        for (size_t i = 0; i < REPL__COUNT(asked); i++) {
            const repl__fetch_response_partition *answer =
                &response.topics.items[0].partitions.items[i];
            ck_assert(!answer->error && answer->high_watermark == 2);
            ck_assert_msg((answer->records.length > 0) == ((i < 1024) == (round != 1)),
                          "partition %zu in round %d", i, round);
        }
    }
    finish();
}
