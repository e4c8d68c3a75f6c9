#include "rig.h"

#include <stdio.h>
#include <stdlib.h>

#include "protocol/init_producer_id.h"

#define FIRST_PORT 9000
#define LOG_BYTES (1 << 20)

rig *rig_new(void)
{
    rig *r = calloc(1, sizeof *r);
    ck_assert_ptr_nonnull(r);
    r->n = net_new(1);
    r->clients = world_new(99, 0);
    net_join(r->n, r->clients);
    OK(repl_builder_new(r->clients->engine, REPL_CODEC_NONE, &r->builder, ERR));
    return r;
}

void rig_free(rig *r)
{
    for (size_t i = 0; i < r->site_count; i++)
        repl_node_close(r->sites[i].node, NULL);
    net_run(r->n);
    net_free(r->n);
    for (size_t i = 0; i < r->site_count; i++)
        world_free(r->sites[i].w);
    for (size_t i = 0; i < r->guest_count; i++) {
        repl__buffer_release(&r->guests[i].frames);
        repl__buffer_release(&r->guests[i].frame);
        repl__arena_release(&r->guests[i].arena);
    }
    repl_builder_free(r->builder);
    world_free(r->clients);
    free(r);
}

void rig_converge(rig *r)
{
    net_advance(r->n, 5000);
}

repl__record_set rig_batch(rig *r, int records)
{
    repl_record record = {.size = sizeof record, .value = (const uint8_t *)"v", .value_length = 1};
    for (int i = 0; i < records; i++)
        OK(repl_builder_add(r->builder, &record, ERR));
    repl__record_set batch = {0};
    OK(repl_builder_finish(r->builder, &batch.data, &batch.length, ERR));
    return batch;
}

site *site_new(rig *r, int32_t id)
{
    static const repl_store_options store = {.size = sizeof store, .flags = REPL_STORE_CREATE};
    ck_assert_uint_lt(r->site_count, MOST_SITES);
    site *s = &r->sites[r->site_count++];
    int32_t port = FIRST_PORT + (int32_t)r->site_count;
    s->rig = r;
    s->env_flags = REPL_ENV_HOST_JOBS;
    s->accept_flags = REPL_ACCEPT_PEER;
    s->w = world_new((uint64_t)port, s->env_flags);
    s->options = (repl_node_options){
        .size = sizeof s->options, .host = "here", .port = port, .store = &store};
    (void)snprintf(s->address, sizeof s->address, "here:%d", port);
    if (id >= 0)
        (void)snprintf(s->id, sizeof s->id, "%d", id);
    net_join(r->n, s->w);
    return s;
}

static int accept_at(void *context, repl_conn **out)
{
    site *s = context;
    if (s->node && s->listener)
        return repl_node_accept_on(s->node, s->listener, NULL, "there", 7, s->accept_flags, NULL,
                                   out, NULL);
    return s->node ? repl_node_accept(s->node, "there", 7, s->accept_flags, NULL, out, NULL) : 1;
}

int site_start(site *s, uint32_t mode, const site *source)
{
    s->options.mode = mode;
    s->options.source = source ? source->address : NULL;
    int rc = s->id[0] ? repl_engine_set(s->w->engine, "node.id", s->id, ERR) : 0;
    if (!rc)
        rc = repl_node_open(s->w->engine, DIR, &s->options, &s->node, ERR);
    if (rc)
        return rc;
    net_listen(s->rig->n, s->w, s->options.port, accept_at, s);
    net_run(s->rig->n);
    uint32_t state = 0;
    return repl_node_status(s->node, &state, ERR);
}

site *site_leading(rig *r, int32_t id)
{
    site *s = site_new(r, id);
    OK(site_start(s, REPL_NODE_STANDALONE, NULL));
    OK(repl_node_add_topic(s->node, "t", 1, ERR));
    net_run(r->n);
    return s;
}

void site_stop(site *s)
{
    repl_node_close(s->node, NULL);
    s->node = NULL;
    net_run(s->rig->n);
}

void site_kill(site *s)
{
    net_abandon(s->rig->n, s->w);
    s->node = NULL;
    world_kill(s->w, s->env_flags);
    s->w->paused = false;
}

void site_cut_power(site *s)
{
    site_cut_power_losing(s, MEMFS_LOSE_ALL);
}

void site_cut_power_losing(site *s, memfs_loss loss)
{
    site_kill(s);
    memfs_power_cut(s->w->disk, loss);
}

void site_set(site *s, const char *name, const char *value)
{
    OK(repl_engine_set(s->w->engine, name, value, ERR));
}

repl_node_stats site_stats(const site *s)
{
    repl_node_stats stats = {.size = sizeof stats};
    OK(repl_node_get_stats(s->node, &stats, ERR));
    return stats;
}

repl_node_partition site_partition(const site *s, const char *topic)
{
    repl_node_partition stats = {.size = sizeof stats};
    for (size_t i = 0; strcmp(stats.topic, topic) != 0; i++)
        OK(repl_node_partition_at(s->node, i, &stats, ERR));
    return stats;
}

void site_expect_message(const site *s, const char *text)
{
    ck_assert_msg(strstr(s->w->messages, text), "no \"%s\" in:\n%.1500s", text, s->w->messages);
}

static size_t read_log(const site *s, const char *topic, uint8_t *data)
{
    repl_log *log = NULL;
    OK(repl_store_get(repl_node_store(s->node), topic, 0, &log, ERR));
    repl_node_partition stats = site_partition(s, topic);
    size_t total = 0;
    for (int64_t offset = stats.start_offset; offset < stats.end_offset;) {
        size_t length = 0;
        int rc = repl_log_read(log, &offset, REPL_READ_APPENDED, data + total, LOG_BYTES - total,
                               &length, ERR);
        if (rc == REPL_EAGAIN && world_run_jobs(s->w))
            continue;
        OK(rc);
        total += length;
    }
    return total;
}

void expect_same_log(const site *a, const site *b, const char *topic)
{
    static uint8_t ours[LOG_BYTES];
    static uint8_t theirs[LOG_BYTES];
    size_t length = read_log(a, topic, ours);
    ck_assert_uint_gt(length, 0);
    ck_assert_uint_eq(read_log(b, topic, theirs), length);
    ck_assert(memcmp(ours, theirs, length) == 0);
}

static int on_frame(void *owner, uint8_t *data, size_t length, repl_error *err)
{
    (void)err;
    guest *g = owner;
    repl__put_i32(&g->frames, (int32_t)length);
    repl__put(&g->frames, data, length);
    return 0;
}

static void on_closed(void *owner, const repl_error *cause)
{
    (void)cause;
    ((guest *)owner)->conn = NULL;
}

static void on_connected(void *owner)
{
    (void)owner;
}

guest *guest_new(site *s)
{
    static const repl__conn_hooks hooks = {on_frame, on_closed, on_connected};
    rig *r = s->rig;
    repl_engine *engine = r->clients->engine;
    guest *g = r->guests;
    while (g < r->guests + r->guest_count && g->conn)
        g++;
    ck_assert(g < r->guests + MOST_GUESTS);
    if (g == r->guests + r->guest_count) {
        g->rig = r;
        g->frames = g->frame = repl__buffer_on(&engine->env.mem);
        g->arena = repl__arena_on(&engine->env.mem);
        r->guest_count++;
    }
    repl__buffer_clear(&g->frames);
    g->sent_count = g->received_count = 0;
    repl__address address = {"here", s->options.port};
    OK(repl__conn_dial(engine, &address, &hooks, g, &g->conn, ERR));
    net_run(r->n);
    return g;
}

void guest_send_bytes(guest *g, const void *data, size_t length)
{
    repl__put(&repl_conn_output(g->conn)->bytes, data, length);
    repl__conn_flush(g->conn);
}

void guest_send(guest *g, const repl__api *api, int16_t version, const void *request)
{
    if (!g->conn)
        return;
    repl__request_header header = {api->key, version, g->sent_count++,
                                   repl__span_of(g->client_id ? g->client_id : "guest")};
    OK(repl__request_write(api, &header, request, repl_conn_output(g->conn), ERR));
    repl__conn_flush(g->conn);
}

bool guest_receive(guest *g, const repl__api *api, int16_t version, void *response)
{
    net_run(g->rig->n);
    if (g->frames.length == 0)
        return false;
    size_t length = repl__load_u32(g->frames.data);
    repl__buffer_clear(&g->frame);
    repl__put(&g->frame, g->frames.data + REPL__FRAME_PREFIX_BYTES, length);
    repl__buffer_drop(&g->frames, REPL__FRAME_PREFIX_BYTES + length);
    repl__cursor in = repl__cursor_over(g->frame.data, length);
    repl__arena_reset(&g->arena);
    OK(repl__response_read(api, version, g->received_count++, &in, &g->arena, response, ERR));
    return true;
}

void guest_call(guest *g, const repl__api *api, int16_t version, const void *request,
                void *response)
{
    guest_send(g, api, version, request);
    ck_assert_msg(guest_receive(g, api, version, response), "no answer to %s", api->name);
}

void guest_send_produce(guest *g, const char *topic, int16_t acks, repl__record_set records)
{
    repl__produce_request_partition partition = {.records = records};
    repl__produce_request_topic entry = {.name = repl__span_of(topic),
                                         .partitions = {&partition, 1}};
    repl__produce_request request = {
        .acks = acks, .timeout_ms = PRODUCE_TIMEOUT_MS, .topics = {&entry, 1}};
    guest_send(g, &repl__produce_api, PRODUCE_VERSION, &request);
}

const repl__produce_response_partition *guest_produced(guest *g)
{
    repl__produce_response response;
    if (!guest_receive(g, &repl__produce_api, PRODUCE_VERSION, &response))
        return NULL;
    return response.topics.items[0].partitions.items;
}

int guest_produce(guest *g, const char *topic, int records)
{
    guest_send_produce(g, topic, ACKS_ALL, rig_batch(g->rig, records));
    const repl__produce_response_partition *answer = guest_produced(g);
    return answer ? answer->error : KAFKA_REQUEST_TIMED_OUT;
}

repl__fetch_response_partition guest_fetch(guest *g, const char *topic, int64_t offset,
                                           int32_t replica_id)
{
    repl__fetch_request_partition partition;
    repl__codec_init(&repl__fetch_request_partition_layout, &partition);
    partition.fetch_offset = offset;
    partition.max_bytes = LOG_BYTES;
    repl__fetch_request_topic entry = {.name = repl__span_of(topic), .partitions = {&partition, 1}};
    repl__fetch_request request;
    repl__codec_init(repl__fetch_api.request, &request);
    request.replica_id = replica_id;
    request.topics.items = &entry;
    request.topics.count = 1;
    repl__fetch_response response = {0};
    guest_call(g, &repl__fetch_api, 12, &request, &response);
    if (response.topics.count == 0)
        return (repl__fetch_response_partition){.error = response.error};
    return response.topics.items[0].partitions.items[0];
}

repl__metadata_response guest_metadata(guest *g, const char *topic)
{
    repl__metadata_request_topic entry = {.name = repl__span_of(topic ? topic : "")};
    repl__metadata_request request = {.topics = {topic ? &entry : NULL, topic != NULL}};
    repl__metadata_response response = {0};
    guest_call(g, &repl__metadata_api, 13, &request, &response);
    return response;
}

int64_t guest_producer_id(guest *g)
{
    repl__init_producer_id_request request = {.producer_id = -1, .producer_epoch = -1};
    repl__init_producer_id_response response = {0};
    guest_call(g, &repl__init_producer_id_api, 5, &request, &response);
    return response.error ? -response.error : response.producer_id;
}
