#include <librepl/store.h>

#include "fixture.h"
#include "meta/image.h"
#include "record/control.h"
#include "support/sweep.h"

#define BOOTSTRAP LOG_DIR "/00000000000000000000-0000000000.checkpoint"

static void put_text(world *w, const char *path, const char *text)
{
    memfs_put(w->disk, path, text, strlen(text));
}

/* voters is the start of a Voters record, or NULL for a static quorum. */
static void format_with_voters(world *w, const char *voters)
{
    put_text(w, "/data/meta.properties",
             "version=1\nnode.id=7\ncluster.id=c\ndirectory.id=T9mF7LpSQGC9LXIupRKEsw\n");
    repl_meta_image *image = script_image(w->engine, NULL, VERSION_33);
    if (voters) {
        repl__record record = {.value = (const uint8_t *)voters, .value_length = 7};
        image->state.quorum.kraft_version = 1;
        OK(repl__quorum_replay(&image->state.quorum, &image->mem, REPL__CONTROL_VOTERS, &record,
                               ERR));
    }
    repl__buffer snapshot = snapshot_of(w->engine, image, NULL);
    memfs_put(w->disk, BOOTSTRAP, snapshot.data, snapshot.length);
    repl__buffer_release(&snapshot);
    repl_meta_image_release(image);
}

static void format_as_kafka(world *w)
{
    format_with_voters(w, "\0\0\2\0\0\0\7");
}

/* Topic a has only partition 2, written in epoch 5 by producer 41. */
static world *backup_new(void)
{
    world *w = world_new(1, 0);
    repl_store_options options = {.size = sizeof options, .flags = REPL_STORE_CREATE};
    repl_store *store;
    repl_log *log;
    repl_builder *builder;
    repl_uuid id = script_id(1);
    const uint8_t *batch;
    size_t length;
    OK(repl_store_open(w->engine, "/data", &options, &store, ERR));
    OK(repl_store_format(store, NULL, ERR));
    OK(repl_store_add(store, "a", 2, &id, &log, ERR));
    OK(repl_log_set_epoch(log, 5, ERR));
    OK(repl_builder_new(w->engine, REPL_CODEC_NONE, &builder, ERR));
    OK(repl_builder_set_producer(builder, 41, 0, 0, 0, ERR));
    OK(repl_builder_add(builder, &(repl_record){.size = sizeof(repl_record)}, ERR));
    OK(repl_builder_finish(builder, &batch, &length, ERR));
    OK(repl_log_append(log, batch, length, NULL, ERR));
    repl_builder_free(builder);
    OK(repl_store_close(store, ERR));
    return w;
}

static void expect_bootstrap(world *w)
{
    repl_meta_image *image;
    OK(repl_meta_image_load(w->engine, BOOTSTRAP, &image, ERR));
    repl_meta_partition partition = partition_of(image, 1, 2);
    ck_assert(partition.leader == 7 && partition.leader_epoch == 6 && partition.isr[0] == 7);
    ck_assert_int_eq(partition_of(image, 1, 0).leader_epoch, 0);
    ck_assert_int_eq(repl_meta_image_next_producer_id(image), 42);
    ck_assert_str_eq(repl_meta_image_config(image, 2, "a", "retention.ms"), "-1");
    repl_meta_image_release(image);
}

static void expect_adopted(world *w)
{
    repl_meta_adoption result = {.size = sizeof result};
    OK(repl_meta_adopt(w->engine, "/data", &result, ERR));
    ck_assert(result.node_id == 7 && result.topic_count == 1 && result.partition_count == 3);
    expect_bootstrap(w);
}

TEST(adopting_keeps_ids_and_epochs_and_may_be_repeated)
{
    world *w = backup_new();
    format_as_kafka(w);
    expect_adopted(w);
    ck_assert_ptr_nonnull(strstr(w->messages, "partitions 0 to 1 of a are missing"));
    expect_adopted(w);
    world_free(w);
}

TEST(a_partition_without_a_topic_id_gets_that_of_its_topic)
{
    world *w = backup_new();
    format_as_kafka(w);
    put_text(w, "/data/a-0/00000000000000000000.log", "");
    expect_adopted(w);
    size_t length;
    size_t expected_length;
    const uint8_t *given = memfs_bytes(w->disk, "/data/a-0/partition.metadata", &length);
    const uint8_t *expected =
        memfs_bytes(w->disk, "/data/a-2/partition.metadata", &expected_length);
    ck_assert(given && length == expected_length && memcmp(given, expected, length) == 0);
    world_free(w);
}

TEST(a_partition_that_was_not_closed_needs_its_journal)
{
    world *w = backup_new();
    format_as_kafka(w);
    repl_log *log;
    OK(repl_log_open(w->engine, "/data/a-2", 0, &log, ERR));
    OK(repl_log_append_record(log, &(repl_record){.size = sizeof(repl_record)}, NULL, ERR));
    OK(repl_log_sync(log, ERR));
    world_kill(w, 0);
    put_text(w, "/data/a-2/repl.token.0000000000000001.deleted", "");
    FAILS(repl_meta_adopt(w->engine, "/data", NULL, ERR), REPL_EINVAL, "copy repl.journal.*");
    put_text(w, "/data/repl.journal.0", "");
    expect_adopted(w);
    ck_assert(!memfs_exists(w->disk, "/data/repl.journal.0"));
    world_free(w);
}

TEST(the_node_must_be_the_only_voter)
{
    world *w = backup_new();
    format_with_voters(w, "\0\0\4\0\0\0\7");
    FAILS(repl_meta_adopt(w->engine, "/data", NULL, ERR), REPL_EINVAL, "not the only voter");
    format_with_voters(w, "\0\0\2\0\0\0\6");
    FAILS(repl_meta_adopt(w->engine, "/data", NULL, ERR), REPL_EINVAL, "not the only voter");
    format_with_voters(w, NULL);
    expect_adopted(w);
    ck_assert_ptr_nonnull(strstr(w->messages, "must be the only controller"));
    world_free(w);
}

TEST(each_refusal_says_what_to_do)
{
    world *w = backup_new();
    FAILS(repl_meta_adopt(w->engine, "/data", NULL, ERR), REPL_ENOTFOUND,
          "remove its meta.properties, run 'kafka-storage format");
    format_as_kafka(w);
    memfs_remove(w->disk, BOOTSTRAP);
    FAILS(repl_meta_adopt(w->engine, "/data", NULL, ERR), REPL_ENOTFOUND, "broker and controller");
    format_as_kafka(w);
    put_text(w, "/data/a-0/partition.metadata", "version: 0\ntopic_id: T9mF7LpSQGC9LXIupRKEsw");
    FAILS(repl_meta_adopt(w->engine, "/data", NULL, ERR), REPL_EINVAL, "another topic id");
    put_text(w, LOG_DIR "/00000000000000000000.log", "");
    FAILS(repl_meta_adopt(w->engine, "/data", NULL, ERR), REPL_EEXIST, "format a new directory");
    world_free(w);
}

TEST_LOOP(an_interrupted_adoption_can_be_repeated, 2)
{
    bool was_interrupted = true;
    for (uint64_t nth = 1; was_interrupted; nth++) {
        world *w = backup_new();
        format_as_kafka(w);
        if (_i)
            memfs_stop_at(w->disk, nth);
        else
            w->fail_allocation = w->allocations + nth;
        uint64_t calls_before = memfs_count(w->disk)->calls;
        repl_meta_adopt(w->engine, "/data", NULL, ERR);
        was_interrupted = _i ? memfs_count(w->disk)->calls - calls_before >= nth
                             : w->allocations >= w->fail_allocation;
        w->fail_allocation = 0;
        memfs_power_cut(w->disk, MEMFS_LOSE_SOME);
        expect_adopted(w);
        world_free(w);
    }
}

TEST_LOOP(an_adoption_that_fails_at_any_file_call_says_why_and_can_be_repeated, SWEEP_FAILURES)
{
    for (sweep run = {.kind = _i}; sweep_next(&run);) {
        world *w = backup_new();
        format_as_kafka(w);
        put_text(w, "/data/a-0/00000000000000000000.log", "");
        sweep_arm(&run, w);
        int rc = repl_meta_adopt(w->engine, "/data", NULL, ERR);
        sweep_mend(&run);
        SWEEP_CHECK(&run, !rc || sweep_caused(&run, rc));
        world_restart(w, 0);
        memfs_power_cut(w->disk, sweep_loss(&run));
        if (rc)
            expect_adopted(w);
        else
            expect_bootstrap(w);
        SWEEP_CHECK(&run, memfs_exists(w->disk, "/data/a-0/partition.metadata"));
        world_free(w);
    }
}
