/* Replies leave in request order. Produce requests overlap, so that one fsync or one round of
 * replication acknowledges many; any other request starts only when all before it are answered.
 * A request that must wait with its frame leaves that in the connection, uncopied. */
#include "server/server_conn.h"

#include "broker/api/handlers.h"
#include "broker/partition.h"
#include "fetch/cache.h"
#include "protocol/api_versions.h"
#include "protocol/fetch.h"

#define TOPIC_NAME_BYTES 256

struct repl__server_conn {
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

bool repl__server_conn_may(repl__server_conn *server_conn, uint32_t operation, const char *topic)
{
    repl_node *node = server_conn->node;
    if (!node->authorize)
        return true;
    repl__callback_begin(node->engine);
    bool allowed = node->authorize(node->user, server_conn->conn, operation, topic) != 0;
    repl__callback_end(node->engine);
    node->denials += !allowed;
    return allowed;
}

int16_t repl__server_conn_check_topic(repl__server_conn *server_conn, uint32_t operation,
                                      repl__span name)
{
    if (!server_conn->node->authorize)
        return KAFKA_NONE;
    if (!repl__topic_name_valid(name))
        return KAFKA_UNKNOWN_TOPIC_OR_PARTITION;
    char topic[TOPIC_NAME_BYTES] = {0};
    memcpy(topic, name.data, name.length);
    return repl__server_conn_may(server_conn, operation, topic) ? KAFKA_NONE
                                                                : KAFKA_TOPIC_AUTHORIZATION_FAILED;
}

bool repl__server_conn_is_replica(repl__server_conn *server_conn)
{
    return server_conn->is_peer && repl__server_conn_may(server_conn, REPL_ACCESS_REPLICATE, NULL);
}

const char *repl__server_conn_host(const repl__server_conn *server_conn)
{
    return repl_conn_host(server_conn->conn);
}

bool repl__server_conn_may_read(void *user, void *channel_user, const char *topic)
{
    (void)user;
    return repl__server_conn_check_topic(channel_user, REPL_ACCESS_READ, repl__span_of(topic)) == 0;
}

void repl__server_conn_explain_missing(void *user, const repl_fetch_query *query, const char *topic,
                                       const repl_uuid *topic_id, int32_t index,
                                       repl_fetch_answer *answer)
{
    const repl_node *node = user;
    const repl__topic *known =
        topic ? repl__topic_named(node, repl__span_of(topic)) : repl__topic_with_id(node, topic_id);
    /* The answer must not tell a stranger whether the topic exists, or who leads it. */
    const char *name = known ? known->name : topic;
    if (name && query->replica_id < 0 &&
        repl__server_conn_check_topic(query->channel_user, REPL_ACCESS_READ, repl__span_of(name)) ==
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

void repl__server_conn_wake(repl__server_conn *server_conn)
{
    repl__task_post(server_conn->node->engine, &server_conn->wake);
}

static void destroy(repl__server_conn *server_conn)
{
    REPL__LIST_EACH (link, &server_conn->requests)
        repl__request_free(REPL__OWNER(link, repl__request, link));
    repl_fetch_channel_free(server_conn->channel);
    repl__task_cancel(&server_conn->wake);
    repl__unlink(&server_conn->link);
    repl__free(server_conn->node->mem, server_conn);
}

static void hang_up(repl__server_conn *server_conn, const char *reason)
{
    repl_conn *conn = server_conn->conn;
    destroy(server_conn);
    repl__conn_close(conn, reason);
}

void repl__server_close(repl_node *node)
{
    REPL__LIST_EACH (link, &node->server_conns)
        hang_up(REPL__OWNER(link, repl__server_conn, link), NULL);
    repl__node_free_spare_requests(node);
}

static int send_replies(repl__server_conn *server_conn, repl_error *err)
{
    repl_output *out = repl_conn_output(server_conn->conn);
    uint64_t pending_before = repl_output_pending(out);
    int rc = 0;
    REPL__LIST_EACH (link, &server_conn->requests) {
        repl__request *request = REPL__OWNER(link, repl__request, link);
        if (rc || repl__request_is_waiting(request))
            break;
        rc = repl__request_reply(request, out, err);
        repl__request_free(request);
        server_conn->request_count--;
    }
    if (repl_output_pending(out) != pending_before)
        repl__conn_flush(server_conn->conn);
    return rc;
}

static int check_fetch(repl__server_conn *server_conn, repl_error *err)
{
    int rc = repl_fetch_channel_status(server_conn->channel, err);
    server_conn->fetch_waits = rc == REPL_EAGAIN;
    if (!rc)
        repl__conn_flush(server_conn->conn);
    return server_conn->fetch_waits ? 0 : rc;
}

static void on_wake(repl__task *task)
{
    repl__server_conn *server_conn = REPL__OWNER(task, repl__server_conn, wake);
    repl_error err = REPL__ERROR_INIT;
    if (server_conn->fetch_waits ? check_fetch(server_conn, &err)
                                 : send_replies(server_conn, &err)) {
        hang_up(server_conn, err.message);
    } else if (server_conn->paused) {
        server_conn->paused = false;
        repl__conn_resume(server_conn->conn);
    }
}

static int serve_fetch(repl__server_conn *server_conn, const uint8_t *frame, size_t length,
                       repl_error *err)
{
    repl_output *out = repl_conn_output(server_conn->conn);
    if (!server_conn->channel) {
        repl_fetch_cache *cache = repl__replicas_cache(server_conn->node->replicas);
        int rc = repl_fetch_channel_new(cache, out, 0, server_conn, &server_conn->channel, err);
        if (rc)
            return rc;
        repl__fetch_channel_notify(server_conn->channel, &server_conn->wake);
    }
    repl__fetch_channel_rebind(server_conn->channel, out,
                               repl__server_conn_is_replica(server_conn) ? REPL_FETCH_PEER : 0);
    int rc = repl__fetch_channel_serve(server_conn->channel, frame, length, 0, err);
    return rc ? rc : check_fetch(server_conn, err);
}

static const repl__request *newest_request(const repl__server_conn *server_conn)
{
    return server_conn->request_count ? REPL__OWNER(server_conn->requests.prev, repl__request, link)
                                      : NULL;
}

static bool needs_frame(const repl__server_conn *server_conn)
{
    const repl__request *request = newest_request(server_conn);
    return request && (!request->handler->pipelined || request->frame_users > 0);
}

static bool may_start(const repl__server_conn *server_conn, const repl__handler *handler)
{
    if (server_conn->fetch_waits)
        return false;
    if (server_conn->request_count == 0)
        return true;
    const repl_node *node = server_conn->node;
    uint64_t budget = (uint64_t)repl__setting(node->engine, REPL__CONNECTIONS_MAX_BUFFER_BYTES);
    return handler && handler->pipelined && node->waiting_bytes < budget / 2 &&
           server_conn->request_count < (size_t)repl__setting(node->engine, REPL__MAX_IN_FLIGHT);
}

static int serve_request(repl__server_conn *server_conn, const repl__handler *handler,
                         const repl__request_header *header, const uint8_t *frame, repl__cursor *in,
                         repl_error *err)
{
    repl__request *request = repl__request_new(server_conn->node);
    if (!request)
        return repl__fail_memory(err);
    request->server_conn = server_conn;
    request->handler = handler;
    request->frame = (repl__bytes){frame, (size_t)(in->end - frame)};
    request->version = header->version;
    request->correlation_id = header->correlation_id;
    repl__list_append(&server_conn->requests, &request->link);
    server_conn->request_count++;
    int rc = repl__request_start(request, in, err);
    if (!rc)
        rc = send_replies(server_conn, err);
    server_conn->frame_started = !rc && needs_frame(server_conn);
    return server_conn->frame_started ? REPL_EAGAIN : rc;
}

static int serve_frame(repl__server_conn *server_conn, const uint8_t *frame, size_t length,
                       repl_error *err)
{
    if (server_conn->frame_started) {
        server_conn->frame_started = needs_frame(server_conn);
        return server_conn->frame_started ? REPL_EAGAIN : 0;
    }
    repl__cursor in = repl__cursor_over(frame, length);
    repl__request_header header;
    int rc = repl__request_header_read(&in, &header, err);
    if (rc)
        return rc;
    const repl__handler *handler = repl__handler_for(server_conn->node, header.key);
    if (!may_start(server_conn, handler))
        return REPL_EAGAIN;
    server_conn->node->requests++;
    if (header.key == repl__fetch_api.key)
        return serve_fetch(server_conn, frame, length, err);
    if (!handler)
        return repl__fail(err, REPL_EUNSUPPORTED, "requests with API key %d are not served",
                          header.key);
    if (header.key == repl__api_versions_api.key && header.version > handler->api->max_version) {
        rc = repl__refuse_api_versions(header.correlation_id, repl_conn_output(server_conn->conn),
                                       err);
        repl__conn_flush(server_conn->conn);
        return rc;
    }
    return serve_request(server_conn, handler, &header, frame, &in, err);
}

static int on_frame(void *owner, uint8_t *data, size_t length, repl_error *err)
{
    repl__server_conn *server_conn = owner;
    int rc = serve_frame(server_conn, data, length, err);
    server_conn->paused = rc == REPL_EAGAIN;
    return rc;
}

static void on_closed(void *owner, const repl_error *cause)
{
    repl__server_conn *server_conn = owner;
    int code = cause->code;
    if (code == REPL_EPROTOCOL || code == REPL_ELIMIT || code == REPL_EUNSUPPORTED)
        server_conn->node->bad_requests++;
    destroy(server_conn);
}

static const repl__conn_hooks hooks = {.frame = on_frame, .closed = on_closed};

static int accept_conn(repl_node *node, const repl__address *peer, uint32_t flags, void *user,
                       repl_conn **out, repl_error *err)
{
    if (!out || flags & ~(uint32_t)REPL_ACCEPT_PEER)
        return repl__fail(err, REPL_EINVAL, "unknown flags, or no place for the connection");
    if (node->halted)
        return repl__fail(err, REPL_EMISUSE, "the node has stopped");
    if (node->state == REPL_NODE_STARTING)
        return repl__fail(err, REPL_EAGAIN, "the node is still starting");
    repl__server_conn *server_conn = repl__calloc(node->mem, 1, sizeof *server_conn);
    if (!server_conn)
        return repl__fail_memory(err);
    server_conn->node = node;
    server_conn->is_peer = flags & REPL_ACCEPT_PEER;
    server_conn->wake.run = on_wake;
    repl__list_init(&server_conn->requests);
    int rc = repl__conn_accept(node->engine, &node->pool, peer, &hooks, server_conn,
                               &server_conn->conn, err);
    if (rc) {
        destroy(server_conn);
        return rc;
    }
    repl_conn *conn = server_conn->conn;
    repl_conn_set_user(conn, user);
    if (!repl__server_conn_may(server_conn, REPL_ACCESS_CONNECT, NULL)) {
        hang_up(server_conn, NULL);
        repl_conn_lost(conn, NULL, NULL);
        return repl__reject(err, KAFKA_CLUSTER_AUTHORIZATION_FAILED,
                            "the connection is not authorized");
    }
    repl__list_append(&node->server_conns, &server_conn->link);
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
    rc = accept_conn(node, host ? &peer : NULL, flags, user, out, err);
    return repl__leave(node->engine, rc);
}
