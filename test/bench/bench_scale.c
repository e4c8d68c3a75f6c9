/* CPU time and memory for each item, at a usual count and at ten times that. Cost grows no faster
 * than the job if the ratio stays near 1. Only the public API is used. */
#include <librepl/repl.h>
#include <stddef.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "bench.h"

#define GROWTH 10
#define SESSION_PARTITIONS 10
#define FRAME_BYTES 4096
#define MUST(call) BENCH_CHECK((call) == 0)
#define ERR (&bench_error)

/* One run over count items. */
typedef struct trial {
    size_t count;
    repl_engine *engine;
    char dir[1024];
    size_t live_bytes, peak_bytes;
} trial;

typedef union block_header {
    size_t bytes;
    max_align_t alignment;
} block_header;

static void *resize(void *user, void *ptr, size_t bytes)
{
    trial *t = user;
    block_header *block = ptr ? (block_header *)ptr - 1 : NULL;
    t->live_bytes += bytes - (block ? block->bytes : 0);
    if (t->live_bytes > t->peak_bytes)
        t->peak_bytes = t->live_bytes;
    block = realloc(block, sizeof *block + bytes);
    BENCH_CHECK(block);
    block->bytes = bytes;
    return block + 1;
}

static void release(void *user, void *ptr)
{
    block_header *block = (block_header *)ptr - 1;
    ((trial *)user)->live_bytes -= block->bytes;
    free(block);
}

/* Journal commits would drown the library's own work. */
static int skip_file_sync(void *user, int64_t file)
{
    (void)user;
    (void)file;
    return 0;
}

static int skip_dir_sync(void *user, const char *path)
{
    (void)user;
    (void)path;
    return 0;
}

static void set_number(const trial *t, const char *name, size_t number)
{
    char text[24];
    (void)snprintf(text, sizeof text, "%zu", number);
    MUST(repl_engine_set(t->engine, name, text, ERR));
}

static const repl_record one_record = {
    .size = sizeof one_record, .value = (const uint8_t *)"value", .value_length = 5};

static repl_node *open_node(const trial *t)
{
    repl_store_options store = {.size = sizeof store, .flags = REPL_STORE_CREATE};
    repl_node_options options = {.size = sizeof options, .store = &store};
    repl_node *node = NULL;
    MUST(repl_node_open(t->engine, t->dir, &options, &node, ERR));
    return node;
}

static repl_node_stats stats_of(const repl_node *node)
{
    repl_node_stats stats = {.size = sizeof stats};
    MUST(repl_node_get_stats(node, &stats, ERR));
    return stats;
}

/* A node creates them, takes a record in each, stops, and leads them again. */
static void run_partitions(trial *t)
{
    repl_node *node = open_node(t);
    MUST(repl_node_add_topic(node, "t", (int32_t)t->count, ERR));
    repl_store_partition stored = {.size = sizeof stored};
    for (size_t i = 0; i < t->count; i++) {
        MUST(repl_store_partition_at(repl_node_store(node), i, &stored, ERR));
        MUST(repl_log_append_record(stored.log, &one_record, NULL, ERR));
    }
    MUST(repl_node_close(node, ERR));
    node = open_node(t);
    BENCH_CHECK(stats_of(node).leaders == t->count);
    MUST(repl_node_close(node, ERR));
}

static repl_log *open_log(const trial *t, repl_log *previous)
{
    repl_log *log = NULL;
    MUST(repl_log_close(previous, ERR));
    MUST(repl_log_open(t->engine, t->dir, REPL_LOG_CREATE, &log, ERR));
    return log;
}

static repl_log_info info_of(const repl_log *log)
{
    repl_log_info info = {.size = sizeof info};
    MUST(repl_log_describe(log, &info, ERR));
    return info;
}

/* A log rolls them, is opened again, reads from each, and deletes them one by one. */
static void run_segments(trial *t)
{
    set_number(t, "segment.bytes", 128);
    repl_log *log = open_log(t, NULL);
    for (size_t i = 0; i < t->count; i++)
        MUST(repl_log_append_record(log, &one_record, NULL, ERR));
    log = open_log(t, log);
    BENCH_CHECK(info_of(log).segment_count == t->count);
    repl_record record = {.size = sizeof record};
    for (int64_t offset = 0; offset < (int64_t)t->count;)
        MUST(repl_log_read_record(log, &offset, REPL_READ_APPENDED, &record, ERR));
    for (int64_t offset = 1; offset < (int64_t)t->count; offset++)
        MUST(repl_log_delete_before(log, offset, ERR));
    BENCH_CHECK(info_of(log).segment_count == 1);
    MUST(repl_log_close(log, ERR));
}

static void append_from_each_producer(const trial *t, repl_log *log, uint32_t expected_flags)
{
    repl_builder *builder = NULL;
    MUST(repl_builder_new(t->engine, REPL_CODEC_NONE, &builder, ERR));
    for (int64_t id = 0; id < (int64_t)t->count; id++) {
        const uint8_t *batch = NULL;
        size_t length = 0;
        repl_append_info info = {.size = sizeof info};
        MUST(repl_builder_set_producer(builder, id, 0, 0, REPL_BATCH_TRANSACTIONAL, ERR));
        MUST(repl_builder_add(builder, &one_record, ERR));
        MUST(repl_builder_finish(builder, &batch, &length, ERR));
        MUST(repl_log_append(log, batch, length, &info, ERR));
        BENCH_CHECK(info.flags == expected_flags && info.first_offset == id);
    }
    repl_builder_free(builder);
}

/* Each opens a transaction, retries its batch after a restart of the log, and commits. */
static void run_producers(trial *t)
{
    repl_log *log = open_log(t, NULL);
    append_from_each_producer(t, log, 0);
    log = open_log(t, log);
    append_from_each_producer(t, log, REPL_APPEND_DUPLICATE);
    for (int64_t id = 0; id < (int64_t)t->count; id++)
        MUST(repl_log_append_marker(log, id, 0, 0, REPL_MARKER_COMMIT, NULL, ERR));
    BENCH_CHECK(info_of(log).stable_offset == 2 * (int64_t)t->count);
    MUST(repl_log_close(log, ERR));
}

static size_t take_frame(repl_output *output, uint8_t *frame)
{
    size_t length = 0;
    MUST(repl_output_copy(output, frame, FRAME_BYTES, &length, ERR));
    BENCH_CHECK(length > 0 && repl_output_pending(output) == 0);
    return length;
}

static repl_fetch_handler *new_handler(const trial *t, int32_t partitions)
{
    repl_fetch_handler *handler = NULL;
    MUST(repl_fetch_handler_new(t->engine, &handler, ERR));
    repl_fetch_handler_want want = {.size = sizeof want,
                                    .topic = "t",
                                    .log_start_offset = -1,
                                    .current_leader_epoch = -1,
                                    .last_fetched_epoch = -1,
                                    .max_bytes = FRAME_BYTES};
    for (; want.partition < partitions; want.partition++)
        MUST(repl_fetch_handler_set(handler, &want, ERR));
    return handler;
}

static size_t write_fetch(repl_fetch_handler *handler, int32_t wait_ms, repl_output *scratch,
                          uint8_t *frame)
{
    repl_fetch_handler_round round = {.size = sizeof round,
                                      .version = repl_fetch_handler_max_version(handler),
                                      .max_wait_ms = wait_ms,
                                      .min_bytes = 1,
                                      .max_bytes = FRAME_BYTES};
    MUST(repl_fetch_handler_request(handler, &round, scratch, ERR));
    return take_frame(scratch, frame);
}

static void read_nothing(void *user, const repl_fetch_query *query, repl_fetch_answer *answer)
{
    (void)user;
    (void)query;
    answer->log_start_offset = answer->last_stable_offset = 0;
    answer->high_watermark = answer->log_end_offset = 0;
}

typedef struct session {
    repl_fetch_handler *handler;
    repl_fetch_channel *channel;
} session;

/* Both sides of each: a full round, then idle ones and ones after a change, in turn. */
static void run_sessions(trial *t)
{
    set_number(t, "max.incremental.fetch.session.cache.slots", t->count);
    repl_fetch_storage storage = {.size = sizeof storage, .read = read_nothing};
    repl_fetch_cache *cache = NULL;
    repl_fetch_partition *partition = NULL;
    repl_output *output = NULL;
    MUST(repl_fetch_cache_new(t->engine, &storage, &cache, ERR));
    MUST(repl_output_new(t->engine, &output, ERR));
    for (int32_t i = 0; i < SESSION_PARTITIONS; i++)
        MUST(repl_fetch_partition_new(cache, "t", i, NULL, NULL, &partition, ERR));
    session *sessions = calloc(t->count, sizeof *sessions);
    BENCH_CHECK(sessions);
    for (size_t i = 0; i < t->count; i++) {
        sessions[i].handler = new_handler(t, SESSION_PARTITIONS);
        MUST(repl_fetch_channel_new(cache, output, 0, NULL, &sessions[i].channel, ERR));
    }
    for (int round = 0; round < 10; round++) {
        for (size_t i = 0; i < t->count; i++) {
            uint8_t frame[FRAME_BYTES];
            size_t length = write_fetch(sessions[i].handler, 0, output, frame);
            MUST(repl_fetch_channel_serve(sessions[i].channel, frame, length, 0, ERR));
            length = take_frame(output, frame);
            MUST(repl_fetch_handler_response(sessions[i].handler, frame, length, ERR));
        }
        if (round % 2)
            MUST(repl_fetch_partition_changed(partition, 0, ERR));
    }
    repl_fetch_cache_stats metrics = {.size = sizeof metrics};
    MUST(repl_fetch_cache_get_stats(cache, &metrics, ERR));
    BENCH_CHECK(metrics.sessions == t->count && metrics.full_requests == t->count);
    for (size_t i = 0; i < t->count; i++)
        repl_fetch_handler_free(sessions[i].handler);
    free(sessions);
    repl_fetch_cache_free(cache);
    repl_output_free(output);
}

static repl_conn *connect_with(repl_node *node, const uint8_t *frame, size_t length)
{
    repl_conn *conn = NULL;
    size_t taken = 0;
    MUST(repl_node_accept(node, NULL, 0, 0, NULL, &conn, ERR));
    MUST(repl_conn_receive(conn, frame, length, &taken, ERR));
    BENCH_CHECK(repl_output_pending(repl_conn_output(conn)) == 0);
    return conn;
}

/* Each parks a fetch, is woken by one record, finds no room for a session, and leaves. */
static void run_connections(trial *t)
{
    set_number(t, "max.incremental.fetch.session.cache.slots", 0);
    repl_node *node = open_node(t);
    MUST(repl_node_add_topic(node, "t", 1, ERR));
    repl_fetch_handler *handler = new_handler(t, 1);
    repl_output *scratch = NULL;
    MUST(repl_output_new(t->engine, &scratch, ERR));
    uint8_t frame[FRAME_BYTES];
    size_t length = write_fetch(handler, 60000, scratch, frame);
    repl_output_free(scratch);
    repl_fetch_handler_free(handler);
    for (size_t i = 0; i < t->count; i++)
        connect_with(node, frame, length);
    BENCH_CHECK(stats_of(node).connections == t->count);

    repl_store_partition stored = {.size = sizeof stored};
    MUST(repl_store_partition_at(repl_node_store(node), 0, &stored, ERR));
    MUST(repl_log_append_record(stored.log, &one_record, NULL, ERR));
    for (repl_event event = {.size = sizeof event}; !repl_engine_next_event(t->engine, &event);) {
        if (event.kind != REPL_EVENT_CONN_WRITABLE)
            continue;
        take_frame(repl_conn_output(event.subject), frame);
        MUST(repl_conn_lost(event.subject, NULL, ERR));
    }
    repl_node_stats stats = stats_of(node);
    BENCH_CHECK(stats.connections == 0 && stats.consumed_bytes > t->count);
    MUST(repl_node_close(node, ERR));
}

typedef struct load {
    void (*run)(trial *t);
    size_t count;
    double bytes_each; /* At the peak of its latest run. */
} load;

static double microseconds_each(void *context)
{
    load *work = context;
    trial t = {.count = work->count};
    (void)snprintf(t.dir, sizeof t.dir, "%s/scale-0", bench_dir());
    repl_allocator allocator = {
        .size = sizeof allocator, .user = &t, .resize = resize, .release = release};
    repl_fs fs = *repl_fs_posix();
    fs.sync_file = skip_file_sync;
    fs.sync_dir = skip_dir_sync;
    repl_env env = {.size = sizeof env, .allocator = &allocator, .fs = &fs};
    MUST(repl_engine_new(&env, &t.engine, ERR));
    double start = bench_cpu_seconds();
    work->run(&t);
    double seconds = bench_cpu_seconds() - start;
    repl_engine_free(t.engine);
    BENCH_CHECK(t.live_bytes == 0);
    bench_remove_tree(t.dir);
    work->bytes_each = (double)t.peak_bytes / (double)t.count;
    return seconds * 1e6 / (double)t.count;
}

static double bytes_each(void *context)
{
    return ((const load *)context)->bytes_each;
}

static void compare(const char *items, void (*run)(trial *t), size_t usual)
{
    load small = {.run = run, .count = bench_scaled(usual)};
    load large = {.run = run, .count = small.count * GROWTH};
    char time_name[64];
    char memory_name[64];
    (void)snprintf(time_name, sizeof time_name, "scale, %s, CPU", items);
    (void)snprintf(memory_name, sizeof memory_name, "scale, %s, memory", items);
    if (!bench_wanted(time_name))
        return;
    bench_side times[] = {{"librepl", microseconds_each, &large},
                          {"at a tenth", microseconds_each, &small}};
    bench_compare(time_name, "us", times, 2);
    bench_side sizes[] = {{"librepl", bytes_each, &large}, {"at a tenth", bytes_each, &small}};
    bench_compare(memory_name, "bytes", sizes, 2);
}

int main(void)
{
    compare("partitions", run_partitions, 1000);
    compare("segments", run_segments, 1000);
    compare("producers", run_producers, 10000);
    compare("sessions", run_sessions, 1000);
    compare("connections", run_connections, 1000);
    return 0;
}
