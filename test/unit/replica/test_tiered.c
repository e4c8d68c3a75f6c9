/* Replicas whose old records are in one shared object store. */
#include <stdlib.h>

#include "cluster.h"
#include "log/kept.h"
#include "protocol/list_offsets.h"
#include "support/sweep.h"

#define MOST_OBJECTS 512
#define MOST_HELD 64
#define RECORDS 60
#define OPEN_PRODUCER 7
#define IDEMPOTENT_PRODUCER 8
#define TIER_ROUND_MS 31000

typedef struct object {
    char key[400];
    uint8_t data[2048];
    size_t length;
} object;

typedef struct held_get {
    repl_tier_request *request;
    size_t length;
} held_get;

static object objects[MOST_OBJECTS];
static size_t object_count;
static held_get held[MOST_HELD];
static size_t held_count;
static bool gets_are_held, gets_fail;
static int32_t site_without_tier;
static int64_t first_ms;

static object *find_object(const char *key)
{
    for (size_t i = 0; i < object_count; i++) {
        if (!strcmp(objects[i].key, key))
            return &objects[i];
    }
    return NULL;
}

static void put_object(void *user, repl_tier_request *request, const char *key, uint64_t length,
                       uint32_t flags)
{
    (void)user;
    (void)flags;
    object *stored = find_object(key);
    ck_assert_uint_lt(object_count, MOST_OBJECTS);
    if (!stored)
        stored = &objects[object_count++];
    ck_assert(strlen(key) < sizeof stored->key && length <= sizeof stored->data);
    memcpy(stored->key, key, strlen(key) + 1);
    stored->length = (size_t)length;
    OK(repl_tier_request_read(request, 0, stored->data, stored->length, ERR));
    repl_tier_request_complete(request, REPL_TIER_OK, 0, NULL);
}

static void get_object(void *user, repl_tier_request *request, const char *key, uint64_t position,
                       void *data, size_t length)
{
    (void)user;
    const object *stored = find_object(key);
    if (!stored || gets_fail) {
        repl_tier_request_complete(request, stored ? REPL_TIER_FATAL : REPL_TIER_NOT_FOUND, 0,
                                   "the test's store refuses");
        return;
    }
    length = position < stored->length ? REPL__MIN(length, stored->length - position) : 0;
    memcpy(data, stored->data + position, length);
    ck_assert_uint_lt(held_count, MOST_HELD);
    if (gets_are_held)
        held[held_count++] = (held_get){request, length};
    else
        repl_tier_request_complete(request, REPL_TIER_OK, length, NULL);
}

static void list_objects(void *user, repl_tier_request *request, const char *prefix,
                         const char *start_after, const char *page)
{
    (void)user;
    (void)start_after;
    (void)page;
    for (size_t i = 0; i < object_count; i++) {
        if (!strncmp(objects[i].key, prefix, strlen(prefix)))
            OK(repl_tier_request_add_key(request, objects[i].key, objects[i].length, ERR));
    }
    repl_tier_request_complete(request, REPL_TIER_OK, 0, NULL);
}

static void remove_object(void *user, repl_tier_request *request, const char *key)
{
    (void)user;
    object *stored = find_object(key);
    if (stored)
        *stored = objects[--object_count];
    repl_tier_request_complete(request, REPL_TIER_OK, 0, NULL);
}

static void release_gets(void)
{
    gets_are_held = false;
    while (held_count) {
        held_get get = held[--held_count];
        repl_tier_request_complete(get.request, REPL_TIER_OK, get.length, NULL);
    }
    net_run(cluster);
}

static void open_tier(site *s)
{
    if (s->id == site_without_tier)
        return;
    site_set(s, "remote.storage.enable", "true");
    site_set(s, "segment.bytes", "1024");
    site_set(s, "local.retention.bytes", s->id == 1 ? "2048" : "-2");
    repl_tier_hooks hooks = {sizeof hooks,  0,   NULL, put_object, get_object, list_objects,
                             remove_object, NULL};
    repl_tier_options options = {.size = sizeof options, .hooks = &hooks, .owner = "test"};
    OK(repl_tier_open(s->w->engine, &options, &s->tier, ERR));
}

static const repl__log_offsets *offsets_of(int32_t id)
{
    return site_offsets(sites[id], 0);
}

/* Node 1 writes in two epochs, with a transaction from offset 1 that a later segment aborts. */
static void start_tiered(int host_jobs, int32_t without_tier)
{
    object_count = held_count = 0;
    gets_are_held = gets_fail = false;
    site_without_tier = without_tier;
    cluster_start(host_jobs, open_tier);
    site *leader = sites[1];
    first_ms = leader->w->wall_ms;
    cluster_elect(0, 1, "1");
    pending p;
    site_produce(leader, 0, (batch_spec){.records = 1, .producer_id = IDEMPOTENT_PRODUCER}, 1, &p);
    site_produce(leader, 0,
                 (batch_spec){.records = 1, .producer_id = OPEN_PRODUCER, .transactional = true}, 1,
                 &p);
    net_advance(cluster, 10);
    site_append(leader, 0, 13);
    site_end_transaction(leader, 0, OPEN_PRODUCER, false, &p);
    cluster_elect(0, 4, "1");
    site_append(leader, 0, RECORDS - 16);
    net_advance(cluster, TIER_ROUND_MS);
    ck_assert_int_eq(offsets_of(1)->start, 0);
    ck_assert_int_eq(offsets_of(1)->local_start, 30);
}

static asker *new_asker(int32_t id, int32_t replica_id)
{
    return asker_new(sites[id]->w, repl__replicas_cache(sites[id]->set), replica_id);
}

static const char *fetch_to_the_end(asker *a, int64_t offset)
{
    asker_want(a, "t", 0, offset);
    if (asker_send(a))
        return asker_summary(a);
    net_run(cluster);
    return asker_outcome(a);
}

static pending *look_up(int32_t id, int64_t timestamp)
{
    static pending lookup;
    site_list_offset(sites[id], 0, (repl__offset_query){11, -1, -1, timestamp, false}, &lookup);
    net_run(cluster);
    return &lookup;
}

TEST_LOOP(consumers_read_the_tier_and_followers_are_sent_to_it, 2)
{
    start_tiered(_i, 0);
    asker *consumer = new_asker(1, -1);
    consumer->request.isolation_level = 1;
    ck_assert_str_eq(fetch_to_the_end(consumer, 0), "t-0[0,10)");
    ck_assert_uint_eq(asker_result(consumer, "t", 0)->aborted.count, 1);
    ck_assert_int_eq(asker_result(consumer, "t", 0)->aborted.items[0].first_offset, 1);
    ck_assert_str_eq(fetch_to_the_end(consumer, 29), "t-0[29,30)");
    ck_assert_str_eq(fetch_to_the_end(consumer, 30), "t-0[30,40)");
    site_lead(sites[1], 0, 4, "12", "1");
    asker *follower = new_asker(1, 2);
    ck_assert_str_eq(fetch_to_the_end(follower, 29), "t-0!109");
    ck_assert_int_eq(asker_result(follower, "t", 0)->high_watermark, RECORDS);
    ck_assert_int_eq(asker_result(follower, "t", 0)->log_start_offset, 0);
    asker_free(consumer);
    asker_free(follower);
    cluster_stop();
}

TEST(a_slow_store_delays_no_local_partition_and_a_failing_one_fails_none)
{
    start_tiered(0, 0);
    cluster_elect(1, 1, "1");
    site_append(sites[1], 1, 1);
    asker *consumer = new_asker(1, -1);
    gets_are_held = true;
    asker_want(consumer, "t", 0, 0);
    asker_want(consumer, "t", 1, 0);
    FETCHES(consumer, "t-0 t-1[0,1)");
    asker_want(consumer, "t", 1, 1);
    FETCHES(consumer, "waiting");
    net_advance(cluster, 500);
    RECEIVES(consumer, "");
    FETCHES(consumer, "waiting");
    release_gets();
    RECEIVES(consumer, "t-0[0,10)");
    gets_fail = true;
    ck_assert_str_eq(fetch_to_the_end(consumer, 20), "t-0!56");
    asker_free(consumer);
    cluster_stop();
}

TEST_LOOP(list_offsets_reaches_into_the_tier, 2)
{
    start_tiered(_i, 0);
    ck_assert_int_eq(look_up(1, REPL__QUERY_EARLIEST)->op.leader_epoch, 1);
    ck_assert_int_eq(look_up(1, REPL__QUERY_EARLIEST_LOCAL)->op.offset, 30);
    ck_assert_int_eq(look_up(1, REPL__QUERY_EARLIEST_LOCAL)->op.leader_epoch, 4);
    ck_assert_int_eq(look_up(1, REPL__QUERY_LATEST_TIERED)->op.offset, 49);
    ck_assert_int_eq(look_up(1, REPL__QUERY_EARLIEST_PENDING_UPLOAD)->op.offset, 50);
    const pending *by_time = look_up(1, first_ms + 1);
    ck_assert(by_time->done && by_time->op.offset == 2 && by_time->op.timestamp == first_ms + 10);
    cluster_stop();
}

TEST(a_remote_lookup_ends_at_once_when_the_replica_moves_away)
{
    start_tiered(0, 0);
    gets_are_held = true;
    const pending *lookup = look_up(1, first_ms + 1);
    ck_assert(!lookup->done);
    site_copy(sites[1], 0, REPL__ROLE_FOLLOWER, -1, 5);
    ck_assert(lookup->done);
    ck_assert_int_eq(lookup->op.kafka_code, KAFKA_NOT_LEADER_OR_FOLLOWER);
    release_gets();
    cluster_stop();
}

static void expect_rebuilt_leader(int32_t id)
{
    expect_same_log(sites[1], sites[id], 0);
    site_copy(sites[1], 0, REPL__ROLE_NONE, -1, 9);
    const char alone[] = {(char)('0' + id), '\0'};
    cluster_elect(0, 9, alone);
    pending retry;
    site_produce(sites[id], 0, (batch_spec){.records = 1, .producer_id = IDEMPOTENT_PRODUCER}, 1,
                 &retry);
    ck_assert(!retry.op.kafka_code && retry.op.offset == 0);
    ck_assert_int_eq(end_of(id, 0), RECORDS);
    asker *consumer = new_asker(id, -1);
    ck_assert_str_eq(fetch_to_the_end(consumer, 0), "t-0[0,10)");
    asker_free(consumer);
}

TEST_LOOP(a_new_follower_copies_only_the_tail_and_can_lead, 4)
{
    bool from_last_tiered = _i >= 2;
    start_tiered(_i % 2, 0);
    site_set(sites[2], "follower.fetch.last.tiered.offset.enable",
             from_last_tiered ? "true" : "false");
    cluster_elect(0, 4, "12");
    cluster_settle();
    ck_assert_int_eq(offsets_of(2)->start, 0);
    ck_assert_int_eq(offsets_of(2)->local_start, from_last_tiered ? 50 : 30);
    ck_assert_uint_eq(site_counters(sites[2]).rebuilds, 1);
    ck_assert_str_eq(site_proposal(sites[1], 0), "12");
    expect_rebuilt_leader(2);
    cluster_stop();
}

TEST(a_rebuild_that_waits_for_the_store_changes_nothing_and_stalls_nothing)
{
    start_tiered(0, 0);
    gets_fail = true;
    cluster_elect(0, 4, "12");
    cluster_elect(1, 1, "12");
    cluster_settle();
    expect_message(2, "the test's store refuses");
    gets_fail = false;
    gets_are_held = true;
    cluster_settle();
    site_append(sites[1], 1, 1);
    net_run(cluster);
    ck_assert_int_eq(end_of(2, 1), 1);
    cluster_elect(0, 5, "12");
    ck_assert_int_eq(end_of(2, 0), 0);
    release_gets();
    cluster_settle();
    expect_rebuilt_leader(2);
    cluster_stop();
}

TEST(a_rebuild_passes_over_the_segments_of_a_deposed_leader)
{
    start_tiered(0, 0);
    size_t rightful_objects = object_count;
    cluster_elect(0, 6, "3");
    site_append(sites[3], 0, RECORDS);
    net_advance(cluster, TIER_ROUND_MS);
    ck_assert_uint_gt(object_count, rightful_objects);
    cluster_elect(0, 7, "12");
    cluster_settle();
    ck_assert_uint_eq(site_counters(sites[2]).rebuilds, 1);
    ck_assert_uint_eq(site_counters(sites[2]).truncations, 0);
    expect_rebuilt_leader(2);
    cluster_stop();
}

static bool has_kept_file(int32_t id)
{
    const repl__env *env = &sites[id]->w->engine->env;
    repl__listing listing = {0};
    bool found = false;
    OK(repl__fs_list(env, "/t-0", &listing, ERR));
    for (size_t i = 0; i < listing.count; i++)
        found |= strncmp(listing.entries[i].name, REPL__CUT_PREFIX, strlen(REPL__CUT_PREFIX)) == 0;
    repl__listing_release(env, &listing);
    return found;
}

TEST_LOOP(a_rebuild_keeps_the_records_that_the_tier_has_others_for, 4)
{
    const bool epoch_was_reused = _i >= 2;
    start_tiered(_i % 2, 0);
    cluster_elect(0, 4, "12");
    cluster_settle();
    site_copy(sites[2], 0, REPL__ROLE_NONE, -1, 5);
    if (epoch_was_reused) {
        site_lead(sites[2], 0, 6, "2", "2");
        site_append(sites[2], 0, 2);
        site_copy(sites[2], 0, REPL__ROLE_NONE, -1, 7);
    }
    site_lead(sites[1], 0, 6, "1", "1");
    site_append(sites[1], 0, RECORDS);
    net_advance(cluster, TIER_ROUND_MS);
    cluster_elect(0, 8, "12");
    cluster_settle();
    ck_assert_uint_eq(site_counters(sites[2]).rebuilds, 2);
    ck_assert_int_eq(has_kept_file(2), epoch_was_reused);
    site_copy(sites[1], 0, REPL__ROLE_NONE, -1, 9);
    cluster_elect(0, 9, "2");
    asker *consumer = new_asker(2, -1);
    ck_assert_str_eq(fetch_to_the_end(consumer, RECORDS), "t-0[60,70)");
    asker_free(consumer);
    cluster_stop();
}

TEST(a_rebuild_survives_a_power_cut_at_every_file_call)
{
    bool reached = true;
    for (uint64_t nth = 1; reached; nth++) {
        start_tiered(0, 0);
        memfs *disk = sites[2]->w->disk;
        cluster_elect(0, 4, "12");
        uint64_t calls = memfs_count(disk)->calls;
        memfs_stop_at(disk, nth);
        net_advance(cluster, 100);
        reached = memfs_count(disk)->calls - calls >= nth;
        cluster_crash(2);
        cluster_elect(0, 4, "12");
        cluster_settle();
        expect_rebuilt_leader(2);
        cluster_stop();
    }
}

TEST_LOOP(a_follower_rebuilds_or_says_why_not_whichever_file_call_fails, SWEEP_FAILURES)
{
    for (sweep run = {.kind = _i}; sweep_next(&run);) {
        start_tiered(_i / 2, 0);
        cluster_elect(0, 4, "12");
        sweep_arm(&run, sites[2]->w);
        net_advance(cluster, 100);
        sweep_mend(&run);
        cluster_settle();
        if (sites[2]->stops) {
            SWEEP_CHECK(&run, sweep_explains(&run, repl__replica_fault(sites[2]->replicas[0])));
            cluster_crash(2);
            cluster_elect(0, 4, "12");
            cluster_settle();
        }
        SWEEP_CHECK(&run, end_of(2, 0) == RECORDS);
        expect_rebuilt_leader(2);
        cluster_stop();
    }
}

TEST(with_no_tier_an_empty_follower_starts_at_the_first_local_batch)
{
    start_tiered(0, 2);
    cluster_elect(0, 4, "12");
    cluster_settle();
    ck_assert_int_eq(offsets_of(2)->local_start, 30);
    expect_same_log(sites[1], sites[2], 0);
    site_copy(sites[2], 0, REPL__ROLE_NONE, -1, 5);
    cluster_elect(0, 5, "1");
    site_append(sites[1], 0, RECORDS);
    net_advance(cluster, TIER_ROUND_MS);
    cluster_elect(0, 6, "12");
    cluster_settle();
    expect_message(2, "this node has none");
    ck_assert_int_eq(end_of(2, 0), RECORDS);
    cluster_stop();
}

TEST_LOOP(a_follower_that_began_with_no_tier_serves_all_of_it_once_it_leads, 2)
{
    start_tiered(_i, 2);
    cluster_elect(0, 6, "12");
    cluster_settle();
    size_t objects_before = object_count;
    OK(repl_log_sync(sites[2]->logs[0], ERR));
    cluster_settle();
    site_without_tier = 0;
    cluster_crash(2);
    site_copy(sites[1], 0, REPL__ROLE_NONE, -1, 9);
    cluster_elect(0, 9, "2");
    net_advance(cluster, 3 * TIER_ROUND_MS);
    ck_assert_uint_ge(object_count, objects_before);
    ck_assert_int_eq(offsets_of(2)->start, 0);
    asker *consumer = new_asker(2, -1);
    ck_assert_str_eq(fetch_to_the_end(consumer, 0), "t-0[0,10)");
    ck_assert_str_eq(fetch_to_the_end(consumer, 20), "t-0[20,30)");
    asker_free(consumer);
    cluster_stop();
}

TEST(a_leader_without_its_tier_sends_no_consumer_past_the_tiered_records)
{
    start_tiered(0, 0);
    OK(repl_log_sync(sites[1]->logs[0], ERR));
    site_without_tier = 1;
    cluster_crash(1);
    cluster_elect(0, 6, "1");
    cluster_settle();
    asker *consumer = new_asker(1, -1);
    ck_assert_str_eq(fetch_to_the_end(consumer, 0), "t-0!56");
    expect_message(1, "moved to a tier, and this node has none");
    ck_assert_str_eq(fetch_to_the_end(consumer, 30), "t-0[30,40)");
    ck_assert_int_eq(look_up(1, REPL__QUERY_EARLIEST)->op.offset, 0);
    ck_assert_int_eq(look_up(1, first_ms)->op.kafka_code, KAFKA_KAFKA_STORAGE_ERROR);
    asker_free(consumer);
    cluster_stop();
}

TEST(a_last_batch_that_the_leader_has_only_in_the_tier_is_no_divergence)
{
    start_tiered(0, 0);
    cluster_elect(0, 4, "12");
    cluster_settle();
    site_copy(sites[2], 0, REPL__ROLE_NONE, -1, 5);
    cluster_elect(0, 5, "1");
    site_append(sites[1], 0, 30);
    net_advance(cluster, TIER_ROUND_MS);
    ck_assert_int_eq(offsets_of(1)->local_start, end_of(2, 0));
    cluster_elect(0, 6, "12");
    cluster_settle();
    expect_same_log(sites[1], sites[2], 0);
    ck_assert_int_eq(offsets_of(2)->local_start, 30);
    ck_assert_uint_eq(site_counters(sites[2]).truncations, 0);
    cluster_stop();
}

TEST(a_mirror_reads_its_source_through_the_tier)
{
    start_tiered(0, 3);
    site_copy(sites[3], 0, REPL__ROLE_MIRROR, 1, 4);
    cluster_settle();
    ck_assert_int_eq(offsets_of(3)->local_start, 0);
    expect_same_log(sites[1], sites[3], 0);
    cluster_stop();
}
