/* The lock, the clean marker, checkpoints, identity, and adding and removing partitions. */
#include <errno.h>
#include <stdio.h>

#include "base/engine.h"
#include "fixture.h"
#include "log/log.h"
#include "store/store.h"

#define UNIQUE ".0123456789abcdef0123456789abcdef"

static uint32_t mode(int repeat)
{
    return repeat ? REPL_ENV_HOST_JOBS : 0;
}

static repl_store_partition partition_at(const repl_store *store, size_t index)
{
    repl_store_partition partition = {.size = sizeof partition};
    OK(repl_store_partition_at(store, index, &partition, ERR));
    return partition;
}

static size_t count_names(world *w, const char *ending)
{
    repl__listing listing;
    OK(repl__fs_list(&w->engine->env, DATA, &listing, ERR));
    size_t count = 0;
    for (size_t i = 0; i < listing.count; i++)
        count += strstr(listing.entries[i].name, ending) != NULL;
    repl__listing_release(&w->engine->env, &listing);
    return count;
}

TEST_LOOP(partitions_come_back_in_order_with_their_ids, 2)
{
    world *w = world_new(1, mode(_i));
    repl_store *store = open_store(w, REPL_STORE_CREATE);
    append_records(w, add_log(w, store, "b", 10), 3);
    append_records(w, add_log(w, store, "b", 2), 2);
    append_records(w, add_log(w, store, "a", 0), 1);
    close_store(w, store);
    ck_assert_str_eq(text_of(w, RECOVERY_POINTS), "0\n3\na 0 1\nb 2 2\nb 10 3\n");
    ck_assert_str_eq(text_of(w, MARKER), "");

    store = open_store(w, 0);
    ck_assert(!memfs_exists(w->disk, MARKER));
    repl_store_partition found[3];
    for (size_t i = 0; i < 3; i++) {
        found[i] = partition_at(store, i);
        ck_assert_int_eq(count_records(w, found[i].log), (int64_t)i + 1);
    }
    FAILS(repl_store_partition_at(store, 3, &found[0], NULL), REPL_EEND, "");
    ck_assert_mem_eq(&found[1].topic_id, &found[2].topic_id, sizeof(repl_uuid));
    ck_assert_mem_ne(&found[0].topic_id, &found[1].topic_id, sizeof(repl_uuid));
    repl_log *log;
    FAILS(repl_store_add(store, "a", 0, &found[1].topic_id, &log, ERR), REPL_EEXIST, "topic id");
    FAILS(repl_store_get(store, "a", 1, &log, ERR), REPL_ENOTFOUND, "no partition a-1");
    close_store(w, store);
    world_free(w);
}

TEST(a_wrong_path_or_name_is_refused_with_its_cause)
{
    world *w = world_new(1, 0);
    repl_store *other;
    FAILS(repl_store_open(w->engine, DATA, NULL, &other, ERR), REPL_ENOTFOUND, DATA);
    write_clean_log(w, 1);
    FAILS(repl_store_open(w->engine, DATA "/t-0", NULL, &other, ERR), REPL_EINVAL, "one partition");
    ck_assert(!memfs_exists(w->disk, DATA "/t-0/.lock"));
    repl_store *store = open_store(w, 0);
    FAILS(repl_store_open(w->engine, DATA "/", NULL, &other, ERR), REPL_ELOCKED, "locked");
    ck_assert_ptr_null(other);
    ck_assert(!memfs_exists(w->disk, MARKER));
    repl_log *log;
    FAILS(repl_store_add(store, "../x", 0, NULL, &log, ERR), REPL_EINVAL, "topic's name");
    FAILS(repl_store_add(store, "t", -1, NULL, &log, ERR), REPL_EINVAL, "partition -1");
    FAILS(repl_store_add(store, "__cluster_metadata", 0, NULL, &log, ERR), REPL_EINVAL, "cannot");
    OK(repl_store_stop(store, ERR));
    FAILS(repl_store_get(store, "t", 0, &log, ERR), REPL_EMISUSE, "stopped");
    close_store(w, open_store(w, 0));
    OK(repl_store_close(store, ERR));
    world_free(w);
}

TEST(the_marker_carries_a_broker_epoch_only_when_one_is_set)
{
    world *w = world_new(1, 0);
    repl_store *store = open_store(w, REPL_STORE_CREATE);
    repl__store_set_broker_epoch(store, 274);
    close_store(w, store);
    ck_assert_str_eq(text_of(w, MARKER), "{\"version\":0,\"brokerEpoch\":274}");
    store = open_store(w, 0);
    ck_assert_int_eq(repl__store_previous_broker_epoch(store), 274);
    close_store(w, store);
    store = open_store(w, 0);
    ck_assert_int_eq(repl__store_previous_broker_epoch(store), -1);
    close_store(w, store);
    world_free(w);
}

TEST(a_power_cut_after_opening_does_not_bring_the_marker_back)
{
    world *w = world_new(1, 0);
    write_clean_log(w, 5);
    open_store(w, 0);
    world_kill(w, 0);
    memfs_power_cut(w->disk, MEMFS_LOSE_ALL);
    ck_assert(!memfs_exists(w->disk, MARKER));
    world_free(w);
}

TEST(a_log_that_fails_to_close_leaves_no_marker)
{
    world *w = world_new(1, 0);
    repl_store *store = open_store(w, REPL_STORE_CREATE);
    append_records(w, add_log(w, store, "t", 0), 5);
    memfs_fail_only(w->disk, NULL, ".timeindex", 1, EIO, true);
    FAILS(repl_store_close(store, ERR), REPL_EIO, ".timeindex");
    ck_assert(!memfs_exists(w->disk, MARKER));
    world_free(w);
}

TEST(checkpoints_follow_changes_and_an_idle_store_writes_nothing)
{
    world *w = world_new(1, 0);
    repl_store *store = open_store(w, REPL_STORE_CREATE);
    repl_log *log = add_log(w, store, "t", 0);
    append_records(w, log, 9);
    OK(repl_log_set_watermark(log, 7, ERR));
    world_advance(w, 5000);
    ck_assert_str_eq(text_of(w, WATERMARKS), "0\n1\nt 0 7\n");
    OK(repl_log_delete_before(log, 4, ERR));
    world_advance(w, 120000);
    ck_assert_str_eq(text_of(w, RECOVERY_POINTS), "0\n1\nt 0 9\n");
    ck_assert_str_eq(text_of(w, START_OFFSETS), "0\n1\nt 0 4\n");
    uint64_t written = memfs_count(w->disk)->bytes_written;
    world_advance(w, 3600000);
    ck_assert_uint_eq(memfs_count(w->disk)->bytes_written, written);
    OK(repl_log_truncate(log, 6, ERR));
    ck_assert_str_eq(text_of(w, RECOVERY_POINTS), "0\n1\nt 0 6\n");
    close_store(w, store);
    world_free(w);
}

TEST(a_replicas_logs_load_at_their_checkpointed_watermarks)
{
    world *w = world_new(1, 0);
    write_clean_log(w, 9);
    put_text(w, WATERMARKS, "0\n1\nt 0 4\n");
    repl_store *store;
    OK(repl__enter(w->engine, ERR));
    OK(repl_store_open(w->engine, DATA, NULL, &store, ERR));
    repl__store_control_watermarks(store);
    OK(repl__leave(w->engine, 0));
    ck_assert_int_eq(describe(add_log(w, store, "t", 0)).high_watermark, 4);
    repl_log *fresh = add_log(w, store, "t", 1);
    append_records(w, fresh, 1);
    ck_assert_int_eq(describe(fresh).high_watermark, 0);
    close_store(w, store);
    world_free(w);
}

TEST(checkpoints_do_not_run_ahead_of_a_reset)
{
    for (int jobs = 0, done = 0; !done; jobs++) {
        world *w = world_new(1, REPL_ENV_HOST_JOBS);
        write_clean_log(w, 9);
        put_text(w, WATERMARKS, "0\n1\nt 0 4\n");
        repl_store *store = open_store(w, 0);
        repl_log *log = add_log(w, store, "t", 0);
        OK(repl_log_reset(log, 100, ERR));
        repl_job *job;
        for (int i = 0; i < jobs && (job = repl_engine_take_job(w->engine)); i++) {
            repl_job_run(job);
            OK(repl_engine_finish_job(w->engine, job, ERR));
        }
        done = repl_log_status(log, NULL) == 0;
        if (done)
            world_advance(w, 5000);
        ck_assert_str_eq(text_of(w, WATERMARKS), done ? "0\n1\nt 0 100\n" : "0\n1\nt 0 4\n");
        world_run_jobs(w);
        close_store(w, store);
        world_free(w);
    }
}

TEST(opening_a_replicas_directory_commits_nothing)
{
    world *w = world_new(1, 0);
    write_clean_log(w, 9);
    put_text(w, WATERMARKS, "0\n1\nt 0 4\n");
    close_store(w, open_store(w, 0));
    ck_assert_str_eq(text_of(w, WATERMARKS), "0\n1\nt 0 4\n");
    world_free(w);
}

TEST(the_kept_files_of_a_removed_partition_move_to_the_data_directory)
{
    world *w = world_new(1, 0);
    write_clean_log(w, 9);
    put_text(w, DATA "/t-0/repl.removed.cut.00000000000000000009.1", "records");
    put_text(w, DATA "/t-0/repl.removed.20-29.1", "");
    repl_store *store = open_store(w, 0);
    OK(repl_store_remove(store, "t", 0, 0, ERR));
    close_store(w, store);
    ck_assert_uint_eq(count_names(w, "t-0"), 1);
    ck_assert_uint_eq(count_names(w, "-delete.cut.00000000000000000009.1"), 1);
    ck_assert_ptr_nonnull(strstr(w->messages, "the kept files of t-0."));
    world_free(w);
}

TEST_LOOP(a_new_partition_inherits_nothing_from_a_removed_one, 2)
{
    world *w = world_new(1, mode(_i));
    write_clean_log(w, 9);
    put_text(w, START_OFFSETS, "0\n2\nt 0 4\ngone 0 3\n");
    repl_store *store = open_store(w, 0);
    ck_assert_str_eq(text_of(w, START_OFFSETS), "0\n1\nt 0 4\n");
    OK(repl_store_remove(store, "t", 0, 0, ERR));
    repl_log *log;
    if (_i)
        FAILS(repl_store_add(store, "t", 0, NULL, &log, ERR), REPL_EAGAIN, "removing");
    log = add_log(w, store, "t", 0);
    ck_assert_uint_eq(count_names(w, "-delete"), 0);
    append_records(w, log, 6);
    OK(repl_log_sync(log, ERR));
    world_run_jobs(w);
    world_kill(w, 0);
    memfs_power_cut(w->disk, MEMFS_LOSE_ALL);
    store = open_store(w, 0);
    ck_assert_int_eq(count_records(w, add_log(w, store, "t", 0)), 6);
    close_store(w, store);
    world_free(w);
}

TEST(a_failed_removal_is_reported_and_tried_again)
{
    world *w = world_new(1, 0);
    write_clean_log(w, 9);
    repl_store *store = open_store(w, 0);
    memfs_fail_only(w->disk, "rename_path", "t-0", 1, EIO, false);
    FAILS(repl_store_remove(store, "t", 0, 0, ERR), REPL_EIO, "t-0");
    repl_log *log;
    FAILS(repl_store_add(store, "t", 0, NULL, &log, ERR), REPL_EIO, "t-0");
    ck_assert_int_eq(count_records(w, add_log(w, store, "t", 0)), 0);
    close_store(w, store);
    world_free(w);
}

TEST(a_partition_set_aside_keeps_its_files_and_is_not_served)
{
    world *w = world_new(1, 0);
    write_clean_log(w, 9);
    uint64_t bytes = length_of(w, FIRST_LOG);
    repl_store *store = open_store(w, 0);
    OK(repl_store_remove(store, "t", 0, REPL_REMOVE_KEEP_FILES, ERR));
    close_store(w, store);
    store = open_store(w, 0);
    repl_log *log;
    FAILS(repl_store_get(store, "t", 0, &log, ERR), REPL_ENOTFOUND, "t-0");
    ck_assert_uint_eq(count_names(w, "-stray"), 1);
    ck_assert_uint_gt(memfs_total_bytes(w->disk), bytes);
    close_store(w, store);
    world_free(w);
}

TEST(a_directory_as_people_have_it_opens_like_a_tidy_one)
{
    world *w = world_new(1, 0);
    write_clean_log(w, 25);
    memfs_remove(w->disk, MARKER);
    put_text(w, START_OFFSETS,
             "\xef\xbb\xbf"
             "0\r\n1\r\nt 0 3\r\n\r\n");
    put_text(w, WATERMARKS, "");
    put_text(w, DATA "/cleaner-offset-checkpoint", "nonsense");
    put_text(w, DATA "/lost+found/1234", "x");
    put_text(w, DATA "/remote-log-index-cache/x.index", "x");
    put_text(w, DATA "/__cluster_metadata-0/00000000000000000000.log", "not read");
    put_text(w, DATA "/old-0" UNIQUE "-delete/00000000000000000000.log", "junk");
    put_text(w, DATA "/t-0" UNIQUE "-stray/00000000000000000000.log", "junk");
    put_text(w, DATA "/moving-0" UNIQUE "-future/00000000000000000000.log", "torn");
    put_text(w, DATA "/bare-0/README", "no segment and no topic id");
    repl_store *store = open_store(w, 0);
    ck_assert_str_eq(partition_at(store, 0).topic, "bare");
    ck_assert_int_eq(count_records(w, partition_at(store, 1).log), 22);
    repl_store_partition none = {.size = sizeof none};
    FAILS(repl_store_partition_at(store, 2, &none, NULL), REPL_EEND, "");
    close_store(w, store);
    ck_assert_ptr_nonnull(strstr(w->messages, "lost+found is not a partition"));
    ck_assert_ptr_nonnull(strstr(w->messages, "cleaner-offset-checkpoint: line 1"));
    ck_assert_str_eq(text_of(w, DATA "/cleaner-offset-checkpoint"), "0\n0\n");
    ck_assert_uint_eq(count_names(w, "-delete"), 0);
    ck_assert_str_eq(text_of(w, DATA "/t-0" UNIQUE "-stray/00000000000000000000.log"), "junk");
    ck_assert_str_eq(text_of(w, DATA "/moving-0" UNIQUE "-future/00000000000000000000.log"), "");
    ck_assert_str_eq(text_of(w, DATA "/__cluster_metadata-0/00000000000000000000.log"), "not read");
    world_free(w);
}

TEST(a_directory_belongs_to_one_cluster)
{
    world *w = world_new(1, 0);
    OK(repl_engine_set(w->engine, "node.id", "7", ERR));
    repl_store *store = open_store(w, REPL_STORE_CREATE);
    FAILS(repl_store_format(store, "a\nnode.id=1", ERR), REPL_EINVAL, "cluster id");
    OK(repl_store_format(store, "my\\cluster", ERR));
    OK(repl_store_format(store, NULL, ERR));
    FAILS(repl_store_format(store, "other", ERR), REPL_EEXIST, "belongs to cluster my");
    close_store(w, store);
    repl_identity identity = {.size = sizeof identity};
    OK(repl_identity_read(w->engine, DATA, &identity, ERR));
    ck_assert_str_eq(identity.cluster_id, "my\\cluster");
    ck_assert_int_eq(identity.node_id, 7);
    ck_assert_uint_eq(identity.flags, REPL_IDENTITY_FORMATTED);

    put_text(w, DATA "/meta.properties", "#\r\nversion=0\r\nbroker.id=3 \r\n");
    OK(repl_identity_read(w->engine, DATA, &identity, ERR));
    ck_assert_int_eq(identity.node_id, 3);
    ck_assert_uint_eq(identity.flags, REPL_IDENTITY_FORMATTED | REPL_IDENTITY_KAFKA);
    put_text(w, DATA "/meta.properties", "version=1\nnode.id=one\n");
    FAILS(repl_identity_read(w->engine, DATA, &identity, ERR), REPL_ECORRUPT, "line 2: node.id");
    world_free(w);
}

static int64_t next_producer_id(world *w, repl_store *store, int64_t least)
{
    int64_t id = -1;
    OK(repl__enter(w->engine, ERR));
    int rc;
    while ((rc = repl__store_next_producer_id(store, least, &id, ERR)) == REPL_EAGAIN &&
           repl__settle(w->engine))
        continue;
    OK(repl__leave(w->engine, rc));
    return id;
}

TEST(producer_ids_lie_above_the_logs_and_survive_a_power_cut)
{
    world *w = world_new(1, 0);
    repl_store *store = open_store(w, REPL_STORE_CREATE);
    OK(repl_log_append_marker(add_log(w, store, "t", 0), 5000, 0, 0, 0, NULL, ERR));
    ck_assert_int_eq(next_producer_id(w, store, 0), 5001);
    ck_assert_int_eq(next_producer_id(w, store, 0), 5002);
    ck_assert_int_eq(next_producer_id(w, store, 9000), 9000);
    world_kill(w, 0);
    memfs_power_cut(w->disk, MEMFS_LOSE_ALL);
    store = open_store(w, 0);
    ck_assert_int_gt(next_producer_id(w, store, 0), 9000);
    close_store(w, store);
    world_free(w);
}

TEST(the_disk_cap_covers_all_partitions_together)
{
    world *w = world_new(1, 0);
    OK(repl_engine_set(w->engine, "repl.disk.max.bytes", "100000", ERR));
    repl_store *store = open_store(w, REPL_STORE_CREATE);
    append_records(w, add_log(w, store, "a", 0), 700);
    repl_log *second = add_log(w, store, "b", 0);
    int rc;
    while (!(rc = try_append(second, ERR)))
        ck_assert_int_le(describe(second).end_offset, 300);
    FAILS(rc, REPL_ENOSPC, "repl.disk.max.bytes");
    OK(repl_store_remove(store, "a", 0, 0, ERR));
    append_records(w, second, 500);
    close_store(w, store);
    world_free(w);
}
