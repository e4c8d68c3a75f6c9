/* Tests that loop three times follow in memory, on disk, and on disk with host jobs. */
#include "support/sweep.h"
#include "unit/quorum/stage.h"

#define SNAPSHOT_PATH "/data/__cluster_metadata-0/00000000000000000050-0000000001.checkpoint"

static void follow(int mode)
{
    stage_start(mode == 2 ? REPL_ENV_HOST_JOBS : 0);
    the.epoch = 3;
    if (mode) {
        stage_register();
    } else {
        stage_observe();
        stage_refuse(stage_fetch(1, 0, 0), KAFKA_FENCED_LEADER_EPOCH, 1, 3);
    }
}

static int status(void)
{
    return repl_observer_status(
        the.lifecycle ? repl__lifecycle_observer(the.lifecycle) : the.observer, NULL, ERR);
}

/* A log may turn its first append down while it prepares, and then the same is asked for again. */
static void supply(int controller, int64_t offset, int32_t last_epoch, const char *epochs,
                   int64_t high_watermark)
{
    for (int tries = 0; tries < 2; tries++) {
        stage_records(stage_fetch(controller, offset, last_epoch), epochs, high_watermark);
        const repl__fetch_request *next =
            puppet_expect(the.controllers[controller], &repl__fetch_api)->body;
        if (next->topics.items->partitions.items->fetch_offset != offset)
            return;
    }
}

static void diverge(puppet_request *fetch, int32_t epoch, int64_t end_offset)
{
    repl__fetch_response_partition answer = stage_answer(100);
    answer.diverging = (repl__diverging_epoch){epoch, end_offset};
    stage_send(fetch, answer);
}

static void download(int controller)
{
    while (stage_send_piece(controller))
        continue;
}

TEST_LOOP(only_committed_records_are_published_and_the_rest_can_be_taken_back, 3)
{
    follow(_i);
    supply(1, 0, 0, "11133", -1);
    ck_assert_int_eq(the.published, -1);
    stage_records(stage_fetch(1, 5, 3), "", 2);
    ck_assert_int_eq(the.published, 1);
    stage_refuse(stage_fetch(1, 5, 3), KAFKA_NOT_LEADER_OR_FOLLOWER, 2, 4);
    diverge(stage_fetch(2, 5, 3), 2, 4);
    diverge(stage_fetch(2, 3, 1), 1, 2);
    ck_assert_int_eq(the.published, 1);
    supply(2, 2, 1, "224", 5);
    ck_assert_int_eq(the.published, 4);
    stage_records(stage_fetch(2, 5, 4), "", 1);
    OK(status());
    stage_finish();
}

TEST_LOOP(nothing_is_published_below_the_leaders_watermark, 3)
{
    follow(_i);
    supply(1, 0, 0, "11", 4);
    ck_assert_int_eq(the.published, -1);
    supply(1, 2, 1, "11", 4);
    ck_assert_int_eq(the.published, 3);
    stage_finish();
}

TEST_LOOP(a_divergence_below_what_was_committed_stops_it, 3)
{
    follow(_i);
    supply(1, 0, 0, "113", 3);
    diverge(stage_fetch(1, 3, 3), 1, 2);
    FAILS(status(), REPL_EPROTOCOL, "contradicts what was committed");
    ck_assert(!the.lifecycle || repl__lifecycle_state(the.lifecycle) == REPL__BROKER_FAILED);
    stage_finish();
}

TEST_LOOP(a_corrupt_batch_or_one_from_a_later_epoch_is_fetched_again, 3)
{
    follow(0);
    stage_write_batches(_i == 2 ? 1 : 0, _i == 1 ? "4" : "1");
    the.batches.data[the.batches.length - 1] ^= _i == 0;
    repl__fetch_response_partition answer = stage_answer(1);
    answer.records = (repl__record_set){.data = the.batches.data, .length = the.batches.length};
    stage_send(stage_fetch(1, 0, 0), answer);
    FAILS(status(), REPL_EAGAIN, "batch");
    stage_records(stage_fetch(2, 0, 0), "1", 1);
    ck_assert_int_eq(the.published, 0);
    stage_finish();
}

TEST(after_a_timeout_it_returns_to_the_same_leader_in_the_same_epoch)
{
    follow(0);
    supply(1, 0, 0, "3", 1);
    puppet_request *fetch = stage_fetch(2, 1, 3);
    FAILS(status(), REPL_EAGAIN, "not answered");
    stage_refuse(fetch, KAFKA_NOT_LEADER_OR_FOLLOWER, 1, 3);
    stage_records(stage_fetch(1, 1, 3), "3", 2);
    ck_assert_int_eq(the.published, 1);
    stage_finish();
}

TEST(during_an_election_it_asks_in_turn_and_ignores_older_epochs)
{
    follow(0);
    stage_refuse(stage_fetch(1, 0, 0), KAFKA_FENCED_LEADER_EPOCH, -1, 5);
    stage_refuse(stage_fetch(2, 0, 0), KAFKA_UNKNOWN_LEADER_EPOCH, 2, 4);
    stage_records(stage_fetch(1, 0, 0), "5", 1);
    repl_observer_state state = {.size = sizeof state};
    OK(repl_observer_status(the.observer, &state, ERR));
    ck_assert(state.leader_id == 1 && state.leader_epoch == 5 && state.end_offset == 1);
    stage_finish();
}

TEST(a_wrong_cluster_id_stops_it_for_good)
{
    follow(0);
    puppet_request *fetch = stage_fetch(1, 0, 0);
    ck_assert_int_eq(((const repl__fetch_request *)fetch->body)->replica.id, -1);
    puppet_answer(fetch, &(repl__fetch_response){.error = KAFKA_INCONSISTENT_CLUSTER_ID});
    net_advance(the.n, 1000);
    FAILS(status(), REPL_EREJECTED, "cluster id is not ours");
    ck_assert_int_eq(repl_engine_timeout_ms(the.near->engine), -1);
    stage_finish();
}

TEST_LOOP(a_download_starts_over_after_a_leader_change_or_damage, 3)
{
    follow(_i);
    supply(1, 0, 0, "1", 0);
    stage_offer_snapshot(stage_fetch(1, 1, 1), 50);
    stage_send_piece(1);
    puppet_hang_up(puppet_expect(the.controllers[1], &repl__fetch_snapshot_api));
    stage_offer_snapshot(stage_fetch(2, 1, 1), 50);
    the.snapshot.data[the.snapshot.length - 1] ^= 1;
    download(2);
    ck_assert(!memfs_exists(the.near->disk, SNAPSHOT_PATH));
    stage_offer_snapshot(stage_fetch(1, 1, 1), 50);
    download(1);
    ck_assert_int_eq(memfs_exists(the.near->disk, SNAPSHOT_PATH), _i > 0);
    supply(1, 50, 1, "3", 51);
    ck_assert_int_eq(the.published, 50);
    stage_finish();
}

TEST_LOOP(a_restart_replays_its_own_files_once_a_leader_has_confirmed_them, 2)
{
    follow(1 + _i);
    stage_offer_snapshot(stage_fetch(1, 0, 0), 50);
    download(1);
    supply(1, 50, 1, "123", 51);
    stage_close();
    stage_register();
    diverge(stage_fetch(1, 53, 3), 2, 52);
    ck_assert_int_eq(the.published, -1);
    stage_records(stage_fetch(1, 52, 2), "", 52);
    ck_assert_int_eq(the.published, 51);
    stage_finish();
}

TEST(a_power_cut_at_any_call_of_a_download_leaves_the_old_log_or_the_new)
{
    bool finished = false;
    for (uint64_t nth = 1; !finished; nth++) {
        follow(1);
        supply(1, 0, 0, "11", 2);
        stage_offer_snapshot(stage_fetch(1, 2, 1), 50);
        memfs_stop_at(the.near->disk, nth);
        while (!status() && stage_send_piece(1))
            continue;
        finished = !status();
        net_abandon(the.n, the.near);
        world_kill(the.near, 0);
        memfs_power_cut(the.near->disk, nth % 2 ? MEMFS_LOSE_ALL : MEMFS_LOSE_SOME);
        bool has_snapshot = memfs_exists(the.near->disk, SNAPSHOT_PATH);
        ck_assert(has_snapshot || !finished);
        stage_register();
        const repl__fetch_request *fetch =
            puppet_expect(the.controllers[1], &repl__fetch_api)->body;
        int64_t offset = fetch->topics.items->partitions.items->fetch_offset;
        ck_assert(has_snapshot ? offset == 50 : offset <= 2);
        stage_finish();
    }
}

/* A leader whose log is a snapshot up to 50 and a transaction of three batches, sent singly. */
static void serve_whatever_is_asked(int controller)
{
    puppet_request *fetch = puppet_waiting(the.controllers[controller], &repl__fetch_api);
    puppet_request *registration =
        puppet_waiting(the.controllers[controller], &repl__registration_api);
    if (puppet_waiting(the.controllers[controller], &repl__fetch_snapshot_api)) {
        stage_send_piece(controller);
    } else if (registration) {
        puppet_answer(registration, &(repl__registration_response){.broker_epoch = 40});
    } else if (fetch) {
        const repl__fetch_request *asked = fetch->body;
        int64_t offset = asked->topics.items->partitions.items->fetch_offset;
        if (offset >= 50)
            stage_records(fetch, offset < 53 ? "3" : "", 53);
        else
            stage_offer_snapshot(fetch, 50);
    }
}

TEST(a_failed_allocation_anywhere_only_delays_it)
{
    bool reached = true;
    for (uint64_t nth = 1; reached; nth++) {
        follow(0);
        the.begin_at = 50;
        the.end_at = 52;
        uint64_t failing = the.near->fail_allocation = the.near->allocations + nth;
        for (int step = 0; step < 100 && the.published < 52; step++) {
            net_advance(the.n, 50);
            serve_whatever_is_asked(1);
            serve_whatever_is_asked(2);
        }
        ck_assert_int_eq(the.published, 52);
        reached = the.near->allocations >= failing;
        stage_finish();
    }
}

static bool broker_failed(void)
{
    return repl__lifecycle_state(the.lifecycle) == REPL__BROKER_FAILED;
}

TEST(a_failed_allocation_delays_a_broker_or_stops_it_with_that_cause)
{
    bool reached = true;
    for (uint64_t nth = 1; reached; nth++) {
        stage_start(0);
        the.epoch = 3;
        puppet_answer(stage_join(), &(repl__registration_response){.broker_epoch = 40});
        uint64_t failing = the.near->fail_allocation = the.near->allocations + nth;
        for (int step = 0; step < 100 && the.published < 52 && !broker_failed(); step++) {
            net_advance(the.n, 50);
            serve_whatever_is_asked(1);
            serve_whatever_is_asked(2);
        }
        if (repl__lifecycle_fault(the.lifecycle, ERR))
            ck_assert_ptr_nonnull(strstr(test_error.message, "memory"));
        else
            ck_assert_msg(the.published == 52, "stuck after allocation %d failed: %s", (int)nth,
                          the.near->messages);
        reached = the.near->allocations >= failing;
        stage_finish();
    }
}

TEST_LOOP(a_failed_file_call_delays_a_download_or_stops_it_with_that_cause, 2 * SWEEP_FAILURES)
{
    for (sweep run = {.kind = _i / 2}; sweep_next(&run);) {
        follow(1 + _i % 2);
        supply(1, 0, 0, "11", 2);
        sweep_arm(&run, the.near);
        for (int step = 0; step < 100 && the.published < 52 && !broker_failed(); step++) {
            if (step == 20)
                sweep_mend(&run);
            net_advance(the.n, 50);
            serve_whatever_is_asked(1);
            serve_whatever_is_asked(2);
        }
        sweep_mend(&run);
        int rc = repl__lifecycle_fault(the.lifecycle, ERR);
        SWEEP_CHECK(&run, rc ? sweep_caused(&run, rc) : the.published == 52);
        stage_close();
        memfs_power_cut(the.near->disk, sweep_loss(&run));
        bool has_snapshot = memfs_exists(the.near->disk, SNAPSHOT_PATH);
        SWEEP_CHECK(&run, has_snapshot || rc);
        stage_register();
        const repl__fetch_request *fetch =
            puppet_expect(the.controllers[1], &repl__fetch_api)->body;
        int64_t offset = fetch->topics.items->partitions.items->fetch_offset;
        SWEEP_CHECK(&run, has_snapshot ? offset >= 50 : offset <= 2);
        for (int step = 0; step < 100 && the.published < 52; step++) {
            net_advance(the.n, 50);
            serve_whatever_is_asked(1);
        }
        SWEEP_CHECK(&run, the.published == 52);
        stage_finish();
    }
}
