/* Progress, canceling, and what recovery does with torn tails and damage. */
#include <errno.h>
#include <stdlib.h>

#include "fixture.h"

#define MIB ((uint64_t)1 << 20)

typedef struct watch {
    repl_progress last;
    uint64_t reports, most_busy_workers;
    uint64_t cancel_at_bytes; /* 0 for never. */
    repl_engine *engine;
} watch;

static void check_workers(watch *seen, const repl_store *store, const repl_progress *now)
{
    repl_recovery_worker worker = {.size = sizeof worker};
    uint64_t busy = 0;
    uint64_t segments = 0;
    size_t count = 0;
    for (; repl_store_worker_at(store, count, &worker, NULL) == 0; count++) {
        busy += worker.bytes_remaining > 0;
        segments += worker.segments_remaining;
        ck_assert((worker.partition < 0) == (worker.topic[0] == '\0'));
    }
    ck_assert_uint_eq(count, now->worker_count);
    ck_assert_uint_le(segments, now->segments_remaining);
    seen->most_busy_workers = busy > seen->most_busy_workers ? busy : seen->most_busy_workers;
}

static int check_progress(void *user, const repl_store *store, const repl_progress *now)
{
    watch *seen = user;
    const repl_progress *last = &seen->last;
    ck_assert_uint_ge(now->phase, last->phase);
    ck_assert_uint_ge(now->bytes_done, last->bytes_done);
    ck_assert_uint_le(now->bytes_done - last->bytes_done, 16 * MIB);
    ck_assert_uint_le(now->bytes_done, now->bytes_total);
    if (last->phase)
        ck_assert_uint_le(now->logs_remaining, last->logs_remaining);
    if (last->phase >= REPL_PHASE_SCANNING) {
        ck_assert_uint_eq(now->bytes_total, last->bytes_total);
        ck_assert_uint_le(now->segments_remaining, last->segments_remaining);
    } else {
        ck_assert_uint_eq(now->bytes_done, 0);
    }
    if (now->bytes_done)
        ck_assert_int_ge(now->remaining_ms, 0);
    check_workers(seen, store, now);
    ck_assert_int_eq(repl_engine_tick(seen->engine, NULL), REPL_EMISUSE);
    seen->last = *now;
    seen->reports++;
    return seen->cancel_at_bytes && now->bytes_done >= seen->cancel_at_bytes;
}

static int open_watched(world *w, watch *seen, uint32_t flags, repl_store **store)
{
    const repl_store_options options = {
        .size = sizeof options, .flags = flags, .progress = check_progress, .user = seen};
    seen->engine = w->engine;
    int rc = repl_store_open(w->engine, DATA, &options, store, ERR);
    world_run_jobs(w);
    return rc ? rc : repl_store_status(*store, ERR);
}

/* Leaves one segment of unsynced data in each partition, as SIGKILL does. Returns their bytes. */
static uint64_t crash_with(world *w, const int *mebibytes, int partitions, uint32_t next_mode)
{
    const size_t value_bytes = MIB / 2;
    uint8_t *value = calloc(1, value_bytes);
    const repl_record record = {.size = sizeof record, .value = value, .value_length = value_bytes};
    repl_store *store = open_store(w, REPL_STORE_CREATE);
    uint64_t bytes = 0;
    for (int partition = 0; partition < partitions; partition++) {
        repl_log *log = add_log(w, store, "t", partition);
        for (int i = 0; i < 2 * mebibytes[partition]; i++)
            OK(repl_log_append_record(log, &record, NULL, ERR));
        bytes += describe(log).length_bytes;
    }
    free(value);
    world_kill(w, next_mode);
    return bytes;
}

TEST_LOOP(progress_only_rises_and_ends_at_the_total_known_before_the_scan, 2)
{
    world *w = world_new(1, 0);
    uint64_t bytes = crash_with(w, (int[]){1, 36, 0, 10}, 4, _i ? REPL_ENV_HOST_JOBS : 0);
    watch seen = {0};
    repl_store *store;
    OK(open_watched(w, &seen, 0, &store));
    ck_assert_uint_eq(seen.last.phase, REPL_PHASE_DONE);
    ck_assert_uint_eq(seen.last.bytes_total, bytes);
    ck_assert_uint_eq(seen.last.bytes_done, bytes);
    ck_assert_uint_eq(seen.last.logs_total, 4);
    ck_assert_uint_eq(seen.last.segments_total, 3);
    ck_assert_uint_eq(seen.last.logs_remaining + seen.last.segments_remaining, 0);
    ck_assert_uint_eq(seen.most_busy_workers, _i ? 2 : 1);
    close_store(w, store);
    world_free(w);
}

TEST_LOOP(a_canceled_recovery_loses_nothing_and_keeps_its_work, 2)
{
    world *w = world_new(1, 0);
    uint64_t bytes = crash_with(w, (int[]){20, 1}, 2, _i ? REPL_ENV_HOST_JOBS : 0);
    watch seen = {.cancel_at_bytes = 8 * MIB};
    repl_store *store;
    FAILS(open_watched(w, &seen, 0, &store), REPL_ECANCELED, "canceled");
    OK(repl_store_close(store, ERR));
    ck_assert(!memfs_exists(w->disk, MARKER));
    seen = (watch){0};
    OK(open_watched(w, &seen, 0, &store));
    ck_assert_uint_le(seen.last.bytes_total, bytes - 8 * MIB);
    ck_assert_int_eq(describe(add_log(w, store, "t", 0)).end_offset, 40);
    ck_assert_int_eq(describe(add_log(w, store, "t", 1)).end_offset, 2);
    close_store(w, store);
    world_free(w);
}

TEST(recovered_data_is_durable_and_is_not_read_again)
{
    world *w = world_new(1, 0);
    crash_with(w, (int[]){2}, 1, 0);
    open_store(w, 0);
    world_kill(w, 0);
    memfs_power_cut(w->disk, MEMFS_LOSE_ALL);
    watch seen = {0};
    repl_store *store;
    OK(open_watched(w, &seen, 0, &store));
    ck_assert_uint_eq(seen.last.bytes_total, 0);
    ck_assert_int_eq(describe(add_log(w, store, "t", 0)).end_offset, 4);
    close_store(w, store);
    world_free(w);
}

TEST(closing_at_any_job_of_a_recovery_leaves_no_marker_and_loses_nothing)
{
    for (int jobs = 0, opened = 0; !opened; jobs++) {
        world *w = world_new(1, 0);
        repl_store *store = open_store(w, REPL_STORE_CREATE);
        for (int partition = 0; partition < 3; partition++)
            append_records(w, add_log(w, store, "t", partition), 5);
        world_kill(w, REPL_ENV_HOST_JOBS);
        OK(repl_store_open(w->engine, DATA, NULL, &store, ERR));
        repl_job *job;
        for (int i = 0; i < jobs && (job = repl_engine_take_job(w->engine)); i++) {
            repl_job_run(job);
            OK(repl_engine_finish_job(w->engine, job, ERR));
        }
        opened = repl_store_status(store, NULL) == 0;
        OK(repl_store_close(store, ERR));
        world_run_jobs(w);
        ck_assert_int_eq(memfs_exists(w->disk, MARKER), opened);
        store = open_store(w, 0);
        for (int partition = 0; partition < 3; partition++)
            ck_assert_int_eq(count_records(w, add_log(w, store, "t", partition)), 5);
        close_store(w, store);
        world_free(w);
    }
}

TEST(a_torn_tail_is_cut_and_reported)
{
    world *w = world_new(1, 0);
    write_clean_log(w, 5);
    memfs_remove(w->disk, MARKER);
    append_bytes(w, FIRST_LOG, "half a batch", 12);
    repl_store *store = open_store(w, REPL_STORE_RECOVER_ONLY);
    repl_store_partition partition = {.size = sizeof partition};
    OK(repl_store_partition_at(store, 0, &partition, ERR));
    ck_assert_uint_eq(partition.cut_bytes, 12);
    close_store(w, store);
    ck_assert_uint_eq(length_of(w, FIRST_LOG), 5 * BATCH_BYTES);
    ck_assert_str_eq(text_of(w, MARKER), "");
    world_free(w);
}

TEST_LOOP(damage_or_an_io_error_takes_one_partition_offline_and_cuts_nothing, 2)
{
    world *w = world_new(1, 0);
    write_clean_log(w, 8);
    repl_store *store = open_store(w, 0);
    append_records(w, add_log(w, store, "u", 0), 3);
    world_kill(w, 0);
    remove_private_files(w, DATA "/t-0");
    size_t length;
    if (_i)
        memfs_fail_only(w->disk, "read_at", FIRST_LOG, 1, EIO, true);
    else
        memfs_bytes(w->disk, FIRST_LOG, &length)[3 * BATCH_BYTES + 80] ^= 1;
    watch seen = {0};
    OK(open_watched(w, &seen, 0, &store));
    ck_assert_uint_eq(seen.last.logs_offline, 1);
    ck_assert_uint_eq(seen.last.bytes_done, seen.last.bytes_total);
    FAILS(repl_log_status(add_log(w, store, "t", 0), ERR), _i ? REPL_EIO : REPL_ECORRUPT,
          FIRST_LOG);
    ck_assert_int_eq(count_records(w, add_log(w, store, "u", 0)), 3);
    FAILS(repl_store_close(store, ERR), _i ? REPL_EIO : REPL_ECORRUPT, FIRST_LOG);
    ck_assert_uint_eq(length_of(w, FIRST_LOG), 8 * BATCH_BYTES);
    ck_assert(!memfs_exists(w->disk, MARKER));
    ck_assert_str_eq(text_of(w, RECOVERY_POINTS), "0\n2\nt 0 8\nu 0 3\n");
    world_free(w);
}

TEST(recovering_only_leaves_a_clean_directory_untouched)
{
    world *w = world_new(1, 0);
    write_clean_log(w, 5);
    put_text(w, MARKER, "{\"version\":0,\"brokerEpoch\":9}");
    memfs_remove(w->disk, DATA "/.lock");
    uint64_t written = memfs_count(w->disk)->bytes_written;
    close_store(w, open_store(w, REPL_STORE_RECOVER_ONLY));
    ck_assert_uint_eq(memfs_count(w->disk)->bytes_written, written);
    ck_assert_ptr_nonnull(strstr(text_of(w, MARKER), ":9}"));
    ck_assert(!memfs_exists(w->disk, DATA "/.lock"));
    world_free(w);
}

TEST(recovering_only_keeps_start_offsets_and_expires_nothing)
{
    world *w = world_new(1, 0);
    write_clean_log(w, 25);
    memfs_remove(w->disk, MARKER);
    remove_private_files(w, DATA "/t-0");
    memfs_remove(w->disk, FIRST_LOG);
    put_text(w, START_OFFSETS, "0\n1\nt 0 2\n");
    OK(repl_engine_set(w->engine, "log.retention.ms", "1", ERR));
    repl_store *store = open_store(w, REPL_STORE_RECOVER_ONLY);
    world_advance(w, 3600000);
    repl_log *log;
    FAILS(repl_store_add(store, "new", 0, NULL, &log, ERR), REPL_EMISUSE, "only to recover");
    close_store(w, store);
    ck_assert(memfs_exists(w->disk, segment_file(10, ".log")));
    ck_assert_str_eq(text_of(w, START_OFFSETS), "0\n1\nt 0 2\n");
    world_free(w);
}

TEST(a_short_unsynced_tail_is_made_durable_without_a_new_record)
{
    world *w = world_new(1, 0);
    repl_log *log = add_log(w, open_store(w, REPL_STORE_CREATE), "t", 0);
    append_records(w, log, 2);
    OK(repl_log_sync(log, ERR));
    append_records(w, log, 3);
    world_kill(w, 0);
    memfs_fail_only(w->disk, NULL, "repl.resume.tmp", 1, EIO, true);
    log = add_log(w, open_store(w, 0), "t", 0);
    ck_assert_int_eq(describe(log).durable_offset, 5);
    world_kill(w, 0);
    memfs_power_cut(w->disk, MEMFS_LOSE_ALL);
    repl_store *store = open_store(w, 0);
    ck_assert_int_eq(count_records(w, add_log(w, store, "t", 0)), 5);
    close_store(w, store);
    world_free(w);
}
