/* Replies leave in request order. Produce requests overlap, so that one fsync or one round of
 * replication acknowledges many; any other request starts only when all before it are answered.
 * A request that must wait with its frame leaves that in the connection, uncopied. */
#include "node/server_conn.h"

#include "fetch/cache.h"
#include "node/handlers.h"
#include "node/placement.h"
#include "protocol/api_versions.h"
#include "protocol/fetch.h"

#define TOPIC_NAME_BYTES 256

struct repl__caller {
    repl_node *node;
    repl__link link;
    repl_conn *conn;
    repl_fetch_channel *channel; /* From its first Fetch on. */
    repl__link requests;
    size_t request_count;
    repl__task wake;
    bool is_peer;
    bool fetch_waits;
    bool paused;
    bool frame_started; /* The frame at which it is paused has a request already. */
};

bool repl__caller_may(repl__caller *caller, uint32_t operation, const char *topic)
{
    repl_node *node = caller->node;
    if (!node->authorize)
        return true;
    repl__callback_begin(node->engine);
    bool allowed = node->authorize(node->user, caller->conn, operation, topic) != 0;
    repl__callback_end(node->engine);
    node->denials += !allowed;
    return allowed;
}

int16_t repl__caller_check_topic(repl__caller *caller, uint32_t operation, repl__span name)
{
    if (!caller->node->authorize)
        return KAFKA_NONE;
    if (!repl__topic_name_valid(name))
        return KAFKA_UNKNOWN_TOPIC_OR_PARTITION;
    char topic[TOPIC_NAME_BYTES] = {0};
    memcpy(topic, name.data, name.length);
    return repl__caller_may(caller, operation, topic) ? KAFKA_NONE
                                                      : KAFKA_TOPIC_AUTHORIZATION_FAILED;
}

bool repl__caller_is_replica(repl__caller *caller)
{
    return caller->is_peer && repl__caller_may(caller, REPL_ACCESS_REPLICATE, NULL);
}

const char *repl__caller_host(const repl__caller *caller)
{
    return repl_conn_host(caller->conn);
}

bool repl__caller_may_read(void *user, void *channel_user, const char *topic)
{
    (void)user;
    return repl__caller_check_topic(channel_user, REPL_ACCESS_READ, repl__span_of(topic)) == 0;
}

void repl__caller_explain_missing(void *user, const repl_fetch_query *query, const char *topic,
                                  const repl_uuid *topic_id, int32_t index,
                                  repl_fetch_answer *answer)
{
    const repl_node *node = user;
    const repl__topic *known =
        topic ? repl__topic_named(node, repl__span_of(topic)) : repl__topic_with_id(node, topic_id);
    /* The answer must not tell a stranger whether the topic exists, or who leads it. */
    const char *name = known ? known->name : topic;
    if (name && query->replica_id < 0 &&
        repl__caller_check_topic(query->channel_user, REPL_ACCESS_READ, repl__span_of(name)) ==
            KAFKA_TOPIC_AUTHORIZATION_FAILED) {
        answer->kafka_code = KAFKA_TOPIC_AUTHORIZATION_FAILED;
        return;
    }
    if (!known)
        return;
    const repl__partition *partition = repl__partition_of(known, index);
    answer->kafka_code = repl__partition_error(partition);
    if (answer->kafka_code == KAFKA_NOT_LEADER_OR_FOLLOWER)
        answer->leader_id = repl__partition_server(partition, &answer->leader_epoch);
}

void repl__caller_wake(repl__caller *caller)
{
    repl__task_post(caller->node->engine, &caller->wake);
}

static void caller_free(repl__caller *caller)
{
    REPL__LIST_EACH (link, &caller->requests)
        repl__request_free(REPL__OWNER(link, repl__request, link));
    repl_fetch_channel_free(caller->channel);
    repl__task_cancel(&caller->wake);
    repl__unlink(&caller->link);
    repl__free(caller->node->mem, caller);
}

static void hang_up(repl__caller *caller, const char *reason)
{
    repl_conn *conn = caller->conn;
    caller_free(caller);
    repl__conn_close(conn, reason);
}

void repl__node_drop_callers(repl_node *node)
{
    REPL__LIST_EACH (link, &node->callers)
        hang_up(REPL__OWNER(link, repl__caller, link), NULL);
    repl__node_free_spare_requests(node);
}

static int send_replies(repl__caller *caller, repl_error *err)
{
    repl_output *out = repl_conn_output(caller->conn);
    uint64_t pending_before = repl_output_pending(out);
    int rc = 0;
    REPL__LIST_EACH (link, &caller->requests) {
        repl__request *request = REPL__OWNER(link, repl__request, link);
        if (rc || repl__request_is_waiting(request))
            break;
        rc = repl__request_reply(request, out, err);
        repl__request_free(request);
        caller->request_count--;
    }
    if (repl_output_pending(out) != pending_before)
        repl__conn_flush(caller->conn);
    return rc;
}

static int check_fetch(repl__caller *caller, repl_error *err)
{
    int rc = repl_fetch_channel_status(caller->channel, err);
    caller->fetch_waits = rc == REPL_EAGAIN;
    if (!rc)
        repl__conn_flush(caller->conn);
    return caller->fetch_waits ? 0 : rc;
}

static void on_wake(repl__task *task)
{
    repl__caller *caller = REPL__OWNER(task, repl__caller, wake);
    repl_error err = REPL__ERROR_INIT;
    if (caller->fetch_waits ? check_fetch(caller, &err) : send_replies(caller, &err)) {
        hang_up(caller, err.message);
    } else if (caller->paused) {
        caller->paused = false;
        repl__conn_resume(caller->conn);
    }
}

static int serve_fetch(repl__caller *caller, const uint8_t *frame, size_t length, repl_error *err)
{
    repl_output *out = repl_conn_output(caller->conn);
    if (!caller->channel) {
        repl_fetch_cache *cache = repl__replicas_cache(caller->node->replicas);
        int rc = repl_fetch_channel_new(cache, out, 0, caller, &caller->channel, err);
        if (rc)
            return rc;
        repl__fetch_channel_notify(caller->channel, &caller->wake);
    }
    repl__fetch_channel_rebind(caller->channel, out,
                               repl__caller_is_replica(caller) ? REPL_FETCH_PEER : 0);
    int rc = repl__fetch_channel_serve(caller->channel, frame, length, 0, err);
    return rc ? rc : check_fetch(caller, err);
}

static const repl__request *newest_request(const repl__caller *caller)
{
    return caller->request_count ? REPL__OWNER(caller->requests.prev, repl__request, link) : NULL;
}

static bool needs_frame(const repl__caller *caller)
{
    const repl__request *request = newest_request(caller);
    return request && (!request->handler->pipelined || request->frame_users > 0);
}

static bool may_start(const repl__caller *caller, const repl__handler *handler)
{
    if (caller->fetch_waits)
        return false;
    if (caller->request_count == 0)
        return true;
    const repl_node *node = caller->node;
    uint64_t budget = (uint64_t)repl__setting(node->engine, REPL__CONNECTIONS_MAX_BUFFER_BYTES);
    return handler && handler->pipelined && node->waiting_bytes < budget / 2 &&
           caller->request_count < (size_t)repl__setting(node->engine, REPL__MAX_IN_FLIGHT);
}

static int serve_request(repl__caller *caller, const repl__handler *handler,
                         const repl__request_header *header, const uint8_t *frame, repl__cursor *in,
                         repl_error *err)
{
    repl__request *request = repl__request_new(caller->node);
    if (!request)
        return repl__fail_memory(err);
    request->caller = caller;
    request->handler = handler;
    request->frame = (repl__bytes){frame, (size_t)(in->end - frame)};
    request->version = header->version;
    request->correlation_id = header->correlation_id;
    repl__list_append(&caller->requests, &request->link);
    caller->request_count++;
    int rc = repl__request_start(request, in, err);
    if (!rc)
        rc = send_replies(caller, err);
    caller->frame_started = !rc && needs_frame(caller);
    return caller->frame_started ? REPL_EAGAIN : rc;
}

static int serve_frame(repl__caller *caller, const uint8_t *frame, size_t length, repl_error *err)
{
    if (caller->frame_started) {
        caller->frame_started = needs_frame(caller);
        return caller->frame_started ? REPL_EAGAIN : 0;
    }
    repl__cursor in = repl__cursor_over(frame, length);
    repl__request_header header;
    int rc = repl__request_header_read(&in, &header, err);
    if (rc)
        return rc;
    const repl__handler *handler = repl__handler_for(caller->node, header.key);
    if (!may_start(caller, handler))
        return REPL_EAGAIN;
    caller->node->requests++;
    if (header.key == repl__fetch_api.key)
        return serve_fetch(caller, frame, length, err);
    if (!handler)
        return repl__fail(err, REPL_EUNSUPPORTED, "requests with API key %d are not served",
                          header.key);
    if (header.key == repl__api_versions_api.key && header.version > handler->api->max_version) {
        rc = repl__refuse_api_versions(header.correlation_id, repl_conn_output(caller->conn), err);
        repl__conn_flush(caller->conn);
        return rc;
    }
    return serve_request(caller, handler, &header, frame, &in, err);
}

static int on_frame(void *owner, uint8_t *data, size_t length, repl_error *err)
{
    repl__caller *caller = owner;
    int rc = serve_frame(caller, data, length, err);
    caller->paused = rc == REPL_EAGAIN;
    return rc;
}

static void on_closed(void *owner, const repl_error *cause)
{
    repl__caller *caller = owner;
    int code = cause->code;
    if (code == REPL_EPROTOCOL || code == REPL_ELIMIT || code == REPL_EUNSUPPORTED)
        caller->node->bad_requests++;
    caller_free(caller);
}

static const repl__conn_hooks hooks = {.frame = on_frame, .closed = on_closed};

static int accept_caller(repl_node *node, const repl__address *peer, uint32_t flags, void *user,
                         repl_conn **out, repl_error *err)
{
    if (!out || flags & ~(uint32_t)REPL_ACCEPT_PEER)
        return repl__fail(err, REPL_EINVAL, "unknown flags, or no place for the connection");
    if (node->halted)
        return repl__fail(err, REPL_EMISUSE, "the node has stopped");
    if (node->state == REPL_NODE_STARTING)
        return repl__fail(err, REPL_EAGAIN, "the node is still starting");
    repl__caller *caller = repl__calloc(node->mem, 1, sizeof *caller);
    if (!caller)
        return repl__fail_memory(err);
    caller->node = node;
    caller->is_peer = flags & REPL_ACCEPT_PEER;
    caller->wake.run = on_wake;
    repl__list_init(&caller->requests);
    int rc = repl__conn_accept(node->engine, &node->pool, peer, &hooks, caller, &caller->conn, err);
    if (rc) {
        caller_free(caller);
        return rc;
    }
    repl_conn *conn = caller->conn;
    repl_conn_set_user(conn, user);
    if (!repl__caller_may(caller, REPL_ACCESS_CONNECT, NULL)) {
        hang_up(caller, NULL);
        repl_conn_lost(conn, NULL, NULL);
        return repl__reject(err, KAFKA_CLUSTER_AUTHORIZATION_FAILED,
                            "the connection is not authorized");
    }
    repl__list_append(&node->callers, &caller->link);
    *out = conn;
    return 0;
}

int repl_node_accept(repl_node *node, const char *host, int32_t port, uint32_t flags, void *user,
                     repl_conn **out, repl_error *err)
{
    if (out)
        *out = NULL;
    repl__address peer;
    if (host && !repl__address_set(&peer, repl__span_of(host), port))
        return repl__fail(err, REPL_EINVAL, "\"%s\" port %d is not an address", host, port);
    int rc = repl__enter(node->engine, err);
    if (rc)
        return rc;
    rc = accept_caller(node, host ? &peer : NULL, flags, user, out, err);
    return repl__leave(node->engine, rc);
}
