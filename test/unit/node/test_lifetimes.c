/* Handles of every kind, when the host frees their engine first. */
#include <librepl/repl.h>

#include "base/engine.h"
#include "support/test.h"
#include "support/world.h"

typedef enum handle_kind {
    LOG,
    READ_ONLY_LOG,
    STORE,
    NODE,
    CONNECTION,
    TIER,
    TIER_LOG,
    DUMP,
    OUTPUT,
    BUILDER,
    FETCH_CACHE,
    FETCH_HANDLER,
    READER,
    LOADER,
    GENERATOR,
    OBSERVER,
    HANDLE_KINDS
} handle_kind;

typedef struct handles {
    repl_log *log, *read_only_log;
    repl_store *store;
    repl_node *node;
    repl_conn *conn;
    repl_tier *tier;
    repl_tier_log *remote;
    repl_dump *dump;
    repl_output *output;
    repl_builder *builder;
    repl_fetch_cache *cache;
    repl_fetch_handler *handler;
    repl_reader *reader;
    repl_meta_loader *loader, *observed_loader;
    repl_meta_generator *generator;
    repl_observer *observer;
} handles;

static const repl_record one_record = {.size = sizeof one_record};

static void read_nothing(void *user, const repl_fetch_query *query, repl_fetch_answer *answer)
{
    (void)user;
    (void)query;
    (void)answer;
}

static handles open_all(world *w)
{
    repl_engine *engine = w->engine;
    const repl_store_options create = {.size = sizeof create, .flags = REPL_STORE_CREATE};
    const repl_tier_options directory = {
        .size = sizeof directory, .flags = REPL_TIER_CREATE, .directory = "/tier", .owner = "me"};
    const repl_tier_partition name = {.size = sizeof name, .topic_id = {{1}}, .topic = "t"};
    const repl_fetch_storage storage = {.size = sizeof storage, .read = read_nothing};
    const repl_observer_options voters = {.size = sizeof voters, .controllers = "1@voter:9093"};
    handles h;
    memfs_put(w->disk, "/snapshots/other", "", 0);
    OK(repl_log_open(engine, "/lone-0", REPL_LOG_CREATE, &h.log, ERR));
    OK(repl_store_open(engine, "/store", &create, &h.store, ERR));
    OK(repl_tier_open(engine, &directory, &h.tier, ERR));
    const repl_node_options serve = {.size = sizeof serve, .store = &create};
    OK(repl_node_open(engine, "/node", &serve, &h.node, ERR));
    world_run_jobs(w);
    OK(repl_node_accept(h.node, NULL, 0, 0, NULL, &h.conn, ERR));
    OK(repl_log_open_read_only(engine, "/lone-0", &h.read_only_log, ERR));
    OK(repl_tier_log_open(h.tier, &name, &h.remote, ERR));
    OK(repl_dump_open(engine, "/lone-0", NULL, &h.dump, ERR));
    OK(repl_output_new(engine, &h.output, ERR));
    OK(repl_builder_new(engine, REPL_CODEC_GZIP, &h.builder, ERR));
    OK(repl_fetch_cache_new(engine, &storage, &h.cache, ERR));
    OK(repl_fetch_handler_new(engine, &h.handler, ERR));
    OK(repl_reader_open(engine, "broker:9092", 0, &h.reader, ERR));
    OK(repl_meta_loader_new(engine, NULL, &h.loader, ERR));
    OK(repl_meta_generator_open(h.loader, "/snapshots", NULL, &h.generator, ERR));
    OK(repl_meta_loader_new(engine, NULL, &h.observed_loader, ERR));
    OK(repl_observer_open(engine, h.observed_loader, &voters, &h.observer, ERR));
    return h;
}

static void close_one(const handles *h, handle_kind kind)
{
    if (kind == LOG || kind == READ_ONLY_LOG)
        OK(repl_log_close(kind == LOG ? h->log : h->read_only_log, ERR));
    else if (kind == STORE)
        OK(repl_store_close(h->store, ERR));
    else if (kind == NODE)
        OK(repl_node_close(h->node, ERR));
    else if (kind == CONNECTION)
        OK(repl_conn_lost(h->conn, NULL, ERR));
    else if (kind == TIER)
        repl_tier_close(h->tier);
    else if (kind == TIER_LOG)
        repl_tier_log_close(h->remote);
    else if (kind == DUMP)
        repl_dump_close(h->dump);
    else if (kind == OUTPUT)
        repl_output_free(h->output);
    else if (kind == BUILDER)
        repl_builder_free(h->builder);
    else if (kind == FETCH_CACHE)
        repl_fetch_cache_free(h->cache);
    else if (kind == FETCH_HANDLER)
        repl_fetch_handler_free(h->handler);
    else if (kind == READER)
        OK(repl_reader_close(h->reader, ERR));
    else if (kind == LOADER)
        repl_meta_loader_free(h->loader);
    else if (kind == GENERATOR)
        repl_meta_generator_close(h->generator);
    else {
        OK(repl_observer_close(h->observer, ERR));
        repl_meta_loader_free(h->observed_loader);
    }
}

/* For a world whose engine has gone. */
static void end_world(world *w)
{
    w->engine = NULL;
    world_free(w);
}

TEST_LOOP(the_engine_lasts_until_its_last_handle_of_any_kind, 2 * HANDLE_KINDS)
{
    world *w = world_new(1, _i / HANDLE_KINDS ? REPL_ENV_HOST_JOBS : 0);
    handles h = open_all(w);
    repl_engine_free(w->engine);
    for (int i = 1; i <= HANDLE_KINDS; i++) {
        ck_assert_uint_gt(w->live_bytes, sizeof(struct repl_engine));
        close_one(&h, (handle_kind)((_i + i) % HANDLE_KINDS));
    }
    end_world(w);
}

TEST_LOOP(freeing_the_engine_syncs_logs_that_are_never_closed, 2)
{
    world *w = world_new(1, _i ? REPL_ENV_HOST_JOBS : 0);
    handles h = open_all(w);
    repl_log *stored;
    OK(repl_store_add(h.store, "t", 0, NULL, &stored, ERR));
    world_run_jobs(w);
    OK(repl_log_append_record(h.log, &one_record, NULL, ERR));
    OK(repl_log_append_record(stored, &one_record, NULL, ERR));
    repl_engine_free(w->engine);
    world_kill(w, 0);
    memfs_power_cut(w->disk, MEMFS_LOSE_ALL);

    repl_log_info info = {.size = sizeof info};
    OK(repl_log_open(w->engine, "/lone-0", 0, &h.log, ERR));
    OK(repl_log_describe(h.log, &info, ERR));
    ck_assert_int_eq(info.end_offset, 1);
    OK(repl_store_open(w->engine, "/store", NULL, &h.store, ERR));
    OK(repl_store_get(h.store, "t", 0, &stored, ERR));
    OK(repl_log_describe(stored, &info, ERR));
    ck_assert_int_eq(info.end_offset, 1);
    close_one(&h, LOG);
    close_one(&h, STORE);
    world_free(w);
}

TEST(a_job_that_is_out_can_be_finished_after_the_engine_is_freed)
{
    world *w = world_new(1, REPL_ENV_HOST_JOBS);
    repl_log *log;
    OK(repl_log_open(w->engine, "/lone-0", REPL_LOG_CREATE, &log, ERR));
    repl_job *job = repl_engine_take_job(w->engine);
    OK(repl_log_close(log, ERR));
    repl_engine_free(w->engine);
    repl_job_run(job);
    OK(repl_engine_finish_job(w->engine, job, ERR));
    end_world(w);
}
