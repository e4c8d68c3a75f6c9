/* What a node reads from a cluster's store. Input: objects, each a byte of kind, a byte of offset,
 * two bytes of length and the content. The last kind is a name, of an empty object. */
#include <stdio.h>

#include "fuzz/harness.h"
#include "log/sealed_file.h"
#include "quorum/cluster/format.h"
#include "quorum/cluster/identity.h"
#include "record/build.h"

enum {
    IDENTITY = REPL__CLUSTER_FLOOR + 1,
    NAME,
    KIND_COUNT
};

#define CLUSTER_ID "fuzzed"
#define EPOCH 1
#define MOST_OBJECTS 16

static void put_object(world *w, repl__cursor *in)
{
    int kind = (uint8_t)repl__take_i8(in) % KIND_COUNT;
    repl__snapshot_id id = {(uint8_t)repl__take_i8(in), EPOCH};
    size_t length = (uint16_t)repl__take_i16(in);
    length = REPL__MIN(length, repl__cursor_left(in));
    const uint8_t *given = repl__take(in, length);
    if (!given)
        return;
    uint8_t *data = fuzz_copy(w, repl__cursor_over(given, length));
    char key[REPL__CLUSTER_KEY_BYTES] = REPL__CLUSTER_IDENTITY_KEY;
    if (kind < IDENTITY)
        repl__cluster_key(key, (repl__cluster_object_kind)kind, id);
    if (kind == NAME) {
        for (size_t i = 0; i < length; i++)
            data[i] = data[i] == '/' ? '_' : data[i];
        (void)snprintf(key, sizeof key, "cluster/log/0%.*s", (int)length, (const char *)data);
        length = 0;
    }
    fuzz_seal_embedded_batches(data, length);
    if (kind != REPL__CLUSTER_SNAPSHOT && length >= REPL__SEAL_BYTES)
        repl__seal(data, length);
    char path[sizeof key + 8];
    (void)snprintf(path, sizeof path, "/store/%s", key);
    memfs_put(w->disk, path, data, length);
    fuzz_free(w, data);
}

/* Returns the offset that the log was read to, or -1 for a store that was refused. */
static int64_t read_store(world *w, repl__cursor in)
{
    for (int i = 0; i < MOST_OBJECTS && repl__cursor_left(&in); i++)
        put_object(w, &in);
    const repl_tier_options place = {sizeof place, REPL_TIER_READ_ONLY, NULL, "/store", NULL};
    repl_observer_options options = {.size = sizeof options};
    repl_meta_loader *loader = NULL;
    repl_observer *observer = NULL;
    if (repl_tier_open(w->engine, &place, &options.cluster, ERR))
        return -1;
    REQUIRE(!repl_meta_loader_new(w->engine, NULL, &loader, ERR));
    REQUIRE(!repl_observer_open(w->engine, loader, &options, &observer, ERR));
    world_advance(w, 1000);
    repl_observer_state state = {.size = sizeof state};
    int rc = repl_observer_status(observer, &state, ERR);
    (void)repl_observer_close(observer, NULL);
    repl_meta_loader_free(loader);
    repl_tier_close(options.cluster);
    world_advance(w, 1);
    return rc ? -1 : state.end_offset;
}

void fuzz_input(world *w, repl__cursor in)
{
    (void)read_store(w, in);
}

static void add_object(repl__buffer *seed, int kind, int offset, repl__buffer *content)
{
    repl__put_i8(seed, (int8_t)kind);
    repl__put_i8(seed, (int8_t)offset);
    repl__put_i16(seed, (int16_t)content->length);
    repl__put(seed, content->data, content->length);
    repl__buffer_clear(content);
}

/* It sets the metadata version, in the loader too. */
static void add_entry(world *w, repl__buffer *seed, repl_meta_loader *loader, int offset)
{
    repl_meta_record *record;
    const uint8_t *value;
    size_t length;
    REQUIRE(!repl_meta_record_new(w->engine, REPL_META_FEATURE_LEVEL, 0, &record, ERR));
    REQUIRE(!repl_meta_record_set_bytes(record, "name", "metadata.version", 16, ERR));
    REQUIRE(!repl_meta_record_set_number(record, "feature_level", 25, ERR));
    REQUIRE(!repl_meta_record_encode(record, &value, &length, ERR));
    repl__buffer batch = fuzz_buffer(w);
    repl__buffer content = fuzz_buffer(w);
    repl__build build = repl__build_on(&batch);
    repl__build_add(&build, w->wall_ms, NULL, 0, value, length);
    REQUIRE(!repl__build_finish(&build, NULL, ERR));
    repl__store_i64(batch.data, offset);
    repl__store_i32(batch.data + 12, EPOCH);
    REQUIRE(!repl_meta_loader_set_watermark(loader, offset + 1, ERR));
    REQUIRE(!repl_meta_loader_feed(loader, batch.data, batch.length, ERR));
    repl__cluster_entry entry = {.author.node_id = 1, .batches = {batch.data, batch.length}};
    REQUIRE(repl__address_set(&entry.author.address, repl__span_of("host"), 9092));
    repl__cluster_entry_format(&entry, CLUSTER_ID, 1, &content);
    add_object(seed, REPL__CLUSTER_ENTRY, offset, &content);
    repl__buffer_release(&content);
    repl__buffer_release(&batch);
    repl_meta_record_free(record);
}

void fuzz_make_seeds(world *w)
{
    repl__buffer seed = fuzz_buffer(w);
    repl__buffer content = fuzz_buffer(w);
    repl_meta_loader *loader;
    repl_meta_writer *writer;
    const uint8_t *data;
    size_t length;
    REQUIRE(!repl_meta_loader_new(w->engine, NULL, &loader, ERR));
    repl__seal_begin(&content);
    repl__put(&content, "\0" CLUSTER_ID, sizeof CLUSTER_ID);
    add_object(&seed, IDENTITY, 0, &content);
    add_entry(w, &seed, loader, 0);
    REQUIRE(!repl_meta_writer_new(w->engine, repl_meta_loader_image(loader), NULL, &writer, ERR));
    while (!repl_meta_writer_next(writer, &data, &length, ERR))
        repl__put(&content, data, length);
    repl_meta_writer_free(writer);
    add_object(&seed, REPL__CLUSTER_SNAPSHOT, 1, &content);
    add_object(&seed, REPL__CLUSTER_FLOOR, 1, &content);
    add_entry(w, &seed, loader, 1);
    add_entry(w, &seed, loader, 2);
    repl__put_format(&content, "%019d-%010d.floor", 0, EPOCH);
    add_object(&seed, NAME, 0, &content);
    REQUIRE(read_store(w, repl__cursor_over(seed.data, seed.length)) == 3);
    fuzz_seed(&seed);
    repl__buffer_release(&content);
    repl_meta_loader_free(loader);
}
