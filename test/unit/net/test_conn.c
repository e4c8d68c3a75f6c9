#include "base/output.h"
#include "net/conn.h"
#include "support/test.h"
#include "support/world.h"

#define MIB (1 << 20)
#define PEERS 20

typedef struct peer {
    repl_conn *conn;
    size_t frames, bytes, reply_bytes;
    const uint8_t *last_frame;
    int result;
    bool closed;
} peer;

static world *w;
static repl__conn_pool pool;
static peer peers[PEERS];
static uint8_t zeros[2 * MIB];

static int on_frame(void *owner, uint8_t *data, size_t length, repl_error *err)
{
    peer *self = owner;
    self->last_frame = data;
    if (self->result)
        return repl__fail(err, self->result, "the owner refused");
    self->frames++;
    self->bytes += length;
    repl__put(&repl_conn_output(self->conn)->bytes, zeros, self->reply_bytes);
    repl__conn_flush(self->conn);
    return 0;
}

static void on_closed(void *owner, const repl_error *cause)
{
    peer *self = owner;
    ck_assert(!self->closed && cause->code);
    self->closed = true;
}

static const repl__conn_hooks hooks = {.frame = on_frame, .closed = on_closed};

static void start(const char *setting, const char *value)
{
    w = world_new(1, 0);
    if (setting)
        OK(repl_engine_set(w->engine, setting, value, ERR));
    repl__conn_pool_init(&pool);
    for (peer *p = peers; p < peers + PEERS; p++) {
        *p = (peer){0};
        OK(repl__conn_accept(w->engine, &pool, NULL, &hooks, p, &p->conn, ERR));
    }
}

static void finish(void)
{
    for (peer *p = peers; p < peers + PEERS; p++) {
        OK(repl_conn_lost(p->conn, NULL, ERR));
        ck_assert(p->closed);
    }
    ck_assert(!pool.count && !pool.input_bytes && !pool.output_bytes);
    world_free(w);
}

static size_t feed(peer *p, const void *data, size_t length)
{
    size_t taken = 0;
    int rc = repl_conn_receive(p->conn, data, length, &taken, ERR);
    ck_assert_int_eq(rc, taken < length ? REPL_EAGAIN : 0);
    return taken;
}

static size_t announce(peer *p, int32_t length)
{
    uint8_t prefix[4];
    repl__store_i32(prefix, length);
    return feed(p, prefix, sizeof prefix);
}

static bool raised(uint32_t kind, const peer *p)
{
    bool found = false;
    repl_event event = {.size = sizeof event};
    while (!repl_engine_next_event(w->engine, &event))
        found |= event.kind == kind && event.subject == p->conn;
    return found;
}

static void expect_closed(const peer *p, const char *reason)
{
    ck_assert(p->closed && raised(REPL_EVENT_CONN_CLOSE, p));
    ck_assert_ptr_nonnull(strstr(repl_conn_close_reason(p->conn), reason));
}

TEST(flood_of_pipelined_frames_is_served_over_many_turns)
{
    const size_t count = MIB / 4;
    start(NULL, NULL);
    size_t sent = feed(peers, zeros, MIB);
    ck_assert(peers[0].frames > 0 && peers[0].frames <= 500);
    announce(&peers[1], 0);
    ck_assert_uint_eq(peers[1].frames, 1);
    while (peers[0].frames < count) {
        size_t before = peers[0].frames;
        if (repl_engine_timeout_ms(w->engine) == 0)
            OK(repl_engine_tick(w->engine, ERR));
        else
            sent += feed(peers, zeros, MIB - sent);
        ck_assert(peers[0].frames > before && peers[0].frames - before <= 500);
    }
    finish();
}

TEST_LOOP(frames_come_whole_however_the_input_is_cut, 8)
{
    start(NULL, NULL);
    w->random_state += (uint64_t)_i;
    repl__buffer stream = repl__buffer_on(&w->engine->env.mem);
    size_t total = 0;
    for (int i = 0; i < 100; i++) {
        size_t length = world_random(w, i % 10 ? 50 : 100000);
        repl__put_i32(&stream, (int32_t)length);
        repl__put(&stream, zeros, length);
        total += length;
    }
    for (size_t at = 0, piece; at < stream.length; at += piece) {
        piece = 1 + world_random(w, (uint64_t)1 << (3 + 2 * _i));
        piece = REPL__MIN(piece, stream.length - at);
        uint8_t *room = NULL;
        size_t capacity = 0;
        OK(repl_conn_receive_buffer(peers->conn, &room, &capacity, ERR));
        piece = REPL__MIN(piece, capacity);
        memcpy(room, stream.data + at, piece);
        OK(repl_conn_received(peers->conn, piece, ERR));
    }
    ck_assert_uint_eq(feed(&peers[1], stream.data, stream.length), stream.length);
    for (int i = 0; i < 2; i++)
        ck_assert(peers[i].frames == 100 && peers[i].bytes == total);
    ck_assert_uint_eq(pool.received_bytes, 2 * stream.length);
    repl__buffer_release(&stream);
    finish();
}

TEST(a_bad_length_closes_only_its_connection_and_a_large_one_costs_nothing)
{
    start(NULL, NULL);
    uint64_t before = w->allocations;
    announce(&peers[0], 100 * MIB + 1);
    expect_closed(&peers[0], "socket.request.max.bytes");
    announce(&peers[1], -1);
    expect_closed(&peers[1], "a frame of -1 bytes");
    announce(&peers[2], 0x16030100);
    expect_closed(&peers[2], "TLS");
    announce(&peers[3], 100 * MIB);
    ck_assert_uint_eq(w->allocations, before);
    ck_assert(!peers[3].closed);
    finish();
}

TEST(a_held_frame_stays_put_and_comes_again)
{
    start(NULL, NULL);
    peers->result = REPL_EAGAIN;
    feed(peers, "\0\0\0\1a\0\0\0\1b", 10);
    const uint8_t *held = peers->last_frame;
    ck_assert_uint_eq(feed(peers, "\0", 1), 0);
    world_advance(w, 599999);
    ck_assert(!peers->closed && *held == 'a' && !raised(REPL_EVENT_CONN_READABLE, peers));
    peers->result = 0;
    repl__conn_resume(peers->conn);
    OK(repl_engine_tick(w->engine, ERR));
    ck_assert(peers->frames == 2 && raised(REPL_EVENT_CONN_READABLE, peers));
    peers->result = REPL_EPROTOCOL;
    announce(peers, 0);
    expect_closed(peers, "the owner refused");
    finish();
}

TEST(large_requests_share_the_budget_and_small_ones_never_wait)
{
    start("repl.connections.max.buffer.bytes", "1048576");
    size_t sent[PEERS] = {0};
    for (size_t i = 1; i < PEERS; i++) {
        announce(&peers[i], MIB);
        sent[i] = feed(&peers[i], zeros, MIB - 1);
    }
    ck_assert_uint_le(pool.input_bytes, 2 * MIB + 4);
    announce(peers, 0);
    ck_assert_uint_eq(peers->frames, 1);
    for (int round = 0; round < PEERS; round++) {
        for (size_t i = 1; i < PEERS; i++)
            sent[i] += feed(&peers[i], zeros, MIB - sent[i]);
        ck_assert_uint_le(pool.input_bytes, 2 * MIB + 4);
    }
    for (size_t i = 1; i < PEERS; i++)
        ck_assert_uint_eq(peers[i].bytes, MIB);
    world_advance(w, 10000);
    ck_assert_uint_eq(pool.input_bytes, 0);
    finish();
}

TEST(a_trickle_cannot_keep_the_budget_from_others)
{
    start("repl.connections.max.buffer.bytes", "1");
    for (int i = 0; i < 2; i++) {
        announce(&peers[i], MIB);
        ck_assert_int_eq(feed(&peers[i], zeros, 10000) == 10000, i == 0);
    }
    for (int second = 0; second < 30; second++) {
        feed(peers, zeros, 1);
        world_advance(w, 1000);
    }
    ck_assert(peers[0].closed && !peers[1].closed);
    ck_assert(raised(REPL_EVENT_CONN_READABLE, &peers[1]));
    finish();
}

TEST(a_held_frame_cannot_keep_the_budget_from_others)
{
    start("repl.connections.max.buffer.bytes", "1");
    peers->result = REPL_EAGAIN;
    announce(peers, MIB);
    ck_assert_uint_eq(feed(peers, zeros, MIB), MIB);
    world_advance(w, 60000);
    announce(&peers[1], MIB);
    size_t sent = feed(&peers[1], zeros, MIB);
    world_advance(w, 29999);
    ck_assert(sent < MIB && !peers->closed);
    world_advance(w, 1);
    expect_closed(peers, "others waited");
    feed(&peers[1], zeros, MIB - sent);
    ck_assert_uint_eq(peers[1].bytes, MIB);
    finish();
}

TEST(a_held_frame_does_not_keep_a_silent_connection_open)
{
    start(NULL, NULL);
    peers->result = REPL_EAGAIN;
    announce(peers, 0);
    world_advance(w, 600000);
    expect_closed(peers, "idle");
    finish();
}

TEST(a_peer_that_does_not_read_gets_no_more_and_is_dropped)
{
    start(NULL, NULL);
    peers->reply_bytes = MIB / 2;
    feed(peers, zeros, 40);
    ck_assert_uint_eq(peers->frames, 2);
    OK(repl_output_advance(repl_conn_output(peers->conn), MIB / 2, ERR));
    ck_assert_uint_eq(peers->frames, 3);
    world_advance(w, 29999);
    ck_assert(!peers->closed);
    world_advance(w, 1);
    expect_closed(peers, "does not read");
    finish();
}

TEST(many_peers_that_do_not_read_cannot_exhaust_memory)
{
    start("repl.connections.max.buffer.bytes", "2097152");
    for (peer *p = peers; p < peers + PEERS; p++) {
        p->reply_bytes = MIB;
        announce(p, 0);
        ck_assert_uint_le(pool.output_bytes, 4 * MIB);
    }
    expect_closed(peers, "repl.connections.max.buffer.bytes");
    ck_assert(!peers[PEERS - 1].closed);
    finish();
}

TEST(idle_and_stalled_peers_are_dropped_and_connections_are_capped)
{
    start("max.connections", "20");
    repl_conn *extra = NULL;
    FAILS(repl__conn_accept(w->engine, &pool, NULL, &hooks, NULL, &extra, ERR), REPL_ELIMIT,
          "max.connections");
    announce(&peers[0], 10);
    world_advance(w, 30000);
    expect_closed(&peers[0], "partway");
    announce(&peers[1], 0);
    world_advance(w, 570000);
    expect_closed(&peers[2], "idle");
    ck_assert(!peers[1].closed);
    finish();
}

TEST(running_out_of_memory_for_a_frame_closes_the_connection)
{
    start(NULL, NULL);
    announce(peers, MIB);
    w->fail_allocation = w->allocations + 1;
    ck_assert_uint_lt(feed(peers, zeros, MIB), MIB);
    expect_closed(peers, "out of memory");
    finish();
}
