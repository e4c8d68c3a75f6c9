/* WriteTxnMarkers: a coordinator ends transactions in the partitions that this broker leads. */
#include "broker/api/handlers.h"
#include "broker/api/request_op.h"
#include "broker/append.h"
#include "protocol/transactions.h"

static void report_marker(void *user, const repl__replica_op *result)
{
    repl__txn_partition_result *answer = user;
    answer->error = result->kafka_code;
}

static int mark_partition(repl__request *request, const repl__marker_order *order,
                          const repl__partition *partition, repl__txn_partition_result *answer,
                          repl_error *err)
{
    repl__marker_append *append =
        repl__request_op_new(request, sizeof *append, order, answer, report_marker);
    if (!append)
        return repl__request_too_large(request, err);
    append->marker = (repl__txn_marker){.producer_id = order->producer_id,
                                        .producer_epoch = order->producer_epoch,
                                        .coordinator_epoch = order->coordinator_epoch,
                                        .transaction_version = order->transaction_version,
                                        .commit = order->commit};
    repl__request_op_await(&append->op, repl__partition_append_marker(partition, append));
    return 0;
}

static int mark_topic(repl__request *request, const repl__marker_order *order,
                      const repl__txn_topic *asked, repl__txn_topic_result *answers,
                      repl_error *err)
{
    answers->name = asked->name;
    if (!REPL__ARRAY_ALLOC(&request->arena, answers->partitions, asked->partitions.count))
        return repl__request_too_large(request, err);
    /* An operator may abort a transaction that hangs. */
    bool allowed =
        (!order->commit && repl__cluster_operations(request->context) >> REPL__ACL_ALTER & 1) ||
        repl__authorize_peer(request->context) ||
        (repl__is_under_acls(request->context) &&
         repl__authorize_cluster(request->context, REPL__ACL_ALTER));
    const repl__topic *topic = repl__topic_named(repl__broker_of(request), asked->name);
    int rc = 0;
    for (size_t i = 0; !rc && i < asked->partitions.count; i++) {
        repl__txn_partition_result *answer = &answers->partitions.items[i];
        answer->index = asked->partitions.items[i];
        const repl__partition *partition = repl__partition_of(topic, answer->index);
        if (!allowed)
            answer->error = KAFKA_CLUSTER_AUTHORIZATION_FAILED;
        else if (!partition)
            answer->error = KAFKA_UNKNOWN_TOPIC_OR_PARTITION;
        else
            rc = mark_partition(request, order, partition, answer, err);
    }
    return rc;
}

static int serve_markers(repl__request *request, repl_error *err)
{
    const repl__write_markers_request *body = request->body;
    repl__write_markers_response *reply = request->reply;
    if (!REPL__ARRAY_ALLOC(&request->arena, reply->markers, body->markers.count))
        return repl__request_too_large(request, err);
    int rc = 0;
    for (size_t i = 0; !rc && i < body->markers.count; i++) {
        const repl__marker_order *order = &body->markers.items[i];
        repl__marker_result *result = &reply->markers.items[i];
        result->producer_id = order->producer_id;
        if (!REPL__ARRAY_ALLOC(&request->arena, result->topics, order->topics.count))
            return repl__request_too_large(request, err);
        for (size_t j = 0; !rc && j < order->topics.count; j++)
            rc = mark_topic(request, order, &order->topics.items[j], &result->topics.items[j], err);
    }
    return rc;
}

const repl__handler repl__write_markers_handler = {
    .api = &repl__write_markers_api,
    .start = serve_markers,
};
