#include "cluster.h"
#include "protocol/list_offsets.h"

#define SOURCE 1
#define MIRROR 3

static void mirror_from(int32_t leader_id, int32_t epoch)
{
    site_copy(sites[MIRROR], 0, REPL__ROLE_MIRROR, leader_id, epoch);
    cluster_settle();
}

static void delete_at_source(int64_t offset)
{
    pending deletion;
    ck_assert_int_eq(site_delete_records(sites[SOURCE], 0, offset, &deletion), KAFKA_NONE);
}

static void expect_stop(const char *reason, int64_t end)
{
    const char *fault = repl__replica_fault(sites[MIRROR]->replicas[0]);
    ck_assert_msg(fault && strstr(fault, reason), "the fault is: %s", fault);
    ck_assert_int_eq(sites[MIRROR]->stops, 1);
    ck_assert_int_eq(end_of(MIRROR, 0), end);
    ck_assert_int_eq(site_offsets(sites[MIRROR], 0)->start, 0);
}

TEST_LOOP(a_mirror_copies_what_is_committed_and_keeps_what_the_source_drops, 2)
{
    cluster_start(_i, NULL);
    cluster_elect(0, 1, "1");
    site_append(sites[SOURCE], 0, 6);
    delete_at_source(2);
    mirror_from(SOURCE, 1);
    expect_same_log(sites[SOURCE], sites[MIRROR], 0);
    delete_at_source(5);
    site_lead(sites[SOURCE], 0, 2, "12", "12");
    site_append(sites[SOURCE], 0, 1);
    mirror_from(SOURCE, 2);
    ck_assert_int_eq(site_offsets(sites[MIRROR], 0)->start, 2);
    ck_assert_int_eq(end_of(MIRROR, 0), 6);
    ck_assert_int_eq(sites[SOURCE]->proposals, 0);
    cluster_stop();
}

TEST(a_mirror_serves_its_copy_with_no_source_and_refuses_writes)
{
    cluster_start(0, NULL);
    cluster_elect(0, 1, "1");
    site_append(sites[SOURCE], 0, 3);
    mirror_from(SOURCE, 1);
    cluster_crash(SOURCE);
    OK(repl_log_sync(sites[MIRROR]->logs[0], ERR));
    cluster_crash(MIRROR);
    mirror_from(-1, 7);
    site *mirror = sites[MIRROR];
    asker *consumer = asker_new(mirror->w, repl__replicas_cache(mirror->set), -1);
    consumer->version = 4;
    asker_want(consumer, "t", 0, 0);
    FETCHES(consumer, "t-0[0,3)");
    asker_free(consumer);
    pending p;
    repl__offset_query latest = {11, -1, -1, REPL__QUERY_LATEST, false};
    ck_assert_int_eq(site_list_offset(mirror, 0, latest, &p), KAFKA_NONE);
    ck_assert(p.op.offset == 3 && p.op.leader_epoch == 1);
    ck_assert_int_eq(site_produce(mirror, 0, (batch_spec){.records = 1}, 1, &p),
                     KAFKA_POLICY_VIOLATION);
    ck_assert_int_eq(site_delete_records(mirror, 0, 1, &p), KAFKA_POLICY_VIOLATION);
    cluster_stop();
}

TEST(a_divergence_stops_the_mirror_for_good_and_cuts_nothing)
{
    cluster_start(0, NULL);
    cluster_elect(0, 1, "1");
    site_append(sites[SOURCE], 0, 3);
    mirror_from(SOURCE, 1);
    cluster_elect(0, 2, "2");
    site_append(sites[2], 0, 9);
    mirror_from(2, 2);
    expect_stop("diverged", 3);
    cluster_elect(0, 3, "1");
    site_append(sites[SOURCE], 0, 1);
    mirror_from(SOURCE, 3);
    expect_stop("diverged", 3);
    cluster_stop();
}

TEST(records_that_expired_before_they_were_copied_are_a_recorded_gap)
{
    cluster_start(0, NULL);
    cluster_elect(0, 1, "1");
    site_append(sites[SOURCE], 0, 3);
    mirror_from(SOURCE, 1);
    mirror_from(-1, 1);
    site_append(sites[SOURCE], 0, 5);
    delete_at_source(6);
    mirror_from(SOURCE, 1);
    expect_message(MIRROR, "offsets 3 to 5 expired");
    ck_assert_ptr_null(repl__replica_fault(sites[MIRROR]->replicas[0]));
    ck_assert_int_eq(end_of(MIRROR, 0), 8);
    ck_assert_int_eq(site_offsets(sites[MIRROR], 0)->start, 0);
    ck_assert_uint_eq(site_counters(sites[MIRROR]).missed_offsets, 3);
    char path[REPL__PATH_BYTES];
    repl_file_info info = {.size = sizeof info};
    OK(repl__path(path, repl__log_path(sites[MIRROR]->logs[0]), ERR, "repl.removed.3-5.0"));
    OK(repl__fs_stat(&sites[MIRROR]->w->engine->env, path, &info, ERR));
    cluster_stop();
}

static int64_t mirror_lag(void)
{
    repl__replica_state state;
    repl__replica_state_of(sites[MIRROR]->replicas[0], &state);
    return state.lag;
}

/* The mirror holds the partition empty, or with three records. */
TEST_LOOP(a_gap_is_counted_once_and_without_waiting_for_a_later_record, 2)
{
    cluster_start(0, NULL);
    cluster_elect(0, 1, "1");
    if (_i)
        site_append(sites[SOURCE], 0, 3);
    mirror_from(SOURCE, 1);
    mirror_from(-1, 1);
    site_append(sites[SOURCE], 0, 5);
    delete_at_source(3 * _i + 5);
    mirror_from(SOURCE, 1);
    expect_message(MIRROR, _i ? "offsets 3 to 7 expired" : "offsets 0 to 4 expired");
    ck_assert_uint_eq(site_counters(sites[MIRROR]).missed_offsets, 5);
    ck_assert_int_eq(mirror_lag(), 0);
    mirror_from(-1, 1);
    site_append(sites[SOURCE], 0, 1);
    mirror_from(SOURCE, 1);
    ck_assert_int_eq(end_of(MIRROR, 0), 3 * _i + 6);
    ck_assert_uint_eq(site_counters(sites[MIRROR]).missed_offsets, 5);
    cluster_stop();
}

TEST(a_transaction_that_is_open_at_a_gap_is_aborted)
{
    cluster_start(0, NULL);
    cluster_elect(0, 1, "1");
    pending p;
    batch_spec spec = {.records = 2, .producer_id = 7, .transactional = true};
    ck_assert_int_eq(site_produce(sites[SOURCE], 0, spec, 1, &p), KAFKA_NONE);
    mirror_from(SOURCE, 1);
    mirror_from(-1, 1);
    ck_assert_int_eq(site_offsets(sites[MIRROR], 0)->stable, 0);
    site_end_transaction(sites[SOURCE], 0, 7, false, &p);
    site_append(sites[SOURCE], 0, 5);
    delete_at_source(6);
    mirror_from(SOURCE, 1);
    ck_assert_int_eq(site_offsets(sites[MIRROR], 0)->stable, 8);
    cluster_stop();
}

/* Its log has epochs 1 and 3 only, as if rebuilt after compaction took the one record of epoch 2.
 */
TEST(a_source_that_has_forgotten_the_mirrors_last_epoch_has_not_diverged)
{
    cluster_start(0, NULL);
    for (int32_t epoch = 1; epoch <= 3; epoch++) {
        cluster_elect(0, epoch, "1");
        site_append(sites[SOURCE], 0, 1);
        if (epoch == 2) {
            mirror_from(SOURCE, epoch);
            mirror_from(-1, epoch);
        }
    }
    for (int64_t offset = 0; offset < 3; offset++) {
        uint8_t batch[BATCH_BYTES];
        size_t length = 0;
        OK(repl_log_read(sites[SOURCE]->logs[0], &(int64_t){offset}, REPL_READ_APPENDED, batch,
                         sizeof batch, &length, ERR));
        if (offset != 1)
            OK(repl_log_replicate(sites[2]->logs[0], batch, length, ERR));
    }
    cluster_elect(0, 4, "2");
    mirror_from(2, 4);
    ck_assert_ptr_null(repl__replica_fault(sites[MIRROR]->replicas[0]));
    ck_assert_int_eq(end_of(MIRROR, 0), 3);
    cluster_stop();
}

TEST(a_mirror_that_has_stored_nothing_begins_wherever_the_source_does)
{
    cluster_start(0, NULL);
    cluster_elect(0, 1, "1");
    pending write;
    for (int i = 0; i < 3; i++)
        site_produce(sites[SOURCE], 0, (batch_spec){.records = 4}, 1, &write);
    delete_at_source(6);
    OK(repl_log_reset(sites[MIRROR]->logs[0], 4, ERR));
    cluster_crash(MIRROR);
    mirror_from(SOURCE, 1);
    ck_assert_int_eq(site_offsets(sites[MIRROR], 0)->start, 4);
    expect_same_log(sites[SOURCE], sites[MIRROR], 0);
    cluster_stop();
}

TEST(a_mirror_emptied_by_its_own_retention_still_reports_a_gap)
{
    cluster_start(0, NULL);
    cluster_elect(0, 1, "1");
    site_append(sites[SOURCE], 0, 3);
    mirror_from(SOURCE, 1);
    OK(repl_log_delete_before(sites[MIRROR]->logs[0], 3, ERR));
    cluster_crash(MIRROR);
    site_append(sites[SOURCE], 0, 5);
    delete_at_source(6);
    mirror_from(SOURCE, 1);
    expect_message(MIRROR, "offsets 3 to 5 expired");
    cluster_stop();
}

/* Another mirror is the source here, because it does not fence. */
TEST(batches_of_a_later_epoch_than_was_fetched_under_wait_for_that_epoch)
{
    cluster_start(0, NULL);
    for (int32_t epoch = 1; epoch <= 2; epoch++) {
        cluster_elect(0, epoch, "1");
        site_append(sites[SOURCE], 0, 2);
    }
    site_copy(sites[2], 0, REPL__ROLE_MIRROR, SOURCE, 2);
    mirror_from(2, 1);
    ck_assert_int_eq(end_of(MIRROR, 0), 2);
    mirror_from(2, 2);
    expect_same_log(sites[SOURCE], sites[MIRROR], 0);
    cluster_stop();
}
