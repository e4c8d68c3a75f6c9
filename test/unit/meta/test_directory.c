/* A metadata log directory: reading it, writing its snapshots, and cleaning it. */
#include <errno.h>
#include <stdio.h>

#include <librepl/log.h>

#include "fixture.h"
#include "meta/snapshot_files.h"
#include "support/sweep.h"

#define TOPIC_A "TOPIC name=a topic_id=#1"
#define PARTITION_A "PARTITION topic_id=#1 partition_id=0 partition_epoch=0"
#define CHANGE_A "PARTITION_CHANGE topic_id=#1 partition_id=0"
#define MINUTE_MS 60000

/* A rig whose batches also go to a real log, with a generator on both. */
typedef struct site {
    rig *r;
    repl_log *log;
    repl_meta_generator *generator;
} site;

static void set(const site *s, const char *name, const char *value)
{
    OK(repl_engine_set(s->r->w->engine, name, value, ERR));
}

static void open_log(site *s)
{
    OK(repl_log_open(s->r->w->engine, LOG_DIR, REPL_LOG_CREATE, &s->log, ERR));
    world_run_jobs(s->r->w);
}

static int open_generator(site *s)
{
    return repl_meta_generator_open(s->r->loader, LOG_DIR, s->log, &s->generator, ERR);
}

static void store(site *s, const char *script)
{
    rig_build(s->r, script);
    const repl__buffer *batches = &s->r->batches;
    int rc;
    while ((rc = repl_log_replicate(s->log, batches->data, batches->length, ERR)) == REPL_EAGAIN)
        ck_assert_msg(world_run_jobs(s->r->w), "no job will end the wait: %s", test_error.message);
    OK(rc);
}

static void commit(site *s, const char *script)
{
    store(s, script);
    OK(repl_meta_loader_feed(s->r->loader, s->r->batches.data, s->r->batches.length, ERR));
}

/* Its log holds the version, topic a and its partition, at offsets 0 to 2. */
static site site_new(uint32_t env_flags, uint32_t loader_flags)
{
    repl_meta_loader_options options = {.size = sizeof options, .flags = loader_flags};
    site s = {.r = rig_new(env_flags, &options)};
    set(&s, "metadata.log.segment.bytes", "1024");
    open_log(&s);
    OK(open_generator(&s));
    OK(repl_meta_loader_set_watermark(s.r->loader, 0, ERR));
    commit(&s, VERSION_33 ";" TOPIC_A ";" PARTITION_A);
    return s;
}

static void close_both(site *s)
{
    repl_meta_generator_close(s->generator);
    OK(repl_log_close(s->log, ERR));
    world_run_jobs(s->r->w);
    *s = (site){.r = s->r};
}

static void site_free(site *s)
{
    close_both(s);
    rig_free(s->r);
}

static void snapshot_now(site *s)
{
    set(s, "metadata.log.max.record.bytes.between.snapshots", "1");
    commit(s, CHANGE_A);
    set(s, "metadata.log.max.record.bytes.between.snapshots", NULL);
    world_run_jobs(s->r->w);
}

static void commit_changes(site *s, int count)
{
    while (count--)
        commit(s, CHANGE_A);
}

/* The end offsets, and "part" for each unfinished one. */
static void expect_snapshots(const site *s, const char *expected)
{
    const repl__env *env = &s->r->w->engine->env;
    repl__listing listing = {0};
    trace found = {""};
    OK(repl__fs_list(env, LOG_DIR, &listing, ERR));
    for (size_t i = 0; i < listing.count; i++) {
        repl__snapshot_id id;
        if (repl__snapshot_name_parse(listing.entries[i].name, &id))
            trace_add(&found, "%lld", (long long)id.end_offset);
        else if (strstr(listing.entries[i].name, ".checkpoint."))
            trace_add(&found, "part");
    }
    repl__listing_release(env, &listing);
    EXPECT_TRACE(&found, expected);
}

static repl_log_info info_of(const site *s)
{
    repl_log_info info = {.size = sizeof info};
    OK(repl_log_describe(s->log, &info, ERR));
    return info;
}

/* Reads with a loader of its own. Every offset from 3 on is one change of the partition. */
static int read_up_to(const site *s, const char *path, int64_t last_offset, int64_t expected_offset)
{
    repl_meta_loader *loader;
    int rc = repl_meta_loader_new(s->r->w->engine, NULL, &loader, ERR);
    if (!rc)
        rc = repl_meta_loader_read(loader, path, last_offset, ERR);
    if (!rc && world_run_jobs(s->r->w))
        rc = repl_meta_loader_status(loader, NULL, ERR);
    if (!rc) {
        const repl_meta_image *image = repl_meta_loader_image(loader);
        ck_assert_int_eq(provenance_of(image).offset, expected_offset);
        ck_assert_int_eq(partition_of(image, 1, 0).partition_epoch, expected_offset - 2);
    }
    repl_meta_loader_free(loader);
    return rc;
}

#define SNAPSHOT_34 LOG_DIR "/00000000000000000034-0000000001.checkpoint"
#define FIRST_SEGMENT LOG_DIR "/00000000000000000000.log"

TEST_LOOP(a_directory_is_read_as_of_any_offset, 2)
{
    site s = site_new(_i ? REPL_ENV_HOST_JOBS : 0, 0);
    commit_changes(&s, 30);
    snapshot_now(&s);
    commit(&s, CHANGE_A ";" CHANGE_A ";" CHANGE_A);
    commit_changes(&s, 20);
    expect_snapshots(&s, "34 ");
    ck_assert_uint_gt(info_of(&s).segment_count, 3);
    close_both(&s);
    uint64_t written = memfs_count(s.r->w->disk)->bytes_written;
    for (int64_t offset = 2; offset <= 56; offset++)
        OK(read_up_to(&s, LOG_DIR, offset, offset));
    OK(read_up_to(&s, "/data", -1, 56));
    OK(read_up_to(&s, SNAPSHOT_34, -1, 33));
    FAILS(read_up_to(&s, SNAPSHOT_34, 20, 0), REPL_ERANGE, "as of offset 33");
    FAILS(read_up_to(&s, LOG_DIR, 57, 0), REPL_ERANGE, "its last is 56");
    FAILS(read_up_to(&s, FIRST_SEGMENT, -1, 0), REPL_EINVAL, "not named as a snapshot");
    FAILS(read_up_to(&s, "/", -1, 0), REPL_ENOTFOUND, "holds no metadata log");
    memfs_remove(s.r->w->disk, FIRST_SEGMENT);
    OK(read_up_to(&s, LOG_DIR, -1, 56));
    FAILS(read_up_to(&s, LOG_DIR, 20, 0), REPL_ERANGE, "from offset 0 up to here is missing");
    ck_assert_uint_eq(memfs_count(s.r->w->disk)->bytes_written, written);
    site_free(&s);
}

TEST(a_torn_tail_ends_the_log_but_damage_is_an_error)
{
    site s = site_new(0, 0);
    commit_changes(&s, 2);
    close_both(&s);
    memfs *disk = s.r->w->disk;
    size_t length;
    uint8_t bytes[2048] = {0};
    const uint8_t *stored = memfs_bytes(disk, FIRST_SEGMENT, &length);
    memcpy(bytes, stored, length);
    memfs_put(disk, LOG_DIR "/00000000000000000000-0000000000.checkpoint", "never read", 10);
    memfs_put(disk, FIRST_SEGMENT, bytes, sizeof bytes);
    OK(read_up_to(&s, LOG_DIR, -1, 4));
    memfs_put(disk, FIRST_SEGMENT, bytes, length - 1);
    OK(read_up_to(&s, LOG_DIR, -1, 3));
    bytes[length - 2] ^= 1;
    memfs_put(disk, FIRST_SEGMENT, bytes, length);
    FAILS(read_up_to(&s, LOG_DIR, -1, 0), REPL_ECORRUPT, "offset 4: the batch's CRC");
    ck_assert_int_eq(test_error.position, length - s.r->batches.length);
    site_free(&s);
}

TEST_LOOP(reading_survives_each_failing_call, 2)
{
    site s = site_new(0, 0);
    snapshot_now(&s);
    commit_changes(&s, 15);
    close_both(&s);
    world *w = s.r->w;
    uint64_t nth = 0;
    int rc;
    do {
        if (_i)
            memfs_fail(w->disk, ++nth, EIO, false);
        else
            w->fail_allocation = w->allocations + ++nth;
        rc = read_up_to(&s, LOG_DIR, -1, 18);
        FAILS(rc, rc ? (_i ? REPL_EIO : REPL_ENOMEM) : 0, "");
    } while (rc);
    ck_assert_uint_gt(nth, 10);
    w->fail_allocation = 0;
    memfs_fail(w->disk, 0, 0, false);
    site_free(&s);
}

TEST(a_loader_may_be_closed_while_it_reads)
{
    site s = site_new(REPL_ENV_HOST_JOBS, 0);
    close_both(&s);
    repl_event event = {.size = sizeof event};
    OK(repl_meta_loader_read(s.r->loader, LOG_DIR, -1, ERR));
    FAILS(rig_feed(s.r, "NO_OP"), REPL_EAGAIN, "reading");
    world_run_jobs(s.r->w);
    OK(repl_engine_next_event(s.r->w->engine, &event));
    ck_assert(event.kind == REPL_EVENT_META_READ && event.subject == s.r->loader);
    OK(repl_meta_loader_read(s.r->loader, LOG_DIR, -1, ERR));
    site_free(&s);
}

TEST(a_snapshot_follows_enough_bytes_or_time_and_is_named_for_its_end)
{
    site s = site_new(0, 0);
    set(&s, "metadata.log.max.record.bytes.between.snapshots", "250");
    commit_changes(&s, 2);
    expect_snapshots(&s, "");
    commit_changes(&s, 3);
    expect_snapshots(&s, "6 ");
    set(&s, "metadata.log.max.record.bytes.between.snapshots", NULL);
    set(&s, "metadata.max.retention.ms", "-1");
    world_advance(s.r->w, 60 * MINUTE_MS);
    expect_snapshots(&s, "6 ");
    commit_changes(&s, 2);
    expect_snapshots(&s, "6 9 ");
    set(&s, "repl.metadata.snapshot.on.version.change", "true");
    commit(&s, "FEATURE_LEVEL name=metadata.version feature_level=32");
    int64_t end_offset;
    int32_t epoch;
    OK(repl_meta_generator_status(s.generator, &end_offset, &epoch, ERR));
    ck_assert(end_offset == 11 && epoch == 1);
    site_free(&s);
}

TEST(no_snapshot_is_cut_inside_a_batch)
{
    site s = site_new(0, 0);
    set(&s, "metadata.log.max.record.bytes.between.snapshots", "1");
    commit(&s, CHANGE_A "|" CHANGE_A ";BEGIN_TRANSACTION");
    expect_snapshots(&s, "");
    set(&s, "metadata.log.max.record.bytes.between.snapshots", "200");
    commit(&s, "END_TRANSACTION");
    expect_snapshots(&s, "7 ");
    site_free(&s);
}

TEST(no_snapshot_is_written_of_another_history_than_the_logs)
{
    site s = site_new(0, 0);
    script_log same_offset = s.r->log;
    store(&s, CHANGE_A);
    s.r->log = same_offset;
    s.r->log.epoch++;
    set(&s, "metadata.log.max.record.bytes.between.snapshots", "1");
    OK(rig_feed(s.r, CHANGE_A));
    expect_snapshots(&s, "");
    int64_t end_offset;
    int32_t epoch;
    FAILS(repl_meta_generator_status(s.generator, &end_offset, &epoch, ERR), REPL_EINVAL,
          "the image has epoch 2 there, and the log has epoch 1");
    site_free(&s);
}

TEST(no_snapshot_follows_a_fault)
{
    site s = site_new(0, REPL_META_LOADER_SKIP_FAULTS);
    commit(&s, "FENCE_BROKER id=9");
    snapshot_now(&s);
    expect_snapshots(&s, "");
    site_free(&s);
}

TEST(one_snapshot_is_written_at_a_time_and_closing_abandons_it)
{
    site s = site_new(REPL_ENV_HOST_JOBS, 0);
    world_run_jobs(s.r->w);
    set(&s, "metadata.log.max.record.bytes.between.snapshots", "1");
    commit_changes(&s, 3);
    world_run_jobs(s.r->w);
    expect_snapshots(&s, "4 ");
    commit_changes(&s, 1);
    repl_meta_generator_close(s.generator);
    s.generator = NULL;
    for (repl_job *job; (job = repl_engine_take_job(s.r->w->engine));)
        OK(repl_engine_finish_job(s.r->w->engine, job, ERR));
    expect_snapshots(&s, "4 ");
    site_free(&s);
}

TEST(a_failed_snapshot_is_reported_and_leaves_nothing)
{
    site s = site_new(0, 0);
    memfs_fail_only(s.r->w->disk, "write_at", ".part", 2, MEMFS_SHORT_WRITE, false);
    snapshot_now(&s);
    int64_t end_offset;
    int32_t epoch;
    FAILS(repl_meta_generator_status(s.generator, &end_offset, &epoch, ERR), REPL_ENOSPC, ".part");
    ck_assert_int_eq(end_offset, -1);
    expect_snapshots(&s, "");
    snapshot_now(&s);
    OK(repl_meta_generator_status(s.generator, &end_offset, &epoch, ERR));
    site_free(&s);
}

TEST_LOOP(the_generator_reports_any_failed_file_call_and_goes_on, 2 * SWEEP_FAILURES)
{
    for (sweep run = {.kind = _i / 2}; sweep_next(&run);) {
        site s = site_new(_i % 2 ? REPL_ENV_HOST_JOBS : 0, 0);
        set(&s, "metadata.log.max.record.bytes.between.snapshots", "1");
        store(&s, CHANGE_A);
        sweep_arm(&run, s.r->w);
        OK(repl_meta_loader_feed(s.r->loader, s.r->batches.data, s.r->batches.length, ERR));
        world_run_jobs(s.r->w);
        sweep_mend(&run);
        int64_t end_offset;
        int32_t epoch;
        int rc = repl_meta_generator_status(s.generator, &end_offset, &epoch, ERR);
        SWEEP_CHECK(&run, rc ? sweep_caused(&run, rc) : end_offset == 4);
        SWEEP_CHECK(&run, !run.fired || sweep_reported(&run));
        if (!repl_log_status(s.log, ERR)) {
            snapshot_now(&s);
            OK(repl_meta_generator_status(s.generator, &end_offset, &epoch, ERR));
            SWEEP_CHECK(&run, end_offset == 5);
        }
        repl_meta_generator_close(s.generator);
        (void)repl_log_close(s.log, NULL);
        world_run_jobs(s.r->w);
        memfs_power_cut(s.r->w->disk, sweep_loss(&run));
        if (end_offset > 0)
            OK(read_up_to(&s, LOG_DIR, -1, end_offset - 1));
        rig_free(s.r);
    }
}

TEST(only_what_a_snapshot_covers_is_ever_deleted)
{
    site s = {.r = rig_new(0, NULL)};
    set(&s, "log.retention.bytes", "1");
    set(&s, "metadata.max.retention.bytes", "1");
    set(&s, "metadata.log.segment.bytes", "1024");
    open_log(&s);
    OK(open_generator(&s));
    commit(&s, VERSION_33 ";" TOPIC_A ";" PARTITION_A);
    commit_changes(&s, 40);
    world_advance(s.r->w, 20 * MINUTE_MS);
    ck_assert_int_eq(info_of(&s).start_offset, 0);
    OK(read_up_to(&s, LOG_DIR, -1, 42));
    site_free(&s);
}

TEST_LOOP(cleaning_walks_from_the_oldest_snapshot_and_spares_the_newest, 2)
{
    site s = site_new(_i ? REPL_ENV_HOST_JOBS : 0, 0);
    for (int i = 0; i < 4; i++) {
        commit_changes(&s, 19);
        snapshot_now(&s);
    }
    set(&s, "metadata.max.retention.ms", "-1");
    world_advance(s.r->w, MINUTE_MS);
    expect_snapshots(&s, "23 43 63 83 ");

    /* The snapshots' last records bear the times 22, 42, 62 and 82 seconds. */
    char limit[24];
    snprintf(limit, sizeof limit, "%lld", (long long)s.r->w->wall_ms + MINUTE_MS - 30000);
    set(&s, "metadata.max.retention.ms", limit);
    world_advance(s.r->w, MINUTE_MS);
    expect_snapshots(&s, "43 63 83 ");
    ck_assert_int_eq(info_of(&s).start_offset, 43);

    set(&s, "metadata.max.retention.ms", "-1");
    set(&s, "metadata.max.retention.bytes", "4000");
    world_advance(s.r->w, MINUTE_MS);
    expect_snapshots(&s, "63 83 ");
    set(&s, "metadata.max.retention.bytes", "0");
    world_advance(s.r->w, MINUTE_MS);
    expect_snapshots(&s, "83 ");
    ck_assert_int_eq(info_of(&s).start_offset, 83);
    ck_assert(!memfs_exists(s.r->w->disk, FIRST_SEGMENT));
    commit_changes(&s, 1);
    OK(read_up_to(&s, LOG_DIR, -1, 83));
    site_free(&s);
}

TEST(a_log_whose_start_no_snapshot_reaches_is_refused_untouched)
{
    site s = site_new(0, 0);
    snapshot_now(&s);
    commit_changes(&s, 30);
    OK(repl_log_delete_before(s.log, 30, ERR));
    close_both(&s);
    memfs_put(s.r->w->disk, SNAPSHOT_34 ".part", "", 0);
    open_log(&s);
    FAILS(open_generator(&s), REPL_ECORRUPT, "starts at offset 30, and no snapshot");
    expect_snapshots(&s, "4 part ");
    site_free(&s);
}

TEST(a_log_behind_its_snapshot_restarts_there_and_leftovers_go)
{
    site s = site_new(0, 0);
    snapshot_now(&s);
    commit_changes(&s, 29);
    snapshot_now(&s);
    OK(repl_log_truncate(s.log, 10, ERR));
    close_both(&s);
    memfs_put(s.r->w->disk, SNAPSHOT_34 ".part", "", 0);
    memfs_put(s.r->w->disk, SNAPSHOT_34 ".deleted", "", 0);
    open_log(&s);
    OK(open_generator(&s));
    ck_assert(info_of(&s).start_offset == 34 && info_of(&s).end_offset == 34);
    expect_snapshots(&s, "34 ");
    site_free(&s);
}
