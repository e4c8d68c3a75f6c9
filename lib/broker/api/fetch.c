/* Fetch. The session cache decodes the request, waits for records, and writes the response straight
 * to the connection, so that records can go out as file ranges. */
#include "protocol/fetch.h"
#include "broker/api/handlers.h"
#include "broker/endpoints.h"
#include "broker/partition.h"
#include "fetch/cache.h"
#include "server/security.h"
#include "server/server_conn.h"

/* A connection has one Fetch at a time. */
typedef struct conn_fetches {
    repl__conn_state state;
    const repl__request_context *context;
    repl_fetch_channel *channel;
    repl__task answered;
    repl__request_wait wait;
    repl__quota quota;
} conn_fetches;

bool repl__fetch_may_read(void *user, void *channel_user, const char *topic)
{
    (void)user;
    const conn_fetches *self = channel_user;
    return repl__authorize_topic(self->context, REPL__ACL_READ, repl__span_of(topic)) == KAFKA_NONE;
}

void repl__fetch_explain_missing(void *user, const repl_fetch_query *query, const char *topic,
                                 const repl_uuid *topic_id, int32_t index,
                                 repl_fetch_answer *answer)
{
    const repl__broker *broker = user;
    const repl__request_context *context = ((const conn_fetches *)query->channel_user)->context;
    const repl__topic *known = topic ? repl__topic_named(broker, repl__span_of(topic))
                                     : repl__topic_with_id(broker, topic_id);
    /* The answer must not tell a stranger whether the topic exists, or who leads it. */
    const char *name = known ? known->name : topic;
    if (name && query->replica_id < 0 &&
        repl__authorize_topic(context, REPL__ACL_READ, repl__span_of(name)) ==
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
    /* Metadata names the leader before its log is made, and an error would cost a back-off. */
    if (repl__partition_is_opening(partition) && partition->assignment.role == REPL__ROLE_LEADER)
        answer->flags |= REPL_FETCH_PENDING;
}

void repl__fetch_redirect(void *user, void *channel_user, repl_fetch_answer *answer)
{
    const repl__listener *listener = ((const conn_fetches *)channel_user)->context->listener;
    if (listener->is_inter_broker)
        return;
    repl__broker_endpoint leader = {0};
    (void)repl__broker_endpoint_on(user, listener, answer->leader_id, &leader);
    answer->leader_host = leader.host.data;
    answer->leader_port = leader.port;
}

static bool is_waiting(const conn_fetches *self)
{
    return repl_fetch_channel_status(self->channel, NULL) == REPL_EAGAIN;
}

static void on_answered(repl__task *task)
{
    conn_fetches *self = REPL__OWNER(task, conn_fetches, answered);
    if (!is_waiting(self))
        repl__wait_end(&self->wait);
}

/* A Fetch has no request timeout, so only a closing connection cancels it. release runs next. */
static void on_cancel(repl__request_wait *wait)
{
    repl__task_cancel(&REPL__OWNER(wait, conn_fetches, wait)->answered);
}

static void release(repl__conn_state *state)
{
    conn_fetches *self = REPL__OWNER(state, conn_fetches, state);
    repl_fetch_channel_free(self->channel);
    repl__task_cancel(&self->answered);
    repl__free(&self->context->listener->server->engine->env.mem, self);
}

static int open_channel(repl__request *request, repl_error *err)
{
    const repl__broker *broker = repl__broker_of(request);
    conn_fetches *self = repl__alloc(broker->mem, sizeof *self);
    if (!self)
        return repl__fail_memory(err);
    *self = (conn_fetches){.state.release = release,
                           .context = request->context,
                           .answered.run = on_answered,
                           .wait.cancel = on_cancel};
    repl__conn_state_keep(request, &self->state);
    int rc =
        repl_fetch_channel_new(repl__replicas_cache(broker->replicas),
                               repl_conn_output(self->context->conn), 0, self, &self->channel, err);
    if (!rc)
        repl__fetch_channel_notify(self->channel, &self->answered);
    return rc;
}

static int start_fetch(repl__request *request, repl_error *err)
{
    int rc = repl__conn_state_of(request) ? 0 : open_channel(request, err);
    if (rc)
        return rc;
    conn_fetches *self = REPL__OWNER(repl__conn_state_of(request), conn_fetches, state);
    request->reply = self;
    request->silent = true;
    request->timeout_ms = REPL__NO_TIMEOUT;
    repl__fetch_channel_rebind(self->channel, repl_conn_output(self->context->conn),
                               repl__authorize_peer(self->context) ? REPL_FETCH_PEER : 0);
    repl__quotas *quotas = &request->server->security->quotas;
    self->quota = repl__request_quota(request, REPL__FETCH_QUOTA);
    *repl__fetch_channel_allowance(self->channel) =
        (repl__fetch_allowance){.throttle_ms = repl__quota_spend(quotas, self->quota, 0),
                                .most_bytes = repl__quota_burst_bytes(quotas, self->quota)};
    rc = repl__fetch_channel_serve(self->channel, request->frame.data, request->frame.length, 0,
                                   err);
    if (!rc && is_waiting(self))
        repl__wait_begin(request, &self->wait, false);
    return rc;
}

static int finish_fetch(repl__request *request, repl_error *err)
{
    const conn_fetches *self = request->reply;
    const repl__fetch_allowance *used = repl__fetch_channel_allowance(self->channel);
    repl__quota_spend(&request->server->security->quotas, self->quota, used->sent_bytes);
    repl__request_throttle(request, used->throttle_ms);
    int rc = repl_fetch_channel_status(self->channel, err);
    if (!rc)
        repl__conn_flush(self->context->conn);
    return rc;
}

static void shorten_fetch(const repl__request *request, int64_t most_ms)
{
    const conn_fetches *self = request->reply;
    repl__fetch_channel_shorten_wait(self->channel, most_ms);
}

const repl__handler repl__fetch_request_handler = {
    .api = &repl__fetch_api,
    .start = start_fetch,
    .finish = finish_fetch,
    .shorten_wait = shorten_fetch,
    .drops_frame = true,
    .opaque = true,
};
