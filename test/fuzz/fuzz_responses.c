/* A follower's or mirror's side of its connections. Each request that it sends gets the next
 * response. Input: a byte that picks the mode, then response frames. Seeds record a real leader. */
#include "fuzz/samples.h"

#define MOST_CONNS 16
#define MOST_TURNS 40
#define TURN_MS 100
#define CORRELATION_IN_REQUEST 8

typedef struct peer {
    repl_conn *conn;
    repl_conn *leader_side; /* While a seed is being recorded. */
} peer;

typedef struct session {
    world *world;
    repl_node *node;
    peer peers[MOST_CONNS];
    repl__cursor responses;
    repl_node *leader;
    world *leader_world;
    repl__buffer *recording;
} session;

static void hang_up(peer *p)
{
    if (p->conn)
        REQUIRE(!repl_conn_lost(p->conn, NULL, ERR));
    if (p->leader_side)
        REQUIRE(!repl_conn_lost(p->leader_side, NULL, ERR));
    *p = (peer){0};
}

static void pick_up(session *s, repl_conn *conn)
{
    peer *p = s->peers;
    while (p->conn && p < s->peers + MOST_CONNS - 1)
        p++;
    hang_up(p);
    p->conn = conn;
    repl_conn_set_user(conn, p);
    if (s->leader)
        REQUIRE(!repl_node_accept(s->leader, "127.0.0.1", 1, REPL_ACCEPT_PEER, NULL,
                                  &p->leader_side, ERR));
    repl_conn_connected(conn, ERR);
}

static void ask_leader(session *s, const peer *p, const uint8_t *request, size_t length,
                       repl__buffer *response)
{
    size_t taken;
    REQUIRE(!repl_conn_receive(p->leader_side, request, length, &taken, ERR));
    while (!repl_output_pending(repl_conn_output(p->leader_side)))
        world_advance(s->leader_world, TURN_MS);
    fuzz_drain(repl_conn_output(p->leader_side), response);
    repl__put(s->recording, response->data, response->length);
}

static void take_response(session *s, const uint8_t *request, repl__buffer *response)
{
    size_t length = (uint32_t)repl__take_i32(&s->responses);
    length = REPL__MIN(length, repl__cursor_left(&s->responses));
    repl__put_i32(response, (int32_t)length);
    repl__put(response, repl__take(&s->responses, length), length);
    if (length >= 4)
        memcpy(response->data + REPL__FRAME_PREFIX_BYTES, request + CORRELATION_IN_REQUEST, 4);
    fuzz_seal_embedded_batches(response->data, response->length);
}

static void answer(session *s, const peer *p)
{
    repl__buffer requests = fuzz_buffer(s->world);
    repl__buffer response = fuzz_buffer(s->world);
    fuzz_drain(repl_conn_output(p->conn), &requests);
    for (size_t at = 0, length, taken; at < requests.length; at += length) {
        length = REPL__FRAME_PREFIX_BYTES + repl__load_u32(requests.data + at);
        repl__buffer_clear(&response);
        if (s->leader)
            ask_leader(s, p, requests.data + at, length, &response);
        else
            take_response(s, requests.data + at, &response);
        repl_conn_receive(p->conn, response.data, response.length, &taken, ERR);
    }
    repl__buffer_release(&requests);
    repl__buffer_release(&response);
}

static void take_turn(session *s)
{
    repl_event event = {.size = sizeof event};
    while (!repl_engine_next_event(s->world->engine, &event)) {
        if (event.kind == REPL_EVENT_CONN_CONNECT)
            pick_up(s, event.subject);
        else if (event.kind == REPL_EVENT_CONN_CLOSE && repl_conn_user(event.subject))
            hang_up(repl_conn_user(event.subject));
        else if (event.kind == REPL_EVENT_CONN_CLOSE)
            REQUIRE(!repl_conn_lost(event.subject, NULL, ERR));
    }
    for (size_t i = 0; i < MOST_CONNS; i++) {
        if (s->peers[i].conn)
            answer(s, &s->peers[i]);
    }
    world_advance(s->world, TURN_MS);
}

static void run(session *s, bool is_mirror, int turns)
{
    repl_engine *engine = s->world->engine;
    repl_node_options options = {sizeof options,
                                 .mode = is_mirror ? REPL_NODE_MIRROR : REPL_NODE_FOLLOW,
                                 .host = "127.0.0.1", .port = 9093, .source = "127.0.0.1:9092"};
    REQUIRE(!repl_engine_set(engine, "node.id", "1", ERR));
    REQUIRE(!repl__fs_make_dirs(&engine->env, "/data", ERR));
    REQUIRE(!repl_node_open(engine, "/data", &options, &s->node, ERR));
    if (is_mirror)
        REQUIRE(!repl_node_add_topic(s->node, SAMPLE_TOPIC, 0, ERR));
    for (; turns && (s->leader || repl__cursor_left(&s->responses)); turns--)
        take_turn(s);
    repl_node_close(s->node, ERR);
    for (size_t i = 0; i < MOST_CONNS; i++)
        hang_up(&s->peers[i]);
    take_turn(s);
}

void fuzz_input(world *w, repl__cursor in)
{
    bool is_mirror = repl__take_i8(&in) & 1;
    run(&(session){.world = w, .responses = in}, is_mirror, MOST_TURNS);
}

void fuzz_make_seeds(world *w)
{
    /* With the follower's random numbers, the leader would have its directory id too. */
    world *leader_world = world_new(2, 0);
    repl_node *leader = sample_leader(leader_world);
    repl__buffer seed = fuzz_buffer(w);
    repl_log *log;
    sample_batch(w, REPL_CODEC_NONE, -1, &seed);
    REQUIRE(!repl_store_get(repl_node_store(leader), SAMPLE_TOPIC, 0, &log, ERR));
    REQUIRE(!repl_log_append(log, seed.data, seed.length, NULL, ERR));
    REQUIRE(!repl_log_sync(log, ERR));
    for (int is_mirror = 0; is_mirror < 2; is_mirror++) {
        session s = {fuzz_world(), .leader = leader, .leader_world = leader_world,
                     .recording = &seed};
        repl__buffer_clear(&seed);
        repl__put_i8(&seed, (int8_t)is_mirror);
        run(&s, is_mirror, MOST_TURNS / 2);
        REQUIRE(memfs_total_bytes(s.world->disk) > 0 && memfs_exists(s.world->disk, "/data/t-0"));
        world_free(s.world);
        fuzz_seed(&seed);
    }
    REQUIRE(!repl_node_close(leader, ERR));
    world_free(leader_world);
}
