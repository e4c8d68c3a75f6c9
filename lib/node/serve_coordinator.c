/* FindCoordinator. There is none, and the answer is an error that clients do not retry. It is
 * served at all because librdkafka uses lz4 only with a server that lists it. */
#include "node/handlers.h"
#include "wire/find_coordinator.h"

#define KEY_TYPE_TRANSACTION 1

static int serve_find_coordinator(repl__request *request, repl_error *err)
{
    const repl__find_coordinator_request *asked = request->body;
    repl__find_coordinator_response *reply = request->reply;
    if (asked->key_type == KEY_TYPE_TRANSACTION) {
        reply->error = KAFKA_TRANSACTIONAL_ID_AUTHORIZATION_FAILED;
        reply->message = repl__span_of("librepl has no transactions: unset transactional.id");
    } else {
        reply->error = KAFKA_GROUP_AUTHORIZATION_FAILED;
        reply->message = repl__span_of(
            "librepl has no consumer groups: assign partitions and start offsets by hand");
    }
    if (!REPL__ARRAY_ALLOC(&request->arena, reply->results, asked->keys.count))
        return repl__request_too_large(request, err);
    for (size_t i = 0; i < asked->keys.count; i++)
        reply->results.items[i] = (repl__find_coordinator_result){
            .key = asked->keys.items[i],
            .node_id = -1,
            .port = -1,
            .error = reply->error,
            .message = reply->message,
        };
    return 0;
}

const repl__handler repl__find_coordinator_handler = {
    .api = &repl__find_coordinator_api,
    .start = serve_find_coordinator,
};
