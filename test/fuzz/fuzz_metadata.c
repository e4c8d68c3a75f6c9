/* Metadata records, logs and snapshots. An image that can be written must load again.
 * Input: a byte that picks the form, then a snapshot, or records with a byte of length each. */
#include "fuzz/harness.h"
#include "record/build.h"

enum {
    RECORDS,
    SNAPSHOT,
    FORM_COUNT
};

#define METADATA_VERSION 25

static int write_image(const world *w, const repl_meta_image *image, repl__buffer *out)
{
    repl_meta_writer *writer;
    const uint8_t *data;
    size_t length;
    int rc = repl_meta_writer_new(w->engine, image, NULL, &writer, ERR);
    while (!rc && !(rc = repl_meta_writer_next(writer, &data, &length, ERR)))
        repl__put(out, data, length);
    repl_meta_writer_free(writer);
    return rc == REPL_EEND ? 0 : rc;
}

static repl_meta_image *read_image(const world *w, const uint8_t *data, size_t length)
{
    repl_meta_reader *reader;
    repl_meta_image *image = NULL;
    REQUIRE(!repl_meta_reader_new(w->engine, 10, 1, &reader, ERR));
    if (length && !repl_meta_reader_feed(reader, data, length / 2, ERR) &&
        !repl_meta_reader_feed(reader, data + length / 2, length - length / 2, ERR))
        repl_meta_reader_finish(reader, &image, ERR);
    repl_meta_reader_free(reader);
    return image;
}

static void check_image(const world *w, const repl_meta_image *image)
{
    repl__buffer written = fuzz_buffer(w);
    if (image && !write_image(w, image, &written)) {
        repl_meta_image *again = read_image(w, written.data, written.length);
        REQUIRE(again);
        repl_meta_image_release(again);
    }
    repl__buffer_release(&written);
}

static void check_record(const world *w, const uint8_t *value, size_t length)
{
    repl_meta_record *first;
    repl_meta_record *second;
    if (repl_meta_record_decode(w->engine, value, length, &first, ERR))
        return;
    REQUIRE(!repl_meta_record_encode(first, &value, &length, ERR));
    REQUIRE(!repl_meta_record_decode(w->engine, value, length, &second, ERR));
    repl_meta_record_free(first);
    repl_meta_record_free(second);
}

/* Feeds each record as a batch of its own, so that each is replayed onto a published image. */
static repl_meta_loader *replay(const world *w, repl__cursor in)
{
    repl_meta_loader_options options = {sizeof options, .flags = REPL_META_LOADER_SKIP_FAULTS};
    repl_meta_loader *loader;
    REQUIRE(!repl_meta_loader_new(w->engine, &options, &loader, ERR));
    REQUIRE(!repl_meta_loader_set_watermark(loader, 1, ERR));
    repl__buffer batch = fuzz_buffer(w);
    for (int64_t offset = 0; repl__cursor_left(&in); offset++) {
        size_t length = (uint8_t)repl__take_i8(&in);
        const uint8_t *value = repl__take(&in, length);
        if (!value)
            break;
        check_record(w, value, length);
        repl__buffer_clear(&batch);
        repl__build build = repl__build_on(&batch);
        build.base_offset = offset;
        build.leader_epoch = 1;
        repl__build_add(&build, w->wall_ms, NULL, 0, value, length);
        REQUIRE(!repl__build_finish(&build, NULL, ERR));
        if (repl_meta_loader_feed(loader, batch.data, batch.length, ERR))
            break;
    }
    repl__buffer_release(&batch);
    return loader;
}

void fuzz_input(world *w, repl__cursor in)
{
    if ((uint8_t)repl__take_i8(&in) % FORM_COUNT == RECORDS) {
        repl_meta_loader *loader = replay(w, in);
        check_image(w, repl_meta_loader_image(loader));
        repl_meta_loader_free(loader);
        return;
    }
    uint8_t *data = fuzz_copy(w, in);
    fuzz_seal_batches(data, repl__cursor_left(&in));
    repl_meta_image *image = read_image(w, data, repl__cursor_left(&in));
    check_image(w, image);
    repl_meta_image_release(image);
    fuzz_free(w, data);
}

/* Sets whichever of these fields the record has, so that records refer to each other. */
static void put_record(const world *w, int32_t kind, int32_t version, repl__buffer *out)
{
    static const repl_uuid id = {{1, 2, 3}};
    static const char *const numbers[] = {"replicas.0", "isr.0", "leader", "broker_id", "id"};
    const char *name = kind == REPL_META_FEATURE_LEVEL ? "metadata.version" : "t";
    repl_meta_record *record;
    if (repl_meta_record_new(w->engine, kind, version, &record, NULL))
        return;
    repl_meta_record_set_bytes(record, "name", name, strlen(name), NULL);
    repl_meta_record_set_bytes(record, "topic_id", &id, sizeof id, NULL);
    repl_meta_record_set_count(record, "end_points", 1, NULL);
    repl_meta_record_set_number(record, "feature_level", METADATA_VERSION, NULL);
    for (size_t i = 0; i < REPL__COUNT(numbers); i++)
        repl_meta_record_set_number(record, numbers[i], 1, NULL);
    const uint8_t *data;
    size_t length;
    REQUIRE(!repl_meta_record_encode(record, &data, &length, ERR) && length <= UINT8_MAX);
    repl__put_i8(out, (int8_t)length);
    repl__put(out, data, length);
    repl_meta_record_free(record);
}

static void put_small_cluster(const world *w, repl__buffer *out)
{
    repl__put_i8(out, RECORDS);
    put_record(w, REPL_META_FEATURE_LEVEL, 0, out);
    put_record(w, REPL_META_REGISTER_BROKER, 0, out);
    put_record(w, REPL_META_TOPIC, 0, out);
    put_record(w, REPL_META_PARTITION, 0, out);
}

void fuzz_make_seeds(world *w)
{
    repl__buffer seed = fuzz_buffer(w);
    for (int32_t kind = 0; kind <= REPL_META_UNREGISTER_CONTROLLER; kind++) {
        put_small_cluster(w, &seed);
        for (int32_t version = 0; version <= 4; version++)
            put_record(w, kind, version, &seed);
        fuzz_seed(&seed);
    }
    put_small_cluster(w, &seed);
    repl_meta_loader *loader = replay(w, repl__cursor_over(seed.data + 1, seed.length - 1));
    repl__buffer_clear(&seed);
    repl__put_i8(&seed, SNAPSHOT);
    REQUIRE(!write_image(w, repl_meta_loader_image(loader), &seed));
    repl_meta_loader_free(loader);
    fuzz_seed(&seed);
}
