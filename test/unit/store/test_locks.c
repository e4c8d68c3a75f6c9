/* Who may write to a directory, on the real file system and with a host's own hooks. */
#include <errno.h>
#include <fcntl.h>
#include <librepl/repl.h>
#include <stdio.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#include "support/test.h"
#include "support/world.h"

/* Hosts of release 1.0 know only an exclusive lock, taken in one of these two ways. */
static int lock_with_flock(void *user, int64_t file)
{
    (void)user;
    return flock((int)file, LOCK_EX | LOCK_NB) ? errno : 0;
}

static int lock_with_fcntl(void *user, int64_t file)
{
    (void)user;
    struct flock lock = {.l_type = F_WRLCK, .l_whence = SEEK_SET};
    return fcntl((int)file, F_OFD_SETLK, &lock) ? errno : 0;
}

#define LOCK_KINDS 3

static repl_engine *engine_with(int lock_kind)
{
    repl_fs fs = *repl_fs_posix();
    if (lock_kind)
        fs.lock_file = lock_kind == 1 ? lock_with_flock : lock_with_fcntl;
    const repl_env env = {.size = sizeof env, .fs = &fs};
    repl_engine *engine;
    OK(repl_engine_new(&env, &engine, ERR));
    return engine;
}

typedef struct pair {
    repl_engine *one, *other;
} pair;

/* Two engines, in a new working directory. */
static pair begin(int lock_kind)
{
    ck_assert_int_eq(chdir(test_temp_dir()), 0);
    return (pair){engine_with(lock_kind), engine_with(lock_kind)};
}

static void end(pair p)
{
    repl_engine_free(p.one);
    repl_engine_free(p.other);
}

static repl_log *lone_log(repl_engine *engine, const char *path)
{
    repl_log *log;
    OK(repl_log_open(engine, path, REPL_LOG_CREATE, &log, ERR));
    return log;
}

static void expect_refusal(repl_engine *engine, const char *path, int code, const char *text)
{
    repl_log *log;
    FAILS(repl_log_open(engine, path, REPL_LOG_CREATE, &log, ERR), code, text);
}

static int try_store(repl_engine *engine, const char *path, repl_store **store)
{
    const repl_store_options options = {.size = sizeof options, .flags = REPL_STORE_CREATE};
    return repl_store_open(engine, path, &options, store, ERR);
}

TEST_LOOP(a_lone_log_has_one_writer_and_does_not_hinder_its_neighbors, LOCK_KINDS)
{
    pair p = begin(_i);
    repl_store *store;
    OK(try_store(p.one, "data", &store));
    OK(repl_store_close(store, ERR));
    repl_log *log = lone_log(p.one, "data/t-0");
    ck_assert_int_eq(symlink("data/t-0", "alias"), 0);
    expect_refusal(p.one, "data/t-0", REPL_ELOCKED, "t-0 is locked");
    expect_refusal(p.other, "./data//t-0/", REPL_ELOCKED, "t-0 is locked");
    expect_refusal(p.other, "alias", REPL_ELOCKED, "alias is locked");
    OK(repl_log_close(lone_log(p.other, "data/t-1"), ERR));
    OK(repl_log_close(log, ERR));
    OK(repl_log_close(lone_log(p.other, "data/t-0"), ERR));
    end(p);
}

TEST_LOOP(a_store_keeps_lone_logs_out, LOCK_KINDS)
{
    pair p = begin(_i);
    repl_store *store;
    repl_log *log;
    OK(try_store(p.one, "data", &store));
    OK(repl_store_add(store, "t", 0, NULL, &log, ERR));
    ck_assert_int_eq(symlink("data/t-0", "alias"), 0);
    expect_refusal(p.one, "data/t-0", REPL_ELOCKED, "data is locked");
    expect_refusal(p.other, "data/t-0", REPL_ELOCKED, "data is locked");
    expect_refusal(p.other, "alias", REPL_ELOCKED, "is locked");
    expect_refusal(p.other, "data/new-0", REPL_ELOCKED, "data is locked");
    expect_refusal(p.other, "data/__cluster_metadata-0", REPL_ELOCKED, "data is locked");
    ck_assert_int_eq(access("data/new-0", F_OK), -1);
    ck_assert_int_eq(access("data/t-0/repl.lock", F_OK), -1);
    /* A store does not hold the metadata log, so its own host may. */
    OK(repl_log_close(lone_log(p.one, "data/__cluster_metadata-0"), ERR));
    OK(repl_log_open_read_only(p.other, "data/t-0", &log, ERR));
    OK(repl_log_close(log, ERR));
    OK(repl_store_close(store, ERR));
    end(p);
}

TEST_LOOP(a_lone_log_keeps_stores_and_repairs_out, LOCK_KINDS)
{
    pair p = begin(_i);
    const repl_verify_options apply = {.size = sizeof apply, .flags = REPL_REPAIR_APPLY};
    repl_store *store;
    repl_log *log = lone_log(p.one, "data/t-0");
    repl_log *unnamed = lone_log(p.one, "elsewhere/queue");
    FAILS(try_store(p.one, "data", &store), REPL_ELOCKED, "is locked");
    FAILS(try_store(p.other, "data", &store), REPL_ELOCKED, "is locked");
    FAILS(repl_repair(p.other, "data", &apply, NULL, ERR), REPL_ELOCKED, "is locked");
    FAILS(repl_repair(p.other, "data/t-0", &apply, NULL, ERR), REPL_ELOCKED, "is locked");
    FAILS(repl_repair(p.other, "elsewhere/queue", &apply, NULL, ERR), REPL_ELOCKED, "is locked");
    ck_assert_int_eq(access("elsewhere/.lock", F_OK), -1);
    OK(repl_log_close(log, ERR));
    OK(repl_log_close(unnamed, ERR));
    OK(try_store(p.other, "data", &store));
    OK(repl_store_close(store, ERR));
    end(p);
}

TEST(a_lone_writer_takes_the_clean_marker_away_and_a_reader_leaves_it)
{
    pair p = begin(0);
    repl_store *store;
    repl_log *log;
    OK(try_store(p.one, "data", &store));
    OK(repl_store_add(store, "t", 0, NULL, &log, ERR));
    OK(repl_store_close(store, ERR));
    OK(repl_log_open_read_only(p.one, "data/t-0", &log, ERR));
    OK(repl_log_close(log, ERR));
    ck_assert_int_eq(access("data/.kafka_cleanshutdown", F_OK), 0);
    log = lone_log(p.one, "data/t-0");
    ck_assert_int_eq(access("data/.kafka_cleanshutdown", F_OK), -1);
    OK(repl_log_close(log, ERR));
    end(p);
}

TEST(a_data_directory_is_no_log_and_a_log_no_data_directory)
{
    pair p = begin(0);
    repl_store *store;
    repl_log *log;
    OK(try_store(p.one, "data", &store));
    OK(repl_store_close(store, ERR));
    expect_refusal(p.one, "data", REPL_EINVAL, "data is a data directory");
    FAILS(repl_log_open_read_only(p.one, "data", &log, ERR), REPL_EINVAL, "is a data");
    ck_assert_int_eq(access("data/repl.lock", F_OK), -1);
    OK(repl_log_close(lone_log(p.one, "t-0"), ERR));
    OK(repl_log_close(lone_log(p.one, "t-0/inner-0"), ERR));
    FAILS(try_store(p.one, "t-0", &store), REPL_EINVAL, "t-0 is one partition");
    end(p);
}

TEST(changing_the_working_directory_moves_no_log_store_or_tier)
{
    pair p = begin(0);
    const repl_tier_options options = {
        .size = sizeof options, .flags = REPL_TIER_CREATE, .directory = "tier", .owner = "me"};
    const repl_record record = {.size = sizeof record};
    repl_store *store;
    repl_log *logs[2] = {lone_log(p.one, "t-0")};
    repl_tier *tier;
    repl_tier_log *remote;
    OK(repl_engine_set(p.one, "segment.bytes", "128", ERR));
    OK(try_store(p.one, "./data", &store));
    OK(repl_tier_open(p.one, &options, &tier, ERR));
    ck_assert(mkdir("away", 0777) == 0 && chdir("away") == 0);
    OK(repl_store_add(store, "t", 0, NULL, &logs[1], ERR));
    OK(repl_tier_log_attach(tier, logs[1], &remote, ERR));
    for (int i = 0; i < 6; i++)
        OK(repl_log_append_record(logs[i % 2], &record, NULL, ERR));
    OK(repl_tier_log_maintain(remote, ERR));
    repl_tier_log_info info = {.size = sizeof info};
    OK(repl_tier_log_describe(remote, &info, ERR));
    ck_assert_int_eq(info.end_offset, 2);
    repl_tier_log_close(remote);
    repl_tier_close(tier);
    OK(repl_log_close(logs[0], ERR));
    OK(repl_store_close(store, ERR));
    ck_assert_msg(chdir("..") == 0 && rmdir("away") == 0, "something was written there");
    end(p);
}

TEST(snapshots_are_written_only_by_whoever_holds_the_metadata_log)
{
    static const char dir[] = "data/__cluster_metadata-0";
    pair p = begin(0);
    repl_meta_loader *loader;
    repl_meta_generator *generator;
    repl_log *log = lone_log(p.one, dir);
    repl_log *seen;
    OK(repl_meta_loader_new(p.other, NULL, &loader, ERR));
    FAILS(repl_meta_generator_open(loader, dir, NULL, &generator, ERR), REPL_ELOCKED, "is locked");
    OK(repl_log_open_read_only(p.other, dir, &seen, ERR));
    FAILS(repl_meta_generator_open(loader, dir, seen, &generator, ERR), REPL_EMISUSE, "reading");
    OK(repl_log_close(seen, ERR));

    const repl_meta_writer_options options = {.size = sizeof options,
                                              .metadata_version = REPL_META_VERSION_HIGHEST};
    const repl_meta_image *image = repl_meta_loader_image(loader);
    repl_meta_writer *writer;
    OK(repl_meta_writer_new(p.other, image, &options, &writer, ERR));
    FAILS(repl_meta_writer_save(writer, dir, ERR), REPL_ELOCKED, "is locked");
    repl_meta_writer_free(writer);
    OK(repl_meta_writer_new(p.one, image, &options, &writer, ERR));
    OK(repl_meta_writer_save(writer, dir, ERR));
    repl_meta_writer_free(writer);

    OK(repl_log_close(log, ERR));
    OK(repl_meta_generator_open(loader, dir, NULL, &generator, ERR));
    expect_refusal(p.one, dir, REPL_ELOCKED, "is locked");
    repl_meta_generator_close(generator);
    repl_meta_loader_free(loader);
    end(p);
}

TEST(with_host_jobs_a_log_can_be_opened_again_at_once)
{
    world *w = world_new(1, REPL_ENV_HOST_JOBS);
    const repl_record record = {.size = sizeof record};
    repl_log *log = NULL;
    for (int64_t round = 0; round < 20; round++) {
        OK(repl_log_close(log, ERR));
        log = lone_log(w->engine, "/t-0");
        world_run_jobs(w);
        int64_t offset;
        OK(repl_log_append_record(log, &record, &offset, ERR));
        ck_assert_int_eq(offset, round);
    }
    OK(repl_log_close(log, ERR));
    world_free(w);
}

TEST_LOOP(a_store_keeps_lone_logs_out_of_a_partition_that_is_a_link, LOCK_KINDS)
{
    pair p = begin(_i);
    repl_store *store;
    OK(try_store(p.one, "data", &store));
    OK(repl_store_close(store, ERR));
    OK(repl_log_close(lone_log(p.other, "elsewhere/t-0"), ERR));
    ck_assert_int_eq(unlink("elsewhere/t-0/repl.lock"), 0);
    ck_assert_int_eq(symlink("../elsewhere/t-0", "data/t-0"), 0);
    OK(try_store(p.one, "data", &store));
    expect_refusal(p.other, "elsewhere/t-0", REPL_ELOCKED, "t-0 is locked");
    OK(repl_store_close(store, ERR));
    repl_log *log = lone_log(p.other, "elsewhere/t-0");
    FAILS(try_store(p.one, "data", &store), REPL_ELOCKED, "t-0 is locked");
    OK(repl_log_close(log, ERR));
    end(p);
}

static void write_text(const char *path, const char *text)
{
    FILE *file = fopen(path, "w");
    ck_assert_ptr_nonnull(file);
    ck_assert_int_ge(fputs(text, file), 0);
    ck_assert_int_eq(fclose(file), 0);
}

TEST(a_lone_writer_obeys_the_checkpoints_of_its_data_directory)
{
    pair p = begin(0);
    const repl_record record = {.size = sizeof record};
    repl_log_info info = {.size = sizeof info};
    repl_log *log = lone_log(p.one, "data/t-0");
    for (int i = 0; i < 5; i++)
        OK(repl_log_append_record(log, &record, NULL, ERR));
    OK(repl_log_close(log, ERR));

    /* Kafka has deleted three records. */
    write_text("data/log-start-offset-checkpoint", "0\n1\nt 0 3\n");
    write_text("data/recovery-point-offset-checkpoint", "0\n1\nt 0 5\n");
    log = lone_log(p.one, "data/t-0");
    OK(repl_log_describe(log, &info, ERR));
    ck_assert_int_eq(info.start_offset, 3);
    /* Its own cut leaves the checkpoint behind, which is no loss. */
    OK(repl_log_truncate(log, 4, ERR));
    OK(repl_log_close(log, ERR));
    OK(repl_log_close(lone_log(p.one, "data/t-0"), ERR));

    /* Kafka has synced more, in a segment that is gone. */
    write_text("data/recovery-point-offset-checkpoint", "0\n1\nt 0 9\n");
    expect_refusal(p.one, "data/t-0", REPL_ECORRUPT, "offsets 4 to 8 are missing");
    end(p);
}
