/* replctl adopt: enters a backup's partitions in a freshly formatted cluster. */
#include <inttypes.h>

#include "common/json.h"
#include "replctl/commands.h"

static void print_adoption(const repl_meta_adoption *done, bool as_json)
{
    if (!as_json) {
        printf("Entered %" PRIu64 " partition%s of %" PRIu64 " topic%s, led by node %d.\n"
               "Start Kafka now. Retention is off for each topic until you set it.\n",
               done->partition_count, done->partition_count == 1 ? "" : "s", done->topic_count,
               done->topic_count == 1 ? "" : "s", done->node_id);
        return;
    }
    json out = json_on(stdout);
    json_object(&out, NULL);
    json_int(&out, "node_id", done->node_id);
    json_int(&out, "topics", (int64_t)done->topic_count);
    json_int(&out, "partitions", (int64_t)done->partition_count);
    json_int(&out, "next_producer_id", done->next_producer_id);
    json_end_object(&out);
}

int command_adopt(int argc, char **argv)
{
    bool as_json = false;
    const flag flags[] = {{"--json", NULL, "print the result as JSON", .on = &as_json}, {0}};
    const usage spec = {
        .name = "replctl adopt",
        .operands = "DIR",
        .summary = "Enters DIR's partitions in its freshly formatted cluster, so that Kafka "
                   "serves them.",
        .notes = "First format DIR with 'kafka-storage format --standalone', for a node that is\n"
                 "broker and controller, and move the backup's partition directories into it.\n"
                 "Start Kafka only afterwards.",
        .example = "kafka-logs",
        .flags = flags,
        .least_operands = 1,
        .most_operands = 1};
    int status = flags_parse(&spec, argc, argv, NULL);
    if (status != FLAGS_GO_ON)
        return status;
    repl_error err = {.size = sizeof err};
    repl_meta_adoption done = {.size = sizeof done};
    repl_engine *engine = NULL;
    int rc = command_engine(0, &engine, &err);
    if (!rc)
        rc = repl_meta_adopt(engine, argv[1], &done, &err);
    repl_engine_free(engine);
    if (rc)
        return command_failed(&err);
    print_adoption(&done, as_json);
    return STATUS_OK;
}
