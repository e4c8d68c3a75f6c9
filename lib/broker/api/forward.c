/* The administrative requests that a broker passes to the controller unread. It could not word an
 * error for them either, so a refusal or a silent controller closes the connection. */
#include "broker/api/handlers.h"
#include "protocol/registration.h"

typedef struct forwarding {
    repl__request_wait wait;
    repl__request *request;
    repl__forward *forward;
    int16_t kafka_code;
} forwarding;

static void on_response(void *context, int16_t kafka_code, repl__bytes response)
{
    forwarding *self = context;
    repl__span copy = repl__request_keep(
        self->request, (repl__span){(const char *)response.data, response.length});
    self->request->raw_reply = (repl__bytes){(const uint8_t *)copy.data, copy.length};
    self->kafka_code = (int16_t)(copy.data ? kafka_code : KAFKA_UNKNOWN_SERVER_ERROR);
    repl__wait_end(&self->wait);
}

static void on_cancel(repl__request_wait *wait)
{
    repl__forward_cancel(REPL__OWNER(wait, forwarding, wait)->forward);
}

static int start_forward(repl__request *request, repl_error *err)
{
    if (!repl__authorize_forwarding(request->context, REPL__ACL_ALTER))
        return repl__reject(err, KAFKA_CLUSTER_AUTHORIZATION_FAILED, "%s is not authorized",
                            request->handler->api->name);
    if (!repl__broker_of(request)->lifecycle)
        return repl__reject(err, KAFKA_NOT_CONTROLLER, "%s needs the leader, which is away",
                            request->handler->api->name);
    forwarding *self = repl__arena_alloc(&request->arena, 1, sizeof *self);
    if (!self)
        return repl__request_too_large(request, err);
    *self = (forwarding){
        .wait = {.cancel = on_cancel}, .request = request, .kafka_code = KAFKA_REQUEST_TIMED_OUT};
    request->reply = self;
    int rc = repl__controller_forward(
        repl__broker_of(request)->lifecycle, request->frame, &request->context->principal,
        repl_conn_host(request->context->conn), on_response, self, &self->forward, err);
    if (!rc)
        repl__wait_begin(request, &self->wait, false);
    return rc;
}

static int finish_forward(repl__request *request, repl_error *err)
{
    const forwarding *self = request->reply;
    if (!self->kafka_code)
        return 0;
    return repl__reject(err, self->kafka_code, "forwarding %s to the controller failed with %s",
                        request->handler->api->name, repl__kafka_error_name(self->kafka_code));
}

/* The request is passed on unread, so the versions that work are the controller's. */
static bool advertise(void *service, repl__api_range *range)
{
    const repl__broker *broker = service;
    return broker->lifecycle && repl__controller_versions(broker->lifecycle, range->key,
                                                          &range->min_version, &range->max_version);
}

#define FORWARDED(api_name, api_key)                                                               \
    {                                                                                              \
        .api = &(const repl__api){.name = (api_name), .key = (api_key)}, .start = start_forward,   \
        .finish = finish_forward, .advertise = advertise, .opaque = true                           \
    }

static const repl__handler handlers[] = {
    FORWARDED("DescribeQuorum", 55),
    FORWARDED("AddRaftVoter", 80),
    FORWARDED("RemoveRaftVoter", 81),
};

/* For a listener that is also the controller's at times, and so cannot go by what that advertises.
 */
const repl__handler repl__quorum_forward_handler = {.api = &repl__describe_quorum_api,
                                                    .start = start_forward,
                                                    .finish = finish_forward,
                                                    .opaque = true};

void repl__broker_add_forwarding(repl__broker *broker, repl__listener *listener)
{
    for (size_t i = 0; i < REPL__COUNT(handlers); i++)
        repl__listener_add(listener, &handlers[i], broker);
}
