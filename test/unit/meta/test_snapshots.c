/* The writer and the reader. */
#include "fixture.h"
#include "record/batch.h"
#include "support/sweep.h"

static int note_loss(void *user, int32_t metadata_version, const char *what)
{
    (void)metadata_version;
    trace_add(user, "%s;", what);
    return 0;
}

TEST_LOOP(everything_survives_a_round_trip_cut_anywhere, 3)
{
    world *w = world_new((uint64_t)_i, 0);
    repl_meta_image *image = script_image(w->engine, NULL, script_everything);
    repl__buffer snapshot = snapshot_of(w->engine, image, NULL);
    repl_meta_reader *reader;
    OK(repl_meta_reader_new(w->engine, 100, 4, &reader, ERR));
    for (size_t at = 0, length; at < snapshot.length; at += length) {
        length = 1 + world_random(w, (uint64_t)_i * 300 + 1);
        length = REPL__MIN(length, snapshot.length - at);
        OK(repl_meta_reader_feed(reader, snapshot.data + at, length, ERR));
    }
    repl_meta_image *loaded;
    OK(repl_meta_reader_finish(reader, &loaded, ERR));
    FAILS(repl_meta_reader_feed(reader, "", 1, ERR), REPL_EMISUSE, "finished");
    repl_meta_reader_free(reader);
    expect_same_content(w->engine, image, loaded);
    ck_assert(provenance_of(loaded).offset == 99 && provenance_of(loaded).epoch == 4);
    ck_assert_uint_eq(repl_meta_image_count(loaded, REPL_META_REGISTER_CONTROLLER), 1);
    ck_assert_int_eq(repl_meta_image_next_producer_id(loaded), 2000);
    repl_meta_image_release(loaded);
    repl_meta_image_release(image);
    repl__buffer_release(&snapshot);
    world_free(w);
}

TEST(each_level_reports_exactly_what_it_loses)
{
    static const struct {
        int32_t below;
        const char *what;
    } losses[] = {{8, "the ZooKeeper migration state of broker 1"},
                  {17, "the log directories of broker 1"},
                  {30, "the cordoned directories of broker 1"},
                  {15, "the registration of controller 9"},
                  {17, "the directory assignment of partition orders-0"},
                  {23, "the eligible leader replicas of partition orders-0"},
                  {11, "the SCRAM credential of user ann"},
                  {14, "the delegation token t1"}};
    world *w = world_new(1, 0);
    repl_meta_image *image = script_image(w->engine, NULL, script_everything);
    for (int32_t level = 7; level <= 33; level++) {
        trace expected = {""};
        trace reported = {""};
        for (size_t i = 0; i < REPL__COUNT(losses); i++)
            if (level < losses[i].below)
                trace_add(&expected, "%s;", losses[i].what);
        repl_meta_writer_options options = {sizeof options, level, &reported, note_loss};
        repl__buffer snapshot = snapshot_of(w->engine, image, &options);
        EXPECT_TRACE(&reported, expected.text);
        repl_meta_image *loaded;
        OK(image_of(w->engine, &snapshot, 1, &loaded));
        ck_assert_int_eq(repl_meta_image_feature(loaded, "metadata.version"), level);
        ck_assert_uint_eq(partition_of(loaded, 1, 0).elr_count, level >= 23);
        /* What is left fits the level, so the default callback lets it pass. */
        expect_same_content(w->engine, loaded, loaded);
        repl_meta_image_release(loaded);
        repl__buffer_release(&snapshot);
    }
    repl_meta_image_release(image);
    world_free(w);
}

static int save(world *w, const repl_meta_image *image, int32_t level, const char *path)
{
    repl_meta_writer_options options = {.size = sizeof options, .metadata_version = level};
    repl_meta_writer *writer;
    int rc = repl_meta_writer_new(w->engine, image, &options, &writer, ERR);
    if (!rc)
        rc = repl_meta_writer_save(writer, path, ERR);
    repl_meta_writer_free(writer);
    return rc;
}

#define FIRST_SNAPSHOT "/d/00000000000000000001-0000000001.checkpoint"

TEST(saving_refuses_a_loss_an_existing_file_and_a_misleading_name)
{
    world *w = world_new(1, 0);
    memfs_put(w->disk, "/d/taken", "x", 1);
    repl_meta_image *image = script_image(w->engine, NULL, script_everything);
    FAILS(save(w, image, 29, "/d"), REPL_EUNSUPPORTED, "29 cannot hold the cordoned");
    FAILS(save(w, image, 6, "/d"), REPL_EINVAL, "outside 7 to 33");
    FAILS(save(w, image, 0, "/d/taken"), REPL_EEXIST, "/d/taken");
    FAILS(save(w, image, 0, "/d/00000000000000000000-0000000001.checkpoint"), REPL_EINVAL,
          "ends at 1 in epoch 1");
    ck_assert_uint_eq(memfs_total_bytes(w->disk), 1);
    OK(save(w, image, 0, "/d"));
    ck_assert(memfs_exists(w->disk, FIRST_SNAPSHOT));
    repl_meta_image_release(image);
    world_free(w);
}

TEST_LOOP(a_saved_snapshot_is_whole_or_absent_whenever_the_power_goes, 6)
{
    int rc = REPL_EIO;
    for (uint64_t nth = 1; rc; nth++) {
        world *w = world_new(nth + 100 * (uint64_t)_i, 0);
        memfs_put(w->disk, "/d/other", "", 0);
        repl_meta_image *image = script_image(w->engine, NULL, script_everything);
        memfs_stop_at(w->disk, nth);
        rc = save(w, image, 0, "/d");
        memfs_power_cut(w->disk, _i ? MEMFS_LOSE_SOME : MEMFS_LOSE_ALL);
        repl_meta_image *loaded = NULL;
        if (!rc || memfs_exists(w->disk, FIRST_SNAPSHOT)) {
            OK(repl_meta_image_load(w->engine, FIRST_SNAPSHOT, &loaded, ERR));
            expect_same_content(w->engine, image, loaded);
        }
        repl_meta_image_release(loaded);
        repl_meta_image_release(image);
        world_free(w);
    }
}

TEST_LOOP(a_save_that_fails_at_any_file_call_says_why_and_can_be_repeated, SWEEP_FAILURES)
{
    for (sweep run = {.kind = _i}; sweep_next(&run);) {
        world *w = world_new(run.nth, 0);
        memfs_put(w->disk, "/d/other", "", 0);
        repl_meta_image *image = script_image(w->engine, NULL, script_everything);
        sweep_arm(&run, w);
        int rc = save(w, image, 0, "/d");
        sweep_mend(&run);
        SWEEP_CHECK(&run, run.fired ? sweep_caused(&run, rc) : !rc);
        /* Only a disk that goes on failing can keep it from removing what it wrote. */
        if (rc && memfs_count(w->disk)->faults == 1)
            SWEEP_CHECK(&run, memfs_total_bytes(w->disk) == 0);
        if (!rc)
            memfs_power_cut(w->disk, MEMFS_LOSE_ALL);
        else if (!memfs_exists(w->disk, FIRST_SNAPSHOT))
            OK(save(w, image, 0, "/d"));
        repl_meta_image *loaded;
        OK(repl_meta_image_load(w->engine, FIRST_SNAPSHOT, &loaded, ERR));
        expect_same_content(w->engine, image, loaded);
        repl_meta_image_release(loaded);
        repl_meta_image_release(image);
        world_free(w);
    }
}

TEST(a_snapshot_is_dated_by_its_last_record_and_not_by_its_writing)
{
    rig *r = rig_started(0, NULL);
    OK(rig_feed(r, "NO_OP|NO_OP"));
    repl__buffer snapshot = snapshot_of(r->w->engine, repl_meta_loader_image(r->loader), NULL);
    repl_meta_image *loaded;
    OK(image_of(r->w->engine, &snapshot, 3, &loaded));
    ck_assert_int_eq(provenance_of(loaded).timestamp_ms, 2000);
    ck_assert_int_eq(repl__batch_max_timestamp(snapshot.data), r->w->wall_ms);
    repl_meta_image_release(loaded);
    repl__buffer_release(&snapshot);
    rig_free(r);
}

TEST(a_snapshot_that_is_cut_short_or_damaged_is_refused)
{
    world *w = world_new(1, 0);
    repl_meta_image *image = script_image(w->engine, NULL, script_everything);
    repl__buffer whole = snapshot_of(w->engine, image, NULL);
    repl_meta_image_release(image);
    repl__buffer part = whole;
    for (part.length = 0; part.length < whole.length; part.length++)
        FAILS(image_of(w->engine, &part, 1, &image), REPL_ECORRUPT, "without a footer");
    size_t header_bytes = repl__batch_size(whole.data);
    whole.data[header_bytes + 100] ^= 1;
    FAILS(image_of(w->engine, &whole, 1, &image), REPL_ECORRUPT, "offset 1: the batch's CRC");
    ck_assert_int_eq(test_error.position, header_bytes);
    whole.data[header_bytes + 100] ^= 1;
    repl__put_i8(&whole, 0);
    FAILS(image_of(w->engine, &whole, 1, &image), REPL_ECORRUPT, "follow the snapshot's footer");
    whole.length--;

    size_t body_bytes = repl__batch_size(whole.data + header_bytes);
    part = (repl__buffer){.data = whole.data + header_bytes, .length = body_bytes};
    repl__batch_stamp(part.data, 0, 1);
    FAILS(image_of(w->engine, &part, 1, &image), REPL_ECORRUPT, "does not start with a header");
    repl__store_i32(part.data + REPL__BATCH_LENGTH_AT, 1 << 30);
    FAILS(image_of(w->engine, &part, 1, &image), REPL_ELIMIT, "claims 1073741836 bytes");
    whole.length -= body_bytes;
    memmove(part.data, part.data + body_bytes, whole.length - header_bytes);
    FAILS(image_of(w->engine, &whole, 1, &image), REPL_ECORRUPT, "should start here");
    repl__batch_stamp(part.data, 1, 1);
    FAILS(image_of(w->engine, &whole, 1, &image), REPL_ECORRUPT, "no metadata.version");
    repl__buffer_release(&whole);
    world_free(w);
}

TEST(any_changed_byte_behind_a_good_crc_gives_an_image_or_a_located_error)
{
    world *w = world_new(1, 0);
    repl_meta_image *image = script_image(w->engine, NULL, script_everything);
    repl__buffer snapshot = snapshot_of(w->engine, image, NULL);
    repl_meta_image_release(image);
    uint8_t *batch = snapshot.data + repl__batch_size(snapshot.data);
    int refused = 0;
    int unlocated = 0;
    for (size_t at = REPL__BATCH_HEADER_BYTES; at < repl__batch_size(batch); at++) {
        static const uint8_t flips[] = {0x01, 0x7f, 0x80, 0xff};
        for (size_t i = 0; i < sizeof flips; i++) {
            batch[at] ^= flips[i];
            repl__batch_seal(batch);
            int rc = image_of(w->engine, &snapshot, 1, &image);
            refused += rc != 0;
            unlocated += rc && (test_error.offset < 0 || test_error.position < 0);
            repl_meta_image_release(image);
            batch[at] ^= flips[i];
        }
    }
    ck_assert_int_gt(refused, 500);
    ck_assert_int_eq(unlocated, 0);
    ck_assert_uint_lt(w->peak_bytes, 1 << 20);
    repl__buffer_release(&snapshot);
    world_free(w);
}

TEST(saving_and_loading_survive_each_failing_allocation)
{
    world *w = world_new(1, 0);
    memfs_put(w->disk, "/d/other", "", 0);
    repl_meta_image *image = script_image(w->engine, NULL, script_everything);
    repl_meta_image *loaded = NULL;
    uint64_t nth = 0;
    while (!loaded) {
        memfs_remove(w->disk, FIRST_SNAPSHOT);
        w->fail_allocation = w->allocations + ++nth;
        int rc = save(w, image, 0, "/d");
        ck_assert(!rc || memfs_total_bytes(w->disk) == 0);
        if (!rc)
            rc = repl_meta_image_load(w->engine, FIRST_SNAPSHOT, &loaded, ERR);
        ck_assert(rc == 0 || rc == REPL_ENOMEM);
    }
    w->fail_allocation = 0;
    ck_assert_uint_gt(nth, 30);
    expect_same_content(w->engine, image, loaded);
    repl_meta_image_release(loaded);
    repl_meta_image_release(image);
    world_free(w);
}
