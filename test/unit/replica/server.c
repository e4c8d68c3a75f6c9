/* The least server that a follower can talk to. */
#include "fetch/cache.h"
#include "protocol/api_versions.h"
#include "protocol/epoch_end.h"
#include "protocol/list_offsets.h"
#include "site.h"

typedef struct caller {
    site *s;
    repl_conn *conn;
    repl_fetch_channel *channel;
    repl__task answered;
    repl__arena arena;
    repl__request_header header;
} caller;

static int respond(caller *c, const repl__api *api, const void *response, repl_error *err)
{
    return repl__response_write(api, c->header.version, c->header.correlation_id, response,
                                repl_conn_output(c->conn), err);
}

static int serve_versions(caller *c, repl_error *err)
{
    const repl__api *apis[] = {&repl__fetch_api, &repl__list_offsets_api, &repl__epoch_end_api,
                               &repl__api_versions_api};
    repl__api_range ranges[REPL__COUNT(apis)];
    for (size_t i = 0; i < REPL__COUNT(apis); i++)
        ranges[i] = (repl__api_range){apis[i]->key, apis[i]->min_version, apis[i]->max_version};
    repl__api_versions_response response = {.apis = {ranges, REPL__COUNT(ranges)},
                                            .finalized_features_epoch = -1};
    return respond(c, &repl__api_versions_api, &response, err);
}

static int serve_offsets(caller *c, repl__cursor *in, repl_error *err)
{
    repl__list_offsets_request request;
    int rc = repl__request_read(&repl__list_offsets_api, c->header.version, in, &c->arena, &request,
                                err);
    repl__list_offsets_response_partition answers[SITE_PARTITIONS];
    repl__list_offsets_response_topic topic = {repl__span_of("t"), {answers, 0}};
    for (size_t i = 0; !rc && i < request.topics.count; i++) {
        const repl__list_offsets_request_partition *asked =
            request.topics.items[i].partitions.items;
        repl__offset_query query = {c->header.version, request.replica_id,
                                    asked->current_leader_epoch, asked->timestamp, false};
        repl__replica_op op = {0};
        repl__replica_list_offset(c->s->replicas[asked->index], &query, &op);
        repl__replica_op_cancel(&op);
        answers[topic.partitions.count++] = (repl__list_offsets_response_partition){
            asked->index, op.kafka_code, op.timestamp, op.offset, op.leader_epoch};
    }
    repl__list_offsets_response response = {.topics = {&topic, 1}};
    return rc ? rc : respond(c, &repl__list_offsets_api, &response, err);
}

static int serve_epochs(caller *c, repl__cursor *in, repl_error *err)
{
    repl__epoch_end_request request;
    int rc =
        repl__request_read(&repl__epoch_end_api, c->header.version, in, &c->arena, &request, err);
    repl__epoch_end_response_partition answers[SITE_PARTITIONS];
    repl__epoch_end_response_topic topic = {repl__span_of("t"), {answers, 0}};
    for (size_t i = 0; !rc && i < request.topics.count; i++) {
        const repl__epoch_end_request_partition *asked = request.topics.items[i].partitions.items;
        repl__epoch_end_response_partition *answer = &answers[topic.partitions.count++];
        answer->index = asked->index;
        answer->error = repl__replica_epoch_end(c->s->replicas[asked->index],
                                                asked->current_leader_epoch, asked->leader_epoch,
                                                &answer->leader_epoch, &answer->end_offset);
    }
    repl__epoch_end_response response = {.topics = {&topic, 1}};
    return rc ? rc : respond(c, &repl__epoch_end_api, &response, err);
}

static void note_listed(caller *c, repl__cursor in)
{
    repl__fetch_request request;
    OK(repl__request_read(&repl__fetch_api, c->header.version, &in, &c->arena, &request, ERR));
    for (size_t i = 0; i < request.topics.count; i++)
        *c->s->last_listed = *request.topics.items[i].partitions.items;
}

static int take_frame(void *owner, uint8_t *data, size_t length, repl_error *err)
{
    caller *c = owner;
    repl__cursor in = repl__cursor_over(data, length);
    repl__arena_reset(&c->arena);
    OK(repl__request_header_read(&in, &c->header, ERR));
    if (c->header.key == repl__fetch_api.key && c->s->last_listed)
        note_listed(c, in);
    int rc;
    if (c->header.key == repl__fetch_api.key)
        rc = repl__fetch_channel_serve(c->channel, data, length, 0, err);
    else if (c->header.key == repl__list_offsets_api.key)
        rc = serve_offsets(c, &in, err);
    else if (c->header.key == repl__epoch_end_api.key)
        rc = serve_epochs(c, &in, err);
    else
        rc = serve_versions(c, err);
    repl__conn_flush(c->conn);
    return rc;
}

static void hang_up(void *owner, const repl_error *cause)
{
    (void)cause;
    caller *c = owner;
    repl_fetch_channel_free(c->channel);
    repl__task_cancel(&c->answered);
    repl__arena_release(&c->arena);
    repl__free(c->arena.mem, c);
}

static void flush_answer(repl__task *task)
{
    caller *c = REPL__OWNER(task, caller, answered);
    if (repl_fetch_channel_status(c->channel, NULL)) {
        repl__conn_close(c->conn, "the fetch failed");
        hang_up(c, NULL);
    } else {
        repl__conn_flush(c->conn);
    }
}

int site_accept(void *context, repl_conn **out)
{
    static const repl__conn_hooks hooks = {.frame = take_frame, .closed = hang_up};
    site *s = context;
    repl_engine *engine = s->w->engine;
    caller *c = repl__alloc(&engine->env.mem, sizeof *c);
    if (!c)
        return REPL_ENOMEM;
    *c = (caller){
        .s = s, .answered = {.run = flush_answer}, .arena = repl__arena_on(&engine->env.mem)};
    site_enter(s);
    int rc = repl__conn_accept(engine, &s->pool, NULL, &hooks, c, &c->conn, ERR);
    if (!rc)
        rc = repl_fetch_channel_new(repl__replicas_cache(s->set), repl_conn_output(c->conn),
                                    REPL_FETCH_PEER, NULL, &c->channel, ERR);
    *out = c->conn;
    if (rc && c->conn)
        repl__conn_close(c->conn, "no memory for a channel");
    if (rc)
        hang_up(c, NULL);
    else
        repl__fetch_channel_notify(c->channel, &c->answered);
    repl__leave(engine, 0);
    return *out ? 0 : rc;
}
