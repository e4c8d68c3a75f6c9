/* FindCoordinator. librepl hosts none: a broker names the Kafka broker that does, and any other
 * answer is an error that clients do not retry. A node with no cluster serves it too, because
 * librdkafka uses lz4 only with a server that lists it. */
#include "protocol/find_coordinator.h"
#include "broker/api/handlers.h"
#include "broker/coordinators.h"

#define KEY_LIST_SINCE 4

static repl__find_coordinator_result find(const repl__broker *broker, int key_type, repl__span key)
{
    repl__find_coordinator_result result = {.key = key, .node_id = -1, .port = -1};
    if (key_type < REPL__COORDINATOR_GROUP || key_type > REPL__COORDINATOR_SHARE) {
        result.error = KAFKA_INVALID_REQUEST;
        return result;
    }
    bool has_coordinators = repl__broker_has_coordinators(broker);
    const repl__broker_metadata *other = repl__coordinator_of(broker, key_type, key);
    if (other && other->id != broker->id) {
        result.node_id = other->id;
        result.host = repl__span_of(other->address.host);
        result.port = other->address.port;
    } else if (has_coordinators && !other) {
        result.error = KAFKA_COORDINATOR_NOT_AVAILABLE;
        result.message = repl__span_of("the coordinator's topic has no leader, or does not exist: "
                                       "librepl does not create it");
    } else if (key_type == REPL__COORDINATOR_TRANSACTION) {
        result.error = KAFKA_TRANSACTIONAL_ID_AUTHORIZATION_FAILED;
        result.message =
            repl__span_of(has_coordinators ? "move __transaction_state to Kafka brokers"
                                           : "librepl has no transactions: unset transactional.id");
    } else {
        result.error = KAFKA_GROUP_AUTHORIZATION_FAILED;
        result.message = repl__span_of(
            has_coordinators
                ? "move the coordinator's topic to Kafka brokers"
                : "librepl has no consumer groups: assign partitions and start offsets by hand");
    }
    return result;
}

static int serve_find_coordinator(repl__request *request, repl_error *err)
{
    const repl__find_coordinator_request *asked = request->body;
    repl__find_coordinator_response *reply = request->reply;
    if (request->version < KEY_LIST_SINCE) {
        repl__find_coordinator_result only =
            find(repl__broker_of(request), asked->key_type, asked->key);
        reply->error = only.error;
        reply->message = only.message;
        reply->node_id = only.node_id;
        reply->host = only.host;
        reply->port = only.port;
        return 0;
    }
    if (!REPL__ARRAY_ALLOC(&request->arena, reply->results, asked->keys.count))
        return repl__request_too_large(request, err);
    for (size_t i = 0; i < asked->keys.count; i++)
        reply->results.items[i] =
            find(repl__broker_of(request), asked->key_type, asked->keys.items[i]);
    return 0;
}

const repl__handler repl__find_coordinator_handler = {
    .api = &repl__find_coordinator_api,
    .start = serve_find_coordinator,
};
