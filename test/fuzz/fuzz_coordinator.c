/* The records of both internal topics. Each is dumped, and a node loads them all and runs on.
 * Input: a byte for the topic, then keys and values with int16 lengths; -1 is a tombstone. */
#include "fuzz/samples.h"
#include "protocol/group_records.h"
#include "protocol/txn_coordinator.h"

#define RUN_MS 3000

static const char *const topics[] = {"__consumer_offsets", "__transaction_state"};
static const repl__record_schema *const *const schemas[] = {repl__group_schemas, repl__txn_schemas};

static void touch(void *user, const repl_dump_field *field)
{
    for (size_t i = 0; i < field->length; i++)
        *(uint8_t *)user ^= field->data[i];
}

static const uint8_t *take_bytes(repl__cursor *in, size_t *length)
{
    int16_t wanted = repl__take_i16(in);
    const uint8_t *start = in->at;
    *length = REPL__MIN((size_t)REPL__MAX(wanted, 0), repl__cursor_left(in));
    in->at += *length;
    return wanted < 0 ? NULL : start;
}

void fuzz_input(world *w, repl__cursor in)
{
    const char *topic = topics[repl__take_i8(&in) & 1];
    repl_node *node = sample_leader(w);
    repl_log *log = NULL;
    repl_builder *builder = NULL;
    REQUIRE(!repl_node_add_topic(node, topic, 1, ERR));
    REQUIRE(!repl_store_get(repl_node_store(node), topic, 0, &log, ERR));
    REQUIRE(!repl_builder_new(w->engine, REPL_CODEC_NONE, &builder, ERR));
    while (repl__cursor_left(&in) >= 2 * sizeof(int16_t)) {
        repl_record record = {.size = sizeof record, .timestamp = w->wall_ms};
        record.key = take_bytes(&in, &record.key_length);
        record.value = take_bytes(&in, &record.value_length);
        (void)repl_dump_decode(w->engine, topic, &record, touch, &(uint8_t){0}, ERR);
        const uint8_t *batch = NULL;
        size_t length = 0;
        REQUIRE(!repl_builder_add(builder, &record, ERR));
        REQUIRE(!repl_builder_finish(builder, &batch, &length, ERR));
        REQUIRE(!repl_log_append(log, batch, length, NULL, ERR) || !record.key);
    }
    repl_builder_free(builder);
    REQUIRE(!repl_node_close(node, ERR));
    node = sample_leader(w);
    world_advance(w, RUN_MS);
    repl_node_stats stats = {.size = sizeof stats};
    REQUIRE(!repl_node_get_stats(node, &stats, ERR) && stats.state == REPL_NODE_RUNNING);
    REQUIRE(!repl_node_close(node, ERR));
}

static void put_record(const world *w, const repl__record_schema *schema, int16_t version,
                       repl__buffer *seed)
{
    repl__arena arena = repl__arena_on(&w->engine->env.mem);
    repl__buffer bytes = fuzz_buffer(w);
    size_t key_length = 0;
    const void *key = sample_message(schema->key, &arena, &bytes);
    const void *value = schema->value ? sample_message(schema->value, &arena, &bytes) : NULL;
    REQUIRE(!repl__keyed_record_write(schema, key, version, value, &bytes, &key_length, ERR));
    repl__put_i16(seed, (int16_t)key_length);
    repl__put(seed, bytes.data, key_length);
    repl__put_i16(seed, (int16_t)(value ? (int)(bytes.length - key_length) : -1));
    repl__put(seed, bytes.data + key_length, bytes.length - key_length);
    repl__buffer_release(&bytes);
    repl__arena_release(&arena);
}

/* Each record alone in each version, and one of every type together. */
void fuzz_make_seeds(world *w)
{
    repl__buffer seed = fuzz_buffer(w);
    for (size_t topic = 0; topic < REPL__COUNT(topics); topic++) {
        for (const repl__record_schema *const *schema = schemas[topic]; *schema; schema++) {
            for (int16_t version = 0; version <= (*schema)->max_version; version++) {
                repl__put_i8(&seed, (int8_t)topic);
                put_record(w, *schema, version, &seed);
                fuzz_seed(&seed);
            }
        }
        repl__put_i8(&seed, (int8_t)topic);
        for (const repl__record_schema *const *schema = schemas[topic]; *schema; schema++)
            put_record(w, *schema, (*schema)->max_version, &seed);
        fuzz_seed(&seed);
    }
}
