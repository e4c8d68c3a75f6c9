/* A cluster on a store, as its nodes die, fall silent and come back. */
#include "cluster.h"

#include "node/node.h"

static site *other_than(const site *a, const site *b)
{
    site *s = cluster.r->sites;
    while (s == a || s == b)
        s++;
    return s;
}

static int32_t id_of(const site *s)
{
    return s->node->broker.id;
}

/* Makes the site the preferred leader of t-0, and waits until it leads. */
static void lead_at(site *s)
{
    int32_t replicas[MOST_SITES] = {id_of(s)};
    uint32_t count = 1;
    for (size_t i = 0; i < cluster.r->site_count; i++)
        if (&cluster.r->sites[i] != s)
            replicas[count++] = (int32_t)i + 1;
    OK(MANAGE(s, REPL_ADMIN_REASSIGN, .topic = "t", .replicas = replicas, .replica_count = count));
    cluster_pass(SETTLE_MS);
    ck_assert_ptr_eq(cluster_leader(), s);
}

static void expect_served(int64_t record_count)
{
    ck_assert_ptr_nonnull(cluster_controller());
    OK(produce_at(cluster_leader(), 1));
    ck_assert_int_eq(site_partition(cluster_leader(), "t").high_watermark, record_count + 1);
}

TEST(a_healthy_cluster_sends_its_store_nothing)
{
    site *s = cluster_open(3, 1);
    size_t before = store_requests();
    OK(produce_at(cluster_leader(), 2));
    cluster_pass(600000);
    ck_assert_uint_eq(store_requests(), before);
    ck_assert_uint_eq(placement_of(s, "t", 0).isr_count, 3);
    cluster_close();
}

TEST(a_setting_that_no_node_would_apply_is_not_stored)
{
    site *s = cluster_open(2, 1);
    FAILS(MANAGE(s, REPL_ADMIN_SET_CLUSTER, .settings = SETTINGS("max.connections.per.ip=0")),
          REPL_EREJECTED, "Cannot update");
    cluster_close();
}

/* The leader is the controller, or another node; it is killed, or falls silent. */
TEST_LOOP(writes_resume_when_the_leader_is_lost, 8)
{
    site *s = cluster_open(_i & 4 ? 2 : 3, 1);
    site *lost = &s[_i & 1];
    lead_at(lost);
    ck_assert_ptr_eq(cluster_controller(), s);
    OK(produce_at(lost, 3));
    if (_i & 2) {
        cut_off(lost, true);
        client_fail(member_client(lost), ALL_VERBS, "", FAULT_LOST_REQUEST, FOR_EVER);
    } else {
        member_kill(lost);
    }
    cluster_pass(_i & 2 ? 7000 : 2000);
    ck_assert_ptr_ne(cluster_leader(), lost);
    OK(produce_at(cluster_leader(), 1));
    if (_i & 2)
        ck_assert_int_ne(produce_at(lost, 1), 0);
    cut_off(lost, false);
    client_mend(member_client(lost));
    if (!lost->node)
        OK(member_start(lost));
    cluster_pass(SETTLE_MS);
    ck_assert_ptr_eq(cluster_leader(), lost);
    expect_served(4);
    expect_same_log(lost, other_than(lost, NULL), "t");
    cluster_close();
}

TEST_LOOP(one_request_that_hangs_delays_a_takeover_by_a_session, 2)
{
    site *s = cluster_open(2, 1);
    OK(produce_at(cluster_leader(), 3));
    client_fail(member_client(&s[1]), _i ? GETS : LISTS, "", FAULT_HOLD, 1);
    member_kill(s);
    cluster_pass(9000);
    site_expect_message(&s[1], "the store did not answer in time");
    expect_served(3);
    cluster_close();
}

TEST(a_controller_that_stops_hands_over_its_leaderships_first)
{
    site *s = cluster_open(2, 1);
    lead_at(s);
    member_stop(s);
    OK(produce_at(&s[1], 1));
    cluster_pass(2000);
    member_stop(&s[1]);
    OK(member_start(s));
    cluster_pass(2000);
    ck_assert_ptr_eq(cluster_controller(), s);
    ck_assert_ptr_null(cluster_leader());
    OK(member_start(&s[1]));
    cluster_pass(SETTLE_MS);
    expect_served(1);
    cluster_close();
}

TEST_LOOP(one_cut_link_causes_no_duel, 2)
{
    site *s = cluster_open(_i ? 2 : 3, 1);
    int32_t epoch = s->node->controller.log->epoch;
    cut_link(s, &s[1], true);
    for (int i = 0; i < 300; i++) {
        cluster_pass(1000);
        ck_assert_ptr_eq(cluster_controller(), s);
    }
    ck_assert_int_eq(s->node->controller.log->epoch, epoch);
    expect_served(0);
    cut_link(s, &s[1], false);
    cluster_pass(SETTLE_MS);
    ck_assert_uint_eq(placement_of(s, "t", 0).isr_count, cluster.r->site_count);
    cluster_close();
}

TEST(a_newcomer_that_cannot_reach_the_controller_does_not_take_over)
{
    site *s = cluster_open(2, 1);
    site *newcomer = site_new(cluster.r, 3);
    cut_off(newcomer, true);
    OK(member_start(newcomer));
    cluster_pass(70000);
    ck_assert_ptr_eq(cluster_controller(), s);
    FAILS(member_status(newcomer), REPL_ETIMEDOUT, "cannot reach the controller");
    cluster_close();
}

TEST(leaders_go_on_while_the_store_is_down)
{
    site *s = cluster_open(3, 1);
    lead_at(&s[1]);
    for (int i = 0; i < 3; i++)
        client_fail(member_client(&s[i]), ALL_VERBS, "", FAULT_LOST_REQUEST, FOR_EVER);
    OK(repl_node_add_topic(s->node, "later", 1, ERR));
    cluster_pass(120000);
    ck_assert_ptr_null(cluster_controller());
    OK(produce_at(&s[1], 1));
    for (int i = 0; i < 3; i++)
        client_mend(member_client(&s[i]));
    cluster_pass(60000);
    ck_assert_uint_eq(placement_of(s, "later", 0).isr_count, 3);
    expect_served(1);
    cluster_close();
}

TEST(a_controller_that_has_lost_only_the_store_makes_way)
{
    site *s = cluster_open(3, 1);
    lead_at(&s[1]);
    client_fail(member_client(s), ALL_VERBS, "", FAULT_HOLD, FOR_EVER);
    member_kill(&s[1]);
    cluster_pass(SETTLE_MS);
    ck_assert_ptr_eq(cluster_controller(), &s[2]);
    expect_served(0);
    cluster_close();
}

/* It was the controller, or that has died. Its requests hang, fail, or are refused. */
TEST_LOOP(a_node_that_has_lost_only_the_store_learns_of_the_new_controller, 6)
{
    static const int faults[] = {FAULT_HOLD, FAULT_LOST_REQUEST, FAULT_FATAL};
    site *s = cluster_open(3, 1);
    site *stranded = &s[_i % 2], *dead = &s[1 - _i % 2];
    lead_at(dead);
    client_fail(member_client(stranded), ALL_VERBS, "", faults[_i / 2], FOR_EVER);
    member_kill(dead);
    cluster_pass(2 * SETTLE_MS);
    ck_assert_ptr_eq(cluster_controller(), &s[2]);
    repl_meta_partition seen = placement_of(stranded, "t", 0);
    ck_assert_int_eq(seen.leader, id_of(cluster_leader()));
    ck_assert_uint_eq(seen.isr_count, 2);
    expect_served(0);
    cluster_close();
}

TEST_LOOP(after_a_power_cut_of_all_any_node_that_was_in_sync_leads, 3)
{
    site *s = cluster_open(3, 1);
    OK(produce_at(cluster_leader(), 3));
    for (int i = 0; i < 3; i++)
        member_kill(&s[i]);
    OK(member_start(&s[_i]));
    cluster_pass(SETTLE_MS);
    expect_served(3);
    cluster_close();
}

/* The store's pace decides whether the other is fenced before this node registers, or after. */
TEST_LOOP(a_damaged_replica_that_returns_first_does_not_shut_out_a_whole_one, 6)
{
    site *s = cluster_open(2, 1);
    site *damaged = &s[_i & 1];
    site *whole = other_than(damaged, NULL);
    OK(produce_at(cluster_leader(), 3));
    member_kill(damaged);
    member_kill(whole);
    repl__env env = {.fs = *memfs_hooks(damaged->w->disk), .mem = damaged->w->engine->env.mem};
    OK(repl__fs_remove_tree(&env, DIR "/t-0", ERR));
    client_fail(member_client(damaged), PUTS, ".entry", FAULT_HOLD, FOR_EVER);
    OK(member_start(damaged));
    for (int64_t pace_ms = 10 + _i / 2 * 500, at_ms = 0; at_ms < SETTLE_MS; at_ms += pace_ms) {
        (void)client_release(member_client(damaged));
        cluster_pass(pace_ms);
    }
    client_mend(member_client(damaged));
    (void)client_release(member_client(damaged));
    ck_assert_int_eq(placement_of(damaged, "t", 0).leader, -1);
    OK(member_start(whole));
    cluster_pass(SETTLE_MS);
    ck_assert_ptr_eq(cluster_leader(), whole);
    expect_served(3);
    cluster_close();
}

/* It dies again after each entry of its start in turn, for as long as it has not led. */
TEST_LOOP(a_start_that_gets_no_further_does_not_shut_out_the_other_replica, 4)
{
    site *s = cluster_open(2, 1);
    OK(produce_at(cluster_leader(), 3));
    member_kill(&s[0]);
    member_kill(&s[1]);
    client_fail(member_client(s), PUTS, ".entry", FAULT_HOLD, FOR_EVER);
    OK(member_start(s));
    for (int i = 0; i < _i; i++) {
        ck_assert_uint_eq(client_release(member_client(s)), 1);
        cluster_pass(1000);
    }
    member_kill(s);
    OK(member_start(&s[1]));
    cluster_pass(3 * SETTLE_MS);
    expect_served(3);
    cluster_close();
}

static void copy_tree(site *s, const char *from, const char *to)
{
    const repl__env *env = &s->w->engine->env;
    repl__listing listing = {0};
    OK(repl__fs_list(env, from, &listing, ERR));
    OK(repl__fs_make_dirs(env, to, ERR));
    for (size_t i = 0; i < listing.count; i++) {
        char source[REPL__PATH_BYTES];
        char target[REPL__PATH_BYTES];
        OK(repl__path(source, from, ERR, "%s", listing.entries[i].name));
        OK(repl__path(target, to, ERR, "%s", listing.entries[i].name));
        size_t length = 0;
        if (listing.entries[i].kind == REPL_FILE_DIRECTORY) {
            copy_tree(s, source, target); /* NOLINT(misc-no-recursion) */
        } else {
            const uint8_t *bytes = memfs_bytes(s->w->disk, source, &length);
            memfs_put(s->w->disk, target, bytes, length);
        }
    }
    repl__listing_release(env, &listing);
}

/* It returns first, as the controller or not, with a wiped disk or an older one. */
TEST_LOOP(a_node_that_has_lost_records_is_not_elected, 4)
{
    site *s = cluster_open(3, 1);
    site *loser = &s[_i & 1];
    lead_at(loser);
    OK(produce_at(loser, 2));
    member_stop(loser);
    copy_tree(loser, DIR, "/copy");
    OK(member_start(loser));
    cluster_pass(SETTLE_MS);
    OK(produce_at(loser, 3));
    for (int i = 0; i < 3; i++)
        member_kill(&s[i]);
    member_wipe(loser);
    if (_i & 2)
        copy_tree(loser, "/copy", DIR);
    OK(member_start(loser));
    cluster_pass(SETTLE_MS);
    site_expect_message(loser, "may lack records");
    ck_assert_int_eq(placement_of(loser, "t", 0).leader, -1);
    OK(member_start(&s[2]));
    cluster_pass(SETTLE_MS);
    ck_assert_ptr_eq(cluster_leader(), loser);
    expect_served(5);
    cluster_close();
}

TEST(the_only_replica_in_sync_leads_an_emptied_partition_only_if_asked)
{
    site *s = cluster_open(2, 1);
    member_kill(&s[1]);
    cluster_pass(SETTLE_MS);
    OK(produce_at(s, 1));
    member_kill(s);
    member_wipe(s);
    OK(member_start(s));
    OK(member_start(&s[1]));
    cluster_pass(600000);
    ck_assert_ptr_null(cluster_leader());
    OK(MANAGE(s, REPL_ADMIN_ELECT_UNCLEAN, .topic = "t"));
    cluster_pass(SETTLE_MS);
    expect_served(0);
    cluster_close();
}

/* The crash comes at each file call of a start in turn. */
TEST(a_crash_during_a_start_does_not_make_the_disk_look_old)
{
    site *s = cluster_open(1, 1);
    OK(produce_at(s, 1));
    for (uint64_t call = 1; !s->node || site_stats(s).state != REPL_NODE_RUNNING || call == 1;
         call++) {
        member_kill(s);
        memfs_stop_at(s->w->disk, call);
        (void)member_start(s);
    }
    member_kill(s);
    OK(member_start(s));
    cluster_pass(SETTLE_MS);
    expect_served(1);
    cluster_close();
}
