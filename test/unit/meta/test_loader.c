#include <stdio.h>

#include "fixture.h"
#include "meta/image.h"
#include "meta/internal.h"
#include "record/control.h"

#define TOPIC_A "TOPIC name=a topic_id=#1"
#define TOPIC_B "TOPIC name=b topic_id=#2"
#define PARTITION_A "PARTITION topic_id=#1 partition_id=0 partition_epoch=0"
#define CHANGE_A "PARTITION_CHANGE topic_id=#1 partition_id=0"
#define VERSION(level) "FEATURE_LEVEL name=metadata.version feature_level=" #level

static int feed_again(rig *r)
{
    return repl_meta_loader_feed(r->loader, r->batches.data, r->batches.length, ERR);
}

static void feed_control(rig *r, int type, const void *value, size_t length)
{
    repl__buffer_clear(&r->batches);
    repl__build build = repl__build_on(&r->batches);
    build.base_offset = r->log.next_offset++;
    repl__build_add_control(&build, type, 5, value, length);
    OK(repl__build_finish(&build, NULL, ERR));
    OK(feed_again(r));
}

TEST(nothing_is_published_below_the_high_watermark)
{
    rig *r = rig_new(0, NULL);
    OK(rig_feed(r, VERSION_33));
    OK(repl_meta_loader_set_leader(r->loader, 4, 2, ERR));
    OK(repl_meta_loader_set_watermark(r->loader, 3, ERR));
    OK(rig_feed(r, TOPIC_A));
    EXPECT_TRACE(&r->notes, "");
    OK(rig_feed(r, "NO_OP"));
    EXPECT_TRACE(&r->notes, "snapshot@2 +FEATURE_LEVEL +a leader=4/2 ");
    OK(repl_meta_loader_set_watermark(r->loader, 100, ERR));
    OK(rig_feed(r, "NO_OP|" TOPIC_B "|NO_OP"));
    OK(repl_meta_loader_set_leader(r->loader, -1, 3, ERR));
    EXPECT_TRACE(&r->notes, "log@5 +b leader=-1/3 ");
    rig_free(r);
}

TEST(a_log_of_control_records_publishes_no_empty_image)
{
    rig *r = rig_new(0, NULL);
    feed_control(r, REPL__CONTROL_LEADER_CHANGE, "", 0);
    OK(repl_meta_loader_set_watermark(r->loader, 1, ERR));
    EXPECT_TRACE(&r->notes, "");
    OK(rig_feed(r, "BEGIN_TRANSACTION;" VERSION_33 ";END_TRANSACTION"));
    feed_control(r, REPL__CONTROL_LEADER_CHANGE, "", 0);
    EXPECT_TRACE(&r->notes, "snapshot@3 +FEATURE_LEVEL log@4 ");
    rig_free(r);
}

TEST(a_late_publisher_starts_from_the_empty_image_on_a_silent_log)
{
    rig *r = rig_started(0, NULL);
    OK(rig_feed(r, TOPIC_A));
    trace late = {""};
    repl_meta_publisher publisher = tracing_publisher("late", &late);
    OK(repl_meta_loader_add(r->loader, &publisher, ERR));
    EXPECT_TRACE(&late, "snapshot@1 +FEATURE_LEVEL +a ");
    FAILS(repl_meta_loader_add(r->loader, &publisher, ERR), REPL_EEXIST, "late");
    OK(rig_feed(r, TOPIC_B));
    OK(repl_meta_loader_remove(r->loader, "late", ERR));
    FAILS(repl_meta_loader_remove(r->loader, "late", ERR), REPL_ENOTFOUND, "late");
    OK(rig_feed(r, "NO_OP"));
    EXPECT_TRACE(&late, "log@2 +b closed ");
    rig_free(r);
}

typedef struct meddler {
    rig *r;
    int calls;
    int result;
    bool closes;
} meddler;

static int meddle(void *user, const repl_meta_delta *delta, const repl_meta_image *image,
                  const repl_meta_manifest *manifest)
{
    (void)delta;
    (void)image;
    meddler *self = user;
    repl_meta_loader *loader = self->r->loader;
    self->calls++;
    FAILS(repl_meta_loader_feed(loader, NULL, 0, ERR), REPL_EMISUSE, "callback");
    FAILS(repl_engine_tick(self->r->w->engine, ERR), REPL_EMISUSE, "callback");
    if (manifest->source == REPL_META_FROM_SNAPSHOT || self->result)
        return self->result;
    if (self->closes) {
        repl_meta_loader_free(loader);
        self->r->loader = NULL;
        return 0;
    }
    repl_meta_publisher successor = tracing_publisher("meddler", &self->r->notes);
    OK(repl_meta_loader_remove(loader, "meddler", ERR));
    OK(repl_meta_loader_remove(loader, "after", ERR));
    return repl_meta_loader_add(loader, &successor, ERR);
}

/* The order is: trace, meddler, after. */
static void add_meddler(meddler *self, trace *after)
{
    repl_meta_publisher publisher = {
        .size = sizeof publisher, .name = "meddler", .user = self, .publish = meddle};
    OK(repl_meta_loader_add(self->r->loader, &publisher, ERR));
    publisher = tracing_publisher("after", after);
    OK(repl_meta_loader_add(self->r->loader, &publisher, ERR));
    EXPECT_TRACE(after, "snapshot@0 +FEATURE_LEVEL ");
}

TEST(publishers_come_and_go_from_inside_a_callback)
{
    meddler self = {.r = rig_started(0, NULL)};
    trace after = {""};
    add_meddler(&self, &after);
    OK(rig_feed(self.r, TOPIC_A));
    EXPECT_TRACE(&after, "closed ");
    EXPECT_TRACE(&self.r->notes, "log@1 +a snapshot@1 +FEATURE_LEVEL +a ");
    OK(rig_feed(self.r, TOPIC_B));
    EXPECT_TRACE(&self.r->notes, "log@2 +b log@2 +b ");
    ck_assert_int_eq(self.calls, 2);
    rig_free(self.r);
}

TEST(a_publisher_may_close_the_loader_in_the_middle_of_a_feed)
{
    meddler self = {.r = rig_started(0, NULL), .closes = true};
    trace after = {""};
    add_meddler(&self, &after);
    OK(rig_feed(self.r, TOPIC_A "|BEGIN_TRANSACTION;" TOPIC_B ";END_TRANSACTION"));
    EXPECT_TRACE(&self.r->notes, "log@1 +a closed ");
    EXPECT_TRACE(&after, "closed ");
    rig_free(self.r);
}

TEST_LOOP(a_failing_publisher_stops_nobody_and_is_dropped_only_at_its_first_call, 2)
{
    meddler self = {.r = rig_started(0, NULL), .result = _i};
    trace after = {""};
    add_meddler(&self, &after);
    self.result = 1;
    OK(rig_feed(self.r, "NO_OP"));
    OK(rig_feed(self.r, "NO_OP"));
    EXPECT_TRACE(&after, "log@1 log@2 ");
    ck_assert_int_eq(self.calls, _i ? 1 : 3);
    ck_assert_ptr_nonnull(strstr(self.r->w->messages, "publisher meddler failed"));
    rig_free(self.r);
}

TEST(a_transaction_becomes_visible_at_its_end)
{
    rig *r = rig_started(0, NULL);
    OK(rig_feed(r, TOPIC_A ";BEGIN_TRANSACTION;" PARTITION_A));
    EXPECT_TRACE(&r->notes, "log@1! +a ");
    r->log.epoch++;
    OK(rig_feed(r, TOPIC_B));
    EXPECT_TRACE(&r->notes, "");
    ck_assert_uint_eq(rig_state(r).flags, REPL_META_CAUGHT_UP | REPL_META_IN_TRANSACTION);
    ck_assert_int_eq(rig_state(r).next_offset, 5);
    OK(rig_feed(r, "END_TRANSACTION"));
    EXPECT_TRACE(&r->notes, "log@5 ~a +a-0 +b ");
    rig_free(r);
}

TEST(aborted_work_never_gets_through)
{
    rig *r = rig_started(0, NULL);
    OK(rig_feed(r, "BEGIN_TRANSACTION;" TOPIC_A ";ABORT_TRANSACTION"));
    EXPECT_TRACE(&r->notes, "log@3 ");
    OK(rig_feed(r, "BEGIN_TRANSACTION;" TOPIC_A ";ABORT_TRANSACTION;NO_OP"));
    EXPECT_TRACE(&r->notes, "log@7 ");
    OK(rig_feed(r, "BEGIN_TRANSACTION;" TOPIC_A "|ABORT_TRANSACTION;BEGIN_TRANSACTION;" TOPIC_B
                   ";END_TRANSACTION"));
    EXPECT_TRACE(&r->notes, "log@10! log@13 +b ");
    rig_free(r);
}

static int keep_manifest(void *user, const repl_meta_delta *delta, const repl_meta_image *image,
                         const repl_meta_manifest *manifest)
{
    (void)delta;
    (void)image;
    *(repl_meta_manifest *)user = *manifest;
    return 0;
}

TEST(the_image_before_a_transaction_keeps_its_own_epoch_time_and_bytes)
{
    rig *r = rig_started(0, NULL);
    repl_meta_manifest manifest;
    repl_meta_publisher keeper = {
        .size = sizeof keeper, .name = "keeper", .user = &manifest, .publish = keep_manifest};
    OK(repl_meta_loader_add(r->loader, &keeper, ERR));
    rig_build(r, TOPIC_A);
    size_t first_bytes = r->batches.length;
    r->log.epoch = 2;
    script_batches(r->w->engine, &r->log, "BEGIN_TRANSACTION", &r->batches);
    OK(feed_again(r));
    repl_meta_provenance provenance = provenance_of(repl_meta_loader_image(r->loader));
    ck_assert(provenance.offset == 1 && provenance.epoch == 1 && provenance.timestamp_ms == 1000);
    ck_assert(provenance.batch_aligned);
    ck_assert(manifest.batch_count == 1 && manifest.byte_count == first_bytes);
    OK(rig_feed(r, "END_TRANSACTION"));
    ck_assert_uint_eq(manifest.batch_count, 2);
    rig_free(r);
}

TEST(each_offset_is_applied_exactly_once)
{
    rig *r = rig_started(0, NULL);
    OK(rig_feed(r, TOPIC_A ";" PARTITION_A ";" CHANGE_A));
    OK(feed_again(r));
    ck_assert_int_eq(partition_of(repl_meta_loader_image(r->loader), 1, 0).partition_epoch, 1);
    r->log.next_offset++;
    FAILS(rig_feed(r, CHANGE_A), REPL_ERANGE, "offset 5: the metadata from offset 4");
    EXPECT_TRACE(&r->notes, "log@3 +a +a-0 ");
    rig_free(r);
}

TEST(a_fault_names_its_offset_and_leaves_the_last_image)
{
    static const char *const cases[][2] = {
        {TOPIC_A ";" CHANGE_A, "offset 2: PARTITION_CHANGE record: topic a has no partition 0"},
        {"BEGIN_TRANSACTION;BEGIN_TRANSACTION", "offset 2: BEGIN_TRANSACTION record inside"},
        {TOPIC_A "|END_TRANSACTION", "offset 2: END_TRANSACTION record outside"},
        {TOPIC_A ";ABORT_TRANSACTION", "offset 2: ABORT_TRANSACTION record outside"}};
    for (size_t i = 0; i < REPL__COUNT(cases); i++) {
        rig *r = rig_started(0, NULL);
        FAILS(rig_feed(r, cases[i][0]), REPL_ECORRUPT, cases[i][1]);
        ck_assert_int_eq(test_error.offset, 2);
        ck_assert_uint_eq(rig_state(r).flags, REPL_META_CAUGHT_UP | REPL_META_FAULTED);
        ck_assert_int_eq(rig_state(r).next_offset, 1);
        EXPECT_TRACE(&r->notes, "");
        rig_free(r);
    }
}

TEST(a_damaged_batch_is_refused_and_can_be_fed_again)
{
    rig *r = rig_started(0, NULL);
    rig_build(r, TOPIC_A "|" TOPIC_B);
    r->batches.data[r->batches.length - 3] ^= 1;
    FAILS(feed_again(r), REPL_ECORRUPT, "offset 2: the batch's CRC");
    r->batches.data[r->batches.length - 3] ^= 1;
    FAILS(repl_meta_loader_feed(r->loader, r->batches.data, r->batches.length - 1, ERR),
          REPL_ECORRUPT, "offset 2");
    OK(feed_again(r));
    EXPECT_TRACE(&r->notes, "log@2 +a +b ");
    ck_assert_uint_eq(rig_state(r).flags, REPL_META_CAUGHT_UP);
    rig_free(r);
}

static int feed_raw(rig *r, const char *key, const char *value, size_t length)
{
    repl__buffer_clear(&r->batches);
    repl__build build = repl__build_on(&r->batches);
    build.base_offset = r->log.next_offset;
    repl__build_add(&build, 0, key, key ? strlen(key) : 0, value, length);
    OK(repl__build_finish(&build, NULL, ERR));
    return feed_again(r);
}

TEST(a_broker_skips_a_record_that_fails_but_not_one_that_it_cannot_read)
{
    repl_meta_loader_options options = {sizeof options, REPL_META_LOADER_SKIP_FAULTS, NULL, NULL};
    rig *r = rig_started(0, &options);
    OK(rig_feed(r, CHANGE_A ";" TOPIC_B));
    EXPECT_TRACE(&r->notes, "log@2 +b ");
    ck_assert_ptr_nonnull(strstr(r->w->messages, "offset 1: PARTITION_CHANGE"));
    ck_assert(rig_state(r).flags & REPL_META_FAULTED);
    FAILS(feed_raw(r, NULL, "\x01\x63\x00\x00", 4), REPL_EUNSUPPORTED, "offset 3: unknown kind");
    FAILS(feed_raw(r, "key", "\x01\x14\x00\x00", 4), REPL_ECORRUPT, "offset 3: a metadata record");
    FAILS(feed_raw(r, NULL, NULL, 0), REPL_ECORRUPT, "offset 3");
    rig_free(r);
}

TEST(a_snapshot_replaces_the_image_and_an_open_transaction)
{
    rig *r = rig_started(0, NULL);
    OK(rig_feed(r, TOPIC_A ";ACCESS_CONTROL_ENTRY|BEGIN_TRANSACTION;" PARTITION_A));
    EXPECT_TRACE(&r->notes, "log@2 +a +ACCESS_CONTROL_ENTRY ");
    repl_meta_image *image = script_image(r->w->engine, NULL, VERSION_33 ";" TOPIC_B);
    repl__buffer snapshot = snapshot_of(r->w->engine, image, NULL);
    repl_meta_image_release(image);
    OK(image_of(r->w->engine, &snapshot, 0, &image));
    FAILS(repl_meta_loader_reset(r->loader, image, ERR), REPL_EINVAL, "bootstrap");
    repl_meta_image_release(image);
    OK(image_of(r->w->engine, &snapshot, 100, &image));
    OK(repl_meta_loader_reset(r->loader, image, ERR));
    r->log.next_offset = 100;
    OK(rig_feed(r, "NO_OP"));
    EXPECT_TRACE(&r->notes, "snapshot@99 -a +b -ACCESS_CONTROL_ENTRY log@100 ");
    repl_meta_image_release(image);
    repl__buffer_release(&snapshot);
    rig_free(r);
}

TEST(voters_outlast_an_abort_and_a_snapshot)
{
    rig *r = rig_started(0, NULL);
    OK(rig_feed(r, "BEGIN_TRANSACTION"));
    feed_control(r, REPL__CONTROL_KRAFT_VERSION, "\0\0\0\1", 5);
    feed_control(r, REPL__CONTROL_VOTERS, "voters", 6);
    ck_assert_int_eq(repl_meta_image_feature(repl_meta_loader_image(r->loader), "kraft.version"),
                     0);
    OK(rig_feed(r, "ABORT_TRANSACTION;" VERSION(32)));
    repl__buffer snapshot = snapshot_of(r->w->engine, repl_meta_loader_image(r->loader), NULL);
    ck_assert_int_eq(repl__batch_count(snapshot.data), 3);
    repl_meta_image *image;
    OK(image_of(r->w->engine, &snapshot, 6, &image));
    ck_assert_int_eq(repl_meta_image_feature(image, "kraft.version"), 1);
    ck_assert_mem_eq(image->state.quorum.voters->bytes, "voters", 6);
    repl_meta_image_release(image);
    repl__buffer_release(&snapshot);
    rig_free(r);
}

static int note_loss(void *user, int32_t metadata_version, const char *what)
{
    trace_add(user, "%d: %s;", metadata_version, what);
    return 0;
}

TEST(a_downgrade_that_loses_something_is_a_fault_unless_the_host_agrees)
{
    rig *r = rig_started(0, NULL);
    OK(rig_feed(r, "REGISTER_CONTROLLER controller_id=3;" VERSION(15)));
    EXPECT_TRACE(&r->notes, "log@2 ~FEATURE_LEVEL +REGISTER_CONTROLLER ");
    FAILS(rig_feed(r, VERSION(14)), REPL_EUNSUPPORTED,
          "offset 3: metadata.version 14 cannot hold the registration of controller 3");
    EXPECT_TRACE(&r->notes, "");
    rig_free(r);

    trace losses = {""};
    repl_meta_loader_options options = {sizeof options, 0, &losses, note_loss};
    r = rig_started(0, &options);
    OK(rig_feed(r, "REGISTER_CONTROLLER controller_id=3;" TOPIC_A ";" PARTITION_A));
    r->notes.text[0] = '\0';
    OK(rig_feed(r, VERSION(14)));
    EXPECT_TRACE(&losses, "14: the registration of controller 3; ");
    EXPECT_TRACE(&r->notes, "log@4 ~FEATURE_LEVEL -REGISTER_CONTROLLER ");
    rig_free(r);
}

static uint64_t allocations_to_feed(rig *r, const char *script)
{
    rig_build(r, script);
    uint64_t before = r->w->allocations;
    OK(feed_again(r));
    return r->w->allocations - before;
}

TEST(the_work_of_a_version_change_does_not_follow_topics_or_settings)
{
    rig *r = rig_started(0, NULL);
    OK(rig_feed(r, VERSION(30)));
    uint64_t when_empty = allocations_to_feed(r, VERSION(31));
    for (int i = 1; i <= 50; i++) {
        char script[200];
        snprintf(script, sizeof script,
                 "TOPIC name=t%d topic_id=#%d;"
                 "PARTITION topic_id=#%d partition_id=0 replicas=[1] directories=[#9];"
                 "CONFIG resource_type=2 resource_name=t%d value=x",
                 i, i, i, i);
        OK(rig_feed(r, script));
        r->notes.text[0] = '\0';
    }
    ck_assert_uint_le(allocations_to_feed(r, VERSION(32)), when_empty);
    EXPECT_TRACE(&r->notes, "log@153 ~FEATURE_LEVEL ");
    rig_free(r);
}

TEST(a_downgrade_reaches_every_part_that_its_level_cannot_hold)
{
    trace losses = {""};
    repl_meta_loader_options options = {sizeof options, 0, &losses, note_loss};
    rig *r = rig_started(0, &options);
    OK(rig_feed(r, TOPIC_A ";" PARTITION_A " replicas=[1] directories=[#9] last_known_elr=[1];"
                           "USER_SCRAM_CREDENTIAL name=u mechanism=1;DELEGATION_TOKEN token_id=d"));
    OK(rig_feed(r, VERSION(23) ";" VERSION(22)));
    EXPECT_TRACE(&losses, "22: the eligible leader replicas of partition a-0; ");
    OK(rig_feed(r, VERSION(17) ";" VERSION(16)));
    EXPECT_TRACE(&losses, "16: the directory assignment of partition a-0; ");
    OK(rig_feed(r, VERSION(14) ";" VERSION(13) ";" VERSION(11) ";" VERSION(10)));
    EXPECT_TRACE(&losses, "13: the delegation token d; 10: the SCRAM credential of user u; ");
    rig_free(r);
}

/* Only the second change of version writes and loads the topics. */
TEST(running_out_of_memory_anywhere_leaves_a_good_image_and_can_be_retried)
{
    trace losses = {""};
    repl_meta_loader_options options = {sizeof options, 0, &losses, note_loss};
    rig *r = rig_started(0, &options);
    rig_build(r, script_everything);
    OK(feed_again(r));
    repl_meta_image *base = repl_meta_image_retain(repl_meta_loader_image(r->loader));
    repl_meta_image *rebuilt = script_image(r->w->engine, NULL, script_everything);
    rig_build(r, CHANGE_A " directories=[#8,#9];" TOPIC_B "|BEGIN_TRANSACTION;CLEAR_ELR;" VERSION(
                     32) ";" CHANGE_A ";END_TRANSACTION|TOPIC name=c topic_id=#3;"
                         "CONFIG resource_type=2 resource_name=c value=x;"
                         "REMOVE_TOPIC topic_id=#3|" VERSION(16));
    OK(feed_again(r));
    repl_meta_image *expected = repl_meta_image_retain(repl_meta_loader_image(r->loader));
    uint64_t nth = 0;
    for (bool fails = true; fails;) {
        OK(repl_meta_loader_reset(r->loader, base, ERR));
        r->w->fail_allocation = r->w->allocations + ++nth;
        int rc = feed_again(r);
        fails = r->w->allocations >= r->w->fail_allocation;
        ck_assert_int_eq(rc, fails ? REPL_ENOMEM : 0);
        r->w->fail_allocation = 0;
        expect_same_content(r->w->engine, base, rebuilt);
        OK(feed_again(r));
        expect_same_content(r->w->engine, repl_meta_loader_image(r->loader), expected);
    }
    ck_assert_uint_gt(nth, 50);
    ck_assert(!(rig_state(r).flags & REPL_META_FAULTED));
    repl_meta_image_release(base);
    repl_meta_image_release(rebuilt);
    repl_meta_image_release(expected);
    rig_free(r);
}
