/* WriteTxnMarkers: a coordinator ends transactions in the partitions that this broker leads. */
#include "broker/add_partitions_to_txn.h"
#include "broker/api/handlers.h"
#include "protocol/transactions.h"
#include "server/server_conn.h"

static bool attempt_marker(repl__partition_op *op, repl__replica *replica)
{
    const repl__marker_order *order = op->asked;
    repl__txn_marker marker = {.producer_id = order->producer_id,
                               .producer_epoch = order->producer_epoch,
                               .coordinator_epoch = order->coordinator_epoch,
                               .transaction_version = order->transaction_version,
                               .commit = order->commit};
    repl__txn_addition_note_marker(repl__kraft_of(op->request->node), order->producer_id);
    return repl__replica_write_marker(replica, &marker, &op->result);
}

static void report_marker(repl__partition_op *op)
{
    repl__txn_partition_result *answer = op->answer;
    answer->error = op->result.kafka_code;
}

static const repl__partition_op_kind marker_kind = {attempt_marker, report_marker};

static int mark_topic(repl__request *request, const repl__marker_order *order,
                      const repl__txn_topic *asked, repl__txn_topic_result *answers,
                      repl_error *err)
{
    answers->name = asked->name;
    if (!REPL__ARRAY_ALLOC(&request->arena, answers->partitions, asked->partitions.count))
        return repl__request_too_large(request, err);
    bool allowed = repl__server_conn_is_replica(request->server_conn);
    const repl__topic *topic = repl__topic_named(request->node, asked->name);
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
            rc = repl__partition_op_run(request, &marker_kind, partition, order, answer, err);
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
