/* Input past a limit that the manual states is refused before memory is spent on it. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "protocol/delete_records.h"
#include "protocol/epoch_end.h"
#include "protocol/list_offsets.h"
#include "rig.h"

#define KIB ((size_t)1 << 10)
#define MIB ((size_t)1 << 20)

static void expect_peak_below(const world *w, size_t bytes)
{
    ck_assert_uint_lt(w->peak_bytes, bytes);
}

static repl_log *log_of(const site *s)
{
    repl_store_partition stored = {.size = sizeof stored};
    OK(repl_store_partition_at(repl_node_store(s->node), 0, &stored, ERR));
    return stored.log;
}

/* The body is the head, a compact array of that many equal items, and zeros for what follows. */
typedef struct flood {
    const repl__api *api;
    int16_t version;
    const char *head, *item;
    size_t head_bytes, item_bytes;
} flood;

static void send_flood(guest *g, const flood *shape, uint32_t items)
{
    repl__buffer body = {.mem = &g->rig->clients->engine->env.mem};
    repl__put_i32(&body, 0);
    repl__put_i16(&body, shape->api->key);
    repl__put_i16(&body, shape->version);
    repl__put(&body, "\0\0\0\0\0\0\0", 7); /* Correlation id, client id, tags. */
    repl__put(&body, shape->head, shape->head_bytes);
    repl__put_uvarint(&body, items + 1);
    for (uint32_t i = 0; i < items; i++)
        repl__put(&body, shape->item, shape->item_bytes);
    repl__put(&body, "\0\0\0\0\0\0\0\0", 8);
    repl__store_u32(body.data, (uint32_t)body.length - 4);
    guest_send_bytes(g, body.data, body.length);
    repl__buffer_release(&body);
}

TEST_LOOP(a_request_of_millions_of_tiny_items_is_refused_undecoded, 6)
{
    const flood shapes[] = {
        {&repl__metadata_api, 9, "", "\1\0", 0, 2},
        {&repl__produce_api, 9, "\0\0\1\0\0\0\0", "\1\1\0", 7, 3},
        {&repl__list_offsets_api, 6, "\377\377\377\377\0", "\1\1\0", 5, 3},
        {&repl__epoch_end_api, 4, "\377\377\377\377", "\1\1\0", 4, 3},
        {&repl__delete_records_api, 2, "", "\1\1\0", 0, 3},
        {&repl__fetch_api, 12, "\377\377\377\377\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0",
         "\1\1\0", 25, 3},
    };
    /* Decoded items are smaller where pointers are. */
    const uint32_t items = 2200000 * (uint32_t)(8 / sizeof(void *));
    rig *r = rig_new();
    site *s = site_leading(r, 1);
    guest *bystander = guest_new(s);
    guest *g = guest_new(s);
    send_flood(g, &shapes[_i], items);
    net_run(r->n);
    ck_assert_ptr_null(g->conn);
    ck_assert_uint_eq(site_stats(s).bad_requests, 1);
    /* Growing the frame's buffer may hold two copies for a moment. */
    expect_peak_below(s->w, 2 * shapes[_i].item_bytes * items + MIB);
    ck_assert_int_eq(guest_produce(bystander, "t", 1), 0);
    rig_free(r);
}

TEST(too_many_partitions_make_none)
{
    rig *r = rig_new();
    site *s = site_leading(r, 1);
    FAILS(repl_node_add_topic(s->node, "wide", 1048577, ERR), REPL_EINVAL, "1048576");
    ck_assert_uint_eq(site_stats(s).partitions, 1);
    expect_peak_below(s->w, MIB);

    site *hosted = site_new(r, 2);
    OK(site_start(hosted, REPL_NODE_HOSTED, NULL));
    repl_assignment far = {
        .size = sizeof far, .topic = "t", .topic_id = {{7}}, .leader = -1, .partition = 1048576};
    FAILS(repl_node_assign(hosted->node, &far, ERR), REPL_EINVAL, "1048575");
    expect_peak_below(hosted->w, MIB);
    rig_free(r);
}

TEST(a_peer_that_only_fetches_becomes_no_replica)
{
    rig *r = rig_new();
    site *s = site_leading(r, 0);
    ck_assert_int_eq(guest_fetch(guest_new(s), "t", 0, 1).error, KAFKA_NOT_LEADER_OR_FOLLOWER);
    ck_assert_uint_eq(site_partition(s, "t").replica_count, 1);
    rig_free(r);
}

TEST(the_controller_takes_none_of_the_clients_connections)
{
    rig *r = rig_new();
    site *s = site_new(r, 0);
    site_set(s, "max.connections", "1");
    OK(site_start(s, REPL_NODE_STANDALONE, NULL));
    ck_assert_int_ge(guest_producer_id(guest_new(s)), 0);
    ck_assert_uint_eq(site_stats(s).connections, 1);
    rig_free(r);
}

static int produce_as(guest *g, int64_t producer_id, int32_t sequence)
{
    OK(repl_builder_set_producer(g->rig->builder, producer_id, 0, sequence, 0, ERR));
    return guest_produce(g, "t", 1);
}

TEST(a_partition_takes_no_new_producer_past_its_limit)
{
    rig *r = rig_new();
    site *s = site_leading(r, 0);
    site_set(s, "repl.partition.max.producers", "2");
    guest *g = guest_new(s);
    ck_assert_int_eq(produce_as(g, 1, 0), 0);
    ck_assert_int_eq(produce_as(g, 2, 0), 0);
    ck_assert_int_eq(produce_as(g, 3, 0), KAFKA_POLICY_VIOLATION);
    ck_assert_int_eq(produce_as(g, 2, 1), 0);
    ck_assert_int_eq(produce_as(g, -1, -1), 0);
    ck_assert_int_eq(site_partition(s, "t").end_offset, 4);
    net_advance(r->n, 2 * 86400000);
    ck_assert_int_eq(produce_as(guest_new(s), 3, 0), 0);
    rig_free(r);
}

TEST(a_response_past_the_limit_is_not_buffered)
{
    rig *r = rig_new();
    site *leader = site_leading(r, 1);
    guest *g = guest_new(leader);
    ck_assert_int_eq(guest_produce(g, "t", 1000), 0);
    site *follower = site_new(r, 2);
    site_set(follower, "repl.socket.response.max.bytes", "1024");
    OK(site_start(follower, REPL_NODE_FOLLOW, leader));
    rig_converge(r);
    site_expect_message(follower, "repl.socket.response.max.bytes");
    ck_assert_int_eq(site_partition(follower, "t").end_offset, 0);
    rig_free(r);
}

TEST(cursors_are_limited_in_number_and_name)
{
    rig *r = rig_new();
    site *s = site_leading(r, 1);
    char name[257] = {0};
    memset(name, 'c', 256);
    FAILS(repl_log_set_cursor(log_of(s), name, 0, ERR), REPL_EINVAL, "255");
    for (int i = 0; i < 1024; i++) {
        (void)snprintf(name, sizeof name, "%d", i);
        OK(repl_log_set_cursor(log_of(s), name, 0, ERR));
    }
    FAILS(repl_log_set_cursor(log_of(s), "more", 0, ERR), REPL_ELIMIT, "1024");
    expect_peak_below(s->w, MIB);
    rig_free(r);
}

TEST(a_record_with_too_many_headers_is_not_built)
{
    world *w = world_new(1, 0);
    repl_builder *builder = NULL;
    OK(repl_builder_new(w->engine, REPL_CODEC_NONE, &builder, ERR));
    repl_header *headers = calloc(1000001, sizeof *headers);
    repl_record record = {.size = sizeof record, .headers = headers, .header_count = 1000001};
    FAILS(repl_builder_add(builder, &record, ERR), REPL_ELIMIT, "1000000 headers");
    expect_peak_below(w, 64 * KIB);
    free(headers);
    repl_builder_free(builder);
    world_free(w);
}

TEST(a_properties_file_past_the_limit_is_not_read)
{
    world *w = world_new(1, 0);
    char *text = calloc(16 * MIB + 1, 1);
    memfs_put(w->disk, "/large.properties", text, 16 * MIB + 1);
    free(text);
    FAILS(repl_engine_load_properties(w->engine, "/large.properties", ERR), REPL_ELIMIT,
          "16777216");
    ck_assert_uint_eq(memfs_count(w->disk)->bytes_read, 0);
    expect_peak_below(w, 64 * KIB);
    world_free(w);
}

TEST(a_path_past_the_limit_makes_nothing)
{
    world *w = world_new(1, 0);
    char path[4097] = {0};
    for (size_t i = 0; i < 4096; i++)
        path[i] = i % 64 ? 'p' : '/';
    repl_store_options store = {.size = sizeof store, .flags = REPL_STORE_CREATE};
    repl_node_options options = {.size = sizeof options, .store = &store};
    repl_node *node = NULL;
    FAILS(repl_node_open(w->engine, path, &options, &node, ERR), REPL_ELIMIT, "4095");
    path[64] = '\0';
    ck_assert(!memfs_exists(w->disk, path));
    world_free(w);
}
