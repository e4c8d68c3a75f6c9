/* Many partitions in one session with a real node, under seeded seeks, pauses and lost connections.
 */
#include <librepl/repl.h>
#include <string.h>

#include "support/net.h"
#include "support/test.h"

#define PARTITIONS 3
#define STREAMS (2 * PARTITIONS)
#define PORT 9092

typedef struct stream {
    const char *topic;
    int32_t partition;
    int64_t end, expected;
    bool assigned, paused;
} stream;

static world *near, *far;
static net *n;
static repl_node *node;
static repl_reader *reader;
static stream streams[STREAMS];

static int accept_reader(void *context, repl_conn **out)
{
    (void)context;
    return repl_node_accept(node, NULL, 0, 0, NULL, out, ERR);
}

static void append(stream *s)
{
    repl_log *log = NULL;
    repl_builder *builder = NULL;
    OK(repl_store_get(repl_node_store(node), s->topic, s->partition, &log, ERR));
    int32_t codec = world_random(near, 2) ? REPL_CODEC_LZ4 : REPL_CODEC_NONE;
    OK(repl_builder_new(far->engine, codec, &builder, ERR));
    for (uint64_t left = 1 + world_random(near, 5); left; left--, s->end++) {
        int64_t value[] = {s - streams, s->end};
        repl_record record = {
            .size = sizeof record, .value = (const uint8_t *)value, .value_length = sizeof value};
        OK(repl_builder_add(builder, &record, ERR));
    }
    const uint8_t *batch = NULL;
    size_t length = 0;
    OK(repl_builder_finish(builder, &batch, &length, ERR));
    OK(repl_log_append(log, batch, length, NULL, ERR));
    repl_builder_free(builder);
}

static void take_records(uint64_t most)
{
    repl_record record = {.size = sizeof record};
    repl_reader_partition source = {.size = sizeof source};
    for (int rc; most && (rc = repl_reader_next(reader, &record, &source, ERR)) != REPL_EAGAIN;
         most--) {
        OK(rc);
        stream *s = &streams[(*source.topic - 'a') * PARTITIONS + source.partition];
        int64_t value[2];
        ck_assert_uint_eq(record.value_length, sizeof value);
        memcpy(value, record.value, sizeof value);
        ck_assert(s->assigned && !s->paused && record.offset == s->expected++);
        ck_assert(value[0] == s - streams && value[1] == record.offset);
    }
}

static void move(stream *s)
{
    s->expected = (int64_t)world_random(near, (uint64_t)s->end + 1);
    int64_t offset = s->expected ? s->expected : REPL_READER_EARLIEST;
    OK((s->assigned ? repl_reader_seek : repl_reader_assign)(reader, s->topic, s->partition, offset,
                                                             ERR));
    s->assigned = true;
}

static void set_paused(stream *s, bool paused)
{
    OK((paused ? repl_reader_pause : repl_reader_resume)(reader, s->topic, s->partition, ERR));
    s->paused = paused;
}

static void act(stream *s)
{
    uint64_t choice = world_random(near, 100);
    if (choice < 15) {
        append(s);
    } else if (choice < 20 || !s->assigned) {
        move(s);
    } else if (choice < 24) {
        set_paused(s, !s->paused);
    } else if (choice < 26) {
        OK(repl_reader_unassign(reader, s->topic, s->partition, ERR));
        s->assigned = s->paused = false;
    } else if (choice < 27) {
        net_cut(n, near);
    } else if (choice < 55) {
        take_records(world_random(near, 20));
    } else if (choice < 85) {
        net_step(n);
    } else {
        net_advance(n, 100);
    }
}

TEST_LOOP(each_partition_comes_in_order_from_where_it_was_last_put, 12)
{
    near = world_new((uint64_t)_i, 0);
    far = world_new(1, 0);
    n = net_new((uint64_t)_i);
    net_join(n, near);
    net_listen(n, far, PORT, accept_reader, NULL);
    net_set_piece_bytes(n, _i % 2 ? 300 : 0);
    repl_store_options store = {.size = sizeof store, .flags = REPL_STORE_CREATE};
    repl_node_options options = {
        .size = sizeof options, .host = "node", .port = PORT, .store = &store};
    OK(repl_node_open(far->engine, "/data", &options, &node, ERR));
    OK(repl_node_add_topic(node, "a", PARTITIONS, ERR));
    OK(repl_node_add_topic(node, "b", PARTITIONS, ERR));
    OK(repl_engine_set(near->engine, "repl.reader.fetch.max.bytes", "700", ERR));
    OK(repl_reader_open(near->engine, "node:9092", 0, &reader, ERR));
    for (int i = 0; i < STREAMS; i++)
        streams[i] = (stream){.topic = i < PARTITIONS ? "a" : "b", .partition = i % PARTITIONS};
    for (int step = 0; step < 1500; step++)
        act(&streams[world_random(near, (uint64_t)STREAMS)]);
    for (stream *s = streams; s < streams + STREAMS; s++) {
        if (!s->assigned)
            move(s);
        set_paused(s, false);
    }
    for (int step = 0; step < 200; step++) {
        net_advance(n, 100);
        take_records(UINT64_MAX);
    }
    for (stream *s = streams; s < streams + STREAMS; s++) {
        repl_reader_partition state = {.size = sizeof state};
        OK(repl_reader_status(reader, s->topic, s->partition, &state, ERR));
        ck_assert(s->end > 0 && s->expected == s->end && state.end_offset == s->end);
    }
    OK(repl_reader_close(reader, ERR));
    OK(repl_node_close(node, ERR));
    net_free(n);
    world_free(near);
    world_free(far);
}
