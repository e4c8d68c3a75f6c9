/* When a follower may lead, and what it takes over from its leader. */
#include "managed.h"

#include <librepl/node_commit.h>

#include "log/log.h"
#include "protocol/delete_records.h"

#define YEAR_2027_MS INT64_C(1798761600000)

static rig *r;
static site *leader, *follower;

static void start_pair(void)
{
    r = rig_new();
    leader = site_leading(r, 1);
    follower = site_new(r, 2);
    OK(site_start(follower, REPL_NODE_FOLLOW, leader));
    rig_converge(r);
    ck_assert_int_eq(guest_produce(guest_new(leader), "t", 3), 0);
    ck_assert_uint_eq(site_partition(leader, "t").isr_count, 2);
}

static void expect_refusal(const char *cause)
{
    FAILS(site_start(follower, REPL_NODE_STANDALONE, NULL), REPL_EEXIST, cause);
    FAILS(site_start(follower, REPL_NODE_STANDALONE, NULL), REPL_EEXIST, "take it over");
    follower->options.flags = REPL_NODE_TAKE_OVER;
    OK(site_start(follower, REPL_NODE_STANDALONE, NULL));
    ck_assert_int_eq(guest_produce(guest_new(follower), "t", 1), 0);
    site_stop(follower);
    follower->options.flags = 0;
    OK(site_start(follower, REPL_NODE_STANDALONE, NULL));
}

static int64_t retention_of(const site *s, const char *topic)
{
    repl_log *log = NULL;
    OK(repl_store_get(repl_node_store(s->node), topic, 0, &log, ERR));
    return repl__log_setting(log, REPL__RETENTION_MS);
}

/* The leader stops, is killed or falls silent. Then the follower stops, or loses its power. */
TEST_LOOP(a_follower_that_outlived_its_leader_leads_and_is_followed, 6)
{
    start_pair();
    ck_assert_int_eq(combined_create(guest_new(leader), "set", "retention.ms", "123456789"), 0);
    rig_converge(r);
    int64_t producer_id = guest_producer_id(guest_new(leader));
    int32_t epoch = site_partition(leader, "t").leader_epoch;
    if (_i % 3 == 2) {
        net_hold(r->n, leader->w, true);
        net_advance(r->n, 6000);
    }
    (_i % 3 ? site_kill : site_stop)(leader);
    net_hold(r->n, leader->w, false);
    net_run(r->n);
    (_i / 3 ? site_cut_power : site_stop)(follower);

    OK(site_start(follower, REPL_NODE_STANDALONE, NULL));
    ck_assert_int_eq(guest_produce(guest_new(follower), "t", 1), 0);
    ck_assert_int_gt(site_partition(follower, "t").leader_epoch, epoch);
    ck_assert_int_gt(guest_producer_id(guest_new(follower)), producer_id);
    ck_assert_int_eq(retention_of(follower, "set"), 123456789);
    ck_assert(!memfs_exists(follower->w->disk, DIR "/repl.metadata"));
    OK(site_start(leader, REPL_NODE_FOLLOW, follower));
    rig_converge(r);
    expect_same_log(follower, leader, "t");
    ck_assert_uint_eq(site_partition(follower, "t").isr_count, 2);
    ck_assert(!memfs_exists(leader->w->disk, FOLDER));

    site_stop(follower);
    site_stop(leader);
    OK(site_start(leader, REPL_NODE_STANDALONE, NULL));
    ck_assert_int_eq(site_partition(leader, "t").high_watermark, 4);
    ck_assert_int_eq(retention_of(leader, "set"), 123456789);
    rig_free(r);
}

TEST_LOOP(a_follower_that_went_first_is_refused, 2)
{
    start_pair();
    (_i ? site_kill : site_stop)(follower);
    site_stop(leader);
    expect_refusal("before node 1 went away");
    rig_free(r);
}

/* The power goes at each of the follower's first file calls after it hears of the topic. */
TEST_LOOP(a_partition_whose_folder_a_power_cut_took_skips_its_epochs_too, 30)
{
    start_pair();
    OK(repl_node_add_topic(leader->node, "others", 16, ERR));
    rig_converge(r);
    OK(repl_node_add_topic(leader->node, "new", 1, ERR));
    memfs_stop_at(follower->w->disk, (uint64_t)_i + 1);
    net_run(r->n);
    site_cut_power(follower);
    site_stop(leader);
    follower->options.flags = REPL_NODE_TAKE_OVER;
    OK(site_start(follower, REPL_NODE_STANDALONE, NULL));
    net_run(r->n);
    bool is_known = memfs_exists(follower->w->disk, DIR "/new-0");
    ck_assert(is_known || _i < 20);
    if (is_known)
        ck_assert_int_ge(site_partition(follower, "new").leader_epoch, 1000);
    rig_free(r);
}

TEST(a_reader_meets_no_end_below_acknowledged_records_while_its_leader_waits)
{
    start_pair();
    ck_assert_int_eq(guest_produce(guest_new(leader), "t", 5), 0);
    site_kill(follower);
    site_cut_power(leader);
    OK(site_start(leader, REPL_NODE_STANDALONE, NULL));
    repl_log_reader *reader = NULL;
    OK(repl_node_open_reader(leader->node, "t", 0, REPL_OFFSET_EARLIEST, &reader, ERR));
    repl_record record = {.size = sizeof record};
    int waits = 0;
    for (int rc; (rc = repl_log_reader_next(reader, &record, ERR)) != REPL_EEND;) {
        ck_assert(!rc || (rc == REPL_EAGAIN && waits++ < 100));
        net_advance(r->n, rc ? 100 : 0);
    }
    ck_assert_int_gt(waits, 10);
    ck_assert_int_eq(repl_log_reader_position(reader), 8);
    repl_log_reader_free(reader);
    rig_free(r);
}

TEST(of_two_successors_soon_after_a_promotion_the_later_has_the_higher_epoch)
{
    start_pair();
    site *third = site_new(r, 3);
    leader->w->wall_ms = follower->w->wall_ms = third->w->wall_ms = YEAR_2027_MS;
    site_stop(leader);
    net_run(r->n);
    site_stop(follower);
    OK(site_start(follower, REPL_NODE_STANDALONE, NULL));
    OK(site_start(leader, REPL_NODE_FOLLOW, follower));
    OK(site_start(third, REPL_NODE_FOLLOW, follower));
    rig_converge(r);
    site_stop(follower);
    net_run(r->n);
    site_stop(leader);
    site_stop(third);

    OK(site_start(third, REPL_NODE_STANDALONE, NULL));
    int32_t epoch = site_partition(third, "t").leader_epoch;
    site_stop(third);
    net_advance(r->n, 2000);
    OK(site_start(leader, REPL_NODE_STANDALONE, NULL));
    ck_assert_int_gt(site_partition(leader, "t").leader_epoch, epoch);
    rig_free(r);
}

TEST(a_follower_that_stops_in_order_holds_up_no_write)
{
    start_pair();
    OK(repl_node_stop(follower->node, ERR));
    net_run(r->n);
    ck_assert_uint_eq(combined_state(follower), REPL_NODE_STOPPED);
    ck_assert_int_eq(guest_produce(guest_new(leader), "t", 1), 0);
    site_stop(follower);
    FAILS(site_start(follower, REPL_NODE_STANDALONE, NULL), REPL_EEXIST, "may be missing");
    rig_free(r);
}

TEST(a_follower_that_is_stopped_just_after_its_leader_still_notices)
{
    start_pair();
    site_kill(leader);
    OK(repl_node_stop(follower->node, ERR));
    net_run(r->n);
    ck_assert_uint_eq(combined_state(follower), REPL_NODE_STOPPED);
    site_stop(follower);
    OK(site_start(follower, REPL_NODE_STANDALONE, NULL));
    rig_free(r);
}

TEST(a_follower_outside_the_isr_is_refused_with_the_partition_named)
{
    start_pair();
    site_set(leader, "replica.lag.time.max.ms", "1000");
    memfs_fail_only(follower->w->disk, "write_at", "/t-0/", 1, MEMFS_SHORT_WRITE, true);
    guest_send_produce(guest_new(leader), "t", 1, rig_batch(r, 1));
    rig_converge(r);
    site_stop(leader);
    memfs_fail(follower->w->disk, 0, 0, false);
    site_stop(follower);
    expect_refusal("such as t-0");
    rig_free(r);
}

TEST(a_leader_that_returns_withdraws_what_the_follower_knew)
{
    start_pair();
    site_stop(leader);
    OK(site_start(leader, REPL_NODE_STANDALONE, NULL));
    rig_converge(r);
    site_cut_power(follower);
    expect_refusal("may be missing");
    rig_free(r);
}

/* Its session may lapse a heartbeat's interval before the pause has lasted a whole timeout. */
TEST_LOOP(a_follower_that_was_paused_knows_nothing, 2)
{
    start_pair();
    follower->w->now_ms += _i ? 7500 : 60000;
    site_kill(leader);
    net_run(r->n);
    site_stop(follower);
    expect_refusal("lost touch");
    rig_free(r);
}

TEST(a_killed_follower_rejoins_before_its_old_session_lapses)
{
    start_pair();
    site_kill(follower);
    OK(site_start(follower, REPL_NODE_FOLLOW, leader));
    net_advance(r->n, 500);
    ck_assert_int_eq(guest_produce(guest_new(leader), "t", 1), 0);
    ck_assert_int_eq(site_partition(follower, "t").end_offset, 4);
    rig_free(r);
}

TEST(a_request_that_a_follower_forwards_ends_with_its_session)
{
    start_pair();
    guest *g = guest_new(follower);
    ck_assert_int_eq(combined_create(g, "forwarded", NULL, NULL), 0);
    leader->w->paused = true;
    ck_assert_int_eq(combined_create(g, "late", NULL, NULL), NO_ANSWER);
    site_kill(leader);
    net_run(r->n);
    ck_assert_int_eq(combined_created(g), KAFKA_REQUEST_TIMED_OUT);
    rig_free(r);
}

static repl_admin *start_keeping_for_ever(void)
{
    repl_admin *admin = NULL;
    OK(repl_admin_start(leader->node,
                        &(repl_admin_request){.size = sizeof(repl_admin_request),
                                              .action = REPL_ADMIN_SET_TOPIC,
                                              .topic = "t",
                                              .settings = SETTINGS("retention.ms=-1")},
                        &admin, ERR));
    net_run(r->n);
    return admin;
}

/* The second request changes nothing, but its answer promises as much as the first's. */
TEST(an_admin_change_is_answered_once_a_promotion_would_keep_it)
{
    start_pair();
    OK(MANAGE(leader, REPL_ADMIN_SET_TOPIC, .topic = "t", .settings = SETTINGS("retention.ms=9")));
    guest *g = guest_new(leader);
    net_hold(r->n, follower->w, true);
    repl_admin *changes[] = {start_keeping_for_ever(), start_keeping_for_ever()};
    ck_assert_int_eq(combined_create(g, "new", NULL, NULL), NO_ANSWER);
    net_advance(r->n, 200);
    for (size_t i = 0; i < 2; i++)
        ck_assert_int_eq(repl_admin_status(changes[i], NULL), REPL_EAGAIN);
    net_hold(r->n, follower->w, false);
    ck_assert_int_eq(combined_created(g), 0);
    for (size_t i = 0; i < 2; i++) {
        OK(repl_admin_status(changes[i], ERR));
        repl_admin_free(changes[i]);
    }
    site_kill(leader);
    net_run(r->n);
    site_cut_power(follower);
    OK(site_start(follower, REPL_NODE_STANDALONE, NULL));
    ck_assert_int_eq(retention_of(follower, "t"), -1);
    ck_assert_int_eq(guest_produce(guest_new(follower), "new", 1), 0);
    rig_free(r);
}

TEST(a_follower_that_could_not_save_a_change_is_refused)
{
    start_pair();
    follower->w->paused = true;
    OK(MANAGE(leader, REPL_ADMIN_SET_TOPIC, .topic = "t", .settings = SETTINGS("retention.ms=9")));
    site_kill(leader);
    memfs_fail_only(follower->w->disk, "write_at", "repl.metadata", 1, MEMFS_SHORT_WRITE, true);
    follower->w->paused = false;
    net_run(r->n);
    site_kill(follower);
    memfs_fail(follower->w->disk, 0, 0, false);
    expect_refusal("may be missing");
    rig_free(r);
}

/* Its session lapses first, or the time that it may lag. */
TEST_LOOP(a_dead_follower_holds_up_admin_changes_as_long_as_writes, 2)
{
    start_pair();
    if (_i)
        site_set(leader, "replica.lag.time.max.ms", "3000");
    site_kill(follower);
    repl_admin *change = start_keeping_for_ever();
    net_advance(r->n, 2900);
    ck_assert_int_eq(repl_admin_status(change, NULL), REPL_EAGAIN);
    net_advance(r->n, _i ? 100 : 6100);
    OK(repl_admin_status(change, ERR));
    repl_admin_free(change);
    ck_assert_uint_eq(site_partition(leader, "t").isr_count, 1);
    ck_assert_int_eq(combined_create(guest_new(leader), "next", NULL, NULL), 0);
    rig_free(r);
}

TEST(a_write_to_a_topic_that_the_host_has_just_added_waits_for_the_follower)
{
    start_pair();
    guest *g = guest_new(leader);
    net_hold(r->n, follower->w, true);
    OK(repl_node_add_topic(leader->node, "new", 1, ERR));
    net_run(r->n);
    ck_assert_int_eq(guest_produce(g, "new", 1), KAFKA_REQUEST_TIMED_OUT);
    net_hold(r->n, follower->w, false);
    rig_converge(r);
    ck_assert_int_eq(guest_produced(g)->error, 0);
    expect_same_log(leader, follower, "new");
    rig_free(r);
}

/* The follower is then killed, or loses its power. */
TEST_LOOP(records_whose_deletion_was_answered_stay_deleted_after_a_promotion, 2)
{
    start_pair();
    guest *g = guest_new(leader);
    repl__delete_records_request_partition partition = {.offset = 3};
    repl__delete_records_request_topic topic = {repl__span_of("t"), {&partition, 1}};
    repl__delete_records_response response;
    follower->w->paused = true;
    guest_send(g, &repl__delete_records_api, 2,
               &(repl__delete_records_request){.topics = {&topic, 1}, .timeout_ms = 60000});
    net_advance(r->n, 50);
    ck_assert(!guest_receive(g, &repl__delete_records_api, 2, &response));
    /* The sync holds up no fetch. */
    guest_send_produce(guest_new(leader), "t", 1, rig_batch(r, 1));
    net_run(r->n);
    ck_assert_int_eq(site_partition(follower, "t").end_offset, 4);
    follower->w->paused = false;
    net_advance(r->n, 20);
    ck_assert(guest_receive(g, &repl__delete_records_api, 2, &response));
    ck_assert_int_eq(response.topics.items->partitions.items->error, 0);
    site_kill(leader);
    net_run(r->n);
    (_i ? site_cut_power : site_kill)(follower);
    OK(site_start(follower, REPL_NODE_STANDALONE, NULL));
    ck_assert_int_eq(site_partition(follower, "t").start_offset, 3);
    rig_free(r);
}

/* The follower left in order, or was fenced. */
TEST_LOOP(a_leader_starts_with_no_follower_to_wait_for, 2)
{
    start_pair();
    if (!_i) {
        OK(repl_node_stop(follower->node, ERR));
        net_run(r->n);
    }
    site_kill(follower);
    net_advance(r->n, _i ? 9000 : 0);
    site_kill(leader);
    OK(site_start(leader, REPL_NODE_STANDALONE, NULL));
    ck_assert_int_eq(guest_produce(guest_new(leader), "t", 1), 0);
    rig_free(r);
}

/* It starts once or twice while the follower pauses between its dials. */
TEST_LOOP(a_restarted_leader_acknowledges_nothing_until_its_follower_knows_of_it, 2)
{
    start_pair();
    for (int start = 0; start <= _i; start++) {
        site_kill(leader);
        net_advance(r->n, start ? 0 : 4000);
        OK(site_start(leader, REPL_NODE_STANDALONE, NULL));
    }
    guest *g = guest_new(leader);
    ck_assert_int_eq(guest_produce(g, "t", 1), KAFKA_REQUEST_TIMED_OUT);
    repl_admin *change = start_keeping_for_ever();
    ck_assert_int_eq(repl_admin_status(change, NULL), REPL_EAGAIN);
    ck_assert_int_eq(site_partition(leader, "t").high_watermark, 3);
    net_advance(r->n, 1200);
    ck_assert_int_eq(guest_produced(g)->error, 0);
    OK(repl_admin_status(change, ERR));
    repl_admin_free(change);
    rig_free(r);
}

/* The wait begins when the leader serves, however long its start takes. */
TEST(a_restarted_leader_waits_briefly_for_a_follower_that_is_gone)
{
    start_pair();
    site_kill(follower);
    site_kill(leader);
    leader->w->paused = true;
    OK(site_start(leader, REPL_NODE_STANDALONE, NULL));
    for (int step = 1; combined_state(leader) != REPL_NODE_RUNNING; step++) {
        ck_assert_int_lt(step, 8000);
        net_advance(r->n, 50);
        repl_job *job = step % 80 ? NULL : repl_engine_take_job(leader->w->engine);
        if (job) {
            repl_job_run(job);
            OK(repl_engine_finish_job(leader->w->engine, job, ERR));
        }
        net_run(r->n);
    }
    leader->w->paused = false;
    guest *g = guest_new(leader);
    guest_send_produce(g, "t", ACKS_ALL, rig_batch(r, 1));
    net_advance(r->n, 2900);
    ck_assert_ptr_null(guest_produced(g));
    net_advance(r->n, 100);
    ck_assert_int_eq(guest_produced(g)->error, 0);
    rig_free(r);
}

TEST(a_promoted_follower_waits_for_the_other_followers_but_not_for_the_old_leader)
{
    start_pair();
    site *third = site_new(r, 3);
    OK(site_start(third, REPL_NODE_FOLLOW, leader));
    rig_converge(r);
    site_stop(leader);
    site_stop(follower);
    OK(site_start(follower, REPL_NODE_STANDALONE, NULL));
    guest *g = guest_new(follower);
    ck_assert_int_eq(guest_produce(g, "t", 1), KAFKA_REQUEST_TIMED_OUT);
    site_stop(third);
    OK(site_start(third, REPL_NODE_FOLLOW, follower));
    net_advance(r->n, 500);
    ck_assert_int_eq(guest_produced(g)->error, 0);
    rig_free(r);
}

static bool is_open_until_the_follower_is_dropped(void *context, world *from, world *to)
{
    (void)context;
    (void)from;
    repl_meta_broker registered = {.size = sizeof registered};
    OK(repl_meta_image_broker(repl_node_image(leader->node), 2, &registered));
    return to != follower->w || !registered.fenced;
}

/* Its image still has it in every ISR, under the registration of its last session. */
TEST(a_follower_that_loses_its_leader_as_it_registers_is_refused)
{
    start_pair();
    site_kill(follower);
    net_set_gate(r->n, is_open_until_the_follower_is_dropped, NULL);
    OK(site_start(follower, REPL_NODE_FOLLOW, leader));
    net_advance(r->n, 500);
    ck_assert_int_eq(guest_produce(guest_new(leader), "t", 1), 0);
    net_set_gate(r->n, NULL, NULL);
    net_cut(r->n, leader->w);
    site_kill(leader);
    net_run(r->n);
    site_stop(follower);
    expect_refusal("may be missing");
    rig_free(r);
}

TEST(a_replaced_leader_that_leads_again_is_not_followed)
{
    start_pair();
    site *third = site_new(r, 3);
    site_stop(leader);
    site_stop(follower);
    OK(site_start(follower, REPL_NODE_STANDALONE, NULL));
    ck_assert_int_eq(guest_produce(guest_new(follower), "t", 2), 0);
    OK(site_start(third, REPL_NODE_FOLLOW, follower));
    rig_converge(r);
    site_stop(third);
    OK(site_start(leader, REPL_NODE_STANDALONE, NULL));
    OK(site_start(third, REPL_NODE_FOLLOW, leader));
    rig_converge(r);
    site_expect_message(third, "Nothing was cut");
    ck_assert_int_eq(site_partition(third, "t").end_offset, 5);
    rig_free(r);
}

static void promote_at(site *s, int64_t seconds)
{
    s->w->wall_ms = YEAR_2027_MS + seconds * 1000;
    OK(site_start(s, REPL_NODE_STANDALONE, NULL));
}

/* The old leader had been promoted itself, or not. The first successor starts several times. */
TEST_LOOP(a_follower_that_missed_a_promotion_leads_in_later_epochs_and_ids, 2)
{
    start_pair();
    site_stop(leader);
    if (_i) {
        site *promoted = follower;
        follower = leader;
        leader = promoted;
        site_stop(leader);
    } else {
        site_stop(follower);
    }
    promote_at(leader, 0);
    site *late = site_new(r, 3);
    OK(site_start(follower, REPL_NODE_FOLLOW, leader));
    OK(site_start(late, REPL_NODE_FOLLOW, leader));
    rig_converge(r);
    site_stop(leader);
    site_stop(late);
    for (int start = 0; start < 3; start++) {
        site_stop(follower);
        promote_at(follower, 100 + start);
    }
    rig_converge(r);
    ck_assert_int_eq(guest_produce(guest_new(follower), "t", 2), 0);
    int64_t producer_id = guest_producer_id(guest_new(follower));
    int32_t epoch = site_partition(follower, "t").leader_epoch;
    OK(site_start(leader, REPL_NODE_FOLLOW, follower));
    rig_converge(r);
    site_stop(leader);
    site_stop(follower);

    promote_at(late, 110);
    ck_assert_int_gt(site_partition(late, "t").leader_epoch, epoch);
    ck_assert_int_gt(guest_producer_id(guest_new(late)), producer_id + 1000);
    OK(site_start(leader, REPL_NODE_FOLLOW, late));
    rig_converge(r);
    site_expect_message(leader, "not following node 3");
    ck_assert_int_eq(site_partition(leader, "t").end_offset, 5);
    rig_free(r);
}

/* Until it is fenced, admin changes wait for it. */
static void lose_follower(void)
{
    site_stop(follower);
    net_advance(r->n, 9000);
}

/* The follower runs meanwhile, or is away. */
TEST_LOOP(a_topic_that_is_deleted_goes_from_the_follower_too, 2)
{
    start_pair();
    if (_i)
        lose_follower();
    ck_assert_int_eq(combined_delete(guest_new(leader), "t"), 0);
    if (_i)
        OK(site_start(follower, REPL_NODE_FOLLOW, leader));
    rig_converge(r);
    ck_assert_uint_eq(site_stats(follower).partitions, 0);
    ck_assert(!memfs_exists(follower->w->disk, DIR "/t-0"));
    rig_free(r);
}

TEST(a_topic_that_the_new_leader_never_knew_is_kept)
{
    start_pair();
    lose_follower();
    ck_assert_int_eq(combined_create(guest_new(leader), "late", "retention.ms", "60000"), 0);
    guest_send_produce(guest_new(leader), "late", 1, rig_batch(r, 2));
    net_advance(r->n, 10000);
    site_stop(leader);
    follower->options.flags = REPL_NODE_TAKE_OVER;
    OK(site_start(follower, REPL_NODE_STANDALONE, NULL));
    OK(site_start(leader, REPL_NODE_FOLLOW, follower));
    net_advance(r->n, 700000);
    site_expect_message(leader, "the leader does not know late-0");
    repl_node_partition kept = site_partition(leader, "late");
    ck_assert(kept.start_offset == 0 && kept.end_offset == 2 && kept.role == REPL_ROLE_NONE);
    rig_free(r);
}

TEST(a_partition_that_the_new_leader_never_knew_makes_way_for_a_new_topic_of_its_name)
{
    start_pair();
    lose_follower();
    OK(MANAGE(leader, REPL_ADMIN_GROW, .topic = "t", .partitions = 2));
    site_stop(leader);
    follower->options.flags = REPL_NODE_TAKE_OVER;
    OK(site_start(follower, REPL_NODE_STANDALONE, NULL));
    OK(site_start(leader, REPL_NODE_FOLLOW, follower));
    rig_converge(r);
    site_expect_message(leader, "the leader does not know t-1");
    OK(MANAGE(follower, REPL_ADMIN_DELETE, .topic = "t"));
    rig_converge(r);
    OK(MANAGE(follower, REPL_ADMIN_CREATE, .topic = "t", .partitions = 2));
    rig_converge(r);
    site_expect_message(leader, "t-1: the topic id changed");
    repl_node_partition state = {.size = sizeof state};
    OK(repl_node_partition_at(leader->node, 1, &state, ERR));
    ck_assert_int_eq(state.partition, 1);
    ck_assert(state.role == REPL_ROLE_FOLLOWER && state.isr_count == 2);
    rig_free(r);
}

/* A snapshot hides whether the leader's log leads through the follower's image. */
TEST_LOOP(a_follower_that_missed_a_snapshot_deletes_nothing_and_revives_nothing, 2)
{
    start_pair();
    ck_assert_int_eq(combined_create(guest_new(leader), "gone", NULL, NULL), 0);
    rig_converge(r);
    lose_follower();
    site_stop(leader);
    site_set(leader, SNAPSHOT_BYTES, "1");
    OK(site_start(leader, REPL_NODE_STANDALONE, NULL));
    ck_assert_int_eq(combined_delete(guest_new(leader), "gone"), 0);
    rig_converge(r);
    OK(site_start(follower, REPL_NODE_FOLLOW, leader));
    rig_converge(r);
    ck_assert_uint_eq(site_partition(leader, "t").isr_count, 2);
    site_expect_message(follower, "the leader does not know gone-0");

    if (_i) {
        site_stop(leader);
        site_stop(follower);
        OK(site_start(follower, REPL_NODE_STANDALONE, NULL));
        site_expect_message(follower, "gone-0 is of a topic that the last leader did not have");
        ck_assert_uint_eq(site_stats(follower).partitions, 1);
        rig_free(r);
        return;
    }
    ck_assert_int_eq(combined_create(guest_new(leader), "gone", NULL, NULL), 0);
    rig_converge(r);
    site_expect_message(follower, "gone-0: the topic id changed, so its directory is kept");
    ck_assert_int_eq(guest_produce(guest_new(leader), "gone", 1), 0);
    expect_same_log(leader, follower, "gone");
    rig_free(r);
}

static int64_t epoch_of_third(void)
{
    repl_meta_broker third = {.size = sizeof third};
    OK(repl_meta_image_broker(repl_node_image(follower->node), 3, &third));
    return third.epoch;
}

static bool is_open_until_it_registers(void *context, world *from, world *to)
{
    (void)from;
    (void)to;
    return epoch_of_third() == *(const int64_t *)context;
}

/* Its image has the registration that the new leader inherited, with an epoch of the longer log. */
TEST(a_follower_that_missed_its_own_registration_does_not_blame_the_leader)
{
    start_pair();
    for (int i = 0; i < 20; i++) {
        site_stop(follower);
        OK(site_start(follower, REPL_NODE_FOLLOW, leader));
        rig_converge(r);
    }
    site *third = site_new(r, 3);
    OK(site_start(third, REPL_NODE_FOLLOW, leader));
    rig_converge(r);
    site_stop(leader);
    site_stop(third);
    site_stop(follower);
    OK(site_start(follower, REPL_NODE_STANDALONE, NULL));
    int64_t inherited = epoch_of_third();
    net_set_gate(r->n, is_open_until_it_registers, &inherited);
    OK(site_start(third, REPL_NODE_FOLLOW, follower));
    net_advance(r->n, 1000);
    ck_assert_int_lt(epoch_of_third(), inherited);
    site_kill(third);
    net_set_gate(r->n, NULL, NULL);

    site_stop(follower);
    site_set(follower, SNAPSHOT_BYTES, "1");
    OK(site_start(follower, REPL_NODE_STANDALONE, NULL));
    rig_converge(r);
    OK(site_start(third, REPL_NODE_FOLLOW, follower));
    rig_converge(r);
    ck_assert_uint_eq(site_partition(follower, "t").isr_count, 2);
    rig_free(r);
}

TEST(a_follower_that_missed_two_promotions_follows_its_old_leader_again)
{
    start_pair();
    site *absent = site_new(r, 3);
    OK(site_start(absent, REPL_NODE_FOLLOW, leader));
    rig_converge(r);
    site_stop(absent);
    site *pair[] = {leader, follower};
    for (int i = 0; i < 2; i++) {
        site_stop(pair[i]);
        site_stop(pair[!i]);
        OK(site_start(pair[!i], REPL_NODE_STANDALONE, NULL));
        OK(site_start(pair[i], REPL_NODE_FOLLOW, pair[!i]));
        rig_converge(r);
        ck_assert_int_eq(guest_produce(guest_new(pair[!i]), "t", 1), 0);
    }
    OK(site_start(absent, REPL_NODE_FOLLOW, leader));
    rig_converge(r);
    ck_assert_uint_eq(site_partition(leader, "t").isr_count, 3);
    expect_same_log(leader, absent, "t");
    rig_free(r);
}

TEST(a_promotion_can_lose_its_power_after_any_job)
{
    for (int jobs = 0, is_running = 0; !is_running; jobs++) {
        start_pair();
        ck_assert_int_eq(combined_create(guest_new(leader), "set", "retention.ms", "123456789"), 0);
        rig_converge(r);
        site_stop(leader);
        site_stop(follower);
        follower->w->paused = true;
        OK(site_start(follower, REPL_NODE_STANDALONE, NULL));
        repl_job *job;
        for (int i = 0; i < jobs && (job = repl_engine_take_job(follower->w->engine)); i++) {
            repl_job_run(job);
            OK(repl_engine_finish_job(follower->w->engine, job, ERR));
            net_run(r->n);
        }
        ck_assert_int_lt(jobs, 100);
        is_running = combined_state(follower) == REPL_NODE_RUNNING;
        site_cut_power_losing(follower, jobs % 2 ? MEMFS_LOSE_SOME : MEMFS_LOSE_ALL);
        OK(site_start(follower, REPL_NODE_STANDALONE, NULL));
        ck_assert_int_eq(site_partition(follower, "t").high_watermark, 3);
        ck_assert_int_eq(retention_of(follower, "set"), 123456789);
        rig_free(r);
    }
}

TEST(a_change_that_waits_for_a_follower_is_answered_before_it_times_out)
{
    start_pair();
    site_kill(follower);
    site_set(leader, "request.timeout.ms", "5000");
    repl_admin *change = start_keeping_for_ever();
    net_advance(r->n, 10000);
    OK(repl_admin_status(change, ERR));
    repl_admin_free(change);
    rig_free(r);
}
