/* The controller on a led log whose commits and leadership the test decides. */
#include "base/kafka_errors.h"
#include "controller/server/controller_server.h"
#include "record/batch.h"
#include "support/test.h"
#include "support/world.h"

#define WAITING (-2)

typedef struct scripted_log {
    repl__led_log base;
    world *w;
    repl__controller_server *server;
    repl__buffer uncommitted;
} scripted_log;

typedef struct import_op {
    repl__controller_op op;
    repl__imported_topic topic;
    repl__import request;
    int outcome;
} import_op;

static int append(repl__led_log *base, repl__bytes batches, repl_error *err)
{
    (void)err;
    for (size_t at = 0; at < batches.length; at += repl__batch_size(batches.data + at)) {
        ck_assert(base->leads && repl__batch_leader_epoch(batches.data + at) == base->epoch);
        ck_assert_int_eq(repl__batch_base_offset(batches.data + at), base->end_offset);
        base->end_offset = repl__batch_next_offset(batches.data + at);
    }
    repl__put(&REPL__OWNER(base, scripted_log, base)->uncommitted, batches.data, batches.length);
    return 0;
}

static void announce(scripted_log *log)
{
    repl__task_post(log->w->engine, log->base.changed);
    OK(repl_engine_tick(log->w->engine, ERR));
}

static void commit(scripted_log *log)
{
    OK(repl_meta_loader_feed(log->base.loader, log->uncommitted.data, log->uncommitted.length,
                             ERR));
    repl__buffer_clear(&log->uncommitted);
    log->base.committed_offset = log->base.end_offset;
    announce(log);
}

/* What had not committed is lost. */
static void change_epoch(scripted_log *log, bool leads)
{
    repl__buffer_clear(&log->uncommitted);
    log->base.end_offset = log->base.committed_offset;
    log->base.leads = leads;
    log->base.epoch++;
    announce(log);
}

static void open_log(scripted_log *log)
{
    static const repl__led_log_ops ops = {.append = append};
    world *w = world_new(1, 0);
    *log = (scripted_log){.base.ops = &ops, .w = w};
    log->uncommitted = repl__buffer_on(&w->engine->env.mem);
    OK(repl_meta_loader_new(w->engine, NULL, &log->base.loader, ERR));
    repl__controller_options options = {
        .decider = {.engine = w->engine, .node_id = 1, .cluster_id = "ours"}};
    OK(repl__controller_server_open(&log->base, &options, &log->server, ERR));
}

static void close_log(scripted_log *log)
{
    OK(repl__controller_server_fault(log->server, ERR));
    repl__controller_server_close(log->server);
    repl_meta_loader_free(log->base.loader);
    repl__buffer_release(&log->uncommitted);
    world_free(log->w);
}

static void on_done(repl__controller_op *op, const repl_error *failure)
{
    REPL__OWNER(op, import_op, op)->outcome = failure ? failure->kafka_code : 0;
}

static void submit(scripted_log *log, import_op *import, const char *topic)
{
    *import = (import_op){
        .op = {.call = {.operation = &repl__import_operation, .request = &import->request},
               .done = on_done},
        .topic = {.name = repl__span_of(topic), .partition_count = 1},
        .request.topics = {&import->topic, 1},
        .outcome = WAITING};
    repl__controller_submit(log->server, &import->op);
    OK(repl_engine_tick(log->w->engine, ERR));
}

static size_t topic_count(const scripted_log *log)
{
    return repl_meta_image_count(repl_meta_loader_image(log->base.loader), REPL_META_TOPIC);
}

TEST(an_operation_waits_for_the_load_and_for_every_earlier_write)
{
    scripted_log log;
    import_op first;
    import_op repeat;
    open_log(&log);
    submit(&log, &first, "t");
    change_epoch(&log, true);
    int64_t end_offset = log.base.end_offset;
    submit(&log, &repeat, "t");
    ck_assert_int_eq(log.base.end_offset, end_offset);
    ck_assert(first.outcome == WAITING && repeat.outcome == WAITING);
    commit(&log);
    ck_assert(first.outcome == 0 && repeat.outcome == 0 && topic_count(&log) == 1);
    close_log(&log);
}

TEST_LOOP(what_a_lost_epoch_decided_is_rolled_back, 2)
{
    scripted_log log;
    import_op import;
    open_log(&log);
    change_epoch(&log, true);
    commit(&log);
    submit(&log, &import, "t");
    change_epoch(&log, _i);
    ck_assert_int_eq(import.outcome, KAFKA_NOT_CONTROLLER);
    if (!_i) {
        submit(&log, &import, "t");
        ck_assert_int_eq(import.outcome, KAFKA_NOT_CONTROLLER);
        change_epoch(&log, true);
    }
    submit(&log, &import, "t");
    commit(&log);
    ck_assert(import.outcome == 0 && topic_count(&log) == 1);
    close_log(&log);
}

TEST(a_stalled_log_gets_no_appends_and_an_operation_canceled_then_never_runs)
{
    scripted_log log;
    import_op canceled;
    import_op kept;
    open_log(&log);
    change_epoch(&log, true);
    commit(&log);
    log.base.is_stalled = true;
    submit(&log, &canceled, "t");
    submit(&log, &kept, "u");
    ck_assert_uint_eq(log.uncommitted.length, 0);
    repl__controller_op_cancel(&canceled.op);
    log.base.is_stalled = false;
    announce(&log);
    commit(&log);
    ck_assert(canceled.outcome == WAITING && kept.outcome == 0 && topic_count(&log) == 1);
    close_log(&log);
}
