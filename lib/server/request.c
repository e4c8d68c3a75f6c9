#include "server/request.h"

#include "server/server.h"
#include "server/server_conn.h"

/* Finished requests are kept with their arenas, so that a steady load allocates nothing. */
#define MOST_SPARE_REQUESTS 1024
#define MOST_SPARE_ARENA_BYTES 16384
/* A small request, such as Metadata for all topics, may have a reply of any size. */
#define REPLY_BYTES_PER_WORK 128

void repl__wait_begin(repl__request *request, repl__request_wait *wait, bool needs_frame)
{
    if (wait->needs_frame && !needs_frame)
        repl__server_conn_wake(request->server_conn);
    request->frame_users += (size_t)needs_frame - (size_t)wait->needs_frame;
    wait->request = request;
    wait->needs_frame = needs_frame;
    repl__list_append(&request->waits, &wait->link);
}

void repl__wait_end(repl__request_wait *wait)
{
    if (!repl__linked(&wait->link))
        return;
    repl__unlink(&wait->link);
    wait->request->frame_users -= wait->needs_frame;
    wait->needs_frame = false;
    repl__server_conn_wake(wait->request->server_conn);
}

static void cancel_waits(repl__request *request)
{
    REPL__LIST_EACH (link, &request->waits) {
        repl__request_wait *wait = REPL__OWNER(link, repl__request_wait, link);
        wait->cancel(wait);
        repl__wait_end(wait);
    }
}

static void on_timeout(repl__timer *timer)
{
    cancel_waits(REPL__OWNER(timer, repl__request, timer));
}

repl__span repl__request_keep(repl__request *request, repl__span text)
{
    return repl__arena_keep(&request->arena, text.data ? text : repl__span_of(""));
}

repl__span repl__request_client_id(const repl__request *request)
{
    repl__request_header header;
    repl__cursor in = repl__cursor_over(request->frame.data, request->frame.length);
    return repl__request_header_read(&in, &header, NULL) ? (repl__span){0} : header.client_id;
}

int repl__request_too_large(const repl__request *request, repl_error *err)
{
    return repl__fail(err, REPL_ELIMIT,
                      "a %s request lists too much to answer, or memory has run out",
                      request->handler->api->name);
}

repl__request *repl__request_new(repl__server *server)
{
    repl__link *spare = repl__list_pop(&server->spare_requests);
    repl__request *request = spare ? REPL__OWNER(spare, repl__request, link)
                                   : repl__alloc(&server->engine->env.mem, sizeof *request);
    if (!request)
        return NULL;
    server->spare_request_count -= spare != NULL;
    *request = (repl__request){
        .server = server,
        .serial = server->requests,
        .arena = spare ? request->arena : repl__arena_on(&server->engine->env.mem),
        .timeout_ms = repl__setting(server->engine, REPL__REQUEST_TIMEOUT_MS),
        .timer.fire = on_timeout,
    };
    request->arena.limit_bytes = REPL__ARENA_LIMIT_BYTES; /* Its last user may have raised it. */
    repl__list_init(&request->waits);
    return request;
}

bool repl__request_is_waiting(const repl__request *request)
{
    return !repl__list_empty(&request->waits);
}

/* Waiting requests share a budget. One that does not fit in it times out at once. */
static void begin_waiting(repl__request *request)
{
    repl__server *server = request->server;
    uint64_t budget = (uint64_t)repl__setting(server->engine, REPL__CONNECTIONS_MAX_BUFFER_BYTES);
    if (server->waiting_bytes > budget)
        cancel_waits(request);
    else
        repl__timer_start(server->engine, &request->timer, REPL__MAX(request->timeout_ms, 0));
}

static int read_body(repl__request *request, repl__cursor *in, repl_error *err)
{
    const repl__api *api = request->handler->api;
    request->body = repl__arena_alloc(&request->arena, 1, api->request->struct_bytes);
    request->reply = repl__arena_alloc(&request->arena, 1, api->response->struct_bytes);
    if (!request->body || !request->reply)
        return repl__fail_memory(err);
    repl__codec_init(api->response, request->reply);
    return repl__request_read(api, request->version, in, &request->arena, request->body, err);
}

int repl__request_start(repl__request *request, repl__cursor *in, repl_error *err)
{
    int rc = request->handler->opaque ? 0 : read_body(request, in, err);
    if (!rc)
        rc = request->handler->start(request, err);
    if (rc)
        return rc;
    if (repl__request_is_waiting(request) && request->timeout_ms != REPL__NO_TIMEOUT)
        begin_waiting(request);
    request->counted_bytes = sizeof *request + request->arena.total_used;
    request->server->waiting_bytes += request->counted_bytes;
    return 0;
}

int repl__request_reply(repl__request *request, repl_output *out, repl_error *err)
{
    const repl__handler *handler = request->handler;
    if (request->has_failed)
        return repl__request_too_large(request, err);
    int rc = handler->finish ? handler->finish(request, err) : 0;
    if (rc || request->silent)
        return rc;
    if (handler->opaque) {
        repl__output_mark start = repl__output_mark_end(out);
        repl__put_i32(&out->bytes, 0);
        repl__put(&out->bytes, request->raw_reply.data, request->raw_reply.length);
        return repl__frame_end(out, start, 0, err);
    }
    uint64_t pending_before = repl_output_pending(out);
    rc = repl__response_write(handler->api, request->version, request->correlation_id,
                              request->reply, out, err);
    repl__turn_spend(request->server->engine,
                     (repl_output_pending(out) - pending_before) / REPLY_BYTES_PER_WORK);
    return rc;
}

static void destroy(repl__request *request)
{
    repl__arena_release(&request->arena);
    repl__free(&request->server->engine->env.mem, request);
}

void repl__request_free(repl__request *request)
{
    repl__server *server = request->server;
    cancel_waits(request);
    repl__timer_stop(server->engine, &request->timer);
    repl__unlink(&request->link);
    server->waiting_bytes -= request->counted_bytes;
    if (server->spare_request_count == MOST_SPARE_REQUESTS ||
        request->arena.total_used > MOST_SPARE_ARENA_BYTES) {
        destroy(request);
        return;
    }
    repl__arena_reset(&request->arena);
    /* At the head, so that a light load reuses the one that is still in the cache. */
    repl__list_append(server->spare_requests.next, &request->link);
    server->spare_request_count++;
}

void repl__server_free_spare_requests(repl__server *server)
{
    REPL__LIST_EACH (link, &server->spare_requests)
        destroy(REPL__OWNER(link, repl__request, link));
    repl__list_init(&server->spare_requests);
    server->spare_request_count = 0;
}
