/* Buckets shaped as Kafka's plugins write them. test/interop reads a real LocalTieredStorage. */
#include <stdio.h>

#include "base/engine.h"
#include "record/batch.h"
#include "site.h"
#include "tier/keys.h"
#include "tier/manifest.h"

static bucket store;

static void finish(site *s)
{
    ck_assert_uint_eq(s->user.writes, 0);
    site_free(s);
    bucket_clear(&store);
}

static void copy_as_local(const site *s, int64_t base, int64_t next, uint8_t id)
{
    static const char *const suffixes[] = {"index", "timeindex", "snapshot", NULL, NULL, "log"};
    repl__place place = {REPL_TIER_LAYOUT_LOCAL, true, {.topic = "t", .topic_id = site_topic_id}};
    repl__facts facts = {.start = base, .id = {{0xf8, id}}};
    for (repl__object object = 0; object <= REPL__OBJECT_LOG; object++) {
        char path[100] = "/data/t-0/leader-epoch-checkpoint";
        char key[REPL__KEY_BYTES];
        size_t length = 0;
        if (object == REPL_TIER_INDEX_ABORTS)
            continue;
        if (suffixes[object])
            snprintf(path, sizeof path, "/data/t-0/%020d.%s",
                     (int)(object == REPL_TIER_INDEX_PRODUCERS ? next : base), suffixes[object]);
        repl__object_key(key, &place, &facts, object);
        const uint8_t *bytes = memfs_bytes(s->w->disk, path, &length);
        bucket_put(&store, key, bytes, length);
    }
}

/* Offsets 0-19, in epochs 0 and, from 15, 2. */
static void fill(uint32_t layout)
{
    site *kafka = site_new(&store, 1, 0);
    OK(site_produce(kafka, 7, 0, 0, NULL));
    site_segment(kafka, 0, 9);
    site_write(kafka, 0, 5);
    site_segment(kafka, 2, 5);
    OK(repl_log_sync(kafka->log, ERR));
    if (layout == REPL_TIER_LAYOUT_AIVEN) {
        site_lead(kafka, 2);
        bucket_remove(&store, "librepl/");
    } else {
        copy_as_local(kafka, 0, 10, 1);
        copy_as_local(kafka, 10, 20, 2);
    }
    site_free(kafka);
}

TEST_LOOP(a_follower_rebuilds_from_kafka_s_bucket_and_never_writes_to_it, 2)
{
    site *s = site_new(&store, 2, 0);
    repl__tier_plan plan;
    FAILS(site_prepare(s, 19, &plan), REPL_ENOTFOUND, "no usable segment");
    fill(_i ? REPL_TIER_LAYOUT_AIVEN : REPL_TIER_LAYOUT_LOCAL);
    OK(site_prepare(s, 19, &plan));
    ck_assert_int_eq(plan.last_epoch, 2);
    OK(site_apply(s, 0));
    site_lead(s, 3);
    repl_append_info info = {.size = sizeof info};
    OK(site_produce(s, 7, 0, 0, &info));
    ck_assert_uint_eq(info.flags, REPL_APPEND_DUPLICATE);
    site_segment(s, 3, 10);
    site_wait(s);
    ck_assert_int_eq(offsets(s)->local_start, 20);
    site_expect_whole(s);
    site_set(s, "retention.bytes", "3400");
    ck_assert_int_eq(offsets(s)->start, 10);
    FAILS(repl_tier_purge(s->tier, "t", &site_topic_id, ERR), REPL_EUNSUPPORTED, "Kafka wrote it");
    finish(s);
}

TEST_LOOP(an_upload_that_lacks_its_last_object_is_not_listed, 2)
{
    fill(_i ? REPL_TIER_LAYOUT_AIVEN : REPL_TIER_LAYOUT_LOCAL);
    for (size_t i = 0; i < store.count; i++)
        if (strstr(store.objects[i].key, "/00000000000000000010-") &&
            strstr(store.objects[i].key, _i ? ".rsm-manifest" : ".snapshot"))
            store.objects[i].key[strlen(store.objects[i].key) - 1] = '~';
    site *s = site_new(&store, 2, 0);
    repl_tier_log *remote = site_browse(s);
    repl_tier_log_info info = {.size = sizeof info};
    OK(repl_tier_log_describe(remote, &info, ERR));
    ck_assert_uint_eq(info.layout, _i ? REPL_TIER_LAYOUT_AIVEN : REPL_TIER_LAYOUT_LOCAL);
    ck_assert_int_eq(info.end_offset, 10);
    repl_tier_log_close(remote);
    finish(s);
}

TEST(an_index_that_leads_astray_is_replaced_by_a_scan)
{
    static const uint32_t wrong_positions[] = {3, 9 * BATCH_BYTES, 1000000};
    fill(REPL_TIER_LAYOUT_LOCAL);
    for (size_t i = 0; i < REPL__COUNT(wrong_positions); i++) {
        repl__store_u32(bucket_find(&store, ".index")->data + 4, wrong_positions[i]);
        site *s = site_new(&store, 2, 0);
        repl_tier_log *remote = site_browse(s);
        const uint8_t *data = NULL;
        size_t length = 0;
        int64_t offset = 4;
        OK(repl_tier_log_read(remote, &offset, 0, 1, &data, &length, ERR));
        ck_assert_int_eq(repl__batch_base_offset(data), 4);
        repl_tier_log_close(remote);
        site_free(s);
    }
    bucket_clear(&store);
}

#define MANIFEST(extra, epochs)                                                                    \
    "{ \"version\" : \"1\", " extra "\n \"note\": \"a \\\" }, { b\", \"chunkIndex\": {\"type\": "  \
    "\"fixed\", \"originalFileSize\": 1000}, \"segmentIndexes\": {\"offset\": {\"position\": 0, "  \
    "\"size\": 8}, \"timestamp\": {\"position\": 8, \"size\": 12}, \"producerSnapshot\": "         \
    "{\"position\": 20, \"size\": 10}, \"leaderEpoch\": {\"position\": 30, \"size\": 14}, "        \
    "\"transaction\": null}, \"remoteLogSegmentMetadata\": {\"startOffset\": 0, \"endOffset\": "   \
    "99, \"maxTimestampMs\": 5, \"segmentLeaderEpochs\": " epochs "}}\n"

TEST(manifests_are_read_in_any_spacing_and_transformed_segments_are_refused)
{
    world *w = world_new(1, 0);
    const repl_allocator *mem = &w->engine->env.mem;
    repl__remote_segment segment = {0};
    static const char good[] = MANIFEST("\"compression\": false,", "{\"10\": 50, \"2\": 0}");
    for (size_t length = 0; length < sizeof good - 2; length++)
        ck_assert_int_ne(repl__manifest_parse(mem, (repl__span){good, length}, &segment, ERR), 0);
    FAILS(repl__manifest_parse(mem, repl__span_of(MANIFEST("\"compression\": true,", "{}")),
                               &segment, ERR),
          REPL_EUNSUPPORTED, "compressed");
    FAILS(repl__manifest_parse(mem, repl__span_of(MANIFEST("\"encryption\": {\"a\": 1},", "{}")),
                               &segment, ERR),
          REPL_EUNSUPPORTED, "encrypted");
    FAILS(repl__manifest_parse(mem, repl__span_of(MANIFEST("", "{}")), &segment, ERR),
          REPL_ECORRUPT, "lacks a field");
    OK(repl__manifest_parse(mem, repl__span_of(good), &segment, ERR));
    ck_assert_int_eq(segment.facts.end, 100);
    ck_assert_int_eq(segment.facts.first_epoch, 2);
    ck_assert_int_eq(segment.facts.last_epoch, 10);
    ck_assert_uint_eq(segment.parts[REPL_TIER_INDEX_EPOCHS].position, 30);
    repl__epochs_release(&segment.epochs, mem);
    world_free(w);
}

#define ID "-_-_-_-_-_-_-_-_-_-_-w"
#define LOG_NAME "/00000000000000000007-" ID ".log"

TEST(keys_are_parsed_by_width_and_foreign_ones_are_ignored)
{
    repl__place place;
    ck_assert(repl__key_place("kafka-tiered-storage/a-1-2-" ID LOG_NAME, &place));
    ck_assert_str_eq(place.name.topic, "a-1");
    ck_assert_int_eq(place.name.partition, 2);
    ck_assert(repl__key_place("a-1-" ID "/12" LOG_NAME, &place));
    ck_assert_str_eq(place.name.topic, "a-1");
    ck_assert_uint_eq(place.layout, REPL_TIER_LAYOUT_AIVEN);
    static const char *const foreign[] = {"",
                                          "notes.txt",
                                          LOG_NAME,
                                          "..-" ID "/0" LOG_NAME,
                                          "x/a-" ID "/0" LOG_NAME,
                                          "a-" ID "/01" LOG_NAME,
                                          "a-" ID "/2147483648" LOG_NAME,
                                          "a-" ID "/0" LOG_NAME ".bak",
                                          "librepl/catalog/a-" ID "/0/0000000001-floor-1"};
    for (size_t i = 0; i < REPL__COUNT(foreign); i++)
        ck_assert_msg(!repl__key_place(foreign[i], &place), "%s", foreign[i]);
}
