/* One incremental fetch round, long poll included, between a session handler and a session cache.
 * "librepl" is the server's share, "both sides" adds the client's, and "scan all" is the server
 * made to read every partition in an idle round. The counts go to standard error. */
#include <librepl/repl.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "bench.h"

#define WAIT_MS 500
#define WARM_UP_ROUNDS 4
#define VISITS_PER_RUN 100000
#define FRAME_BYTES (32 << 20)
#define ERR (&bench_error)

typedef struct partition {
    repl_fetch_partition *served;
    int64_t end;
} partition;

typedef struct rig {
    repl_engine *engine;
    repl_fetch_cache *cache;
    repl_fetch_channel *channel;
    repl_fetch_handler *handler;
    repl_output *requests, *responses;
    partition *partitions;
    size_t count, changed, next;
    bool scans_all;
    uint8_t batch[256];
    size_t batch_bytes;
    uint8_t *frame;
    int64_t now_ms;
    uint64_t allocations, wire_bytes;
    double server_seconds;
    /* Per round, in the latest run. */
    double visits_each, allocations_each, bytes_each;
} rig;

static const repl_uuid topic_id = {{1, 2, 3}};

static void *count_resize(void *user, void *block, size_t bytes)
{
    ((rig *)user)->allocations++;
    return realloc(block, bytes);
}

static void release(void *user, void *block)
{
    (void)user;
    free(block);
}

static int64_t read_clock(void *user)
{
    return ((rig *)user)->now_ms;
}

static void read_partition(void *user, const repl_fetch_query *query, repl_fetch_answer *answer)
{
    rig *r = user;
    const partition *p = query->partition_user;
    answer->flags = r->scans_all ? REPL_FETCH_REVISIT : 0;
    answer->log_start_offset = 0;
    answer->last_stable_offset = answer->high_watermark = answer->log_end_offset = p->end;
    if (query->offset == p->end)
        return;
    for (int i = 0; i < 8; i++)
        r->batch[i] = (uint8_t)(query->offset >> (56 - 8 * i));
    answer->records = r->batch;
    answer->records_length = r->batch_bytes;
}

static void want(rig *r, partition *p)
{
    repl_fetch_handler_want wanted = {.size = sizeof wanted,
                                      .partition = (int32_t)(p - r->partitions),
                                      .topic = "bench",
                                      .user = p,
                                      .topic_id = topic_id,
                                      .fetch_offset = p->end,
                                      .last_fetched_epoch = -1,
                                      .max_bytes = 1 << 20};
    BENCH_CHECK(!repl_fetch_handler_set(r->handler, &wanted, ERR));
}

static size_t take_frame(rig *r, repl_output *output)
{
    size_t length;
    BENCH_CHECK(!repl_output_copy(output, r->frame, FRAME_BYTES, &length, ERR));
    r->wire_bytes += length;
    return length;
}

static size_t serve(rig *r, size_t request_bytes, size_t changed)
{
    double start = bench_seconds();
    for (size_t i = 0; i < changed; i++) {
        partition *p = &r->partitions[r->next++ % r->count];
        p->end++;
        BENCH_CHECK(!repl_fetch_partition_changed(p->served, 0, ERR));
    }
    BENCH_CHECK(!repl_fetch_channel_serve(r->channel, r->frame, request_bytes, 0, ERR));
    if (!changed) {
        repl_event event = {.size = sizeof event};
        r->now_ms += WAIT_MS;
        BENCH_CHECK(!repl_engine_tick(r->engine, ERR));
        BENCH_CHECK(!repl_engine_next_event(r->engine, &event));
    }
    size_t response_bytes = take_frame(r, r->responses);
    r->server_seconds += bench_seconds() - start;
    return response_bytes;
}

static void run_round(rig *r, size_t changed)
{
    repl_fetch_handler_round round = {.size = sizeof round,
                                      .flags = REPL_FETCH_HANDLER_REPLICA,
                                      .version = 18,
                                      .max_wait_ms = WAIT_MS,
                                      .min_bytes = 1,
                                      .max_bytes = FRAME_BYTES,
                                      .replica_id = 2,
                                      .replica_epoch = -1};
    BENCH_CHECK(!repl_fetch_handler_request(r->handler, &round, r->requests, ERR));
    size_t response_bytes = serve(r, take_frame(r, r->requests), changed);
    BENCH_CHECK(!repl_fetch_handler_response(r->handler, r->frame, response_bytes, ERR));
    size_t batches = 0;
    repl_fetch_handler_result result = {.size = sizeof result};
    while (!repl_fetch_handler_next(r->handler, &result, ERR)) {
        BENCH_CHECK(!result.kafka_code);
        batches += result.records_length / r->batch_bytes;
        want(r, result.user);
    }
    BENCH_CHECK(batches == changed);
}

static void build_batch(rig *r)
{
    static const uint8_t value[100];
    repl_record record = {.size = sizeof record, .value = value, .value_length = sizeof value};
    repl_builder *builder;
    const uint8_t *batch;
    BENCH_CHECK(!repl_builder_new(r->engine, REPL_CODEC_NONE, &builder, ERR));
    BENCH_CHECK(!repl_builder_add(builder, &record, ERR));
    BENCH_CHECK(!repl_builder_finish(builder, &batch, &r->batch_bytes, ERR));
    memcpy(r->batch, batch, r->batch_bytes);
    repl_builder_free(builder);
}

static void rig_open(rig *r, size_t count, bool scans_all)
{
    *r = (rig){.count = count, .scans_all = scans_all};
    r->partitions = calloc(count, sizeof *r->partitions);
    r->frame = malloc(FRAME_BYTES);
    BENCH_CHECK(r->partitions && r->frame);
    repl_allocator allocator = {sizeof allocator, 0, r, count_resize, release};
    repl_env env = {
        .size = sizeof env, .allocator = &allocator, .user = r, .monotonic_ms = read_clock};
    repl_fetch_storage storage = {.size = sizeof storage, .user = r, .read = read_partition};
    BENCH_CHECK(!repl_engine_new(&env, &r->engine, ERR));
    BENCH_CHECK(!repl_fetch_cache_new(r->engine, &storage, &r->cache, ERR));
    BENCH_CHECK(!repl_fetch_handler_new(r->engine, &r->handler, ERR));
    BENCH_CHECK(!repl_output_new(r->engine, &r->requests, ERR));
    BENCH_CHECK(!repl_output_new(r->engine, &r->responses, ERR));
    BENCH_CHECK(
        !repl_fetch_channel_new(r->cache, r->responses, REPL_FETCH_PEER, NULL, &r->channel, ERR));
    build_batch(r);
    for (size_t i = 0; i < count; i++) {
        partition *p = &r->partitions[i];
        BENCH_CHECK(!repl_fetch_partition_new(r->cache, "bench", (int32_t)i, &topic_id, p,
                                              &p->served, ERR));
        want(r, p);
    }
    run_round(r, 0);
}

static void rig_close(rig *r)
{
    repl_fetch_cache_free(r->cache);
    repl_fetch_handler_free(r->handler);
    repl_output_free(r->requests);
    repl_output_free(r->responses);
    repl_engine_free(r->engine);
    free(r->partitions);
    free(r->frame);
}

static uint64_t visits_so_far(const rig *r)
{
    repl_fetch_cache_stats stats = {.size = sizeof stats};
    BENCH_CHECK(!repl_fetch_cache_get_stats(r->cache, &stats, ERR));
    BENCH_CHECK(stats.full_requests == 1);
    return stats.partitions_visited;
}

/* Returns microseconds per round: the server's, or all of them. */
static double measure(rig *r, bool with_client)
{
    size_t visits_expected = r->scans_all ? r->count : r->changed;
    size_t rounds = bench_scaled(VISITS_PER_RUN) / (visits_expected + 4) + 1;
    for (int i = 0; i < WARM_UP_ROUNDS && visits_expected < VISITS_PER_RUN / 10; i++)
        run_round(r, r->changed);
    uint64_t visits = visits_so_far(r);
    r->allocations = r->wire_bytes = 0;
    r->server_seconds = 0;
    double start = bench_seconds();
    for (size_t i = 0; i < rounds; i++)
        run_round(r, r->changed);
    double seconds = with_client ? bench_seconds() - start : r->server_seconds;
    r->visits_each = (double)(visits_so_far(r) - visits) / (double)rounds;
    r->allocations_each = (double)r->allocations / (double)rounds;
    r->bytes_each = (double)r->wire_bytes / (double)rounds;
    return seconds * 1e6 / (double)rounds;
}

static double measure_server(void *context)
{
    return measure(context, false);
}

static double measure_both(void *context)
{
    return measure(context, true);
}

static double count_allocations(void *context)
{
    rig *r = context;
    measure(r, false);
    return (double)r->allocations;
}

static void compare_allocations(void)
{
    rig steady;
    rig_open(&steady, 1000, false);
    steady.changed = 10;
    bench_compare("allocations in steady fetch rounds", "calls",
                  &(bench_side){"librepl", count_allocations, &steady}, 1);
    rig_close(&steady);
}

static void compare_growth(void)
{
    rig large;
    rig small;
    rig_open(&large, 100000, false);
    rig_open(&small, 100, false);
    const bench_side sides[] = {{"librepl", measure_server, &large},
                                {"librepl at 100 partitions", measure_server, &small}};
    bench_compare("idle fetch round", "us", sides, 2);
    rig_close(&large);
    rig_close(&small);
}

static void compare(size_t count, size_t changed)
{
    char work[80];
    snprintf(work, sizeof work, "fetch round, %zu partitions, %zu changed", count, changed);
    if (!bench_wanted(work))
        return;
    rig lazy;
    rig eager;
    rig_open(&lazy, count, false);
    if (!changed)
        rig_open(&eager, count, true);
    lazy.changed = changed;
    bench_side sides[] = {{"librepl", measure_server, &lazy},
                          {"both sides", measure_both, &lazy},
                          {"scan all", measure_server, &eager}};
    bench_compare(work, "us", sides, changed ? 2 : 3);
    fprintf(stderr, "  each round: %.0f visited, %.0f allocations, %.0f bytes\n", lazy.visits_each,
            lazy.allocations_each, lazy.bytes_each);
    BENCH_CHECK(lazy.visits_each <= 2.0 * (double)changed);
    rig_close(&lazy);
    if (!changed)
        rig_close(&eager);
}

int main(void)
{
    static const size_t counts[] = {100, 1000, 9000, 100000};
    for (size_t i = 0; i < sizeof counts / sizeof *counts; i++) {
        compare(counts[i], 0);
        compare(counts[i], 1);
        compare(counts[i], 10);
        compare(counts[i], counts[i]);
    }
    compare_growth();
    compare_allocations();
    return 0;
}
