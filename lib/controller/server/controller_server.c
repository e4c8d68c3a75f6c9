/* Each operation sees the records of those before it, committed or not, in the tip's image. If the
 * log loses its leadership that image is dropped, and the next epoch starts from the loader's. */
#include "controller/server/state.h"

#include "base/kafka_errors.h"
#include "controller/sessions.h"
#include "meta/writer.h"
#include "protocol/registration.h"
#include "quorum/broker_lifecycle.h"
#include "quorum/cluster/cluster_log.h"

#define KEPT_BUFFER_BYTES 65536
/* In the units of repl__turn_spend. */
#define OPERATION_WORK 20
#define BYTES_PER_WORK 64

static repl__controller_op *first_op(const repl__link *list)
{
    return repl__list_empty(list) ? NULL : REPL__OWNER(list->next, repl__controller_op, link);
}

static bool is_working(const repl__controller_server *server)
{
    return !server->closed && server->tip.image && !server->fault.code;
}

static void fail(repl__controller_server *server, const repl_error *cause)
{
    if (!server->fault.code)
        repl__error_copy(&server->fault, cause);
    repl__task_post(server->engine, &server->log_changed);
}

/* The decider has moved on by the time of the append, so a failure of that ends the controller. */
static int decide(repl__controller_server *server, const repl__controller_call *call,
                  repl_error *err)
{
    repl__buffer *batches = &server->batches;
    repl__buffer_clear(batches);
    int rc = repl__decide(&server->options.decider, call, &server->tip, batches, err);
    repl__turn_spend(server->engine, OPERATION_WORK + batches->length / BYTES_PER_WORK);
    if (!rc && batches->length) {
        server->appended_ms = repl__now_ms(server->engine);
        rc = server->log->ops->append(server->log, (repl__bytes){batches->data, batches->length},
                                      err);
        if (rc)
            fail(server, err);
    }
    if (batches->capacity > KEPT_BUFFER_BYTES)
        repl__buffer_release(batches);
    return rc;
}

static int register_self(repl__controller_server *server, repl_error *err)
{
    const repl__controller_options *options = &server->options;
    if (!options->listener_name ||
        server->tip.image->state.entries.metadata_version < REPL__LEVEL_CONTROLLERS)
        return 0;
    repl__registration_listener listener = {.name = repl__span_of(options->listener_name),
                                            .host = repl__span_of(options->address.host),
                                            .port = (uint16_t)options->address.port,
                                            .security_protocol = (int16_t)options->protocol};
    repl__registration_feature features[REPL__FEATURE_COUNT];
    for (size_t i = 0; i < REPL__FEATURE_COUNT; i++)
        features[i] = (repl__registration_feature){repl__span_of(repl__broker_features[i].name),
                                                   repl__broker_features[i].min_level,
                                                   repl__broker_features[i].max_level};
    repl__register_controller_request request = {.controller_id = options->decider.node_id,
                                                 .listeners = {&listener, 1},
                                                 .features = {features, REPL__FEATURE_COUNT}};
    repl__random_uuid(server->engine, &request.incarnation);
    repl__membership_response reply;
    repl__arena arena = repl__arena_on(&server->engine->env.mem);
    int rc = decide(server,
                    &(repl__controller_call){.operation = &repl__register_controller_operation,
                                             .request = &request,
                                             .reply = &reply,
                                             .arena = &arena},
                    err);
    repl__arena_release(&arena);
    return rc || !reply.error ? rc
                              : repl__refusal(&repl__register_controller_api, reply.error, err);
}

static int activate(repl__controller_server *server, repl_error *err)
{
    const repl__led_log *log = server->log;
    const repl__controller_options *options = &server->options;
    const repl_meta_image *image = repl_meta_loader_image(log->loader);
    const repl_meta_image *bootstrap = options->bootstrap ? options->bootstrap : log->bootstrap;
    int rc = options->may_bootstrap && !image->state.entries.metadata_version
                 ? options->may_bootstrap(options->owner, bootstrap, err)
                 : 0;
    if (rc)
        return rc;
    repl_meta_loader_state state = {.size = sizeof state};
    (void)repl_meta_loader_status(log->loader, &state, NULL);
    repl__activation request = {.bootstrap = bootstrap,
                                .import = options->import,
                                .is_in_transaction = state.flags & REPL_META_IN_TRANSACTION};
    server->tip = (repl__log_tip){repl_meta_image_retain(image), log->end_offset, log->epoch};
    rc = decide(
        server,
        &(repl__controller_call){.operation = &repl__activate_operation, .request = &request}, err);
    return rc ? rc : register_self(server, err);
}

static void refuse_all(repl__controller_server *server, repl__link *list)
{
    for (repl__controller_op *op; !server->closed && (op = first_op(list));) {
        repl_error error = REPL__ERROR_INIT;
        repl__unlink(&op->link);
        op->was_deposed = true;
        int rc = op->call.operation->api
                     ? repl__call_refuse(&op->call, KAFKA_NOT_CONTROLLER, NULL, &error)
                     : repl__reject(&error, KAFKA_NOT_CONTROLLER, "node %d is not the controller",
                                    server->options.decider.node_id);
        op->done(op, rc ? &error : NULL);
    }
}

static void deactivate(repl__controller_server *server)
{
    repl__probes_end(server);
    repl__decider_deactivate(&server->options.decider);
    repl_meta_image_release(server->tip.image);
    server->tip.image = NULL;
    repl__timer_stop(server->engine, &server->deadline);
}

static void follow_leadership(repl__controller_server *server)
{
    const repl__led_log *log = server->log;
    bool may_lead = log->leads && !server->fault.code;
    if (server->tip.image && (!may_lead || server->tip.epoch != log->epoch)) {
        deactivate(server);
        refuse_all(server, &server->unshared);
        refuse_all(server, &server->decided);
    }
    repl_error error = REPL__ERROR_INIT;
    if (!server->closed && may_lead && !server->tip.image && activate(server, &error))
        fail(server, &error);
}

static void note_contact(repl__controller_server *server, const repl__controller_op *op)
{
    const repl__heartbeat_request *beat = op->call.request;
    const repl__request_context *caller = op->call.caller;
    if (op->call.operation == &repl__heartbeat_operation &&
        (!caller || repl__authorize_peer(caller)))
        repl__decider_note_contact(&server->options.decider, beat->broker_id, beat->broker_epoch);
}

static void note_answered_heartbeat(repl__controller_server *server, const repl__controller_op *op)
{
    repl__decider *decider = &server->options.decider;
    const repl__heartbeat_request *beat = op->call.request;
    const repl__heartbeat_response *answer = op->call.reply;
    /* A broker sends no heartbeat while it waits for the answer to one. */
    if (decider->policy.fails_over && !answer->should_shut_down)
        note_contact(server, op);
    if (repl__is_own_broker(decider, beat->broker_id) && !answer->error && !answer->is_fenced)
        repl__decider_note_serving(decider);
}

/* A promotion must not undo what an admin was told. The brokers' own requests cannot wait, since
 * followers report through them. A follower need only have applied the records, for it allows its
 * promotion only once it has saved its latest image. */
static bool awaits_followers(const repl__controller_server *server, const repl__controller_op *op)
{
    const repl__operation *operation = op->call.operation;
    return server->options.decider.policy.leads_alone && operation->api &&
           operation->cluster_access != REPL__ACL_CLUSTER_ACTION;
}

static void answer_shared(repl__controller_server *server)
{
    for (repl__controller_op *op;
         (op = first_op(&server->unshared)) &&
         repl__sessions_have_seen(&server->options.decider, op->end_offset - 1);) {
        repl__unlink(&op->link);
        op->done(op, NULL);
    }
}

/* A follower may hold up an admin request for as long as it may hold up a write, but the answer
 * must come before the request times out. */
static int64_t sharing_due_ms(const repl__controller_server *server)
{
    const repl__controller_op *op = first_op(&server->unshared);
    int64_t wait_ms = REPL__MIN(repl__setting(server->engine, REPL__REPLICA_LAG_TIME_MAX_MS),
                                repl__setting(server->engine, REPL__REQUEST_TIMEOUT_MS) / 3 * 2);
    return op ? op->committed_ms + wait_ms : INT64_MAX;
}

static void take_commit(repl__controller_server *server)
{
    const repl__led_log *log = server->log;
    repl__decider *decider = &server->options.decider;
    /* The two images hold the same, so the tip's own copies of what changed can go. */
    if (log->committed_offset == server->tip.next_offset) {
        repl_meta_image_release(server->tip.image);
        server->tip.image = repl_meta_image_retain(repl_meta_loader_image(log->loader));
    }
    /* The own broker shares the loader, and sends no heartbeat to say how far it is. */
    repl__broker_session *own = repl__session_find(decider, decider->node_id);
    if (own && decider->policy.has_own_broker)
        own->reported_offset = log->committed_offset - 1;
    for (repl__controller_op *op;
         (op = first_op(&server->decided)) && op->end_offset <= log->committed_offset;) {
        repl__unlink(&op->link);
        if (awaits_followers(server, op)) {
            op->committed_ms = repl__now_ms(server->engine);
            repl__list_append(&server->unshared, &op->link);
            continue;
        }
        if (op->call.operation == &repl__heartbeat_operation)
            note_answered_heartbeat(server, op);
        op->done(op, NULL);
    }
    answer_shared(server);
}

static void run_queue(repl__controller_server *server)
{
    repl__controller_op *op;
    while (is_working(server) && !server->log->is_stalled && (op = first_op(&server->queued))) {
        if (server->engine->host_jobs && repl__turn_is_spent(server->engine)) {
            repl__task_yield(server->engine, &server->work);
            return;
        }
        repl_error error = REPL__ERROR_INIT;
        repl__unlink(&op->link);
        if (decide(server, &op->call, &error)) {
            op->done(op, &error);
            continue;
        }
        op->end_offset = server->tip.next_offset;
        repl__list_append(&server->decided, &op->link);
    }
}

/* A node that cannot reach this one sees the entries appear, and so does not take over. */
static int64_t lease_due_ms(const repl__controller_server *server)
{
    const repl__decider *decider = &server->options.decider;
    int64_t beat_ms =
        repl__node_setting(server->engine, decider->settings, REPL__HEARTBEAT_INTERVAL_MS);
    int64_t session_ms =
        repl__node_setting(server->engine, decider->settings, REPL__BROKER_SESSION_TIMEOUT_MS);
    int64_t due_ms = INT64_MAX;
    if (server->log->committed_offset < server->log->end_offset)
        return due_ms;
    for (size_t i = 0; i < decider->session_count; i++) {
        const repl__broker_session *session = &decider->sessions[i];
        int64_t interval_ms = REPL__LEASE_BEATS * (session->is_fenced ? session_ms / 2 : beat_ms);
        if (!repl__is_own_broker(decider, session->broker_id))
            due_ms = REPL__MIN(due_ms, REPL__MAX(repl__session_quiet_ms(decider, session),
                                                 server->appended_ms + interval_ms));
    }
    return due_ms;
}

/* A Java broker times its snapshots and measures its lag by NoOp records. The broker in this
 * process does not, nor do the followers of a standalone node, so those may sleep. */
static int64_t no_op_due_ms(const repl__controller_server *server)
{
    const repl__decider *decider = &server->options.decider;
    int64_t interval_ms = repl__setting(server->engine, REPL__METADATA_IDLE_INTERVAL_MS);
    if (decider->policy.fails_over)
        return lease_due_ms(server);
    if (!interval_ms || decider->policy.leads_alone)
        return INT64_MAX;
    for (size_t i = 0; i < decider->session_count; i++)
        if (!decider->sessions[i].is_fenced &&
            !repl__is_own_broker(decider, decider->sessions[i].broker_id))
            return server->appended_ms + interval_ms;
    return INT64_MAX;
}

static void set_deadline(repl__controller_server *server)
{
    int64_t due_ms =
        REPL__MIN(repl__decider_deadline_ms(&server->options.decider), no_op_due_ms(server));
    int64_t probe_ms = repl__probes_review(server);
    due_ms = REPL__MIN(due_ms, probe_ms);
    due_ms = REPL__MIN(due_ms, sharing_due_ms(server));
    if (due_ms == INT64_MAX || server->log->is_stalled)
        repl__timer_stop(server->engine, &server->deadline);
    else
        repl__timer_start(server->engine, &server->deadline,
                          REPL__MAX(due_ms - repl__now_ms(server->engine), 0));
}

static void on_deadline(repl__timer *timer)
{
    repl__controller_server *server = REPL__OWNER(timer, repl__controller_server, deadline);
    int64_t now_ms = repl__now_ms(server->engine);
    repl__task_post(server->engine, &server->work);
    if (!is_working(server) || !server->log->leads || server->log->epoch != server->tip.epoch)
        return;
    repl__controller_call call = {0};
    if (repl__decider_deadline_ms(&server->options.decider) <= now_ms)
        call.operation = &repl__tick_operation;
    else if (sharing_due_ms(server) <= now_ms)
        call = (repl__controller_call){.operation = &repl__fence_lagging_operation,
                                       .request = &first_op(&server->unshared)->end_offset};
    else if (no_op_due_ms(server) <= now_ms)
        call.operation = &repl__no_op_operation;
    repl_error error = REPL__ERROR_INIT;
    if (call.operation && decide(server, &call, &error))
        fail(server, &error);
}

static void work(repl__task *task)
{
    repl__controller_server *server = REPL__OWNER(task, repl__controller_server, work);
    if (server->closed) {
        repl__buffer_release(&server->batches);
        repl__free(&server->engine->env.mem, server->handlers);
        repl__free(&server->engine->env.mem, server);
        return;
    }
    follow_leadership(server);
    if (is_working(server))
        take_commit(server);
    run_queue(server);
    /* Those that wrote nothing may be done already. */
    if (is_working(server))
        take_commit(server);
    if (is_working(server))
        set_deadline(server);
    else if (!server->closed && (server->log->epoch || repl__controller_server_fault(server, NULL)))
        refuse_all(server, &server->queued);
}

static void on_log_changed(repl__task *task)
{
    repl__controller_server *server = REPL__OWNER(task, repl__controller_server, log_changed);
    repl__task_post(server->engine, &server->work);
    if (server->options.changed)
        server->options.changed(server->options.owner);
}

int repl__controller_server_open(repl__led_log *log, const repl__controller_options *options,
                                 repl__controller_server **out, repl_error *err)
{
    repl_engine *engine = options->decider.engine;
    repl__controller_server *server = *out = repl__alloc(&engine->env.mem, sizeof *server);
    if (!server)
        return repl__fail_memory(err);
    *server = (repl__controller_server){.engine = engine,
                                        .log = log,
                                        .options = *options,
                                        .batches = repl__buffer_on(&engine->env.mem),
                                        .work.run = work,
                                        .log_changed.run = on_log_changed,
                                        .deadline.fire = on_deadline,
                                        .fault = REPL__ERROR_INIT};
    repl__list_init(&server->queued);
    repl__list_init(&server->decided);
    repl__list_init(&server->unshared);
    repl__list_init(&server->probes);
    log->changed = &server->log_changed;
    repl__task_post(engine, &server->work);
    int rc = repl__controller_make_handlers(server, err);
    if (rc) {
        repl__controller_server_close(server);
        *out = NULL;
    }
    return rc;
}

void repl__controller_server_close(repl__controller_server *server)
{
    if (!server)
        return;
    while (repl__list_pop(&server->queued) || repl__list_pop(&server->decided) ||
           repl__list_pop(&server->unshared))
        continue;
    deactivate(server);
    server->log->changed = NULL;
    server->closed = true;
    repl__task_cancel(&server->log_changed);
    repl__task_cancel(&server->work);
    repl__task_post(server->engine, &server->work);
}

int repl__controller_server_fault(const repl__controller_server *server, repl_error *err)
{
    const repl_error *fault = server->log->fault.code ? &server->log->fault : &server->fault;
    return fault->code ? repl__error_copy(err, fault) : 0;
}

void repl__controller_submit(repl__controller_server *server, repl__controller_op *op)
{
    note_contact(server, op);
    op->was_deposed = false;
    repl__list_append(&server->queued, &op->link);
    repl__task_post(server->engine, &server->work);
}

void repl__controller_op_cancel(repl__controller_op *op)
{
    repl__unlink(&op->link);
}
