/* A leader's side of a connection. Whatever arrives, its directory must stay sound.
 * Input: request frames. */
#include "fuzz/samples.h"
#include "protocol/produce.h"

#define LONGEST_WAIT_MS 1000

void fuzz_input(world *w, repl__cursor in)
{
    size_t length = repl__cursor_left(&in);
    uint8_t *data = fuzz_copy(w, in);
    fuzz_seal_embedded_batches(data, length);
    repl_node *node = sample_leader(w);
    repl_conn *conn;
    REQUIRE(!repl_node_accept(node, "127.0.0.1", 1, REPL_ACCEPT_PEER, NULL, &conn, ERR));
    repl__buffer replies = fuzz_buffer(w);
    for (size_t at = 0, taken = 1; at < length && taken; at += taken) {
        taken = 0;
        repl_conn_receive(conn, data + at, length - at, &taken, ERR);
        world_advance(w, LONGEST_WAIT_MS);
        repl__buffer_clear(&replies);
        fuzz_drain(repl_conn_output(conn), &replies);
    }
    REQUIRE(!repl_conn_lost(conn, NULL, ERR));
    REQUIRE(!repl_node_close(node, ERR));
    repl_verify_summary summary = {.size = sizeof summary};
    REQUIRE(!repl_verify(w->engine, "/data", NULL, &summary, ERR) && !summary.damaged);
    repl__buffer_release(&replies);
    fuzz_free(w, data);
}

static void put_request(const world *w, const repl__api *api, int16_t version, repl__buffer *out)
{
    repl__arena arena = repl__arena_on(&w->engine->env.mem);
    repl__buffer records = fuzz_buffer(w);
    sample_batch(w, REPL_CODEC_NONE, -1, &records);
    repl_output *output;
    REQUIRE(!repl_output_new(w->engine, &output, ERR));
    repl__request_header header = {api->key, version, 1, repl__span_of("fuzz")};
    REQUIRE(!repl__request_write(api, &header, sample_message(api->request, &arena, &records),
                                 output, ERR));
    fuzz_drain(output, out);
    repl_output_free(output);
    repl__buffer_release(&records);
    repl__arena_release(&arena);
}

void fuzz_make_seeds(world *w)
{
    repl__buffer seed = fuzz_buffer(w);
    for (size_t i = 0; i < sample_api_count; i++) {
        const repl__api *api = sample_apis[i];
        for (int16_t version = api->min_version; version <= api->max_version; version++) {
            put_request(w, &repl__produce_api, 9, &seed);
            put_request(w, api, version, &seed);
            fuzz_seed(&seed);
        }
    }
}
