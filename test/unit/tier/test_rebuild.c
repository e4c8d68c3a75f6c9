#include "base/engine.h"
#include "log/epochs.h"
#include "site.h"
#include "support/sweep.h"

static bucket store;

static void finish(site *s)
{
    site_free(s);
    bucket_clear(&store);
}

/* Offsets 0-29 in the tier. Producer 7 wrote offset 0, and 8's transaction is open at 30. */
static void fill_tier(void)
{
    site *leader = site_new(&store, 1, 0);
    OK(site_produce(leader, 7, 0, 0, NULL));
    site_segment(leader, 0, 9);
    site_write(leader, 2, 5);
    site_segment(leader, 3, 5);
    site_write(leader, 3, 4);
    OK(site_produce(leader, 8, 0, REPL_BATCH_TRANSACTIONAL, NULL));
    site_segment(leader, 3, 5);
    site_end_transaction(leader, 8, REPL_MARKER_COMMIT);
    site_set(leader, "local.retention.bytes", "-1");
    site_lead(leader, 3);
    site_free(leader);
}

static void expect_rebuilt(site *s)
{
    ck_assert_int_eq(offsets(s)->start, 0);
    ck_assert_int_eq(offsets(s)->local_start, 30);
    ck_assert_int_eq(offsets(s)->end, 30);
    ck_assert_int_eq(repl__epochs_at(repl__log_epochs(s->log), 12), 2);
    ck_assert_int_eq(offsets(s)->stable, 24);
    site_lead(s, 4);
    site_expect_whole(s);
    repl_append_info info = {.size = sizeof info};
    OK(site_produce(s, 7, 0, 0, &info));
    ck_assert_uint_eq(info.flags, REPL_APPEND_DUPLICATE);
}

TEST_LOOP(a_rebuilt_follower_leads_with_the_epochs_and_producers_of_the_tier, 2)
{
    fill_tier();
    site *s = site_new(&store, 2, _i ? REPL_ENV_HOST_JOBS : 0);
    site_write(s, 0, 3);
    repl__tier_plan plan;
    OK(site_prepare(s, 25, &plan));
    ck_assert_int_eq(plan.next_offset, 30);
    ck_assert_int_eq(plan.last_epoch, 3);
    ck_assert_int_eq(offsets(s)->end, 3);
    OK(site_apply(s, 0));
    expect_rebuilt(s);
    finish(s);
}

TEST(a_miss_lists_again_and_changes_nothing)
{
    site *s = site_new(&store, 2, 0);
    site_write(s, 0, 3);
    repl__tier_plan plan;
    FAILS(site_prepare(s, 29, &plan), REPL_ENOTFOUND, "no usable segment of t-0");
    FAILS(site_apply(s, 0), REPL_EMISUSE, "prepared");
    ck_assert_int_eq(offsets(s)->end, 3);
    fill_tier();
    OK(site_prepare(s, 29, &plan));
    site_follow(s);
    FAILS(site_apply(s, 0), REPL_EMISUSE, "prepared");
    finish(s);
}

TEST(a_damaged_snapshot_is_never_taken_for_no_producers)
{
    fill_tier();
    for (size_t i = 0; i < store.count; i++)
        if (strstr(store.objects[i].key, ".indexes"))
            memset(store.objects[i].data + store.objects[i].length / 2, 0, 8);
    site *s = site_new(&store, 2, 0);
    repl__tier_plan plan;
    FAILS(site_prepare(s, 29, &plan), REPL_ENOTFOUND, "CRC does not match");
    finish(s);
}

TEST(a_segment_that_the_leader_disowns_gives_way_to_another)
{
    site_free(site_with_segments(&store, 0, 2));
    site *leader = site_new(&store, 2, 0);
    site_segment(leader, 0, 13);
    site_wait(leader);
    bucket_remove(&store, "-floor-");
    site_segment(leader, 1, 10);
    site_lead(leader, 1);
    bucket_remove(&store, "0000000001-commit-00000000000000000000-");

    site *s = site_new(&store, 3, 0);
    repl__tier_plan plan;
    OK(site_prepare(s, 12, &plan));
    ck_assert_int_eq(plan.next_offset, 20);
    repl__tier_rebuild_reject(s->remote);
    OK(site_prepare(s, 12, &plan));
    ck_assert_int_eq(plan.next_offset, 23);
    ck_assert_int_eq(plan.last_epoch, 1);
    OK(site_apply(s, 0));
    site_expect_whole(s);
    site_free(leader);
    finish(s);
}

/* At the nth call of the disk (kind 0), or before (1) or after (2) the nth of the store. */
static void arm_crash(site *s, int kind, uint64_t nth)
{
    s->user.dies_with_disk = true;
    memfs_count(s->w->disk)->faults = 0;
    if (kind == 0) {
        memfs_stop_at(s->w->disk, nth);
        return;
    }
    client_fail(&s->user, ALL_VERBS, "", kind == 1 ? FAULT_CRASH : FAULT_CRASH_AFTER, 1);
    s->user.rule.first = (size_t)nth;
}

static bool crashed(site *s, int variant)
{
    bool struck = s->user.dead || memfs_count(s->w->disk)->faults > 0;
    site_crash(s, variant % 2 ? MEMFS_LOSE_SOME : MEMFS_LOSE_ALL);
    return struck;
}

TEST_LOOP(a_crash_at_any_step_of_a_rebuild_leaves_it_undone_or_done, 6)
{
    fill_tier();
    uint64_t nth = 1;
    for (bool struck = true; struck; nth++) {
        site *s = site_new(&store, nth + 1, 0);
        site_segment(s, 0, 3);
        site_write(s, 0, 2);
        OK(repl_log_sync(s->log, ERR));
        arm_crash(s, _i / 2, nth);
        repl__tier_plan plan;
        int rc = REPL_EAGAIN;
        for (int i = 0; i < 50 && rc == REPL_EAGAIN; i++)
            rc = site_try_prepare(s, 29, &plan);
        if (!rc)
            site_apply(s, 0);
        struck = crashed(s, _i);
        if (offsets(s)->end != 30) {
            ck_assert(struck);
            ck_assert_int_eq(offsets(s)->end, 5);
            site_expect_whole(s);
            OK(site_prepare(s, 29, &plan));
            OK(site_apply(s, 0));
        }
        expect_rebuilt(s);
        bucket_remove(&store, "0000000004-floor-");
        site_free(s);
    }
    ck_assert_uint_gt(nth, 8);
    bucket_clear(&store);
}

TEST_LOOP(a_failed_file_call_leaves_a_rebuild_undone_or_done, 2 * SWEEP_FAILURES)
{
    fill_tier();
    for (sweep run = {.kind = _i / 2}; sweep_next(&run);) {
        site *s = site_new(&store, run.nth + 1, _i % 2 ? REPL_ENV_HOST_JOBS : 0);
        site_segment(s, 0, 3);
        site_write(s, 0, 2);
        OK(repl_log_sync(s->log, ERR));
        site_settle(s);
        sweep_arm(&run, s->w);
        repl__tier_plan plan;
        int rc = site_prepare(s, 29, &plan);
        if (!rc)
            rc = site_apply(s, 0);
        if (!rc)
            rc = repl_log_status(s->log, ERR);
        sweep_mend(&run);
        SWEEP_CHECK(&run, rc ? sweep_caused(&run, rc) : offsets(s)->end == 30);
        if (run.nth % 3 == 0)
            site_close(s);
        site_crash(s, sweep_loss(&run));
        if (offsets(s)->end != 30) {
            SWEEP_CHECK(&run, rc && offsets(s)->end == 5);
            site_expect_whole(s);
            OK(site_prepare(s, 29, &plan));
            OK(site_apply(s, 0));
        }
        expect_rebuilt(s);
        bucket_remove(&store, "0000000004-floor-");
        site_free(s);
    }
    bucket_clear(&store);
}

/* Variants 0-5 use the test's store; 6 and 7 the built-in one, on the disk that loses power. */
TEST_LOOP(a_crash_at_any_step_of_copy_and_expiry_ends_in_the_same_tier, 8)
{
    uint64_t nth = 1;
    for (bool struck = true; struck; nth++) {
        site *s = site_new(_i < 6 ? &store : NULL, nth, 0);
        for (int i = 0; i < 3; i++)
            site_segment(s, i / 2, 4);
        site_set(s, "retention.bytes", "1360");
        OK(repl_log_sync(s->log, ERR));
        arm_crash(s, _i / 2 % 3, nth);
        site_lead(s, 1);
        struck = crashed(s, _i);
        expect_commits_have_data(&store);
        ck_assert_int_le(offsets(s)->start, 4);

        /* With no retention now, whatever the start still covers must be readable. */
        site_lead(s, 2);
        site_expect_whole(s);
        site_set(s, "retention.bytes", "1360");
        site_wait(s);
        OK(repl_tier_log_status(s->remote, ERR));
        ck_assert_int_eq(offsets(s)->start, 4);
        ck_assert_int_eq(offsets(s)->local_start, 12);
        site_expect_whole(s);
        expect_commits_have_data(&store);
        ck_assert_uint_eq(bucket_count(&store, ".log"), _i < 6 ? 2 : 0);
        ck_assert_uint_eq(bucket_count(&store, "-intent-"), 0);
        finish(s);
    }
    ck_assert_uint_gt(nth, 30);
}

/* Segments below a raised start are never copied, so the start must outlast their files. */
TEST_LOOP(a_crash_after_the_start_rises_past_uncopied_segments_leaves_no_hole, 4)
{
    uint64_t nth = 1;
    for (bool struck = true; struck; nth++) {
        site *s = site_new(&store, nth, _i / 2 ? REPL_ENV_HOST_JOBS : 0);
        for (int i = 0; i < 3; i++)
            site_segment(s, 0, 4);
        arm_crash(s, 0, nth);
        OK(repl__enter(s->w->engine, ERR));
        repl__log_raise_start(s->log, 6);
        repl__tier_lead(s->remote, 0);
        repl__leave(s->w->engine, 0);
        site_settle(s);
        struck = crashed(s, _i);
        site_lead(s, 1);
        OK(repl_tier_log_status(s->remote, ERR));
        site_expect_whole(s);
        finish(s);
    }
    ck_assert_uint_gt(nth, 20);
}

TEST(any_allocation_may_fail)
{
    uint64_t nth = 1;
    for (bool struck = true; struck; nth++) {
        site *s = site_new(&store, 1, 0);
        site_write(s, 0, 2);
        site_segment(s, 1, 2);
        site_segment(s, 1, 4);
        site_set(s, "retention.bytes", "680");
        s->w->fail_allocation = s->w->allocations + nth;
        site_lead(s, 1);
        repl__tier_records records;
        repl__tier_plan plan;
        int rc = offsets(s)->local_start > 5 ? site_read(s, 5, 400, &records) : 0;
        ck_assert_msg(rc == 0 || rc == REPL_ENOMEM || rc == REPL_EOFFLINE, "%s",
                      test_error.message);
        rc = site_prepare(s, 7, &plan);
        ck_assert_msg(rc == 0 || rc == REPL_ENOMEM || rc == REPL_ENOTFOUND, "%s",
                      test_error.message);
        struck = s->w->allocations >= s->w->fail_allocation;
        s->w->fail_allocation = 0;
        if (repl_log_status(s->log, NULL)) {
            site_close(s);
            site_open(s);
            site_lead(s, 1);
        }
        site_wait(s);
        ck_assert_int_eq(offsets(s)->start, 4);
        site_expect_whole(s);
        expect_commits_have_data(&store);
        finish(s);
    }
    ck_assert_uint_gt(nth, 100);
}

TEST_LOOP(leaders_take_turns_over_a_store_that_fails_at_random, 12)
{
    site *sites[2];
    for (int i = 0; i < 2; i++) {
        sites[i] =
            site_new(&store, 2 * (uint64_t)_i + (uint64_t)i, _i % 2 ? REPL_ENV_HOST_JOBS : 0);
        sites[i]->user.fault_percent = 25;
        site_set(sites[i], "retention.bytes", "9000");
    }
    world *dice = sites[0]->w;
    for (int32_t epoch = 0; epoch < 12; epoch++) {
        site_lead(sites[epoch % 2], epoch);
        /* The old leader does not always hear that it was deposed. */
        if (world_random(dice, 2))
            site_follow(sites[1 - epoch % 2]);
        for (int record = 0; record < 12; record++) {
            site *s = sites[world_random(dice, 2)];
            site_write(sites[0], epoch, 1);
            site_write(sites[1], epoch, 1);
            if (world_random(dice, 2))
                site_roll(s);
            if (world_random(dice, 2))
                client_release(&s->user);
            world_advance(s->w, (int64_t)world_random(dice, 20000));
            expect_commits_have_data(&store);
        }
    }
    site_free(sites[1]);
    site *s = sites[0];
    client_mend(&s->user);
    client_release(&s->user);
    site_lead(s, 12);
    site_wait(s);
    OK(repl_tier_log_status(s->remote, ERR));
    ck_assert_int_eq(offsets(s)->local_start, 144);
    ck_assert_int_gt(offsets(s)->start, 60);
    ck_assert_int_lt(offsets(s)->start, 130);
    site_expect_whole(s);
    finish(s);
}
