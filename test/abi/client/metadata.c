/* A snapshot with an entry of every kind, and one change on top of it. */
#include <string.h>

#include "client.h"

#define SNAPSHOT "metadata/00000000000000000015-0000000001.checkpoint"
#define NEXT_OFFSET 15

static void expect_image(const repl_meta_image *image, repl_uuid *topic_id)
{
    static const struct {
        int32_t kind;
        size_t count;
    } kinds[] = {
        {REPL_META_FEATURE_LEVEL, 2},
        {REPL_META_REGISTER_BROKER, 2},
        {REPL_META_REGISTER_CONTROLLER, 1},
        {REPL_META_TOPIC, 1},
        {REPL_META_PARTITION, 2},
        {REPL_META_CONFIG, 2},
        {REPL_META_CLIENT_QUOTA, 1},
        {REPL_META_PRODUCER_IDS, 1},
        {REPL_META_ACCESS_CONTROL_ENTRY, 1},
        {REPL_META_USER_SCRAM_CREDENTIAL, 1},
        {REPL_META_DELEGATION_TOKEN, 1},
    };
    for (size_t i = 0; i < sizeof kinds / sizeof kinds[0]; i++)
        EXPECT(repl_meta_image_count(image, kinds[i].kind) == kinds[i].count);
    EXPECT(repl_meta_image_feature(image, "metadata.version") == 33);
    EXPECT(repl_meta_image_next_producer_id(image) == 2000);
    const char *retention =
        repl_meta_image_config(image, REPL_META_RESOURCE_TOPIC, "orders", "retention.ms");
    EXPECT(retention && !strcmp(retention, "1000"));

    repl_meta_broker broker = {.size = sizeof broker};
    repl_meta_value port = {.size = sizeof port};
    OK(repl_meta_image_broker(image, 1, &broker));
    OK(repl_meta_record_get(broker.record, "end_points.1.port", &port, &err));
    EXPECT(broker.epoch == 10 && !strcmp(broker.rack, "east") && port.number == 9093);

    repl_meta_topic topic = {.size = sizeof topic};
    repl_meta_partition state = {.size = sizeof state};
    OK(repl_meta_image_topic(image, "orders", &topic));
    OK(repl_meta_image_partition(image, &topic.id, 0, &state));
    EXPECT(state.leader == 1 && state.leader_epoch == 3 && state.partition_epoch == 5);
    EXPECT(state.replica_count == 2 && state.elr_count == 1 && state.elr[0] == 2);
    *topic_id = topic.id;
}

static repl_meta_image *rewrite(const repl_meta_image *image)
{
    repl_meta_writer *writer;
    repl_meta_reader *reader;
    repl_meta_image *copy;
    const uint8_t *data;
    size_t length;
    OK(repl_meta_writer_new(engine, image, NULL, &writer, &err));
    OK(repl_meta_reader_new(engine, NEXT_OFFSET, 1, &reader, &err));
    while (!repl_meta_writer_next(writer, &data, &length, &err))
        OK(repl_meta_reader_feed(reader, data, length, &err));
    OK(repl_meta_reader_finish(reader, &copy, &err));
    repl_meta_reader_free(reader);
    repl_meta_writer_free(writer);
    return copy;
}

static void elect_broker_2(repl_meta_loader *loader, const repl_uuid *topic_id)
{
    repl_meta_record *change;
    repl_record record = {.size = sizeof record};
    OK(repl_meta_record_new(engine, REPL_META_PARTITION_CHANGE, 0, &change, &err));
    OK(repl_meta_record_set_bytes(change, "topic_id", topic_id, sizeof *topic_id, &err));
    OK(repl_meta_record_set_number(change, "partition_id", 0, &err));
    OK(repl_meta_record_set_number(change, "isr.0", 2, &err));
    OK(repl_meta_record_set_number(change, "leader", 2, &err));
    OK(repl_meta_record_encode(change, &record.value, &record.value_length, &err));

    repl_builder *builder;
    const uint8_t *data;
    size_t length;
    OK(repl_builder_new(engine, REPL_CODEC_NONE, &builder, &err));
    OK(repl_builder_set_offset(builder, NEXT_OFFSET, 1, &err));
    OK(repl_builder_add(builder, &record, &err));
    OK(repl_builder_finish(builder, &data, &length, &err));
    OK(repl_meta_loader_feed(loader, data, length, &err));
    repl_builder_free(builder);
    repl_meta_record_free(change);
}

static int note_role(void *user, const repl_meta_local_change *change)
{
    uint32_t *roles = user;
    EXPECT(change->partition < 2 && change->flags & REPL_META_LOCAL_NEW_EPOCH);
    roles[change->partition] = change->role;
    return 0;
}

static int publish(void *user, const repl_meta_delta *delta, const repl_meta_image *image,
                   const repl_meta_manifest *manifest)
{
    repl_meta_provenance last = {.size = sizeof last};
    OK(repl_meta_image_provenance(image, &last));
    EXPECT(last.offset == NEXT_OFFSET - (manifest->source == REPL_META_FROM_SNAPSHOT));
    return repl_meta_delta_local_changes(delta, 1, note_role, user);
}

void read_metadata(void)
{
    repl_meta_image *image;
    repl_uuid topic_id;
    OK(repl_meta_image_load(engine, SNAPSHOT, &image, &err));
    expect_image(image, &topic_id);
    repl_meta_image *copy = rewrite(image);
    expect_image(copy, &topic_id);

    uint32_t roles[2] = {0};
    repl_meta_publisher publisher = {
        .size = sizeof publisher, .name = "roles", .user = roles, .publish = publish};
    repl_meta_loader *loader;
    OK(repl_meta_loader_new(engine, NULL, &loader, &err));
    OK(repl_meta_loader_add(loader, &publisher, &err));
    OK(repl_meta_loader_set_watermark(loader, NEXT_OFFSET, &err));
    OK(repl_meta_loader_reset(loader, image, &err));
    EXPECT(roles[0] == REPL_META_LOCAL_LEADER && roles[1] == REPL_META_LOCAL_FOLLOWER);
    elect_broker_2(loader, &topic_id);
    EXPECT(roles[0] == REPL_META_LOCAL_FOLLOWER);
    repl_meta_loader_free(loader);
    repl_meta_image_release(copy);
    repl_meta_image_release(image);
}
